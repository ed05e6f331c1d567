//! The crate's modules form layers: each imports only from those before it, so there is no cycle.

use std::path::{Path, PathBuf};

const CRATE: &[&str] = &[
    "machine",
    "threads",
    "locks",
    "target",
    "invocation",
    "host",
    "jit",
    "no_jit",
    "program",
    "cores",
    "atomics",
    "stream",
    "checked",
    "memory",
    "provider",
    "kernel",
];

const JIT: &[&str] = &[
    "abi", "lir", "pages", "perf", "prepare", "extremes", "segment", "shape", "aligned", "narrow",
    "gang", "regalloc", "arch", "aarch64", "x86", "counters", "variant", "lower", "code", "run",
];

/// The source files at `path`, which is a file or a folder.
fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The first name of each path in `code` that follows `prefix`, as in `crate::a` or `crate::{a, b::c}`.
fn imports<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let name = |path: &'a str| {
        path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    };
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => names.extend(list.split('}').next().unwrap().split(',').map(name)),
            None => names.push(name(rest)),
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// Checks the modules in `folder`, whose path from the crate's root is `prefix`.
fn check(folder: &str, prefix: &str, layers: &[&str]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if matches!(module, "lib" | "mod") {
            continue;
        }
        let layer = layers.iter().position(|&layer| layer == module);
        let allowed = &layers[..=layer.unwrap_or_else(|| panic!("`{module}` has no layer"))];
        for file in files(&path) {
            let code = std::fs::read_to_string(&file).unwrap().replace("\r\n", "\n");
            let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let mut used = imports(code, prefix);
            if file == path || file == path.join("mod.rs") {
                used.extend(imports(code, "use super::"));
            }
            for name in used {
                assert!(allowed.contains(&name), "{} imports `{name}`", file.display());
            }
        }
    }
}

#[test]
fn modules_import_only_from_lower_layers() {
    check("src", "crate::", CRATE);
    check("src/jit", "crate::jit::", JIT);
}
