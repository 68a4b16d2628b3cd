//! Tasks that wait on machines which an interrupt feeds.
//!
//! In each round the timer's interrupt applies two readings and then makes a handle ready, while a
//! task waits for both. That task sends what it got through the outfeed to another, which checks it.
//!
//! Put a machine that an interrupt uses in a `Shared<CriticalSectionRawMutex, _>`. That lock needs an
//! implementation of `critical-section` to link: your HAL's, or the feature
//! `critical-section-single-core` of `cortex-m`.
//!
//! A handler may call `Shared::try_apply`, which fails with `Busy` if a task is using the sum. Through
//! `Shared::lock`, it may call `Handles::create`, `set`, `poison` and `release`, and `Outfeed::send`.
//! It cannot call anything `async`.
//!
//! Interrupts are masked for bookkeeping only. A sum's arithmetic and the waking of tasks are outside
//! the lock, so the time grows with the tables and not with the tensors. The exception is an outfeed
//! item, which is copied under the lock.

#![no_std]
#![no_main]

use core::cell::Cell;

use board::{
    Summary, clock,
    console::{self, or_fail},
    masking,
    masking::TimedRawMutex,
};
use embassy_executor::Spawner;
use embassy_sync::blocking_mutex::Mutex;
use embassy_time::Timer;
use tallygrad_core::{
    Fixed, Result, Shape, TensorType, View,
    accumulator::{Accumulator, Contribution, Dense},
    handle::{Declaration, Handle, Handles},
    outfeed::{Outfeed, WhenFull},
    sync::Shared,
};

const ROUNDS: u32 = 20;
const CONSUMER: u32 = 1;

static MEAN: Shared<TimedRawMutex, Accumulator<Dense<[f32; 2]>, Fixed<1>>> =
    Shared::new(Accumulator::fixed(Dense::new(Shape::new([2]), [0.0; 2])));
static HANDLES: Shared<TimedRawMutex, Handles<u32, Fixed<1>>> = Shared::new(Handles::fixed());
static OUTFEED: Shared<TimedRawMutex, Outfeed<[u8; 32], Fixed<1>>> =
    Shared::new(Outfeed::fixed([0; 32]));

/// What the task is waiting for: a round, its handle, and the ticks since it asked.
type Request = (u32, Handle, u32);

static REQUEST: Mutex<TimedRawMutex, Cell<Option<Request>>> = Mutex::new(Cell::new(None));

#[cortex_m_rt::exception]
fn SysTick() {
    clock::tick();
    let Some((round, handle, ticks)) = REQUEST.lock(Cell::take) else { return };
    if ticks < 2 {
        let reading = [round as f32, (4 * ticks) as f32];
        or_fail(MEAN.try_apply(&reading, Contribution::at(round.into())));
        REQUEST.lock(|request| request.set(Some((round, handle, ticks + 1))));
    } else {
        let scalar = TensorType::i32(Shape::SCALAR);
        or_fail(
            HANDLES.lock(|handles| handles.set(handle, scalar, 10 * round).map_err(Into::into)),
        );
    }
}

async fn produce(round: u32) -> Result<()> {
    let timeout = || Timer::after_millis(1000);
    let handle = HANDLES.lock(|handles| handles.create(Declaration::new()))?;
    REQUEST.lock(|request| request.set(Some((round, handle, 0))));
    let mean: f32 = MEAN.take_in_place(2, timeout()).await?.values().iter().sum();
    let value = HANDLES.value(handle, timeout()).await?;
    HANDLES.lock(|handles| handles.release(handle))?;
    let item = [mean, value as f32];
    OUTFEED.send(0, CONSUMER, &[View::f32([2], &item)?], timeout()).await.map(drop)
}

#[embassy_executor::task]
async fn producer() {
    for round in 0..ROUNDS {
        or_fail(produce(round).await);
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    let output = board::init().output;
    or_fail(
        OUTFEED
            .lock(|outfeed| outfeed.register(CONSUMER, &[TensorType::f32([2])], WhenFull::Stall)),
    );
    spawner.spawn(producer().unwrap_or_else(|_| console::fail("the task is already running")));
    let mut buffer = [0.0; 2];
    for round in 0..ROUNDS {
        let item = or_fail(OUTFEED.receive(0, &mut buffer, Timer::after_millis(1000)).await);
        if item.is_none_or(|item| item.as_f32() != [(round + 2) as f32, (10 * round) as f32]) {
            console::fail("a round has the wrong values");
        }
    }
    let summary = Summary::new(output).count("rounds", ROUNDS);
    summary.count("longest_masked_cycles", masking::longest_cycles()).finish(0, 0);
    console::exit(0)
}
