//! What a device runs: the trait, and what each run is given.

use core::fmt;

use crate::{
    error::{Error, Result},
    kernel::Simd,
    outfeed::{Sent, Sink},
    random::{Key, Stream},
    tensor::{TensorType, View, ViewMut},
};

/// The types of an executable's arguments and outputs.
#[derive(Clone, Copy, Debug)]
pub struct Signature<'a> {
    /// What it reads.
    pub arguments: &'a [TensorType],
    /// What it writes.
    pub outputs: &'a [TensorType],
}

/// Names a launch. All its replicas share it, and no other launch of the same launcher has it.
///
/// Each launcher counts its own launches, from 1, since small targets have no 64-bit atomic to count
/// them for the whole process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct RunId(pub u64);

/// Which part of which launch is running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Context {
    /// The launch.
    pub run: RunId,
    /// The step that was given with the launch.
    pub step: i64,
    /// The replica.
    pub replica: u32,
    /// The partition of that replica.
    pub partition: u32,
    /// The device.
    pub device: u32,
    /// For the executable's randomness. It is never 0, and depends only on the launch's seed, the
    /// step, the replica and the partition.
    pub seed: u64,
}

impl Context {
    /// The [`Context::seed`] of a part of a launch that has this `seed`.
    pub(crate) fn seed_of(seed: u64, step: i64, replica: u32, partition: u32) -> u64 {
        let key = Key::new(seed, Stream::Launch).fold(step as u64).fold(replica.into());
        key.bits(partition.into()).max(1)
    }
}

/// Everything that one run of an executable works on. Each poll of the run sees the same data.
#[non_exhaustive]
pub struct Frame<'a, 't> {
    /// Which part of which launch this is.
    pub context: Context,
    /// The tensors to read.
    pub arguments: &'a [View<'t>],
    /// The tensors to write. They start with whatever was there before.
    pub outputs: &'a mut [ViewMut<'t>],
    /// Working memory, which keeps its contents from one poll of a run to the next.
    pub arena: &'a mut [f32],
    /// Where [`Frame::send`] sends.
    pub outfeed: Option<&'a mut dyn Sink>,
    /// The vector instructions to use.
    pub simd: Simd,
    /// Threads that it may share its work with. Their part is not paused for a budget.
    #[cfg(feature = "alloc")]
    pub crew: Option<&'a dyn super::Crew>,
}

impl<'a, 't> Frame<'a, 't> {
    /// A frame for a run outside any launch, with no outfeed.
    pub fn new(
        arguments: &'a [View<'t>],
        outputs: &'a mut [ViewMut<'t>],
        arena: &'a mut [f32],
    ) -> Self {
        Self {
            context: Context::default(),
            arguments,
            outputs,
            arena,
            outfeed: None,
            simd: Simd::best(),
            #[cfg(feature = "alloc")]
            crew: None,
        }
    }

    /// Sends an item to the outfeed. After [`Sent::Stalled`], return [`Status::Stalled`] and send
    /// it again in the next poll. Fails as the outfeed does, or with `FailedPrecondition` if the
    /// run has none.
    pub fn send(&mut self, consumer: u32, arrays: &[View<'_>]) -> Result<Sent> {
        let outfeed =
            self.outfeed.as_mut().ok_or_else(|| Error::out_of_turn("this run has no outfeed"))?;
        outfeed.send(consumer, arrays)
    }
}

impl fmt::Debug for Frame<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("context", &self.context).finish_non_exhaustive()
    }
}

/// Why a poll returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Status {
    /// The outputs are written.
    Done,
    /// There is more to do. Poll again.
    Yielded,
    /// The outfeed is full. Poll again when it has room.
    Stalled,
}

/// A tensor that is trained, and the form in which its gradient is given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Trainable {
    /// Where it is in the flat vector of weights.
    pub weights: core::ops::Range<usize>,
    /// The form of its gradient.
    pub form: Form,
}

/// How an executable that trains gives one tensor's gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Form {
    /// In output 0, after the earlier tensors that are there.
    Dense,
    /// The same, with a flag after all those gradients: 1 if the run used the tensor, else 0. The
    /// optimizer passes over a tensor that no replica used. That includes its momentum and decay, and
    /// Adam counts its steps separately.
    Optional,
    /// In two further outputs: `i32[rows, lookups]` indices of the tensor's rows, and
    /// `f32[rows, lookups, width]` to add at those. An index of -1 is passed over. The optimizer
    /// leaves other rows alone.
    Rows {
        /// The elements in a row of the tensor.
        width: usize,
        /// How many of its rows each row of the batch looks up.
        lookups: usize,
    },
    /// It has no gradient. The forward pass gives its next value, in output 0 after the flags and
    /// the earlier state. The replicas' values are averaged in order, and replace it. That mean is
    /// weighted by rows, as is the mean of a federated round's workers. State has no optimizer state,
    /// no clipping and no weight decay.
    State,
}

impl Form {
    /// The most tensors of a model whose gradients can be [`Form::Rows`].
    pub const MAX_TABLES: usize = 8;
}

/// A computation that can be paused. Each device has its own instance.
pub trait Executable {
    /// The `f32`s of working memory that it needs for tensors up to these sizes. It fails here,
    /// before anything runs, if it cannot work with them.
    fn arena_len(&self, signature: &Signature<'_>) -> Result<usize> {
        let _ = signature;
        Ok(0)
    }

    /// Offers it a crew of so many `threads` for runs of up to so many `rows`, and gives how many it
    /// can use. [`Executable::arena_len`] then allows for those.
    fn allow_threads(&mut self, threads: usize, rows: usize) -> usize {
        let _ = (threads, rows);
        1
    }

    /// The outfeed consumers that it sends to, and each one's array, or `None` past the last.
    fn consumer(&self, index: usize) -> Option<(u32, TensorType)> {
        let _ = index;
        None
    }

    /// For training: the tensors that it gives a gradient for, in the order of the weights, or `None`
    /// past the last. Other weights are frozen. With none at all, the gradient is of every weight.
    fn trainable(&self, index: usize) -> Option<Trainable> {
        let _ = index;
        None
    }

    /// The words of its privacy mechanism, if it has one, which its checkpoints then hold.
    #[doc(hidden)]
    fn privacy(&self) -> Option<[u32; 8]> {
        None
    }

    /// Begins a new run, whether or not the last one was finished.
    fn start(&mut self) {}

    /// Works for about `budget` arithmetic operations. One that cannot pause ignores the budget.
    /// Its error poisons its outputs, and so ends a training run.
    fn poll(&mut self, frame: &mut Frame<'_, '_>, budget: usize) -> Result<Status>;

    /// Starts and finishes a run. A stall is an error, since nothing here could make room.
    fn run(&mut self, frame: &mut Frame<'_, '_>) -> Result<()> {
        self.start();
        loop {
            match self.poll(frame, usize::MAX)? {
                Status::Done => return Ok(()),
                Status::Yielded => {}
                Status::Stalled => return Err(Error::exhausted("the outfeed is full")),
            }
        }
    }
}
