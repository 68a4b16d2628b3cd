//! Tests on small models that are written out here. `tests/onnx` compares with other runtimes.

mod batches;
mod files;
mod gradients;
mod tuning;

use tallygrad_core::{
    Result, View, ViewMut,
    launch::{Executable, Frame},
    program::{Interpreter, Program},
    train::Examples,
};

use crate::{
    Dim, Element, Imported, Onnx, Options, Port, Task,
    array::count,
    proto::{Attribute, Graph, Model, Node, Opset, Tensor},
};

/// Numbers from -1 to 1 that depend on the name.
fn noise(name: &str, len: usize) -> Vec<f32> {
    let mut random =
        fastrand::Rng::with_seed(name.bytes().fold(0, |all, it| all * 31 % 99_991 + u64::from(it)));
    (0..len).map(|_| 2.0 * random.f32() - 1.0).collect()
}

/// A graph with a statement for each line or semicolon. Its output is the last node's.
///
/// ```text
/// in x N 4            an input, with its dimensions
/// w 4 3               noise; `v+ 4` is above zero
/// s i -1 3            integers, `f` floats, `i0` and `f0` a scalar
/// y = Gemm x w alpha=0.5 transB=0 pads=1,1 mode=edge
/// ```
fn graph(text: &str) -> Graph {
    let mut graph = Graph::default();
    for line in text.split(['\n', ';']).filter(|it| !it.trim().is_empty()) {
        let numbers =
            |words: &[&str]| Vec::from_iter(words.iter().map(|it| it.parse::<f32>().unwrap()));
        match &Vec::from_iter(line.split_whitespace())[..] {
            ["in", name, dims @ ..] => {
                let dim = |it: &&str| it.parse().map_or(Dim::Named((*it).into()), Dim::Fixed);
                let dims = Some(dims.iter().map(dim).collect());
                graph.input.push(Port::new(name, Element::F32, dims).declaration());
            }
            [output, "=", op, rest @ ..] => {
                let inputs =
                    rest.iter().filter(|it| !it.contains('=')).map(|it| it.trim_matches('_'));
                let attributes = rest.iter().filter_map(|it| it.split_once('=')).map(attribute);
                graph.node.push(Node::new(
                    op,
                    &Vec::from_iter(inputs),
                    output,
                    attributes.collect(),
                ));
            }
            [name, kind @ ("i" | "f" | "i0" | "f0"), values @ ..] => {
                let element = if kind.starts_with('i') { Element::I64 } else { Element::F32 };
                let dims = if kind.ends_with('0') { vec![] } else { vec![values.len()] };
                graph.initializer.push(Tensor::new(name, element, &dims, &numbers(values)));
            }
            [name, dims @ ..] => {
                let dims = Vec::from_iter(numbers(dims).into_iter().map(|it| it as usize));
                let shift = if name.ends_with('+') { 1.5 } else { 0.0 };
                let values = Vec::from_iter(noise(name, count(&dims)).iter().map(|it| it + shift));
                graph.initializer.push(Tensor::new(name, Element::F32, &dims, &values));
            }
            [] => {}
        }
    }
    let name = graph.node.last().unwrap().first_output().to_owned();
    graph.output.push(Port::new(&name, Element::F32, None).declaration());
    graph
}

fn attribute((name, value): (&str, &str)) -> Attribute {
    let plain = Attribute { name: name.into(), ..Default::default() };
    if value.contains(',') && !value.contains("->") {
        Attribute::ints(name, value.split_terminator(',').map(|it| it.parse().unwrap()))
    } else if let Ok(value) = value.parse() {
        Attribute::int(name, value)
    } else if let Ok(value) = value.parse() {
        Attribute { f: Some(value), kind: Attribute::FLOAT, ..plain }
    } else {
        Attribute { s: Some(value.to_owned().into()), kind: Attribute::STRING, ..plain }
    }
}

fn subgraph(name: &str, text: &str) -> Attribute {
    let g = Some(Box::new(graph(text)));
    Attribute { name: name.into(), g, kind: Attribute::GRAPH, ..Default::default() }
}

fn model(text: &str) -> Onnx {
    let opset_import = vec![Opset { domain: String::new(), version: 23 }];
    Onnx::of(Model { ir_version: 10, graph: Some(graph(text)), opset_import, ..Default::default() })
        .unwrap()
}

fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

fn regression(onnx: &Onnx) -> Result<Imported> {
    onnx.import(&options(|it| it.task = Some(Task::Regression)))
}

/// The first output for some flat `rows`.
fn predict(onnx: &Onnx, rows: &[f32]) -> Result<Vec<f32>> {
    let (predictor, mut all) = (onnx.predictor(&Options::default())?, Vec::new());
    let width = predictor.inputs.iter().map(|it| count(&it.shape)).sum::<usize>();
    let examples = Examples::floats(width, rows, vec![0; rows.len() / width])?;
    predictor.predict(&examples, |outputs| {
        all.extend(outputs);
        Ok(())
    })?;
    Ok(all)
}

/// Every output of a program, for the words of its `arguments`.
fn run(program: &Program<'static>, rows: usize, arguments: &[&[f32]]) -> Result<Vec<Vec<f32>>> {
    let views =
        program.arguments().zip(arguments).map(|(ty, it)| View::from_words(ty.with_rows(rows), it));
    let types = Vec::from_iter(program.outputs().map(|ty| ty.with_rows(rows)));
    let mut outputs =
        Vec::from_iter(types.iter().map(|ty| vec![0.0; ty.shape.elements().unwrap()]));
    let room = types.iter().zip(&mut outputs).map(|(&ty, it)| ViewMut::from_words(ty, it));
    let (views, mut room) = (views.collect::<Result<Vec<_>>>()?, room.collect::<Result<Vec<_>>>()?);
    let arena = &mut vec![0.0; program.arena_len(rows)?];
    Interpreter::new(program.clone()).run(&mut Frame::new(&views, &mut room, arena))?;
    Ok(outputs)
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    let is_close = found.len() == expected.len()
        && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(is_close, "{found:?} is not {expected:?}");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}
