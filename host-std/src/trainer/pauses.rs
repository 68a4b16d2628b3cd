//! What a run does between two steps: it ends an epoch, saves a checkpoint, or stops early.

use std::{
    fmt, io,
    ops::ControlFlow,
    time::{Duration, Instant},
};

use tallygrad_core::{
    Code, Error, Result,
    train::{Epoch, Position, Score, Watch},
};

use super::Session;
use crate::{BoxError, threads::catch};

/// A run between two steps. Its devices wait for as long as this is borrowed.
#[derive(Clone, Copy)]
pub struct Paused<'a> {
    watch: &'a Watch,
    position: Position,
    block: &'a [f32],
    weights: &'a [f32],
}

impl Paused<'_> {
    /// The steps that have been taken.
    pub fn steps(&self) -> u32 {
        self.position.step()
    }

    /// The weights after them.
    pub fn weights(&self) -> &[f32] {
        self.weights
    }

    /// The checkpoint to [resume](super::Trainer::resume) from. Fails if there is no memory for it.
    pub fn checkpoint(&self) -> Result<Vec<u8>> {
        self.watch.checkpoint_to_vec(self.position, self.block)
    }

    /// Writes that checkpoint with no copy of it in memory. It comes in small pieces, so buffer a file.
    pub fn write_checkpoint(&self, mut out: impl io::Write) -> io::Result<()> {
        let mut written = Ok(());
        let encoded = self.watch.checkpoint(self.position, self.block, |piece| {
            written = out.write_all(piece);
            written.as_ref().copied().map_err(|_| Error::new(Code::Failed, "it was not written"))
        });
        written.and_then(|()| encoded.map_err(io::Error::other))
    }
}

impl fmt::Debug for Paused<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Paused").field("steps", &self.steps()).finish_non_exhaustive()
    }
}

/// Calls `f` with a session that is at `position`.
pub(super) fn paused<R>(
    session: &Session,
    watch: &Watch,
    position: Position,
    f: impl FnOnce(Paused<'_>) -> R,
) -> Result<R> {
    let weights = session.job().weights();
    session.with_block(|block| f(Paused { watch, position, block, weights: &block[weights] }))
}

type Saved = Result<(), BoxError>;
type SaveBytes = Box<dyn FnMut(&[u8]) -> Saved + Send>;
type Salvage = Box<dyn FnOnce(Epoch, Vec<f32>) + Send>;
type Scorer = Box<dyn FnMut(&[f32]) -> Result<Score> + Send>;
type OnEpoch = Box<dyn FnMut(&Epoch, Paused<'_>) -> ControlFlow<()> + Send>;

pub(super) enum Save {
    /// It is given a copy, and the devices go on meanwhile.
    Bytes(SaveBytes),
    InPlace(Box<dyn FnMut(Paused<'_>) -> Saved + Send>),
}

/// The user's code that runs between steps.
#[derive(Default)]
pub(super) struct Pauses {
    pub(super) score: Option<Scorer>,
    pub(super) on_epoch: Option<OnEpoch>,
    pub(super) salvage: Option<Salvage>,
    pub(super) save: Option<(Duration, Save)>,
    pub(super) stop: Option<Box<dyn FnMut() -> bool + Send>>,
    /// When the last save ended, and how long it took.
    last: Option<(Instant, Duration)>,
    is_stopping: bool,
}

impl Pauses {
    /// Whether the step under way is to be followed by a pause.
    pub(super) fn are_wanted(&mut self) -> Result<bool> {
        if let Some(stop) = self.stop.as_mut().filter(|_| !self.is_stopping) {
            self.is_stopping = catch(stop)?;
        }
        Ok(self.is_stopping || self.is_save_due())
    }

    fn is_save_due(&mut self) -> bool {
        let (since, took) = *self.last.get_or_insert_with(|| (Instant::now(), Duration::ZERO));
        self.save.as_ref().is_some_and(|(every, _)| since.elapsed() >= (*every).max(9 * took))
    }

    /// Uses a pause at `position`, and says whether the run goes on. If so it calls `go_on`, with the
    /// step to pause at next. The run is to end before step `end`.
    pub(super) fn attend(
        &mut self,
        session: &Session,
        watch: &mut Watch,
        (position, end): (Position, u32),
        go_on: impl FnOnce(u32) -> Result<()>,
    ) -> Result<bool> {
        let has_epochs = self.score.is_some() || self.on_epoch.is_some();
        if has_epochs && watch.is_due(position) {
            self.end_epoch(session, watch, position)?;
        }
        if self.is_stopping || watch.has_stopped() || position.step() >= end {
            return Ok(false);
        }
        let next = if has_epochs { watch.next_pause(position).min(end) } else { end };
        let (start, is_due) = (Instant::now(), self.is_save_due());
        let saved = match self.save.as_mut().filter(|_| is_due) {
            None => return go_on(next).map(|()| true),
            Some((_, Save::Bytes(save))) => {
                let bytes = paused(session, watch, position, |run| run.checkpoint())??;
                go_on(next)?;
                catch(|| save(&bytes))?
            }
            Some((_, Save::InPlace(save))) => {
                let saved = paused(session, watch, position, |run| catch(|| save(run)))??;
                go_on(next)?;
                saved
            }
        };
        saved.map_err(|error| Error::with_cause(Code::Failed, error))?;
        self.last = Some((Instant::now(), start.elapsed()));
        Ok(true)
    }

    fn end_epoch(&mut self, session: &Session, watch: &mut Watch, at: Position) -> Result<()> {
        let epoch = session.with_block(|block| {
            let weights = &block[session.job().weights()];
            let score = self.score.as_mut().map(|score| catch(|| score(weights)).flatten());
            score.transpose().map(|score| watch.end_epoch(at, weights, score))
        })??;
        if let Some(on_epoch) = &mut self.on_epoch {
            let flow = paused(session, watch, at, |run| catch(|| on_epoch(&epoch, run)))??;
            self.is_stopping |= flow.is_break();
        }
        Ok(())
    }
}
