//! Softmax and cross-entropy of one row.

use crate::{Isa, exp::shifted_exps};

fn largest(row: &[f32]) -> f32 {
    row.iter().fold(f32::NEG_INFINITY, |most, &x| if x > most { x } else { most })
}

/// The sum of `exp(x - shift)` over `logits`. The terms are also written to `out`, unless it is empty.
#[inline(never)]
fn sum_of_exps(isa: Isa, logits: &[f32], shift: f32, out: &mut [f32]) -> f32 {
    let (mut total, mut out) = (0.0, out.iter_mut());
    shifted_exps(isa, logits, shift, |exp| {
        total += exp;
        out.next().into_iter().for_each(|out| *out = exp);
    });
    total
}

pub fn softmax(isa: Isa, logits: &[f32], out: &mut [f32]) {
    let total = sum_of_exps(isa, logits, largest(logits), out);
    out.iter_mut().for_each(|out| *out /= total);
}

/// `-log(softmax(logits)[label])`, computed so that large logits do not overflow.
pub fn cross_entropy(isa: Isa, logits: &[f32], label: usize) -> f32 {
    let largest = largest(logits);
    libm::logf(sum_of_exps(isa, logits, largest, &mut [])) - (logits[label] - largest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_logits_do_not_overflow() {
        let mut out = [0.0; 3];
        softmax(Isa::best(), &[1000.0, 1000.0, -1000.0], &mut out);
        assert_eq!(out, [0.5, 0.5, 0.0]);
        assert_eq!(cross_entropy(Isa::best(), &[1000.0, 0.0], 1), 1000.0);
        assert_eq!(cross_entropy(Isa::best(), &[7.0, 7.0], 0), core::f32::consts::LN_2);
    }
}
