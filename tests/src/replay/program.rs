//! Builds a case's program, and checks its outputs and gradients in both layouts of conditionals.

use std::collections::HashMap;

use serde_json::Value as Json;
use tallygrad::{
    Code, DType, Error, Simd, TensorType,
    program::{Builder, Optionals, Padding, Program, Value},
};

use super::{Failure, json};
use crate::tensors::{Tensor, run, run_with};

pub fn replay(case: &Json) -> Result<(), Failure> {
    let inputs =
        entries(&case["inputs"])?.map(|(_, input)| tensor(input)).collect::<Result<Vec<_>, _>>()?;
    let results = run(&compile(case, Optionals::On)?, &inputs)?;
    let expected = entries(&case["outputs"])?.chain(entries(&case["gradients"])?);
    for ((name, expected), found) in expected.zip(&results) {
        let expected = tensor(expected)?;
        let close = |(x, y): (f32, f32)| {
            x == y
                || x.is_nan() && y.is_nan()
                || x.is_finite() && (x - y).abs() <= 1e-5 + 1e-4 * x.abs()
        };
        if expected.ty != found.ty || !expected.values().into_iter().zip(found.values()).all(close)
        {
            return Err(format!(
                "{name}: expected {} {:?}, found {} {:?}",
                expected.ty,
                expected.values(),
                found.ty,
                found.values()
            )
            .into());
        }
    }
    // NaNs may differ in their bits, but nothing else may.
    let bits = |all: &[Tensor]| {
        Vec::from_iter(
            all.iter().flat_map(Tensor::values).map(|x| (!x.is_nan()).then_some(x.to_bits())),
        )
    };
    let off = compile(case, Optionals::Off)?;
    for (simd, budget) in Simd::available().zip([usize::MAX, 1, 50].into_iter().cycle()) {
        if bits(&run_with(&off, &inputs, budget, |frame| frame.simd = simd)?) != bits(&results) {
            return Err(format!(
                "the bits differ with optionals off, {simd:?} and a budget of {budget}"
            )
            .into());
        }
    }
    Ok(())
}

/// The program whose outputs are the case's outputs and then its gradients.
fn compile(case: &Json, optionals: Optionals) -> Result<Program<'static>, Failure> {
    let (graph, mut names, mut inputs) =
        (&mut Builder::new(optionals), Names::default(), Vec::new());
    for (name, input) in entries(&case["inputs"])? {
        inputs.push(graph.input(tensor(input)?.ty)?);
        names.0.extend(inputs.last().map(|&value| (name, value)));
    }
    names.define(graph, &case["ops"])?;
    let named = |field: &str| {
        entries(&case[field])?.map(|(name, _)| names.get(name)).collect::<Result<Vec<_>, _>>()
    };
    let (mut outputs, wanted) = (named("outputs")?, named("gradients")?);
    for (gradient, value) in
        graph.gradients(names.get(json::text(&case["loss"])?)?, &wanted)?.into_iter().zip(wanted)
    {
        outputs.push(gradient.map_or_else(
            || graph.fill(graph.ty(value)?.shape, 0.0),
            |gradient| Ok(gradient.value),
        )?);
    }
    Ok(graph.compile(&inputs, &outputs)?)
}

fn entries(object: &Json) -> Result<impl Iterator<Item = (&str, &Json)>, Failure> {
    let object = object.as_object().ok_or_else(|| format!("expected an object, found {object}"))?;
    Ok(object.iter().map(|(name, value)| (name.as_str(), value)))
}

fn tensor(value: &Json) -> Result<Tensor, Failure> {
    let (dtype, values) = match json::text(&value["dtype"])? {
        "f32" => (DType::F32, json::tensor(value)?.1),
        "i32" => (DType::I32, json::list(&value["data"], |x| Ok(json::integer(x)? as f32))?),
        "bool" => {
            (DType::Bool, json::list(&value["data"], |x| Ok(f32::from(x == true || x == 1)))?)
        }
        other => return Err(format!("unknown dtype {other}").into()),
    };
    Ok(Tensor::new(TensorType { dtype, shape: json::shape(&value["shape"])? }, values))
}

#[derive(Default)]
struct Names<'a>(HashMap<&'a str, Value>);

impl<'a> Names<'a> {
    fn get(&self, name: &str) -> Result<Value, Failure> {
        Ok(*self.0.get(name).ok_or_else(|| format!("{name} is not defined"))?)
    }

    fn define(&mut self, graph: &mut Builder, ops: &'a Json) -> Result<(), Failure> {
        for op in json::list(ops, Ok)? {
            let value = self.op(graph, op)?;
            self.0.insert(json::text(&op["id"])?, value);
        }
        Ok(())
    }

    fn block(&self, graph: &mut Builder, block: &'a Json) -> tallygrad::Result<Value> {
        let mut names = Names(self.0.clone());
        let result = names
            .define(graph, &block["ops"])
            .and_then(|()| names.get(json::text(&block["result"])?));
        result.map_err(|failure| Error::with_cause(Code::Failed, failure.to_string()))
    }

    fn op(&self, graph: &mut Builder, op: &'a Json) -> Result<Value, Failure> {
        let args = json::list(&op["args"], |name| self.get(json::text(name)?))?;
        let index = |value: &Json| Ok::<_, Failure>(usize::try_from(json::integer(value)?)?);
        let list = |field: &str| json::list(&op[field], index);
        let pair = |field: &str| {
            Ok::<_, Failure>(
                <[usize; 2]>::try_from(list(field)?)
                    .map_err(|_| format!("{field} is not a pair"))?,
            )
        };
        let flag = |field: &str| op[field] == true;
        let padding = || match json::text(&op["padding"])? {
            "same" => Ok::<_, Failure>(Padding::Same),
            "valid" => Ok(Padding::Valid),
            other => Err(format!("unknown padding {other}").into()),
        };
        Ok(match (json::text(&op["op"])?, &args[..]) {
            ("constant", []) => graph.constant(tensor(&op["value"])?.view()?),
            ("add", &[a, b]) => graph.add(a, b),
            ("sub", &[a, b]) => graph.sub(a, b),
            ("mul", &[a, b]) => graph.mul(a, b),
            ("div", &[a, b]) => graph.div(a, b),
            ("maximum", &[a, b]) => graph.maximum(a, b),
            ("greater", &[a, b]) => graph.greater(a, b),
            ("select", &[mask, a, b]) => graph.select(mask, a, b),
            ("neg", &[x]) => graph.neg(x),
            ("exp", &[x]) => graph.exp(x),
            ("log", &[x]) => graph.log(x),
            ("sqrt", &[x]) => graph.sqrt(x),
            ("tanh", &[x]) => graph.tanh(x),
            ("sigmoid", &[x]) => graph.sigmoid(x),
            ("relu", &[x]) => graph.relu(x),
            ("stop_gradient", &[x]) => graph.stop_gradient(x),
            ("softmax", &[x]) => graph.softmax(x),
            ("matmul", &[a, b]) => {
                graph.matmul_transposed(a, flag("transpose_a"), b, flag("transpose_b"))
            }
            ("reshape", &[x]) => graph.reshape(x, json::shape(&op["shape"])?),
            ("transpose", &[x]) => graph.transpose(x, &list("perm")?),
            ("slice", &[x]) => graph.slice(x, &list("begin")?, json::shape(&op["size"])?),
            ("concat", parts) => graph.concat(parts, index(&op["axis"])?),
            ("reduce_sum", &[x]) => graph.reduce_sum(x, &list("axes")?, flag("keepdims")),
            ("reduce_mean", &[x]) => graph.reduce_mean(x, &list("axes")?, flag("keepdims")),
            ("reduce_max", &[x]) => graph.reduce_max(x, &list("axes")?, flag("keepdims")),
            ("softmax_cross_entropy", &[logits, labels]) => {
                graph.softmax_cross_entropy(logits, labels)
            }
            ("gather", &[table, indices]) => graph.gather(table, indices),
            ("conv2d", &[images, filter]) => {
                graph.conv2d(images, filter, pair("strides")?, padding()?)
            }
            ("max_pool", &[images]) => {
                graph.max_pool(images, pair("window")?, pair("strides")?, padding()?)
            }
            ("cond", &[predicate]) => graph.cond(
                predicate,
                |graph| self.block(graph, &op["then"]),
                |graph| self.block(graph, &op["else"]),
            ),
            ("case", &[selector]) => {
                let blocks = json::list(&op["branches"], Ok)?;
                graph
                    .case(selector, blocks.len(), |graph, branch| self.block(graph, blocks[branch]))
            }
            (name, args) => {
                return Err(format!("there is no op {name} with {} arguments", args.len()).into());
            }
        }?)
    }
}
