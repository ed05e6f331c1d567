//! Arrays with shapes, and running an operation on them by each schedule.

use gpubridge_core::operation::Attribute;
use gpubridge_core::{Arguments, Operation, Result, Scalar, Stream, Type};

use super::{assert_same, download, is_thorough, streams, upload, values};
use crate::Fixture;

/// An array on the host, of any type.
#[derive(Clone, Debug)]
pub(super) struct Array {
    pub(super) ty: Type,
    pub(super) shape: Vec<usize>,
    pub(super) values: Vec<Scalar>,
}

impl Array {
    pub(super) fn from_fn(ty: Type, shape: &[usize], value: impl FnMut(usize) -> Scalar) -> Self {
        let values = (0..shape.iter().product()).map(value).map(|value| value.cast(ty)).collect();
        Self { ty, shape: shape.to_vec(), values }
    }

    pub(super) fn random(ty: Type, shape: &[usize], seed: u64) -> Self {
        Self { ty, shape: shape.to_vec(), values: values(ty, shape.iter().product(), seed) }
    }

    pub(super) fn floats(&self) -> Vec<f64> {
        self.values.iter().filter_map(|value| value.cast(Type::F64).get::<f64>()).collect()
    }

    #[track_caller]
    pub(super) fn assert_is(&self, expected: &Self, case: impl std::fmt::Debug) {
        assert_eq!((self.ty, &self.shape), (expected.ty, &expected.shape), "{case:?}");
        for (i, (got, want)) in self.values.iter().zip(&expected.values).enumerate() {
            assert!(got == want, "{case:?}: element {i} is {got}, not {want}");
        }
    }
}

/// Runs an operation, with attributes as text, and gives its outputs. A quick target runs it by each
/// schedule, and the two must agree.
pub(super) fn run(
    t: &Fixture,
    operation: &Operation,
    inputs: &[&Array],
    attributes: &[(&str, &str)],
    ty: Option<Type>,
) -> Result<Vec<Array>> {
    let run = |stream: &Stream| -> Result<Vec<Array>> {
        let mut arguments = ty.into_iter().fold(Arguments::new(), Arguments::output_type);
        for array in inputs {
            let buffer = upload(stream, array.ty, &array.values)?;
            arguments = arguments.shaped(buffer.expr(), &array.shape);
        }
        for (name, text) in attributes {
            arguments = arguments.set(name, Attribute::parse(text));
        }
        let outputs = stream.run(operation, arguments)?.outputs.into_iter().map(|output| {
            let values = download(stream, &output)?;
            Ok(Array { ty: output.buffer.ty(), shape: output.shape, values })
        });
        outputs.collect()
    };
    let streams = if is_thorough(t) { streams(t)? } else { vec![t.stream()?] };
    let outputs = run(&streams[0])?;
    for stream in &streams[1..] {
        for (other, output) in run(stream)?.iter().zip(&outputs) {
            assert_same(
                &other.values,
                &output.values,
                format_args!("{operation:?} by the other schedule"),
            );
        }
    }
    Ok(outputs)
}

/// A chain of multiply-adds from zero, for a result of this type.
pub(super) fn chain(ty: Type, terms: impl Iterator<Item = (Scalar, Scalar)>) -> Scalar {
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
