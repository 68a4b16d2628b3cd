//! Cutting, joining, repeating and looking up the elements of tensors.

use std::ops::Range;

use tallygrad_core::{DType, Result, Shape, program::Value};

use super::{
    math::common,
    tensor::{Tensor, in_order, shape},
};
use crate::{
    array::count,
    message::{ensure, invalid},
};

/// Indices are computed as `f32`, which counts exactly up to this.
const MOST_INDEX: usize = 1 << 24;

impl<'g> Tensor<'g> {
    /// This broadcast with `dims`, and also to every row if `per_row`.
    pub fn expand(&self, dims: &[usize], per_row: bool) -> Result<Self> {
        let (dims, per_row) = (common(&self.dims, dims)?, per_row || self.per_row);
        let x = self.ranked(dims.len())?;
        if (&x.dims, x.per_row) == (&dims, per_row) {
            return Ok(x);
        }
        let (stored, full) = (x.stored()?, Self { dims, per_row, ..x });
        let shape = shape(per_row, &full.stored_dims())?;
        Ok(full.like(self.graph.build(|b| b.broadcast(stored, shape))?))
    }

    pub fn slice(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        if range == (0..self.dims[axis]) {
            return Ok(self.clone());
        }
        let (stored, mut part) = (self.stored()?, self.clone());
        part.dims[axis] = range.len();
        let size = shape(self.per_row, &part.stored_dims())?;
        let mut begin = vec![0; size.rank()];
        begin[self.place(axis)] = range.start;
        Ok(part.like(self.graph.build(|b| b.slice(stored, &begin, size))?))
    }

    /// The element at `index` of the first axis, without that axis.
    pub fn at(&self, index: usize) -> Result<Self> {
        self.slice(self.axis(0)?, index..index + 1)?.replace_axis(0, &[])
    }

    /// Parts of these `lengths`. It cuts by halves, since each slice's gradient is as large as what
    /// it was cut from.
    pub fn split(&self, axis: usize, lengths: &[usize]) -> Result<Vec<Self>> {
        let total = lengths.iter().copied().fold(0, usize::saturating_add);
        ensure!(total == self.dims[axis], "cannot cut {} into {lengths:?}", self.dims[axis]);
        self.graph.spend(256)?;
        if lengths.len() < 2 {
            return Ok(vec![self.clone(); lengths.len()]);
        }
        let (first, second) = lengths.split_at(lengths.len() / 2);
        let middle = first.iter().sum();
        let mut parts = self.slice(axis, 0..middle)?.split(axis, first)?;
        parts.extend(self.slice(axis, middle..total)?.split(axis, second)?);
        Ok(parts)
    }

    /// `N` parts of one length.
    pub fn chunks<const N: usize>(&self, axis: usize) -> Result<[Self; N]> {
        let len = self.dims[axis] / N;
        ensure!(len * N == self.dims[axis], "cannot cut {} into {N} parts", self.dims[axis]);
        let parts = (0..N).map(|at| self.slice(axis, at * len..(at + 1) * len));
        parts.collect::<Result<Vec<_>>>()?.try_into().map_err(|_| invalid("too few parts"))
    }

    pub fn concat(parts: &[Self], axis: usize) -> Result<Self> {
        let largest = parts.iter().rev().max_by_key(|it| (it.per_row, it.len()));
        let largest = largest.ok_or_else(|| invalid("there is nothing to join"))?;
        let (mut joined, mut values, mut len) = (largest.clone(), Vec::new(), 0_usize);
        joined.axis(axis as i64)?;
        for part in parts {
            joined.dims[axis] = part.dims.get(axis).copied().unwrap_or(0);
            ensure!(part.dims == joined.dims, "cannot join {:?} and {:?}", part.dims, largest.dims);
            len = len.saturating_add(part.dims[axis]);
            values.push(part.arranged(&joined.order)?.expand(&[], joined.per_row)?.stored()?);
        }
        joined.dims[axis] = len;
        Ok(joined.like(joined.graph.build(|b| b.concat(&values, joined.place(axis)))?))
    }

    /// This with so many of a scalar `filler` before and after it along `axis`.
    pub fn pad(&self, axis: usize, [before, after]: [usize; 2], filler: &Self) -> Result<Self> {
        let margin = |len| {
            let mut dims = self.dims.clone();
            dims[axis] = len;
            filler.ranked(self.rank())?.arranged(&self.order)?.expand(&dims, self.per_row)
        };
        let mut parts = vec![margin(before)?, self.clone(), margin(after)?];
        parts.retain(|part| part.dims[axis] > 0 || part.value == self.value);
        Ok(Self::concat(&parts, axis)?.typed(self.element))
    }

    /// The elements at some fixed `indices` of an axis.
    pub fn take(
        &self,
        axis: usize,
        indices: impl ExactSizeIterator<Item = usize> + Clone,
    ) -> Result<Self> {
        self.graph.spend(indices.len())?;
        let start = indices.clone().next().unwrap_or(0);
        let run = start..start.saturating_add(indices.len());
        if indices.clone().eq(run.clone()) {
            return self.slice(axis, run);
        }
        self.gather(axis, &self.graph.integers(indices)?)
    }

    /// The elements at `indices`, from 0, whose axes take the place of `axis`. One that is out of
    /// range fails the run.
    pub fn gather(&self, axis: usize, indices: &Self) -> Result<Self> {
        let (len, graph) = (self.dims[axis], self.graph);
        let others = Vec::from_iter(self.order.iter().copied().filter(|&it| it != axis));
        let (table, indices) = (self.arranged(&[&[axis], &others[..]].concat())?, indices.plain()?);
        let width = count(&table.stored_dims()[1..]);
        let found = if self.per_row && !indices.per_row {
            let (table, at) = (table.view(&[len, width])?, indices.lookups(len, false)?);
            graph.build(|b| {
                let table = b.transpose(table, &[1, 0, 2])?;
                b.gather(table, at).and_then(|found| b.transpose(found, &[1, 0, 2]))
            })?
        } else {
            let (table, at) = (table.folded([len, width])?, indices.lookups(len, self.per_row)?);
            graph.build(|b| b.gather(table, at))?
        };
        let rank = indices.rank();
        let dims = [&self.dims[..axis], &indices.dims, &self.dims[axis + 1..]].concat();
        let others = others.into_iter().map(|it| if it < axis { it } else { it + rank - 1 });
        let order = (axis..axis + rank).chain(others).collect();
        Ok(Self { per_row: self.per_row || indices.per_row, ..self.laid_out(found, dims, order) })
    }

    /// A table of `len` rows of zeros, to which this matrix's rows are added at `indices`.
    pub fn scatter(&self, indices: &Self, len: usize) -> Result<Self> {
        let per_row = self.per_row || indices.per_row;
        let (rows, [_, width]) = (self.expand(&[], per_row)?.plain()?, self.sizes()?);
        let at = indices.expand(&[], per_row)?.plain()?.lookups(len, per_row)?;
        let (stored, all) = (rows.stored()?, if per_row { Shape::rows(len) } else { len });
        let table = self.graph.build(|b| b.scatter_add(stored, at, Shape::new([all, width])))?;
        Ok(rows.laid_out(table, vec![len, width], in_order(2)))
    }

    /// These indices into a table of `len`, as the core takes them. If each row has a table of its
    /// own, those follow one another.
    fn lookups(&self, len: usize, of_own_table: bool) -> Result<Value> {
        ensure!(len <= MOST_INDEX, "it indexes {len} elements, and the limit is {MOST_INDEX}");
        let mut at = self.reshape(&[self.len()])?;
        if of_own_table {
            let rows = self.graph.build(|b| b.iota(Shape::new([Shape::ANY])))?;
            let moved = at.add(at.laid_out(rows, vec![], vec![]).mul(len as f32)?)?;
            let is_inside = at.greater(-1.0)?.mul(at.less(len as f32)?)?;
            at = is_inside.mul(moved.less(MOST_INDEX as f32)?)?.select(moved, -1.0)?;
        }
        let stored = at.stored()?;
        self.graph.build(|b| b.cast(stored, DType::I32))
    }
}
