//! From a trained model back to ONNX.

use std::borrow::Cow;

use prost::Message;
use tallygrad_core::{Result, Shape, program::Parameters, train::ModelFile};

use crate::{
    About, Onnx,
    array::count,
    graph::lookup,
    lora,
    message::{ensure, invalid},
    network::Network,
    proto::{Entry, Model},
    weights::transpose,
    write,
};

/// In an origin, the key of the model's metadata that has each input's dimensions for one row.
const ROW: &str = "tallygrad.row";
/// In an origin, the keys of a tensor's metadata that name the weight which it is a copy of, or the
/// transpose.
const TIES: [&str; 2] = ["tallygrad.copy_of", "tallygrad.transpose_of"];

impl Onnx {
    /// The ONNX model of a model file. An imported one has the graph that it came with, and the new
    /// weights under their own names, types and layouts. Any other is built from its prediction.
    /// The scaling and a label's units go inside, but for the images of a graph that did not scale them.
    ///
    /// Adapters are merged, a fresh head is `head.weight` and `head.bias`, and external data moves
    /// inside the file. The metadata gets an [`About`].
    pub fn export(file: &ModelFile) -> Result<Self> {
        let len = file.model.parameters().elements();
        ensure!(
            file.weights.len() == len,
            "the model has {len} weights, not {}",
            file.weights.len()
        );
        let (classes, schema) = (file.classes.clone(), file.schema.clone());
        let mut about = About { classes, schema, split_seed: file.split_seed, ..About::default() };
        about.metadata = file.metadata.clone();
        let mut onnx = match &file.origin {
            Some(origin) => Self::restore(origin, file)?,
            None => Self::of(write::write(file)?)?,
        };
        // What an origin recorded holds unless the file says otherwise.
        about.schema = about.schema.or(onnx.about().schema);
        if let Some(schema) = &mut about.schema {
            *schema = write::scale_output(&mut onnx.graph, schema)?;
        }
        if let Some(at) = onnx.header.metadata_props.iter().position(|entry| entry.key == ROW) {
            let row = onnx.header.metadata_props.remove(at).value;
            let row: Vec<(String, Vec<usize>)> = serde_json::from_str(&row).map_err(invalid)?;
            let width = row.iter().map(|it| count(&it.1)).fold(0, usize::saturating_add);
            ensure!(width <= Shape::MAX_ELEMENTS, "the model's ONNX graph is damaged");
            // Whoever runs the original graph normalises its images already, unless that did.
            let was = onnx.about();
            let is_outside = !was.is_inside && (was.scaling.is_some() || about.normalises_images());
            match file.scaling.as_ref().or(was.scaling.as_ref()) {
                Some(scaling) if is_outside => about.scaling = Some(scaling.clone()),
                Some(scaling) => write::scale_input(&mut onnx.graph, scaling, &row)?,
                None => {}
            }
        }
        // Before version 4, every initializer had to be an input too.
        if onnx.graph.input.len() < onnx.graph.given().len() + onnx.graph.initializer.len() {
            onnx.header.ir_version = onnx.header.ir_version.max(4);
        }
        onnx.record(about).map(|()| onnx)
    }

    /// The graph that a model file was imported from, if it was, without its weights. It tells the
    /// inputs and outputs at no cost, but cannot be run or imported.
    pub fn outline(file: &ModelFile) -> Result<Option<Self>> {
        file.origin.as_deref().map(Self::bare).transpose()
    }

    fn bare(origin: &[u8]) -> Result<Self> {
        let damaged = |error| invalid(format!("the model's ONNX graph is damaged ({error})"));
        Self::of(Model::decode(origin).map_err(damaged)?)
    }

    /// This model without the values that its `parameters` hold, for a model file to keep.
    pub(crate) fn origin(&self, parameters: &Parameters, network: &Network) -> Result<Vec<u8>> {
        let (mut bare, Network { rows, tensors, .. }) = (self.clone(), network);
        let row = Vec::from_iter(rows.inputs.iter().map(|it| (&it.name, it.dims(1))));
        let value = serde_json::to_string(&row).map_err(invalid)?;
        bare.header.metadata_props.insert(0, Entry { key: ROW.into(), value });
        let ties = Vec::from_iter(tensors.iter().filter(|it| it.tied_to.is_some()));
        for tensor in &mut bare.graph.initializer {
            let tied_to = ties.iter().find(|it| it.name == tensor.name).and_then(|it| {
                Some(Entry {
                    key: TIES[usize::from(it.is_turned)].into(),
                    value: it.tied_to.clone()?,
                })
            });
            // Wide integers would not come back whole from f32.
            let is_held = tensor.element().is_float() || tensor.element().size() <= 2;
            if tied_to.is_some() || is_held && parameters.get(&tensor.name).is_some() {
                tensor.clear_values();
            }
            tensor.metadata_props.extend(tied_to);
        }
        bare.encode()
    }

    /// Undoes [`Onnx::origin`], with the weights that the `file` has now.
    fn restore(origin: &[u8], file: &ModelFile) -> Result<Self> {
        let mut onnx = Self::bare(origin)?;
        for tensor in onnx.graph.initializer.iter_mut().filter(|it| it.len() == 0) {
            let [copy_of, transpose_of] = TIES.map(|key| lookup(&tensor.metadata_props, key));
            let name = copy_of.or(transpose_of).unwrap_or(&tensor.name);
            let Some(parameter) = file.model.parameters().get(name) else { continue };
            let mut values = Cow::from(&file.weights[parameter.range.clone()]);
            lora::merge(name, file, &mut values)?;
            if transpose_of.is_some() && !values.is_empty() {
                values = transpose(&values, parameter.shape.dim(1).unwrap_or(1)).into();
            }
            tensor.set_values(&values);
            tensor.metadata_props.retain(|entry| !TIES.contains(&&*entry.key));
            let (name, element) = (&tensor.name, tensor.element());
            tensor.check().map_err(|error| invalid(format!("the tensor {name}: {error}")))?;
            let is_finite = element.size() >= 4 || tensor.values().iter().all(|it| it.is_finite());
            ensure!(is_finite, "the tensor {name} has grown too large for {element}");
        }
        Ok(onnx)
    }
}
