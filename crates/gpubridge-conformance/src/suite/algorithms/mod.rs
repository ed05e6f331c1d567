//! The named operations that sort, multiply, transform and draw, against plain references.

mod convolve;
mod fft;
mod matrices;
mod random;
mod sort;

use gpubridge_core::ir::Scalar;
use gpubridge_core::operation::Attribute;
use gpubridge_core::{AnyBuffer, Arguments, Error, Operation, Result, Type};

use super::{Kind, Tests};
use crate::Fixture;
use crate::random::rng::Rng;

pub(super) const MODULES: &[(&str, Kind, Tests)] = &[
    ("ops::convolve", Kind::Kernel, convolve::TESTS),
    ("ops::fft", Kind::Kernel, fft::TESTS),
    ("ops::matrices", Kind::Kernel, matrices::TESTS),
    ("ops::random", Kind::Kernel, random::TESTS),
    ("ops::sort", Kind::Kernel, sort::TESTS),
];

/// An array on the host, of any type.
#[derive(Clone, Debug)]
struct Array {
    ty: Type,
    shape: Vec<usize>,
    values: Vec<Scalar>,
}

impl Array {
    fn from_fn(ty: Type, shape: &[usize], value: impl FnMut(usize) -> Scalar) -> Self {
        let values = (0..shape.iter().product()).map(value).map(|value| value.cast(ty)).collect();
        Self { ty, shape: shape.to_vec(), values }
    }

    /// Floats from -1 to 1, whose sums show their order; or any integers.
    fn random(ty: Type, shape: &[usize], seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        Self::from_fn(ty, shape, |_| match ty {
            Type::Bool => rng.one_in(8).into(),
            _ if ty.is_int() => rng.bits().into(),
            _ => (rng.bits() as i64 as f64 / i64::MAX as f64).into(),
        })
    }

    fn floats(&self) -> Vec<f64> {
        self.values.iter().filter_map(|value| value.cast(Type::F64).get::<f64>()).collect()
    }

    #[track_caller]
    fn assert_is(&self, expected: &Self, case: impl std::fmt::Debug) {
        assert_eq!((self.ty, &self.shape), (expected.ty, &expected.shape), "{case:?}");
        for (i, (got, want)) in self.values.iter().zip(&expected.values).enumerate() {
            assert!(got == want, "{case:?}: element {i} is {got}, not {want}");
        }
    }
}

/// Runs an operation, with attributes as text, and gives its outputs.
fn run(
    t: &Fixture,
    operation: &Operation,
    inputs: &[&Array],
    attributes: &[(&str, &str)],
    ty: Option<Type>,
) -> Result<Vec<Array>> {
    let stream = t.stream()?;
    let upload = |array: &&Array| {
        stream.upload_bytes_with(array.ty, array.values.len(), |bytes| {
            for (to, value) in bytes.chunks_mut(array.ty.size()).zip(&array.values) {
                to.copy_from_slice(&value.bits().to_le_bytes()[..to.len()]);
            }
            Ok::<(), Error>(())
        })
    };
    let buffers: Vec<AnyBuffer> = inputs.iter().map(upload).collect::<Result<_>>()?;
    let mut arguments = ty.into_iter().fold(Arguments::new(), Arguments::output_type);
    for (buffer, array) in buffers.iter().zip(inputs) {
        arguments = arguments.shaped(buffer, &array.shape);
    }
    for (name, text) in attributes {
        arguments = arguments.set(name, Attribute::parse(text));
    }
    let download = |output: gpubridge_core::operation::Array| {
        let ty = output.buffer.ty();
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let values = stream.read_bytes_with(&output.buffer, |bytes| {
            bytes.chunks(ty.size()).map(|bytes| Scalar::from_bits(ty, bits(bytes))).collect()
        })?;
        Ok(Array { ty, shape: output.shape, values })
    };
    stream.run(operation, arguments)?.outputs.into_iter().map(download).collect()
}

/// A chain of multiply-adds from zero, for a result of this type.
fn chain(ty: Type, terms: impl Iterator<Item = (Scalar, Scalar)>) -> Scalar {
    let terms = terms.map(|(a, b)| [a, b].map(|factor| factor.cast(ty)));
    let to = |ty| move |pair: [Scalar; 2]| pair.map(|factor| factor.cast(ty).bits());
    let (single, double) = (|bits| f32::from_bits(bits as u32), f64::from_bits);
    match ty {
        Type::F64 => {
            terms.map(to(ty)).fold(0.0, |sum, [a, b]| double(a).mul_add(double(b), sum)).into()
        }
        Type::F32 | Type::F16 | Type::BF16 => {
            let terms = terms.map(to(Type::F32));
            terms.fold(0.0, |sum, [a, b]| single(a).mul_add(single(b), sum)).into()
        }
        _ => terms.map(to(ty)).fold(0u64, |sum, [a, b]| a.wrapping_mul(b).wrapping_add(sum)).into(),
    }
}
