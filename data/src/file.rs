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
pub const START: usize = 4096;
const TOO_LARGE: &str = "the file is larger than the limit of 2 GiB";

pub fn open(path: &Path) -> Result<File> {
    let file = File::open(path).map_err(invalid)?;
    check_len(&file).map(|()| file)
}

pub fn check_len(file: &File) -> Result<()> {
    // An IDX file has a header besides its data.
    ensure!(file.metadata().map_err(invalid)?.len() <= MOST_BYTES + 64, "{TOO_LARGE}");
    Ok(())
}

/// A file's first bytes say whether it is gzipped, whatever its name says.
pub fn unpack<R: Read>(file: R) -> Result<Unpacked<R>> {
    let mut file = BufReader::new(file);
    let start = file.fill_buf().map_err(invalid)?;
    ensure!(!start.is_empty(), "the file is empty");
    let content = match start.starts_with(&[0x1f, 0x8b]) {
        true => Content::Gzip(MultiGzDecoder::new(file.take(u64::MAX)).into()),
        false => Content::Plain(file),
    };
    Ok(Unpacked { content, given: 0, is_limited: true })
}

/// A file's bytes. `check` sees the first of them, and can refuse it before the rest is read.
pub fn read(file: impl Read, check: impl FnOnce(&[u8]) -> Result<()>) -> Result<Vec<u8>> {
    let (mut source, mut bytes) = (unpack(file)?, Vec::new());
    source.by_ref().take(START as u64).read_to_end(&mut bytes).map_err(invalid)?;
    check(&bytes)?;
    source.read_to_end(&mut bytes).map_err(invalid)?;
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

/// Refuses a file past the limits, and says plainly what a decoder's error means for it.
pub struct Unpacked<R> {
    content: Content<R>,
    given: u64,
    /// The limits are on memory, so what is read only once needs none.
    pub is_limited: bool,
}

enum Content<R> {
    Plain(BufReader<R>),
    /// What is left of the `Take` counts the bytes that have been read.
    Gzip(Box<MultiGzDecoder<Take<BufReader<R>>>>),
}

impl<R: Read> Unpacked<R> {
    /// Reads enough of gzip data to refuse a bomb, before any work is spent on it.
    pub fn probe(self) -> Result<()> {
        if let Content::Gzip(_) = self.content {
            io::copy(&mut self.take(TRUSTED_BYTES + (1 << 20)), &mut io::sink())
                .map_err(invalid)?;
        }
        Ok(())
    }
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // An IDX file has a header besides its data.
        if self.is_limited && self.given > MOST_BYTES + 64 {
            return Err(io::Error::other(TOO_LARGE));
        }
        let len = match &mut self.content {
            Content::Plain(file) => file.read(buffer)?,
            Content::Gzip(decoder) => {
                let most = (u64::MAX - decoder.get_ref().limit()).saturating_mul(MOST_GROWTH);
                if self.is_limited && self.given > TRUSTED_BYTES.max(most) {
                    return Err(io::Error::other(format!(
                        "its gzip data grows past the limit of {MOST_GROWTH} times its size; if you trust it, unpack it first"
                    )));
                }
                decoder.read(buffer).map_err(explained)?
            }
        };
        self.given += len as u64;
        Ok(len)
    }
}

fn explained(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => {
            io::Error::other("the file is truncated: its gzip data ends early")
        }
        ErrorKind::InvalidInput | ErrorKind::InvalidData => {
            io::Error::other(format!("the file is damaged: {error}"))
        }
        _ => error,
    }
}
