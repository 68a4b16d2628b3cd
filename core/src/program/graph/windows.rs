//! Operations that slide a window over NHWC images.

use super::{Builder, List, Value, refuse};
use crate::{
    error::Result,
    kernel::conv::Pass,
    program::op::{Kind, MAX_WINDOW, is_images},
    shape::Shape,
    tensor::DType,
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
        let (inputs, outputs) = (kernel.at(2), kernel.at(3));
        let (mut shape, mut at) =
            (*input, [strides[0], strides[1], 0, 0, kernel.at(0), kernel.at(1)]);
        if !(kernel.rank() == 4
            && input.at(3) == inputs
            && inputs > 0
            && (1..Shape::ANY).contains(&outputs)
            && slide(&mut shape, &mut at, padding))
        {
            let strides = List(&strides);
            return Err(refuse(
                "conv2d",
                format_args!(
                    "a filter of {kernel} with strides {strides} does not fit images of {input}"
                ),
            ));
        }
        shape.set(3, outputs);
        self.op(Kind::Conv(Pass::Forward), &at[..4], &[images, filter], DType::F32, &shape)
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
        let (mut shape, mut at) = (*input, [strides[0], strides[1], 0, 0, window[0], window[1]]);
        if !slide(&mut shape, &mut at, padding) {
            let (window, strides) = (List(&window), List(&strides));
            return Err(refuse(
                "max_pool",
                format_args!(
                    "a window of {window} with strides {strides} does not fit images of {input}"
                ),
            ));
        }
        self.op(Kind::MaxPool, &at, &[images], DType::F32, &shape)
    }
}

/// Turns the shape of images into that of their windows, and fills in the padding among the
/// attributes of `MaxPool`. Says whether the windows fit.
fn slide(shape: &mut Shape, at: &mut [usize; 6], padding: Padding) -> bool {
    let is_allowed = |size| (1..=MAX_WINDOW).contains(&size);
    is_images(shape)
        && (0..2).all(|axis| {
            let (len, stride, window) = (shape.at(1 + axis), at[axis], at[4 + axis]);
            let least = if padding == Padding::Valid { window } else { 1 };
            if !(is_allowed(window) && is_allowed(stride) && len >= least) {
                return false;
            }
            let moves = (len - least) / stride;
            at[2 + axis] = (moves * stride + window).saturating_sub(len) / 2;
            shape.set(1 + axis, moves + 1)
        })
}
