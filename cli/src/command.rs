//! The subcommands.

use clap::{Parser, Subcommand};

use crate::{
    args::{Inspect, Train},
    evaluate::Evaluate,
    predict::Predict,
};

/// Trains small models on many threads, with the same result on any number of them.
#[derive(Parser)]
#[command(name = "tallygrad", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train or fine-tune a model on a table, arrays or images
    ///
    /// Notices and progress go to stderr, and the report to stdout. Each error is one line. Only
    /// the files that flags name are written, and no escape codes go to a pipe.
    ///
    /// Besides the scores, the summary of --json has `threads` and `simd`, which say what the run
    /// used. Its `weights_sha256` is of the parameters' little-endian f32 bytes, in name order. In
    /// `class_accuracy`, a class with no test rows is null.
    ///
    /// The forecast of the process's peak is `memory_bytes` plus `data_bytes`. The second is the
    /// rows and any --cache. The first varies a little between runs, but its part `trainer_bytes`
    /// depends on the job alone.
    #[command(allow_negative_numbers = true, args_override_self = true, after_help = crate::data::DIGITS_CREDIT)]
    Train(Box<Train>),
    /// Write a model's predictions for a file's rows to stdout as CSV, or its outputs to a NumPy file
    ///
    /// The column `prediction` has the class, the number, or the labels whose probability is above
    /// a half, with | between them. Several numbers are `prediction_0`, `prediction_1` and so on.
    /// `confidence` is the class's probability. Images have their name in `file`. If every row has
    /// a label that the model knows, the accuracy or the RMSE goes to stderr.
    ///
    /// Text that a spreadsheet would run as a formula gets an apostrophe before it, and control
    /// characters are escaped. A row of empty cells is answered too, and so is an empty line in a
    /// file of one column. Notices come at the end, and an error in a late row follows the answers
    /// to earlier ones.
    ///
    /// An ONNX model is run as it is, quantized or not. One that mixes its rows, or has no batch,
    /// needs --outputs, and runs a NumPy file's arrays as one batch.
    #[command(args_override_self = true)]
    Predict(Box<Predict>),
    /// Score a model on labelled data: loss, accuracy, precision, recall and the confusion matrix
    #[command(args_override_self = true)]
    Evaluate(Box<Evaluate>),
    /// Write a model as ONNX, or with its training settings as the file that firmware embeds
    ///
    /// Converting between ONNX and a model file needs no data. --init then gives the model another
    /// file's weights, with any adapters merged, and its scaling, columns and classes. A checkpoint
    /// has only weights, so pass its run's --data and flags if they changed those.
    #[command(allow_negative_numbers = true, args_override_self = true)]
    Export(Box<crate::export::ExportFlags>),
    /// Coordinate a run across machines, through an MQTT 5 broker
    #[command(allow_negative_numbers = true, args_override_self = true)]
    Serve(Box<crate::net::Serve>),
    /// Work for a run that `serve` coordinates
    #[command(args_override_self = true)]
    Join(Box<crate::net::Join>),
    /// Print an ONNX, model or program file's parameters, operations and memory
    Inspect(Inspect),
}

/// A usage error with its hints, but without the usage that follows them.
pub fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let wanted = lines.take_while(|line| {
        !line.starts_with("Usage:") && !line.starts_with("For more information")
    });
    wanted.collect::<Vec<_>>().join(" ").replace(" tip:", ";")
}
