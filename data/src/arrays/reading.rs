//! Fits the arrays that were found to a model's inputs, and joins their rows.

use tallygrad_core::{
    Result,
    train::{Examples, Scaling},
};

use super::{
    archive::Archive,
    labels::Found,
    names::{self, Chosen, Finder},
};
use crate::{
    input::Input,
    message::{about, bail, count, counted, ensure, listed, named, quote},
    npy::Dtype,
    range,
    rows::{self, Labels, Values},
    schema::{Schema, Task},
    source::{Kept, Options, Purpose},
    ties::{self, Groups, Ties},
    times::Times,
};

/// A schema's arrays, or else one with all its features.
pub fn inputs_of(schema: &Schema) -> Vec<Input> {
    let inputs = schema.inputs();
    if inputs.is_empty() {
        vec![Input::new("x", vec![Some(schema.width())], false)]
    } else {
        inputs
    }
}

/// The arrays to train on and any to test on, each with its labels.
pub struct Parts {
    pub schema: Schema,
    pub train: (Chosen, Found),
    pub test: Option<(Chosen, Found)>,
}

/// One reading of an archive, which keeps what to tell the user.
pub struct Reading<'a> {
    archive: &'a Archive,
    options: &'a Options,
    pub finder: Finder<'a>,
    /// The arrays that have had a role.
    used: Vec<usize>,
    pub notices: Vec<String>,
}

impl<'a> Reading<'a> {
    pub fn new(archive: &'a Archive, inputs: &'a [Input], options: &'a Options) -> Result<Self> {
        ensure!(options.categorical.is_empty(), "--categorical is for tables, not for arrays");
        options.check_for_numbers()?;
        let names = inputs.iter().map(|input| input.name.as_str());
        let names = if inputs.is_empty() { vec!["x"] } else { names.collect() };
        let finder = Finder::new(archive, names, options)?;
        let (used, notices) = (finder.ignored.clone(), Vec::from_iter(options.unused_for_images()));
        Ok(Self { archive, options, finder, used, notices })
    }

    /// The arrays of the groups and of the times, which then have no other role.
    pub fn tie_arrays(&mut self, known: Option<&Schema>) -> Result<[Vec<usize>; 2]> {
        let find = |flag: &str, names: &[String]| names::find_all(self.archive, flag, names);
        let by = ties::find(known, self.options, &mut self.notices, find)?;
        self.finder.ignored.extend(by.concat());
        self.used.extend(by.concat());
        Ok(by)
    }

    pub fn ties(&self, chosen: &Chosen, [groups, times]: &[Vec<usize>; 2]) -> Result<Ties> {
        let cells = |flag: &str, arrays: &[usize]| {
            arrays.iter().map(|&at| self.cells(flag, chosen, at)).collect::<Result<Vec<_>>>()
        };
        let (group_cells, time_cells) = (cells("--group", groups)?, cells("--time", times)?);
        let (mut groups, mut times) = (Groups::default(), Times::default());
        for row in 0..group_cells.first().map_or(0, Vec::len) {
            let added = groups.add(group_cells.iter().map(|cells| &*cells[row]));
            about(format_args!("--group: row {row} (from 0)"), || added)?;
        }
        for row in 0..time_cells.first().map_or(0, Vec::len) {
            let cell = Vec::from_iter(time_cells.iter().map(|cells| &*cells[row])).join(" ");
            about(format_args!("--time: row {row} (from 0)"), || times.add(&cell))?;
        }
        Ties::new(groups, times)
    }

    /// The text of an array that has one value for each row.
    fn cells(&self, flag: &str, chosen: &Chosen, at: usize) -> Result<Vec<String>> {
        let (rows, shape) = (self.rows(chosen, at)?, self.archive.shape(at)?);
        ensure!(
            shape.iter().product::<usize>() == rows,
            "{flag}: {} is {shape:?}, but must have one value for each row",
            quote(&self.archive.names[at])
        );
        self.archive.read(at, |array| array.texts())
    }

    /// The parts for a model with the `wanted` inputs, and its schema if that is not `known`.
    pub fn parts(&mut self, known: Option<&Schema>, wanted: &[Input]) -> Result<Parts> {
        let train = self.finder.choose(Purpose::Training)?;
        let inputs = self.fit(&train, wanted)?;
        let kept = self.options.labelled_by(known);
        let task = kept.map(|schema| schema.target.task()).or(self.options.task);
        let labels = self.labels(&train, task)?;
        let test = match self.test_part(&train)? {
            Some(test) => Some(self.labels(&test, Some(labels.task())).map(|it| (test, it))?),
            None => None,
        };
        let all = Vec::from_iter([&labels].into_iter().chain(test.iter().map(|it| &it.1)));
        let target = match kept {
            Some(schema) => schema.target.clone(),
            None => Found::target(&all, self.options, &mut self.notices)?,
        };
        let mut schema =
            known.cloned().map_or_else(|| Schema::of_inputs(&inputs, target.clone()), Ok)?;
        schema.target = target;
        let dtype = self.archive.read(train.features[0], |array| Ok(array.dtype))?;
        let schema = schema.trained_on(dtype == Some(Dtype::U8));
        Ok(Parts { schema, train: (train, labels), test })
    }

    /// The labelled part to test on that goes with the `train` one, unless another file has those rows.
    fn test_part(&self, train: &Chosen) -> Result<Option<Chosen>> {
        let parts = if self.options.train_on_all { &[] } else { train.part.tests() };
        let found = parts.iter().map(|&part| self.finder.part(part)).collect::<Result<Vec<_>>>()?;
        Ok(found.into_iter().flatten().find(|part| part.labels.is_some()))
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
    pub fn fit(&self, chosen: &Chosen, wanted: &[Input]) -> Result<Vec<Input>> {
        let fit = |(index, &at): (usize, &usize)| {
            self.rows(chosen, at)?;
            let (shape, dtype) = self.archive.read(at, |array| Ok((array.shape, array.dtype)))?;
            let Some(input) = wanted.get(index) else {
                let row = shape[1..].iter().copied().map(Some).collect();
                // Pixels that were divided by 255 are then refused by a model that learnt on bytes.
                return Ok(Input::new("x", row, dtype == Some(Dtype::U8)));
            };
            let name = self.archive.called(at);
            let is_open = |open: &Input| open.name == input.name && open.fit(&name, &shape).is_ok();
            match input.fit(&name, &shape) {
                Err(error) if self.options.inputs.iter().any(is_open) => bail!(
                    "{error}: an open size is fixed for a run, by its training data or --dim, so pad the arrays to that"
                ),
                fitted => fitted,
            }
        };
        chosen.features.iter().enumerate().map(fit).collect()
    }

    pub fn labels(&mut self, chosen: &Chosen, task: Option<Task>) -> Result<Found> {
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
    pub fn examples(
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
        if schema.image_scaling().is_some_and(|it| !matches!(it, Scaling::Divide(1.0))) {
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
        let examples = rows::examples(schema, features, labels)?;
        self.notices.extend(range::of_arrays(&examples, self.options.scaling.as_ref()));
        Ok((examples, checksum))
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

    pub fn kept(&mut self, chosen: &Chosen) -> Result<Vec<Kept>> {
        let mut kept = Vec::new();
        for at in names::find_all(self.archive, "--keep", &self.options.keep)? {
            let name = self.archive.names[at].clone();
            kept.push(Kept { name, cells: self.cells("--keep", chosen, at)? });
            self.used.push(at);
        }
        Ok(kept)
    }

    pub fn into_notices(mut self, name: &str) -> Vec<String> {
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
