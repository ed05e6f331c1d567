//! Modules and the linker.

use std::collections::HashMap;
use std::ffi::{c_char, c_void};
use std::time::Instant;

use super::{Handle, non_null, put, put_string, string};
use crate::driver::image::{Compiler, Function, Linker, Module, Rejection, Source};
use crate::driver::{Call, Clock, enter, find, new_handle};
use crate::status::{self, Code, INVALID_VALUE, NOT_FOUND, Result, ensure, violation};

// Values of `CUjit_option`. Each log's size follows its buffer.
const MAX_REGISTERS: u32 = 0;
const WALL_TIME: u32 = 2;
const INFO_LOG: u32 = 3;
const ERROR_LOG: u32 = 5;
const OPTIMIZATION_LEVEL: u32 = 7;
const TARGET: u32 = 9;
const LAST_OPTION: u32 = 16;

const INPUT_CUBIN: u32 = 0;
const INPUT_PTX: u32 = 1;

/// For each option, its value as given and the address of the client's slot for it.
#[derive(Clone, Default)]
pub(crate) struct JitOptions(HashMap<u32, (usize, usize)>);

impl JitOptions {
    /// # Safety
    /// The arrays must hold `count` items. `values`, and any logs, must outlive the result.
    unsafe fn new(count: u32, keys: *const u32, values: *mut *mut c_void) -> Result<Self> {
        let mut options = Self::default();
        for index in 0..count as usize {
            non_null((!keys.is_null() && !values.is_null()).then_some(()))?;
            // SAFETY: the caller's duty.
            let (key, slot) = unsafe { (keys.add(index).read(), values.add(index)) };
            // SAFETY: likewise.
            let value = unsafe { slot.read() } as usize;
            if key > LAST_OPTION || key == OPTIMIZATION_LEVEL && value as u32 > 4 {
                return Err(violation(
                    INVALID_VALUE,
                    format!("JIT option {key} cannot be {value}"),
                ));
            }
            options.0.insert(key, (value, slot as usize));
        }
        Ok(options)
    }

    fn number(&self, key: u32) -> Option<u32> {
        self.0.get(&key).map(|&(value, _)| value as u32)
    }

    fn answer(&self, key: u32, value: usize) {
        if let Some(&(_, slot)) = self.0.get(&key) {
            // SAFETY: `new` was promised that the slot outlives this.
            unsafe { (slot as *mut usize).write(value) };
        }
    }

    fn log(&self, key: u32, text: &str) {
        if let (Some(&(buffer, _)), Some(capacity)) = (self.0.get(&key), self.number(key + 1)) {
            // SAFETY: `new` was promised that the log outlives this.
            self.answer(key + 1, unsafe {
                put_string(buffer as *mut c_char, capacity as usize, text)
            });
        }
    }

    /// Runs a step of compilation outside the lock, and fills in the logs.
    fn run<T>(
        &self,
        call: &mut Call,
        step: impl FnOnce(Compiler) -> std::result::Result<T, Rejection>,
    ) -> Result<T> {
        let (context, started) = (call.current()?, Instant::now());
        let compiler = Compiler {
            arch: self.number(TARGET).unwrap_or(call.device_of(context).arch),
            driver: call.settings.driver,
            newest_ptx: call.settings.newest_ptx(),
            explicit_rounding: call.settings.explicit_rounding,
        };
        let result = call.unlocked(|| step(compiler));
        self.answer(WALL_TIME, (started.elapsed().as_secs_f32() * 1e3).to_bits() as usize);
        self.log(INFO_LOG, "");
        self.log(ERROR_LOG, result.as_ref().err().map_or("", |rejection| &rejection.1));
        result.map_err(|Rejection(code, _)| code.into())
    }
}

/// # Safety
/// `image` must be null, a C string or a cubin.
unsafe fn load(
    call: &mut Call,
    out: Option<&mut Handle>,
    image: *const c_void,
    options: &JitOptions,
) -> Result {
    let (out, image) = (non_null(out)?, non_null((!image.is_null()).then_some(image))?);
    let folder = call.settings.dump.clone();
    let (compiled, cap) = options.run(call, |compiler| {
        // SAFETY: the caller's duty.
        let source = unsafe { compiler.unpack(image.cast()) }?;
        folder.iter().for_each(|folder| source.dump(folder));
        Ok((compiler.compile(&source)?, source.max_registers.or(options.number(MAX_REGISTERS))))
    })?;
    let (context, handle) = (call.current()?, new_handle());
    let mut module = Module {
        context,
        functions: HashMap::new(),
        variables: compiled.variables,
        uses: Clock::default(),
    };
    for kernel in compiled.kernels {
        let function = new_handle();
        module.functions.insert(kernel.name.clone(), function);
        call.functions.insert(function, Function::new(context, handle, kernel, cap));
    }
    for block in module.variables.values() {
        call.map(context, block.clone());
    }
    call.modules.insert(handle, module);
    *out = handle;
    Ok(())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleLoad(module: Option<&mut Handle>, path: *const c_char) -> Code {
    enter("cuModuleLoad", |call| {
        // SAFETY: the caller gives a C string.
        let mut image =
            std::fs::read(unsafe { string(path) }?).map_err(|_| status::FILE_NOT_FOUND)?;
        image.push(0);
        // SAFETY: the image is terminated.
        unsafe { load(call, module, image.as_ptr().cast(), &JitOptions::default()) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleLoadData(
    module: Option<&mut Handle>,
    image: *const c_void,
) -> Code {
    // SAFETY: the caller's duty.
    enter("cuModuleLoadData", |call| unsafe { load(call, module, image, &JitOptions::default()) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleLoadDataEx(
    module: Option<&mut Handle>,
    image: *const c_void,
    count: u32,
    keys: *const u32,
    values: *mut *mut c_void,
) -> Code {
    // SAFETY: the caller's duty.
    enter("cuModuleLoadDataEx", |call| unsafe {
        load(call, module, image, &JitOptions::new(count, keys, values)?)
    })
}

fn bound_module(call: &mut Call, handle: Handle) -> Result<&mut Module> {
    let owner = find(&mut call.modules, handle, "module")?.context;
    call.check_bound(owner, "module")?;
    find(&mut call.modules, handle, "module")
}

#[unsafe(no_mangle)]
pub extern "C" fn cuModuleUnload(handle: Handle) -> Code {
    enter("cuModuleUnload", |call| {
        bound_module(call, handle)?;
        let mut module = call.modules.remove(&handle).ok_or(status::INVALID_HANDLE)?;
        for function in module.functions.values() {
            call.functions.remove(function);
        }
        let variables = module.variables.values().filter_map(|block| call.unmap(block.address));
        variables.for_each(|variable| module.uses.join(&variable.uses));
        call.check_unused(module.context, &module.uses, "the module")
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleGetFunction(
    function: Option<&mut Handle>,
    module: Handle,
    name: *const c_char,
) -> Code {
    enter("cuModuleGetFunction", |call| {
        // SAFETY: the caller gives a C string.
        let name = call.current().and(unsafe { string(name) })?;
        put(function, *bound_module(call, module)?.functions.get(&name).ok_or(NOT_FOUND)?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleGetGlobal_v2(
    address: Option<&mut u64>,
    bytes: Option<&mut usize>,
    module: Handle,
    name: *const c_char,
) -> Code {
    enter("cuModuleGetGlobal_v2", |call| {
        // SAFETY: the caller gives a C string.
        let name = call.current().and(unsafe { string(name) })?;
        let block = bound_module(call, module)?.variables.get(&name).ok_or(NOT_FOUND)?;
        put(address.or(Some(&mut 0)), block.address)
            .and(put(bytes.or(Some(&mut 0)), block.len as usize))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLinkCreate_v2(
    count: u32,
    keys: *const u32,
    values: *mut *mut c_void,
    linker: Option<&mut Handle>,
) -> Code {
    enter("cuLinkCreate_v2", |call| {
        call.current()?;
        // SAFETY: the caller keeps the options for as long as the linker.
        let (options, handle) = (unsafe { JitOptions::new(count, keys, values) }?, new_handle());
        put(linker, handle)?;
        let source = Source { texts: Vec::new(), max_registers: options.number(MAX_REGISTERS) };
        call.linkers.insert(handle, Linker { source, options, cubin: Vec::new() });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLinkAddData_v2(
    linker: Handle,
    kind: u32,
    data: *const c_void,
    bytes: usize,
    _name: *const c_char,
    count: u32,
    keys: *const u32,
    values: *mut *mut c_void,
) -> Code {
    enter("cuLinkAddData_v2", |call| {
        ensure(matches!(kind, INPUT_CUBIN | INPUT_PTX), status::NOT_SUPPORTED)?;
        let data = non_null((!data.is_null()).then_some(data.cast::<u8>()))?;
        // SAFETY: the caller gives that many bytes.
        if !unsafe { std::slice::from_raw_parts(data, bytes) }.ends_with(&[0]) {
            return Err(violation(INVALID_VALUE, "the input does not end in a zero byte"));
        }
        // SAFETY: the caller's duty.
        let cap = unsafe { JitOptions::new(count, keys, values) }?.number(MAX_REGISTERS);
        let options = find(&mut call.linkers, linker, "linker")?.options.clone();
        let added = options.run(call, |compiler| {
            // SAFETY: the input is terminated.
            let source = unsafe { compiler.unpack(data) }?;
            source.texts.iter().try_for_each(|text| compiler.parse(text).map(drop))?;
            Ok(source)
        })?;
        let source = &mut find(&mut call.linkers, linker, "linker")?.source;
        source.max_registers = cap.or(added.max_registers).or(source.max_registers);
        source.texts.extend(added.texts);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuLinkComplete(
    linker: Handle,
    cubin: Option<&mut *mut c_void>,
    bytes: Option<&mut usize>,
) -> Code {
    enter("cuLinkComplete", |call| {
        let state = find(&mut call.linkers, linker, "linker")?;
        let (source, options) = (state.source.clone(), state.options.clone());
        let image = options
            .run(call, |compiler| compiler.compile(&source).map(|_| compiler.pack(&source)))?;
        let state = find(&mut call.linkers, linker, "linker")?;
        state.cubin = image;
        put(cubin, state.cubin.as_mut_ptr().cast())
            .and(put(bytes.or(Some(&mut 0)), state.cubin.len()))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuLinkDestroy(linker: Handle) -> Code {
    enter("cuLinkDestroy", |call| {
        find(&mut call.linkers, linker, "linker")?;
        call.linkers.remove(&linker);
        Ok(())
    })
}
