use std::sync::LazyLock;

use crate::{Folder, header, npy};

/// Each record's kind, name, file and text. `fixtures.py` describes them.
fn fixtures() -> impl Iterator<Item = (&'static str, &'static str, Vec<u8>, &'static str)> {
    static ALL: LazyLock<String> = LazyLock::new(|| include_str!("fixtures.txt").replace('\r', ""));
    ALL.split("@ ").skip(1).map(|record| {
        let (title, rest) = record.split_once('\n').unwrap();
        let ((kind, name), (hex, text)) =
            (title.split_once(' ').unwrap(), rest.split_once('\n').unwrap());
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (kind, name, (0..hex.len()).step_by(2).map(byte).collect(), text)
    })
}

#[test]
fn numpys_files_are_read_printed_and_written_as_numpy_does() {
    let folder = Folder::new();
    assert!(fixtures().count() > 40);
    for (kind, name, file, text) in fixtures().filter(|(kind, ..)| *kind != "archive") {
        folder.write("x.npy", &file);
        if kind == "refused" {
            folder.refuses(&["run", "x", "x=x.npy"], text.trim());
            continue;
        }
        assert_eq!(folder.ok(&["run", "x", "x=x.npy"]), text, "{name}");
        if kind == "native" {
            assert_eq!(folder.ok(&["run", "x", "x=x.npy", "-o", "out.npy"]), "");
            assert_eq!(folder.read("out.npy"), file, "{name}");
        }
    }
}

#[test]
fn archives_bind_their_arrays_by_name() {
    let folder = Folder::new();
    let archives = Vec::from_iter(fixtures().filter(|(kind, ..)| *kind == "archive"));
    assert_eq!(archives.len(), 2);
    for (.., file, _) in archives {
        folder.write("d.npz", &file);
        folder.write("other", &file);
        assert_eq!(folder.ok(&["run", "x[1] * k", "d.npz"]), "[-10   0  10  20]\n");
        assert_eq!(
            folder.ok(&["run", "x[1] * k", "other", "k=d.npz:a:b"]),
            "[-0.5  0.   0.5  1. ]\n"
        );
        assert_eq!(folder.ok(&["op", "sum", "d.npz:x"]), "-12\n");
        folder.refuses(&["run", "X", "d.npz"], "did you mean `x`");
        folder.refuses(&["run", "x", "x=d.npz"], "it holds `x`, `k`, `a:b`");
        folder.refuses(&["run", "x", "x=d.npz:y"], "no array `y`");
        folder.refuses(&["run", "x", "d.npz", "other"], "`x` is in both");
        folder.refuses(&["run", "x", "absent.npz"], "cannot read `absent.npz`");

        // The directory's first entry is that of `x`. It has the checksum at 16, and the size at 24.
        let entry = file.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
        let mut damaged = file.clone();
        damaged[entry + 16] ^= 1;
        folder.write("d.npz", &damaged);
        folder.refuses(&["run", "x", "d.npz"], "its array `x`");
        folder.write("d.npz", &file[..entry]);
        folder.refuses(&["run", "x", "d.npz"], "damaged");
    }
}

#[test]
fn an_archive_cannot_unpack_past_the_limit() {
    let (.., mut file, _) = fixtures().find(|(_, name, ..)| *name == "savez_compressed").unwrap();
    // The directory's second entry, that of `k`, claims 4 GiB less two bytes, and `x` needs more than two.
    let entry = (0..file.len()).filter(|&at| file[at..].starts_with(b"PK\x01\x02")).nth(1).unwrap();
    file[entry + 24..][..4].copy_from_slice(&(u32::MAX - 1).to_le_bytes());
    let folder = Folder::new();
    folder.write("d.npz", &file);
    folder.refuses(&["run", "x * k", "d.npz"], "the limit is 4294967296");
}

#[test]
fn the_library_loads_and_saves_files() -> gpubridge::Result<()> {
    use gpubridge::npy::{load, save};
    let (folder, stream) = (Folder::new(), gpubridge::device("cpu")?.default_stream());
    let path = folder.0.path().join("x.npy");
    folder.write("x.npy", &npy(&header(">i2", "True", "(2, 2)"), &[0, 1, 0, 3, 0, 2, 0, 4]));
    let x = load::<i16>(&stream, &path)?;
    assert_eq!((x.shape(), stream.download(&x).wait()?), (&[2, 2][..], vec![1, 2, 3, 4]));
    assert!(load::<f32>(&stream, &path).unwrap_err().to_string().contains("x.npy"));
    save(&stream, &path, x.expr() * 2)?;
    assert_eq!(folder.ok(&["run", "x", "x=x.npy"]), "[[2 4]\n [6 8]]\n");
    folder.write("x.npy", &npy(&header("<i2", "False", "(1000000000000,)"), &[]));
    assert!(load::<i16>(&stream, &path).unwrap_err().to_string().contains("truncated"));
    Ok(())
}

#[test]
fn other_writers_headers_are_read() {
    let folder = Folder::new();
    for header in [
        "{\"shape\":(2,),\"descr\":\"u1\",\"fortran_order\":False}",
        "{u'descr': u'=u1', u'fortran_order': True, u'shape': (2L,), }  \r\n",
        " { 'descr' : 'uint8' ,\n 'fortran_order' : False , 'shape' : ( 2 , ) }\0\0",
    ] {
        folder.write("x", &npy(header, &[7, 9]));
        assert_eq!(folder.ok(&["run", "x", "x=x"]), "[7 9]\n");
    }
}

#[test]
fn damaged_and_lying_files_are_refused() {
    let folder = Folder::new();
    let with = |descr, fortran, shape: &str| npy(&header(descr, fortran, shape), &[0; 8]);
    for (file, cause) in [
        (vec![], "empty"),
        (b"1,2,3\n4,5,6\n".to_vec(), "not a .npy file"),
        (b"PK\x03\x04....".to_vec(), ".npz"),
        (b"\x93NUMPY\x09\x00".to_vec(), "version, 9.0"),
        (b"\x93NUMPY\x01\x00\xff\x00{".to_vec(), "ends within its header"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "claims 4294967295 bytes"),
        (with("<f4", "False", "(3,)"), "promises 12 bytes"),
        (with("<f4", "False", "(1000000000000,)"), "truncated"),
        (with("<f4", "False", "(4294967296, 4294967296)"), "too large"),
        (with("<f4", "False", "(0, 4294967296, 4294967296)"), "too large"),
        (with("<f4", "False", "(-1,)"), "damaged at character 52"),
        (with("<f4", "False", &format!("({})", "1,".repeat(65))), "64 axes"),
        (with("<f4", "False", &"(".repeat(60_000)), "damaged"),
        (with("<f4", "0", "(2,)"), "`True` or `False`"),
        (with("<i16", "False", "(2,)"), "'<i16'"),
        (with("", "False", "(2,)"), "unknown type"),
        (npy("{'descr': '<f4', 'shape': (2,)}", &[0; 8]), "lacks `fortran_order`"),
    ] {
        folder.write("x.npy", &file);
        folder.refuses(&["run", "x", "x=x.npy"], cause);
    }
}

#[test]
fn orders_can_be_mixed_in_arrays_longer_than_a_piece() {
    let (rows, cols) = (700u32, 1001);
    let file = |fortran, element: &dyn Fn(u32) -> u32| {
        let data: Vec<_> = (0..rows * cols).flat_map(|at| element(at).to_le_bytes()).collect();
        (npy(&header("<u4", fortran, &format!("({rows}, {cols})")), &data), data)
    };
    let folder = Folder::new();
    folder.write("c.npy", &file("False", &|at| at).0);
    folder.write("f.npy", &file("True", &|at| at % rows * cols + at / rows).0);
    // The output replaces an input.
    folder.ok(&["run", "2*f + c", "f=f.npy", "c=c.npy", "-o", "c.npy"]);
    assert!(folder.read("c.npy")[128..] == file("False", &|at| 3 * at).1);
}

#[test]
fn a_file_without_axes_is_a_typed_scalar() {
    let folder = Folder::new();
    folder.write("k.npy", &npy(&header(">i2", "False", "()"), &[1, 0]));
    assert_eq!(folder.ok(&["run", "uint8(x) + k", "x=1,2", "k=k.npy"]), "[257 258]\n");
}

#[test]
fn more_files_than_can_be_open_are_read() {
    let folder = Folder::new();
    folder.write("x.npy", &npy(&header("<i2", "False", "(2,)"), &[1, 0, 2, 0]));
    let names: Vec<_> = (0..1500).map(|i| format!("x{i}")).collect();
    let values: Vec<_> = names.iter().map(|name| format!("{name}=x.npy")).collect();
    let sum = names.join("+");
    let args: Vec<_> = ["run", &sum].into_iter().chain(values.iter().map(String::as_str)).collect();
    assert_eq!(folder.ok(&args), "[1500 3000]\n");
}

#[test]
fn a_failure_leaves_the_output_as_it_was() {
    let folder = Folder::new();
    folder.write("out.npy", b"precious");
    folder.refuses(&["run", "2 ** x", "x=1,-1", "-o", "out.npy"], "negative");
    assert_eq!(folder.read("out.npy"), b"precious");
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn links_and_pipes_are_followed() {
    use std::io::Write;
    use std::process::Stdio;

    let folder = Folder::new();
    folder.write("target.npy", b"old");
    std::os::unix::fs::symlink("target.npy", folder.0.path().join("link.npy")).unwrap();
    folder.ok(&["run", "x", "x=1,2", "-o", "link.npy"]);
    let file = folder.read("target.npy");

    let mut command = folder.command(&["run", "x", "x=/dev/stdin", "-o", "/dev/stdout"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&file).unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, file);
}
