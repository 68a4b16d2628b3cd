//! The sum of some rows of a tensor.

use super::{
    Row, SparseGradient, Values,
    rows::{NONE, Rows},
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
    table: R,
    book: Book,
}

/// All of a sum but its storage, so that its work is compiled once for all kinds of that.
#[derive(Clone, Debug)]
struct Book {
    rows: Rows,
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
        let book = Book {
            rows: Rows::EMPTY,
            declared: shape,
            shape: None,
            width: 0,
            whole_round: false,
            finite: true,
        };
        Self { buffer: values, table: rows, book }
    }

    /// A sum of rows of any rank. Each round's first gradient fixes that round's shape.
    pub const fn any_shape(values: B, rows: R) -> Self {
        Self::new(Shape::SCALAR, values, rows)
    }

    /// Makes the mean divide by the round's whole weight, as a dense one does, and not by the weight
    /// of the gradients that had the row.
    #[must_use]
    pub const fn whole_round_mean(mut self) -> Self {
        self.book.whole_round = true;
        self
    }

    /// The shape of [`Sparse::values`], or `None` if nothing was summed.
    pub fn shape(&self) -> Option<Shape> {
        Some(with_first(self.book.shape.as_ref()?, self.book.rows.len))
    }

    /// The shape of the whole tensor. Its first dimension is the declared one, or [`Shape::ANY`].
    pub fn dense_shape(&self) -> Option<Shape> {
        Some(with_first(self.book.shape.as_ref()?, self.book.declared.dim(0).unwrap_or(Shape::ANY)))
    }

    /// The storage. The first elements of the values are [`Sparse::values`].
    pub fn into_buffers(self) -> (B, R) {
        (self.buffer, self.table)
    }
}

impl<T: Float, B: Buffer<Element = T>, R: Buffer<Element = Row>> Sparse<B, R> {
    /// The rows that any gradient had. In a round that has been taken they are in ascending order.
    pub fn indices(&self) -> impl ExactSizeIterator<Item = i64> + '_ {
        self.table.as_ref()[..self.book.rows.len].iter().map(|row| row.index)
    }

    /// One row of elements for each of [`Sparse::indices`].
    pub fn values(&self) -> &[T] {
        &self.buffer.as_ref()[..self.book.rows.len * self.book.width]
    }
}

impl Book {
    fn check<T: Float>(
        &mut self,
        gradient: &SparseGradient<T>,
        weight: f64,
        guards: bool,
    ) -> Result<()> {
        check_weight::<T>(weight)?;
        self.width =
            gradient.layout.check(gradient.values.len(), &self.declared, self.shape.as_ref())?;
        if guards && !gradient.values.all_finite(Simd::best()) { Err(not_finite()) } else { Ok(()) }
    }

    /// Adds a gradient whose hits have been counted. The rows of `buffer` after the claimed ones
    /// are spares, for so many `repeated` rows if they are enough.
    fn add<T: Float>(
        &mut self,
        (buffer, table): (&mut [T], &mut [Row]),
        SparseGradient { layout, values }: &SparseGradient<T>,
        weight: f64,
        repeated: usize,
    ) {
        let (simd, width, one) = (Simd::best(), self.width, T::nearest(1.0));
        let (sums, spares) = buffer.split_at_mut(self.rows.claimed * width);
        let room = spares.len().checked_div(width).map_or(repeated, |room| room.min(repeated));
        // Adding to a negative zero is the same as copying.
        spares[..room * width].fill(T::nearest(-0.0));
        for position in 0..layout.len() {
            let index = layout.index(position);
            let slot = self.rows.find(table, index);
            let (row, sum) = (&mut table[slot], &mut sums[slot * width..][..width]);
            let mut add = |sum: &mut [T], terms: Values<T>, start| {
                self.finite &=
                    terms.add_to(simd, sum, slot >= self.rows.len, T::nearest(weight), start);
            };
            if row.hits == 0 {
                continue;
            } else if row.place == NONE {
                add(sum, *values, position * width);
            } else if (row.place as usize) < room {
                let spare = &mut spares[row.place as usize * width..][..width];
                values.add_to(simd, spare, false, one, position * width);
                row.hits -= 1;
                if row.hits > 0 {
                    continue;
                }
                add(sum, Values::from(&*spare), 0);
            } else {
                // With no spare, its repeats are found and gathered on the stack, a piece at a time.
                let (mut gathered, mut start) = ([T::default(); 64], 0);
                for piece in sum.chunks_mut(gathered.len()) {
                    let gathered = &mut gathered[..piece.len()];
                    for other in
                        (position..layout.len()).filter(|&other| layout.index(other) == index)
                    {
                        values.add_to(
                            simd,
                            gathered,
                            other == position,
                            one,
                            other * width + start,
                        );
                    }
                    add(piece, Values::from(&*gathered), 0);
                    start += piece.len();
                }
            }
            (row.hits, row.weight) = (0, row.weight + weight);
        }
        self.rows.len = self.rows.claimed;
        self.shape.get_or_insert_with(|| layout.shape(&self.declared));
    }

    fn finish<T: Float>(&mut self, values: &mut [T], table: &mut [Row], divisor: Option<f64>) {
        let width = self.width;
        self.rows.sort(table, &mut |a, b| {
            let (low, high) = values.split_at_mut(a.max(b) * width);
            low[a.min(b) * width..][..width].swap_with_slice(&mut high[..width]);
        });
        let Some(whole) = divisor else { return };
        for (slot, row) in table[..self.rows.len].iter().enumerate() {
            let divisor = T::nearest(if self.whole_round { whole } else { row.weight });
            Arithmetic::divide(Simd::best(), &mut values[slot * width..][..width], divisor);
        }
    }
}

impl<T: Float, B: Buffer<Element = T>, R: Buffer<Element = Row>> Held for Sparse<B, R> {
    fn clear(&mut self) {
        (self.book.rows, self.book.shape, self.book.finite) = (Rows::EMPTY, None, true);
    }

    fn overflowed(&self, divisor: Option<f64>) -> bool {
        !self.book.finite || divisor_overflows::<T>(divisor)
    }

    fn can_replace(&self, other: &Self) -> bool {
        (self.book.declared, self.book.whole_round) == (other.book.declared, other.book.whole_round)
            && can_replace(&self.buffer, &other.buffer)
            && can_replace(&self.table, &other.table)
    }
}

impl<T: Float, B: Buffer<Element = T>, R: Buffer<Element = Row>> Sum for Sparse<B, R> {
    type Gradient<'a> = SparseGradient<'a, T>;

    fn prepare(&mut self, gradient: SparseGradient<T>, weight: f64, guards: bool) -> Result<()> {
        let Self { buffer, table, book } = self;
        book.check(&gradient, weight, guards)?;
        let most = book.rows.len.saturating_add(gradient.layout.len());
        if R::GROWS && table.as_ref().len() < most {
            // Doubling keeps rebuilds rare. Fewer will do if some indices are known or repeated.
            table.make_room(most.saturating_mul(2));
        }
        book.rows.claim(table.as_mut(), &gradient.layout)?;
        let len = book.rows.claimed.saturating_mul(book.width);
        if !buffer.make_room(len) {
            return Err(Error::exhausted("the rows have {} elements, but there is room for {}")
                .numbers([len, buffer.as_ref().len()]));
        }
        Ok(())
    }

    fn add(&mut self, gradient: SparseGradient<T>, weight: f64) {
        let Self { buffer, table, book } = self;
        let repeated = book.rows.count_hits(table.as_mut(), &gradient.layout);
        buffer.make_room((book.rows.claimed + repeated).saturating_mul(book.width));
        book.add((buffer.as_mut(), table.as_mut()), &gradient, weight, repeated);
    }

    fn is_empty(&self) -> bool {
        self.book.shape.is_none()
    }

    fn finish(&mut self, divisor: Option<f64>) {
        self.book.finish(self.buffer.as_mut(), self.table.as_mut(), divisor);
    }
}
