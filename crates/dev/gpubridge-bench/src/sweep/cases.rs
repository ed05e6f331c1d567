//! The cases of each operation. `matmul` and `fft` have sweeps of their own, among the workloads.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::Result;
use gpubridge::operation::Attribute;
use gpubridge::{AnyBuffer, Arguments, Stream, Type};

use super::keys::{Keys, mix};

/// The elements in a case, or the most that fill whole rows.
const N: usize = 1 << 22;

/// Lengths of rows, on both sides of where the schedules change.
const WIDTHS: [usize; 13] = [N, N / 4, 65_537, 1025, 1024, 129, 64, 33, 17, 16, 5, 4, 3];

type Cases = fn(&'static str) -> Vec<Case>;

pub(super) const SWEEPS: &[(&str, Cases)] = &[
    ("add", pairs),
    ("sum", reductions),
    ("max", reductions),
    ("argmax", reductions),
    ("var", along_axes),
    ("softmax", along_axes),
    ("scan", reductions),
    ("diff", along_axes),
    ("roll", along_axes),
    ("concatenate", joins),
    ("take", gathers),
    ("filter", masks),
    ("histogram", bins),
    ("sort", sorts),
    ("argsort", sorts),
    ("topk", ordered_along_axes),
    ("transpose", matrices),
    ("convolve", convolutions),
    ("uniform", draws),
    ("normal", draws),
];

pub(super) struct Case {
    pub(super) operation: &'static str,
    pub(super) name: String,
    pub(super) inputs: Vec<Input>,
    attributes: Vec<(&'static str, Attribute)>,
    /// What its time is divided by.
    pub(super) elements: f64,
    /// Whether its data or its shape can save work, so that it is no measure for other cases.
    pub(super) is_easier: bool,
}

pub(super) struct Input {
    shape: Vec<usize>,
    data: Data,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Data {
    Keys(Keys),
    /// Truths, of which so many in 1024 are true.
    Mask(u64),
    /// Indices, which go up by this step and wrap at `N`.
    Indices(u64),
}

impl Input {
    pub(super) fn upload(&self, stream: &Stream) -> Result<AnyBuffer> {
        thread_local! {
            /// The bytes of `N` elements of each kind, since they take longer to make than to time.
            static MADE: RefCell<HashMap<Data, Vec<u8>>> = RefCell::default();
        }
        let len = self.shape.iter().product();
        stream.upload_bytes_with(self.data.ty(), len, |bytes| {
            MADE.with_borrow_mut(|made| {
                let all = made.entry(self.data).or_insert_with(|| self.data.bytes());
                bytes.copy_from_slice(&all[..bytes.len()]);
            });
            Ok(())
        })
    }
}

impl Data {
    fn ty(self) -> Type {
        match self {
            Self::Keys(Keys::Bell) => Type::F32,
            Self::Mask(_) => Type::Bool,
            _ => Type::U32,
        }
    }

    fn bytes(self) -> Vec<u8> {
        let words: Vec<u32> = match self {
            Self::Mask(share) => {
                return (0..N as u64).map(|i| u8::from(mix(i) % 1024 < share)).collect();
            }
            Self::Keys(keys) => (0..N).map(|i| keys.bits(i)).collect(),
            Self::Indices(step) => (0..N as u64).map(|i| (i * step % N as u64) as u32).collect(),
        };
        bytemuck::cast_slice(&words).to_vec()
    }
}

impl Case {
    /// A case with no inputs yet.
    fn new(operation: &'static str, name: String) -> Self {
        Self {
            operation,
            name,
            inputs: Vec::new(),
            attributes: Vec::new(),
            elements: N as f64,
            is_easier: false,
        }
    }

    /// A case whose first input is a matrix of floats.
    fn matrix(operation: &'static str, width: usize) -> Self {
        let shape = [N / width, width];
        Self::new(operation, format!("{shape:?}")).floats(&shape)
    }

    fn input(mut self, shape: &[usize], data: Data) -> Self {
        self.inputs.push(Input { shape: shape.to_vec(), data });
        self
    }

    fn floats(self, shape: &[usize]) -> Self {
        self.input(shape, Data::Keys(Keys::Bell))
    }

    fn set(mut self, name: &'static str, value: impl Into<Attribute>) -> Self {
        let value = value.into();
        self.name += &format!(" {name}={value}");
        self.attributes.push((name, value));
        self
    }

    pub(super) fn arguments<'a>(&self, buffers: &'a [AnyBuffer]) -> Arguments<'a> {
        let mut arguments = Arguments::new();
        for (buffer, input) in buffers.iter().zip(&self.inputs) {
            arguments = arguments.shaped(buffer, &input.shape);
        }
        self.attributes.iter().fold(arguments, |all, (name, value)| all.set(name, value.clone()))
    }
}

fn matrices(operation: &'static str) -> Vec<Case> {
    WIDTHS.map(|width| Case::matrix(operation, width)).into()
}

fn pairs(operation: &'static str) -> Vec<Case> {
    [N, 1025, 3].map(|width| Case::matrix(operation, width).floats(&[N / width, width])).into()
}

fn along_axes(operation: &'static str) -> Vec<Case> {
    let rows = WIDTHS.map(|width| Case::matrix(operation, width).set("axis", 1));
    let columns = [N / 4, 1024, 33, 3].map(|width| Case::matrix(operation, width).set("axis", 0));
    rows.into_iter().chain(columns).collect()
}

/// `by_row` has kernels of its own, beside those that the planner makes for an `axis`.
fn reductions(operation: &'static str) -> Vec<Case> {
    let by_row = matrices(operation).into_iter().map(|case| case.set("by_row", true));
    by_row.chain(along_axes(operation)).collect()
}

fn joins(operation: &'static str) -> Vec<Case> {
    let join = |(width, axis)| {
        let half = [N / 2 / width, width];
        Case::new(operation, format!("two of {half:?}"))
            .floats(&half)
            .floats(&half)
            .set("axis", axis)
    };
    [(1024, 0), (N / 4, 1), (1024, 1), (17, 1), (10, 1), (3, 1), (1, 1)].map(join).into()
}

fn gathers(operation: &'static str) -> Vec<Case> {
    let gather = |step| {
        let case = Case::new(operation, format!("indices {step} apart"));
        case.floats(&[N]).input(&[N], Data::Indices(step))
    };
    [1, 0, 3].map(gather).into()
}

fn masks(operation: &'static str) -> Vec<Case> {
    let mask = |share| {
        let case = Case::new(operation, format!("keeping {share} in 1024"));
        case.floats(&[N]).input(&[N], Data::Mask(share))
    };
    [512, 0, 1, 1023, 1024].map(mask).into()
}

fn skewed(operation: &'static str) -> impl Iterator<Item = Case> {
    let case = move |keys| {
        let case = Case::new(operation, format!("{keys:?}")).input(&[N], Data::Keys(keys));
        Case { is_easier: keys != Keys::Uniform, ..case }
    };
    Keys::ALL.into_iter().map(case)
}

fn bins(operation: &'static str) -> Vec<Case> {
    let spanning = |case: Case| case.set("low", -4.0).set("high", 2f64.powi(32));
    skewed(operation).map(|case| spanning(case.set("bins", 256))).collect()
}

fn sorts(operation: &'static str) -> Vec<Case> {
    skewed(operation).chain(ordered_along_axes(operation)).collect()
}

/// A key in a short row has fewer others to be compared with.
fn ordered_along_axes(operation: &'static str) -> Vec<Case> {
    let weigh = |(i, case): (usize, Case)| {
        let axis = usize::from(i < WIDTHS.len());
        Case { is_easier: case.inputs[0].shape[axis] <= 128, ..case }
    };
    along_axes(operation).into_iter().enumerate().map(weigh).collect()
}

/// Each has nine taps. The elements are those of the input or of the output, whichever has more.
fn convolutions(operation: &'static str) -> Vec<Case> {
    let sizes: [(&[usize], &[usize], &str); _] = [
        (&[2048, 2048], &[3, 3], "same"),
        (&[4, N / 4], &[3, 3], "same"),
        (&[N / 200, 200], &[3, 3], "same"),
        (&[N / 64, 64], &[3, 3], "full"),
        (&[N / 17, 17], &[3, 3], "same"),
        (&[N / 4, 4], &[3, 3], "same"),
        (&[N / 4, 4], &[3, 3], "full"),
        (&[N / 4, 4], &[3, 3], "valid"),
        (&[N, 1], &[9, 1], "same"),
        (&[2048, 2048], &[9, 1], "same"),
        (&[2048, 2048], &[1, 9], "same"),
        (&[N], &[9], "full"),
    ];
    let case = |(x, taps, mode): (&[usize], &[usize], &str)| {
        let outputs = x.iter().zip(taps).map(|(x, taps)| match mode {
            "full" => x + taps - 1,
            "valid" => x - taps + 1,
            _ => *x,
        });
        let case = Case::new(operation, format!("{x:?} by {taps:?}")).floats(x).floats(taps);
        Case { elements: outputs.product::<usize>().max(N) as f64, ..case.set("mode", mode) }
    };
    sizes.map(case).into()
}

fn draws(operation: &'static str) -> Vec<Case> {
    let draw = |width| Case::new(operation, String::new()).set("shape", [N / width, width]);
    [N, 3, 1].map(draw).into()
}
