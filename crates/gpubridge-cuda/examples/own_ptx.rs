//! Loads a PTX file that was made from CUDA C, and runs its `saxpy`.
//!
//! ```sh
//! cargo xtask build-ptx
//! cargo run -p gpubridge-cuda --example own_ptx -- target/ptx/reference.ptx
//! ```

use anyhow::{Context, Result, ensure};
use gpubridge_core::{CompileOptions, Grid, Runtime};
use gpubridge_cuda::{CudaCompiledKernel, CudaProvider};

const LEN: usize = 10_000;

fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("usage: own_ptx FILE.ptx")?;
    let ptx = std::fs::read(&path).with_context(|| format!("cannot read {path}"))?;
    let device = Runtime::new().with(CudaProvider::new()).device("cuda:0")?;
    let options = CompileOptions::default();
    let kernel = CudaCompiledKernel::new(&**device.context(), &path, "saxpy", &ptx, &options)?;
    let config = kernel.optimal_config(LEN as u64)?;
    let [blocks, threads] = [config.grid[0], config.block[0]].map(|count| count as usize);

    // As a neutral kernel it takes its turn on a stream, which keeps its buffers alive.
    let saxpy = device.import_kernel("saxpy", kernel.to_neutral());
    let stream = device.default_stream();
    let (x, y) = (stream.full(LEN, 3.0f32)?, stream.full(LEN, 1.0f32)?);
    let mut out = stream.alloc::<f32>(LEN)?;
    let call = saxpy.call().arg(LEN as u32).arg(2.0f32).arg(&x).arg(&y).arg(&mut out);
    // SAFETY: `saxpy` takes a count, a factor, two inputs and an output, and stays below the count.
    unsafe { stream.launch_unchecked(Grid::blocks(blocks).block(threads), call) }?;

    ensure!(stream.download(&out).wait()? == [7.0; LEN], "the result is wrong");
    println!("saxpy ran on {} in {blocks} blocks of {threads}", device.info().name);
    Ok(())
}
