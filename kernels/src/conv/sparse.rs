//! The three passes under the usual filter, passing over the zeros of the first operand. ReLU leaves
//! about half of an image and of a gradient zero, and pooling at least three in four of a gradient.
//!
//! Each element that is not zero adds to nine vectors of sums, one for each tap, which stay in
//! registers. No bit changes, for the reason in `matmul::sparse`, and because each sum still gets its
//! terms in the same order.

use core::ops::Range;

use super::{Pass, Rows};
use crate::{
    Isa, dispatch,
    lanes::Lanes,
    matmul::nonzeros_down,
    scratch::Scratch,
    sum::surely_finite,
    window::{Axis, piece},
};

/// The filter's width and height.
const SIDE: usize = 3;
const TAPS: usize = SIDE * SIDE;
/// The bits of a mask.
const BITS: usize = u64::BITS as usize;

/// Does the work and says so, if it can and is the quicker way. The image's gradient is added to.
#[inline(never)]
pub(super) fn convolve(
    isa: Isa,
    pass: Pass,
    rows: &Rows,
    [a, b]: [&[f32]; 2],
    out: &mut [f32],
) -> bool {
    let Rows { down, across, inputs, outputs, ref ys } = *rows;
    let [from, to] = if pass == Pass::ToImage { [outputs, inputs] } else { [inputs, outputs] };
    let is_same = |it: Axis| [it.stride, it.pad, it.input] == [1, 1, it.output];
    // The lines on either side of a few rows would be too much of the work.
    let gathers = is_same(down) && is_same(across) && ys.len() >= 6;
    let suits = match pass {
        Pass::Forward => from <= BITS && gathers,
        Pass::ToImage => from <= BITS && across.stride <= 2,
        Pass::ToFilter => from.is_multiple_of(16) && gathers,
    };
    let is_usual = [down.window, across.window] == [SIDE; 2] && (from | to).is_multiple_of(8);
    if !(suits && is_usual && across.output > 0) {
        return false;
    }
    let lines = match pass {
        Pass::ToImage => ys.clone(),
        _ => ys.start.saturating_sub(1)..down.input.min(ys.end + 1),
    };
    let work = &mut Sparse {
        pass,
        axes: [down, across],
        ys,
        lines,
        width: across.output,
        from,
        to,
        a,
        b,
        out,
    };
    let scratch = &mut Scratch::new();
    dispatch!(isa, lanes => work.widest(lanes, scratch))
}

struct Sparse<'a> {
    pass: Pass,
    axes: [Axis; 2],
    ys: &'a Range<usize>,
    /// Those of `a` that have a part in the rows `ys`.
    lines: Range<usize>,
    /// That of `a`.
    width: usize,
    /// The channels of `a`, and those that vectors run across.
    from: usize,
    to: usize,
    a: &'a [f32],
    b: &'a [f32],
    out: &'a mut [f32],
}

impl Sparse<'_> {
    #[inline(always)]
    fn widest<L: Lanes>(&mut self, lanes: L, scratch: &mut Scratch) -> bool {
        if const { L::LEN == 1 } {
            false
        } else if const { L::LEN == 16 } && !(self.from | self.to).is_multiple_of(16) {
            self.run(lanes.eight(), scratch)
        } else {
            self.run(lanes, scratch)
        }
    }

    #[inline(always)]
    fn run<L: Lanes>(&mut self, lanes: L, scratch: &mut Scratch) -> bool {
        let Self { ys, width, from, to, a, b, .. } = *self;
        // The middle row stands for them all.
        let (row, mut count) = (&a[piece(ys.start.midpoint(ys.end), width * from)], 0);
        for vector in row.chunks_exact(L::LEN) {
            count += lanes.nonzero(lanes.load(vector)).count_ones() as usize;
        }
        // A pixel costs as much as three more of its elements do.
        if count + 3 * width >= row.len() / 8 * 7 {
            return false;
        }
        if self.pass == Pass::ToFilter {
            let pixels = self.lines.start * width..self.lines.end * width;
            let is_finite = surely_finite(lanes, &a[pixels.start * from..pixels.end * from])
                && surely_finite(lanes, &b[ys.start * width * to..ys.end * width * to]);
            for first in pixels.clone().step_by(BITS).take_while(|_| is_finite) {
                self.add_to_filter(lanes, first..pixels.end.min(first + BITS), scratch);
            }
            return is_finite;
        }
        if !surely_finite(lanes, b) {
            return false;
        }
        if self.pass == Pass::Forward {
            self.out[ys.start * width * to..ys.end * width * to].fill(0.0);
        }
        for channel in (0..to).step_by(L::LEN) {
            let table = scratch.first(from * TAPS * L::LEN);
            for (source, taps) in table.chunks_exact_mut(TAPS * L::LEN).enumerate() {
                for (tap, weights) in taps.chunks_exact_mut(L::LEN).enumerate() {
                    lanes.store(lanes.load(&b[(tap * from + source) * to + channel..]), weights);
                }
            }
            for line in self.lines.clone() {
                self.slide(lanes, table, line, channel);
            }
        }
        true
    }

    /// Spreads a line of `a` over three of the result. A window of sums slides along them, in the
    /// direction that gives each pixel its taps in ascending order.
    #[inline(always)]
    fn slide<L: Lanes>(&mut self, lanes: L, table: &[f32], line: usize, channel: usize) {
        let Self { axes: [down, across], ys, width, from, to, .. } = *self;
        let (is_forward, len) = (self.pass == Pass::Forward, across.input * to);
        let mut column = Column { lanes, len, places: [self.out.len(); SIDE], out: self.out };
        for (tap, place) in column.places.iter_mut().enumerate() {
            let y = match is_forward {
                true => (line + 1).checked_sub(tap).filter(|y| ys.contains(y)),
                false => down.position(line, tap),
            };
            *place = y.map_or(*place, |y| y * len + channel);
        }
        // The first pixel, where its last tap falls, and the steps to the next pixel and tap before.
        let last = ((width - 1) * across.stride + 2).wrapping_sub(across.pad).wrapping_mul(to);
        let (mut x, mut behind, [onward, ahead]) = match is_forward {
            true => (0, to.wrapping_neg(), [from, to]),
            false => ((width - 1) * from, last, [from, to].map(usize::wrapping_neg)),
        };
        let pixels = &self.a[piece(line, width * from)];
        let mut next = nonzeros(lanes, &pixels[x..][..from]);
        let mut sums = [column.load(behind); SIDE];
        if across.stride == 1 {
            sums[1] = column.load(behind.wrapping_add(ahead));
        }
        for left in (0..width).rev() {
            let (pixel, mask, middle) = (&pixels[x..][..from], next, behind.wrapping_add(ahead));
            x = x.wrapping_add(onward);
            if left > 0 {
                // The loop below ends unpredictably, and has its next mask ready when it does.
                next = nonzeros(lanes, &pixels[x..][..from]);
            }
            sums[0] = column.load(middle.wrapping_add(ahead));
            if across.stride > 1 {
                sums[1] = column.load(middle);
            }
            add_products(lanes, &mut sums, mask, (pixel, 1), (table, from));
            column.store(sums[2], behind);
            (sums, behind) = ([sums[0], sums[0], sums[1]], middle);
            if across.stride > 1 {
                column.store(sums[2], behind);
                (sums[2], behind) = (sums[1], behind.wrapping_add(ahead));
            }
        }
        column.store(sums[2], behind);
        if across.stride == 1 {
            column.store(sums[1], behind.wrapping_add(ahead));
        }
    }

    /// Adds the terms of some of the image's `pixels`, with a table of the gradients that each meets.
    #[inline(always)]
    fn add_to_filter<L: Lanes>(&mut self, lanes: L, pixels: Range<usize>, scratch: &mut Scratch) {
        let Self { ys, width, from, to, a, b, .. } = *self;
        let (table, zero) = (scratch.first(pixels.len() * TAPS * L::LEN), lanes.splat(0.0));
        let gradient = &b[ys.start * width * to..ys.end * width * to];
        for channel in (0..to).step_by(L::LEN) {
            // Positions wrap round, so the rows above and below are out of bounds.
            let (mut x, mut middle) = (
                pixels.start % width,
                (pixels.start * to + channel).wrapping_sub(ys.start * width * to),
            );
            for taps in table.chunks_exact_mut(TAPS * L::LEN) {
                let (sides, last) =
                    ([x + 1 < width, true, x > 0], middle.wrapping_add((width + 1) * to));
                for tap in 0..TAPS {
                    let at = last.wrapping_sub((tap / SIDE * width + tap % SIDE) * to);
                    let vector = match gradient.get(at..at.wrapping_add(L::LEN)) {
                        Some(vector) if sides[tap % SIDE] => lanes.load(vector),
                        _ => zero,
                    };
                    lanes.store(vector, &mut taps[tap * L::LEN..]);
                }
                (x, middle) = (if sides[0] { x + 1 } else { 0 }, middle.wrapping_add(to));
            }
            for first in (0..from).step_by(16) {
                let (image, mut masks) = (&a[pixels.start * from + first..], [0; 16]);
                nonzeros_down((image, from), pixels.len(), &mut masks);
                for (input, &mask) in masks.iter().enumerate() {
                    let (out, mut sums) =
                        (&mut self.out[(first + input) * to + channel..], [[zero; SIDE]; SIDE]);
                    for tap in 0..TAPS {
                        sums[tap % SIDE][tap / SIDE] = lanes.load(&out[tap * from * to..]);
                    }
                    add_products(
                        lanes,
                        &mut sums,
                        mask,
                        (&image[input..], from),
                        (table, pixels.len()),
                    );
                    for tap in 0..TAPS {
                        lanes.store(sums[tap % SIDE][tap / SIDE], &mut out[tap * from * to..]);
                    }
                }
            }
        }
    }
}

/// For each bit `k` of `mask`, adds `values[k * stride]` times row `k` of a `table`, which has `count`
/// rows of a vector for each tap. The sums are in columns of taps.
#[inline(always)]
#[expect(unsafe_code, reason = "bounds checks would take registers and ports that the sums need")]
fn add_products<L: Lanes>(
    lanes: L,
    sums: &mut [[L::V; SIDE]; SIDE],
    mask: u64,
    (values, stride): (&[f32], usize),
    (table, count): (&[f32], usize),
) {
    assert!((1..=BITS).contains(&count) && count * TAPS * L::LEN <= table.len());
    assert!(stride.saturating_mul(count - 1) < values.len());
    let mut mask = mask & u64::MAX >> (BITS - count);
    while mask != 0 {
        let k = mask.trailing_zeros() as usize;
        // SAFETY: `k < count`, for which both have room by the assertions above.
        let (value, row) = unsafe {
            (*values.get_unchecked(k * stride), table.get_unchecked(piece(k, TAPS * L::LEN)))
        };
        for tap in 0..TAPS {
            let sum = &mut sums[tap % SIDE][tap / SIDE];
            *sum = *sum + lanes.splat(value) * lanes.load(&row[tap * L::LEN..]);
        }
        mask &= mask - 1;
    }
}

/// The lines of the result that are under a window.
struct Column<'a, L> {
    lanes: L,
    out: &'a mut [f32],
    /// That of a line. Offsets wrap round, so the padding on either side is past it.
    len: usize,
    /// Where each starts. A line of padding starts at the end.
    places: [usize; SIDE],
}

impl<L: Lanes> Column<'_, L> {
    #[inline(always)]
    fn load(&self, offset: usize) -> [L::V; SIDE] {
        let mut vectors = [self.lanes.splat(0.0); SIDE];
        if offset >= self.len {
            return vectors;
        }
        for (vector, place) in vectors.iter_mut().zip(self.places) {
            if let Some(from) = self.out.get(place + offset..place + offset + L::LEN) {
                *vector = self.lanes.load(from);
            }
        }
        vectors
    }

    #[inline(always)]
    fn store(&mut self, vectors: [L::V; SIDE], offset: usize) {
        if offset >= self.len {
            return;
        }
        for (&vector, place) in vectors.iter().zip(self.places) {
            if let Some(to) = self.out.get_mut(place + offset..place + offset + L::LEN) {
                self.lanes.store(vector, to);
            }
        }
    }
}

/// Bit `i` is set unless channel `i` of `pixel` is a zero.
#[inline(always)]
fn nonzeros<L: Lanes>(lanes: L, pixel: &[f32]) -> u64 {
    let mut mask = 0;
    for vector in pixel.chunks_exact(L::LEN).rev() {
        mask = mask << L::LEN | lanes.nonzero(lanes.load(vector));
    }
    mask
}
