//! The board's memory-mapped registers.

#![expect(unsafe_code, reason = "memory-mapped registers")]

use core::ptr;

/// A register's address.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Register {
    UartData = 0x4000_4000,
    UartState = 0x4000_4004,
    UartControl = 0x4000_4008,
    UartAcknowledge = 0x4000_400c,
    UartDivider = 0x4000_4010,
    OutputData = 0x4000_5000,
    OutputState = 0x4000_5004,
    OutputControl = 0x4000_5008,
    OutputDivider = 0x4000_5010,
    /// It goes up by one after every `Prescale + 1` cycles.
    Counter = 0x4002_8018,
    Prescale = 0x4002_801c,
    /// The interrupt controller's, with a bit for each interrupt.
    EnableInterrupts = 0xe000_e100,
}

impl Register {
    pub(crate) fn read(self) -> u32 {
        // SAFETY: the board has this register.
        unsafe { ptr::with_exposed_provenance::<u32>(self as usize).read_volatile() }
    }

    pub(crate) fn write(self, value: u32) {
        // SAFETY: the board has this register, and it controls no memory.
        unsafe { ptr::with_exposed_provenance_mut::<u32>(self as usize).write_volatile(value) }
    }
}
