//! What only some workers need to know of the model: its parameters' names, and a file to keep it in.
//!
//! ```text
//! the file's length | the parameters | for each: its elements, its name's length, its name | the file
//! ```
//!
//! The file's weights are zeros, and the zeros that it ends in are left out.
//!
//! The file's length is a `u64`. The count of parameters, and each one's elements and name's length, are
//! `u32`s.

use alloc::vec::Vec;
use core::ops::Range;

use crate::{
    error::{Error, Result},
    program::Parameters,
};

pub(super) struct Annex<'a> {
    pub(super) parameters: Vec<(&'a str, Range<usize>)>,
    file: &'a [u8],
    file_len: usize,
}

impl<'a> Annex<'a> {
    pub(super) fn encode(parameters: &Parameters, file: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::from((file.len() as u64).to_le_bytes());
        bytes.extend((parameters.iter().count() as u32).to_le_bytes());
        for parameter in parameters.iter() {
            let lengths = [parameter.range.len(), parameter.name.len()];
            bytes.extend(lengths.into_iter().flat_map(|len| (len as u32).to_le_bytes()));
            bytes.extend(parameter.name.as_bytes());
        }
        bytes.extend(&file[..file.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]);
        bytes
    }

    pub(super) fn decode(bytes: &'a [u8]) -> Result<Self> {
        Self::read(bytes)
            .ok_or(Error::invalid("the coordinator's account of its model is malformed"))
    }

    fn read(mut rest: &'a [u8]) -> Option<Self> {
        let number = |rest: &mut &[u8]| {
            Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize)
        };
        let file_len = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?).try_into().ok()?;
        let (mut parameters, mut end) = (Vec::new(), 0_usize);
        for _ in 0..number(&mut rest)? {
            let (start, len, name) = (end, number(&mut rest)?, number(&mut rest)?);
            end = start.checked_add(len)?;
            parameters.push((str::from_utf8(rest.split_off(..name)?).ok()?, start..end));
        }
        (rest.len() <= file_len).then_some(Self { parameters, file: rest, file_len })
    }

    /// Fails if there is none, or if it has more than the `most` bytes.
    pub(super) fn file(&self, most: usize) -> Result<Vec<u8>> {
        if self.file_len == 0 {
            return Err(Error::out_of_turn("the coordinator offers no model file"));
        } else if self.file_len > most {
            let error =
                Error::exhausted("the model file has {} bytes, but this worker has room for {}");
            return Err(error.numbers([self.file_len, most]));
        }
        let mut file = crate::buffer::zeros(self.file_len)?;
        file[..self.file.len()].copy_from_slice(self.file);
        Ok(file)
    }
}
