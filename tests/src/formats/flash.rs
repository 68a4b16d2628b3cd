//! An image of NOR flash.

use embedded_storage::nor_flash::{
    ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash, check_erase, check_read, check_write,
};
use tallygrad::{Result, train::FlashCheckpoints};

/// Flash with words of 4 bytes and erase blocks of 256. It panics if it is misused.
#[derive(Debug)]
pub struct Memory(pub Vec<u8>);

impl Memory {
    /// The checkpoints in all of it.
    pub fn checkpoints(self) -> Result<FlashCheckpoints<Self>> {
        let region = 0..self.0.len() as u32;
        FlashCheckpoints::new(self, region)
    }
}

impl ErrorType for Memory {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Memory {
    const READ_SIZE: usize = 4;

    fn read(&mut self, at: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        check_read(self, at, bytes.len()).expect("a read is whole words within the flash");
        bytes.copy_from_slice(&self.0[at as usize..][..bytes.len()]);
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.0.len()
    }
}

impl NorFlash for Memory {
    const WRITE_SIZE: usize = 4;
    const ERASE_SIZE: usize = 256;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        check_erase(self, from, to).expect("an erase is whole blocks within the flash");
        self.0[from as usize..to as usize].fill(0xff);
        Ok(())
    }

    fn write(&mut self, at: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        check_write(self, at, bytes.len()).expect("a write is whole words within the flash");
        self.0[at as usize..].iter_mut().zip(bytes).for_each(|(old, new)| *old &= new);
        Ok(())
    }
}
