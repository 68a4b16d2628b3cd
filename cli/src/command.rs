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
    #[command(allow_negative_numbers = true, args_override_self = true, after_help = crate::data::DIGITS_CREDIT)]
    Train(Box<Train>),
    /// Write a model's predictions for a file's rows to stdout as CSV, or its outputs to a NumPy file
    #[command(args_override_self = true)]
    Predict(Box<Predict>),
    /// Score a model on labelled data: loss, accuracy, precision, recall and the confusion matrix
    #[command(args_override_self = true)]
    Evaluate(Box<Evaluate>),
    /// Write a model as ONNX, or with its training settings as the file that firmware embeds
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
