//! Finds how a prediction reads each parameter, which says how its elements are laid out.

use alloc::{vec, vec::Vec};

use super::{
    Parameters,
    graph::{Graph, Kind, Node},
    lift::lift,
};
use crate::{ops::Op, program::Program, shape::Shape};

/// How a parameter is read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Use {
    pub(crate) form: Form,
    /// The order of the features that it meets.
    pub(crate) order: Order,
    /// Whether it meets the model's inputs before any other parameter has.
    pub(crate) is_first: bool,
}

/// What a parameter's axes are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Form {
    /// A matrix of inputs by outputs.
    InputsByOutputs,
    /// A matrix of outputs by inputs.
    OutputsByInputs,
    /// A convolution's height, width, inputs and outputs.
    Filter,
    /// Anything else, such as a bias or a table.
    #[default]
    Other,
}

/// Whether the order of a tensor's features comes from convolutions having their channels last.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Order {
    /// It does not.
    #[default]
    Plain,
    /// The last axis is so many channels, or a group of them.
    Channels(usize),
    /// The last axis is every pixel's channels, of which there are so many.
    Flattened(usize),
    /// It was flattened, and then cut or joined.
    Tangled,
}

/// What is known of a value.
#[derive(Clone, Copy, Default)]
struct Trace {
    /// The position of the parameter that it is.
    parameter: Option<usize>,
    order: Order,
    has_inputs: bool,
    /// Whether a parameter has met the inputs on the way to it.
    is_learned: bool,
}

/// One for each of the `parameters`. It reads the program, since not every model has its graph.
pub(crate) fn uses(prediction: &Program<'_>, parameters: &Parameters) -> Vec<Use> {
    let mut uses = vec![Use::default(); parameters.iter().len()];
    let graph = lift(prediction).map(|function| function.graph).unwrap_or_default();
    let mut traces = Vec::<Trace>::new();
    for node in &graph.nodes {
        if let Kind::Argument { index, offset } = node.kind {
            let is_it = |it: &super::Parameter| index == 0 && it.range.start == offset as usize;
            let parameter = parameters.iter().position(is_it);
            traces.push(Trace { parameter, has_inputs: index > 0, ..Trace::default() });
            continue;
        }
        let operands = Vec::from_iter(node.operands.iter().map(|value| traces[value.0]));
        let data = operands.iter().filter(|it| it.has_inputs);
        let (has_inputs, is_learned) =
            (data.clone().count() > 0, data.clone().any(|it| it.is_learned));
        let flattened =
            data.map(|it| it.order).find(|it| !matches!(it, Order::Plain | Order::Channels(_)));
        let mut own = operands.iter().enumerate().filter_map(|(at, it)| Some((at, it.parameter?)));
        if !has_inputs {
            // It is made of a parameter, as a transposed or widened one is.
            let parameter = own.next().map(|(_, parameter)| parameter);
            traces.push(Trace { parameter, ..Trace::default() });
            continue;
        }
        for (at, position) in own.clone() {
            let (read, found) = (&graph[node.operands[at]], &mut uses[position]);
            let is_whole = matches!(read.kind, Kind::Argument { .. })
                && parameters.iter().nth(position).is_some_and(|it| it.shape == read.ty.shape);
            if is_whole && found.form == Form::Other {
                found.form = form(node, at, &read.ty.shape);
            }
            found.order = flattened.unwrap_or(found.order);
            found.is_first |= !is_learned;
        }
        let (order, is_learned) =
            (order(&graph, node, &operands), is_learned || own.next().is_some());
        traces.push(Trace { parameter: None, order, has_inputs, is_learned });
    }
    uses
}

fn is_convolution(op: &Op) -> bool {
    op.name().contains("conv")
}

/// The form of a parameter that is operand `at` of `node`.
fn form(node: &Node, at: usize, shape: &Shape) -> Form {
    match node.op() {
        Some(Op::MatMul(product)) if at == 1 && product.transposed[1] => Form::OutputsByInputs,
        Some(Op::MatMul(_)) if at == 1 => Form::InputsByOutputs,
        Some(op) if is_convolution(&op) && shape.rank() == 4 => Form::Filter,
        _ => Form::Other,
    }
}

/// The order of what `node` makes of its `operands`.
fn order(graph: &Graph, node: &Node, operands: &[Trace]) -> Order {
    let ordered = node.operands.iter().zip(operands).find(|(_, it)| it.order != Order::Plain);
    let (new, to) = (&node.ty.shape, node.ty.shape.before_last(0));
    let (old, order) = match (node.op(), ordered) {
        (Some(op), _) if is_convolution(&op) => return Order::Channels(to),
        // A model that transposes its images has chosen their order itself.
        (Some(Op::MatMul(_) | Op::Transpose(_)), _) | (_, None) => return Order::Plain,
        (_, Some((&value, trace))) => (&graph[value].ty.shape, trace.order),
    };
    let (from, is_reshape) = (old.before_last(0), matches!(node.kind, Kind::Alias));
    match (order, is_reshape) {
        _ if from == to => order,
        (Order::Channels(all) | Order::Flattened(all), true) if to == all => Order::Channels(all),
        (Order::Channels(_), true) if from == 1 => Order::Plain,
        (Order::Channels(all), true) if to.is_multiple_of(all) => Order::Flattened(all),
        (Order::Channels(all), true) if all.is_multiple_of(to) => order,
        // The channels were reduced away, or else cut or joined.
        (Order::Channels(_), false) if new.rank() < old.rank() => Order::Plain,
        (Order::Channels(all), false) if from == all && to > 1 => Order::Channels(to),
        (Order::Channels(_), false) => order,
        _ => Order::Tangled,
    }
}
