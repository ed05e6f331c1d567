use crate::Folder;

#[test]
fn values_are_numbers_and_lists() {
    let folder = Folder::new();
    for (args, printed) in [
        (&["sqrt(x*x + y*y)", "x=3,5,8", "y=4,12,15"][..], "[ 5. 13. 17.]"),
        (&["-x", "x=-1,2.5"], "[ 1.  -2.5]"),
        (&["-o*h", "o=2", "h=3"], "-6"),
        (&["--x", "x=1e3"], "1000.0"),
        (&["2**3**2"], "512"),
        (&["uint8(x) + k", "x=[250, 1]", "k=10"], "[ 4 11]"),
        (&["x", "x=[ 5. 13. nan]"], "[ 5. 13. nan]"),
        (&["x", "x=7,"], "[7]"),
        (&["x", "x=\"1\",\"234\",567"], "[  1 234 567]"),
        (&["x", "x=1,2, 345"], "[  1   2 345]"),
        (&["x", "x=1\r\n2\r\n"], "[1 2]"),
        (&["x", "x=\"1\"\t−2;3"], "[ 1 -2  3]"),
        (&["x", "x=[\n  1 2\n  3\n]"], "[1 2 3]"),
        (&["x", "x=\n1,\n\n2\n\n"], "[1 2]"),
        (&["x", "x=1;2;\n"], "[1 2]"),
        (&["x", "x=\n1\t2\n\n"], "[1 2]"),
        (&["x", "x= 7\r\n"], "7"),
        (&["x + 1", "x=[]"], "[]"),
        (&["~x", "x=True,false"], "[False  True]"),
        (&["x", "x=18446744073709551615,"], "[18446744073709551615]"),
        (&["x % y", "x=-1,-7,7,-7", "--device", "cpu", "y=3,3,-3,-3"], "[ 2  2 -2 -1]"),
    ] {
        assert_eq!(folder.ok(&[&["run"], args].concat()), format!("{printed}\n"), "{args:?}");
    }
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::new();
    for (args, cause) in [
        (&["5 < x < 10", "x=1"][..], "column 7"),
        (&["x + y", "x=1"], "unknown name `y`"),
        (&["x + y", "x=1,2", "y=1,2,3"], "`x` has the shape [2] and `y` has [3]"),
        (&["x", "+", "1"], "expected NAME=VALUE"),
        (&["x", "x=1", "x=2"], "`x` is given twice"),
        (&["x", "2x=1"], "`2x` cannot be a name"),
        (&["x", "x="], "nothing after"),
        (&["x", "x=1.5,\"1,234.25\",7"], "`1,234.25` could be one number or several"),
        (&["x", "x=\"1,5\""], "`1,5` could be one number or several"),
        (&["x", "x=7, 2,500"], "`2,500` could be one number or several"),
        (&["x", "x=1\t2\n3\t4"], "for rows and columns"),
        (&["x", "x=1,,2"], "item 2"),
        (&["x", "x=1,1.2.3"], "`1.2.3` is not a number"),
        (&["x", "x=1,5;2,5"], "decimal point"),
        (&["x", "x=1,5\n2,5"], "decimal point"),
        (&["x", "x=1,000,000"], "thousands"),
        (&["x", "x=1 000"], "`1 000` is not a number"),
        (&["x", "x=1;;2"], "item 2"),
        (&["x", "x=1,99999999999999999999"], "item 2 is out of range"),
        (&["x", "x=absent.npy"], "cannot read `absent.npy`"),
        (&["x", "x=."], "directory"),
        (&["2 ** x", "x=1,-1"], "negative integer power"),
        (&["x", "x=1", "--device", "abacus"], "abacus"),
        (&["x", "x=1", "-o", "absent/out.npy"], "cannot write `absent/out.npy`"),
        (&["bf16(x)", "x=1", "-o", "out.npy"], "bfloat16"),
    ] {
        folder.refuses(&[&["run"], args].concat(), cause);
    }
    folder.refuses(&["emit", "x", "x=f33", "--target", "ir"], "`f33`");
}

#[test]
fn an_empty_cell_is_refused_wherever_it_is() {
    let folder = Folder::new();
    for (list, item) in [
        ("1\n\n3", 2),
        ("1\r\n\r\n3\r\n", 2),
        ("1\r\r3", 2),
        ("1\n \n3", 2),
        ("1\n\"\"\n3", 2),
        ("\n2\n3", 1),
        ("\u{feff}\r\n2", 1),
        ("1\n2\n\n", 3),
        ("[1\n\n3]", 2),
        ("\t2\t3", 1),
        ("1\t\t3", 2),
        ("1\t2\t\n", 3),
    ] {
        let cause = format!("item {item} of the list: it is empty");
        folder.refuses(&["run", "x", &format!("x={list}")], &cause);
        folder.refuses(&["op", "sum", list], &cause);
    }
}

#[test]
fn an_unused_value_is_only_a_warning() {
    let output = Folder::new().run(&["run", "x", "x=1,2", "y=1,2,3"]);
    assert_eq!(output.stdout, b"[1 2]\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("does not use `y`"));
}

#[test]
fn emit_takes_types_or_values() {
    let folder = Folder::new();
    let emit = |x| folder.ok(&["emit", "sqrt(x) * k", x, "k=2.5", "--target", "ir"]);
    assert!(emit("x=f32").contains("sqrt"));
    assert_eq!(emit("x=f32"), emit("x=float32"));
    assert_eq!(emit("x=f64"), emit("x=1.0,2.0"));
    assert_ne!(emit("x=f64"), emit("x=f32"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn emit_shows_wide_vector_code() {
    let folder = Folder::new();
    let asm = folder.ok(&["emit", "log1p(z - 236) * tanh(z / 500)", "z=i16", "--target", "asm"]);
    let registers = match devices(&folder, &[]) {
        devices if devices.contains("avx512") => "zmm",
        devices if devices.contains("avx2") => "ymm",
        _ => "kernel",
    };
    assert!(asm.contains(registers), "{asm}");
}

#[test]
fn emit_shows_ptx_without_a_driver() {
    let ptx =
        Folder::new().ok(&["emit", "a*x + exp(y)", "a=2.5", "x=f32", "y=f32", "--target", "ptx"]);
    assert!(ptx.starts_with(".version 6.0\n.target sm_50\n"), "{ptx}");
    assert!(ptx.contains("ld.global.nc.v4") && ptx.contains("mul.rn.f32"), "{ptx}");
}

/// What `devices` lists. It also has a note for each back end that this machine lacks.
fn devices(folder: &Folder, options: &[&str]) -> String {
    let output = folder.run(&[&["devices"], options].concat());
    let notes = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && notes.lines().all(|line| line.starts_with("note: ")),
        "{notes}"
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn devices_lists_the_cpu() {
    let folder = Folder::new();
    assert!(devices(&folder, &[]).lines().any(|line| line.starts_with("cpu ")));
    let json: serde_json::Value = devices(&folder, &["--json"]).parse().unwrap();
    let cpu = json.as_array().unwrap().iter().find(|device| device["id"] == "cpu").unwrap();
    assert_eq!(cpu["default"], true);
    assert!(cpu["architecture"].is_string() && cpu["compute_units"].as_u64() > Some(0));
}

#[test]
fn emit_gives_opencl_c_without_the_user_s_names() {
    let code = Folder::new().ok(&["emit", "sqrt(speed)", "speed=f64", "--target", "opencl"]);
    assert!(code.contains("kernel void checked(") && code.contains("cl_khr_fp64"), "{code}");
    assert!(!code.contains("speed"), "{code}");
}

#[test]
#[cfg(target_os = "linux")]
fn without_opencl_the_cpu_is_used_and_doctor_explains() {
    let folder = Folder::new();
    let here = folder.0.path();
    // The dynamic linker takes the first file of this name, and fails on it.
    folder.write("libOpenCL.so.1", b"");
    let machines = [
        ("LD_LIBRARY_PATH", here.as_os_str(), "libOpenCL.so.1 was not found"),
        ("OPENCL_DYLIB_PATH", "libc.so.6".as_ref(), "is not a working loader"),
        ("OCL_ICD_VENDORS", here.as_os_str(), "no vendor's driver is registered"),
    ];
    let has_loader = !folder.ok(&["doctor"]).contains(machines[0].2);
    for (variable, value, cause) in machines {
        let run = |args: &[&str]| {
            let mut command = folder.command(args);
            command.env_remove("GPUBRIDGE_DEVICE").env_remove("OCL_ICD_FILENAMES");
            let output = command.env(variable, value).output().unwrap();
            (
                output.status.success(),
                String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
            )
        };
        let cause = if has_loader || variable != "OCL_ICD_VENDORS" { cause } else { machines[0].2 };
        assert_eq!(run(&["run", "x + 1", "x=1,2"]), (true, "[2 3]\n".into()));
        let (healthy, report) = run(&["doctor"]);
        assert!(healthy && report.contains(cause) && report.contains("install"), "{report}");
        let (ran, error) = run(&["run", "x + 1", "x=1,2", "--device", "opencl:0"]);
        assert!(!ran && error.contains(cause), "{error}");
    }
}

#[test]
fn topology_has_a_link_for_each_ordered_pair() {
    let folder = Folder::new();
    let topology = |options: &[&str]| {
        let mut command = folder.command(&[&["topology"], options].concat());
        let output = command.env("POCL_DEVICES", "pthread pthread").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let json: serde_json::Value = topology(&["--json"]).parse().unwrap();
    let (devices, links) = (json["devices"].as_array().unwrap(), json["links"].as_array().unwrap());
    assert!(devices.iter().any(|device| device["id"] == "cpu"));
    assert_eq!(links.len(), devices.len() * (devices.len() - 1));
    for link in links {
        assert!(link["bytes_per_second"].as_f64() > Some(0.0), "{link}");
        assert_eq!(link["direct"], link["why_not"].is_null());
        assert_eq!(link["kind"] == "host memory", link["from"] == "cpu" || link["to"] == "cpu");
    }
    assert_eq!(topology(&["--dot"]).matches("\" -> \"").count(), links.len());
    assert_eq!(topology(&[]).contains("from \\ to"), !links.is_empty());
    folder.refuses(&["topology", "--json", "--dot"], "--dot");
}
