//! Input scaling: `(x - shift) / divisor`, while converting a row to `f32`.

use super::simd::{Simd, dispatch};

/// A row of stored features.
#[derive(Clone, Copy)]
pub(crate) enum Row<'a> {
    Bytes(&'a [u8]),
    Floats(&'a [f32]),
}

impl Row<'_> {
    #[cfg(feature = "alloc")]
    pub(crate) fn get(self, at: usize) -> f32 {
        match self {
            Row::Bytes(row) => row[at].into(),
            Row::Floats(row) => row[at],
        }
    }
}

/// The same divisor for every column, or a shift and a divisor for each.
#[derive(Clone, Copy)]
pub(crate) enum Scale<'a> {
    Uniform(f32),
    PerColumn(&'a [f32], &'a [f32]),
}

pub(crate) fn scale_row(simd: Simd, row: Row, scale: Scale, out: &mut [f32]) {
    dispatch!(simd, _ => match row {
        Row::Bytes(row) => convert(row, scale, out),
        Row::Floats(row) => convert(row, scale, out),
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
