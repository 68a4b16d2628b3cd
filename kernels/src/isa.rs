//! Which vector instructions to use, and the jump into code compiled for them. Detection is
//! `fearless_simd`'s. Without `std`, the build's target features decide: only x86 needs detection,
//! and x86 without an operating system is rare.

use fearless_simd::Level;

/// A set of vector instructions. Each token is proof that the CPU has them.
#[derive(Clone, Copy, Debug)]
pub enum Isa {
    Scalar,
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    Sse2(fearless_simd::Sse2),
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    Avx2(fearless_simd::Avx2),
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    Simd128,
}

impl Isa {
    /// The widest level that this CPU has.
    #[inline]
    pub fn best() -> Self {
        Self::available().next().expect("the last level needs nothing of the CPU")
    }

    /// Every level that this CPU has, widest first.
    #[inline]
    pub fn available() -> impl Iterator<Item = Self> {
        #[allow(unused_variables, reason = "a microcontroller has no level to ask about")]
        let level = Level::try_detect().unwrap_or(Level::baseline());
        [
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            level.as_avx512().map(Self::Avx512),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            level.as_avx2().map(Self::Avx2),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            level.as_sse2().map(Self::Sse2),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().map(Self::Neon),
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            level.as_wasm_simd128().map(|_| Self::Simd128),
            Some(Self::Scalar),
        ]
        .into_iter()
        .flatten()
    }

    /// Always false on a microcontroller, so that code for vectors alone is left out there.
    #[inline]
    pub fn has_vectors(self) -> bool {
        !matches!(self, Self::Scalar)
    }

    /// The level's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Self::Sse2(_) => "sse2",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Self::Avx2(_) => "avx2",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            Self::Simd128 => "simd128",
        }
    }
}

/// Compiles `$body` once for each level, with `$lanes` bound to that level's
/// [`Lanes`](crate::lanes::Lanes), and runs the one for `$isa`. Whatever `$body` calls must be
/// `#[inline(always)]` to be compiled for the level too.
#[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
#[macro_export]
macro_rules! dispatch {
    ($isa:expr, $lanes:pat => $body:expr) => {
        match $isa {
            $crate::Isa::Scalar => {
                let $lanes = $crate::lanes::Scalar;
                $body
            }
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            $crate::Isa::Sse2(token) => $crate::dispatch!(@on token, $lanes => $body),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            $crate::Isa::Avx2(token) => $crate::dispatch!(@on token, $lanes => $body),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            $crate::Isa::Avx512(token) => $crate::dispatch!(@on token, $lanes => $body),
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon(token) => $crate::dispatch!(@on token, $lanes => $body),
        }
    };
    (@on $token:ident, $lanes:pat => $body:expr) => {
        $crate::Token::vectorize(
            $token,
            #[inline(always)]
            || {
                let $lanes = $crate::lanes::Vectors($token);
                $body
            },
        )
    };
}

/// A wasm module that has vector instructions does not load without them, so one copy is enough.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
#[macro_export]
macro_rules! dispatch {
    ($isa:expr, $lanes:pat => $body:expr) => {
        $crate::with_simd128(
            $isa,
            #[inline(always)]
            |$lanes| $body,
        )
    };
}

/// Each kernel stays a function of its own, since V8 makes slow code of a huge one.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
#[inline(never)]
pub fn with_simd128<R>(
    _: Isa,
    kernel: impl FnOnce(crate::lanes::Vectors<fearless_simd::WasmSimd128>) -> R,
) -> R {
    kernel(crate::lanes::Vectors(
        Level::baseline().as_wasm_simd128().expect("it is built for them"),
    ))
}

/// Asks for the cache line at any `address` to be brought near. Only x86-64 does anything.
#[inline(always)]
pub(crate) fn prefetch(_address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "the intrinsic is unsafe only for its target feature")]
    // SAFETY: every x86-64 has SSE, and a prefetch never faults.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}
