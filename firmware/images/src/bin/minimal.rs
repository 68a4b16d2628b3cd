//! An accumulator, handles and an outfeed, polled by hand: no executor, no lock and no program.
//!
//! In each round it averages two readings, puts their mean behind a handle, and sends that through
//! the outfeed.

#![no_std]
#![no_main]

use core::task::Poll;

use board::{Summary, console};
use tallygrad_core::{
    Fixed, Result, Shape, TensorType, View,
    accumulator::{Accumulator, Contribution, Dense, Take},
    handle::{Declaration, Handles},
    outfeed::{Outfeed, Sent, WhenFull},
};

const ROUNDS: u32 = 20;
const CONSUMER: u32 = 1;

#[cortex_m_rt::exception]
fn SysTick() {}

#[cortex_m_rt::entry]
fn main() -> ! {
    let output = board::init().output;
    let total = run().unwrap_or_else(|_| console::fail("a machine refused a call"));
    Summary::new(output).count("total", total as u32).finish(0, 0);
    console::exit(0)
}

fn run() -> Result<f32> {
    let scalar = TensorType::f32(Shape::SCALAR);
    let mut mean = Accumulator::<_, Fixed<1>>::fixed(Dense::new(Shape::new([2]), [0.0; 2]));
    let mut handles = Handles::<f32, Fixed<1>>::fixed();
    let mut outfeed = Outfeed::<_, Fixed<1>>::fixed([0; 32]);
    outfeed.register(CONSUMER, &[scalar], WhenFull::Stall)?;

    let (mut total, mut item) = (0.0, [0.0]);
    for step in 0..ROUNDS {
        let (handle, ticket) = (handles.create(Declaration::new())?, mean.take(Take::in_place(2))?);
        let mut readings = 0.0;
        let round = loop {
            // The readings could be anything, as far as the compiler knows.
            let reading = core::hint::black_box([step as f32, 4.0 * readings]);
            mean.apply(&reading, Contribution::at(step.into()))?;
            readings += 1.0;
            if let Poll::Ready(round) = mean.poll_take(ticket) {
                break round?;
            }
        };
        handles.set(handle, scalar, round.values().iter().sum())?;
        mean.give_back(round);

        let value = [*handles.value(handle)?];
        handles.release(handle)?;
        if outfeed.send(0, CONSUMER, &[View::f32(Shape::SCALAR, &value)?])? != Sent::Queued {
            console::fail("the outfeed is full");
        }
        total += outfeed.receive(0, &mut item)?.map_or(0.0, |item| item.as_f32().iter().sum());
    }
    Ok(total)
}
