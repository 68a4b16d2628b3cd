//! Finds another place for a run's result, when its own file cannot be written.

use std::{
    env,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};

use crate::files::{self, Destination};

/// Where the `contents` are that `path` could not take, for the reason in `error`: beside it if only
/// the rename failed, or else in the first of the current, temporary and home folders that works.
pub fn rescue(
    path: &Path,
    error: &anyhow::Error,
    contents: impl Fn(&mut dyn Write) -> Result<()>,
) -> Option<PathBuf> {
    let write = |spare: PathBuf| match Destination::check(&spare, []).ok()?.write_with(&contents) {
        Ok(()) => Some(spare),
        Err(error) => files::kept(&error).map(Into::into),
    };
    let folders = [env::current_dir().ok(), Some(env::temp_dir()), env::home_dir()];
    let mut spares = folders.into_iter().flatten().filter_map(|folder| unused(&folder, path));
    files::kept(error).map(Into::into).or_else(|| spares.find_map(write))
}

/// `error`, with where the `thing` that it is about has been kept.
pub fn explained(error: &anyhow::Error, thing: &str, spare: Option<&Path>) -> anyhow::Error {
    match spare {
        Some(_) if files::kept(error).is_some() => anyhow!("{error:#}"),
        Some(spare) => anyhow!("{error:#}; the {thing} is kept as {}", spare.display()),
        None => {
            anyhow!("{error:#}; nor can the current, temporary or home folder take the {thing}")
        }
    }
}

/// A name like that of `path` which nothing in `folder` has, such as `model.rescued-4242-1.onnx`.
fn unused(folder: &Path, path: &Path) -> Option<PathBuf> {
    let named = |count: u32| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!(".rescued-{}-{count}", std::process::id()));
        folder.join(name).with_added_extension(path.extension().unwrap_or_default())
    };
    (1..1000).map(named).find(|spare| spare.symlink_metadata().is_err())
}
