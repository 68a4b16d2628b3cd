//! `--init` and `--freeze`: where a model's weights start, and which of them stay there.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use tallygrad::{
    program::{Parameter, Parameters},
    train::{Checkpoint, Model},
};

use crate::{checkpoints, files, output::note};

/// A model's `own` weights, or else those from the seed.
pub fn own_or_seeded(
    parameters: &Parameters,
    own: Option<Vec<f32>>,
    seed: u64,
) -> Result<Vec<f32>> {
    if let Some(weights) = own {
        return Ok(weights);
    }
    let mut weights = vec![0.0; parameters.elements()];
    parameters.initialise(seed, &mut weights)?;
    Ok(weights)
}

/// The weights in a file, and for the parameters that it lacks, those in `own` or from the seed.
pub fn init(
    path: &Path,
    parameters: &Parameters,
    own: Option<Vec<f32>>,
    seed: u64,
) -> Result<Vec<f32>> {
    let bytes = files::read(path)?;
    let mut weights = own_or_seeded(parameters, own, seed)?;
    if bytes.starts_with(checkpoints::MAGIC) {
        Checkpoint::load(&bytes)?.restore_weights(&mut weights)?;
        return Ok(weights);
    }
    let tensors = SafeTensors::deserialize(&bytes)
        .map_err(|error| anyhow!("it is truncated, or is not a safetensors file ({error})"))?;
    let (mut used, mut notices, mut lacking, mut misfit) = (0, Vec::new(), Vec::new(), None);
    for Parameter { name, shape, range, .. } in parameters.iter() {
        let Ok(tensor) = tensors.tensor(name) else {
            lacking.push(name.as_str());
            continue;
        };
        if tensor.shape().iter().copied().eq(shape.dims()) {
            let values = values(&tensor).with_context(|| format!("the tensor {name}"))?;
            weights[range.clone()].copy_from_slice(&values);
            used += 1;
            continue;
        }
        let difference =
            format!("{name} is {:?} in the file, but {shape} in the model", tensor.shape());
        if tensor.shape().len() == 2 && tensor.shape().iter().rev().copied().eq(shape.dims()) {
            bail!("{difference}; transpose it, since dense weights are inputs by outputs");
        }
        // So a model can get a new last layer, for other classes.
        notices.push(format!("{difference}, so it starts afresh"));
        misfit.get_or_insert(difference);
    }
    let mut unused =
        Vec::from_iter(tensors.names().into_iter().filter(|name| parameters.get(name).is_none()));
    unused.sort_unstable();
    let taken_weights = |parameter: &Parameter| {
        parameter.shape.rank() > 1
            && tensors
                .tensor(&parameter.name)
                .is_ok_and(|found| found.shape().iter().copied().eq(parameter.shape.dims()))
    };
    match misfit {
        Some(difference) if !parameters.iter().any(taken_weights) => {
            bail!("no layer fits: {difference}")
        }
        _ => ensure!(
            used > 0,
            "the file has {}, but the model has {}",
            list(&unused),
            list(&lacking)
        ),
    }
    notices.extend(
        (!lacking.is_empty()).then(|| format!("it lacks {}, which start afresh", list(&lacking))),
    );
    notices.extend(
        (!unused.is_empty()).then(|| format!("the model has no use for {}", list(&unused))),
    );
    notices.iter().for_each(|notice| note(format!("{}: {notice}", path.display())));
    Ok(weights)
}

fn values(tensor: &TensorView<'_>) -> Result<Vec<f32>> {
    fn each<const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> f32) -> Vec<f32> {
        bytes.as_chunks().0.iter().copied().map(read).collect()
    }
    let values = match tensor.dtype() {
        Dtype::F32 => each(tensor.data(), f32::from_le_bytes),
        Dtype::F64 => each(tensor.data(), |bytes| f64::from_le_bytes(bytes) as f32),
        Dtype::F16 => each(tensor.data(), |bytes| f16::from_le_bytes(bytes).to_f32()),
        Dtype::BF16 => each(tensor.data(), |bytes| bf16::from_le_bytes(bytes).to_f32()),
        other => bail!("it is {other:?}, not F32, F64, F16 or BF16"),
    };
    ensure!(values.iter().all(|value| value.is_finite()), "it has a NaN or an infinity");
    Ok(values)
}

/// Each of `names` is a parameter, a layer, or the start of a name and then `*`.
pub fn freeze(model: &Model, names: &[String]) -> Result<Model> {
    if names.is_empty() {
        return Ok(model.clone());
    }
    let covers = |name: &str, parameter: &Parameter| match name.trim().strip_suffix('*') {
        Some(start) => parameter.name.starts_with(start),
        None => parameter
            .name
            .strip_prefix(name.trim())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.')),
    };
    let all = || model.parameters().iter();
    if let Some(name) = names.iter().find(|name| !all().any(|parameter| covers(name, parameter))) {
        let known = Vec::from_iter(all().map(|parameter| parameter.name.as_str()));
        bail!("--freeze: there is no parameter \"{name}\"; the model has {}", list(&known));
    }
    model.freeze(|parameter| names.iter().any(|name| covers(name, parameter))).context("--freeze")
}

fn list(names: &[&str]) -> String {
    const SHOWN: usize = 8;
    match names.len() {
        0 => "no tensors".into(),
        1..=SHOWN => names.join(", "),
        all => format!("{} and {} more", names[..SHOWN].join(", "), all - SHOWN),
    }
}
