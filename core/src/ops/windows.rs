//! Operations that slide a window over NHWC images. A unit of their work is one row of one image.

use super::{
    Edge, Expr, Input, Operation, Output, PerAxis, Step, Work, arrange::Transpose, attributes,
    ensure, misfit,
};
use crate::{
    error::{Error, Result},
    kernel::{
        conv::{Pass, convolve},
        pool::max_pool,
        window::Axis,
    },
    parts,
    shape::Shape,
    tensor::TensorType,
};

/// The largest stride, padding or window.
const MAX_WINDOW: usize = 1 << 12;

/// What a window does at the edges of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// It stays inside.
    Valid,
    /// It overhangs, so that there is one for each stride. An odd overhang's extra goes last.
    Same,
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
    fn over(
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
    fn fits(&self, input: &Shape, output: &Shape) -> bool {
        self.strides.into_iter().all(is_size)
            && self.overhang.into_iter().all(|overhang| overhang <= MAX_WINDOW)
            && is_images(input)
            && is_images(output)
            && input.at(0) == output.at(0)
    }

    fn axes(&self, input: &Shape, window: [usize; 2], output: &Shape) -> [Axis; 2] {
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

fn is_size(size: usize) -> bool {
    (1..=MAX_WINDOW).contains(&size)
}

/// The work of making `output`, at so many multiplications for each tap of each window.
fn work(output: &Shape, [height, width]: [usize; 2], each: usize) -> Work {
    let cost = [height, width, output.at(2), each].into_iter().fold(1, usize::saturating_mul);
    Work { units: if cost == 0 { 0 } else { output.at(0) * output.at(1) }, cost }
}

fn no_second_derivative<'t>(name: &str, g: Expr<'t>) -> Option<Expr<'t>> {
    g.tape.fail(Error::invalid("convolution and pooling have no second derivative").named(name));
    None
}

/// The three tensors of a convolution, any two of which give the third or its gradient.
struct Convolution<'a> {
    pass: Pass,
    images: &'a Shape,
    filter: &'a Shape,
    convolved: &'a Shape,
}

impl<'a> Convolution<'a> {
    fn of(pass: Pass, a: &'a Shape, b: &'a Shape, result: &'a Shape) -> Self {
        match pass {
            Pass::Forward => Self { pass, images: a, filter: b, convolved: result },
            Pass::ToImage => Self { pass, images: result, filter: b, convolved: a },
            Pass::ToFilter => Self { pass, images: a, filter: result, convolved: b },
        }
    }

    fn window(&self) -> [usize; 2] {
        [self.filter.at(0), self.filter.at(1)]
    }

    /// Those of the images, and then of the convolved ones.
    fn channels(&self) -> [usize; 2] {
        [self.images.at(3), self.convolved.at(3)]
    }

    fn check(&self, sliding: &Sliding) -> Result<()> {
        let Self { pass, images, filter, convolved } = *self;
        let axes = if pass == Pass::ToImage { [3, 2] } else { [2, 3] };
        let fits = sliding.fits(images, convolved)
            && filter.rank() == 4
            && filter.elements().is_some_and(|len| len > 0)
            && self.channels() == axes.map(|axis| filter.at(axis));
        if fits { Ok(()) } else { Err(misfit_filter(images, filter, sliding.strides)) }
    }
}

fn misfit_filter(images: &Shape, filter: &Shape, strides: [usize; 2]) -> Error {
    misfit(format_args!(
        "a filter of {filter} with strides {strides:?} does not fit images of {images}"
    ))
}

/// Defines a pass of a convolution, whose result has the given `shape`.
macro_rules! convolution {
    ($(#[$doc:meta])* $name:ident, $pass:expr, $gradient:expr) => {
        attributes! { $(#[$doc])* $name { sliding: Sliding, shape: Shape } }

        impl Operation<2> for $name {
            const PART: u32 = parts::WINDOWS;

            fn types(&self, [a, b]: &[TensorType; 2]) -> Result<[TensorType; 1]> {
                Convolution::of($pass, &a.shape, &b.shape, &self.shape).check(&self.sliding)?;
                Ok([TensorType::f32(self.shape)])
            }

            fn work(&self, [a, b]: &[Input; 2], [y]: &[Output; 1]) -> Work {
                let shapes = Convolution::of($pass, &a.shape, &b.shape, &y.shape);
                let [inputs, outputs] = shapes.channels();
                work(shapes.convolved, shapes.window(), inputs.saturating_mul(outputs))
            }

            fn run(&self, step: Step<2>) -> Result<()> {
                run_pass($pass, &self.sliding, step)
            }

            fn gradient<'t>(&self, edge: Edge<'t, 2>) -> Option<Expr<'t>> {
                $gradient(self.sliding, edge)
            }
        }
    };
}

convolution! {
    /// Of images and an HWIO filter.
    Conv, Pass::Forward, |sliding, Edge { operands: [images, filter], g, to, .. }: Edge<'t, 2>| {
        Some(if to == 0 {
            let filter = filter.map(Transpose { axes: PerAxis::new([0, 1, 3, 2].into_iter()) });
            g.with(ConvToImages { sliding, shape: images.shape() }, filter)
        } else {
            images.with(ConvToFilter { sliding, shape: filter.shape() }, g)
        })
    }
}

impl Conv {
    pub(crate) fn new(
        images: &Shape,
        filter: &Shape,
        strides: [usize; 2],
        padding: Padding,
    ) -> Result<Self> {
        let moves = Sliding::over(images, [filter.at(0), filter.at(1)], strides, padding);
        let (sliding, mut shape) = moves.ok_or_else(|| misfit_filter(images, filter, strides))?;
        shape.set(3, filter.at(3));
        Ok(Self { sliding, shape })
    }
}

convolution! {
    /// The images' gradient, of the convolved images' gradient and the filter as HWOI.
    ConvToImages, Pass::ToImage,
    |_, edge: Edge<'t, 2>| no_second_derivative("conv2d_image_gradient", edge.g)
}

convolution! {
    /// The filter's gradient, of the images and the convolved images' gradient.
    ConvToFilter, Pass::ToFilter,
    |_, edge: Edge<'t, 2>| no_second_derivative("conv2d_filter_gradient", edge.g)
}

fn run_pass(pass: Pass, sliding: &Sliding, step: Step<2>) -> Result<()> {
    let Step { operands: [a, b], results: [y], units, context } = step;
    let shapes = Convolution::of(pass, &a.shape, &b.shape, &y.shape);
    let axes = sliding.axes(shapes.images, shapes.window(), shapes.convolved);
    convolve(context.simd, pass, (axes, shapes.channels()), [a.data, b.data], y.data, units);
    Ok(())
}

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
        no_second_derivative("max_pool_gradient", edge.g)
    }
}
