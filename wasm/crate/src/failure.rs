//! The core's errors as thrown values, and thrown values as the core's errors.

use alloc::{string::ToString, vec::Vec};
use core::fmt;

use tallygrad_core::{Code, Error, Refused};
use wasm_bindgen::JsValue;

use crate::host;

pub type Result<T, E = Failure> = core::result::Result<T, E>;

/// A value to throw.
pub struct Failure(pub JsValue);

/// The names in `src/errors.ts`.
const CODES: [(Code, &str); 9] = [
    (Code::InvalidArgument, "invalid_argument"),
    (Code::FailedPrecondition, "failed_precondition"),
    (Code::ResourceExhausted, "resource_exhausted"),
    (Code::Busy, "busy"),
    (Code::NotFinite, "not_finite"),
    (Code::Cancelled, "cancelled"),
    (Code::DeadlineExceeded, "deadline_exceeded"),
    (Code::Closed, "closed"),
    (Code::Failed, "failed"),
];

impl From<Error> for Failure {
    #[inline(never)]
    fn from(error: Error) -> Self {
        let code = CODES.iter().find(|(code, _)| *code == error.code());
        let cause = error.cause().and_then(|cause| cause.downcast_ref());
        let (mut origin, mut shortfall) = (Vec::new(), Vec::new());
        if let Some(at) = error.origin() {
            origin.extend_from_slice(&[at.device]);
            origin.extend_from_slice(at.replica.as_slice());
        }
        if let Some(short) = error.shortfall() {
            shortfall.extend_from_slice(&[short.had, short.needed, short.missing_count]);
            shortfall.extend_from_slice(short.missing());
        }
        Self(host::error(
            code.map_or("internal", |(_, name)| name),
            &error.to_string(),
            cause.map_or(JsValue::UNDEFINED, |Thrown(value)| value.clone()),
            &origin,
            &shortfall,
        ))
    }
}

impl<T> From<Refused<T>> for Failure {
    fn from(refused: Refused<T>) -> Self {
        refused.error.into()
    }
}

impl From<Failure> for JsValue {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

#[inline(never)]
pub fn invalid(message: &'static str) -> Failure {
    Error::new(Code::InvalidArgument, message).into()
}

#[inline(never)]
pub fn out_of_memory() -> Failure {
    Error::new(Code::ResourceExhausted, "WebAssembly has no memory for this").into()
}

/// Keeps what JavaScript threw as the cause. A `TallygradError` gets its own code back in `host::error`.
#[inline(never)]
pub fn thrown(value: JsValue) -> Error {
    Error::with_cause(Code::Failed, Thrown(value))
}

struct Thrown(JsValue);

impl fmt::Display for Thrown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&host::describe(&self.0))
    }
}

impl fmt::Debug for Thrown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for Thrown {}
