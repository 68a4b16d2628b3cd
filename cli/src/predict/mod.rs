//! `tallygrad predict`.

mod array;
mod runner;
mod table;
mod tally;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tallygrad::{
    Code,
    train::{Dataset, Scaling},
};
use tallygrad_data::{Encoded, Purpose, Signature, Task};
use tallygrad_onnx::Onnx;

use self::{runner::Runner, table::Table, tally::Tally};
use crate::{
    data::{self, ReadFlags, Reader},
    files::Destination,
    output::note,
    shapes::{self, DimFlags},
    stored::{self, Stored},
    units::{self, Scale},
};

#[derive(Args)]
pub struct Predict {
    /// An ONNX model, or a model file from `train --out`
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// A table with the columns that the model was trained on, NumPy arrays, or images
    #[arg(long, value_name = "PATH")]
    data: PathBuf,
    /// Columns to copy to the output, such as an id, separated by commas
    #[arg(long, value_name = "COLUMNS")]
    keep: Vec<String>,
    /// Add a column with each class's probability
    #[arg(long)]
    probabilities: bool,
    /// Write the model's first output as it is to this NumPy file, in place of the CSV
    #[arg(long, value_name = "FILE.npy")]
    outputs: Option<PathBuf>,
    /// Whether an ONNX model gives classes or quantities [default: as its outputs and the labels suggest]
    #[arg(long, value_parser = data::task())]
    task: Option<Task>,
    /// Divide the inputs by this number, or by none, in place of the model's own scaling
    #[arg(long, value_name = "HOW", value_parser = units::divisor)]
    scale: Option<f32>,
    #[command(flatten)]
    dims: DimFlags,
    #[command(flatten)]
    read: ReadFlags,
}

impl Predict {
    fn open(&self) -> Result<Reader> {
        let mut options = self.read.options();
        options.keep = self.keep.clone();
        Ok(Reader { source: tallygrad_data::open(&self.data)?, options })
    }

    fn destination(&self) -> Result<Option<Destination>> {
        let check = |path: &PathBuf| {
            let file = Destination::check(path, [&*self.data])?;
            ensure!(
                !file.is(&self.model),
                "cannot write {}: the model comes from it",
                path.display()
            );
            stored::protect(&self.model, &file).map(|()| file)
        };
        self.outputs.as_ref().map(check).transpose()
    }
}

pub fn run(args: &Predict) -> Result<()> {
    let (out, flag) = (args.destination()?, || stored::flag(&args.model));
    let scale = args.scale.map(Scale::Divide);
    let onnx = match Stored::read(&args.model)? {
        Stored::Onnx(onnx) => *onnx,
        // Its own program gives logits, whatever the graph ends in, and takes only one size.
        Stored::Own(mut file)
            if file.origin.is_some()
                && (out.is_some() || file.schema.is_none() || !args.dims.dim.is_empty()) =>
        {
            file.scaling.take_if(|_| args.scale.is_some());
            Onnx::export(&file).with_context(flag)?
        }
        Stored::Own(file) => {
            ensure!(args.dims.dim.is_empty(), "--dim is for ONNX models");
            let signature = Signature::of(&file).with_context(flag)?;
            let graph = file.origin.as_ref().and_then(|_| Onnx::export(&file).ok());
            match graph.filter(|onnx| shapes::can_resize(onnx, &signature.schema)) {
                Some(onnx) => onnx,
                None => {
                    let (runner, mut reader) = (Runner::own(*file, signature), args.open()?);
                    reader.expect(scale, Some(&runner.scaling), Some(&runner.schema));
                    return predict(args, &runner, &reader, out);
                }
            }
        }
    };
    let unscaled = onnx.unscaled().with_context(flag)?;
    let recorded = unscaled.about().scaling;
    let onnx = if scale.is_some() { unscaled } else { onnx };
    // What does not depend on the data is refused before that is read.
    let early = match onnx.predictor(&args.dims.options(&onnx, None)) {
        Ok(predictor) => Some(predictor),
        Err(error) if error.code() == Code::FailedPrecondition => {
            return array::at_once(args, &onnx, &error, out);
        }
        Err(error) if !args.dims.leave_open(&onnx) => return Err(error).with_context(flag),
        Err(_) => onnx.check().map(|()| None).with_context(flag)?,
    };
    let mut reader = args.open()?;
    reader.options.inputs = args.dims.inputs(&onnx);
    let (schema, is_recorded) = runner::schema(&onnx, &reader)?;
    reader.expect(scale, recorded.as_ref(), Some(&schema));
    let late = || onnx.predictor(&args.dims.options(&onnx, Some(&schema)));
    match early.map_or_else(late, Ok) {
        Ok(predictor) => {
            let mut runner = Runner::onnx(&onnx, predictor, schema);
            if !is_recorded {
                runner.choose_task(args.task, &reader)?;
            }
            predict(args, &runner, &reader, out)
        }
        Err(error) if error.code() == Code::FailedPrecondition => {
            array::at_once(args, &onnx, &error, out)
        }
        Err(error) => Err(error).with_context(flag),
    }
}

fn predict(
    args: &Predict,
    runner: &Runner,
    reader: &Reader,
    out: Option<Destination>,
) -> Result<()> {
    let schema = &runner.schema;
    let is_same = args.task.is_none_or(|task| task == schema.target.task());
    ensure!(is_same, "{}: it is for another --task", stored::flag(&args.model));
    ensure!(
        !args.probabilities || !schema.classes().is_empty(),
        "--probabilities needs a classifier"
    );
    let Encoded { examples, kept, notices, .. } =
        reader.source.read(schema, Purpose::Prediction, &reader.options)?;
    let examples = examples.scaled(args.scale.map_or(runner.scaling.clone(), Scaling::Divide))?;
    notices.iter().for_each(note);

    let has_table = out.is_none() || args.probabilities || !args.keep.is_empty();
    let mut table = has_table.then(|| Table::new(schema, &kept, args.probabilities));
    let mut array = out.as_ref().map(|_| runner.room(examples.rows())).transpose()?;
    let mut tally = Tally::new(schema, reader, &examples);
    let predicted = runner.each_row(&examples, |output| {
        let scores = runner.scores(output);
        tally.iter_mut().for_each(|tally| tally.add(&schema.target, &scores));
        array.iter_mut().for_each(|array| array.extend(&*runner.as_it_is(output)));
        match table.as_mut().map_or(Ok(()), |table| table.write(&scores, runner.is_one_each())) {
            // Whoever read the table has had enough, but the file is still wanted.
            Err(error) if array.is_some() && table::is_broken_pipe(&error) => table = None,
            written => written?,
        }
        Ok(())
    });
    if let (Ok(()), Some((out, array))) = (&predicted, out.zip(array)) {
        out.write(&array::encode(&runner.whole(array))?)?;
    }
    match predicted.and_then(|()| table.map_or(Ok(()), Table::finish)) {
        Err(error) if table::is_broken_pipe(&error) => return Ok(()),
        result => result?,
    }
    tally
        .iter()
        .for_each(|tally| note(format!("{}: {}", args.data.display(), tally.line(&schema.target))));
    Ok(())
}
