//! Works for a run through an MQTT 5 broker on the serial port, with no allocator. Its settings and
//! its examples are in flash and the model comes from the coordinator, so one image serves any run.
//!
//! It links every operation, and keeps the whole model in RAM, frozen weights too. If the data or the
//! memory does not fit, it leaves with status 1. The coordinator is told why, though never of a name
//! in the data.

#![no_std]
#![no_main]

mod ledger;
mod link;
mod schema;
mod settings;
mod shard;
mod worker;

use core::mem::MaybeUninit;

use board::{
    Board, Summary, clock,
    console::{self, or_fail},
};
use embassy_executor::Spawner;

use self::{settings::Settings, shard::Shard, worker::Worker};

/// What spare RAM holds until it is used: a NaN that no arithmetic gives.
const PAINT: u32 = 0xffcc_cccc;

#[cortex_m_rt::exception]
fn SysTick() {
    clock::tick();
}

#[expect(unsafe_code, reason = "the vector table finds it by its name")]
#[unsafe(no_mangle)]
extern "C" fn UART0_RX() {
    board::uart::receive();
}

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    let Board { output, mut uart, mut flash, spare } = board::init();
    let ledger = flash.split_off(ledger::BYTES);
    let (settings, stored) = or_fail(Settings::load(flash.into_mapped()));
    let shard = or_fail(Shard::load(stored));
    spare.fill(f32::from_bits(PAINT));
    uart.start();

    let (departure, account) = {
        let mut place = MaybeUninit::uninit();
        let worker = Worker::new_in(&mut place, &settings, shard, ledger, spare);
        (or_fail(link::run(worker, &mut uart, &settings).await), worker.account.take())
    };

    let used = board::memory::spare_bytes(PAINT);
    let summary = Summary::new(output)
        .count("contributions", departure.contributions)
        .count("steps", departure.steps)
        .number("loss", departure.loss);
    let summary = account.iter().fold(summary, |summary, it| {
        summary.number("epsilon", it.epsilon() as f32).number("delta", it.mechanism().delta as f32)
    });
    departure.hash.into_iter().fold(summary, Summary::weights).finish(0, used);
    console::exit(0)
}
