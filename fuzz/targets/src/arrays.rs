//! NumPy's files. What can be trained on can be tested on, by the schema that the model would hold.

use std::io::{Cursor, Write};

use tallygrad::train::Dataset;
use tallygrad_data::{
    Arrays, Input, Options, Task,
    npy::{Dtype, Writer},
};
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    accepted,
    tables::{read_again, scratch, split},
};

/// An input is a letter that chooses the options, and then an archive, or else its arrays with this
/// between them. Those are zipped afresh, so that changes get past the archive's checksums.
const BETWEEN: u8 = b'/';

fn array(dtype: Dtype, shape: &[usize]) -> Vec<u8> {
    let values = Vec::from_iter((0..shape.iter().product()).map(|at: usize| (at % 3) as f32));
    let mut writer = Writer::new(Vec::new(), dtype, shape).expect("the shape is small");
    writer.write(&values).and_then(|()| writer.finish()).expect("a vector can be written")
}

fn zipped(arrays: &[u8]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in
        ["x.npy", "y.npy", "mask.npy"].iter().zip(arrays.split(|&it| it == BETWEEN))
    {
        zip.start_file(name, SimpleFileOptions::default()).expect("the name is new");
        zip.write_all(bytes).expect("a vector can be written");
    }
    zip.finish().expect("a vector can be written").into_inner()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let joined = |x, y, outputs| {
        let mask = array(Dtype::Bool, &[6, 2]);
        [array(x, &[6, 4, 5]), array(y, &[6, outputs]), mask].join(&BETWEEN)
    };
    let classes = joined(Dtype::F64, Dtype::I64, 1);
    let others =
        [zipped(&classes), joined(Dtype::U8, Dtype::F16, 3), joined(Dtype::I32, Dtype::U8, 1)];
    let files = [classes].into_iter().chain(others).zip(b"@@AB");
    files.map(|(file, &choice)| [vec![choice], file].concat()).collect()
}

pub fn run(bytes: &[u8]) -> bool {
    let Some((choice, bytes)) = bytes.split_first() else { return false };
    let file = if bytes.starts_with(b"PK") { bytes.into() } else { zipped(bytes) };
    accepted(Arrays::from_reader("arrays", &file[..]).and_then(|it| it.whole(&["x", "y"])));

    let (path, mut options) = (scratch("arrays", &file), Options::default());
    let x = Input::new("x", vec![Some(1), None, Some(5)], true);
    match choice % 8 {
        1 => options.inputs = vec![x],
        2 => options.inputs = vec![Input::new("mask", vec![None], false), x],
        3 => options.task = Some(Task::Classification),
        4 => options.task = Some(Task::Regression),
        5 => options.label = Some("mask".into()),
        _ => {}
    }
    let Some(data) = split(&path, &options) else { return false };
    let [_, labelled] = read_again(&path, &data, &options);
    assert!(labelled.expect("it can be tested on") >= data.train.rows());
    true
}
