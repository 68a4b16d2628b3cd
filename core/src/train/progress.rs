//! What a run tells its host: each replica's progress, its position between steps, and its outcome.

use crate::{
    buffer::Buffer,
    error::Result,
    outfeed::{Item, Outfeed, Sent, Sink, WhenFull},
    shape::Shape,
    table::Tables,
    tensor::{TensorType, View},
};

/// Where a run is, between two steps. With the settings, the step fixes the place in the data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Position {
    pub(crate) step: u32,
    /// The losses of the last step's epoch so far, each times its rows.
    pub(crate) loss: f64,
}

impl Position {
    /// The steps that have been taken.
    pub fn step(&self) -> u32 {
        self.step
    }

    /// The losses of the last step's epoch so far, each times its rows.
    #[doc(hidden)] // For the command line, and not stable.
    pub fn loss_sum(&self) -> f64 {
        self.loss
    }
}

/// What a finished run did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Outcome {
    /// The steps taken.
    pub steps: u32,
    /// The mean loss over the rows of the last epoch.
    pub loss: f32,
    /// Where it stopped, for a [`Checkpoint`](super::Checkpoint).
    pub position: Position,
}

/// What one replica did in one step. A worker sends it to the outfeed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Progress {
    /// The step, from 0.
    pub step: u32,
    /// The epoch, from 0.
    pub epoch: u32,
    /// The replica.
    pub replica: u32,
    /// The device that ran it.
    pub device: u32,
    /// The rows that it had.
    pub rows: u32,
    /// Their mean loss, before the step's update.
    pub loss: f32,
}

impl Progress {
    /// The outfeed consumer that these items go to.
    pub const CONSUMER: u32 = u32::MAX;
    /// The `f32`s that a reader's buffer needs for one.
    pub const ITEM_LEN: usize = 5;

    /// Registers the consumer. Fails as [`Outfeed::register`] does.
    pub fn register<B: Buffer<Element = u8>, S: Tables>(
        outfeed: &mut Outfeed<B, S>,
        when_full: WhenFull,
    ) -> Result<()> {
        outfeed.register(
            Self::CONSUMER,
            &[TensorType::i32([4]), TensorType::f32(Shape::SCALAR)],
            when_full,
        )
    }

    /// Reads an item, or gives `None` if it is another consumer's.
    pub fn from_item(item: &Item<'_>) -> Option<Self> {
        match (item.consumer, bytemuck::cast_slice(item.as_i32())) {
            (Self::CONSUMER, &[step, epoch, replica, rows, loss]) => Some(Self {
                step,
                epoch,
                replica,
                device: item.device,
                rows,
                loss: f32::from_bits(loss),
            }),
            _ => None,
        }
    }

    pub(crate) fn send(&self, outfeed: &mut dyn Sink) -> Result<Sent> {
        let counts = [self.step, self.epoch, self.replica, self.rows].map(u32::cast_signed);
        outfeed.send(
            Self::CONSUMER,
            &[View::i32([4], &counts)?, View::f32(Shape::SCALAR, &[self.loss])?],
        )
    }
}
