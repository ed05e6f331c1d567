//! Core's modules form layers: each imports only from those that `lib.rs` declares in earlier groups.

use std::fs;
use std::path::Path;

/// The name and the code, without comments, of each source file of a module.
fn sources(path: &Path) -> Vec<(String, String)> {
    if let Ok(folder) = fs::read_dir(path) {
        return folder.flat_map(|entry| sources(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path.with_extension("rs")).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    vec![(path.display().to_string(), code.collect::<Vec<_>>().join("\n"))]
}

#[test]
fn modules_import_only_from_lower_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut lower = Vec::new();
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap().replace("\r\n", "\n");
    for group in lib.split("\n\n") {
        let declared = group.lines().filter_map(|line| {
            line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')
        });
        let layer: Vec<_> = declared.collect();
        for module in &layer {
            for (file, code) in sources(&root.join(module)) {
                assert!(!code.contains("super::super"), "{file} hides an import");
                // The root's re-exports would hide a layer, so they are refused too.
                // A macro's `$crate` is for the code that calls it.
                for path in code.replace("$crate", "").split("crate::").skip(1) {
                    let name =
                        path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                    assert!(
                        name == *module || lower.contains(&name),
                        "{file} imports crate::{name}"
                    );
                }
            }
        }
        lower.extend(layer);
    }
    assert_eq!(lower.len() + 1, fs::read_dir(root).unwrap().count(), "a module was not checked");
}
