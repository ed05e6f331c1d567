use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::*;

fn cache(dir: &Path, limit: u64) -> DiskCache {
    DiskCache::new(&Config::default().cache_dir(dir.into()).disk_cache_limit(limit)).unwrap()
}

fn key(n: usize) -> Key {
    Key::new(&n, "text")
}

fn get(cache: &DiskCache, n: usize) -> Option<Vec<u8>> {
    cache.load(&key(n), |binary| Ok(binary.to_vec()))
}

#[test]
fn any_damage_is_a_miss() {
    let dir = TempDir::new().unwrap();
    let (cache, path) = (cache(dir.path(), 1 << 20), dir.path().join(key(0).file_name(KERNEL)));
    cache.store(&key(0), b"binary");
    let sound = fs::read(&path).unwrap();
    let flip = |at: usize| [&sound[..at], &[sound[at] ^ 1], &sound[at + 1..]].concat();
    let damaged = (0..sound.len()).flat_map(|at| [flip(at), sound[..at].to_vec()]);
    for contents in damaged.chain([[&sound[..], b"!"].concat(), key(1).seal(b"binary")]) {
        fs::write(&path, contents).unwrap();
        assert_eq!(get(&cache, 0), None);
    }
    fs::write(dir.path().join("gpubridge.ledger"), [0xff; 48]).unwrap();
    cache.store(&key(0), b"binary");
    assert_eq!(get(&cache, 0).unwrap(), b"binary");
    assert_eq!(cache.stats().unwrap().hits, 1);
}

#[test]
fn the_cap_holds_and_the_least_recently_used_go() {
    let dir = TempDir::new().unwrap();
    let cache = cache(dir.path(), 1 << 20);
    for n in 0..200 {
        cache.store(&key(n), &[n as u8; 16 << 10]);
        assert!(get(&cache, 0).is_some() && cache.stats().unwrap().bytes <= 1 << 20);
    }
    let stats = cache.stats().unwrap();
    assert!(stats.entries > 50 && stats.entries as u64 + stats.evictions == 200, "{stats:?}");
    assert!((201 - stats.entries..200).all(|n| get(&cache, n).is_some()));
    cache.store(&key(200), &vec![0; 1 << 20]);
    assert_eq!(cache.stats().unwrap().entries, stats.entries);
}

#[test]
fn clearing_spares_other_files() {
    let dir = TempDir::new().unwrap();
    let cache = cache(dir.path(), 1 << 20);
    let others = ["notes.txt", "my.kernel", &"a".repeat(64)].map(|name| dir.path().join(name));
    others.iter().for_each(|path| fs::write(path, "mine").unwrap());
    cache.store(&key(0), b"binary");
    cache.count_miss(Duration::from_secs(1));
    assert_eq!((cache.clear(), cache.stats()), (Ok(1), Ok(CacheStats::default())));
    assert!(others.iter().all(|path| fs::read(path).unwrap() == b"mine"));
}

#[cfg(unix)]
#[test]
fn entries_are_private() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let dir = TempDir::new().unwrap();
    let cache = cache(&dir.path().join("new"), 1 << 20);
    cache.store(&key(0), b"binary");
    let path = cache.dir().join(key(0).file_name(KERNEL));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(cache.dir()), mode(&path)), (0o700, 0o600));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!(get(&cache, 0), None);

    let elsewhere = dir.path().join("elsewhere");
    fs::rename(&path, &elsewhere).unwrap();
    symlink(&elsewhere, &path).unwrap();
    assert_eq!(get(&cache, 0), None);
    cache.store(&key(0), b"another");
    assert_eq!(get(&cache, 0).unwrap(), b"another");
    assert_eq!(fs::read(elsewhere).unwrap(), key(0).seal(b"binary"));
}

/// The test runs itself as writers, which race from a cold folder until they are killed.
#[test]
fn racing_and_killed_writers_leave_it_sound() {
    const ROLE: &str = "GPUBRIDGE_TEST_WRITER";
    let (limit, binary) = (1 << 20, |n: usize| vec![n as u8; 100_000]);
    let check = |cache: &DiskCache, n| assert!(get(cache, n).is_none_or(|got| got == binary(n)));
    if let Some(dir) = variable(ROLE) {
        let cache = cache(Path::new(&dir), limit);
        return (0..100_000).for_each(|n| {
            cache.store(&key(n % 16), &binary(n % 16));
            check(&cache, (n + 15) % 16);
        });
    }
    let dir = TempDir::new().unwrap();
    let cache = cache(&dir.path().join("cold"), limit);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("racing_and_killed").env(ROLE, cache.dir()).stdout(Stdio::null());
    for round in 1..=3 {
        let mut writers = [(); 3].map(|()| command.spawn().unwrap());
        while cache.stats().unwrap().evictions < 6 * round {
            assert!(writers.iter_mut().all(|writer| writer.try_wait().unwrap().is_none()));
            std::thread::sleep(Duration::from_millis(2));
        }
        for mut writer in writers {
            writer.kill().and_then(|()| writer.wait()).unwrap();
        }
        let stats = cache.stats().unwrap();
        let sound = (0..16).filter(|&n| get(&cache, n) == Some(binary(n))).count();
        assert!(stats.bytes <= limit && sound == stats.entries, "{stats:?}");
    }
    // What a kill in the middle of a write leaves.
    fs::write(cache.dir().join(PENDING), &key(99).seal(&binary(99))[..5000]).unwrap();
    cache.store(&key(99), &binary(99));
    assert_eq!(get(&cache, 99), Some(binary(99)));
    assert_eq!(fs::read_dir(cache.dir()).unwrap().count(), cache.stats().unwrap().entries + 1);
}

/// The test runs itself, since a limit on files and a change of user hold for a whole process.
#[cfg(unix)]
#[test]
fn a_full_disk_or_a_read_only_folder_loses_nothing() {
    use std::os::unix::fs::PermissionsExt;

    const ROLE: &str = "GPUBRIDGE_TEST_CRAMPED";
    if variable(ROLE).is_none() {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output = command.arg("a_full_disk").env(ROLE, "1").output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        return assert!(text.contains("1 passed"), "{text}");
    }
    // SAFETY: none of these calls touches memory, but for the limit that it is given.
    let leave_room = |bytes| unsafe {
        let mut limit = std::mem::zeroed();
        libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
        limit.rlim_cur = limit.rlim_max.min(bytes);
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    };
    // SAFETY: likewise. Root may write to any folder, and for anyone else the call fails.
    unsafe { libc::seteuid(65534) };

    let dir = TempDir::new().unwrap();
    let (cache, binary) = (cache(dir.path(), 1 << 20), [7; 5000]);
    cache.store(&key(0), &binary);
    let stores_nothing = || {
        (0..300).for_each(|n| cache.store(&key(n), &[8; 5000]));
        assert_eq!((get(&cache, 0).unwrap(), get(&cache, 1)), (binary.to_vec(), None));
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
    };
    // The room runs out within an entry, within the ledger, and before either.
    for bytes in [4096, 20, 0] {
        leave_room(bytes);
        stores_nothing();
    }
    leave_room(libc::RLIM_INFINITY);
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o500)).unwrap();
    stores_nothing();
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o700)).unwrap();
    cache.store(&key(1), &binary);
    assert_eq!(cache.stats().unwrap().entries, 2);
}

#[test]
fn sizes_have_units() {
    let sizes = ["0", " 12 ", "3k", "500M", "2G", "", "M", "-1", "1.5G", "99999999999G"];
    let valid = [0, 12, 3 << 10, 500 << 20, 2 << 30].map(Some);
    assert_eq!(sizes.map(parse_size)[..], [valid, [None; 5]].concat());
}
