//! Input scaling: `(x - shift) / divisor`, while converting a row to `f32`.

use crate::{Isa, dispatch};

/// A row of stored features.
#[derive(Clone, Copy)]
pub enum Row<'a> {
    Bytes(&'a [u8]),
    Floats(&'a [f32]),
}

/// How many rows ahead to [`Row::prefetch`], on targets that can.
pub const LOOKAHEAD: usize = if cfg!(target_arch = "x86_64") { 2 } else { 0 };

impl Row<'_> {
    #[inline]
    pub fn get(self, at: usize) -> f32 {
        match self {
            Row::Bytes(row) => row[at].into(),
            Row::Floats(row) => row[at],
        }
    }

    /// Asks for the start of the row to be brought into the cache. Shuffled rows are seldom there,
    /// and are too short for the CPU to notice in time that they are being read in order.
    #[inline]
    pub fn prefetch(self) {
        let bytes = match self {
            Row::Bytes(row) => row,
            Row::Floats(row) => bytemuck::cast_slice(row),
        };
        for _byte in bytes.iter().step_by(64).take(32).chain(bytes.last()) {
            #[cfg(target_arch = "x86_64")]
            #[expect(unsafe_code, reason = "the intrinsic needs a target feature")]
            // SAFETY: every x86-64 CPU has SSE, and a prefetch changes nothing but the cache.
            unsafe {
                use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
                _mm_prefetch::<_MM_HINT_T0>(core::ptr::from_ref(_byte).cast());
            }
        }
    }
}

/// The same divisor for every column, or a shift and a divisor for each.
#[derive(Clone, Copy)]
pub enum Scale<'a> {
    Uniform(f32),
    PerColumn(&'a [f32], &'a [f32]),
}

pub fn scale_row(isa: Isa, row: Row, scale: Scale, out: &mut [f32]) {
    dispatch!(isa, _ => match row {
        Row::Bytes(row) => convert(row, scale, out),
        Row::Floats(row) => convert(row, scale, out),
    });
}

/// The same for a row that is in its place already.
pub fn scale_in_place(isa: Isa, scale: Scale, row: &mut [f32]) {
    dispatch!(isa, _ => match scale {
        Scale::Uniform(divisor) => row.iter_mut().for_each(|x| *x /= divisor),
        Scale::PerColumn(shifts, divisors) => {
            for (x, (shift, divisor)) in row.iter_mut().zip(shifts.iter().zip(divisors)) {
                *x = (*x - shift) / divisor;
            }
        }
    });
}

#[inline(always)]
fn convert<T: Copy + Into<f32>>(row: &[T], scale: Scale, out: &mut [f32]) {
    let pairs = out.iter_mut().zip(row);
    match scale {
        Scale::Uniform(divisor) => pairs.for_each(|(out, &x)| *out = x.into() / divisor),
        Scale::PerColumn(shifts, divisors) => {
            for ((out, &x), (shift, divisor)) in pairs.zip(shifts.iter().zip(divisors)) {
                *out = (x.into() - shift) / divisor;
            }
        }
    }
}
