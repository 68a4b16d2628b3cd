//! What is stored: model files, checkpoints, exports and examples. `docs/formats.md` specifies the model
//! file and the others' envelope, and the comment at the top of each one's module specifies its body.

pub(crate) mod checkpoint;
mod examples;
mod export;
#[cfg(feature = "embedded-storage")]
mod flash;
#[cfg(feature = "model-file")]
mod model_file;
#[cfg(feature = "model-file")]
mod places;
pub(crate) mod slot;
#[cfg(feature = "model-file")]
mod tensors;
#[cfg(feature = "model-file")]
mod weights;

#[cfg(feature = "alloc")]
pub use self::export::ExportWriter;
#[cfg(feature = "embedded-storage")]
pub use self::flash::FlashCheckpoints;
pub use self::{
    checkpoint::Checkpoint,
    examples::StoredExamples,
    export::{Export, Needs},
};
#[cfg(feature = "model-file")]
pub use self::{
    model_file::ModelFile,
    places::Places,
    weights::{TakenWeights, WeightLayout},
};
