//! The flags that say which data to read and how, and the data that they come to.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{
    Args, ValueEnum,
    builder::{
        BoolishValueParser, EnumValueParser, PossibleValue, PossibleValuesParser, TypedValueParser,
    },
};
use tallygrad::train::{Examples, Scaling};
use tallygrad_data::{Arrays, Csv, Mark, Options, Purpose, Schema, Source, Split, Task};

use crate::{
    call,
    output::note,
    units::{Scale, is_neutral},
};

const DIGITS: &str = include_str!("../data/digits.csv");

/// The path that stands for standard input.
pub const STDIN: &str = "-";

pub const DIGITS_CREDIT: &str = "The digits are from \"Optical Recognition of Handwritten Digits\" by \
    E. Alpaydin and C. Kaynak (1998), UCI Machine Learning Repository, CC BY 4.0.";

/// The data of a job.
#[derive(Args, Clone)]
#[command(next_help_heading = "Data")]
pub struct DataFlags {
    /// A CSV, TSV or .npz file, gzipped or not, or a folder of images or IDX files [default: the digits]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Data to test on, so that all of --data is trained on [default: a fifth of that, held out]
    ///
    /// It is read as for `predict`, but needs the label. It may lack some of the classes, but may
    /// not have new ones.
    #[arg(long, value_name = "PATH")]
    pub test: Option<PathBuf>,
    /// What the label is [default: guessed from the labels]
    ///
    /// In a table, these are classes: text, up to 20 whole numbers that repeat, more whole numbers
    /// that count from 0 or 1 and are all about as common, and up to 20 numbers of which two differ
    /// only in spelling, as 1.1 and 1.10 do. Other numbers are a regression. A table has one
    /// quantity, so use arrays for several.
    ///
    /// A table's regression trains on standardised labels, so its loss is 1 for a model that
    /// predicts the mean. The RMSE and the predictions are in the label's own units.
    ///
    /// binary is a classification of two classes by one logit. multi-label takes columns of 0 or 1,
    /// true or false, or yes or no. It also takes one column of tags, such as cat|dog, cat;dog or
    /// "cat, dog", in which an empty cell has none.
    #[arg(long)]
    task: Option<TaskName>,
    /// Columns that hold categories, though they have numbers in them
    #[arg(long, value_name = "COLUMNS")]
    pub categorical: Vec<String>,
    /// Keep the rows that have one value in these columns together, all trained on or all held out
    ///
    /// It takes an archive's arrays too. As near to the share is held out as whole groups allow. A
    /// group that has a class's last rows is passed over, and the split is refused if none can be
    /// spared. The model remembers this flag for continued training.
    #[arg(long, value_name = "COLUMNS")]
    group: Vec<String>,
    /// Hold out the latest rows, by the numbers or dates in these columns
    ///
    /// Equal times stay together, and date,time joins two columns. It takes an archive's arrays
    /// too. The model remembers this flag for continued training.
    ///
    /// A date is written as in 2024-03-31T14:05Z, 31.03.2024, 3/31/24 2:05 PM or 31 Mar 2024. It
    /// may have an offset, or a common zone such as CET (CST is America's, and IST India's). Dates
    /// such as 01/02/2024 are refused if their order depends on which is the month, and no other
    /// date shows that.
    #[arg(long, value_name = "COLUMNS")]
    time: Vec<String>,
    #[command(flatten)]
    pub read: ReadFlags,
}

/// What `--task` takes.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum TaskName {
    #[value(alias = "classify")]
    Classification,
    Binary,
    #[value(alias = "multilabel")]
    MultiLabel,
    #[value(alias = "regress")]
    Regression,
}

impl From<TaskName> for Task {
    fn from(name: TaskName) -> Self {
        match name {
            TaskName::Classification | TaskName::Binary => Self::Classification,
            TaskName::MultiLabel => Self::MultiLabel,
            TaskName::Regression => Self::Regression,
        }
    }
}

/// How to read one file or folder.
#[derive(Args, Clone)]
#[command(next_help_heading = "Data")]
pub struct ReadFlags {
    /// The column or array to predict, by name or by number from 1, or the columns of several labels [default: the last]
    #[arg(long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// Columns to leave out, by name or number, separated by commas
    #[arg(long, value_name = "COLUMNS")]
    pub ignore: Vec<String>,
    /// Cells that stand for no value, such as -9999, or temp=-9999 for one column [default: the usual ones]
    ///
    /// The usual ones are an empty cell, ?, NA, N/A, #N/A, `<NA>`, NaN and null. Among numbers they
    /// include None, a dash, a point, Excel's errors, inf and ovf. Markers such as -9999, 999.9,
    /// -32768, 65535, -127 and 1e20 count if the column's other numbers are far from them. A model
    /// remembers its markers. Any other number that lies far outside its column gets a notice, and
    /// stays.
    #[arg(long, value_name = "VALUES", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// Cells that are values, though they look missing, such as a class called NA
    #[arg(long, value_name = "VALUES", allow_hyphen_values = true)]
    not_missing: Vec<String>,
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
    ///
    /// With this, --delimiter, --decimal and --header all given, nothing is guessed, and every row
    /// is data.
    #[arg(long, value_name = "LINES")]
    pub skip: Option<usize>,
    /// The size to make images, such as 224 or 96x128, height first [default: the model's, or their own]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    resize: Option<[usize; 2]>,
    /// What to subtract from pixels of 0 to 1: a number, one for each channel, or imagenet [default: 0]
    ///
    /// With neither this nor --std, pixels run from 0 to 1. They stay from 0 to 255 for an input of
    /// integers, for a model that was trained on uint8 arrays, and before a scaling that is meant
    /// for such pixels. A model records how its images were prepared, and `predict` refuses flags
    /// that differ.
    #[arg(long, value_name = "NUMBERS", allow_hyphen_values = true, value_parser = channels([0.485, 0.456, 0.406]))]
    mean: Option<Channels>,
    /// What to divide them by then, likewise [default: 1]
    #[arg(long, value_name = "NUMBERS", value_parser = channels([0.229, 0.224, 0.225]))]
    std: Option<Channels>,
}

/// Under another name, so that it is the value of one flag, and not a list of flags.
type Channels = Vec<f32>;

/// The data of a job, opened, with how to read it.
pub struct Reader {
    pub source: Box<dyn Source>,
    pub options: Options,
    /// Whether it is the built-in digits, whose blank corners are no news.
    is_quiet: bool,
}

impl Reader {
    pub fn open(path: Option<&Path>, mut options: Options) -> Result<Self> {
        let source: Box<dyn Source> = match path.map(|path| (path, call::input(path))) {
            Some((path, Some(call::Input::Table(text)))) => {
                (options.delimiter, options.decimal) = (Some(b','), Some(Mark::Point));
                (options.header, options.skip) = (Some(true), Some(0));
                Box::new(Csv::new(&name(path), text.to_string())?)
            }
            Some((path, Some(call::Input::Arrays(arrays)))) => {
                Box::new(Arrays::lent(&name(path), arrays))
            }
            Some((path, _)) if path == STDIN => {
                tallygrad_data::open_pipe(&name(path), std::io::stdin())?
            }
            Some((path, _)) => tallygrad_data::open(path)?,
            None => Box::new(Csv::new("digits (Alpaydin and Kaynak, CC BY 4.0)", DIGITS.into())?),
        };
        Ok(Self { source, options, is_quiet: path.is_none() })
    }

    /// All the rows, unscaled. The notices go to stderr.
    fn rows(&self, schema: &Schema, purpose: Purpose) -> Result<Examples<'static>> {
        let rows = self.source.read(schema, purpose, &self.options)?;
        rows.notices.iter().filter(|it| self.tells(it)).for_each(note);
        Ok(rows.examples)
    }

    fn tells(&self, notice: &str) -> bool {
        !(self.is_quiet && notice.contains(" constant in "))
    }

    /// The rows to train and to test on, by a schema or else by one that is inferred.
    pub fn split(&self, schema: Option<&Schema>) -> Result<Split> {
        let mut split = self.source.split(schema, &self.options)?;
        split.notices.retain(|notice| self.tells(notice));
        Ok(split)
    }

    /// Says how the rows will be scaled: as is `asked`, or else as a model has `recorded`. That
    /// decides the units of an image's pixels, unless its `schema` has them.
    pub fn expect(
        &mut self,
        asked: Option<Scale>,
        recorded: Option<&Scaling<'static>>,
        schema: Option<&Schema>,
    ) {
        let has_pixels = schema.is_some_and(|it| it.image_scaling().is_some());
        self.options.scaling = match asked {
            Some(Scale::Divide(divisor)) => Some(Scaling::Divide(divisor)),
            // It is fitted to them as they are.
            Some(Scale::Standard) => Some(Scaling::Divide(1.0)),
            None => recorded.filter(|it| !has_pixels && !is_neutral(it)).cloned(),
        };
    }
}

impl DataFlags {
    pub fn task(&self) -> Option<Task> {
        self.task.map(Task::from)
    }

    /// Whether the model is to give one logit for two classes. To the reader, that is a classification.
    pub fn is_binary(&self) -> bool {
        self.task == Some(TaskName::Binary)
    }

    /// Opens `--data`, whose held-out rows `split_seed` chooses.
    pub fn open(&self, split_seed: u64) -> Result<Reader> {
        if self.data.as_deref().is_some_and(Path::is_dir) {
            self.refuse_for_folder()?;
        }
        let mut options = self.read.options();
        options.task = self.task();
        options.categorical = self.categorical.clone();
        (options.group, options.time) = (self.group.clone(), self.time.clone());
        options.split_seed = split_seed;
        // A program that calls this has made its own split.
        options.train_on_all = self.test.is_some() || call::caller().is_some();
        Reader::open(self.data.as_deref(), options)
    }

    /// Puts the rows of `--test` in place of the held-out ones.
    pub fn read_test(&self, split: &mut Split, reader: &Reader) -> Result<()> {
        if let Some(test) = &self.test {
            split.test = self.other(test, split, reader)?;
        }
        Ok(())
    }

    /// The labelled rows of other data, read and scaled as those of `split` were.
    pub fn other(&self, path: &Path, split: &Split, reader: &Reader) -> Result<Examples<'static>> {
        // A folder of IDX files has always given its training images here, and needs no others.
        let is_idx = |file: &PathBuf| {
            file.file_name().is_some_and(|it| it.to_string_lossy().contains("-ubyte"))
        };
        let is_idx = tallygrad_data::files(path).iter().any(is_idx);
        let purpose = if is_idx { Purpose::Training } else { Purpose::Testing };
        let (mut options, model) = (self.read.options(), reader.options.clone());
        (options.inputs, options.scaling) = (model.inputs, model.scaling);
        if has_ranges(Some(path), &split.schema, split.train.scaling()) {
            options.scaling = Some(split.train.scaling().clone());
        }
        let rows = Reader::open(Some(path), options)?.rows(&split.schema, purpose)?;
        Ok(rows.scaled(split.train.scaling().clone())?)
    }

    /// Refuses the flags that could only be passed over for a folder.
    fn refuse_for_folder(&self) -> Result<()> {
        let chooses = self.read.label.is_some() || !self.read.ignore.is_empty();
        for (given, flags) in [
            (self.task == Some(TaskName::Regression), "--task regression is"),
            (self.task == Some(TaskName::MultiLabel), "--task multi-label is"),
            (!self.categorical.is_empty(), "--categorical is"),
            (chooses && self.test.is_none(), "--label and --ignore are"),
        ] {
            ensure!(!given, "{flags} for tables, but --data is a folder of IDX files or images");
        }
        Ok(())
    }
}

impl ReadFlags {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.label = self.label.clone();
        options.ignore = self.ignore.clone();
        (options.missing, options.not_missing) = (self.missing.clone(), self.not_missing.clone());
        options.delimiter = self.delimiter;
        options.decimal = self.decimal;
        options.header = self.header;
        options.skip = self.skip;
        options.resize = self.resize;
        options.mean = self.mean.clone().unwrap_or_default();
        options.std = self.std.clone().unwrap_or_default();
        options
    }

    /// Every row that has a label, unscaled. Those that lie far from the `scaling` that they are to get
    /// have a notice.
    pub fn labelled(
        &self,
        path: Option<&Path>,
        schema: &Schema,
        scaling: Option<Scaling<'static>>,
    ) -> Result<Examples<'static>> {
        let mut options = self.options();
        options.scaling = scaling.filter(|it| has_ranges(path, schema, it));
        Reader::open(path, options)?.rows(schema, Purpose::Training)
    }

    /// Whether `--resize`, `--mean` or `--std` is given.
    pub fn is_for_images(&self) -> bool {
        self.resize.is_some() || self.normalises()
    }

    pub fn normalises(&self) -> bool {
        self.mean.is_some() || self.std.is_some()
    }
}

/// What messages call some data.
pub fn name(path: &Path) -> String {
    if path == STDIN { "standard input".into() } else { path.display().to_string() }
}

/// Whether the rows of a file can be compared with those that a `scaling` was fitted to.
fn has_ranges(path: Option<&Path>, schema: &Schema, scaling: &Scaling<'_>) -> bool {
    let are_images = path.is_some_and(Path::is_dir) || schema.image_scaling().is_some();
    !are_images && matches!(scaling, Scaling::PerFeature { .. })
}

/// Says what must be done to a row before an export is given it.
pub fn tell_offsets(schema: &Schema) {
    for (at, column) in schema.features().enumerate().filter(|(_, it)| it.kind.offset() != 0.0) {
        let name = column.name.clone().unwrap_or_else(|| format!("input {}", at + 1));
        note(format!(
            "the export takes {name} less {}, since a 32-bit float cannot hold it",
            column.kind.offset()
        ));
    }
}

/// Whether a model's features are those of the built-in digits.
pub fn is_of_digits(schema: &Schema) -> bool {
    let names = DIGITS.split(',').take(64).map(Some);
    schema.features().map(|it| it.name.as_deref()).eq(names)
}

pub fn task() -> impl TypedValueParser<Value = Task> {
    EnumValueParser::<TaskName>::new().map(Task::from)
}

fn decimal() -> impl TypedValueParser<Value = Mark> {
    let point = PossibleValue::new("point").aliases([".", "dot"]);
    PossibleValuesParser::new([point, PossibleValue::new("comma").alias(",")])
        .map(|name| if name == "comma" || name == "," { Mark::Comma } else { Mark::Point })
}

fn size(text: &str) -> Result<[usize; 2], &'static str> {
    let (height, width) = text.split_once(['x', 'X', ',']).unwrap_or((text, text));
    let side =
        |side: &str| side.trim().parse().ok().filter(|&side: &u16| side > 0).map(usize::from);
    let size = side(height).zip(side(width)).map(Into::into);
    size.ok_or("expected a side such as 224, or a height and a width such as 96x128")
}

fn channels(imagenet: [f32; 3]) -> impl Fn(&str) -> Result<Channels, &'static str> + Clone {
    move |text| {
        if text.eq_ignore_ascii_case("imagenet") {
            return Ok(imagenet.into());
        }
        let number = |text: &str| text.trim().parse().ok().filter(|it: &f32| it.is_finite());
        let numbers = text.trim_matches(['[', ']', '(', ')']).split(',').map(number);
        numbers.collect::<Option<_>>().ok_or("expected imagenet, or numbers separated by commas")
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
