//! An array of any element type, read where it lies.

mod element;
mod layout;
mod strides;

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::{Deref, Range};

use bytemuck::Pod;
use bytes::Bytes;
use ndarray::{ArrayView, Dimension};

use super::slices::every;
use super::{Buffer, Float, Isa, dispatch};
use crate::error::{Error, Number, Reason, Result};
use element::with_element;
pub use element::{Dtype, Element};
pub(crate) use strides::row_major;

/// A dense array over little-endian bytes, which need not be aligned. However its elements lie,
/// they are indexed in row-major order.
///
/// It converts from a slice or an `ndarray` view, and copies only a view that is not row-major.
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    shape: Vec<usize>,
    dtype: Dtype,
    bytes: Storage<'a>,
    /// How many elements apart the neighbours along each axis lie, unless they are in row-major order.
    steps: Option<Vec<usize>>,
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
        Ok(Self { shape, dtype, bytes, steps: None })
    }

    /// This tensor for any lifetime, if it keeps its own bytes alive.
    pub(crate) fn to_shared(&self) -> Option<Tensor<'static>> {
        let Storage::Shared(bytes) = &self.bytes else { return None };
        let (shape, steps) = (self.shape.clone(), self.steps.clone());
        Some(Tensor { shape, dtype: self.dtype, bytes: Storage::Shared(bytes.clone()), steps })
    }

    /// Its bytes, if they are float64 in row-major order.
    pub(crate) fn as_float64(&self) -> Option<&[u8]> {
        (self.dtype == Dtype::Float64 && self.steps.is_none()).then_some(&self.bytes)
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
        with_element!(self.dtype, E => self.element::<E>(self.place(index)).to_f64())
    }

    /// The element as an index or id: `None` if it is fractional, or a float so large that
    /// neighbouring integers would have been rounded to it.
    pub(crate) fn integer(&self, index: usize) -> Option<i64> {
        if self.dtype == Dtype::Int64 {
            return Some(self.element(self.place(index)));
        }
        let value = self.get(index);
        let whole = value as i64;
        (whole as f64 == value && value.abs() <= self.dtype.largest_exact()).then_some(whole)
    }

    /// Reads each [`Tensor::integer`] from `start` on into `out`. Returns whether all are such.
    pub(crate) fn copy_integers(&self, start: usize, out: &mut [i64]) -> bool {
        match self.dtype {
            Dtype::Int64 => self.convert(start, out, i64::from_le_bytes),
            Dtype::Int32 => self.convert(start, out, |bytes| i32::from_le_bytes(bytes).into()),
            _ => {
                let (values, largest) =
                    (self.to_vec::<f64>(start..start + out.len()), self.dtype.largest_exact());
                return out.iter_mut().zip(values).fold(true, |are_whole, (out, value)| {
                    *out = value as i64;
                    are_whole & (*out as f64 == value) & (value.abs() <= largest)
                });
            }
        }
        true
    }

    /// Whether the elements in `range` are all finite.
    pub(crate) fn is_finite(&self, range: Range<usize>, isa: Isa) -> bool {
        if self.dtype == Dtype::Float64 {
            let mut scratch = Vec::<f64>::new();
            let elements = self.bytes_as(range, &mut scratch).as_chunks().0;
            dispatch!(isa, _simd => every(elements, |bytes| f64::from_le_bytes(bytes).is_finite()))
        } else if self.dtype.is_narrow() {
            let mut scratch = Vec::<f32>::new();
            let elements = self.bytes_as(range, &mut scratch).as_chunks().0;
            dispatch!(isa, _simd => every(elements, |bytes| f32::from_le_bytes(bytes).is_finite()))
        } else {
            true
        }
    }

    /// Converts the elements from `start` on into `out`.
    pub(crate) fn copy_to<T: Float>(&self, start: usize, out: &mut [T]) {
        if self.steps.is_none() {
            return self.dtype.read(self.bytes_at(start, out.len()), out);
        }
        with_element!(self.dtype, E => {
            self.convert(start, out, |bytes| T::from_f64(E::from_le_bytes(bytes).to_f64()))
        });
    }

    /// The elements in `range`, converted.
    pub(crate) fn to_vec<T: Float>(&self, range: Range<usize>) -> Vec<T> {
        if self.dtype == T::DTYPE && self.steps.is_none() {
            let elements = self.bytes_at(range.start, range.len()).chunks_exact(size_of::<T>());
            return elements.map(bytemuck::pod_read_unaligned).collect();
        }
        let mut elements = bytemuck::zeroed_vec(range.len());
        self.copy_to(range.start, &mut elements);
        elements
    }

    /// The bytes of the elements in `range` as `T`: in place if they lie so, and otherwise
    /// converted into `scratch`.
    pub(crate) fn bytes_as<'s, T: Float>(
        &'s self,
        range: Range<usize>,
        scratch: &'s mut Vec<T>,
    ) -> &'s [u8] {
        if self.dtype == T::DTYPE && self.steps.is_none() {
            return self.bytes_at(range.start, range.len());
        }
        *scratch = self.to_vec(range);
        bytemuck::cast_slice(scratch)
    }

    /// The bytes of all the elements, in row-major order.
    pub fn row_major_bytes(&self) -> Cow<'_, [u8]> {
        if self.steps.is_none() {
            return Cow::Borrowed(&self.bytes);
        }
        with_element!(self.dtype, E => {
            let mut elements = vec![[0; size_of::<E>()]; self.len()];
            self.convert(0, &mut elements, |bytes| bytes);
            Cow::Owned(elements.into_flattened())
        })
    }

    #[inline(always)]
    fn convert<const SIZE: usize, T>(
        &self,
        start: usize,
        out: &mut [T],
        convert: impl Fn([u8; SIZE]) -> T,
    ) {
        let elements = self.bytes.as_chunks().0;
        match self.strides() {
            Some(strides) => strides.gather(elements, start, out, convert),
            None => {
                out.iter_mut().zip(&elements[start..]).for_each(|(out, own)| *out = convert(*own))
            }
        }
    }

    /// The bytes of `count` elements that lie side by side from `place` on.
    fn bytes_at(&self, place: usize, count: usize) -> &[u8] {
        let size = self.dtype.size();
        &self.bytes[place * size..][..count * size]
    }

    #[inline(always)]
    fn element<E: Pod>(&self, place: usize) -> E {
        bytemuck::pod_read_unaligned(&self.bytes[place * size_of::<E>()..][..size_of::<E>()])
    }

    /// The element as a caller would have typed it.
    pub(crate) fn text(&self, index: usize) -> String {
        match self.dtype {
            Dtype::Int64 => self.element::<i64>(self.place(index)).to_string(),
            dtype if dtype.is_narrow() => Number(self.get(index) as f32).to_string(),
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

impl<E: Element> From<Buffer<E>> for Tensor<'_> {
    fn from(elements: Buffer<E>) -> Self {
        let shape = vec![elements.len()];
        Self {
            shape,
            dtype: E::DTYPE,
            bytes: Storage::Shared(Bytes::from_owner(elements)),
            steps: None,
        }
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
        Self { shape, dtype: E::DTYPE, bytes, steps: None }
    }
}
