//! The model that the flags come to, with no data if it needs none.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tallygrad::train::{ModelFile, Scaling, TakenWeights};
use tallygrad_onnx::Onnx;

use crate::{
    binary, import,
    job::JobFlags,
    model::Choice,
    output::note,
    start::Init,
    stored::{self, Stored},
    units::Scale,
};

/// Whether `out` is to hold the model alone, and not an export for firmware.
pub fn is_conversion(job: &JobFlags, out: &Path) -> bool {
    let is_imported = |path: &Path| {
        stored::holds_onnx(path)
            || Stored::read(path)
                .is_ok_and(|it| !matches!(it, Stored::Own(file) if file.origin.is_none()))
    };
    stored::is_onnx(out)
        || out.extension().is_some_and(|it| it.eq_ignore_ascii_case("safetensors"))
            && matches!(&job.model, Choice::File(path) if is_imported(path))
}

/// The file of `--model`, unless the flags fit it to some data.
pub fn unfitted(job: &JobFlags) -> Option<&Path> {
    let needs_data =
        job.data.data.is_some() || job.import.head || job.scale == Some(Scale::Standard);
    match &job.model {
        Choice::File(path) if !needs_data => Some(path),
        _ => None,
    }
}

/// The model to write as a file of its own.
pub fn convertible(job: &JobFlags) -> Result<ModelFile> {
    if let Some(path) = unfitted(job) {
        return Ok(alone(job, path, Stored::read(path)?)?.0);
    }
    let prepared = job.prepare()?;
    prepared.describe();
    Ok(prepared.model_file(prepared.first_weights()?))
}

/// The model that is `stored` at `path`, as the flags change it. If it has been imported, the parameters
/// that are to be frozen come with it.
pub fn alone(
    job: &JobFlags,
    path: &Path,
    stored: Stored,
) -> Result<(ModelFile, Option<Vec<String>>)> {
    ensure!(
        !job.data.read.is_for_images(),
        "--resize, --mean and --std need --data, with the images that they are for"
    );
    let read = |init: Init<'_>| binary::read(init.path).with_context(|| init.flag());
    let bytes = job.init().map(read).transpose()?;
    let imported = |onnx: &Onnx| {
        let source = bytes.as_deref().and_then(|bytes| ModelFile::load(bytes).ok());
        import::alone(job, onnx, source.as_ref()).map(|it| (it.file, Some(it.frozen)))
    };
    let found = match stored {
        Stored::Onnx(onnx) => imported(&onnx),
        Stored::Own(file) if file.origin.is_some() && job.import.given().is_some() => {
            imported(&Onnx::export(&file)?)
        }
        Stored::Own(file) => Ok(job.import.refuse().map(|()| (*file, None))?),
    };
    let (mut file, frozen) = found.with_context(|| stored::flag(path))?;
    if let Some((init, bytes)) = job.init().zip(bytes) {
        let notices = match init.take(&bytes, &mut file).with_context(|| init.flag())? {
            Some(taken) => inherit(&mut file, taken),
            None => vec!["a checkpoint has only weights; if its run changed the scaling, the images' normalisation or the classes, pass its --data and flags too".into()],
        };
        notices.iter().for_each(|notice| note(format!("{}: {notice}", init.path.display())));
    }
    if let Some(Scale::Divide(divisor)) = job.scale {
        file.scaling = Some(Scaling::Divide(divisor));
    }
    Ok((file, frozen))
}

/// Gives `file` what the weights that it has taken need, if theirs recorded it. Gives the notices.
fn inherit(file: &mut ModelFile, taken: TakenWeights) -> Vec<String> {
    let TakenWeights { source, is_complete, reads_inputs, mut notices, .. } = taken;
    let Some(source) = source else { return notices };
    if reads_inputs && source.scaling.is_some() {
        file.scaling = source.scaling;
    }
    if is_complete && source.schema.is_some() {
        (file.schema, file.classes, file.split_seed) =
            (source.schema, source.classes, source.split_seed);
    } else if is_complete && !source.classes.is_empty() && file.schema.is_none() {
        file.classes = source.classes;
    } else if source.schema.is_some() {
        notices.push(
            "it is not the whole model, so its columns and classes are not kept; see --data".into(),
        );
    }
    notices
}
