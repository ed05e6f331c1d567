//! The paths that the command writes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::Folder;

/// Each way to make the command write a file, which stands for `{}`, with that file's extension.
const WRITERS: [(&str, &str); 3] = [
    ("gpubridge run x x=1,2 -o {}", "npy"),
    ("gpubridge op sort 2,1 -o {}", "npy"),
    ("gpubridge profile x x=1,2 --iterations 1 --trace {}", "json"),
];

const TRACED: &str = "GPUBRIDGE_TRACE={} gpubridge run x x=1,2";

impl Folder {
    #[track_caller]
    fn sh(&self, line: &str) {
        let output = self.shell(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Checks that a line fails with a message that holds `cause`, and leaves no new file.
    #[track_caller]
    fn sh_refuses(&self, line: &str, cause: &str) {
        let files = || self.0.path().read_dir().unwrap().count();
        let (before, output) = (files(), self.shell(line).output().unwrap());
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && stderr.contains(cause), "{line}: {stderr}");
        assert!(output.stdout.is_empty() && files() == before, "{line} wrote something");
    }
}

fn is_result(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x93NUMPY") || String::from_utf8_lossy(bytes).contains("traceEvents")
}

#[test]
fn a_descriptor_that_the_shell_opened_is_appended_to() {
    let folder = Folder::new();
    symlink("/dev/stdout", folder.0.path().join("link")).unwrap();
    for writer in WRITERS.map(|(writer, _)| writer).into_iter().chain([TRACED]) {
        for target in ["/dev/stdout >>", "/dev/stderr 2>>", "/dev/fd/3 3>>", "link >>"] {
            let (path, redirection) = target.split_once(' ').unwrap();
            folder.write("log", b"earlier\n");
            folder.sh(&format!("{} {redirection} log", writer.replace("{}", path)));
            let log = folder.read("log");
            assert!(log.strip_prefix(b"earlier\n").is_some_and(is_result), "{writer} to {target}");
        }
    }
    // The shell goes on from where the command stopped.
    folder.sh("gpubridge run x x=1,2 -o x.npy");
    folder.sh("{ echo a; gpubridge run x x=1,2 -o /dev/stdout; echo z; } > log");
    assert_eq!(folder.read("log"), [b"a\n", &folder.read("x.npy")[..], b"z\n"].concat());

    folder.write("log", b"earlier");
    folder.sh_refuses("gpubridge run x x=1,2 -o /dev/stdin < log", "cannot write");
    assert_eq!(folder.read("log"), b"earlier");
}

#[test]
fn a_dash_is_standard_output() {
    let folder = Folder::new();
    for (writer, _) in WRITERS {
        let output = folder.shell(&writer.replace("{}", "-")).output().unwrap();
        assert!(is_result(&output.stdout) && !folder.0.path().join("-").exists(), "{writer}");
    }
}

#[test]
fn a_dangling_link_gets_its_target_with_the_usual_mode() {
    for (writer, extension) in WRITERS {
        let folder = Folder::new();
        folder.sh(&format!("mkdir in && ln -s in/next link && ln -s target.{extension} in/next"));
        folder.sh(&format!("umask 022; {}", writer.replace("{}", "link")));
        let target = folder.0.path().join(format!("in/target.{extension}"));
        assert!(folder.0.path().join("link").is_symlink(), "{writer}");
        assert!(is_result(&fs::read(&target).unwrap()));
        assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o644);
    }
}

#[test]
fn a_path_that_can_name_no_file_is_refused() {
    let folder = Folder::new();
    folder.sh("ln -s loop loop && ln -s absent/ slash && echo earlier > file");
    for path in ["loop", "slash", "file/", "absent/", "absent/.", "."] {
        folder.sh_refuses(&WRITERS[0].0.replace("{}", path), "cannot write");
    }
    assert_eq!(folder.read("file"), b"earlier\n");
}

#[test]
fn one_file_cannot_take_two_results() {
    let folder = Folder::new();
    folder.sh("mkdir in && ln -s . here && ln -s new.npy dangling.npy && echo earlier > old.npy");
    folder.sh("ln old.npy hard.npy && ln -s old.npy soft.npy");
    for outputs in [
        "-o new.npy -o new.npy",
        "-o new.npy -o in/../new.npy",
        "-o new.npy -o \"$PWD/here/new.npy\"",
        "-o dangling.npy -o new.npy",
        "-o old.npy -o soft.npy",
        "-o old.npy -o hard.npy",
        "-o - -o /dev/stdout",
        "-o - -o old.npy >> old.npy",
        "-o old.npy -o /dev/fd/3 3>> old.npy",
    ] {
        folder.sh_refuses(&format!("gpubridge op sort 2,1 3,4 {outputs}"), "the same file");
    }
    folder.write("trace", b"");
    folder.sh_refuses(&(TRACED.replace("{}", "trace") + " -o trace"), "the same file");
    assert_eq!(folder.read("old.npy"), b"earlier\n");
    folder.sh("gpubridge op sort 2,1 3,4 -o /dev/null -o /dev/null");
    folder.sh("gpubridge op sort 2,1 3,4 -o new.npy -o in/new.npy");
}

#[test]
fn a_trace_does_not_replace_an_input() {
    let folder = Folder::new();
    folder.sh("gpubridge run x x=1,2 -o input");
    let before = folder.read("input");
    folder.sh_refuses("gpubridge profile x x=input --trace ./input", "holds an array");
    folder.sh_refuses("GPUBRIDGE_TRACE=input gpubridge op sum input", "holds an array");
    assert_eq!(folder.read("input"), before);
}

#[test]
fn the_extension_of_another_format_is_refused() {
    let folder = Folder::new();
    for (writer, own) in WRITERS {
        for name in ["out.csv", "out.TXT", "out.npz", "out.npy.gz", "out.h5", "out.safetensors"] {
            let extension = name.rsplit('.').next().unwrap();
            let cause = format!("the format is .{own}, not .{extension}");
            folder.sh_refuses(&writer.replace("{}", name), &cause);
        }
    }
    folder.sh_refuses(&WRITERS[0].0.replace("{}", "out.json"), "not .json");
    folder.sh_refuses(&WRITERS[2].0.replace("{}", "out.npy"), "not .npy");
    for name in ["out", "OUT.NPY", "out.csv.npy", "out.1", "out.npy.tmp", "tmp.Zq3v81LxkA"] {
        folder.sh(&WRITERS[0].0.replace("{}", name));
        assert!(is_result(&folder.read(name)));
    }
}
