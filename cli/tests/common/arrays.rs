//! Writes and reads NumPy's files.

use std::io::Cursor;

use tallygrad_data::{
    Array, Arrays,
    npy::{Dtype, Writer},
};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::Folder;

impl Folder {
    pub fn write_npz(&self, name: &str, arrays: &[(&str, Dtype, &[usize], &[f32])]) {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        for &(name, dtype, shape, values) in arrays {
            archive.start_file(format!("{name}.npy"), SimpleFileOptions::default()).unwrap();
            let mut writer = Writer::new(&mut archive, dtype, shape).unwrap();
            writer.write(values).and_then(|()| writer.finish()).unwrap();
        }
        self.write(name, archive.finish().unwrap().into_inner());
    }

    /// Rows of this `shape`, where element `y` of each stands out.
    pub fn write_classes(&self, name: &str, shape: &[usize], classes: usize) {
        let (rows, width) = (shape[0], shape[1..].iter().product::<usize>());
        let element = |at: usize| {
            let noise = (at * 37 % 11) as f32 / 32.0;
            noise + if at % width == at / width % classes { 2.0 } else { 0.0 }
        };
        let x = Vec::from_iter((0..rows * width).map(element));
        let y = Vec::from_iter((0..rows).map(|row| (row % classes) as f32));
        self.write_npz(name, &[("x", Dtype::F32, shape, &x), ("y", Dtype::I64, &[rows], &y)]);
    }

    /// What `predict --outputs` writes.
    pub fn outputs(&self, args: &str) -> Array {
        assert!(self.predict(&format!("{args} --outputs outputs.npy")).is_empty());
        Arrays::open(&self.0.path().join("outputs.npy")).unwrap().whole(&["x"]).unwrap().remove(0)
    }
}
