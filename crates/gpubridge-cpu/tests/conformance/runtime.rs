//! What only the CPU does, or needs.

use std::thread;

use gpubridge_core::ir::{BinaryOp, Builder, Comparison, Kernel};
use gpubridge_core::{
    CancelToken, CompileOptions, Config, Error, Language, Result, Runtime, Source, Type, block_on,
};
use gpubridge_cpu::{CpuProvider, Isa};
use rayon::prelude::*;

use gpubridge_conformance::kit::*;
use gpubridge_conformance::{Fixture, Tests, tests};

/// Loops for as long as its element is not zero, which is for ever if that is odd.
fn endless() -> Kernel {
    let mut b = Builder::new("endless");
    let y = b.output("y", Type::U32);
    b.loop_(|b, _, end| {
        let value = b.load_element(y);
        let done = b.compare_with(Comparison::Eq, value, 0);
        b.jump_if(done, end);
        let next = b.binary_with(BinaryOp::Add, value, 2);
        b.store_element(y, next);
    });
    b.finish().unwrap()
}

fn an_endless_loop_can_be_cancelled(t: &Fixture) -> Result<()> {
    let (s, token) = (&t.stream()?, CancelToken::new());
    let (kernel, mut y) = (s.compile(&endless())?, s.full(100_000, 1u32)?);
    let launch = s.with_cancel(&token).launch(y.len(), kernel.call().arg(&mut y))?;
    assert_eq!(launch.wait_timeout(MOMENT), Err(Error::Timeout(MOMENT)));
    token.cancel();
    assert_eq!(
        (launch.wait(), s.download(&y).wait()),
        (Err(Error::Cancelled), Err(Error::Cancelled))
    );
    assert_eq!(read(s, &s.eval(s.full(3, 1)?.expr() + 1)?)?, [2; 3]);
    Ok(())
}

fn an_endless_loop_ends_at_a_shutdown_s_deadline(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let (kernel, mut y) = (s.compile(&endless())?, s.full(1, 1u32)?);
    let launch = s.launch(1, kernel.call().arg(&mut y))?;
    assert_eq!(block_on(s.shutdown(MOMENT)), Err(Error::Timeout(MOMENT)));
    assert!(matches!(launch.wait(), Err(Error::Cancelled | Error::ShutDown(_))));
    Ok(())
}

fn waiting_inside_another_pool_is_fine(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let last = |i| read(s, s.full(1 << 19, i).unwrap().slice((1 << 19) - 1..).unwrap()).unwrap()[0];
    assert_eq!((0..32u32).into_par_iter().map(last).sum::<u32>(), 31 * 16);
    Ok(())
}

fn thousands_of_inputs_work(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let terms = (1..=2000u32).map(|i| s.upload(&[1, i]).unwrap().expr() * i);
    let sum = s.eval(terms.reduce(|sum, term| sum + term).unwrap())?;
    assert_eq!(read(s, &sum)?, [2_001_000, (1..=2000).map(|i| i * i).sum()]);
    Ok(())
}

fn foreign_code_is_refused(t: &Fixture) -> Result<()> {
    let ptx = Source::native(Language::Ptx, "main", ".version 6.0");
    assert_eq!(refusal(t.device().compile(&ptx)), "`cpu` does not support source code in Ptx");
    let target = |name: &str| {
        t.stream().unwrap().with_options(CompileOptions::default().architecture(name.into()))
    };
    assert!(matches!(target("sm_90").compile(&scale_by(2.0)), Err(Error::Compile { .. })));
    for isa in Isa::ALL {
        let s = target(isa.name());
        let result = s.eval(s.full(1, 1)?.expr() + 1).and_then(|y| s.download(&y).wait());
        assert_eq!(result.ok(), isa.is_available().then_some(vec![2]));
    }
    Ok(())
}

fn the_callers_flush_to_zero_changes_nothing(t: &Fixture) -> Result<()> {
    /// Sets flush-to-zero on this thread.
    fn flush() {
        // SAFETY: the thread ends soon, and computes with floats only to see that this is in force.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("ldmxcsr [{}]", in(reg) &0x9fc0u32);
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("msr fpcr, {}", in(reg) 1u64 << 24);
        }
    }
    let halved = || (std::hint::black_box(f32::MIN_POSITIVE) * 0.5).to_bits();

    let mut b = Builder::new("folded");
    let (y, least) = (b.output("y", Type::F32), b.constant(f32::MIN_POSITIVE));
    let half = b.binary_with(BinaryOp::Mul, least, 0.5f32);
    b.store_element(y, half);
    let folded = b.finish()?;
    let work = || {
        flush();
        assert_eq!(halved(), 0);
        // Threads that start from here on inherit the mode.
        let s = &t.stream().unwrap();
        for len in [1, 200_000] {
            let mut x = s.full(len, f32::MIN_POSITIVE).unwrap();
            let computed = s.eval((x.expr() * 0.5).to_bits()).unwrap();
            s.launch(1, s.compile(&folded).unwrap().call().arg(&mut x)).unwrap();
            assert!(read(s, &computed).unwrap() == vec![0x0040_0000; len]);
            assert_eq!(read(s, x.slice(..1).unwrap()).unwrap()[0].to_bits(), 0x0040_0000);
        }
        assert_eq!(halved(), 0);
    };
    thread::scope(|scope| _ = scope.spawn(work));
    Ok(())
}

fn use_after_fork_is_an_error(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let _signal = hold(s);
    let mut x = s.zeros::<u8>(1)?;
    let pending = s.fill(&mut x, 1)?;
    // SAFETY: the child only makes calls that fail before they lock or allocate, and then exits.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            let results = [pending.wait(), s.synchronize(), s.fill(&mut x, 2).map(drop)];
            libc::_exit(
                results.iter().filter(|result| **result == Err(Error::Forked)).count() as i32
            );
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        status
    };
    assert_eq!(libc::WEXITSTATUS(status), 3);
    Ok(())
}

fn any_number_of_threads_gives_the_same_result_and_fault(_: &Fixture) -> Result<()> {
    const LEN: u32 = 150_001;
    for threads in [1, 2, 5] {
        let runtime = Runtime::with_config(Config::default().concurrency(threads));
        let device = runtime.with(CpuProvider::new()).device("cpu")?;
        assert_eq!(device.info().compute_units, Some(threads as u32));
        let s = &device.default_stream();
        let (x, mut y) = (s.upload(&Vec::from_iter(0..LEN))?, s.alloc(LEN as usize - 1)?);
        s.launch(y.len(), shift(1, &x, &mut y))?;
        assert!(read(s, &y)? == Vec::from_iter(1..LEN));
        let fault = s.launch(y.len(), shift(u64::from(LEN) - 999, &x, &mut y))?.wait();
        assert!(
            matches!(fault, Err(Error::OutOfBounds { index, .. }) if index == LEN.into()),
            "{fault:?}"
        );
    }
    Ok(())
}

fn settings_are_checked(_: &Fixture) -> Result<()> {
    let open = |provider: CpuProvider| Runtime::new().with(provider).device("cpu");
    assert!(refusal(open(CpuProvider::new().threads(0))).contains("it was given 0 threads"));
    for &isa in Isa::ALL {
        let chosen =
            open(CpuProvider::new().isa(isa)).map(|device| device.info().architecture.clone());
        assert_eq!(chosen.ok(), isa.is_available().then(|| Some(isa.to_string())));
    }
    Ok(())
}

pub(crate) const TESTS: Tests = tests![
    an_endless_loop_can_be_cancelled,
    an_endless_loop_ends_at_a_shutdown_s_deadline,
    waiting_inside_another_pool_is_fine,
    thousands_of_inputs_work,
    foreign_code_is_refused,
    the_callers_flush_to_zero_changes_nothing,
    use_after_fork_is_an_error,
    any_number_of_threads_gives_the_same_result_and_fault,
    settings_are_checked
];
