//! The one error type: a code to match on, a cause to read, and where it happened.

use core::fmt;

use crate::shape::Shape;

/// A result whose error is tallygrad's.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// An argument is wrong, and will stay wrong.
    InvalidArgument,
    /// The call does not fit the machine's present state.
    FailedPrecondition,
    /// A table or a buffer is too small.
    ResourceExhausted,
    /// Someone else is using the buffer. The same call can succeed later.
    Busy,
    /// A value is NaN or infinite.
    NotFinite,
    /// The wait was cancelled.
    Cancelled,
    /// The deadline passed.
    DeadlineExceeded,
    /// The machine has been closed.
    Closed,
    /// The user's code returned an error.
    Failed,
    /// The user's code panicked.
    Panicked,
}

/// The replica and device on which something failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The device.
    pub device: u32,
    /// The replica that it was running, if any.
    pub replica: Option<u32>,
}

/// A failure. Cloning one never allocates, so it can be handed to any number of waiters.
///
/// The message is put together only when it is displayed, so firmware that just matches on
/// [`Error::code`] links no formatting code.
#[derive(Clone)]
pub struct Error {
    code: Code,
    origin: Option<Origin>,
    /// Each `{}` stands for the next of `details`.
    message: &'static str,
    details: Details,
}

#[derive(Clone)]
enum Details {
    None,
    Numbers([i64; 3]),
    Shapes([Shape; 2]),
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    Cause(alloc::sync::Arc<dyn core::error::Error + Send + Sync>),
}

impl Error {
    /// An error with a fixed message.
    pub const fn new(code: Code, message: &'static str) -> Self {
        Self { code, origin: None, message, details: Details::None }
    }

    /// An error that wraps another, or a `String`. [`Error::cause`] gives it back.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub fn with_cause(
        code: Code,
        cause: impl Into<alloc::boxed::Box<dyn core::error::Error + Send + Sync>>,
    ) -> Self {
        Self { code, origin: None, message: "{}", details: Details::Cause(cause.into().into()) }
    }

    pub(crate) const fn invalid(message: &'static str) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    pub(crate) const fn exhausted(message: &'static str) -> Self {
        Self::new(Code::ResourceExhausted, message)
    }

    pub(crate) const fn out_of_turn(message: &'static str) -> Self {
        Self::new(Code::FailedPrecondition, message)
    }

    /// Fills the message's `{}`s with up to three numbers.
    pub(crate) fn numbers<T: TryInto<i64>, const N: usize>(mut self, values: [T; N]) -> Self {
        const { assert!(N <= 3) };
        let mut numbers = [0; 3];
        for (number, value) in numbers.iter_mut().zip(values) {
            *number = value.try_into().unwrap_or(i64::MAX);
        }
        self.details = Details::Numbers(numbers);
        self
    }

    /// Fills the message's `{}`s with two shapes.
    pub(crate) fn shapes(mut self, first: Shape, second: Shape) -> Self {
        self.details = Details::Shapes([first, second]);
        self
    }

    /// Records where the error happened. The first origin stays, as the root cause's.
    #[must_use]
    pub fn at(mut self, device: u32, replica: Option<u32>) -> Self {
        self.origin.get_or_insert(Origin { device, replica });
        self
    }

    /// What kind of failure this is.
    pub fn code(&self) -> Code {
        self.code
    }

    /// Where it happened, if on a device.
    pub fn origin(&self) -> Option<Origin> {
        self.origin
    }

    /// The error that this one wraps, for downcasting. Its text is part of this error's own.
    pub fn cause(&self) -> Option<&(dyn core::error::Error + Send + Sync + 'static)> {
        match &self.details {
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Details::Cause(cause) => Some(&**cause),
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin {
            Some(Origin { device, replica: Some(replica) }) => {
                write!(f, "replica {replica} on device {device}: ")?;
            }
            Some(Origin { device, replica: None }) => write!(f, "device {device}: ")?,
            None => {}
        }
        let mut pieces = self.message.split("{}");
        f.write_str(pieces.next().unwrap_or_default())?;
        for (index, piece) in pieces.enumerate() {
            match &self.details {
                Details::Numbers(numbers) if index < 3 => write!(f, "{}", numbers[index])?,
                Details::Shapes(shapes) if index < 2 => write!(f, "{}", shapes[index])?,
                #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
                Details::Cause(cause) => write!(f, "{cause}")?,
                _ => f.write_str("{}")?,
            }
            f.write_str(piece)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.code)
    }
}

impl core::error::Error for Error {
    fn source(&self) -> Option<&(dyn core::error::Error + 'static)> {
        self.cause()?.source()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::string::ToString;

    #[test]
    fn the_message_has_its_details_and_the_first_origin() {
        let error = Error::invalid("{} is above {}").numbers([7, -3]).at(1, Some(2)).at(5, None);
        assert_eq!(error.to_string(), "replica 2 on device 1: 7 is above -3");
        let error = Error::invalid("{} and {}").shapes([2].into(), Shape::SCALAR).at(4, None);
        assert_eq!(error.to_string(), "device 4: [2] and []");
    }

    #[test]
    fn braces_in_a_users_message_stay_text() {
        assert_eq!(Error::new(Code::Failed, "got {} and {}").to_string(), "got {} and {}");
    }
}
