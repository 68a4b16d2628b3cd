//! Compiles a loss into a program that gives each parameter's gradient in the form that suits it.

use alloc::{vec, vec::Vec};

use super::{Builder, Gradient, Source, Value, compile::Plan, refuse};
use crate::{
    error::{Error, Result},
    kernel::broadcast::Binary,
    launch::{Form, Trainable},
    program::{Program, format::Place, op::Kind},
    shape::Shape,
    tensor::TensorType,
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
    pub fn compile_training(&self, inputs: &[Value], loss: Value) -> Result<Program<'static>> {
        let mut graph = self.clone();
        let mut parameters: Vec<_> = (self.nodes.iter().enumerate())
            .filter_map(|(index, node)| match &node.source {
                Source::Parameter(name) if !self.frozen.contains(name) => {
                    Some((self.parameters.get(name)?, Value(index)))
                }
                _ => None,
            })
            .collect();
        parameters.sort_unstable_by_key(|(parameter, _)| &parameter.name);
        let gradients =
            graph.gradients(loss, &Vec::from_iter(parameters.iter().map(|&(_, value)| value)))?;

        let (mut dense, mut flags, mut others, mut trainables) =
            (Vec::new(), Vec::new(), vec![graph.reshape(loss, Shape::SCALAR)?], Vec::new());
        for ((parameter, _), gradient) in parameters.into_iter().zip(gradients) {
            let Some(Gradient { value, present, .. }) =
                gradient.filter(|_| !parameter.range.is_empty())
            else {
                continue;
            };
            let form = if let Some(lookups) = graph.lookups(value) {
                let width = parameter.shape.dims().skip(1).product();
                let [indices, rows] = graph.join(&lookups, width)?;
                others.extend([indices, rows]);
                Form::Rows { width, lookups: graph.ty(indices)?.shape.dim(1).unwrap_or(0) }
            } else {
                dense.push(value);
                flags.extend(present);
                if present.is_some() { Form::Optional } else { Form::Dense }
            };
            trainables.push(Trainable { weights: parameter.range.clone(), form });
        }
        if trainables.is_empty() {
            return Err(Error::invalid("the loss depends on no parameter that is not frozen"));
        }
        if others.len() / 2 > Form::MAX_TABLES {
            return Err(refuse(
                "embedding",
                format_args!(
                    "a model has at most {} tables; let several share one",
                    Form::MAX_TABLES
                ),
            ));
        }

        let mut plan = graph.plan_for(1, &others)?;
        let mut offset = 0;
        for value in dense.into_iter().chain(flags) {
            plan.results.push((value, Place::Output { index: 0, offset: offset as u32 }));
            offset += graph.ty(value)?.shape.len()?;
        }
        plan.outputs.insert(0, TensorType::f32([offset]));
        graph.lower(inputs, Plan { trainables, ..plan })
    }

    /// The rows and indices of a gradient that only adds rows, looked up for each row of the batch.
    fn lookups(&self, gradient: Value) -> Option<Vec<Lookup>> {
        let (mut found, mut pending) = (Vec::new(), vec![(gradient, None)]);
        while let Some((value, present)) = pending.pop() {
            let node = &self.nodes[value.0];
            let (Source::Op(op), &[a, b]) = (&node.source, &node.operands[..]) else { return None };
            let [of_a, of_b] = [a, b].map(|operand| self.nodes[operand.0].ty.shape);
            match op.kind {
                Kind::Binary(Binary::Add) if of_a == of_b => {
                    pending.extend([(b, present), (a, present)])
                }
                Kind::Binary(Binary::Gate) if of_a == Shape::SCALAR => pending.push((b, Some(a))),
                Kind::Scatter if of_b.dim(0) == Some(Shape::ANY) => {
                    found.push(Lookup { rows: a, indices: b, present })
                }
                _ => return None,
            }
        }
        Some(found)
    }

    /// The indices as `[rows, lookups]`, and the rows to add as `[rows, lookups, width]`.
    fn join(&mut self, lookups: &[Lookup], width: usize) -> Result<[Value; 2]> {
        let (mut all_indices, mut all_rows) = (Vec::new(), Vec::new());
        for &Lookup { rows, mut indices, present } in lookups {
            let ty = self.ty(indices)?;
            if let Some(present) = present {
                // Every bit of -1 is set, so it overrides any index.
                let skip = self
                    .fill(Shape::SCALAR, 1.0)
                    .and_then(|one| self.sub(present, one))
                    .and_then(|x| self.cast(x, ty.dtype))?;
                indices = self.push(
                    Source::Op(Kind::Binary(Binary::Either).into()),
                    &[indices, skip],
                    ty,
                )?;
            }
            let count = ty.shape.with_rows(1).len()?;
            all_indices.push(self.reshape(indices, [Shape::ANY, count])?);
            all_rows.push(self.reshape(rows, [Shape::ANY, count, width])?);
        }
        Ok([self.concat(&all_indices, 1)?, self.concat(&all_rows, 1)?])
    }
}
