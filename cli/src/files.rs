//! Reads model files and checkpoints, and writes them whole or not at all.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

/// The bytes of a model, a program or a checkpoint.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    const MOST_BYTES: u64 = 1 << 33;
    // Opening a pipe could wait for ever.
    let about = fs::metadata(path)?;
    ensure!(about.is_file(), "it is not a regular file");
    ensure!(about.len() > 0, "the file is empty");
    ensure!(about.len() <= MOST_BYTES, "the file is larger than the limit of 8 GiB");
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MOST_BYTES).read_to_end(&mut bytes)?;
    foreign(&bytes).map_or(Ok(bytes), |kind| bail!("it is {kind}"))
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

/// A path that could be written when it was checked.
#[derive(Clone, PartialEq)]
pub struct Destination(PathBuf);

impl Destination {
    /// Finds out before training, not after it, that a file could not be saved, or that it is among
    /// the data in `inputs`.
    pub fn check<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        let check = || {
            let path = resolve(out)?;
            let is_folder = out.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
            ensure!(!is_folder && (!path.exists() || path.is_file()), "it is not a regular file");
            let mut inputs = inputs.into_iter().flat_map(tallygrad_data::files);
            let is_input = inputs.any(|input| fs::canonicalize(input).is_ok_and(|it| it == path));
            ensure!(!is_input, "it is the training data or the test data");
            let folder = path
                .parent()
                .filter(|folder| folder.is_dir())
                .context("its folder does not exist")?;

            // A killed run leaves behind the file that it was writing. The probe has such a name too.
            let prefix = format!(".{}.", path.file_name().unwrap_or_default().to_string_lossy());
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                if is_temporary(&entry.file_name().to_string_lossy(), &prefix) {
                    let _ = fs::remove_file(entry.path());
                }
            }
            let probe = folder.join(format!("{prefix}{}-0.tmp", std::process::id()));
            fs::File::create_new(&probe)?;
            let _ = fs::remove_file(probe);
            Ok(Self(path))
        };
        check().with_context(|| format!("cannot write {}", out.display()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether `other` names this file.
    pub fn is(&self, other: &Path) -> bool {
        resolve(other).is_ok_and(|other| other == self.0)
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        tallygrad::write_atomically(&self.0, bytes)
            .with_context(|| format!("cannot write {}", self.0.display()))
    }
}

/// The path with its links followed, so that a file is replaced and not a link to it.
fn resolve(path: &Path) -> Result<PathBuf> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().and_then(|folder| fs::canonicalize(folder).ok());
    Ok(folder.zip(path.file_name()).map(|(folder, name)| folder.join(name)).unwrap_or(path))
}

fn is_temporary(name: &str, prefix: &str) -> bool {
    let numbers =
        name.strip_prefix(prefix).and_then(|name| name.strip_suffix(".tmp")?.split_once('-'));
    numbers.is_some_and(|(process, count)| {
        process.parse::<u32>().is_ok() && count.parse::<u32>().is_ok()
    })
}

/// `path` with `suffix` after its name.
pub fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
