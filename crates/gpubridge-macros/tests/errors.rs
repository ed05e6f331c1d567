//! The compile errors. After changing one, run with `TRYBUILD=overwrite` and read the difference.

#[test]
fn what_is_not_supported_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
