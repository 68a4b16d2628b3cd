//! What every kind of data is asked, and what it answers.

use tallygrad_core::{Result, train::Examples};

use crate::schema::{Mark, Schema, Task};

/// One of a table's rows in so many is held out for testing.
pub const HELD_OUT: usize = 5;

/// Data that can become examples. Its errors and notices start with its name, and can quote it.
pub trait Source {
    /// Rows to train on and rows to test on, by a model's schema or else by one that is inferred.
    fn split(&self, schema: Option<&Schema>, options: &Options) -> Result<Split>;

    /// All the rows, unscaled, as a model with this schema needs them.
    fn read(&self, schema: &Schema, purpose: Purpose, options: &Options) -> Result<Encoded>;
}

/// What rows are read for.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Purpose {
    /// To train or to test: a row with no label is left out. A folder gives its training images.
    Training,
    /// No row needs a label, and the examples' labels mean nothing. A folder gives its test images.
    Prediction,
}

/// How to read a table. What is `None` is detected. A column is given by its name or by its number
/// from 1, and a message names an option as the command line does: `--label`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The column to predict.
    pub label: Option<String>,
    /// Whether it holds a class or a quantity.
    pub task: Option<Task>,
    /// Columns to leave out.
    pub ignore: Vec<String>,
    /// Columns that hold categories, though they have numbers in them.
    pub categorical: Vec<String>,
    /// Columns to copy to [`Encoded::kept`], in a prediction.
    pub keep: Vec<String>,
    /// What separates the cells.
    pub delimiter: Option<u8>,
    /// The decimal mark.
    pub decimal: Option<Mark>,
    /// Whether the first row names the columns.
    pub header: Option<bool>,
    /// The lines above the table.
    pub skip: Option<usize>,
    /// The seed that chooses the held-out rows.
    pub split_seed: u64,
    /// Whether to hold out no rows, as when another file has those to test on.
    pub train_on_all: bool,
}

/// Rows to train on and rows to test on.
#[derive(Debug)]
#[non_exhaustive]
pub struct Split {
    /// What messages call the data.
    pub name: String,
    /// The rows to train on, with the scaling that suits them.
    pub train: Examples<'static>,
    /// The others, with the same scaling.
    pub test: Examples<'static>,
    /// What was understood of the data.
    pub schema: Schema,
    /// The height, width and channels of a row, if the file says.
    pub image: Option<[usize; 3]>,
    /// A checksum of the features and labels.
    pub checksum: u32,
    /// What was skipped, guessed or filled in.
    pub notices: Vec<String>,
}

/// Rows that were read by a schema.
#[derive(Debug)]
#[non_exhaustive]
pub struct Encoded {
    /// Their features and labels, in the file's order.
    pub examples: Examples<'static>,
    /// The columns in [`Options::keep`].
    pub kept: Vec<Kept>,
    /// What was skipped, guessed or filled in.
    pub notices: Vec<String>,
}

/// A column as the file has it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Kept {
    /// Its name, or else its number.
    pub name: String,
    /// Its cell in each row.
    pub cells: Vec<String>,
}
