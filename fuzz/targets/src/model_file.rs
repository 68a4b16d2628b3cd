//! A model file's metadata, and all that the command line and a coordinator do with such a file.

use base64::{Engine, engine::general_purpose::STANDARD};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde_json::Value;
use tallygrad::{
    train::{Job, Model, ModelFile, Scaling},
    wire::{Federation, Run},
};
use tallygrad_data::{Csv, Options, Purpose, Signature, Source, Target};
use tallygrad_tests::formats::{self, Exchange, RUN, SETTINGS};

use crate::{
    accepted,
    runs::MODEL,
    seal,
    training::{Fitting, MOST_BLOCK},
};

/// The fields that are files of their own, with their magic words.
const PARTS: [(&str, &[u8; 4]); 3] =
    [("training", b"TGPR"), ("prediction", b"TGPR"), ("graph", b"TGGR")];

/// An input is a whole file or, so that changes reach further, the metadata with its schema inline
/// and then its programs and graph as they are.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![formats::read("v1/model.safetensors"), pytorchs()];
    let mut files = vec![formats::model(), formats::frozen()];
    for label in ["kind", "size"] {
        let mut options = Options::default();
        options.label = Some(label.into());
        let data = table().split(None, &options).expect("it is valid");
        let model = match data.schema.target {
            Target::Regression { .. } => Model::mlp_regressor(data.train.width(), &[]),
            _ => Model::mlp(data.train.width(), &[], data.schema.classes().len()),
        };
        let mut file = model.and_then(|model| ModelFile::untrained(model, 0)).expect("it is valid");
        (file.schema, file.scaling) =
            (Some(data.schema.to_json()), Some(data.train.scaling().clone()));
        files.push(file);
    }
    seeds.extend(files.iter().map(|file| unpack(file).expect("it is valid")));
    seeds
}

/// Some of the stored model's tensors, as PyTorch would save them.
fn pytorchs() -> Vec<u8> {
    let tensors = [("dense.weight", Dtype::F16, vec![2, 1]), ("dense.bias", Dtype::BF16, vec![2])];
    let view = |dtype, dims| TensorView::new(dtype, dims, &[0x3e; 4]).expect("the sizes agree");
    let tensors = tensors.map(|(name, dtype, dims)| (name, view(dtype, dims)));
    safetensors::serialize(tensors, Some([("format".into(), "pt".into())].into()))
        .expect("it is valid")
}

fn table() -> Csv {
    let text = "size,town,kind\n1.5,Bern,a\n2.5,Oslo,b\n,Bern,a\n4.25,,b\n0.5,Oslo,a\n7.5,Bern,b\n";
    Csv::new("table", text.into()).expect("it is text")
}

fn unpack(file: &ModelFile) -> Option<Vec<u8>> {
    let (_, header) = SafeTensors::read_metadata(&file.encode().ok()?).ok()?;
    let mut about: Value =
        serde_json::from_str(header.metadata().as_ref()?.get("tallygrad")?).ok()?;
    about["schema"] = serde_json::from_str(file.schema.as_deref().unwrap_or("null")).ok()?;
    // That gives up both checksums, which would stop every change.
    about["weights_sha256"] = Value::Null;
    let parts = PARTS.map(|(field, _)| STANDARD.decode(about[field].take().as_str()?).ok());
    Some(
        parts
            .into_iter()
            .flatten()
            .fold(about.to_string().into(), |all, part| [all, part].concat()),
    )
}

fn pack(mut bytes: &[u8]) -> Option<Vec<u8>> {
    let mut parts = Vec::new();
    for (field, magic) in PARTS.into_iter().rev() {
        if let Some(start) = bytes.windows(4).rposition(|found| found == magic) {
            parts.push((
                field.into(),
                STANDARD.encode(seal::file(bytes.split_off(start..)?)).into(),
            ));
        }
    }
    let mut about: serde_json::Map<_, _> = serde_json::from_slice(bytes).ok()?;
    about.extend(parts);
    if let Some(schema) = about.get_mut("schema").filter(|schema| schema.is_object()) {
        *schema = schema.to_string().into();
    }
    let parameters: Vec<(String, Vec<usize>)> =
        serde_json::from_value(about.get("parameters")?.clone()).ok()?;
    let weights = [0x3e; 1024];
    let tensors = parameters.into_iter().filter_map(|(name, dims)| {
        let len = dims.iter().try_fold(4, |len: usize, &dim| len.checked_mul(dim))?;
        Some((name, TensorView::new(Dtype::F32, dims, weights.get(..len)?).ok()?))
    });
    let metadata = [("tallygrad".into(), Value::Object(about).to_string())].into();
    safetensors::serialize(tensors.collect::<std::collections::BTreeMap<_, _>>(), Some(metadata))
        .ok()
}

pub fn run(bytes: &[u8]) -> bool {
    let packed = pack(bytes);
    let bytes = packed.as_deref().unwrap_or(bytes);
    let has_weights = accepted(MODEL.clone().take_weights(bytes, None)).is_some();
    let Some(file) = accepted(ModelFile::load(bytes)) else { return has_weights };
    let written = file.encode().expect("what was read can be written");
    assert_eq!(ModelFile::load(&written).and_then(|file| file.encode()).ok(), Some(written));
    accepted(file.model.freeze(|parameter| parameter.range.start == 0));
    serve(&file);
    predict(&file);
    true
}

fn serve(ModelFile { model, weights, .. }: &ModelFile) -> Option<()> {
    let data = Fitting::to(model.training());
    let job = accepted(Job::new(SETTINGS, weights.len(), &model.executable(), &data, 2))?;
    (job.block_len() <= MOST_BLOCK).then_some(())?;
    let synchronous = Run::synchronous(RUN, model, SETTINGS, data.clone());
    for run in
        [synchronous, Run::federated(RUN, model, SETTINGS, Federation::new(1).local_steps(1))]
    {
        accepted(Exchange::new(run.weights(weights.clone()), 1, data.clone()))?.record(16);
    }
    Some(())
}

fn predict(file: &ModelFile) -> Option<()> {
    let ModelFile { model, weights, scaling, .. } = file;
    let Signature { schema, outputs, .. } = accepted(Signature::of(file))?;
    accepted(model.prediction().arena_len(1024)).filter(|&len| len <= MOST_BLOCK)?;
    let rows = accepted(table().read(&schema, Purpose::Prediction, &Options::default()))?;
    let rows = accepted(rows.examples.scaled(scaling.clone().unwrap_or(Scaling::Divide(1.0))))?;
    accepted(model.predict(weights, &rows, |scores, labels| {
        assert_eq!(Some(scores.len() / outputs), labels.ty().shape.dim(0));
        Ok(())
    }))
}
