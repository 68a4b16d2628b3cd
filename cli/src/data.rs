//! The flags that say which data to read and how, and the data that they come to.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{
    Args,
    builder::{BoolishValueParser, PossibleValue, PossibleValuesParser, TypedValueParser},
};
use tallygrad::train::Examples;
use tallygrad_data::{Csv, Mark, Options, Purpose, Schema, Source, Split, Task};

use crate::output::note;

const DIGITS: &str = include_str!("../data/digits.csv");

pub const DIGITS_CREDIT: &str = "The digits are from \"Optical Recognition of Handwritten Digits\" by \
    E. Alpaydin and C. Kaynak (1998), UCI Machine Learning Repository, CC BY 4.0.";

/// The data of a job.
#[derive(Args, Clone)]
#[command(next_help_heading = "Data")]
pub struct DataFlags {
    /// A CSV or TSV file, or a folder of IDX files; gzipped or not [default: the digits]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// A file to test on [default: a fifth of the data, held out]
    #[arg(long, value_name = "FILE")]
    pub test: Option<PathBuf>,
    /// Whether the label is a class or a quantity [default: guessed from the labels]
    #[arg(long, value_parser = task())]
    pub task: Option<Task>,
    /// Columns that hold categories, though they have numbers in them
    #[arg(long, value_name = "COLUMNS")]
    pub categorical: Vec<String>,
    #[command(flatten)]
    pub read: ReadFlags,
}

/// How to read one table.
#[derive(Args, Clone)]
#[command(next_help_heading = "Data")]
pub struct ReadFlags {
    /// The column to predict, by name or by number from 1 [default: the last]
    #[arg(long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// Columns to leave out, by name or number, separated by commas
    #[arg(long, value_name = "COLUMNS")]
    pub ignore: Vec<String>,
    /// What separates the cells: comma, semicolon, tab or one character [default: detected]
    #[arg(long, value_name = "MARK", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// The decimal mark [default: detected]
    #[arg(long, value_name = "MARK", value_parser = decimal())]
    pub decimal: Option<Mark>,
    /// Whether the first row names the columns [default: detected]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub header: Option<bool>,
    /// The lines above the table [default: detected]
    #[arg(long, value_name = "LINES")]
    pub skip: Option<usize>,
}

/// The data of a job, opened, with how to read it.
pub struct Reader {
    pub source: Box<dyn Source>,
    pub options: Options,
}

impl Reader {
    /// The rows to train and to test on, by a schema or else by one that is inferred.
    pub fn split(&self, schema: Option<&Schema>) -> Result<Split> {
        Ok(self.source.split(schema, &self.options)?)
    }
}

impl DataFlags {
    /// Opens `--data`, whose held-out rows `split_seed` chooses.
    pub fn open(&self, split_seed: u64) -> Result<Reader> {
        if self.data.as_deref().is_some_and(Path::is_dir) {
            self.refuse_for_idx()?;
        }
        let mut options = self.read.options();
        options.task = self.task;
        options.categorical = self.categorical.clone();
        options.split_seed = split_seed;
        options.train_on_all = self.test.is_some();
        Ok(Reader { source: open(self.data.as_deref())?, options })
    }

    /// Puts the rows of `--test` in place of the held-out ones.
    pub fn read_test(&self, split: &mut Split) -> Result<()> {
        if let Some(test) = &self.test {
            let rows = self.read.labelled(Some(test), &split.schema)?;
            split.test = rows.scaled(split.train.scaling().clone())?;
        }
        Ok(())
    }

    /// Refuses the flags that could only be passed over for a folder of IDX files.
    fn refuse_for_idx(&self) -> Result<()> {
        let chooses = self.read.label.is_some() || !self.read.ignore.is_empty();
        for (given, flags) in [
            (self.task == Some(Task::Regression), "--task regression is"),
            (!self.categorical.is_empty(), "--categorical is"),
            (chooses && self.test.is_none(), "--label and --ignore are"),
        ] {
            ensure!(!given, "{flags} for tables, but --data is a folder of IDX files");
        }
        Ok(())
    }
}

impl ReadFlags {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.label = self.label.clone();
        options.ignore = self.ignore.clone();
        options.delimiter = self.delimiter;
        options.decimal = self.decimal;
        options.header = self.header;
        options.skip = self.skip;
        options
    }

    /// Every row that has a label, unscaled.
    pub fn labelled(&self, path: Option<&Path>, schema: &Schema) -> Result<Examples<'static>> {
        let rows = open(path)?.read(schema, Purpose::Training, &self.options())?;
        rows.notices.iter().for_each(note);
        Ok(rows.examples)
    }
}

fn open(path: Option<&Path>) -> Result<Box<dyn Source>> {
    Ok(match path {
        Some(path) => tallygrad_data::open(path)?,
        None => Box::new(Csv::new("digits (Alpaydin and Kaynak, CC BY 4.0)", DIGITS.into())?),
    })
}

fn task() -> impl TypedValueParser<Value = Task> {
    let classification = PossibleValue::new("classification").alias("classify");
    PossibleValuesParser::new([classification, PossibleValue::new("regression").alias("regress")])
        .map(|name| if name.starts_with("class") { Task::Classification } else { Task::Regression })
}

fn decimal() -> impl TypedValueParser<Value = Mark> {
    let point = PossibleValue::new("point").aliases([".", "dot"]);
    PossibleValuesParser::new([point, PossibleValue::new("comma").alias(",")])
        .map(|name| if name == "comma" || name == "," { Mark::Comma } else { Mark::Point })
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"comma" => Ok(b','),
        b"semicolon" => Ok(b';'),
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[mark] if !b"\"\r\n".contains(&mark) => Ok(mark),
        _ => Err("expected comma, semicolon, tab, space or one ASCII character"),
    }
}
