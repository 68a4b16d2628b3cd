//! Max pooling, and its gradient.

use super::{
    Edge, Expr, Input, Operation, Output, Step, Work, attributes, ensure, misfit,
    windows::{MAX_WINDOW, Padding, Sliding, Window, work},
};
use crate::{
    error::{Error, Result},
    kernel::pool::max_pool,
    parts,
    shape::Shape,
    tensor::TensorType,
};

attributes! {
    /// The largest in each window, as images of this `shape`.
    MaxPool { sliding: Sliding, window: [usize; 2], shape: Shape }
}

impl MaxPool {
    pub(crate) fn new(
        images: &Shape,
        window: [usize; 2],
        strides: [usize; 2],
        padding: Padding,
    ) -> Result<Self> {
        let Some((sliding, shape)) = Sliding::over(images, window, strides, padding) else {
            return Err(misfit(format_args!(
                "a window of {window:?} with strides {strides:?} does not fit images of {images}"
            )));
        };
        Ok(Self { sliding, window, shape })
    }

    pub(crate) fn within(images: &Shape, size: [usize; 2], window: &Window) -> Result<Self> {
        ensure!((window.dilations, window.groups) == ([1; 2], 1), "it takes no dilation or groups");
        let (shape, sliding) = (window.over(images, size)?, window.sliding());
        ensure!(
            sliding.is_within_limits() && size[0].max(size[1]) <= MAX_WINDOW,
            "the size, the strides and the padding must be at most {MAX_WINDOW}"
        );
        Ok(Self { sliding, window: size, shape })
    }
}

impl Operation<1> for MaxPool {
    const PART: u32 = parts::WINDOWS;

    fn types(&self, [images]: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        let (Self { sliding, window, shape }, images) = (self, &images.shape);
        let fits = sliding.fits(images, shape)
            && window.iter().all(|&size| size <= MAX_WINDOW)
            && images.at(3) == shape.at(3);
        ensure!(fits, "a window of {window:?} cannot turn images of {images} into {shape}");
        Ok([TensorType::f32(*shape)])
    }

    fn work(&self, _: &[Input; 1], [y]: &[Output; 1]) -> Work {
        work(&y.shape, self.window, y.width())
    }

    fn run(&self, Step { operands: [x], results: [y], units, context }: Step<1>) -> Result<()> {
        let axes = self.sliding.axes(&x.shape, self.window, &y.shape);
        max_pool(context.simd, (axes, x.width()), x.data, None, y.data, units);
        Ok(())
    }

    fn gradient<'t>(&self, Edge { operands: [x], g, .. }: Edge<'t, 1>) -> Option<Expr<'t>> {
        Some(x.with(MaxPoolGradient { sliding: self.sliding, window: self.window }, g))
    }
}

attributes! {
    /// Of images and the pooled images' gradient, which goes to the first largest in each window.
    MaxPoolGradient { sliding: Sliding, window: [usize; 2] }
}

impl Operation<2> for MaxPoolGradient {
    const PART: u32 = parts::WINDOWS;

    fn types(&self, [images, g]: &[TensorType; 2]) -> Result<[TensorType; 1]> {
        MaxPool { sliding: self.sliding, window: self.window, shape: g.shape }.types(&[*images])?;
        Ok([*images])
    }

    fn work(&self, [_, g]: &[Input; 2], _: &[Output; 1]) -> Work {
        work(&g.shape, self.window, g.width())
    }

    fn run(&self, Step { operands: [x, g], results: [y], units, context }: Step<2>) -> Result<()> {
        let axes = self.sliding.axes(&x.shape, self.window, &g.shape);
        max_pool(context.simd, (axes, x.width()), x.data, Some(g.data), y.data, units);
        Ok(())
    }

    fn gradient<'t>(&self, edge: Edge<'t, 2>) -> Option<Expr<'t>> {
        let error = Error::invalid("pools have no second derivative");
        edge.g.tape.fail(error.named("max_pool_gradient"));
        None
    }
}
