//! The model that `--model` names, fitted to the data.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use tallygrad::train::{Model, ModelFile, Scaling};
use tallygrad_data::{Signature, Split};

use crate::{
    data::{DataFlags, Reader},
    files,
    output::note,
    units::{Scale, Units},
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
    /// The ONNX graph that it was imported from.
    pub origin: Option<Vec<u8>>,
    pub reader: Reader,
    /// As its reader scaled it.
    pub data: Split,
    /// The units that the weights need.
    pub units: Units,
    /// Why those, if that is not plain.
    pub why: Option<String>,
    /// Whether the model's file records its schema, and the scaling that it records.
    pub has_schema: bool,
    pub recorded: Option<Scaling<'static>>,
    /// What to tell the user, unless the job is refused.
    pub notices: Vec<String>,
}

impl Fitted {
    /// A model that has no weights yet.
    fn new(model: Model, reader: Reader, data: Split) -> Self {
        let (weights, origin, units, why, has_schema, recorded, notices) = Default::default();
        Self { model, weights, origin, reader, data, units, why, has_schema, recorded, notices }
    }

    /// The model of a file, which must fit the data.
    pub fn stored(name: &str, file: ModelFile, reader: Reader, data: Split) -> Result<Self> {
        let signature = Signature::of(&file)?;
        signature.check(&data.schema)?;
        let (units, why) = Units::of_model(&file, &signature, &data);
        Ok(Self {
            weights: Some(file.weights),
            origin: file.origin,
            units,
            why: why.map(|why| format!("{name}: {why}")),
            has_schema: file.schema.is_some(),
            recorded: file.scaling,
            ..Self::new(file.model, reader, data)
        })
    }

    /// The units of the run, with `--scale`.
    pub fn units_with(&self, scale: Option<Scale>) -> Units {
        let own = self.units.clone();
        match scale {
            Some(scale) => own.asked(scale, self.has_schema, &self.data),
            None => own,
        }
    }
}

impl Choice {
    /// A model that has been trained keeps its schema, its scaling and its held-out rows.
    pub fn fit(&self, flags: &DataFlags, seed: u64) -> Result<Fitted> {
        let flag = || format!("--model {self}");
        let built = |build: &dyn Fn(&Split) -> Result<Model>| {
            let reader = flags.open(seed)?;
            let data = reader.split(None)?;
            data.notices.iter().for_each(note);
            Ok(Fitted::new(build(&data).with_context(flag)?, reader, data))
        };
        match self {
            Self::Mlp(hidden) => built(&|data| mlp(data, hidden)),
            Self::Cnn => built(&cnn),
            Self::File(path) => {
                let (file, signature) = read(path)?;
                let task = signature.schema.target.task();
                ensure!(
                    flags.task.is_none_or(|it| it == task),
                    "{}: it is for another --task",
                    flag()
                );
                let mut reader = flags.open(file.split_seed.unwrap_or(seed))?;
                reader.options.task = Some(task);
                let data = reader.split(signature.is_fitted.then_some(&signature.schema))?;
                data.notices.iter().for_each(note);
                Fitted::stored(&self.to_string(), file, reader, data).with_context(flag)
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
