//! Asks for far more than each stated limit allows, in a process with caps on memory and time.

use anyhow::{Context, Result, ensure};
use gpubridge_core::group::Partition;
use gpubridge_core::ir::text::{Binding, Formula};
use gpubridge_core::ir::{Builder, Kernel};
use gpubridge_core::prelude::*;
use gpubridge_core::{Config, Type};
use gpubridge_ops::prelude::*;

use super::{Options, census, drivers, in_child};

const ADDRESS_SPACE: u64 = 2 << 30;
const CPU_SECONDS: u64 = 20;

type Case = fn() -> Result<()>;

/// Each limit, what its refusal must say, and what is past it.
const CASES: &[(&str, &str, Case)] = &[
    ("bytes of text", "1000000", || text(&"x+".repeat(50_000_000))),
    ("operators in text", "100000", || text(&("x+".repeat(499_000) + "x"))),
    ("math functions in text", "20000", || text(&("sin(x)+".repeat(49_000) + "x"))),
    ("nesting in text", "10000", || text(&"(".repeat(1_000_000))),
    ("names in text", "10000", || text(&String::from_iter((0..99_000).map(|i| format!("-x{i}"))))),
    ("bits of an integer in text", "4096", || text("9**9**9**9")),
    ("digits in text", "4096", || text(&"9".repeat(1_000_000))),
    ("bytes in a buffer", "out of memory", || fails(cpu()?.zeros::<u8>(1 << 50))),
    ("elements in a buffer", "out of memory", || fails(cpu()?.zeros::<f32>(usize::MAX))),
    ("the process's memory", "out of memory", || fails(cpu()?.zeros::<u8>(ADDRESS_SPACE as usize))),
    ("the host's memory for a download", "out of memory", || {
        let stream = cpu()?;
        fails(stream.download(&stream.zeros::<u8>(ADDRESS_SPACE as usize / 2)?).wait())
    }),
    ("threads in a launch", "threads in a launch", || {
        run_kernel([1 << 32, 1 << 32].into(), |_| ())
    }),
    ("threads in a block", "1024", || {
        run_kernel(Grid::blocks(1).block([1 << 20, 1 << 20]), |_| ())
    }),
    ("shared memory", "shared", || {
        run_kernel(1.into(), |b| {
            b.set_block([1; 3]);
            b.shared("a", Type::F64, u32::MAX);
        })
    }),
    ("local arrays", "local", || run_kernel(1.into(), |b| _ = b.local("a", Type::F64, u32::MAX))),
    ("a local array in Rust", "local", || {
        #[kernel]
        fn hoard(y: &mut [u32]) {
            let mut all = [0u32; 1 << 26];
            all[y[0] as usize] = 1;
            y[0] = all[y[1] as usize];
        }
        let stream = cpu()?;
        fails(stream.compile(&hoard(&mut stream.zeros(2)?)))
    }),
    ("nested control flow", "128", || {
        run_kernel(1.into(), |b| {
            (0..1_000_000).for_each(|_| _ = b.begin_block());
            (0..1_000_000).for_each(|_| b.end());
        })
    }),
    ("unrolled trips", "65536", || {
        #[kernel]
        fn long(y: &mut [u32]) {
            #[unroll]
            for _ in 0..1000 {
                #[unroll]
                for _ in 0..1_000_000_000u64 {
                    y[0] += 1;
                }
            }
        }
        let stream = cpu()?;
        fails(stream.compile(&long(&mut stream.zeros(1)?)))
    }),
    ("recursion", "recurs", || {
        #[kernel]
        fn tree(n: u32) -> u32 {
            if n < 2 { n } else { tree(n - 1) + tree(n - 2) }
        }
        #[kernel]
        fn grow(y: &mut [u32]) {
            y[0] = tree(y[0]);
        }
        let stream = cpu()?;
        fails(stream.compile(&grow(&mut stream.zeros(1)?)))
    }),
    ("instructions in a kernel", "instructions in a kernel", || {
        let stream = cpu()?;
        let x = stream.zeros::<f64>(1)?.expr();
        fails(stream.compile(&(0..300_000).fold(x, |x, _| x.tan())))
    }),
    ("nested reductions", "64", || {
        let stream = cpu()?;
        let x = stream.zeros::<f32>(2)?.expr();
        fails(stream.eval((0..10_000).fold(x.clone(), |sum, _| gpubridge_ops::sum(sum + &x))))
    }),
    ("bins of a histogram", "bins", || {
        let stream = cpu()?;
        fails(stream.histogram(&stream.zeros::<f32>(1)?, 1 << 40, 0.0..=1.0))
    }),
    ("parts of a partition", "parts", || fails(Partition::even(1, usize::MAX))),
    ("threads of the CPU", "4096", || {
        fails(drivers::runtime(Config::default().concurrency(usize::MAX)).device("cpu"))
    }),
    ("arguments on CUDA", "bytes of arguments", || {
        let stream = drivers::runtime(Config::default()).device("cuda:0")?.default_stream();
        fails(stream.compile(&(0..30_000).fold(stream.zeros::<u32>(1)?.expr(), |sum, i| sum + i)))
    }),
];

fn fails<T>(result: gpubridge_core::Result<T>) -> Result<()> {
    Ok(result.map(drop)?)
}

pub(super) fn cpu() -> Result<Stream> {
    Ok(drivers::runtime(Config::default()).device("cpu")?.default_stream())
}

fn text(text: &str) -> Result<()> {
    Ok(Formula::parse(text)?.lower([("x", Binding::Array(Type::F32))]).map(drop)?)
}

fn run_kernel(grid: Grid, body: fn(&mut Builder)) -> Result<()> {
    let (stream, mut b) = (cpu()?, Builder::new("greedy"));
    body(&mut b);
    let kernel: Kernel = b.finish()?;
    fails(stream.launch(grid, stream.compile(&kernel)?.call())?.wait())
}

pub(super) fn run(options: &Options) -> Result<()> {
    let mut failures = 0;
    for (name, ..) in CASES.iter().filter(|(name, ..)| name.contains(&options.only)) {
        let outcome = in_child("limits", name);
        failures += usize::from(outcome.is_err());
        println!(
            "{name}: {}",
            outcome.unwrap_or_else(|error| format!("FAILED, {error}")).trim_end()
        );
    }
    ensure!(failures == 0, "{failures} limits failed");
    Ok(())
}

/// Caps this process, as `ulimit -v` and `ulimit -t` would.
pub(super) fn cap(bytes: u64, seconds: u64) -> Result<()> {
    for (resource, most) in
        [(libc::RLIMIT_AS, bytes), (libc::RLIMIT_CPU, seconds), (libc::RLIMIT_CORE, 0)]
    {
        // SAFETY: it reads the limit.
        let status = unsafe {
            libc::setrlimit64(resource, &libc::rlimit64 { rlim_cur: most, rlim_max: most })
        };
        ensure!(status == 0, "cannot set a limit: {}", std::io::Error::last_os_error());
    }
    Ok(())
}

pub(super) fn run_case(name: &str) -> Result<()> {
    let (_, words, case) =
        CASES.iter().find(|(known, ..)| *known == name).context("no such limit")?;
    cap(ADDRESS_SPACE, CPU_SECONDS)?;
    let refusal = case().err().context("it was not refused")?.to_string();
    ensure!(refusal.contains(words), "the refusal does not say `{words}`: {refusal}");
    println!(
        "refused in {:.2} s and {} MiB",
        census::cpu_seconds(),
        census::status("VmHWM:") >> 10
    );
    Ok(())
}
