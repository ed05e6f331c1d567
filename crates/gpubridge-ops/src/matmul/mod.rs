//! Matrix products. Each element is one chain of multiply-adds over `k`, from zero, however the
//! work is tiled.

mod cpu;
mod gpu;

use gpubridge_core::operation::{Input, Plan, Schedule};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Operation, Result};

pub(crate) use self::cpu::vector_lanes;
use crate::TRANSPOSE;
use crate::products::{Product, Products, sum_products};

/// The matrix product.
pub static MATMUL: Operation = Operation::new("matmul", "The matrix product", matmul)
    .writes_everything()
    .inputs(&["a", "b"])
    .sample(|_| vec![256, 256], &[]);

/// Products of `m` × `k` by `k` × `n` matrices.
#[kernel]
#[derive(Clone, Copy)]
struct Sizes {
    m: usize,
    k: usize,
    n: usize,
    count: usize,
    /// The step from one `a` to the next, which is 0 if all products share one.
    a_step: usize,
}

fn matmul(plan: &mut Plan<'_>) -> Result<()> {
    let (a, b) = (plan.shape(0), plan.shape(1));
    let refuse = |wanted| Err(plan.error(format_args!("takes {wanted}, not {a:?} and {b:?}")));
    let (Some((&k, a_outer)), [_, ..]) = (a.split_last(), b) else {
        return refuse("vectors and matrices");
    };
    let (a_stack, rows) = a_outer.split_at(a_outer.len().saturating_sub(1));
    let (b_stack, b_matrix) = b.split_at(b.len().saturating_sub(2));
    let columns = &b_matrix[1..];
    if b_matrix[0] != k {
        return refuse("as many columns in `a` as rows in `b`");
    }
    if !a_stack.is_empty() && !b_stack.is_empty() && a_stack != b_stack {
        return refuse("stacks of one shape, or a stack and one matrix");
    }
    let len = |axes: &[usize]| axes.iter().product::<usize>();
    // A stack times one matrix is one tall product.
    let (stack, m) =
        if b_stack.is_empty() { (a_stack, len(a_outer)) } else { (b_stack, len(rows)) };
    let a_step = if a_stack.is_empty() { 0 } else { m * k };
    let sizes = Sizes { m, k, n: len(columns), count: len(b_stack), a_step };
    sum_products(plan, [0, 1], &[stack, rows, columns].concat(), sizes)
}

impl Products for Sizes {
    fn launch<T: Product>(
        self,
        plan: &mut Plan<'_>,
        [a, b]: [Slice<'_, T>; 2],
        c: SliceMut<'_, T>,
    ) -> Result<()> {
        match plan.schedule() {
            Schedule::Cpu => cpu::launch(plan, self, a, b, c),
            _ => gpu::launch(plan, self, a, b, c),
        }
    }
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
