//! Normalisation.

use tallygrad_core::{Result, program::Builder};

use super::{Operator, many, one};
use crate::{
    lower::{Call, Statistics, Tensor},
    message::ensure,
};

pub const OPERATORS: &[Operator] = &[
    many("BatchNormalization", "epsilon:f momentum:f training_mode=0|1 spatial=1", batch),
    // All is computed as f32, which is what `stash_type` 1 asks for.
    many("LayerNormalization", "axis:i epsilon:f stash_type=1", layer),
    one("RMSNormalization", "axis:i epsilon:f stash_type=1", |c| {
        let x = c.x()?;
        x.div(x.square()?.mean(&trailing(c)?)?.add(epsilon(c))?.sqrt()?)?.mul(c.input(1)?)
    }),
    one("InstanceNormalization", "epsilon:f", |c| {
        let x = c.x()?;
        affine(c, x.normalize(&Vec::from_iter(2..x.rank()), epsilon(c))?)
    }),
    one("GroupNormalization", "epsilon:f num_groups:i stash_type=1", group),
    // It makes NaN of all zeros, as in ONNX 1.19's tests.
    one("LpNormalization", "axis:i p=1|2", |c| {
        let (x, axes) = (c.x()?, [c.axis(-1)?]);
        c.within_rows(&axes)?;
        let norm = match c.int("p", 2) {
            1 => x.abs()?.sum(&axes)?,
            _ => x.square()?.sum(&axes)?.sqrt()?,
        };
        x.div(norm)
    }),
];

fn epsilon(c: &Call) -> f32 {
    c.float("epsilon", 1e-5)
}

/// The axes from `axis` on.
fn trailing(c: &Call) -> Result<Vec<usize>> {
    let axes = Vec::from_iter(c.axis(-1)?..c.x()?.rank());
    c.within_rows(&axes).map(|()| axes)
}

/// An input that has a number for each channel of `x`.
fn by_channel<'g>(c: &Call<'_, 'g>, index: usize, x: &Tensor) -> Result<Tensor<'g>> {
    let (input, channels) = (c.input(index)?, x.dims[x.axis(1)?]);
    ensure!(input.dims == [channels], "{:?} does not fit {channels} channels", input.dims);
    input.along(1, x.rank())
}

fn affine<'g>(c: &Call<'_, 'g>, x: Tensor<'g>) -> Result<Tensor<'g>> {
    x.mul(by_channel(c, 1, &x)?)?.add(by_channel(c, 2, &x)?)
}

fn batch<'g>(c: &Call<'_, 'g>) -> Result<Vec<Tensor<'g>>> {
    let x = c.x()?;
    let (mean, variance) = (by_channel(c, 3, x)?, by_channel(c, 4, x)?);
    let normalized = |centred: &Tensor<'g>, variance: &Tensor<'g>| {
        let scale = by_channel(c, 1, x)?.div(variance.add(epsilon(c))?.sqrt()?)?;
        centred.mul(scale)?.add(by_channel(c, 2, x)?)
    };
    let statistics = c.walk.statistics;
    let as_written = statistics == Statistics::AsWritten && c.flag("training_mode");
    if statistics != Statistics::OfBatch && !as_written {
        let y = normalized(&x.sub(mean)?, &variance)?;
        return Ok(vec![y, c.input(3)?.clone(), c.input(4)?.clone()]);
    }

    let axes = Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1));
    let own_mean = x.reduce(Builder::reduce_mean, &axes, true)?;
    let centred = x.sub(&own_mean)?;
    let mut own_variance = centred.square()?.reduce(Builder::reduce_mean, &axes, true)?;
    let y = normalized(&centred, &own_variance)?;
    if !as_written {
        // PyTorch keeps the unbiased variance, and ONNX the biased one.
        let ones = c.graph.fill(&[], 1.0)?.expand(&x.slice(1, 0..1)?.dims, x.per_row)?;
        let samples = ones.reduce(Builder::reduce_sum, &axes, true)?;
        own_variance = own_variance.mul(samples.div(samples.sub(1.0)?.maximum(1.0)?)?)?;
    }
    let (momentum, mut outputs) = (c.float("momentum", 0.9), vec![y]);
    let mut updates = c.walk.updates.borrow_mut();
    for (index, own) in [(3, own_mean), (4, own_variance)] {
        let (name, stored) = (c.node.input(index), c.input(index)?);
        let old = updates.get(name).unwrap_or(stored);
        let next = old.mul(momentum)?.add(own.reshape(&old.dims)?.mul(1.0 - momentum)?)?;
        updates.insert(name.into(), next.clone());
        outputs.push(next);
    }
    Ok(outputs)
}

fn layer<'g>(c: &Call<'_, 'g>) -> Result<Vec<Tensor<'g>>> {
    let (x, axes) = (c.x()?, trailing(c)?);
    let scaled = x.normalize(&axes, epsilon(c))?.mul(c.input(1)?)?;
    let mut outputs = vec![c.optional(2).map_or(Ok(scaled.clone()), |bias| scaled.add(bias))?];
    if c.node.output.len() > 1 {
        let mean = x.mean(&axes)?;
        let variance = x.sub(&mean)?.square()?.mean(&axes)?;
        outputs.extend([mean, variance.add(epsilon(c))?.sqrt()?.reciprocal()?]);
    }
    Ok(outputs)
}

/// Opset 18 has a scale and a bias for each group, and later ones for each channel.
fn group<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (x, groups) = (c.x()?, c.size("num_groups", 0)?);
    let grouped = x.replace_axis(x.axis(1)?, &[groups, x.dims[1] / groups])?;
    let normalized = grouped.normalize(&Vec::from_iter(2..grouped.rank()), epsilon(c))?;
    match c.input(1)?.dims == [groups] {
        true => affine(c, normalized)?.reshape(&x.dims),
        false => affine(c, normalized.reshape(&x.dims)?),
    }
}
