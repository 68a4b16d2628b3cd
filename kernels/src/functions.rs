//! Functions of `libm` for a vector at a time: the same operations and so the same bits, with
//! selections in place of branches. Each gives NaN for the rare values that it leaves to `libm`.

// The methods and their constants are those of FreeBSD's e_expf.c, s_expm1f.c, e_logf.c, s_log1pf.c
// and s_erff.c, as in libm. Conversion to float by Ian Lance Taylor, Cygnus Support.
//
// Copyright (C) 1993 by Sun Microsystems, Inc. All rights reserved.
// Developed at SunPro, a Sun Microsystems, Inc. business. Permission to use, copy, modify, and
// distribute this software is freely granted, provided that this notice is preserved.

use core::f32::consts::LOG2_E;

use fearless_simd::prelude::*;

use crate::{
    Isa, dispatch,
    lanes::{Scalar, Vectors},
};

#[derive(Clone, Copy, Debug)]
pub enum Function {
    Exp,
    Log,
    Sqrt,
    Tanh,
    Sigmoid,
    Erf,
    Softplus,
    Floor,
    Round,
}

/// Writes a `function` of each element of `from`. `exact` is the same function of one number.
#[inline(never)]
pub fn map(isa: Isa, function: Function, exact: fn(f32) -> f32, from: &[f32], to: &mut [f32]) {
    if !dispatch!(isa, lanes => lanes.map(function, from, to)) {
        let left = to.iter_mut().zip(from).filter(|(y, _)| !isa.has_vectors() || y.is_nan());
        left.for_each(|(y, &x)| *y = exact(x));
    }
}

impl Scalar {
    #[allow(dead_code, reason = "wasm with vectors has no other level")]
    fn map(self, _: Function, _: &[f32], _: &mut [f32]) -> bool {
        false
    }
}

#[allow(dead_code, reason = "a microcontroller has no vectors")]
impl<S: Simd> Vectors<S> {
    /// Says whether nothing is left to do.
    #[inline(always)]
    fn map(self, function: Function, from: &[f32], to: &mut [f32]) -> bool {
        let (len, mut is_done) = (S::f32s::LEN, true);
        let mut padded = [1.0; 16];
        for (from, to) in from.chunks(len).zip(to.chunks_mut(len)) {
            let whole = from.get(..len).unwrap_or_else(|| {
                padded[..from.len()].copy_from_slice(from);
                &padded[..len]
            });
            let x = S::f32s::from_slice(self.0, whole);
            let y = match function {
                Function::Exp => self.exp(x),
                Function::Log => self.log(x),
                Function::Sqrt => x.sqrt(),
                Function::Tanh => self.tanh(x),
                Function::Sigmoid => self.all(1.0) / (self.exp(-x) + 1.0),
                Function::Erf => self.erf(x),
                Function::Softplus => {
                    x.simd_gt(0.0).select(x, self.all(0.0)) + self.log1p(self.exp(-x.abs()))
                }
                Function::Floor => x.floor(),
                Function::Round => x.round_ties_even(),
            };
            is_done &= y.simd_eq(y).all_true();
            if to.len() == len {
                y.store_slice(to);
            } else {
                y.store_slice(&mut padded[..len]);
                to.copy_from_slice(&padded[..to.len()]);
            }
        }
        is_done
    }

    #[inline(always)]
    fn all(self, value: f32) -> S::f32s {
        S::f32s::splat(self.0, value)
    }

    /// The polynomial whose coefficients have these bits, from the constant one up.
    #[inline(always)]
    fn series<const N: usize>(self, x: S::f32s, bits: [u32; N]) -> S::f32s {
        let mut sum = self.all(float(bits[N - 1]));
        for at in (0..N - 1).rev() {
            sum = sum * x + float(bits[at]);
        }
        sum
    }

    /// The `k` of `x = k ln 2 + r`, where `r` is small. It is 1 or -1 up to a size of `single`.
    #[inline(always)]
    fn doublings(self, x: S::f32s, single: u32) -> S::f32s {
        let size = x.abs();
        let scaled = size * LOG2_E + 0.5;
        let nearest = (scaled + ROUNDER) - ROUNDER;
        let k = nearest.simd_gt(scaled).select(nearest - 1.0, nearest);
        let k = size.simd_gt(float(single)).select(k, self.all(1.0));
        size.simd_gt(float(0x3eb1_7218)).select(k.copysign(x), self.all(0.0))
    }

    #[inline(always)]
    fn two_to(self, k: S::f32s) -> S::f32s {
        S::f32s::from_bits((k + (ROUNDER + 127.0)).to_bits() << 23)
    }

    #[inline(always)]
    fn exp(self, x: S::f32s) -> S::f32s {
        // Beyond 87, results come near to overflowing or to being subnormal. Masks put scores far
        // below that.
        let (is_ordinary, zero) = (x.abs().simd_lt(87.0), self.all(0.0));
        let other = x.simd_lt(-104.0).select(zero, self.all(f32::NAN));
        is_ordinary.select(self.ordinary_exp(is_ordinary.select(x, zero)), other)
    }

    #[inline(always)]
    fn ordinary_exp(self, x: S::f32s) -> S::f32s {
        let k = self.doublings(x, 0x3f85_1592);
        let (high, low) = (x - k * float(0x3f31_7200), k * float(0x35bf_be8e));
        let r = high - low;
        let c = r - r * r * (r * r * -0.002_766_733_3 + 0.166_666_25);
        let exp = (r * c / (self.all(2.0) - c) - low + high + 1.0) * self.two_to(k);
        x.abs().simd_gt(float(0x3900_0000)).select(exp, x + 1.0)
    }

    #[inline(always)]
    fn tanh(self, x: S::f32s) -> S::f32s {
        let size = x.abs().simd_gt(10.0).select(self.all(10.0), x.abs());
        let is_small = size.simd_le(float(0x3e82_c578));
        let is_large = size.simd_gt(float(0x3f0c_9f54));
        let t = self.expm1(is_small.select(size * -2.0, size * 2.0));
        let ratio = is_large.select(self.all(2.0), is_small.select(-t, t)) / (t + 2.0);
        is_large.select(self.all(1.0) - ratio, ratio).copysign(x)
    }

    /// `exp(x) - 1`, for what `tanh` asks.
    #[inline(always)]
    fn expm1(self, x: S::f32s) -> S::f32s {
        let k = self.doublings(x, 0x3f85_1591);
        let (high, low) = (x - k * LN_2[0], k * LN_2[1]);
        let r = high - low;
        let (c, half) = ((high - r) - low, r * 0.5);
        let square = r * half;
        let series = square * (square * 0.001_580_717 + -0.033_333_212) + 1.0;
        let t = self.all(3.0) - series * half;
        let e = square * ((series - t) / (self.all(6.0) - r * t));
        let unscaled = r - (r * e - square);
        let (e, inverse) = (r * (e - c) - c - square, self.two_to(-k));
        let y = k.simd_lt(23.0).select(r - e + (self.all(1.0) - inverse), r - (e + inverse) + 1.0);
        let y = k.simd_eq(1.0).select((r - e) * 2.0 + 1.0, y * self.two_to(k));
        let y = k.simd_eq(-1.0).select((r - e) * 0.5 - 0.5, y);
        x.abs().simd_lt(float(0x3300_0000)).select(x, k.simd_eq(0.0).select(unscaled, y))
    }

    #[inline(always)]
    fn log(self, x: S::f32s) -> S::f32s {
        let ((k, f), is_ordinary) =
            (self.split(x), x.simd_ge(f32::MIN_POSITIVE) & x.simd_le(f32::MAX));
        is_ordinary.select(self.log_of_parts(k, f, self.all(0.0)), self.all(f32::NAN))
    }

    /// `log(1 + x)`, from 0 to 1.
    #[inline(always)]
    fn log1p(self, x: S::f32s) -> S::f32s {
        let (sum, is_small, zero) = (x + 1.0, x.simd_lt(float(0x3ed4_13d0)), self.all(0.0));
        let ((k, f), lost) = (self.split(sum), (x - (sum - 1.0)) / sum);
        let (k, f) = (is_small.select(zero, k), is_small.select(x, f));
        let log = self.log_of_parts(k, f, is_small.select(zero, lost));
        x.simd_ge(float(0x3380_0000)).select(log, x)
    }

    /// The `k` and `f` of `x = 2^k (1 + f)`, where `f` is small.
    #[inline(always)]
    fn split(self, x: S::f32s) -> (S::f32s, S::f32s) {
        const HALF_ROOT_2: u32 = 0x3f35_04f3;
        let bits = x.to_bits() + (ONE - HALF_ROOT_2);
        let k = S::f32s::from_bits((bits >> 23) + ROUNDER.to_bits()) - (ROUNDER + 127.0);
        (k, S::f32s::from_bits((bits & 0x007f_ffff) + HALF_ROOT_2) - 1.0)
    }

    #[inline(always)]
    fn log_of_parts(self, k: S::f32s, f: S::f32s, correction: S::f32s) -> S::f32s {
        let s = f / (f + 2.0);
        let (z, half_square) = (s * s, f * 0.5 * f);
        let w = z * z;
        let r = z * self.series(w, [0x3f2a_aaaa, 0x3e91_e9ee])
            + w * self.series(w, [0x3ecc_ce13, 0x3e78_9e26]);
        s * (half_square + r) + (k * LN_2[1] + correction) - half_square + f + k * LN_2[0]
    }

    #[inline(always)]
    fn erf(self, x: S::f32s) -> S::f32s {
        let (size, one) = (x.abs(), self.all(1.0));
        let (is_middling, is_large) = (size.simd_ge(0.84375), size.simd_ge(1.25));
        let (z, s) = (size * size, size - 1.0);
        let ratio = is_middling.select(self.series(s, ERF.1.0), self.series(z, ERF.0.0))
            / is_middling.select(self.series(s, ERF.1.1), self.series(z, ERF.0.1));
        let tiny = (size * 8.0 + size * float(0x3f83_75d4)) * 0.125;
        let y = size.simd_lt(float(0x3180_0000)).select(tiny, size + size * ratio);
        let mut y = is_middling.select(one - (one - float(0x3f58_560b) - ratio), y);
        if is_large.any_true() {
            let size = (is_large & size.simd_lt(6.0)).select(size, self.all(6.0));
            let (s, is_far) = (one / (size * size), size.simd_ge(float(0x4036_db6d)));
            let ratio = is_far.select(self.series(s, ERF.3.0), self.series(s, ERF.2.0))
                / is_far.select(self.series(s, ERF.3.1), self.series(s, ERF.2.1));
            let z = S::f32s::from_bits(size.to_bits() & 0xffff_e000);
            let rest = self.ordinary_exp(-z * z - 0.5625)
                * self.ordinary_exp((z - size) * (z + size) + ratio);
            y = is_large.select(one - rest / size, y);
        }
        y.copysign(x)
    }
}

const fn float(bits: u32) -> f32 {
    f32::from_bits(bits)
}

const ONE: u32 = 1.0_f32.to_bits();
/// Adding this leaves a small number's nearest integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// In a high and a low part.
const LN_2: [f32; 2] = [float(0x3f31_7180), float(0x3717_f7d1)];

/// The coefficients of a numerator and a denominator.
type Ratio<const N: usize, const D: usize> = ([u32; N], [u32; D]);

/// For sizes from 0, 0.84375, 1.25 and 1 / 0.35.
#[rustfmt::skip]
const ERF: (Ratio<5, 6>, Ratio<7, 7>, Ratio<8, 9>, Ratio<7, 8>) = (
    ([0x3e03_75d4, 0xbea6_6beb, 0xbce9_528f, 0xbbbd_1489, 0xb7c7_56b1],
     [ONE, 0x3ecb_bbce, 0x3d85_2a63, 0x3ba6_8116, 0x390a_ee49,
        0xb684_e21a]),
    ([0xbb1a_cdc6, 0x3ed4_6805, 0xbebe_9208, 0x3ea2_fe54, 0xbde3_1cc2,
        0x3d11_51b3, 0xbb0d_f9c0],
     [ONE, 0x3dd9_f331, 0x3f0a_5785, 0x3d93_1ae7, 0x3e01_3307,
        0x3c5f_6e13, 0x3c44_5aa3]),
    ([0xbc21_a093, 0xbf31_a0b7, 0xc128_f022, 0xc279_8057, 0xc322_658c,
        0xc338_9ae7, 0xc2a2_932b, 0xc11d_077e],
     [ONE, 0x419d_35ce, 0x4309_a863, 0x43d9_486f, 0x4421_58c9,
        0x43d6_810b, 0x42d9_451f, 0x40d2_3f7c, 0xbd77_7f97]),
    ([0xbc21_a092, 0xbf4c_9dd4, 0xc18e_104b, 0xc320_a2ea, 0xc41f_6441,
        0xc480_230b, 0xc3f1_c275],
     [ONE, 0x41f2_b459, 0x43a2_e571, 0x44c0_1759, 0x4547_fdbb,
        0x451f_90ce, 0x43ed_43a7, 0xc1b3_8712]),
);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::Lanes;
    use std::{vec, vec::Vec};

    /// Each function, with the sizes at which it changes its method.
    type Case = (Function, fn(f32) -> f32, &'static [u32]);
    const EXP: &[u32] = &[0x3900_0000, 0x3eb1_7218, 0x3f85_1592, 0x42ae_0000, 0x42d0_0000];
    const TANH: &[u32] =
        &[0x3280_0000, 0x3e31_7218, 0x3e82_c578, 0x3f05_1592, 0x3f0c_9f54, 0x4120_0000];
    const HALVES: &[u32] = &[0x3f00_0000, 0x3fc0_0000, 0x4020_0000, 0x4b00_0000, 0x4f00_0000];
    const CASES: [Case; 9] = [
        (Function::Exp, libm::expf, EXP),
        (Function::Log, libm::logf, &[0x3f35_04f3, 0x3fb5_04f3]),
        (Function::Sqrt, libm::sqrtf, &[]),
        (Function::Tanh, libm::tanhf, TANH),
        (Function::Sigmoid, |x| 1.0 / (1.0 + libm::expf(-x)), EXP),
        (
            Function::Erf,
            libm::erff,
            &[0x3180_0000, 0x3f58_0000, 0x3fa0_0000, 0x4036_db6d, 0x40c0_0000],
        ),
        (
            Function::Softplus,
            |x| Scalar.maximum(0.0, x) + libm::log1pf(libm::expf(-x.abs())),
            &[0x3f61_a1b3, 0x4185_1592, 0x42ae_0000, 0x42d0_0000],
        ),
        (Function::Floor, libm::floorf, HALVES),
        (Function::Round, libm::roundevenf, HALVES),
    ];

    #[test]
    fn every_level_gives_the_bits_of_libm() {
        for (function, exact, edges) in CASES {
            let edges = edges.iter().chain(&[0, 0x0080_0000, ONE, 0x7f80_0000]);
            let near_edges = edges.flat_map(|&edge| edge.saturating_sub(40)..=edge + 40);
            let usual = (0x3c00_0000..0x4300_0000).step_by(1009);
            let sizes = (0..0x7f80_0000).step_by(100_003).chain(usual).chain(near_edges);
            let values = Vec::from_iter(sizes.map(float).flat_map(|size| [size, -size]));
            let expected = Vec::from_iter(values.iter().map(|&x| exact(x)));
            for isa in Isa::available() {
                let mut found = vec![7.0; values.len()];
                for (from, to) in values.chunks(203).zip(found.chunks_mut(203)) {
                    map(isa, function, exact, from, to);
                }
                for ((x, found), expected) in values.iter().zip(found).zip(&expected) {
                    assert_eq!(found.to_bits(), expected.to_bits(), "{isa:?} {function:?} {x:e}");
                }
            }
        }
    }
}
