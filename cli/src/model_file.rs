//! Reads model files, and writes them whole or not at all.

use std::{
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tallygrad::train::ModelFile;
use tempfile::NamedTempFile;

/// The bytes of a model or program file.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    const MOST_BYTES: u64 = 1 << 33;
    let file = fs::File::open(path)?;
    let about = file.metadata()?;
    ensure!(about.is_file(), "it is not a regular file");
    ensure!(about.len() > 0, "the file is empty");
    ensure!(about.len() <= MOST_BYTES, "the file is larger than the limit of 8 GiB");
    let mut bytes = Vec::new();
    file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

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

    pub fn write(&self, model: &ModelFile) -> Result<()> {
        let write = || -> Result<()> {
            let mut file = self.temporary()?;
            file.as_file_mut().write_all(&model.encode()?)?;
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
