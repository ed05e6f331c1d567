//! NVIDIA's library that compiles CUDA C to PTX, with no other compiler and no GPU.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use xshell::Shell;

type Program = *mut c_void;
type Texts = *const *const c_char;
type Create =
    unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, Texts) -> c_int;
type Get<T> = unsafe extern "C" fn(Program, *mut T) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;

const FOLDERS: [&str; 4] = ["lib64", "lib", "lib/x86_64-linux-gnu", "bin"];
const NAMES: [&str; 4] = ["libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so", "nvrtc64_120_0.dll"];

pub(super) struct Nvrtc {
    library: Library,
    toolkit: PathBuf,
}

impl Nvrtc {
    pub(super) fn find(sh: &Shell) -> Result<Self> {
        for toolkit in super::toolkits(sh) {
            let mut paths =
                FOLDERS.iter().flat_map(|f| NAMES.map(|name| toolkit.join(f).join(name)));
            if let Some(path) = paths.find(|path| path.is_file()) {
                // SAFETY: a library of this name in a toolkit is taken to be NVRTC.
                return Ok(Self { library: unsafe { Library::new(path) }?, toolkit });
            }
        }
        anyhow::bail!(
            "NVRTC ({}) was not found. It comes with `ptxas`, and {}",
            NAMES[0],
            super::INSTALL
        )
    }

    pub(super) fn compile(&self, file: &Path, architecture: u32) -> Result<String> {
        let text =
            std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let (text, name) = (CString::new(text)?, CString::new(file.display().to_string())?);
        let headers =
            ["include", "targets/x86_64-linux/include"].map(|folder| self.toolkit.join(folder));
        let folders = file.parent().into_iter().chain(headers.iter().map(PathBuf::as_path));
        let options = folders.map(|folder| format!("--include-path={}", folder.display()));
        let options = options.chain([format!("--gpu-architecture=compute_{architecture}")]);
        let options = options.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

        // SAFETY: the types are those of `nvrtc.h`, and the program is destroyed after its last use.
        let (status, log, ptx) = unsafe {
            let (mut program, none) = (ptr::null_mut(), ptr::null());
            let create = self.library.get::<Create>(b"nvrtcCreateProgram")?;
            let status = create(&mut program, text.as_ptr(), name.as_ptr(), 0, none, none);
            ensure!(status == 0, "nvrtcCreateProgram failed with code {status}");
            let compile = self.library.get::<Compile>(b"nvrtcCompileProgram")?;
            let status = compile(program, pointers.len() as c_int, pointers.as_ptr());
            let (log, ptx) = (self.text(program, "ProgramLog"), self.text(program, "PTX"));
            self.library.get::<Destroy>(b"nvrtcDestroyProgram")?(&mut program);
            (status, log?, ptx?)
        };
        ensure!(status == 0, "NVRTC refuses {} (code {status}):\n{log}", file.display());
        eprint!("{log}");
        Ok(ptx)
    }

    /// # Safety
    /// The program is alive, and `nvrtcGet{what}` gives a text of it.
    unsafe fn text(&self, program: Program, what: &str) -> Result<String> {
        let mut size = 0;
        // SAFETY: the caller's guarantees, and the bytes have the size that was asked for.
        let bytes = unsafe {
            self.library.get::<Get<usize>>(format!("nvrtcGet{what}Size").as_bytes())?(
                program, &mut size,
            );
            let mut bytes = vec![0; size.max(1)];
            self.library.get::<Get<u8>>(format!("nvrtcGet{what}").as_bytes())?(
                program,
                bytes.as_mut_ptr(),
            );
            bytes
        };
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').into())
    }
}
