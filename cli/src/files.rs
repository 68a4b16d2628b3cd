//! Writes files whole or not at all.

use std::{
    fs,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use tallygrad::{AtomicFile, NotRenamed};

/// A path that could be written when it was checked.
#[derive(Clone)]
pub struct Destination {
    path: PathBuf,
    next: Arc<Mutex<Next>>,
}

/// What the next write takes over.
#[derive(Default)]
struct Next {
    reserved: Option<AtomicFile>,
    /// What the last one wrote, if that could not be renamed.
    kept: Option<PathBuf>,
}

impl PartialEq for Destination {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl Destination {
    /// Finds out before training, not after it, that a file could not be saved, or that it is among
    /// the data in `inputs`.
    pub fn check<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        let check = || {
            let path = resolve(out)?;
            let is_folder = out.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
            ensure!(!is_folder && (!path.exists() || path.is_file()), "it is not a regular file");
            let mut inputs = inputs.into_iter().flat_map(tallygrad_data::files);
            let is_input =
                inputs.any(|input| dunce::canonicalize(input).is_ok_and(|it| it == path));
            ensure!(!is_input, "it is the training data or the test data");
            let folder = path
                .parent()
                .filter(|folder| folder.is_dir())
                .context("its folder does not exist")?;

            clear_temporaries(folder, &path.file_name().unwrap_or_default().to_string_lossy());
            survive_size_limit();
            // The longest name that a write needs.
            let probe = folder.join(format!(
                ".{}.{}-0.tmp",
                path.file_name().unwrap_or_default().to_string_lossy(),
                std::process::id()
            ));
            fs::File::create_new(&probe)?;
            let _ = fs::remove_file(probe);
            Ok(Self { path, next: Arc::default() })
        };
        check().with_context(|| format!("cannot write {}", out.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `other` names this file.
    pub fn is(&self, other: &Path) -> bool {
        resolve(other).is_ok_and(|other| other == self.path)
    }

    /// Takes the space for the next write now, so that a full disk is found before the work.
    pub fn reserve(&self, len: u64) -> Result<()> {
        self.release();
        let reserved = AtomicFile::new(&self.path).and_then(|mut it| it.reserve(len).map(|()| it));
        let (path, len) = (self.path.display(), HumanBytes(len));
        self.next().reserved =
            Some(reserved.with_context(|| format!("cannot write {path}, which needs {len}"))?);
        Ok(())
    }

    /// Gives that space back.
    pub fn release(&self) {
        self.next().reserved = None;
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.write_with(|file| Ok(file.write_all(bytes)?))
    }

    /// Replaces the file with what `contents` writes.
    pub fn write_with(&self, contents: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.write_seeking(|file| contents(file))
    }

    /// The same for contents that go back to fill something in, and then seek to their end.
    pub fn write_seeking(
        &self,
        contents: impl FnOnce(&mut BufWriter<&fs::File>) -> Result<()>,
    ) -> Result<()> {
        let mut next = self.next();
        let file = next.reserved.take().map_or_else(|| AtomicFile::new(&self.path), Ok);
        let written = file.map_err(Into::into).and_then(|file| file.write(contents));
        let kept = written.as_ref().err().and_then(kept);
        // Or a run's checkpoints would pile up.
        if (written.is_ok() || kept.is_some())
            && let Some(older) = std::mem::replace(&mut next.kept, kept.map(Into::into))
        {
            let _ = fs::remove_file(older);
        }
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn next(&self) -> MutexGuard<'_, Next> {
        self.next.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where the file of a failed write is, if it is whole all the same.
pub fn kept(error: &anyhow::Error) -> Option<&Path> {
    Some(&error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref::<NotRenamed>()?.kept)
}

/// Makes a write past `ulimit -f` fail, as on a full disk, and not end the process.
fn survive_size_limit() {
    #[cfg(unix)]
    {
        static ONCE: std::sync::Once = std::sync::Once::new();
        // Without it, such a write ends the process, which is still no wrong result.
        ONCE.call_once(|| {
            drop(signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default()))
        });
    }
}

/// Removes the unfinished files of this `name` that killed runs left. A live run's is locked.
fn clear_temporaries(folder: &Path, name: &str) {
    let is_in_use = |file: fs::File| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if is_temporary(&entry.file_name().to_string_lossy(), &format!(".{name}."))
            && entry.file_type().is_ok_and(|it| it.is_file())
            && !fs::File::open(entry.path()).is_ok_and(is_in_use)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// The path with its links followed, so that a file is replaced and not a link to it.
fn resolve(path: &Path) -> Result<PathBuf> {
    let path = dunce::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().and_then(|folder| dunce::canonicalize(folder).ok());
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
