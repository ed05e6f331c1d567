//! `gpubridge run`.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use gpubridge::ir::text::Formula;

use crate::bindings::{Value, bind, uses_f64};
use crate::choice::Choice;
use crate::job::Job;
use crate::output::Output;
use crate::progress::with_progress;
use crate::{array, print};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpubridge run 'sqrt(x*x + y*y)' x=3,5,8 y=4,12,15
  gpubridge run '(x - mean(x)) / max(abs(x))' x=x.npy -o out.npy
  gpubridge run 'm = x.mean(axis=0); (x - m)[:, ::-1]' 'x=[[1, 2], [3, 6]]'
  gpubridge run 'a*x + y' a=2.5 x=x.npy y=y.npy --device cpu")]
pub(crate) struct Args {
    /// The expression, as NumPy 2 reads it
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,
    /// A .npy file, DATA.npz:KEY, a number, or a list such as 1,2,3, for each name; or a .npz archive
    #[arg(value_name = "NAME=VALUE")]
    values: Vec<OsString>,
    /// Saves the result instead of printing it; `-` is standard output
    #[arg(short, long, value_name = "OUT.npy")]
    output: Option<PathBuf>,
    #[command(flatten)]
    device: Choice,
}

pub(crate) fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let formula = Formula::parse(&args.expression)?;
    let values = bind(&formula, &args.values, Value::read)?;
    // It stays open from one device to the next, since its header may already be in a pipe.
    let mut output = None;
    args.device.run(uses_f64(&formula, &values), |stream| {
        let mut job = Job::new(&formula, &values, stream, true)?;
        let plan = job.plan()?;
        let header = &plan.header;
        let mut evaluate = |sink: &mut dyn FnMut(&[u8]) -> Result<()>| {
            with_progress(header.bytes(), |advance| {
                job.run(&plan, |chunk| sink(chunk).inspect(|()| advance(chunk.len())))
            })
        };

        let Some(path) = &args.output else {
            let mut bytes =
                array::reserve(header.bytes()).context("save the result with -o instead")?;
            evaluate(&mut |chunk| Ok(bytes.write_all(chunk)?))?;
            return Ok(print::print(out, header, &bytes)?);
        };
        let output = match &mut output {
            Some(output) => output,
            None => output.insert(Output::arrays(&[(path, header)])?.remove(0)),
        };
        let mut has_elements = false;
        let written = evaluate(&mut |chunk| {
            has_elements = true;
            output.write(chunk)
        });
        // No other device can take over once elements are written, so the error becomes mere text.
        written.map_err(|error| match has_elements && error.is::<gpubridge::Error>() {
            true => anyhow!(crate::describe(&error)),
            false => error,
        })
    })?;
    // The output may replace an input, and not every file system of Windows can replace an open file.
    drop(values);
    output.map_or(Ok(()), Output::commit)
}
