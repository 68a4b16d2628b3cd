//! The CMSDK serial ports. An interrupt queues what arrives, and writes are polled.

use core::convert::Infallible;

use embassy_sync::{blocking_mutex::raw::CriticalSectionRawMutex, pipe::Pipe};
use embedded_io_async::{ErrorType, Read, Write};

use crate::{Port, clock, register::Register};

const SENDING: u32 = 1;
const RECEIVED: u32 = 2;
const INTERRUPT_ON_RECEIPT: u32 = 8;
const DIVIDER: u32 = 16;

static INPUT: Pipe<CriticalSectionRawMutex, 512> = Pipe::new();

/// UART 0. Its reads and writes are cancel safe.
pub struct Uart(pub(crate) ());

impl Uart {
    /// Starts the port. The image's `UART0_RX` handler must call [`receive`].
    pub fn start(&mut self) {
        Register::UartDivider.write(DIVIDER);
        Register::UartControl.write(SENDING | RECEIVED | INTERRUPT_ON_RECEIPT);
        // This makes QEMU look for input again.
        Register::UartData.read();
        Register::EnableInterrupts.write(1);
    }
}

/// Starts UART 1, which only writes text, and blocks while it is busy.
pub(crate) fn output() -> Port {
    Register::OutputDivider.write(DIVIDER);
    Register::OutputControl.write(SENDING);
    Port(|byte| {
        while Register::OutputState.read() & SENDING != 0 {}
        Register::OutputData.write(byte.into());
    })
}

/// Queues what has arrived. With a full queue, the port keeps its byte and QEMU holds back the rest.
pub fn receive() {
    Register::UartAcknowledge.write(RECEIVED);
    while !INPUT.is_full() && is(RECEIVED) {
        // There is room, and nothing else writes meanwhile.
        let _ = INPUT.try_write(&[Register::UartData.read() as u8]);
    }
}

/// Halts the CPU until the clock's next tick, or until the queue is half full. The executor's own
/// sleep is a WFE, through which QEMU spins.
pub fn doze() {
    let start = clock::now();
    // An interrupt ends a WFI even while it is masked, so none is missed after the test.
    while critical_section::with(|_| {
        let is_idle = INPUT.len() < INPUT.capacity() / 2 && clock::now() == start;
        is_idle.then(cortex_m::asm::wfi).is_some()
    }) {}
}

fn is(flag: u32) -> bool {
    Register::UartState.read() & flag != 0
}

impl ErrorType for Uart {
    type Error = Infallible;
}

impl Read for Uart {
    async fn read(&mut self, bytes: &mut [u8]) -> Result<usize, Infallible> {
        // A byte that found the queue full does not interrupt again.
        critical_section::with(|_| receive());
        Ok(if bytes.is_empty() { 0 } else { INPUT.read(bytes).await })
    }
}

impl Write for Uart {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        self.flush().await?;
        let sent = bytes.iter().take_while(|_| !is(SENDING));
        Ok(sent.fold(0, |count, &byte| {
            Register::UartData.write(byte.into());
            count + 1
        }))
    }

    async fn flush(&mut self) -> Result<(), Infallible> {
        while is(SENDING) {
            embassy_futures::yield_now().await;
        }
        Ok(())
    }
}
