//! The error with its message and details.

use core::fmt;

use super::{Code, Origin, Shortfall, Subject};
use crate::shape::Shape;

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
        Self::new(code, "{}").with(Details::Cause(cause.into().into()))
    }

    /// An error whose message is put together now.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub(crate) fn formatted(code: Code, message: fmt::Arguments<'_>) -> Self {
        Self::with_cause(code, alloc::fmt::format(message))
    }

    fn with(mut self, details: Details) -> Self {
        self.details = details;
        self
    }

    /// Fills the message's `{}`s with up to three numbers.
    pub(crate) fn numbers<T: TryInto<i64> + Copy, const N: usize>(self, values: [T; N]) -> Self {
        const { assert!(N <= 3) };
        let number = |at: usize| if at < N { values[at].try_into().unwrap_or(i64::MAX) } else { 0 };
        self.with(Details::Numbers([number(0), number(1), number(2)]))
    }

    /// Fills the message's `{}`s with two shapes.
    pub(crate) fn shapes(self, first: &Shape, second: &Shape) -> Self {
        self.with(Details::Shapes([*first, *second]))
    }

    /// Says which tensor the message is about.
    pub(crate) fn about(mut self, subject: Subject, index: usize) -> Self {
        self.subject = Some((subject, index.try_into().unwrap_or(u16::MAX)));
        self
    }

    /// Puts a name in front of the message, where there is an allocator to keep it in.
    pub(crate) fn named(self, _name: &str) -> Self {
        cfg_select! {
            all(feature = "alloc", target_has_atomic = "ptr") => {
                Self::formatted(self.code, format_args!("{_name}: {}", Self { subject: None, ..self }))
            }
            _ => self,
        }
    }

    pub(crate) fn short_of(shortfall: Shortfall) -> Self {
        Self::new(Code::DeadlineExceeded, "the take timed out with {}")
            .with(Details::Shortfall(shortfall))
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
        if let Some(Origin { device, replica }) = self.origin {
            if let Some(replica) = replica {
                write!(f, "replica {replica} on ")?;
            }
            write!(f, "device {device}: ")?;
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
                Details::Shapes(shapes) if index < 2 => shapes[index].fmt(f)?,
                Details::Shortfall(shortfall) => shortfall.fmt(f)?,
                #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
                Details::Cause(cause) => write!(f, "{cause}")?,
                _ => f.write_str("{}")?,
            }
            f.write_str(piece)?;
        }
        Ok(())
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Error {
    fn format(&self, f: defmt::Formatter<'_>) {
        use defmt::write;

        write!(f, "{}: ", self.code);
        if let Some(origin) = self.origin {
            write!(f, "{}: ", origin);
        }
        if let Some((subject, index)) = self.subject {
            write!(f, "{} {=u16}: ", subject, index);
        }
        let mut pieces = self.message.split("{}");
        write!(f, "{=str}", pieces.next().unwrap_or_default());
        for (index, piece) in pieces.enumerate() {
            match &self.details {
                Details::Numbers(numbers) if index < 3 => write!(f, "{=i64}", numbers[index]),
                Details::Shapes(shapes) if index < 2 => write!(f, "{}", shapes[index]),
                Details::Shortfall(shortfall) => write!(f, "{}", shortfall),
                #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
                Details::Cause(cause) => write!(f, "{}", defmt::Display2Format(cause)),
                _ => write!(f, "{{}}"),
            }
            write!(f, "{=str}", piece);
        }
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
        let error = Error::invalid("{} and {}").shapes(&[2].into(), &Shape::SCALAR).at(4, None);
        assert_eq!(error.to_string(), "device 4: [2] and []");
    }

    #[test]
    fn braces_in_a_users_message_stay_text() {
        assert_eq!(Error::new(Code::Failed, "got {} and {}").to_string(), "got {} and {}");
    }
}
