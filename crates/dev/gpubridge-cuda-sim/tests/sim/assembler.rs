//! Whatever the simulator accepts, NVIDIA's assembler must accept too.

use std::collections::BTreeSet;
use std::process::Command;

use gpubridge_cuda_sim::api::cuModuleUnload;

use crate::harness::*;

const TYPES: &str =
    "pred b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f16 f32 f64 f16x2 bf16 bf16x2";
/// The types before these are also the names of registers.
const DECLARED: usize = 16;

/// Every instruction that a line of `forms.txt` stands for.
fn expand(form: &str, into: &mut BTreeSet<String>) {
    if let Some((before, rest)) = form.split_once('<') {
        let (choices, after) = rest.split_once('>').unwrap();
        choices.split('|').for_each(|choice| expand(&format!("{before}{choice}{after}"), into));
    } else if let Some(variable) = form.chars().find(|c| matches!(c, 'T' | 'U')) {
        for (index, ty) in TYPES.split(' ').enumerate() {
            let bits = match ty {
                "pred" => "%pred".into(),
                "f16x2" | "bf16x2" => "%b32".into(),
                _ => format!("%b{}", ty.trim_start_matches(char::is_alphabetic)),
            };
            let typed = if index < DECLARED { format!("%{ty}") } else { bits.clone() };
            let form = form
                .replace(&format!("%{variable}"), &bits)
                .replace(&format!("${variable}"), &typed);
            expand(&form.replace(variable, ty), into);
        }
    } else {
        into.insert(form.into());
    }
}

fn module((version, target): (&str, &str), body: &str) -> String {
    let registers: String =
        TYPES.split(' ').take(DECLARED).map(|ty| format!(".reg .{ty} %{ty}; ")).collect();
    format!(
        ".version {version}\n.target {target}\n.address_size 64\n.global .u32 global[4];\n\
         .entry k() {{ .shared .u32 shared[4]; {registers}\n{body}\nret; }}\n"
    )
}

#[test]
#[ignore = "needs ptxas 12, on the PATH or named by PTXAS"]
fn ptxas_accepts_all_that_the_simulator_does() {
    let _sim = Sim::new("");
    let mut forms = BTreeSet::new();
    include_str!("fixtures/forms.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .for_each(|form| expand(form, &mut forms));
    for header in
        [("6.0", "sm_50"), ("6.0", "sm_70"), ("7.0", "sm_80"), ("7.8", "sm_70"), ("8.0", "sm_90")]
    {
        let accepts = |form: &&str| {
            try_load(module(header, form)).map(|module| ok(cuModuleUnload(module))).is_ok()
        };
        let accepted: Vec<_> = forms.iter().map(String::as_str).filter(accepts).collect();
        println!("{header:?}: {} of {} forms", accepted.len(), forms.len());
        assert!(accepted.len() > 1000);
        let path = format!("{}/forms-{}-{}.ptx", env!("CARGO_TARGET_TMPDIR"), header.0, header.1);
        std::fs::write(&path, module(header, &accepted.join("\n"))).unwrap();
        let ptxas = std::env::var_os("PTXAS").unwrap_or_else(|| "ptxas".into());
        let result = Command::new(ptxas)
            .args(["-O0", "-arch=sm_90", &path, "-o", &format!("{path}.cubin")])
            .output();
        let result = result.expect("ptxas cannot be started");
        assert!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
    }
}
