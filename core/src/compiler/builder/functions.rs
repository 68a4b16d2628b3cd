//! Activations and other functions that have no parameters, made of the other operations.

use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::{Builder, Value, named};
use crate::{error::Result, ops::ensure, shape::Shape};

impl Builder {
    /// The magnitude. Its gradient at zero is zero.
    pub fn abs(&mut self, x: Value) -> Result<Value> {
        named("abs", || self.floats(x))?;
        let (above, below) = (self.relu(x)?, self.neg(x).and_then(|x| self.relu(x))?);
        self.add(above, below)
    }

    /// `x * (1 + erf(x / sqrt(2))) / 2`.
    pub fn gelu(&mut self, x: Value) -> Result<Value> {
        named("gelu", || self.floats(x))?;
        let sign = self.times(x, FRAC_1_SQRT_2).and_then(|x| self.erf(x))?;
        self.where_positive(sign, x)
    }

    /// [`Builder::gelu`], with `tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))` in place of the `erf`.
    pub fn gelu_tanh(&mut self, x: Value) -> Result<Value> {
        const SLOPE: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
        named("gelu_tanh", || self.floats(x))?;
        let bend = self.mul(x, x).and_then(|square| self.times(square, 0.044715 * SLOPE))?;
        let inner = self.plus(bend, SLOPE).and_then(|slope| self.mul(x, slope))?;
        self.tanh(inner).and_then(|sign| self.where_positive(sign, x))
    }

    /// `x * (1 + sign) / 2`.
    fn where_positive(&mut self, sign: Value, x: Value) -> Result<Value> {
        let share = self.plus(sign, 1.0).and_then(|twice| self.times(twice, 0.5))?;
        self.mul(x, share)
    }

    /// `x * sigmoid(x)`, which is also called swish.
    pub fn silu(&mut self, x: Value) -> Result<Value> {
        named("silu", || self.floats(x))?;
        self.sigmoid(x).and_then(|share| self.mul(x, share))
    }

    /// `x * min(max(x + 3, 0), 6) / 6`.
    pub fn hard_swish(&mut self, x: Value) -> Result<Value> {
        named("hard_swish", || self.floats(x))?;
        // A minimum is the maximum of the negatives.
        let (six, above) = (self.fill(Shape::SCALAR, -6.0)?, self.plus(x, 3.0)?);
        let above = self.relu(above).and_then(|above| self.times(above, -1.0))?;
        let product = self.maximum(six, above).and_then(|clipped| self.mul(x, clipped))?;
        self.div(product, six)
    }

    /// The softmax along any axis.
    pub fn softmax_along(&mut self, x: Value, axis: usize) -> Result<Value> {
        let shape = named("softmax", || self.floats(x))?;
        ensure!(axis < shape.rank(), "softmax: {shape} has no axis {axis}");
        let (mut order, last): ([_; Shape::MAX_RANK], _) =
            (core::array::from_fn(|at| at), shape.rank() - 1);
        if axis == last {
            return self.softmax(x);
        }
        order.swap(axis, last);
        let y = self.transpose(x, &order[..=last]).and_then(|x| self.softmax(x))?;
        self.transpose(y, &order[..=last])
    }

    /// The logarithm of the softmax along `axis`, which stays finite where that would be zero.
    pub fn log_softmax(&mut self, x: Value, axis: usize) -> Result<Value> {
        named("log_softmax", || {
            let largest =
                self.reduce_max(x, &[axis], true).and_then(|it| self.stop_gradient(it))?;
            let shifted = self.sub(x, largest)?;
            let total = self.exp(shifted).and_then(|it| self.reduce_sum(it, &[axis], true))?;
            self.log(total).and_then(|log| self.sub(shifted, log))
        })
    }

    /// `(x - mean) / sqrt(variance + epsilon)`, with the mean and the biased variance over `axes`.
    pub fn normalize(&mut self, x: Value, axes: &[usize], epsilon: f32) -> Result<Value> {
        named("normalize", || {
            let centred = self.reduce_mean(x, axes, true).and_then(|mean| self.sub(x, mean))?;
            let variance = self.mean_square(centred, axes)?;
            self.over_root(centred, variance, epsilon)
        })
    }

    pub(super) fn mean_square(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        self.mul(x, x).and_then(|squares| self.reduce_mean(squares, axes, true))
    }

    /// `x / sqrt(variance + epsilon)`.
    pub(super) fn over_root(&mut self, x: Value, variance: Value, epsilon: f32) -> Result<Value> {
        let deviation = self.plus(variance, epsilon).and_then(|sum| self.sqrt(sum))?;
        self.div(x, deviation)
    }

    pub(super) fn plus(&mut self, x: Value, term: f32) -> Result<Value> {
        self.fill(Shape::SCALAR, term).and_then(|term| self.add(x, term))
    }

    pub(super) fn times(&mut self, x: Value, factor: f32) -> Result<Value> {
        self.fill(Shape::SCALAR, factor).and_then(|factor| self.mul(x, factor))
    }
}
