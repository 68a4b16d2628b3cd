//! What a training program gives: each parameter's gradient in the form that suits it, and each
//! state's next value.

use alloc::{vec, vec::Vec};

use super::{Builder, Gradient, Value, builder::Role, lift::lift};
use crate::{
    error::{Error, Result},
    launch::{Form, Trainable},
    ops::{Op, elementwise::Either},
    program::Program,
    shape::Shape,
    tensor::DType,
};

/// The gradient of one `gather` from a table.
struct Lookup {
    rows: Value,
    indices: Value,
    /// As in [`Gradient`].
    present: Option<Value>,
}

impl Builder {
    /// A program to train with. Its arguments are as for [`Builder::compile`]. Its outputs are the
    /// flat gradient, `loss`, and the sparse gradients, as each tensor's [`Form`] says. A parameter
    /// that the loss does not depend on is frozen.
    ///
    /// `loss` must be a mean over the rows, not a sum, since replicas are weighted by their rows.
    ///
    /// | Parameter | Its form | The optimizer |
    /// |---|---|---|
    /// | Frozen, or not used by the loss | None, and no memory for a gradient | Leaves it alone |
    /// | Made with [`Builder::state`] | [`Form::State`] | Leaves it alone, and the step replaces it |
    /// | Used only in some branches | [`Form::Optional`] | Passes over it in a step where no replica used it |
    /// | Only gathered from, outside any branch, by indices that start with the row count | [`Form::Rows`] | Updates only the rows that were looked up and used |
    /// | Any other | [`Form::Dense`] | Updates it in every step |
    ///
    /// A model can have at most [`Form::MAX_TABLES`] parameters of the form `Rows`.
    pub fn compile_training(&self, inputs: &[Value], loss: Value) -> Result<Program<'static>> {
        let mut builder = self.clone();
        let trained = self.tensors.iter().filter(|tensor| tensor.role == Role::Trained);
        let wanted = Vec::from_iter(trained.map(|tensor| tensor.value));
        let mut gradients = builder.gradients(loss, &wanted)?.into_iter();

        let mut outputs = vec![builder.reshape(loss, Shape::SCALAR)?];
        let (mut dense, mut flags, mut states, mut trainables) = (vec![], vec![], vec![], vec![]);
        for (parameter, tensor) in self.parameters().iter().zip(&self.tensors) {
            let weights = parameter.range.clone();
            let gradient = if tensor.role == Role::Trained { gradients.next() } else { None };
            let form = match (tensor.role, gradient.flatten()) {
                _ if weights.is_empty() => continue,
                (Role::State(Some(next)), _) => {
                    states.push(next);
                    Form::State
                }
                (_, None) => continue,
                (_, Some(gradient)) if let Some(lookups) = builder.lookups(gradient.value) => {
                    let width = weights.len() / parameter.shape.at(0);
                    let [indices, rows] = builder.join(&lookups, width)?;
                    outputs.extend([indices, rows]);
                    Form::Rows { width, lookups: builder.graph[indices].ty.shape.at(1) }
                }
                (_, Some(Gradient { value, present, .. })) => {
                    dense.push(value);
                    flags.extend(present);
                    if present.is_some() { Form::Optional } else { Form::Dense }
                }
            };
            trainables.push(Trainable { weights, form });
        }
        if trainables.len() == states.len() {
            return Err(Error::invalid("the loss depends on no parameter that is not frozen"));
        }
        if outputs.len() / 2 > Form::MAX_TABLES {
            let error = Error::invalid("a model has at most {} tables; let several share one");
            return Err(error.numbers([Form::MAX_TABLES]).named("embedding"));
        }
        let mut function = builder.bind(inputs, &outputs)?;
        (function.flat, function.trainables) = ([dense, flags, states].concat(), trainables);
        function.compile()
    }

    /// The lookups that a gradient is the sum of, if it only adds rows that each row of the batch
    /// looked up.
    fn lookups(&self, gradient: Value) -> Option<Vec<Lookup>> {
        let shape = |value: Value| self.graph[value].ty.shape;
        let (mut pending, mut found) = (vec![(gradient, None)], Vec::new());
        // A value that is added to itself again and again has more terms than could be listed.
        for _ in 0..1 << 16 {
            let Some((value, present)) = pending.pop() else { return Some(found) };
            let node = &self.graph[value];
            match (node.op()?, &node.operands[..]) {
                (Op::Add(_), &[a, b]) if shape(a) == shape(b) => {
                    pending.extend([(b, present), (a, present)]);
                }
                (Op::Gate(_), &[a, b]) if shape(a).rank() == 0 => pending.push((b, Some(a))),
                (Op::Scatter(_), &[rows, indices]) if !Shape::is_fixed(shape(indices).at(0)) => {
                    found.push(Lookup { rows, indices, present });
                }
                _ => return None,
            }
        }
        None
    }

    /// A table's two outputs: the indices as `[rows, lookups]`, and the rows to add at them as
    /// `[rows, lookups, width]`.
    fn join(&mut self, lookups: &[Lookup], width: usize) -> Result<[Value; 2]> {
        let (mut all_indices, mut all_rows) = (Vec::new(), Vec::new());
        for &Lookup { rows, mut indices, present } in lookups {
            if let Some(present) = present {
                // Every bit of -1 is set, so it overrides any index.
                let one = self.fill(Shape::SCALAR, 1.0)?;
                let skip = self.sub(present, one).and_then(|x| self.cast(x, DType::I32))?;
                indices = self.graph.apply(Either {}, &[indices, skip])?;
            }
            let each = self.graph[indices].ty.shape.per_row();
            all_indices.push(self.reshape(indices, [Shape::ANY, each])?);
            all_rows.push(self.reshape(rows, [Shape::ANY, each, width])?);
        }
        Ok([self.concat(&all_indices, 1)?, self.concat(&all_rows, 1)?])
    }
}

/// A training program without the tensors that are `frozen`, or the work that only they need.
pub(crate) fn freeze(
    program: &Program<'_>,
    frozen: impl Fn(&Trainable) -> bool,
) -> Result<Program<'static>> {
    let unknown = || Error::invalid("the program does not say which gradients it gives");
    let mut function = lift(program).ok_or_else(unknown)?;
    let all = core::mem::take(&mut function.trainables);
    let of = |is_of: fn(Form) -> bool| all.iter().filter(move |tensor| is_of(tensor.form));
    let gradients = of(|form| matches!(form, Form::Dense | Form::Optional));
    let (flags, states) = (of(|form| form == Form::Optional), of(|form| form == Form::State));
    let flat = gradients.chain(flags).chain(states).map(|tensor| !frozen(tensor));
    let tables = of(|form| matches!(form, Form::Rows { .. })).flat_map(|table| [!frozen(table); 2]);
    let loss = [true].into_iter();
    function.flat = keep(&function.flat, flat.collect()).ok_or_else(unknown)?;
    function.outputs = keep(&function.outputs, loss.chain(tables).collect()).ok_or_else(unknown)?;
    function.trainables = all.into_iter().filter(|tensor| !frozen(tensor)).collect();
    function.compile()
}

/// Those of the `results` that stay, if each has an answer.
fn keep(results: &[Value], stays: Vec<bool>) -> Option<Vec<Value>> {
    let kept = results.iter().zip(&stays).filter(|(_, stays)| **stays).map(|(&result, _)| result);
    (results.len() == stays.len()).then(|| kept.collect())
}
