//! `defmt` formatting of the values that cannot derive it.

use defmt::{Format, Formatter, write};

use crate::{error::Refused, kernel::Simd, shape::Shape, train::WeightsHash};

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
