//! The tree of conditionals. A graph stays one list, in which each node is marked with its scope.
//!
//! With no subgraphs, a gradient is just more nodes in the same branches. It reads their values
//! directly, leaves the forward program as it was, and can be differentiated again.

use alloc::vec::Vec;
use core::ops::Index;

use super::Value;

/// Where a node exists: outside all conditionals, or in one branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Scope(pub(super) usize);

impl Scope {
    pub(super) const OUTSIDE: Self = Self(0);
}

/// One branch of a conditional. Its siblings have the scopes next to its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Branch {
    pub(super) parent: Scope,
    pub(super) selector: Value,
    pub(super) index: usize,
    pub(super) count: usize,
}

impl Branch {
    /// The most that one conditional can have.
    pub(super) const MAX_COUNT: usize = 1 << 12;
}

/// Every branch. That of scope `n` is element `n - 1`.
#[derive(Clone, Debug, Default)]
pub(super) struct Branches(pub(super) Vec<Branch>);

impl Index<Scope> for Branches {
    type Output = Branch;

    fn index(&self, scope: Scope) -> &Branch {
        &self.0[scope.0 - 1]
    }
}

impl Branches {
    /// Adds a conditional, and gives the scope of its first branch.
    pub(super) fn add(&mut self, parent: Scope, selector: Value, count: usize) -> Scope {
        let first = Scope(self.0.len() + 1);
        self.0.extend((0..count).map(|index| Branch { parent, selector, index, count }));
        first
    }

    /// The first branch of the conditional that `scope` is a branch of.
    pub(super) fn first(&self, scope: Scope) -> Scope {
        Scope(scope.0 - self[scope].index)
    }

    /// `scope` and the branches around it, from the inside out.
    pub(super) fn around(&self, scope: Scope) -> impl Iterator<Item = Scope> + '_ {
        let inside = |scope: Scope| Some(scope).filter(|&scope| scope != Scope::OUTSIDE);
        core::iter::successors(inside(scope), move |&scope| inside(self[scope].parent))
    }

    /// The values that decide whether `scope` runs.
    pub(super) fn selectors(&self, scope: Scope) -> impl Iterator<Item = Value> + '_ {
        self.around(scope).map(|scope| self[scope].selector)
    }

    /// The branch right inside `outer` that is `inner` or is around it.
    pub(super) fn towards(&self, outer: Scope, inner: Scope) -> Option<Scope> {
        self.around(inner).find(|&scope| self[scope].parent == outer)
    }

    pub(super) fn encloses(&self, outer: Scope, inner: Scope) -> bool {
        outer == inner || self.towards(outer, inner).is_some()
    }

    /// Whether the scopes are in different branches of one conditional, and so never both run.
    pub(super) fn exclusive(&self, a: Scope, b: Scope) -> bool {
        self.around(a).any(|a| {
            let other = self.towards(self[a].parent, b);
            other.is_some_and(|b| b != a && self.first(b) == self.first(a))
        })
    }
}
