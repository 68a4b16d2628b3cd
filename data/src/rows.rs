//! Features and labels on their way to becoming examples. Every kind of data ends here.

use flate2::Crc;
use tallygrad_core::{Result, train::Examples};

use crate::{
    message::{bail, count, ensure, quote},
    schema::{Kind, Schema, Target},
};

/// The most bytes that the features may take, and likewise the labels.
const MOST_BYTES: usize = (1 << 31) - 1;
/// An `f32` holds every integer up to this one.
pub const MOST_EXACT: u32 = 1 << 24;

/// Numbers, row after row.
pub enum Values {
    Bytes(Vec<u8>),
    Floats(Vec<f32>),
}

/// Each row's class, or its numbers as the model is to give them.
pub enum Labels {
    Classes(Vec<i32>),
    Numbers(Vec<f32>),
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Floats(floats) => floats.len(),
        }
    }

    pub fn into_floats(self) -> Result<Vec<f32>> {
        match self {
            Self::Bytes(bytes) => {
                let mut floats = room(bytes.len())?;
                floats.extend(bytes.into_iter().map(f32::from));
                Ok(floats)
            }
            Self::Floats(floats) => Ok(floats),
        }
    }
}

impl Labels {
    /// Zeros, for so many `rows` that are only to be predicted.
    pub fn none(rows: usize, target: &Target) -> Result<Self> {
        if let Target::Classification { .. } = target {
            return Ok(Self::Classes(vec![0; rows]));
        }
        let outputs = target.outputs();
        let mut zeros = room(rows.saturating_mul(outputs))?;
        zeros.resize(rows * outputs, 0.0);
        Ok(Self::Numbers(zeros))
    }
}

/// An empty vector with room for `len` numbers. Fails past the limit, or if there is no memory.
pub fn room<T>(len: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    ensure!(
        len.saturating_mul(size_of::<T>()) <= MOST_BYTES,
        "{} numbers would take more than the limit of 2 GiB",
        count(len)
    );
    ensure!(room.try_reserve_exact(len).is_ok(), "there is no memory for {} numbers", count(len));
    Ok(room)
}

pub fn checksum(features: &Values, labels: &Labels) -> u32 {
    let mut crc = Crc::new();
    crc.update(match features {
        Values::Bytes(bytes) => bytes,
        Values::Floats(floats) => bytemuck::cast_slice(floats),
    });
    crc.update(match labels {
        Labels::Classes(classes) => bytemuck::cast_slice(classes),
        Labels::Numbers(numbers) => bytemuck::cast_slice(numbers),
    });
    crc.sum()
}

/// The unscaled examples of a model with this schema.
///
/// If that model normalises images, bytes are pixels and floats have been normalised already. They
/// are taken back to pixels here, so that whoever applies the model's scaling does so once.
pub fn examples(
    schema: &Schema,
    mut features: Values,
    labels: Labels,
) -> Result<Examples<'static>> {
    let (width, outputs) = (schema.width(), schema.target.outputs());
    if let Values::Floats(floats) = &mut features {
        check_integers(schema, floats)?;
        if let Some(pixels) = &schema.pixels {
            for (x, (shift, divisor)) in floats.iter_mut().zip(pixels.steps().cycle()) {
                *x = *x * divisor + shift;
            }
        }
    }
    joined(width, features, outputs, labels)
}

/// Rows of `width` numbers, with labels of a class or of so many `outputs`.
pub fn joined(
    width: usize,
    features: Values,
    outputs: usize,
    labels: Labels,
) -> Result<Examples<'static>> {
    match (features, labels) {
        (Values::Bytes(x), Labels::Classes(y)) => Examples::bytes(width, x, y),
        (Values::Floats(x), Labels::Classes(y)) => Examples::floats(width, x, y),
        (Values::Bytes(x), Labels::Numbers(y)) => Examples::byte_regression(width, x, outputs, y),
        (Values::Floats(x), Labels::Numbers(y)) => {
            Examples::vector_regression(width, x, outputs, y)
        }
    }
}

fn check_integers(schema: &Schema, features: &[f32]) -> Result<()> {
    let mut end = 0;
    for column in &schema.columns {
        let start = end;
        end += column.kind.width();
        if !matches!(column.kind, Kind::Array { integer: true, .. }) {
            continue;
        }
        for (row, features) in features.chunks_exact(schema.width()).enumerate() {
            let is_unfit = |x: &&f32| x.fract() != 0.0 || x.abs() > MOST_EXACT as f32;
            if let Some(x) = features[start..end].iter().find(is_unfit) {
                let name = quote(column.name.as_deref().unwrap_or_default());
                bail!(
                    "row {row} (from 0) has {x}, but the input {name} takes whole numbers up to 2^24"
                );
            }
        }
    }
    Ok(())
}
