//! The quick way to nearly every number: up to 15 digits, with at most a minus sign and one mark.

use crate::schema::Mark;

pub struct Plain {
    digits: u64,
    is_negative: bool,
    pub mark: Option<Mark>,
    /// The digits after the mark.
    pub decimals: usize,
}

/// The digits as one integer, and any other byte with the count of the digits after it.
type Digits = (u64, Option<(u8, usize)>);

impl Plain {
    #[inline(always)]
    pub fn of(cell: &str) -> Option<Self> {
        let is_negative = *cell.as_bytes().first()? == b'-';
        let bytes = &cell.as_bytes()[usize::from(is_negative)..];
        let (digits, other) = match bytes.len() {
            4..=8 => at_once(bytes)?,
            1..=15 => one_by_one(bytes)?,
            _ => return None,
        };
        let (mark, decimals) = match other {
            None => (None, 0),
            Some(_) if bytes.len() == 1 => return None,
            Some((b'.', decimals)) => (Some(Mark::Point), decimals),
            Some((b',', decimals)) => (Some(Mark::Comma), decimals),
            Some(_) => return None,
        };
        Some(Self { digits, is_negative, mark, decimals })
    }

    /// The digits and the power of ten are both exact, so one division rounds as any parser does.
    #[inline(always)]
    pub fn value(&self) -> f64 {
        const TENS: [f64; 15] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
        let size = self.digits as i64 as f64 / TENS[self.decimals];
        f64::from_bits(size.to_bits() | u64::from(self.is_negative) << 63)
    }
}

#[inline(always)]
fn one_by_one(bytes: &[u8]) -> Option<Digits> {
    let (mut digits, mut other) = (0, None);
    for (at, &byte) in bytes.iter().enumerate() {
        if byte.is_ascii_digit() {
            digits = 10 * digits + u64::from(byte - b'0');
        } else if other.replace((byte, bytes.len() - at - 1)).is_some() {
            return None;
        }
    }
    Some((digits, other))
}

/// The same for 4 to 8 bytes, in one word. No branch depends on their count, which a CPU cannot guess.
#[inline(always)]
fn at_once(bytes: &[u8]) -> Option<Digits> {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    let [first, last] =
        [bytes.first_chunk()?, bytes.last_chunk()?].map(|it| u32::from_le_bytes(*it));
    let word = u64::from(first) | u64::from(last) << (8 * (bytes.len() - 4));
    // Each byte is now its digit's value, with the last one highest, after leading zeros.
    let mut word = (word ^ (EACH * 0x30)) << (8 * (8 - bytes.len()));
    let (over_nine, mut other) = ((word.wrapping_add(EACH * 0x76) | word) & (EACH * 0x80), None);
    if over_nine != 0 {
        let bit = over_nine.trailing_zeros() - 7;
        other = Some(((word >> bit) as u8 ^ 0x30, 7 - bit as usize / 8));
        let before = (1 << bit) - 1;
        word = (word & before) << 8 | word & (!before << 8);
    }
    for (scale, bits, mask) in [
        (10, 8, 0x00ff_00ff_00ff_00ff),
        (100, 16, 0x0000_ffff_0000_ffff),
        (10_000, 32, 0xffff_ffff),
    ] {
        word = word.wrapping_mul(scale).wrapping_add(word >> bits) & mask;
    }
    (over_nine & over_nine.wrapping_sub(1) == 0).then_some((word, other))
}
