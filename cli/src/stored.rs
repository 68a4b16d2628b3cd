//! The files that hold a model: our own, and ONNX's.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use tallygrad::train::ModelFile;
use tallygrad_onnx::Onnx;

use crate::{
    binary,
    call::{self, Input},
    files::Destination,
};

/// A model, as a file holds it.
#[derive(Clone)]
pub enum Stored {
    Own(Box<ModelFile>),
    Onnx(Box<Onnx>),
}

impl Stored {
    /// The file that `--model` names. Its content says which kind it is.
    pub fn read(path: &Path) -> Result<Self> {
        match call::input(path) {
            Some(Input::Model(held)) => Ok((*held.0).clone()),
            _ => Self::open(path).with_context(|| flag(path)),
        }
    }

    pub fn open(path: &Path) -> Result<Self> {
        Ok(match onnx(path)? {
            Some(onnx) => Self::Onnx(onnx.into()),
            None => Self::Own(binary::read_model(path)?.into()),
        })
    }
}

/// What an error about the file of `--model` starts with.
pub fn flag(path: &Path) -> String {
    format!("--model {}", path.display())
}

/// A file's first bytes.
pub fn start(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    // Opening a pipe could wait for ever.
    if path.is_file() {
        File::open(path)?.take(16).read_to_end(&mut start)?;
    }
    Ok(start)
}

/// Whether a file starts as an ONNX model does.
pub fn holds_onnx(path: &Path) -> bool {
    start(path).is_ok_and(|start| Onnx::recognises(&start))
}

/// Refuses an output that would replace a `model`'s external data.
pub fn protect(model: &Path, out: &Destination) -> Result<()> {
    // A model that cannot be read is refused later, and nothing is written.
    let files = (out.path().exists() && holds_onnx(model)).then(|| Onnx::external_files(model));
    ensure!(
        !files.into_iter().flatten().flatten().any(|file| out.is(&file)),
        "cannot write {}: it holds the weights of {}",
        out.path().display(),
        model.display()
    );
    Ok(())
}

/// The model in a file, if that is ONNX.
pub fn onnx(path: &Path) -> Result<Option<Onnx>> {
    let start = start(path)?;
    if Onnx::recognises(&start) {
        return Ok(Some(Onnx::open(path)?));
    } else if is_onnx(path) && start.get(8) != Some(&b'{') {
        // It is not safetensors either, but may be something that reading can name.
        binary::read(path)?;
        bail!("it is not an ONNX model");
    }
    Ok(None)
}

/// Whether a file that is to be written is named as ONNX.
pub fn is_onnx(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
}

/// A model that is ready to be written.
pub enum Form<'a> {
    Own(&'a ModelFile),
    Onnx(Box<Onnx>),
}

impl<'a> Form<'a> {
    /// In the format that `path` is named for.
    pub fn of(file: &'a ModelFile, path: &Path) -> Result<Self> {
        let onnx = || Onnx::export(file).and_then(|onnx| onnx.encoded_len().map(|_| onnx));
        let form = if is_onnx(path) {
            onnx().map(|it| Self::Onnx(it.into()))
        } else {
            Ok(Self::Own(file))
        };
        form.with_context(|| format!("cannot write {}", path.display()))
    }

    /// The bytes in its file.
    pub fn len(&self) -> Result<u64> {
        Ok(match self {
            Self::Own(file) => file.encoded_len()?,
            Self::Onnx(onnx) => onnx.encoded_len()?,
        })
    }

    pub fn write(&self, to: &mut dyn Write) -> Result<()> {
        let write = |bytes: &[u8]| Ok(to.write_all(bytes)?);
        match self {
            Self::Own(file) => file.write(write),
            Self::Onnx(onnx) => onnx.write(write),
        }
    }
}
