//! Softmax and cross-entropy of rows.

use crate::{
    Isa, dispatch,
    functions::{Function, map},
};

/// So many exponentials are taken at once.
const GROUP: usize = 256;

fn largest(row: &[f32]) -> f32 {
    row.iter().fold(f32::NEG_INFINITY, |most, &x| if x > most { x } else { most })
}

/// The sum of `exp(x - shift)` over `logits`. The terms are also written to `out`, unless it is empty.
#[inline(never)]
fn sum_of_exps(isa: Isa, logits: &[f32], shift: f32, out: &mut [f32]) -> f32 {
    let (mut total, mut out) = (0.0, out.iter_mut());
    let mut add = |exp| {
        total += exp;
        out.next().into_iter().for_each(|out| *out = exp);
    };
    if !isa.has_vectors() {
        logits.iter().for_each(|x| add(libm::expf(x - shift)));
        return total;
    }
    for logits in logits.chunks(16) {
        let (mut shifted, mut exps) = ([0.0; 16], [0.0; 16]);
        shifted.iter_mut().zip(logits).for_each(|(to, x)| *to = x - shift);
        map(isa, Function::Exp, libm::expf, &shifted, &mut exps);
        exps[..logits.len()].iter().for_each(|&exp| add(exp));
    }
    total
}

/// Of one row.
pub fn softmax(isa: Isa, logits: &[f32], out: &mut [f32]) {
    let total = sum_of_exps(isa, logits, largest(logits), out);
    out.iter_mut().for_each(|out| *out /= total);
}

/// [`softmax`] of each row of one `width`. Vectors run on from one row into the next.
pub fn softmax_rows(isa: Isa, logits: &[f32], width: usize, out: &mut [f32]) {
    let (mut shifted, len) = ([0.0; GROUP], width * (4 * GROUP / width).max(1));
    for (logits, out) in logits.chunks(len).zip(out.chunks_mut(len)) {
        shift(isa, logits, width, out);
        for out in out.chunks_mut(GROUP) {
            shifted[..out.len()].copy_from_slice(out);
            map(isa, Function::Exp, libm::expf, &shifted[..out.len()], out);
        }
        dispatch!(isa, _ => for out in out.chunks_mut(width) {
            let total = total(out);
            out.iter_mut().for_each(|out| *out /= total);
        });
    }
}

/// `-log(softmax(logits)[label])`, computed so that large logits do not overflow.
pub fn cross_entropy(isa: Isa, logits: &[f32], label: usize) -> f32 {
    let largest = largest(logits);
    libm::logf(sum_of_exps(isa, logits, largest, &mut [])) - (logits[label] - largest)
}

/// The first term of [`cross_entropy`] for each row of one `width`.
pub fn log_sums(isa: Isa, logits: &[f32], width: usize, out: &mut [f32]) {
    let (mut shifted, mut exps, rows) = ([0.0; GROUP], [0.0; GROUP], (GROUP / width).max(1));
    for (logits, out) in logits.chunks(rows * width).zip(out.chunks_mut(rows)) {
        if width > GROUP {
            out[0] = libm::logf(sum_of_exps(isa, logits, largest(logits), &mut []));
            continue;
        }
        shift(isa, logits, width, &mut shifted);
        map(isa, Function::Exp, libm::expf, &shifted[..logits.len()], &mut exps[..logits.len()]);
        let totals = &mut shifted[..out.len()];
        totals.iter_mut().zip(exps.chunks(width)).for_each(|(to, row)| *to = total(row));
        map(isa, Function::Log, libm::logf, totals, out);
    }
}

/// The second term of [`cross_entropy`].
pub fn offset(logits: &[f32], label: usize) -> f32 {
    logits[label] - largest(logits)
}

/// Takes each row's largest from all of it.
#[inline(never)]
fn shift(isa: Isa, logits: &[f32], width: usize, out: &mut [f32]) {
    dispatch!(isa, _ => for (row, out) in logits.chunks(width).zip(out.chunks_mut(width)) {
        let largest = largest(row);
        out.iter_mut().zip(row).for_each(|(out, x)| *out = x - largest);
    });
}

#[inline(always)]
fn total(row: &[f32]) -> f32 {
    row.iter().fold(0.0, |total, exp| total + exp)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{bits, noise};
    use std::vec;

    #[test]
    fn every_level_gives_many_rows_the_bits_of_one() {
        for width in [1, 10, 32, 77, 1100] {
            let mut logits = noise(1, 2200 / width * width);
            logits[5] = f32::MIN;
            let mut expected = vec![0.0; logits.len()];
            for (row, out) in logits.chunks(width).zip(expected.chunks_mut(width)) {
                softmax(Isa::Scalar, row, out);
            }
            for isa in Isa::available() {
                let mut out = vec![7.0; logits.len()];
                softmax_rows(isa, &logits, width, &mut out);
                assert_eq!(bits(&out), bits(&expected), "{isa:?} {width}");
                let mut sums = vec![7.0; logits.len() / width];
                log_sums(isa, &logits, width, &mut sums);
                for (row, sum) in logits.chunks(width).zip(sums) {
                    assert_eq!(
                        (sum - offset(row, 0)).to_bits(),
                        cross_entropy(Isa::Scalar, row, 0).to_bits()
                    );
                }
            }
        }
    }

    #[test]
    fn large_logits_do_not_overflow() {
        let mut out = [0.0; 3];
        softmax(Isa::best(), &[1000.0, 1000.0, -1000.0], &mut out);
        assert_eq!(out, [0.5, 0.5, 0.0]);
        assert_eq!(cross_entropy(Isa::best(), &[1000.0, 0.0], 1), 1000.0);
        assert_eq!(cross_entropy(Isa::best(), &[7.0, 7.0], 0), core::f32::consts::LN_2);
    }
}
