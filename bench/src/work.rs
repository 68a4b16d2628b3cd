//! The models and their rows, as `peers/models.py` has them.

use std::{
    env,
    fs::{self, File},
    io::Read,
    mem,
    path::Path,
};

use anyhow::{Context, Error, Result};
use flate2::read::GzDecoder;
use tallygrad::train::{Examples, Model, Optimizer, Scaling, Settings};
use tallygrad_onnx::{Onnx, Options};

/// The mlp's batch.
pub const BATCH: usize = 128;
pub const PIXELS: usize = 28 * 28;
/// Those of Fashion-MNIST that make full batches.
pub const ROWS: usize = 60_000 / BATCH * BATCH;
pub const SETTINGS: Settings = Settings::new(Optimizer::adam(1e-3)).batch(BATCH);

/// All that a run starts from.
#[derive(Clone)]
pub struct Work {
    pub model: Model,
    /// The first weights, unless they come from the seed.
    pub weights: Option<Vec<f32>>,
    pub examples: Examples<'static>,
    pub settings: Settings,
}

impl Work {
    /// `mlp`, `mlp-no-zeros`, or the path of a file that `peers/export.py` wrote.
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "mlp" => Self::mlp(ROWS, Scaling::Divide(255.0)),
            "mlp-no-zeros" => {
                let [shifts, divisors] = [127.5, 255.0].map(|value| vec![value; PIXELS].into());
                Self::mlp(ROWS, Scaling::PerFeature { shifts, divisors })
            }
            path => Self::imported(path.as_ref(), &[]),
        }
    }

    pub fn mlp(rows: usize, scaling: Scaling<'static>) -> Result<Self> {
        let (images, labels) = fashion_mnist(rows)?;
        let labels = Vec::from_iter(labels.into_iter().map(i32::from));
        Ok(Self {
            model: Model::mlp(PIXELS, &[128], 10)?,
            weights: None,
            examples: Examples::bytes(PIXELS, images, labels)?.scaled(scaling)?,
            settings: SETTINGS,
        })
    }

    /// It trains `only` those layers, or all if none is named.
    pub fn imported(path: &Path, only: &[String]) -> Result<Self> {
        let mut options = Options::default();
        options.only = only.into();
        let mut imported = Onnx::open(path)?.import(&options)?;
        Ok(Self {
            model: imported.model()?,
            weights: Some(mem::take(&mut imported.file.weights)),
            examples: rows_beside(path, usize::MAX)?,
            settings: Settings::new(Optimizer::adam(1e-5)),
        })
    }
}

/// At `most` so many of the rows that were exported with a model.
pub fn rows_beside(model: &Path, most: usize) -> Result<Examples<'static>> {
    let read = |extension| {
        let path = model.with_extension(extension);
        fs::read(&path).with_context(|| format!("could not read {}", path.display()))
    };
    let (features, labels) = (read("rows")?, read("labels")?);
    let (width, rows) = (features.len() / labels.len(), most.min(labels.len() / 4));
    let features = features.as_chunks().0[..rows * width].iter().map(|&it| f32::from_le_bytes(it));
    let labels = labels.as_chunks().0[..rows].iter().map(|&it| i32::from_le_bytes(it));
    Ok(Examples::floats(width, Vec::from_iter(features), Vec::from_iter(labels))?)
}

/// The first `rows` images and labels. No more of the files is read than they need.
pub fn fashion_mnist(rows: usize) -> Result<(Vec<u8>, Vec<u8>)> {
    let folder = env::var_os("FASHION_MNIST").context("FASHION_MNIST is not set")?;
    let read = |name: &str, header: usize, len: usize| {
        let (path, mut bytes) = (Path::new(&folder).join(name), vec![0; header + len]);
        File::open(&path)
            .and_then(|file| GzDecoder::new(file).read_exact(&mut bytes))
            .with_context(|| format!("could not read {}", path.display()))?;
        bytes.drain(..header);
        Ok::<_, Error>(bytes)
    };
    Ok((
        read("train-images-idx3-ubyte.gz", 16, rows * PIXELS)?,
        read("train-labels-idx1-ubyte.gz", 8, rows)?,
    ))
}
