//! Reverse-mode differentiation: the order of the work, and its way through conditionals. The rules
//! themselves are the operations' own.
//!
//! A node's gradient is computed in the node's own branch, so it runs exactly when the node did and
//! can read that branch's values. It leaves the branch through a merge on the same selector.

use alloc::{vec, vec::Vec};
use core::cell::RefCell;

use super::{
    branches::Scope,
    graph::{Graph, Kind, Value},
};
use crate::{
    error::{Error, Result},
    ops::{
        Edge, Expr, Op, Tape,
        elementwise::{Gate, Maximum},
        sources::Fill,
    },
    program::Optionals,
    shape::Shape,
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
    scope: Scope,
    gradient: Gradient,
}

/// Adds the gradient of the scalar `loss` with respect to each of `values`, and changes no earlier
/// node. If it fails, it adds nothing.
pub(super) fn differentiate(
    graph: &mut Graph,
    loss: Value,
    values: &[Value],
    optionals: Optionals,
) -> Result<Vec<Option<Gradient>>> {
    let (len, scope, wanted) = (graph.nodes.len(), graph.scope, depends_on(graph, values));
    graph.unshared_before = if optionals == Optionals::Off { len } else { 0 };
    let backward = Backward { graph: RefCell::new(graph), failure: RefCell::new(None) };
    let all = backward.propagate(loss, &wanted);
    backward.enter(scope);
    backward.graph.borrow_mut().unshared_before = 0;
    let gradients = values.iter().map(|value| all[value.0].map(|it| backward.clean(it))).collect();
    let Some(error) = backward.failure.into_inner() else { return Ok(gradients) };
    graph.nodes.truncate(len);
    Err(error)
}

/// Which nodes a gradient goes through on its way to `values`. No work is done for the others, such
/// as all that come before the first layer that is trained.
fn depends_on(graph: &Graph, values: &[Value]) -> Vec<bool> {
    let mut wanted = vec![false; graph.nodes.len()];
    values.iter().for_each(|value| wanted[value.0] = true);
    for (index, node) in graph.nodes.iter().enumerate() {
        let passes = node.ty.dtype == DType::F32 && !matches!(node.kind, Kind::Stop);
        wanted[index] |= passes && node.operands.iter().any(|operand| wanted[operand.0]);
    }
    wanted
}

struct Backward<'g> {
    graph: RefCell<&'g mut Graph>,
    failure: RefCell<Option<Error>>,
}

impl Backward<'_> {
    /// The gradient of every node that has one.
    fn propagate(&self, loss: Value, wanted: &[bool]) -> Vec<Option<Gradient>> {
        let (mut terms, mut gradients) = (vec![Vec::new(); wanted.len()], vec![None; wanted.len()]);
        let ones = self.apply(Fill { value: 1.0, shape: self.shape(loss.0) }.into(), &[]);
        let gradient = Gradient { value: Value(ones), present: None, is_clean: true };
        terms[loss.0].push(Term { scope: self.graph.borrow().scope, gradient });
        for y in (0..=loss.0).rev().map(Value) {
            let scope = self.graph.borrow()[y].scope;
            gradients[y.0] = self.total(scope, &core::mem::take(&mut terms[y.0]));
            if let Some(incoming) = gradients[y.0] {
                self.pass_on(y, incoming, wanted, &mut terms);
            }
            if self.failure.borrow().is_some() {
                break;
            }
        }
        gradients
    }

    /// Adds to the `terms` of each `wanted` operand of `y` its share of the `incoming` gradient.
    fn pass_on(&self, y: Value, incoming: Gradient, wanted: &[bool], terms: &mut [Vec<Term>]) {
        let (node, g) = (self.graph.borrow()[y].clone(), self.expr(incoming.value));
        let share = |x: Value, share: Expr<'_>| {
            let value = Value(share.sum_to(self.shape(x.0)).node);
            let gradient = Gradient { value, is_clean: incoming.present.is_none(), ..incoming };
            Term { scope: node.scope, gradient }
        };
        self.enter(node.scope);
        if let (Kind::Alias, &[x]) = (&node.kind, &node.operands[..])
            && wanted[x.0]
        {
            terms[x.0].push(share(x, g.reshape(self.shape(x.0))));
        }
        let results = Vec::from_iter(self.graph.borrow().results(y));
        for (piece, operands) in node.pieces() {
            for (to, &x) in operands.iter().enumerate().filter(|(_, x)| wanted[x.0]) {
                let from = y.0 - results[0].0;
                let (operands, results) = (self.exprs(operands), self.exprs(&results));
                terms[x.0].extend(match piece.op {
                    // A branch's result has the gradient of the merge whenever that branch runs.
                    Op::Identity(_) => Some(Term { scope: piece.scope, gradient: incoming }),
                    op => {
                        op.gradient(Edge { operands, results, g, from, to }).map(|it| share(x, it))
                    }
                });
            }
        }
    }

    /// The sum in `scope` of those `terms` that are in it, in order, and then of those in each
    /// conditional within it.
    fn total(&self, scope: Scope, terms: &[Term]) -> Option<Gradient> {
        let (mut sum, mut inner) = (None, Vec::new());
        for &term in terms {
            let branch = self.graph.borrow().branches.towards(scope, term.scope);
            match branch {
                Some(branch) => {
                    let after = inner.partition_point(|&(other, _)| other <= branch);
                    inner.insert(after, (branch, term));
                }
                None => sum = Some(self.add(scope, sum, term.gradient)),
            }
        }
        let first = |&(branch, _): &(Scope, Term)| self.graph.borrow().branches.first(branch);
        for conditional in inner.chunk_by(|a, b| first(a) == first(b)) {
            let totals = conditional.chunk_by(|a, b| a.0 == b.0).filter_map(|branch| {
                let (scope, terms) = (branch[0].0, Vec::from_iter(branch.iter().map(|it| it.1)));
                Some(Term { scope, gradient: self.total(scope, &terms)? })
            });
            let merged = self.merge(scope, &Vec::from_iter(totals));
            sum = Some(self.add(scope, sum, merged));
        }
        sum
    }

    fn add(&self, scope: Scope, sum: Option<Gradient>, part: Gradient) -> Gradient {
        let Some(sum) = sum else { return part };
        self.enter(scope);
        let (sum, part) = (self.clean(sum), self.clean(part));
        let either = |(a, b)| Value(self.expr(a).with(Maximum {}, self.expr(b)).node);
        let present = sum.present.zip(part.present).map(either);
        let value = Value((self.expr(sum.value) + self.expr(part.value)).node);
        Gradient { value, present, is_clean: true }
    }

    /// The same gradient, as zeros when it is absent.
    fn clean(&self, gradient: Gradient) -> Gradient {
        let Gradient { value, present: Some(present), is_clean: false } = gradient else {
            return gradient;
        };
        let value = Value(self.expr(present).with(Gate {}, self.expr(value)).node);
        Gradient { value, is_clean: true, ..gradient }
    }

    /// The chosen branch's gradient, which is zeros and absent if it has none among `totals`.
    fn merge(&self, scope: Scope, totals: &[Term]) -> Gradient {
        let merge = |of: &dyn Fn(Gradient) -> Value| {
            let values = Vec::from_iter(totals.iter().map(|it| (it.scope, of(it.gradient))));
            self.graph.borrow_mut().merge(&values)
        };
        self.enter(scope);
        let value = merge(&|gradient| gradient.value);
        let is_sure = totals.len() == self.graph.borrow().branches[totals[0].scope].count
            && totals.iter().all(|total| total.gradient.present.is_none());
        let present = (!is_sure).then(|| {
            let one = Value(self.expr(value).scalar(1.0).node);
            merge(&|gradient| gradient.present.unwrap_or(one))
        });
        Gradient { value, present, is_clean: totals.iter().all(|total| total.gradient.is_clean) }
    }

    fn enter(&self, scope: Scope) {
        self.graph.borrow_mut().scope = scope;
    }

    fn expr(&self, value: Value) -> Expr<'_> {
        Expr { tape: self, node: value.0 }
    }

    /// Some `values`, and the last of them again until there are enough.
    fn exprs<const N: usize>(&self, values: &[Value]) -> [Expr<'_>; N] {
        core::array::from_fn(|at| self.expr(values[at.min(values.len() - 1)]))
    }

    fn keep(&self, made: Result<Value>) -> usize {
        made.map_or_else(|error| (self.fail(error), 0).1, |value| value.0)
    }
}

impl Tape for Backward<'_> {
    fn apply(&self, op: Op, operands: &[usize]) -> usize {
        let operands = Vec::from_iter(operands.iter().copied().map(Value));
        self.keep(self.graph.borrow_mut().apply(op, &operands))
    }

    fn reshape(&self, node: usize, shape: Shape) -> usize {
        self.keep(self.graph.borrow_mut().reshape(Value(node), shape))
    }

    fn shape(&self, node: usize) -> Shape {
        self.graph.borrow().nodes[node].ty.shape
    }

    fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        Result,
        compiler::testing::{builder, run},
        ops::example::Example,
        tensor::TensorType,
    };

    #[test]
    fn an_operation_can_have_many_operands_results_and_attributes() -> Result<()> {
        let mut g = builder();
        let ty = TensorType::f32([]);
        let inputs = [g.input(ty)?, g.input(ty)?, g.input(ty)?];
        let sums = [[1.0, 2.0, 3.0, 0.0, 0.0, 1.0], [4.0, 5.0, 6.0, 0.0, 2.0, 3.0]];
        let first = g.graph.apply(Example { sums }, &inputs)?;
        let second = g.graph.results(first).last().unwrap();
        let loss = g.mul(first, second)?;
        let gradients = g.gradients(loss, &inputs)?.into_iter().map(|it| it.unwrap().value);
        let outputs = std::vec::Vec::from_iter([first, second].into_iter().chain(gradients));

        let ones = [&[1.0][..]; 3];
        let (y, z) = (9.0, 43.0);
        let slope = |at: usize| sums[0][at] * z + sums[1][at] * y;
        let program = g.compile(&inputs, &outputs)?;
        assert_eq!(run(&program, 0, &ones), [y, z, slope(0), slope(1), slope(2)]);
        assert_eq!(program.as_bytes()[4], 2, "its version");
        assert_eq!(run(&g.compile(&inputs, &[first])?, 0, &ones), [y]);
        assert_eq!(run(&g.compile(&inputs, &[second])?, 0, &ones), [z]);
        Ok(())
    }
}
