//! How frames travel over MQTT: names, topics, and what is left of a packet.

use super::{MAX_FRAME, MIN_FRAME};
use crate::error::{Error, Result};

/// The most bytes in the name of a run or of a worker.
pub const MAX_NAME: usize = 64;

const ROOT: &str = "tallygrad/";
const UP: &str = "/from/";
const DOWN: &str = "/to/";
/// A packet's fixed header, its topic's length, a packet id and an expiry, at their longest.
const PACKET_OVERHEAD: usize = 15;

/// A topic. It dereferences to its text.
pub type Topic = heapless::String<{ ROOT.len() + UP.len() + 2 * MAX_NAME }>;

/// A name is one level of a topic, and is shown in terminals.
pub(super) fn check_name(name: &str) -> Result<&str> {
    let is_plain =
        |char: char| !(char.is_control() || "/+#".contains(char) || is_noncharacter(char));
    if (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_plain) {
        return Ok(name);
    }
    Err(Error::invalid("a name needs 1 to {} bytes, with no /, +, # or control character")
        .numbers([MAX_NAME]))
}

/// A broker may end a connection over one of these.
fn is_noncharacter(char: char) -> bool {
    ('\u{fdd0}'..='\u{fdef}').contains(&char) || u32::from(char) & 0xfffe == 0xfffe
}

/// The topics of one run: `tallygrad/RUN/from/WORKER` and `tallygrad/RUN/to/WORKER`.
///
/// A worker's name is the last level of its topic and is nowhere in a frame, so a broker that keeps
/// each login to its own topics also keeps it from speaking for another.
#[derive(Clone, Debug)]
pub struct Topics {
    run: heapless::String<MAX_NAME>,
}

impl Topics {
    /// The topics of `run`. Fails with `InvalidArgument` if it could not be one level of a topic.
    pub fn new(run: &str) -> Result<Self> {
        let run = check_name(run).map_err(|error| error.named("the run"))?;
        Ok(Self { run: run.chars().collect() })
    }

    /// Where `worker` publishes. Fails as [`Topics::new`] does.
    pub fn from(&self, worker: &str) -> Result<Topic> {
        Ok(self.join(UP, check_name(worker).map_err(|error| error.named("the worker"))?))
    }

    /// What `worker` subscribes to. Fails as [`Topics::new`] does.
    pub fn to(&self, worker: &str) -> Result<Topic> {
        Ok(self.join(DOWN, check_name(worker).map_err(|error| error.named("the worker"))?))
    }

    /// What the coordinator subscribes to.
    pub fn from_anyone(&self) -> Topic {
        self.join(UP, "+")
    }

    /// The worker that publishes to `topic`, if that is one of this run's.
    pub fn sender<'a>(&self, topic: &'a str) -> Option<&'a str> {
        topic.strip_prefix(ROOT)?.strip_prefix(self.run.as_str())?.strip_prefix(UP)
    }

    /// The largest frame that fits in a packet of `packet` bytes, on `worker`'s topics or, given
    /// `None`, on any worker's. Fails with `ResourceExhausted` if that is below [`MIN_FRAME`].
    pub fn frame_limit(&self, worker: Option<&str>, packet: usize) -> Result<usize> {
        let overhead =
            PACKET_OVERHEAD + self.join(UP, "").len() + worker.map_or(MAX_NAME, str::len);
        if packet < overhead + MIN_FRAME {
            return Err(Error::exhausted("packets are limited to {} bytes, but need at least {}")
                .numbers([packet, overhead + MIN_FRAME]));
        }
        Ok((packet - overhead).min(MAX_FRAME))
    }

    fn join(&self, direction: &str, worker: &str) -> Topic {
        [ROOT, &self.run, direction, worker].into_iter().flat_map(str::chars).collect()
    }
}
