//! Brings an ONNX model in to be trained, and takes it back out.
//!
//! ```no_run
//! use tallygrad_onnx::{Onnx, Options};
//!
//! let mut options = Options::default();
//! options.only = vec!["head".into()];
//! let mut imported = Onnx::open("speech.onnx".as_ref())?.import(&options)?;
//! let (model, weights) = (imported.model()?, &imported.file.weights);
//! # let trained = weights.clone();
//! // Train `model` from `weights` on any host, and then:
//! imported.file.weights = trained;
//! let bytes = Onnx::export(&imported.file)?.encode()?;
//! # Ok::<(), tallygrad_core::Error>(())
//! ```
//!
//! An import goes through these modules, in order:
//!
//! ```text
//! file -> weights -> head -> rows -> network -> lower, ops -> import (the loss) -> the core's compiler
//! ```

mod about;
mod array;
mod choice;
mod ending;
mod export;
mod file;
mod graph;
mod head;
mod import;
mod lora;
mod lower;
mod message;
mod names;
mod network;
mod ops;
mod port;
mod predict;
mod proto;
mod rows;
mod scores;
mod stream;
#[cfg(test)]
mod tests;
mod unscale;
mod weights;
mod write;

pub use self::{
    about::About,
    array::{Array, Element},
    file::Onnx,
    import::{Imported, Options, Plan, Task},
    port::{Dim, Port},
    predict::Predictor,
    rows::Input,
    scores::Scores,
    weights::{Role, Stored},
};
