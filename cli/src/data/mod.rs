//! Reads the user's data into examples, and says what it understood of them in a [`Schema`].

mod encode;
mod file;
mod flags;
mod header;
mod idx;
mod infer;
mod matching;
mod number;
mod schema;
mod sniff;
mod survey;
mod table;
mod text;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use tallygrad::{
    ViewMut,
    train::{Dataset, Examples, Rows, Scaling},
};

use self::{encode::Encoded, survey::Survey, table::Table};
pub use self::{
    flags::{DataFlags, ReadFlags, Task},
    number::is_plain_number,
    schema::{Kind, Schema, Target},
};
use crate::output::note;

const DIGITS: &str = include_str!("../../data/digits.csv");

pub const DIGITS_CREDIT: &str = "The digits are from \"Optical Recognition of Handwritten Digits\" by \
    E. Alpaydin and C. Kaynak (1998), UCI Machine Learning Repository, CC BY 4.0.";

/// One row in so many is held out for testing.
pub const HELD_OUT: usize = 5;

/// Rows to train on and rows to test on, both scaled by `train.scaling()`.
pub struct Data {
    pub name: String,
    pub train: Examples<'static>,
    pub test: Examples<'static>,
    pub schema: Schema,
    /// The height, width and channels of a row, if the file says.
    pub image: Option<[usize; 3]>,
    /// A checksum of the features and labels.
    pub checksum: u32,
}

/// What a model that exists already asks of the data.
#[derive(Default)]
pub struct Known {
    /// The seed that chooses a table's held-out rows.
    pub split_seed: u64,
    pub task: Option<Task>,
    pub schema: Option<Schema>,
}

/// Reads a table, a folder of IDX files or, with no path, the digits.
pub fn load(flags: &DataFlags, known: Known) -> Result<Data> {
    let path = flags.data.as_deref();
    let mut data = match path {
        Some(folder) if folder.is_dir() => {
            flags.refuse_for_idx()?;
            idx::read(folder, known.schema.as_ref())?
        }
        _ => with_table(path, &flags.read, known.schema.as_ref(), |table| {
            from_table(table, flags, &known)
        })?,
    };
    if let Some(test) = &flags.test {
        data.test = load_as(Some(test), &flags.read, &data.schema, data.train.scaling())?;
    }
    Ok(data)
}

/// Reads every row of a table (or of the digits, or a folder's training images) as a model with
/// this schema and scaling needs it. The rows need not have all the classes.
pub fn load_as(
    path: Option<&Path>,
    flags: &ReadFlags,
    schema: &Schema,
    scaling: &Scaling<'static>,
) -> Result<Examples<'static>> {
    let examples = match path {
        Some(folder) if folder.is_dir() => idx::read_training(folder, schema)?,
        _ => with_table(path, flags, Some(schema), |table| {
            let mut rows = encode_as(table, flags, schema, true)?;
            rows.impute(table, schema)?;
            rows.into_examples(schema)
        })?,
    };
    Ok(examples.scaled(scaling.clone())?)
}

/// Rows to predict for. Their labels mean nothing.
pub struct Unlabelled {
    pub examples: Examples<'static>,
    /// The name and the cells of each column that was to be kept.
    pub kept: Vec<(String, Vec<String>)>,
}

/// Like [`load_as`], but needs no label, skips no row, and gives a folder's test images.
pub fn load_unlabelled(
    path: &Path,
    flags: &ReadFlags,
    keep: &[String],
    (schema, scaling): (&Schema, &Scaling<'static>),
) -> Result<Unlabelled> {
    if path.is_dir() {
        ensure!(keep.is_empty(), "--keep is for tables, but {} is a folder", path.display());
        let examples = idx::read_test_images(path, schema)?.scaled(scaling.clone())?;
        return Ok(Unlabelled { examples, kept: Vec::new() });
    }
    with_table(Some(path), flags, Some(schema), |table| {
        let columns = table.find_all("--keep", keep)?;
        let mut kept = Vec::from_iter(columns.iter().map(|&at| (table.name(at), Vec::new())));
        let mut rows = encode_as(table, flags, schema, false)?;
        rows.impute(table, schema)?;
        if !kept.is_empty() {
            table.for_each(|row| {
                let cells = kept.iter_mut().zip(&columns);
                cells.for_each(|((_, cells), &at)| cells.push(row.cell(at).to_owned()));
                Ok(())
            })?;
        }
        Ok(Unlabelled { examples: rows.into_examples(schema)?.scaled(scaling.clone())?, kept })
    })
}

/// Whether loading `data` reads `file`, whose links have been followed.
pub fn reads(data: &Path, file: &Path) -> bool {
    let sources = idx::files(data).map_or_else(|_| vec![data.to_owned()], Vec::from);
    sources.iter().any(|source| fs::canonicalize(source).is_ok_and(|source| source == file))
}

/// Notices wait until the table has been read, so that a refusal is the only line.
fn with_table<R>(
    path: Option<&Path>,
    flags: &ReadFlags,
    schema: Option<&Schema>,
    read: impl FnOnce(&Table) -> Result<R>,
) -> Result<R> {
    let name = path.map_or("digits (Alpaydin and Kaynak, CC BY 4.0)".into(), |path| {
        path.display().to_string()
    });
    let all = || {
        let (text, notice) = path.map_or(Ok((DIGITS.into(), None)), text::read)?;
        let table = Table::new(name.clone(), text, flags, schema)?;
        notice.into_iter().for_each(|notice| table.notice(notice));
        let result = read(&table)?;
        table.into_notices().iter().for_each(|notice| note(format!("{name}: {notice}")));
        anyhow::Ok(result)
    };
    all().with_context(|| name.clone())
}

fn encode_as(table: &Table, flags: &ReadFlags, schema: &Schema, labelled: bool) -> Result<Encoded> {
    let places = matching::places(table, flags, schema, labelled)?;
    let survey = Survey::of(table, flags.decimal, schema.decimal)?;
    encode::encode(table, &survey, schema, &places)
}

fn from_table(table: &Table, flags: &DataFlags, known: &Known) -> Result<Data> {
    let (mut schema, mut rows) = match &known.schema {
        Some(schema) => (schema.clone(), encode_as(table, &flags.read, schema, true)?),
        None => {
            let survey = Survey::of(table, flags.read.decimal, None)?;
            let schema = infer::schema(table, &survey, flags, flags.task.or(known.task))?;
            let rows = encode::encode(table, &survey, &schema, &matching::in_order(&schema))?;
            (schema, rows)
        }
    };
    let count = rows.len();
    let held_out = if flags.test.is_some() { 0 } else { count / HELD_OUT };
    ensure!(
        held_out > 0 || flags.test.is_some(),
        "the file has {count} rows of data, but at least {HELD_OUT} are needed"
    );
    if known.schema.is_none() {
        rows.fit(&mut schema, &training_rows(count, held_out, known.split_seed)?);
    }
    rows.impute(table, &schema)?;
    let checksum = rows.checksum();
    let (train, test) = rows.into_examples(&schema)?.split(held_out, known.split_seed)?;
    let scaling = schema.scaling(train.standard_scaling());
    let (train, test) = (train.scaled(scaling.clone())?, test.scaled(scaling)?);
    Ok(Data { name: table.title.clone(), train, test, schema, image: None, checksum })
}

/// The rows that `Examples::split` leaves for training, in the file's order.
fn training_rows(count: usize, held_out: usize, seed: u64) -> Result<Vec<usize>> {
    let numbered = Examples::bytes(1, vec![0; count], Vec::from_iter(0..count as i32))?;
    let (train, len) = (numbered.split(held_out, seed)?.0, count - held_out);
    let (mut unused, mut rows) = (vec![0.0; len], vec![0; len]);
    let mut columns = [ViewMut::f32([len, 1], &mut unused)?, ViewMut::i32([len], &mut rows)?];
    train.gather(Rows::in_order(0..len as u32), &mut columns)?;
    rows.sort_unstable();
    Ok(rows.into_iter().map(|row| row as usize).collect())
}

/// A cell for a message, cut short if it is long.
fn quote(cell: &str) -> String {
    let shown: String = cell.chars().take(40).collect();
    format!("\"{shown}{}\"", if shown.len() < cell.len() { "..." } else { "" })
}
