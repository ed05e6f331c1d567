//! What the launch prover depends on, and what neither it nor the optimiser may rely on.

use gpubridge_ir::proof::{Claims, Facts, Variant, prove};
use gpubridge_ir::{BinaryOp::*, *};

use crate::repeat;

fn optimized(b: Builder) -> Kernel {
    b.finish().unwrap().optimize(&Passes::default())
}

fn verdict(kernel: &Kernel, claims: &Claims, args: &[u64]) -> Variant {
    let size = [64, 1, 1];
    prove(kernel, claims, &Facts { args, size, from: [0; 3], to: size }).min(Variant::Proven)
}

/// The names of the parameters that proofs depend on.
fn dependencies<'k>(kernel: &'k Kernel, claims: &Claims) -> Vec<&'k str> {
    let params = kernel.params().iter().enumerate();
    params.filter(|&(i, _)| claims.depends_on(i)).map(|(_, param)| &*param.name).collect()
}

#[test]
fn a_proof_does_not_depend_on_a_seed() {
    for ty in [Type::U32, Type::U64, Type::I64] {
        let mut b = Builder::new("sample");
        let [seed, odds] = ["seed", "odds"].map(|name| b.scalar(name, ty));
        let [offset, rounds] = ["offset", "rounds"].map(|name| b.scalar(name, Type::U64));
        let (x, picks) = (b.input("x", Type::U32), b.input("picks", Type::U32));
        let (y, i) = (b.output("y", Type::U32), b.index(Index::Global, Axis::X));

        // The seed is tested, shifted and hashed, and the hash decides a branch and an index.
        let (is_zero, one) = (b.compare_with(Comparison::Eq, seed, 0), b.constant_like(seed, 1));
        let (seed, own) = (b.select(is_zero, one, seed), b.cast(ty, i));
        let (key, sum) = (b.binary_with(Shr, seed, 16), b.binary(Add, seed, own));
        let (hash, high) = (b.binary_with(Mul, sum, 0x2c92_77b5), b.binary_with(Shr, sum, 7));
        let hash = [key, high].into_iter().fold(hash, |hash, other| b.binary(Xor, hash, other));
        let coin = b.binary_with(Shr, hash, 3);
        let hits = b.compare(Comparison::Lt, coin, odds);
        b.if_(hits, |b| {
            let (hash, len) = (b.cast(Type::U64, hash), b.len(x));
            let (anywhere, index) = (b.binary(Rem, hash, len), b.binary(Add, i, offset));
            repeat(b, rounds, |b, round| {
                let element = b.load(x, anywhere);
                let (value, index) = (b.load(picks, element), b.binary(Add, index, round));
                b.store(y, index, value);
            });
        });
        let kernel = optimized(b);
        for claims in [Claims::new(&kernel), Claims::narrow(&kernel)] {
            assert_eq!(dependencies(&kernel, &claims), ["offset", "rounds", "x", "y"], "{ty}");
            for seed in [0, 1, ty.mask() / 3, ty.mask()] {
                let with_len = |len| verdict(&kernel, &claims, &[seed, seed, 5, 3, 9, 0, len]);
                assert_eq!([with_len(71), with_len(70)], [Variant::Proven, Variant::Checked]);
            }
        }
    }
}

#[test]
fn a_proof_depends_on_the_guards_and_switches_of_an_access() {
    let mut b = Builder::new("guarded");
    let (enabled, n) = (b.scalar("enabled", Type::Bool), b.scalar("n", Type::U32));
    let (value, y) = (b.scalar("value", Type::U32), b.output("y", Type::U32));
    let i = b.index(Index::Global, Axis::X);
    let (narrow, zero) = (b.cast(Type::U32, i), b.constant(0u64));
    repeat(&mut b, i, |b, _| {
        let inside = b.compare(Comparison::Lt, narrow, n);
        let both = b.binary(And, enabled, inside);
        b.if_(both, |b| [i, zero].into_iter().for_each(|index| b.store(y, index, value)));
    });
    let kernel = optimized(b);
    let claims = Claims::new(&kernel);
    assert_eq!(dependencies(&kernel, &claims), ["enabled", "n", "y"]);
    let verdicts = [[1, 10, 7, 10], [1, 11, 7, 10], [0, 11, 7, 0]];
    assert_eq!(
        verdicts.map(|args| verdict(&kernel, &claims, &args)),
        [Variant::Proven, Variant::Checked, Variant::Proven]
    );
}

/// `let n = x[0]; if n < limit { barrier(); y[n] = n }`, where the kernel may also write `x[0]`. The
/// limit is `y`'s length, or else an argument, and then the index is `n & 127`.
fn guarded_by_a_load(races: bool, by_length: bool) -> Kernel {
    let mut b = Builder::new("guarded");
    b.set_block([64, 1, 1]);
    let (x, y) = (b.output("x", Type::U64), b.output("y", Type::U64));
    let (limit, len, zero) = (b.scalar("limit", Type::U64), b.len(y), b.constant(0u64));
    let n = b.load(x, zero);
    let inside = b.compare(Comparison::Lt, n, if by_length { len } else { limit });
    b.if_(inside, |b| {
        b.barrier();
        let index = if by_length { n } else { b.binary_with(And, n, 127) };
        b.store(y, index, n);
    });
    if races {
        b.store(x, zero, limit);
    }
    optimized(b)
}

#[test]
fn a_guard_on_a_racy_load_proves_nothing() {
    for races in [false, true] {
        let kernel = guarded_by_a_load(races, true);
        let checks_y = |at: &Access| at.checked && &*kernel.memory(at.memory).name == "y";
        assert_eq!(kernel.any(|inst| inst.access().is_some_and(checks_y)), races);

        let kernel = guarded_by_a_load(races, false);
        let variant = verdict(&kernel, &Claims::new(&kernel), &[1, 32, 32]);
        assert_eq!(variant, if races { Variant::Checked } else { Variant::Proven });
        assert_eq!(kernel.keep_threads_together().is_some(), races);
    }
}

#[test]
fn a_racy_branch_that_skips_no_barrier_needs_no_vote() {
    let mut b = Builder::new("harmless");
    b.set_block([64, 1, 1]);
    let (x, zero) = (b.output("x", Type::U64), b.constant(0u64));
    let n = b.load(x, zero);
    repeat(&mut b, n, |b, i| b.store(x, zero, i));
    b.barrier();
    let large = b.compare_with(Comparison::Gt, n, 5);
    b.jump_if(large, Label::RETURN);
    b.store(x, n, n);
    assert_eq!(optimized(b).keep_threads_together(), None);
}
