//! `defmt` formatting of errors, and of the values in messages that cannot derive it.

use defmt::{Format, Formatter, write};

use super::{Details, Error, Refused};
use crate::{kernel::Simd, shape::Shape, train::WeightsHash};

impl Format for Error {
    fn format(&self, f: Formatter<'_>) {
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

impl<T> Format for Refused<T> {
    fn format(&self, f: Formatter<'_>) {
        write!(f, "{}", self.error);
    }
}

impl Format for Shape {
    fn format(&self, f: Formatter<'_>) {
        write!(f, "[");
        for (axis, dim) in self.dims().enumerate() {
            let comma = if axis == 0 { "" } else { ", " };
            match dim {
                Self::ANY => write!(f, "{=str}?", comma),
                dim => write!(f, "{=str}{=usize}", comma, dim),
            }
        }
        write!(f, "]");
    }
}

impl Format for Simd {
    fn format(&self, f: Formatter<'_>) {
        write!(f, "{=str}", self.name());
    }
}

impl Format for WeightsHash {
    fn format(&self, f: Formatter<'_>) {
        self.0.iter().for_each(|byte| write!(f, "{=u8:02x}", byte));
    }
}
