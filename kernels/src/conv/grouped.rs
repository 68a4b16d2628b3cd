//! Convolution whose channels are in groups, or whose taps are apart, and its two gradients.
//!
//! Along a row, one tap joins evenly spaced pixels of the image to neighbouring pixels of the
//! result. For each group that is a matrix product, and where a group is one channel it is a product
//! of elements. Each sum is in the order of the result's rows, their stretches, the taps, and then the
//! pixels or the channels.

use core::ops::Range;

use super::{Pass, depthwise};
use crate::{
    Isa, dispatch,
    lanes::{Lanes, Strips, in_strips},
    matmul::{Matrix, Multiplier},
    window::{Axis, piece},
};

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub axes: [Axis; 2],
    /// How far apart the taps are.
    pub dilations: [usize; 2],
    /// Those of the images, and then of the convolved ones. Each is a multiple of `groups`.
    pub channels: [usize; 2],
    pub groups: usize,
}

/// The pixels of a row that all the taps go over before the next do, so that a long signal stays in the
/// cache. It is part of the order of the sums.
pub(super) const STRETCH: usize = 96;

/// Rows of a tensor that are evenly spaced.
#[derive(Clone, Copy)]
struct Run {
    start: usize,
    step: usize,
}

/// Does some `rows` of the convolved images, counted across the batch. Row 0 comes first. The
/// filter has the inputs of one group, and the outputs of all.
pub fn convolve(
    isa: Isa,
    pass: Pass,
    geometry: &Geometry,
    [a, b]: [&[f32]; 2],
    out: &mut [f32],
    rows: Range<usize>,
) {
    if isa.has_vectors() && depthwise::suits(geometry) {
        return depthwise::convolve(isa, pass, geometry, [a, b], out, rows);
    }
    let Geometry { axes: [down, across], dilations, channels: [inputs, outputs], groups } =
        *geometry;
    let (own_inputs, own_outputs) = (inputs / groups, outputs / groups);
    let multiplier = &mut Multiplier::new(isa);
    let mut add = |out: &mut [f32], pixels: usize, [image, filter, result]: [Run; 3]| {
        if (own_inputs, own_outputs) == (1, 1) {
            let filter = Run { step: 0, ..filter };
            let runs = match pass {
                Pass::Forward => [image, filter, result],
                Pass::ToImage => [result, filter, image],
                Pass::ToFilter => [image, result, filter],
            };
            let work = &mut Depthwise { a, b, out, runs, pixels };
            return dispatch!(isa, lanes => in_strips(lanes, groups, work));
        }
        for group in 0..groups {
            let (image, result) = (image.on(group * own_inputs), result.on(group * own_outputs));
            let hwio = filter.on(group * own_outputs);
            let hwoi = Run { step: own_inputs, ..filter.on(group * own_outputs * own_inputs) };
            let (runs, size) = match pass {
                Pass::Forward => ([image, hwio, result], [pixels, own_inputs, own_outputs]),
                Pass::ToImage => ([result, hwoi, image], [pixels, own_outputs, own_inputs]),
                Pass::ToFilter => ([image, result, hwio], [own_inputs, pixels, own_outputs]),
            };
            let a = Matrix::new(&a[runs[0].start..], runs[0].step, pass == Pass::ToFilter);
            let b = Matrix::new(&b[runs[1].start..], runs[1].step, false);
            multiplier.add(a, b, size, (&mut out[runs[2].start..], runs[2].step));
        }
    };

    for row in rows {
        let (index, y) = (row / down.output, row % down.output);
        if pass == Pass::Forward {
            bytemuck::fill_zeroes(&mut out[piece(row, across.output * outputs)]);
        } else if pass == Pass::ToImage && y == 0 {
            bytemuck::fill_zeroes(&mut out[piece(index, down.input * across.input * inputs)]);
        }
        for start in (0..across.output).step_by(STRETCH) {
            let stretch = start..across.output.min(start + STRETCH);
            for tap_y in 0..down.window {
                let Some(line) = down.position(y, tap_y.saturating_mul(dilations[0])) else {
                    continue;
                };
                for tap_x in 0..across.window {
                    let reach = across.reach(&stretch, tap_x.saturating_mul(dilations[1]));
                    let Some((xs, x)) = reach else { continue };
                    let pixel = (index * down.input + line) * across.input + x;
                    let image = Run::of(pixel, inputs, across.stride.min(across.input));
                    let filter = Run::of((tap_y * across.window + tap_x) * own_inputs, outputs, 1);
                    let result = Run::of(row * across.output + xs.start, outputs, 1);
                    add(out, xs.len(), [image, filter, result]);
                }
            }
        }
    }
}

impl Run {
    /// Rows of one `width` that are so many `apart`, from the `first` on.
    fn of(first: usize, width: usize, apart: usize) -> Self {
        Self { start: first * width, step: apart * width }
    }

    /// The same rows, from so many `columns` on.
    fn on(self, columns: usize) -> Self {
        Self { start: self.start + columns, ..self }
    }
}

/// `out += a * b` for each channel of some pixels.
struct Depthwise<'a> {
    a: &'a [f32],
    b: &'a [f32],
    out: &'a mut [f32],
    runs: [Run; 3],
    pixels: usize,
}

impl Strips for Depthwise<'_> {
    #[inline(always)]
    fn strip<L: Lanes>(&mut self, lanes: L, channel: usize) {
        let [in_a, in_b, in_out] = self.runs;
        let (a, b) = (&self.a[in_a.start + channel..], &self.b[in_b.start + channel..]);
        let out = &mut self.out[in_out.start + channel..];
        // One of the three is the filter, which stays in a register.
        if in_out.step == 0 {
            let mut sum = lanes.load(out);
            for at in 0..self.pixels {
                sum = sum + lanes.load(&a[at * in_a.step..]) * lanes.load(&b[at * in_b.step..]);
            }
            lanes.store(sum, out);
        } else {
            let weights = lanes.load(b);
            for at in 0..self.pixels {
                let out = &mut out[at * in_out.step..];
                lanes.store(lanes.load(out) + lanes.load(&a[at * in_a.step..]) * weights, out);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        testing::{bits, noise},
        window::testing::{geometries, pieces},
    };
    use std::vec;

    #[test]
    fn depthwise_tiles_give_the_bits_of_single_elements_in_any_pieces() {
        let axis = |input, output, window, stride, pad| Axis { input, output, window, stride, pad };
        let long =
            [axis(200, 200, 3, 1, 1), axis(230, 115, 5, 2, 2)].map(|it| [axis(2, 2, 2, 1, 1), it]);
        for (axes @ [down, across], dilations) in
            geometries().chain(long).flat_map(|axes| [(axes, [1, 1]), (axes, [2, 3])])
        {
            let groups = 64 + 32 + 16 + 8;
            let geometry = &Geometry { axes, dilations, channels: [groups; 2], groups };
            let image = noise(1, 2 * down.input * across.input * groups);
            let filter = noise(2, down.window * across.window * groups);
            let result = noise(3, 2 * down.output * across.output * groups);
            for (pass, operands, len) in [
                (Pass::Forward, [&image[..], &filter], result.len()),
                (Pass::ToImage, [&result, &filter], image.len()),
                (Pass::ToFilter, [&image, &result], filter.len()),
            ] {
                let mut expected = vec![7.0; len];
                convolve(Isa::Scalar, pass, geometry, operands, &mut expected, 0..2 * down.output);
                for (isa, is_whole) in Isa::available().flat_map(|isa| [(isa, true), (isa, false)])
                {
                    let mut out = vec![7.0; len];
                    for rows in if is_whole { vec![0..2 * down.output; 1] } else { pieces(down) } {
                        convolve(isa, pass, geometry, operands, &mut out, rows);
                    }
                    assert!(bits(&out) == bits(&expected), "{isa:?} {pass:?} {geometry:?}");
                }
            }
        }
    }
}
