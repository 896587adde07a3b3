//! Where a chunk's derivatives go: into an array that may be of halves, or lie in planes.

use ndarray::ArrayD;

use super::batch::take_front;
use crate::numeric::{Dtype, Element, Float};

/// Cuts an array into the sinks of consecutive chunks.
pub(super) struct Sinks<'a> {
    dtype: Dtype,
    /// The elements of one sample.
    width: usize,
    /// If the array lies in planes, their length. No chunk then spans two images.
    plane_length: Option<usize>,
    /// What is left of the planes of the present image, and of the array after that.
    planes: Vec<&'a mut [u8]>,
    rest: &'a mut [u8],
}

impl<'a> Sinks<'a> {
    pub fn new<E: Element>(
        array: &'a mut Option<ArrayD<E>>,
        width: usize,
        plane_length: Option<usize>,
    ) -> Self {
        let elements = array.as_mut().and_then(ArrayD::as_slice_memory_order_mut);
        let rest = bytemuck::cast_slice_mut(elements.unwrap_or_default());
        Self { dtype: E::DTYPE, width, plane_length, planes: Vec::new(), rest }
    }

    /// That of the next so many `samples`.
    pub fn take(&mut self, samples: usize) -> Sink<'a> {
        let (dtype, width, size) = (self.dtype, self.width, self.dtype.size());
        let Some(length) = self.plane_length else {
            let rows = take_front(&mut self.rest, samples * width * size);
            return Sink { dtype, width, rows, planes: Vec::new() };
        };
        if self.planes.first().is_none_or(|plane| plane.is_empty()) {
            let image = take_front(&mut self.rest, width * length * size);
            self.planes = image.chunks_exact_mut(length * size).collect();
        }
        let planes = self.planes.iter_mut().map(|plane| take_front(plane, samples * size));
        Sink { dtype, width, rows: &mut [], planes: planes.collect() }
    }
}

/// One chunk's part of an array, as rows or as planes. It has neither if the array is not wanted.
///
/// A write fails with the place among the chunk's samples of one whose result overflows a half.
pub(super) struct Sink<'a> {
    dtype: Dtype,
    width: usize,
    rows: &'a mut [u8],
    planes: Vec<&'a mut [u8]>,
}

impl Sink<'_> {
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub fn is_wanted(&self) -> bool {
        !(self.rows.is_empty() && self.planes.is_empty())
    }

    /// Room for the results in rows: the array itself if it lies so, and otherwise `scratch`.
    pub fn stage<'s, T: Float>(&'s mut self, scratch: &'s mut Vec<T>) -> &'s mut [T] {
        if self.dtype == T::DTYPE && !self.rows.is_empty() {
            return bytemuck::cast_slice_mut(self.rows);
        }
        let bytes = self.planes.first().map_or(self.rows.len(), |plane| plane.len() * self.width);
        *scratch = bytemuck::zeroed_vec(bytes / self.dtype.size());
        scratch
    }

    /// Moves what was staged in `scratch`, if anything, into the array.
    pub fn commit<T: Float>(&mut self, scratch: &[T]) -> Result<(), usize> {
        if scratch.is_empty() {
            return Ok(());
        }
        if self.planes.is_empty() {
            return self.dtype.write(scratch, self.rows).map_err(|place| place / self.width);
        }
        let mut plane = Vec::new();
        (0..self.width).try_for_each(|column| {
            plane.clear();
            plane.extend(scratch.chunks_exact(self.width).map(|row| row[column]));
            self.write_plane(column, &plane)
        })
    }

    /// Writes one `column` of every sample, for an array that lies in planes.
    pub fn write_plane<T: Float>(&mut self, column: usize, values: &[T]) -> Result<(), usize> {
        self.dtype.write(values, self.planes[column])
    }

    pub fn clear(&mut self) {
        self.rows.fill(0);
        self.planes.iter_mut().for_each(|plane| plane.fill(0));
    }

    /// Writes one element of the sample at `row`.
    #[inline(always)]
    pub fn set<T: Float>(&mut self, row: usize, column: usize, value: T) -> Result<(), usize> {
        let (bytes, place) = match self.planes.get_mut(column) {
            Some(plane) => (&mut **plane, row),
            None => (&mut *self.rows, row * self.width + column),
        };
        if self.dtype == T::DTYPE {
            bytemuck::cast_slice_mut(bytes)[place] = value;
            return Ok(());
        }
        let size = self.dtype.size();
        self.dtype.write(&[value], &mut bytes[place * size..][..size]).map_err(|_| row)
    }
}
