//! What follows `NAME=` on the command line: a number, a list, or the contents of a `.npy` file.
//! Each gives an error that can be shown, or a value that survives being written and read again.

#![cfg_attr(fuzzing, no_main)]
#![allow(dead_code, reason = "the command's modules have other users")]

// The command has no library, so its modules are compiled here again.
extern crate gpubridge_core as gpubridge;

#[path = "../../../gpubridge-cli/src/array.rs"]
mod array;
#[path = "../../../gpubridge-cli/src/bindings.rs"]
mod bindings;
mod entry;
#[path = "../../../gpubridge-cli/src/npy/mod.rs"]
mod npy;
#[path = "../../../gpubridge-cli/src/print.rs"]
mod print;

use std::io::Write;

use self::array::{Array, Layout, Order};
use self::bindings::Value;
#[cfg(not(fuzzing))]
use self::entry::main;

fn check(input: &[u8]) {
    // Text that is no list is taken for a file's name. Without a slash, it stays in this folder.
    let value = match str::from_utf8(input) {
        Ok(text) if !text.contains(['/', '\\']) => Value::read(text.as_ref()),
        _ => from_file(input),
    };
    match value {
        Ok(Value::Array(mut array)) => {
            let order = array.layout.order;
            let (in_rows, as_stored) =
                (elements(&mut array, Order::C), elements(&mut array, order));
            let rows = Layout { order: Order::C, ..array.layout.clone() };
            assert_eq!(printed(&rows, &in_rows), printed(&array.layout, &as_stored));

            let Ok(header) = npy::header_for(&array.layout) else { return };
            let Ok(Value::Array(mut again)) = from_file(&[header, as_stored].concat()) else {
                panic!("{:?} cannot be read again", array.layout)
            };
            assert_eq!((elements(&mut again, Order::C), again.layout), (in_rows, array.layout));
        }
        Ok(_) => {}
        Err(error) => {
            let message = format!("{error:#}");
            assert!(message.len() < 4000, "the message is too long to read: {message}");
            assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
        }
    }
}

fn from_file(contents: &[u8]) -> anyhow::Result<Value> {
    let mut file = tempfile::Builder::new().suffix(".npy").tempfile().expect("a temporary file");
    file.write_all(contents).expect("room for the input");
    Value::read(file.path().as_os_str())
}

fn elements(array: &mut Array, order: Order) -> Vec<u8> {
    let mut bytes = vec![0; array.layout.bytes()];
    array.read(order, 0, &mut bytes).expect("opening has checked the size");
    bytes
}

fn printed(layout: &Layout, bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    print::print(&mut text, layout, bytes).expect("a vector takes it all");
    text
}
