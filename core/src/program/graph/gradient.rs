//! Reverse-mode differentiation: the order of the work, and its way through conditionals.
//!
//! A node's gradient is computed in the node's own branch, so it runs exactly when the node did and
//! can read that branch's values. It leaves the branch through a merge on the same selector.

use alloc::vec::Vec;

use super::{Builder, Node, Scope, Source, Value, refuse, rules::Backward};
use crate::{
    error::Result,
    kernel::broadcast::Binary,
    program::{Optionals, op::Kind},
    tensor::DType,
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

/// A part of a value's gradient, which counts if its scope runs.
#[derive(Clone, Copy)]
struct Term {
    /// The position of the value's previous term.
    older: usize,
    scope: usize,
    gradient: Gradient,
}

/// What is known of one node's gradient.
#[derive(Clone, Copy)]
struct Slot {
    /// Whether a gradient that was asked for goes through it.
    is_wanted: bool,
    /// The position of its last term.
    newest: usize,
    gradient: Option<Gradient>,
}

/// The position of no term.
const NONE: usize = usize::MAX;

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
        let mut slots = Vec::new();
        self.nodes
            .iter()
            .for_each(|_| slots.push(Slot { is_wanted: false, newest: NONE, gradient: None }));
        for &value in values {
            self.floats("gradients", value)?;
            slots[value.0].is_wanted = true;
        }
        for (index, node) in self.nodes.iter().enumerate() {
            let passes = node.ty.dtype == DType::F32 && node.source != Source::Stop;
            let mut operands = self.operands(Value(index)).iter();
            slots[index].is_wanted |= passes && operands.any(|operand| slots[operand.0].is_wanted);
        }

        let scope = self.scope;
        self.unshared_before = if self.optionals == Optionals::Off { self.nodes.len() } else { 0 };
        let mut backward = Backward { graph: self, failure: None };
        backward.propagate(loss, &mut slots);
        (backward.graph.scope, backward.graph.unshared_before) = (scope, 0);
        let mut gradients = Vec::new();
        for value in values {
            let gradient = &mut { slots[value.0].gradient };
            gradient.iter_mut().for_each(|gradient| backward.clean(gradient));
            gradients.push(*gradient);
        }
        let Some(error) = backward.failure else { return Ok(gradients) };
        self.nodes.truncate(slots.len());
        Err(error)
    }
}

impl Backward<'_> {
    fn propagate(&mut self, loss: Value, slots: &mut [Slot]) {
        let (mut terms, mut own) = (Vec::new(), Vec::new());
        let ones = self.op(Kind::Fill, &[1_f32.to_bits() as usize], (loss, loss), loss);
        let gradient = Gradient { value: ones, present: None, is_clean: true };
        terms.push(Term { older: NONE, scope: self.graph.scope, gradient });
        slots[loss.0].newest = 0;
        for y in (0..loss.0 + 1).rev().map(Value) {
            if self.failure.is_some() {
                return;
            }
            let (Node { source, scope, .. }, mut at) = (*self.graph.node(y), slots[y.0].newest);
            own.clear();
            while let Some(&term) = terms.get(at) {
                own.push(term);
                at = term.older;
            }
            slots[y.0].gradient = self.total(y, scope, &own);
            let Some(incoming) = slots[y.0].gradient else { continue };
            self.graph.scope = scope;
            for position in 0..self.graph.operands(y).len() {
                let x = self.graph.operands(y)[position];
                let mut term = Term { older: slots[x.0].newest, scope, gradient: incoming };
                if !slots[x.0].is_wanted {
                    continue;
                } else if source == Source::Merge {
                    term.scope = self.graph.word(y, position);
                } else {
                    let Some(value) = self.rule(y, position, incoming.value) else { continue };
                    term.gradient.value = self.sum_like(x, value);
                    term.gradient.is_clean = incoming.present.is_none();
                }
                slots[x.0].newest = terms.len();
                terms.push(term);
            }
        }
    }

    /// The sum in `scope` of those `terms` of `y` that are in it or in conditionals within it. They
    /// come newest first, and are added oldest first.
    fn total(&mut self, y: Value, scope: usize, terms: &[Term]) -> Option<Gradient> {
        let mut sum = None;
        for term in terms.iter().rev().filter(|term| term.scope == scope) {
            self.add(scope, &mut sum, term.gradient);
        }
        // The branches of one conditional have consecutive numbers.
        let (mut totals, mut branch) = (Vec::new(), self.next_branch(scope, terms, 0));
        while branch != usize::MAX {
            if let Some(gradient) = self.total(y, branch, terms) {
                totals.push(Term { older: NONE, scope: branch, gradient });
            }
            let Scope { index, count, .. } = *self.graph.branch(branch);
            let end = branch - index + count;
            branch = self.next_branch(scope, terms, branch);
            if branch >= end {
                self.graph.scope = scope;
                let merged = self.merge(y, &totals);
                self.add(scope, &mut sum, merged);
                totals.clear();
            }
        }
        sum
    }

    /// The first branch right inside `scope` that has terms and comes `after` this one, or `usize::MAX`.
    fn next_branch(&self, scope: usize, terms: &[Term], after: usize) -> usize {
        let mut next = usize::MAX;
        for term in terms {
            let branch = self.graph.towards(scope, term.scope);
            next = if branch > after { next.min(branch) } else { next };
        }
        next
    }

    fn add(&mut self, scope: usize, sum: &mut Option<Gradient>, mut part: Gradient) {
        let Some(sum) = sum else { return *sum = Some(part) };
        self.graph.scope = scope;
        self.clean(sum);
        self.clean(&mut part);
        sum.present =
            sum.present.zip(part.present).map(|(a, b)| self.binary(Binary::Maximum, a, b));
        (sum.value, sum.is_clean) = (self.binary(Binary::Add, sum.value, part.value), true);
    }

    fn clean(&mut self, gradient: &mut Gradient) {
        if let Gradient { present: Some(present), is_clean: false, value } = *gradient {
            (gradient.value, gradient.is_clean) = (self.binary(Binary::Gate, present, value), true);
        }
    }

    /// The chosen branch's gradient, which is zeros and absent if it has none among `totals`.
    fn merge(&mut self, y: Value, totals: &[Term]) -> Gradient {
        let value = self.choose(y, totals, None);
        let (mut is_sure, mut is_clean) =
            (self.failure.is_some() || self.graph.covers(value), true);
        for Term { gradient, .. } in totals {
            (is_sure, is_clean) =
                (is_sure & gradient.present.is_none(), is_clean & gradient.is_clean);
        }
        let present = (!is_sure).then(|| {
            let one = self.one();
            self.choose(one, totals, Some(one))
        });
        Gradient { value, present, is_clean }
    }

    /// Merges the gradients or, given a `one` for those that are sure, their presence.
    fn choose(&mut self, like: Value, totals: &[Term], one: Option<Value>) -> Value {
        let mut operands = Vec::new();
        for Term { gradient, .. } in totals {
            operands.push(one.map_or(gradient.value, |one| gradient.present.unwrap_or(one)));
        }
        let merged = self.graph.like(like, Source::Merge, &operands);
        totals.iter().for_each(|total| self.graph.words.push(total.scope as u32));
        self.keep(merged)
    }
}
