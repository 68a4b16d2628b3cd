//! The builder's methods that move elements of any type.

use alloc::vec::Vec;

use super::{Builder, Kind, Value, check, named};
use crate::{
    compiler::graph::Piece,
    error::Result,
    ops::{
        PerAxis,
        arrange::{Paste, Slice, Transpose},
        ensure,
    },
    shape::Shape,
    tensor::TensorType,
};

impl Builder {
    /// The same elements under another shape. It costs nothing. With [`Shape::rows`], other axes can
    /// be folded into that of the rows, or out of it.
    pub fn reshape(&mut self, x: Value, shape: impl Into<Shape>) -> Result<Value> {
        self.graph.reshape(x, shape.into())
    }

    /// Axis `i` of the result is axis `axes[i]` of `x`.
    pub fn transpose(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        self.graph.apply(Transpose { axes: PerAxis::new(axes.iter().copied()) }, &[x])
    }

    /// The part of `x` that starts at `begin` and has the shape `size`. The row count can only be
    /// taken whole: from 0, with a size of [`Shape::ANY`].
    pub fn slice(&mut self, x: Value, begin: &[usize], size: impl Into<Shape>) -> Result<Value> {
        let begin = PerAxis::new(begin.iter().copied());
        self.graph.apply(Slice { begin, shape: size.into() }, &[x])
    }

    /// `parts`, one after another along `axis`, which cannot be the row count.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        ensure!(!parts.is_empty(), "concat: there is nothing to join");
        let (first, mut starts, mut len) = (self.ty(parts[0])?, Vec::new(), 0_usize);
        let mut joined = first;
        for &part in parts {
            let ty = self.ty(part)?;
            let dim = ty.shape.at(axis);
            joined.shape.set(axis, dim);
            let fits = axis < first.shape.rank() && Shape::is_fixed(dim) && ty == joined;
            ensure!(fits, "concat: cannot join {first} and {ty} along axis {axis}");
            starts.push(len);
            len = len.saturating_add(dim).min(Shape::MAX_ELEMENTS + 1);
        }
        if let [only] = parts {
            return Ok(*only);
        }
        joined.shape.set(axis, len);
        named("concat", || check(&joined.shape))?;
        let (TensorType { shape, .. }, scope) = (joined, self.graph.scope);
        let pastes = starts.into_iter().map(|start| {
            let begin =
                PerAxis::new((0..shape.rank()).map(|it| if it == axis { start } else { 0 }));
            Piece { op: Paste { begin, shape }.into(), scope }
        });
        Ok(self.graph.push(Kind::Joined(pastes.collect()), parts, joined))
    }

    /// The parts of `x` along `axis` that have these `sizes`, which must add up to its length.
    ///
    /// If you unroll a loop, take its steps with this and not with [`Builder::slice`], whose gradient
    /// is as large as its source.
    pub fn split(&mut self, x: Value, axis: usize, sizes: &[usize]) -> Result<Vec<Value>> {
        let shape = named("split", || self.ty(x))?.shape;
        let total = sizes.iter().fold(0, |total, &size| size.saturating_add(total));
        let fits = !sizes.is_empty() && Shape::is_fixed(total) && shape.dim(axis) == Some(total);
        ensure!(fits, "split: the sizes do not add up to axis {axis} of {shape}");
        let mut parts = Vec::new();
        self.split_by_halves(x, axis, sizes, &mut parts).map(|()| parts)
    }

    /// A slice's gradient is as large as its source, so slicing every part from the whole would take
    /// memory and time for the square of their number.
    fn split_by_halves(
        &mut self,
        x: Value,
        axis: usize,
        sizes: &[usize],
        parts: &mut Vec<Value>,
    ) -> Result<()> {
        if sizes.len() == 1 {
            parts.push(x);
            return Ok(());
        }
        let (mut shape, mut begin) = (self.ty(x)?.shape, [0; Shape::MAX_RANK]);
        for half in sizes.chunks(sizes.len().div_ceil(2)) {
            shape.set(axis, half.iter().sum());
            let part = self.slice(x, &begin[..shape.rank()], shape)?;
            self.split_by_halves(part, axis, half, parts)?;
            begin[axis] = shape.at(axis);
        }
        Ok(())
    }

    /// `x` among zeros. For each axis, `padding` has how many come before it and how many after. The
    /// row count takes none.
    pub fn pad(&mut self, x: Value, padding: &[[usize; 2]]) -> Result<Value> {
        let old = named("pad", || self.ty(x))?.shape;
        ensure!(padding.len() == old.rank(), "pad: {old} needs a pair for each axis");
        let mut shape = old;
        for (axis, &[before, after]) in padding.iter().enumerate().filter(|(_, it)| **it != [0; 2])
        {
            let len = old.at(axis).saturating_add(before).saturating_add(after);
            ensure!(len <= Shape::MAX_ELEMENTS, "pad: axis {axis} of {old} cannot be so long");
            shape.set(axis, len);
        }
        named("pad", || check(&shape))?;
        let begin = PerAxis::new(padding.iter().map(|&[before, _]| before));
        self.graph.apply(Paste { begin, shape }, &[x])
    }
}
