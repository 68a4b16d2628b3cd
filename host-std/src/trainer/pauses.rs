//! What a run does between two steps: it saves a checkpoint now and then, and it may stop early.

use std::time::{Duration, Instant};

use tallygrad_core::{
    Code, Error, Result,
    train::{Checkpoint, Position},
};

use super::Session;
use crate::{BoxError, threads::catch};

type Save = Box<dyn FnMut(&[u8]) -> Result<(), BoxError> + Send>;

#[derive(Default)]
pub(super) struct Pauses {
    pub(super) save: Option<(Duration, Save)>,
    pub(super) stop: Option<Box<dyn FnMut() -> bool + Send>>,
    /// When the last save ended, and how long it took.
    last: Option<(Instant, Duration)>,
    stopping: bool,
}

impl Pauses {
    /// Asks for a pause if one is due, and uses it if it has come. Says whether one is awaited.
    /// The run is to end before step `end`.
    pub(super) fn attend(&mut self, session: &Session, end: u32) -> Result<bool> {
        if let Some(stop) = self.stop.as_mut().filter(|_| !self.stopping) {
            self.stopping = catch(stop)?;
        }
        let (since, took) = *self.last.get_or_insert_with(|| (Instant::now(), Duration::ZERO));
        let is_due = |(every, _): &(Duration, _)| since.elapsed() >= (*every).max(9 * took);
        if !self.stopping && !self.save.as_ref().is_some_and(is_due) {
            return Ok(false);
        }
        let Some(position) = session.coordinator().lock(|coordinator| coordinator.pause()) else {
            return Ok(true);
        };
        let (start, end) = (Instant::now(), if self.stopping { position.step() } else { end });
        let saving = self.save.as_mut().filter(|_| !self.stopping);
        let saving = saving.map(|(_, save)| Ok::<_, Error>((save, encode(session, position)?)));
        let saving = saving.transpose()?;
        // The devices go on while the bytes are stored.
        session.coordinator().lock(|coordinator| coordinator.resume(position, end))?;
        if let Some((save, bytes)) = saving {
            catch(|| save(&bytes))?.map_err(|error| Error::with_cause(Code::Failed, error))?;
            self.last = Some((Instant::now(), start.elapsed()));
        }
        Ok(false)
    }
}

/// The checkpoint of a run that is between two steps.
pub(super) fn encode(session: &Session, position: Position) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(Checkpoint::encoded_len(session.job()));
    let append = |piece: &[u8]| {
        bytes.extend_from_slice(piece);
        Ok::<_, Error>(())
    };
    session.with_block(|block| Checkpoint::encode(session.job(), position, block, append))??;
    Ok(bytes)
}
