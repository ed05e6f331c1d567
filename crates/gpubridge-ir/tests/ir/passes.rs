use gpubridge_ir::interpret::{self, Arg};
use gpubridge_ir::{BinaryOp::*, *};

use crate::repeat;

fn checks(kernel: &Kernel) -> Vec<bool> {
    let mut checks = Vec::new();
    kernel.body().walk(&mut |inst| checks.extend(inst.access().map(|at| at.checked)));
    checks
}

#[test]
fn a_loop_comes_out_flat_with_its_invariants_hoisted() {
    let mut b = Builder::new("sum");
    let (a, x, y) = (b.scalar("a", Type::F32), b.input("x", Type::F32), b.output("y", Type::F32));
    let (len, zero, sums) = (b.len(x), b.constant(0u64), b.local("sums", Type::F32, 2));
    b.store(sums, zero, a);
    repeat(&mut b, len, |b, i| {
        let [square, _unused] = [Mul, Add].map(|op| b.binary(op, a, a));
        let [first, second] = [(); 2].map(|()| b.load(x, i));
        let (both, sum) = (b.binary(Add, first, second), b.load(sums, zero));
        let sum = b.mul_add(square, both, sum);
        b.store(sums, zero, sum);
    });
    let sum = b.load(sums, zero);
    b.store_element(y, sum);
    let text = b.finish().unwrap().optimize(&Passes::default()).to_string();
    assert!(text.lines().eq(include_str!("sum.ir").lines()), "{text}");
}

#[test]
fn only_checks_that_cannot_fail_are_removed() {
    let mut b = Builder::new("k");
    b.set_block([16, 16, 1]);
    let (x, y) = (b.input("x", Type::U32), b.output("y", Type::U32));
    let (full, short) = (b.shared("full", Type::U32, 256), b.shared("short", Type::U32, 255));
    let (i, me, len) = (b.index(Index::Global, Axis::X), b.local_index(), b.len(y));
    let value = b.load(x, i);
    b.store(full, me, value);
    b.store(short, me, value);
    let signed = b.cast(Type::I8, value);
    b.store(full, signed, value);
    let past = b.compare(Comparison::Gt, i, len);
    b.jump_if(past, Label::RETURN);
    b.store(y, i, value);
    let inside = b.compare(Comparison::Lt, i, len);
    b.if_else(inside, |b| b.store(y, i, value), |b| b.store(y, i, value));
    assert_eq!(
        checks(&b.finish().unwrap().optimize(&Passes::default())),
        [true, false, true, true, true, false, true]
    );
}

#[test]
fn a_proof_does_not_outlive_a_rewrite() {
    let mut b = Builder::new("k");
    let (y, i) = (b.output("y", Type::U64), b.index(Index::Global, Axis::X));
    let len = b.len(y);
    let inside = b.compare(Comparison::Lt, i, len);
    b.if_else(inside, |b| b.store(y, i, i), |_| {});
    let proved = b.finish().unwrap().optimize(&Passes::default());
    assert_eq!(checks(&proved), [false]);
    let unguarded =
        proved.rewrite(|b, op| matches!(op, Pure::Compare(..)).then(|| b.constant(true)));
    for simplify in [false, true] {
        let mut passes = Passes::default();
        passes.simplify = simplify;
        assert_eq!(checks(&unguarded.optimize(&passes)), [true]);
    }
}

#[test]
fn only_assertions_that_cannot_fail_are_removed() {
    let mut b = Builder::new("k");
    b.set_block([16, 1, 1]);
    let (me, width) = (b.local_index(), b.scalar("width", Type::U64));
    for (from, limit) in [(15u64, 16), (15, 15), (14, 16)] {
        let from_value = b.constant(from);
        let mirrored = b.binary(gpubridge_ir::BinaryOp::Sub, from_value, me);
        let inside = b.compare_with(Comparison::Lt, mirrored, limit);
        b.assert(inside, &format!("{from} - me < {limit}"));
    }
    let inside = b.compare(Comparison::Lt, me, width);
    b.if_else(inside, |b| b.assert(inside, "then"), |b| b.assert(inside, "else"));
    let [small, smaller] = [16u64, 15].map(|limit| b.constant(limit));
    let [sure, unsure] = [small, smaller].map(|limit| b.compare(Comparison::Gt, limit, me));
    let within = b.compare_with(Comparison::Le, me, 15u64);
    for (other, name) in [(sure, "both"), (unsure, "only one")] {
        let both = b.binary(gpubridge_ir::BinaryOp::And, within, other);
        b.assert(both, name);
    }
    let kernel = b.finish().unwrap().optimize(&Passes::default());
    let mut kept = Vec::new();
    kernel.body().walk(&mut |inst| {
        if let gpubridge_ir::Inst::Assert { site, .. } = inst {
            kept.push(&*kernel.site(*site).text);
        }
    });
    assert_eq!(kept, ["15 - me < 15", "14 - me < 16", "else", "only one"]);
}

#[test]
fn products_fuse_only_when_asked() {
    let mut b = Builder::new("k");
    let (x, y) = (b.scalar("x", Type::F32), b.output("y", Type::F32));
    let square = b.binary(Mul, x, x);
    let difference = b.binary_with(Sub, square, 1.0 + 2f32.powi(-11));
    b.store_element(y, difference);
    let kernel = b.finish().unwrap();
    for (contract, want) in [(false, 0.0), (true, 2f32.powi(-24))] {
        let mut passes = Passes::default();
        passes.contract = contract;
        let mut args = [Arg::Scalar((1.0 + 2f32.powi(-12)).into()), Arg::Buffer(vec![1])];
        interpret::run(&kernel.optimize(&passes), [1; 3], &mut args).unwrap();
        assert_eq!(args[1].to_vec::<f32>(), [want]);
    }
}

#[test]
fn the_fingerprint_is_fixed_and_sees_every_bit() {
    let fingerprint = |bits: u32| {
        let mut b = Builder::new("k");
        let (y, constant) = (b.output("y", Type::F32), b.constant(f32::from_bits(bits)));
        b.store_element(y, constant);
        b.finish().unwrap().fingerprint()
    };
    assert_eq!(fingerprint(0).to_string()[..16], *"a4916f9fb321d68a");
    assert_ne!(fingerprint(0), fingerprint(1 << 31));
    assert_ne!(fingerprint(0x7fc0_0000), fingerprint(0x7fc0_0001));
}

/// `let it = if x < y.len() { Some((x, x)) } else { None }; if let Some((a, b)) = it { y[a] = b }`.
#[test]
fn an_option_that_is_made_and_matched_leaves_one_branch() {
    let mut b = Builder::new("k");
    let (x, y) = (b.input("x", Type::U64), b.output("y", Type::U64));
    let [zero, one] = [0u64, 1].map(|number| b.constant(number));
    let [tag, first, second] = [(); 3].map(|()| b.var(zero));
    let i = b.index(Index::Global, Axis::X);
    let is_some = b.compare_with(Comparison::Ne, i, 1);
    b.if_(is_some, |b| {
        let value = b.load(x, i);
        [(tag, one), (first, value), (second, value)]
            .into_iter()
            .for_each(|(to, it)| b.set(to, it));
    });
    let matches = b.compare(Comparison::Eq, b.get(tag), one);
    b.if_(matches, |b| b.store(y, b.get(first), b.get(second)));
    let kernel = b.finish().unwrap().optimize(&Passes::default());

    let mut ends = Vec::new();
    kernel.body().walk(&mut |inst| ends.extend(inst.end()));
    assert!(matches!(ends[..], [end] if kernel.label(end).is_empty()), "{kernel}");
    let mut args = [Arg::buffer(&[2u64, 3, 1]), Arg::buffer(&[9u64; 4])];
    interpret::run(&kernel, [3, 1, 1], &mut args).unwrap();
    assert_eq!(args[1].to_vec::<u64>(), [9, 1, 2, 9]);
}

#[test]
fn variables_that_a_loop_updates_alike_become_one() {
    let mut b = Builder::new("k");
    let (x, y) = (b.input("x", Type::U64), b.output("y", Type::U64));
    let (len, zero) = (b.len(x), b.constant(0u64));
    let sums = [(); 3].map(|()| b.var(zero));
    repeat(&mut b, len, |b, i| {
        let term = b.load(x, i);
        for (sum, op) in sums.into_iter().zip([Add, Add, Xor]) {
            let next = b.binary(op, b.get(sum), term);
            b.set(sum, next);
        }
    });
    for (sum, position) in sums.into_iter().zip(0u64..) {
        let position = b.constant(position);
        b.store(y, position, b.get(sum));
    }
    let kernel = b.finish().unwrap().optimize(&Passes::default());

    assert!(
        kernel.any(|inst| matches!(inst, Inst::Loop { init, .. } if init.len() == 3)),
        "{kernel}"
    );
    let mut args = [Arg::buffer(&[3u64, 5]), Arg::buffer(&[0u64; 3])];
    interpret::run(&kernel, [1; 3], &mut args).unwrap();
    assert_eq!(args[1].to_vec::<u64>(), [8, 8, 6]);
}

#[test]
fn a_check_is_repeated_only_after_one_that_every_thread_has_passed() {
    let mut b = Builder::new("k");
    let [x, y, other] = ["x", "y", "other"].map(|name| b.output(name, Type::U64));
    let (len, flag) = (b.len(x), b.scalar("flag", Type::Bool));
    [x, y].into_iter().for_each(|column| b.set_column_of(column, "points", len));
    let i = b.index(Index::Global, Axis::X);
    b.if_(flag, |b| b.store(x, i, i));
    [y, x, other].into_iter().for_each(|memory| b.store(memory, i, i));
    b.if_(flag, |b| b.store(other, i, i));
    let kernel = b.finish().unwrap();
    let fewer = kernel.without_repeated_checks(&analysis::Definitions::new(&kernel)).unwrap();
    assert_eq!(checks(&fewer), [true, true, false, true, false]);
}

/// A kernel of two scalars that checks two indices against the second, within a branch. The numbers
/// choose the branch's condition and the indices.
fn guarded_checks(guard: usize, indices: [usize; 2]) -> Kernel {
    let mut b = Builder::new("k");
    let [j, len] = ["j", "len"].map(|name| b.scalar(name, Type::U64));
    let [zero, one] = [0u64, 1].map(|number| b.constant(number));
    let [before, last] = [j, len].map(|value| b.binary(Sub, value, one));
    let [after, at_least_one] = [Add, Max].map(|op| b.binary(op, j, one));
    let clamped = [b.binary(Min, after, last), b.binary(Sub, at_least_one, one)];
    let terms = [j, before, after, clamped[0], clamped[1], b.binary(Rem, after, len), last, one];
    let (left, op, right) = (guard % 3, Comparison::ALL[guard / 3 % 6], guard / 18 % 3);
    let mut condition = b.compare(op, terms[left], [len, last, one][right]);
    if guard >= 54 {
        let is_inside = b.compare(Comparison::Ne, j, zero);
        condition = b.binary(And, condition, is_inside);
    }
    b.if_(condition, |b| {
        for (index, name) in indices.into_iter().zip(["first", "second"]) {
            b.check_index(name, terms[index], len);
        }
    });
    b.finish().unwrap().optimize(&Passes::default())
}

#[test]
fn an_implied_check_goes_and_no_fault_changes() {
    const NUMBERS: [u64; 6] = [0, 1, 2, 3, u64::MAX - 1, u64::MAX];
    for case in 0..108 * 64 {
        let kernel = guarded_checks(case / 64, [case % 8, case / 8 % 8]);
        let Some(fewer) = kernel.without_implied_checks() else { continue };
        for numbers in NUMBERS.into_iter().flat_map(|j| NUMBERS.map(|len| [j, len])) {
            let run = |kernel| {
                interpret::run(kernel, [1; 3], &mut numbers.map(|it| Arg::Scalar(it.into()))).err()
            };
            assert_eq!(run(&fewer), run(&kernel), "for {numbers:?}: {kernel}");
        }
    }

    // With `j != len - 1 && j != 0`, every neighbour exists once `j` does.
    let unequal = Comparison::ALL.iter().position(|&op| op == Comparison::Ne).unwrap();
    for second in 0..8 {
        let kernel = guarded_checks(54 + 18 + 3 * unequal, [0, second]);
        let mut count = 0;
        let fewer = kernel.without_implied_checks().unwrap_or(kernel);
        fewer.body().walk(&mut |inst| count += usize::from(inst.is_check()));
        assert_eq!(count, 1, "{fewer}");
    }
}

#[test]
fn two_comparisons_of_the_same_integers_become_at_most_one() {
    let pairs = Comparison::ALL.iter().flat_map(|&a| Comparison::ALL.iter().map(move |&b| [a, b]));
    for (pair, op) in pairs.flat_map(|pair| [And, Or].map(|op| (pair, op))) {
        let mut b = Builder::new("k");
        let (x, y, out) =
            (b.input("x", Type::I8), b.scalar("y", Type::I8), b.output("out", Type::Bool));
        let x = b.load_element(x);
        let [first, second] = pair.map(|it| b.compare(it, x, y));
        let both = b.binary(op, first, second);
        b.store_element(out, both);
        let kernel = b.finish().unwrap().optimize(&Passes::default());
        assert!(!kernel.any(|inst| matches!(inst, Inst::Let(_, Pure::Binary(..)))), "{kernel}");

        let numbers = [-1i8, 0, 1];
        let mut args = [Arg::buffer(&numbers), Arg::Scalar(0i8.into()), Arg::Buffer(vec![0; 3])];
        interpret::run(&kernel, [3, 1, 1], &mut args).unwrap();
        let expected = numbers.map(|x| {
            let [first, second] = pair.map(|it| it.apply(x.into(), 0i8.into()));
            op.apply(first, second).bits()
        });
        assert_eq!(args[2].to_vec::<u64>(), expected, "{pair:?} {op:?}");
    }
}
