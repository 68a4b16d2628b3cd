//! Opens a data file that may be gzipped.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read, Take},
    path::Path,
};

use anyhow::{Result, ensure};
use flate2::bufread::MultiGzDecoder;

/// The most bytes of data in one file.
pub const MOST_BYTES: u64 = 1 << 31;
/// Past this many bytes, gzip data may grow only by [`MOST_GROWTH`].
const TRUSTED_BYTES: u64 = 1 << 26;
const MOST_GROWTH: u64 = 100;

/// The file's contents. Its first bytes say whether it is gzipped, whatever its name says.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    let file = File::open(path)?;
    // An IDX file has a header besides its data.
    ensure!(
        file.metadata()?.len() <= MOST_BYTES + 64,
        "the file is larger than the limit of 2 GiB"
    );
    let mut file = BufReader::new(file);
    let start = file.fill_buf()?;
    ensure!(!start.is_empty(), "the file is empty");
    Ok(if start.starts_with(&[0x1f, 0x8b]) {
        Box::new(Gzip { decoder: MultiGzDecoder::new(file.take(u64::MAX)), given: 0 })
    } else {
        Box::new(file)
    })
}

/// Refuses a bomb, and says plainly what a decoder's error means for the file.
struct Gzip {
    /// What is left of the `Take` counts the bytes that have been read.
    decoder: MultiGzDecoder<Take<BufReader<File>>>,
    given: u64,
}

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let taken = u64::MAX - self.decoder.get_ref().limit();
        if self.given > TRUSTED_BYTES.max(taken.saturating_mul(MOST_GROWTH)) {
            return Err(io::Error::other(format!(
                "its gzip data grows past the limit of {MOST_GROWTH} times its size; if you trust it, unpack it first"
            )));
        }
        let len = self.decoder.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => {
                io::Error::other("the file is truncated: its gzip data ends early")
            }
            ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                io::Error::other(format!("the file is damaged: {error}"))
            }
            _ => error,
        })?;
        self.given += len as u64;
        Ok(len)
    }
}
