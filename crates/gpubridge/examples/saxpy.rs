//! The smallest whole program: one kernel, one expression.

use gpubridge::prelude::*;

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = thread::global_x();
    if i < y.len() {
        y[i] += a * x[i];
    }
}

fn main() -> gpubridge::Result<()> {
    let device = gpubridge::default_device()?; // the best GPU, else the CPU
    let stream = device.default_stream();
    let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.upload(&[10.0f32, 20.0, 30.0])?;

    stream.launch(y.len(), saxpy(2.0, &x, &mut y))?;
    let z = stream.eval((x.expr() * y.expr() * 3.0).sqrt())?; // fused at run time

    assert_eq!(stream.download(&z).wait()?, [6.0, 12.0, 18.0]); // or .await
    Ok(())
}

#[test]
fn runs() -> gpubridge::Result<()> {
    main()
}
