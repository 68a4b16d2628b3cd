//! From a trained model back to ONNX.

use prost::Message;
use serde::{Deserialize, Serialize};
use tallygrad_core::{
    Result,
    program::Parameters,
    train::{ModelFile, Scaling},
};

use crate::{
    Onnx, Stored,
    graph::lookup,
    lora,
    message::{bail, ensure, invalid},
    proto::{Entry, Model},
    weights::transpose,
};

/// The key of a model's metadata that holds an [`About`].
const ABOUT: &str = "tallygrad";
/// In an origin, the key of a tensor's metadata that names the weight which it is the transpose of.
const TIED_TO: &str = "tallygrad.tied_to";

/// What an export records beside the graph, so that the model reads data as it did before.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct About {
    /// As in [`ModelFile`].
    pub classes: Vec<String>,
    /// As in [`ModelFile`].
    pub schema: Option<String>,
    /// As in [`ModelFile`].
    pub split_seed: Option<u64>,
    /// The scaling that the graph does not do itself.
    #[serde(skip)]
    pub scaling: Option<Scaling<'static>>,
}

impl Onnx {
    /// What [`Onnx::export`] recorded. It is empty for another's model.
    pub fn about(&self) -> About {
        let text = lookup(&self.header.metadata_props, ABOUT);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// The ONNX model of a model file. An imported one has the graph that it came with, and the new
    /// weights under their own names, types and layouts. Any other is built from its prediction.
    pub fn export(file: &ModelFile) -> Result<Self> {
        let len = file.model.parameters().elements();
        ensure!(
            file.weights.len() == len,
            "the model has {len} weights, not {}",
            file.weights.len()
        );
        let Some(origin) = &file.origin else { bail!("only an imported model can be exported") };
        let mut onnx = Self::restore(origin, file)?;
        let (classes, schema) = (file.classes.clone(), file.schema.clone());
        let about = About { classes, schema, split_seed: file.split_seed, scaling: None };
        let value = serde_json::to_string(&about).map_err(invalid)?;
        onnx.header.metadata_props.retain(|entry| entry.key != ABOUT);
        onnx.header.metadata_props.push(Entry { key: ABOUT.into(), value });
        Ok(onnx)
    }

    /// This model without the values that its `parameters` hold, for a model file to keep.
    pub(crate) fn origin(&self, parameters: &Parameters, tensors: &[Stored]) -> Result<Vec<u8>> {
        let mut bare = self.clone();
        let ties = Vec::from_iter(tensors.iter().filter(|it| it.tied_to.is_some()));
        for tensor in &mut bare.graph.initializer {
            let tied_to =
                ties.iter().find(|it| it.name == tensor.name).and_then(|it| it.tied_to.clone());
            // Wide integers would not come back whole from f32.
            let is_held = tensor.element().is_float() || tensor.element().size() <= 2;
            if tied_to.is_some() || is_held && parameters.get(&tensor.name).is_some() {
                tensor.clear_values();
            }
            tensor.metadata_props.extend(tied_to.map(|value| Entry { key: TIED_TO.into(), value }));
        }
        bare.encode()
    }

    /// Undoes [`Onnx::origin`], with the weights that the `file` has now.
    fn restore(origin: &[u8], file: &ModelFile) -> Result<Self> {
        let damaged = |error| invalid(format!("the model's ONNX graph is damaged ({error})"));
        let mut onnx = Self::of(Model::decode(origin).map_err(damaged)?)?;
        for tensor in onnx.graph.initializer.iter_mut().filter(|it| it.len() == 0) {
            let tied_to = lookup(&tensor.metadata_props, TIED_TO);
            let name = tied_to.unwrap_or(&tensor.name);
            let Some(parameter) = file.model.parameters().get(name) else { continue };
            let mut values = file.weights[parameter.range.clone()].to_vec();
            lora::merge(name, file, &mut values)?;
            if tied_to.is_some() {
                values = transpose(&values, parameter.shape.dim(1).unwrap_or(1));
            }
            tensor.set_values(&values);
            tensor.metadata_props.retain(|entry| entry.key != TIED_TO);
            let (name, element) = (&tensor.name, tensor.element());
            tensor.check().map_err(|error| invalid(format!("the tensor {name}: {error}")))?;
            let is_finite = element.size() >= 4 || tensor.values().iter().all(|it| it.is_finite());
            ensure!(is_finite, "the tensor {name} has grown too large for {element}");
        }
        Ok(onnx)
    }
}
