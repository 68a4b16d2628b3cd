//! Mends checksums.

use crc::{CRC_32_ISCSI, Crc};
use sha2::{Digest, Sha256};

/// `bytes` with the right checksum on every envelope in them, inner ones first.
pub fn envelopes(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for at in (0..bytes.len()).step_by(4).rev() {
        let &[b'T', b'G', _, _, _, _, _, _, a, b, c, d, ..] = &bytes[at..] else { continue };
        let whole = bytes[at..].get_mut(..u32::from_le_bytes([a, b, c, d]) as usize);
        if let Some((sealed, checksum)) = whole.and_then(<[u8]>::split_last_chunk_mut::<32>) {
            *checksum = Sha256::digest(sealed).into();
        }
    }
    bytes
}

/// The same for a file that is one envelope, whose length is mended too, unless that is odd.
pub fn file(bytes: &[u8]) -> Vec<u8> {
    let (mut bytes, len) = (bytes.to_vec(), bytes.len() as u32);
    if let Some(field) = bytes.get_mut(8..12).filter(|field| field[0] % 2 == 0) {
        field.copy_from_slice(&len.to_le_bytes());
    }
    envelopes(&bytes)
}

/// Ends a frame of the wire with its checksum.
pub fn frame(body: &mut Vec<u8>) {
    static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);
    body.extend(CRC.checksum(body).to_le_bytes());
}
