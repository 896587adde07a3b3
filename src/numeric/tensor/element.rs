//! The types of a tensor's elements, and converting runs of them.

use std::fmt::Display;

use bytemuck::Pod;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::numeric::Float;
use crate::numeric::slices::every;

/// Halves are converted so many at a time, through a copy that is aligned and in the first cache.
const HALVES: usize = 1024;

/// The element type of a [`Tensor`](super::Tensor).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dtype {
    /// `f32`
    Float32,
    /// `f64`
    Float64,
    /// `i32`
    Int32,
    /// `i64`
    Int64,
    /// `u8`
    Uint8,
    /// `half::f16`
    Float16,
    /// `half::bf16`
    Bfloat16,
}

/// A type that a [`Tensor`](super::Tensor) can hold.
pub trait Element: Pod + Send + Sync {
    /// Its tag.
    const DTYPE: Dtype;
    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! elements {
    ($($element:ty: $dtype:ident, $to_f64:expr;)*) => {$(
        impl Element for $element {
            const DTYPE: Dtype = Dtype::$dtype;
            #[inline(always)]
            fn to_f64(self) -> f64 {
                $to_f64(self)
            }
        }
    )*};
}
elements! {
    f32: Float32, f64::from;
    f64: Float64, f64::from;
    i32: Int32, f64::from;
    i64: Int64, |whole| whole as f64;
    u8: Uint8, f64::from;
    f16: Float16, f64::from;
    bf16: Bfloat16, f64::from;
}

/// Evaluates `$body` with `$element` as the type that `$dtype` names.
macro_rules! with_element {
    ($dtype:expr, $element:ident => $body:expr) => {
        with_element!(@each $dtype, $element, $body, Float32 f32, Float64 f64, Int32 i32, Int64 i64,
            Uint8 u8, Float16 half::f16, Bfloat16 half::bf16)
    };
    (@each $dtype:expr, $element:ident, $body:expr, $($tag:ident $own:ty),*) => {
        match $dtype {$(
            Dtype::$tag => {
                type $element = $own;
                $body
            }
        )*}
    };
}
pub(super) use with_element;

impl Dtype {
    /// The size of one element, in bytes.
    pub fn size(self) -> usize {
        with_element!(self, E => size_of::<E>())
    }

    /// Whether it is a float of 32 bits or fewer. A loss of those is computed in `f32`.
    pub(crate) fn is_narrow(self) -> bool {
        matches!(self, Self::Float32 | Self::Float16 | Self::Bfloat16)
    }

    /// Every whole number up to this is told from its neighbours.
    pub(super) fn largest_exact(self) -> f64 {
        let digits = match self {
            Self::Float16 => f16::MANTISSA_DIGITS,
            Self::Bfloat16 => bf16::MANTISSA_DIGITS,
            Self::Float32 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        };
        (1_u64 << digits) as f64
    }

    /// Converts elements of this type from `bytes` into `out`.
    pub(crate) fn read<T: Float>(self, bytes: &[u8], out: &mut [T]) {
        match (self, bytemuck::try_cast_slice_mut(out).ok().filter(|_| T::DTYPE.is_narrow())) {
            (Self::Float16, Some(out)) => widen::<f16>(bytes, out),
            (Self::Bfloat16, Some(out)) => widen::<bf16>(bytes, out),
            _ => with_element!(self, E => {
                for (out, bytes) in out.iter_mut().zip(bytes.as_chunks::<{ size_of::<E>() }>().0) {
                    *out = T::from_f64(E::from_le_bytes(*bytes).to_f64());
                }
            }),
        }
    }

    /// Rounds `values` into the aligned `bytes`. This type is their own or, for `f32`, a half.
    /// Fails with the place of the first that overflows a half.
    pub(crate) fn write<T: Float>(self, values: &[T], bytes: &mut [u8]) -> Result<(), usize> {
        match self {
            Self::Float16 => narrow(bytemuck::cast_slice(values), bytes, f16::is_finite),
            Self::Bfloat16 => narrow(bytemuck::cast_slice(values), bytes, bf16::is_finite),
            _ => {
                bytes.copy_from_slice(bytemuck::cast_slice(values));
                Ok(())
            }
        }
    }
}

impl Display for Dtype {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

fn widen<H: Pod>(bytes: &[u8], out: &mut [f32])
where
    [H]: HalfFloatSliceExt,
{
    let mut aligned = [H::zeroed(); HALVES];
    for (bytes, out) in bytes.chunks(HALVES * size_of::<H>()).zip(out.chunks_mut(HALVES)) {
        let aligned = &mut aligned[..out.len()];
        bytemuck::cast_slice_mut(aligned).copy_from_slice(bytes);
        aligned.convert_to_f32_slice(out);
    }
}

fn narrow<H: Pod>(
    values: &[f32],
    bytes: &mut [u8],
    is_finite: impl Fn(H) -> bool,
) -> Result<(), usize>
where
    [H]: HalfFloatSliceExt,
{
    let halves: &mut [H] = bytemuck::cast_slice_mut(bytes);
    halves.convert_from_f32_slice(values);
    if every(halves, &is_finite) {
        return Ok(());
    }
    Err(halves.iter().take_while(|half| is_finite(**half)).count())
}
