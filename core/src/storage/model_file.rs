//! The one model file: safetensors, with the graph, the programs and the input scaling as metadata.
//! `docs/formats.md` specifies it.

use alloc::{
    borrow::ToOwned,
    collections::BTreeMap,
    format,
    string::{String, ToString},
    vec,
    vec::Vec,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::tensors::{self, KEY, invalid};
use crate::{
    buffer::room,
    data::Scaling,
    error::{Error, Result},
    program::{Init, ModelGraph, Parameters, Program},
    shape::Shape,
    train::{Model, WeightsHash},
};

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
    /// The user's own text by key, such as a vocabulary. It changes no result.
    pub metadata: BTreeMap<String, String>,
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
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
    /// The [`checksum`] of the whole text, and so of any field that a later release adds. It is last.
    sha256: Option<String>,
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

/// Of the text before and after the checksum's own digits.
fn checksum((before, after): (&str, &str)) -> String {
    WeightsHash(Sha256::new().chain_update(before).chain_update(after).finalize().into())
        .to_string()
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
        let (scaling, classes, split_seed, schema, origin, metadata) = Default::default();
        Self { model, weights, scaling, classes, split_seed, schema, origin, metadata }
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
        let mut bytes = Vec::new();
        self.write(|piece| {
            if bytes.is_empty() {
                bytes = room(piece.len().saturating_add(size_of_val(&self.weights[..])))?;
            }
            bytes.extend_from_slice(piece);
            Ok::<_, Error>(())
        })?;
        Ok(bytes)
    }

    /// Passes the bytes of [`ModelFile::encode`] to `write` in pieces, and makes no copy of the
    /// weights. Fails as that does before it writes anything, or if `write` does.
    pub fn write<E: From<Error>>(
        &self,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.check()?;
        write(&self.header(WeightsHash::of(&self.weights))?)?;
        tensors::write_weights(&self.weights, write)
    }

    /// The bytes in the file. They do not depend on the weights, which need not be there yet.
    pub fn encoded_len(&self) -> Result<u64> {
        let header = self.header(WeightsHash([0; 32]))?;
        Ok(header.len() as u64 + 4 * self.model.parameters.elements() as u64)
    }

    /// All that comes before the weights, which have this `hash`.
    fn header(&self, hash: WeightsHash) -> Result<Vec<u8>> {
        let Model { parameters, training, prediction, graph } = &self.model;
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
            weights_sha256: Some(hash.to_string()),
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
            metadata: self.metadata.clone(),
            sha256: Some(String::new()),
        };
        let mut text = serde_json::to_string(&about).map_err(invalid)?;
        drop(about);
        let digits = text.len() - "\"}".len();
        text.insert_str(digits, &checksum(text.split_at(digits)));
        tensors::header(parameters, text)
    }

    /// Reads a file, and verifies its programs and its checksums. Fails with `InvalidArgument` and
    /// the cause.
    pub fn load(mut bytes: &[u8]) -> Result<Self> {
        Self::read(bytes.len() as u64, |piece| {
            let next = bytes.split_off(..piece.len());
            piece.copy_from_slice(next.ok_or_else(|| Error::invalid("the file is truncated"))?);
            Ok(())
        })
    }

    /// [`ModelFile::load`] from a stream of `len` bytes, straight into the weights. `read` fills each
    /// buffer with the next bytes, as `read_exact` does.
    pub fn read<E: From<Error>>(
        len: u64,
        mut read: impl FnMut(&mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let header = tensors::read_header(len, &mut read)?;
        let (mut file, hash) = Self::described(&header)?;
        file.weights = tensors::read_weights(&header, &file.model.parameters, read)?;
        file.check()?;
        if hash.is_some_and(|hash| hash != WeightsHash::of(&file.weights).to_string()) {
            let reason = "the weights do not match their checksum: they are damaged, or another tool changed them";
            return Err(Error::invalid(reason).into());
        }
        Ok(file)
    }

    /// All but the weights, and the hash that those must have.
    fn described(header: &Metadata) -> Result<(Self, Option<String>)> {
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
            let is_stored = |it: &TensorInfo| it.dtype == Dtype::F32 && it.shape == *dims;
            let shape =
                Shape::from_slice(dims).filter(|_| header.info(name).is_some_and(is_stored));
            let lacking = || invalid(format!("the file has no f32 tensor {name} of {dims:?}"));
            parameters.add(name, shape.ok_or_else(lacking)?, Init::Stored)?;
        }
        let program = |name: &str, text: &str| {
            let program =
                decode(text).and_then(Program::load).map_err(|error| error.named(name))?;
            let takes = program.arguments().next().and_then(|ty| ty.shape.elements());
            (takes == Some(parameters.elements()))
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
        let About { classes, split_seed, schema, weights_sha256, metadata, sha256, .. } = about;
        // A tool that edits a file removes `weights_sha256`, which gives up both checksums.
        if let (Some(digits), Some(_)) = (sha256, &weights_sha256)
            && text.rsplit_once(&digits).map(checksum) != Some(digits)
        {
            return Err(Error::invalid(
                "the scaling, classes, schema or other metadata do not match their checksum: they are damaged, or another tool changed them",
            ));
        }
        let weights = Vec::new();
        let file = Self { model, weights, scaling, classes, split_seed, schema, origin, metadata };
        Ok((file, weights_sha256))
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
            Some(Scaling::PerFeature { shifts, divisors }) if shifts.len() != divisors.len() => {
                Err(Error::invalid("the scaling has not as many shifts as divisors"))
            }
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
