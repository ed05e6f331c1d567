//! What `cargo xtask soak` runs. `docs/reliability.md` describes it.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod linux;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn main() -> anyhow::Result<()> {
    linux::run()
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn main() {
    eprintln!("error: this reads `/proc` and glibc's counters, so it needs Linux");
    std::process::exit(2)
}
