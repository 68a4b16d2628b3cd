//! The line of JSON that an image ends with.

use tallygrad_core::train::WeightsHash;

use crate::{Port, memory};

/// A summary that is being written. Its names must need no escaping.
#[must_use = "the line is not whole until it is finished"]
pub struct Summary(Port);

impl Summary {
    /// Starts the line.
    pub fn new(port: Port) -> Self {
        Self(port.text("{"))
    }

    fn name(self, name: &str) -> Port {
        self.0.text("\"").text(name).text("\":")
    }

    /// Adds a whole number.
    pub fn count(self, name: &str, value: u32) -> Self {
        Self(self.name(name).count(value).text(","))
    }

    /// Adds a number, as [`Port::decimal`] writes it.
    pub fn number(self, name: &str, value: f32) -> Self {
        Self(self.name(name).decimal(value).text(","))
    }

    /// Adds `weights_sha256`.
    pub fn weights(self, hash: WeightsHash) -> Self {
        Self(self.name("weights_sha256").text("\"").hex(&hash.0).text("\","))
    }

    /// Adds the memory, and ends the line. `embedded` is the bytes of flash that are not code: the
    /// export and the examples. `spare` is the bytes of spare RAM that were used.
    pub fn finish(self, embedded: usize, spare: usize) {
        let stack = memory::stack_bytes();
        self.count("code_bytes", (memory::flash_bytes() - embedded) as u32)
            .count("ram_bytes", (memory::static_bytes() + spare + stack) as u32)
            .name("stack_bytes")
            .count(stack as u32)
            .text("}\n");
    }
}
