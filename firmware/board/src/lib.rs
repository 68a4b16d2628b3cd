//! What the images need of QEMU's `mps2-an386`, a Cortex-M4F. This crate and its `memory.x` are
//! what changes for another board.
//!
//! | Here | On a board |
//! |---|---|
//! | `memory.x` | Your chip's memory map. Here the stack is below the statics, so an overflow faults. |
//! | `clock.rs` | The HAL's `embassy-time` driver |
//! | `flash.rs` | Any `embedded_storage::nor_flash::NorFlash` |
//! | `uart.rs` | Any `embedded_io_async` stream, such as a TCP socket |
//! | `console.rs` | A log, a reset and a random number, without semihosting |
//!
//! An image calls [`init`] first, and [`clock::tick`] from its `SysTick` handler. One that reads the
//! serial port also calls [`uart::receive`] from its `UART0_RX` handler.

#![no_std]

pub mod clock;
pub mod console;
mod flash;
pub mod masking;
pub mod memory;
mod port;
mod register;
mod summary;
pub mod uart;

pub use self::{flash::Flash, port::Port, summary::Summary, uart::Uart};

/// The peripherals.
pub struct Board {
    /// Where the summary goes.
    pub output: Port,
    /// The serial port to the broker.
    pub uart: Uart,
    /// Where checkpoints go, or a worker's settings and examples.
    pub flash: Flash,
    /// The RAM that neither the statics nor the stack take.
    pub spare: &'static mut [f32],
}

/// Starts the clock and the output. It ends the program if it is called twice.
pub fn init() -> Board {
    let Some(core) = cortex_m::Peripherals::take() else {
        console::fail("the board is already in use");
    };
    clock::start(core.SYST);
    Board { output: uart::output(), uart: Uart(()), flash: Flash::new(), spare: memory::spare() }
}

/// The handlers of the peripherals' interrupts. A board's PAC supplies these.
#[expect(unsafe_code, reason = "cortex-m-rt finds the table by its name and section")]
mod vectors {
    unsafe extern "C" {
        fn UART0_RX();
    }

    #[unsafe(no_mangle)]
    #[unsafe(link_section = ".vector_table.interrupts")]
    static __INTERRUPTS: [unsafe extern "C" fn(); 1] = [UART0_RX];
}
