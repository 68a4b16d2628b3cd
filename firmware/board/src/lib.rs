//! What the images need of QEMU's `mps2-an386`, a Cortex-M4F. This crate and its `memory.x` are
//! what changes for another board.
//!
//! An image calls [`init`] first, and [`clock::tick`] from its `SysTick` handler.

#![no_std]

pub mod clock;
pub mod console;
mod flash;
pub mod masking;
pub mod memory;
mod port;
mod summary;
mod uart;

pub use self::{flash::Flash, port::Port, summary::Summary, uart::Uart};

/// The peripherals.
pub struct Board {
    /// The serial port.
    pub uart: Uart,
    /// Where checkpoints go.
    pub flash: Flash,
}

/// Starts the clock and the serial port. It ends the program if it is called twice.
pub fn init() -> Board {
    let Some(core) = cortex_m::Peripherals::take() else {
        console::fail("the board is already in use");
    };
    clock::start(core.SYST);
    Board { uart: Uart::start(), flash: Flash::new() }
}

/// The handlers of the peripherals' interrupts, of which none is enabled. A board's PAC supplies these.
#[expect(unsafe_code, reason = "cortex-m-rt finds the table by its name and section")]
mod vectors {
    #[unsafe(no_mangle)]
    #[unsafe(link_section = ".vector_table.interrupts")]
    static __INTERRUPTS: [usize; 1] = [0];
}
