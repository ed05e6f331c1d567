//! Compiling and linking, and the stand-in for a cubin.
//!
//! A cubin is ELF's magic number, a header of words, and the PTX texts that were linked, each with
//! its terminator. It loads only under the architecture and driver version that made it.

use std::collections::HashMap;
use std::ffi::CStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::device::{CONST_BYTES, SHARED_BYTES};
use crate::decode::{self, Unit};
use crate::heap::{Block, Kind};
use crate::program::Kernel;
use crate::ptx::{self, Error, Operand, Space};
use crate::status::{self, Code};

const MAGIC: &[u8; 8] = b"\x7fELF\x02sim";
const HEADER_BYTES: usize = 48;
const MAX_PARAM_BYTES: usize = 4096;

pub(crate) struct Linker {
    pub(crate) source: Source,
    /// The client's option arrays, through which logs are returned.
    pub(crate) options: crate::api::JitOptions,
    pub(crate) cubin: Vec<u8>,
}

/// The texts of one module, and the register cap that they are compiled with.
#[derive(Clone, Default)]
pub(crate) struct Source {
    pub(crate) texts: Vec<String>,
    pub(crate) max_registers: Option<u32>,
}

impl Source {
    /// Writes each text to a file in `folder`, named by its hash.
    pub(crate) fn dump(&self, folder: &str) {
        for text in &self.texts {
            let path = format!("{folder}/{:016x}.ptx", checksum([0; 4], text.as_bytes()));
            if let Err(error) = std::fs::write(&path, text) {
                super::log(&format!("cannot write {path}: {error}"));
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Compiler {
    pub(crate) arch: u32,
    pub(crate) driver: u32,
    pub(crate) newest_ptx: u32,
    pub(crate) explicit_rounding: bool,
}

pub(crate) struct Compiled {
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) variables: HashMap<String, Arc<Block>>,
}

/// A result code and the error log.
pub(crate) struct Rejection(pub(crate) Code, pub(crate) String);

impl From<Error> for Rejection {
    fn from(Error { line, message }: Error) -> Self {
        Self(
            status::INVALID_PTX,
            format!("ptxas application ptx input, line {line}; error   : {message}"),
        )
    }
}

fn check(condition: bool, line: u32, message: impl FnOnce() -> String) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error { line, message: message() }) }
}

fn checksum(header: [u64; 4], payload: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (header, payload).hash(&mut hasher);
    hasher.finish()
}

impl Compiler {
    pub(crate) fn pack(self, source: &Source) -> Vec<u8> {
        let payload: Vec<u8> =
            source.texts.iter().flat_map(|text| text.bytes().chain([0])).collect();
        let cap = source.max_registers.unwrap_or(0);
        let header = [self.arch.into(), self.driver.into(), cap.into(), source.texts.len() as u64];
        let words =
            header.into_iter().chain([checksum(header, &payload)]).flat_map(u64::to_le_bytes);
        MAGIC.iter().copied().chain(words).chain(payload).collect()
    }

    /// Reads PTX or a cubin.
    ///
    /// # Safety
    /// `image` must be a C string or a whole cubin: like the real driver, this is given no length.
    pub(crate) unsafe fn unpack(self, image: *const u8) -> Result<Source, Rejection> {
        // SAFETY: a cubin's header has a zero byte.
        let text = unsafe { CStr::from_ptr(image.cast()) }.to_bytes();
        let reject = |code, why: &str| Err(Rejection(code, format!("error   : {why}")));
        if !text.starts_with(&MAGIC[..4]) {
            return Ok(Source {
                texts: vec![String::from_utf8_lossy(text).into()],
                max_registers: None,
            });
        } else if !text.starts_with(MAGIC) {
            return reject(status::NO_BINARY_FOR_GPU, "the simulator cannot run machine code");
        }
        // SAFETY: the magic number is followed by five words.
        let words =
            unsafe { image.add(MAGIC.len()).cast::<[u64; 5]>().read_unaligned() }.map(u64::from_le);
        let [arch, driver, cap, count, sum] = words;
        if arch != self.arch.into() {
            return reject(status::NO_BINARY_FOR_GPU, "the cubin is for another architecture");
        } else if driver != self.driver.into() {
            return reject(status::INVALID_IMAGE, "the cubin is from another driver");
        }
        let mut payload = Vec::new();
        let mut texts = Vec::new();
        for _ in 0..count {
            // SAFETY: the header is followed by `count` C strings.
            let text = unsafe { CStr::from_ptr(image.add(HEADER_BYTES + payload.len()).cast()) };
            payload.extend(text.to_bytes_with_nul());
            texts.push(text.to_string_lossy().into());
        }
        if checksum([arch, driver, cap, count], &payload) != sum {
            return reject(status::INVALID_IMAGE, "the cubin is damaged");
        }
        Ok(Source { texts, max_registers: (cap != 0).then_some(cap as u32) })
    }

    pub(crate) fn parse(self, text: &str) -> Result<ptx::Module<'_>, Rejection> {
        let (version, newest) = (ptx::header(text)?, self.newest_ptx);
        if version > newest {
            let [version, newest] = [version, newest].map(|v| format!("{}.{}", v / 10, v % 10));
            let message = format!("Unsupported .version {version}; current version is '{newest}'");
            let Rejection(_, log) = Error { line: 1, message }.into();
            return Err(Rejection(status::UNSUPPORTED_PTX_VERSION, log));
        }
        let module = ptx::parse(text)?;
        let (target, arch) = (module.level.arch, self.arch);
        check(target <= arch, 1, || {
            format!("`.target sm_{target}` is newer than the device, sm_{arch}")
        })?;
        Ok(module)
    }

    pub(crate) fn compile(self, source: &Source) -> Result<Compiled, Rejection> {
        let modules =
            source.texts.iter().map(|text| self.parse(text)).collect::<Result<Vec<_>, _>>()?;
        let mut unit = Unit {
            modules: &modules,
            addresses: HashMap::new(),
            explicit_rounding: self.explicit_rounding,
        };
        let variables = define_variables(&mut unit)?;
        let mut kernels = Vec::<Kernel>::new();
        for module in &modules {
            for function in module.functions.iter().filter(|function| function.body.is_some()) {
                let (kernel, name, line) =
                    (decode::decode(&unit, module, function)?, function.name, function.line);
                check(kernel.shared.bytes <= SHARED_BYTES as usize, line, || {
                    format!("`{name}` uses too much shared data")
                })?;
                check(kernel.params.bytes <= MAX_PARAM_BYTES, line, || {
                    format!("`{name}` uses too much parameter space")
                })?;
                check(kernels.iter().all(|other| other.name != name), line, || {
                    format!("`{name}` is defined twice")
                })?;
                kernels.extend(function.is_kernel.then_some(kernel));
            }
        }
        Ok(Compiled { kernels, variables })
    }
}

/// Gives memory and initial values to the `.global` and `.const` variables.
fn define_variables(unit: &mut Unit<'_>) -> Result<HashMap<String, Arc<Block>>, Error> {
    let (mut blocks, mut constant_bytes) = (HashMap::new(), 0u64);
    let declared = unit.modules.iter().flat_map(|module| &module.variables);
    for variable in
        declared.filter(|variable| !variable.external && variable.space != Space::Shared)
    {
        let ptx::Variable { name, space, ty, line, .. } = *variable;
        let error = |problem| Error { line, message: format!("`{name}` {problem}") };
        let bytes =
            variable.bytes.filter(|&bytes| bytes > 0).ok_or_else(|| error("has no size"))?;
        let kind = match space {
            Space::Global => Kind::Variable,
            Space::Const => Kind::Constant,
            _ => return Err(error("must be declared in a function")),
        };
        constant_bytes =
            constant_bytes.saturating_add(if space == Space::Const { bytes } else { 0 });
        check(constant_bytes <= CONST_BYTES.into(), line, || "too much constant data".into())?;
        let block = Block::new(kind, bytes).ok_or_else(|| error("is too large"))?;
        if unit.addresses.insert(name, (space, block.address)).is_some() {
            return Err(error("is defined twice"));
        }
        let address_of = |name, offset: u64| {
            Some(unit.addresses.get(name).filter(|_| ty.bits == 64)?.1.wrapping_add(offset))
        };
        for (index, operand) in variable.initial.iter().enumerate() {
            let value = match *operand {
                Operand::Name(other) => address_of(other, 0),
                Operand::Offset(other, offset) => address_of(other, offset),
                _ => decode::literal(operand, ty),
            };
            let value = value.ok_or_else(|| error("has an initialiser of the wrong type"))?;
            block.write(
                block.address + index as u64 * ty.bytes(),
                &value.to_le_bytes()[..ty.bytes() as usize],
            );
        }
        blocks.insert(name.into(), Arc::new(block));
    }
    Ok(blocks)
}
