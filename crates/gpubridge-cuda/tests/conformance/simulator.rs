//! Putting the simulated driver in place, and running tests that need a process of their own.

use std::env::{self, consts::DLL_PREFIX, consts::DLL_SUFFIX};
use std::ffi::{CString, c_char};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use gpubridge_conformance::Target;
use gpubridge_core::{Device, Result, Runtime};
use gpubridge_cuda::CudaProvider;

pub(crate) const DRIVER: &str = "GPUBRIDGE_CUDA_DRIVER";
pub(crate) const SETTINGS: &str = "GPUBRIDGE_CUDA_SIM";
const SCENARIO: &str = "GPUBRIDGE_TEST_SCENARIO";

/// What the process exits with after a violation, or if it leaves anything allocated.
pub(crate) const UNCLEAN: i32 = 86;

/// Has the back end load the simulator. Settings from the environment come last, and so win.
pub(crate) fn install(settings: &str) {
    let name = format!("{DLL_PREFIX}gpubridge_cuda_sim{DLL_SUFFIX}");
    let library = env::current_exe().unwrap().with_file_name(name);
    let given = env::var(SETTINGS).unwrap_or_default();
    // SAFETY: `main` calls this before it has started a thread.
    unsafe {
        env::set_var("GPUBRIDGE_NVML", &library);
        env::set_var(DRIVER, library);
        env::set_var(SETTINGS, format!("rounding=explicit exit_code={UNCLEAN} {settings} {given}"));
        env::set_var("GPUBRIDGE_REQUIRE", "cuda");
    }
}

/// Whether the driver is the simulator, however it was put in place.
pub(crate) fn is_installed() -> bool {
    env::var_os(SETTINGS).is_some()
}

/// A function of the simulator.
///
/// # Safety
/// It has the type `T`.
pub(crate) unsafe fn function<T: Copy>(name: &str) -> T {
    // SAFETY: the caller's guarantee, and the simulator is never unloaded.
    unsafe {
        *libloading::Library::new(env::var_os(DRIVER).unwrap())
            .unwrap()
            .get(name.as_bytes())
            .unwrap()
    }
}

pub(crate) fn configure(settings: &str) {
    let settings = CString::new(settings).unwrap();
    // SAFETY: that is its signature.
    let configure = unsafe { function::<extern "C" fn(*const c_char) -> i32>("cusimConfigure") };
    assert_eq!(configure(settings.as_ptr()), 0);
}

pub(crate) fn count(name: &str) -> u64 {
    let name = CString::new(name).unwrap();
    // SAFETY: that is its signature.
    unsafe { function::<extern "C" fn(*const c_char) -> u64>("cusimCount")(name.as_ptr()) }
}

/// Gives the streams' threads, which can be the last to hold a device, time to let go of it. What is
/// still left makes the simulator fail the process as it exits.
pub(crate) fn await_release() {
    let is_simulated = env::var(DRIVER).is_ok_and(|path| path.contains("gpubridge_cuda_sim"));
    let start = Instant::now();
    while is_simulated && count("contexts") > 0 && start.elapsed() < Duration::from_secs(100) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The device under test, in a runtime of its own.
pub(crate) fn open() -> Result<Device> {
    let name = env::var("GPUBRIDGE_TEST_DEVICE").unwrap_or("cuda:0".into());
    Runtime::new().with(CudaProvider::new()).device(&name)
}

/// A test that needs a new process, since a driver starts once and counts for the whole of it.
#[derive(Clone, Copy)]
pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) body: fn() -> Result<()>,
    /// A variable, and what is added to the simulator's settings or replaces the driver.
    pub(crate) setting: (&'static str, &'static str),
    /// What the simulator must complain of, if anything.
    pub(crate) violation: Option<&'static str>,
}

macro_rules! scenario {
    ($body:ident) => {
        scenario!($body, ($crate::simulator::SETTINGS, ""))
    };
    ($body:ident, $setting:expr) => {
        $crate::simulator::Scenario {
            name: stringify!($body),
            body: $body,
            setting: $setting,
            violation: None,
        }
    };
}

pub(crate) use scenario;

impl Scenario {
    pub(crate) fn output(&self) -> Output {
        let mut command = Command::new(env::current_exe().unwrap());
        match (self.setting, env::var(SETTINGS)) {
            ((SETTINGS, more), Ok(settings)) => command.env(SETTINGS, format!("{settings} {more}")),
            ((SETTINGS, _), Err(_)) => &mut command,
            ((variable, value), _) => command.env(variable, value),
        };
        let output = command.env(SCENARIO, self.name).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        let expected = self.violation.map_or(0, |_| UNCLEAN);
        assert_eq!(output.status.code(), Some(expected), "{errors}");
        assert!(errors.contains(self.violation.unwrap_or("")), "{errors}");
        output
    }
}

pub(crate) fn add_scenario(target: Target, scenario: &'static Scenario) -> Target {
    target.test(&format!("driver::{}", scenario.name), |_| {
        scenario.output();
        Ok(())
    })
}

/// Runs the scenario that this process was started for, if it was for one.
pub(crate) fn run_if_child(lists: &[&[Scenario]]) -> Option<Result<()>> {
    let name = env::var(SCENARIO).ok()?;
    Some((lists.concat().iter().find(|scenario| scenario.name == name).unwrap().body)())
}
