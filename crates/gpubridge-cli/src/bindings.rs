//! The arguments that give names their values: `NAME=VALUE`, and archives.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap_lex::OsStrExt;
use gpubridge::ir::text::{Binding, Formula, Number, is_name};
use gpubridge::ir::{Scalar, Type};

use crate::array::Array;
use crate::list;
use crate::npz::{Archive, is_archive};

/// How many files stay open. Any more are read whole and closed, since some systems allow only 256.
const MAX_OPEN: usize = 128;

pub(crate) enum Value {
    Number(Number),
    /// A value with a type, which comes from a file whose array has no axes.
    Scalar(Scalar),
    Array(Array),
    /// An array of an archive that the formula does not name. It is bound only so that a misspelt name
    /// gets a hint.
    Unread,
}

/// Each name and its value, which `read` makes of the text after the `=`. An archive gives a name to
/// each of its arrays, unless that name is given by itself.
pub(crate) fn bind(
    formula: &Formula,
    args: &[OsString],
    mut read: impl FnMut(&OsStr) -> Result<Value>,
) -> Result<Vec<(String, Value)>> {
    let used: HashSet<_> = formula.names().collect();
    let (archives, pairs): (Vec<_>, Vec<_>) = args.iter().partition(|arg| names_archive(arg));
    let mut values = Vec::new();
    let mut open = 0;
    let mut push = |name: &str, mut value| {
        if let Value::Array(array) = &mut value {
            open += 1;
            if open > MAX_OPEN {
                array.load().with_context(|| format!("`{name}`"))?;
            }
        }
        values.push((name.to_owned(), value));
        anyhow::Ok(())
    };

    let mut given = HashSet::new();
    for arg in pairs {
        let (name, text) = split(arg)?;
        ensure!(given.insert(name), "`{name}` is given twice");
        if !used.contains(name) {
            tracing::warn!("the expression does not use `{name}`");
        }
        push(name, read(text).with_context(|| format!("`{name}`"))?)?;
    }
    let mut sources = HashMap::new();
    for path in archives {
        let cannot_read = || format!("cannot read {}", quote(path));
        let mut archive = Archive::open(path.as_ref()).with_context(cannot_read)?;
        let keys = archive.keys().filter(|key| is_name(key) && !given.contains(key));
        for key in Vec::from_iter(keys.map(str::to_owned)) {
            if !used.contains(&*key) {
                push(&key, Value::Unread)?;
                continue;
            } else if let Some(other) = sources.insert(key.clone(), path) {
                bail!(
                    "`{key}` is in both {} and {}\nhint: choose one, as in `{key}=data.npz:{key}`",
                    quote(other),
                    quote(path)
                );
            }
            push(&key, archive.array(Some(&key)).and_then(Value::of).with_context(cannot_read)?)?;
        }
    }
    Ok(values)
}

/// Whether the formula names an array of `f64`s, real or complex.
pub(crate) fn uses_f64(formula: &Formula, values: &[(String, Value)]) -> bool {
    values.iter().any(|(name, value)| {
        matches!(value, Value::Array(array) if array.is_f64())
            && formula.names().any(|used| used == name)
    })
}

/// Whether an argument is an archive by itself, and no `NAME=VALUE`.
fn names_archive(arg: &OsStr) -> bool {
    is_archive(arg.as_ref()) || has_extension(arg.as_ref(), "npz") && !arg.contains("=")
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case(extension))
}

fn split(arg: &OsStr) -> Result<(&str, &OsStr)> {
    let Some((name, value)) = arg.split_once("=") else {
        let hint = match Path::new(arg).exists() || arg.contains(".npz:") {
            true => "give the array a name, as in `x=a.npy`",
            false => "put an expression or a list in quotes if it has spaces",
        };
        bail!("expected NAME=VALUE or a .npz archive, but found {}\nhint: {hint}", quote(arg));
    };
    let name = (name.to_str().map(str::trim).filter(|name| is_name(name)))
        .with_context(|| format!("{} cannot be a name in an expression", quote(name)))?;
    ensure!(!value.is_empty(), "`{name}` has nothing after its `=`");
    Ok((name, value))
}

/// The element types, as a list for a message.
pub(crate) fn type_names() -> String {
    Vec::from_iter(Type::ALL.iter().map(|ty| ty.name())).join(", ")
}

/// The text in quotes, cut short and safe for a terminal.
pub(crate) fn quote(text: &OsStr) -> String {
    let text = text.to_string_lossy().replace(char::is_control, "\u{fffd}");
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}

impl Value {
    pub(crate) fn binding(&self) -> Binding {
        match self {
            Self::Number(number) => Binding::Number(number.clone()),
            Self::Scalar(scalar) => Binding::Scalar(*scalar),
            Self::Array(array) => array.header.dtype().into(),
            Self::Unread => Binding::Array(Type::F64),
        }
    }

    /// Reads a number or a list. Text that is neither names a file, or an array in an archive.
    pub(crate) fn read(text: &OsStr) -> Result<Self> {
        let path = Path::new(text);
        let (archive, key) = member(text).unzip();
        let is_file = archive.is_some() || has_extension(path, "npy");
        let array = match (text.to_str().filter(|_| !is_file).map(list::parse), archive) {
            (Some(Ok(value)), _) => return Ok(value),
            (Some(Err(error)), _) if !path.exists() => return Err(error),
            (_, Some(archive)) => {
                Archive::open(archive).and_then(|mut archive| archive.array(key.flatten()))
            }
            (_, None) => Array::open(path),
        };
        array.and_then(Self::of).with_context(|| format!("cannot read {}", quote(text)))
    }

    fn of(array: Array) -> Result<Self> {
        Ok(array.item()?.map_or(Self::Array(array), Self::Scalar))
    }
}

/// The archive that a value names, if it does, and the key after its `:`. Both a path and a key may have
/// colons of their own.
fn member(text: &OsStr) -> Option<(&Path, Option<&str>)> {
    let path = Path::new(text);
    if path.exists() {
        return is_archive(path).then_some((path, None));
    }
    let text = text.to_str()?;
    let keyed =
        text.match_indices(':').map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
    keyed.chain([(path, None)]).find(|(path, _)| has_extension(path, "npz") || is_archive(path))
}
