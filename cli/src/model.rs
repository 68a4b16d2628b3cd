//! The model that `--model` names, fitted to the data.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use tallygrad::{
    Shape, TensorType,
    train::{Model, ModelFile},
};

use crate::{
    data::{self, Data, Known},
    model_file,
};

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
    pub data: Data,
    pub split_seed: u64,
}

impl Choice {
    /// A model that has been trained keeps its classes, its scaling and its held-out rows.
    pub fn fit(&self, data: Option<&Path>, seed: u64) -> Result<Fitted> {
        let flag = || format!("--model {self}");
        let built = |build: &dyn Fn(&Data) -> Result<Model>| {
            let data = data::load(data, &Known { split_seed: seed, classes: &[] })?;
            Ok(Fitted {
                model: build(&data).with_context(flag)?,
                weights: None,
                data,
                split_seed: seed,
            })
        };
        match self {
            Self::Mlp(hidden) => {
                built(&|data| Ok(Model::mlp(data.train.width(), hidden, data.classes.len())?))
            }
            Self::Cnn => built(&cnn),
            Self::File(path) => {
                let file = model_file::read(path)
                    .and_then(|bytes| Ok(ModelFile::load(&bytes)?))
                    .with_context(flag)?;
                let split_seed = file.split_seed.unwrap_or(seed);
                let mut data = data::load(data, &Known { split_seed, classes: &file.classes })?;
                check_fit(&file, &data).with_context(flag)?;
                if let Some(scaling) = file.scaling {
                    data.train = data.train.scaled(scaling.clone()).with_context(flag)?;
                    data.test = data.test.scaled(scaling)?;
                }
                Ok(Fitted { model: file.model, weights: Some(file.weights), data, split_seed })
            }
        }
    }
}

fn cnn(data: &Data) -> Result<Model> {
    let (features, side) = (data.train.width(), data.train.width().isqrt());
    let image = data.image.or((side * side == features).then_some([side, side, 1]));
    let image @ [height, width, _] =
        image.with_context(|| format!("{features} features are not a square image"))?;
    ensure!(
        height.min(width) >= 4,
        "the images are {height} by {width}, but must be at least 4 by 4"
    );
    Ok(Model::cnn(image, data.classes.len())?)
}

fn check_fit(file: &ModelFile, data: &Data) -> Result<()> {
    let (features, classes) = (data.train.width(), &data.classes);
    let (takes, gives) = (
        Vec::from_iter(file.model.training().arguments().skip(1)),
        Vec::from_iter(file.model.prediction().outputs()),
    );
    let columns = [TensorType::f32([Shape::ANY, features]), TensorType::i32([Shape::ANY])];
    ensure!(
        takes == columns,
        "the model takes {takes:?}, but the data's features and labels are {columns:?}"
    );
    let scores = |ty: &TensorType| {
        ty.shape.dim(1).filter(|&scores| *ty == TensorType::f32([Shape::ANY, scores]))
    };
    let is_classifier = file.model.prediction().arguments().count() == 2 && gives.len() == 1;
    ensure!(
        is_classifier && scores(&gives[0]) >= Some(classes.len()),
        "the model gives {gives:?}, not a score for each of {} classes",
        classes.len()
    );
    Ok(())
}
