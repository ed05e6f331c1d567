//! Kernels that a GPU might run, and the simulator must not.

use gpubridge_cuda_sim::api::*;
use gpubridge_cuda_sim::status::*;

use crate::harness::*;

/// Runs 64 threads with a buffer of 256 bytes, and `%p0` set in the first 16.
fn run(body: &str) -> (Sim, Code) {
    let sim = Sim::new("");
    let ptx = wrap(&format!(
        "setp.lt.u32 %p0, %r0, 16; mul.wide.u32 %rd1, %r0, 4; add.u64 %rd1, %rd1, %rd0; {body}"
    ));
    (sim, Launch { shared: 8, ..Launch::new(&ptx, "k", 1, 64) }.run(&[alloc(256)]))
}

#[track_caller]
fn all_fault(code: Code, cases: &[(&str, &str)]) {
    for (body, words) in cases {
        let (_sim, result) = run(body);
        violates(result, code, words);
        assert_eq!(cuMemAlloc_v2(Some(&mut 0), 4), code, "the error is sticky");
    }
}

#[test]
fn bounds() {
    all_fault(
        ILLEGAL_ADDRESS,
        &[
            ("st.global.u32 [%rd1+4], 0;", "thread [63, 0, 0]"),
            ("ld.global.u32 %r1, [%rd1+-4];", "out of bounds"),
            ("mov.u64 %rd2, 0; ld.u32 %r1, [%rd2];", "neither device memory nor pinned"),
            (
                ".shared .u32 a[4]; .shared .u32 b[4]; st.shared.u32 [b], 0; st.shared.u32 [a+16], 0;",
                "Shared variable",
            ),
            (".local .u32 a[4]; ld.local.u32 %r1, [a+-4];", "Local variable"),
            ("ld.param.u32 %r1, [out+8];", "Param variable"),
            (".shared .u32 a; mov.u64 %rd2, a; st.u32 [%rd2], 0;", "neither device memory"),
            (
                ".shared .u32 a; cvta.shared.u64 %rd2, a; st.shared.u32 [%rd2], 0;",
                "Shared variable",
            ),
        ],
    );
    let _sim = Sim::new("");
    let total = Launch { shared: 8, ..Launch::new(KERNELS, "total", 1, 64) };
    violates(total.run(&[alloc(256), alloc(8)]), ILLEGAL_ADDRESS, "(kernels.cu:");
}

#[test]
fn alignment_and_state_spaces() {
    all_fault(
        MISALIGNED_ADDRESS,
        &[
            ("ld.global.u32 %r1, [%rd0+2];", "aligned to 4"),
            ("ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%rd0+8];", "aligned to 16"),
            (".shared .align 4 .b8 a[64]; ld.shared.u64 %rd2, [a];", "aligned to 8"),
        ],
    );
    all_fault(
        INVALID_ADDRESS_SPACE,
        &[
            ("ld.const.u32 %r1, [%rd0];", "another state space"),
            (".local .u32 a; cvta.local.u64 %rd2, a; red.add.u32 [%rd2], 1;", "atomic on local"),
        ],
    );
}

#[test]
fn undefined_values() {
    all_fault(
        ILLEGAL_INSTRUCTION,
        &[
            ("add.u32 %r2, %r1, 1; st.global.u32 [%rd1], %r2;", "`%r2` is uninitialised"),
            ("@%p0 mov.u32 %r1, 1; st.global.u32 [%rd1], %r1;", "`%r1` is uninitialised"),
            ("@%p1 ret;", "`%p1` is uninitialised"),
            ("ld.global.u32 %r1, [%rd3];", "`%rd3` is uninitialised"),
            ("addc.u32 %r1, 1, 1; st.global.u32 [%rd1], %r1;", "`%r1` is uninitialised"),
            (
                "@!%p0 ret; shfl.sync.idx.b32 %r1, %r0, 20, 31, -1; st.global.u32 [%rd1], %r1;",
                "`%r1`",
            ),
        ],
    );
}

#[test]
fn barriers_and_member_masks() {
    all_fault(
        ILLEGAL_INSTRUCTION,
        &[
            ("@%p0 bar.sync 0;", "divergent barrier"),
            ("@%p0 ret; bar.sync 0;", "48 of 64 threads"),
            ("@%p0 bra A; bar.sync 0; ret; A: bar.sync 0;", "divergent barrier: lanes"),
            (
                "setp.lt.u32 %p1, %r0, 32; @%p1 bra A; bar.sync 0; ret; A: bar.sync 0;",
                "32 of 64 threads",
            ),
            ("vote.sync.any.pred %p1, %p0, 0xffff;", "leaves out the thread"),
            ("selp.b32 %r1, 0xffff, -1, %p0; bar.warp.sync %r1;", "disagrees"),
            ("@%p0 shfl.sync.idx.b32 %r1, %r0, 0, 31, -1; bar.sync 0;", "never arrive"),
            ("@%p0 bra.uni A; A:", "`.uni` branch diverged"),
        ],
    );
}

#[test]
fn read_only_loads_of_written_memory() {
    all_fault(
        LAUNCH_FAILED,
        &[("ld.global.nc.u32 %r1, [%rd1]; st.global.u32 [%rd1], %r1;", "read-only load")],
    );
}

#[test]
fn legal_neighbours_of_those_faults_pass() {
    for body in [
        "st.global.u32 [%rd1], %r0;",
        "ld.global.nc.u32 %r1, [%rd0]; @!%p0 st.global.u32 [%rd1], %r1;",
        "@!%p0 ret; shfl.sync.down.b32 %r1, %r0, 8, 31, -1; vote.sync.ballot.b32 %r2, %p0, -1; st.global.u32 [%rd1], %r2;",
        "@%p0 bra A; bar.warp.sync -1; ret; A: bar.warp.sync -1;",
        "@%p0 bra B; A: bar.sync 0; vote.sync.any.pred %p1, %p0, -1; ret; B: bra A;",
    ] {
        ok(run(body).1);
    }
}

#[test]
fn a_trap_is_fatal_but_no_violation() {
    let (_sim, code) = run("@%p0 trap;");
    assert_eq!((code, count("violations")), (LAUNCH_FAILED, 0));
}

#[test]
fn launch_limits() {
    let _sim = Sim::new("max_grid=4");
    let bounded = |directive: &str| {
        Launch::new(&wrap("").replacen('{', &format!("{directive} {{"), 1), "k", 1, 64)
    };
    let plain = bounded("");
    for (launch, words) in [
        (Launch { grid: [5, 1, 1], ..plain }, "the grid [5, 1, 1]"),
        (Launch { grid: [1, 0, 1], ..plain }, "the grid [1, 0, 1]"),
        (Launch { block: [33, 32, 1], ..plain }, "the block [33, 32, 1]"),
        (Launch { block: [1, 1, 65], ..plain }, "the block [1, 1, 65]"),
        (Launch { shared: 49153, ..plain }, "dynamic shared"),
        (bounded(".reqntid 8, 8"), ".reqntid"),
        (bounded(".maxntid 32"), ".maxntid"),
    ] {
        violates(launch.queue(&[0]), INVALID_VALUE, words);
    }
    ok(cuFuncSetAttribute(plain.function, 8, 100_000));
    ok(Launch { shared: 100_000, grid: [4; 3], ..plain }.run(&[0]));
}
