//! Convolution and pooling, over NHWC images.

use alloc::vec::Vec;

use super::{Builder, Value, named};
use crate::{
    error::Result,
    kernel::conv::Pass,
    ops::{
        convolution::{Conv, SWAP_CHANNELS},
        elementwise::DivUnlessZero,
        ensure,
        pooling::MaxPool,
        windows::{Padding, Window, is_images},
    },
    shape::Shape,
};

impl Builder {
    /// Convolves NHWC `images` with an HWIO `filter`. `strides` are down and across.
    pub fn conv2d(
        &mut self,
        images: Value,
        filter: Value,
        strides: [usize; 2],
        padding: Padding,
    ) -> Result<Value> {
        let conv = named("conv2d", || {
            Conv::new(&self.floats(images)?, &self.floats(filter)?, strides, padding)
        })?;
        self.graph.apply(conv, &[images, filter])
    }

    /// Convolves NHWC `images` with a `filter` of `[height, width, inputs / groups, outputs]`. A
    /// signal is an image whose height or width is 1.
    pub fn convolve(&mut self, images: Value, filter: Value, window: &Window) -> Result<Value> {
        let shape = named("convolve", || {
            let (images, filter) = (self.floats(images)?, self.floats(filter)?);
            check_filter(&filter, window)?;
            let mut shape = window.over(&images, [filter.at(0), filter.at(1)])?;
            ensure!(
                Some(images.at(3)) == filter.at(2).checked_mul(window.groups),
                "a filter of {filter} in {} groups does not fit images of {images}",
                window.groups
            );
            shape.set(3, filter.at(3));
            Ok(shape)
        })?;
        self.pass(Pass::Forward, [images, filter], window, shape)
    }

    /// The gradient of [`Builder::convolve`] with respect to images of this height and width, where
    /// `images` is that of its result. So it takes the `filter`'s outputs, and gives its inputs. Only
    /// the padding before matters, and pixels that no window reaches are zero.
    pub fn convolve_transposed(
        &mut self,
        images: Value,
        filter: Value,
        window: &Window,
        size: [usize; 2],
    ) -> Result<Value> {
        let shape = named("convolve_transposed", || {
            let (images, filter) = (self.floats(images)?, self.floats(filter)?);
            check_filter(&filter, window)?;
            let channels = filter.at(2).saturating_mul(window.groups);
            let shape = Shape::new([images.at(0), size[0], size[1], channels]);
            let fits = is_images(&images) && images.at(3) == filter.at(3) && is_images(&shape);
            ensure!(fits, "a filter of {filter} cannot turn images of {images} into {shape}");
            Ok(shape)
        })?;
        let filter = self.transpose(filter, &SWAP_CHANNELS)?;
        self.pass(Pass::ToImage, [images, filter], window, shape)
    }

    /// A pass of a convolution, whose result has this `shape`.
    fn pass(
        &mut self,
        pass: Pass,
        mut operands: [Value; 2],
        window: &Window,
        shape: Shape,
    ) -> Result<Value> {
        let (mut window, mut made) = (*window, shape);
        let shapes = [self.floats(operands[0])?, self.floats(operands[1])?];
        // Kernels are quick along rows, and a signal that runs down is the same as one that runs across.
        if [shapes[0].at(2), shapes[1].at(1), shape.at(2)] == [1; 3] && window.padding[1][0] == 0 {
            let across = |it: Shape| Shape::new([it.at(0), 1, it.at(1), it.at(3)]);
            let filter = [1, shapes[1].at(0), shapes[1].at(2), shapes[1].at(3)];
            let images = self.reshape(operands[0], across(shapes[0]))?;
            (operands, made) = ([images, self.reshape(operands[1], filter)?], across(shape));
            window.strides = [1, window.strides[0]];
            window.dilations = [1, window.dilations[0]];
            window.padding = [[0; 2], window.padding[0]];
        }
        let result = self.graph.apply(window.convolution(pass, made), &operands)?;
        self.reshape(result, shape)
    }

    /// The largest in each `window` of NHWC `images`. At a tie, the gradient goes to the first.
    pub fn max_pool(
        &mut self,
        images: Value,
        window: [usize; 2],
        strides: [usize; 2],
        padding: Padding,
    ) -> Result<Value> {
        let pool =
            named("max_pool", || MaxPool::new(&self.floats(images)?, window, strides, padding))?;
        self.graph.apply(pool, &[images])
    }

    /// [`Builder::max_pool`] over windows of this `size`, with any padding, which is never the
    /// largest. It takes no dilation and no groups.
    pub fn max_pool_within(
        &mut self,
        images: Value,
        size: [usize; 2],
        window: &Window,
    ) -> Result<Value> {
        let pool = named("max_pool", || MaxPool::within(&self.floats(images)?, size, window))?;
        self.graph.apply(pool, &[images])
    }

    /// The mean of each window of this `size`, in which padding does not count. It takes no groups.
    pub fn average_pool(
        &mut self,
        images: Value,
        size: [usize; 2],
        window: &Window,
    ) -> Result<Value> {
        named("average_pool", || {
            let shape = self.floats(images)?;
            window.over(&shape, size)?;
            ensure!(window.groups == 1, "it takes no groups");
            let ones = self.fill([1, shape.at(1), shape.at(2), 1], 1.0)?;
            let mut sum = |x, groups| {
                let filter = self.fill([size[0], size[1], 1, groups], 1.0)?;
                self.convolve(x, filter, &Window { groups, ..*window })
            };
            let operands = [sum(images, shape.at(3))?, sum(ones, 1)?];
            self.graph.apply(DivUnlessZero {}, &operands)
        })
    }

    /// The mean over every axis but the first and the last, as of an image's pixels or a sequence's
    /// steps.
    pub fn global_average_pool(&mut self, x: Value) -> Result<Value> {
        self.positions("global_average_pool", x).and_then(|axes| self.reduce_mean(x, &axes, false))
    }

    /// The largest over every axis but the first and the last.
    pub fn global_max_pool(&mut self, x: Value) -> Result<Value> {
        self.positions("global_max_pool", x).and_then(|axes| self.reduce_max(x, &axes, false))
    }

    fn positions(&self, name: &str, x: Value) -> Result<Vec<usize>> {
        let shape = named(name, || self.floats(x))?;
        ensure!(shape.rank() > 2, "{name}: {shape} has no axis between its rows and its channels");
        Ok(Vec::from_iter(1..shape.rank() - 1))
    }
}

fn check_filter(filter: &Shape, window: &Window) -> Result<()> {
    window.check()?;
    let is_filter = filter.rank() == 4 && filter.elements().is_some_and(|len| len > 0);
    ensure!(is_filter, "expected a filter of [height, width, inputs, outputs], found {filter}");
    let groups = window.groups;
    ensure!(
        filter.at(3).is_multiple_of(groups),
        "the outputs of {filter} are not in {groups} groups"
    );
    Ok(())
}
