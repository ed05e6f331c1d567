//! Formulas of arrays with shapes, in each command that takes a formula.

use crate::{Folder, header, npy};

const MATRIX: &str = "x=[[1, 2, 3], [4, 5, 9]]";

#[test]
fn formulas_say_what_numpy_says() {
    let folder = Folder::new();
    for (text, printed) in [
        ("m = x.mean(0); x - m", "[[-1.5 -1.5 -3. ]\n [ 1.5  1.5  3. ]]"),
        ("n, d = x.shape\nx.sum(axis=1) / d + len(x) * n", "[ 6. 10.]"),
        ("x[x > 3] @ x[0, ::-1]", "31"),
        ("values, places = top_k(x, 2); stack([values, places])[:, 1]", "[[9 5]\n [2 1]]"),
        ("x.astype('float32').reshape(3, -1)[[2, 0], 1]", "[9. 2.]"),
        ("arange(x.size - 1, 0, -2) + arange(0.5, 2, 0.5, dtype=float32)", "[5.5 4.  2.5]"),
        ("linspace(x.min(), 2, 3)", "[1.  1.5 2. ]"),
        ("linspace([0, 1], x[1, 0], 2, endpoint=False, dtype=int)", "[[0 1]\n [2 2]]"),
        ("eye(2, 3, k=1) + ones(3) + zeros_like(x) + full((2, 1), 3)", "[[4. 5. 4.]\n [4. 4. 5.]]"),
        ("[ptp(x), count_nonzero(x > 2), vdot(x, x), x.size, x.ndim]", "[  8   4 136   6   2]"),
        ("np.linalg.norm(x[:, :2] + [2, 2], axis=1)[0]", "5.0"),
        ("append(outer([1, 2], x[0])[1], flatnonzero(x > 4))", "[2 4 6 4 5]"),
        ("allclose(x, x + 1e-9) & ~isclose(x.copy(), x + 0.1).any()", "True"),
        ("conj(x[0] * (1 + 0.5j))", "[1.-0.5j 2.-1.j  3.-1.5j]"),
        (
            "append(fft.fftfreq(5, 0.1), fft.rfftfreq(x.size - 2, 0.25))",
            "[ 0.  2.  4. -4. -2.  0.  1.  2.]",
        ),
        ("[fft.irfft2(x).shape, fft.irfft2(x, s=(-1, -1)).shape]", "[[2 4]\n [2 3]]"),
        ("vdot(x > 2, x > 3)", "True"),
        ("mean(x[x > 9])", "nan"),
        ("prod(x[0] + 1j)", "10j"),
        ("sqrt(complex(-x[1, 0], 0)) + 1", "(1+2j)"),
    ] {
        assert_eq!(folder.ok(&["run", text, MATRIX]), format!("{printed}\n"), "{text}");
    }
}

#[test]
fn a_shape_or_an_index_that_does_not_fit_is_named_and_nothing_is_written() {
    let folder = Folder::new();
    for (text, cause) in [
        ("1 + x * x.T", "`x` has the shape [2, 3] and `x.T` has [3, 2]"),
        ("1 + x * x.T", "column 9"),
        ("x - x.mean(1)", "`x.mean(1)` has [2]"),
        ("1 + x.sum(axis=2)", "no axis 2 in the shape [2, 3], at column 7"),
        ("x[:, 3]", "axis 1"),
        ("x[0, 0, 0]", "for 3 axes, but the shape is [2, 3]"),
        ("x[:, x[0]]", "index 3 is out of range for axis 1, of size 3"),
        ("x[[0, 1], [0, 1, 2]]", "[2] and [3]"),
        ("x[x[0] > 1]", "the mask has the shape [3], but from axis 0 the array has [2]"),
        ("x.reshape(4, -1)", "[2, 3] cannot take the shape [4, -1]"),
        ("x @ x", "[2, 3]"),
        ("dot(x, x[None])", "not [2, 3] and [1, 2, 3]"),
        ("[x[0], x[:, 0]]", "[3]"),
    ] {
        folder.refuses(&["run", text, MATRIX, "-o", "out.npy"], cause);
        assert!(!folder.0.path().join("out.npy").exists());
    }
}

#[test]
fn steps_that_use_a_name_twice_are_planned_once() {
    let folder = Folder::new();
    let repeated = |step: &str, times| step.repeat(times) + "x";
    assert_eq!(folder.ok(&["run", &repeated("x = x @ x; ", 60), "x=[[1]]"]), "[[1]]\n");
    folder.refuses(&["run", &repeated("x = x @ x; ", 70), "x=[[1]]"], "the limit is 64");
    assert_eq!(folder.ok(&["run", &repeated("x = append(x, x); ", 60), "x=[]"]), "[]\n");
}

#[test]
fn nested_lists_and_complex_numbers_are_values() {
    let folder = Folder::new();
    for (value, printed) in [
        ("[[1,2],[3,4]]", "[[1 2]\n [3 4]]"),
        ("[[1.  2.5]\r\n [3.  nan]]", "[[1.  2.5]\n [3.  nan]]"),
        ("[ [[True], [False]], ]", "[[[ True]\n  [False]]]"),
        ("[[], []]", "[]"),
        ("1-2j", "(1-2j)"),
        ("(1e-3+2j)", "(0.001+2j)"),
        ("(1+2j), (3-4j)", "[1.+2.j 3.-4.j]"),
        ("[ 1. +2.j  -3.5-14.j]", "[ 1.  +2.j -3.5-14.j]"),
    ] {
        assert_eq!(
            folder.ok(&["run", "x", &format!("x={value}")]),
            format!("{printed}\n"),
            "{value}"
        );
    }
    for (value, cause) in [
        ("[[1,2],[3]]", "axis 1 differ in length: 2 and 1"),
        ("[[1,2],3]", "equally deep"),
        ("[1,[2]]", "equally deep"),
        ("[[1,2],[3,4]", "never closed"),
        ("[1,2],[3,4]", "one pair of brackets"),
        ("[[1,2],[3,,4]]", "differ in length"),
        ("[1 2 ... 8 9]", "left values out"),
        (&"[".repeat(65), "limit of 64"),
    ] {
        folder.refuses(&["run", "x", &format!("x={value}")], cause);
    }
}

#[test]
fn a_large_file_is_read_in_blocks_beside_operands_that_are_broadcast() {
    let (rows, columns) = (700u32, 1001);
    let file = |fortran, shape: &str, len, element: &dyn Fn(u32) -> u32| {
        let data = Vec::from_iter((0..len).flat_map(|at| element(at).to_le_bytes()));
        (npy(&header("<u4", fortran, shape), &data), data)
    };
    let (folder, shape) = (Folder::new(), format!("({rows}, {columns})"));
    folder.write("row.npy", &file("False", &format!("({columns},)"), columns, &|at| at).0);
    folder.write("column.npy", &file("False", &format!("({rows},)"), rows, &|at| at * columns).0);
    let by_column = |at| at % rows * columns + at / rows;
    for (fortran, place) in [("False", &(|at| at) as &dyn Fn(u32) -> u32), ("True", &by_column)] {
        folder.write("x.npy", &file(fortran, &shape, rows * columns, place).0);
        let text = "twice = 2*x; twice + row + column[:, None] + min(row)";
        let mut command = folder.command(&[
            "run",
            text,
            "x=x.npy",
            "row=row.npy",
            "column=column.npy",
            "-o",
            "out.npy",
        ]);
        assert!(command.env("GPUBRIDGE_TRACE", "t.json").status().unwrap().success());
        let (out, expected) =
            (folder.read("out.npy"), file(fortran, &shape, rows * columns, &|at| 3 * place(at)).1);
        assert!(out[128..] == expected && String::from_utf8_lossy(&out[..128]).contains(fortran));
        let trace = String::from_utf8(folder.read("t.json")).unwrap();
        assert!(
            trace.matches("\"launch\"").count() >= 4,
            "two operands are computed, and two blocks"
        );
    }
}

#[test]
fn profile_and_emit_take_any_formula() {
    let folder = Folder::new();
    for text in [
        "x.T",
        "x[x > 2]",
        "softmax(x @ x.T, -1)",
        "exp(1j * x)",
        "sort(x)[:, 0]",
        "2 + 3",
        "[1, 2]",
    ] {
        let run = |args: &[&str]| {
            let output = folder.run(args);
            assert!(
                output.status.success(),
                "{args:?}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            String::from_utf8(output.stdout).unwrap()
        };
        let profile: serde_json::Value =
            run(&["profile", text, MATRIX, "--json", "--iterations", "1"]).parse().unwrap();
        assert!(profile["median_ms"].is_f64(), "{text}: {profile}");
        assert!(run(&["emit", text, "x=f32", "--target", "ptx"]).contains(".entry"), "{text}");
    }
    folder.refuses(&["profile", "x[:, :0] @ x[:0]", MATRIX], "nothing to time");
    let emit = |x| folder.ok(&["emit", "x - x.mean(axis=0)", x, "--target", "ir"]);
    assert!(emit("x=f32[1000, 3]").contains("// kernel 2 of"));
    folder.refuses(&["emit", "x.reshape(7, 11)", "x=f32", "--target", "ir"], "f32[3,4]");
    folder.refuses(&["emit", "x", "x=f32[3x4]", "--target", "ir"], "f32[3,4]");
}
