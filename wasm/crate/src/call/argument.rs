//! What an export can take. JavaScript has checked each argument's type and range.

#![expect(unsafe_code, reason = "arguments are copied into memory that is not cleared first")]

use alloc::vec::Vec;
use core::{marker::PhantomData, mem::MaybeUninit, ops::Deref, time::Duration};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tallygrad_core::Instant;

use super::{Call, JsValue, Result, out_of_memory};
use crate::host;

pub trait Argument<'a>: Sized {
    /// Whether, as an element of a list, it can fail. Only what has a typed array can, for lack of memory.
    const FAILS: bool = false;

    /// Takes it from the host.
    fn pull(call: &'a Call) -> Result<Self>;
}

macro_rules! plain {
    ($($ty:ty = $value:expr;)*) => {$(
        impl Argument<'_> for $ty {
            #[inline(always)]
            fn pull(_: &Call) -> Result<Self> {
                Ok($value)
            }
        }
    )*};
}

/// An instant, or none if it is infinite.
pub struct Deadline(pub Option<Instant>);

// Times cross as microseconds.
plain! {
    bool = host::word() != 0;
    u32 = host::word() as u32;
    usize = host::word() as usize;
    i64 = host::long();
    u64 = host::long() as u64;
    f32 = host::number() as f32;
    f64 = host::number();
    Instant = Instant::from_micros(host::number() as u64);
    Deadline = Deadline(Some(host::number()).filter(|at| at.is_finite()).map(|at| Instant::from_micros(at as u64)));
    Duration = Duration::from_micros(host::number() as u64);
    JsValue = host::value();
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    #[inline(always)]
    fn pull(call: &'a Call) -> Result<Self> {
        Ok(if host::absent() { None } else { Some(T::pull(call)?) })
    }
}

/// The elements of an array.
pub type List<'a, T> = &'a [T];

impl<'a, T: Argument<'a> + Copy> Argument<'a> for List<'a, T> {
    #[inline(always)]
    fn pull(call: &'a Call) -> Result<Self> {
        Ok(Changed::pull(call)?.0)
    }
}

/// A list that the export may change.
pub struct Changed<'a, T>(pub &'a mut [T]);

impl<'a, T: Argument<'a> + Copy> Argument<'a> for Changed<'a, T> {
    #[inline(always)]
    fn pull(call: &'a Call) -> Result<Self> {
        if T::FAILS { elements(call) } else { Ok(plain_elements(call)) }.map(Self)
    }
}

#[inline(never)]
fn plain_elements<'a, T: Argument<'a> + Copy>(call: &'a Call) -> &'a mut [T] {
    elements(call).expect("its elements cannot fail")
}

#[inline]
#[expect(clippy::mut_from_ref, reason = "each list has room of its own")]
fn elements<'a, T: Argument<'a> + Copy>(call: &'a Call) -> Result<&'a mut [T]> {
    let room = call.room(host::spread()).expect("a list is small");
    for element in &mut *room {
        element.write(T::pull(call)?);
    }
    // SAFETY: every element has been written.
    Ok(unsafe { room.assume_init_mut() })
}

/// An array whose elements are left with the host until they are asked for. It comes last.
pub struct Later<'a, T>(&'a Call, usize, PhantomData<T>);

impl<'a, T> Argument<'a> for Later<'a, T> {
    #[inline(always)]
    fn pull(call: &'a Call) -> Result<Self> {
        Ok(Self(call, host::spread(), PhantomData))
    }
}

impl<'a, T: Argument<'a>> Iterator for Later<'a, T> {
    type Item = Result<T>;

    #[inline(always)]
    fn next(&mut self) -> Option<Result<T>> {
        self.1 = self.1.checked_sub(1)?;
        Some(T::pull(self.0))
    }
}

/// The bytes of a typed array, as elements of any type.
#[derive(Clone, Copy)]
pub struct Elements<'a, T>(&'a [T]);

impl<'a, T> Elements<'a, T> {
    pub fn get(self) -> &'a [T] {
        self.0
    }
}

impl<T> Deref for Elements<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0
    }
}

#[inline(never)]
fn pull_bytes(call: &Call) -> Result<&[u8]> {
    let room = call.room(host::size()).ok_or_else(out_of_memory)?;
    host::read(room);
    // SAFETY: the host has filled it.
    Ok(unsafe { room.assume_init_ref() })
}

impl<'a, T: Pod> Argument<'a> for Elements<'a, T> {
    #[inline(always)]
    fn pull(call: &'a Call) -> Result<Self> {
        Ok(Self(cast_slice(pull_bytes(call)?)))
    }
}

/// A typed array's elements, to keep.
impl<T: Pod> Argument<'_> for Vec<T> {
    #[inline(always)]
    fn pull(_: &Call) -> Result<Self> {
        let mut elements = zeros(host::size() / size_of::<T>())?;
        let bytes: *mut [u8] = cast_slice_mut(&mut elements);
        // SAFETY: the host writes only bytes that are initialised.
        host::read(unsafe { &mut *(bytes as *mut [MaybeUninit<u8>]) });
        Ok(elements)
    }
}

pub type Text<'a> = &'a str;

impl<'a> Argument<'a> for Text<'a> {
    #[inline(always)]
    fn pull(call: &'a Call) -> Result<Self> {
        // SAFETY: the host has encoded a string.
        Ok(unsafe { str::from_utf8_unchecked(pull_bytes(call)?) })
    }
}

/// Fails where `vec!` would trap, since the length is the user's.
#[inline(never)]
pub fn zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| out_of_memory())
}
