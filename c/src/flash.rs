//! The caller's flash functions, as the core's NOR flash.

use core::ffi::{c_int, c_void};

use embedded_storage::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};
use tallygrad_core::train::FlashCheckpoints;

use crate::{
    memory,
    status::{Outcome, Status},
};

/// A region of NOR flash for checkpoints, whose offsets start at 0. Reads and writes are of 256 bytes, at
/// a multiple of 256, and no byte is written twice between erases. Each function returns 0 if it succeeded.
///
/// Its two halves are slots that are written in turn, so each is erased at every second save.
///
/// On flash with ECC, a word that was half written when the power went cannot be read. If `read` fails, that
/// slot counts as empty: the other is restored, and the next save erases it. But some chips raise a fault
/// and do not fail the read, so `read` must turn one into the other, or the device faults at every start.
/// This has been tested with a simulated flash, and not on the chips below.
///
/// In `read`, set a `volatile` flag that says a checkpoint is being read, copy the bytes, and clear it. In the
/// fault's handler, if that flag is set and the flash reports a double ECC error, clear the error, note it for
/// `read` to return, and go on. Treat any other fault as you did before.
///
/// An STM32H7 raises a bus fault, and sets `DBECCERR` in the bank's `FLASH_SR`. To go on, move the stacked PC
/// past the load. Or copy with `FAULTMASK` and `BFHFNMIGN` set, which ignores the fault, and then look at
/// `DBECCERR`. An STM32U5 raises an NMI, and sets `ECCD` in `FLASH_ECCR`. To go on, just return.
#[repr(C)]
pub struct Flash {
    /// It is passed to each function.
    pub context: *mut c_void,
    /// The region's bytes. Each half must be whole erase blocks, and have at least `slot_bytes`.
    pub size: u32,
    /// The bytes in an erase block: a power of two.
    pub erase_size: u32,
    /// On flash with ECC, it must fail at a half-written word. That slot then counts as empty.
    pub read: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            offset: u32,
            bytes: *mut u8,
            len: usize,
        ) -> c_int,
    >,
    /// `bytes` may have any alignment.
    pub write: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            offset: u32,
            bytes: *const u8,
            len: usize,
        ) -> c_int,
    >,
    /// Sets every bit of some whole erase blocks.
    pub erase: Option<unsafe extern "C" fn(context: *mut c_void, offset: u32, len: u32) -> c_int>,
}

const PAGE: u32 = 256;

pub struct Region<'a>(&'a Flash);

pub unsafe fn checkpoints<'a>(flash: *const Flash) -> Outcome<FlashCheckpoints<Region<'a>>> {
    // SAFETY: the caller vouches for the pointer.
    let flash = unsafe { memory::one(flash) }?;
    if flash.read.is_none() || flash.write.is_none() || flash.erase.is_none() {
        return Err(Status::NullPointer);
    } else if !(flash.erase_size.is_power_of_two()
        && (flash.size / 2).is_multiple_of(flash.erase_size))
    {
        return Err(Status::BadFlash);
    }
    FlashCheckpoints::new(Region(flash), 0..flash.size).map_err(|_| Status::BadFlash)
}

fn answer(code: Option<c_int>) -> Result<(), NorFlashErrorKind> {
    if code == Some(0) { Ok(()) } else { Err(NorFlashErrorKind::Other) }
}

impl ErrorType for Region<'_> {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Region<'_> {
    const READ_SIZE: usize = PAGE as usize;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        // SAFETY: whoever made the region vouched for its functions.
        answer(
            self.0.read.map(|read| unsafe {
                read(self.0.context, offset, bytes.as_mut_ptr(), bytes.len())
            }),
        )
    }

    fn capacity(&self) -> usize {
        self.0.size as usize
    }
}

impl NorFlash for Region<'_> {
    const WRITE_SIZE: usize = PAGE as usize;
    /// The real size is known only at run time, so an erase is rounded up to it.
    const ERASE_SIZE: usize = PAGE as usize;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        let len = (to - from).next_multiple_of(self.0.erase_size);
        // SAFETY: whoever made the region vouched for its functions.
        answer(self.0.erase.map(|erase| unsafe { erase(self.0.context, from, len) }))
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        // SAFETY: whoever made the region vouched for its functions.
        answer(
            self.0
                .write
                .map(|write| unsafe { write(self.0.context, offset, bytes.as_ptr(), bytes.len()) }),
        )
    }
}
