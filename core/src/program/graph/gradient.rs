//! Reverse-mode differentiation: the order of the work, and its way through conditionals.
//!
//! A node's gradient is computed in the node's own branch, so it runs exactly when the node did and
//! can read that branch's values. It leaves the branch through a merge on the same selector.

use alloc::{collections::BTreeSet, format, vec, vec::Vec};

use super::{Builder, Source, Value, refuse};
use crate::{
    error::Result,
    kernel::broadcast::Binary,
    program::Optionals,
    shape::Shape,
    tensor::{DType, TensorType},
};

/// The gradient of a loss with respect to one value.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Gradient {
    /// The gradient. It is zeros in a run whose chosen branches do not use the value.
    pub value: Value,
    /// If there can be such runs: a scalar that is 0 in them, and 1 in the others.
    pub present: Option<Value>,
}

/// A part of a value's gradient, which counts if this scope runs.
type Term = (usize, Gradient);

impl Builder {
    /// The gradient of the scalar `loss` with respect to each of `values`, or `None` where the loss
    /// does not depend on it in any branch. The graph's earlier operations stay as they were.
    ///
    /// A gradient can be differentiated again, but not through convolution or pooling.
    pub fn gradients(&mut self, loss: Value, values: &[Value]) -> Result<Vec<Option<Gradient>>> {
        let shape = self.floats("gradients", loss)?;
        if shape.elements() != Some(1) {
            return Err(refuse("gradients", format!("the loss must be one number, not {shape}")));
        }
        let mut wanted = vec![false; self.nodes.len()];
        for &value in values {
            self.floats("gradients", value)?;
            wanted[value.0] = true;
        }
        for (index, node) in self.nodes.iter().enumerate() {
            let passes = node.ty.dtype == DType::F32
                && !matches!(node.source, Source::Alias { stops_gradient: true });
            wanted[index] |= passes && node.operands.iter().any(|operand| wanted[operand.0]);
        }
        self.unshared_before = if self.optionals == Optionals::Off { self.nodes.len() } else { 0 };
        let gradients = self.propagate(loss, &wanted);
        self.unshared_before = 0;
        gradients.map(|gradients| values.iter().map(|value| gradients[value.0]).collect())
    }

    fn propagate(&mut self, loss: Value, wanted: &[bool]) -> Result<Vec<Option<Gradient>>> {
        let (mut terms, mut gradients) = (vec![Vec::new(); wanted.len()], vec![None; wanted.len()]);
        let value = self.fill(self.nodes[loss.0].ty.shape, 1.0)?;
        terms[loss.0].push((self.scope, Gradient { value, present: None }));
        for index in (0..=loss.0).rev() {
            let (scope, ty) = (self.nodes[index].scope, self.nodes[index].ty);
            gradients[index] = self.total(scope, ty, &core::mem::take(&mut terms[index]))?;
            let Some(incoming) = gradients[index] else { continue };
            for (position, operand) in self.nodes[index].operands.clone().into_iter().enumerate() {
                let term = match self.nodes[index].source {
                    _ if !wanted[operand.0] => None,
                    Source::Merge(first) => Some((first + position, incoming)),
                    _ => self
                        .within(scope, |graph| graph.term(Value(index), position, incoming.value))?
                        .map(|value| (scope, Gradient { value, ..incoming })),
                };
                terms[operand.0].extend(term);
            }
        }
        Ok(gradients)
    }

    /// What the gradient `g` of `y` adds to that of its operand at `position`.
    fn term(&mut self, y: Value, position: usize, g: Value) -> Result<Option<Value>> {
        let shape = self.ty(self.nodes[y.0].operands[position])?.shape;
        self.rule(y, position, g)?.map(|term| self.reduce_to(Binary::Add, term, shape)).transpose()
    }

    /// The sum in `scope` of those `terms` that are in it or in conditionals within it.
    fn total(&mut self, scope: usize, ty: TensorType, terms: &[Term]) -> Result<Option<Gradient>> {
        let mut parts =
            Vec::from_iter(terms.iter().filter(|term| term.0 == scope).map(|term| term.1));
        let inner = terms
            .iter()
            .filter_map(|term| self.around(term.0).find(|(_, branch)| branch.parent == scope));
        for (first, count) in
            BTreeSet::from_iter(inner.map(|(number, branch)| (number - branch.index, branch.count)))
        {
            let totals = (first..first + count)
                .map(|branch| self.total(branch, ty, terms))
                .collect::<Result<Vec<_>>>()?;
            parts.push(self.merge(scope, first, ty, &totals)?);
        }
        let Some((&first, rest)) = parts.split_first() else { return Ok(None) };
        self.within(scope, |graph| {
            rest.iter().try_fold(first, |sum, part| {
                let present =
                    sum.present.zip(part.present).map(|(a, b)| graph.maximum(a, b)).transpose()?;
                Ok(Gradient { value: graph.add(sum.value, part.value)?, present })
            })
        })
        .map(Some)
    }

    /// The chosen branch's gradient, which is zeros and absent for a branch that has none.
    fn merge(
        &mut self,
        scope: usize,
        first: usize,
        ty: TensorType,
        totals: &[Option<Gradient>],
    ) -> Result<Gradient> {
        let mut merge = |ty: TensorType, part: &dyn Fn(Option<Gradient>) -> Result<Value, f32>| {
            let operand = |(branch, &total)| {
                part(total).or_else(|all| self.within(branch, |graph| graph.fill(ty.shape, all)))
            };
            let operands = (first..).zip(totals).map(operand).collect::<Result<Vec<_>>>()?;
            self.within(scope, |graph| graph.push(Source::Merge(first), &operands, ty))
        };
        let value = merge(ty, &|total| total.map(|total| total.value).ok_or(0.0))?;
        let is_certain =
            totals.iter().all(|total| total.is_some_and(|total| total.present.is_none()));
        let present = (!is_certain).then(|| {
            merge(TensorType::f32(Shape::SCALAR), &|total| total.ok_or(0.0_f32)?.present.ok_or(1.0))
        });
        Ok(Gradient { value, present: present.transpose()? })
    }
}
