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
    /// The npm package has only one level, and so never has to ask which.
    #[cfg(not(tallygrad_compact))]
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
    Simd128(fearless_simd::WasmSimd128),
}

impl Simd {
    /// The widest level that this CPU has.
    #[inline]
    pub fn best() -> Self {
        #[cfg(tallygrad_compact)]
        return Self(Isa::Simd128(
            Level::baseline().as_wasm_simd128().expect("it is built for them"),
        ));
        #[cfg(not(tallygrad_compact))]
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
            level.as_wasm_simd128().map(Isa::Simd128),
            #[cfg(not(tallygrad_compact))]
            Some(Isa::Scalar),
        ]
        .into_iter()
        .flatten()
        .map(Self)
    }

    /// Always false on a microcontroller, so that code for vectors alone is left out there.
    pub(super) fn has_vectors(self) -> bool {
        #[cfg(not(tallygrad_compact))]
        return !matches!(self.0, Isa::Scalar);
        #[cfg(tallygrad_compact)]
        true
    }

    /// The level's name.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(not(tallygrad_compact))]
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
            Isa::Simd128(_) => "simd128",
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
macro_rules! dispatch {
    ($simd:expr, $lanes:pat => $body:expr) => {
        match $simd.0 {
            #[cfg(not(tallygrad_compact))]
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
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128", not(tallygrad_compact)))]
            $crate::kernel::simd::Isa::Simd128(token) => dispatch!(@on token, $lanes => $body),
            #[cfg(tallygrad_compact)]
            $crate::kernel::simd::Isa::Simd128(token) => $crate::kernel::simd::for_speed(
                #[inline(always)]
                || {
                    let $lanes = $crate::kernel::lanes::Vectors(token);
                    $body
                },
            ),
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

pub(super) use dispatch;

/// The npm package is compiled for size, all but what is inlined here. See `scripts/build-wasm`.
#[cfg(tallygrad_compact)]
#[inline(always)]
pub(super) fn for_speed<R, K: FnOnce() -> R>(kernel: K) -> R {
    #[optimize(speed)]
    fn run<R, K: FnOnce() -> R>(kernel: K) -> R {
        kernel()
    }
    // wasm-opt inlines a function that is called from one place, and V8's code for the huge result is
    // much slower. It cannot inline a call through a pointer.
    core::hint::black_box(run as fn(K) -> R)(kernel)
}
