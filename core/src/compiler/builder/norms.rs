//! Layers that normalise. The channels are the last axis, and each has a scale and a shift.

use alloc::{format, vec::Vec};

use super::{Builder, Init, Scope, Value, named};
use crate::{
    error::Result,
    ops::{arrange::ByMode, ensure},
    shape::Shape,
};

/// The settings of a layer that normalises. The defaults are PyTorch's.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Norm {
    /// What is added to the variance. The default is 1e-5.
    pub epsilon: f32,
    /// How far a batch norm's running statistics move towards those of each batch. The default is 0.1.
    pub momentum: f32,
}

impl Default for Norm {
    fn default() -> Self {
        Self { epsilon: 1e-5, momentum: 0.1 }
    }
}

impl Builder {
    /// Normalises each channel over all the other axes. Training uses the statistics of a replica's
    /// rows, and follows them in the states `{name}.running_mean` and `{name}.running_var`. A
    /// prediction uses those, and so does training once they are frozen. It cannot be in a branch.
    pub fn batch_norm(&mut self, name: &str, x: Value, norm: &Norm) -> Result<Value> {
        let shape = self.channels_last(name, x, 2, norm)?;
        ensure!(self.graph.scope == Scope::OUTSIDE, "{name}: a batch norm cannot be in a branch");
        let (channels, axes) = ([shape.before_last(0)], Vec::from_iter(0..shape.rank() - 1));
        let means = self.state(&format!("{name}.running_mean"), channels, Init::Constant(0.0))?;
        let variances =
            self.state(&format!("{name}.running_var"), channels, Init::Constant(1.0))?;

        let mean = self.reduce_mean(x, &axes, false)?;
        let centred = self.graph.apply(ByMode {}, &[mean, means]).and_then(|it| self.sub(x, it))?;
        let variance =
            self.mean_square(centred, &axes).and_then(|it| self.reshape(it, channels))?;
        let used = self.graph.apply(ByMode {}, &[variance, variances])?;
        let y = self.over_root(centred, used, norm.epsilon)?;

        // The running variance is the unbiased one. That of a single element counts as zero.
        let (count, one) = (self.count(&shape, &axes)?, self.fill(Shape::SCALAR, 1.0)?);
        let freedom = self.sub(count, one).and_then(|it| self.maximum(it, one))?;
        let unbiased = self.div(count, freedom).and_then(|it| self.mul(variance, it))?;
        for (state, target) in [(means, mean), (variances, unbiased)] {
            let step = self.sub(target, state).and_then(|gap| self.times(gap, norm.momentum))?;
            self.add(state, step).and_then(|next| self.update_state(state, next))?;
        }
        self.scaled_and_shifted(name, y)
    }

    /// Normalises over the last axis.
    pub fn layer_norm(&mut self, name: &str, x: Value, norm: &Norm) -> Result<Value> {
        let last = self.channels_last(name, x, 1, norm)?.rank() - 1;
        self.normalize(x, &[last], norm.epsilon).and_then(|y| self.scaled_and_shifted(name, y))
    }

    /// Divides by the root mean square over the last axis. It has no bias.
    pub fn rms_norm(&mut self, name: &str, x: Value, norm: &Norm) -> Result<Value> {
        let last = self.channels_last(name, x, 1, norm)?.rank() - 1;
        let square = self.mean_square(x, &[last])?;
        self.over_root(x, square, norm.epsilon).and_then(|y| self.scaled(name, y))
    }

    /// Normalises each row of `x` in `groups` of channels, each over all its positions.
    pub fn group_norm(
        &mut self,
        name: &str,
        x: Value,
        groups: usize,
        norm: &Norm,
    ) -> Result<Value> {
        let shape = self.channels_last(name, x, 2, norm)?;
        let channels = shape.before_last(0);
        ensure!(channels.is_multiple_of(groups), "{name}: {shape} is not in {groups} groups");
        let positions = shape.only(|axis| axis > 0 && axis < shape.rank() - 1).as_one_axis();
        let grouped = self.reshape(x, [shape.at(0), positions, groups, channels / groups])?;
        let y = self.normalize(grouped, &[1, 3], norm.epsilon)?;
        self.reshape(y, shape).and_then(|y| self.scaled_and_shifted(name, y))
    }

    /// [`Builder::group_norm`] with a group for each channel.
    pub fn instance_norm(&mut self, name: &str, x: Value, norm: &Norm) -> Result<Value> {
        let channels = self.channels_last(name, x, 3, norm)?.before_last(0);
        self.group_norm(name, x, channels, norm)
    }

    /// The shape of a layer's input, which must have at least this `rank`.
    fn channels_last(&self, name: &str, x: Value, rank: usize, norm: &Norm) -> Result<Shape> {
        named(name, || {
            let (shape, Norm { epsilon, momentum }) = (self.floats(x)?, norm);
            let fits =
                shape.rank() >= rank && (1..=Shape::MAX_ELEMENTS).contains(&shape.before_last(0));
            ensure!(fits, "expected {rank} or more axes, with the channels last, found {shape}");
            ensure!(
                (0.0..f32::INFINITY).contains(epsilon) && (0.0..=1.0).contains(momentum),
                "epsilon must be finite and not negative, and the momentum from 0 to 1"
            );
            Ok(shape)
        })
    }

    fn scaled(&mut self, layer: &str, x: Value) -> Result<Value> {
        let channels = Shape::new([self.floats(x)?.before_last(0)]);
        self.weight(layer, channels, Init::Constant(1.0)).and_then(|weight| self.mul(x, weight))
    }

    fn scaled_and_shifted(&mut self, layer: &str, x: Value) -> Result<Value> {
        let channels = self.floats(x)?.before_last(0);
        self.scaled(layer, x).and_then(|y| self.biased(layer, y, channels))
    }
}
