//! Convolution in its three passes, which are each other's gradients. There are two families of
//! them: the plain one is quicker, and the grouped one has groups, dilation and any stride.

use super::{
    Edge, Expr, Input, Op, Operation, Output, PerAxis, Step, Work,
    arrange::Transpose,
    attributes, misfit,
    windows::{Padding, Sliding, Window, are_batches, work},
};
use crate::{
    error::{Error, Result},
    kernel::conv::{self, Pass, grouped},
    parts,
    shape::Shape,
    tensor::TensorType,
};

/// The order of axes that turns an HWIO filter into HWOI, and back.
pub(crate) const SWAP_CHANNELS: [usize; 4] = [0, 1, 3, 2];

/// The three tensors of a convolution, any two of which give the third or its gradient.
struct Shapes<'a> {
    pass: Pass,
    images: &'a Shape,
    filter: &'a Shape,
    convolved: &'a Shape,
}

impl<'a> Shapes<'a> {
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

    /// The filter's inputs, which are those of one group, and its outputs.
    fn filtered(&self) -> [usize; 2] {
        if self.pass == Pass::ToImage { [3, 2] } else { [2, 3] }.map(|axis| self.filter.at(axis))
    }

    /// How many groups the channels are in, if the shapes fit each other.
    fn groups(&self) -> Option<usize> {
        let ([inputs, outputs], [own_inputs, all_outputs]) = (self.channels(), self.filtered());
        let groups = inputs.checked_div(own_inputs)?;
        let fits = are_batches(self.images, self.convolved)
            && self.filter.rank() == 4
            && self.filter.elements().is_some_and(|len| len > 0)
            && [groups * own_inputs, all_outputs] == [inputs, outputs]
            && outputs.is_multiple_of(groups);
        fits.then_some(groups)
    }
}

fn misfit_filter(images: &Shape, filter: &Shape, strides: [usize; 2]) -> Error {
    misfit(format_args!(
        "a filter of {filter} with strides {strides:?} does not fit images of {images}"
    ))
}

/// The attributes that the three passes of a family share.
trait Family: Copy {
    const PART: u32;

    fn check(&self, shapes: &Shapes) -> Result<()>;

    fn run(&self, pass: Pass, step: Step<2>);

    /// The operation for a pass whose result has this `shape`.
    fn op(self, pass: Pass, shape: Shape) -> Op;
}

impl Family for Sliding {
    const PART: u32 = parts::WINDOWS;

    fn check(&self, shapes: &Shapes) -> Result<()> {
        let fits = self.is_within_limits() && shapes.groups() == Some(1);
        if fits { Ok(()) } else { Err(misfit_filter(shapes.images, shapes.filter, self.strides)) }
    }

    fn run(&self, pass: Pass, Step { operands: [a, b], results: [y], units, context }: Step<2>) {
        let shapes = Shapes::of(pass, &a.shape, &b.shape, &y.shape);
        let axes = self.axes(shapes.images, shapes.window(), shapes.convolved);
        conv::convolve(
            context.simd,
            pass,
            (axes, shapes.channels()),
            [a.data, b.data],
            y.data,
            units,
        );
    }

    fn op(self, pass: Pass, shape: Shape) -> Op {
        match pass {
            Pass::Forward => Conv { sliding: self, shape }.into(),
            Pass::ToImage => ConvToImages { sliding: self, shape }.into(),
            Pass::ToFilter => ConvToFilter { sliding: self, shape }.into(),
        }
    }
}

attributes! {
    /// How a filter moves whose taps can be apart. Its shape says how many groups there are.
    Dilated { sliding: Sliding, dilations: [usize; 2] }
}

impl Family for Dilated {
    const PART: u32 = parts::GROUPS;

    fn check(&self, shapes: &Shapes) -> Result<()> {
        let Self { sliding: Sliding { strides, overhang }, dilations } = *self;
        let padding = overhang.map(|before| [before, 0]);
        Window { strides, dilations, padding, groups: 1 }.check()?;
        shapes
            .groups()
            .map(drop)
            .ok_or_else(|| misfit_filter(shapes.images, shapes.filter, strides))
    }

    fn run(&self, pass: Pass, Step { operands: [a, b], results: [y], units, context }: Step<2>) {
        let shapes = Shapes::of(pass, &a.shape, &b.shape, &y.shape);
        let geometry = &grouped::Geometry {
            axes: self.sliding.axes(shapes.images, shapes.window(), shapes.convolved),
            dilations: self.dilations,
            channels: shapes.channels(),
            groups: shapes.channels()[0] / shapes.filtered()[0],
        };
        grouped::convolve(context.simd, pass, geometry, [a.data, b.data], y.data, units);
    }

    fn op(self, pass: Pass, shape: Shape) -> Op {
        match pass {
            Pass::Forward => Grouped { sliding: self, shape }.into(),
            Pass::ToImage => GroupedToImages { sliding: self, shape }.into(),
            Pass::ToFilter => GroupedToFilter { sliding: self, shape }.into(),
        }
    }
}

impl Window {
    /// The operation for a pass whose result has this `shape`, in the quicker family if it can be.
    pub(crate) fn convolution(&self, pass: Pass, shape: Shape) -> Op {
        let (sliding, dilations) = (self.sliding(), self.dilations);
        if (self.groups, dilations) == (1, [1; 2]) && sliding.is_within_limits() {
            sliding.op(pass, shape)
        } else {
            Dilated { sliding, dilations }.op(pass, shape)
        }
    }
}

/// Each pass is linear in both operands, so its gradients are the other two passes.
fn gradient<'t>(family: impl Family, pass: Pass, edge: Edge<'t, 2>) -> Expr<'t> {
    let Edge { operands: [a, b], g, to, .. } = edge;
    let swap =
        |filter: Expr<'t>| filter.map(Transpose { axes: PerAxis::new(SWAP_CHANNELS.into_iter()) });
    let of = |pass, x: Expr<'t>, y, like: Expr<'t>| x.with(family.op(pass, like.shape()), y);
    match (pass, to) {
        (Pass::Forward, 0) => of(Pass::ToImage, g, swap(b), a),
        (Pass::Forward, _) => of(Pass::ToFilter, a, g, b),
        (Pass::ToImage, 0) => of(Pass::Forward, g, swap(b), a),
        (Pass::ToImage, _) => swap(of(Pass::ToFilter, g, a, swap(b))),
        (Pass::ToFilter, 0) => of(Pass::ToImage, b, swap(g), a),
        (Pass::ToFilter, _) => of(Pass::Forward, a, g, b),
    }
}

/// The kernels add to a filter's gradient, and with no rows they write nothing.
fn clear(pass: Pass, Step { results: [y], units, context, .. }: &mut Step<2>) {
    if (units.end == 0 || units.start == 0 && pass == Pass::ToFilter) && context.starts_afresh() {
        y.data.fill(0.0);
    }
}

/// Defines passes of a convolution, whose result has the given `shape`.
macro_rules! passes {
    ($($(#[$doc:meta])* $name:ident: $family:ty, $pass:expr;)*) => {$(
        attributes! { $(#[$doc])* $name { sliding: $family, shape: Shape } }

        impl Operation<2> for $name {
            const PART: u32 = <$family>::PART;

            fn types(&self, [a, b]: &[TensorType; 2]) -> Result<[TensorType; 1]> {
                self.sliding.check(&Shapes::of($pass, &a.shape, &b.shape, &self.shape))?;
                Ok([TensorType::f32(self.shape)])
            }

            fn work(&self, [a, b]: &[Input; 2], [y]: &[Output; 1]) -> Work {
                let shapes = Shapes::of($pass, &a.shape, &b.shape, &y.shape);
                let [inputs, outputs] = shapes.filtered();
                work(shapes.convolved, shapes.window(), inputs * outputs)
            }

            fn run(&self, mut step: Step<2>) -> Result<()> {
                clear($pass, &mut step);
                self.sliding.run($pass, step);
                Ok(())
            }

            fn gradient<'t>(&self, edge: Edge<'t, 2>) -> Option<Expr<'t>> {
                Some(gradient(self.sliding, $pass, edge))
            }
        }
    )*};
}

passes! {
    /// Of images and an HWIO filter.
    Conv: Sliding, Pass::Forward;
    /// The images' gradient, of the convolved images' gradient and the filter as HWOI.
    ConvToImages: Sliding, Pass::ToImage;
    /// The filter's gradient, of the images and the convolved images' gradient.
    ConvToFilter: Sliding, Pass::ToFilter;

    Grouped: Dilated, Pass::Forward;
    GroupedToImages: Dilated, Pass::ToImage;
    GroupedToFilter: Dilated, Pass::ToFilter;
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
