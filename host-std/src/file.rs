//! Files that are written whole or not at all.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
};

/// Replaces the file at `path` with `bytes`, as for a checkpoint or a model file. After a crash, a
/// power cut or a full disk, it has either its old contents or all of the new ones.
///
/// A link is followed, and the old file's permissions are kept. The bytes go first to
/// `.NAME.*.tmp` in the same folder, which only a crash leaves behind.
///
/// # Errors
///
/// Those of the file system, and `InvalidInput` if `path` is a folder or a device.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(&path).or_else(|_| std::path::absolute(&path))?;
    let old = fs::metadata(&path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let (temporary, mut file) = create_beside(&path)?;
    let written = old
        .map_or(Ok(()), |old| file.set_permissions(old.permissions()))
        .and_then(|()| file.write_all(bytes))
        .and_then(|()| file.sync_all());
    drop(file);
    if let Err(error) = written.and_then(|()| fs::rename(&temporary, &path)) {
        // The first error is the one to report.
        let _ = fs::remove_file(temporary);
        return Err(error);
    }
    // This hastens the rename to the disk. Not every system can sync a folder, and the file is whole either way.
    let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
    Ok(())
}

fn create_beside(path: &Path) -> io::Result<(PathBuf, File)> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let mut name = OsString::from(".");
        name.push(path.file_name().unwrap_or_default());
        name.push(format!(".{}-{}.tmp", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed)));
        let temporary = path.with_file_name(name);
        match File::create_new(&temporary) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return Ok((temporary, created?)),
        }
    }
}
