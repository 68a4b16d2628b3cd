//! Files as NumPy writes them, and what was read from them.
#![allow(dead_code, reason = "each test program uses some")]

use std::io::{Cursor, Write};

use tallygrad_core::{
    DType, Result, ViewMut,
    train::{Dataset, Examples, Rows},
};
use tallygrad_data::{Arrays, Input, Options};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

/// An array with any header.
pub fn raw(descr: &str, is_fortran: bool, shape: &[usize], data: &[u8]) -> Vec<u8> {
    let shape = String::from_iter(shape.iter().map(|dim| format!("{dim}, ")));
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

pub fn floats(shape: &[usize], values: &[f32]) -> Vec<u8> {
    raw("'<f4'", false, shape, &Vec::from_iter(values.iter().flat_map(|x| x.to_le_bytes())))
}

pub fn integers(shape: &[usize], values: &[i64]) -> Vec<u8> {
    raw("'<i8'", false, shape, &Vec::from_iter(values.iter().flat_map(|x| x.to_le_bytes())))
}

/// Floats that count from 0.
pub fn counting(shape: &[usize]) -> Vec<u8> {
    floats(shape, &count_to(shape.iter().product()))
}

pub fn count_to(end: usize) -> Vec<f32> {
    (0..end).map(|x| x as f32).collect()
}

pub fn zipped(options: SimpleFileOptions, arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        zip.start_file(format!("{name}.npy"), options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// As `numpy.savez` has them: stored, with zip64's sizes.
pub fn savez(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    zipped(
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true),
        arrays,
    )
}

pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Arrays {
    Arrays::from_reader("a", &savez(arrays)[..]).unwrap()
}

/// An input of floats, where 0 is a size that the data decides.
pub fn input(name: &str, shape: &[usize]) -> Input {
    Input::new(name, shape.iter().map(|&dim| (dim > 0).then_some(dim)).collect(), false)
}

/// The options for a model with these inputs, with no rows held out.
pub fn taking(inputs: &[Input]) -> Options {
    let mut options = Options::default();
    (options.inputs, options.train_on_all) = (inputs.into(), true);
    options
}

/// The features and the labels, as a model is given them.
pub fn gathered(examples: &Examples) -> [Vec<f32>; 2] {
    let rows = examples.rows();
    let mut words = [examples.width(), examples.outputs()].map(|each| vec![0.0; rows * each]);
    let [x, y] = [0, 1].map(|at| examples.column(at).unwrap());
    let [features, labels] = &mut words;
    let mut classes = vec![0; rows];
    let label_view = match y.dtype {
        DType::I32 => ViewMut::i32([rows], &mut classes),
        _ => ViewMut::f32([rows, y.shape.dim(1).unwrap()], labels),
    };
    let features = ViewMut::f32([rows, x.shape.dim(1).unwrap()], features);
    examples
        .gather(Rows::in_order(0..rows as u32), &mut [features.unwrap(), label_view.unwrap()])
        .unwrap();
    if y.dtype == DType::I32 {
        words[1] = classes.into_iter().map(|class| class as f32).collect();
    }
    words
}

/// Each row's features and then its label, in sorted order, since a split shuffles.
pub fn sorted_rows(examples: &Examples) -> Vec<Vec<f32>> {
    let [x, y] = gathered(examples);
    let rows = x.chunks(examples.width()).zip(y.chunks(examples.outputs()));
    let mut rows = Vec::from_iter(rows.map(|(x, y)| [x, y].concat()));
    rows.sort_by(|a, b| a.partial_cmp(b).unwrap());
    rows
}

#[track_caller]
pub fn refused<T>(result: Result<T>, cause: &str) {
    let message = result.err().unwrap_or_else(|| panic!("not refused: {cause}")).to_string();
    assert!(message.contains(cause), "{message}");
}

#[track_caller]
pub fn noticed(notices: &[String], wanted: &str) {
    assert!(notices.iter().any(|notice| notice.contains(wanted)), "{notices:?}");
}
