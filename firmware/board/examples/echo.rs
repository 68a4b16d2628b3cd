//! Sends one line from the serial port back to it.

#![no_std]
#![no_main]

use embassy_executor::Spawner;
use embedded_io_async::{Read, Write};

#[cortex_m_rt::exception]
fn SysTick() {
    board::clock::tick();
}

#[embassy_executor::main]
async fn main(_: Spawner) {
    let (mut uart, mut bytes) = (board::init().uart, [0; 64]);
    loop {
        let Ok(len) = uart.read(&mut bytes).await;
        let Ok(()) = uart.write_all(&bytes[..len]).await;
        if bytes[..len].contains(&b'\n') {
            let Ok(()) = uart.flush().await;
            board::console::exit(0);
        }
    }
}
