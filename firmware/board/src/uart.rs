//! The CMSDK serial port, polled.

use core::{convert::Infallible, future::poll_fn, ptr, task::Poll};

use embedded_io_async::{ErrorType, Read, Write};

use crate::Port;

/// A register's address.
#[derive(Clone, Copy)]
enum Register {
    Data = 0x4000_4000,
    State = 0x4000_4004,
    Control = 0x4000_4008,
    Divider = 0x4000_4010,
}

const SENDING: u32 = 1;
const RECEIVED: u32 = 2;

#[expect(unsafe_code, reason = "memory-mapped registers")]
impl Register {
    fn read(self) -> u32 {
        // SAFETY: the board has this register.
        unsafe { ptr::with_exposed_provenance::<u32>(self as usize).read_volatile() }
    }

    fn write(self, value: u32) {
        // SAFETY: the board has this register, and it controls no memory.
        unsafe { ptr::with_exposed_provenance_mut::<u32>(self as usize).write_volatile(value) }
    }
}

/// UART 0. Its reads and writes are cancel safe, and let other tasks run while they wait.
///
/// It holds one received byte. QEMU waits for that to be read, but hardware would need a queue
/// that an interrupt fills.
pub struct Uart(());

impl Uart {
    pub(crate) fn start() -> Self {
        Register::Divider.write(16);
        Register::Control.write(SENDING | RECEIVED);
        // This makes QEMU look for input again.
        if !is(RECEIVED) {
            Register::Data.read();
        }
        Self(())
    }

    /// Writes text, and blocks while the port is busy.
    pub fn port(&self) -> Port {
        Port(|byte| {
            while is(SENDING) {}
            Register::Data.write(byte.into());
        })
    }

    /// Whether a read would end at once.
    pub fn has_input(&self) -> bool {
        is(RECEIVED)
    }
}

fn is(flag: u32) -> bool {
    Register::State.read() & flag != 0
}

/// Waits until `transfer` has moved some of `len` bytes.
async fn some(len: usize, mut transfer: impl FnMut() -> usize) -> Result<usize, Infallible> {
    poll_fn(|context| match transfer() {
        0 if len > 0 => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
        count => Poll::Ready(Ok(count)),
    })
    .await
}

impl ErrorType for Uart {
    type Error = Infallible;
}

impl Read for Uart {
    async fn read(&mut self, bytes: &mut [u8]) -> Result<usize, Infallible> {
        some(bytes.len(), || {
            let ready = bytes.iter_mut().take_while(|_| is(RECEIVED));
            ready.fold(0, |count, byte| {
                *byte = Register::Data.read() as u8;
                count + 1
            })
        })
        .await
    }
}

impl Write for Uart {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        some(bytes.len(), || {
            bytes.iter().take_while(|_| !is(SENDING)).fold(0, |count, &byte| {
                Register::Data.write(byte.into());
                count + 1
            })
        })
        .await
    }

    async fn flush(&mut self) -> Result<(), Infallible> {
        some(1, || (!is(SENDING)).into()).await.map(drop)
    }
}
