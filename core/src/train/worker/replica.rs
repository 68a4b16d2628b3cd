//! Running one replica: its rows in, its gradient and loss out.

use super::{Stage, Worker, diverged};
use crate::{
    error::{Error, Result},
    launch::{Context, Executable, Frame, Status},
    outfeed::{Sent, Sink},
    shape::Shape,
    tensor::ViewMut,
    train::{
        Dataset, Progress, Slices,
        layout::{Outputs, sparse_outputs},
    },
};

impl<E: Executable, D: Dataset> Worker<E, D> {
    pub(super) fn run(
        &mut self,
        context: Context,
        stage: &mut Stage,
        slices: Slices,
        outfeed: &mut dyn Sink,
        budget: usize,
    ) -> Result<Status> {
        let Slices { read: weights, writes: [gradient, workspace, mut staging] } = slices;
        let (batch, arena) = workspace.split_at_mut(self.job.batch_len);
        let Context { replica, device, .. } = context;
        let (step, rows) = (context.step as u32, self.job.rows(context.step as u32, replica));
        let count = rows.len();
        if let Stage::Starting(_) = stage {
            self.job.columns.gather(&self.dataset, rows, batch)?;
            self.executable.start();
            *stage = Stage::Executing;
        }
        if let Stage::Executing = stage {
            let arguments = self.job.columns.view(weights, count, batch)?;
            let loss = ViewMut::f32(Shape::SCALAR, core::slice::from_mut(&mut self.answer))?;
            let mut outputs = Outputs::from_iter([ViewMut::f32([gradient.len()], gradient)?, loss]);
            for ty in
                sparse_outputs(&self.executable, count).take(outputs.capacity() - outputs.len())
            {
                let words = staging
                    .split_off_mut(..ty.shape.len()?)
                    .ok_or(Error::invalid("the executable is not the job's"))?;
                outputs.extend([ViewMut::from_words(ty, words)?]);
            }
            let (arguments, outputs, simd) = (&arguments[..], &mut outputs[..], self.job.simd);
            let mut frame =
                Frame { context, arguments, outputs, arena, outfeed: Some(&mut *outfeed), simd };
            match self.executable.poll(&mut frame, budget)? {
                Status::Done => *stage = Stage::Announcing,
                paused => return Ok(paused),
            }
        }
        if !self.answer.is_finite() {
            return Err(diverged("the loss of step {} is not finite", step));
        }
        let epoch = self.job.schedule.epoch(step);
        let progress =
            Progress { step, epoch, replica, device, rows: count as u32, loss: self.answer };
        Ok(if progress.send(outfeed)? == Sent::Stalled { Status::Stalled } else { Status::Done })
    }
}
