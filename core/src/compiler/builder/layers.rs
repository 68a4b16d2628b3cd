//! Layers and losses, made of the other operations.

use alloc::{format, vec::Vec};

use super::{Builder, Init, Value, named};
use crate::{
    error::Result,
    ops::{
        ensure,
        sources::DropoutMask,
        windows::{Padding, is_images},
    },
    shape::Shape,
};

/// A layer called `name` has the parameters `{name}.weight` and, if it has a bias, `{name}.bias`.
impl Builder {
    /// `x * weight + bias`, with a Glorot-uniform weight of inputs by `units` and a bias of zeros.
    pub fn dense(&mut self, name: &str, x: Value, units: usize) -> Result<Value> {
        let shape = named(name, || self.floats(x))?;
        ensure!(shape.rank() == 2, "{name}: expected rows of features, found {shape}");
        let weight = self.weight(name, Shape::new([shape.at(1), units]), Init::Glorot)?;
        self.matmul(x, weight).and_then(|y| self.biased(name, y, units))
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

    /// Max pooling over squares of `size` that do not overlap.
    pub fn pool(&mut self, x: Value, size: usize) -> Result<Value> {
        self.max_pool(x, [size; 2], [size; 2], Padding::Valid)
    }

    /// `x` with all axes after the first joined into one.
    pub fn flatten(&mut self, x: Value) -> Result<Value> {
        let shape = self.ty(x)?.shape;
        let rest = shape.only(|axis| axis > 0);
        self.reshape(x, [shape.at(0), rest.elements().unwrap_or(Shape::rows(rest.per_row()))])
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

    fn mean(&mut self, x: Value) -> Result<Value> {
        self.reduce_mean(x, &Vec::from_iter(0..self.ty(x)?.shape.rank()), false)
    }

    fn weight(&mut self, layer: &str, shape: Shape, init: Init) -> Result<Value> {
        ensure!(shape.dims().all(|dim| dim > 0), "{layer}: a weight of {shape} would be empty");
        self.parameter(&format!("{layer}.weight"), shape, init)
    }

    pub(crate) fn biased(&mut self, layer: &str, x: Value, len: usize) -> Result<Value> {
        let bias = self.parameter(&format!("{layer}.bias"), [len], Init::Constant(0.0))?;
        self.add(x, bias)
    }
}
