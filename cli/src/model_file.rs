//! Writes a trained model as one safetensors file, whole or not at all.

use std::{
    collections::HashMap,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use safetensors::{Dtype, tensor::TensorView};
use serde_json::json;
use tallygrad::{program::Parameters, train::Scaling};
use tempfile::NamedTempFile;

use crate::{args::Architecture, data::Data};

/// A path that could be written when it was checked.
pub struct Destination(PathBuf);

impl Destination {
    /// Finds out before training, not after it, that the model could not be saved.
    pub fn check(out: &Path, data: Option<&Path>) -> Result<Self> {
        let check = || {
            // Following links first means that the file is replaced, and not a link to it.
            let destination = Self(fs::canonicalize(out).or_else(|_| std::path::absolute(out))?);
            let is_folder = out.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
            ensure!(
                !is_folder && (!destination.0.exists() || destination.0.is_file()),
                "it is not a regular file"
            );
            ensure!(
                !data.is_some_and(|data| crate::data::reads(data, &destination.0)),
                "it is the training data"
            );
            destination.temporary().map(|_| destination)
        };
        check().with_context(|| format!("cannot write {}", out.display()))
    }

    pub fn write(
        &self,
        model: &Architecture,
        parameters: &Parameters,
        weights: &[f32],
        data: &Data,
    ) -> Result<()> {
        let write = || -> Result<()> {
            let mut file = self.temporary()?;
            file.as_file_mut().write_all(&encode(model, parameters, weights, data)?)?;
            file.as_file().sync_all()?;
            file.persist(&self.0).map_err(|refused| refused.error)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", self.0.display()))
    }

    fn temporary(&self) -> Result<NamedTempFile> {
        let folder = self
            .0
            .parent()
            .filter(|folder| folder.is_dir())
            .context("its folder does not exist")?;
        let file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        if let Ok(old) = fs::metadata(&self.0) {
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(file)
    }
}

fn encode(
    model: &Architecture,
    parameters: &Parameters,
    weights: &[f32],
    data: &Data,
) -> Result<Vec<u8>> {
    let bytes: Vec<u8> = weights.iter().flat_map(|weight| weight.to_le_bytes()).collect();
    let tensors = parameters.iter().map(|parameter| {
        let bytes = &bytes[4 * parameter.range.start..4 * parameter.range.end];
        Ok((&parameter.name, TensorView::new(Dtype::F32, parameter.shape.dims().collect(), bytes)?))
    });
    let scaling = match data.train.scaling() {
        Scaling::Divide(divisor) => json!({ "shift": 0.0, "divisor": divisor }),
        Scaling::PerFeature { shifts, divisors } => {
            json!({ "shift": **shifts, "divisor": **divisors })
        }
        other => bail!("the scaling {other:?} cannot be stored"),
    };
    // One key, because safetensors writes several in no fixed order and equal runs give equal files.
    let about = json!({ "format": 1, "model": model.to_string(), "classes": data.classes, "scaling": scaling });
    let metadata = HashMap::from([("tallygrad".to_owned(), about.to_string())]);
    Ok(safetensors::serialize(tensors.collect::<Result<Vec<_>>>()?, Some(metadata))?)
}
