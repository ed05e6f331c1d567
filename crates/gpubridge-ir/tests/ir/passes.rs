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
    assert_eq!(text, include_str!("sum.ir"), "{text}");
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
