//! The command line.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, value_parser};
use tallygrad::Simd;

use crate::{checkpoints::CheckpointFlags, job::JobFlags, predict::Predict};

/// Trains small models on many threads, with the same result on any number of them.
#[derive(Parser)]
#[command(name = "tallygrad", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a model on a table or on images
    #[command(allow_negative_numbers = true, args_override_self = true, after_help = crate::data::DIGITS_CREDIT)]
    Train(Box<Train>),
    /// Write a model's predictions for a file's rows to stdout, as CSV
    #[command(args_override_self = true)]
    Predict(Predict),
    /// Write a model and its training settings as the file that firmware embeds
    #[command(allow_negative_numbers = true, args_override_self = true)]
    Export(Box<crate::export::ExportFlags>),
    /// Coordinate a run across machines, through an MQTT 5 broker
    #[command(allow_negative_numbers = true, args_override_self = true)]
    Serve(Box<crate::net::Serve>),
    /// Work for a run that `serve` coordinates
    #[command(args_override_self = true)]
    Join(Box<crate::net::Join>),
    /// Print a model or program file's parameters, operations and memory
    Inspect(Inspect),
}

#[derive(Args)]
pub struct Inspect {
    /// The file
    pub file: PathBuf,
    /// The rows on one device to give the memory for
    #[arg(long, value_name = "N", default_value_t = 32)]
    pub rows: u32,
}

/// A job, and how to run it on this machine.
#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    pub job: JobFlags,
    #[command(flatten, next_help_heading = "Running")]
    pub checkpoints: CheckpointFlags,
    /// Threads to train on; never changes the result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub threads: Option<u32>,
    /// Fail if one step takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 300.0, value_parser = positive)]
    deadline: f32,
    /// The vector instructions to use; never changes the result [default: the widest]
    #[arg(long, value_name = "LEVEL", env = "TALLYGRAD_SIMD", value_parser = simd)]
    simd: Option<Simd>,
    /// Write the trained model to this safetensors file
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Write each epoch's loss, and then the summary, to this file as JSON lines
    #[arg(long, value_name = "FILE")]
    pub metrics: Option<PathBuf>,
    /// Print the summary as one line of JSON
    #[arg(long)]
    pub json: bool,
}

impl Train {
    pub fn simd(&self) -> Simd {
        self.simd.unwrap_or_else(Simd::best)
    }

    pub fn deadline(&self) -> Duration {
        Duration::try_from_secs_f32(self.deadline).unwrap_or(Duration::MAX)
    }
}

pub fn positive(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|&x: &f32| x.is_finite() && x > 0.0)
        .ok_or("expected a finite number above zero")
}

pub fn fraction(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|x| (0.0..1.0).contains(x))
        .ok_or("expected a number that is at least 0 and below 1")
}

fn simd(name: &str) -> Result<Simd, String> {
    let available = || Simd::available().map(Simd::name).collect::<Vec<_>>().join(", ");
    name.parse().map_err(|_| format!("this CPU has {}", available()))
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
