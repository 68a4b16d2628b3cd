//! ONNX's operators, a file to a family. Each file has a table, whose entries name an operator, list
//! its attributes and lower it.
//!
//! To add an operator, give it an entry whose function composes it from `Tensor`'s methods, and
//! list it in `docs/onnx.md`. Its gradient, its layout and its rows then take care of themselves.

mod attention;
mod control;
mod elementwise;
mod index;
pub mod integer;
mod linear;
mod norm;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod shape;
mod sources;
mod windows;

use std::ops::RangeInclusive;

use tallygrad_core::Result;

use crate::{
    Onnx,
    file::is_standard,
    lower::{Call, Refusals, Tensor},
    message::{bail, ensure, invalid},
    proto::{Attribute, Node},
};

/// Before these, broadcasting had other rules.
const OPSETS: RangeInclusive<i64> = 7..=29;

const FAMILIES: [&[Operator]; 13] = [
    attention::OPERATORS,
    control::OPERATORS,
    elementwise::OPERATORS,
    index::OPERATORS,
    linear::OPERATORS,
    norm::OPERATORS,
    quantize::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    resize::OPERATORS,
    shape::OPERATORS,
    sources::OPERATORS,
    windows::OPERATORS,
];

type One = for<'a, 'g> fn(&Call<'a, 'g>) -> Result<Tensor<'g>>;
type Many = for<'a, 'g> fn(&Call<'a, 'g>) -> Result<Vec<Tensor<'g>>>;

pub struct Operator {
    name: &'static str,
    /// Every attribute that is read, as `name:kind`, or as `name=this|that` if only those values are.
    /// The kinds are `i`, `f`, `s`, their lists `is`, `fs` and `ss`, `t` for a tensor and `g` for a graph.
    attributes: &'static str,
    lower: Lower,
}

enum Lower {
    One(One),
    Many(Many),
}

const fn one(name: &'static str, attributes: &'static str, lower: One) -> Operator {
    Operator { name, attributes, lower: Lower::One(lower) }
}

const fn many(name: &'static str, attributes: &'static str, lower: Many) -> Operator {
    Operator { name, attributes, lower: Lower::Many(lower) }
}

pub fn find(node: &Node) -> Result<&'static Operator> {
    let domain = &node.domain;
    ensure!(is_standard(domain), "operators of the domain \"{domain}\" are not supported");
    let mut all = FAMILIES.into_iter().flatten();
    all.find(|it| it.name == node.op_type).ok_or_else(|| invalid("the operator is not supported"))
}

pub fn check_version(onnx: &Onnx) -> Result<()> {
    let (opset, first, last) = (onnx.opset(), OPSETS.start(), OPSETS.end());
    ensure!(OPSETS.contains(&opset), "it has opset {opset}, but {first} to {last} are supported");
    ensure!(onnx.graph.sparse_initializer.is_empty(), "sparse initializers are not supported");
    Ok(())
}

/// What can be refused without knowing any shape.
pub fn refusals(onnx: &Onnx) -> Refusals {
    let mut refusals = Refusals::default();
    for node in onnx.graph.nodes() {
        let faults = find(node).map_or_else(|error| vec![error], |it| it.faults(node));
        faults.iter().for_each(|error| refusals.add_node(node, error));
    }
    refusals
}

impl Operator {
    pub fn lower<'g>(&self, call: &Call<'_, 'g>) -> Result<Vec<Tensor<'g>>> {
        match self.lower {
            Lower::One(lower) => Ok(vec![lower(call)?]),
            Lower::Many(lower) => lower(call),
        }
    }

    /// What is wrong with a node's attributes.
    pub fn faults(&self, node: &Node) -> Vec<tallygrad_core::Error> {
        node.attribute.iter().filter_map(|attribute| self.admit(attribute).err()).collect()
    }

    fn admit(&self, attribute: &Attribute) -> Result<()> {
        let name = &attribute.name;
        let kind = match attribute.kind {
            Attribute::FLOAT => "f",
            Attribute::INT => "i",
            Attribute::STRING => "s",
            Attribute::TENSOR => "t",
            Attribute::GRAPH => "g",
            Attribute::FLOATS => "fs",
            Attribute::INTS => "is",
            Attribute::STRINGS => "ss",
            _ => "",
        };
        for rule in self.attributes.split_whitespace().filter_map(|it| it.strip_prefix(name)) {
            if let Some(expected) = rule.strip_prefix(':') {
                ensure!(kind == expected, "its attribute {name} has the wrong type");
                return Ok(());
            } else if let Some(choices) = rule.strip_prefix('=') {
                let value = match (kind, &attribute.s) {
                    ("i", _) => attribute.i.unwrap_or(0).to_string(),
                    ("s", Some(text)) => String::from_utf8_lossy(text).into_owned(),
                    _ => bail!("its attribute {name} has the wrong type"),
                };
                let is_read = choices.split('|').any(|choice| choice == value);
                ensure!(is_read, "its {name} is {value}, but only {choices} is supported");
                return Ok(());
            }
        }
        bail!("its attribute {name} is not supported")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_operator() {
        let manual = std::fs::read_to_string("../docs/onnx.md").unwrap();
        let words = Vec::from_iter(manual.split(|c: char| !c.is_alphanumeric()));
        let names = FAMILIES.into_iter().flatten().map(|operator| operator.name);
        assert_eq!(Vec::from_iter(names.filter(|name| !words.contains(name))), [""; 0]);
    }
}
