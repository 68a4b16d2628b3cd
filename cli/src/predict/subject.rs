//! The flags that name a trained model and some data, and the rows of outputs that they come to.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use tallygrad::{Code, Error, View, train::Scaling};
use tallygrad_data::{Batch, Purpose, Schema, Signature, Task};
use tallygrad_onnx::Onnx;

use super::runner::{self, Runner, keep_error};
use crate::{
    call,
    data::{self, ReadFlags, Reader},
    files::Destination,
    output::note,
    shapes::{self, DimFlags},
    stored::{self, Stored},
    summary::labels,
    units::{self, Scale},
};

#[derive(Args)]
pub struct Subject {
    /// An ONNX model, or a model file from `train --out`
    #[arg(long, value_name = "FILE")]
    pub model: PathBuf,
    /// A table with the columns that the model was trained on, NumPy arrays, or images [default: -, which is standard input]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Whether an ONNX model gives classes, labels or quantities [default: as its outputs and the labels suggest]
    ///
    /// A vector is taken for scores, unless the labels are as many numbers. One output is taken for
    /// a number, unless it comes from Sigmoid or the labels are 0 and 1.
    #[arg(long, value_parser = data::task())]
    task: Option<Task>,
    /// Divide the inputs by this number, or by none, in place of the model's own scaling
    #[arg(long, value_name = "HOW", value_parser = units::divisor)]
    pub scale: Option<f32>,
    #[command(flatten)]
    dims: DimFlags,
    #[command(flatten)]
    read: ReadFlags,
}

pub enum Opened {
    Rows(Box<Runner>, Box<Reader>),
    /// The model cannot be run by rows, for this reason.
    Whole(Box<Onnx>, Error),
}

/// One row's result.
pub struct Output<'a> {
    /// Its place in its batch.
    pub row: usize,
    /// As the model gives it.
    pub raw: &'a [f32],
    /// Logits, or a regression's numbers as it was trained on them.
    pub scores: &'a [f32],
    pub label: Option<View<'a>>,
}

impl Subject {
    /// Finds out before any work that a file could not be saved, or would replace the model or the data.
    pub fn destination(&self, path: &Path) -> Result<Destination> {
        let file = Destination::check(path, self.data.as_deref())?;
        ensure!(!file.is(&self.model), "cannot write {}: the model comes from it", path.display());
        stored::protect(&self.model, &file).map(|()| file)
    }

    pub fn path(&self) -> &Path {
        self.data.as_deref().unwrap_or(data::STDIN.as_ref())
    }

    /// What messages call the data.
    pub fn name(&self) -> String {
        data::name(self.path())
    }

    pub fn flag(&self) -> String {
        stored::flag(&self.model)
    }

    fn reader(&self) -> Result<Reader> {
        Reader::open(Some(self.path()), self.read.options())
    }

    /// With `wants_graph`, an imported model gives what its graph ends in.
    pub fn open(&self, wants_graph: bool) -> Result<Opened> {
        ensure!(
            self.data.is_some() || !io::stdin().is_terminal(),
            "--data is needed, unless the rows are piped in"
        );
        let opened = self.open_model(wants_graph)?;
        if let Opened::Rows(runner, _) = &opened {
            let is_same = self.task.is_none_or(|task| task == runner.schema.target.task());
            ensure!(is_same, "{}: it is for another --task", self.flag());
        }
        Ok(opened)
    }

    fn open_model(&self, wants_graph: bool) -> Result<Opened> {
        let (flag, has_dims) = (|| self.flag(), !self.dims.dim.is_empty());
        let mut file = match Stored::read(&self.model)? {
            Stored::Onnx(onnx) => return self.open_onnx(*onnx),
            Stored::Own(file) => *file,
        };
        // Its own program gives logits, whatever the graph ends in, and takes only one size.
        if file.origin.is_some() && (wants_graph || file.schema.is_none() || has_dims) {
            file.scaling.take_if(|_| self.scale.is_some());
            let onnx = Onnx::export(&file).with_context(flag)?;
            drop(file);
            return self.open_onnx(onnx);
        }
        ensure!(!has_dims, "--dim is for ONNX models");
        let signature = Signature::of(&file).with_context(flag)?;
        let outline = file.origin.as_ref().and_then(|_| Onnx::outline(&file).ok()?);
        if outline.is_some_and(|onnx| shapes::can_resize(&onnx, &signature.schema))
            && let Ok(onnx) = Onnx::export(&file)
        {
            drop(file);
            return self.open_onnx(onnx);
        }
        let (runner, mut reader) = (Runner::own(file, signature), self.reader()?);
        reader.expect(self.scale.map(Scale::Divide), Some(&runner.scaling), Some(&runner.schema));
        Ok(Opened::Rows(runner.into(), reader.into()))
    }

    fn open_onnx(&self, onnx: Onnx) -> Result<Opened> {
        let (flag, scale) = (|| self.flag(), self.scale.map(Scale::Divide));
        let unscaled = onnx.unscaled().with_context(flag)?;
        let recorded = unscaled.about().scaling;
        let onnx = if scale.is_some() { unscaled } else { onnx };
        let is_whole = |error: &Error| error.code() == Code::FailedPrecondition;
        // What does not depend on the data is refused before that is read.
        let early = match onnx.predictor(&self.dims.options(&onnx, None)) {
            Ok(predictor) => Some(predictor),
            Err(error) if is_whole(&error) => return Ok(Opened::Whole(onnx.into(), error)),
            Err(error) if !self.dims.leave_open(&onnx) => return Err(error).with_context(flag),
            Err(_) => onnx.check().map(|()| None).with_context(flag)?,
        };
        let mut reader = self.reader()?;
        reader.options.inputs = self.dims.inputs(&onnx);
        let (schema, is_recorded) = runner::schema(&onnx, &reader)?;
        reader.expect(scale, recorded.as_ref(), Some(&schema));
        let late = || onnx.predictor(&self.dims.options(&onnx, Some(&schema)));
        match early.map_or_else(late, Ok) {
            Ok(predictor) => {
                let mut runner = Runner::onnx(&onnx, predictor, schema);
                if !is_recorded {
                    runner.choose_task(self.task, &reader)?;
                }
                Ok(Opened::Rows(runner.into(), reader.into()))
            }
            Err(error) if is_whole(&error) => Ok(Opened::Whole(onnx.into(), error)),
            Err(error) => Err(error).with_context(flag),
        }
    }

    /// Passes each row's output to `each` as the data comes, with the batch that it is in. The
    /// notices go to stderr at the end.
    pub fn each_row(
        &self,
        runner: &Runner,
        reader: &Reader,
        purpose: Purpose,
        mut each: impl FnMut(&Batch, Output<'_>) -> Result<()>,
    ) -> Result<()> {
        let scaling = self.scale.map_or(runner.scaling.clone(), Scaling::Divide);
        let has_classes = runner.schema.target.task() == Task::Classification;
        let mut are_one_hot = runner.may_have_classes;
        let caller = call::caller();
        let mut run = |batch: Batch| {
            let rows = batch.examples.clone().scaled(scaling.clone())?;
            let labels = batch.is_labelled.as_ref().map(|_| labels(&rows)).transpose()?;
            let (mut row, len) = (0, rows.outputs());
            runner.each_row(&rows, |raw| {
                ensure!(
                    caller.as_ref().is_none_or(|it| it.interrupt.signal().is_none()),
                    "stopped"
                );
                let is_labelled = batch.is_labelled.as_ref().is_some_and(|all| all[row]);
                let numbers =
                    labels.as_ref().filter(|_| is_labelled).map(|it| &it[row * len..][..len]);
                are_one_hot &= numbers
                    .is_some_and(|numbers| numbers.iter().filter(|&&it| it != 0.0).eq([&1.0]));
                let class = [numbers.map_or(0, |numbers| numbers[0] as i32)];
                let label = numbers.map(|numbers| match has_classes {
                    true => View::i32([1], &class),
                    false => View::f32([1, len], numbers),
                });
                let (scores, label) = (&runner.scores(raw), label.transpose()?);
                each(&batch, Output { row, raw, scores, label })?;
                row += 1;
                Ok(())
            })
        };
        let mut passed = Ok(());
        let mut pass = |batch| keep_error(&mut passed, run(batch));
        let notices = reader.source.stream(&runner.schema, purpose, &reader.options, &mut pass);
        passed?;
        notices?.iter().for_each(note);
        if are_one_hot {
            note(
                "the labels are floats, so this is a regression, though they are one-hot rows; if they are classes, pass --task classification",
            );
        }
        Ok(())
    }

    /// Gives what `start` makes of the model's schema, once `add` has been given the scores and the
    /// label of each row that has one.
    pub fn score<T>(
        &self,
        start: impl FnOnce(&Schema) -> T,
        mut add: impl FnMut(&mut T, &[f32], &View<'_>) -> tallygrad::Result<()>,
    ) -> Result<T> {
        let (runner, reader) = match self.open(false)? {
            Opened::Rows(runner, reader) => (runner, reader),
            Opened::Whole(_, reason) => bail!("{}: {reason}", self.flag()),
        };
        let mut total = start(&runner.schema);
        self.each_row(&runner, &reader, Purpose::Testing, |_, Output { scores, label, .. }| {
            Ok(label.iter().try_for_each(|label| add(&mut total, scores, label))?)
        })?;
        Ok(total)
    }
}
