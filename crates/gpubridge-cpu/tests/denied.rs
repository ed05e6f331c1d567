//! The CPU back end in a process that is denied executable memory. A denial cannot be lifted, so this
//! is a program of its own, with one test.

use std::io::{self, Write};
use std::sync::Mutex;

use gpubridge_core::prelude::*;
use gpubridge_core::{Device, Error, Result, Runtime};
use gpubridge_cpu::{CpuProvider, Isa};
use libtest_mimic::{Arguments, Completion, Trial};

static LOG: Mutex<String> = Mutex::new(String::new());

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().push_str(&String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Does what systemd's `MemoryDenyWriteExecute` does, and says whether this system could.
fn deny_executable_memory() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: it changes nothing that is already mapped.
    return unsafe {
        let (flags, unused) =
            (libc::c_ulong::from(libc::PR_MDWE_REFUSE_EXEC_GAIN), 0 as libc::c_ulong);
        libc::prctl(libc::PR_SET_MDWE, flags, unused, unused, unused) == 0
    };
    #[cfg(not(target_os = "linux"))]
    false
}

#[kernel]
fn pick(x: &[u8], y: &mut [u8]) {
    let i = thread::global_x();
    y[i] = x[i * i % x.len()];
}

/// The JIT compiles this kernel a second time for an `x` of 2 GiB or more. Its pages are never touched.
fn check_pick(device: &Device, len: usize) -> Result<()> {
    let (stream, mut x, mut y) = (device.default_stream(), vec![0; len], [0; 4]);
    x[..10].copy_from_slice(b"0123456789");
    stream.scope(|scope| stream.launch(4, pick(scope.borrow(&x)?, scope.borrow_mut(&mut y)?)))?;
    assert_eq!(&y, b"0149");
    Ok(())
}

fn triple(device: &Device) -> Result<Vec<i32>> {
    let stream = device.default_stream();
    stream.download(&stream.eval(stream.upload(&[1, 2])?.expr() * 3)?).wait()
}

fn kernels_are_interpreted_after_one_warning() -> Result<Completion> {
    tracing_subscriber::fmt().with_writer(|| Log).init();
    let open = |provider: CpuProvider| Runtime::new().with(provider).device("cpu");
    let best = Isa::detect();
    let (early, named) = (open(CpuProvider::new())?, open(CpuProvider::new().isa(best))?);
    check_pick(&early, 10)?;
    if best == Isa::Interpreter || !deny_executable_memory() {
        return Ok(Completion::ignored_with("it needs a JIT, and Linux 6.3 or later"));
    }

    let late = open(CpuProvider::new())?;
    assert_eq!(late.info().architecture.as_deref(), Some("interpreter"));
    for device in [&late, &early] {
        assert_eq!(triple(device)?, [3, 6]);
        check_pick(device, 10)?;
        #[cfg(target_pointer_width = "64")]
        check_pick(device, 1 << 31)?;
    }
    let log = LOG.lock().unwrap().clone();
    assert_eq!(log.matches("denies executable memory").count(), 1, "{log}");

    // A code path that was asked for by name is never replaced.
    assert!(matches!(triple(&named), Err(Error::Compile { .. })));
    let refusal = open(CpuProvider::new().isa(best)).unwrap_err().to_string();
    assert!(refusal.contains("needs executable memory"), "{refusal}");
    Ok(Completion::Completed)
}

fn main() {
    let test = Trial::ignorable_test("kernels_are_interpreted_after_one_warning", || {
        Ok(kernels_are_interpreted_after_one_warning()?)
    });
    libtest_mimic::run(&Arguments::from_args(), vec![test]).exit()
}
