//! What the standard library lacks: reserving space, and a file that has no name until it is whole.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

pub fn allocate(mut file: &File, len: u64) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_vendor = "apple"))]
    {
        use rustix::{fs, io::Errno};
        let allocate = || fs::fallocate(file, fs::FallocateFlags::empty(), 0, len);
        match rustix::io::retry_on_intr(allocate) {
            // The file system cannot do it in one call.
            Err(Errno::NOTSUP | Errno::NOSYS | Errno::INVAL) => {}
            done => return Ok(done?),
        }
    }
    // Only there is a longer file not a sparse one.
    if cfg!(windows) {
        return file.set_len(len);
    }
    file.rewind()?;
    io::copy(&mut io::repeat(0).take(len), &mut file)?;
    file.sync_data()
}

cfg_select! {
    target_os = "linux" => {
        use rustix::fs::{AtFlags, CWD, Mode, OFlags};

        /// A file in `folder` that goes with the process, unless [`link`] names it.
        pub fn create_unnamed(folder: &Path) -> Option<File> {
            let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
            let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?.into();
            Path::new(&handle(&file)).exists().then_some(file)
        }

        pub fn link(file: &File, name: &Path) -> io::Result<()> {
            Ok(rustix::fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        }

        fn handle(file: &File) -> String {
            format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file))
        }
    }
    _ => {
        pub fn create_unnamed(_: &Path) -> Option<File> {
            None
        }

        pub fn link(_: &File, _: &Path) -> io::Result<()> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }
}
