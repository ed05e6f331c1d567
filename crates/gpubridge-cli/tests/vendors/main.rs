//! The choice of a device, on machines with each vendor's GPUs. PoCL runs their kernels, and `driver.rs`
//! has it report what their drivers do. Without PoCL these tests are ignored.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};
use tempfile::TempDir;

const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";

/// Each GPU by itself: whether it is the default, is integrated and has a watchdog, and its largest block.
const ALONE: &[(&str, [bool; 3], u32)] = &[
    ("vega", [true, false, false], 1024),
    ("polaris", [false, false, false], 1024),
    ("arc-a", [true, false, true], 1024),
    ("arc-b", [true, false, true], 1024),
    ("meteor-lake", [true, true, true], 1024),
    ("iris-xe", [true, true, true], 512),
    ("mali", [true, true, true], 1024),
    ("apple", [false, true, true], 256),
    ("adreno", [false, true, true], 1024),
    ("rusticl", [false, false, true], 1024),
    ("nvidia", [true, false, true], 1024),
    ("nvidia-headless", [true, false, false], 1024),
];

/// Two GPUs, of which the first is the default in either order.
const PAIRS: &[[&str; 2]] = &[
    ["vega", "meteor-lake"],
    ["nvidia", "iris-xe"],
    ["arc-a", "meteor-lake"],
    ["iris-xe", "polaris"],
];

static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    // Another run of these tests may be loading the library, so it is replaced in one step.
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let built = folder.path().join("libvendors.so");
    let status = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vendors/driver.rs"))
        .args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings"])
        .args(["-Clink-args=-Wl,--no-as-needed -l:libOpenCL.so.1", "-o"])
        .arg(&built)
        .status();
    assert!(status.unwrap().success());
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libvendors.so");
    fs::rename(built, &library).unwrap();
    library
});

/// A machine with some GPUs, and a folder to work in.
struct Machine(Vec<&'static str>, TempDir);

impl Machine {
    fn new(gpus: &[&'static str]) -> Self {
        Self(gpus.into(), TempDir::new().unwrap())
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpubridge"));
        command.args(args).current_dir(&self.1).env("GPUBRIDGE_CACHE_DIR", "cache");
        command.env_remove("GPUBRIDGE_DEVICE").env_remove("RUST_LOG");
        command.env("GPUBRIDGE_CUDA_DRIVER", self.1.path().join("no-driver"));
        command.env("OPENCL_DYLIB_PATH", &*DRIVER).env("OCL_ICD_VENDORS", POCL);
        command.env("POCL_DEVICES", vec!["pthread"; self.0.len()].join(" "));
        command.env("GPUBRIDGE_TEST_GPUS", self.0.join(" "));
        command
    }

    /// What a command that must succeed writes to standard output and to standard error.
    #[track_caller]
    fn run(&self, args: &[&str]) -> (Vec<u8>, String) {
        let Output { status, stdout, stderr } = self.command(args).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "{args:?}: {stderr}");
        (stdout, stderr)
    }

    /// What a command prints, which must have nothing else to say.
    #[track_caller]
    fn prints(&self, args: &[&str]) -> String {
        let (stdout, stderr) = self.run(args);
        assert_eq!(stderr, "", "{args:?}");
        String::from_utf8(stdout).unwrap()
    }

    /// The device that does a job. The output must be that of `cpu`.
    #[track_caller]
    fn chooses(&self, args: &[&str]) -> String {
        let (stdout, notes) = self.run(&[args, &["--verbose"]].concat());
        assert!(stdout == self.run(&[args, &["--device", "cpu"]].concat()).0, "{args:?}");
        assert!(notes.lines().all(|line| line.starts_with("note: ")), "{notes}");
        notes.split_once("note: the device is ").unwrap().1.trim().into()
    }

    fn device(&self, name: &str) -> Value {
        let devices: Value = self.prints(&["devices", "--json"]).parse().unwrap();
        devices.as_array().unwrap().iter().find(|device| device["name"] == name).unwrap().clone()
    }
}

const README: [&str; 4] = ["run", "sqrt(x*x + y*y)", "x=3,5,8", "y=4,12,15"];
const SINGLES: [&str; 3] = ["run", "float32(x) * 3", "x=1,2"];

fn without_f64_only_such_work_goes_elsewhere() {
    let arc = Machine::new(&["arc-a"]);
    assert_eq!(arc.prints(&README), "[ 5. 13. 17.]\n");
    assert_eq!(arc.chooses(&SINGLES), "opencl:0");
    let (_, notes) = arc.run(&[&README[..], &["-v"]].concat());
    assert!(notes.contains("opencl:0 is passed over: `opencl:0` does not support f64"), "{notes}");
    // The header has gone out when the GPU refuses, and must not go out again.
    assert_eq!(arc.chooses(&[&README[..], &["-o", "-"]].concat()), "cpu");
    assert_eq!(arc.chooses(&["run", "x + 1", "x=0.5,1"]), "cpu");
    assert_eq!(arc.chooses(&["op", "mean", "1,2"]), "cpu");
    let profile = arc.prints(&["profile", "x / 2", "x=1,2", "--iterations", "1", "--json"]);
    assert_eq!(profile.parse::<Value>().unwrap()["device"], "cpu");
}

fn the_next_gpu_comes_before_the_cpu() {
    assert_eq!(Machine::new(&["arc-a", "meteor-lake"]).chooses(&README), "opencl:1");
}

fn a_named_device_is_never_replaced() {
    let arc = Machine::new(&["arc-a"]);
    let by_option = arc.command(&README).args(["--device", "opencl:0"]).output();
    let by_variable = arc.command(&README).env("GPUBRIDGE_DEVICE", "opencl:0").output();
    for Output { status, stderr, .. } in [by_option, by_variable].map(Result::unwrap) {
        let stderr = String::from_utf8_lossy(&stderr);
        assert!(status.code() == Some(1) && stderr.contains("does not support f64"), "{stderr}");
    }
}

fn a_gpu_that_flushes_subnormals_needs_fast_math() {
    let apple = Machine::new(&["apple"]);
    assert_eq!(apple.prints(&SINGLES), "[3. 6.]\n");
    assert_eq!(apple.chooses(&SINGLES), "cpu");
    assert_eq!(apple.chooses(&[&SINGLES[..], &["--fast-math"]].concat()), "opencl:0");
    let report = apple.prints(&["doctor"]);
    assert!(report.contains("opencl:0 is passed over: `opencl:0` does not support subnormals"));
}

fn an_array_that_is_too_large_goes_elsewhere() {
    let cramped = Machine::new(&["cramped"]);
    cramped.prints(&["run", "arange(1000000)", "-o", "x.npy"]);
    assert_eq!(cramped.chooses(&["run", "sum(x)", "x=x.npy"]), "cpu");
    assert_eq!(cramped.chooses(&["op", "sum", "x.npy"]), "cpu");
}

fn doctor_says_when_nvidia_s_gpu_lacks_cuda() {
    let report = Machine::new(&["vega", "nvidia"]).prints(&["doctor"]);
    let notes = Vec::from_iter(report.lines().filter(|line| line.contains("through OpenCL")));
    assert_eq!(notes.len(), usize::from(!cfg!(feature = "cuda")), "{report}");
    assert!(notes.iter().all(|note| note.contains("opencl:1, nvidia,")), "{report}");
}

fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    let is_required =
        std::env::var("GPUBRIDGE_REQUIRE").is_ok_and(|names| names.contains("opencl"));
    let can_run = cfg!(target_os = "linux") && (is_required || Path::new(POCL).exists());
    let run = || {
        test();
        Ok(())
    };
    Trial::test(name, run).with_ignored_flag(!can_run)
}

macro_rules! trials {
    ($($test:ident),*) => { [$(trial(stringify!($test).into(), $test)),*] };
}

fn main() {
    let alone = ALONE.iter().map(|&(gpu, [default, integrated, watchdog], block)| {
        trial(format!("alone::{gpu}"), move || {
            // Windows, which is beneath WSL, has a watchdog for AMD's GPUs too.
            let watchdog = watchdog || Path::new("/dev/dxg").exists() && !gpu.starts_with("nvidia");
            let device = Machine::new(&[gpu]).device(gpu);
            let found =
                ["default", "integrated", "watchdog", "block_threads"].map(|key| &device[key]);
            assert_eq!(json!(found), json!([default, integrated, watchdog, block]));
        })
    });
    let pairs = PAIRS.iter().map(|&[better, worse]| {
        trial(format!("pairs::{better}_before_{worse}"), move || {
            for gpus in [[better, worse], [worse, better]] {
                assert_eq!(Machine::new(&gpus).device(better)["default"], true, "{gpus:?}");
            }
        })
    });
    let jobs = trials![
        without_f64_only_such_work_goes_elsewhere,
        the_next_gpu_comes_before_the_cpu,
        a_named_device_is_never_replaced,
        a_gpu_that_flushes_subnormals_needs_fast_math,
        an_array_that_is_too_large_goes_elsewhere,
        doctor_says_when_nvidia_s_gpu_lacks_cuda
    ];
    libtest_mimic::run(&Arguments::from_args(), alone.chain(pairs).chain(jobs).collect()).exit()
}
