//! Works for a run through an MQTT 5 broker on the serial port, with no allocator. Its settings and
//! its examples are in flash and the model comes from the coordinator, so one image serves any run.

#![no_std]
#![no_main]

mod link;
mod schema;
mod settings;
mod shard;
mod worker;

use board::{
    Board, Summary, clock,
    console::{self, or_fail},
};
use embassy_executor::Spawner;
use tallygrad_core::wire::{Client, Membership};

use self::{settings::Settings, shard::Shard, worker::Worker};

/// The most bytes that it asks for at once.
const WINDOW: u32 = 16 << 10;
/// The plan gets one part in so many of the spare RAM.
const PLAN_SHARE: usize = 8;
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
    let Board { output, mut uart, flash, spare } = board::init();
    let (settings, stored) = or_fail(Settings::load(flash.into_mapped()));
    let shard = or_fail(Shard::load(stored));
    spare.fill(f32::from_bits(PAINT));
    uart.start();

    let departure = {
        let (plan, rest) = spare.split_at_mut(spare.len() / PLAN_SHARE);
        let (scaling, block) = rest
            .split_at_mut_checked(shard.as_ref().map_or(0, Shard::scaling_len))
            .unwrap_or_else(|| console::fail("the input scaling does not fit in the spare RAM"));
        let membership = Membership::new().window(WINDOW).patience(settings.patience);
        let plan = bytemuck::cast_slice_mut(plan);
        let client = Client::new(settings.run, membership, console::nonce(), plan, block);
        or_fail(link::run(&mut Worker::new(client, shard, scaling), &mut uart, &settings).await)
    };

    let used = 4 * spare.iter().filter(|word| word.to_bits() != PAINT).count();
    let summary = Summary::new(output)
        .count("contributions", departure.contributions)
        .count("steps", departure.steps)
        .number("loss", departure.loss);
    departure.hash.into_iter().fold(summary, Summary::weights).finish(0, used);
    console::exit(0)
}
