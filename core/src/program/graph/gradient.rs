//! Reverse-mode differentiation: the order of the work, and its way through conditionals.
//!
//! A node's gradient is computed in the node's own branch, so it runs exactly when the node did and
//! can read that branch's values. It leaves the branch through a merge on the same selector.

use alloc::{vec, vec::Vec};

use super::{Builder, Scope, Source, Value, refuse};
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
    /// Whether `value` is known to be zeros when absent. Rules can make NaN of zeros, as in 0 / 0.
    is_clean: bool,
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
            return Err(refuse(
                "gradients",
                format_args!("the loss must be one number, not {shape}"),
            ));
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
        let gradients = gradients?;
        values
            .iter()
            .map(|value| gradients[value.0].map(|gradient| self.clean(gradient)).transpose())
            .collect()
    }

    fn propagate(&mut self, loss: Value, wanted: &[bool]) -> Result<Vec<Option<Gradient>>> {
        let (mut terms, mut gradients) = (vec![Vec::new(); wanted.len()], vec![None; wanted.len()]);
        let value = self.fill(self.nodes[loss.0].ty.shape, 1.0)?;
        terms[loss.0].push((self.scope, Gradient { value, present: None, is_clean: true }));
        for index in (0..=loss.0).rev() {
            let (scope, ty) = (self.nodes[index].scope, self.nodes[index].ty);
            gradients[index] = self.total(scope, ty, &core::mem::take(&mut terms[index]))?;
            let Some(incoming) = gradients[index] else { continue };
            for (position, operand) in self.nodes[index].operands.clone().into_iter().enumerate() {
                let term = match &self.nodes[index].source {
                    _ if !wanted[operand.0] => None,
                    Source::Merge(scopes) => Some((scopes[position], incoming)),
                    _ => self
                        .within(scope, |graph| graph.term(Value(index), position, incoming.value))?
                        .map(|value| {
                            (
                                scope,
                                Gradient {
                                    value,
                                    is_clean: incoming.present.is_none(),
                                    ..incoming
                                },
                            )
                        }),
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
        // The branches of `scope` that have terms. Those of one conditional have consecutive numbers.
        let mut all = Vec::new();
        for term in terms {
            if let Some((number, _)) =
                self.around(term.0).find(|(_, branch)| branch.parent == scope)
                && let Err(at) = all.binary_search(&number)
            {
                all.insert(at, number);
            }
        }
        let mut rest = &all[..];
        while let [first, ..] = *rest {
            let Scope { index, count, .. } = self.scopes[first - 1];
            let branches;
            (branches, rest) = rest.split_at(rest.partition_point(|&n| n < first - index + count));
            let mut totals = Vec::new();
            for &branch in branches {
                if let Some(total) = self.total(branch, ty, terms)? {
                    totals.push(total);
                }
            }
            parts.push(self.within(scope, |graph| graph.merge(branches, ty, &totals))?);
        }
        let Some((&first, rest)) = parts.split_first() else { return Ok(None) };
        self.within(scope, |graph| rest.iter().try_fold(first, |sum, &part| graph.sum(sum, part)))
            .map(Some)
    }

    fn sum(&mut self, a: Gradient, b: Gradient) -> Result<Gradient> {
        let (a, b) = (self.clean(a)?, self.clean(b)?);
        let present = a.present.zip(b.present).map(|(a, b)| self.maximum(a, b)).transpose()?;
        Ok(Gradient { value: self.add(a.value, b.value)?, present, is_clean: true })
    }

    fn clean(&mut self, gradient: Gradient) -> Result<Gradient> {
        let Some(present) = gradient.present.filter(|_| !gradient.is_clean) else {
            return Ok(gradient);
        };
        Ok(Gradient {
            value: self.binary(Binary::Gate, present, gradient.value)?,
            is_clean: true,
            ..gradient
        })
    }

    /// The chosen branch's gradient, which is zeros and absent if it is not one of `branches`.
    fn merge(
        &mut self,
        branches: &[usize],
        ty: TensorType,
        totals: &[Gradient],
    ) -> Result<Gradient> {
        let values = Vec::from_iter(totals.iter().map(|total| total.value));
        let value = self.push(Source::Merge(branches.into()), &values, ty)?;
        let mut present = None;
        if !self.covers(branches) || totals.iter().any(|total| total.present.is_some()) {
            let one = self.fill(Shape::SCALAR, 1.0)?;
            let flags = Vec::from_iter(totals.iter().map(|total| total.present.unwrap_or(one)));
            present = Some(self.push(
                Source::Merge(branches.into()),
                &flags,
                TensorType::f32(Shape::SCALAR),
            )?);
        }
        Ok(Gradient { value, present, is_clean: totals.iter().all(|total| total.is_clean) })
    }
}
