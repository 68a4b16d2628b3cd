//! Layers and losses, made of the other operations.

use alloc::format;

use super::{Builder, Padding, Value, refuse};
use crate::{
    error::{Error, Result},
    program::{
        Init,
        op::{Kind, is_images},
    },
    shape::Shape,
    tensor::DType,
    text::Plain,
};

/// A layer called `name` has the parameters `{name}.weight` and, if it has a bias, `{name}.bias`.
impl Builder {
    /// `x * weight + bias`, with a Glorot-uniform weight of inputs by `units` and a bias of zeros.
    pub fn dense(&mut self, name: &str, x: Value, units: usize) -> Result<Value> {
        let shape = self.floats(name, x)?;
        if shape.rank() != 2 {
            return Err(refuse(name, format_args!("expected rows of features, found {shape}")));
        }
        let weight = self.weight(name, &Shape::new([shape.at(1), units]), Init::Glorot)?;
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
        let shape = self.floats(name, x)?;
        if !is_images(shape) {
            return Err(refuse(name, format_args!("expected NHWC images, found {shape}")));
        }
        let filter =
            self.weight(name, &Shape::new([size, size, shape.at(3), channels]), Init::Glorot)?;
        self.conv2d(x, filter, [1, 1], Padding::Same)
    }

    /// Max pooling over squares of `size` that do not overlap.
    pub fn pool(&mut self, x: Value, size: usize) -> Result<Value> {
        self.max_pool(x, [size; 2], [size; 2], Padding::Valid)
    }

    /// `x` with all axes after the first joined into one.
    pub fn flatten(&mut self, x: Value) -> Result<Value> {
        let shape = &self.visible(x)?.shape;
        let rest = (1..shape.rank()).fold(1_usize, |len, axis| len.saturating_mul(shape.at(axis)));
        self.reshape_to(x, &Shape::new([shape.at(0), rest]))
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
        let table = self.weight(name, &Shape::new([rows, width]), Init::Uniform(0.05))?;
        self.gather(table, ids)
    }

    /// Zeroes each element with probability `rate`, and scales the rest to keep the mean. The choice
    /// comes from the launch's seed. [`Builder::compile_prediction`] leaves it out.
    pub fn dropout(&mut self, x: Value, rate: f32) -> Result<Value> {
        if !(0.0..1.0).contains(&rate) {
            return Err(Error::invalid("the rate must be at least 0 and below 1").named("dropout"));
        }
        let (at, shape) =
            ([rate.to_bits() as usize, self.nodes.len()], *self.floats("dropout", x)?);
        let mask = self.op(Kind::DropoutMask, &at, &[], DType::F32, &shape)?;
        self.mul(x, mask)
    }

    /// The mean of [`Builder::softmax_cross_entropy`].
    pub fn cross_entropy_loss(&mut self, logits: Value, classes: Value) -> Result<Value> {
        self.softmax_cross_entropy(logits, classes).and_then(|losses| self.mean(losses))
    }

    /// The mean of the squared differences between two tensors of one shape.
    pub fn squared_error_loss(&mut self, predicted: Value, actual: Value) -> Result<Value> {
        const NAME: &str = "squared_error_loss";
        let (a, b) = (self.floats(NAME, predicted)?, self.floats(NAME, actual)?);
        if a != b {
            return Err(refuse(NAME, format_args!("the shapes {a} and {b} differ")));
        }
        let error = self.sub(predicted, actual)?;
        self.mul(error, error).and_then(|squares| self.mean(squares))
    }

    fn mean(&mut self, x: Value) -> Result<Value> {
        self.reduce_mean(x, &[0, 1, 2, 3, 4, 5, 6, 7][..self.shape(x).rank()], false)
    }

    fn weight(&mut self, name: &str, shape: &Shape, init: Init) -> Result<Value> {
        if shape.dims().any(|dim| dim == 0) {
            return Err(refuse(name, format_args!("a weight of {shape} would be empty")));
        }
        self.part_of(name, "weight", shape, init)
    }

    pub(crate) fn biased(&mut self, name: &str, x: Value, len: usize) -> Result<Value> {
        let bias = self.part_of(name, "bias", &Shape::new([len]), Init::Constant(0.0))?;
        self.add(x, bias)
    }

    fn part_of(&mut self, layer: &str, part: &str, shape: &Shape, init: Init) -> Result<Value> {
        self.add_parameter(&format!("{}.{}", Plain(layer), Plain(part)), shape, init)
    }
}
