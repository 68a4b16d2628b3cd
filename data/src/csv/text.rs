//! Bytes become text, a piece at a time.

use std::io::{ErrorKind, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, WINDOWS_1252};
use tallygrad_core::Result;

use super::rows::{Cursor, Row, Splitter};
use crate::message::{bail, invalid};

const PIECE: usize = 1 << 16;

/// The part of a file that has been read, and is still wanted.
pub struct Text<'a> {
    source: Box<dyn Read + 'a>,
    /// Bytes that have not been decoded.
    bytes: Vec<u8>,
    /// There is none while all is ASCII.
    decoder: Option<Decoder>,
    is_new: bool,
    pub buffer: String,
    pub cursor: Cursor,
    /// Whether the buffer ends where the file does.
    pub is_whole: bool,
    /// What is wrong with the line in which the buffer ends.
    fault: Option<String>,
}

impl<'a> Text<'a> {
    pub fn new(source: Box<dyn Read + 'a>) -> Self {
        let (bytes, decoder, buffer, cursor, is_whole, fault) = Default::default();
        Self { source, bytes, decoder, is_new: true, buffer, cursor, is_whole, fault }
    }

    /// What is in the buffer, as a text to which nothing more comes.
    pub fn snapshot(&self) -> Text<'static> {
        let (buffer, empty) = (self.buffer.clone(), Text::new(Box::new(std::io::empty())));
        Text { buffer, cursor: self.cursor, is_whole: self.is_whole, ..empty }
    }

    pub fn is_guessed(&self) -> bool {
        self.decoder.as_ref().is_some_and(|decoder| decoder.encoding() == WINDOWS_1252)
    }

    /// Reads the next row, and says whether the buffer had all of one.
    pub fn read(&mut self, splitter: &mut Splitter, row: &mut Row) -> Result<bool> {
        splitter.read(&self.buffer, self.is_whole, &mut self.cursor, row)
    }

    /// Passes over all that is before a `line`.
    pub fn skip_to(&mut self, line: usize) -> Result<()> {
        while self.cursor.line < line {
            if !self.cursor.skip_line(&self.buffer, self.is_whole)? {
                if self.is_whole {
                    break;
                }
                self.refill()?;
            }
        }
        Ok(())
    }

    /// Lets go of what is before the cursor, and reads more.
    pub fn refill(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.cursor.at));
        // A long row is split again from its start each time, so it must not grow by little.
        if self.buffer.len() > 4 * PIECE { self.double() } else { self.extend() }
    }

    /// Reads as much again as the buffer has.
    pub fn double(&mut self) -> Result<()> {
        let len = self.buffer.len();
        while self.buffer.len() <= 2 * len && !self.is_whole {
            self.extend()?;
        }
        Ok(())
    }

    /// Adds what one read of the source gives.
    pub fn extend(&mut self) -> Result<()> {
        if let Some(fault) = &self.fault {
            let mut end = self.cursor;
            while end.skip_line(&self.buffer, false)? {}
            bail!("line {} {fault}", end.line);
        }
        let (held, from) = (self.bytes.len(), self.buffer.len());
        self.bytes.resize(held + PIECE, 0);
        let len = loop {
            match self.source.read(&mut self.bytes[held..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                len => break len.map_err(invalid)?,
            }
        };
        self.bytes.truncate(held + len);
        self.decode(len == 0);
        if let Some(at) = memchr::memchr(0, &self.buffer.as_bytes()[from..]) {
            self.buffer.truncate(from + at);
            self.fault = Some("has a zero byte, so the file is damaged".into());
        }
        if self.is_new {
            self.buffer
                .drain(..self.buffer.len() - self.buffer.trim_start_matches('\u{feff}').len());
            self.is_new = self.buffer.is_empty();
        }
        if len == 0 && self.fault.is_none() {
            // DOS programs end a file with Ctrl-Z.
            self.buffer.truncate(self.buffer.trim_end_matches('\x1a').len());
            self.is_whole = true;
        }
        Ok(())
    }

    /// The encoding is that of the byte-order mark, or else UTF-8 if the first letter beyond ASCII is.
    ///
    /// A statistical detector would not do. Its guess depends on the rows, and a model's names must be
    /// read alike from every file.
    fn decode(&mut self, is_last: bool) {
        if self.decoder.is_none() {
            let ascii = Encoding::ascii_valid_up_to(&self.bytes);
            self.buffer += str::from_utf8(&self.bytes[..ascii]).unwrap_or_default();
            self.bytes.drain(..ascii);
            let is_enough = is_last || self.bytes.len() >= 4 || self.bytes.contains(&b'\n');
            if self.bytes.is_empty() || !is_enough {
                return;
            }
            let encoding = match Encoding::for_bom(&self.bytes) {
                Some((marked, _)) if self.is_new && ascii == 0 => marked,
                _ if Encoding::utf8_valid_up_to(&self.bytes) > 0 => UTF_8,
                _ => WINDOWS_1252,
            };
            self.decoder = Some(encoding.new_decoder_without_bom_handling());
        }
        let Some(decoder) = &mut self.decoder else { return };
        self.buffer.reserve(3 * self.bytes.len() + 16);
        let (result, _) =
            decoder.decode_to_string_without_replacement(&self.bytes, &mut self.buffer, is_last);
        self.bytes.clear();
        if result != DecoderResult::InputEmpty {
            self.fault = Some(format!(
                "is not {}, though other lines are; save the file again in one encoding",
                decoder.encoding().name()
            ));
        }
    }
}
