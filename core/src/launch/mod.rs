//! Runs an executable on several devices at once, with handles for its arguments and outputs.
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

mod assignment;
mod executable;
mod submit;
mod tasks;

use core::{fmt, ops::Range};

pub use self::{
    assignment::{Assignment, Placement},
    executable::{Context, Executable, Form, Frame, RunId, Signature, Status, Trainable},
    submit::Launch,
};
use crate::{
    error::Error,
    handle::{Handle, Handles},
    pool::{Id, Pool},
    table::{Fixed, Table, Tables},
    tensor::TensorType,
    time::Instant,
};

/// Where a part of a launch is in its life. When it has finished, only its outputs remain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// It is waiting for its device or its arguments.
    Queued,
    Running,
    /// Its outputs are poisoned, but the device still has its arguments.
    Abandoned,
}

/// One part of a launch. It is on its device's queue until it has finished.
struct Task<X> {
    state: State,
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
    operands: Pool<Operand, S, 0>,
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
        let (handles, devices) =
            (Handles::sized_for(capacity.handles), Table::sized_for(local.len()));
        let tasks = Pool::sized_for(capacity.tasks, local.len());
        Self::over(local, handles, tasks, Pool::sized_for(capacity.operands, 0), devices)
    }

    pub(crate) fn heap_bytes(devices: usize, capacity: Capacity) -> usize {
        Handles::<V, S>::heap_bytes(capacity.handles)
            + Pool::<Task<X>, S::Short, 0>::heap_bytes(capacity.tasks, devices)
            + Pool::<Operand, S, 0>::heap_bytes(capacity.operands, 0)
            + S::heap_bytes::<Device>(devices)
    }

    #[inline(always)]
    const fn over(
        local: Range<u32>,
        handles: Handles<V, S>,
        tasks: Pool<Task<X>, S::Short, 0>,
        operands: Pool<Operand, S, 0>,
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

impl<V, X, S: Tables> fmt::Debug for Launcher<V, X, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launcher")
            .field("devices", &self.local)
            .field("tasks", &self.tasks.len())
            .finish_non_exhaustive()
    }
}
