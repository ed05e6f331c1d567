//! The kernel manager and its cache.

use std::sync::Barrier;
use std::thread;

use gpubridge_core::ir::{Builder, Kernel};
use gpubridge_core::{
    CompileOptions, Config, GenerationContext, KernelManager, OptLevel, Result, Type, block_on,
};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

fn new_values_and_buffers_are_hits(t: &Fixture) -> Result<()> {
    let device = t.fresh(Config::default())?;
    let s = &device.default_stream();
    for n in 1..=5 {
        let (x, y) = (s.full(n, 1)?, s.full(n, 10)?);
        assert_eq!(read(s, &s.eval(x.expr() * n as i32 - y.expr())?)?, vec![n as i32 - 10; n]);
        assert_eq!(read(s, &s.eval(y.expr() * n as i32 - y.expr())?)?, vec![10 * n as i32 - 10; n]);
    }
    let stats = device.cache_stats();
    assert_eq!((stats.entries, stats.misses, stats.hits), (2, 2, 8));
    assert!(stats.bytes > 0 && !stats.compile_time.is_zero());
    Ok(())
}

fn every_setting_is_in_the_key(t: &Fixture) -> Result<()> {
    let (device, kernel) = (t.fresh(Config::default())?, scale_by(0.0));
    let id = |kernel: &Kernel, context, options| {
        block_on(device.get_or_compile(kernel.into(), Some(&context), Some(&options), None))
            .unwrap()
            .id()
    };
    let (context, options) = (GenerationContext::default, CompileOptions::default);
    let first = device.compile(&kernel)?.id();
    assert_eq!(
        id(&kernel, context().device(device.info().clone()), options().contract(false)),
        first
    );

    let mut ids = vec![first, id(&scale_by(-0.0), context(), options())];
    let contexts = [
        context().block([32, 1, 1]),
        context().vector_access(false),
        context().shared_memory(false),
    ];
    ids.extend(contexts.map(|context| id(&kernel, context, options())));
    let changed = [
        options().optimization(OptLevel::None),
        options().contract(true),
        options().fast_math(true),
        options().line_info(true),
        options().max_registers(64),
        options().max_size(1000),
    ];
    ids.extend(changed.clone().map(|options| id(&kernel, context(), options)));
    assert!(ids.is_sorted_by(|a, b| a < b), "{ids:?}");
    assert_eq!(changed.map(|options| id(&kernel, context(), options)), ids[5..]);
    Ok(())
}

fn many_threads_compile_once(t: &Fixture) -> Result<()> {
    let (device, kernel, start) = (t.fresh(Config::default())?, scale_by(3.0), Barrier::new(16));
    let compile = || (start.wait(), device.compile(&kernel).unwrap().id()).1;
    let ids =
        thread::scope(|scope| [(); 16].map(|()| scope.spawn(compile)).map(|t| t.join().unwrap()));
    let stats = device.cache_stats();
    assert_eq!((ids, stats.misses, stats.hits), ([ids[0]; 16], 1, 15));
    Ok(())
}

fn the_cache_stays_within_its_limit(t: &Fixture) -> Result<()> {
    let probe = t.fresh(Config::default())?;
    probe.compile(&scale_by(0.5))?;
    let limit = 4 * probe.cache_stats().bytes + 1000;
    let device = t.fresh(Config::default().cache_limit(limit as usize))?;
    let compile = |literal| device.compile(&scale_by(literal)).unwrap().id();
    let (hot, cold) = (compile(0.5), compile(1.5));
    for i in 2..10 {
        assert_eq!(compile(0.5), hot);
        compile(i as f32 + 0.5);
        assert!(device.cache_stats().bytes <= limit);
    }
    assert!(device.cache_stats().evictions > 0 && compile(1.5) != cold);
    Ok(())
}

fn cleared_kernels_go_on_working(t: &Fixture) -> Result<()> {
    let device = t.fresh(Config::default())?;
    let (s, kernel) = (&device.default_stream(), device.compile(&scale_by(3.0))?);
    let signal = hold(s);
    let mut x = s.eval(s.full(2, 1.0f32)?.expr() + 1.0)?;
    device.clear_cache();
    s.launch(2, kernel.call().arg(&mut x))?;
    signal.signal();
    assert_eq!(read(s, &x)?, [6.0; 2]);
    assert_eq!((device.cache_stats().entries, device.cache_stats().bytes), (0, 0));
    Ok(())
}

fn runs_are_counted_and_timed(t: &Fixture) -> Result<()> {
    for profiling in [false, true] {
        let device = t.fresh(Config::default().profiling(profiling).debug(profiling))?;
        let (s, kernel) = (&device.default_stream(), device.compile(&scale_by(3.0))?);
        assert_eq!((kernel.name(), kernel.device(), kernel.run_time()), ("scale", &device, None));
        assert!(!kernel.listing().is_empty() && kernel.params().unwrap()[0].ty == Type::F32);
        let mut x = s.full(999, 1.0f32)?;
        s.launch(999, kernel.call().arg(&mut x))?;
        let timings = block_on(device.execute(s, kernel.call().arg(&mut x), None))?;
        assert_eq!((read(s, &x)?, kernel.run_count()), (vec![9.0; 999], 2));
        let (timed, time) = kernel.run_time().unwrap();
        assert_eq!(timed, 1 + u64::from(profiling));
        assert!(timings.kernel <= timings.total && timings.kernel <= time, "{timings:?}");
    }
    Ok(())
}

fn a_kernel_must_fit_its_context(t: &Fixture) -> Result<()> {
    let device = t.fresh(Config::default())?;
    let mut b = Builder::new("sharing");
    b.set_block([1; 3]);
    let (y, tile) = (b.output("y", Type::F64), b.shared("tile", Type::F64, 4));
    let value = b.load_element(y);
    b.store_element(tile, value);
    b.barrier();
    let value = b.load_element(tile);
    b.store_element(y, value);
    let kernel = b.finish()?;
    let refuse = |context| refusal(device.default_stream().with_context(context).compile(&kernel));
    let (context, info) = (GenerationContext::default, || (**device.info()).clone());
    assert!(refuse(context().shared_memory(false)).contains("needs shared memory"));
    let small = info().limits(info().limits.shared_bytes(16));
    assert!(
        refuse(context().device(small.into())).ends_with("shared memory: 32, and the limit is 16")
    );
    let narrow = info().capabilities(info().capabilities.f64(false));
    assert!(refuse(context().device(narrow.into())).ends_with("f64, which kernel `sharing` needs"));
    assert_eq!(device.cache_stats().entries, 0);
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    new_values_and_buffers_are_hits,
    every_setting_is_in_the_key,
    many_threads_compile_once,
    the_cache_stays_within_its_limit,
    cleared_kernels_go_on_working,
    runs_are_counted_and_timed,
    a_kernel_must_fit_its_context
];
