//! Memory that lasts for one call. Arguments are kept in it, so no export has to free its own.

#![expect(unsafe_code, reason = "a general arena would be several times as much code")]

use alloc::alloc::{Layout, alloc, dealloc};
use core::{
    mem::MaybeUninit,
    ptr::null_mut,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use super::{Argument, Result, end, out_of_memory};

/// What comes before each piece of memory. It is aligned for any element.
#[repr(C, align(8))]
struct Head {
    earlier: *mut Head,
    size: usize,
}

static LATEST: AtomicPtr<Head> = AtomicPtr::new(null_mut());

/// The call under way. There is one at a time, since the host never calls back in.
pub struct Call(());

impl Call {
    #[inline(always)]
    pub fn run(body: impl FnOnce(&Self) -> Result<()>) {
        Self::end(body(&Self(())));
    }

    #[inline(never)]
    fn end(outcome: Result<()>) {
        end(outcome);
        let mut head = LATEST.swap(null_mut(), Relaxed);
        while !head.is_null() {
            // SAFETY: `allocate` wrote the head and chose this layout. Whatever borrowed the call is over.
            unsafe {
                let Head { earlier, size } = head.read();
                dealloc(head.cast(), Layout::from_size_align_unchecked(size, align_of::<Head>()));
                head = earlier;
            }
        }
    }

    /// Room for so many elements, if there is the memory.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "each slice is new")]
    pub fn room<T: Copy>(&self, len: usize) -> Option<&mut [MaybeUninit<T>]> {
        const { assert!(align_of::<T>() <= align_of::<Head>()) };
        let start = allocate(len, size_of::<T>());
        // SAFETY: it is new, aligned and long enough, and is freed only when the call has ended.
        (!start.is_null()).then(|| unsafe { core::slice::from_raw_parts_mut(start.cast(), len) })
    }

    #[inline(always)]
    pub fn keep<T: Copy>(&self, value: T) -> &T {
        self.room(1).expect("it is small")[0].write(value)
    }

    #[inline(never)]
    #[expect(clippy::mut_from_ref, reason = "each slice is new")]
    pub fn zeros(&self, len: usize) -> Result<&mut [f32]> {
        let room = self.room(len).ok_or_else(out_of_memory)?;
        room.fill(MaybeUninit::new(0.0));
        // SAFETY: every element has been written.
        Ok(unsafe { room.assume_init_mut() })
    }
}

/// The last argument of an export that needs memory for the call. JavaScript passes nothing for it.
pub struct Scratch<'a>(pub &'a Call);

impl<'a> Argument<'a> for Scratch<'a> {
    #[inline(always)]
    fn pull(call: &'a Call) -> Result<Self> {
        Ok(Self(call))
    }
}

#[inline(never)]
fn allocate(len: usize, each: usize) -> *mut Head {
    let size = len.saturating_mul(each).saturating_add(size_of::<Head>());
    let Ok(layout) = Layout::from_size_align(size, align_of::<Head>()) else { return null_mut() };
    // SAFETY: the layout is not empty, and has room for the head.
    unsafe {
        let head = alloc(layout).cast::<Head>();
        if head.is_null() {
            return head;
        }
        head.write(Head { earlier: LATEST.swap(head, Relaxed), size });
        head.add(1)
    }
}
