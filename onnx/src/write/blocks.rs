//! Chooses the graph that each node is written in. A program marks operations of one flat list with
//! their branches, but ONNX has a graph for each branch, inside an `If`.

use std::{collections::BTreeMap, iter::successors, ops::Range};

use tallygrad_core::{
    DType, Result, Shape,
    program::lifted::{Branch, Step},
};

use super::{
    Writer,
    draft::{Layout, port},
    simplify::operands_of,
};
use crate::{
    message::invalid,
    proto::{self, Attribute},
};

/// Readers of protocol buffers stop at 100 levels, of which each `If` takes three.
const MAX_DEPTH: usize = 30;

/// How a node is written in the graph at hand.
#[derive(Clone, Copy, PartialEq)]
enum Plan {
    /// All of its steps that can run here do.
    Steps,
    /// As a result of the conditional that has this first branch.
    Result(usize),
}

impl<'a> Writer<'a> {
    /// Writes what the `wanted` nodes need.
    pub(super) fn block(&mut self, wanted: &[usize]) -> Result<Vec<String>> {
        self.block_in(&[], wanted)
    }

    /// The same, in a graph that runs only if the branches that are `taken` do.
    fn block_in(&mut self, taken: &[usize], wanted: &[usize]) -> Result<Vec<String>> {
        let plans = self.plan(taken, wanted);
        // The results of one conditional follow one another.
        for run in plans.chunk_by(|a, b| a.1 == b.1 && a.1 != Plan::Steps) {
            let nodes = Vec::from_iter(run.iter().map(|&(node, _)| node));
            if let Plan::Result(first) = run[0].1 {
                let names = self.conditional(taken, first, &nodes)?;
                for (node, name) in nodes.into_iter().zip(names) {
                    self.draft.learn(node, Layout::Plain, name);
                }
            } else {
                let (layout, name) = self.steps(nodes[0], &self.possible(taken, nodes[0]))?;
                self.draft.learn(nodes[0], layout, name);
            }
        }
        Ok(wanted.iter().map(|&node| self.plain(node)).collect())
    }

    /// The nodes to write, in order. Those that are left out are for the graphs inside.
    fn plan(&self, taken: &[usize], wanted: &[usize]) -> Vec<(usize, Plan)> {
        // Each node that is needed, and whether this graph itself reads it.
        let mut needed = BTreeMap::from_iter(wanted.iter().map(|&node| (node, true)));
        let (mut plans, branches) = (Vec::new(), &self.lifted.branches);
        while let Some((node, is_read)) = needed.pop_last() {
            let is_known = |layout| self.draft.known(node, layout).is_some();
            let is_written = is_known(Layout::Plain) || is_known(Layout::ChannelsFirst);
            if is_written || self.place(node).is_some() {
                continue;
            }
            // Like an argument, a view is written where it is read.
            if let Some(&[source]) = operands_of(&self.lifted.nodes[node], "reshape") {
                *needed.entry(source).or_default() |= is_read;
                continue;
            }
            let steps = self.possible(taken, node);
            let open = |step: &Step| self.around(step).filter(|it| !taken.contains(it)).last();
            let is_merge = |step: &&Step| {
                open(step).is_none() || (step.name == "copy" && open(step) == step.branch)
            };
            let plan = match steps.iter().find_map(|step| open(step)) {
                None => Some(Plan::Steps),
                Some(branch) if is_read || steps.iter().all(is_merge) => {
                    needed.insert(self.selector(branch).0, true);
                    Some(Plan::Result(branch - branches[branch].index))
                }
                Some(_) => None,
            };
            for step in steps {
                for branch in self.around(step).filter(|it| !taken.contains(it)) {
                    needed.entry(self.selector(branch).0).or_default();
                }
                for &operand in &step.operands {
                    *needed.entry(operand).or_default() |= plan == Some(Plan::Steps);
                }
            }
            plans.extend(plan.map(|plan| (node, plan)));
        }
        plans.reverse();
        plans
    }

    /// A step's branch and those around it, from the inside out.
    fn around(&self, step: &Step) -> impl Iterator<Item = usize> + use<'a> {
        let branches = &self.lifted.branches;
        successors(step.branch, |&branch| branches[branch].parent)
    }

    /// A node's steps, but for those in another case than one that is `taken`.
    fn possible(&self, taken: &[usize], node: usize) -> Vec<&'a Step> {
        let first = |branch: usize| branch - self.lifted.branches[branch].index;
        let is_passed = |branch| taken.iter().any(|&it| it != branch && first(it) == first(branch));
        let steps = self.lifted.nodes[node].steps.iter();
        steps.filter(|step| !self.around(step).any(is_passed)).collect()
    }

    /// The node that a branch's conditional reads, and whether that is true for its first case.
    fn selector(&self, branch: usize) -> (usize, bool) {
        let (nodes, Branch { selector, .. }) = (&self.lifted.nodes, self.lifted.branches[branch]);
        let is_boolean = |node: usize| nodes[node].ty.dtype == DType::Bool;
        match operands_of(&nodes[selector], "not") {
            Some(&[predicate]) if is_boolean(selector) && is_boolean(predicate) => {
                (predicate, true)
            }
            _ => (selector, false),
        }
    }

    fn conditional(
        &mut self,
        taken: &[usize],
        first: usize,
        nodes: &[usize],
    ) -> Result<Vec<String>> {
        let ((selector, is_first), count) =
            (self.selector(first), self.lifted.branches[first].count);
        let name = self.plain(selector);
        let name = self.draft.reshape(&name, self.shape(selector), Shape::SCALAR);
        let choice = Choice { taken, first, nodes };
        match self.lifted.nodes[selector].ty.dtype {
            _ if count == 1 => self.cases(&choice, None, 0..1),
            DType::Bool if is_first => self.fork(&choice, None, &name, [0..1, 1..2]),
            DType::Bool => self.fork(&choice, None, &name, [1..2, 0..1]),
            DType::I32 => {
                // A negative index runs the last case, as one that is too large does.
                let [zero, last] =
                    [0, count as u32 - 1].map(|it| self.draft.scalar(DType::I32, it));
                let is_negative = self.draft.add("Less", &[&name, &zero]);
                let index = self.draft.add("Where", &[is_negative, last, name]);
                self.cases(&choice, Some(&index), 0..count)
            }
            _ => Err(invalid("a conditional's selector is neither an integer nor a boolean")),
        }
    }

    /// The results of whichever of some `cases` the `index` names, found by halving them.
    fn cases(
        &mut self,
        choice: &Choice<'_>,
        index: Option<&str>,
        cases: Range<usize>,
    ) -> Result<Vec<String>> {
        let Some(index) = index.filter(|_| cases.len() > 1) else {
            let taken = [choice.taken, &[choice.first + cases.start]].concat();
            return self.block_in(&taken, choice.nodes);
        };
        let middle = cases.start + cases.len() / 2;
        let limit = self.draft.scalar(DType::I32, middle as u32);
        let is_low = self.draft.add("Less", &[index, &limit]);
        self.fork(choice, Some(index), &is_low, [cases.start..middle, middle..cases.end])
    }

    /// An `If` between two ranges of cases.
    fn fork(
        &mut self,
        choice: &Choice<'_>,
        index: Option<&str>,
        predicate: &str,
        sides: [Range<usize>; 2],
    ) -> Result<Vec<String>> {
        if self.draft.depth() == MAX_DEPTH {
            return Err(invalid(format!("the model needs more than {MAX_DEPTH} nested `If`s")));
        }
        let mut attributes = Vec::new();
        for (side, cases) in ["then_branch", "else_branch"].into_iter().zip(sides) {
            self.draft.begin();
            let results = self.cases(choice, index, cases)?;
            let names = Vec::from_iter(results.iter().map(|_| self.draft.names.fresh("result")));
            let types = choice.nodes.iter().map(|&node| &self.lifted.nodes[node].ty);
            let graph = proto::Graph {
                node: self.draft.finish(&results, &names),
                name: self.draft.names.fresh(side),
                output: names.iter().zip(types).map(|(name, ty)| port(name, ty)).collect(),
                ..Default::default()
            };
            let (name, g, kind) = (side.into(), Some(Box::new(graph)), Attribute::GRAPH);
            attributes.push(Attribute { name, g, kind, ..Default::default() });
        }
        Ok(self.draft.add_many("If", &[predicate], attributes, choice.nodes.len()))
    }
}

/// A conditional that is being written.
struct Choice<'c> {
    /// The branches that it is in.
    taken: &'c [usize],
    /// Its first branch.
    first: usize,
    /// Its results.
    nodes: &'c [usize],
}
