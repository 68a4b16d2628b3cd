//! The one error type: a code to match on, a cause to read, and where it happened.

#[cfg(feature = "defmt")]
mod deferred;

use core::fmt;

use crate::shape::Shape;

/// A result whose error is tallygrad's.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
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
    /// Two parties disagree about a fact, such as a tensor's shape. One of them has a bug.
    Internal,
    /// The user's code returned an error.
    Failed,
    /// The user's code panicked.
    Panicked,
}

/// The replica and device on which something failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Origin {
    /// The device.
    pub device: u32,
    /// The replica that it was running, if any.
    pub replica: Option<u32>,
}

/// How far a round had come when a take's deadline passed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Shortfall {
    /// The contributions that the round had.
    pub had: u32,
    /// The contributions that the take asked for.
    pub needed: u32,
    /// How many known senders had not contributed.
    pub missing_count: u32,
    missing: [u32; Self::LISTED],
}

impl Shortfall {
    const LISTED: usize = 12;

    pub(crate) fn new(had: u32, needed: u32, senders: impl Iterator<Item = u32>) -> Self {
        let (mut missing, mut missing_count) = ([0; Self::LISTED], 0);
        for sender in senders {
            if let Some(listed) = missing.get_mut(missing_count as usize) {
                *listed = sender;
            }
            missing_count += 1;
        }
        Self { had, needed, missing_count, missing }
    }

    /// The known senders that had not contributed, or the first twelve of them.
    pub fn missing(&self) -> &[u32] {
        &self.missing[..Self::LISTED.min(self.missing_count as usize)]
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} contributions", self.had, self.needed)?;
        for (index, sender) in self.missing().iter().enumerate() {
            write!(f, "{}{sender}", if index == 0 { "; missing senders: " } else { ", " })?;
        }
        match self.missing_count as usize - self.missing().len() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

/// A refused call's error, with what the caller had passed in, so that it is not lost.
pub struct Refused<T> {
    /// Why the call was refused.
    pub error: Error,
    /// The caller's value.
    pub value: T,
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<T> fmt::Display for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<T> core::error::Error for Refused<T> {}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Self {
        refused.error
    }
}

/// A failure. Cloning one never allocates, so it can be handed to any number of waiters.
///
/// The message is put together only when it is displayed, so firmware that just matches on
/// [`Error::code`] links no formatting code.
#[derive(Clone)]
pub struct Error {
    code: Code,
    origin: Option<Origin>,
    subject: Option<(Subject, u16)>,
    /// Each `{}` stands for the next of `details`.
    message: &'static str,
    details: Details,
}

/// Which of a call's numbered tensors an error is about.
#[derive(Clone, Copy)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Subject {
    Argument,
    Output,
    Tensor,
}

#[derive(Clone)]
enum Details {
    None,
    Numbers([i64; 3]),
    Shapes([Shape; 2]),
    Shortfall(Shortfall),
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    Cause(alloc::sync::Arc<dyn core::error::Error + Send + Sync>),
}

impl Error {
    /// An error with a fixed message.
    pub const fn new(code: Code, message: &'static str) -> Self {
        Self { code, origin: None, subject: None, message, details: Details::None }
    }

    /// An error that wraps another, or a `String`. [`Error::cause`] gives it back.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub fn with_cause(
        code: Code,
        cause: impl Into<alloc::boxed::Box<dyn core::error::Error + Send + Sync>>,
    ) -> Self {
        Self {
            code,
            origin: None,
            subject: None,
            message: "{}",
            details: Details::Cause(cause.into().into()),
        }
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

    /// Says which tensor the message is about.
    pub(crate) fn about(mut self, subject: Subject, index: usize) -> Self {
        self.subject = Some((subject, index.try_into().unwrap_or(u16::MAX)));
        self
    }

    /// Puts a name in front of the message, where there is an allocator to keep it in.
    pub(crate) fn named(self, name: &str) -> Self {
        #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
        return Self::with_cause(
            self.code,
            alloc::format!("{name}: {}", Self { subject: None, ..self }),
        );
        #[cfg(not(all(feature = "alloc", target_has_atomic = "ptr")))]
        return (name, self).1;
    }

    pub(crate) fn short_of(shortfall: Shortfall) -> Self {
        let mut error = Self::new(Code::DeadlineExceeded, "the take timed out with {}");
        error.details = Details::Shortfall(shortfall);
        error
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

    /// For a take that timed out: how many contributions it had, and who was missing.
    pub fn shortfall(&self) -> Option<&Shortfall> {
        match &self.details {
            Details::Shortfall(shortfall) => Some(shortfall),
            _ => None,
        }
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
        match self.subject {
            Some((Subject::Argument, index)) => write!(f, "argument {index}: ")?,
            Some((Subject::Output, index)) => write!(f, "output {index}: ")?,
            Some((Subject::Tensor, index)) => write!(f, "tensor {index}: ")?,
            None => {}
        }
        let mut pieces = self.message.split("{}");
        f.write_str(pieces.next().unwrap_or_default())?;
        for (index, piece) in pieces.enumerate() {
            match &self.details {
                Details::Numbers(numbers) if index < 3 => write!(f, "{}", numbers[index])?,
                Details::Shapes(shapes) if index < 2 => write!(f, "{}", shapes[index])?,
                Details::Shortfall(shortfall) => write!(f, "{shortfall}")?,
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
