//! Puts the scaling of the features, and that of a regression's labels, inside a graph.

use serde_json::Value;
use tallygrad_core::{Result, train::Scaling};

use crate::{
    Element,
    message::invalid,
    names::Names,
    proto::{Attribute, Graph, Node, Tensor},
};

/// Makes a graph scale its inputs itself. `inputs` are the parts of a flat row in order, each with
/// its name and a row's shape. Fails if the scaling is for another width, or would change integers.
pub(crate) fn scale_input(
    graph: &mut Graph,
    scaling: &Scaling<'_>,
    inputs: &[(String, Vec<usize>)],
) -> Result<()> {
    let width: usize = inputs.iter().map(|(_, shape)| shape.iter().product::<usize>()).sum();
    let (mut names, mut start) = (Names::of(graph), 0);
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
            _ => return Err(invalid(format!("the scaling is not for rows of {width} features"))),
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
            let Some(element) = element.filter(|&it| Element::of(it).is_float()) else {
                return Err(invalid(format!(
                    "the input {input} is not of floats, so it cannot be scaled"
                )));
            };
            let name = names.fresh(&format!("scaling.{input}.{role}"));
            tensors.push(Tensor::new(&name, Element::F32, dims, values));
            let name = cast(name, element, &mut names, &mut nodes);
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
pub(crate) fn redirect(graph: &mut Graph, from: &str, to: &str) {
    for node in &mut graph.node {
        node.input.iter_mut().filter(|name| *name == from).for_each(|name| to.clone_into(name));
        let graphs = node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_deref_mut());
        graphs.for_each(|graph| redirect(graph, from, to));
    }
}

/// Gives a tensor that a node makes another name.
pub(crate) fn rename(graph: &mut Graph, from: &str, to: &str) {
    let made = graph.node.iter_mut().flat_map(|node| &mut node.output);
    made.filter(|name| *name == from).for_each(|name| to.clone_into(name));
    redirect(graph, from, to);
}

/// Makes a regression's first output be in the label's own units, and gives the schema that it then
/// has. Any other model is left as it is.
pub(crate) fn scale_output(graph: &mut Graph, schema: &str) -> Result<String> {
    let (schema, units) = relabelled(schema, [0.0, 1.0])?;
    let [shift, divisor] = units.unwrap_or([0.0, 1.0]).map(|it| it as f32);
    let mut names = Names::of(graph);
    let (output, ty) = (graph.output[0].name.clone(), graph.output[0].ty.as_ref());
    let element =
        ty.and_then(|it| Some(it.tensor.as_ref()?.elem_type)).unwrap_or(Element::F32.code());
    for (op, role, value, neutral) in
        [("Mul", "divisor", divisor, 1.0), ("Add", "shift", shift, 0.0)]
    {
        if value == neutral {
            continue;
        } else if !value.is_finite() {
            return Err(invalid(format!("the label's {role} is not an f32")));
        } else if !Element::of(element).is_float() || !graph.makers().contains_key(&*output) {
            return Err(invalid(format!(
                "the output {output} is not floats that a node makes, so it cannot be scaled"
            )));
        }
        let (name, before) = (names.fresh(&format!("scaling.y.{role}")), names.fresh("unscaled"));
        graph.initializer.push(Tensor::new(&name, Element::F32, &[], &[value]));
        rename(graph, &output, &before);
        let name = cast(name, element, &mut names, &mut graph.node);
        let node = Node::new(op, &[&before, &name], &output, Vec::new());
        // The node that made the output may still be named after it, and no two may share a name.
        graph.node.push(Node { name: format!("scaling.y.{op}"), ..node });
    }
    Ok(schema)
}

/// The tensor of f32 called `name`, as another `element`.
fn cast(name: String, element: i32, names: &mut Names, nodes: &mut Vec<Node>) -> String {
    if element == Element::F32.code() {
        return name;
    }
    let (cast, to) = (names.fresh("cast"), Attribute::int("to", element.into()));
    nodes.push(Node::new("Cast", &[&name], &cast, vec![to]));
    cast
}

/// A regression's schema with this shift and divisor for its label, and those that it had. Any other
/// is as it was.
pub(crate) fn relabelled(json: &str, units: [f64; 2]) -> Result<(String, Option<[f64; 2]>)> {
    let mut schema = parse(json)?;
    let Some(target) = regression(&mut schema) else { return Ok((json.to_owned(), None)) };
    let old = ["shift", "divisor"].map(|role| target[role].as_f64().unwrap_or(f64::NAN));
    [target["shift"], target["divisor"]] = units.map(Value::from);
    // Or the order would depend on the features that `serde_json` was built with.
    schema.sort_all_objects();
    Ok((schema.to_string(), Some(old)))
}

fn parse(schema: &str) -> Result<Value> {
    serde_json::from_str(schema)
        .map_err(|error| invalid(format!("the model's schema is damaged ({error})")))
}

fn regression(schema: &mut Value) -> Option<&mut Value> {
    schema.get_mut("target").filter(|target| target["task"] == "regression")
}
