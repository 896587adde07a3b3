//! Views of a tensor with its axes in another order, and reading them as they lie.

use std::ops::Range;

use itertools::Itertools;

use super::element::with_element;
use super::strides::{Strides, row_major_steps};
use super::{Dtype, Element, Tensor};
use crate::numeric::Float;

impl Tensor<'_> {
    /// The tensor of this shape whose bytes these are, if its first axis varies fastest.
    #[must_use]
    pub fn column_major(mut self) -> Self {
        self.shape.reverse();
        self.reversed()
    }

    /// A view with the axes in reverse order.
    pub(crate) fn reversed(&self) -> Self {
        self.permuted(&(0..self.shape.len()).rev().collect_vec())
    }

    /// A view that has these `axes`, in this order.
    pub(crate) fn permuted(&self, axes: &[usize]) -> Self {
        let before = self.steps.clone().unwrap_or_else(|| row_major_steps(&self.shape));
        let (shape, steps): (Vec<_>, Vec<_>) =
            axes.iter().map(|&axis| (self.shape[axis], before[axis])).unzip();
        let is_row_major = Strides { shape: &shape, steps: &steps }.is_row_major();
        Self { shape, steps: (!is_row_major).then_some(steps), ..self.clone() }
    }

    /// How many elements apart the neighbours along each axis lie, unless they are in row-major order.
    pub(crate) fn steps(&self) -> Option<&[usize]> {
        self.steps.as_deref()
    }

    pub(super) fn strides(&self) -> Option<Strides<'_>> {
        Some(Strides { shape: &self.shape, steps: self.steps()? })
    }

    /// Where the element at a row-major `index` lies.
    #[inline(always)]
    pub(super) fn place(&self, index: usize) -> usize {
        self.strides().map_or(index, |strides| strides.place(index))
    }

    /// See [`Strides::plane_length`].
    pub(crate) fn plane_length(&self) -> Option<usize> {
        self.strides()?.plane_length()
    }

    /// For a tensor in planes: converts each plane from the row `first` on into one of `outs`.
    pub(crate) fn copy_planes<'o, T: Float>(
        &self,
        first: usize,
        outs: impl Iterator<Item = &'o mut [T]>,
    ) {
        let (start, length) = (self.place(first * self.width()), self.plane_length().unwrap_or(0));
        for (plane, out) in outs.enumerate() {
            self.dtype.read(self.bytes_at(start + plane * length, out.len()), out);
        }
    }

    /// The elements at some `cells`: each a place among `rows`, and an index of the last axis.
    pub(crate) fn pick(
        &self,
        rows: Range<usize>,
        cells: impl Iterator<Item = (usize, usize)>,
    ) -> Vec<f64> {
        let (width, start) = (self.width(), rows.start * self.width());
        let (down, across) = match self.plane_length() {
            _ if self.steps.is_none() => (width, 1),
            Some(length) if rows.start % length + rows.len() <= length => (1, length),
            _ => {
                return cells.map(|(row, column)| self.get(start + row * width + column)).collect();
            }
        };
        let corner = self.place(start);
        let places = cells.map(|(row, column)| corner + row * down + column * across);
        with_element!(self.dtype, E => places.map(|at| self.element::<E>(at).to_f64()).collect())
    }

    fn width(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }
}
