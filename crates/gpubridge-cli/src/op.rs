//! `gpubridge op`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt::Write as _;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap_lex::OsStrExt;
use gpubridge::ir::text::{Dtype, dtype, is_name};
use gpubridge::npy::{self, Header, Order};
use gpubridge::operation::{Attribute, Output as Computed};
use gpubridge::{AnyBuffer, Arguments, Stream, Type};

use crate::array::Array;
use crate::bindings::{Value, quote, type_names};
use crate::choice::Choice;
use crate::output::Output;
use crate::print;

#[derive(clap::Args)]
#[command(after_help = catalogue())]
pub(crate) struct Args {
    /// One of the operations below, in any letter case
    name: String,
    /// A .npy file, or a list such as 1,2,3, for each input; and attributes, as NAME=VALUE
    #[arg(value_name = "FILE")]
    operands: Vec<OsString>,
    /// Saves a result instead of printing it; `-` is standard output. Give it once for each result
    #[arg(short, long, value_name = "OUT.npy")]
    output: Vec<PathBuf>,
    /// The type of the first result, such as f64 or float64 [default: NumPy's]
    #[arg(long = "type", value_name = "TYPE", value_parser = named_type)]
    ty: Option<Type>,
    #[command(flatten)]
    device: Choice,
}

fn named_type(name: &str) -> Result<Type, String> {
    dtype(name).ok_or_else(|| format!("the types are {}", type_names()))
}

fn catalogue() -> String {
    let mut text = String::from("Operations:\n");
    for operation in gpubridge::ops::ALL {
        let required = operation.inputs.len() - operation.optional;
        let mut usage = operation.name.to_owned();
        for (position, input) in operation.inputs.iter().enumerate() {
            _ = if position < required {
                write!(usage, " {input}")
            } else {
                write!(usage, " [{input}]")
            };
        }
        _ = writeln!(text, "  {usage:22}{}", operation.summary);
        for (name, meaning) in operation.attributes {
            _ = writeln!(text, "      {:20}{meaning}", format!("{name}="));
        }
    }
    text + "\nExamples:\n  gpubridge op sum x.npy by_row=true -o sums.npy\n  gpubridge op dot -- -1,2 3,4"
}

pub(crate) fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let operation = gpubridge::runtime().operation(&args.name)?;
    let (mut attributes, mut inputs) = (BTreeMap::new(), Vec::new());
    for operand in &args.operands {
        if let Some((name, value)) = attribute(operand) {
            ensure!(attributes.insert(name, value).is_none(), "`{name}` is given twice");
        } else {
            inputs.push((operand, input(operand)?));
        }
    }
    let is_complex = inputs.iter().any(|(_, array)| array.header.dtype().is_complex());
    // These take and give complex numbers as pairs of real ones, which is how a file stores them.
    ensure!(
        !is_complex || matches!(operation.name, "fft" | "ifft" | "irfft"),
        "`{}` takes no complex numbers\nhint: `gpubridge run` does, as in `run 'sum(z)' z=z.npy`",
        operation.name
    );
    ensure!(
        !is_complex || !attributes.contains_key("real"),
        "`real` is for an input that is not complex"
    );

    let uses_f64 = args.ty == Some(Type::F64) || inputs.iter().any(|(_, array)| array.is_f64());
    let (stream, mut results) = args.device.run(uses_f64, |stream| {
        let mut arguments = args.ty.into_iter().fold(Arguments::new(), Arguments::output_type);
        for (name, value) in &attributes {
            arguments = arguments.set(name, Attribute::parse(value));
        }
        for (operand, array) in &inputs {
            let array = array.upload(stream).with_context(|| quote(operand))?;
            arguments = arguments.input(npy::stored(&array, Order::C));
        }
        let results = trimmed(stream, stream.run(operation, arguments)?.outputs)?;
        // A device may refuse a kernel after the call has returned.
        stream.synchronize()?;
        Ok((stream.clone(), results))
    })?;
    let gives_pairs = operation.name == "rfft" || is_complex && operation.name != "irfft";
    for (header, pairs) in results.iter_mut().filter(|_| gives_pairs) {
        let shape = &header.shape()[..header.shape().len() - 1];
        ensure!(pairs.ty().is_float(), "the parts of a complex result are f32 or f64");
        *header = Header::new(Dtype::Complex(pairs.ty()), shape, Order::C)?;
    }
    if args.output.is_empty() {
        return results.iter().try_for_each(|(header, buffer)| {
            Ok(stream.read_bytes_with(buffer, |bytes| print::print(out, header, bytes))??)
        });
    }

    let (name, wanted, given) = (operation.name, results.len(), args.output.len());
    ensure!(wanted == given, "`{name}` needs -o once for each result ({wanted}), but got {given}");
    let (paths, headers) = (args.output.iter().map(PathBuf::as_path), results.iter().map(|r| &r.0));
    let mut files = Output::arrays(&Vec::from_iter(paths.zip(headers)))?;
    for ((_, buffer), file) in results.iter().zip(&mut files) {
        stream.read_bytes_with(buffer, |bytes| file.write(bytes))??;
    }
    // An output may replace an input, and not every file system of Windows can replace an open file.
    drop(inputs);
    files.into_iter().try_for_each(Output::commit)
}

/// Splits an operand of the form `NAME=VALUE`, unless a file of that name exists.
fn attribute(operand: &OsStr) -> Option<(&str, &str)> {
    let (name, value) = operand.split_once("=").filter(|_| !Path::new(operand).exists())?;
    name.to_str().filter(|name| is_name(name)).zip(value.to_str())
}

fn input(operand: &OsStr) -> Result<Array> {
    match Value::read(operand).with_context(|| quote(operand))? {
        Value::Array(array) => Ok(array),
        Value::Scalar(value) => Array::of(value.ty().into(), &[], &[value]),
        Value::Number(_) | Value::Unread => bail!(
            "expected a file or a list, but found the number {}\n\
             hint: a list of one ends with a comma, and an attribute is NAME=VALUE",
            quote(operand)
        ),
    }
}

/// The results with their headers. One that is followed by a count, as a filter's is, is truncated to
/// that count.
fn trimmed(stream: &Stream, results: Vec<Computed>) -> Result<Vec<(Header, AnyBuffer)>> {
    let (mut results, mut arrays) = (results.into_iter(), Vec::new());
    while let Some(Computed { mut buffer, mut shape, counted, .. }) = results.next() {
        if counted && let Some(count) = results.next() {
            buffer.truncate(stream.download(&count.typed::<i64>()?).wait()?[0] as usize);
            shape = vec![buffer.len()];
        }
        arrays.push((Header::new(buffer.ty(), &shape, Order::C)?, buffer));
    }
    Ok(arrays)
}
