//! A model's graph, and the form in which the model file keeps it, inside the envelope that
//! `docs/formats.md` specifies.
//!
//! A value is the number of a node. An operation with several results is stored once, and takes a number
//! for each. The body is these lists, each after its length, and then the prediction's value, the loss's
//! value, and 1 if optionals are on or else 0.
//!
//! 1. Branches: each one's parent, the selector's value, its index, and the number of branches.
//! 2. Constants: one element each.
//! 3. Nodes: each one's kind, its branch, the number of nodes whose values it reads from slots of their
//!    own (0 unless optionals were off), its type as in a program, a list of operands, and a list of
//!    operations. Each operation is its branch, its code and its attributes.
//! 4. Parameters, in name order: each one's value, and then 0 if it is trained, 1 if frozen, 2 if a
//!    state, or 3 and its next value if a state that is updated.
//! 5. Features: a value each.
//! 6. Targets: a value each.
//!
//! The kinds are 0 for an input or parameter, 1 for a reshape, 2 for `stop_gradient`, 3 for an operation,
//! and 4 for a tensor that several operations write, as in `concat` or a conditional.
//!
//! Only a graph has the operation `by_mode`, which is a batch norm's choice of statistics. The compiler
//! puts its first operand in its place, or in a prediction its second.

use alloc::{vec, vec::Vec};

use super::{
    Builder, Parameter, Parameters, Value,
    branches::{Branch, Scope},
    builder::{Role, Tensor},
    graph::{Graph, Kind, Piece, check, check_reshape},
};
use crate::{
    envelope::{Envelope, Outline, Words},
    error::{Error, Message, Result},
    ops::Op,
    parts,
    program::{
        Optionals, Program,
        format::{decode_type, encode_type},
    },
    tensor::TensorType,
};

/// The graph that a model was compiled from. It can be extended, differentiated and compiled again.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelGraph {
    /// The forward graph, with the loss.
    pub builder: Builder,
    /// The inputs that a prediction needs.
    pub features: Vec<Value>,
    /// The further inputs that the loss needs.
    pub targets: Vec<Value>,
    /// What the model predicts.
    pub prediction: Value,
    /// What training minimises.
    pub loss: Value,
}

const ENVELOPE: Envelope = Envelope {
    magic: *b"TGGR",
    newest: 2,
    tags: &[],
    foreign: Message::new("it is not a tallygrad graph"),
    unreadable: Message::new("it has format version {}, but this release reads 1 to {}"),
};

// The kinds of node.
const INPUT: usize = 0;
const ALIAS: usize = 1;
const STOP: usize = 2;
const OP: usize = 3;
const JOINED: usize = 4;

impl ModelGraph {
    pub(crate) fn compile_training(&self) -> Result<Program<'static>> {
        self.builder.compile_training(&[&self.features[..], &self.targets].concat(), self.loss)
    }

    pub(crate) fn freeze(&mut self, frozen: impl Fn(&Parameter) -> bool) {
        self.builder.freeze_where(frozen);
    }

    #[cfg_attr(not(feature = "model-file"), expect(dead_code, reason = "the file calls it"))]
    pub(crate) fn encode(&self) -> Vec<u8> {
        let (Builder { graph, tensors, .. }, mut file) = (&self.builder, Writer(Vec::new()));
        file.list(&graph.branches.0, |file, branch| {
            file.numbers([branch.parent.0, branch.selector.0, branch.index, branch.count]);
        });
        file.list(&Vec::from_iter(graph.constants().iter(0)), |file, &word| file.0.push(word));
        let is_first = |&value: &Value| graph.results(value).next() == Some(value);
        file.list(&Vec::from_iter(graph.values().filter(is_first)), |file, &value| {
            file.node(graph, value);
        });
        file.list(tensors, |file, tensor| {
            file.numbers([tensor.value.0]);
            match tensor.role {
                Role::Trained => file.numbers([0]),
                Role::Frozen => file.numbers([1]),
                Role::State(None) => file.numbers([2]),
                Role::State(Some(next)) => file.numbers([3, next.0]),
            }
        });
        file.values(&self.features);
        file.values(&self.targets);
        let has_optionals = self.builder.optionals() == Optionals::On;
        file.numbers([self.prediction.0, self.loss.0, has_optionals.into()]);
        ENVELOPE.sealed(Outline::plain(file.0.len()), file.0.into_iter())
    }

    /// Reads the graph of a model that has these `parameters`, and checks every node's operands
    /// and type.
    #[cfg_attr(not(feature = "model-file"), expect(dead_code, reason = "the file calls it"))]
    pub(crate) fn load(bytes: &[u8], parameters: &Parameters) -> Result<Self> {
        let mut file = Reader { words: ENVELOPE.open(bytes)?.body, graph: Graph::default() };
        file.model(parameters).ok_or_else(|| Error::invalid("it is malformed"))
    }
}

struct Writer(Vec<u32>);

impl Writer {
    fn numbers<const N: usize>(&mut self, numbers: [usize; N]) {
        self.0.extend(numbers.map(|number| number as u32));
    }

    fn list<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        self.numbers([items.len()]);
        items.iter().for_each(|item| write(self, item));
    }

    fn values(&mut self, values: &[Value]) {
        self.list(values, |file, value| file.numbers([value.0]));
    }

    fn node(&mut self, graph: &Graph, value: Value) {
        let node = &graph[value];
        let kind = match node.kind {
            Kind::Input | Kind::Argument { .. } => INPUT,
            Kind::Alias => ALIAS,
            Kind::Stop => STOP,
            Kind::Op { .. } => OP,
            Kind::Joined(_) => JOINED,
        };
        self.numbers([kind, node.scope.0, node.unshared_before]);
        self.0.extend(encode_type(&node.ty));
        self.values(&node.operands);
        self.list(&Vec::from_iter(node.pieces()), |file, (Piece { op, scope }, _)| {
            file.0.extend([scope.0 as u32, op.code()]);
            op.write(&mut |word| file.0.push(word));
        });
    }
}

/// Each method gives `None` if what it reads is malformed.
struct Reader<'a> {
    words: Words<'a>,
    graph: Graph,
}

impl Reader<'_> {
    fn model(&mut self, parameters: &Parameters) -> Option<ModelGraph> {
        self.list(Self::branch)?;
        let len = self.number()?;
        self.graph.constants = self.words.split_off(len)?.as_bytes().into();
        self.list(Self::node)?;
        (self.graph.scope, self.graph.unshared_before) = (Scope::OUTSIDE, 0);
        let tensors = self.list(Self::tensor)?;
        let (features, targets) = (self.list(Self::value)?, self.list(Self::value)?);
        let (prediction, loss) = (self.value()?, self.value()?);
        let optionals = if self.number()? == 0 { Optionals::Off } else { Optionals::On };

        let graph = core::mem::take(&mut self.graph);
        let types = tensors.iter().map(|tensor| graph[tensor.value].ty);
        let is_sound = types.eq(parameters.iter().map(|it| TensorType::f32(it.shape)))
            && graph.branches.0.iter().all(|branch| branch.selector.0 < graph.nodes.len())
            && graph.branches.0.last().is_none_or(|last| last.index + 1 == last.count);
        let builder = Builder { graph, parameters: parameters.clone(), tensors, optionals };
        is_sound.then_some(ModelGraph { builder, features, targets, prediction, loss })
    }

    fn number(&mut self) -> Option<usize> {
        Some(self.words.split_off(1)?.get(0) as usize)
    }

    fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| read(self)).collect()
    }

    /// An earlier node.
    fn value(&mut self) -> Option<Value> {
        self.number().filter(|&number| number < self.graph.nodes.len()).map(Value)
    }

    /// A scope whose selectors are earlier nodes.
    fn scope(&mut self) -> Option<Scope> {
        let scope = Scope(self.number().filter(|&number| number <= self.graph.branches.0.len())?);
        let is_earlier = |selector: Value| selector.0 < self.graph.nodes.len();
        self.graph.branches.selectors(scope).all(is_earlier).then_some(scope)
    }

    fn branch(&mut self) -> Option<()> {
        let (parent, selector) = (Scope(self.number()?), Value(self.number()?));
        let branch = Branch { parent, selector, index: self.number()?, count: self.number()? };
        let branches = &mut self.graph.branches;
        let is_next = match branches.0.last() {
            Some(&last) if last.index + 1 < last.count => {
                branch == Branch { index: last.index + 1, ..last }
            }
            _ => branch.index == 0 && (1..=Branch::MAX_COUNT).contains(&branch.count),
        };
        let is_nested =
            parent.0 <= branches.0.len() && branches.around(parent).count() < Program::MAX_DEPTH;
        (is_next && is_nested).then(|| branches.0.push(branch))
    }

    fn tensor(&mut self) -> Option<Tensor> {
        let value = self.value().filter(|&value| matches!(self.graph[value].kind, Kind::Input))?;
        let ty = self.graph.visible(value).ok()?;
        let role = match self.number()? {
            0 => Role::Trained,
            1 => Role::Frozen,
            2 => Role::State(None),
            3 => Role::State(Some(
                self.value().filter(|&it| self.graph.visible(it).ok() == Some(ty))?,
            )),
            _ => return None,
        };
        Some(Tensor { value, role })
    }

    fn node(&mut self) -> Option<()> {
        let (kind, scope) = (self.number()?, self.scope()?);
        self.graph.unshared_before = self.number().filter(|&it| it <= self.graph.nodes.len())?;
        let ty = decode_type(self.words.split_off(10)?.record(0))?;
        let operands = self.list(Self::value)?;
        let pieces = self.list(|file| file.piece(&ty))?;
        let graph = &mut self.graph;
        check(&ty.shape).ok()?;
        let mut rest = &operands[..];
        for Piece { op, scope: own } in &pieces {
            graph.scope = Some(*own).filter(|&own| graph.branches.encloses(scope, own))?;
            let [made, ..] = graph.infer(op, rest.split_off(..op.arity().operands)?).ok()?;
            // Zeros are the same in every element type.
            (made == ty || made.shape == ty.shape && kind == JOINED).then_some(())?;
        }
        graph.scope = scope;
        let kind = match (kind, &pieces[..], rest) {
            (INPUT, [], []) => Kind::Input,
            (ALIAS | STOP, [], &[operand]) => {
                check_reshape(&graph.expect(operand, ty.dtype).ok()?, &ty.shape).ok()?;
                if kind == ALIAS { Kind::Alias } else { Kind::Stop }
            }
            (OP, &[Piece { op, .. }], []) => return graph.apply(op, &operands).ok().map(drop),
            (JOINED, [_, ..], []) => {
                let joins =
                    |it: &Piece| matches!(it.op, Op::Fill(_) | Op::Paste(_) | Op::Identity(_));
                pieces.iter().all(joins).then_some(Kind::Joined(pieces))?
            }
            _ => return None,
        };
        graph.push(kind, &operands, ty);
        Some(())
    }

    fn piece(&mut self, ty: &TensorType) -> Option<Piece> {
        let (scope, code) = (self.scope()?, self.number()? as u32);
        let mut words = vec![0; Op::arity_of(code)?.words];
        self.words
            .split_off(words.len())?
            .iter(0)
            .zip(&mut words)
            .for_each(|(word, to)| *to = word);
        let op = Op::read::<{ parts::ALL }>(code, &words, ty)?;
        (op.stored().end <= self.graph.constants().len()).then_some(Piece { op, scope })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        compiler::{
            Init,
            testing::{builder, random},
        },
        random::{Key, Stream},
    };

    fn model(key: Key) -> Result<ModelGraph> {
        let mut g = builder();
        let (x, weight) =
            (g.input(TensorType::f32([4, 4]))?, g.parameter("w", [4, 4], Init::Stored)?);
        let state = g.state("s", [4, 4], Init::Stored)?;
        let prediction = random(&mut g, key, vec![state, x, weight], 1)?;
        g.update_state(state, prediction)?;
        let loss = g.add(prediction, weight).and_then(|y| g.reduce_mean(y, &[0, 1], false))?;
        Ok(ModelGraph { builder: g, features: vec![x], targets: vec![], prediction, loss })
    }

    #[test]
    fn a_stored_graph_compiles_to_the_same_program() -> Result<()> {
        for seed in 0..50 {
            let mut graph = model(Key::new(seed, Stream::Launch))?;
            // That adds every kind of node.
            graph.builder.gradients(graph.loss, &graph.features)?;
            let loaded = ModelGraph::load(&graph.encode(), graph.builder.parameters())?;
            assert_eq!(loaded.encode(), graph.encode());
            assert_eq!(loaded.compile_training()?.as_bytes(), graph.compile_training()?.as_bytes());
        }
        Ok(())
    }

    #[test]
    fn a_graph_with_any_word_changed_is_refused_or_compiles_without_a_panic() -> Result<()> {
        let (mut refused, mut compiled) = (0, 0);
        for seed in 0..4 {
            let key = Key::new(seed, Stream::Launch);
            let graph = model(key)?;
            let words = Vec::from_iter(ENVELOPE.open(&graph.encode())?.body.iter(0));
            for (at, &word) in words.iter().enumerate() {
                for other in [word ^ 1, word.wrapping_sub(1), key.bits(at as u64) as u32 % 44, !0] {
                    let mut words = words.clone();
                    words[at] = other;
                    let bytes = ENVELOPE.sealed(Outline::plain(words.len()), words.into_iter());
                    match ModelGraph::load(&bytes, graph.builder.parameters()) {
                        Ok(graph) => compiled += usize::from(graph.compile_training().is_ok()),
                        Err(_) => refused += 1,
                    }
                }
            }
        }
        assert!(refused > 1000 && compiled > 1000, "{refused} {compiled}");
        Ok(())
    }
}
