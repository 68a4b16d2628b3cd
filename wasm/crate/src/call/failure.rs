//! The core's errors as thrown values, and thrown values as the core's errors.

use alloc::string::ToString;
use core::fmt;

use tallygrad_core::Code;

use super::{Error, JsValue, Reply, Result, list, tuple};
use crate::host;

/// The order of the names in `src/errors.ts`.
const CODES: [Code; 9] = [
    Code::InvalidArgument,
    Code::FailedPrecondition,
    Code::ResourceExhausted,
    Code::Busy,
    Code::NotFinite,
    Code::Cancelled,
    Code::DeadlineExceeded,
    Code::Closed,
    Code::Failed,
];

/// As `errorOf` in `src/errors.ts` reads it.
impl Reply for &Error {
    fn send(self) {
        tuple![
            CODES.iter().position(|&code| code == self.code()).unwrap_or(CODES.len()),
            &*self.to_string(),
            list(self.cause().and_then(|cause| cause.downcast_ref()).map(|Thrown(value)| value)),
            self.origin().map(|at| tuple![at.device, at.replica]),
            self.shortfall().map(|short| {
                let missing = short.missing().iter().copied();
                tuple![short.had, short.needed, short.missing_count, list(missing)]
            })
        ];
    }
}

/// Has the host throw the error, if there is one, once the export has returned.
pub fn end(outcome: Result<()>) {
    if let Err(error) = outcome {
        host::fail();
        error.send();
    }
}

#[inline(always)]
pub fn invalid(message: &'static str) -> Error {
    Error::new(Code::InvalidArgument, message)
}

#[inline(never)]
pub fn out_of_memory() -> Error {
    Error::new(Code::ResourceExhausted, "WebAssembly has no memory for this")
}

/// Keeps what JavaScript threw as the cause.
#[inline(never)]
pub fn thrown(value: JsValue) -> Error {
    Error::with_cause(Code::Failed, Thrown(value))
}

/// It has no text here, where it ends a message. The host adds that, since reading it can run the
/// user's code.
struct Thrown(JsValue);

impl fmt::Display for Thrown {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

impl fmt::Debug for Thrown {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

impl core::error::Error for Thrown {}
