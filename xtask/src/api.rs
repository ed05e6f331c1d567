//! `cargo xtask api`: holds each library's public items to the list in `xtask/api/`.
//!
//! The items are read from rustdoc's pages. Those are what the promise of compatibility covers, CI
//! builds them anyway, and unlike rustdoc's JSON they need no nightly compiler. `rust-toolchain.toml`
//! fixes their form.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use xshell::Shell;

/// Traits that rustdoc lists, but which no type promises to keep.
const UNPROMISED: &[&str] =
    &["Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin", "UnwindSafe"];

pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let bless = match args {
        [] => false,
        [flag] if flag == "--bless" => true,
        _ => bail!("usage: cargo xtask api [--bless]"),
    };
    crate::ci::document(sh)?;
    let pages = Path::new(&sh.var("CARGO_TARGET_DIR").unwrap_or("target".into())).join("doc");
    let (mut gone, mut new) = (0, 0);
    for package in crate::package::published(sh)?.iter().filter(|package| package.is_library) {
        let name = package.name.replace('-', "_");
        let mut library = Library { sh, name: &name, lines: BTreeSet::new() };
        library.module(&pages.join(&name), "")?;
        ensure!(!library.lines.is_empty(), "rustdoc's pages of {name} have an unknown form");

        let file = format!("xtask/api/{}.txt", package.name);
        let old = if sh.path_exists(&file) { sh.read_file(&file)? } else { String::new() };
        let old = BTreeSet::from_iter(old.lines().map(String::from));
        gone += old.difference(&library.lines).inspect(|line| println!("- {name}::{line}")).count();
        new += library.lines.difference(&old).inspect(|line| println!("+ {name}::{line}")).count();
        if bless {
            sh.write_file(
                file,
                String::from_iter(library.lines.into_iter().map(|line| line + "\n")),
            )?;
        }
    }
    ensure!(
        bless || gone + new == 0,
        "the public API has lost {gone} lines and gained {new}. If `docs/compatibility.md` allows \
         that, run `cargo xtask api --bless`"
    );
    Ok(())
}

struct Library<'a> {
    sh: &'a Shell,
    name: &'a str,
    /// Each begins with an item's path, so that it makes sense alone.
    lines: BTreeSet<String>,
}

impl Library<'_> {
    /// Follows the index's links, since the pages of removed items stay in the folder.
    fn module(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        let index = self.sh.read_file(folder.join("index.html"))?;
        for entry in index.split("<dt").skip(1) {
            let entry = before(entry, "</dt>");
            if let Some(id) = entry.strip_prefix(" id=\"reexport.") {
                self.lines.insert(format!("{prefix}{}: re-exported", before(id, "\"")));
                continue;
            }
            let entry = after(entry, ">");
            if entry.starts_with("<code>") {
                self.lines.insert(format!("{prefix}*: {}", text(entry)));
                continue;
            }
            let (link, name) = (before(after(entry, "href=\""), "\""), text(before(entry, "</a>")));
            let (page, path) = (self.sh.read_file(folder.join(link))?, format!("{prefix}{name}"));
            let source = before(after(&page, "class=\"sub-heading\""), "</span>");
            if !source.contains(&format!("../src/{}/", self.name)) {
                self.lines.insert(format!("{path}: re-exported"));
            } else if link.ends_with("/index.html") {
                self.module(&folder.join(name), &format!("{path}::"))?;
            } else {
                let parts = describe(&page).with_context(|| format!("{}::{path}", self.name))?;
                self.lines.extend(parts.into_iter().map(|part| format!("{path}: {part}")));
            }
        }
        Ok(())
    }
}

/// An item's declaration, its members and its `impl`s.
fn describe(page: &str) -> Result<Vec<String>> {
    let declaration = text(before(after(page, "<pre class=\"rust item-decl\">"), "</pre>"));
    ensure!(!declaration.is_empty(), "its page has no declaration");
    let (head, body) = declaration.split_once(" { ").unwrap_or((&declaration, ""));
    let body = body.strip_suffix('}').unwrap_or(body);
    let mut parts = if head.contains("trait ") {
        members(&body.replace("{ ... }", "{ ... };"), ';')
    } else {
        members(body, ',')
    };
    parts.push(head.to_owned());

    let ours = |section: &&str| !section.starts_with("blanket") && !section.starts_with("deref");
    let sections = page.split("<h2 id=\"").filter(ours);
    for block in sections.flat_map(|section| section.split("<h3 class=\"code-header\">").skip(1)) {
        let header = text(before(block, "</h3>"));
        if !header.starts_with("impl") {
            continue;
        }
        let items = block.split("<h4 class=\"code-header\">").skip(1);
        let items = items.map(|item| text(before(item, "</h4>")));
        match header.split_once(" for ").and_then(|(start, _)| start.rsplit([' ', '!']).next()) {
            None => parts.extend(items.map(|item| format!("{header} {{ {item} }}"))),
            Some(name) if UNPROMISED.contains(&name) => {}
            // The trait fixes all else that is in its `impl`.
            Some(_) => {
                let types = items.filter(|item| item.starts_with("type "));
                parts.push(types.fold(header, |line, ty| format!("{line}; {ty}")));
            }
        }
    }
    Ok(parts)
}

/// Splits `body` at each `separator` that is outside all brackets.
fn members(body: &str, separator: char) -> Vec<String> {
    let (mut depth, mut last) = (0, ' ');
    let parts = body.split(|c| {
        match (std::mem::replace(&mut last, c), c) {
            ('-', '>') => {}
            (_, '(' | '[' | '{' | '<') => depth += 1,
            (_, ')' | ']' | '}' | '>') => depth -= 1,
            _ => {}
        }
        c == separator && depth == 0
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).map(String::from).collect()
}

/// The code that some HTML shows, on one line, without the page's own controls and remarks.
fn text(html: &str) -> String {
    let mut plain = String::new();
    let html = html.replace("<div", " <div").replace("</div>", " ");
    for (position, piece) in html.split('<').enumerate() {
        let shown = if position == 0 { piece } else { after(piece, ">") };
        if !shown.starts_with("Show ") {
            plain += shown;
        }
    }
    let code = plain.lines().map(|line| before(line, "// ")).flat_map(str::split_whitespace);
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&#39;", "'"), ("&quot;", "\""), ("&amp;", "&")];
    let layout = [("( ", "("), (", )", ")"), (", }", " }"), (" ⓘ", "")];
    let line = Vec::from_iter(code).join(" ");
    entities.iter().chain(&layout).fold(line, |line, (from, to)| line.replace(from, to))
}

/// All of `text`, if it lacks `end`.
fn before<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or(text, |(start, _)| start)
}

/// Nothing, if `text` lacks `start`.
fn after<'a>(text: &'a str, start: &str) -> &'a str {
    text.split_once(start).map_or("", |(_, rest)| rest)
}
