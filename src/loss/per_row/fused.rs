//! A chunk that a loss reads where it lies, checks, and weighs into the gradient, all in one pass.
//!
//! The usual way copies, checks and scales in passes of their own, which take as long as a cheap loss.

use crate::numeric::{Dtype, Float, Isa};

/// A weight in this range neither overflows nor underflows an `f32` gradient.
pub const MODERATE: std::ops::RangeInclusive<f64> = 1e-20..=1e20;

/// The samples of one chunk. The prediction's elements have not been checked.
pub struct Fused<'a> {
    pub isa: Isa,
    /// Of the predictions and of the gradient, which are both given as bytes.
    pub dtype: Dtype,
    pub width: usize,
    pub predictions: &'a [u8],
    /// The rows to compute, each with what its gradient is multiplied by. The others stay as they are.
    pub rows: &'a [(usize, f64)],
    /// An entry for each of `rows`, if the target holds class indices.
    pub classes: &'a [usize],
    /// An entry for each of `rows`, if the target holds labels.
    pub labels: &'a [f64],
    /// Unweighted, with an entry for each of `rows`.
    pub values: &'a mut [f64],
    /// Empty if it is not wanted.
    pub gradient: &'a mut [u8],
}

impl<'a> Fused<'a> {
    #[inline(always)]
    pub fn prediction<T: Float>(&self, row: usize) -> &'a [u8] {
        let length = self.width * size_of::<T>();
        &self.predictions[row * length..][..length]
    }

    #[inline(always)]
    pub fn gradient<T: Float>(&mut self, row: usize) -> Option<&mut [T]> {
        bytemuck::cast_slice_mut(self.gradient).get_mut(row * self.width..(row + 1) * self.width)
    }
}

/// The element at `index` of some `bytes`, which need not be aligned.
#[inline(always)]
pub fn element<T: Float>(bytes: &[u8], index: usize) -> T {
    bytemuck::pod_read_unaligned(&bytes[index * size_of::<T>()..][..size_of::<T>()])
}

/// Evaluates `$body` with `$real` as the machine's vector of the chunk's float type.
macro_rules! dispatch_fused {
    ($chunk:ident, $simd:ident, $real:ident => $body:expr) => {
        match $chunk.dtype {
            $crate::numeric::Dtype::Float32 => {
                type $real<S> = $crate::numeric::F32s<S>;
                $crate::numeric::dispatch!($chunk.isa, $simd => $body)
            }
            _ => {
                type $real<S> = $crate::numeric::F64s<S>;
                $crate::numeric::dispatch!($chunk.isa, $simd => $body)
            }
        }
    };
}
pub(super) use dispatch_fused;
