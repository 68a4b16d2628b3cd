//! The sum of some rows of a tensor.

use super::{
    Row, SparseGradient, Values,
    rows::Rows,
    slices::with_first,
    sum::{Held, Sum, check_weight, divisor_overflows, not_finite},
};
use crate::{
    buffer::{Buffer, can_replace},
    error::{Error, Result},
    kernel::{Float, Simd, sum::Arithmetic},
    shape::Shape,
};

/// A sum of [`SparseGradient`]s, with its values in `B` and a [`Row`] for each distinct index in `R`.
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
    rows: Rows<R>,
    /// A scalar if even the rank is unknown.
    declared: Shape,
    /// The shape of the round's first values.
    shape: Option<Shape>,
    whole_round: bool,
    finite: bool,
}

impl<B, R> Sparse<B, R> {
    /// A sum of rows of a tensor of `shape`, in which a dimension may be [`Shape::ANY`]. A round can
    /// have as many distinct rows as both `values` and `rows` have room for.
    pub const fn new(shape: Shape, values: B, rows: R) -> Self {
        let rows = Rows::new(rows);
        Self {
            buffer: values,
            rows,
            declared: shape,
            shape: None,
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
        Some(with_first(self.shape?, self.rows.len))
    }

    /// The shape of the whole tensor. Its first dimension is the declared one, or [`Shape::ANY`].
    pub fn dense_shape(&self) -> Option<Shape> {
        Some(with_first(self.shape?, self.declared.dim(0).unwrap_or(Shape::ANY)))
    }

    /// The storage. The first elements of the values are [`Sparse::values`].
    pub fn into_buffers(self) -> (B, R) {
        (self.buffer, self.rows.table)
    }

    fn width(&self) -> usize {
        self.shape.map_or(0, width)
    }
}

/// The elements in one row.
fn width(shape: Shape) -> usize {
    with_first(shape, 1).elements().unwrap_or(0)
}

const UNPLACED: u32 = u32::MAX;

impl<T: Float, B: Buffer<Element = T>, R: Buffer<Element = Row>> Sparse<B, R> {
    /// The rows that any gradient had. In a round that has been taken they are in ascending order.
    pub fn indices(&self) -> impl ExactSizeIterator<Item = i64> + '_ {
        self.rows.used().iter().map(|row| row.index)
    }

    /// One row of elements for each of [`Sparse::indices`].
    pub fn values(&self) -> &[T] {
        &self.buffer.as_ref()[..self.rows.len * self.width()]
    }

    /// Counts each row's hits, and gives repeated rows a spare row each while there are any.
    fn place_repeats(&mut self, gradient: &SparseGradient<T>, width: usize) {
        let mut spare = self.rows.claimed;
        for index in gradient.indices() {
            let Some(slot) = self.rows.find(index) else { continue };
            let row = self.rows.at(slot);
            row.hits += 1;
            if row.hits == 1 {
                row.place = UNPLACED;
            } else if row.hits == 2
                && spare < UNPLACED as usize
                && self.buffer.make_room((spare + 1).saturating_mul(width))
            {
                // Adding to a negative zero is the same as copying.
                self.buffer.as_mut()[spare * width..][..width].fill(T::nearest(-0.0));
                row.place = spare as u32;
                spare += 1;
            }
        }
    }
}

/// Adds the sum of the rows of `values` that begin at `starts`, with no memory but the stack.
fn add_repeats<T: Float>(
    values: Values<T>,
    starts: impl Fn(&mut dyn FnMut(usize)),
    sum: &mut [T],
    mut add: impl FnMut(&mut [T], &[T]),
) {
    let mut gathered = [T::default(); 64];
    for (piece, offset) in sum.chunks_mut(gathered.len()).zip((0..).step_by(gathered.len())) {
        let (gathered, mut fresh) = (&mut gathered[..piece.len()], true);
        starts(&mut |start| {
            let fresh = core::mem::take(&mut fresh);
            values.add_to(Simd::best(), gathered, fresh, T::nearest(1.0), start + offset);
        });
        add(piece, gathered);
    }
}

impl<T: Float, B: Buffer<Element = T>, R: Buffer<Element = Row>> Held for Sparse<B, R> {
    fn clear(&mut self) {
        self.rows.clear();
        (self.shape, self.finite) = (None, true);
    }

    fn overflowed(&self, divisor: Option<f64>) -> bool {
        !self.finite || divisor_overflows::<T>(divisor)
    }

    fn can_replace(&self, other: &Self) -> bool {
        (self.declared, self.whole_round) == (other.declared, other.whole_round)
            && can_replace(&self.buffer, &other.buffer)
            && can_replace(&self.rows.table, &other.rows.table)
    }
}

impl<T: Float, B: Buffer<Element = T>, R: Buffer<Element = Row>> Sum for Sparse<B, R> {
    type Gradient<'a> = SparseGradient<'a, T>;

    fn prepare(&mut self, gradient: SparseGradient<T>, weight: f64, guards: bool) -> Result<()> {
        check_weight::<T>(weight)?;
        let shape = gradient.check(self.declared, self.shape)?;
        if guards && !gradient.values.all_finite(Simd::best()) {
            return Err(not_finite());
        }
        self.rows.claim(gradient.indices())?;
        let len = self.rows.claimed.saturating_mul(width(shape));
        if !self.buffer.make_room(len) {
            return Err(Error::exhausted("the rows have {} elements, but there is room for {}")
                .numbers([len, self.buffer.as_ref().len()]));
        }
        Ok(())
    }

    fn add(&mut self, gradient: SparseGradient<T>, weight: f64) {
        let width = width(*self.shape.get_or_insert(gradient.shape(self.declared)));
        self.place_repeats(&gradient, width);
        let (simd, factor, values) = (Simd::best(), T::nearest(weight), gradient.values);
        let (sums, spares) = self.buffer.as_mut().split_at_mut(self.rows.claimed * width);
        for (position, index) in gradient.indices().enumerate() {
            let Some(slot) = self.rows.find(index) else { continue };
            let (fresh, claimed) = (slot >= self.rows.len, self.rows.claimed);
            let (row, sum) = (self.rows.at(slot), &mut sums[slot * width..][..width]);
            let mut add = |sum: &mut [T], terms: &[T]| {
                self.finite &= Values::from(terms).add_to(simd, sum, fresh, factor, 0);
            };
            match (row.hits, row.place) {
                (0, _) => continue,
                (1, UNPLACED) => {
                    self.finite &= values.add_to(simd, sum, fresh, factor, position * width);
                }
                (_, UNPLACED) => {
                    let starts = |visit: &mut dyn FnMut(usize)| {
                        let all = gradient.indices().enumerate();
                        all.filter(|&(_, other)| other == index)
                            .for_each(|(position, _)| visit(position * width));
                    };
                    add_repeats(values, starts, sum, add);
                }
                (hits, place) => {
                    let spare = &mut spares[(place as usize - claimed) * width..][..width];
                    values.add_to(simd, spare, false, T::nearest(1.0), position * width);
                    if hits > 1 {
                        row.hits -= 1;
                        continue;
                    }
                    add(sum, spare);
                }
            }
            (row.hits, row.weight) = (0, row.weight + weight);
        }
        self.rows.len = self.rows.claimed;
    }

    fn is_empty(&self) -> bool {
        self.shape.is_none()
    }

    fn finish(&mut self, divisor: Option<f64>) {
        let (width, values) = (self.width(), self.buffer.as_mut());
        self.rows.sort(|a, b| {
            let (low, high) = values.split_at_mut(a.max(b) * width);
            low[a.min(b) * width..][..width].swap_with_slice(&mut high[..width]);
        });
        let Some(whole) = divisor else { return };
        for (row, values) in self.rows.used().iter().zip(values.chunks_mut(width.max(1))) {
            let divisor = if self.whole_round { whole } else { row.weight };
            Arithmetic::divide(Simd::best(), &mut values[..width], T::nearest(divisor));
        }
    }
}
