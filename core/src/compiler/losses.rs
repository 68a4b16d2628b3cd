//! Finds one of the usual losses in a model's graph, so that a file need not say which it has.
//!
//! Every file with a graph then has its objective, and that cannot disagree with the loss.

use alloc::vec;

use super::{ModelGraph, Value, graph::Graph};
use crate::{ops::Op, train::Objective};

pub(crate) struct UsualLoss {
    pub(crate) objective: Objective,
    /// The model's output as training sees it.
    pub(crate) scores: Value,
    pub(crate) labels: Value,
    /// Whether the model minimises its mean and nothing else.
    pub(crate) is_whole: bool,
}

impl ModelGraph {
    /// The first usual loss between the model's one target and what it predicts.
    pub(crate) fn usual_loss(&self) -> Option<UsualLoss> {
        let (graph, &[labels]) = (&self.builder.graph, &self.targets[..]) else { return None };
        let found = |term| Some((term, compared(graph, term, labels)?));
        let (term, (objective, scores)) = graph.values().find_map(found)?;
        let (own, predicted) = (graph.owner(scores), graph.owner(self.prediction));
        // A prediction that is made from the scores, such as their softmax, is another thing.
        let is_predicted = own == predicted || !follows(graph, predicted, own);
        let is_whole = mean_of(graph, self.loss) == Some(term);
        (is_predicted && graph[scores].ty == graph[self.prediction].ty).then_some(UsualLoss {
            objective,
            scores,
            labels,
            is_whole,
        })
    }
}

fn applied(graph: &Graph, value: Value) -> Option<(Op, &[Value])> {
    Some((graph[value].op()?, &graph[value].operands))
}

/// The scores that `term` compares with the `labels`, and how.
fn compared(graph: &Graph, term: Value, labels: Value) -> Option<(Objective, Value)> {
    let (op, &[a, b]) = applied(graph, term)? else { return None };
    match (op, applied(graph, a), applied(graph, b)) {
        (Op::CrossEntropy(_), ..) if b == labels => Some((Objective::Classification, a)),
        (Op::Mul(_), Some((Op::Sub(_), &[x, y])), _) if a == b && y == labels => {
            Some((Objective::Regression, x))
        }
        (Op::Sub(_), Some((Op::Softplus(_), &[x])), Some((Op::Mul(_), both)))
            if both == [x, labels] =>
        {
            Some((Objective::MultiLabel, x))
        }
        _ => None,
    }
}

fn mean_of(graph: &Graph, mean: Value) -> Option<Value> {
    let (Op::Div(_), &[sum, count]) = applied(graph, mean)? else { return None };
    match (applied(graph, graph.owner(sum))?, applied(graph, count)?) {
        ((Op::ReduceSum(_), &[terms]), (Op::Rows(_), _)) => Some(terms),
        _ => None,
    }
}

/// Whether `later` is computed from `earlier`.
fn follows(graph: &Graph, later: Value, earlier: Value) -> bool {
    let mut reached = vec![false; graph.nodes.len()];
    for value in graph.values() {
        reached[value.0] = value == earlier || graph.reads(value).any(|read| reached[read.0]);
    }
    reached[later.0]
}
