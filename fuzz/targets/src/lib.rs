//! What must hold of each parser, whatever its input: it does not panic or hang, and what it accepts
//! can be used. A target mends checksums first, or no change would get past them. A refusal is never
//! `Code::Internal`. Besides:
//!
//! | Target | Input | What must hold |
//! |---|---|---|
//! | `program` | A program file | What the verifier accepts gives the same bits at any budget and with SIMD or none, and can be given to a trainer. |
//! | `instruction` | One operation, with its shapes and attributes | The same bits, at each SIMD level |
//! | `model` | A model file, its metadata, schema, programs and graph, or PyTorch's weights | It can be written again, frozen, served to a worker and used to predict for a table. |
//! | `export` | An export | Its parts agree, and can be given to a trainer. |
//! | `examples` | Stored examples | They can be written and read again. |
//! | `checkpoint` | A checkpoint | A refusal changes nothing. A run that resumes from it comes to an end. |
//! | `flash` | An image of flash | The next checkpoint to be saved is the one that is restored. |
//! | `outfeed` | A stream of frames | Each item comes out once, in order, as it went in. |
//! | `wire` | Changes to the frames between a coordinator and two workers, in plain, compressed, private and secure runs | The coordinator comes to an outcome, with finite weights if it succeeds, and leaks no handles. |
//! | `onnx` | An ONNX file | What is imported can be trained, and its export can be read. Models put in its corpus folder, such as ONNX's node tests, reach more operators. |
//! | `csv` | A table, and one of the reader's options | What can be trained on can be tested on, through the model file's schema. |
//! | `idx` | A folder's four files | The same |
//! | `arrays` | A `.npz`, or the arrays to put in one, and a choice of model | The same, and its arrays can be read whole. |
//! | `images` | One file of a folder of images, and a choice of model | The same |
//!
//! A program that needs over 2^14 elements or 2^18 operations is verified but not run to its end.
//!
//! A test of `tallygrad-onnx` also changes the attributes, shapes and constants of each kind of operator.
//! `TALLYGRAD_ROUNDS=30000 cargo test -p tallygrad-onnx any_number_changed` runs it for longer.

mod arrays;
mod images;
mod model_file;
mod mutate;
mod onnx;
mod programs;
mod runs;
mod seal;
mod stored;
mod tables;
mod training;
mod wire;

use tallygrad_tests::formats::read;

pub use self::mutate::mutate;

/// One parser, with whatever uses its results.
#[derive(Debug)]
pub struct Target {
    /// What `scripts/fuzz` calls it.
    pub name: &'static str,
    /// Panics if it finds a fault, and says whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that it accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub static TARGETS: [Target; 14] = [
    Target { name: "program", run: programs::file, seeds: programs::files },
    Target { name: "instruction", run: programs::instruction, seeds: programs::instructions },
    Target { name: "model", run: model_file::run, seeds: model_file::seeds },
    Target { name: "export", run: stored::export, seeds: stored::exports },
    Target {
        name: "examples",
        run: stored::examples,
        seeds: || kept(&["examples-floats", "examples-bytes", "examples-regression"]),
    },
    Target { name: "checkpoint", run: stored::checkpoint, seeds: stored::checkpoints },
    Target { name: "flash", run: stored::flash, seeds: || kept(&["flash"]) },
    Target { name: "outfeed", run: stored::outfeed, seeds: || kept(&["outfeed"]) },
    Target { name: "wire", run: wire::run, seeds: wire::seeds },
    Target { name: "onnx", run: onnx::run, seeds: onnx::seeds },
    Target { name: "csv", run: tables::csv, seeds: tables::csv_seeds },
    Target { name: "idx", run: tables::idx, seeds: tables::idx_seeds },
    Target { name: "arrays", run: arrays::run, seeds: arrays::seeds },
    Target { name: "images", run: images::run, seeds: images::seeds },
];

fn kept(names: &[&str]) -> Vec<Vec<u8>> {
    names.iter().map(|name| read(&format!("v1/{name}.bin"))).collect()
}

/// The value of a call that may refuse, but only with a message, and never for a fault of its own.
fn accepted<T>(result: tallygrad::Result<T>) -> Option<T> {
    let check = |error: &tallygrad::Error| {
        let message = error.to_string();
        assert!(error.code() != tallygrad::Code::Internal && !message.is_empty(), "{message}");
    };
    result.inspect_err(check).ok()
}
