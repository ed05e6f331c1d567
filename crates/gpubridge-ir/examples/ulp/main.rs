//! Measures the worst error of each math function. Run it as `cargo xtask ulp`.

mod exhaustive;
mod measure;
mod reference;
mod samples;
#[cfg(test)]
mod tests;
mod wide;

use std::process::ExitCode;

use gpubridge_ir::MathFn;

use crate::measure::{Format, Worst, bound};

const USAGE: &str =
    "usage: cargo xtask ulp [--f32 | --f64] [--exhaustive] [--samples N] [FUNCTION...]";

struct Options {
    functions: Vec<MathFn>,
    single: bool,
    double: bool,
    exhaustive: bool,
    samples: usize,
}

fn parse(mut args: impl Iterator<Item = String>) -> Result<Options, String> {
    let mut options = Options {
        functions: vec![],
        single: true,
        double: true,
        exhaustive: false,
        samples: 1 << 20,
    };
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--f32" => (options.single, options.double) = (true, false),
            "--f64" => (options.single, options.double) = (false, true),
            "--exhaustive" => options.exhaustive = true,
            "--samples" => {
                let count = args.next().and_then(|count| count.parse().ok());
                options.samples = count.ok_or("--samples needs a whole number")?;
            }
            name => {
                let function = MathFn::ALL.iter().find(|function| function.name() == name);
                options.functions.push(*function.ok_or(format!("no function is named `{name}`"))?);
            }
        }
    }
    if options.functions.is_empty() {
        options.functions = MathFn::ALL.into();
    }
    Ok(options)
}

/// The worst over the hard cases and so many samples.
fn sample<T: Format>(function: MathFn, count: usize) -> Worst<T> {
    let random = samples::random(function).take(count);
    Worst::over(function, samples::hard(function).into_iter().chain(random))
}

/// Prints one line, and tells whether the bound holds.
fn report<T: Format>(function: MathFn, worst: Worst<T>, inputs: &str) -> bool {
    let (name, bound, at) = (function.name(), bound(function), &worst.at[..function.arity()]);
    let verdict = if worst.error <= bound { "within" } else { "ABOVE " };
    println!(
        "{name:5} {} {:6.3} ULP, {verdict} {bound}, over {inputs}, at {at:?}",
        T::TYPE,
        worst.error
    );
    worst.error <= bound
}

fn main() -> ExitCode {
    let options = match parse(std::env::args().skip(1)) {
        Ok(options) => options,
        Err(error) => {
            eprintln!("error: {error}\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let sampled = format!("{} samples", options.samples);
    let mut within = true;
    for &function in &options.functions {
        if options.single && options.exhaustive && function.arity() == 1 {
            let worst = exhaustive::search(function, sample(function, 1 << 16));
            within &= report(function, worst, "all inputs");
        } else if options.single {
            within &= report(function, sample::<f32>(function, options.samples), &sampled);
        }
        if options.double {
            within &= report(function, sample::<f64>(function, options.samples), &sampled);
        }
    }
    ExitCode::from(u8::from(!within))
}
