//! Kernels that print much. The test runs itself as a child, whose output it can read.

use std::process::Command;
use std::time::Duration;

use gpubridge::Result;
use gpubridge::prelude::*;

#[kernel]
fn count() {
    println!("line {}", thread::global_x());
}

#[test]
fn every_line_arrives_while_standard_output_is_locked() -> Result<()> {
    const CHILD: &str = "GPUBRIDGE_TEST_PRINTS";
    const LINES: usize = 300_000;
    if std::env::var_os(CHILD).is_some() {
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_secs(60));
            std::process::abort()
        });
        let _locked = std::io::stdout().lock();
        println!();
        return gpubridge::device("cpu")?.default_stream().launch(LINES, count())?.wait();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.arg("--nocapture").env(CHILD, "1").output().unwrap();
    assert!(output.status.success(), "the child hung or failed");
    let text = String::from_utf8(output.stdout).unwrap();
    let numbers = text.lines().filter_map(|line| line.strip_prefix("line ")?.parse().ok());
    let mut numbers: Vec<usize> = numbers.collect();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..LINES));
    Ok(())
}
