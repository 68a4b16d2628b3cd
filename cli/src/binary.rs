//! Reads model files, programs and checkpoints, and names what a download gave in place of one.

use std::{
    fs,
    io::{self, BufReader, Read},
    path::Path,
};

use anyhow::{Result, bail, ensure};
use tallygrad::train::ModelFile;

/// The bytes of a model, a program or a checkpoint.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let (file, len) = open(path)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len as usize)?;
    file.take(len).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A model file, which is read straight into its weights.
pub fn read_model(path: &Path) -> Result<ModelFile> {
    let (mut file, len) = open(path)?;
    ModelFile::read(len, |bytes| Ok(file.read_exact(bytes)?))
}

/// Such a file, and its length.
fn open(path: &Path) -> Result<(impl Read, u64)> {
    const MOST_BYTES: u64 = 1 << 33;
    // Opening a pipe could wait for ever.
    let about = fs::metadata(path)?;
    ensure!(about.is_file(), "it is not a regular file");
    ensure!(about.len() > 0, "the file is empty");
    // A run may have replaced the file since.
    let file = fs::File::open(path)?;
    let (len, mut file) = (file.metadata()?.len(), BufReader::new(file));
    ensure!(len <= MOST_BYTES, "the file is larger than the limit of 8 GiB");
    match foreign(io::BufRead::fill_buf(&mut file)?) {
        Some(kind) => bail!("it is {kind}"),
        None => Ok((file, len)),
    }
}

/// What a download often gives in place of a model.
fn foreign(bytes: &[u8]) -> Option<&'static str> {
    const KINDS: [(&[u8], &str); 5] = [
        (b"version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"),
        (b"<!doctype html", "a web page; download the file itself"),
        (b"<html", "a web page; download the file itself"),
        (b"PK\x03\x04", "a zip archive, as PyTorch's own files are; save it as safetensors"),
        (b"\x1f\x8b\x08", "gzipped; unpack it first"),
    ];
    let starts = |magic: &[u8]| {
        bytes.get(..magic.len()).is_some_and(|start| start.eq_ignore_ascii_case(magic))
    };
    // A safetensors file starts with a length, which could be any bytes, and then a brace.
    let (_, kind) = KINDS.iter().find(|(magic, _)| starts(magic) && bytes.get(8) != Some(&b'{'))?;
    Some(kind)
}
