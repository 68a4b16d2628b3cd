//! Validation between epochs or rounds, and the early end that it can bring.

use alloc::boxed::Box;
use core::task::Poll;

use super::{Event, Server};
use crate::{
    error::Result,
    train::{Outcome, Score, Watch},
};

/// What scores the weights.
pub(super) type Judge = Box<dyn FnMut(&[f32]) -> Result<Score> + Send>;

impl Server {
    /// The epochs that have been validated, and the best of them.
    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    /// Scores the weights, if the latest step has ended an epoch.
    pub(super) fn end_epoch(&mut self) -> Result<()> {
        let (position, weights) = (self.mode.position(), &self.block[self.mode.job().weights()]);
        if let Some(judge) = &mut self.judge
            && self.watch.is_due(position)
            // A failed update may have left the weights half done.
            && !matches!(self.mode.outcome(), Poll::Ready(Err(_)))
        {
            let epoch = self.watch.end_epoch(position, weights, Some(judge(weights)?));
            self.emit(Event::Epoch(epoch));
        }
        Ok(())
    }

    pub(super) fn outcome(&self) -> Poll<Result<Outcome>> {
        match self.watch.has_stopped() {
            true => Poll::Ready(Ok(self.mode.job().outcome(self.mode.position()))),
            false => self.mode.outcome(),
        }
    }

    /// The block keeps the last weights, which a checkpoint needs.
    pub(super) fn keep_best(&mut self) {
        if self.watch.kept().is_some() {
            let mut weights = self.weights().to_vec();
            self.watch.restore_best(&mut weights);
            self.best = Some(weights);
        }
    }
}
