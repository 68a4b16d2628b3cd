//! The devices' side: starting parts, finishing them, and passing poison on.

use super::{Context, Launcher, Operand, Role, RunId, State};
use crate::{
    error::{Code, Error, Result, Subject},
    pool::Id,
    table::Tables,
    tensor::TensorType,
    time::Instant,
};

impl<V, X: Clone, S: Tables> Launcher<V, X, S> {
    /// Starts the oldest part on `device`, if the device is free and the part's arguments are ready.
    pub fn poll_task(&mut self, device: u32) -> Option<(Context, X)> {
        let id = self.runnable(device)?;
        let task = self.tasks.get_mut(id)?;
        task.state = State::Running;
        Some((task.context, task.executable.clone()))
    }
}

impl<V, X, S: Tables> Launcher<V, X, S> {
    /// The arguments of a running part. One is an error if it has been poisoned since the part
    /// started, or taken by [`Launcher::take_donated`].
    pub fn arguments(&self, context: &Context) -> impl Iterator<Item = Result<(TensorType, &V)>> {
        self.inputs(self.running(context)).map(|Operand { handle, ty, .. }| {
            let value = self.handles.pinned_value(*handle)?;
            Ok((*self.handles.pinned_type(*handle)?.unwrap_or(ty), value))
        })
    }

    /// The types that a running part's outputs must fit.
    pub fn output_types(&self, context: &Context) -> impl Iterator<Item = TensorType> {
        let operands = self.operands(self.running(context));
        operands.filter(|operand| operand.role == Role::Output).map(|operand| operand.ty)
    }

    /// Whether every local part of `run`, and of the launches before it, has left its device.
    pub fn has_finished(&self, run: RunId) -> bool {
        let oldest = |device| self.tasks.get(self.tasks.front(self.queue(device)?)?);
        self.devices_in_use().filter_map(oldest).all(|task| task.context.run > run)
    }

    /// Moves a donated argument out to its running part. Nobody else is reading it by then.
    pub fn take_donated(&mut self, context: &Context, position: usize) -> Option<V> {
        let operand = *self.inputs(self.running(context)).nth(position)?;
        (operand.role == Role::Donated).then(|| self.handles.take_donated(operand.handle))?
    }

    /// Finishes a running part and frees its device. An error, or an output that does not fit the
    /// signature, poisons all the part's outputs and whatever depends on them.
    pub fn complete(
        &mut self,
        context: &Context,
        outcome: Result<impl IntoIterator<Item = (TensorType, V)>>,
    ) {
        let Some(id) = self.running(context) else { return };
        if let Err(error) =
            outcome.and_then(|outputs| self.set_outputs(id, &mut outputs.into_iter()))
        {
            self.poison_outputs(id, error);
        }
        self.retire(id);
        self.propagate();
    }

    /// When to call [`Launcher::handle_timeout`] next, if any unfinished launch has a deadline.
    pub fn poll_at(&self) -> Option<Instant> {
        let tasks =
            (0..self.tasks.extent()).filter_map(|index| self.tasks.get(self.tasks.nth(index)?));
        tasks.filter(|task| task.state != State::Abandoned).filter_map(|task| task.deadline).min()
    }

    /// Poisons the outputs of the parts whose deadline has come. One that is running keeps its
    /// arguments and its device until it completes.
    pub fn handle_timeout(&mut self, now: Instant) {
        let late = || Error::new(Code::DeadlineExceeded, "it did not finish before the deadline");
        // Running parts go first, so that those which wait for them are given the root cause.
        for state in [State::Running, State::Queued] {
            self.for_each_task(|this, id| {
                let task = this.tasks.get(id).filter(|task| task.state == state);
                if task.and_then(|task| task.deadline).is_some_and(|deadline| deadline <= now) {
                    this.fail(id, late());
                }
            });
            self.propagate();
        }
    }

    /// Poisons the outputs of every unfinished part, and refuses later launches, with `error`.
    pub fn close(&mut self, error: Error) {
        let error = self.closed.get_or_insert(error).clone();
        self.for_each_task(|this, id| this.fail(id, error.clone()));
    }

    /// Fails the parts that depend on a poisoned handle, and those that depend on them. The calls
    /// that start, finish and time out parts do this too.
    pub fn propagate(&mut self) {
        while core::mem::replace(&mut self.poisonings, self.handles.poisonings()) != self.poisonings
        {
            self.for_each_task(Self::fail_if_poisoned);
        }
    }

    /// The part that `poll_task` would start.
    pub(crate) fn peek(&mut self, device: u32) -> Option<Context> {
        let id = self.runnable(device)?;
        Some(self.tasks.get(id)?.context)
    }

    fn runnable(&mut self, device: u32) -> Option<Id> {
        loop {
            self.propagate();
            let id = self.tasks.front(self.queue(device)?)?;
            if self.tasks.get(id)?.state != State::Queued {
                return None;
            }
            match self.has_inputs(id) {
                Ok(is_ready) => return is_ready.then_some(id),
                Err(error) => self.fail(id, error),
            }
        }
    }

    /// A pending argument's type may have been unknown at launch, so it is checked again here.
    fn has_inputs(&self, id: Id) -> Result<bool> {
        for (position, Operand { handle, ty, role, .. }) in self.inputs(Some(id)).enumerate() {
            let Some(found) = self.handles.pinned_type(*handle)? else { return Ok(false) };
            ty.check(found).map_err(|error| error.about(Subject::Argument, position))?;
            if *role == Role::Donated && self.handles.uses(*handle) > 1 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn fail_if_poisoned(&mut self, id: Id) {
        let poison =
            self.inputs(Some(id)).find_map(|input| self.handles.pinned_type(input.handle).err());
        if let Some(error) = poison {
            self.fail(id, error);
        }
    }

    fn fail(&mut self, id: Id, error: Error) {
        self.poison_outputs(id, error);
        match self.tasks.get_mut(id) {
            Some(task) if task.state != State::Queued => task.state = State::Abandoned,
            _ => self.retire(id),
        }
    }

    #[inline(never)]
    fn set_outputs(
        &mut self,
        id: Id,
        values: &mut dyn Iterator<Item = (TensorType, V)>,
    ) -> Result<()> {
        let (mut next, mut position) = (self.first_operand(Some(id)), 0);
        while let Some(&Operand { handle, role, .. }) = self.step(&mut next) {
            if role == Role::Output {
                let value =
                    values.next().ok_or_else(|| Error::invalid("the executable did not return it"));
                let set = value.and_then(|(ty, value)| {
                    match self.handles.set(handle, ty, value) {
                        // Someone has poisoned this output alone, which leaves the others good.
                        Err(_) if !matches!(self.handles.pinned_type(handle), Ok(None)) => Ok(()),
                        set => Ok(set?),
                    }
                });
                set.map_err(|error| error.about(Subject::Output, position))?;
                position += 1;
            }
        }
        match values.next() {
            Some(_) => {
                Err(Error::invalid("the executable returned more than {} outputs")
                    .numbers([position]))
            }
            None => Ok(()),
        }
    }

    fn poison_outputs(&mut self, id: Id, error: Error) {
        let Some(task) = self.tasks.get(id) else { return };
        let (mut next, error) =
            (task.operands, error.at(task.context.device, Some(task.context.replica)));
        while let Some(&Operand { handle, role, .. }) = self.step(&mut next) {
            if role == Role::Output {
                self.handles.poison(handle, error.clone());
            }
        }
    }

    fn retire(&mut self, id: Id) {
        let Some(task) = self.tasks.get(id) else { return };
        let (Context { run, device, .. }, mut next) = (task.context, task.operands);
        // A launch's parts on one device are next to each other in its queue.
        let is_sibling = |id: Option<Id>| {
            id.and_then(|id| self.tasks.get(id)).is_some_and(|it| it.context.run == run)
        };
        if !is_sibling(self.tasks.ahead(id)) && !is_sibling(self.tasks.behind(id)) {
            let device = &mut self.devices[(device - self.local.start) as usize];
            device.in_flight -= 1;
            if device.newest == run {
                device.newest = RunId::default();
            }
        }
        self.tasks.remove(id);
        while let Some(operand) = next.and_then(|id| self.operands.remove(id)) {
            self.handles.unpin(operand.handle);
            next = operand.next;
        }
        self.finished += 1;
    }

    fn running(&self, context: &Context) -> Option<Id> {
        let id = self.tasks.front(self.queue(context.device)?)?;
        self.tasks
            .get(id)
            .filter(|task| task.state != State::Queued && task.context == *context)?;
        Some(id)
    }

    fn inputs(&self, id: Option<Id>) -> impl Iterator<Item = &Operand> {
        let mut next = self.first_operand(id);
        core::iter::from_fn(move || self.step(&mut next).filter(|it| it.role != Role::Output))
    }

    fn operands(&self, id: Option<Id>) -> impl Iterator<Item = &Operand> {
        let mut next = self.first_operand(id);
        core::iter::from_fn(move || self.step(&mut next))
    }

    fn first_operand(&self, task: Option<Id>) -> Option<Id> {
        self.tasks.get(task?)?.operands
    }

    fn step(&self, next: &mut Option<Id>) -> Option<&Operand> {
        self.operands.get((*next)?).inspect(|operand| *next = operand.next)
    }

    fn for_each_task(&mut self, mut visit: impl FnMut(&mut Self, Id)) {
        for index in 0..self.tasks.extent() {
            if let Some(id) = self.tasks.nth(index) {
                visit(self, id);
            }
        }
    }
}
