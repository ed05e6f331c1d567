//! Holds the manual to the product. `docs/contributing.md` says what each kind of sample must be.

use std::fs;
use std::path::{Path, PathBuf};

/// The repository; or the folder in which `cargo xtask ci released` has put a release's manual.
fn root() -> PathBuf {
    let released = std::env::var_os("GPUBRIDGE_MANUAL").map(PathBuf::from);
    released.unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))
}

fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// What a folder holds, by paths from the repository's root.
fn list(folder: &str) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(root().join(folder)).unwrap();
    entries.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
}

struct Page {
    /// From the repository's root.
    path: String,
    /// Each block of code, and one more for the text after the last.
    samples: Vec<Sample>,
}

#[derive(Default)]
struct Sample {
    /// The text between it and the one before.
    prose: String,
    language: String,
    lines: Vec<String>,
}

impl Page {
    fn all() -> Vec<Self> {
        let readmes = list("crates").map(|package| package + "/README.md");
        let paths = list("docs").chain(readmes).chain(["README.md".into()]);
        let paths = paths.filter(|path| path.ends_with(".md") && root().join(path).is_file());
        paths.map(|path| Self::new(&read(&path), path)).collect()
    }

    fn new(text: &str, path: String) -> Self {
        let (mut samples, mut next, mut inside) = (Vec::new(), Sample::default(), false);
        for line in text.lines() {
            match (line.trim_start().strip_prefix("```"), inside) {
                (None, false) => next.prose.extend([line, "\n"]),
                (None, true) => next.lines.push(line.into()),
                (Some(language), false) => (next.language, inside) = (language.into(), true),
                (Some(_), true) => {
                    samples.push(std::mem::take(&mut next));
                    inside = false;
                }
            }
        }
        samples.push(next);
        Self { path, samples }
    }

    /// The file that a link on this page names.
    fn resolve(&self, link: &str) -> PathBuf {
        let page = root().join(&self.path);
        if link.is_empty() { page } else { page.with_file_name(link) }
    }

    fn links(&self) -> impl Iterator<Item = &str> {
        self.samples.iter().flat_map(|sample| links(&sample.prose))
    }

    /// The names that GitHub gives its headings.
    fn anchors(&self) -> impl Iterator<Item = String> {
        let lines = self.samples.iter().flat_map(|sample| sample.prose.lines());
        lines.filter(|line| line.starts_with('#')).map(|line| {
            let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
        })
    }
}

fn links(prose: &str) -> impl Iterator<Item = &str> {
    // Every other piece is code.
    let text = prose.split('`').step_by(2);
    let targets = text.flat_map(|text| text.split("](").skip(1));
    targets.filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let pages = Page::all();
    for page in &pages {
        for link in page.links() {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = page.resolve(file);
            let has_anchor =
                || Page::new(&read(&target), file.into()).anchors().any(|a| a == anchor);
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor()),
                "{}: {link}",
                page.path
            );
        }
    }
    let readme = read("README.md");
    for Page { path, .. } in pages.iter().filter(|page| page.path.starts_with("docs/")) {
        let rows = readme.lines().filter(|row| row.starts_with("| [") && row.contains(path));
        assert_eq!(rows.count(), 1, "the README's rows for {path}");
    }
}

#[test]
fn every_sample_is_of_a_kind_that_is_tested() {
    let doctests = read("crates/gpubridge/src/manual.rs");
    for page @ Page { path, samples } in &Page::all() {
        for Sample { prose, language, lines } in samples.iter().filter(|s| !s.lines.is_empty()) {
            match &**language {
                "rust" => assert!(doctests.contains(&format!("{path:?}")), "{path} is no doctest"),
                "rust,ignore" => {
                    let source = links(prose).filter(|link| link.ends_with(".rs")).last();
                    let source = read(page.resolve(source.expect("an excerpt links to its file")));
                    let source = Vec::from_iter(source.lines().map(str::trim));
                    let is_it =
                        |run: &[&str]| run.iter().copied().eq(lines.iter().map(|l| l.trim()));
                    assert!(source.windows(lines.len()).any(is_it), "{path}: no such {lines:#?}");
                }
                "sh" => {
                    let runs = |line: &&String| {
                        line.split(' ').find(|w| !w.contains('=')) == Some("gpubridge")
                    };
                    assert_eq!(lines.iter().find(runs), None, "{path}: this belongs in `console`");
                }
                "console" | "text" | "toml" => {}
                other => panic!("{path} has a sample in {other:?}"),
            }
        }
    }
}

#[test]
fn cargo_commands_name_what_exists() {
    let (tasks, steps) = (read("xtask/src/main.rs"), read("xtask/src/ci.rs"));
    let packages = read("Cargo.lock");
    let is_example = |name: &str| {
        let mut paths =
            list("crates").map(|package| root().join(package).join("examples").join(name));
        paths.any(|path| path.is_dir() || path.with_extension("rs").is_file())
    };
    for Page { path, .. } in Page::all() {
        for command in read(&path).split("cargo ").skip(1) {
            let command = command.split(['`', '\r', '\n', '#']).next().unwrap_or_default();
            let words = Vec::from_iter(command.split(' '));
            // Capitals and brackets stand for the reader's own choice.
            let is_literal = |word: &str| word.starts_with(|c: char| c.is_ascii_lowercase());
            for pair in words.windows(2).filter(|pair| is_literal(pair[1])) {
                let exists = match *pair {
                    ["xtask", task] => {
                        [' ', '"'].iter().any(|end| tasks.contains(&format!("(\"{task}{end}")))
                    }
                    ["ci", step] => steps.contains(&format!("(\"{step}\"")),
                    ["-p", package] => packages.contains(&format!("name = {package:?}")),
                    ["--path", folder] => root().join(folder).is_dir(),
                    ["--example", name] => is_example(name),
                    _ => true,
                };
                assert!(exists, "{path}: `cargo {command}`");
            }
        }
    }
}

/// Whether `printed` is what a session shows, in which `...` stands for any lines.
#[cfg(unix)]
fn agrees(shown: &[String], printed: &[&str]) -> bool {
    match shown.split_first() {
        None => printed.is_empty(),
        Some((gap, rest)) if gap == "..." => {
            (0..=printed.len()).any(|n| agrees(rest, &printed[n..]))
        }
        Some((line, rest)) => printed.first() == Some(&&**line) && agrees(rest, &printed[1..]),
    }
}

#[cfg(unix)]
#[test]
fn sessions_print_what_they_show() {
    let mut ran = 0;
    for Page { path, samples } in Page::all() {
        let folder = crate::Folder::new();
        for Sample { lines, .. } in samples.iter().filter(|sample| sample.language == "console") {
            for exchange in lines.chunk_by(|_, next| !next.starts_with("$ ")) {
                let (command, shown) = (&exchange[0]["$ ".len()..], &exchange[1..]);
                let command = command.replace("cargo run --release --", "gpubridge");
                let output = folder.shell(&format!("exec 2>&1; {command}")).output().unwrap();
                let printed = String::from_utf8(output.stdout).unwrap();
                let fails = shown.first().is_some_and(|line| line.starts_with("error: "));
                assert!(
                    output.status.success() != fails
                        && agrees(shown, &Vec::from_iter(printed.lines())),
                    "{path}: `{command}` ended with {}, and printed:\n{printed}",
                    output.status
                );
                ran += 1;
            }
        }
    }
    assert!(ran > 10, "only {ran} commands were found");
}
