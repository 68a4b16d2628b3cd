//! Items as bytes, for a device at the other end of a wire.

use super::{HEADER_BYTES, Outfeed, Sent};
use crate::{
    buffer::Buffer,
    error::{Error, Result},
    table::Tables,
    tensor::View,
};

const MAGIC: u32 = 271_828;

/// What the bytes that were given to [`Outfeed::send_frame`] began with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use = "it says how many of the bytes were used"]
pub enum Framed {
    /// Part of a frame. Nothing was used.
    Incomplete {
        /// The bytes to have before trying again, those already given included.
        needed: usize,
    },
    /// An item. Its bytes were used, unless it stalled.
    Item {
        /// What became of it.
        sent: Sent,
        /// The length of its frame.
        len: usize,
    },
    /// The device's last frame, of [`HEADER_BYTES`]. Its reader stops after the items before it.
    End,
}

/// Writes an item's frame at the start of `out`, and gives its length. Consumer 0, with no arrays,
/// is a device's last frame.
///
/// A frame is little-endian 32-bit words: 271828, the consumer, and then the arrays' elements. It has
/// no checksum, and no length, since the consumer's registration gives that.
///
/// Fails with `ResourceExhausted` if `out` is too short, or `InvalidArgument` if consumer 0 has arrays.
pub fn write_frame(consumer: u32, arrays: &[View<'_>], out: &mut [u8]) -> Result<usize> {
    if consumer == 0 && !arrays.is_empty() {
        return Err(Error::invalid("the last frame has no arrays"));
    }
    let sizes = arrays.iter().map(|array| size_of_val(array.words()));
    let (len, room) = (sizes.fold(HEADER_BYTES, usize::saturating_add), out.len());
    let out = out.get_mut(..len).ok_or_else(|| {
        Error::exhausted("the frame has {} bytes, but the buffer has {}").numbers([len, room])
    })?;
    let payload = arrays.iter().flat_map(|array| bytemuck::cast_slice::<_, u32>(array.words()));
    let words = [MAGIC, consumer].into_iter().chain(payload.copied());
    out.as_chunks_mut().0.iter_mut().zip(words).for_each(|(out, word)| *out = word.to_le_bytes());
    Ok(len)
}

impl<B: Buffer<Element = u8>, S: Tables> Outfeed<B, S> {
    /// [`Outfeed::send`] for the frame at the start of `bytes`, which came from `device`.
    ///
    /// A wrong first word or an unknown consumer is `InvalidArgument`, and changes nothing. Frames
    /// cannot be found again in a stream after that, so start the connection afresh.
    pub fn send_frame(&mut self, device: u32, bytes: &[u8]) -> Result<Framed> {
        let [magic, consumer, payload @ ..] = bytes.as_chunks::<4>().0 else {
            return Ok(Framed::Incomplete { needed: HEADER_BYTES });
        };
        let [magic, consumer] = [*magic, *consumer].map(u32::from_le_bytes);
        if magic != MAGIC {
            return Err(Error::invalid("a frame begins with {}, not {}").numbers([MAGIC, magic]));
        }
        if consumer == 0 {
            self.lane(device)?.ended = true;
            self.progress = true;
            return Ok(Framed::End);
        }
        let index = self.find(consumer)?;
        let len = self.consumers[index].bytes;
        let Some(payload) = payload.get(..(len - HEADER_BYTES) / 4) else {
            return Ok(Framed::Incomplete { needed: len });
        };
        let pieces = payload.chunks(64).map(|words| {
            let native = words.iter().flat_map(|&word| u32::from_le_bytes(word).to_ne_bytes());
            native.collect::<heapless::Vec<u8, 256>>()
        });
        Ok(Framed::Item { sent: self.push(device, index, pieces)?, len })
    }
}
