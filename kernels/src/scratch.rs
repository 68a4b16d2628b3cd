//! Room on the stack for a block of an operand, laid out as a kernel wants it.

use core::mem::MaybeUninit;

/// Most of a first-level cache. It starts a cache line, so that no vector lies across two.
#[repr(C, align(64))]
pub(crate) struct Scratch {
    words: [MaybeUninit<f32>; Self::LEN],
    cleared: usize,
}

impl Scratch {
    pub(crate) const LEN: usize = if crate::SMALL { 0 } else { 9 * 1024 };

    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self { words: [const { MaybeUninit::uninit() }; Self::LEN], cleared: 0 }
    }

    /// The first `len` elements, as they were left.
    #[inline(always)]
    #[expect(unsafe_code, reason = "clearing all of it takes longer than a small product does")]
    pub(crate) fn first(&mut self, len: usize) -> &mut [f32] {
        if len > self.cleared {
            self.words[self.cleared..len].fill(MaybeUninit::new(0.0));
            self.cleared = len;
        }
        // SAFETY: every element below `cleared` has been written.
        unsafe { self.words[..len].assume_init_mut() }
    }
}
