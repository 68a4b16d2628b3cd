//! Operators that rearrange elements by rules that are fixed when importing.

use tallygrad_core::Result;

use super::{Operator, many, one, sources::diagonals};
use crate::{
    array::{count, sizes},
    lower::{Call, Operand, Tensor, in_order},
    message::{bail, ensure, invalid},
};

pub const OPERATORS: &[Operator] = &[
    one("Identity", "", |c| c.x().cloned()),
    one("Reshape", "allowzero=0|1", reshape),
    one("Flatten", "axis:i", |c| {
        let x = c.x()?;
        let axis = if c.int("axis", 1) == x.rank() as i64 { x.rank() } else { c.axis(1)? };
        x.reshape(&[count(&x.dims[..axis]), count(&x.dims[axis..])])
    }),
    one("Squeeze", "axes:is", squeeze),
    one("Unsqueeze", "axes:is", unsqueeze),
    one("Transpose", "perm:is", |c| match c.ints("perm") {
        Some(axes) => c.x()?.transpose(&c.x()?.axes(axes)?),
        None => c.x()?.transpose(&Vec::from_iter((0..c.x()?.rank()).rev())),
    }),
    one("Expand", "", expand),
    one("Tile", "", tile),
    one("Concat", "axis:i", |c| Tensor::concat(&c.all()?, c.axis(0)?)),
    many("Split", "axis:i split:is num_outputs:i", split),
    one("SplitToSequence", "axis:i keepdims=0|1", split_to_sequence),
    one("SequenceAt", "", |c| {
        let (sequences, at) = (c.walk.sequences.borrow(), c.number(1)?.unwrap_or(f32::MAX) as i64);
        let parts = sequences.get(c.node.input(0)).map_or(&[][..], Vec::as_slice);
        let at = usize::try_from(if at < 0 { at + parts.len() as i64 } else { at });
        at.ok()
            .and_then(|at| parts.get(at).cloned())
            .ok_or_else(|| invalid("it finds no such part"))
    }),
    one("Slice", "starts:is ends:is axes:is", slice),
    one("Pad", "mode=constant|reflect|edge|wrap pads:is value:f", pad),
    one("Trilu", "upper=0|1", |c| {
        c.within_rows(&c.x()?.axes(&[-2, -1])?)?;
        let above =
            diagonals(c.x()?)?.sub(c.optional(1).cloned().unwrap_or(0.0.tensor(c.graph)?))?;
        let is_outside = if c.int("upper", 1) == 1 { above.less(0.0) } else { above.greater(0.0) };
        is_outside?.not()?.select(c.x()?, 0.0)
    }),
    one("DepthToSpace", "blocksize:i mode=DCR|CRD", depth_to_space),
    one("SpaceToDepth", "blocksize:i mode=DCR|CRD", space_to_depth),
];

fn reshape<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (x, mut wanted) = (c.x()?, c.list(1, "")?.unwrap_or_default());
    if let Some(dims) = c.walk.batch.reshaped(c) {
        return x.reshape(&dims);
    }
    for (dim, &own) in wanted.iter_mut().zip(&x.dims) {
        *dim = if *dim == 0 && !c.flag("allowzero") { own as i64 } else { *dim };
    }
    if let Some(free) = wanted.iter().position(|&dim| dim == -1) {
        wanted[free] = 1;
        wanted[free] = x.len().checked_div(count(&sizes(&wanted)?)).unwrap_or(0) as i64;
    }
    x.reshape(&sizes(&wanted)?)
}

fn squeeze<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let x = c.x()?;
    let mut gone = in_order(x.rank());
    match c.list(1, "axes")? {
        Some(axes) => gone = x.axes(&axes)?,
        // The batch has only one row here, and would not be squeezed in a larger one.
        None => gone.retain(|&axis| x.dims[axis] == 1 && !c.spans_rows(&[axis]).unwrap_or(false)),
    }
    x.reshape(&Vec::from_iter((0..x.rank()).filter(|it| !gone.contains(it)).map(|it| x.dims[it])))
}

fn unsqueeze<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (x, axes) = (c.x()?, c.list(1, "axes")?.unwrap_or_default());
    let wider = x.ranked(x.rank() + axes.len())?;
    let (new, mut old) = (wider.axes(&axes)?, x.dims.iter().copied());
    let dim = |axis| if new.contains(&axis) { 1 } else { old.next().unwrap_or(0) };
    x.reshape(&Vec::from_iter((0..wider.rank()).map(dim)))
}

fn expand<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (x, mut dims) = (c.x()?, sizes(&c.list(1, "")?.unwrap_or_default())?);
    // A file for a fixed batch has its size here too.
    for (dim, axis) in dims.iter_mut().rev().zip((0..x.rank()).rev()) {
        *dim = if c.spans_rows(&[axis])? { 1 } else { *dim };
    }
    x.expand(&dims, false)
}

fn tile<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (x, times) = (c.x()?, sizes(&c.list(1, "")?.unwrap_or_default())?);
    ensure!(times.len() == x.rank(), "{times:?} is not a count for each axis of {:?}", x.dims);
    let mut repeated = times.into_iter().enumerate().filter(|&(_, times)| times != 1);
    repeated.try_fold(x.clone(), |x, (axis, times)| repeat(&x, axis, [times, 1]))
}

/// `x` with each element along an axis repeated `each` times, and all that `whole` times.
pub fn repeat<'g>(x: &Tensor<'g>, axis: usize, [whole, each]: [usize; 2]) -> Result<Tensor<'g>> {
    let (len, mut dims) = (x.dims[axis], x.dims.clone());
    let spread = x.replace_axis(axis, &[1, len, 1])?;
    let mut full = spread.dims.clone();
    (full[axis], full[axis + 2], dims[axis]) = (whole, each, count(&[whole, len, each]));
    spread.expand(&full, false)?.reshape(&dims)
}

fn split<'g>(c: &Call<'_, 'g>) -> Result<Vec<Tensor<'g>>> {
    let (x, axis) = (c.x()?, c.axis(0)?);
    let (len, parts) = (x.dims[axis], c.node.output.len());
    ensure!(c.size("num_outputs", parts)? == parts, "its num_outputs is not its outputs' count");
    let each = len.div_ceil(parts);
    let lengths: Vec<_> = match c.list(1, "split")? {
        Some(given) => sizes_of(given),
        None => (0..parts).map(|at| each.min(len.saturating_sub(at * each))).collect(),
    };
    x.split(axis, &lengths)
}

/// It leaves its parts with the walk, and gives its input to stand for them.
fn split_to_sequence<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (x, axis, given) = (c.x()?, c.axis(0)?, c.list(1, "")?);
    let (len, mut lengths) = (x.dims[axis], sizes_of(given.clone().unwrap_or(vec![1])));
    if let (&[each @ (1..)], 0) = (&lengths[..], c.optional(1).map_or(0, Tensor::rank)) {
        c.graph.spend(len)?;
        lengths = (0..len).step_by(each).map(|start| each.min(len - start)).collect();
    }
    let mut parts = x.split(axis, &lengths)?;
    if given.is_none() && c.int("keepdims", 1) == 0 {
        parts = parts.iter().map(|it| it.replace_axis(axis, &[])).collect::<Result<_>>()?;
    }
    c.walk.sequences.borrow_mut().insert(c.node.first_output().into(), parts);
    Ok(x.clone())
}

/// Lengths, of which a negative one fits nothing.
fn sizes_of(given: Vec<i64>) -> Vec<usize> {
    given.into_iter().map(|it| it.try_into().unwrap_or(usize::MAX)).collect()
}

/// The axes in an input or attribute, which are by default the first `len`.
fn listed_axes(c: &Call, index: usize, len: usize) -> Result<Vec<usize>> {
    c.x()?.axes(&c.list(index, "axes")?.unwrap_or_else(|| (0..len as i64).collect()))
}

fn slice<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let starts = c.list(1, "starts")?.unwrap_or_default();
    let (ends, axes) = (c.list(2, "ends")?.unwrap_or_default(), listed_axes(c, 3, starts.len())?);
    let steps = c.list(4, "")?.unwrap_or(vec![1; starts.len()]);
    let is_paired = [ends.len(), axes.len(), steps.len()] == [starts.len(); 3];
    ensure!(is_paired, "its starts, ends, axes and steps differ in number");
    let mut x = c.x()?.clone();
    for (at, &axis) in axes.iter().enumerate() {
        let (len, step) = (x.dims[axis] as i64, steps[at]);
        let from_start = |index: i64| if index < 0 { index + len } else { index };
        let (start, end) = (from_start(starts[at]), from_start(ends[at]));
        let (start, span) = match step {
            0 => bail!("its step is zero"),
            1.. => (start.clamp(0, len), end.clamp(0, len) - start.clamp(0, len)),
            _ if len == 0 => (0, 0),
            _ => (start.clamp(0, len - 1), start.clamp(0, len - 1) - end.clamp(-1, len - 1)),
        };
        if step < 0 {
            c.within_rows(&[axis])?;
        }
        let taken = (span.max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
        x = match step {
            1 => x.slice(axis, start as usize..start as usize + taken)?,
            _ => x.take(axis, (0..taken).map(|at| (start + at as i64 * step) as usize))?,
        };
    }
    Ok(x)
}

fn pad<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (mut x, pads) = (c.x()?.clone(), c.list(1, "pads")?.unwrap_or_default());
    let (axes, mode) = (listed_axes(c, 3, x.rank())?, c.text("mode", "constant"));
    ensure!(pads.len() == 2 * axes.len(), "{pads:?} is not two pads for each axis");
    let filler = match c.optional(2).filter(|it| it.len() > 0) {
        Some(filler) => filler.reshape(&[])?,
        None => c.float("value", 0.0).tensor(c.graph)?,
    };
    for (at, &axis) in axes.iter().enumerate() {
        let both = [pads[at], pads[at + axes.len()]].map(|pad| pad.clamp(-1 << 30, 1 << 30));
        let [first, last] = both.map(|pad| (-pad).max(0) as usize);
        ensure!(first + last <= x.dims[axis], "{pads:?} cuts off more than {:?} has", x.dims);
        x = x.slice(axis, first..x.dims[axis] - last)?;
        let (len, [before, after]) = (x.dims[axis] as i64, both.map(|pad| pad.max(0) as usize));
        let source = |at: usize| match (at as i64 - before as i64, mode) {
            (at, "edge") => at.clamp(0, len - 1),
            (at, "wrap") => at.rem_euclid(len),
            (at, _) => len - 1 - (at.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs(),
        };
        x = match mode {
            _ if before + after == 0 => x,
            "constant" => x.pad(axis, [before, after], &filler)?,
            _ if len == 0 => bail!("it has no elements to repeat"),
            _ => {
                let all = (before + after).saturating_add(len as usize);
                x.take(axis, (0..all).map(|at| source(at) as usize))?
            }
        };
    }
    Ok(x)
}

fn depth_to_space<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (x, block) = (c.x()?, c.size("blocksize", 0)?);
    let [n, depth, height, width] = x.sizes()?;
    let channels = depth / block / block;
    let (parts, axes) = match c.text("mode", "DCR") {
        "DCR" => ([block, block, channels], [0, 3, 4, 1, 5, 2]),
        _ => ([channels, block, block], [0, 1, 4, 2, 5, 3]),
    };
    let dims = [n, channels, count(&[height, block]), count(&[width, block])];
    x.replace_axis(1, &parts)?.transpose(&axes)?.reshape(&dims)
}

fn space_to_depth<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (x, block) = (c.x()?, c.size("blocksize", 0)?);
    let [n, channels, height, width] = x.sizes()?;
    let (height, width) = (height / block, width / block);
    let blocks = x.reshape(&[n, channels, height, block, width, block])?;
    let dims = [n, count(&[channels, block, block]), height, width];
    let axes = if c.text("mode", "DCR") == "DCR" { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
    blocks.transpose(&axes)?.reshape(&dims)
}
