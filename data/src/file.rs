//! A data file's contents, unpacked if it is gzipped.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read, Take},
    path::Path,
};

use encoding_rs::Encoding;
use flate2::bufread::MultiGzDecoder;
use tallygrad_core::Result;

use crate::message::{bail, ensure, invalid};

/// The most bytes of data in one file.
pub const MOST_BYTES: u64 = 1 << 31;
/// Past this many bytes, gzip data may grow only by [`MOST_GROWTH`].
const TRUSTED_BYTES: u64 = 1 << 26;
pub const MOST_GROWTH: u64 = 100;
/// So many bytes show what kind of file it is.
const START: usize = 4096;
const TOO_LARGE: &str = "the file is larger than the limit of 2 GiB";

pub fn open(path: &Path) -> Result<File> {
    let file = File::open(path).map_err(invalid)?;
    // An IDX file has a header besides its data.
    ensure!(file.metadata().map_err(invalid)?.len() <= MOST_BYTES + 64, "{TOO_LARGE}");
    Ok(file)
}

/// A file's first bytes say whether it is gzipped, whatever its name says.
pub fn unpack<'a>(file: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let mut file = BufReader::new(file);
    let start = file.fill_buf().map_err(invalid)?;
    ensure!(!start.is_empty(), "the file is empty");
    Ok(if start.starts_with(&[0x1f, 0x8b]) {
        Box::new(Gzip { decoder: MultiGzDecoder::new(file.take(u64::MAX)), given: 0 })
    } else {
        Box::new(file)
    })
}

/// A file's bytes. `check` sees the first of them, and can refuse it before the rest is read.
pub fn read(file: impl Read, check: impl FnOnce(&[u8]) -> Result<()>) -> Result<Vec<u8>> {
    let (mut source, mut bytes) = (unpack(file)?.take(MOST_BYTES + 1), Vec::new());
    source.by_ref().take(START as u64).read_to_end(&mut bytes).map_err(invalid)?;
    check(&bytes)?;
    source.read_to_end(&mut bytes).map_err(invalid)?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "{TOO_LARGE}");
    Ok(bytes)
}

/// Refuses the start of what is plainly not a table.
pub fn check_table(bytes: &[u8]) -> Result<()> {
    const FOREIGN: [(&[u8], &str); 6] = [
        (b"PK\x03\x04", "a workbook or a zip archive"),
        (b"\xd0\xcf\x11\xe0", "a workbook"),
        (b"PAR1\x15", "a Parquet file"),
        (b"%PDF-", "a PDF file"),
        (b"\xff\xfe\0\0", "UTF-32"),
        (b"\0\0\xfe\xff", "UTF-32"),
    ];
    refuse_pickle(bytes)?;
    if let Some((_, kind)) = FOREIGN.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        bail!("it is {kind}; save the table as CSV in UTF-8");
    }
    let controls = bytes.iter().filter(|&&byte| byte < b'\t').count();
    ensure!(
        100 * controls <= bytes.len() || Encoding::for_bom(bytes).is_some(),
        "it is not text, or is UTF-16 with no byte-order mark; expected a CSV or TSV file in UTF-8, NumPy's .npz or .npy, or a folder of images or of IDX files"
    );
    Ok(())
}

/// Refuses the start of what `pickle.dump` or `torch.save` wrote.
pub fn refuse_pickle(start: &[u8]) -> Result<()> {
    ensure!(
        !matches!(start, [0x80, 2..=5, ..]) && !is_zip_of(start, b"/data.pkl"),
        "it is a Python pickle, which is never read since it can run code; save the arrays with numpy.savez"
    );
    Ok(())
}

/// Whether a file is a zip archive, one of whose first names has this `ending`.
pub fn is_zip_of(bytes: &[u8], ending: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(START)];
    start.starts_with(b"PK\x03\x04") && start.windows(ending.len()).any(|name| name == ending)
}

/// Refuses a bomb, and says plainly what a decoder's error means for the file.
struct Gzip<R> {
    /// What is left of the `Take` counts the bytes that have been read.
    decoder: MultiGzDecoder<Take<BufReader<R>>>,
    given: u64,
}

impl<R: Read> Read for Gzip<R> {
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
