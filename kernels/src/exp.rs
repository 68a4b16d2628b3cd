//! `libm::expf` for many values at once: the same operations and so the same bits, with selections
//! in place of branches, so that the compiler can use vectors.

// The method and its constants are those of FreeBSD's e_expf.c, as in libm:
//
// Copyright (C) 1993 by Sun Microsystems, Inc. All rights reserved.
// Developed at SunPro, a Sun Microsystems, Inc. business. Permission to use, copy, modify, and
// distribute this software is freely granted, provided that this notice is preserved.

use crate::{Isa, dispatch};

const GROUP: usize = 16;
/// Beyond this, results come near to overflowing or to being subnormal.
const ORDINARY: f32 = 87.0;

/// Passes `exp(x - shift)` for each of `values` to `each`, in order.
#[inline(always)]
pub(crate) fn shifted_exps(isa: Isa, values: &[f32], shift: f32, mut each: impl FnMut(f32)) {
    if !isa.has_vectors() {
        return values.iter().for_each(|x| each(libm::expf(x - shift)));
    }
    for values in values.chunks(GROUP) {
        group(isa, values, shift)[..values.len()].iter().for_each(|&exp| each(exp));
    }
}

#[inline(never)]
fn group(isa: Isa, values: &[f32], shift: f32) -> [f32; GROUP] {
    let mut group = [shift; GROUP];
    group[..values.len()].copy_from_slice(values);
    let is_ordinary = dispatch!(isa, _ => {
        let mut all = true;
        for x in &mut group {
            all &= (*x - shift).abs() < ORDINARY;
            *x = ordinary(*x - shift);
        }
        all
    });
    if !is_ordinary {
        group.iter_mut().zip(values).for_each(|(exp, x)| *exp = libm::expf(x - shift));
    }
    group
}

#[inline(always)]
fn ordinary(x: f32) -> f32 {
    const LN_2: [f32; 2] = [f32::from_bits(0x3f31_7200), f32::from_bits(0x35bf_be8e)];
    const SERIES: [f32; 2] = [0.166_666_25, -0.002_766_733_3];
    /// Adding this leaves a small number's nearest integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;

    // x = k ln 2 + r, so exp x = 2^k exp r.
    let size = x.abs();
    let scaled = core::f32::consts::LOG2_E * size + 0.5;
    let nearest = (scaled + ROUNDER) - ROUNDER;
    let k = if nearest > scaled { nearest - 1.0 } else { nearest };
    let k = if size > f32::from_bits(0x3f85_1592) { k } else { 1.0 };
    let k = if size > f32::from_bits(0x3eb1_7218) { k.copysign(x) } else { 0.0 };
    let (high, low) = (x - k * LN_2[0], k * LN_2[1]);
    let r = high - low;
    let c = r - r * r * (SERIES[0] + r * r * SERIES[1]);
    let power = f32::from_bits((k + (ROUNDER + 127.0)).to_bits() << 23);
    let exp = (1.0 + (r * c / (2.0 - c) - low + high)) * power;
    if size > f32::from_bits(0x3900_0000) { exp } else { 1.0 + x }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn every_level_gives_the_bits_of_libm() {
        let edges = [0, 0x3900_0000, 0x3eb1_7218, 0x3f85_1592, ORDINARY.to_bits(), 0x7f80_0000];
        let near_edges =
            edges.into_iter().flat_map(|edge: u32| edge.saturating_sub(40)..=edge + 40);
        let sizes = (0..0x7f80_0000).step_by(1009).chain(near_edges).map(f32::from_bits);
        let values = Vec::from_iter(sizes.flat_map(|size| [size, -size]));
        for isa in Isa::available() {
            let mut inputs = values.iter();
            shifted_exps(isa, &values, 0.0, |exp| {
                let x = *inputs.next().unwrap();
                let expected = libm::expf(x);
                assert!(exp.to_bits() == expected.to_bits() || x.is_nan(), "{isa:?} {x}");
                assert_eq!(exp.is_nan(), x.is_nan());
            });
            assert_eq!(inputs.len(), 0);
        }
    }
}
