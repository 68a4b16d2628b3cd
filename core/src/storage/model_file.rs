//! The one model file: safetensors, with the graph, the programs and the input scaling as metadata.
//! `docs/formats.md` specifies it.

use alloc::{
    borrow::{Cow, ToOwned},
    format,
    string::{String, ToString},
    vec,
    vec::Vec,
};
use core::fmt::Display;

use base64::{Engine, engine::general_purpose::STANDARD};
use safetensors::{Dtype, SafeTensorError, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize};

use crate::{
    buffer::{room, zeros},
    data::Scaling,
    envelope::Words,
    error::{Code, Error, Result},
    program::{Init, ModelGraph, Parameter, Parameters, Program},
    shape::Shape,
    train::{Model, WeightsHash},
};

/// One key holds everything, since safetensors writes several in no fixed order.
pub(super) const KEY: &str = "tallygrad";
const FORMAT: u32 = 1;
/// The most bytes of programs, origin and graph that are sure to fit in a safetensors header, as base64.
const MOST_WITH_GRAPH: usize = 1 << 26;

/// A model with its weights, and what is needed to feed it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelFile {
    /// The programs and the parameters' names.
    pub model: Model,
    /// The parameters, one after another in name order.
    pub weights: Vec<f32>,
    /// The scaling of the features. With none, a trainer chooses one if the model
    /// [is untrained](ModelFile::is_untrained), so one that needs its features as they are, such as
    /// ids, sets `Scaling::Divide(1.0)`.
    pub scaling: Option<Scaling<'static>>,
    /// The name of each class, if it has been trained as a classifier.
    pub classes: Vec<String>,
    /// The seed that chose the rows held out of its training, so that they can stay held out.
    pub split_seed: Option<u64>,
    /// How a table's columns became its features and labels. It is kept, but never read, here.
    pub schema: Option<String>,
    /// What it was imported from, such as an ONNX graph. It too is kept, but never read, here.
    pub origin: Option<Vec<u8>>,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct About {
    format: u32,
    parameters: Vec<(String, Vec<usize>)>,
    inputs: Vec<String>,
    classes: Vec<String>,
    scaling: Option<StoredScaling>,
    split_seed: Option<u64>,
    schema: Option<String>,
    weights_sha256: Option<String>,
    training: String,
    prediction: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    graph: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<String>,
}

/// Either a `divisor`, or `shifts` and `divisors`.
#[derive(Default, Serialize, Deserialize)]
struct StoredScaling {
    #[serde(skip_serializing_if = "Option::is_none")]
    shifts: Option<Vec<f32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    divisors: Option<Vec<f32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    divisor: Option<f32>,
}

fn invalid(reason: impl Display) -> Error {
    Error::with_cause(Code::InvalidArgument, reason.to_string())
}

fn decode(text: &str) -> Result<Vec<u8>> {
    STANDARD.decode(text).map_err(|_| Error::invalid("the file is damaged: it is not base64"))
}

impl ModelFile {
    /// A model with its first weights from `seed`, which has not met any data.
    pub fn untrained(model: Model, seed: u64) -> Result<Self> {
        let mut weights = vec![0.0; model.parameters.elements()];
        model.parameters.initialise(seed, &mut weights)?;
        Ok(Self::new(model, weights))
    }

    /// A model with these weights, and with no scaling or class names.
    pub fn new(model: Model, weights: Vec<f32>) -> Self {
        let (scaling, classes, split_seed, schema, origin) = Default::default();
        Self { model, weights, scaling, classes, split_seed, schema, origin }
    }

    /// Whether its weights are still first ones, from some seed. If not, they have learned from
    /// features in some units, and a trainer must not choose others. It is false in doubt, and for
    /// an imported model.
    pub fn is_untrained(&self) -> bool {
        self.origin.is_none() && self.model.parameters.are_initial(&self.weights)
    }

    /// The file. Fails if there are not as many weights as the model has, or if they or the scaling
    /// are not finite.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let Model { parameters, training, prediction, graph } = &self.model;
        self.check()?;
        let programs = training.as_bytes().len() + prediction.as_bytes().len();
        let origin = self.origin.as_ref().map_or(0, Vec::len);
        let fits = |graph: &Vec<u8>| programs + origin + graph.len() <= MOST_WITH_GRAPH;
        let about = About {
            format: FORMAT,
            parameters: parameters
                .iter()
                .map(|parameter| (parameter.name.clone(), parameter.shape.dims().collect()))
                .collect(),
            inputs: roles(&self.model),
            classes: self.classes.clone(),
            split_seed: self.split_seed,
            schema: self.schema.clone(),
            weights_sha256: Some(WeightsHash::of(&self.weights).to_string()),
            scaling: self.scaling.as_ref().map(|scaling| match scaling {
                &Scaling::Divide(divisor) => {
                    StoredScaling { divisor: Some(divisor), ..Default::default() }
                }
                Scaling::PerFeature { shifts, divisors } => StoredScaling {
                    shifts: Some(shifts.to_vec()),
                    divisors: Some(divisors.to_vec()),
                    divisor: None,
                },
            }),
            training: STANDARD.encode(training.as_bytes()),
            prediction: STANDARD.encode(prediction.as_bytes()),
            graph: graph
                .as_ref()
                .map(ModelGraph::encode)
                .filter(fits)
                .map(|it| STANDARD.encode(it)),
            origin: self.origin.as_ref().map(|it| STANDARD.encode(it)),
        };
        let bytes: Cow<'_, [u8]> = match cfg!(target_endian = "little") {
            true => bytemuck::cast_slice(&self.weights).into(),
            false => self.weights.iter().flat_map(|weight| weight.to_le_bytes()).collect(),
        };
        let tensors = parameters.iter().map(|parameter| {
            let bytes = &bytes[4 * parameter.range.start..4 * parameter.range.end];
            TensorView::new(Dtype::F32, parameter.shape.dims().collect(), bytes)
                .map(|view| (&parameter.name, view))
        });
        let tensors = tensors.collect::<Result<Vec<_>, _>>().map_err(invalid)?;
        let text = serde_json::to_string(&about).map_err(invalid)?;
        // safetensors would abort if there were no room for the file.
        core::hint::black_box(room::<u8>(bytes.len().saturating_add(2 * text.len()))?);
        let metadata = [(KEY.to_owned(), text)];
        safetensors::serialize(tensors, Some(metadata.into_iter().collect())).map_err(invalid)
    }

    /// Reads a file, and verifies its programs and weights. Fails with `InvalidArgument` and the cause.
    pub fn load(bytes: &[u8]) -> Result<Self> {
        if bytes.starts_with(Program::MAGIC) {
            return Err(Error::invalid("it is a program with no weights, not a model file"));
        }
        let unreadable = |error| match error {
            SafeTensorError::MetadataIncompleteBuffer | SafeTensorError::InvalidHeaderLength
                if bytes.get(8) == Some(&b'{') =>
            {
                invalid("the file is truncated, or has bytes after its end")
            }
            error => invalid(format!("it is not a safetensors file ({error})")),
        };
        let (tensors, (_, header)) = (
            SafeTensors::deserialize(bytes).map_err(unreadable)?,
            SafeTensors::read_metadata(bytes).map_err(unreadable)?,
        );
        let text = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
        let text =
            text.ok_or_else(|| Error::invalid("the file has weights but no tallygrad program"))?;
        let damaged = |error| invalid(format!("the file's metadata is damaged ({error})"));
        let Version { format } = serde_json::from_str(text).map_err(damaged)?;
        if format != FORMAT {
            return Err(Error::invalid(
                "the file has format version {}, but this release reads {}",
            )
            .numbers([format, FORMAT]));
        }
        let about: About = serde_json::from_str(text).map_err(damaged)?;

        let mut parameters = Parameters::new();
        for (name, dims) in &about.parameters {
            let is_stored = |it: TensorView<'_>| it.dtype() == Dtype::F32 && it.shape() == dims;
            let shape =
                Shape::from_slice(dims).filter(|_| tensors.tensor(name).is_ok_and(is_stored));
            let lacking = || invalid(format!("the file has no f32 tensor {name} of {dims:?}"));
            parameters.add(name, shape.ok_or_else(lacking)?, Init::Stored)?;
        }
        let mut weights = zeros(parameters.elements())?;
        for Parameter { name, range, .. } in parameters.iter() {
            Words::of(tensors.tensor(name).map_err(invalid)?.data())
                .copy_to(&mut weights[range.clone()]);
        }
        let program = |name: &str, text: &str| {
            let program =
                decode(text).and_then(Program::load).map_err(|error| error.named(name))?;
            let takes = program.arguments().next().and_then(|ty| ty.shape.elements());
            (takes == Some(weights.len()))
                .then_some(program)
                .ok_or_else(|| invalid(format!("{name} is for other weights")))
        };
        let (training, prediction) = (
            program("the training program", &about.training)?,
            program("the prediction program", &about.prediction)?,
        );
        let scaling = match about.scaling {
            None => None,
            Some(StoredScaling { shifts: Some(shifts), divisors: Some(divisors), .. }) => {
                Some(Scaling::PerFeature { shifts: shifts.into(), divisors: divisors.into() })
            }
            Some(StoredScaling { divisor: Some(divisor), .. }) => Some(Scaling::Divide(divisor)),
            Some(_) => {
                return Err(Error::invalid(
                    "the file's metadata is damaged (its scaling is incomplete)",
                ));
            }
        };
        let graph =
            about.graph.as_deref().map(|text| ModelGraph::load(&decode(text)?, &parameters));
        let graph = graph.transpose().map_err(|error| error.named("the graph"))?;
        let model = Model { parameters, training, prediction, graph };
        if about.inputs != roles(&model) {
            return Err(Error::invalid("the file's inputs are not those of its programs"));
        }
        let origin = about.origin.as_deref().map(decode).transpose()?;
        let About { classes, split_seed, schema, weights_sha256, .. } = about;
        let file = Self { model, weights, scaling, classes, split_seed, schema, origin };
        file.check()?;
        if weights_sha256.is_some_and(|hash| hash != WeightsHash::of(&file.weights).to_string()) {
            return Err(Error::invalid(
                "the weights do not match their checksum: they are damaged, or another tool changed them",
            ));
        }
        Ok(file)
    }

    /// What must hold of a file that is written, and of one that is read.
    fn check(&self) -> Result<()> {
        let parameters = &self.model.parameters;
        Shape::new([parameters.elements()]).check_len(self.weights.len())?;
        let finite = |values: &[f32]| values.iter().all(|value| value.is_finite());
        if let Some(bad) =
            parameters.iter().find(|parameter| !finite(&self.weights[parameter.range.clone()]))
        {
            return Err(invalid(format!("the tensor {} has a NaN or an infinity", bad.name)));
        }
        let usable = |divisors: &[f32]| finite(divisors) && !divisors.contains(&0.0);
        match &self.scaling {
            _ if parameters.get("__metadata__").is_some() => {
                Err(Error::invalid("safetensors reserves the name __metadata__"))
            }
            None => Ok(()),
            Some(Scaling::Divide(divisor)) if usable(&[*divisor]) => Ok(()),
            Some(Scaling::PerFeature { shifts, divisors })
                if finite(shifts) && usable(divisors) =>
            {
                Ok(())
            }
            Some(_) => {
                Err(Error::invalid("the scaling has a NaN, an infinity or a divisor of zero"))
            }
        }
    }
}

/// The role of each argument of the training program.
fn roles(model: &Model) -> Vec<String> {
    let predicts_from = model.prediction.arguments().count();
    let role = |index| {
        if index == 0 {
            "weights"
        } else if index < predicts_from {
            "features"
        } else {
            "targets"
        }
    };
    (0..model.training.arguments().count()).map(|index| role(index).to_owned()).collect()
}
