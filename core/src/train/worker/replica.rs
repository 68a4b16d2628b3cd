//! Running one replica: its rows in, its gradient and loss out.

use super::{Stage, Worker, diverged};
use crate::{
    data::dataset::Arguments,
    error::Result,
    launch::{Context, Executable, Frame, Status},
    outfeed::{Sent, Sink},
    program::parts::{TABLES, has},
    train::{
        Dataset, Progress, Slices,
        layout::{dense_views, output_views},
    },
};

pub(in crate::train) fn check_loss(loss: f32, step: u32) -> Result<f32> {
    if loss.is_finite() {
        Ok(loss)
    } else {
        Err(diverged("the loss of step {} is not finite", step))
    }
}

impl<E: Executable, D: Dataset, const PARTS: u32> Worker<E, D, PARTS> {
    pub(in crate::train) fn gather(&self, context: &Context, batch: &mut [f32]) -> Result<()> {
        let rows = self.job.rows(context.step as u32, context.replica);
        self.job.columns.gather(&self.dataset, rows, batch)
    }

    #[inline(never)]
    pub(super) fn run(
        &mut self,
        context: Context,
        stage: &mut Stage,
        slices: Slices,
        outfeed: &mut dyn Sink,
        budget: usize,
    ) -> Result<Status> {
        let Slices { read: weights, writes: [gradient, workspace, staging] } = slices;
        let (batch, arena) = workspace.split_at_mut(self.job.batch_len);
        let Context { replica, device, .. } = context;
        let (step, rows) = (context.step as u32, self.job.rows(context.step as u32, replica));
        let count = rows.len();
        if let Stage::Starting(_) = stage {
            self.gather(&context, batch)?;
            self.executable.start();
            *stage = Stage::Executing;
        }
        if let Stage::Executing = stage {
            let mut arguments = Arguments::new();
            self.job.columns.view_into(&mut arguments, weights, count, batch)?;
            // A microcontroller's stack is spared the room for sparse gradients.
            let (mut dense, mut all);
            let outputs: &mut [_] = if has(PARTS, TABLES) {
                all = output_views(&self.executable, count, gradient, &mut self.answer, staging)?;
                &mut all
            } else {
                dense = dense_views(gradient, &mut self.answer)?;
                &mut dense
            };
            let (arguments, simd) = (&arguments[..], self.job.simd);
            let mut frame =
                Frame { context, arguments, outputs, arena, outfeed: Some(&mut *outfeed), simd };
            match self.executable.poll(&mut frame, budget)? {
                Status::Done => *stage = Stage::Announcing,
                paused => return Ok(paused),
            }
        }
        check_loss(self.answer, step)?;
        let epoch = self.job.batches.epoch(step);
        let progress =
            Progress { step, epoch, replica, device, rows: count as u32, loss: self.answer };
        Ok(if progress.send(outfeed)? == Sent::Stalled { Status::Stalled } else { Status::Done })
    }
}
