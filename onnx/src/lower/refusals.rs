//! All that is wrong with a model, gathered for one message.

use std::{collections::HashMap, fmt::Write};

use tallygrad_core::{Code, Error, Result};

use crate::{message::list, proto::Node};

#[derive(Default)]
pub struct Refusals {
    /// Each cause, in the order that they were found, and the names that it holds for.
    causes: Vec<(String, Vec<String>)>,
    places: HashMap<String, usize>,
    /// Whether any is about more than running a row at a time.
    is_unsupported: bool,
}

impl Refusals {
    pub fn add(&mut self, kind: &str, name: &str, error: &Error) {
        self.is_unsupported |= error.code() != Code::FailedPrecondition;
        let cause = format!("{kind}: {error}");
        let place = *self.places.entry(cause.clone()).or_insert(self.causes.len());
        if place == self.causes.len() {
            self.causes.push((cause, Vec::new()));
        }
        self.causes[place].1.push(format!("\"{name}\""));
    }

    pub fn add_node(&mut self, node: &Node, error: &Error) {
        self.add(&node.op_type, node.label(), error);
    }

    pub fn finish(&self) -> Result<()> {
        const SHOWN: usize = 100;
        if self.causes.is_empty() {
            return Ok(());
        }
        let (code, mut message) = match self.is_unsupported {
            true => (Code::InvalidArgument, "the model cannot be imported".to_owned()),
            false => (Code::FailedPrecondition, "the model cannot be run row by row".to_owned()),
        };
        for (at, (cause, names)) in self.causes.iter().take(SHOWN).enumerate() {
            _ = write!(message, "{} {cause} (at {})", if at == 0 { ':' } else { ';' }, list(names));
        }
        if let Some(more @ 1..) = self.causes.len().checked_sub(SHOWN) {
            _ = write!(message, "; and {more} more");
        }
        Err(Error::with_cause(code, message))
    }
}
