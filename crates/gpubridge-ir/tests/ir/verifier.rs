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
fn forgeries_are_refused() {
    // A proof would take it to be below 256, and leave out the check of an array that long.
    refused("more bits than its type", |b, _| _ = b.table_of("t", Type::U8, [1 << 40].into()));
    refused("more bits than its type", |b, _| _ = b.table_of("t", Type::Bool, [2].into()));
    // An argument whose type is decided before its parameter's.
    refused("u64 = arg 0`", |b, _| {
        b.pure(Pure::Arg(0));
        b.scalar("late", Type::U8);
    });
    refused("u64 = arg 0`", |b, _| {
        b.input("buffer", Type::U64);
        b.pure(Pure::Arg(0));
    });
    refused("cannot return results", |b, x| {
        b.result(Label::RETURN, Type::U64);
        b.jump_with(Label::RETURN, &[x]);
    });
    refused("do not match the parameters", |b, _| {
        let (head, end) = b.begin_loop();
        b.result(head, Type::U64);
        b.jump(end);
        b.end();
    });
    refused("outside the region", |b, x| {
        let mut other = Builder::new("other");
        let foreign = (0..9u64).map(|n| other.constant(n)).last().unwrap();
        b.compare(Comparison::Lt, x, foreign);
    });
}

#[test]
fn a_rewrite_cannot_forge_either() {
    let mut b = Builder::new("k");
    b.set_block([32, 1, 1]);
    let (y, one) = (b.output("y", Type::U32), b.constant(1u32));
    let moved = b.shuffle(Shuffle::Xor, one, one);
    b.print("{}", &[moved]);
    b.store_element(y, one);
    let kernel = b.finish().unwrap();
    let panic_of = |lower: fn(&mut Builder, &Pure) -> Option<Value>| {
        *std::panic::catch_unwind(|| kernel.rewrite(lower))
            .unwrap_err()
            .downcast::<String>()
            .unwrap()
    };
    let retyped = panic_of(|b, op| matches!(op, Pure::Const(_)).then(|| b.constant(1u64)));
    assert!(retyped.contains("shuffle.xor"), "{retyped}");
    assert!(panic_of(|b, _| (b.begin_block(), None).1).contains("not ended"));
    let wide = panic_of(|b, _| (b.table_of("t", Type::U8, [256].into()), None).1);
    assert!(wide.contains("more bits than its type"));
}

#[test]
fn passes_have_room_for_their_own_branches() {
    let mut b = Builder::new("deep");
    let (x, y) = (b.input("x", Type::F32), b.output("y", Type::F32));
    let value = b.load_element(x);
    for limit in 0..128 {
        let large = b.compare_with(Comparison::Gt, value, limit);
        b.begin_if(large);
    }
    let sine = b.math(MathFn::Sin, &[value]);
    b.store_element(y, sine);
    (0..128).for_each(|_| b.end());
    let kernel = b.finish().unwrap();
    let run = |kernel: &Kernel| {
        let mut args = [[200.0, 1e30f32], [0.0; 2]].map(|x| interpret::Arg::buffer(&x));
        interpret::run(kernel, [2, 1, 1], &mut args).map(|()| args)
    };
    assert_eq!(run(&kernel.optimize(&Passes::default())), run(&kernel));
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
