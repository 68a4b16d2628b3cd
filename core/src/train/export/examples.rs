//! Training and test rows in one flat file, for firmware to read in place.

use crate::{
    envelope::Envelope,
    error::{Error, Result},
    train::Examples,
};

const ENVELOPE: Envelope =
    Envelope { magic: *b"TGDS", version: 1, foreign: "it is not a file of tallygrad examples" };

/// The features in a row, the bytes in a feature, and the training and the test rows.
const HEADER: usize = 4;

/// Examples that are read in place from a file. They are unscaled, as a sensor would give them: the
/// scaling is in the [`Export`](super::Export).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredExamples<'a> {
    /// The rows to train on.
    pub train: Examples<'a>,
    /// The rows to test on.
    pub test: Examples<'a>,
}

impl<'a> StoredExamples<'a> {
    /// Verifies the file. Fails with `InvalidArgument` if it is truncated, altered or of another
    /// version, if `bytes` do not start at a multiple of 4, or on a big-endian target.
    pub fn load(bytes: &'a [u8]) -> Result<Self> {
        const UNEVEN: Error = Error::invalid("the examples do not add up to their file's length");
        let mut rest = ENVELOPE.open(bytes)?;
        let [width, size, train, test] = rest.split_off(HEADER).ok_or(UNEVEN)?.record(0);
        let mut part = |rows: u32| {
            let (rows, width) = (rows as usize, width as usize);
            let len = rows.checked_mul(width).and_then(|len| len.checked_mul(size as usize));
            let len = len.filter(|_| size == 1 || size == 4).ok_or(UNEVEN)?;
            let labels = in_place::<i32>(rest.split_off(rows).ok_or(UNEVEN)?.as_bytes())?;
            let features = &rest.split_off(len.div_ceil(4)).ok_or(UNEVEN)?.as_bytes()[..len];
            if size == 1 {
                Examples::bytes(width, features, labels)
            } else {
                Examples::floats(width, in_place::<f32>(features)?, labels)
            }
        };
        let stored = Self { train: part(train)?, test: part(test)? };
        if rest.len() == 0 { Ok(stored) } else { Err(UNEVEN) }
    }

    /// The file of these examples, in their present order and without their scaling. If every feature
    /// is a whole number from 0 to 255, each takes one byte. Fails if the widths differ.
    #[cfg(feature = "alloc")]
    pub fn encode(train: &Examples<'_>, test: &Examples<'_>) -> Result<alloc::vec::Vec<u8>> {
        use alloc::vec::Vec;

        use crate::train::Dataset;

        if train.width() != test.width() {
            return Err(Error::invalid("the training rows have {} features, and the test rows {}")
                .numbers([train.width(), test.width()]));
        }
        let parts = [unscaled(train)?, unscaled(test)?];
        let is_byte = |&x: &f32| f32::from(x as u8).to_bits() == x.to_bits();
        let size =
            if parts.iter().all(|(features, _)| features.iter().all(is_byte)) { 1 } else { 4 };
        let mut body =
            Vec::from([train.width(), size, train.rows(), test.rows()].map(|n| n as u32));
        for (features, labels) in parts {
            body.extend(labels.into_iter().map(i32::cast_unsigned));
            body.extend(features.chunks(4 / size).map(|word| match size {
                1 => word.iter().rev().fold(0, |word, &x| word << 8 | x as u32),
                _ => word[0].to_bits(),
            }));
        }
        Ok(ENVELOPE.sealed(body.len(), body.into_iter()))
    }
}

fn in_place<T: bytemuck::Pod>(bytes: &[u8]) -> Result<&[T]> {
    let words = bytemuck::try_cast_slice(bytes).ok().filter(|_| cfg!(target_endian = "little"));
    words.ok_or(Error::invalid("stored examples must be 4-byte aligned, on a little-endian target"))
}

#[cfg(feature = "alloc")]
fn unscaled(examples: &Examples<'_>) -> Result<(alloc::vec::Vec<f32>, alloc::vec::Vec<i32>)> {
    use crate::{
        tensor::ViewMut,
        train::{Dataset, Rows, Scaling},
    };

    let (rows, width) = (examples.rows(), examples.width());
    let (mut features, mut labels) = (alloc::vec![0.0; rows * width], alloc::vec![0; rows]);
    let mut columns =
        [ViewMut::f32([rows, width], &mut features)?, ViewMut::i32([rows], &mut labels)?];
    let examples = examples.clone().scaled(Scaling::Divide(1.0))?;
    examples.gather(Rows::in_order(0..rows as u32), &mut columns)?;
    Ok((features, labels))
}
