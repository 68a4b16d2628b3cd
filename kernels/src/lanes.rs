//! The few vector operations that kernels need, over a vector register or a single `f32`.

use core::ops::{Add, Div, Mul, Sub};

use fearless_simd::prelude::*;

/// Every operation is one correctly rounded IEEE 754 operation per lane.
pub trait Lanes: Copy {
    type V: Copy
        + Add<Output = Self::V>
        + Sub<Output = Self::V>
        + Mul<Output = Self::V>
        + Div<Output = Self::V>;
    const LEN: usize;
    /// How many of the level's own vectors are side by side in one of these.
    const PARTS: usize = 1;
    /// Vectors of eight, whatever the registers hold, for work that is seldom wider.
    type Eight: Lanes;

    fn eight(self) -> Self::Eight;
    fn splat(self, value: f32) -> Self::V;
    /// Reads the first `LEN` elements.
    fn load(self, from: &[f32]) -> Self::V;
    /// Writes the first `LEN` elements.
    fn store(self, value: Self::V, to: &mut [f32]);
    fn sqrt(self, value: Self::V) -> Self::V;
    /// Zero where the magnitude is below `limit`. NaN stays.
    fn zero_below(self, value: Self::V, limit: f32) -> Self::V;
    /// Bit `i` is set unless lane `i` is a zero.
    fn nonzero(self, value: Self::V) -> u64;
    /// The larger, or `a` at a tie. A NaN wins.
    fn maximum(self, a: Self::V, b: Self::V) -> Self::V;
    /// `b` where `a` is above zero or NaN, else zero.
    fn gate(self, a: Self::V, b: Self::V) -> Self::V;
    /// `then` where `a == b`, and `otherwise` elsewhere.
    fn if_equal(self, a: Self::V, b: Self::V, then: Self::V, otherwise: Self::V) -> Self::V;
    /// The lanes of `a` and of `b` in turn.
    fn interleave(self, a: Self::V, b: Self::V) -> (Self::V, Self::V);
}

/// A number to divide by. A power of two has an exact reciprocal, which is quicker to multiply by.
#[derive(Clone, Copy)]
pub enum Divisor {
    Any(f32),
    Reciprocal(f32),
}

impl Divisor {
    #[inline(always)]
    pub fn new(divisor: f32) -> Self {
        let is_power_of_two = divisor.is_normal() && divisor.to_bits() << 9 == 0;
        if is_power_of_two { Self::Reciprocal(1.0 / divisor) } else { Self::Any(divisor) }
    }

    #[inline(always)]
    pub fn divide<L: Lanes>(self, lanes: L, value: L::V) -> L::V {
        match self {
            Self::Any(divisor) => value / lanes.splat(divisor),
            Self::Reciprocal(factor) => value * lanes.splat(factor),
        }
    }
}

/// Work whose columns are independent, so that it can be done in strips of any width.
pub(crate) trait Strips {
    /// Does `L::LEN` columns from `column` on. It must be `#[inline(always)]`.
    fn strip<L: Lanes>(&mut self, lanes: L, column: usize);

    /// Does one column. Every level shares this one copy.
    #[inline(never)]
    fn single(&mut self, column: usize) {
        self.strip(Scalar, column);
    }
}

/// Does all `columns` of `work`, in the widest strips that fit a register.
#[inline(always)]
pub(crate) fn in_strips<L: Lanes>(lanes: L, columns: usize, work: &mut impl Strips) {
    strips_from(lanes, 0, columns, work);
}

/// [`in_strips`], but first in strips of several registers: four of AVX-512's 32, or two of another's.
#[inline(always)]
pub(crate) fn in_wide_strips<L: Lanes>(lanes: L, columns: usize, work: &mut impl Strips) {
    let mut column = 0;
    while const { L::LEN == 16 } && columns - column >= 4 * L::LEN {
        work.strip(Twice(Twice(lanes)), column);
        column += 4 * L::LEN;
    }
    while const { L::LEN > 1 } && columns - column >= 2 * L::LEN {
        work.strip(Twice(lanes), column);
        column += 2 * L::LEN;
    }
    strips_from(lanes, column, columns, work);
}

#[inline(always)]
fn strips_from<L: Lanes>(lanes: L, mut column: usize, columns: usize, work: &mut impl Strips) {
    while const { L::LEN > 1 } && columns - column >= L::LEN {
        work.strip(lanes, column);
        column += L::LEN;
    }
    if const { L::LEN > 8 } && columns - column >= 8 {
        work.strip(lanes.eight(), column);
        column += 8;
    }
    (column..columns).for_each(|column| work.single(column));
}

#[derive(Clone, Copy)]
pub struct Scalar;

impl Lanes for Scalar {
    type V = f32;
    const LEN: usize = 1;
    type Eight = Self;

    #[inline(always)]
    fn eight(self) -> Self {
        self
    }

    #[inline(always)]
    fn splat(self, value: f32) -> f32 {
        value
    }

    #[inline(always)]
    fn load(self, from: &[f32]) -> f32 {
        from[0]
    }

    #[inline(always)]
    fn store(self, value: f32, to: &mut [f32]) {
        to[0] = value;
    }

    #[inline(always)]
    fn sqrt(self, value: f32) -> f32 {
        // Without `std`, wasm's instruction for this can be had only for a vector.
        #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
        {
            use core::arch::wasm32::{f32x4_extract_lane, f32x4_splat, f32x4_sqrt};
            f32x4_extract_lane::<0>(f32x4_sqrt(f32x4_splat(value)))
        }
        #[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
        libm::sqrtf(value)
    }

    #[inline(always)]
    fn zero_below(self, value: f32, limit: f32) -> f32 {
        if value.abs() < limit { 0.0 } else { value }
    }

    #[inline(always)]
    fn nonzero(self, value: f32) -> u64 {
        u64::from(value != 0.0)
    }

    #[inline(always)]
    fn maximum(self, a: f32, b: f32) -> f32 {
        if b > a || b.is_nan() { b } else { a }
    }

    #[inline(always)]
    fn gate(self, a: f32, b: f32) -> f32 {
        if a <= 0.0 { 0.0 } else { b }
    }

    #[inline(always)]
    fn if_equal(self, a: f32, b: f32, then: f32, otherwise: f32) -> f32 {
        if a == b { then } else { otherwise }
    }

    #[inline(always)]
    fn interleave(self, a: f32, b: f32) -> (f32, f32) {
        (a, b)
    }
}

#[derive(Clone, Copy)]
#[allow(dead_code, reason = "a microcontroller has no vectors")]
pub struct Vectors<S>(pub S);

#[derive(Clone, Copy)]
#[allow(dead_code, reason = "a microcontroller has no vectors")]
pub struct Eights<S>(S);

macro_rules! vectors {
    ($name:ident, $vector:ty) => {
        impl<S: Simd> Lanes for $name<S> {
            type V = $vector;
            const LEN: usize = <$vector>::LEN;
            type Eight = Eights<S>;

            #[inline(always)]
            fn eight(self) -> Eights<S> {
                Eights(self.0)
            }

            #[inline(always)]
            fn splat(self, value: f32) -> Self::V {
                <$vector>::splat(self.0, value)
            }

            #[inline(always)]
            fn load(self, from: &[f32]) -> Self::V {
                <$vector>::from_slice(self.0, &from[..Self::LEN])
            }

            #[inline(always)]
            fn store(self, value: Self::V, to: &mut [f32]) {
                value.store_slice(&mut to[..Self::LEN]);
            }

            #[inline(always)]
            fn sqrt(self, value: Self::V) -> Self::V {
                value.sqrt()
            }

            #[inline(always)]
            fn zero_below(self, value: Self::V, limit: f32) -> Self::V {
                value.abs().simd_lt(limit).select(self.splat(0.0), value)
            }

            #[inline(always)]
            fn nonzero(self, value: Self::V) -> u64 {
                (!value.simd_eq(0.0)).to_bitmask()
            }

            #[inline(always)]
            fn maximum(self, a: Self::V, b: Self::V) -> Self::V {
                b.simd_eq(b).select(b.simd_gt(a).select(b, a), b)
            }

            #[inline(always)]
            fn gate(self, a: Self::V, b: Self::V) -> Self::V {
                a.simd_le(0.0).select(self.splat(0.0), b)
            }

            #[inline(always)]
            fn if_equal(self, a: Self::V, b: Self::V, then: Self::V, other: Self::V) -> Self::V {
                a.simd_eq(b).select(then, other)
            }

            #[inline(always)]
            fn interleave(self, a: Self::V, b: Self::V) -> (Self::V, Self::V) {
                a.interleave(b)
            }
        }
    };
}

vectors!(Vectors, S::f32s);
vectors!(Eights, fearless_simd::f32x8<S>);

/// Two vectors side by side, as one.
#[derive(Clone, Copy)]
pub struct Twice<L>(pub L);

#[derive(Clone, Copy)]
pub struct Pair<V>(V, V);

macro_rules! in_pairs {
    ($($operator:ident $method:ident),*) => {$(
        impl<V: $operator<Output = V>> $operator for Pair<V> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0), self.1.$method(other.1))
            }
        }
    )*};
}

in_pairs!(Add add, Sub sub, Mul mul, Div div);

impl<L: Lanes> Lanes for Twice<L> {
    type V = Pair<L::V>;
    const LEN: usize = 2 * L::LEN;
    const PARTS: usize = 2 * L::PARTS;
    type Eight = L::Eight;

    #[inline(always)]
    fn eight(self) -> L::Eight {
        self.0.eight()
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::V {
        Pair(self.0.splat(value), self.0.splat(value))
    }

    #[inline(always)]
    fn load(self, from: &[f32]) -> Self::V {
        let from = &from[..Self::LEN];
        Pair(self.0.load(from), self.0.load(&from[L::LEN..]))
    }

    #[inline(always)]
    fn store(self, value: Self::V, to: &mut [f32]) {
        let to = &mut to[..Self::LEN];
        self.0.store(value.0, to);
        self.0.store(value.1, &mut to[L::LEN..]);
    }

    #[inline(always)]
    fn sqrt(self, value: Self::V) -> Self::V {
        Pair(self.0.sqrt(value.0), self.0.sqrt(value.1))
    }

    #[inline(always)]
    fn zero_below(self, value: Self::V, limit: f32) -> Self::V {
        Pair(self.0.zero_below(value.0, limit), self.0.zero_below(value.1, limit))
    }

    #[inline(always)]
    fn nonzero(self, value: Self::V) -> u64 {
        self.0.nonzero(value.0) | self.0.nonzero(value.1) << L::LEN
    }

    #[inline(always)]
    fn maximum(self, a: Self::V, b: Self::V) -> Self::V {
        Pair(self.0.maximum(a.0, b.0), self.0.maximum(a.1, b.1))
    }

    #[inline(always)]
    fn gate(self, a: Self::V, b: Self::V) -> Self::V {
        Pair(self.0.gate(a.0, b.0), self.0.gate(a.1, b.1))
    }

    #[inline(always)]
    fn if_equal(self, a: Self::V, b: Self::V, then: Self::V, other: Self::V) -> Self::V {
        Pair(self.0.if_equal(a.0, b.0, then.0, other.0), self.0.if_equal(a.1, b.1, then.1, other.1))
    }

    #[inline(always)]
    fn interleave(self, a: Self::V, b: Self::V) -> (Self::V, Self::V) {
        let (low, high) = (self.0.interleave(a.0, b.0), self.0.interleave(a.1, b.1));
        (Pair(low.0, low.1), Pair(high.0, high.1))
    }
}
