use gpubridge_core::prelude::*;

#[kernel]
fn heap(y: &mut [f32]) {
    let values = Vec::new();
}

#[kernel]
fn iterators(x: &[f32], y: &mut [f32]) {
    y[0] = x.iter().sum();
}

#[kernel]
fn adapters(y: &mut [u32]) {
    for i in (0..4).map(|i| i * 2) {}
}

#[kernel]
fn options(y: &mut [u32]) {
    let found = Some(y[0]);
}

#[kernel]
fn checked(y: &mut [u32]) {
    y[0] = y[1].checked_add(1).unwrap_or(0);
}

#[kernel]
fn conditional_binding(y: &mut [u32]) {
    if let 0 = y[0] {}
}

#[kernel]
fn late_value(y: &mut [u32]) {
    let (a, b);
}

#[kernel]
fn stored_range(y: &mut [u32]) {
    let range = 0..4;
}

#[kernel]
fn standard_function(y: &mut [u32]) {
    y[0] = std::cmp::min(y[1], y[2]);
}

#[kernel]
fn formats(y: &mut [f32]) {
    println!("{:.2}", y[0]);
}

#[kernel]
fn messages(y: &mut [f32]) {
    assert!(y[0] > 0.0, "{} is not positive");
}

#[kernel]
fn other_macros(y: &mut [f32]) {
    dbg!(y[0]);
}

#[kernel]
fn conditional_code(y: &mut [f32]) {
    #[cfg(unix)]
    let x = 1.0;
}

#[kernel]
fn pointers(y: &mut [f32]) {
    unsafe { y[0] = 1.0 }
}

#[kernel]
fn unrolled_while(y: &mut [u32]) {
    #[unroll]
    while y[0] > 0 {}
}

#[kernel]
fn unmarked_helper(sum: &mut f32) {}

#[kernel(block = 32)]
fn helper_with_a_block() -> u32 {
    1
}

#[kernel(blocks = 32)]
fn misspelled() {}

#[kernel]
async fn asynchronous() {}

fn main() {
    // A refused body causes no error here.
    let _ = |y: &mut gpubridge_core::Buffer<f32>| drop(heap(y));
}
