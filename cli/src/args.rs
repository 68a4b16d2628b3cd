//! The flags of `train`, which `serve` takes too, and of `inspect`.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Args, value_parser};
use tallygrad::{Simd, train::ModelFile};

use crate::{
    checkpoints::CheckpointFlags,
    files::Destination,
    job::{JobFlags, Prepared},
    privacy::PrivacyFlags,
    saving,
    shapes::DimFlags,
    values::positive,
};

#[derive(Args)]
pub struct Inspect {
    /// The file
    pub file: PathBuf,
    /// The rows on one device to give the memory for
    #[arg(long, value_name = "N", default_value_t = 32)]
    pub rows: u32,
    #[command(flatten)]
    pub dims: DimFlags,
}

/// A job, and how to run it on this machine.
#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    pub job: JobFlags,
    /// FedProx: how strongly the weights are pulled towards those that the run or the round began with, such as 0.01
    #[arg(long, aliases = ["fedprox", "prox"], value_name = "MU", value_parser = positive, help_heading = "Training")]
    pub proximal: Option<f32>,
    #[command(flatten, next_help_heading = "Running")]
    pub checkpoints: CheckpointFlags,
    /// Threads to train on; never changes the result [default: one for each core]
    ///
    /// Those beyond --replicas share each replica's rows, if there is enough work for them.
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub threads: Option<u32>,
    /// The most memory for the frozen first layers' output, which spares running them in every epoch
    ///
    /// The cache never changes the result. It reaches as far as the first dropout or trained
    /// tensor, and 0 turns it off.
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    pub cache: u32,
    /// Fail if one step takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 300.0, value_parser = positive)]
    deadline: f32,
    /// The vector instructions to use; never changes the result [default: the widest]
    ///
    /// The levels are scalar, sse2, avx2, avx512 and neon.
    #[arg(long, value_name = "LEVEL", env = "TALLYGRAD_SIMD", value_parser = simd)]
    simd: Option<Simd>,
    /// Write the trained model to this file: as ONNX if it ends in .onnx, or else as safetensors
    ///
    /// It keeps the metadata that --model had. It may not replace a model's external data, nor an
    /// ONNX --model if there is a checkpoint.
    ///
    /// Its space is reserved before the first step. If the write fails all the same, the summary is
    /// still printed, the status is not 0, and the error says where the model is. That is
    /// NAME.rescued-*.EXT in the current, temporary or home folder, or NAME.EXT.*.new if only the
    /// rename failed. Weights that have outgrown an ONNX file's f16 go to a model file, with
    /// .safetensors added to the name.
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Write each epoch's loss, and then the summary, to this file as JSON lines
    #[arg(long, value_name = "FILE")]
    pub metrics: Option<PathBuf>,
    /// Draw the learning curves, and the test rows' confusion matrix, in this file
    ///
    /// It also has the rest of what `evaluate --plot` would draw of the test rows.
    #[arg(long, value_name = "FILE.svg", value_parser = crate::report::plot::path)]
    pub plot: Option<PathBuf>,
    /// Print the summary as one line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub privacy: PrivacyFlags,
}

impl Train {
    /// Applies these flags to a job, and reserves the space for the `model`, which is `--out`.
    pub fn reserve(&self, mut prepared: Prepared, model: Option<&Destination>) -> Result<Prepared> {
        prepared.settings = prepared.settings.lean_checkpoints(self.checkpoints.lean_checkpoints);
        if let Some((out, model)) = self.out.as_ref().zip(model) {
            model.reserve(prepared.saved_len(out)?)?;
        }
        Ok(prepared)
    }

    /// Writes the trained model to its `destination`, which is `--out`.
    pub fn save(&self, file: &ModelFile, destination: &Destination) -> Result<()> {
        let out = self.out.as_deref().unwrap_or(destination.path());
        saving::save(file, destination, out, |path| self.job.destination(path))
    }

    pub fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.map_or_else(cores, |threads| threads as usize)
    }

    pub fn simd(&self) -> Simd {
        self.simd.unwrap_or_else(Simd::best)
    }

    pub fn deadline(&self) -> Duration {
        Duration::try_from_secs_f32(self.deadline).unwrap_or(Duration::MAX)
    }
}

fn simd(name: &str) -> Result<Simd, String> {
    let available = || Simd::available().map(Simd::name).collect::<Vec<_>>().join(", ");
    name.parse().map_err(|_| format!("this CPU has {}", available()))
}
