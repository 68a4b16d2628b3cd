//! What an export can give.

use bytemuck::{Pod, cast_slice};
use tallygrad_core::Instant;

use super::{JsValue, Result};
use crate::host;

pub trait Reply {
    /// Gives it to the host.
    fn send(self);
}

/// A reply, or an error to throw.
pub trait Outcome {
    fn end(self) -> Result<()>;
}

impl<T: Reply> Outcome for T {
    #[inline(always)]
    fn end(self) -> Result<()> {
        self.send();
        Ok(())
    }
}

impl<T: Reply, E: Into<super::Error>> Outcome for Result<T, E> {
    #[inline(always)]
    fn end(self) -> Result<()> {
        self.map(T::send).map_err(E::into)
    }
}

/// Nothing, or an error to throw.
pub type Done = Result<()>;

/// Stands for an array that has already been sent.
pub struct Sent;

macro_rules! plain {
    ($($ty:ty = |$value:pat_param| $send:expr;)*) => {$(
        impl Reply for $ty {
            #[inline(always)]
            fn send(self) {
                let $value = self;
                $send
            }
        }
    )*};
}

plain! {
    () = |()| ();
    Sent = |Sent| ();
    bool = |flag| put_flag(flag);
    u32 = |word| put_word(word);
    usize = |word| put_word(word as u32);
    u64 = |long| host::put_long(long);
    f32 = |number| host::put_number(number.into());
    f64 = |number| host::put_number(number);
    &str = |text| host::put_text(text);
    &JsValue = |value| host::put_value(value);
    Instant = |at| put_time(at);
}

#[inline(never)]
fn put_flag(flag: bool) {
    host::put_value(&JsValue::from_bool(flag));
}

#[inline(never)]
fn put_nothing() {
    host::put_value(&JsValue::UNDEFINED);
}

#[inline(never)]
fn put_word(word: u32) {
    host::put_number(word.into());
}

#[inline(never)]
fn put_time(at: Instant) {
    host::put_number(at.to_micros() as f64);
}

impl<T: Reply> Reply for Option<T> {
    #[inline(always)]
    fn send(self) {
        match self {
            Some(reply) => reply.send(),
            None => put_nothing(),
        }
    }
}

/// Sends a copy of these elements, as an `ArrayBuffer`.
#[inline(always)]
pub fn bytes<T: Pod>(elements: &[T]) -> Sent {
    host::put_bytes(cast_slice(elements));
    Sent
}

/// Sends an array.
#[inline(always)]
pub fn list(elements: impl IntoIterator<Item: Reply>) -> Sent {
    host::open();
    elements.into_iter().for_each(Reply::send);
    host::close();
    Sent
}

/// Sends an array of values of different types.
macro_rules! tuple {
    ($($value:expr),*) => {{
        $crate::host::open();
        $($crate::call::Reply::send($value);)*
        $crate::host::close();
        $crate::call::Sent
    }};
}

pub(crate) use tuple;
