//! How a window slides over NHWC images, in convolution and in pooling. A unit of their work is one
//! row of one image.

use super::{Work, attributes, ensure};
use crate::{error::Result, kernel::window::Axis, shape::Shape};

/// The largest stride, padding or window of a [`Sliding`].
pub(super) const MAX_WINDOW: usize = 1 << 12;

/// What a window does at the edges of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// It stays inside.
    Valid,
    /// It overhangs, so that there is one for each stride. An odd overhang's extra goes last.
    Same,
}

/// How a filter or a pool moves over images. Each pair is down, and then across.
///
/// ```
/// let mut window = tallygrad_core::program::Window::default();
/// (window.strides, window.padding) = ([2, 2], [[1, 1]; 2]);
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Window {
    /// How far it moves. The default is 1.
    pub strides: [usize; 2],
    /// How far apart its taps are. The default is 1.
    pub dilations: [usize; 2],
    /// For each axis, the pixels that are added before the image and after it. The default is none.
    /// They are zeros to a convolution, and do not count in a pool.
    pub padding: [[usize; 2]; 2],
    /// Into how many runs the channels are cut, each of which is convolved alone. The default is 1,
    /// and with as many as there are channels, a convolution is depthwise.
    ///
    /// Groups of 2 to about 5 channels, and depthwise filters with several outputs for each channel,
    /// are not vectorised.
    pub groups: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self { strides: [1; 2], dilations: [1; 2], padding: [[0; 2]; 2], groups: 1 }
    }
}

impl Window {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { strides, dilations, padding, groups } = *self;
        let is_count = |count: &usize| (1..=Shape::MAX_ELEMENTS).contains(count);
        ensure!(
            [strides, dilations, [groups; 2]].as_flattened().iter().all(is_count),
            "strides {strides:?}, dilations {dilations:?} and groups {groups} must be 1 to 2^31 - 1"
        );
        let is_short = padding.as_flattened().iter().all(|&len| len <= Shape::MAX_ELEMENTS);
        ensure!(is_short, "the padding {padding:?} must be at most 2^31 - 1");
        Ok(())
    }

    /// The shape of `images` with a pixel for each place of a window of this `size`.
    pub(crate) fn over(&self, images: &Shape, size: [usize; 2]) -> Result<Shape> {
        self.check()?;
        ensure!(is_images(images), "expected NHWC images, found {images}");
        let (Self { strides, dilations, padding, .. }, mut shape) = (self, *images);
        for axis in 0..2 {
            let [before, after] = padding[axis].map(|len| len as u64);
            let padded = before + images.at(1 + axis) as u64 + after;
            let last_tap =
                (size[axis] as u64).wrapping_sub(1).saturating_mul(dilations[axis] as u64);
            ensure!(
                last_tap < padded,
                "a window of {size:?} with dilations {dilations:?} does not fit images of {images} \
                 with padding {padding:?}"
            );
            let places = (padded - last_tap).div_ceil(strides[axis] as u64);
            shape.set(1 + axis, places.min(Shape::MAX_ELEMENTS as u64 + 1) as usize);
        }
        Ok(shape)
    }

    /// The shape of the smallest images that [`Window::over`] turns into `images`.
    pub(crate) fn under(&self, images: &Shape, size: [usize; 2]) -> Result<Shape> {
        self.check()?;
        ensure!(is_images(images), "expected NHWC images, found {images}");
        let (Self { strides, dilations, padding, .. }, mut shape) = (self, *images);
        for axis in 0..2 {
            let last = |count: usize, apart: usize| {
                (count as u64).checked_sub(1)?.checked_mul(apart as u64)
            };
            let len = last(images.at(1 + axis), strides[axis])
                .zip(last(size[axis], dilations[axis]))
                .and_then(|(place, tap)| (place + 1).checked_add(tap))
                .and_then(|len| len.checked_sub(padding[axis][0] as u64 + padding[axis][1] as u64));
            ensure!(
                len.is_some_and(|len| (1..=Shape::MAX_ELEMENTS as u64).contains(&len)),
                "a window of {size:?} with padding {padding:?} cannot give images of {images}"
            );
            shape.set(1 + axis, len.unwrap_or(0) as usize);
        }
        Ok(shape)
    }

    pub(crate) fn sliding(&self) -> Sliding {
        Sliding { strides: self.strides, overhang: self.padding.map(|[before, _]| before) }
    }
}

attributes! {
    /// How a window moves. Each pair is down, and then across.
    Sliding {
        strides: [usize; 2],
        /// How far it overhangs at the start.
        overhang: [usize; 2],
    }
}

impl Sliding {
    /// How a `window` moves over `images`, and their shape with a pixel for each of its places. It is
    /// `None` if the window does not fit.
    pub(super) fn over(
        images: &Shape,
        window: [usize; 2],
        strides: [usize; 2],
        padding: Padding,
    ) -> Option<(Self, Shape)> {
        let (mut shape, mut overhang) = (*images, [0; 2]);
        for axis in 0..2 {
            let (len, window, stride) = (images.at(1 + axis), window[axis], strides[axis]);
            let least = if padding == Padding::Valid { window } else { 1 };
            if !(is_images(images) && is_size(window) && is_size(stride) && len >= least) {
                return None;
            }
            let moves = (len - least) / stride;
            overhang[axis] = (moves * stride + window).saturating_sub(len) / 2;
            shape.set(1 + axis, moves + 1);
        }
        Some((Self { strides, overhang }, shape))
    }

    /// Whether it is within the limits, and can go between these batches of images.
    pub(super) fn fits(&self, input: &Shape, output: &Shape) -> bool {
        self.is_within_limits() && are_batches(input, output)
    }

    pub(crate) fn is_within_limits(&self) -> bool {
        self.strides.into_iter().all(is_size)
            && self.overhang.into_iter().all(|overhang| overhang <= MAX_WINDOW)
    }

    pub(super) fn axes(&self, input: &Shape, window: [usize; 2], output: &Shape) -> [Axis; 2] {
        [0, 1].map(|axis| Axis {
            input: input.at(1 + axis),
            output: output.at(1 + axis),
            window: window[axis],
            stride: self.strides[axis],
            pad: self.overhang[axis],
        })
    }
}

/// Whether it is that of NHWC images, of which only the number may depend on the row count.
pub(crate) fn is_images(shape: &Shape) -> bool {
    shape.rank() == 4 && shape.dims().skip(1).all(Shape::is_fixed)
}

/// Whether they are of equally many images.
pub(super) fn are_batches(input: &Shape, output: &Shape) -> bool {
    is_images(input) && is_images(output) && input.at(0) == output.at(0)
}

fn is_size(size: usize) -> bool {
    (1..=MAX_WINDOW).contains(&size)
}

/// The work of making `output`, at so many multiplications for each tap of each window.
pub(super) fn work(output: &Shape, [height, width]: [usize; 2], each: usize) -> Work {
    let cost = [height, width, output.at(2), each].into_iter().fold(1, usize::saturating_mul);
    Work { units: if cost == 0 { 0 } else { output.at(0) * output.at(1) }, cost }
}
