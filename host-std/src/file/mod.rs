//! Files that are written whole or not at all.

mod system;

use std::{
    ffi::OsString,
    fmt,
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Seek, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
    thread::sleep,
    time::Duration,
};

/// The pauses before a rename is tried again, in milliseconds. On Windows it fails for as long as an
/// antivirus or an indexer has either file open.
const PAUSES: [u64; 9] = [5, 10, 20, 40, 80, 160, 320, 640, 1280];

/// Replaces the file at `path` with `bytes`, as for a checkpoint or a model file. After a crash, a
/// power cut or a full disk, it has either its old contents or all of the new ones.
///
/// # Errors
///
/// Those of [`AtomicFile::new`] and [`AtomicFile::write`].
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
    AtomicFile::new(path)?.write(|file| file.write_all(bytes))
}

/// The next contents of a file, whose space can be reserved long before they are known.
///
/// ```no_run
/// # use std::io::Write;
/// # fn train(_: &mut tallygrad::train::ModelFile) {}
/// # let mut model = tallygrad::train::ModelFile::untrained(tallygrad::train::Model::mlp(2, &[], 2)?, 0)?;
/// let mut out = tallygrad::AtomicFile::new("model.safetensors")?;
/// out.reserve(model.encoded_len()?)?;
/// train(&mut model);
/// out.write(|file| model.write::<tallygrad::BoxError>(|bytes| Ok(file.write_all(bytes)?)))?;
/// # Ok::<(), tallygrad::BoxError>(())
/// ```
///
/// Dropping it changes nothing. On Linux's local file systems it has no name until it is whole, so
/// not even a kill leaves anything behind. Elsewhere it is `.NAME.*.tmp` in the same folder, and is
/// locked while it is in use.
#[derive(Debug)]
pub struct AtomicFile {
    path: PathBuf,
    file: File,
    temporary: Temporary,
}

/// The name of an unfinished file, if it has one. Dropping it removes the file.
#[derive(Debug)]
struct Temporary(Option<PathBuf>);

/// The [inner error](io::Error::get_ref) if a file is whole, but could not take the old one's place.
#[derive(Debug)]
#[non_exhaustive]
pub struct NotRenamed {
    /// Where it is.
    pub kept: PathBuf,
    cause: io::Error,
}

impl AtomicFile {
    /// A link at `path` is followed, and the old file's permissions are kept.
    ///
    /// # Errors
    ///
    /// Those of the file system, and `InvalidInput` if `path` is a folder or a device.
    pub fn new(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::create(path.as_ref(), system::create_unnamed)
    }

    fn create(path: &Path, unnamed: fn(&Path) -> Option<File>) -> io::Result<Self> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let old = fs::metadata(&path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
        }
        let (temporary, file) = match path.parent().and_then(unnamed) {
            Some(file) => (Temporary(None), file),
            None => {
                let (name, file) = beside(&path, [".", "tmp"], |name| File::create_new(name))?;
                // It only tells whoever clears away old temporaries, and not every system has locks.
                let _ = file.try_lock();
                (Temporary(Some(name)), file)
            }
        };
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        Ok(Self { path, file, temporary })
    }

    /// Takes `len` bytes of the disk now, which [`AtomicFile::write`] then fills. The contents may
    /// turn out shorter or longer. A file system that never writes in place, such as ZFS, can only
    /// show that there is room now.
    ///
    /// # Errors
    ///
    /// Those of the file system, such as `StorageFull`.
    pub fn reserve(&mut self, len: u64) -> io::Result<()> {
        system::allocate(&self.file, len)
    }

    /// Puts what `contents` writes in the old file's place. The file ends where that leaves off.
    ///
    /// # Errors
    ///
    /// Those of `contents` and of the file system, which leave the old file as it was. A rename is
    /// tried for 2.5 seconds. If it never works, the new file stays as `NAME.*.new`, and the error is
    /// a [`NotRenamed`].
    pub fn write<E: From<io::Error>>(
        self,
        contents: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.fill(contents)?;
        Ok(self.replace(|from, to| retry(|| fs::rename(from, to), sleep))?)
    }

    fn fill<E: From<io::Error>>(
        &self,
        contents: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut writer = BufWriter::with_capacity(1 << 16, &self.file);
        writer.rewind()?;
        contents(&mut writer)?;
        writer.flush()?;
        self.file.set_len(writer.stream_position()?)?;
        Ok(self.file.sync_all()?)
    }

    fn replace(self, rename: impl FnOnce(&Path, &Path) -> io::Result<()>) -> io::Result<()> {
        let Self { path, file, mut temporary } = self;
        let (whole, is_temporary) = match temporary.0.take() {
            Some(name) => (name, true),
            None => (beside(&path, KEPT, |name| system::link(&file, name))?.0, false),
        };
        drop(file);
        if let Err(cause) = rename(&whole, &path) {
            return Err(match is_temporary {
                true => keep(&whole, &path, cause),
                false => io::Error::new(cause.kind(), NotRenamed { kept: whole, cause }),
            });
        }
        // This hastens the rename to the disk. Not every system can sync a folder, and the file is whole either way.
        let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
        Ok(())
    }
}

/// What the name of a whole file starts and ends with, until it is renamed.
const KEPT: [&str; 2] = ["", "new"];

/// Gives a whole file a name that is not a `temporary` one's, with no rename, since that fails.
fn keep(temporary: &Path, path: &Path, cause: io::Error) -> io::Error {
    let copy = |name: &Path| {
        let (mut old, mut new) = (File::open(temporary)?, File::create_new(name)?);
        let mut unfinished = Temporary(Some(name.into()));
        io::copy(&mut old, &mut new).and_then(|_| new.sync_all()).map(|()| unfinished.0 = None)
    };
    match beside(path, KEPT, |name| fs::hard_link(temporary, name).or_else(|_| copy(name))) {
        Ok((kept, ())) => {
            let _ = fs::remove_file(temporary);
            io::Error::new(cause.kind(), NotRenamed { kept, cause })
        }
        Err(_) if temporary.exists() => {
            let left = format!("{cause}; the new file is left as {}", temporary.display());
            io::Error::new(cause.kind(), left)
        }
        Err(_) => cause,
    }
}

fn retry(
    mut rename: impl FnMut() -> io::Result<()>,
    mut wait: impl FnMut(Duration),
) -> io::Result<()> {
    for pause in PAUSES {
        match rename() {
            Err(error) if error.kind() != ErrorKind::NotFound => wait(Duration::from_millis(pause)),
            done => return done,
        }
    }
    rename()
}

/// Makes a file beside `path`, under the first free name with this start and end.
fn beside<T>(
    path: &Path,
    [start, end]: [&str; 2],
    make: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<(PathBuf, T)> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let (mut name, count) = (OsString::from(start), NEXT.fetch_add(1, Ordering::Relaxed));
        name.push(path.file_name().unwrap_or_default());
        name.push(format!(".{}-{count}.{end}", std::process::id()));
        let name = path.with_file_name(name);
        match make(&name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => return Ok((name, made?)),
        }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // Whatever ended the file is the error to report.
        let _ = self.0.as_ref().map(fs::remove_file);
    }
}

impl fmt::Display for NotRenamed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; the new file is kept as {}", self.cause, self.kept.display())
    }
}

impl std::error::Error for NotRenamed {}

#[cfg(test)]
mod tests {
    use super::*;

    /// A folder that has `model`, and its replacement: first as this system makes it, and then with a name.
    fn each_kind(test: impl Fn(&Path, AtomicFile) -> io::Result<()>) -> io::Result<()> {
        [system::create_unnamed, |_: &Path| None].into_iter().try_for_each(|unnamed| {
            let folder = tempfile::tempdir()?;
            let path = folder.path().join("model");
            fs::write(&path, "old")?;
            test(&path, AtomicFile::create(&path, unnamed)?)
        })
    }

    fn files_beside(path: &Path) -> usize {
        fs::read_dir(path.parent().unwrap()).unwrap().count() - 1
    }

    #[test]
    fn reserved_space_is_real_and_what_is_not_used_is_given_back() -> io::Result<()> {
        each_kind(|path, mut file| {
            file.reserve(1 << 20)?;
            #[cfg(unix)]
            assert!(std::os::unix::fs::MetadataExt::blocks(&file.file.metadata()?) >= 2048);
            file.write(|file| file.write_all(b"new"))?;
            assert_eq!((fs::read_to_string(path)?, files_beside(path)), ("new".into(), 0));
            Ok(())
        })
    }

    #[test]
    fn a_write_that_fails_leaves_the_old_file_and_nothing_else() -> io::Result<()> {
        each_kind(|path, file| {
            let full = |file: &mut BufWriter<&File>| {
                file.write_all(&[0; 1 << 17]).and(Err(ErrorKind::StorageFull.into()))
            };
            assert_eq!(file.write::<io::Error>(full).unwrap_err().kind(), ErrorKind::StorageFull);
            assert_eq!((fs::read_to_string(path)?, files_beside(path)), ("old".into(), 0));
            Ok(())
        })
    }

    /// Replaces a file with a rename that fails so many times.
    fn replace(file: AtomicFile, mut failures: usize) -> io::Result<()> {
        file.fill(|file| file.write_all(b"new"))?;
        file.replace(|from, to| {
            let rename = || match failures.checked_sub(1).inspect(|&left| failures = left) {
                Some(_) => Err(ErrorKind::PermissionDenied.into()),
                None => fs::rename(from, to),
            };
            retry(rename, drop)
        })
    }

    #[test]
    fn a_rename_that_fails_for_a_moment_is_tried_again() -> io::Result<()> {
        each_kind(|path, file| {
            replace(file, PAUSES.len())?;
            assert_eq!((fs::read_to_string(path)?, files_beside(path)), ("new".into(), 0));
            Ok(())
        })
    }

    #[test]
    fn a_rename_that_never_works_keeps_both_files() -> io::Result<()> {
        each_kind(|path, file| {
            let error = replace(file, usize::MAX).unwrap_err();
            let NotRenamed { kept, .. } = error.get_ref().unwrap().downcast_ref().unwrap();
            assert!(error.to_string().ends_with(&format!("kept as {}", kept.display())));
            assert_eq!((kept.extension().unwrap().to_str(), files_beside(path)), (Some("new"), 1));
            assert_eq!([fs::read(path)?, fs::read(kept)?], [b"old", b"new"]);
            Ok(())
        })
    }
}
