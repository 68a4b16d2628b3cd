//! Training and test rows in one flat file, for firmware to read in place.
//!
//! They are unscaled, and are inside the envelope that `docs/formats.md` specifies. The file is of
//! version 1, or 3 if a label has several numbers. It must start at a multiple of 4 bytes.
//!
//! | Words | Content |
//! |---|---|
//! | 1 | The features in a row |
//! | 1 | The sizes of a feature and of a label |
//! | 2 | The training rows and the test rows |
//! | 1 | 0 if labels are i32 classes. Otherwise they are f32s, which have been divided by this f32. |
//! | any | The training labels, and then the training features, padded to a word |
//! | any | The same for the test rows |
//!
//! The low byte of the sizes is the bytes in a feature: 1 for a whole number from 0 to 255, or 4 for an
//! f32. From version 3, the rest of the word is one less than the numbers in a regression's label.
//!
//! Each part has at most 2^31 - 1 rows. A regression's features are f32s, and its divisor is finite and
//! above zero.

use core::num::NonZeroUsize;

use super::export::read_in_place;
use crate::{
    data::Examples,
    envelope::Envelope,
    error::{Error, Message, Result},
};

const ENVELOPE: Envelope = Envelope {
    magic: *b"TGDS",
    newest: VECTORS,
    tags: &[],
    foreign: Message::new("it is not a file of tallygrad examples"),
    unreadable: Message::new("the examples have format version {}, but this release reads 1 to {}"),
};

/// The first version in which a label can have several numbers.
const VECTORS: u32 = 3;
/// The most numbers in a label. One less than their count is above the low byte of the sizes.
#[cfg(feature = "alloc")]
const MOST_OUTPUTS: usize = 1 << 24;
/// The features in a row, the sizes of a feature and a label, the training and the test rows, and
/// the divisor.
const HEADER: usize = 5;
/// Where the labels' divisor is, which is zero for classes.
const DIVISOR: usize = 4;

/// Examples that are read in place from a file. They are unscaled, as a sensor would give them: the
/// scaling is in the [`Export`](super::Export).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredExamples<'a> {
    /// The rows to train on.
    pub train: Examples<'a>,
    /// The rows to test on.
    pub test: Examples<'a>,
    /// In a regression, what the labels have been divided by. An error times this is in their units.
    pub label_divisor: f32,
}

impl<'a> StoredExamples<'a> {
    /// Examples to [`StoredExamples::encode`], with a label divisor of 1.
    pub fn new(train: Examples<'a>, test: Examples<'a>) -> Self {
        Self { train, test, label_divisor: 1.0 }
    }

    /// Reads at compile time whether a file's labels are numbers to predict. It verifies nothing.
    pub const fn is_regression(bytes: &[u8]) -> bool {
        ENVELOPE.peek(bytes, DIVISOR) != 0
    }

    /// Verifies the file. Fails with `InvalidArgument` if it is truncated, altered or of another
    /// version, if `bytes` do not start at a multiple of 4, or on a big-endian target.
    #[inline(never)]
    pub fn load(bytes: &'a [u8]) -> Result<Self> {
        let uneven = || Error::invalid("the examples do not add up to their file's length");
        let mut rest = ENVELOPE.open(bytes)?.body;
        let [width, sizes, train, test, divisor] =
            rest.split_off(HEADER).ok_or_else(uneven)?.record(0);
        let (size, outputs) =
            (sizes & 0xff, NonZeroUsize::MIN.saturating_add((sizes >> 8) as usize));
        let mut part = |rows: u32| {
            let (rows, width) = (rows as usize, width as usize);
            let len = rows.checked_mul(width).and_then(|len| len.checked_mul(size as usize));
            let is_known = if divisor == 0 { sizes == 1 || sizes == 4 } else { size == 4 };
            let len = len.filter(|_| is_known).ok_or_else(uneven)?;
            let labels =
                rest.split_off(rows.saturating_mul(outputs.get())).ok_or_else(uneven)?.as_bytes();
            let features = &rest.split_off(len.div_ceil(4)).ok_or_else(uneven)?.as_bytes()[..len];
            if divisor != 0 {
                let (features, labels) =
                    (read_in_place::<f32>(features)?, read_in_place::<f32>(labels)?);
                Examples::whole_labels(width, features.into(), outputs, labels.into())
            } else if size == 1 {
                Examples::bytes(width, features, read_in_place::<i32>(labels)?)
            } else {
                Examples::floats(
                    width,
                    read_in_place::<f32>(features)?,
                    read_in_place::<i32>(labels)?,
                )
            }
        };
        let label_divisor = if divisor == 0 { 1.0 } else { f32::from_bits(divisor) };
        check_divisor(label_divisor)?;
        let stored = Self { train: part(train)?, test: part(test)?, label_divisor };
        if rest.len() == 0 { Ok(stored) } else { Err(uneven()) }
    }

    /// The file of these examples, in their present order and without their scaling. If a
    /// classification's features are all whole numbers from 0 to 255, each takes one byte.
    ///
    /// Fails with `InvalidArgument` if the two parts' columns differ, a label has more than 2^24
    /// numbers, or the divisor is not above zero.
    #[cfg(feature = "alloc")]
    pub fn encode(&self) -> Result<alloc::vec::Vec<u8>> {
        use alloc::vec::Vec;

        use crate::{data::Dataset, envelope::Outline, tensor::DType};

        let Self { train, test, label_divisor } = self;
        if [0, 1].map(|at| train.column(at)) != [0, 1].map(|at| test.column(at)) {
            return Err(Error::invalid("the training rows and the test rows have other columns"));
        }
        check_divisor(*label_divisor)?;
        let outputs = train.outputs();
        if outputs > MOST_OUTPUTS {
            return Err(Error::invalid("a stored label has at most 2^24 numbers"));
        }
        let has_classes = train.column(1).is_some_and(|ty| ty.dtype == DType::I32);
        let parts = [unscaled(train)?, unscaled(test)?];
        let is_byte = |&x: &f32| f32::from(x as u8).to_bits() == x.to_bits();
        let all_bytes = parts.iter().all(|[features, _]| features.iter().all(is_byte));
        let size = if has_classes && all_bytes { 1 } else { 4 };
        let sizes = size | (outputs - 1) << 8;
        let mut body =
            Vec::from([train.width(), sizes, train.rows(), test.rows()].map(|n| n as u32));
        body.push(if has_classes { 0 } else { label_divisor.to_bits() });
        for [features, labels] in parts {
            body.extend(labels.into_iter().map(f32::to_bits));
            body.extend(features.chunks(4 / size).map(|word| match size {
                1 => word.iter().rev().fold(0, |word, &x| word << 8 | x as u32),
                _ => word[0].to_bits(),
            }));
        }
        let version = if outputs > 1 { VECTORS } else { 1 };
        Ok(ENVELOPE.sealed(Outline { version, ..Outline::plain(body.len()) }, body.into_iter()))
    }
}

fn check_divisor(divisor: f32) -> Result<()> {
    if divisor.is_finite() && divisor > 0.0 {
        return Ok(());
    }
    Err(Error::invalid("the labels' divisor must be finite and above zero"))
}

/// The words of the features and of the labels.
#[cfg(feature = "alloc")]
fn unscaled(examples: &Examples<'_>) -> Result<[alloc::vec::Vec<f32>; 2]> {
    use crate::{
        data::{Dataset, Rows, Scaling, dataset::Columns},
        tensor::ViewMut,
    };

    let rows = examples.rows();
    let mut words =
        [examples.width(), examples.outputs()].map(|each| alloc::vec![0.0; rows * each]);
    let types = Columns::of(examples)?;
    let views = types.types(rows).zip(&mut words).map(|(ty, words)| ViewMut::from_words(ty, words));
    let mut columns = views.collect::<Result<alloc::vec::Vec<_>>>()?;
    let examples = examples.clone().scaled(Scaling::Divide(1.0))?;
    examples.gather(Rows::in_order(0..rows as u32), &mut columns)?;
    Ok(words)
}
