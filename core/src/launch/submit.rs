//! Launches going in. Everything is checked before anything is queued or donated.

use core::ops::Range;

use super::{
    Assignment, Context, Device, Launcher, Operand, Placement, Role, RunId, Signature, State, Task,
};
use crate::{
    error::{Code, Error, Result, Subject},
    handle::{Declaration, Handle},
    pool::Id,
    random::{Key, Stream},
    table::{Table, Tables},
    time::Instant,
};

/// What to run, and where.
#[derive(Clone, Debug)]
pub struct Launch<'a, X> {
    executable: X,
    signature: Signature<'a>,
    assignment: Assignment<'a>,
    donated: &'a [usize],
    seed: u64,
    step: i64,
    deadline: Option<Instant>,
}

impl<'a, X> Launch<'a, X> {
    /// A launch at step 0 with seed 0, which donates nothing and has no deadline.
    pub const fn new(executable: X, signature: Signature<'a>, assignment: Assignment<'a>) -> Self {
        Self { executable, signature, assignment, donated: &[], seed: 0, step: 0, deadline: None }
    }

    /// Gives the arguments at these positions to the executable, which may reuse their buffers.
    /// Their handles cannot be read once the launch is accepted.
    #[must_use]
    pub const fn donating(mut self, positions: &'a [usize]) -> Self {
        self.donated = positions;
        self
    }

    /// Sets what each part's [`Context::seed`] is derived from.
    #[must_use]
    pub const fn seeded(mut self, seed: u64, step: i64) -> Self {
        (self.seed, self.step) = (seed, step);
        self
    }

    /// Poisons the outputs of the parts that have not finished by `deadline`.
    #[must_use]
    pub const fn until(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// The types of each part's arguments and outputs.
    pub const fn signature(&self) -> Signature<'a> {
        self.signature
    }
}

/// Gives each list of arguments to a function, until that fails.
type Lists<'a, 'h> = &'a dyn Fn(&mut dyn FnMut(&'h [Handle]) -> Result<()>) -> Result<()>;
/// Takes a local part's position among them, its place and its arguments.
type Visitor<'a, 'h> = &'a mut dyn FnMut(usize, &Placement, &'h [Handle]) -> Result<()>;

/// The local parts of a launch, each with its arguments.
struct Parts<'a, 'h> {
    assignment: &'a Assignment<'a>,
    all: u32,
    local: Range<u32>,
    lists: Lists<'a, 'h>,
}

impl<'h> Parts<'_, 'h> {
    /// The first local part from `index` on, which is moved past it.
    #[inline(never)]
    fn next(&self, index: &mut u32) -> Option<Placement> {
        while *index < self.all {
            let placement = self.assignment.placement(*index);
            *index += 1;
            if self.local.contains(&placement.device) {
                return Some(placement);
            }
        }
        None
    }

    #[inline(never)]
    fn visit(&self, visit: Visitor<'_, 'h>) -> Result<()> {
        let (mut index, mut count) = (0, 0);
        (self.lists)(&mut |arguments| {
            let Some(placement) = self.next(&mut index) else { return Ok(()) };
            count += 1;
            visit(count - 1, &placement, arguments)
        })
    }
}

impl<V, X: Clone, S: Tables> Launcher<V, X, S> {
    /// Queues every local part of a launch, and returns without waiting for arguments or devices.
    ///
    /// `arguments` has one list for each local part, by replica and then by partition. The parts'
    /// pending outputs are written to `outputs` in the same order, and the caller owns them. An
    /// argument may be pending. If it is poisoned, now or later, so are that part's outputs.
    ///
    /// # Errors
    ///
    /// A refused launch changes nothing.
    ///
    /// - `InvalidArgument`: no part is local, a count is wrong, or an argument has the wrong type or
    ///   device, cannot be read, or cannot be donated. It names the argument, replica and device.
    /// - `Busy`: a device is at its in-flight limit, or unfinished launches fill a table.
    /// - `ResourceExhausted`: a table is too small.
    /// - The error that the launcher was closed with.
    pub fn launch<'h, A: AsRef<[Handle]> + ?Sized + 'h>(
        &mut self,
        launch: &Launch<'_, X>,
        arguments: impl IntoIterator<Item = &'h A, IntoIter: Clone>,
        outputs: &mut [Handle],
    ) -> Result<RunId> {
        let arguments = arguments.into_iter();
        let listed = arguments.clone().take(Assignment::MAX_PARTS as usize + 1).count();
        let lists: Lists = &|visit| arguments.clone().try_for_each(|list| visit(list.as_ref()));
        self.submit(launch, listed, lists, outputs)
    }

    /// [`Launcher::launch`], compiled once for all types of lists.
    #[inline(never)]
    fn submit(
        &mut self,
        launch: &Launch<X>,
        listed: usize,
        lists: Lists,
        outputs: &mut [Handle],
    ) -> Result<RunId> {
        if let Some(error) = &self.closed {
            return Err(error.clone());
        }
        let assignment = &launch.assignment;
        let parts = &Parts { assignment, all: assignment.parts()?, local: self.devices(), lists };
        let mut index = 0;
        let count = core::iter::from_fn(|| parts.next(&mut index)).count();
        check_counts(launch, count, listed, outputs.len())?;
        parts.visit(&mut |_, &Placement { replica, device, .. }, arguments| {
            let checked = self.check_arguments(launch, parts, device, arguments);
            checked.map_err(|error| error.at(device, Some(replica)))
        })?;
        self.check_room(launch, count, parts)?;

        self.last_run.0 += 1;
        let each = launch.signature.outputs.len();
        parts.visit(&mut |index, placement, arguments| {
            self.enqueue(launch, placement, arguments, &mut outputs[index * each..][..each])
        })?;
        Ok(self.last_run)
    }

    fn check_arguments(
        &self,
        launch: &Launch<X>,
        parts: &Parts,
        device: u32,
        arguments: &[Handle],
    ) -> Result<()> {
        let types = launch.signature.arguments;
        if arguments.len() != types.len() {
            return Err(Error::invalid("expected {} arguments, found {}")
                .numbers([types.len(), arguments.len()]));
        }
        for (position, &handle) in arguments.iter().enumerate() {
            let mut checked = self.handles.check_argument(handle, &types[position], device);
            if launch.donated.contains(&position) {
                checked = checked.and_then(|()| self.check_donation(handle, parts));
            }
            checked.map_err(|error| error.about(Subject::Argument, position))?;
        }
        Ok(())
    }

    fn check_donation(&self, handle: Handle, parts: &Parts) -> Result<()> {
        let mut uses = 0;
        parts.visit(&mut |_, _, arguments| {
            arguments.iter().for_each(|&other| uses += usize::from(other == handle));
            Ok(())
        })?;
        if uses > 1 {
            return Err(Error::invalid("a donated tensor appears twice in the launch"));
        }
        self.handles.check_donation(handle)
    }

    fn check_room(&mut self, launch: &Launch<X>, count: usize, parts: &Parts) -> Result<()> {
        let devices = self.local.len();
        if !(self.tasks.add_queues(devices) && self.devices.extend_to(devices, Device::default)) {
            return Err(Error::exhausted("the tables have room for {} devices, not {}")
                .numbers([self.devices.capacity(), devices]));
        }
        let Signature { arguments, outputs } = launch.signature;
        let operands = count.saturating_mul(arguments.len() + outputs.len());
        if count > self.tasks.capacity() || operands > self.operands.capacity() {
            return Err(Error::exhausted("the tables are too small for {} parts with {} operands")
                .numbers([count, operands]));
        }
        parts.visit(&mut |_, &Placement { device, .. }, _| {
            if self.devices[(device - self.local.start) as usize].in_flight >= self.in_flight_limit
            {
                let error = Error::new(Code::Busy, "{} launches are unfinished");
                return Err(error.numbers([self.in_flight_limit]).at(device, None));
            }
            Ok(())
        })?;
        let outputs = count * outputs.len();
        let room = self.handles.check_room(outputs);
        let room_later = room.is_err()
            && self.tasks.len() > 0
            && self.handles.check_room(outputs.saturating_sub(self.handles.lingering())).is_ok();
        if room_later || count > self.tasks.room() || operands > self.operands.room() {
            return Err(Error::new(Code::Busy, "unfinished launches fill the tables"));
        }
        room
    }

    /// Room has been checked, so this does not fail.
    fn enqueue(
        &mut self,
        launch: &Launch<X>,
        &Placement { replica, partition, device }: &Placement,
        arguments: &[Handle],
        outputs: &mut [Handle],
    ) -> Result<()> {
        let (mut next, signature) = (None, launch.signature);
        for at in (0..arguments.len() + outputs.len()).rev() {
            let (handle, ty, role) = match at.checked_sub(arguments.len()) {
                Some(at) => {
                    let ty = &signature.outputs[at];
                    outputs[at] = self.handles.create(Declaration::new().of(*ty).on(device))?;
                    (outputs[at], ty, Role::Output)
                }
                None => {
                    let role =
                        if launch.donated.contains(&at) { Role::Donated } else { Role::Read };
                    (arguments[at], &signature.arguments[at], role)
                }
            };
            next = self.link(Operand { handle, ty: *ty, role, next });
        }
        let (run, step) = (self.last_run, launch.step);
        let key = Key::new(launch.seed, Stream::Launch).fold(step as u64).fold(replica.into());
        let context = Context {
            run,
            step,
            replica,
            partition,
            device,
            seed: key.bits(partition.into()).max(1),
        };
        let executable = launch.executable.clone();
        let task = Task {
            state: State::Queued,
            context,
            executable,
            deadline: launch.deadline,
            operands: next,
        };

        let queue = device - self.local.start;
        let counts = &mut self.devices[queue as usize];
        counts.in_flight += u32::from(core::mem::replace(&mut counts.newest, run) != run);
        if let Ok(id) = self.tasks.insert(task) {
            self.tasks.enqueue(queue, id);
            self.fail_if_poisoned(id);
        }
        Ok(())
    }

    fn link(&mut self, operand: Operand) -> Option<Id> {
        self.handles.pin(operand.handle);
        if operand.role == Role::Donated {
            self.handles.donate(operand.handle);
        }
        self.operands.insert(operand).ok()
    }
}

fn check_counts<X>(launch: &Launch<X>, parts: usize, lists: usize, outputs: usize) -> Result<()> {
    let (arguments, needed) =
        (launch.signature.arguments.len(), parts.saturating_mul(launch.signature.outputs.len()));
    Err(if parts == 0 {
        Error::invalid("the assignment has no local device")
    } else if lists != parts {
        Error::invalid("{} local parts need as many lists of arguments, not {}")
            .numbers([parts, lists])
    } else if outputs != needed {
        Error::invalid("the launch has {} outputs, but there are places for {}")
            .numbers([needed, outputs])
    } else if let Some(&position) = launch.donated.iter().find(|&&position| position >= arguments) {
        Error::invalid("there is no argument {} to donate").numbers([position])
    } else {
        return Ok(());
    })
}
