//! `gpubridge devices`.

use std::io::Write;

use anyhow::Result;
use gpubridge::DeviceInfo;
use indicatif::BinaryBytes;
use serde_json::{Value, json};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpubridge devices
  gpubridge devices --json")]
pub(crate) struct Args {
    /// Prints a JSON array, with an object for each device
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let runtime = gpubridge::runtime();
    let devices = runtime.devices();
    let default = runtime.default_device().inspect_err(|error| tracing::warn!("{error}")).ok();
    let is_default = |info: &DeviceInfo| default.as_ref().is_some_and(|d| d.info().id == info.id);
    if args.json {
        let objects = devices.iter().map(|info| object(info, is_default(info)));
        return Ok(writeln!(out, "{:#}", objects.collect::<Value>())?);
    }

    let title = ["ID", "NAME", "CODE", "UNITS", "MEMORY", "NOTES"].map(String::from);
    let rows = devices.iter().map(|info| row(info, is_default(info)));
    let rows: Vec<_> = [title].into_iter().chain(rows).collect();
    print_table(&rows, out)?;
    out.flush()?;
    for provider in runtime.providers() {
        if let Err(reason) = provider.availability() {
            eprintln!("note: {reason}");
        }
    }
    Ok(())
}

/// Prints rows of one length, with their columns aligned.
pub(crate) fn print_table(rows: &[impl AsRef<[String]>], out: &mut impl Write) -> Result<()> {
    let rows = || rows.iter().map(AsRef::as_ref);
    let width = |column: usize| rows().map(|row| row[column].chars().count()).max();
    for row in rows() {
        let cell = |(column, text)| format!("{text:0$}  ", width(column).unwrap_or(0));
        writeln!(out, "{}", row.iter().enumerate().map(cell).collect::<String>().trim_end())?;
    }
    Ok(())
}

fn row(info: &DeviceInfo, default: bool) -> [String; 6] {
    let known = |figure: Option<String>| figure.unwrap_or_else(|| "-".into());
    let lacking = info.capabilities.list().filter(|&(_, present)| !present);
    let notes = [(default, "default"), (info.integrated == Some(true), "integrated")];
    let notes = notes.into_iter().filter(|&(holds, _)| holds).map(|(_, note)| note.to_owned());
    let notes: Vec<_> = notes.chain(lacking.map(|(name, _)| format!("no {name}"))).collect();
    [
        info.id.clone(),
        info.name.replace(char::is_control, " "),
        known(info.architecture.clone()),
        known(info.compute_units.map(|units| units.to_string())),
        known(info.limits.memory.map(|bytes| BinaryBytes(bytes).to_string())),
        notes.join(", "),
    ]
}

fn object(info: &DeviceInfo, default: bool) -> Value {
    json!({
        "id": info.id,
        "default": default,
        "kind": info.kind.to_string(),
        "class": format!("{:?}", info.class).to_lowercase(),
        "integrated": info.integrated,
        "watchdog": info.watchdog,
        "name": info.name,
        "vendor": info.vendor,
        "driver": info.driver,
        "architecture": info.architecture,
        "compute_units": info.compute_units,
        "memory_bytes": info.limits.memory,
        "block_threads": info.limits.block_threads,
        "capabilities": info.capabilities.list().collect::<Value>(),
    })
}
