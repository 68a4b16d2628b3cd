//! Launches going in: what runs where. Everything is checked before anything is queued or donated.

use super::{Context, Device, Launcher, Operand, Role, RunId, Signature, Task, TaskState};
use crate::{
    error::{Code, Error, Result, Subject},
    handle::{Declaration, Handle},
    pool::Id,
    table::{Table, Tables},
    time::Instant,
};

/// Maps each (replica, partition) to a device. Several may share one, and then run in turn.
#[derive(Clone, Copy, Debug)]
pub struct Assignment<'a> {
    replicas: u32,
    partitions: u32,
    devices: Mapping<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Mapping<'a> {
    /// The default numbering, modulo this.
    Wrapped(u32),
    Listed(&'a [u32]),
}

/// One part of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Placement {
    /// The replica.
    pub replica: u32,
    /// The partition of that replica.
    pub partition: u32,
    /// The device that runs it.
    pub device: u32,
}

impl<'a> Assignment<'a> {
    /// The most parts that a launch can have.
    pub const MAX_PARTS: u32 = 1 << 16;

    /// Puts each part on a device of its own, numbered `partition * replicas + replica`.
    pub const fn new(replicas: u32, partitions: u32) -> Self {
        Self { replicas, partitions, devices: Mapping::Wrapped(u32::MAX) }
    }

    /// Deals the parts round devices `0..devices`, in the order of that numbering.
    #[must_use]
    pub const fn over(self, devices: u32) -> Self {
        Self { devices: Mapping::Wrapped(devices), ..self }
    }

    /// Lists every part's device, by replica and then by partition.
    #[must_use]
    pub const fn on(self, devices: &'a [u32]) -> Self {
        Self { devices: Mapping::Listed(devices), ..self }
    }

    /// Every part, by replica and then by partition. Fails if there are none, too many, or not as
    /// many as were listed.
    pub fn placements(self) -> Result<impl Iterator<Item = Placement> + Clone + use<'a>> {
        let Self { replicas, partitions, devices } = self;
        let parts = replicas.saturating_mul(partitions);
        if !(1..=Self::MAX_PARTS).contains(&parts) {
            let message = "{} replicas of {} partitions are not between 1 and {} parts";
            return Err(Error::invalid(message).numbers([replicas, partitions, Self::MAX_PARTS]));
        }
        match devices {
            Mapping::Wrapped(0) => return Err(Error::invalid("the assignment has no devices")),
            Mapping::Listed(list) if list.len() != parts as usize => {
                return Err(Error::invalid("the assignment lists {} devices for {} parts")
                    .numbers([list.len(), parts as usize]));
            }
            _ => {}
        }
        Ok((0..parts).map(move |index| {
            let (replica, partition) = (index / partitions, index % partitions);
            let device = match devices {
                Mapping::Wrapped(count) => (partition * replicas + replica) % count,
                Mapping::Listed(list) => list[index as usize],
            };
            Placement { replica, partition, device }
        }))
    }
}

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
    ///
    /// A part waits for earlier readers of what it is given. A launch is refused if a donated
    /// argument appears twice in it, or has a second owner.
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

/// The local parts of a launch, each with its arguments.
trait Parts<'h>: Iterator<Item = (Placement, &'h [Handle])> + Clone {}

impl<'h, I: Iterator<Item = (Placement, &'h [Handle])> + Clone> Parts<'h> for I {}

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
        self.closed.clone().map_or(Ok(()), Err)?;
        let local = self.devices();
        let placements =
            launch.assignment.placements()?.filter(|part| local.contains(&part.device));
        let lists = arguments.into_iter().map(A::as_ref);
        let count = placements.clone().count();
        let listed = lists.clone().take(Assignment::MAX_PARTS as usize + 1).count();
        check_counts(launch, count, listed, outputs.len())?;

        let parts = placements.zip(lists);
        for (Placement { replica, device, .. }, arguments) in parts.clone() {
            let checked = self.check_arguments(launch, &parts, device, arguments);
            checked.map_err(|error| error.at(device, Some(replica)))?;
        }
        self.check_room(launch, count, &parts)?;

        self.last_run.0 += 1;
        let each = launch.signature.outputs.len();
        for (index, (placement, arguments)) in parts.enumerate() {
            self.enqueue(launch, placement, arguments, &mut outputs[index * each..][..each])?;
        }
        Ok(self.last_run)
    }

    fn check_arguments<'h>(
        &self,
        launch: &Launch<X>,
        parts: &impl Parts<'h>,
        device: u32,
        arguments: &[Handle],
    ) -> Result<()> {
        let types = launch.signature.arguments;
        if arguments.len() != types.len() {
            return Err(Error::invalid("expected {} arguments, found {}")
                .numbers([types.len(), arguments.len()]));
        }
        for (position, (&handle, ty)) in arguments.iter().zip(types).enumerate() {
            let about = |error: Error| error.about(Subject::Argument, position);
            self.handles.check_argument(handle, ty, device).map_err(about)?;
            if launch.donated.contains(&position) {
                self.check_donation(handle, parts).map_err(about)?;
            }
        }
        Ok(())
    }

    fn check_donation<'h>(&self, handle: Handle, parts: &impl Parts<'h>) -> Result<()> {
        let all = parts.clone().flat_map(|(_, arguments)| arguments);
        if all.filter(|&&other| other == handle).count() > 1 {
            return Err(Error::invalid("a donated tensor appears twice in the launch"));
        }
        self.handles.check_donation(handle)
    }

    fn check_room<'h>(
        &mut self,
        launch: &Launch<X>,
        count: usize,
        parts: &impl Parts<'h>,
    ) -> Result<()> {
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
        for (Placement { device, .. }, _) in parts.clone() {
            let Device { in_flight, .. } = self.devices[(device - self.local.start) as usize];
            if in_flight >= self.in_flight_limit {
                let error = Error::new(Code::Busy, "{} launches are unfinished");
                return Err(error.numbers([self.in_flight_limit]).at(device, None));
            }
        }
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
        Placement { replica, partition, device }: Placement,
        arguments: &[Handle],
        outputs: &mut [Handle],
    ) -> Result<()> {
        // The list of operands is linked from its end.
        let mut next = None;
        for (output, &ty) in outputs.iter_mut().zip(launch.signature.outputs).rev() {
            *output = self.handles.create(Declaration::new().of(ty).on(device))?;
            next = self.link(Operand { handle: *output, ty, role: Role::Output, next });
        }
        for (at, (&handle, &ty)) in
            arguments.iter().zip(launch.signature.arguments).enumerate().rev()
        {
            let role = if launch.donated.contains(&at) { Role::Donated } else { Role::Read };
            next = self.link(Operand { handle, ty, role, next });
        }
        let (run, step) = (self.last_run, launch.step);
        let seed = Context::seed_of(launch.seed, step, replica, partition);
        let task = Task {
            state: TaskState::Queued,
            context: Context { run, step, replica, partition, device, seed },
            executable: launch.executable.clone(),
            deadline: launch.deadline,
            operands: next,
        };

        let queue = device - self.local.start;
        let counts = &mut self.devices[queue as usize];
        if counts.newest != run {
            counts.newest = run;
            counts.in_flight += 1;
        }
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
    let arguments = launch.signature.arguments.len();
    let needed = parts.saturating_mul(launch.signature.outputs.len());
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
