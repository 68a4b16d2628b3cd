//! Takes the scaling that an export put inside a graph out of it again.

use tallygrad_core::{Result, train::Scaling};

use crate::{
    Onnx, Port,
    array::count,
    proto::{Graph, Node, Tensor},
    weights::is_scaling,
    write::{redirect, relabelled, rename},
};

impl Onnx {
    /// This model without the nodes by which [`Onnx::export`] scales the inputs and a regression's
    /// output. Its [`Onnx::about`] has them instead, as the scaling and the schema's label units. Any
    /// other model is as it was. [`Onnx::import`] does this itself, and an export undoes it.
    pub fn unscaled(&self) -> Result<Self> {
        let (mut onnx, mut about) = (self.clone(), self.about());
        if !self.has_record() {
            return Ok(onnx);
        } else if about.scaling.is_none() {
            about.scaling = lift_inputs(&mut onnx.graph, &self.inputs());
            about.is_inside = about.scaling.is_some();
        }
        if let Some(schema) = &mut about.schema
            && let Ok((_, Some([0.0, 1.0]))) = relabelled(schema, [0.0, 1.0])
            && let Some(units) = lift_output(&mut onnx.graph)
        {
            *schema = relabelled(schema, units)?.0;
        }
        if onnx.graph.node.len() < self.graph.node.len() {
            onnx.graph.prune();
            onnx.record(about)?;
        }
        Ok(onnx)
    }
}

/// The numbers that a node shifts or scales by, if it is an `op` that an export added.
fn operand<'g>(graph: &'g Graph, node: &Node, op: &str) -> Option<&'g Tensor> {
    let cast = graph.node.iter().find(|it| it.is(&["Cast"]) && it.first_output() == node.input(1));
    let name = cast.map_or(node.input(1), |cast| cast.input(0));
    let tensor = graph.initializer.iter().find(|it| it.name == name)?;
    let is_ours = node.is(&[op]) && is_scaling(name) && tensor.check().is_ok();
    let is_sound = |it: &f32| it.is_finite() && (*it != 0.0 || matches!(op, "Sub" | "Add"));
    (is_ours && tensor.values().iter().all(is_sound)).then_some(tensor)
}

/// The node that reads a tensor, if nothing else does.
fn only_reader<'g>(graph: &'g Graph, name: &str) -> Option<&'g Node> {
    let mut readers = graph.node.iter().filter(|node| node.reads().contains(&name));
    readers.next().filter(|_| readers.next().is_none())
}

fn lift_inputs(graph: &mut Graph, ports: &[Port]) -> Option<Scaling<'static>> {
    // For each input, its shifts and divisors, and what the rest of the graph reads.
    let (mut parts, mut made, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    if !graph.initializer.iter().any(|it| is_scaling(&it.name)) {
        return None;
    }
    for port in ports {
        let mut last = &*port.name;
        parts.push([("Sub", 0.0), ("Div", 1.0)].map(|(op, neutral)| {
            let node = only_reader(graph, last).filter(|node| node.input(0) == last);
            let node = node.filter(|node| graph.output_names().all(|it| it != node.first_output()));
            let Some((node, tensor)) = node.and_then(|it| Some((it, operand(graph, it, op)?)))
            else {
                return vec![neutral];
            };
            last = node.first_output();
            made.push(last.to_owned());
            tensor.values()
        }));
        ends.push(last.to_owned());
    }
    let scaling = joined(&parts, ports).filter(|_| !made.is_empty())?;
    graph.node.retain(|node| !made.iter().any(|it| it == node.first_output()));
    ends.iter().zip(ports).for_each(|(end, port)| redirect(graph, end, &port.name));
    Some(scaling)
}

/// The scaling of a flat row, from each input's shifts and divisors: one, or one for each element.
fn joined(parts: &[[Vec<f32>; 2]], ports: &[Port]) -> Option<Scaling<'static>> {
    const MOST: usize = 1 << 24;
    let divisor = *parts.first()?[1].first()?;
    if parts.iter().all(|[shifts, divisors]| *shifts == [0.0] && *divisors == [divisor]) {
        return Some(Scaling::Divide(divisor));
    }
    let mut all = [Vec::new(), Vec::new()];
    for (part, port) in parts.iter().zip(ports) {
        let declared = port.row(&[]).into_iter().collect::<Option<Vec<_>>>().map(|it| count(&it));
        let len = declared.or(part.iter().map(Vec::len).max().filter(|&len| len > 1))?;
        for (all, values) in all.iter_mut().zip(part) {
            if ![1, len].contains(&values.len()) || len > MOST - all.len() {
                return None;
            }
            all.extend(values.iter().cycle().take(len));
        }
    }
    let [shifts, divisors] = all.map(Into::into);
    Some(Scaling::PerFeature { shifts, divisors })
}

/// The label's shift and divisor.
fn lift_output(graph: &mut Graph) -> Option<[f64; 2]> {
    let (output, mut made) = (graph.output[0].name.clone(), Vec::new());
    let mut last = &*output;
    let units = [("Add", 0.0), ("Mul", 1.0)].map(|(op, neutral)| {
        let node = graph.node.iter().find(|node| node.first_output() == last);
        let step = node.and_then(|node| Some((node, operand(graph, node, op)?.values())));
        match step {
            Some((node, values)) if values.len() == 1 => {
                made.push(last.to_owned());
                last = node.input(0);
                f64::from(values[0])
            }
            _ => neutral,
        }
    });
    let last = last.to_owned();
    let is_made = graph.node.iter().any(|node| node.output.contains(&last));
    if made.is_empty() || !is_made || units[1] < 0.0 {
        return None;
    }
    graph.node.retain(|node| !made.iter().any(|it| it == node.first_output()));
    rename(graph, &last, &output);
    Some(units)
}
