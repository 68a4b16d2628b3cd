//! What the tests of the machines share.

use std::{fmt::Debug, task::Poll, time::Duration};

use tallygrad::{
    Code, Error, Instant, Tables, TensorType, View,
    accumulator::{Accumulator, Contribution, Round, Sum, Take},
};

/// For waits that must end for another reason. Only a broken machine gets to it.
pub const LONG: Duration = Duration::from_secs(120);
pub const NOW: Duration = Duration::ZERO;
pub const FIRST: Contribution = Contribution::at(0);
pub const BOOM: Error = Error::new(Code::Failed, "boom");

pub fn at(micros: u64) -> Instant {
    Instant::from_micros(micros)
}

pub fn vector(len: usize) -> TensorType {
    TensorType::f32([len])
}

pub fn view(values: &[f32]) -> [View<'_>; 1] {
    [View::f32([values.len()], values).unwrap()]
}

#[track_caller]
pub fn ready<T>(poll: Poll<T>) -> T {
    let Poll::Ready(value) = poll else { panic!("it is still pending") };
    value
}

#[track_caller]
pub fn error<T: Debug>(result: Result<T, impl Into<Error>>) -> Error {
    result.map_err(Into::into).unwrap_err()
}

#[track_caller]
pub fn code<T: Debug>(result: Result<T, impl Into<Error>>) -> Code {
    error(result).code()
}

#[track_caller]
pub fn text<T: Debug>(result: Result<T, impl Into<Error>>) -> String {
    error(result).to_string()
}

/// Takes whatever the round has, in place.
#[track_caller]
pub fn take<K: Sum, S: Tables>(from: &mut Accumulator<K, S>) -> tallygrad::Result<Round<K>> {
    let ticket = from.take(Take::in_place(1))?;
    Ok(ready(from.poll_take(ticket))?)
}

pub fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}
