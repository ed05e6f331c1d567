//! Whether a driver fills exactly the range that it is given.

use gpubridge_abstractions::ir::{Scalar, Type};
use gpubridge_abstractions::{Context, Placement, Provider, Result, Span};

/// The room for each width of pattern. A fill leaves an element free at either end of it.
const ROOM: usize = 1024;

/// # Safety
/// The context is the provider's.
pub(super) unsafe fn work(provider: &dyn Provider, context: &dyn Context) -> Result<bool> {
    let types = [Type::U8, Type::U16, Type::U32, Type::U64];
    let mut expected = vec![0xee; ROOM * types.len()];
    let (background, mut found) = (expected.clone(), expected.clone());
    let memory = provider.allocator().allocate(context, found.len() as u64, Placement::Device)?;
    let span = |offset: usize, bytes: usize| Span {
        allocation: &*memory,
        offset: offset as u64,
        bytes: bytes as u64,
    };

    let mut stream = context.create_stream()?;
    // SAFETY: the spans lie within the memory, which outlives the wait below, as the vectors do.
    let submitted = (|| unsafe {
        stream.write(span(0, background.len()), background.as_ptr())?;
        for (i, ty) in types.into_iter().enumerate() {
            let (value, width) = (Scalar::from_bits(ty, 0x8877_6655_4433_2211), ty.size());
            let (start, bytes) = (i * ROOM + width, ROOM - 2 * width);
            stream.fill(span(start, bytes), value)?;
            for element in expected[start..][..bytes].chunks_mut(width) {
                element.copy_from_slice(&value.bits().to_le_bytes()[..width]);
            }
        }
        stream.read(found.as_mut_ptr(), span(0, expected.len()))
    })();
    stream.synchronize().and(submitted).map(|()| found == expected)
}
