//! What a device thread runs: a closure or an executable.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tallygrad_core::{
    Code, Error, Result, TensorType, View,
    launch::{Context, Executable, Frame, Signature, Status},
    outfeed::{Sent, Sink},
};

use super::{Outfeed, Tensor, tensor::zeroed};
use crate::{BoxError, park::block_on, threads::catch};

/// One part of a launch, as its function sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The run, step, replica, partition, device and seed.
    pub context: Context,
    /// The arguments. `Arc::unwrap_or_clone` gives a donated one's buffer without a copy, unless the
    /// host still holds what it got from [`Resident::wait`](super::Resident::wait).
    pub arguments: Vec<Arc<Tensor>>,
    pub(super) outputs: Vec<TensorType>,
    pub(super) outfeed: &'a Outfeed,
}

impl Call<'_> {
    /// Sends an item to the outfeed. It waits for room until the outfeed is shut down. Fails as
    /// [`Outfeed::send`] does.
    pub fn send(&self, consumer: u32, arrays: &[View<'_>]) -> Result<Sent> {
        self.outfeed.send(self.context.device, consumer, arrays, Duration::MAX)
    }
}

type Body = dyn Fn(Call<'_>) -> Result<Vec<Tensor>> + Send + Sync;

/// What a [`Launch`](crate::launch::Launch) on [`Devices`](super::Devices) runs. It is cheap to
/// clone. Its error or panic poisons that part's outputs.
#[derive(Clone)]
pub struct Function(Arc<Body>);

impl Function {
    /// A closure that returns the outputs.
    pub fn new(
        body: impl Fn(Call<'_>) -> Result<Vec<Tensor>, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let failed = |error: BoxError| match error.downcast::<Error>() {
            Ok(error) => *error,
            Err(other) => Error::with_cause(Code::Failed, other),
        };
        Self(Arc::new(move |call| body(call).map_err(failed)))
    }

    /// An executable, of which each device keeps a clone and an arena. The launch's signature must
    /// have every dimension of the outputs.
    pub fn executable<E: Executable + Clone + Send + 'static>(executable: E) -> Self {
        let (original, idle) = (Mutex::new(executable), Mutex::new(HashMap::new()));
        Self(Arc::new(move |call| {
            let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
            let fresh = || original.lock().unwrap_or_else(PoisonError::into_inner).clone();
            // It is out of the map while it runs, so one that panics is never used again.
            let kept = idle().remove(&call.context.device);
            let (mut instance, mut arena) = kept.unwrap_or_else(|| (fresh(), Vec::new()));
            let outputs = execute(&mut instance, &mut arena, &call);
            idle().insert(call.context.device, (instance, arena));
            outputs
        }))
    }

    pub(super) fn call(&self, call: Call<'_>) -> Result<Vec<Tensor>> {
        catch(|| (self.0)(call))?
    }
}

fn execute(
    executable: &mut impl Executable,
    arena: &mut Vec<f32>,
    call: &Call<'_>,
) -> Result<Vec<Tensor>> {
    let arguments: Vec<_> = call.arguments.iter().map(|tensor| tensor.view()).collect();
    let types: Vec<_> = arguments.iter().map(View::ty).collect();
    let len = executable.arena_len(&Signature { arguments: &types, outputs: &call.outputs })?;
    if arena.len() < len {
        *arena = zeroed(len)?;
    }
    let mut outputs =
        call.outputs.iter().map(|&ty| Tensor::zeros(ty)).collect::<Result<Vec<_>>>()?;
    let mut views: Vec<_> = outputs.iter_mut().map(Tensor::view_mut).collect();
    executable.start();
    let poll = |sink: &mut dyn Sink| -> Result<Status> {
        let mut frame = Frame::new(&arguments, &mut views, arena);
        frame.context = call.context;
        frame.outfeed = Some(sink);
        executable.poll(&mut frame, usize::MAX)
    };
    block_on(call.outfeed.shared().drive(call.context.device, poll))?;
    Ok(outputs)
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").finish_non_exhaustive()
    }
}
