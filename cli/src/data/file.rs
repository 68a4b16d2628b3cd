//! Opens a data file that may be gzipped.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read},
    path::Path,
};

use anyhow::{Result, ensure};
use flate2::bufread::MultiGzDecoder;

/// The file's contents. Its first bytes say whether it is gzipped, whatever its name says.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
    let start = file.fill_buf()?;
    ensure!(!start.is_empty(), "the file is empty");
    Ok(if start.starts_with(&[0x1f, 0x8b]) {
        Box::new(Gzip(MultiGzDecoder::new(file)))
    } else {
        Box::new(file)
    })
}

/// Says plainly what a decoder's error means for the file.
struct Gzip<R>(R);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => {
                io::Error::other("the file is truncated: its gzip data ends early")
            }
            ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                io::Error::other(format!("the file is damaged: {error}"))
            }
            _ => error,
        })
    }
}
