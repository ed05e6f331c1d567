//! Source locations, and the chains of inlined calls that lead to them.

use gpubridge_ir::{Axis, BinaryOp, Builder, Comparison, Index, Inst, Kernel, Passes, Type};

fn call(b: &mut Builder, line: u32, body: impl FnOnce(&mut Builder)) {
    b.at("k.rs", line);
    b.enter_call();
    body(b);
    b.leave_call();
}

/// The location of each print.
fn printed_at(kernel: &Kernel) -> Vec<String> {
    let mut locations = Vec::new();
    kernel.body().walk(&mut |inst| {
        if let Inst::Print { site, .. } = *inst {
            locations.push(kernel.location(site).unwrap_or_default());
        }
    });
    locations
}

fn site_count(kernel: &Kernel) -> usize {
    (0..).map_while(|i| kernel.site_at(i)).count()
}

#[test]
fn a_location_lists_its_callers_innermost_first() {
    let mut b = Builder::new("calls");
    let (x, y) = (b.input("x", Type::U32), b.output("y", Type::U32));
    let value = b.load_element(x);
    // A call from an unknown line adds nothing to the chain.
    b.enter_call();
    call(&mut b, 9, |b| {
        b.print("before the helper's first line", &[]);
        // A function with no lines of its own, which calls one that has some.
        b.enter_call();
        call(b, 5, |b| {
            b.at("h.rs", 2);
            b.print("innermost", &[]);
        });
        b.print("back in the helper", &[]);
        b.leave_call();
    });
    b.print("back in the kernel", &[]);
    b.leave_call();
    b.print("nowhere", &[]);
    b.store_element(y, value);
    let kernel = b.finish().unwrap();
    let expected = [
        "k.rs:9",
        "h.rs:2, called from k.rs:5, called from k.rs:9",
        "k.rs:5, called from k.rs:9",
        "k.rs:9",
        "",
    ];
    assert_eq!(printed_at(&kernel), expected);
    assert_eq!(printed_at(&kernel.optimize(&Passes::default())), expected);

    // Inlining renumbers the sites.
    let mut b = Builder::new("fused");
    b.at("other.rs", 1);
    b.print("first", &[]);
    let (index, value) = (b.constant(0u64), b.constant(0u32));
    b.inline(&kernel, &[value], index);
    assert_eq!(printed_at(&b.finish().unwrap())[1..], expected);
}

#[test]
fn a_refused_barrier_names_the_calls_to_both_places() {
    let mut b = Builder::new("parted");
    b.set_block([32, 1, 1]);
    let lane = b.index(Index::Local, Axis::X);
    let late = b.compare_with(Comparison::Gt, lane, 5);
    call(&mut b, 9, |b| {
        b.at("h.rs", 2);
        b.if_(late, |b| {
            b.enter_call();
            b.at("h.rs", 7);
            b.barrier();
            b.leave_call();
        });
    });
    assert_eq!(
        b.finish().unwrap_err().to_string(),
        "kernel `parted`: the barrier at h.rs:7, called from h.rs:2, called from k.rs:9 needs every \
         thread of the block, but threads can part ways at h.rs:2, called from k.rs:9"
    );
}

#[test]
fn leaving_a_call_that_was_not_entered_is_refused() {
    let mut b = Builder::new("left");
    b.leave_call();
    assert!(b.finish().unwrap_err().to_string().contains("no call to leave"));
}

#[test]
fn the_caller_is_part_of_the_fingerprint() {
    let [nested, flat] = [true, false].map(|nested| {
        let mut b = Builder::new("same lines");
        b.at("k.rs", 9);
        b.print("", &[]);
        nested.then(|| b.enter_call());
        b.at("k.rs", 3);
        b.print("", &[]);
        b.finish().unwrap().fingerprint()
    });
    assert_ne!(nested, flat);
}

#[test]
fn sites_grow_with_the_calls_that_need_them() {
    const DEPTH: usize = 50_000;
    let mut b = Builder::new("deep");
    let y = b.output("y", Type::U32);
    let mut value = b.load_element(y);
    for line in 1..=DEPTH {
        b.at("k.rs", line as u32);
        b.enter_call();
        // Arithmetic cannot fail, so its calls need no site.
        call(&mut b, 0, |b| value = b.binary(BinaryOp::Add, value, value));
    }
    b.at("h.rs", 1);
    b.store_element(y, value);
    (0..DEPTH).for_each(|_| b.leave_call());
    let size = b.size();
    let kernel = b.finish().unwrap();
    assert_eq!((size, site_count(&kernel)), (kernel.size(), DEPTH + 2));
    let store = kernel.body().insts.last().and_then(Inst::access).unwrap();
    assert_eq!(kernel.location(store.site).unwrap().matches("called from").count(), DEPTH);
}
