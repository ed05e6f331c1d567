//! Matrix products. Each element is one chain of multiply-adds over `k`, from zero, however the
//! work is tiled.

mod cpu;
mod direct;
mod gpu;
mod operands;
mod small;

use gpubridge_core::expr::Production;
use gpubridge_core::ir::BinaryOp;
use gpubridge_core::operation::{Input, Plan, Schedule};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Error, Operation, Result, broadcast};

use self::operands::Job;
use crate::arrays::Dynamic;
use crate::arrays::named::give;
use crate::types::{common_type, widened, with_type};

/// The matrix product.
pub static MATMUL: Operation = Operation::new("matmul", "The matrix product", matmul)
    .writes_everything()
    .inputs(&["a", "b"])
    .sample(|_| vec![256, 256], &[]);

/// Swaps the last two axes.
pub static TRANSPOSE: Operation =
    Operation::new("transpose", "Swaps the last two axes", |plan| match plan.shape(0) {
        [_, _, ..] => plan.result(plan.array(0).swap_axes(-2, -1)),
        shape => Err(plan.error(format_args!("takes a matrix or a stack of them, not {shape:?}"))),
    })
    .writes_everything()
    .inputs(&["x"])
    .sample(|_| vec![256, 256], &[]);

/// The 32-bit lanes in a vector register, or in two of NEON's.
pub(crate) fn vector_lanes(plan: &Plan<'_>) -> usize {
    cpu::vector_lanes(plan.device())
}

/// The shapes of a product's operands and of its result, in parts. A vector lacks its rows or columns.
struct Shapes<'a> {
    /// What the operands' stacks broadcast to.
    stack: Vec<usize>,
    rows: &'a [usize],
    k: usize,
    columns: &'a [usize],
}

impl<'a> Shapes<'a> {
    fn of(a: &'a [usize], b: &'a [usize]) -> Result<Self> {
        let refuse =
            |wanted| Error::invalid(format!("`matmul` takes {wanted}, not {a:?} and {b:?}"));
        let (Some((&k, a_outer)), [_, ..]) = (a.split_last(), b) else {
            return Err(refuse("vectors and matrices"));
        };
        let (a_stack, rows) = a_outer.split_at(a_outer.len().saturating_sub(1));
        let (b_stack, b_matrix) = b.split_at(b.len().saturating_sub(2));
        if b_matrix[0] != k {
            return Err(refuse("as many columns in `a` as rows in `b`"));
        }
        let stack =
            broadcast(a_stack, b_stack).map_err(|_| refuse("stacks that broadcast together"))?;
        Ok(Self { stack: stack.to_vec(), rows, k, columns: &b_matrix[1..] })
    }

    fn result(&self) -> Vec<usize> {
        [&self.stack, self.rows, self.columns].concat()
    }
}

/// The product, as a term. That of two vectors is the reduction `dot`.
pub(crate) fn product(a: &Dynamic, b: &Dynamic) -> Result<Dynamic> {
    let shapes = Shapes::of(a.shape()?, b.shape()?)?;
    if a.is_complex() {
        let parts = [product(&a.re(), b)?, product(&a.im(), b)?];
        let re = parts[0].re().combine(BinaryOp::Sub, parts[1].im())?;
        return Ok(Expr::complex(re, parts[0].im().combine(BinaryOp::Add, parts[1].re())?));
    } else if b.is_complex() {
        return Ok(Expr::complex(product(a, &b.re())?, product(a, &b.im())?));
    }
    let (ty, shape) = (common_type(a.ty(), b.ty()), shapes.result());
    if shapes.k == 0 || shape.contains(&0) {
        // There is nothing to multiply, and the operation only fills its result.
        return Ok(Expr::operation(&MATMUL, Arguments::new().input(a).input(b), ty, &shape));
    }
    if shape.is_empty() {
        // One chain over two long vectors would run on one thread, and lose far more digits than a tree.
        return Ok(Expr::operation(&crate::DOT, Arguments::new().input(a).input(b), ty, &shape));
    }
    let operands = [a, b].map(|operand| operand.clone().cast_to(ty));
    Ok(Expr::product_by(produce, operands, widened(ty), &shape).cast_to(ty))
}

fn matmul(plan: &mut Plan<'_>) -> Result<()> {
    let shapes = Shapes::of(plan.shape(0), plan.shape(1))?;
    let ty = plan.output_type(common_type(plan.ty(0), plan.ty(1)), |_| true)?;
    if plan.len(0) == 0 || plan.len(1) == 0 {
        let zeros = plan.output(ty, &shapes.result())?;
        plan.fill(zeros, 0u8);
        return Ok(());
    }
    let [a, b] = [0, 1].map(|input| plan.array(input).cast_to(ty));
    if shapes.result().is_empty() {
        // This operation promises a chain even for two vectors, so the first becomes a matrix.
        return give(plan, product(&a.insert_axis(0), &b).map(|sums| sums.index_axis(0, 0)));
    }
    give(plan, product(&a, &b))
}

fn produce(production: Production<'_>, operands: [Dynamic; 2]) -> Result<()> {
    let wide = widened(operands[0].ty());
    let job = Job::new(production, &operands)?;
    with_type!(if wide.is_int() { wide.unsigned() } else { wide }, T in [f32, f64, u32, u64] => {
        match job.schedule() {
            Schedule::Cpu => cpu::launch::<T>(job),
            Schedule::Gpu => gpu::launch::<T>(job),
            _ => direct::launch_serial::<T>(job),
        }
    })
}

/// Operations on matrices in row-major order, into a new buffer.
pub trait Matrices: crate::sealed::Sealed {
    /// The product of `a`, which is `m` × `k`, and `b`, which is `k` × `n`.
    ///
    /// ```
    /// # use gpubridge_ops::prelude::*;
    /// # let device = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?;
    /// # let stream = device.default_stream();
    /// let a = stream.upload(&[1, 2, 3, 4, 5, 6])?;
    /// let gram = stream.matmul(&a, &stream.transpose(&a, [2, 3])?, [2, 3, 2])?;
    /// assert_eq!(stream.download(&gram).wait()?, [14, 32, 32, 77]);
    /// # Ok::<(), gpubridge_core::Error>(())
    /// ```
    fn matmul<'a, T: Element>(
        &self,
        a: impl Into<Input<'a, T>>,
        b: impl Into<Input<'a, T>>,
        m_k_n: [usize; 3],
    ) -> Result<Buffer<T>>;

    /// The transpose of `x`, which has this many rows and columns.
    fn transpose<'a, T: Element>(
        &self,
        x: impl Into<Input<'a, T>>,
        shape: [usize; 2],
    ) -> Result<Buffer<T>>;
}

impl Matrices for Stream {
    fn matmul<'a, T: Element>(
        &self,
        a: impl Into<Input<'a, T>>,
        b: impl Into<Input<'a, T>>,
        [m, k, n]: [usize; 3],
    ) -> Result<Buffer<T>> {
        self.run(&MATMUL, Arguments::new().shaped(a, &[m, k]).shaped(b, &[k, n]))?.take()
    }

    fn transpose<'a, T: Element>(
        &self,
        x: impl Into<Input<'a, T>>,
        shape: [usize; 2],
    ) -> Result<Buffer<T>> {
        self.run(&TRANSPOSE, Arguments::new().shaped(x, &shape))?.take()
    }
}
