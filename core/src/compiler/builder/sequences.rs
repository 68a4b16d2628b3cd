//! Layers over sequences, whose shape is `[rows, steps, features]`.

use alloc::{format, vec, vec::Vec};

use super::{Builder, Init, Kind, Value, named};
use crate::{error::Result, ops::ensure, shape::Shape, tensor::DType};

/// The most steps that a recurrent layer is unrolled for. Training more would pass the size of a
/// program.
const MAX_STEPS: usize = 1 << 13;
/// The score of a masked key. It is finite, so that a query with no keys left gives no NaN.
const MASKED: f32 = -1e30;

/// One step of a recurrent layer. Given the gates' sums from the input and from the hidden state, it
/// replaces the hidden state and the cell.
type Cell = fn(&mut Builder, [Value; 2], [Value; 2]) -> Result<[Value; 2]>;

impl Builder {
    /// Multi-head attention of `x` to `memory`, which for self-attention is `x` again. It has the
    /// dense layers `{name}.query`, `.key`, `.value` and `.output`, each as wide as `x`.
    ///
    /// The boolean `mask` is true where a step of `x` may attend to one of `memory`, and broadcasts
    /// to `[rows, steps of x, steps of memory]`.
    pub fn attention(
        &mut self,
        name: &str,
        x: Value,
        memory: Value,
        heads: usize,
        mask: Option<Value>,
    ) -> Result<Value> {
        let ([rows, steps, width], other) = (self.sequence(name, x)?, self.sequence(name, memory)?);
        ensure!(rows == other[0], "{name}: the input and the memory must have the same rows");
        ensure!(width.is_multiple_of(heads), "{name}: {width} features are not in {heads} heads");
        let mask = mask.map(|mask| self.for_each_head(mask, [rows, steps, other[1]]));
        let mask = named(name, || mask.transpose())?;

        let mut project = |part: &str, x: Value, steps: usize| {
            let y = self.dense(&format!("{name}.{part}"), x, width)?;
            let y = self.reshape(y, [rows, steps, heads, width / heads])?;
            self.transpose(y, &[0, 2, 1, 3])
        };
        let queries = project("query", x, steps)?;
        let (keys, values) =
            (project("key", memory, other[1])?, project("value", memory, other[1])?);
        let queries = self.times(queries, 1.0 / libm::sqrtf((width / heads) as f32))?;
        let mut scores = self.batch_matmul(queries, false, keys, true)?;
        if let Some(mask) = mask {
            scores =
                self.fill(Shape::SCALAR, MASKED).and_then(|it| self.select(mask, scores, it))?;
        }
        let y = self.softmax(scores).and_then(|it| self.batch_matmul(it, false, values, false))?;
        let y =
            self.transpose(y, &[0, 2, 1, 3]).and_then(|y| self.reshape(y, [rows, steps, width]))?;
        self.dense(&format!("{name}.output"), y, width)
    }

    /// A mask of some `scores`, with an axis for the heads.
    fn for_each_head(&mut self, mask: Value, scores: [usize; 3]) -> Result<Value> {
        let (shape, scores) = (self.graph.expect(mask, DType::Bool)?, Shape::new(scores));
        let fits = |back| [1, scores.before_last(back)].contains(&shape.before_last(back));
        ensure!((0..Shape::MAX_RANK).all(fits), "a mask of {shape} does not broadcast to {scores}");
        self.reshape(mask, [shape.before_last(2), 1, shape.before_last(1), shape.before_last(0)])
    }

    /// An LSTM that starts from zeros, and gives its hidden state of `units` after each step. Its
    /// gates are the dense layers `{name}.input` and `{name}.hidden`, in PyTorch's order: input,
    /// forget, cell and output. It is unrolled, for up to 8,192 steps. Each step adds about 4.7 KB to
    /// the training program, whose limit is 64 MiB.
    pub fn lstm(&mut self, name: &str, x: Value, units: usize) -> Result<Value> {
        self.recurrent(name, x, [4, units], |g, [input, hidden], [_, cell]| {
            let [enter, keep, new, leave] = g.add(input, hidden).and_then(|sums| g.gates(sums))?;
            let (enter, keep, new) = (g.sigmoid(enter)?, g.sigmoid(keep)?, g.tanh(new)?);
            let (old, new) = (g.mul(keep, cell)?, g.mul(enter, new)?);
            let cell = g.add(old, new)?;
            let (leave, shown) = (g.sigmoid(leave)?, g.tanh(cell)?);
            Ok([g.mul(leave, shown)?, cell])
        })
    }

    /// A GRU, as [`Builder::lstm`] is. Its gates are reset, update and new, and the reset comes after
    /// the hidden layer, as in PyTorch.
    pub fn gru(&mut self, name: &str, x: Value, units: usize) -> Result<Value> {
        self.recurrent(name, x, [3, units], |g, [input, hidden], [old, _]| {
            let (input, hidden) = (g.gates::<3>(input)?, g.gates::<3>(hidden)?);
            let mut gate = |at: usize| g.add(input[at], hidden[at]).and_then(|sum| g.sigmoid(sum));
            let (reset, keep) = (gate(0)?, gate(1)?);
            let new = g.mul(reset, hidden[2]).and_then(|it| g.add(input[2], it))?;
            let new = g.tanh(new)?;
            let kept = g.sub(old, new).and_then(|gap| g.mul(keep, gap))?;
            Ok([g.add(new, kept)?; 2])
        })
    }

    fn recurrent(
        &mut self,
        name: &str,
        x: Value,
        [gates, units]: [usize; 2],
        cell: Cell,
    ) -> Result<Value> {
        let ([rows, steps, _], width) = (self.sequence(name, x)?, units.saturating_mul(gates));
        ensure!(steps <= MAX_STEPS, "{name}: {steps} steps are more than {MAX_STEPS}");
        let inputs = self.dense(&format!("{name}.input"), x, width)?;
        let layer = &format!("{name}.hidden");
        let weight = self.weight(layer, Shape::new([units, width]), Init::Glorot)?;
        let mut shared = [weight, self.bias(layer, width)?];
        let (mut state, mut outputs) = ([self.fill([rows, units], 0.0)?; 2], Vec::new());
        for input in self.split(inputs, 1, &vec![1; steps])? {
            // Each step has the parameters from the one before. Their gradients are then added up on
            // the way back, and do not all wait for the end.
            shared = shared.map(|it| self.graph.push(Kind::Alias, &[it], self.graph[it].ty));
            let hidden = self.matmul(state[0], shared[0]).and_then(|y| self.add(y, shared[1]))?;
            let input = self.reshape(input, [rows, width])?;
            state = cell(self, [input, hidden], state)?;
            outputs.push(self.reshape(state[0], [rows, 1, units])?);
        }
        self.concat(&outputs, 1)
    }

    fn gates<const N: usize>(&mut self, sums: Value) -> Result<[Value; N]> {
        let gates = self.split(sums, 1, &[self.floats(sums)?.at(1) / N; N])?;
        Ok(core::array::from_fn(|at| gates[at]))
    }

    fn sequence(&self, name: &str, x: Value) -> Result<[usize; 3]> {
        let shape = named(name, || self.floats(x))?;
        let is_size = |dim| (1..=Shape::MAX_ELEMENTS).contains(&dim);
        let fits = shape.rank() == 3 && shape.dims().skip(1).all(is_size);
        ensure!(fits, "{name}: expected [rows, steps, features], found {shape}");
        Ok([0, 1, 2].map(|axis| shape.at(axis)))
    }
}
