//! Text without `core`'s formatters of numbers, which would be a third of an image.

use core::fmt;

/// Somewhere to write text: the [`CONSOLE`](crate::console::CONSOLE) or [`Board::output`](crate::Board::output).
#[derive(Clone, Copy)]
pub struct Port(pub(crate) fn(u8));

impl Port {
    /// Writes a string.
    #[inline(never)]
    pub fn text(self, text: &str) -> Self {
        text.bytes().for_each(self.0);
        self
    }

    /// Writes a whole number.
    pub fn count(self, number: u32) -> Self {
        self.digits(number, 10, 1)
    }

    /// Writes a number to six places, or `null` if it is not within a billion of zero.
    pub fn decimal(self, number: f32) -> Self {
        if !(-1e9..1e9).contains(&number) {
            return self.text("null");
        }
        let size = number.abs();
        let millionths = ((size - size as u32 as f32) * 1e6 + 0.5) as u32;
        self.text(if number < 0.0 { "-" } else { "" })
            .count(size as u32 + millionths / 1_000_000)
            .text(".")
            .digits(millionths % 1_000_000, 10, 6)
    }

    /// Writes bytes in hexadecimal.
    pub fn hex(self, bytes: &[u8]) -> Self {
        bytes.iter().fold(self, |port, &byte| port.digits(byte.into(), 16, 2))
    }

    /// Writes anything, through `core::fmt`.
    pub fn display(mut self, value: &dyn fmt::Display) -> Self {
        // A port cannot fail.
        let _ = fmt::write(&mut self, format_args!("{value}"));
        self
    }

    fn digits(self, number: u32, base: u32, at_least: i32) -> Self {
        if number >= base || at_least > 1 {
            self.digits(number / base, base, at_least - 1);
        }
        self.0(b"0123456789abcdef"[(number % base) as usize % 16]);
        self
    }
}

impl fmt::Write for Port {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text(text);
        Ok(())
    }
}
