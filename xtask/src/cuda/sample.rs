//! Choosing the few modules of PTX that between them have every form of instruction.

use std::collections::HashSet;

/// The target that a module is written for, such as `sm_80`.
pub(super) fn target(module: &str) -> Option<&str> {
    module.lines().find_map(|line| line.strip_prefix(".target "))
}

/// Each instruction with its modifiers and types, as in `ld.global.nc.v4.f32`, and each directive.
fn forms(module: &str) -> impl Iterator<Item = &str> {
    // A word that begins with `@` is the instruction's predicate.
    let firsts =
        module.lines().filter_map(|line| line.split_whitespace().find(|w| !w.starts_with('@')));
    let is_form = |word: &&str| {
        word.starts_with(|c: char| c == '.' || c.is_ascii_lowercase()) && !word.ends_with(':')
    };
    firsts.filter(is_form)
}

/// Keeps each module, from the shortest on, that has a form which is new for its target. The choice depends
/// only on the modules' texts.
pub(super) fn covering<T>(mut modules: Vec<(&str, T)>) -> Vec<(&str, T)> {
    modules.sort_by_key(|&(text, _)| (text.len(), text));
    let mut seen = HashSet::new();
    modules.retain(|&(text, _)| {
        let (known, target) = (seen.len(), target(text));
        seen.extend(forms(text).map(|form| (target, form)));
        seen.len() > known
    });
    modules
}

#[test]
fn a_module_is_kept_only_for_a_new_form_or_target() {
    let modules = [
        ".target sm_70\n add.u32 %r1, %r2, 1;\nagain:\n @%p1 add.u32 %r3, %r1, 2;",
        ".target sm_70\n add.u32 %r1, %r2, 1;",
        ".target sm_70\n add.u32 %r1, %r2, 1;\n @%p1 add.u64 %d3, %d1, 2;",
        ".target sm_80\n add.u32 %r1, %r2, 1;",
    ];
    let kept = covering(modules.into_iter().zip(0..).collect());
    assert_eq!(Vec::from_iter(kept.into_iter().map(|(_, position)| position)), [1, 3, 2]);
}
