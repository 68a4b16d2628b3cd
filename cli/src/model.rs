//! The model that `--model` names, fitted to the data.

use std::{fmt, path::PathBuf, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use tallygrad::{
    Shape, TensorType,
    train::{Model, ModelFile},
};

use crate::{data::Data, model_file};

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

impl Choice {
    /// The model, and its weights if it has any yet. A model that has been trained keeps its own
    /// scaling, which `data` is then given.
    pub fn load(&self, data: &mut Data) -> Result<(Model, Option<Vec<f32>>)> {
        let (features, classes) = (data.train.width(), data.classes.len());
        match self {
            Self::Mlp(hidden) => Ok((Model::mlp(features, hidden, classes)?, None)),
            Self::Cnn => {
                let side = features.isqrt();
                let image = data.image.or((side * side == features).then_some([side, side, 1]));
                let image =
                    image.with_context(|| format!("{features} features are not a square image"))?;
                ensure!(
                    image[0].min(image[1]) >= 4,
                    "the images are {} by {}, but must be at least 4 by 4",
                    image[0],
                    image[1]
                );
                Ok((Model::cnn(image, classes)?, None))
            }
            Self::File(path) => {
                let file = ModelFile::load(&model_file::read(path)?)?;
                check_fit(&file, data)?;
                if let Some(scaling) = file.scaling {
                    (data.train, data.test) = (
                        data.train.clone().scaled(scaling.clone())?,
                        data.test.clone().scaled(scaling)?,
                    );
                }
                // Classes that only the model knows come after the data's, and keep their names.
                data.classes.extend(file.classes.into_iter().skip(classes));
                Ok((file.model, Some(file.weights)))
            }
        }
    }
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
    let differ = (0..classes.len())
        .find(|&at| !file.classes.is_empty() && file.classes.get(at) != Some(&classes[at]));
    differ.map_or(Ok(()), |at| {
        let known = file.classes.get(at).map_or("missing", String::as_str);
        bail!("the model was trained on other classes: its class {at} is {known}, but the data's is {}", classes[at])
    })
}
