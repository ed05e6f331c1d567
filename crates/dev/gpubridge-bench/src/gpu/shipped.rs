//! The PTX or the OpenCL C of the kernels that come with gpubridge: the named operations, the math library
//! and the benchmarks. They are compiled for the CPU, by way of a generator that also keeps that code.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use gpubridge::ir::{Builder, Kernel, MathFn, Type};
use gpubridge::opencl::OpenClGenerator;
use gpubridge::operation::Schedule;
use gpubridge::{
    AcceleratorKind, Capabilities, CompileOptions, DeviceClass, DeviceInfo, Error,
    GenerationContext, KernelManager, Source,
};
use gpubridge_abstractions::Generator;
use gpubridge_abstractions::task::block_on;
use gpubridge_cuda::PtxGenerator;

use crate::workloads::{mandelbrot, nbody, stencil};

/// Gives a kernel's code for a GPU.
type Translate = Box<dyn Fn(&Arc<Kernel>) -> gpubridge::Result<Source> + Send + Sync>;

struct Recorder {
    cpu: Arc<dyn Generator>,
    translate: Translate,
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
        match (self.translate)(kernel) {
            Ok(code) => self.texts.lock().expect("nothing panics under this lock").push(code.text),
            Err(refusal @ Error::Unsupported { .. }) => tracing::debug!("{refusal}"),
            Err(error) => return Err(error),
        }
        self.cpu.generate(kernel, context, options)
    }
}

/// Writes the PTX for this architecture and all later ones.
pub(crate) fn write_ptx(folder: &Path, architecture: String) -> Result<()> {
    let (context, options) =
        (Default::default(), CompileOptions::default().architecture(architecture));
    write(folder, "ptx", Box::new(move |kernel| PtxGenerator.generate(kernel, &context, &options)))
}

/// Writes the OpenCL C for a GPU that lacks the capabilities with these names. The kernels that such a GPU
/// is refused are left out.
pub(crate) fn write_opencl(folder: &Path, lacks: &[String]) -> Result<()> {
    let capabilities = Capabilities::named(|name| !lacks.iter().any(|lacking| lacking == name));
    ensure!(
        capabilities.missing(Capabilities::BASELINE).len() == lacks.len(),
        "not all of {lacks:?} are known"
    );
    let gpu = DeviceInfo::default().kind(AcceleratorKind::OpenCl).class(DeviceClass::Gpu);
    let context = GenerationContext::default().device(Arc::new(gpu.capabilities(capabilities)));
    let options = CompileOptions::default();
    write(
        folder,
        "cl",
        Box::new(move |kernel| OpenClGenerator.generate(kernel, &context, &options)),
    )
}

/// Writes a file for each kernel, and prints its name.
fn write(folder: &Path, extension: &str, translate: Translate) -> Result<()> {
    let device = gpubridge::device("cpu")?;
    let recorder = Arc::new(Recorder {
        cpu: device.provider().generator(),
        translate,
        texts: Mutex::default(),
    });
    device.register_generator(AcceleratorKind::Cpu, recorder.clone());
    let save = |name: &str| {
        let texts =
            std::mem::take(&mut *recorder.texts.lock().expect("nothing panics under this lock"));
        for (i, text) in texts.iter().enumerate() {
            let number = if texts.len() > 1 { format!("-{}", i + 1) } else { String::new() };
            let name = format!("{}{number}.{extension}", name.to_lowercase());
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
