//! Gives every tensor its place: in an argument, in an output, or in an arena that those which are
//! not alive together share.
//!
//! An arena's length is `fixed + rows * per_row`, and is not planned for one largest row count. So
//! one program serves every batch size and replica count, on hosts that cannot plan.
//!
//! Branches that never both run may overlap. The builder refuses to read another branch's value, so a
//! shared slot needs no tag at run time.

use alloc::{vec, vec::Vec};

use super::{
    Function,
    branches::Scope,
    graph::{Kind, Value},
};
use crate::{
    error::{Error, Result},
    program::{
        format::Place,
        pack::{Buffer, pack},
    },
    shape::Shape,
};

pub(super) struct Plan {
    /// One for each node.
    pub(super) uses: Vec<Use>,
    /// The results that could not be computed straight into their outputs.
    pub(super) copies: Vec<(Value, Place)>,
    pub(super) fixed_len: usize,
    pub(super) len_per_row: usize,
}

/// How a node's elements are used. An alias has none of its own.
#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    pub(super) place: Option<Place>,
    /// Whether it is saved for a gradient in a slot that its branch does not share.
    pub(super) is_unshared: bool,
    /// The last node that reads it.
    last_read: Option<usize>,
    /// How many of the function's results it is.
    results: usize,
}

pub(super) fn plan(function: &Function) -> Result<Plan> {
    let (graph, results) = (&function.graph, results(function));
    let mut uses = vec![Use::default(); graph.nodes.len()];
    results.iter().for_each(|&(value, _)| uses[graph.owner(value).0].results += 1);
    for reader in graph.owners() {
        for owner in graph.reads(reader).map(|value| graph.owner(value)) {
            uses[owner.0].last_read = Some(reader.0);
            uses[owner.0].is_unshared |=
                owner.0 < graph[reader].unshared_before && graph[owner].scope != Scope::OUTSIDE;
        }
    }
    for (node, used) in graph.nodes.iter().zip(&mut uses) {
        match node.kind {
            Kind::Argument { index, offset } => {
                used.place = Some(Place::Argument { index, offset })
            }
            Kind::Input => {
                return Err(Error::invalid("the outputs need an input that is not among `inputs`"));
            }
            _ => {}
        }
    }

    let mut plan = Plan { uses, copies: Vec::new(), fixed_len: 0, len_per_row: 0 };
    for (value, place) in results {
        // No instruction reads an output, and only an operation's first result can be in one.
        let (owner, used) = (graph.owner(value), &mut plan.uses[graph.owner(value).0]);
        let is_first = graph.results(owner).next() == Some(owner);
        if used.last_read.is_none() && used.results == 1 && used.place.is_none() && is_first {
            used.place = Some(place);
        } else {
            used.last_read = Some(usize::MAX);
            plan.copies.push((value, place));
        }
    }
    plan.fixed_len = plan.share(function, true, Place::Fixed)?;
    plan.len_per_row = plan.share(function, false, Place::PerRow)?;
    if plan.len_per_row > 0 {
        // That part starts on a cache line, since vectors that straddle two load at half speed.
        plan.fixed_len = plan.fixed_len.next_multiple_of(16);
    }
    Ok(plan)
}

/// Each of a function's results, and where it must end up.
fn results(Function { graph, flat, outputs, trainables, .. }: &Function) -> Vec<(Value, Place)> {
    let (mut results, mut offset) = (Vec::new(), 0_u32);
    for &value in flat {
        results.push((value, Place::Output { index: 0, offset }));
        offset = offset.saturating_add(graph[value].ty.shape.per_row() as u32);
    }
    let places =
        (u32::from(!trainables.is_empty())..).map(|index| Place::Output { index, offset: 0 });
    results.extend(outputs.iter().copied().zip(places));
    results
}

impl Plan {
    /// Plans the part of the arena whose tensors are of a fixed size, or else the part that grows
    /// with the rows, and gives its length.
    fn share(
        &mut self,
        function: &Function,
        fixed: bool,
        place: fn(u32) -> Place,
    ) -> Result<usize> {
        let (graph, mut values, mut buffers) = (&function.graph, Vec::new(), Vec::new());
        for value in graph.owners() {
            let (node, used) = (&graph[value], self.uses[value.0]);
            if used.place.is_none() && node.ty.shape.is_known() == fixed {
                let first = graph.results(value).min().unwrap_or(value).0;
                let last = used.last_read.unwrap_or(0).clamp(value.0, graph.nodes.len());
                // A slot of its own is written whichever branch runs.
                let scope = if used.is_unshared { Scope::OUTSIDE } else { node.scope }.0;
                values.push(value);
                buffers.push(Buffer { len: node.ty.shape.per_row(), first, last, scope });
            }
        }
        let (offsets, mut len) =
            (pack(&buffers, |a, b| graph.branches.exclusive(Scope(a), Scope(b))), 0);
        for (index, offset) in offsets.into_iter().enumerate() {
            self.uses[values[index].0].place = Some(place(offset as u32));
            len = offset.saturating_add(buffers[index].len).max(len);
        }
        if len > Shape::MAX_ELEMENTS {
            return Err(Error::exhausted("the program needs an arena of over 2^31 - 1 elements"));
        }
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sharing_the_arena_changes_no_bit() {
        // An output is alive to the end, so with every node as one, no two share a place.
        crate::compiler::testing::compare_at_random(|function| {
            let graph = &function.graph;
            function.outputs.extend(graph.values().filter(|&it| graph[it].scope == Scope::OUTSIDE));
        });
    }
}
