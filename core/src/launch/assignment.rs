//! Which device runs which part of a launch.

use crate::error::{Error, Result};

/// Maps each (replica, partition) to a device. Several may share one, and then run in turn.
#[derive(Clone, Copy, Debug)]
pub struct Assignment<'a> {
    replicas: u32,
    partitions: u32,
    devices: Devices<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Devices<'a> {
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
        Self { replicas, partitions, devices: Devices::Wrapped(u32::MAX) }
    }

    /// Deals the parts round devices `0..devices`, in the order of that numbering.
    #[must_use]
    pub const fn over(self, devices: u32) -> Self {
        Self { devices: Devices::Wrapped(devices), ..self }
    }

    /// Lists every part's device, by replica and then by partition.
    #[must_use]
    pub const fn on(self, devices: &'a [u32]) -> Self {
        Self { devices: Devices::Listed(devices), ..self }
    }

    /// Every part, by replica and then by partition. Fails if there are none, too many, or not as
    /// many as were listed.
    pub fn placements(self) -> Result<impl Iterator<Item = Placement> + Clone + use<'a>> {
        Ok((0..self.parts()?).map(move |index| self.placement(index)))
    }

    pub(super) fn parts(&self) -> Result<u32> {
        let Self { replicas, partitions, devices } = *self;
        let parts = replicas.saturating_mul(partitions);
        Err(match devices {
            _ if !(1..=Self::MAX_PARTS).contains(&parts) => {
                Error::invalid("{} replicas of {} partitions are not between 1 and {} parts")
                    .numbers([replicas, partitions, Self::MAX_PARTS])
            }
            Devices::Wrapped(0) => Error::invalid("the assignment has no devices"),
            Devices::Listed(list) if list.len() != parts as usize => {
                Error::invalid("the assignment lists {} devices for {} parts")
                    .numbers([list.len(), parts as usize])
            }
            _ => return Ok(parts),
        })
    }

    pub(super) fn placement(&self, index: u32) -> Placement {
        let (replica, partition) = (index / self.partitions, index % self.partitions);
        let device = match self.devices {
            Devices::Wrapped(count) => (partition * self.replicas + replica) % count,
            Devices::Listed(list) => list[index as usize],
        };
        Placement { replica, partition, device }
    }
}
