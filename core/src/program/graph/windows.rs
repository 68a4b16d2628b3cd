//! Operations that slide a window over NHWC images.

use super::{Builder, List, Value, refuse};
use crate::{
    error::Result,
    kernel::conv::Pass,
    program::op::{Kind, MAX_WINDOW, Op, dims, images},
    shape::Shape,
};

/// What a window does at the edges of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// It stays inside.
    Valid,
    /// It overhangs, so that there is one for each stride. An odd overhang's extra goes last.
    Same,
}

impl Builder {
    /// Convolves NHWC `images` with an HWIO `filter`. `strides` are down and across.
    pub fn conv2d(
        &mut self,
        images: Value,
        filter: Value,
        strides: [usize; 2],
        padding: Padding,
    ) -> Result<Value> {
        let (input, kernel) = (self.floats("conv2d", images)?, self.floats("conv2d", filter)?);
        let fitted = dims::<4>(&kernel).filter(|&[.., inputs, outputs]| {
            input.dim(3) == Some(inputs) && inputs > 0 && (1..Shape::ANY).contains(&outputs)
        });
        let (at, shape) = fitted
            .and_then(|[height, width, _, outputs]| {
                slide(&input, [height, width], strides, padding, Some(outputs))
            })
            .ok_or_else(|| {
                refuse(
                    "conv2d",
                    format_args!(
                        "a filter of {kernel} with strides {} does not fit images of {input}",
                        List(&strides)
                    ),
                )
            })?;
        self.op(Op::new(Kind::Conv(Pass::Forward), at), &[images, filter], shape)
    }

    /// The largest in each `window` of NHWC `images`. At a tie, the gradient goes to the first.
    pub fn max_pool(
        &mut self,
        images: Value,
        window: [usize; 2],
        strides: [usize; 2],
        padding: Padding,
    ) -> Result<Value> {
        let input = self.floats("max_pool", images)?;
        let (at, shape) = slide(&input, window, strides, padding, None).ok_or_else(|| {
            refuse(
                "max_pool",
                format_args!(
                    "a window of {} with strides {} does not fit images of {input}",
                    List(&window),
                    List(&strides)
                ),
            )
        })?;
        self.op(Op::new(Kind::MaxPool, at.into_iter().chain(window)), &[images], shape)
    }
}

/// The strides and the padding before each axis, and the result's shape.
fn slide(
    input: &Shape,
    window: [usize; 2],
    strides: [usize; 2],
    padding: Padding,
    channels: Option<usize>,
) -> Option<([usize; 4], Shape)> {
    let [count, height, width, inputs] = images(input)?;
    let axis = |len: usize, window: usize, stride: usize| match padding {
        _ if ![window, stride].iter().all(|size| (1..=MAX_WINDOW).contains(size)) => None,
        Padding::Valid => Some((len.checked_sub(window)? / stride + 1, 0)),
        Padding::Same => {
            let outputs = len.div_ceil(stride);
            Some((outputs, (outputs.checked_sub(1)? * stride + window).saturating_sub(len) / 2))
        }
    };
    let ((rows, top), (columns, left)) =
        (axis(height, window[0], strides[0])?, axis(width, window[1], strides[1])?);
    Some((
        [strides[0], strides[1], top, left],
        Shape::new([count, rows, columns, channels.unwrap_or(inputs)]),
    ))
}
