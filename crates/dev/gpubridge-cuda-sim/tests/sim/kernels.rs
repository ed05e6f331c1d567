//! NVRTC's code for whole kernels, against the host.

use gpubridge_cuda_sim::api::*;
use gpubridge_cuda_sim::status;

use crate::harness::*;

fn words(len: usize) -> Vec<u32> {
    noise(7, len).into_iter().map(|x| x as u32).collect()
}

fn floats(seed: u64, len: usize) -> Vec<f32> {
    noise(seed, len).into_iter().map(|x| x as i16 as f32 / 77.0).collect()
}

#[test]
fn saxpy_with_vectors_and_read_only_loads() {
    assert!(KERNELS.contains("ld.global.nc.v4"));
    let _sim = Sim::new("");
    let (x, y) = (floats(1, 4004), floats(2, 4004));
    let out = upload(&y);
    ok(Launch::new(KERNELS, "saxpy", 3, 96).run(&[2.5f32.to_bits().into(), upload(&x), out, 1001]));
    let expected: Vec<_> = x.iter().zip(y).map(|(x, y)| x.mul_add(2.5, y)).collect();
    assert_eq!(download::<f32>(out, 4004), expected);
}

#[test]
fn divergent_loops() {
    let _sim = Sim::new("");
    let out = alloc(4 * 1000);
    ok(Launch::new(KERNELS, "collatz", 8, 128).run(&[out, 1000]));
    let next = |&x: &u64| (x != 1).then_some(if x % 2 == 1 { 3 * x + 1 } else { x / 2 });
    let expected: Vec<_> =
        (1..=1000).map(|x| std::iter::successors(Some(x), next).count() as u32 - 1).collect();
    assert_eq!(download::<u32>(out, 1000), expected);
}

#[test]
fn three_dimensions() {
    let _sim = Sim::new("");
    let out = alloc(4 * 24 * 105);
    ok(Launch { grid: [2, 3, 4], block: [7, 5, 3], ..Launch::new(KERNELS, "coordinates", 1, 1) }
        .run(&[out]));
    assert_eq!(download::<u32>(out, 24 * 105), Vec::from_iter(0..24 * 105));
}

fn tiled_product(ptx: &str) -> (Vec<f32>, Vec<f32>) {
    const N: usize = 24;
    let _sim = Sim::new("");
    let (a, b, out) = (floats(1, N * N), floats(2, N * N), alloc(4 * N * N));
    let launch = Launch { grid: [3, 3, 1], block: [8, 8, 1], ..Launch::new(ptx, "matmul", 1, 1) };
    ok(launch.run(&[upload(&a), upload(&b), out, N as u64]));
    let cell =
        |i: usize| (0..N).fold(0.0, |sum, k| a[i / N * N + k].mul_add(b[k * N + i % N], sum));
    (download(out, N * N), (0..N * N).map(cell).collect())
}

#[test]
fn shared_tiles_need_their_barriers() {
    let (actual, expected) = tiled_product(KERNELS);
    assert_eq!(actual, expected);
    let (actual, expected) = tiled_product(&KERNELS.replace("bar.sync", "// bar.sync"));
    assert_ne!(actual, expected);
}

#[test]
fn reduction_through_dynamic_shared_memory() {
    let _sim = Sim::new("");
    let (x, sum) = (words(3 * 1024), upload(&[0u64]));
    ok(Launch { shared: 256, ..Launch::new(KERNELS, "total", 3, 1024) }.run(&[upload(&x), sum]));
    assert_eq!(download::<u64>(sum, 1), [x.iter().copied().map(u64::from).sum::<u64>()]);
}

#[test]
fn warp_and_block_collectives() {
    let _sim = Sim::new("");
    let (x, out) = (words(256), alloc(4 * 14 * 256));
    ok(Launch::new(KERNELS, "collectives", 4, 64).run(&[upload(&x), out]));
    for (i, actual) in download::<u32>(out, 14 * 256).chunks(14).enumerate() {
        let (v, lane, warp, block) =
            (x[i], i % 32, &x[i / 32 * 32..][..32], &x[i / 64 * 64..][..64]);
        let ballot = |test: &dyn Fn(u32) -> bool| {
            warp.iter().rfold(0, |mask, &v| mask << 1 | u32::from(test(v)))
        };
        let alike = warp.iter().copied().filter(|other| other % 2 == v % 2);
        let expected = [
            ballot(&|v| v % 2 == 1),
            warp[lane / 8 * 8 + 3],
            if lane % 16 >= 2 { warp[lane - 2] } else { v },
            if lane % 16 < 11 { warp[lane + 5] } else { v },
            warp[lane ^ 9],
            warp.iter().any(|v| v % 32 == 0).into(),
            warp.iter().all(|v| v % 32 != 0).into(),
            ballot(&|other| other % 4 == v % 4),
            warp.iter().fold(0, |sum, &v| v.wrapping_add(sum)),
            *warp.iter().min_by_key(|&&v| v as i32).unwrap(),
            if v % 2 == 1 { alike.max().unwrap() } else { alike.fold(0, |a, b| a ^ b) },
            block.iter().map(|v| v % 2).sum(),
            block.iter().any(|v| v % 64 == 0).into(),
            !0,
        ];
        assert_eq!(actual, expected, "thread {i}");
    }
}

#[test]
fn atomics() {
    let _sim = Sim::new("");
    let (x, out, single, wide) =
        (words(330), upload(&[0u32; 14]), upload(&[0f32]), upload(&[0f64]));
    ok(Launch::new(KERNELS, "atomics", 3, 110).run(&[upload(&x), out, single, wide]));
    let all = || x.iter().copied();
    let mut expected: Vec<_> =
        (0..8).map(|bin| all().filter(|v| v % 8 == bin).count() as u32).collect();
    expected.extend(
        [all().max(), all().min_by_key(|&v| v as i32), all().reduce(|a, b| a ^ b)]
            .map(Option::unwrap),
    );
    expected.extend([30, 70, all().fold(0, u32::wrapping_add)]);
    assert_eq!(download::<u32>(out, 14), expected);
    assert_eq!(download::<f32>(single, 1), [all().map(|v| (v % 16) as f32).sum::<f32>()]);
    assert_eq!(download::<f64>(wide, 1), [all().map(f64::from).sum::<f64>()]);
}

#[test]
fn lanes_make_progress_independently() {
    let _sim = Sim::new("");
    let count = upload(&[0u32]);
    ok(Launch::new(KERNELS, "spin_lock", 2, 500).run(&[upload(&[0u32]), count]));
    assert_eq!(download::<u32>(count, 1), [1000]);
}

#[test]
fn generic_pointers_structures_and_module_variables() {
    let _sim = Sim::new("");
    let (module, x, out) = (try_load(KERNELS).unwrap(), words(64), alloc(8 * 64));
    // SAFETY: a C string.
    let bias = get(|out| unsafe { cuModuleGetGlobal_v2(out, None, module, c"bias".as_ptr()) });
    assert_eq!(download::<u32>(bias, 1), [100]);
    ok(cuMemsetD32_v2(bias, 1000, 1));
    let (primes, offsets) = ([2, 3, 5, 7], [-10i16, 20, 30, 0]);
    let mixed =
        [&9u64.to_le_bytes()[..], &0.5f64.to_le_bytes(), bytemuck::cast_slice(&offsets)].concat();
    let launch = Launch::loaded(module, "spaces", 1, 64);
    ok(launch.queue_bytes(&[&[4], &mixed, &upload(&x).to_le_bytes(), &out.to_le_bytes()]));
    for (i, actual) in download::<f64>(out, 64).into_iter().enumerate() {
        let chosen = [x[i], i as u32, x[i] / (x[i] % 5 + 1), primes[i / 4 % 4]][i % 4];
        let scale = if chosen % 2 == 1 { 0.5 } else { 0.5 * f64::from(chosen) };
        assert_eq!(
            actual,
            scale + f64::from(offsets[i % 3]) + f64::from(primes[i % 4]) + 1013.0,
            "thread {i}"
        );
    }
}

#[test]
fn printf_and_assert() {
    let _sim = Sim::new("");
    let greet = Launch::new(KERNELS, "greet", 1, 2);
    ok(greet.run(&[-3i64 as u64]));
    assert_eq!(output(), "thread -3 -4.50 abcdef0123 z%\n".repeat(2));
    assert_eq!(greet.run(&[1]), status::ASSERT);
    assert!(output().ends_with("assertion `n < 0` failed\n"));
}
