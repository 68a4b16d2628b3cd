//! CSV and TSV. The text is laid out as a table, whose cells are surveyed. A schema is inferred from
//! the survey, or a known one is matched to the columns. It then encodes each row.

mod cell;
mod encode;
mod infer;
mod layout;
mod matching;
mod rows;
mod survey;
mod table;

pub(crate) use self::cell::folded;

use std::{borrow::Cow, io::Read};

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use tallygrad_core::{
    Result, ViewMut,
    train::{Dataset, Examples, Rows},
};

use self::{encode::Matrix, rows::line_at, survey::Survey, table::Table};
use crate::{
    file,
    input::{self, Input},
    message::{about, bail, counted, ensure, invalid, listed},
    schema::Schema,
    source::{Encoded, Kept, Options, Purpose, Source, Split},
};

/// The text of a table, with any delimiter.
#[derive(Debug)]
pub struct Csv {
    name: String,
    text: String,
    /// What the text was decoded from.
    encoding: &'static Encoding,
}

impl Csv {
    /// Messages call it `name`.
    pub fn new(name: &str, mut text: String) -> Result<Self> {
        // DOS programs end a file with Ctrl-Z.
        text.truncate(text.trim_end_matches('\x1a').len());
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        if let Some(at) = text.find('\0') {
            bail!(
                "{name}: line {} has a zero byte, so the file is damaged",
                line_at(text.as_bytes(), at)
            );
        }
        Ok(Self { name: name.into(), text, encoding: UTF_8 })
    }

    /// The same from a file's bytes, which may be gzipped, in any encoding that spreadsheets save.
    pub fn from_reader(name: &str, file: impl Read) -> Result<Self> {
        Self::from_bytes(name, about(name, || file::read(file, file::check_table))?)
    }

    pub(crate) fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let (text, encoding) = about(name, || decode(bytes))?;
        Ok(Self { encoding, ..Self::new(name, text)? })
    }

    fn table(&self, schema: Option<&Schema>, options: &Options) -> Result<Table<'_>> {
        let table = layout::find(&self.text, schema, options)?;
        if self.encoding == WINDOWS_1252 {
            table.notice("it is not UTF-8, so it is read as Windows-1252".into());
        }
        options.unused_for_images().into_iter().for_each(|notice| table.notice(notice));
        Ok(table)
    }
}

impl Source for Csv {
    fn split(&self, known: Option<&Schema>, options: &Options) -> Result<Split> {
        about(&self.name, || {
            // Arrays that no table has filled have no columns to keep under a new head.
            let has_columns = |it: &&Schema| it.table.is_some() || it.inputs().is_empty();
            let kept = options.labelled_by(known).or(known.filter(has_columns));
            let columns = kept.map(Schema::for_table);
            let table = self.table(columns.as_ref(), options)?;
            let (mut columns, mut matrix) = match columns {
                Some(mut columns) => {
                    if options.new_classes {
                        let survey = Survey::of(&table, options.decimal, columns.decimal)?;
                        columns = infer::relabelled(&table, &survey, &columns, options)?;
                    }
                    let matrix = apply(&table, &columns, Purpose::Training, options)?;
                    (columns, matrix)
                }
                None => {
                    let survey = Survey::of(&table, options.decimal, None)?;
                    let schema = infer::schema(&table, &survey, options)?;
                    let places = Vec::from_iter((0..table.width).map(Some));
                    let matrix = Matrix::encode(&table, &survey, &schema, &places)?;
                    (schema, matrix)
                }
            };
            let (rows, seed) = (matrix.rows(), options.split_seed);
            let held_out = options.held_out(rows)?;
            if options.labelled_by(known).is_none() {
                let rows = training_rows(rows, held_out, seed)?;
                if kept.is_none() {
                    matrix.fit(&mut columns, &rows);
                }
                // A model that was built for a table has its labels standardised.
                if known.map_or_else(|| options.inputs.clone(), Schema::inputs).is_empty() {
                    matrix.standardise(&mut columns.target, &rows);
                }
            }
            matrix.impute(&table, &columns)?;
            let schema = match known {
                Some(schema) if !options.new_classes => schema.clone(),
                Some(schema) if schema.inputs().is_empty() => columns,
                Some(old) => {
                    let mut schema = filling(&old.inputs(), columns)?;
                    schema.pixels.clone_from(&old.pixels);
                    schema
                }
                None if options.inputs.is_empty() => columns,
                None => filling(&options.inputs, columns)?,
            };
            let checksum = matrix.checksum();
            let (train, test) =
                matrix.into_examples(&schema, Purpose::Training)?.split(held_out, seed)?;
            let standard = || schema.scaling(train.standard_scaling());
            let scaling = options.fixed_scaling(known).unwrap_or_else(standard);
            let (train, test) = (train.scaled(scaling.clone())?, test.scaled(scaling)?);
            let (name, notices) = (self.name.clone(), table.into_notices(&self.name));
            Ok(Split { name, train, test, schema, image: None, checksum, notices })
        })
    }

    fn read(&self, schema: &Schema, purpose: Purpose, options: &Options) -> Result<Encoded> {
        about(&self.name, || {
            let columns = schema.for_table();
            let table = self.table(Some(&columns), options)?;
            let keep = if purpose == Purpose::Prediction { &options.keep[..] } else { &[] };
            let keep = table.find_all("--keep", keep)?;
            let mut matrix = apply(&table, &columns, purpose, options)?;
            matrix.impute(&table, &columns)?;
            let (examples, kept) = (matrix.into_examples(schema, purpose)?, copy(&table, &keep)?);
            Ok(Encoded { examples, kept, notices: table.into_notices(&self.name) })
        })
    }
}

/// The text, by its byte-order mark, or else by whether its first letter beyond ASCII is UTF-8.
///
/// A statistical detector would not do. Its guess depends on the rows, and a model's names must be
/// read alike from every file.
fn decode(bytes: Vec<u8>) -> Result<(String, &'static Encoding)> {
    let valid = Encoding::utf8_valid_up_to(&bytes);
    let unmarked =
        if valid < bytes.len() && bytes[..valid].is_ascii() { WINDOWS_1252 } else { UTF_8 };
    let (text, encoding, is_damaged) = unmarked.decode(&bytes);
    ensure!(
        !is_damaged,
        "line {} is not {}, though other lines are; save the file again in one encoding",
        line_at(text.as_bytes(), text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0)),
        encoding.name()
    );
    let text = match text {
        Cow::Owned(text) => text,
        // The bytes are the text already, and may be too many to copy.
        Cow::Borrowed(_) => String::from_utf8(bytes).map_err(invalid)?,
    };
    Ok((text, encoding))
}

/// The schema in which a table's features, in their order, fill a model's `inputs`.
fn filling(inputs: &[Input], table: Schema) -> Result<Schema> {
    let width = table.width();
    let Some(inputs) = input::filled(inputs, width) else {
        bail!(
            "the table has {}, but the model takes {}; see --label, --ignore and --dim",
            counted(width, "feature"),
            listed(inputs.iter().map(Input::to_string))
        )
    };
    let mut schema = Schema::of_inputs(&inputs, table.target)?;
    (schema.table, schema.decimal) = (Some(table.columns), table.decimal);
    Ok(schema)
}

fn apply(table: &Table, schema: &Schema, purpose: Purpose, options: &Options) -> Result<Matrix> {
    let places = matching::places(table, schema, purpose, options)?;
    let survey = Survey::of(table, options.decimal, schema.decimal)?;
    Matrix::encode(table, &survey, schema, &places)
}

fn copy(table: &Table, columns: &[usize]) -> Result<Vec<Kept>> {
    let empty = |&at: &usize| Kept { name: table.name_or_number(at), cells: Vec::new() };
    let mut kept = Vec::from_iter(columns.iter().map(empty));
    if !kept.is_empty() {
        table.for_each(|row| {
            for (kept, &at) in kept.iter_mut().zip(columns) {
                kept.cells.push(row.cell(at).to_owned());
            }
            Ok(())
        })?;
    }
    Ok(kept)
}

/// The rows that `Examples::split` leaves for training, in the file's order.
fn training_rows(count: usize, held_out: usize, seed: u64) -> Result<Vec<usize>> {
    let numbered = Examples::bytes(1, vec![0; count], Vec::from_iter(0..count as i32))?;
    let (train, _) = numbered.split(held_out, seed)?;
    let len = train.rows();
    let (mut unused, mut rows) = (vec![0.0; len], vec![0; len]);
    let mut columns = [ViewMut::f32([len, 1], &mut unused)?, ViewMut::i32([len], &mut rows)?];
    train.gather(Rows::in_order(0..len as u32), &mut columns)?;
    rows.sort_unstable();
    Ok(rows.into_iter().map(|row| row as usize).collect())
}
