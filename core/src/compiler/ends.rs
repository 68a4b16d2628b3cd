//! Finds the dense layers at the two ends of a prediction, in which a feature or an output is one
//! row or column. Moving those is the same as moving the features or the outputs.

use alloc::{vec, vec::Vec};

use super::{
    Parameter, Parameters,
    graph::{Graph, Kind, Value},
    lift::lift,
};
use crate::{ops::Op, program::Program, tensor::TensorType};

/// A parameter, and one of its axes.
pub(crate) type Axis<'a> = (&'a Parameter, usize);

/// Either is `None` if that end of the model is anything but dense layers.
#[derive(Default)]
pub(crate) struct Ends<'a> {
    /// The axes that run over the features.
    pub(crate) features: Option<Vec<Axis<'a>>>,
    /// Those that run over the outputs.
    pub(crate) outputs: Option<Vec<Axis<'a>>>,
}

pub(crate) fn ends<'a>(prediction: &Program<'_>, parameters: &'a Parameters) -> Ends<'a> {
    let Some(function) = lift(prediction) else { return Ends::default() };
    let search = Search { graph: &function.graph, parameters };
    let (&[_, input], Some(output), &[value]) =
        (&function.arguments[..], prediction.outputs().next(), &function.flat[..])
    else {
        return Ends::default();
    };
    Ends { features: search.first_layers(input), outputs: search.last_layer(value, output) }
}

struct Search<'g, 'a> {
    graph: &'g Graph,
    parameters: &'a Parameters,
}

impl<'a> Search<'_, 'a> {
    fn first_layers(&self, input: TensorType) -> Option<Vec<Axis<'a>>> {
        let graph = self.graph;
        let is_input = |value: Value| matches!(graph[value].kind, Kind::Argument { index: 1, .. });
        let layer = |value: Value| {
            let (matrix, axis) = self.matrix(value)?;
            let rows = graph[value].operands[0];
            (is_input(rows) && graph[rows].ty == input).then_some((matrix, axis))
        };
        graph.values().filter(|&value| graph.reads(value).any(is_input)).map(layer).collect()
    }

    fn last_layer(&self, value: Value, output: TensorType) -> Option<Vec<Axis<'a>>> {
        let (graph, mut product, mut axes) = (self.graph, value, vec![]);
        if let (Some(Op::Add(_)), &[a, b]) = (graph[value].op(), &graph[value].operands[..]) {
            let bias = self.parameter(b).filter(|it| it.shape.rank() == 1)?;
            let is_a_row = graph[b].ty.shape.before_last(0) == bias.range.len();
            (is_a_row && bias.range.len() == output.shape.before_last(0)).then_some(())?;
            axes.push((bias, 0));
            product = graph.owner(a);
        }
        let (matrix, axis) = self.matrix(product).filter(|_| graph[product].ty == output)?;
        axes.push((matrix, 1 - axis));
        Some(axes)
    }

    /// The matrix by which `product` multiplies some rows, with the axis of its inputs.
    fn matrix(&self, product: Value) -> Option<Axis<'a>> {
        let node = &self.graph[product];
        let Some(Op::MatMul(op)) = node.op() else { return None };
        let matrix = self.parameter(node.operands[1])?;
        let is_dense = !op.transposed[0]
            && matrix.shape.rank() == 2
            && matrix.shape == self.graph[node.operands[1]].ty.shape;
        is_dense.then_some((matrix, op.transposed[1].into()))
    }

    /// The parameter that `value` is the whole of, unless something else reads it too.
    fn parameter(&self, value: Value) -> Option<&'a Parameter> {
        let start = |value: Value| match self.graph[value].kind {
            Kind::Argument { index: 0, offset } => Some(offset as usize),
            _ => None,
        };
        let (first, len) = (start(value)?, self.graph[value].ty.shape.elements()?);
        let parameter = self.parameters.iter().find(|it| it.range == (first..first + len))?;
        let reads = self.graph.values().filter_map(start).filter(|it| parameter.range.contains(it));
        (reads.count() == 1).then_some(parameter)
    }
}
