//! What only the CPU does, or needs.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Waker};
use std::thread::{ThreadId, current};

use gpubridge_core::abstractions::Generator;
use gpubridge_core::ir::{BinaryOp, Builder, Comparison, Kernel};
use gpubridge_core::lang::{block, kernel};
use gpubridge_core::prelude::*;
use gpubridge_core::{
    CancelToken, CompileOptions, Config, Error, GenerationContext, KernelManager, Language, Result,
    Runtime, Source, Type, block_on,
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

/// Each search ends with its array, but all of them together would take hours.
fn many_long_searches_can_be_cancelled(t: &Fixture) -> Result<()> {
    #[kernel]
    fn search(x: &[u32], places: &mut [u32]) {
        let i = thread::global_x();
        places[i] = x.iter().position(|&it| it == i as u32 + 1).unwrap_or(0) as u32;
    }
    let (s, token) = (&t.stream()?, CancelToken::new());
    let (x, mut places) = (s.zeros(1 << 22)?, s.zeros(1 << 22)?);
    let launch = s.with_cancel(&token).launch(places.len(), search(&x, &mut places))?;
    assert_eq!(launch.wait_timeout(MOMENT), Err(Error::Timeout(MOMENT)));
    token.cancel();
    assert_eq!(launch.wait_timeout(AGES), Err(Error::Cancelled));
    Ok(())
}

fn an_endless_loop_ends_at_a_shutdown_s_deadline(t: &Fixture) -> Result<()> {
    for s in [t.stream()?, t.stream()?.with_cancel(&CancelToken::new())] {
        let (kernel, mut y) = (s.compile(&endless())?, s.full(1, 1u32)?);
        let launch = s.launch(1, kernel.call().arg(&mut y))?;
        assert_eq!(block_on(s.shutdown(MOMENT)), Err(Error::Timeout(MOMENT)));
        assert!(matches!(launch.wait_timeout(AGES), Err(Error::Cancelled | Error::ShutDown(_))));
    }
    Ok(())
}

fn large_shared_arrays_count_towards_the_pool_s_limit(t: &Fixture) -> Result<()> {
    #[kernel(block = 1)]
    fn roomy(y: &mut [u32]) {
        let (room, i) = (block::shared::<[u32; 1 << 18]>(), block::id_x());
        room[i << 10] = i as u32;
        block::barrier();
        y[i] = room[y[i] as usize] + 1;
    }
    let run = |limit: u64| {
        let device = t.fresh(Config::default().pool_limit(limit).concurrency(3))?;
        let s = &device.default_stream();
        let mut y = s.upload(&Vec::from_iter((0..64).map(|i| i << 10)))?;
        s.launch(64, roomy(&mut y))?;
        assert_eq!(read(s, &y)?, Vec::from_iter(1..=64));
        let metrics = device.provider().metrics();
        Ok((metrics.peak_bytes >> 20, metrics.bytes_in_use))
    };
    // The interpreter keeps its memory in its own way, for the length of a launch.
    let is_jit = t.device().info().architecture.as_deref() != Some("interpreter");
    assert_eq!(run(4 << 20), Ok((if is_jit { 3 } else { 0 }, 256)));
    assert_eq!(matches!(run(1 << 20), Err(Error::OutOfMemory { .. })), is_jit);
    Ok(())
}

fn only_a_small_kernel_is_compiled_in_the_call(t: &Fixture) -> Result<()> {
    struct Witness(Arc<dyn Generator>, Sender<ThreadId>);
    // SAFETY: it gives what the device's own generator does.
    unsafe impl Generator for Witness {
        fn generate(
            &self,
            k: &Arc<Kernel>,
            c: &GenerationContext,
            o: &CompileOptions,
        ) -> Result<Source> {
            self.1.send(current().id()).unwrap();
            self.0.generate(k, c, o)
        }
    }
    let (device, (sender, compilers)) = (t.fresh(Config::default())?, channel());
    device.register_generator(
        device.info().kind,
        Arc::new(Witness(device.provider().generator(), sender)),
    );
    let s = &device.default_stream();
    for (terms, in_the_call) in [(3, true), (3000, false)] {
        let x = s.full(1, 1u32)?.expr();
        let sum = s.eval((1..terms).fold(x.clone(), |sum, _| sum + &x))?;
        assert_eq!(read(s, &sum)?, [terms]);
        assert_eq!(compilers.recv().unwrap() == current().id(), in_the_call);
    }
    Ok(())
}

fn a_leaked_future_frees_nothing_early(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let (x, mut y, signal) = (s.full(500, 7)?, s.alloc(500)?, hold(s));
    let mut launch = Box::pin(s.launch(500, shift(0, &x, &mut y))?);
    assert!(launch.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    std::mem::forget(launch);
    drop(x);
    let _other = t.stream()?.upload(&[9u32; 500])?;
    signal.signal();
    assert_eq!(read(s, &y)?, [7; 500]);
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

#[cfg(unix)]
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

fn any_number_of_threads_gives_the_same_result_and_fault(t: &Fixture) -> Result<()> {
    const LEN: u32 = 150_001;
    let isa = t.device().info().architecture.as_deref();
    let &isa = Isa::ALL.iter().find(|known| Some(known.name()) == isa).unwrap();
    for threads in [1, 2, 5] {
        let runtime = Runtime::with_config(Config::default().concurrency(threads));
        let device = runtime.with(CpuProvider::new().isa(isa)).device("cpu")?;
        assert_eq!(device.info().compute_units, Some(threads as u32));
        let s = &device.default_stream();
        let (x, mut y) = (s.upload(&Vec::from_iter(0..LEN))?, s.alloc(LEN as usize - 1)?);
        s.launch(y.len(), shift(1, &x, &mut y))?;
        assert!(read(s, &y)? == Vec::from_iter(1..LEN));
        let fault = s.launch(y.len(), shift(u64::from(LEN) - 1001, &x, &mut y))?.wait();
        assert!(
            matches!(fault, Err(Error::OutOfBounds { index, .. }) if index == LEN.into()),
            "{fault:?}"
        );
    }
    Ok(())
}

fn an_overrun_gives_its_lowest_index_at_any_vector_width(t: &Fixture) -> Result<()> {
    #[kernel]
    fn mark(step: u32, y: &mut [u32]) {
        let i = thread::global_x();
        if (i as u32).is_multiple_of(step) {
            y[i] = 1;
        }
    }
    let s = &t.stream()?;
    for (step, len) in [1, 3, 7].into_iter().flat_map(|step| (60..70).map(move |len| (step, len))) {
        let fault = s.launch(200, mark(step, &mut s.alloc(len as usize)?))?.wait();
        let lowest = u32::next_multiple_of(len, step).into();
        assert!(
            matches!(fault, Err(Error::OutOfBounds { index, .. }) if index == lowest),
            "{fault:?}"
        );
    }
    Ok(())
}

fn the_machine_s_memory_is_known(t: &Fixture) -> Result<()> {
    assert!(t.device().info().limits.memory > Some(64 << 20));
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
    many_long_searches_can_be_cancelled,
    an_endless_loop_ends_at_a_shutdown_s_deadline,
    large_shared_arrays_count_towards_the_pool_s_limit,
    only_a_small_kernel_is_compiled_in_the_call,
    a_leaked_future_frees_nothing_early,
    waiting_inside_another_pool_is_fine,
    thousands_of_inputs_work,
    foreign_code_is_refused,
    #[cfg(unix)]
    use_after_fork_is_an_error,
    any_number_of_threads_gives_the_same_result_and_fault,
    an_overrun_gives_its_lowest_index_at_any_vector_width,
    the_machine_s_memory_is_known,
    settings_are_checked
];
