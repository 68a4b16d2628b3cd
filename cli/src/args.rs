//! The command line.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use tallygrad::{
    Simd,
    train::{Optimizer, Settings},
};

use crate::model::Choice;

/// Trains small models on many threads, with the same result on any number of them.
#[derive(Parser)]
#[command(name = "tallygrad", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a classifier
    #[command(allow_negative_numbers = true, args_override_self = true, after_help = crate::data::DIGITS_CREDIT)]
    Train(Train),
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

#[derive(Args)]
pub struct Train {
    /// A CSV file with the label last, or a folder of IDX files; gzipped or not [default: the digits]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// mlp: with the width of each hidden layer, such as mlp:128,64; cnn; or a model file
    #[arg(long, default_value = "mlp:128")]
    pub model: Choice,
    /// How gradients change the weights
    #[arg(long, default_value = "adam")]
    optimizer: OptimizerName,
    /// The learning rate [default: 0.003 for adam and adamw, 0.1 for sgd]
    #[arg(long, value_name = "RATE", value_parser = positive)]
    lr: Option<f32>,
    /// The momentum of sgd [default: 0]
    #[arg(long, value_parser = fraction)]
    momentum: Option<f32>,
    /// The weight decay of adamw [default: 0.01]
    #[arg(long, value_name = "RATE", value_parser = positive)]
    weight_decay: Option<f32>,
    /// Scale each step's gradient down to at most this norm
    #[arg(long, value_name = "NORM", value_parser = positive)]
    clip: Option<f32>,
    /// Rows in each step, over all replicas
    #[arg(long, value_name = "ROWS", default_value_t = 64, value_parser = value_parser!(u32).range(1..))]
    batch: u32,
    /// Passes over the training data
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(1..))]
    pub epochs: u32,
    /// Parts that each batch is cut into, and so the most threads that can help; affects rounding
    #[arg(long, value_name = "N", default_value_t = Settings::DEFAULT_REPLICAS)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(Settings::MAX_REPLICAS)))]
    replicas: u32,
    /// Threads to train on; never changes the result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub threads: Option<u32>,
    /// The seed of the first weights, the shuffles and the held-out rows
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Fail if one step takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 300.0, value_parser = positive)]
    deadline: f32,
    /// The vector instructions to use; never changes the result [default: the widest]
    #[arg(long, value_name = "LEVEL", env = "TALLYGRAD_SIMD", value_parser = simd)]
    simd: Option<Simd>,
    /// Write the trained model to this safetensors file
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Print the summary as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OptimizerName {
    Adam,
    Adamw,
    Sgd,
}

impl Train {
    pub fn simd(&self) -> Simd {
        self.simd.unwrap_or_else(Simd::best)
    }

    pub fn settings(&self) -> Result<Settings> {
        ensure!(
            self.momentum.is_none() || self.optimizer == OptimizerName::Sgd,
            "--momentum needs --optimizer sgd"
        );
        ensure!(
            self.weight_decay.is_none() || self.optimizer == OptimizerName::Adamw,
            "--weight-decay needs --optimizer adamw"
        );
        let adam_rate = self.lr.unwrap_or(0.003);
        let optimizer = match self.optimizer {
            OptimizerName::Sgd => {
                Optimizer::sgd_with_momentum(self.lr.unwrap_or(0.1), self.momentum.unwrap_or(0.0))
            }
            OptimizerName::Adam => Optimizer::adam(adam_rate),
            OptimizerName::Adamw => Optimizer::adamw(adam_rate, self.weight_decay.unwrap_or(0.01)),
        };
        Ok(Settings::new(self.clip.map_or(optimizer, |norm| optimizer.clipped(norm)))
            .batch(self.batch as usize)
            .epochs(self.epochs)
            .replicas(self.replicas)
            .seed(self.seed)
            .deadline(Duration::try_from_secs_f32(self.deadline).unwrap_or(Duration::MAX))
            .simd(self.simd()))
    }
}

fn positive(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|&x: &f32| x.is_finite() && x > 0.0)
        .ok_or("expected a finite number above zero")
}

fn fraction(text: &str) -> Result<f32, &'static str> {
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
