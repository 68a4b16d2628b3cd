//! NumPy's `.npz` and `.npy`. Arrays are found by their names and fitted to the model's inputs, and
//! their rows are then joined.

mod archive;
mod labels;
mod names;
mod reading;

use std::{io::Read, path::Path};

use tallygrad_core::Result;

pub use self::archive::Lent;
use self::{
    archive::Archive,
    names::Finder,
    reading::{Parts, Reading, inputs_of},
};
use crate::{
    file,
    input::Input,
    message::{about, ensure, named},
    npy::Dtype,
    range,
    schema::Schema,
    source::{Encoded, Options, Purpose, Source, Split},
    ties,
};

/// The arrays in a `.npz`, or the one in a `.npy`. Each is unpacked only when it is needed.
///
/// Booleans, integers of 8 to 64 bits and floats of 16 to 64 bits are read, in either byte order
/// and in C or Fortran order. Floats are narrowed to 32 bits, with a notice if a large offset then
/// hides their differences. A file has at most 4,096 arrays, and is held in memory while it is
/// read.
///
/// A name is matched in any letter case and without its punctuation. Arrays that get no role are
/// passed over, with a notice. In order of preference:
///
/// - The features of a model with one input are the array of that input's name; `x`; `data`,
///   `features`, `image(s)` or `input(s)`; the one array that is not the labels; or `arr_0`.
/// - The labels are [`Options::label`]; `y`; `label(s)` or `target(s)`; or `arr_1`.
/// - The part to train on has `train` before or after those names, as in `x_train` or
///   `train_images`. The part to test on and to predict for has `test`, or else `val`.
///
/// An integer label is its class, so 7 is output 7 even if 3 never occurs. If a trained model's
/// classes have names, it is an index among them, unless those names are all numbers. Text labels
/// are classes in sorted order. Several labels are `[rows, labels]` of 0 or 1. A regression's
/// labels are not standardised, so its loss is PyTorch's `MSELoss`.
///
/// A row fits an input if no element has to move. So `[32, 20]`, `[32, 20, 1]` and `[640]` fit
/// `[1, 32, 20]`, but `[20, 32]` is refused, with the `transpose` to apply. A flat input takes any
/// shape with as many elements, and so does a model that was trained on a table. A built-in model
/// that was trained on `uint8` refuses fractions, which would be pixels that someone has divided by
/// 255.
#[derive(Debug)]
pub struct Arrays {
    name: String,
    archive: Archive,
}

/// A whole array.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Array {
    /// What the file holds.
    pub dtype: Dtype,
    /// All its axes.
    pub shape: Vec<usize>,
    /// Its elements, in C order.
    pub values: Vec<f32>,
}

impl Arrays {
    /// Whether a file that starts with these bytes is one. The first 4,096 are enough.
    pub fn recognises(start: &[u8]) -> bool {
        Archive::recognises(start)
    }

    /// Reads a file, which may be gzipped.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        Self::from_reader(&name, about(&name, || file::open(path))?)
    }

    /// The same from a file's bytes. Messages call it `name`.
    pub fn from_reader(name: &str, file: impl Read) -> Result<Self> {
        let check = |start: &[u8]| {
            file::refuse_pickle(start)?;
            ensure!(Self::recognises(start), "it is not a NumPy file, .npz or .npy");
            Ok(())
        };
        Self::from_bytes(name, about(name, || file::read(file, check))?)
    }

    /// Some `arrays` that are in memory, each with its name.
    pub fn lent(name: &str, arrays: impl IntoIterator<Item = (String, Lent)>) -> Self {
        Self { name: name.into(), archive: Archive::lent(arrays) }
    }

    pub(crate) fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self> {
        Ok(Self { name: name.into(), archive: about(name, || Archive::new(bytes))? })
    }

    /// The schema that [`Source::split`] would infer, and the notices of what it guessed. Only the
    /// labels are unpacked.
    pub fn infer(&self, options: &Options) -> Result<(Schema, Vec<String>)> {
        about(&self.name, || {
            let mut reading = Reading::new(&self.archive, &options.inputs, options)?;
            Ok((reading.parts(None, &options.inputs)?.schema, named(&self.name, reading.notices)))
        })
    }

    /// The array for each of a model's `inputs`, found by name as for rows, but with any shape, and
    /// with any NaN or infinity that it has. An integer past 2^24 is still refused.
    pub fn whole(&self, inputs: &[&str]) -> Result<Vec<Array>> {
        about(&self.name, || {
            let options = Options::default();
            let chosen =
                Finder::new(&self.archive, inputs.into(), &options)?.choose(Purpose::Prediction)?;
            let read = |at| {
                self.archive.read(at, |array| {
                    let (shape, dtype) = (array.shape.clone(), array.dtype.unwrap_or(Dtype::F32));
                    Ok(Array { dtype, shape, values: array.numbers()?.into_floats()? })
                })
            };
            chosen.features.into_iter().map(read).collect()
        })
    }
}

impl Source for Arrays {
    fn split(&self, known: Option<&Schema>, options: &Options) -> Result<Split> {
        about(&self.name, || {
            let wanted = known.map_or_else(|| options.inputs.clone(), inputs_of);
            let mut reading = Reading::new(&self.archive, &wanted, options)?;
            let by = reading.tie_arrays(known)?;
            let Parts { mut schema, train, test } = reading.parts(known, &wanted)?;
            let ties = reading.ties(&train.0, &by)?;
            [schema.group, schema.time] =
                by.map(|all| all.into_iter().map(|at| self.archive.names[at].clone()).collect());
            let image = match train.0.features[..] {
                [only] => image(&self.archive.shape(only)?[1..]),
                _ => None,
            };
            let is_wide =
                self.archive.read(train.0.features[0], |it| Ok(it.dtype == Some(Dtype::F64)))?;
            let (all, checksum) = reading.examples(&train.0, &schema, Some(train.1))?;
            let mut of_parts = Vec::new();
            let [train, test] = match test {
                Some((test, labels)) => {
                    [ties.tie(all)?, reading.examples(&test, &schema, Some(labels))?.0]
                }
                None => {
                    let [train, test] = ties.hold_out(all, options)?;
                    of_parts = ties::notices(&train, &test, &schema);
                    [train, test]
                }
            };
            let scaling = options.fixed_scaling(known).unwrap_or_else(|| {
                let scaling = schema.scaling(train.standard_scaling());
                // The corners of small images are often constant.
                if known.is_none() && image.is_none() && !schema.has_bytes() {
                    of_parts.extend(range::of_new_arrays(&scaling, is_wide));
                }
                scaling
            });
            let checksum = ties.checksum(checksum);
            let (train, test) = (train.scaled(scaling.clone())?, test.scaled(scaling)?);
            let (name, notices) = (self.name.clone(), reading.into_notices(&self.name));
            Ok(Split { name, train, test, schema, image, checksum, notices, of_reading: 0 }
                .noting(of_parts))
        })
    }

    fn read(&self, schema: &Schema, purpose: Purpose, options: &Options) -> Result<Encoded> {
        about(&self.name, || {
            let wanted = inputs_of(schema);
            let mut reading = Reading::new(&self.archive, &wanted, options)?;
            let by = reading.tie_arrays(None)?;
            let chosen = reading.finder.choose(purpose)?;
            let ties = reading.ties(&chosen, &by)?;
            let (labels, kept) = match purpose {
                Purpose::Prediction => (None, reading.kept(&chosen)?),
                _ => (Some(reading.labels(&chosen, Some(schema.target.task()))?), Vec::new()),
            };
            let examples = ties.tie(reading.examples(&chosen, schema, labels)?.0)?;
            Ok(Encoded { examples, kept, notices: reading.into_notices(&self.name) })
        })
    }

    fn inputs(&self, options: &Options) -> Result<Vec<Input>> {
        about(&self.name, || {
            let reading = Reading::new(&self.archive, &options.inputs, options)?;
            reading.fit(&reading.finder.choose(Purpose::Prediction)?, &options.inputs)
        })
    }
}

/// The height, width and channels of a row that is plainly an image in that order.
fn image(row: &[usize]) -> Option<[usize; 3]> {
    match *row {
        [height, width] | [1, height, width] => Some([height, width, 1]),
        [height, width, channels @ 1..=4] => Some([height, width, channels]),
        _ => None,
    }
}
