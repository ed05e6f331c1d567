//! What the compiler refuses, the linker, and what is reported of a function.

use std::ptr::{null, null_mut};

use gpubridge_cuda_sim::api::*;
use gpubridge_cuda_sim::status::*;

use crate::harness::*;

const REFUSED: &[(&str, &str)] = &[
    ("frobnicate.u32 %r1, %r0;", "line 7; error   : `frobnicate.u32`: unknown instruction"),
    ("add.fast.u32 %r1, %r0, 1;", "unexpected modifier .fast"),
    ("add.u32 %r1, %r0;", "takes 3 operands"),
    ("add.u8 %r1, %r0, 1;", "does not take .u8"),
    ("add.u64 %rd1, %rd0, %r0;", "`%r0` is .b32, where .u64 is needed"),
    ("add.rn.f32 %f1, %f0, %u0;", "`%u0` is .u32"),
    ("add.rn.f32 %f1, %f0, 1;", "is not .f32"),
    ("add.u32 %r1, %tid.x, 1;", "only `mov` and `cvt`"),
    ("shl.u32 %r1, %r0, 1;", "does not take .u32"),
    ("shl.b64 %rd1, %rd0, %rd0;", "where .u32 is needed"),
    ("mov.u32 %r8, 1;", "unknown symbol `%r8`"),
    ("bra nowhere;", "unknown symbol"),
    ("A: A:", "declared twice"),
    ("@%r0 ret;", "where .pred is needed"),
    ("fma.f32 %f1, %f0, %f0, %f0;", "needs a rounding mode"),
    ("div.f64 %fd1, %fd0, %fd0;", "needs a rounding mode"),
    ("cvt.f32.u32 %f1, %r0;", "needs a rounding mode"),
    ("cvt.rn.f64.f32 %fd1, %f0;", "unexpected modifier .rn"),
    ("cvt.rn.s32.f32 %r1, %f0;", "needs .rni"),
    ("cvt.sat.s32.s16 %r1, %h0;", "cannot saturate"),
    ("setp.lt.b32 %p1, %r0, 1;", "needs a comparison"),
    ("selp.pred %p1, %p0, %p0, %p0;", "does not take .pred"),
    ("min.NaN.f32 %f1, %f0, %f0;", "sm_80"),
    ("cvt.rn.bf16.f32 %h0, %f0;", "sm_80"),
    ("shfl.idx.b32 %r1, %r0, 0, 31;", "needs .sync"),
    ("ld.global.u32 %r1, [%r0];", "where .u64 is needed"),
    ("ld.global.v4.u64 {%rd0, %rd1, %rd2, %rd3}, [%rd0];", "128 bits"),
    ("ld.shared.nc.u32 %r1, [%r0];", "unexpected modifier .nc"),
    ("st.param.u32 [out], 1;", "read-only"),
    ("atom.global.add.s64 %rd1, [%rd0], 1;", "does not take .s64"),
    (".shared .b8 big[49153]; st.shared.u8 [big], 1;", "too much shared data"),
    ("// na\u{ef}ve", "non-ASCII"),
    ("mov.u32 %r1, 1", "syntax error"),
];

#[test]
fn bad_ptx_is_refused_with_a_log() {
    let _sim = Sim::new("");
    for (body, words) in REFUSED {
        let (code, log) = try_load(wrap(body)).expect_err(body);
        assert!(code == INVALID_PTX && log.contains(words), "{body}: {code} {log}");
    }
    assert_eq!((count("violations"), count("live")), (0, 0));
}

#[test]
fn truncated_ptx_never_panics() {
    let _sim = Sim::new("");
    let refused =
        (0..KERNELS.len()).step_by(97).filter(|&len| try_load(&KERNELS[..len]).is_err()).count();
    assert!(refused > KERNELS.len() / 100);
}

#[test]
fn versions_and_targets() {
    let _sim = Sim::new("driver=11040 devices=sm_70");
    let (code, log) = try_load(wrap("")).unwrap_err();
    assert!(code == UNSUPPORTED_PTX_VERSION && log.contains("current version is '7.4'"), "{log}");
    ok(configure("driver=12090"));
    assert!(try_load(KERNELS).unwrap_err().1.contains("newer than the device"));
    assert!(try_load(wrap("").replace("7.8", "5.0")).unwrap_err().1.contains("needs PTX 6.0"));
}

#[test]
fn rounding_can_be_required() {
    let _sim = Sim::new("");
    let ptx = wrap("mul.f32 %f1, 2.0, 2.0;");
    try_load(&ptx).unwrap();
    ok(configure("rounding=explicit"));
    assert!(try_load(&ptx).unwrap_err().1.contains("may be fused"));
}

fn link(texts: &[&str]) -> Result<Vec<u8>, Code> {
    // SAFETY: there are no options, each input has its size, and the cubin is copied in time.
    unsafe {
        let linker = get(|out| cuLinkCreate_v2(0, null(), null_mut(), out));
        for text in texts {
            ok(cuLinkAddData_v2(
                linker,
                1,
                c(text).as_ptr().cast(),
                text.len() + 1,
                null(),
                0,
                null(),
                null_mut(),
            ));
        }
        let (mut cubin, mut bytes) = (null_mut(), 0);
        let result = match cuLinkComplete(linker, Some(&mut cubin), Some(&mut bytes)) {
            SUCCESS => Ok(std::slice::from_raw_parts(cubin.cast(), bytes).to_vec()),
            code => Err(code),
        };
        ok(cuLinkDestroy(linker));
        result
    }
}

#[test]
fn linking_and_cubins() {
    let _sim = Sim::new("");
    let prototype = ".func (.param .b32 r) answer()";
    let call = wrap(
        ".param .b32 r; call (r), answer, (); ld.param.b32 %r1, [r]; st.global.u32 [%rd0], %r1;",
    );
    let caller = call.replace(".visible", &format!(".extern {prototype};\n.visible"));
    let callee = format!(
        ".version 6.0 .target sm_50 .address_size 64 .visible {prototype} {{ st.param.b32 [r], 42; ret; }}"
    );
    assert_eq!(link(&[&caller]), Err(INVALID_PTX));

    let (cubin, out) = (link(&[&caller, &callee]).unwrap(), alloc(4));
    ok(Launch::loaded(try_load(&cubin).unwrap(), "k", 1, 1).run(&[out]));
    assert_eq!(download::<u32>(out, 1), [42]);

    let mut damaged = cubin.clone();
    damaged[100] ^= 1;
    assert_eq!(try_load(damaged).unwrap_err().0, INVALID_IMAGE);
    ok(configure("driver=13000"));
    assert_eq!(try_load(&cubin).unwrap_err().0, INVALID_IMAGE);
    enter_device(1);
    assert_eq!(try_load(&cubin).unwrap_err().0, NO_BINARY_FOR_GPU);
}

#[test]
fn registers_and_shared_memory_limit_occupancy() {
    let _sim = Sim::new("");
    let attribute =
        |launch: Launch, attribute| get(|out| cuFuncGetAttribute(out, attribute, launch.function));
    let resident = |launch: Launch, shared| {
        get(|out| cuOccupancyMaxActiveBlocksPerMultiprocessor(out, launch.function, 256, shared))
    };
    let best = |launch: Launch| {
        let (mut grid, mut block) = (0, 0);
        // SAFETY: there is no callback.
        ok(unsafe {
            cuOccupancyMaxPotentialBlockSize(
                Some(&mut grid),
                Some(&mut block),
                launch.function,
                None,
                0,
                0,
            )
        });
        (grid, block)
    };
    let light = Launch::new(&wrap(""), "k", 1, 1024);
    assert_eq!((resident(light, 0), resident(light, 48 << 10), best(light)), (8, 4, (8, 1024)));
    assert_eq!(attribute(Launch::new(KERNELS, "matmul", 1, 1), 1), 512);

    let each = |verb: &str| (0..118).map(|i| verb.replace('#', &i.to_string())).collect::<String>();
    let body = format!(
        ".reg .b32 %v<118>; {} {}",
        each("ld.global.u32 %v#, [%rd0];"),
        each("st.global.u32 [%rd0], %v#;")
    );
    let heavy = Launch::new(&wrap(&body), "k", 1, 1024);
    assert_eq!(
        (attribute(heavy, 4), attribute(heavy, 0), resident(heavy, 0), best(heavy)),
        (128, 512, 2, (4, 512))
    );
    violates(heavy.queue(&[0]), LAUNCH_OUT_OF_RESOURCES, "too many registers");
    let capped = Launch::new(&wrap(&body).replacen('{', ".maxntid 1024 {", 1), "k", 1, 1024);
    assert_eq!((attribute(capped, 4), attribute(capped, 0)), (64, 1024));
}
