//! An error as it crosses the wire: its code and the start of its text.

use core::fmt::{self, Write};

use super::frame::{Reader, Writer};
use crate::error::{Code, Error};

/// A code's number on the wire is its place here.
const CODES: [Code; 11] = [
    Code::Failed,
    Code::InvalidArgument,
    Code::FailedPrecondition,
    Code::ResourceExhausted,
    Code::Busy,
    Code::NotFinite,
    Code::Cancelled,
    Code::DeadlineExceeded,
    Code::Closed,
    Code::Internal,
    Code::Panicked,
];

/// The most bytes of a reason's text.
const MOST: usize = 240;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Reason {
    code: Code,
    /// It has no control characters, so a peer cannot write escape codes to a terminal through it.
    text: heapless::String<MOST>,
}

impl Reason {
    pub(super) fn of(error: &Error) -> Self {
        Self::new(error.code(), error)
    }

    fn new(code: Code, text: impl fmt::Display) -> Self {
        let mut reason = Self { code, text: heapless::String::new() };
        // It fails only by running out of room, and then the start will do.
        let _ = write!(reason, "{text}");
        reason
    }

    /// The error, after `whose`. With no allocator for the text, it has only the code and `whose`.
    pub(super) fn into_error(self, whose: &'static str) -> Error {
        #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
        return Error::with_cause(self.code, alloc::format!("{whose}: {}", self.text));
        #[cfg(not(all(feature = "alloc", target_has_atomic = "ptr")))]
        return Error::new(self.code, whose);
    }

    /// The error, as the peer put it.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub(super) fn quoted(&self) -> Error {
        Error::with_cause(self.code, self.text.as_str())
    }

    pub(super) fn write(&self, writer: &mut Writer<'_>) -> Option<()> {
        let code = CODES.iter().position(|&code| code == self.code).unwrap_or(0);
        writer.put([code as u8])?.text(&self.text).map(drop)
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let code = CODES.get(usize::from(reader.u8()?)).copied().unwrap_or(Code::Failed);
        Some(Self::new(code, str::from_utf8(reader.rest()).ok()?))
    }
}

impl Write for Reason {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut plain = text.chars().map(|char| if char.is_control() { ' ' } else { char });
        plain.try_for_each(|char| self.text.push(char)).map_err(|_| fmt::Error)
    }
}
