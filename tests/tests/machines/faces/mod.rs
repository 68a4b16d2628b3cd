//! One suite of scenarios, with guards on, through every way of using the machines.

mod blocking;
mod polled;
mod scenarios;
mod shared;

use std::sync::mpsc::{RecvTimeoutError, channel};

use tallygrad::{
    Code, Error, Heap, Result, Shape,
    accumulator::{self, Applied, Contribution, Dense, Round},
    handle::{self, Handle},
    launch::{Assignment, Capacity, Context, Launch, Signature},
    outfeed::{self, Sent, WhenFull},
};

use crate::common::{LONG, vector};

type Sum = Dense<Vec<f32>>;
type Accumulator = accumulator::Accumulator<Sum, Heap>;
type Handles = handle::Handles<f32, Heap>;
type Outfeed = outfeed::Outfeed<Vec<u8>, Heap>;
type Launcher = tallygrad::launch::Launcher<Vec<f32>, Op, Heap>;

const CANCELLED: Error = Error::new(Code::Cancelled, "cancelled");
const DEVICES: u32 = 4;
const RECORD: u32 = 1;

/// A wait that goes on in the background. The argument says whether to cancel it.
struct Waiting<T>(Box<dyn FnOnce(bool) -> Result<T>>);

impl<T> Waiting<T> {
    fn finish(self) -> Result<T> {
        (self.0)(false)
    }

    fn cancel(self) -> Result<T> {
        (self.0)(true)
    }
}

/// An accumulator of vectors that expects three senders.
trait Rounds {
    fn new() -> Self;
    fn with<R>(&self, f: impl FnOnce(&mut Accumulator) -> R) -> R;
    fn apply(&self, gradient: &[f32], contribution: Contribution) -> Result<Applied>;
    /// A take whose time is up at once.
    fn take_now(&self, count: u32) -> Result<Round<Sum>>;
    /// Returns once the take, which must have to wait, is in the queue.
    fn start_take(&self, count: u32) -> Waiting<Round<Sum>>;
}

/// A table of one handle.
trait Names {
    fn new() -> Self;
    fn with<R>(&self, f: impl FnOnce(&mut Handles) -> R) -> R;
    fn watch(&self, handle: Handle) -> Waiting<f32>;
}

/// An outfeed of 256 bytes. Nothing here waits.
trait Feed {
    fn new() -> Self;
    fn with<R>(&self, f: impl FnOnce(&mut Outfeed) -> R) -> R;
    fn send_now(&self, value: f32) -> Result<Sent>;
    fn receive_now(&self) -> Option<f32>;
}

/// Four devices with an outfeed that holds two records.
trait Cluster {
    type Tensor;
    fn new(in_flight_limit: u32) -> Self;
    /// A pending tensor, and what supplies it.
    fn gate(&self) -> (Box<dyn FnOnce(f32)>, Self::Tensor);
    /// Gives each replica's one output.
    fn launch(&self, order: Order, arguments: &[&[&Self::Tensor]]) -> Result<Vec<Self::Tensor>>;
    fn watch(&self, tensor: &Self::Tensor) -> Waiting<f32>;
    /// Starts to read so many records from device 0.
    fn collect(&self, records: usize) -> Waiting<Vec<f32>>;

    fn put(&self, value: f32) -> Self::Tensor {
        let (supply, tensor) = self.gate();
        supply(value);
        tensor
    }

    fn value(&self, tensor: &Self::Tensor) -> Result<f32> {
        self.watch(tensor).finish()
    }
}

/// Sends the records `0..records`, and then computes its output from the sum of its arguments.
#[derive(Clone, Copy)]
struct Op {
    records: u32,
    compute: fn(&Context, f32) -> Result<Vec<f32>>,
}

#[derive(Clone, Copy)]
struct Order {
    op: Op,
    donated: &'static [usize],
    /// Whether to wait at the in-flight limit.
    patient: bool,
}

impl Order {
    fn with<X, T, R>(self, run: X, arguments: &[&[T]], f: impl FnOnce(&Launch<X>) -> R) -> R {
        let types = vec![vector(1); arguments[0].len()];
        let signature = Signature { arguments: &types, outputs: &[vector(1)] };
        let assignment = Assignment::new(arguments.len() as u32, 1);
        f(&Launch::new(run, signature, assignment).donating(self.donated))
    }
}

fn sum() -> Sum {
    Dense::new(Shape::new([Shape::ANY]), Vec::new())
}

fn accumulator() -> Accumulator {
    Accumulator::with_capacity(sum(), 4, 3).expecting(3)
}

fn launcher(in_flight_limit: u32) -> Launcher {
    let capacity = Capacity::new(64, 64, 128);
    Launcher::with_capacity(0..DEVICES, capacity).in_flight_limit(in_flight_limit)
}

fn small_outfeed() -> Outfeed {
    let mut outfeed = Outfeed::with_capacity(vec![0; 24], DEVICES as usize, 1);
    outfeed.register(RECORD, &[vector(1)], WhenFull::Stall).unwrap();
    outfeed
}

fn lists(arguments: &[&[&Handle]]) -> Vec<Vec<Handle>> {
    arguments.iter().map(|list| list.iter().map(|&&handle| handle).collect()).collect()
}

/// What a device does with a part once it has sent its records.
fn complete(launcher: &mut Launcher, context: &Context, op: Op) {
    let total = launcher.arguments(context).map(|found| Ok(found?.1[0])).sum::<Result<f32>>();
    let output = total.and_then(|total| (op.compute)(context, total));
    launcher.complete(context, output.map(|output| [(vector(output.len()), output)]));
}

/// A send that ran out of time has stalled.
fn or_stalled(sent: Result<Sent>) -> Result<Sent> {
    sent.or_else(|error| match error.code() {
        Code::DeadlineExceeded => Ok(Sent::Stalled),
        _ => Err(error),
    })
}

/// Turns a hang into a failure.
fn run(scenario: fn()) {
    let (alive, ended) = channel::<()>();
    let thread = std::thread::spawn(move || (scenario(), drop(alive)));
    assert_eq!(ended.recv_timeout(2 * LONG), Err(RecvTimeoutError::Disconnected), "it hangs");
    thread.join().unwrap();
}

macro_rules! suite {
    ($($scenario:ident: $face:ident),* $(,)?) => {$(
        mod $scenario {
            use super::{blocking, polled, run, scenarios::$scenario, shared};

            #[test]
            fn polled() {
                run($scenario::<polled::$face>);
            }

            #[test]
            fn embassy() {
                run($scenario::<shared::$face<shared::Embassy>>);
            }

            #[test]
            fn spin() {
                run($scenario::<shared::$face<shared::Spin>>);
            }

            #[test]
            fn blocking() {
                run($scenario::<blocking::$face>);
            }
        }
    )*};
}

suite! {
    weights_count_and_bad_contributions_leave_the_sum_alone: TheRounds,
    an_overflow_is_reported_and_the_step_stays: TheRounds,
    a_sender_counts_once_and_a_straggler_learns_the_step: TheRounds,
    a_timeout_names_the_missing_and_keeps_the_gradients: TheRounds,
    cancelling_the_head_serves_the_next_take: TheRounds,
    closing_ends_every_take: TheRounds,
    a_freed_handle_never_names_its_slots_next_tensor: TheNames,
    poison_and_release_end_every_wait: TheNames,
    a_million_records_stay_within_the_limit: TheFeed,
    a_stalled_record_goes_in_once_there_is_room: TheFeed,
    a_failed_replica_poisons_only_what_depends_on_it: TheCluster,
    donating_an_argument_that_appears_twice_is_refused: TheCluster,
    a_full_outfeed_at_the_in_flight_limit_does_not_deadlock: TheCluster,
}
