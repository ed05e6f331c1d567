//! The help's examples, and shell completions.

use std::process::Command;

use crate::{Folder, header, npy};

/// The words of a command line, as a shell splits them, up to any redirection.
fn words(line: &str) -> Vec<&str> {
    let parts = line.split('\'').zip([false, true].into_iter().cycle());
    let split = |(part, quoted): (_, bool)| {
        if quoted { vec![part] } else { str::split_whitespace(part).collect() }
    };
    parts.flat_map(split).take_while(|&word| word != ">").collect()
}

#[test]
fn every_command_has_examples_that_work() {
    let folder = Folder::new();
    let data = [1.0f32, -2.0, 3.0, 4.0].map(f32::to_le_bytes).concat();
    for name in ["x.npy", "y.npy"] {
        folder.write(name, &npy(&header("<f4", "False", "(2, 2)"), &data));
    }
    let top = folder.ok(&["help"]);
    let listed = top.lines().skip_while(|&line| line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let pages = names.filter(|&name| name != "help").map(|name| folder.ok(&["help", name]));
    let pages = Vec::from_iter(pages.chain([top.clone()]));
    assert!(pages.len() > 9, "{top}");

    for page in pages {
        let (_, examples) = page.split_once("Examples:\n").unwrap_or_else(|| panic!("{page}"));
        let examples =
            Vec::from_iter(examples.lines().map_while(|l| l.strip_prefix("  gpubridge ")));
        assert!(!examples.is_empty(), "{page}");
        for example in examples {
            let mut args = words(example);
            // These would test every driver of the machine, so they are only parsed.
            if ["doctor", "topology"].contains(&args[0]) {
                args.push("--help");
            }
            let output = folder.run(&args);
            assert!(output.status.success(), "{example}: {output:?}");
        }
    }
}

#[test]
fn each_shell_has_completions() {
    let folder = Folder::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = folder.ok(&["completions", shell]);
        assert!(script.contains("topology") && script.contains("iterations"), "{shell}");
    }
    folder.refuses(&["completions", "csh"], "bash");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs a recent bash")]
fn bash_completes_commands_operations_and_values() {
    let script = Folder::new().ok(&["completions", "bash"]);
    for (line, expected) in [
        ("top", "topology"),
        ("op matm", "matmul"),
        ("op sum --type bf", "bf16"),
        ("emit x --target p", "ptx"),
    ] {
        let ask = format!(
            "{script}
            COMP_WORDS=(gpubridge {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _gpubridge gpubridge \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"
            echo \"${{COMPREPLY[@]}}\""
        );
        let output = Command::new("bash").args(["-c", &ask]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected, "{output:?}");
    }
}
