//! Reads a file as text, in the encodings that spreadsheets save.

use std::{io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::file::{self, MOST_BYTES};

const NOT_TEXT: &str = "it is not text; expected a CSV or TSV file, or a folder of IDX files";

/// The text, and a notice if its encoding is a guess.
pub fn read(path: &Path) -> Result<(String, Option<String>)> {
    let (mut source, mut bytes) = (file::open(path)?.take(MOST_BYTES + 1), Vec::new());
    source.by_ref().take(4096).read_to_end(&mut bytes)?;
    let encoding = encoding(&bytes)?;
    source.read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "the file is larger than the limit of 2 GiB");

    let (mut text, notice) = if encoding == UTF_8 {
        String::from_utf8(bytes).map(|text| (text, None)).or_else(|error| {
            legacy(error.as_bytes(), error.utf8_error().valid_up_to())
                .map(|text| (text, Some("it is not UTF-8, so it is read as Windows-1252".into())))
        })?
    } else {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
        (text.context("the file is truncated or damaged: it is not all UTF-16")?.into(), None)
    };
    // DOS programs end a file with Ctrl-Z.
    text.truncate(text.trim_end_matches('\x1a').len());
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    if let Some(at) = text.find('\0') {
        bail!("line {} has a zero byte, so the file is damaged", line_at(text.as_bytes(), at));
    }
    Ok((text, notice))
}

/// The encoding that a file's first bytes show. UTF-8 stands for any that extends ASCII.
fn encoding(start: &[u8]) -> Result<&'static Encoding> {
    const FOREIGN: [(&[u8], &str); 6] = [
        (b"PK\x03\x04", "a workbook or a zip archive"),
        (b"\xd0\xcf\x11\xe0", "a workbook"),
        (b"PAR1\x15", "a Parquet file"),
        (b"%PDF-", "a PDF file"),
        (b"\xff\xfe\0\0", "UTF-32"),
        (b"\0\0\xfe\xff", "UTF-32"),
    ];
    if let Some((_, kind)) = FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
        bail!("it is {kind}; save the table as CSV in UTF-8");
    }
    if let Some((encoding, _)) = Encoding::for_bom(start) {
        return Ok(encoding);
    }
    let pairs = start.as_chunks::<2>().0;
    let is_wide = |low: usize| {
        let ascii = pairs.iter().filter(|pair| pair[1 - low] == 0 && pair[low] >= b'\t');
        2 * ascii.count() > pairs.len() && !pairs.contains(&[0, 0])
    };
    Ok(match () {
        () if 100 * start.iter().filter(|&&byte| byte < b'\t').count() <= start.len() => UTF_8,
        () if is_wide(0) => UTF_16LE,
        () if is_wide(1) => UTF_16BE,
        () => bail!(NOT_TEXT),
    })
}

/// Decodes bytes that stop being UTF-8 at `bad`, unless they have UTF-8 in them too.
fn legacy(bytes: &[u8], bad: usize) -> Result<String> {
    let (mut good, mut broken) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        good += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        broken += chunk.invalid().len();
    }
    // A few pairs of Windows-1252 letters happen to be UTF-8.
    ensure!(
        good * 10 < broken,
        "line {} is not UTF-8, though other lines are; save the file again in one encoding",
        line_at(bytes, bad)
    );
    Ok(WINDOWS_1252.decode_without_bom_handling(bytes).0.into())
}

/// The line, from 1, of the first byte from `at` on that ends no line.
pub fn line_at(text: &[u8], at: usize) -> usize {
    let end = at + text[at..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
    1 + (0..end).filter(|&at| ends_line(text, at)).count()
}

pub fn ends_line(text: &[u8], at: usize) -> bool {
    text[at] == b'\n' || text[at] == b'\r' && text.get(at + 1) != Some(&b'\n')
}
