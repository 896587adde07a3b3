//! Run-time choice of instruction set.

use std::sync::LazyLock;

use fearless_simd::{Fallback, Level, Simd};

/// An instruction set that this machine has.
#[derive(Clone, Copy, Debug)]
pub struct Isa(pub(crate) Token);

/// Proof that the set is present. SSE levels are left to the portable code: each level is one more
/// copy of every kernel to compile.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::x86::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::aarch64::Neon),
    Portable(Fallback),
}

impl Isa {
    /// Every set that this machine has, widest first. The last is the portable one.
    pub fn available() -> &'static [Self] {
        static FOUND: LazyLock<Vec<Isa>> = LazyLock::new(|| {
            let tokens = [
                #[cfg(target_arch = "x86_64")]
                Level::new().as_avx512().map(Token::Avx512),
                #[cfg(target_arch = "x86_64")]
                Level::new().as_avx2().map(Token::Avx2),
                #[cfg(target_arch = "aarch64")]
                Level::new().as_neon().map(Token::Neon),
                Some(Token::Portable(Fallback::new())),
            ];
            tokens.into_iter().flatten().map(Isa).collect()
        });
        &FOUND
    }

    /// The widest set that this machine has.
    pub fn best() -> Self {
        Self::available()[0]
    }

    /// Its usual name.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "NEON",
            Token::Portable(_) => "portable",
        }
    }
}

/// Starts to bring a byte into the cache, where the set has a way to. It is a hint, so any `place` will do.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn prefetch(simd: impl Simd, bytes: &[u8], place: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = simd.level().as_avx2() {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        fearless_simd::kernel!(
            #[inline(always)]
            fn hint(avx2: Avx2, byte: *const u8) {
                _mm_prefetch::<_MM_HINT_T0>(byte.cast());
            }
        );
        hint(avx2, bytes.as_ptr().wrapping_add(place));
    }
}

/// Compiles `$body` once for each instruction set and runs the copy for `$isa`.
///
/// Whatever the body calls with vectors must be `#[inline(always)]`, closures included, or it is
/// compiled without the set and runs ten times slower. For that reason rayon goes outside.
macro_rules! dispatch {
    ($isa:expr, $simd:ident => $body:expr) => {
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::numeric::Token::Avx512($simd) => $crate::numeric::dispatch!(@run $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::numeric::Token::Avx2($simd) => $crate::numeric::dispatch!(@run $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::numeric::Token::Neon($simd) => $crate::numeric::dispatch!(@run $simd, $body),
            $crate::numeric::Token::Portable($simd) => $crate::numeric::dispatch!(@run $simd, $body),
        }
    };
    (@run $simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
pub(crate) use dispatch;

/// As [`dispatch!`], with `$real` as the vector type of `$float` that long formulas run fastest on.
macro_rules! dispatch_interleaved {
    ($isa:expr, $simd:ident, $real:ident of $float:ty => $body:expr) => {{
        use $crate::numeric::{Pair, Token};
        type Lanes<S> = <$float as $crate::numeric::Float>::Lanes<S>;
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512($simd) => {
                type $real = Pair<Lanes<fearless_simd::x86::Avx512>>;
                $crate::numeric::dispatch!(@run $simd, $body)
            }
            #[cfg(target_arch = "x86_64")]
            Token::Avx2($simd) => {
                type $real = Pair<Pair<Lanes<fearless_simd::x86::Avx2>>>;
                $crate::numeric::dispatch!(@run $simd, $body)
            }
            #[cfg(target_arch = "aarch64")]
            Token::Neon($simd) => {
                type $real = Pair<Pair<Lanes<fearless_simd::aarch64::Neon>>>;
                $crate::numeric::dispatch!(@run $simd, $body)
            }
            Token::Portable($simd) => {
                type $real = Lanes<fearless_simd::Fallback>;
                $crate::numeric::dispatch!(@run $simd, $body)
            }
        }
    }};
}
pub(crate) use dispatch_interleaved;
