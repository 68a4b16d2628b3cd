//! What must hold of each parser, whatever its input: it does not panic or hang, and what it accepts
//! can be used. A target mends checksums first, or no change would get past them.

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
