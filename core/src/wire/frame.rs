//! A message as bytes: a header that says whose it is, its fields, and a checksum. `docs/wire.md`
//! specifies it.

use crc::{CRC_32_ISCSI, Crc, Table};

use super::message::Message;
use crate::error::{Code, Error, Result};

const MAGIC: [u8; 2] = *b"TG";
const VERSION: u8 = 1;
/// The bytes of a frame that are not its message's fields.
pub(super) const OVERHEAD: usize = 28;

/// Sixteen tables are about eight times as fast as one, and take 16 KiB.
const TABLES: usize = if cfg!(target_os = "none") { 1 } else { 16 };
static CRC: Crc<u32, Table<TABLES>> = Crc::<u32, Table<TABLES>>::new(&CRC_32_ISCSI);

pub(super) fn checksum(bytes: &[u8]) -> u32 {
    CRC.checksum(bytes)
}

/// Whose frame it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    /// The checksum of the run's name.
    pub(super) run: u32,
    /// Names one life of the coordinator. It is 0 from a worker that knows of none.
    pub(super) context: u64,
    /// Names one life of the worker.
    pub(super) session: u64,
}

pub(super) fn malformed() -> Error {
    Error::invalid("the frame is malformed")
}

/// Writes a frame to the front of `buffer`, or gives `None` if it does not fit.
pub(super) fn encode(header: Header, message: &Message<'_>, buffer: &mut [u8]) -> Option<usize> {
    let room = buffer.len().checked_sub(4)?;
    let mut writer = Writer { rest: &mut buffer[..room] };
    writer.put(MAGIC)?.put([VERSION, message.kind()])?.u32(header.run)?;
    message.write(writer.u64(header.context)?.u64(header.session)?)?;
    let len = room - writer.rest.len();
    let (body, rest) = buffer.split_at_mut(len);
    rest[..4].copy_from_slice(&checksum(body).to_le_bytes());
    Some(len + 4)
}

/// Reads a frame of `run`. A whole frame of another version or run is `FailedPrecondition`, and
/// anything else that is wrong is `InvalidArgument`.
pub(super) fn decode(run: u32, bytes: &[u8]) -> Result<(Header, Message<'_>)> {
    // Every version starts and ends like this, so damage is never taken for another version.
    let Some(([b'T', b'G', version, body @ ..], sum)) = bytes.split_last_chunk() else {
        return Err(Error::invalid("it is not a tallygrad frame"));
    };
    if checksum(&bytes[..bytes.len() - 4]) != u32::from_le_bytes(*sum) {
        return Err(Error::invalid("the frame is damaged: its checksum does not match"));
    }
    if *version != VERSION {
        let message = "the frame has version {}, but this release speaks {}";
        return Err(Error::new(Code::FailedPrecondition, message).numbers([*version, VERSION]));
    }
    let mut reader = Reader { rest: body };
    let (kind, header) = reader.header().ok_or_else(malformed)?;
    if header.run != run {
        return Err(Error::new(Code::FailedPrecondition, "the frame belongs to another run"));
    }
    let message = Message::read(kind, &mut reader).filter(|_| reader.rest.is_empty());
    Ok((header, message.ok_or_else(malformed)?))
}

/// Whether `bytes`, which [`decode`] has refused with `error`, are of another version.
pub(super) fn is_other_version(bytes: &[u8], error: &Error) -> bool {
    error.code() == Code::FailedPrecondition && bytes.get(MAGIC.len()) != Some(&VERSION)
}

pub(super) struct Writer<'a> {
    rest: &'a mut [u8],
}

impl Writer<'_> {
    pub(super) fn put(&mut self, bytes: impl AsRef<[u8]>) -> Option<&mut Self> {
        let bytes = bytes.as_ref();
        self.rest.split_off_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(self)
    }

    pub(super) fn u32(&mut self, number: u32) -> Option<&mut Self> {
        self.put(number.to_le_bytes())
    }

    pub(super) fn u64(&mut self, number: u64) -> Option<&mut Self> {
        self.put(number.to_le_bytes())
    }

    /// Writes as much of `text` as fits.
    pub(super) fn text(&mut self, text: &str) -> Option<&mut Self> {
        self.put(&text[..text.floor_char_boundary(self.rest.len())])
    }
}

pub(super) struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub(super) fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }

    pub(super) fn u8(&mut self) -> Option<u8> {
        self.take().map(u8::from_le_bytes)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    pub(super) fn rest(&mut self) -> &'a [u8] {
        core::mem::take(&mut self.rest)
    }

    fn header(&mut self) -> Option<(u8, Header)> {
        Some((self.u8()?, Header { run: self.u32()?, context: self.u64()?, session: self.u64()? }))
    }
}
