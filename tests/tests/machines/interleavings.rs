//! Explores the orders in which threads can take the lock. A lost wake-up shows as a deadlock.

use std::{
    future::{pending, ready},
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use shuttle::{
    Runner,
    future::block_on,
    scheduler::{PctScheduler, RandomScheduler},
    sync::Mutex,
    thread::{self, JoinHandle},
};
use tallygrad::{
    Code, Heap, Shape,
    accumulator::{Accumulator, Applied, Contribution, Dense, Reduction},
    handle::{Declaration, Handle, Handles, Key},
    launch::{Assignment, Capacity, Launch, Launcher, Signature},
    outfeed::{Outfeed, Sent, WhenFull},
    sync::{Machine, RawMutex, Shared},
};

use crate::common::{BOOM, FIRST, at, code, text, vector, view};

struct ExploredMutex(Mutex<()>);

#[expect(unsafe_code, reason = "`RawMutex` is an unsafe trait")]
// SAFETY: the guard is held while `f` runs, so no other thread can be inside `lock`.
unsafe impl RawMutex for ExploredMutex {
    const INIT: Self = Self(Mutex::new(()));

    fn lock<R>(&self, f: impl FnOnce() -> R) -> R {
        let _held = self.0.lock().unwrap();
        f()
    }
}

type Link<T> = Arc<Shared<ExploredMutex, T>>;
type Sum = Dense<[f32; 1]>;

const SCHEDULES: usize = 500;

fn explore(scenario: fn()) {
    Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), Default::default()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(2, 3, SCHEDULES), Default::default()).run(scenario);
}

fn share<T: Machine<Tables = Heap>>(machine: T) -> Link<T> {
    Arc::new(Shared::with_waiters(machine, 8))
}

fn spawn<T: Machine<Tables = Heap> + Send + 'static, R: Send + 'static>(
    shared: &Link<T>,
    task: impl AsyncFnOnce(Link<T>) -> R + Send + 'static,
) -> JoinHandle<R> {
    let shared = shared.clone();
    thread::spawn(move || block_on(task(shared)))
}

fn join<R>(thread: JoinHandle<R>) -> R {
    thread.join().unwrap()
}

fn sum() -> Sum {
    Dense::new(Shape::new([1]), [0.0])
}

/// It takes future steps, so that every gradient is in some round whatever the order.
fn totals() -> Link<Accumulator<Sum, Heap>> {
    share(Accumulator::with_capacity(sum(), 4, 4).reduction(Reduction::Sum).guards(false))
}

fn contribute(shared: &Link<Accumulator<Sum, Heap>>, value: f32) -> JoinHandle<()> {
    spawn(shared, async move |shared| {
        let applied = shared.apply(&[value], Contribution::at(i64::MAX), pending()).await;
        assert_eq!(applied.unwrap(), Applied::Accepted);
    })
}

#[test]
fn every_gradient_is_taken_once_though_takes_are_dropped_and_time_out() {
    explore(|| {
        let shared = totals();
        let senders = [1.0, 2.0, 4.0].map(|value| contribute(&shared, value));
        let dropped = spawn(&shared, async |shared| {
            let take = shared.take_in_place(1, pending()).now_or_never();
            take.map_or(0.0, |round| round.unwrap().values()[0])
        });
        let hasty = spawn(&shared, async |shared| {
            shared.take(2, sum(), ready(())).await.map_or(0.0, |round| round.values()[0])
        });
        let mut total = join(dropped) + join(hasty);
        while total < 7.0 {
            total += block_on(shared.take_in_place(1, pending())).unwrap().values()[0];
        }
        senders.into_iter().for_each(join);
        assert_eq!((total, shared.lock(|machine| machine.count())), (7.0, 0));
    });
}

#[test]
fn dropping_the_head_take_wakes_the_one_behind() {
    explore(|| {
        let shared = totals();
        let head = spawn(&shared, async |shared| {
            assert!(shared.take(9, sum(), pending()).now_or_never().is_none());
        });
        let next = spawn(&shared, async |shared| shared.take(2, sum(), pending()).await.unwrap());
        [contribute(&shared, 1.0), contribute(&shared, 2.0), head].into_iter().for_each(join);
        assert_eq!(join(next).values(), [3.0]);
    });
}

#[test]
fn closing_wakes_takers_and_senders() {
    explore(|| {
        let shared = share(Accumulator::with_capacity(sum(), 4, 4));
        let taker = spawn(&shared, async |shared| text(shared.take(3, sum(), pending()).await));
        let senders = [(); 2]
            .map(|()| spawn(&shared, async |shared| shared.apply(&[1.0], FIRST, pending()).await));
        shared.lock(|machine| machine.close(BOOM));
        let accepted = senders.into_iter().map(join).filter(Result::is_ok).count() as u64;
        assert_eq!(join(taker), "boom");
        let counters = shared.lock(|machine| machine.counters());
        assert_eq!((counters.accepted, counters.refused), (accepted, 2 - accepted));
    });
}

#[test]
fn a_handle_is_released_once_whoever_sets_poisons_drops_or_waits() {
    explore(|| {
        let (shared, value) = (share(Handles::with_capacity(1)), Arc::new(()));
        let declared = Declaration::new().owning(1, Key { op: 1, output: 0 });
        let x = shared.lock(|table| table.create(declared)).unwrap();
        shared.lock(|table| table.retain(x)).unwrap();
        let theirs = value.clone();
        let threads = [
            spawn(&shared, async move |shared| {
                shared.lock(|table| drop(table.set(x, vector(1), theirs)));
            }),
            spawn(&shared, async move |shared| {
                shared.lock(|table| table.poison(x, BOOM));
                shared.lock(|table| table.release(x)).unwrap();
            }),
            spawn(&shared, async move |shared| {
                if let Err(error) = shared.value(x, pending()).await {
                    assert_eq!(error.to_string(), "boom");
                }
                shared.lock(|table| table.release(x)).unwrap();
            }),
            spawn(&shared, async move |shared| drop(shared.shape(x, pending()).now_or_never())),
        ];
        let release = block_on(shared.next_release(|| at(0), Duration::MAX, pending())).unwrap();
        threads.into_iter().for_each(join);
        shared.lock(|table| {
            assert_eq!(table.poll_release(at(0), Duration::MAX), None);
            table.acknowledge(release);
            assert_eq!((table.live(), code(table.release(x))), (0, Code::InvalidArgument));
        });
        assert_eq!(Arc::strong_count(&value), 1);
    });
}

#[test]
fn stalled_senders_listeners_and_the_drain_all_wake() {
    explore(|| {
        let shared = share(Outfeed::with_capacity([0; 24], 2, 1));
        shared.lock(|outfeed| outfeed.register(1, &[vector(1)], WhenFull::Stall)).unwrap();
        let listeners = [0, 1].map(|device| {
            spawn(&shared, async move |shared| {
                let (mut seen, buffer) = (Vec::new(), &mut [0.0]);
                let listen = shared.listen(device, buffer, pending, |item| {
                    seen.push(item.as_f32()[0]);
                    Ok(())
                });
                listen.await.map(|()| seen).unwrap()
            })
        });
        let senders = [0, 1].map(|device| {
            spawn(&shared, async move |shared| {
                for value in [[1.0], [2.0], [3.0]] {
                    let sent = shared.send(device, 1, &view(&value), pending()).await;
                    assert_eq!(sent.unwrap(), Sent::Queued);
                }
            })
        });
        senders.into_iter().for_each(join);
        block_on(shared.drain(pending())).unwrap();
        assert_eq!(shared.lock(|outfeed| outfeed.counters(1)).unwrap().delivered, 6);
        assert_eq!(listeners.map(join), [[1.0, 2.0, 3.0]; 2]);
    });
}

#[test]
fn launches_wake_devices_and_waiters_through_donation_poison_and_the_limit() {
    explore(|| {
        let capacity = Capacity::new(8, 8, 16);
        let shared = share(Launcher::with_capacity(0..2, capacity).in_flight_limit(1));
        let devices = [0, 1].map(|device| {
            spawn(&shared, async move |shared| {
                while let Ok((context, succeeds)) = shared.next_task(device, pending()).await {
                    let outcome = if succeeds { Ok([(vector(1), ())]) } else { Err(BOOM) };
                    shared.lock(|launcher| launcher.complete(&context, outcome));
                }
            })
        });
        let x = shared.lock(|launcher| launcher.handles_mut().create(Declaration::new())).unwrap();
        let supplier = spawn(&shared, async move |shared| {
            shared.lock(|launcher| launcher.handles_mut().set(x, vector(1), ())).unwrap();
        });
        let launch = |succeeds, device, donated: &[usize], argument| {
            let (types, devices, mut output) = ([vector(1)], [device], [Handle::NONE]);
            let signature = Signature { arguments: &types, outputs: &types };
            let launch = Launch::new(succeeds, signature, Assignment::new(1, 1).on(&devices));
            let launch = launch.donating(donated);
            block_on(shared.launch(&launch, &[[argument]], &mut output, pending())).unwrap();
            output[0]
        };
        let (failed, donee) = (launch(false, 0, &[], x), launch(true, 1, &[0], x));
        let (dependent, last) = (launch(true, 0, &[], failed), launch(true, 1, &[0], donee));
        assert_eq!(
            text(block_on(shared.ready(dependent, pending()))),
            "replica 0 on device 0: boom"
        );
        block_on(shared.ready(last, pending())).unwrap();
        block_on(shared.finish(pending())).unwrap();
        join(supplier);
        shared.lock(|launcher| {
            for handle in [x, failed, donee, dependent, last] {
                launcher.handles_mut().release(handle).unwrap();
            }
            assert_eq!(launcher.handles().live(), 0);
            launcher.close(BOOM);
        });
        devices.into_iter().for_each(join);
    });
}
