//! The item that a worker sends to the outfeed after each replica.

use crate::{
    buffer::Buffer,
    error::Result,
    outfeed::{Item, Outfeed, Sent, Sink, WhenFull},
    shape::Shape,
    table::Tables,
    tensor::{TensorType, View},
};

/// What one replica did in one step.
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

    pub(super) fn send(&self, outfeed: &mut dyn Sink) -> Result<Sent> {
        let counts = [self.step, self.epoch, self.replica, self.rows].map(u32::cast_signed);
        outfeed.send(
            Self::CONSUMER,
            &[View::i32([4], &counts)?, View::f32(Shape::SCALAR, &[self.loss])?],
        )
    }
}
