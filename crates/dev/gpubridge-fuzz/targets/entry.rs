//! How a target is started. Each has a function `check`, which panics on a finding.

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| crate::check(input));

/// Checks the files that are named, as an ordinary program that a debugger can follow.
#[cfg(not(fuzzing))]
pub(crate) fn main() -> std::io::Result<()> {
    std::env::args_os().skip(1).try_for_each(|path| {
        crate::check(&std::fs::read(path)?);
        Ok(())
    })
}
