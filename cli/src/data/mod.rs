//! Reads the user's data into training and test examples.

mod csv;
mod file;
mod idx;
mod labels;

use std::{fs, path::Path};

use anyhow::{Context, Result};
use tallygrad::train::Examples;

const DIGITS: &[u8] = include_bytes!("../../data/digits.csv");

pub const DIGITS_CREDIT: &str = "The digits are from \"Optical Recognition of Handwritten Digits\" by \
    E. Alpaydin and C. Kaynak (1998), UCI Machine Learning Repository, CC BY 4.0.";

pub struct Data {
    pub name: String,
    pub train: Examples<'static>,
    pub test: Examples<'static>,
    /// The name of each label.
    pub classes: Vec<String>,
    /// The height, width and channels of a row, if the file says.
    pub image: Option<[usize; 3]>,
}

/// What a model that has been trained before asks of the data.
pub struct Known<'a> {
    /// The seed that chooses a CSV file's held-out rows.
    pub split_seed: u64,
    /// The names of its outputs, or none.
    pub classes: &'a [String],
}

/// Reads a CSV file, a folder of IDX files or, with no path, the digits.
pub fn load(path: Option<&Path>, known: &Known) -> Result<Data> {
    match path {
        None => csv::read("digits (Alpaydin and Kaynak, CC BY 4.0)".into(), DIGITS, known),
        Some(folder) if folder.is_dir() => idx::read(folder, known.classes),
        Some(path) => {
            let name = path.display().to_string();
            file::open(path).and_then(|file| csv::read(name.clone(), file, known)).context(name)
        }
    }
}

/// Whether loading `data` reads `file`, whose links have been followed.
pub fn reads(data: &Path, file: &Path) -> bool {
    let sources = idx::files(data).map_or_else(|_| vec![data.to_owned()], Vec::from);
    sources.iter().any(|source| fs::canonicalize(source).is_ok_and(|source| source == file))
}
