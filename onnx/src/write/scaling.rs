//! Puts the scaling of the features, and that of a regression's labels, inside a graph.

use serde_json::Value;
use tallygrad_core::{Result, train::Scaling};

use super::{
    draft::{Draft, FLOAT, Names, floats, names_in},
    refused,
};
use crate::proto::{Attribute, Graph, Node, Tensor};

/// The codes of `f32`, `f16`, `f64` and `bf16`.
const FLOATS: [i32; 4] = [FLOAT, 10, 11, 16];

/// Makes a graph scale its inputs itself. `inputs` are the parts of a flat row in order, each with
/// its name and a row's shape. Fails if the scaling is for another width, or would change integers.
pub(crate) fn scale_input(
    graph: &mut Graph,
    scaling: &Scaling<'_>,
    inputs: &[(String, Vec<usize>)],
) -> Result<()> {
    let width: usize = inputs.iter().map(|(_, shape)| shape.iter().product::<usize>()).sum();
    let (mut names, mut start) = (Names::new(names_in(graph)), 0);
    let (mut nodes, mut tensors, mut renamed) = (Vec::new(), Vec::new(), Vec::new());
    for (input, shape) in inputs {
        let part = start..start + shape.iter().product::<usize>();
        start = part.end;
        let (dims, shifts, divisors) = match scaling {
            Scaling::Divide(divisor) => (&[][..], &[][..], std::slice::from_ref(divisor)),
            Scaling::PerFeature { shifts, divisors }
                if [shifts.len(), divisors.len()] == [width; 2] =>
            {
                (&shape[..], &shifts[part.clone()], &divisors[part])
            }
            _ => return Err(refused(format!("the scaling is not for rows of {width} features"))),
        };
        let declared = graph.input.iter().find(|it| it.name == *input);
        let element = declared.and_then(|it| Some(it.ty.as_ref()?.tensor.as_ref()?.elem_type));
        let mut last = input.clone();
        for (op, role, values, neutral) in
            [("Sub", "shift", shifts, 0.0), ("Div", "divisor", divisors, 1.0)]
        {
            if values.iter().all(|&value| value == neutral) {
                continue;
            }
            let Some(element) = element.filter(|element| FLOATS.contains(element)) else {
                return Err(refused(format!(
                    "the input {input} is not of floats, so it cannot be scaled"
                )));
            };
            let mut name = names.fresh(&format!("scaling.{input}.{role}"));
            tensors.push(floats(&name, dims.iter().copied(), values.iter().copied()));
            if element != FLOAT {
                let (cast, to) = (names.fresh("cast"), Attribute::int("to", element.into()));
                nodes.push(Node::new("Cast", &[&name], &cast, vec![to]));
                name = cast;
            }
            let stage = if op == "Sub" { "shifted" } else { "scaled" };
            let output = names.fresh(&format!("{input}_{stage}"));
            nodes.push(Node::new(op, &[&last, &name], &output, Vec::new()));
            last = output;
        }
        renamed.push((input, last));
    }
    renamed.iter().for_each(|(input, scaled)| redirect(graph, input, scaled));
    graph.node.splice(..0, nodes);
    graph.initializer.extend(tensors);
    Ok(())
}

/// Makes the nodes that read `from` read `to`.
fn redirect(graph: &mut Graph, from: &str, to: &str) {
    for node in &mut graph.node {
        node.input.iter_mut().filter(|name| *name == from).for_each(|name| to.clone_into(name));
        let graphs = node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_deref_mut());
        graphs.for_each(|graph| redirect(graph, from, to));
    }
}

/// A regression's `output` in the label's own units. Any other model's is left as it is.
pub(super) fn scale_output(
    draft: &mut Draft,
    initializers: &mut Vec<Tensor>,
    output: &str,
    schema: &str,
) -> Result<String> {
    let (mut schema, mut output) = (parse(schema)?, output.to_owned());
    let Some(target) = regression(&mut schema) else { return Ok(output) };
    for (op, role, neutral) in [("Mul", "divisor", 1.0), ("Add", "shift", 0.0)] {
        let value = target[role].as_f64().map(|value| value as f32).filter(|it| it.is_finite());
        let value = value.ok_or_else(|| refused(format!("the label's {role} is not an f32")))?;
        if value != neutral {
            let name = draft.names.fresh(&format!("scaling.y.{role}"));
            initializers.push(floats(&name, [], [value]));
            output = draft.add(op, &[output, name]);
        }
    }
    Ok(output)
}

/// The schema of a model that gives a regression's labels in their own units.
pub(crate) fn unscaled_schema(json: &str) -> Result<String> {
    let mut schema = parse(json)?;
    let Some(target) = regression(&mut schema) else { return Ok(json.to_owned()) };
    (target["shift"], target["divisor"]) = (0.0.into(), 1.0.into());
    // Or the order would depend on the features that `serde_json` was built with.
    schema.sort_all_objects();
    Ok(schema.to_string())
}

fn parse(schema: &str) -> Result<Value> {
    serde_json::from_str(schema)
        .map_err(|error| refused(format!("the model's schema is damaged ({error})")))
}

fn regression(schema: &mut Value) -> Option<&mut Value> {
    schema.get_mut("target").filter(|target| target["task"] == "regression")
}
