//! An array of any element type, read where it lies.

use std::fmt::Display;
use std::ops::{Deref, Range};

use bytemuck::Pod;
use bytes::Bytes;
use ndarray::{ArrayView, Dimension};

use super::slices::{every, transposed};
use super::{Buffer, Float, Isa, dispatch};
use crate::error::{Error, Number, Reason, Result};

/// The element type of a [`Tensor`].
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
}

/// A type that a [`Tensor`] can hold.
pub trait Element: Pod + Send + Sync {
    /// Its tag.
    const DTYPE: Dtype;
    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! elements {
    ($($element:ty: $dtype:ident),*) => {$(
        impl Element for $element {
            const DTYPE: Dtype = Dtype::$dtype;
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}
elements!(f32: Float32, f64: Float64, i32: Int32, i64: Int64, u8: Uint8);

/// Evaluates `$body` with `$element` as the type that `$dtype` names.
macro_rules! with_element {
    ($dtype:expr, $element:ident => $body:expr) => {
        match $dtype {
            Dtype::Float32 => {
                type $element = f32;
                $body
            }
            Dtype::Float64 => {
                type $element = f64;
                $body
            }
            Dtype::Int32 => {
                type $element = i32;
                $body
            }
            Dtype::Int64 => {
                type $element = i64;
                $body
            }
            Dtype::Uint8 => {
                type $element = u8;
                $body
            }
        }
    };
}

impl Dtype {
    /// The size of one element, in bytes.
    pub fn size(self) -> usize {
        with_element!(self, E => size_of::<E>())
    }
}

impl Display for Dtype {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A row-major array over little-endian bytes, which need not be aligned.
///
/// It converts from a slice or an `ndarray` view, and copies only a view that is not row-major.
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    shape: Vec<usize>,
    dtype: Dtype,
    bytes: Storage<'a>,
}

#[derive(Clone, Debug)]
enum Storage<'a> {
    Borrowed(&'a [u8]),
    Shared(Bytes),
}

impl Deref for Storage<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

impl<'a> Tensor<'a> {
    /// The most axes that a tensor may have.
    pub const MAX_RANK: usize = 32;

    /// Checks that `bytes` fill `shape` exactly. An empty shape means one axis.
    pub fn new(shape: &[usize], dtype: Dtype, bytes: &'a [u8]) -> Result<Self> {
        Self::checked(shape, dtype, Storage::Borrowed(bytes))
    }

    /// As [`Tensor::new`], for a tensor that keeps its own bytes alive.
    pub fn shared(shape: &[usize], dtype: Dtype, bytes: Bytes) -> Result<Self> {
        Self::checked(shape, dtype, Storage::Shared(bytes))
    }

    fn checked(shape: &[usize], dtype: Dtype, bytes: Storage<'a>) -> Result<Self> {
        let malformed = |field, problem| Err(Error::new(Reason::MalformedTensor, field, problem));
        let (length, size) = (bytes.len(), dtype.size());
        if shape.len() > Self::MAX_RANK {
            return malformed(
                "shape",
                format!("has {} axes; at most {} are allowed", shape.len(), Self::MAX_RANK),
            );
        }
        let shape = if shape.is_empty() { vec![length / size] } else { shape.to_vec() };
        // Empty axes are left out, so that no product of some of the axes can overflow either.
        let span = shape
            .iter()
            .try_fold(8_isize, |span, &axis| span.checked_mul(axis.max(1).try_into().ok()?));
        if span.is_none() {
            return malformed("shape", format!("is {shape:?}, whose product overflows"));
        }
        let count: usize = shape.iter().product();
        if !length.is_multiple_of(size) {
            return malformed(
                "data",
                format!(
                    "has {length} bytes; it must have a multiple of {size}, the size of its dtype"
                ),
            );
        }
        if count * size != length {
            return malformed(
                "shape",
                format!(
                    "is {shape:?}, which takes {count} elements ({} bytes), but there are {} ({length} bytes)",
                    count * size,
                    length / size,
                ),
            );
        }
        Ok(Self { shape, dtype, bytes })
    }

    /// The length of each axis. There is at least one.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The element type.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Whether this has `shape`, with `[n]` and `[n, 1]` counted as the same.
    pub(crate) fn has_shape(&self, shape: &[usize]) -> bool {
        match (self.shape(), shape) {
            ([a], [b, 1]) | ([a, 1], [b]) => a == b,
            (own, other) => own == other,
        }
    }

    /// The element at a row-major index.
    pub(crate) fn get(&self, index: usize) -> f64 {
        with_element!(self.dtype, E => read::<E>(self.bytes_of(index..index + 1)).to_f64())
    }

    /// The element as an index or id: `None` if it is fractional, or a float so large that
    /// neighbouring integers would have been rounded to it.
    pub(crate) fn integer(&self, index: usize) -> Option<i64> {
        let exact_up_to = match self.dtype {
            Dtype::Int64 => return Some(read(self.bytes_of(index..index + 1))),
            Dtype::Float32 => 1_i64 << f32::MANTISSA_DIGITS,
            _ => 1_i64 << f64::MANTISSA_DIGITS,
        };
        let value = self.get(index);
        let whole = value as i64;
        (whole as f64 == value && value.abs() <= exact_up_to as f64).then_some(whole)
    }

    /// Whether the elements in `range` are all finite.
    pub(crate) fn is_finite(&self, range: Range<usize>, isa: Isa) -> bool {
        let bytes = self.bytes_of(range);
        match self.dtype {
            Dtype::Float32 => {
                dispatch!(isa, _simd => {
                    every(bytes.as_chunks().0, |bytes| f32::from_le_bytes(bytes).is_finite())
                })
            }
            Dtype::Float64 => {
                dispatch!(isa, _simd => {
                    every(bytes.as_chunks().0, |bytes| f64::from_le_bytes(bytes).is_finite())
                })
            }
            Dtype::Int32 | Dtype::Int64 | Dtype::Uint8 => true,
        }
    }

    /// Converts the elements from `start` on into `out`.
    pub(crate) fn copy_to<T: Float>(&self, start: usize, out: &mut [T]) {
        let bytes = self.bytes_of(start..start + out.len());
        with_element!(self.dtype, E => {
            for (out, bytes) in out.iter_mut().zip(bytes.chunks_exact(size_of::<E>())) {
                *out = T::from_f64(read::<E>(bytes).to_f64());
            }
        });
    }

    /// The elements in `range`, converted.
    pub(crate) fn to_vec<T: Float>(&self, range: Range<usize>) -> Vec<T> {
        let bytes = self.bytes_of(range);
        with_element!(self.dtype, E => {
            let elements = bytes.as_chunks::<{ size_of::<E>() }>().0;
            elements.iter().map(|bytes| T::from_f64(E::from_le_bytes(*bytes).to_f64())).collect()
        })
    }

    /// The bytes of the elements in `range` as `T`: in place if they are of that type, and
    /// otherwise converted into `scratch`.
    pub(crate) fn bytes_as<'s, T: Float>(
        &'s self,
        range: Range<usize>,
        scratch: &'s mut Vec<T>,
    ) -> &'s [u8] {
        if self.dtype == T::DTYPE {
            return self.bytes_of(range);
        }
        *scratch = self.to_vec(range);
        bytemuck::cast_slice(scratch)
    }

    /// The same bytes under another `shape`, which must have as many elements.
    pub(crate) fn reshaped(&self, shape: Vec<usize>) -> Self {
        Self { shape, ..self.clone() }
    }

    /// With each run of `rows` by `columns` elements transposed. The shape stays as it is.
    pub(crate) fn transposed(&self, rows: usize, columns: usize) -> Self {
        let bytes = with_element!(self.dtype, E => {
            transposed(self.bytes.as_chunks::<{ size_of::<E>() }>().0, rows, columns).into_flattened()
        });
        Self { bytes: Storage::Shared(bytes.into()), ..self.clone() }
    }

    pub(crate) fn bytes_of(&self, range: Range<usize>) -> &[u8] {
        let size = self.dtype.size();
        &self.bytes[range.start * size..range.end * size]
    }

    /// The element as a caller would have typed it.
    pub(crate) fn text(&self, index: usize) -> String {
        match self.dtype {
            Dtype::Float32 => Number(self.get(index) as f32).to_string(),
            Dtype::Int64 => read::<i64>(self.bytes_of(index..index + 1)).to_string(),
            _ => Number(self.get(index)).to_string(),
        }
    }

    /// Refuses the element at a row-major `index` of the field `name`, saying what is `allowed`.
    pub(crate) fn refuse(&self, name: &str, index: usize, allowed: impl Display) -> Error {
        self.blame(Reason::InvalidValue, name, index, allowed)
    }

    pub(crate) fn blame(
        &self,
        reason: Reason,
        name: &str,
        index: usize,
        why: impl Display,
    ) -> Error {
        let value = self.text(index);
        let mut stride = self.len();
        let place = self.shape.iter().map(|axis| {
            stride /= axis;
            index / stride % axis
        });
        Error::new(reason, name, format!("is {value}; {why}")).at(place)
    }

    /// Refuses the shape of the field `name`, saying what it `must` be.
    pub(crate) fn refuse_shape(&self, name: &str, must: impl Display) -> Error {
        Error::new(
            Reason::ShapeMismatch,
            name,
            format!("has shape {:?}; it must {must}", self.shape),
        )
    }
}

#[inline(always)]
fn read<E: Pod>(bytes: &[u8]) -> E {
    bytemuck::pod_read_unaligned(bytes)
}

impl<E: Element> From<Buffer<E>> for Tensor<'_> {
    fn from(elements: Buffer<E>) -> Self {
        let shape = vec![elements.len()];
        Self { shape, dtype: E::DTYPE, bytes: Storage::Shared(Bytes::from_owner(elements)) }
    }
}

impl<'a, E: Element> From<&'a [E]> for Tensor<'a> {
    fn from(values: &'a [E]) -> Self {
        ArrayView::from(values).into()
    }
}

impl<'a, E: Element, D: Dimension> From<ArrayView<'a, E, D>> for Tensor<'a> {
    fn from(view: ArrayView<'a, E, D>) -> Self {
        let bytes = match view.to_slice() {
            Some(values) => Storage::Borrowed(bytemuck::cast_slice(values)),
            None => Storage::Shared(view.iter().flat_map(bytemuck::bytes_of).copied().collect()),
        };
        let shape = if view.ndim() == 0 { vec![1] } else { view.shape().to_vec() };
        Self { shape, dtype: E::DTYPE, bytes }
    }
}
