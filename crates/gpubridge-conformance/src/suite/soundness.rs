//! Attempts to break memory safety from safe code. Each ends in an error, or does no harm.

use std::any::TypeId;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use gpubridge_core::ir::{
    Axis, BinaryOp, Builder, Comparison, Index, Kernel, Label, Passes, Pure, Shuffle,
};
use gpubridge_core::operation::Plan;
use gpubridge_core::{
    Arguments, Buffer, Call, CancelToken, CompileOptions, Error, Expr, Operation, OptLevel, Result,
    Source, Stream, Type, Untyped,
};

use crate::kit::*;
use crate::{Fixture, Tests};

/// Whether a launch stayed within its memory, as one that races or reads unwritten memory may not
/// be able to: then it has to fail.
fn is_contained(launch: Result<()>) -> bool {
    matches!(launch, Ok(()) | Err(Error::OutOfBounds { .. } | Error::Check { .. }))
}

/// `if i < y.len() { y[i] = 1 }`, whose check the guard makes needless.
fn guarded() -> Kernel {
    let mut b = Builder::new("guarded");
    let (y, i) = (b.output("y", Type::U32), b.index(Index::Global, Axis::X));
    let (len, one) = (b.len(y), b.constant(1u32));
    let inside = b.compare(Comparison::Lt, i, len);
    b.if_(inside, |b| b.store(y, i, one));
    b.finish().unwrap()
}

fn a_proof_does_not_outlive_its_guard(t: &Fixture) -> Result<()> {
    let proved = guarded().optimize(&Passes::default());
    let forged = proved.rewrite(|b, op| matches!(op, Pure::Compare(..)).then(|| b.constant(true)));
    assert!(forged.to_string().contains("unchecked"));
    for level in [OptLevel::None, OptLevel::Full] {
        let s = &t.stream()?.with_options(CompileOptions::default().optimization(level));
        let mut y = s.zeros::<u32>(200)?;
        let call = s.compile(&forged)?.call().arg(y.slice_mut(..100)?);
        assert!(is_out_of_bounds(s.launch(200, call)?.wait()));
        assert_eq!(read(s, y.slice(100..)?)?, [0; 100]);
    }
    Ok(())
}

fn a_rewrite_cannot_part_threads_at_a_barrier(t: &Fixture) -> Result<()> {
    let mut b = Builder::new("parted");
    b.set_block([32, 1, 1]);
    let count = b.scalar("count", Type::U64);
    let many = b.compare_with(Comparison::Gt, count, 5);
    b.if_(many, Builder::barrier);
    let forged = b
        .finish()?
        .rewrite(|b, op| matches!(op, Pure::Arg(_)).then(|| b.index(Index::Local, Axis::X)));
    assert!(refusal(t.stream()?.compile(&forged)).contains("needs every thread of the block"));
    Ok(())
}

fn code_cannot_pass_for_a_kernel_s(t: &Fixture) -> Result<()> {
    let (s, device) = (&t.stream()?, t.device());
    let kernel = Arc::new(guarded().optimize(&Passes::default()));
    let generator = device.provider().generator();
    let mut source: Source =
        generator.generate(&kernel, &Default::default(), &Default::default())?;
    source.text += " ";
    assert!(refusal(s.compile(&source)).contains("generated source cannot be compiled"));

    let imported = device.import_kernel("stolen", s.compile(&*kernel)?.executable().clone());
    let launch = s.launch(1, imported.call().arg(&mut s.zeros::<u8>(1)?));
    assert!(refusal(launch).contains("needs `launch_unchecked`"));
    Ok(())
}

fn a_borrowed_key_brings_its_own_signature(t: &Fixture) -> Result<()> {
    struct Key;
    let s = &t.stream()?;
    let (mut words, mut floats) = (s.zeros::<u32>(4)?, s.zeros::<f32>(4)?);
    s.launch(4, Call::new(TypeId::of::<Key>(), |_| Ok(guarded())).arg(&mut words))?.wait()?;
    let impostor = Call::new(TypeId::of::<Key>(), |_| Ok(scale_by(2.0))).arg(&mut floats);
    assert!(refusal(s.launch(4, impostor)).contains("takes `y: &mut [u32]`"));
    Ok(())
}

fn a_bool_is_never_more_than_one(t: &Fixture) -> Result<()> {
    let mut b = Builder::new("choose");
    let (x, y) = (b.input("x", Type::Bool), b.output("y", Type::U32));
    let (choices, which) = (b.table("choices", &[10u32, 20]), b.load_element(x));
    let chosen = b.load(choices, which);
    b.store_element(y, chosen);
    let s = &t.stream()?;
    let (bytes, mut y) = (s.upload(&[0u8, 1, 2, 255].repeat(20))?, s.zeros::<u32>(80)?);
    let truths = bytes.as_slice().reinterpret::<bool>()?;
    s.launch(80, s.compile(&b.finish()?)?.call().arg(truths).arg(&mut y))?;
    assert_eq!(read(s, &y)?, [10, 20, 20, 20].repeat(20));
    let as_bytes = |truths: &[bool]| Vec::from_iter(truths.iter().map(|&truth| u8::from(truth)));
    assert_eq!(as_bytes(&read(s, truths)?), [0, 1, 1, 1].repeat(20));
    assert_eq!(s.read_with(truths, as_bytes)?, [0, 1, 1, 1].repeat(20));
    Ok(())
}

/// A driver's compiler may assume anything of such a value, and another thing at each use.
fn unwritten_memory_is_no_way_out(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    for shared in [false, true] {
        let mut b = Builder::new("unwritten");
        b.set_block([32, 1, 1]);
        let declare = if shared { Builder::shared } else { Builder::local };
        let (y, array) = (b.output("y", Type::U32), declare(&mut b, "array", Type::U64, 32));
        let (lane, one) = (b.local_index(), b.constant(1u32));
        let index = b.load(array, lane);
        b.store(y, index, one);
        let mut y = s.zeros::<u32>(64)?;
        let call = s.compile(&b.finish()?)?.call().arg(y.slice_mut(63..)?);
        assert!(is_contained(s.launch(32, call)?.wait()));
        assert_eq!(read(s, y.slice(..63)?)?, [0; 63]);
    }
    Ok(())
}

fn an_expression_cannot_alias_an_output(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let mut x = s.zeros::<u32>(8)?;
    let sum = x.expr() + 1;
    let call = s.compile(&sum)?.call().args(sum.args());
    assert!(refusal(s.launch(8, call.arg(&mut x))).contains("overlaps an input"));
    // Nor can its arguments be written.
    let written = s.launch(8, s.compile(&guarded())?.call().args(x.expr().args()));
    assert!(refusal(written).contains("but got &[u32; 8]"));
    Ok(())
}

thread_local!(static STASH: RefCell<Option<(Stream, Buffer<u32>)>> = const { RefCell::new(None) });

/// An expression does not borrow its buffer, so a plan can see as a slice what its caller can write.
fn a_plan_cannot_alias_a_slice(t: &Fixture) -> Result<()> {
    static ALIAS: Operation = Operation::new("alias", "", alias).inputs(&["x"]);
    fn alias(plan: &mut Plan<'_>) -> Result<()> {
        let ((s, mut x), same) = (STASH.take().unwrap(), plan.input(0)?.typed::<u32>()?);
        assert!(
            refusal(s.copy(x.slice_mut(1..)?, same.slice(..3)?)).contains("overlaps its source")
        );
        s.read_with(same.slice(..2)?, |lent| {
            let writes = [
                s.write(x.slice_mut(1..3)?, lent),
                s.fill(&mut x, 9),
                s.eval_into(&mut x, Expr::scalar(9)),
            ];
            // Where the elements are a copy, nothing stands in the way.
            for refused in writes.into_iter().filter_map(Result::err) {
                assert!(refused.to_string().contains("`read_with`"), "{refused}");
            }
            s.fill(x.slice_mut(2..)?, 5)?.wait()?;
            assert_eq!(std::hint::black_box(lent), [1, 2]);
            Ok::<_, Error>(())
        })??;
        s.fill(x.slice_mut(..2)?, 6)?;
        assert_eq!(read(&s, &x)?, [6, 6, 5, 5]);
        Ok(())
    }
    let s = t.stream()?;
    let x = s.upload(&[1u32, 2, 3, 4])?;
    let arguments = Arguments::new().input(x.expr());
    STASH.set(Some((s.clone(), x)));
    s.run(&ALIAS, arguments)?.completion.wait()
}

fn an_operation_cannot_lie_about_its_result(t: &Fixture) -> Result<()> {
    static NARROW: Operation =
        Operation::new("narrow", "", |plan| plan.output(Type::U8, &[]).map(drop));
    static EMPTY: Operation =
        Operation::new("empty", "", |plan| plan.output(Type::U64, &[0]).map(drop));
    static SILENT: Operation = Operation::new("silent", "", |_| Ok(()));
    let s = &t.stream()?;
    for (liar, cause) in
        [(&NARROW, "not u64"), (&EMPTY, "has 0 elements"), (&SILENT, "has 0 outputs")]
    {
        let refused = refusal(s.eval(Expr::<Untyped>::reduce(liar, [], Type::U64)));
        assert!(refused.contains(cause), "{refused}");
    }
    Ok(())
}

fn a_leaked_download_keeps_its_own_memory(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let (x, signal) = (s.full(1000, 7u32)?, hold(s));
    let (context, mut downloads) = (&mut Context::from_waker(Waker::noop()), Vec::new());
    for _ in 0..2 {
        downloads.push(Box::pin(s.download(&x)));
        assert!(downloads.last_mut().unwrap().as_mut().poll(context).is_pending());
    }
    assert_eq!(s.download(&x).wait_timeout(MOMENT), Err(Error::Timeout(MOMENT)));
    // One is dropped. The other is as good as leaked until the end, and is then polled too often.
    let mut kept = downloads.swap_remove(0);
    drop((downloads, x));
    let neighbours = vec![vec![1u32; 1000]; 8];
    signal.signal();
    s.synchronize()?;
    assert_eq!(neighbours, vec![vec![1; 1000]; 8]);
    assert_eq!(kept.as_mut().poll(context), Ok(vec![7; 1000]).into());
    assert_eq!(kept.as_mut().poll(context), Ok(vec![]).into());
    Ok(())
}

/// Panics when it is woken, with a payload that panics again when it is dropped.
struct Bomb;

impl Wake for Bomb {
    fn wake(self: Arc<Self>) {
        resume_unwind(Box::new(Payload));
    }
}

struct Payload;

impl Drop for Payload {
    fn drop(&mut self) {
        resume_unwind(Box::new("a second panic"));
    }
}

fn panics_leave_the_stream_working(t: &Fixture) -> Result<()> {
    let (s, token) = (&t.stream()?, CancelToken::new());
    let (signal, bomb) = (hold(s), Waker::from(Arc::new(Bomb)));
    let context = &mut Context::from_waker(&bomb);
    let mut retired = pin!(s.callback(|| resume_unwind(Box::new(Payload)))?);
    let mut cancelled = pin!(s.with_cancel(&token).callback(|| ())?);
    let mut signalled = signal.event().into_future();
    assert!(retired.as_mut().poll(context).is_pending());
    assert!(cancelled.as_mut().poll(context).is_pending());
    assert!(signalled.as_mut().poll(context).is_pending());
    token.cancel();
    signal.signal();
    assert!(matches!(retired.wait_timeout(AGES), Err(Error::Panicked { .. })));

    let x = s.full(3, 1u8)?;
    let fill = |_: &mut [u8]| -> Result<()> { resume_unwind(Box::new(())) };
    assert!(catch_unwind(AssertUnwindSafe(|| s.upload_with(3, fill))).is_err());
    let lend = || s.read_with(&x, |_| resume_unwind(Box::new(())));
    assert!(catch_unwind(AssertUnwindSafe(lend)).is_err());
    let mut x = x;
    s.fill(&mut x, 2)?;
    assert_eq!(s.download(&x).wait_timeout(AGES)?, [2; 3]);
    Ok(())
}

fn extreme_indices_fail(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    // With the largest, the first and the last lane of a vector can be in bounds and no others.
    for stride in [1u64 << 20, 1 << 62, u64::MAX / 15 + 1] {
        let mut b = Builder::new("strided");
        let (x, y) = (b.input("x", Type::U32), b.output("y", Type::U32));
        let i = b.index(Index::Global, Axis::X);
        let index = b.binary_with(BinaryOp::Mul, i, stride);
        let value = b.load(x, index);
        b.store_element(y, value);
        let (x, mut y) = (s.zeros::<u32>(64)?, s.zeros::<u32>(16)?);
        let call = s.compile(&b.finish()?)?.call().arg(&x).arg(&mut y);
        assert!(is_out_of_bounds(s.launch(16, call)?.wait()));
    }
    Ok(())
}

/// The verifier overlooks such a shuffle, so it must be gone at every level of optimisation.
fn an_unused_shuffle_can_be_skipped(t: &Fixture) -> Result<()> {
    let mut b = Builder::new("unused");
    b.set_block([32, 1, 1]);
    let (y, lane) = (b.output("y", Type::U64), b.local_index());
    let is_late = b.compare_with(Comparison::Gt, lane, 5);
    b.if_(is_late, |b| _ = b.shuffle(Shuffle::Index, lane, lane));
    b.barrier();
    b.store_element(y, lane);
    let s = &t.stream()?.with_options(CompileOptions::default().optimization(OptLevel::None));
    let mut y = s.zeros::<u64>(32)?;
    s.launch(32, s.compile(&b.finish()?)?.call().arg(&mut y))?.wait()?;
    assert_eq!(read(s, &y)?, Vec::from_iter(0..32));
    Ok(())
}

/// Where the ways out of a branch lead past a join, PoCL has all threads follow the first, or crashes.
fn threads_part_ways_after_an_optional_barrier(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    for returns in [false, true] {
        // `if enabled { barrier(); if i < y.len() { y[i] = 1; if i > 2 { z[i] = 1 } } }`, or the same
        // with a `return` for each condition.
        let mut b = Builder::new("optional");
        b.set_block([32, 1, 1]);
        let (enabled, [y, z]) =
            (b.scalar("enabled", Type::Bool), ["y", "z"].map(|name| b.output(name, Type::U32)));
        let (i, len, one) = (b.local_index(), b.len(y), b.constant(1u32));
        let only_if = |b: &mut Builder, condition| {
            b.begin_if(condition);
            if returns {
                b.begin_else();
                b.jump(Label::RETURN);
                b.end();
            }
        };
        only_if(&mut b, enabled);
        b.barrier();
        let (inside, late) =
            (b.compare(Comparison::Lt, i, len), b.compare_with(Comparison::Gt, i, 2));
        for (condition, memory) in [(inside, y), (late, z)] {
            only_if(&mut b, condition);
            b.store(memory, i, one);
        }
        (0..if returns { 0 } else { 3 }).for_each(|_| b.end());

        let (mut y, mut z) = (s.zeros::<u32>(32)?, s.zeros::<u32>(32)?);
        let call = s.compile(&b.finish()?)?.call().arg(true).arg(y.slice_mut(..6)?).arg(&mut z);
        s.launch(32, call)?.wait()?;
        let ones = |range: std::ops::Range<u32>| {
            Vec::from_iter((0..32).map(|i| u32::from(range.contains(&i))))
        };
        assert_eq!([read(s, &y)?, read(s, &z)?], [ones(0..6), ones(3..6)]);
    }
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    a_proof_does_not_outlive_its_guard,
    a_rewrite_cannot_part_threads_at_a_barrier,
    code_cannot_pass_for_a_kernel_s,
    a_borrowed_key_brings_its_own_signature,
    a_bool_is_never_more_than_one,
    unwritten_memory_is_no_way_out,
    an_expression_cannot_alias_an_output,
    a_plan_cannot_alias_a_slice,
    an_operation_cannot_lie_about_its_result,
    a_leaked_download_keeps_its_own_memory,
    panics_leave_the_stream_working,
    extreme_indices_fail,
    an_unused_shuffle_can_be_skipped,
    threads_part_ways_after_an_optional_barrier,
];
