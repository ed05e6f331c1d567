//! The PTX of the kernels that come with gpubridge: the named operations, the math library and the
//! benchmarks. They are compiled for the CPU, by way of a generator that also keeps their PTX.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use gpubridge::ir::{Builder, Kernel, MathFn, Type};
use gpubridge::operation::Schedule;
use gpubridge::{AcceleratorKind, CompileOptions, GenerationContext, KernelManager, Source};
use gpubridge_abstractions::Generator;
use gpubridge_abstractions::task::block_on;
use gpubridge_cuda::PtxGenerator;

use crate::workloads::{mandelbrot, nbody, stencil};

struct Recorder {
    cpu: Arc<dyn Generator>,
    options: CompileOptions,
    texts: Mutex<Vec<String>>,
}

// SAFETY: what it gives is the CPU's own generator's.
unsafe impl Generator for Recorder {
    fn generate(
        &self,
        kernel: &Arc<Kernel>,
        context: &GenerationContext,
        options: &CompileOptions,
    ) -> gpubridge::Result<Source> {
        let ptx = PtxGenerator.generate(kernel, &GenerationContext::default(), &self.options)?;
        self.texts.lock().expect("nothing panics under this lock").push(ptx.text);
        self.cpu.generate(kernel, context, options)
    }
}

/// Writes a file for each kernel, for this architecture and all later ones, and prints its name.
pub(crate) fn write(folder: &Path, architecture: String) -> Result<()> {
    let device = gpubridge::device("cpu")?;
    let options = CompileOptions::default().architecture(architecture);
    let recorder =
        Arc::new(Recorder { cpu: device.provider().generator(), options, texts: Mutex::default() });
    device.register_generator(AcceleratorKind::Cpu, recorder.clone());
    let save = |name: &str| {
        let texts =
            std::mem::take(&mut *recorder.texts.lock().expect("nothing panics under this lock"));
        for (i, text) in texts.iter().enumerate() {
            let number = if texts.len() > 1 { format!("-{}", i + 1) } else { String::new() };
            let name = format!("{}{number}.ptx", name.to_lowercase());
            let path = folder.join(&name);
            std::fs::write(&path, text)
                .with_context(|| format!("cannot write {}", path.display()))?;
            println!("{name}");
        }
        anyhow::Ok(())
    };

    let stream = device.default_stream();
    let (x, mut floats, mut counts) = (stream.zeros::<f32>(1)?, stream.zeros(1)?, stream.zeros(1)?);
    stream.compile(&(2.5 * x.expr() + stream.zeros::<f32>(1)?.expr()))?;
    save("bench-saxpy")?;
    stream.compile(&mandelbrot::mandelbrot(&mut counts))?;
    save("bench-mandelbrot")?;
    stream.compile(&nbody::nbody(&x, &x, &x, &mut floats))?;
    save("bench-nbody")?;
    stream.compile(&stencil::stencil(&x, &mut floats))?;
    save("bench-stencil")?;

    for &function in MathFn::ALL {
        for ty in [Type::F32, Type::F64] {
            stream.compile(&apply(function, ty)?)?;
            save(&format!("math-{}-{ty}", function.name()))?;
        }
    }

    let context = GenerationContext::default().schedule(Schedule::Gpu);
    for operation in device.operations() {
        // An operation says which types it takes only by refusing the others. Floats come first.
        let count = operation.inputs.len() - operation.optional;
        let mixes = (0..TYPES.len().pow(count as u32)).map(|mix| {
            let ty = |input| TYPES[mix / TYPES.len().pow(input) % TYPES.len()];
            (0..count as u32).map(ty).collect::<Vec<_>>()
        });
        let compile = |types: Vec<Type>| {
            block_on(device.get_or_compile_operation(
                operation.name,
                &types,
                &[],
                Some(&context),
                None,
                None,
            ))
        };
        let mut outcomes = mixes.map(compile);
        if let Some(Err(refusal)) = outcomes.next() {
            outcomes.find_map(Result::ok).ok_or(refusal)?;
        }
        save(&format!("op-{}", operation.name))?;
    }
    Ok(())
}

const TYPES: [Type; 4] = [Type::F32, Type::U32, Type::Bool, Type::U8];

/// A kernel that applies a function to each element.
fn apply(function: MathFn, ty: Type) -> Result<Kernel> {
    let mut b = Builder::new(function.name());
    let inputs: Vec<_> = (0..function.arity()).map(|_| b.input("x", ty)).collect();
    let output = b.output("y", ty);
    let args: Vec<_> = inputs.into_iter().map(|input| b.load_element(input)).collect();
    let result = b.math(function, &args);
    b.store_element(output, result);
    Ok(b.finish()?)
}
