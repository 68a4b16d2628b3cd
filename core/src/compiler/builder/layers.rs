//! Layers and losses, made of the other operations.

use alloc::{format, vec::Vec};

use super::{Builder, Init, Value, named};
use crate::{
    error::Result,
    ops::{
        ensure,
        sources::DropoutMask,
        windows::{Padding, Window, is_images},
    },
    shape::Shape,
};

/// A layer called `name` has the parameters `{name}.weight` and, if it has a bias, `{name}.bias`.
impl Builder {
    /// `x * weight + bias` along the last axis, with a Glorot-uniform weight of inputs by `units` and
    /// a bias of zeros.
    pub fn dense(&mut self, name: &str, x: Value, units: usize) -> Result<Value> {
        let mut shape = named(name, || self.floats(x))?;
        ensure!(shape.rank() >= 2, "{name}: expected rows of features, found {shape}");
        let (last, features) = (shape.rank() - 1, shape.before_last(0));
        let rows = self.reshape(x, [shape.only(|axis| axis < last).as_one_axis(), features])?;
        let weight = self.weight(name, Shape::new([features, units]), Init::Glorot)?;
        let y = self.matmul(rows, weight).and_then(|y| self.biased(name, y, units))?;
        shape.set(last, units);
        self.reshape(y, shape)
    }

    /// A square convolution of NHWC `x` with stride 1 and [`Padding::Same`], plus a bias.
    pub fn conv(&mut self, name: &str, x: Value, size: usize, channels: usize) -> Result<Value> {
        self.unbiased_conv(name, x, size, channels).and_then(|y| self.biased(name, y, channels))
    }

    pub(crate) fn unbiased_conv(
        &mut self,
        name: &str,
        x: Value,
        size: usize,
        channels: usize,
    ) -> Result<Value> {
        let shape = named(name, || self.floats(x))?;
        ensure!(is_images(&shape), "{name}: expected NHWC images, found {shape}");
        let filter =
            self.weight(name, Shape::new([size, size, shape.at(3), channels]), Init::Glorot)?;
        self.conv2d(x, filter, [1, 1], Padding::Same)
    }

    /// [`Builder::convolve`] with a filter of this `size` that gives so many `channels`, plus a bias.
    pub fn conv_with(
        &mut self,
        name: &str,
        x: Value,
        size: [usize; 2],
        channels: usize,
        window: &Window,
    ) -> Result<Value> {
        let shape = named(name, || window.over(&self.floats(x)?, size))?;
        let filter = self.filter(name, size, [shape.at(3), channels], window.groups)?;
        self.convolve(x, filter, window).and_then(|y| self.biased(name, y, channels))
    }

    /// [`Builder::convolve_transposed`] to so many `channels`, plus a bias. It gives the smallest
    /// images that [`Builder::conv_with`] would turn into the size of `x`.
    pub fn conv_transposed(
        &mut self,
        name: &str,
        x: Value,
        size: [usize; 2],
        channels: usize,
        window: &Window,
    ) -> Result<Value> {
        let shape = named(name, || window.under(&self.floats(x)?, size))?;
        let filter = self.filter(name, size, [channels, shape.at(3)], window.groups)?;
        let y = self.convolve_transposed(x, filter, window, [shape.at(1), shape.at(2)])?;
        self.biased(name, y, channels)
    }

    fn filter(
        &mut self,
        layer: &str,
        [height, width]: [usize; 2],
        [inputs, outputs]: [usize; 2],
        groups: usize,
    ) -> Result<Value> {
        let fits = inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups);
        ensure!(fits, "{layer}: {inputs} and {outputs} channels are not both in {groups} groups");
        self.weight(layer, Shape::new([height, width, inputs / groups, outputs]), Init::Glorot)
    }

    /// Max pooling over squares of `size` that do not overlap.
    pub fn pool(&mut self, x: Value, size: usize) -> Result<Value> {
        self.max_pool(x, [size; 2], [size; 2], Padding::Valid)
    }

    /// `x` with all axes after the first joined into one.
    pub fn flatten(&mut self, x: Value) -> Result<Value> {
        let shape = self.ty(x)?.shape;
        self.reshape(x, [shape.at(0), shape.only(|axis| axis > 0).as_one_axis()])
    }

    /// A vector of `width` for each `i32` in `ids`, from a table of `rows`. In training its gradient
    /// is sparse, and only the rows that were looked up change. It is dense if the lookup itself is in
    /// a branch, or if `ids` does not start with the row count.
    pub fn embedding(
        &mut self,
        name: &str,
        ids: Value,
        rows: usize,
        width: usize,
    ) -> Result<Value> {
        let table = self.weight(name, Shape::new([rows, width]), Init::Uniform(0.05))?;
        self.gather(table, ids)
    }

    /// Zeroes each element with probability `rate`, and scales the rest to keep the mean. The choice
    /// comes from the launch's seed. [`Builder::compile_prediction`] leaves it out.
    pub fn dropout(&mut self, x: Value, rate: f32) -> Result<Value> {
        ensure!((0.0..1.0).contains(&rate), "dropout: the rate must be at least 0 and below 1");
        let (id, shape) = (self.graph.nodes.len(), named("dropout", || self.floats(x))?);
        let mask = self.graph.apply(DropoutMask { rate, id, shape }, &[])?;
        self.mul(x, mask)
    }

    /// The mean of [`Builder::softmax_cross_entropy`].
    pub fn cross_entropy_loss(&mut self, logits: Value, classes: Value) -> Result<Value> {
        self.softmax_cross_entropy(logits, classes).and_then(|losses| self.mean(losses))
    }

    /// The mean of the squared differences between two tensors of one shape.
    pub fn squared_error_loss(&mut self, predicted: Value, actual: Value) -> Result<Value> {
        named("squared_error_loss", || {
            let (a, b) = (self.floats(predicted)?, self.floats(actual)?);
            ensure!(a == b, "the shapes {a} and {b} differ");
            Ok(())
        })?;
        let error = self.sub(predicted, actual)?;
        self.mul(error, error).and_then(|squares| self.mean(squares))
    }

    /// The mean cross-entropy of each of the `logits`, as a choice of its own, with `labels` from 0 to
    /// 1 of the same shape.
    pub fn binary_cross_entropy_loss(&mut self, logits: Value, labels: Value) -> Result<Value> {
        self.binary_cross_entropy(logits, labels).and_then(|losses| self.mean(losses))
    }

    pub(crate) fn binary_cross_entropy(&mut self, logits: Value, labels: Value) -> Result<Value> {
        named("binary_cross_entropy_loss", || {
            let (a, b) = (self.floats(logits)?, self.floats(labels)?);
            ensure!(a == b, "the shapes {a} and {b} differ");
            Ok(())
        })?;
        let (all, right) = (self.softplus(logits)?, self.mul(logits, labels)?);
        self.sub(all, right)
    }

    pub(crate) fn mean(&mut self, x: Value) -> Result<Value> {
        self.reduce_mean(x, &Vec::from_iter(0..self.ty(x)?.shape.rank()), false)
    }

    pub(super) fn weight(&mut self, layer: &str, shape: Shape, init: Init) -> Result<Value> {
        ensure!(shape.dims().all(|dim| dim > 0), "{layer}: a weight of {shape} would be empty");
        self.parameter(&format!("{layer}.weight"), shape, init)
    }

    pub(crate) fn biased(&mut self, layer: &str, x: Value, len: usize) -> Result<Value> {
        self.bias(layer, len).and_then(|bias| self.add(x, bias))
    }

    pub(super) fn bias(&mut self, layer: &str, len: usize) -> Result<Value> {
        self.parameter(&format!("{layer}.bias"), [len], Init::Constant(0.0))
    }
}
