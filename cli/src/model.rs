//! The model that `--model` names, fitted to the data.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use tallygrad::train::{Model, ModelFile};
use tallygrad_data::{Signature, Split};

use crate::{data::DataFlags, files};

/// A model as `--model` names it.
#[derive(Clone)]
pub enum Choice {
    Mlp(Vec<usize>),
    Cnn,
    File(PathBuf),
}

impl FromStr for Choice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const MOST_LAYERS: usize = 256;
        let widths = match text.strip_prefix("mlp:") {
            Some(widths) => widths,
            None if text == "cnn" => return Ok(Self::Cnn),
            None if PathBuf::from(text).exists() => return Ok(Self::File(text.into())),
            None => {
                return Err(
                    "there is no such file; expected a model file, cnn or mlp:WIDTH[,WIDTH...]"
                        .into(),
                );
            }
        };
        let width = |width: &str| {
            let parsed = width.trim().parse().ok().filter(|&width: &u32| width > 0);
            parsed
                .map(|width| width as usize)
                .ok_or(format!("'{width}' is not a layer width from 1 to {}", u32::MAX))
        };
        let hidden: Vec<_> = widths.split(',').map(width).collect::<Result<_, _>>()?;
        if hidden.len() > MOST_LAYERS {
            return Err(format!("a model has at most {MOST_LAYERS} hidden layers"));
        }
        Ok(Self::Mlp(hidden))
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mlp(hidden) => {
                write!(f, "mlp:{}", Vec::from_iter(hidden.iter().map(usize::to_string)).join(","))
            }
            Self::Cnn => f.write_str("cnn"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// A model with the data to train it on.
pub struct Fitted {
    pub model: Model,
    /// The weights to start from, if it has any yet.
    pub weights: Option<Vec<f32>>,
    pub data: Split,
    pub split_seed: u64,
}

impl Choice {
    /// A model that has been trained keeps its schema, its scaling and its held-out rows.
    pub fn fit(&self, flags: &DataFlags, seed: u64) -> Result<Fitted> {
        let flag = || format!("--model {self}");
        let built = |build: &dyn Fn(&Split) -> Result<Model>| {
            let data = flags.split(None, seed)?;
            let model = build(&data).with_context(flag)?;
            Ok(Fitted { model, weights: None, data, split_seed: seed })
        };
        match self {
            Self::Mlp(hidden) => built(&|data| mlp(data, hidden)),
            Self::Cnn => built(&cnn),
            Self::File(path) => {
                let (file, signature) = read(path)?;
                let is_same = |task| task == signature.schema.target.task();
                ensure!(flags.task.is_none_or(is_same), "{}: it is for another --task", flag());
                let split_seed = file.split_seed.unwrap_or(seed);
                let mut data = flags.split(Some(&signature), split_seed)?;
                signature.check(&data.schema).with_context(flag)?;
                if let Some(scaling) = file.scaling {
                    data.train = data.train.scaled(scaling.clone()).with_context(flag)?;
                    data.test = data.test.scaled(scaling)?;
                }
                Ok(Fitted { model: file.model, weights: Some(file.weights), data, split_seed })
            }
        }
    }
}

fn mlp(data: &Split, hidden: &[usize]) -> Result<Model> {
    Ok(match data.schema.classes().len() {
        0 => Model::mlp_regressor(data.train.width(), hidden)?,
        classes => Model::mlp(data.train.width(), hidden, classes)?,
    })
}

fn cnn(data: &Split) -> Result<Model> {
    let classes = data.schema.classes().len();
    ensure!(classes > 0, "it is a classifier, but the label is read as a quantity (see --task)");
    let (features, side) = (data.train.width(), data.train.width().isqrt());
    let image = data.image.or((side * side == features).then_some([side, side, 1]));
    let image @ [height, width, _] =
        image.with_context(|| format!("{features} features are not a square image"))?;
    ensure!(
        height.min(width) >= 4,
        "the images are {height} by {width}, but must be at least 4 by 4"
    );
    Ok(Model::cnn(image, classes)?)
}

/// The file that `--model` names, and what it asks of data.
pub fn read(path: &Path) -> Result<(ModelFile, Signature)> {
    let read = || {
        let file = ModelFile::load(&files::read(path)?)?;
        let signature = Signature::of(&file)?;
        anyhow::Ok((file, signature))
    };
    read().with_context(|| format!("--model {}", path.display()))
}
