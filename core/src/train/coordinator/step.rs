//! One step's way through the launcher, the handles and the accumulator.

use core::{ops::Range, task::Poll};

use super::{Coordinator, Duty, InBlock, Phase, Shares};
use crate::{
    accumulator::{Begun, Contribution, Contributions, Pass, Round, Take},
    error::{Code, Error, Result},
    handle::Declaration,
    launch::{Assignment, Context, Launch, Signature},
    shape::Shape,
    table::Tables,
    time::Instant,
    train::{batches::Cut, layout::outputs},
};

fn out_of_step() -> Error {
    Error::new(Code::Internal, "the accumulator is out of step")
}

impl<S: Tables> Coordinator<S> {
    #[inline(never)]
    pub(super) fn launch(&mut self, now: Instant) -> Result<Phase> {
        let (cut, parameters, devices) = (self.cut(), self.job.weights().len(), self.job.devices());
        let types = self.job.columns.arguments(parameters, Shape::ANY);
        let (arguments, results) = self.handles.split_at_mut(cut.parts as usize * types.len());
        for at in 0..arguments.len() {
            let (replica, position) = ((at / types.len()) as u32, at % types.len());
            // All the replicas share the weights, and each owns them once.
            if position == 0 && replica > 0 {
                arguments[at] = arguments[0];
                self.launcher.handles_mut().retain(arguments[0])?;
                continue;
            }
            let (handles, anywhere) = (self.launcher.handles_mut(), Declaration::new());
            arguments[at] = handles.create(if position == 0 {
                anywhere
            } else {
                anywhere.on(replica % devices)
            })?;
            let ty = types[position].with_rows(cut.rows(replica) as usize);
            handles.set(arguments[at], ty, ())?;
        }

        self.deadline = now + self.job.deadline();
        let signature = Signature { arguments: &types, outputs: &outputs(&self.job.totals) };
        let assignment = Assignment::new(cut.parts, 1).over(devices);
        let launch = Launch::new((), signature, assignment)
            .seeded(self.job.seed(), self.step.into())
            .until(self.deadline);
        self.launcher.launch(
            &launch,
            arguments.chunks(types.len()),
            &mut results[..2 * cut.parts as usize],
        )?;
        // The launch keeps its arguments until it has used them.
        arguments.iter().try_for_each(|&handle| self.launcher.handles_mut().release(handle))?;

        if self.step.is_multiple_of(self.job.batches.steps_per_epoch()) {
            self.loss = 0.0;
        }
        Ok(self.wave_from(0))
    }

    pub(super) fn finish_replica(&mut self, context: &Context, outcome: Result<()>) {
        let types = outputs(&self.job.totals);
        let outputs = types.iter().map(|&ty| (ty, ()));
        self.launcher.complete(context, outcome.map(|()| outputs));
    }

    /// Moves on from `phase` if all its work is done.
    pub(super) fn next_phase(&mut self, phase: Phase) -> Result<Phase> {
        match phase {
            Phase::Computing(wave) if self.all_ready(&wave)? => self.begin_adding(wave),
            Phase::Adding(wave, pass, shares) if shares.all_finished() => {
                self.finish_adding(wave, pass)
            }
            Phase::Preparing(round, shares) if shares.all_finished() => Ok(self.updating(round)),
            Phase::Updating(round, shares) if shares.all_finished() => Ok(self.finish_step(round)),
            phase => Ok(phase),
        }
    }

    /// Fails as soon as one output is poisoned, without waiting for the replicas before it.
    fn all_ready(&self, wave: &Range<u32>) -> Result<bool> {
        let mut all = true;
        for &handle in &self.handles[self.results(wave)] {
            all &= self.launcher.handles().poll(handle)?.is_ready();
        }
        Ok(all)
    }

    fn begin_adding(&mut self, wave: Range<u32>) -> Result<Phase> {
        let cut = self.cut();
        for replica in wave.clone() {
            if let Duty::Idle(loss) = self.duties[(replica - wave.start) as usize] {
                self.loss += f64::from(loss) * f64::from(cut.rows(replica));
            }
        }
        match self.accumulator.begin(self.contributions(&wave))? {
            Begun::Pass(pass) if pass.admitted == wave.len() => Ok(Phase::Adding(
                wave,
                pass,
                Shares::new(self.job.totals.gradient(), self.job.devices()),
            )),
            _ => Err(out_of_step()),
        }
    }

    fn finish_adding(&mut self, wave: Range<u32>, pass: Pass<InBlock>) -> Result<Phase> {
        self.accumulator.commit(pass, self.contributions(&wave), Ok(wave.len()))?;
        let cut = self.cut();
        for at in self.results(&wave) {
            self.launcher.handles_mut().release(self.handles[at])?;
        }
        if wave.end < cut.parts {
            return Ok(self.wave_from(wave.end));
        }
        let ticket = self.accumulator.take(Take::in_place(cut.parts))?;
        match self.accumulator.poll_undivided(ticket)? {
            Poll::Ready(round) => {
                self.divisor = round.weight() as f32;
                Ok(if self.job.needs_preparing() {
                    Phase::Preparing(round, Shares::new(0, 1))
                } else {
                    self.updating(round)
                })
            }
            Poll::Pending => Err(out_of_step()),
        }
    }

    fn finish_step(&mut self, round: Round<InBlock>) -> Phase {
        self.accumulator.give_back(round);
        self.step += 1;
        self.between_steps()
    }

    pub(super) fn between_steps(&self) -> Phase {
        if self.step >= self.last_step { Phase::Finished } else { Phase::Launching }
    }

    fn updating(&self, round: Round<InBlock>) -> Phase {
        Phase::Updating(round, Shares::new(self.job.totals.dense, self.job.devices()))
    }

    fn wave_from(&self, first: u32) -> Phase {
        Phase::Computing(first..self.cut().parts.min(first + self.job.devices()))
    }

    fn contributions(
        &self,
        wave: &Range<u32>,
    ) -> Contributions<impl Fn(usize) -> Contribution + use<S>> {
        let (cut, step, first) = (self.cut(), self.step, wave.start);
        Contributions(wave.len(), move |position| {
            let replica = first + position as u32;
            Contribution::at(step.into()).weight(cut.rows(replica).into()).sender(replica)
        })
    }

    /// Where a wave's outputs are in `handles`.
    fn results(&self, wave: &Range<u32>) -> Range<usize> {
        let start = self.cut().parts as usize * (1 + self.job.columns.count());
        start + 2 * wave.start as usize..start + 2 * wave.end as usize
    }

    fn cut(&self) -> Cut {
        self.job.batches.cut(self.step)
    }
}
