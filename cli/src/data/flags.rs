//! The flags that say which data to read, and how.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, builder::BoolishValueParser};

use super::number::Mark;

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
    #[arg(long)]
    pub task: Option<Task>,
    /// Columns that hold categories, though they have numbers in them
    #[arg(long, value_name = "COLUMNS")]
    pub categorical: Vec<String>,
    #[command(flatten)]
    pub read: ReadFlags,
}

/// How to read one table.
#[derive(Args, Clone, Default)]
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
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<Mark>,
    /// Whether the first row names the columns [default: detected]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub header: Option<bool>,
    /// The lines above the table [default: detected]
    #[arg(long, value_name = "LINES")]
    pub skip: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Task {
    #[value(alias = "classify")]
    Classification,
    #[value(alias = "regress")]
    Regression,
}

impl DataFlags {
    /// Refuses the flags that could only be passed over for a folder of IDX files.
    pub(super) fn refuse_for_idx(&self) -> Result<()> {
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
