//! The sum of some rows of a tensor.

use core::mem;

use super::sum::{Held, PIECE, Sum, Values, check_weight, divisor_overflows, not_finite};
use crate::{
    buffer::{Buffer, can_replace},
    error::{Error, Result},
    kernel::{Float, Isa, sum::Arithmetic},
    shape::Shape,
};

/// Some rows of a tensor: one row of values for each index. Indices may be unsorted or repeated.
#[derive(Clone, Copy, Debug)]
pub struct SparseGradient<'a, T> {
    indices: Indices<'a>,
    values: Values<'a, T>,
    shape: Option<Shape>,
    dense_shape: Option<Shape>,
}

#[derive(Clone, Copy, Debug)]
enum Indices<'a> {
    Wide(&'a [i64]),
    Narrow(&'a [i32]),
}

impl Indices<'_> {
    fn len(self) -> usize {
        match self {
            Self::Wide(indices) => indices.len(),
            Self::Narrow(indices) => indices.len(),
        }
    }

    fn iter(self) -> impl Iterator<Item = i64> {
        (0..self.len()).map(move |position| self.at(position))
    }

    fn at(self, position: usize) -> i64 {
        match self {
            Self::Wide(indices) => indices[position],
            Self::Narrow(indices) => indices[position].into(),
        }
    }
}

impl<'a, T: Float> SparseGradient<'a, T> {
    /// Rows of the declared shape if that is known, and otherwise one number for each index.
    pub fn new(indices: &'a [i64], values: impl Into<Values<'a, T>>) -> Self {
        Self {
            indices: Indices::Wide(indices),
            values: values.into(),
            shape: None,
            dense_shape: None,
        }
    }

    /// Like [`SparseGradient::new`], for the indices that programs use.
    pub fn from_i32(indices: &'a [i32], values: impl Into<Values<'a, T>>) -> Self {
        Self { indices: Indices::Narrow(indices), ..Self::new(&[], values) }
    }

    /// States the shape of the values, whose first dimension is the number of indices.
    #[must_use]
    pub fn shaped(self, shape: impl Into<Shape>) -> Self {
        Self { shape: Some(shape.into()), ..self }
    }

    /// States the shape of the whole tensor, to have it checked against the declared one.
    #[must_use]
    pub fn within(self, dense_shape: impl Into<Shape>) -> Self {
        Self { dense_shape: Some(dense_shape.into()), ..self }
    }

    /// The shape of the values.
    fn shape(&self, declared: &Shape) -> Shape {
        self.shape.unwrap_or_else(|| {
            let is_known = with_first(declared, 0).is_known();
            with_first(if is_known { declared } else { &Shape::SCALAR }, self.indices.len())
        })
    }

    /// Checks all but the values, against a round whose first gradient had the shape `round`. Gives
    /// the elements in one row.
    fn check(&self, declared: &Shape, round: Option<&Shape>) -> Result<usize> {
        let (shape, rows) = (&self.shape(declared), self.indices.len());
        if shape.dim(0) != Some(rows) {
            let error = Error::invalid("indices of shape {} do not go with values of shape {}");
            return Err(error.shapes(&[rows].into(), shape));
        }
        shape.check_len(self.values.len())?;
        let width = with_first(shape, 1).len()?;

        let dense = self.dense_shape.as_ref().unwrap_or(declared);
        if !starts_like(dense, declared) {
            let error = Error::invalid("expected the dense shape {}, found {}");
            return Err(error.shapes(declared, dense));
        }
        let expected = &with_first(round.unwrap_or(declared), Shape::ANY);
        let fits =
            if round.is_some() { expected.admits(shape) } else { starts_like(shape, expected) };
        if !fits {
            let error = Error::invalid("expected values of shape {}, found {}");
            return Err(error.shapes(expected, shape));
        }

        // Where the declared one is known, the two agree.
        let limit = dense.dim(0).filter(|&dim| Shape::is_fixed(dim)).map(|dim| dim as i64);
        for index in self.indices.iter() {
            if index < 0 {
                return Err(Error::invalid("the index {} is negative").numbers([index]));
            }
            if let Some(limit) = limit.filter(|&limit| index >= limit) {
                return Err(Error::invalid("the index {} is not below {}").numbers([index, limit]));
            }
        }
        Ok(width)
    }

    /// Sets `out` to the total of the rows that have the same index as the one at `first`, from
    /// their element `start` on.
    fn gather(&self, out: &mut [T], first: usize, width: usize, start: usize) {
        let (isa, one, index) = (Isa::best(), T::nearest(1.0), self.indices.at(first));
        for position in (first..self.indices.len()).filter(|&at| self.indices.at(at) == index) {
            self.values.add_to(isa, out, position == first, one, position * width + start);
        }
    }
}

/// Whether `shape` has at least the rank of `declared`, and each of its known dimensions.
fn starts_like(shape: &Shape, declared: &Shape) -> bool {
    let agrees = |(dim, declared)| declared == Shape::ANY || declared == dim;
    shape.rank() >= declared.rank() && shape.dims().zip(declared.dims()).all(agrees)
}

/// `shape` with another first dimension. A scalar becomes a vector.
fn with_first(shape: &Shape, first: usize) -> Shape {
    let mut shape = *shape;
    shape.set(0, first);
    shape
}

/// A sum of [`SparseGradient`]s, with its values in `B` and a [`Row`] for each distinct index in `R`.
///
/// A gradient's repeated indices are summed first. The mean divides each row by the weight of the
/// gradients that had it, unless [`Sparse::whole_round_mean`] is set. A negative index, or one past a
/// known first dimension, is refused even without guards. As in TensorFlow, a round's first values
/// may have more dimensions than were declared, and later ones must match them.
///
/// ```
/// use tallygrad_core::{Shape, accumulator::*};
///
/// let sum = Sparse::new(Shape::new([1000, 2]), [0.0_f32; 6], [Row::EMPTY; 3]);
/// let mut accumulator = Accumulator::new(sum);
/// accumulator.apply(SparseGradient::new(&[7, 0], &[0.0, 2.0, 1.0, 0.0]), Contribution::at(0))?;
/// accumulator.apply(SparseGradient::new(&[0], &[0.0, 1.0]), Contribution::at(0))?;
///
/// let ticket = accumulator.take(Take::in_place(2))?;
/// let core::task::Poll::Ready(Ok(round)) = accumulator.poll_take(ticket) else { unreachable!() };
/// assert!(round.indices().eq([0, 7]));
/// assert_eq!(round.values(), [0.5, 0.5, 0.0, 2.0]);
/// # Ok::<(), tallygrad_core::Error>(())
/// ```
///
/// Adding takes time in proportion to the gradient if `B` has a spare row for each index that is
/// repeated in it. Each repeated index beyond those costs a search of the gradient's indices.
#[derive(Clone, Debug)]
pub struct Sparse<B, R> {
    buffer: B,
    table: RowTable<R>,
    /// A scalar if even the rank is unknown.
    declared: Shape,
    /// The shape of the round's first values.
    shape: Option<Shape>,
    /// The elements in one row of the last gradient that passed its checks, and so of the round's.
    width: usize,
    whole_round: bool,
    finite: bool,
}

impl<B, R> Sparse<B, R> {
    /// A sum of rows of a tensor of `shape`, in which a dimension may be [`Shape::ANY`]. A round can
    /// have as many distinct rows as both `values` and `rows` have room for.
    pub const fn new(shape: Shape, values: B, rows: R) -> Self {
        Self {
            buffer: values,
            table: RowTable { rows, len: 0, claimed: 0, buckets: 0 },
            declared: shape,
            shape: None,
            width: 0,
            whole_round: false,
            finite: true,
        }
    }

    /// A sum of rows of any rank. Each round's first gradient fixes that round's shape.
    pub const fn any_shape(values: B, rows: R) -> Self {
        Self::new(Shape::SCALAR, values, rows)
    }

    /// Makes the mean divide by the round's whole weight, as a dense one does, and not by the weight
    /// of the gradients that had the row.
    #[must_use]
    pub const fn whole_round_mean(mut self) -> Self {
        self.whole_round = true;
        self
    }

    /// The shape of [`Sparse::values`], or `None` if nothing was summed.
    pub fn shape(&self) -> Option<Shape> {
        Some(with_first(self.shape.as_ref()?, self.table.len))
    }

    /// The shape of the whole tensor. Its first dimension is the declared one, or [`Shape::ANY`].
    pub fn dense_shape(&self) -> Option<Shape> {
        Some(with_first(self.shape.as_ref()?, self.declared.dim(0).unwrap_or(Shape::ANY)))
    }

    /// The storage. The first elements of the values are [`Sparse::values`].
    pub fn into_buffers(self) -> (B, R) {
        (self.buffer, self.table.rows)
    }
}

impl<T: Float, B: Buffer<Element = T>, R: Buffer<Element = Row>> Sparse<B, R> {
    /// The rows that any gradient had. In a round that has been taken they are in ascending order.
    pub fn indices(&self) -> impl ExactSizeIterator<Item = i64> + '_ {
        self.table.rows.as_ref()[..self.table.len].iter().map(|row| row.index)
    }

    /// One row of elements for each of [`Sparse::indices`].
    pub fn values(&self) -> &[T] {
        &self.buffer.as_ref()[..self.table.len * self.width]
    }
}

impl<T: Float, B: Buffer<Element = T>, R: Buffer<Element = Row>> Held for Sparse<B, R> {
    fn clear(&mut self) {
        self.table.clear();
        (self.shape, self.finite) = (None, true);
    }

    fn overflowed(&self, divisor: Option<f64>) -> bool {
        !self.finite || divisor_overflows::<T>(divisor)
    }

    fn can_replace(&self, other: &Self) -> bool {
        (self.declared, self.whole_round) == (other.declared, other.whole_round)
            && can_replace(&self.buffer, &other.buffer)
            && can_replace(&self.table.rows, &other.table.rows)
    }
}

impl<T: Float, B: Buffer<Element = T>, R: Buffer<Element = Row>> Sum for Sparse<B, R> {
    type Gradient<'a> = SparseGradient<'a, T>;

    fn prepare(&mut self, gradient: SparseGradient<T>, weight: f64, guards: bool) -> Result<()> {
        check_weight::<T>(weight)?;
        self.width = gradient.check(&self.declared, self.shape.as_ref())?;
        if guards && !gradient.values.all_finite(Isa::best()) {
            return Err(not_finite());
        }
        self.table.claim(gradient.indices)?;
        let len = self.table.claimed.saturating_mul(self.width);
        if !self.buffer.make_room(len) {
            return Err(Error::exhausted("the rows have {} elements, but there is room for {}")
                .numbers([len, self.buffer.as_ref().len()]));
        }
        Ok(())
    }

    fn add(&mut self, gradient: SparseGradient<T>, weight: f64) {
        let (isa, width, table) = (Isa::best(), self.width, &mut self.table);
        // The values of a repeated index are totalled first, in a spare row after the claimed ones.
        let repeated = table.count_hits(gradient.indices);
        self.buffer.make_room((table.claimed + repeated).saturating_mul(width));
        let (sums, spares) = self.buffer.as_mut().split_at_mut(table.claimed * width);
        let room = spares.len().checked_div(width).map_or(repeated, |room| room.min(repeated));
        // Adding to a negative zero is the same as copying.
        spares[..room * width].fill(T::nearest(-0.0));

        for (position, index) in gradient.indices.iter().enumerate() {
            let slot = table.find(index);
            let fresh = slot >= table.len;
            let row = &mut table.rows.as_mut()[slot];
            let sum = &mut sums[slot * width..][..width];
            let mut add = |sum: &mut [T], terms: Values<T>, start| {
                self.finite &= terms.add_to(isa, sum, fresh, T::nearest(weight), start);
            };
            if row.hits == 0 {
                continue;
            } else if row.place == NONE {
                add(sum, gradient.values, position * width);
            } else if (row.place as usize) < room {
                let spare = &mut spares[row.place as usize * width..][..width];
                gradient.values.add_to(isa, spare, false, T::nearest(1.0), position * width);
                row.hits -= 1;
                if row.hits > 0 {
                    continue;
                }
                add(sum, Values::from(&*spare), 0);
            } else {
                // With no spare, they are totalled on the stack, a piece at a time.
                let mut total = [T::default(); PIECE];
                for (number, piece) in sum.chunks_mut(PIECE).enumerate() {
                    gradient.gather(&mut total[..piece.len()], position, width, number * PIECE);
                    add(piece, Values::from(&total), 0);
                }
            }
            row.hits = 0;
            row.weight += weight;
        }
        table.len = table.claimed;
        self.shape.get_or_insert_with(|| gradient.shape(&self.declared));
    }

    fn is_empty(&self) -> bool {
        self.shape.is_none()
    }

    fn finish(&mut self, divisor: Option<f64>) {
        let (values, width) = (self.buffer.as_mut(), self.width);
        self.table.sort(|a, b| {
            let (low, high) = values.split_at_mut(a.max(b) * width);
            low[a.min(b) * width..][..width].swap_with_slice(&mut high[..width]);
        });
        let Some(whole) = divisor else { return };
        for (slot, row) in self.table.rows.as_ref()[..self.table.len].iter().enumerate() {
            let divisor = T::nearest(if self.whole_round { whole } else { row.weight });
            Arithmetic::divide(Isa::best(), &mut values[slot * width..][..width], divisor);
        }
    }
}

/// No slot. A [`Row`] is plain bytes, so it cannot have an `Option`.
const NONE: u32 = u32::MAX;

/// A [`Sparse`] sum's bookkeeping for one row.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Row {
    index: i64,
    /// The total weight of the gradients that had this row.
    weight: f64,
    /// How many of its values in the gradient that is being added are still to come.
    hits: u32,
    /// While adding, the spare row where those values gather, or `NONE` if there is only one. While
    /// sorting, where the row's values are.
    place: u32,
    /// The first slot of the hash bucket that has this slot's number.
    bucket: u32,
    next: u32,
}

impl Row {
    /// An unused row, to fill an array with.
    pub const EMPTY: Self = Self { index: 0, weight: 0.0, hits: 0, place: 0, bucket: 0, next: 0 };
}

/// A slot for each distinct index, in order of arrival, with hash chains through them. The taker
/// sorts them, so adding takes time in proportion to the gradient, and the sort is outside the lock.
#[derive(Clone, Debug)]
struct RowTable<R> {
    rows: R,
    /// The slots that are in the sum.
    len: usize,
    /// Those, and the ones claimed for a gradient that has not been added yet.
    claimed: usize,
    /// 0 if the chains have to be built again.
    buckets: usize,
}

impl<R: Buffer<Element = Row>> RowTable<R> {
    fn clear(&mut self) {
        (self.len, self.claimed, self.buckets) = (0, 0, 0);
    }

    /// Gives each index a slot with no hits. An earlier claim that was never added lapses.
    fn claim(&mut self, indices: Indices) -> Result<()> {
        let most = self.len.saturating_add(indices.len());
        if R::GROWS && self.rows.as_ref().len() < most {
            // Doubling keeps rebuilds rare. Fewer will do if some indices are known or repeated.
            self.rows.make_room(most.saturating_mul(2));
        }
        let room = self.rows.as_ref().len().min(NONE as usize);
        if self.claimed > self.len || self.buckets < most.min(room) {
            self.buckets = most.saturating_mul(2).min(room);
            self.rows.as_mut()[..self.buckets].iter_mut().for_each(|row| row.bucket = NONE);
            self.claimed = 0;
            (0..self.len).for_each(|_| self.link());
        }
        for index in indices.iter() {
            let slot = self.find(index);
            if let Some(row) = self.rows.as_mut().get_mut(slot) {
                row.hits = 0;
            } else if self.claimed < room {
                let row = &mut self.rows.as_mut()[self.claimed];
                *row = Row { index, weight: 0.0, hits: 0, ..*row };
                self.link();
            } else {
                return Err(Error::exhausted("there is room for only {} rows").numbers([room]));
            }
        }
        Ok(())
    }

    /// Counts each row's hits, and numbers the rows that are repeated. Says how many those are.
    fn count_hits(&mut self, indices: Indices) -> usize {
        let mut repeated = 0;
        for index in indices.iter() {
            let slot = self.find(index);
            let row = &mut self.rows.as_mut()[slot];
            row.hits += 1;
            if row.hits == 1 {
                row.place = NONE;
            } else if row.hits == 2 {
                row.place = repeated;
                repeated += 1;
            }
        }
        repeated as usize
    }

    /// The slot of an index, or one past the table's end.
    fn find(&self, index: i64) -> usize {
        let rows = self.rows.as_ref();
        let mut slot = rows[..self.buckets].get(self.bucket(index)).map_or(NONE, |row| row.bucket);
        while let Some(row) = rows.get(slot as usize).filter(|row| row.index != index) {
            slot = row.next;
        }
        slot as usize
    }

    /// Sorts the rows by index, and calls `swap` so that their values follow.
    fn sort(&mut self, mut swap: impl FnMut(usize, usize)) {
        self.buckets = 0;
        let rows = &mut self.rows.as_mut()[..self.len];
        rows.iter_mut().zip(0..).for_each(|(row, slot)| row.place = slot);
        rows.sort_unstable_by_key(|row| row.index);
        for start in 0..rows.len() {
            let mut slot = start;
            loop {
                let from = mem::replace(&mut rows[slot].place, NONE);
                if from == NONE || from as usize == start {
                    break;
                }
                swap(slot, from as usize);
                slot = from as usize;
            }
        }
    }

    /// Claims the next slot for the index that is in it.
    fn link(&mut self) {
        let bucket = self.bucket(self.rows.as_ref()[self.claimed].index);
        let rows = self.rows.as_mut();
        rows[self.claimed].next = mem::replace(&mut rows[bucket].bucket, self.claimed as u32);
        self.claimed += 1;
    }

    fn bucket(&self, index: i64) -> usize {
        let hash = (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((hash * self.buckets as u64) >> 32) as usize
    }
}
