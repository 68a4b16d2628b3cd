//! Turns a graph into a [`Program`], in passes that each have a file.
//!
//! ```text
//! Builder -> differentiate -> bind -> prune -> fold -> fuse -> prune -> plan -> emit -> Program
//!                                       ^                                                  |
//!                                       +----------------------- lift <--------------------+
//! ```
//!
//! Pruning, folding and fusing change no bit of any output, and any of them can be left out. Their
//! tests compare random graphs' results with the pass and without it, and gradients are compared with
//! TensorFlow's. No pass above brings in an operation that an earlier release's workers lack, and
//! `emit` writes the lowest version that holds the program.
//!
//! Two more passes run only on request, and change no bit either. `settle` computes once what depends
//! on fixed weights alone. `firmware` rewrites a program for the least RAM, and only an export gets
//! its operations.

#[cfg(test)]
mod at_random;
mod branches;
mod builder;
mod differentiate;
mod emit;
#[cfg(feature = "model-file")]
pub(crate) mod ends;
mod evaluate;
mod firmware;
mod fold;
mod fuse;
mod graph;
pub mod int8;
mod lift;
pub mod lifted;
mod losses;
mod model_graph;
mod parameters;
mod plan;
mod prune;
mod settle;
#[cfg(test)]
mod testing;
mod training;
mod trunk;
#[cfg(feature = "model-file")]
mod untrained;
#[cfg(feature = "model-file")]
pub(crate) mod uses;

use alloc::vec::Vec;

use self::graph::Graph;
pub use self::{
    builder::{Builder, Conditional, Norm},
    differentiate::Gradient,
    graph::Value,
    model_graph::ModelGraph,
    parameters::{Init, Parameter, Parameters, covers},
};
pub(crate) use self::{losses::UsualLoss, training::freeze};
use crate::{error::Result, launch::Trainable, ops::Op, program::Program, tensor::TensorType};

/// A graph whose inputs are bound to arguments, and what it is to give. Passes rewrite it in place.
#[derive(Clone, Debug)]
struct Function {
    graph: Graph,
    arguments: Vec<TensorType>,
    /// If it trains, these are its first output, one after another.
    flat: Vec<Value>,
    /// Each of these is an output of its own.
    outputs: Vec<Value>,
    trainables: Vec<Trainable>,
}

impl Function {
    fn compile(mut self) -> Result<Program<'static>> {
        self.optimise();
        self.assemble()
    }

    fn optimise(&mut self) {
        for node in &mut self.graph.nodes {
            if let Some(Op::ByMode(_)) = node.op() {
                node.alias(node.operands[0]);
            }
        }
        for pass in [prune::prune, fold::fold, fuse::fuse, prune::prune] {
            pass(self);
        }
    }

    /// The program that computes every node, as it stands.
    fn assemble(&self) -> Result<Program<'static>> {
        Program::load(emit::emit(self, &plan::plan(self)?))
    }
}
