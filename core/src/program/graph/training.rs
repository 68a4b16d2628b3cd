//! Compiles a loss into a program that gives each parameter's gradient in the form that suits it.

use alloc::vec::Vec;

use super::{Builder, Gradient, Source, Value, compile::Plan};
use crate::{
    error::{Error, Result},
    kernel::broadcast::Binary,
    launch::{Form, Trainable},
    program::{Program, op::Kind},
    shape::Shape,
    tensor::DType,
};

/// The gradient of one `gather` from a table: a `Scatter`, with its presence as in [`Gradient`].
type Lookup = (Value, Option<Value>);

impl Builder {
    /// A program to train with. Its arguments are as for [`Builder::compile`]. Its outputs are the
    /// flat gradient, `loss`, and the sparse gradients, as each tensor's [`Form`] says. A parameter
    /// that the loss does not depend on is frozen.
    ///
    /// `loss` must be a mean over the rows, not a sum, since replicas are weighted by their rows.
    pub fn compile_training(&self, inputs: &[Value], loss: Value) -> Result<Program<'static>> {
        let (mut graph, mut wanted) = (self.clone(), Vec::new());
        self.trained.iter().filter(|it| !it.is_frozen).for_each(|it| wanted.push(it.value));
        let gradients = graph.gradients(loss, &wanted)?;

        let (mut plan, mut flags, mut gradients) = (Plan::default(), Vec::new(), gradients.iter());
        plan.outputs.push(graph.reshape_to(loss, &Shape::SCALAR)?);
        for (at, parameter) in self.parameters.iter().enumerate() {
            if self.trained[at].is_frozen {
                continue;
            }
            let Some(&Some(Gradient { value, present, .. })) = gradients.next() else { continue };
            let (weights, mut lookups) = (parameter.range.clone(), Vec::new());
            let form = if weights.is_empty() {
                continue;
            } else if graph.find_lookups(value, &mut lookups) {
                let width = weights.len() / parameter.shape.at(0);
                Form::Rows { width, lookups: graph.join(&lookups, width, &mut plan.outputs)? }
            } else {
                plan.flat.push(value);
                present.into_iter().for_each(|present| flags.push(present));
                if present.is_some() { Form::Optional } else { Form::Dense }
            };
            plan.train(&Trainable { weights, form });
        }
        if !plan.trains() {
            return Err(Error::invalid("the loss depends on no parameter that is not frozen"));
        }
        if plan.outputs.len() / 2 > Form::MAX_TABLES {
            let error = Error::invalid("a model has at most {} tables; let several share one");
            return Err(error.numbers([Form::MAX_TABLES]).named("embedding"));
        }
        plan.flat.extend_from_slice(&flags);
        graph.lower(inputs, &plan)
    }

    /// Says whether a gradient only adds rows, looked up for each row of the batch, and lists those.
    fn find_lookups(&self, gradient: Value, found: &mut Vec<Lookup>) -> bool {
        let mut pending: Vec<Lookup> = Vec::new();
        pending.push((gradient, None));
        while let Some((value, present)) = pending.pop() {
            let (node, &[a, b]) = (self.node(value), self.operands(value)) else { return false };
            match node.op.kind {
                _ if node.source != Source::Op => return false,
                Kind::Binary(Binary::Add) if self.shape(a) == self.shape(b) => {
                    pending.push((b, present));
                    pending.push((a, present));
                }
                Kind::Binary(Binary::Gate) if self.shape(a).rank() == 0 => {
                    pending.push((b, Some(a)))
                }
                Kind::Scatter if self.shape(b).at(0) == Shape::ANY => found.push((value, present)),
                _ => return false,
            }
        }
        true
    }

    /// Adds two outputs: the indices as `[rows, lookups]`, and the rows to add as
    /// `[rows, lookups, width]`. Gives that number of lookups.
    fn join(
        &mut self,
        lookups: &[Lookup],
        width: usize,
        outputs: &mut Vec<Value>,
    ) -> Result<usize> {
        let (mut all_indices, mut all_rows, mut total) = (Vec::new(), Vec::new(), 0_usize);
        for &(scatter, present) in lookups {
            let (rows, mut indices) = (self.operands(scatter)[0], self.operands(scatter)[1]);
            let shape = *self.shape(indices);
            if let Some(present) = present {
                // Every bit of -1 is set, so it overrides any index.
                let one = self.scalar(1.0)?;
                let skip = self.sub(present, one).and_then(|x| self.cast(x, DType::I32))?;
                indices = self.op(
                    Kind::Binary(Binary::Either),
                    &[],
                    &[indices, skip],
                    DType::I32,
                    &shape,
                )?;
            }
            let mut flat = Shape::new([Shape::ANY, shape.per_row()]);
            all_indices.push(self.reshape_to(indices, &flat)?);
            flat.push(width);
            all_rows.push(self.reshape_to(rows, &flat)?);
            total = total.wrapping_add(flat.at(1));
        }
        outputs.push(self.concat(&all_indices, 1)?);
        outputs.push(self.concat(&all_rows, 1)?);
        Ok(total)
    }
}
