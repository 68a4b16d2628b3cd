//! The model that `--model` names, fitted to the data.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, bail, ensure};
use tallygrad::{
    Shape, TensorType,
    train::{Model, ModelFile},
};

use crate::{
    data::{self, Data, DataFlags, Known, Schema, Target, Task},
    files,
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
    /// A model that has been trained keeps its schema, its scaling and its held-out rows.
    pub fn fit(&self, flags: &DataFlags, seed: u64) -> Result<Fitted> {
        let flag = || format!("--model {self}");
        let built = |build: &dyn Fn(&Data) -> Result<Model>| {
            let data = data::load(flags, Known { split_seed: seed, ..Known::default() })?;
            Ok(Fitted {
                model: build(&data).with_context(flag)?,
                weights: None,
                data,
                split_seed: seed,
            })
        };
        match self {
            Self::Mlp(hidden) => built(&|data| {
                Ok(match data.schema.classes().len() {
                    0 => Model::mlp_regressor(data.train.width(), hidden)?,
                    classes => Model::mlp(data.train.width(), hidden, classes)?,
                })
            }),
            Self::Cnn => built(&cnn),
            Self::File(path) => {
                let stored = Stored::read(path)?;
                ensure!(
                    flags.task.is_none_or(|task| task == stored.task),
                    "{}: it is for another --task",
                    flag()
                );
                let split_seed = stored.file.split_seed.unwrap_or(seed);
                let known =
                    Known { split_seed, task: Some(stored.task), schema: stored.schema.clone() };
                let mut data = data::load(flags, known)?;
                stored.check_fit(&data.schema).with_context(flag)?;
                let ModelFile { model, weights, scaling, .. } = stored.file;
                if let Some(scaling) = scaling {
                    data.train = data.train.scaled(scaling.clone()).with_context(flag)?;
                    data.test = data.test.scaled(scaling)?;
                }
                Ok(Fitted { model, weights: Some(weights), data, split_seed })
            }
        }
    }
}

fn cnn(data: &Data) -> Result<Model> {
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

/// A model file that takes rows of numbers, and gives a class or a number for each.
pub struct Stored {
    pub file: ModelFile,
    /// None if it has not met any data yet.
    pub schema: Option<Schema>,
    task: Task,
    features: usize,
    /// The numbers that it gives for each row.
    pub outputs: usize,
}

impl Stored {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::new(ModelFile::load(&files::read(path)?)?);
        read().with_context(|| format!("--model {}", path.display()))
    }

    pub fn new(file: ModelFile) -> Result<Self> {
        let takes = Vec::from_iter(file.model.training().arguments().skip(1));
        let gives = Vec::from_iter(file.model.prediction().outputs());
        let width = |ty: &TensorType| {
            ty.shape
                .dim(1)
                .filter(|&width| width < Shape::ANY && *ty == TensorType::f32([Shape::ANY, width]))
        };
        let parts = match (&takes[..], &gives[..], file.model.prediction().arguments().count()) {
            ([features, labels], [output], 2) => {
                width(features).zip(width(output)).map(|widths| (widths, *labels))
            }
            _ => None,
        };
        let (task, (features, outputs)) = match parts {
            Some((widths @ (1..=0x10_0000, 1..=0x10_0000), labels))
                if labels == TensorType::i32([Shape::ANY]) =>
            {
                (Task::Classification, widths)
            }
            Some((widths @ (1..=0x10_0000, 1), labels)) if labels == gives[0] => {
                (Task::Regression, widths)
            }
            _ => bail!(
                "the model takes {takes:?} and gives {gives:?}, but needs to take rows of features and a label, and give a score for each class or one number"
            ),
        };
        let mut stored = Self { file, schema: None, task, features, outputs };
        let has_met_data = !stored.file.classes.is_empty()
            || task == Task::Regression && stored.file.scaling.is_some();
        stored.schema = match &stored.file.schema {
            Some(json) => Some(Schema::from_json(json)?),
            None => has_met_data.then(|| stored.schema_or_plain()),
        };
        stored.schema.iter().try_for_each(|schema| stored.check_fit(schema))?;
        Ok(stored)
    }

    /// A model with no schema takes numbers by position, and its classes may have only numbers.
    pub fn schema_or_plain(&self) -> Schema {
        let numbered = || (0..self.outputs).map(|class| class.to_string()).collect();
        let target = || match (self.task, &self.file.classes[..]) {
            (Task::Regression, _) => Target::Regression { shift: 0.0, divisor: 1.0 },
            (_, []) => Target::Classification { classes: numbered() },
            (_, classes) => Target::Classification { classes: classes.to_vec() },
        };
        self.schema.clone().unwrap_or_else(|| Schema::plain(self.features, target()))
    }

    fn check_fit(&self, schema: &Schema) -> Result<()> {
        let (features, classes) = (schema.width(), schema.classes().len());
        ensure!(schema.task() == self.task, "the model is for another task than the data");
        ensure!(
            features == self.features,
            "the model takes {} features, but the data has {features}",
            self.features
        );
        ensure!(
            classes <= self.outputs,
            "the model gives {} scores, not a score for each of {classes} classes",
            self.outputs
        );
        Ok(())
    }
}
