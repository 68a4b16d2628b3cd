//! Operators whose indices can depend on the data. One that is out of range fails the run.

use tallygrad_core::Result;

use super::{Operator, one, reduce::places};
use crate::{
    array::count,
    lower::{Call, Tensor},
    message::{bail, ensure},
};

pub const OPERATORS: &[Operator] = &[
    one("Gather", "axis:i", gather),
    one("GatherElements", "axis:i", |c| gather_elements(c.x()?, c.axis(0)?, c.input(1)?)),
    one("GatherND", "batch_dims:i", |c| {
        let x = c.x()?;
        let (offsets, depth) = part_offsets(c, c.int("batch_dims", 0))?;
        x.reshape(&[&[count(&x.dims[..depth])], &x.dims[depth..]].concat())?.gather(0, &offsets)
    }),
    one("ScatterElements", "axis:i reduction=none|add", |c| {
        scatter(c, &element_offsets(c.x()?, c.axis(0)?, c.input(1)?)?, c.x()?.rank())
    }),
    one("ScatterND", "reduction=none|add", |c| {
        part_offsets(c, 0).and_then(|(offsets, depth)| scatter(c, &offsets, depth))
    }),
    one("ReverseSequence", "batch_axis=0|1 time_axis=0|1", reverse_sequence),
    one("OneHot", "axis:i", one_hot),
];

/// Indices into `len` elements, with negative ones counted from the end.
fn from_start<'g>(indices: &Tensor<'g>, len: usize) -> Result<Tensor<'g>> {
    indices.add(indices.less(0.0)?.mul(len as f32)?)
}

/// The same, and so far below zero if they are out of range that no offset brings them back.
fn checked<'g>(indices: &Tensor<'g>, len: usize) -> Result<Tensor<'g>> {
    let at = from_start(indices, len)?;
    at.greater(-1.0)?.mul(at.less(len as f32)?)?.select(&at, i32::MIN as f32)
}

fn gather<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (x, axis, indices) = (c.x()?, c.axis(0)?, c.input(1)?);
    let len = x.dims[axis];
    let at = from_start(indices, len)?;
    let Some(known) = at.known() else {
        let found = x.gather(axis, &at)?;
        let Some(&padding) = c.walk.paddings.get(c.node.input(0)).filter(|_| axis == 0) else {
            return Ok(found);
        };
        let is_padding = at.equal(padding as f32)?.reshape(&[&at.dims[..], &[1]].concat())?;
        return is_padding.select(found.stop_gradient()?, found);
    };
    if let Some(at) = known.iter().find(|at| !(0.0..len as f32).contains(at)) {
        bail!("the index {at} is outside the {len} elements of its axis");
    }
    x.take(axis, known.iter().map(|&at| at as usize))?.replace_axis(axis, &indices.dims)
}

fn gather_elements<'g>(x: &Tensor<'g>, axis: usize, indices: &Tensor<'g>) -> Result<Tensor<'g>> {
    x.reshape(&[x.len()])?.gather(0, &element_offsets(x, axis, indices)?)
}

fn reverse_sequence<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let x = c.x()?;
    let (time, batch) = (x.axis(c.int("time_axis", 0))?, x.axis(c.int("batch_axis", 1))?);
    let (steps, lengths) = (places(x, time)?, c.input(1)?.along(batch, x.rank())?);
    let sources = steps.less(&lengths)?.select(lengths.sub(1.0)?.sub(&steps)?, &steps)?;
    gather_elements(x, time, &sources.expand(&x.dims, false)?)
}

/// Where in the flat data each index points, if its own place gives all other coordinates.
fn element_offsets<'g>(x: &Tensor<'g>, axis: usize, indices: &Tensor<'g>) -> Result<Tensor<'g>> {
    let is_within = |at: usize| at == axis || indices.dims[at] <= x.dims[at];
    let fits = indices.rank() == x.rank() && (0..x.rank()).all(is_within);
    ensure!(fits, "indices of {:?} do not fit {:?}", indices.dims, x.dims);
    let stride = |at: usize| count(&x.dims[at + 1..]) as f32;
    let own = checked(indices, x.dims[axis])?.mul(stride(axis))?;
    let mut others = (0..x.rank()).filter(|&at| at != axis && indices.dims[at] != 1);
    others.try_fold(own, |sum, at| sum.add(places(indices, at)?.mul(stride(at))?))
}

/// Which part of the data each tuple of indices means, and how many axes choose a part. The first
/// `shared` axes of the data and the indices go together.
fn part_offsets<'g>(c: &Call<'_, 'g>, shared: i64) -> Result<(Tensor<'g>, usize)> {
    let (x, indices) = (c.x()?, c.input(1)?);
    let (last, shared) = (indices.axis(-1)?, usize::try_from(shared).unwrap_or(usize::MAX));
    let depth = shared.saturating_add(indices.dims[last]);
    let fits = shared <= last && depth <= x.rank() && indices.dims[..shared] == x.dims[..shared];
    ensure!(fits && depth > shared, "indices of {:?} do not fit {:?}", indices.dims, x.dims);
    let mut sum = c.graph.fill(&[], 0.0)?;
    for axis in 0..depth {
        let at = match axis.checked_sub(shared) {
            Some(own) => checked(&indices.slice(last, own..own + 1)?, x.dims[axis])?,
            None => places(indices, axis)?,
        };
        sum = sum.mul(x.dims[axis] as f32)?.add(at)?;
    }
    Ok((sum.replace_axis(last, &[])?, depth))
}

/// Writes or adds the updates at `offsets` among the parts that the first `depth` axes choose.
fn scatter<'g>(c: &Call<'_, 'g>, offsets: &Tensor<'g>, depth: usize) -> Result<Tensor<'g>> {
    let x = c.x()?;
    let (parts, width) = (count(&x.dims[..depth]), count(&x.dims[depth..]));
    let sums = c.input(2)?.reshape(&[offsets.len(), width])?.scatter(offsets, parts)?;
    let old = x.reshape(&[parts, width])?;
    if c.text("reduction", "none") == "add" {
        return old.add(sums)?.reshape(&x.dims);
    }
    // ONNX leaves open which of several updates of one part wins. Their mean is right if they agree.
    let hits = c.graph.fill(&[offsets.len(), 1], 1.0)?.scatter(offsets, parts)?;
    hits.select(sums.div(hits.maximum(1.0)?)?, old)?.typed(x.element).reshape(&x.dims)
}

fn one_hot<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (indices, values) = (c.x()?.trunc()?, c.input(2)?.reshape(&[2])?);
    let (depth, mut dims) = (c.number(1)?.unwrap_or(0.0) as usize, indices.dims.clone());
    let axis = indices.ranked(dims.len() + 1)?.axis(c.int("axis", -1))?;
    dims.insert(axis, 1);
    let classes = c.graph.positions(depth, 1)?.along(axis, dims.len())?;
    let is_hot = from_start(&indices, depth)?.reshape(&dims)?.equal(classes)?;
    is_hot.select(values.at(1)?, values.at(0)?)
}
