//! Conditionals. The graph stays one list, in which each node is marked with its branch.

use alloc::vec::Vec;

use super::{Builder, Number, Source, Trained, Types, Value, refuse};
use crate::{
    error::{Error, Result},
    program::{Parameters, Program},
    tensor::DType,
};

/// One branch of a conditional. Its siblings are next to it in the builder's list.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scope {
    pub(super) parent: usize,
    pub(super) selector: Value,
    pub(super) index: usize,
    pub(super) count: usize,
}

/// A conditional whose branches are being built, one after another.
#[derive(Debug)]
pub struct Conditional {
    name: &'static str,
    /// The scope of its first branch.
    first: usize,
    /// The branches that have ended, and what they returned.
    ended: usize,
    results: Vec<Value>,
    /// The builder as it was before: its parameters, and its numbers of nodes and effects.
    parameters: Parameters,
    trained: Vec<Trained>,
    before: [usize; 2],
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
        let conditional = self.begin_cond(predicate)?;
        self.branches(
            conditional,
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
        let conditional = self.begin_case(index, count)?;
        self.branches(conditional, branch)
    }

    fn branches<R: AsMut<[Value]>>(
        &mut self,
        mut conditional: Conditional,
        mut branch: impl FnMut(&mut Self, usize) -> Result<R>,
    ) -> Result<R> {
        let mut build = || loop {
            let mut result = branch(self, conditional.ended)?;
            if self.end_branch(&mut conditional, result.as_mut())? {
                return Ok(result);
            }
        };
        build().inspect_err(|_| self.abandon(&mut conditional))
    }

    /// Starts the first branch of a [`Builder::cond`].
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn begin_cond(&mut self, predicate: Value) -> Result<Conditional> {
        let ty = self.visible(predicate)?;
        if ty.shape.rank() > 0 {
            return Err(refuse("cond", format_args!("the predicate must be a scalar, not {ty}")));
        }
        let selector = self.is_zero(predicate)?;
        self.begin("cond", selector, 2)
    }

    /// Starts the first branch of a [`Builder::case`].
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn begin_case(&mut self, index: Value, count: usize) -> Result<Conditional> {
        let ty = self.visible(index)?;
        if ty.dtype != DType::I32 || ty.shape.rank() > 0 {
            return Err(refuse("case", format_args!("the index must be a scalar i32, not {ty}")));
        }
        self.begin("case", index, count)
    }

    fn begin(&mut self, name: &'static str, selector: Value, count: usize) -> Result<Conditional> {
        const MOST: usize = 1 << 12;
        if !(1..=MOST).contains(&count) || self.depth(self.scope) >= Program::MAX_DEPTH {
            let error = Error::invalid("there must be 1 to {} branches, at most {} deep");
            return Err(error.numbers([MOST, Program::MAX_DEPTH]).named(name));
        }
        let first = self.scopes.len() + 1;
        let parent = core::mem::replace(&mut self.scope, first);
        (0..count).for_each(|index| self.scopes.push(Scope { parent, selector, index, count }));
        let before = [self.nodes.len(), self.effects.len()];
        let (parameters, trained) = (self.parameters.clone(), self.trained.clone());
        Ok(Conditional { name, first, ended: 0, results: Vec::new(), parameters, trained, before })
    }

    /// Ends a branch that returns `values`, and starts the next. After the last it says so, and puts
    /// the conditional's results in their place. If it fails, the conditional must be abandoned.
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn end_branch(
        &mut self,
        conditional: &mut Conditional,
        values: &mut [Value],
    ) -> Result<bool> {
        let Conditional { name, first, ended, ref mut results, .. } = *conditional;
        let earlier = results.len().checked_div(ended).unwrap_or(values.len());
        let mut agree = earlier == values.len();
        for (at, &value) in values.iter().enumerate() {
            results.push(value);
            agree &= self.visible(value)? == &self.node(results[at]).ty;
        }
        if !agree {
            let (expected, found) = (Types(self, &results[..earlier]), Types(self, values));
            return Err(refuse(
                name,
                format_args!(
                    "branch 0 returns {expected}, but branch {} returns {found}",
                    Number(ended)
                ),
            ));
        }
        let Scope { parent, count, .. } = *self.branch(first);
        (conditional.ended, self.scope) = (ended + 1, first + ended + 1);
        if ended + 1 < count {
            return Ok(false);
        }
        self.scope = parent;
        for (at, value) in values.iter_mut().enumerate() {
            let mut operands = Vec::new();
            (0..count).for_each(|index| operands.push(results[index * earlier + at]));
            *value = self.like(*value, Source::Merge, &operands)?;
            (0..count).for_each(|index| self.words.push((first + index) as u32));
        }
        Ok(true)
    }

    /// A refused conditional leaves no parameter behind, so that it can be tried again.
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn abandon(&mut self, conditional: &mut Conditional) {
        let Conditional { first, before: [nodes, effects], .. } = *conditional;
        core::mem::swap(&mut self.parameters, &mut conditional.parameters);
        core::mem::swap(&mut self.trained, &mut conditional.trained);
        // Its nodes keep their numbers, so that a value which escaped is refused and not confused.
        for node in self.nodes[nodes..].iter_mut().filter(|node| node.scope == 0) {
            (node.source, node.scope) = (Source::Input, first);
        }
        self.effects.truncate(effects);
        self.scope = self.branch(first).parent;
    }

    /// One branch by its scope, which is not 0.
    pub(super) fn branch(&self, scope: usize) -> &Scope {
        &self.scopes[scope - 1]
    }

    /// How many conditionals a scope is in.
    fn depth(&self, scope: usize) -> usize {
        if scope == 0 { 0 } else { 1 + self.depth(self.branch(scope).parent) }
    }

    /// The branch right inside `outer` that is `inner` or is around it, or else 0.
    pub(super) fn towards(&self, outer: usize, mut inner: usize) -> usize {
        while inner != 0 && self.branch(inner).parent != outer {
            inner = self.branch(inner).parent;
        }
        inner
    }

    pub(super) fn encloses(&self, outer: usize, inner: usize) -> bool {
        outer == inner || self.towards(outer, inner) != 0
    }

    /// Whether a merge has an operand for every branch of its conditional.
    pub(super) fn covers(&self, merge: Value) -> bool {
        self.branch(self.word(merge, 0)).count == self.operands(merge).len()
    }

    /// Whether the scopes are in different branches of one conditional, and so never both run.
    pub(super) fn exclusive(&self, mut a: usize, b: usize) -> bool {
        while a != 0 {
            let Scope { parent, index, count, .. } = *self.branch(a);
            let other = self.towards(parent, b);
            if other != a && other.wrapping_sub(a - index) < count {
                return true;
            }
            a = parent;
        }
        false
    }
}
