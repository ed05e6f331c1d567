//! What the processor and the operating system say about this machine.

use std::path::Path;

/// The processor's name, and its vendor's.
#[cfg(target_arch = "x86_64")]
pub(crate) fn processor() -> (String, Option<String>) {
    use std::arch::x86_64::__cpuid;

    fn text(words: impl IntoIterator<Item = u32>) -> String {
        let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        String::from_utf8_lossy(&bytes).trim_matches(['\0', ' ']).to_owned()
    }
    let has_name = __cpuid(0x8000_0000).eax >= 0x8000_0004;
    let name = (0x8000_0002..=0x8000_0004).map(__cpuid).flat_map(|r| [r.eax, r.ebx, r.ecx, r.edx]);
    let vendor = __cpuid(0);
    let name = if has_name { text(name) } else { std::env::consts::ARCH.into() };
    (name, Some(text([vendor.ebx, vendor.edx, vendor.ecx])))
}

/// The processor's name, and its vendor's.
#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn processor() -> (String, Option<String>) {
    (std::env::consts::ARCH.into(), None)
}

/// Bytes of memory that this process can have: the RAM, or its container's limit if that is less.
pub(crate) fn memory() -> Option<u64> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let read = |path: &Path| std::fs::read_to_string(path).ok();
    ram().into_iter().chain(cgroup_limit(&groups, read)).min()
}

#[cfg(unix)]
fn ram() -> Option<u64> {
    // SAFETY: `sysconf` has no preconditions.
    let get = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    get(libc::_SC_PHYS_PAGES)?.checked_mul(get(libc::_SC_PAGESIZE)?)
}

#[cfg(windows)]
fn ram() -> Option<u64> {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

    let length = size_of::<MEMORYSTATUSEX>() as u32;
    let mut status = MEMORYSTATUSEX { dwLength: length, ..Default::default() };
    // SAFETY: the structure states its own length.
    let is_known = unsafe { GlobalMemoryStatusEx(&mut status) } != 0;
    is_known.then_some(status.ullTotalPhys)
}

#[cfg(not(any(unix, windows)))]
fn ram() -> Option<u64> {
    None
}

/// The least limit of the control groups that `/proc/self/cgroup` lists, and of those above them.
fn cgroup_limit(groups: &str, read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            list if list.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups
            .filter_map(|group| read(&Path::new(root).join(group).join(file))?.trim().parse().ok())
            .min()
    };
    groups.lines().filter_map(limit).min()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_control_group_sets_the_limit() {
        let read = |path: &Path| match path.to_str()? {
            "/sys/fs/cgroup/pod/app/memory.max" => Some("max\n".into()),
            "/sys/fs/cgroup/pod/memory.max" => Some("1000\n".into()),
            "/sys/fs/cgroup/memory.max" => Some("5000\n".into()),
            "/sys/fs/cgroup/memory/memory.limit_in_bytes" => Some("700\n".into()),
            _ => None,
        };
        assert_eq!(cgroup_limit("0::/pod/app\n", read), Some(1000));
        assert_eq!(cgroup_limit("4:cpu:/\n3:memory:/docker/1f\n", read), Some(700));
        assert_eq!(cgroup_limit("4:cpu:/\n", read), None);
    }
}
