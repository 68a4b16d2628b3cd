//! Runs an executable on several devices at once, with handles for its arguments and outputs.
//!
//! A launch has a *part* for each replica and partition, which its [`Assignment`] puts on a device.
//! It returns once the parts are queued. Their outputs are [handles](crate::handle), which the next
//! launch can use before they are ready. With a [`Launcher`], you are the device: you take a part,
//! read its arguments, and complete it.
//!
//! ```
//! use tallygrad_core::{Fixed, Shape, TensorType, handle::{Declaration, Handle}};
//! use tallygrad_core::launch::{Assignment, Launch, Launcher, Signature};
//!
//! let scalar = TensorType::f32(Shape::SCALAR);
//! let mut launcher = Launcher::<f32, fn(f32) -> f32, Fixed<8>>::fixed(0..2);
//! let x = launcher.handles_mut().create(Declaration::new())?;
//! launcher.handles_mut().set(x, scalar, 3.0)?;
//!
//! let signature = Signature { arguments: &[scalar], outputs: &[scalar] };
//! let mut outputs = [Handle::NONE; 2];
//! let launch = Launch::new((|x| x * x) as _, signature, Assignment::new(2, 1));
//! launcher.launch(&launch, &[[x], [x]], &mut outputs)?;
//!
//! // What each device does.
//! for device in 0..2 {
//!     let (context, square) = launcher.poll_task(device).expect("its argument is ready");
//!     let (_, &x) = launcher.arguments(&context).next().expect("it has one")?;
//!     launcher.complete(&context, Ok([(scalar, square(x))]));
//! }
//! assert_eq!(launcher.handles().value(outputs[1])?, &9.0);
//! # Ok::<(), tallygrad_core::Error>(())
//! ```
//!
//! # States of a part
//!
//! ```text
//!         its device is free, its arguments are ready          complete
//! Queued ---------------------------------------------> Running --------> outputs ready, or poisoned
//!    |                                                     |
//!    | poisoned argument, deadline or close                | the same
//!    v                                                     v       complete
//! outputs poisoned                                     Abandoned ----------> the device is free
//!                                                 (outputs poisoned)
//! ```
//!
//! A device runs its parts in the order they were launched. An output is on the device that made it,
//! and is refused as an argument on any other.
//!
//! # Failure
//!
//! An error, a panic, a wrong output or a missed deadline poisons that part's outputs. The poison
//! spreads to the parts that depend on them, with the root cause and its [`crate::Origin`],
//! and to nothing else.
//!
//! A running part cannot be stopped. After its deadline its waiters are free, but it keeps its device
//! and its arguments until it returns. For deadlines to take effect, call
//! [`Launcher::handle_timeout`] at [`Launcher::poll_at`]. `tallygrad::blocking::Devices` has a thread
//! that does.

pub(crate) mod crew;
mod executable;
mod submit;

use core::{fmt, iter, ops::Range};

#[cfg(feature = "alloc")]
pub use self::crew::Crew;
#[cfg(feature = "alloc")]
pub(crate) use self::crew::each_piece;
pub use self::{
    executable::{Context, Executable, Form, Frame, RunId, Signature, Status, Trainable},
    submit::{Assignment, Launch, Placement},
};
use crate::{
    error::{Code, Error, Result, Subject},
    handle::{Handle, Handles},
    pool::{Id, Pool},
    table::{Fixed, Table, Tables},
    tensor::TensorType,
    time::Instant,
};

/// Where a part of a launch is in its life. When it has finished, only its outputs remain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TaskState {
    /// It is waiting for its device or its arguments.
    Queued,
    Running,
    /// Its outputs are poisoned, but the device still has its arguments.
    Abandoned,
}

/// One part of a launch. It is on its device's queue until it has finished.
struct Task<X> {
    state: TaskState,
    context: Context,
    executable: X,
    deadline: Option<Instant>,
    /// The first of its arguments, which its outputs follow.
    operands: Option<Id>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Read,
    Donated,
    Output,
}

#[derive(Clone, Copy)]
struct Operand {
    handle: Handle,
    ty: TensorType,
    role: Role,
    next: Option<Id>,
}

type Operands<S> = Pool<Operand, S, 0>;

#[derive(Clone, Copy, Default)]
struct Device {
    in_flight: u32,
    /// The last launch that was counted in `in_flight`.
    newest: RunId,
}

/// How much a launcher has room for.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Capacity {
    /// Live handles.
    pub handles: usize,
    /// Unfinished parts of launches.
    pub tasks: usize,
    /// The arguments and outputs of those parts.
    pub operands: usize,
}

impl Capacity {
    /// Tables of these sizes.
    pub const fn new(handles: usize, tasks: usize, operands: usize) -> Self {
        Self { handles, tasks, operands }
    }
}

/// Checks launches, queues their parts on devices, and settles their outputs.
///
/// It owns the [`Handles`] whose values are `V`. `X` is whatever tells a device what to run, and
/// is cloned for each part. `Fixed<N>` tables hold `N` devices and `N` of each [`Capacity`].
pub struct Launcher<V, X, S: Tables = Fixed<16>> {
    handles: Handles<V, S>,
    tasks: Pool<Task<X>, S::Short, 0>,
    operands: Operands<S>,
    local: Range<u32>,
    devices: <S::Short as Tables>::Of<Device>,
    in_flight_limit: u32,
    last_run: RunId,
    /// The handles' count of poisonings when they were last passed on.
    poisonings: u32,
    /// Counts finished parts, each of which may have made room for a launch.
    finished: u64,
    closed: Option<Error>,
}

impl<V, X, const N: usize> Launcher<V, X, Fixed<N>> {
    /// A launcher for the `local` devices. Parts that are assigned to others are left to them.
    pub const fn fixed(local: Range<u32>) -> Self {
        Self::over(local, Handles::fixed(), Pool::new(), Pool::new(), heapless::Vec::new())
    }
}

#[cfg(feature = "alloc")]
impl<V, X> Launcher<V, X, crate::Heap> {
    /// Like [`Launcher::fixed`], with tables of sizes chosen at run time.
    pub fn with_capacity(local: Range<u32>, capacity: Capacity) -> Self {
        Self::sized_for(local, capacity)
    }
}

impl<V, X, S: Tables> Launcher<V, X, S> {
    #[inline(always)]
    pub(crate) fn sized_for(local: Range<u32>, capacity: Capacity) -> Self {
        let handles = Handles::sized_for(capacity.handles);
        let devices = Table::sized_for(local.len());
        let tasks = Pool::sized_for(capacity.tasks, local.len());
        Self::over(local, handles, tasks, Pool::sized_for(capacity.operands, 0), devices)
    }

    pub(crate) fn heap_bytes(devices: usize, capacity: Capacity) -> usize {
        Handles::<V, S>::heap_bytes(capacity.handles)
            + Pool::<Task<X>, S::Short, 0>::heap_bytes(capacity.tasks, devices)
            + Operands::<S>::heap_bytes(capacity.operands, 0)
            + S::heap_bytes::<Device>(devices)
    }

    #[inline(always)]
    const fn over(
        local: Range<u32>,
        handles: Handles<V, S>,
        tasks: Pool<Task<X>, S::Short, 0>,
        operands: Operands<S>,
        devices: <S::Short as Tables>::Of<Device>,
    ) -> Self {
        Self {
            handles,
            tasks,
            operands,
            local,
            devices,
            in_flight_limit: 32,
            last_run: RunId(0),
            poisonings: 0,
            finished: 0,
            closed: None,
        }
    }

    /// Sets how many unfinished launches a device may have: 32 by default, and at least 1.
    #[must_use]
    #[inline(always)]
    pub const fn in_flight_limit(mut self, limit: u32) -> Self {
        self.in_flight_limit = if limit == 0 { 1 } else { limit };
        self
    }

    /// The devices that this launcher runs parts on.
    pub fn devices(&self) -> Range<u32> {
        self.local.clone()
    }

    /// The table of arguments and outputs.
    pub fn handles(&self) -> &Handles<V, S> {
        &self.handles
    }

    /// The table of arguments and outputs, to create, set and release them.
    pub fn handles_mut(&mut self) -> &mut Handles<V, S> {
        &mut self.handles
    }

    /// The id of the latest launch. No launch has the id that this gives before the first.
    pub fn last_run(&self) -> RunId {
        self.last_run
    }

    /// The local devices, or none if no launch has made tables for them.
    pub(crate) fn devices_in_use(&self) -> impl Iterator<Item = u32> + use<V, X, S> {
        self.devices().take(self.devices.len())
    }

    pub(crate) fn finished(&self) -> u64 {
        self.finished
    }

    pub(crate) fn closed(&self) -> Option<&Error> {
        self.closed.as_ref()
    }

    /// A local device's queue of tasks, and its place in `devices`.
    fn queue(&self, device: u32) -> Option<u32> {
        self.local.contains(&device).then(|| device - self.local.start)
    }
}

impl<V, X: Clone, S: Tables> Launcher<V, X, S> {
    /// Starts the oldest part on `device`, if the device is free and the part's arguments are ready.
    pub fn poll_task(&mut self, device: u32) -> Option<(Context, X)> {
        let id = self.runnable(device)?;
        let task = self.tasks.get_mut(id)?;
        task.state = TaskState::Running;
        Some((task.context, task.executable.clone()))
    }
}

/// The devices' side: starting parts, finishing them, and passing poison on.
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
        outputs(&self.operands, self.first_operand(self.running(context))).map(|output| output.ty)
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
        if let Err(error) = outcome.and_then(|outputs| self.set_outputs(id, outputs.into_iter())) {
            self.poison_outputs(id, error);
        }
        self.retire(id);
        self.propagate();
    }

    /// When to call [`Launcher::handle_timeout`] next, if any unfinished launch has a deadline.
    pub fn poll_at(&self) -> Option<Instant> {
        let live = self.tasks.values().filter(|task| task.state != TaskState::Abandoned);
        live.filter_map(|task| task.deadline).min()
    }

    /// Poisons the outputs of the parts whose deadline has come. One that is running keeps its
    /// arguments and its device until it completes.
    pub fn handle_timeout(&mut self, now: Instant) {
        const LATE: Error =
            Error::new(Code::DeadlineExceeded, "it did not finish before the deadline");
        // Running parts go first, so that those which wait for them are given the root cause.
        for state in [TaskState::Running, TaskState::Queued] {
            self.for_each_task(|this, id| {
                let task = this.tasks.get(id).filter(|task| task.state == state);
                if task.and_then(|task| task.deadline).is_some_and(|deadline| deadline <= now) {
                    this.fail(id, LATE);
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
        while self.poisonings != self.handles.poisonings() {
            self.poisonings = self.handles.poisonings();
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
            if self.tasks.get(id)?.state != TaskState::Queued {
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

    fn fail_if_poisoned(&mut self, id: Id) {
        let poison =
            self.inputs(Some(id)).find_map(|input| self.handles.pinned_type(input.handle).err());
        if let Some(error) = poison {
            self.fail(id, error);
        }
    }

    fn fail(&mut self, id: Id, error: Error) {
        self.poison_outputs(id, error);
        match self.tasks.get_mut(id) {
            Some(task) if task.state != TaskState::Queued => task.state = TaskState::Abandoned,
            _ => self.retire(id),
        }
    }

    fn set_outputs(
        &mut self,
        id: Id,
        mut values: impl Iterator<Item = (TensorType, V)>,
    ) -> Result<()> {
        let mut position = 0;
        for &Operand { handle, .. } in outputs(&self.operands, self.first_operand(Some(id))) {
            let about = |error: Error| error.about(Subject::Output, position);
            let Some((ty, value)) = values.next() else {
                return Err(about(Error::invalid("the executable did not return it")));
            };
            // If someone has poisoned this output alone, the others are still good.
            if let Err(refused) = self.handles.set(handle, ty, value)
                && self.handles.is_pending(handle)
            {
                return Err(about(refused.error));
            }
            position += 1;
        }
        if values.next().is_some() {
            let error = Error::invalid("the executable returned more than {} outputs");
            return Err(error.numbers([position]));
        }
        Ok(())
    }

    fn poison_outputs(&mut self, id: Id, error: Error) {
        let Some(task) = self.tasks.get(id) else { return };
        let error = error.at(task.context.device, Some(task.context.replica));
        for output in outputs(&self.operands, task.operands) {
            self.handles.poison(output.handle, error.clone());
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
        let task = self.tasks.get(id)?;
        (task.state != TaskState::Queued && task.context == *context).then_some(id)
    }

    fn inputs(&self, task: Option<Id>) -> impl Iterator<Item = &Operand> {
        operands(&self.operands, self.first_operand(task)).take_while(|it| it.role != Role::Output)
    }

    fn first_operand(&self, task: Option<Id>) -> Option<Id> {
        self.tasks.get(task?)?.operands
    }

    fn for_each_task(&mut self, mut visit: impl FnMut(&mut Self, Id)) {
        for index in 0..self.tasks.extent() {
            if let Some(id) = self.tasks.nth(index) {
                visit(self, id);
            }
        }
    }
}

/// A task's operands, from its `first`.
fn operands<S: Tables>(all: &Operands<S>, first: Option<Id>) -> impl Iterator<Item = &Operand> {
    iter::successors(first.and_then(|id| all.get(id)), |operand| all.get(operand.next?))
}

fn outputs<S: Tables>(all: &Operands<S>, first: Option<Id>) -> impl Iterator<Item = &Operand> {
    operands(all, first).filter(|operand| operand.role == Role::Output)
}

impl<V, X, S: Tables> fmt::Debug for Launcher<V, X, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launcher")
            .field("devices", &self.local)
            .field("tasks", &self.tasks.len())
            .finish_non_exhaustive()
    }
}
