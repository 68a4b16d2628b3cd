//! Conditionals. The graph stays one list, in which each node is marked with its branch.

use alloc::vec::Vec;

use super::{Builder, List, Source, Value, refuse};
use crate::{
    error::Result,
    program::Program,
    shape::Shape,
    tensor::{DType, TensorType},
};

/// One branch of a conditional. Its siblings are next to it in the builder's list.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scope {
    pub(super) parent: usize,
    pub(super) selector: Value,
    pub(super) index: usize,
    pub(super) count: usize,
}

/// So that a branch can return one value as well as an array or a `Vec` of them.
impl AsMut<[Value]> for Value {
    fn as_mut(&mut self) -> &mut [Value] {
        core::slice::from_mut(self)
    }
}

impl Builder {
    /// Runs `then` if the scalar `predicate` is not zero, and `otherwise` if it is. The rest is as
    /// for [`Builder::case`].
    pub fn cond<R: AsMut<[Value]>>(
        &mut self,
        predicate: Value,
        mut then: impl FnMut(&mut Self) -> Result<R>,
        mut otherwise: impl FnMut(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let ty = self.ty(predicate)?;
        if ty.shape != Shape::SCALAR {
            return Err(refuse("cond", format_args!("the predicate must be a scalar, not {ty}")));
        }
        let selector = self.is_zero(predicate)?;
        self.branches(
            "cond",
            selector,
            2,
            |graph, index| if index == 0 { then(graph) } else { otherwise(graph) },
        )
    }

    /// Runs only the one of `count` branches that the scalar `i32` `index` names, or the last if it
    /// names none. `branch` is called once to build each.
    ///
    /// A branch can use any value from around it. It returns a value, or an array or `Vec` of them,
    /// and all branches must agree in their types. No other value of a branch can be used outside it.
    pub fn case<R: AsMut<[Value]>>(
        &mut self,
        index: Value,
        count: usize,
        branch: impl FnMut(&mut Self, usize) -> Result<R>,
    ) -> Result<R> {
        match self.ty(index)? {
            TensorType { dtype: DType::I32, shape: Shape::SCALAR } => {
                self.branches("case", index, count, branch)
            }
            ty => Err(refuse("case", format_args!("the index must be a scalar i32, not {ty}"))),
        }
    }

    fn branches<R: AsMut<[Value]>>(
        &mut self,
        name: &str,
        selector: Value,
        count: usize,
        mut branch: impl FnMut(&mut Self, usize) -> Result<R>,
    ) -> Result<R> {
        const MOST: usize = 1 << 12;
        if !(1..=MOST).contains(&count) || self.around(self.scope).count() >= Program::MAX_DEPTH {
            return Err(refuse(
                name,
                format_args!(
                    "there must be 1 to {MOST} branches, at most {} deep",
                    Program::MAX_DEPTH
                ),
            ));
        }
        let (first, parent, parameters) =
            (self.scopes.len() + 1, self.scope, self.parameters.clone());
        let (nodes, effects, frozen) = (self.nodes.len(), self.effects.len(), self.frozen.len());
        self.scopes.extend((0..count).map(|index| Scope { parent, selector, index, count }));
        let mut build = || {
            let (mut results, mut types) = (Vec::new(), Vec::new());
            for index in 0..count {
                let (result, found) = self.within(first + index, |graph| {
                    let mut result = branch(graph, index)?;
                    let found = result
                        .as_mut()
                        .iter()
                        .map(|&value| graph.ty(value))
                        .collect::<Result<Vec<_>>>()?;
                    Ok((result, found))
                })?;
                if index > 0 && found != types {
                    return Err(refuse(
                        name,
                        format_args!(
                            "branch 0 returns {}, but branch {index} returns {}",
                            List(&types),
                            List(&found)
                        ),
                    ));
                }
                types = found;
                results.push(result);
            }
            for (position, ty) in types.into_iter().enumerate() {
                let operands =
                    Vec::from_iter(results.iter_mut().map(|result| result.as_mut()[position]));
                results[0].as_mut()[position] =
                    self.push(Source::Merge((first..first + count).collect()), &operands, ty)?;
            }
            Ok(results.swap_remove(0))
        };
        // A refused conditional leaves no parameter behind, so that it can be tried again.
        build().inspect_err(|_| {
            self.parameters = parameters;
            // Its nodes keep their numbers, so that a value which escaped is refused and not confused.
            for node in self.nodes[nodes..].iter_mut().filter(|node| node.scope == 0) {
                (node.source, node.scope) = (Source::Input, first);
            }
            self.effects.truncate(effects);
            self.frozen.truncate(frozen);
        })
    }

    /// Builds in another scope.
    pub(super) fn within<R>(
        &mut self,
        scope: usize,
        build: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let outer = core::mem::replace(&mut self.scope, scope);
        let built = build(self);
        self.scope = outer;
        built
    }

    /// A scope and those around it, with their numbers, from the inside out and without scope 0.
    pub(super) fn around(&self, scope: usize) -> impl Iterator<Item = (usize, Scope)> + '_ {
        let numbered = |number: usize| Some((number, self.scopes[number.checked_sub(1)?]));
        core::iter::successors(numbered(scope), move |(_, scope)| numbered(scope.parent))
    }

    pub(super) fn encloses(&self, outer: usize, inner: usize) -> bool {
        outer == 0 || self.around(inner).any(|(number, _)| number == outer)
    }

    /// Whether these different branches of one conditional are all that it has.
    pub(super) fn covers(&self, branches: &[usize]) -> bool {
        self.scopes[branches[0] - 1].count == branches.len()
    }

    /// Whether the scopes are in different branches of one conditional, and so never both run.
    pub(super) fn exclusive(&self, a: usize, b: usize) -> bool {
        self.around(a)
            .any(|(m, x)| self.around(b).any(|(n, y)| m != n && m - x.index == n - y.index))
    }
}
