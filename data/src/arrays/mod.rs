//! NumPy's `.npz` and `.npy`. Arrays are found by their names and fitted to the model's inputs, and
//! their rows are then joined.

mod archive;
mod labels;
mod names;

use std::{io::Read, path::Path};

use tallygrad_core::{Result, train::Examples};

use self::{
    archive::Archive,
    labels::Found,
    names::{Chosen, Finder, Part},
};
use crate::{
    file,
    input::Input,
    message::{about, bail, count, counted, ensure, listed, named, quote},
    npy::Dtype,
    rows::{self, Labels, Values},
    schema::{Schema, Task},
    source::{Encoded, Kept, Options, Purpose, Source, Split},
};

/// The arrays in a `.npz`, or the one in a `.npy`. Each is unpacked only when it is needed.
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

    pub(crate) fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self> {
        Ok(Self { name: name.into(), archive: about(name, || Archive::new(bytes))? })
    }

    /// The array for each of a model's `inputs`, found by name as for rows, but with any shape, and
    /// with any NaN or infinity that it has. An integer past 2^24 is still refused.
    pub fn whole(&self, inputs: &[&str]) -> Result<Vec<Array>> {
        about(&self.name, || {
            let options = Options::default();
            let chosen =
                Finder::new(&self.archive, inputs.into(), &options)?.choose(&Part::TO_TEST)?;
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
            let train = reading.finder.choose(&Part::TO_TRAIN)?;
            let test = reading.test_part(&train)?;
            let inputs = reading.fit(&train, &wanted)?;

            let task = known.map(|schema| schema.target.task()).or(options.task);
            let labels = reading.labels(&train, task)?;
            let test_labels = test.as_ref().map(|test| reading.labels(test, Some(labels.task())));
            let test_labels = test_labels.transpose()?;
            let schema = match known {
                Some(schema) => schema.clone(),
                None => {
                    let parts = Vec::from_iter([&labels].into_iter().chain(&test_labels));
                    Schema::of_inputs(
                        &inputs,
                        Found::target(&parts, options, &mut reading.notices)?,
                    )?
                }
            };
            let image = image(&self.archive.shape(train.features[0])?[1..]);
            let (all, checksum) = reading.examples(&train, &schema, Some(labels))?;
            let [train, test] = match test {
                Some(test) => [all, reading.examples(&test, &schema, test_labels)?.0],
                None => options.hold_out(&all)?,
            };
            let standard = || schema.scaling(train.standard_scaling());
            let scaling = options.fixed_scaling(known).unwrap_or_else(standard);
            let (train, test) = (train.scaled(scaling.clone())?, test.scaled(scaling)?);
            let (name, notices) = (self.name.clone(), reading.into_notices(&self.name));
            let image = image.filter(|_| inputs.len() == 1);
            Ok(Split { name, train, test, schema, image, checksum, notices })
        })
    }

    fn read(&self, schema: &Schema, purpose: Purpose, options: &Options) -> Result<Encoded> {
        about(&self.name, || {
            let wanted = inputs_of(schema);
            let mut reading = Reading::new(&self.archive, &wanted, options)?;
            let parts = if purpose == Purpose::Training { Part::TO_TRAIN } else { Part::TO_TEST };
            let chosen = reading.finder.choose(&parts)?;
            let (labels, kept) = match purpose {
                Purpose::Prediction => (None, reading.kept(&chosen)?),
                _ => (Some(reading.labels(&chosen, Some(schema.target.task()))?), Vec::new()),
            };
            let (examples, _) = reading.examples(&chosen, schema, labels)?;
            Ok(Encoded { examples, kept, notices: reading.into_notices(&self.name) })
        })
    }

    fn inputs(&self, options: &Options) -> Result<Vec<Input>> {
        about(&self.name, || {
            let reading = Reading::new(&self.archive, &options.inputs, options)?;
            reading.fit(&reading.finder.choose(&Part::TO_TEST)?, &options.inputs)
        })
    }
}

/// A schema's arrays, or else one with all its features.
fn inputs_of(schema: &Schema) -> Vec<Input> {
    let inputs = schema.inputs();
    if inputs.is_empty() {
        vec![Input::new("x", vec![Some(schema.width())], false)]
    } else {
        inputs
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

/// One reading of an archive, which keeps what to tell the user.
struct Reading<'a> {
    archive: &'a Archive,
    options: &'a Options,
    finder: Finder<'a>,
    /// The arrays that have had a role.
    used: Vec<usize>,
    notices: Vec<String>,
}

impl<'a> Reading<'a> {
    fn new(archive: &'a Archive, inputs: &'a [Input], options: &'a Options) -> Result<Self> {
        ensure!(options.categorical.is_empty(), "--categorical is for tables, not for arrays");
        let names = inputs.iter().map(|input| input.name.as_str());
        let names = if inputs.is_empty() { vec!["x"] } else { names.collect() };
        let finder = Finder::new(archive, names, options)?;
        let (used, notices) = (finder.ignored.clone(), Vec::from_iter(options.unused_for_images()));
        Ok(Self { archive, options, finder, used, notices })
    }

    /// The labelled part to test on that goes with the `train` one, unless another file has those rows.
    fn test_part(&self, train: &Chosen) -> Result<Option<Chosen>> {
        if self.options.train_on_all || !matches!(train.part, Part::Whole | Part::Train) {
            return Ok(None);
        }
        let parts = [self.finder.part(Part::Test)?, self.finder.part(Part::Validation)?];
        Ok(parts.into_iter().flatten().find(|part| part.labels.is_some()))
    }

    /// The rows of the first input. Fails unless there are some, and the array `at` has as many.
    fn rows(&self, chosen: &Chosen, at: usize) -> Result<usize> {
        let [first, other] = [chosen.features[0], at].map(|at| {
            let (name, shape) = (self.archive.called(at), self.archive.shape(at)?);
            ensure!(!shape.is_empty(), "{name} is one value, not rows");
            ensure!(!shape.contains(&0), "{name} is empty: its shape is {shape:?}");
            Ok((name, shape[0]))
        });
        let ((first, rows), (other, others)) = (first?, other?);
        ensure!(
            rows == others,
            "{first} has {}, but {other} has {}; the first axis of each must count the same rows",
            counted(rows, "row"),
            count(others)
        );
        Ok(rows)
    }

    /// The `wanted` inputs with these arrays' sizes. If none is wanted, the one array is the input.
    fn fit(&self, chosen: &Chosen, wanted: &[Input]) -> Result<Vec<Input>> {
        let fit = |(index, &at): (usize, &usize)| {
            self.rows(chosen, at)?;
            let (shape, dtype) = self.archive.read(at, |array| Ok((array.shape, array.dtype)))?;
            let Some(input) = wanted.get(index) else {
                let row = shape[1..].iter().copied().map(Some).collect();
                // Pixels that were divided by 255 are then refused by a model that learnt on bytes.
                return Ok(Input::new("x", row, dtype == Some(Dtype::U8)));
            };
            input.fit(&self.archive.called(at), &shape)
        };
        chosen.features.iter().enumerate().map(fit).collect()
    }

    fn labels(&mut self, chosen: &Chosen, task: Option<Task>) -> Result<Found> {
        let Some(at) = chosen.labels else {
            let listing = self.archive.listing();
            match &self.options.label {
                Some(name) => bail!("--label: there is no array {}; {listing}", quote(name)),
                None => bail!(
                    "the labels must be in an array \"y\", or one that --label names, but {listing}"
                ),
            }
        };
        self.rows(chosen, at)?;
        let mut notice = None;
        let found = self.archive.read(at, |array| Found::read(array, task, &mut notice))?;
        self.notices.extend(notice.map(|notice| format!("{} {notice}", self.archive.called(at))));
        Ok(found)
    }

    /// The unscaled examples of a part, and their checksum.
    fn examples(
        &mut self,
        chosen: &Chosen,
        schema: &Schema,
        labels: Option<Found>,
    ) -> Result<(Examples<'static>, u32)> {
        self.fit(chosen, &inputs_of(schema))?;
        let rows = self.rows(chosen, chosen.features[0])?;
        let labels = match labels.zip(chosen.labels) {
            Some((found, at)) => about(self.archive.called(at), || found.encode(&schema.target))?,
            None => Labels::none(rows, &schema.target)?,
        };
        let features = self.features(&chosen.features, rows, schema.width())?;
        if schema.pixels.is_some() {
            self.notices.push(
                match features {
                    Values::Bytes(_) => {
                        "its bytes are read as pixels, and normalised as the model's images were"
                    }
                    Values::Floats(_) => {
                        "its numbers are read as normalised already, unlike an image file's"
                    }
                }
                .into(),
            );
        }
        self.used.extend(chosen.features.iter().chain(&chosen.labels));
        let checksum = rows::checksum(&features, &labels);
        Ok((rows::examples(schema, features, labels)?, checksum))
    }

    /// Rows of `width` features, each made of that row of every array.
    fn features(&self, arrays: &[usize], rows: usize, width: usize) -> Result<Values> {
        let read = |at| self.archive.read(at, |array| array.finite_numbers());
        if let [at] = *arrays {
            return read(at);
        }
        let (mut joined, mut start) = (rows::room(rows.saturating_mul(width))?, 0);
        joined.resize(rows * width, 0.0);
        for &at in arrays {
            let values = read(at)?;
            let len = values.len() / rows;
            for (row, values) in joined.chunks_mut(width).zip(values.into_floats()?.chunks(len)) {
                row[start..start + len].copy_from_slice(values);
            }
            start += len;
        }
        Ok(Values::Floats(joined))
    }

    fn kept(&mut self, chosen: &Chosen) -> Result<Vec<Kept>> {
        let mut kept = Vec::new();
        for at in names::find_all(self.archive, "--keep", &self.options.keep)? {
            let (rows, shape) = (self.rows(chosen, at)?, self.archive.shape(at)?);
            let name = self.archive.names[at].clone();
            ensure!(
                shape.iter().product::<usize>() == rows,
                "--keep: {} is {shape:?}, but must have one value for each row",
                quote(&name)
            );
            kept.push(Kept { name, cells: self.archive.read(at, |array| array.texts())? });
            self.used.push(at);
        }
        Ok(kept)
    }

    fn into_notices(mut self, name: &str) -> Vec<String> {
        let names = self.archive.names.iter().enumerate();
        let unused = Vec::from_iter(names.filter(|(at, _)| !self.used.contains(at)));
        if !unused.is_empty() {
            let unused = listed(unused.into_iter().map(|(_, name)| quote(name)));
            self.notices.push(format!("passed over {unused}"));
        }
        self.notices.dedup();
        named(name, self.notices)
    }
}
