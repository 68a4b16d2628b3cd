//! Tells weights from constants by their names and values, where a file does not say.

use super::{exporters::is_made_up, uses::Use};
use crate::proto::Tensor;

const WEIGHT_WORDS: &[&str] = &["weight", "bias", "gamma", "beta", "kernel"];
const CONSTANT_WORDS: &[&str] = &["mask", "mean", "std", "var", "variance", "cos", "sin", "freq"];

pub enum Guess {
    Sure(bool),
    Unsure(bool),
}

/// Whether a float initializer with this use is a weight. `is_added` says how it meets the data.
pub fn is_weight(tensor: &Tensor, used: Use, is_added: bool) -> Guess {
    let name = tensor.name.to_lowercase();
    let own = name.rsplit('.').next().unwrap_or_default();
    let has =
        |words: &[&str]| own.split(|c: char| !c.is_alphabetic()).any(|it| words.contains(&it));
    if used == Use::Matrix {
        // A Fourier transform is a product with stored sines.
        return if has(&["cos", "sin"]) { Guess::Unsure(false) } else { Guess::Sure(true) };
    }
    let values = tensor.values();
    let is_scale = own == "scale" && !name.contains("norm");
    if is_mask(&values) || is_waves(tensor, &values) || has(&["moving", "running"]) {
        Guess::Sure(false)
    } else if has(WEIGHT_WORDS)
        || has(&["readvariableop"]) && used > Use::Correction
        || used == Use::Weight
    {
        Guess::Sure(true)
    } else if has(CONSTANT_WORDS) || values.len() == 1 || is_made_up(&name) && is_uniform(&values) {
        Guess::Sure(false)
    } else {
        let is_positions = is_added && tensor.dims.iter().filter(|&&dim| dim > 1).count() > 1;
        Guess::Unsure(used == Use::Term && !is_scale || is_positions)
    }
}

pub fn is_uniform(values: &[f32]) -> bool {
    values.iter().all(|&value| value == values[0])
}

/// Whether it has only zeros, ones and numbers that stand for infinity, and not just one of the first.
fn is_mask(values: &[f32]) -> bool {
    let is_huge = |value: &f32| value.abs() >= 1e4;
    let is_plain = values.iter().all(|it| *it == 0.0 || *it == 1.0 || is_huge(it));
    is_plain && (!is_uniform(values) || values.iter().any(is_huge))
}

/// Whether it is a table of sines and cosines of positions, the first of which is zero.
fn is_waves(tensor: &Tensor, values: &[f32]) -> bool {
    let width = tensor.dims.iter().rfind(|&&dim| dim > 1).map_or(1, |&dim| dim as usize);
    let Some((first, rest @ [_, ..])) = values.split_at_checked(width) else { return false };
    // An embedding's row for padding is zeros too. But a sine's next row has sin 1.
    let has_one = |row: &[f32], one: f32| row.iter().any(|it| (it - one).abs() < 1e-3);
    first.iter().all(|&it| it == 0.0 || it == 1.0)
        && rest.iter().all(|it| it.abs() <= 1.0)
        && !is_uniform(values)
        && (has_one(first, 1.0) || rest.first().is_some_and(|it| has_one(&[*it], 0.841_47)))
}
