use gpubridge_ir::{BinaryOp::*, *};

use crate::repeat;

/// The error for a kernel of 64 threads a block, or "ok". `build` gets the thread's global x.
fn verdict(build: impl FnOnce(&mut Builder, Value)) -> String {
    let mut b = Builder::new("k");
    b.set_block([64, 1, 1]);
    let x = b.index(Index::Global, Axis::X);
    build(&mut b, x);
    b.finish().map_or_else(|error| error.to_string(), |_| "ok".into())
}

#[track_caller]
fn refused(because: &str, build: impl FnOnce(&mut Builder, Value)) {
    let verdict = verdict(build);
    assert!(verdict.contains(because), "{verdict}");
}

#[test]
fn broken_rules_are_named() {
    refused("cannot take (u64, f32)", |b, x| {
        let one = b.constant(1f32);
        b.binary(Add, x, one);
    });
    refused("outside the region", |b, x| {
        let mut inner = x;
        b.block(|b, _| inner = b.binary(Add, x, x));
        b.binary(Add, inner, x);
    });
    refused("not around it", |b, _| {
        let end = b.begin_block();
        b.end();
        b.jump(end);
    });
    refused("`x` is read-only", |b, x| {
        let input = b.input("x", Type::U64);
        b.store(input, x, x);
    });
    refused("1 to 1024 threads", |b, _| b.set_block([32, 33, 1]));
    refused("not ended", |b, _| _ = b.begin_loop());
    refused("nested more than 128", |b, _| {
        (0..100_000).for_each(|_| _ = b.begin_block());
        (0..100_000).for_each(|_| b.end());
    });
    let mut b = Builder::new("k");
    b.barrier();
    assert!(matches!(b.finish(), Err(Error::NeedsBlock { .. })));
}

#[test]
fn a_barrier_after_a_divergent_return_names_both_places() {
    refused(
        "barrier at k.rs:9 needs every thread of the block, but threads can part ways at k.rs:4",
        |b, x| {
            let late = b.compare_with(Comparison::Gt, x, 5);
            b.at("k.rs", 4);
            b.jump_if(late, Label::RETURN);
            b.at("k.rs", 9);
            b.barrier();
        },
    );
}

#[test]
fn a_loop_must_keep_its_threads_together_around_a_barrier() {
    refused("barrier", |b, x| repeat(b, x, |b, _| b.barrier()));
    refused("barrier", |b, x| {
        let late = b.compare_with(Comparison::Gt, x, 5);
        b.loop_(|b, _, end| {
            b.barrier();
            b.jump_if(late, end);
        });
    });
    let rejoined = verdict(|b, x| {
        let count = b.scalar("count", Type::U32);
        repeat(b, count, |b, _| {
            repeat(b, x, |_, _| {});
            b.barrier();
        });
    });
    assert_eq!(rejoined, "ok");
}

#[test]
fn a_value_merged_from_divergent_paths_differs() {
    refused("barrier", |b, x| {
        let zero = b.constant(0u64);
        let last = b.var(zero);
        repeat(b, x, |b, i| b.set(last, i));
        repeat(b, b.get(last), |b, _| b.barrier());
    });
}

#[test]
fn a_whole_warp_may_leave_before_a_warp_operation() {
    let with_rows_of = |width: u64, offset: u64| {
        verdict(|b, x| {
            let shifted = b.binary_with(Add, x, offset);
            let row = b.binary_with(Div, shifted, width);
            let late = b.compare_with(Comparison::Gt, row, 5);
            b.jump_if(late, Label::RETURN);
            let (out, votes) = (b.output("out", Type::U32), b.ballot(late));
            b.store_element(out, votes);
        })
    };
    assert_eq!([with_rows_of(32, 0), with_rows_of(96, 64)], ["ok"; 2]);
    assert!(with_rows_of(16, 0).contains("every thread of the warp"));
    assert!(with_rows_of(32, 1).contains("every thread of the warp"));
}

#[test]
fn shared_memory_is_bounded() {
    let finish = |len| {
        let mut b = Builder::new("k");
        b.set_block([1; 3]);
        b.shared("first", Type::F64, 1 << 20);
        b.shared("second", Type::F64, len);
        b.finish().map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(finish(1 << 20), Ok(()));
    for len in [(1 << 20) + 1, u32::MAX] {
        assert!(finish(len).unwrap_err().ends_with("bytes a block; the limit is 16777216"));
    }
}
