//! Pillow's bilinear resize, across and then down, since a model is best given what it was trained on.
//! Its sums are of integers, so every machine agrees.
//!
//! Pillow 13 goes down first for some sizes, and then differs by at most 1 in 255.

use tallygrad_core::Result;

use crate::rows::room;

/// The bits of a weight's fraction, which leave room for a byte and a carry in 32.
const PRECISION: u32 = 22;

/// An image of so many `channels`, from one height and width to another.
pub fn resize(image: &[u8], channels: usize, from: [usize; 2], to: [usize; 2]) -> Result<Vec<u8>> {
    let across = resize_axis(image, from[1], to[1], channels)?;
    resize_axis(&across, from[0], to[0], to[1] * channels)
}

/// Resizes the axis of length `from`, each of whose places holds a `run` of bytes.
fn resize_axis(image: &[u8], from: usize, to: usize, run: usize) -> Result<Vec<u8>> {
    let mut out = room((image.len() / from).saturating_mul(to))?;
    let taps = Vec::from_iter((0..to).map(|at| taps(from, to, at)));
    for line in image.chunks(from * run) {
        for (first, weights) in &taps {
            out.extend((0..run).map(|byte| {
                let terms = line[first * run + byte..].iter().step_by(run).zip(weights);
                let sum: u32 = terms.map(|(&x, weight)| u32::from(x) * weight).sum();
                ((sum + (1 << (PRECISION - 1))) >> PRECISION).min(255) as u8
            }));
        }
    }
    Ok(out)
}

/// The first place that the new place `at` is made from, and the weights from there on. They form a
/// triangle, which is wider when shrinking so that no pixel is skipped.
fn taps(from: usize, to: usize, at: usize) -> (usize, Vec<u32>) {
    let scale = from as f64 / to as f64;
    let (reach, centre) = (scale.max(1.0), (at as f64 + 0.5) * scale);
    let places = (centre - reach + 0.5) as usize..from.min((centre + reach + 0.5) as usize);
    let height = |place| (1.0 - ((place as f64 - centre + 0.5) * (1.0 / reach)).abs()).max(0.0);
    let total: f64 = places.clone().map(height).sum();
    let weight = |place| (0.5 + height(place) / total * f64::from(1 << PRECISION)) as u32;
    (places.start, places.map(weight).collect())
}
