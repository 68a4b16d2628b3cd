//! Which vector instructions to use, and the jump into code compiled for them.

use core::{fmt, str::FromStr};

use fearless_simd::Level;

use crate::error::{Error, Result};

/// A set of vector instructions that this CPU has. The choice changes speed and never a result.
///
/// The names are `scalar`, `sse2`, `avx2`, `avx512`, `neon` and `simd128`.
///
/// ```
/// use tallygrad_core::Simd;
///
/// let slowest: Simd = "scalar".parse()?;
/// assert_eq!(Simd::available().last(), Some(slowest));
/// # Ok::<(), tallygrad_core::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Simd(pub(super) Isa);

/// Each token is proof that the CPU has the instructions.
#[derive(Clone, Copy)]
pub(super) enum Isa {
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

impl Simd {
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
            level.as_avx512().map(Isa::Avx512),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            level.as_avx2().map(Isa::Avx2),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            level.as_sse2().map(Isa::Sse2),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().map(Isa::Neon),
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            level.as_wasm_simd128().map(|_| Isa::Simd128),
            Some(Isa::Scalar),
        ]
        .into_iter()
        .flatten()
        .map(Self)
    }

    /// Always false on a microcontroller, so that code for vectors alone is left out there.
    pub(super) fn has_vectors(self) -> bool {
        !matches!(self.0, Isa::Scalar)
    }

    /// The level's name.
    pub fn name(self) -> &'static str {
        match self.0 {
            Isa::Scalar => "scalar",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Isa::Sse2(_) => "sse2",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Isa::Avx2(_) => "avx2",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Isa::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(_) => "neon",
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            Isa::Simd128 => "simd128",
        }
    }
}

impl FromStr for Simd {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::available()
            .find(|simd| simd.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| Error::invalid("this CPU has no SIMD level of that name"))
    }
}

impl PartialEq for Simd {
    fn eq(&self, other: &Self) -> bool {
        core::mem::discriminant(&self.0) == core::mem::discriminant(&other.0)
    }
}

impl Eq for Simd {}

impl fmt::Debug for Simd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Compiles `$body` once for each level, with `$lanes` bound to that level's
/// [`Lanes`](super::lanes::Lanes), and runs the one for `$simd`. Whatever `$body` calls must be
/// `#[inline(always)]` to be compiled for the level too.
#[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
macro_rules! dispatch {
    ($simd:expr, $lanes:pat => $body:expr) => {
        match $simd.0 {
            $crate::kernel::simd::Isa::Scalar => {
                let $lanes = $crate::kernel::lanes::Scalar;
                $body
            }
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            $crate::kernel::simd::Isa::Sse2(token) => dispatch!(@on token, $lanes => $body),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            $crate::kernel::simd::Isa::Avx2(token) => dispatch!(@on token, $lanes => $body),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            $crate::kernel::simd::Isa::Avx512(token) => dispatch!(@on token, $lanes => $body),
            #[cfg(target_arch = "aarch64")]
            $crate::kernel::simd::Isa::Neon(token) => dispatch!(@on token, $lanes => $body),
        }
    };
    (@on $token:ident, $lanes:pat => $body:expr) => {
        fearless_simd::Simd::vectorize(
            $token,
            #[inline(always)]
            || {
                let $lanes = $crate::kernel::lanes::Vectors($token);
                $body
            },
        )
    };
}

/// A wasm module that has vector instructions does not load without them, so one copy is enough.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
macro_rules! dispatch {
    ($simd:expr, $lanes:pat => $body:expr) => {
        $crate::kernel::simd::with_simd128(
            $simd,
            #[inline(always)]
            |$lanes| $body,
        )
    };
}

pub(super) use dispatch;

/// Each kernel stays a function of its own, since V8 makes slow code of a huge one.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
#[inline(never)]
pub(super) fn with_simd128<R>(
    _: Simd,
    kernel: impl FnOnce(super::lanes::Vectors<fearless_simd::WasmSimd128>) -> R,
) -> R {
    kernel(super::lanes::Vectors(
        Level::baseline().as_wasm_simd128().expect("it is built for them"),
    ))
}
