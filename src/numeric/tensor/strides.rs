//! Reading an array whose elements do not lie in row-major order.

use itertools::izip;
use ndarray::ArrayD;

use super::Element;
use crate::numeric::{Buffer, stale_buffer};

/// So many columns are read side by side: few enough for the processor to prefetch each.
const STREAMS: usize = 8;
/// And for so many rows at a time, so that what they fill stays in cache.
const TILE_ROWS: usize = 512;

/// The axes of a dense array, each with how many elements apart its neighbours lie.
#[derive(Clone, Copy)]
pub struct Strides<'a> {
    pub shape: &'a [usize],
    pub steps: &'a [usize],
}

/// The steps of a row-major array of `shape`.
pub fn row_major_steps(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|after| shape[after..].iter().product()).collect()
}

impl Strides<'_> {
    /// Each axis's length and step, last axis first. An axis of one has no say in where anything lies.
    fn axes(self, count: usize) -> impl Iterator<Item = (usize, usize)> {
        let axes = self.shape[..count].iter().copied().zip(self.steps[..count].iter().copied());
        axes.rev().filter(|axis| axis.0 != 1)
    }

    /// Where the element at a row-major `index` lies.
    pub fn place(self, mut index: usize) -> usize {
        let mut place = 0;
        for (length, step) in self.axes(self.shape.len()) {
            (place, index) = (place + index % length * step, index / length);
        }
        place
    }

    /// How many neighbours along the first `count` axes lie evenly spaced, and at what step.
    fn run(self, count: usize) -> (usize, usize) {
        let mut axes = self.axes(count);
        let (mut run, first) = axes.next().unwrap_or((1, 1));
        for (length, step) in axes {
            if step != first * run {
                break;
            }
            run *= length;
        }
        (run, first)
    }

    pub fn is_row_major(self) -> bool {
        self.shape.contains(&0) || self.run(self.shape.len()) == (self.shape.iter().product(), 1)
    }

    /// The length of the planes, if the array is a stack of images with a plane for each index of the
    /// last axis, as `[n, k, height, width]` is once k is moved last.
    pub fn plane_length(self) -> Option<usize> {
        let last = self.shape.len() - 1;
        let (plane, image) = (self.steps[last], self.steps[last] * self.shape[last]);
        let mut expected = 1;
        for (length, step) in self.axes(last) {
            expected = if expected == plane { image } else { expected };
            (step == expected).then_some(())?;
            expected *= length;
        }
        Some(plane).filter(|_| self.shape[last] > 1)
    }

    /// Writes the `elements` from the row-major index `start` on into `out`, in that order.
    #[inline(always)]
    pub fn gather<E: Copy, T>(
        self,
        elements: &[E],
        mut start: usize,
        mut out: &mut [T],
        convert: impl Fn(E) -> T,
    ) {
        let last = self.shape.len() - 1;
        let (width, across, (run, down)) = (self.shape[last], self.steps[last], self.run(last));
        while !out.is_empty() {
            let columns = (width - start % width).min(out.len());
            let rows = match columns == width {
                true => (out.len() / width).min(run - start / width % run).min(TILE_ROWS),
                false => 1,
            };
            let (tile, rest) = out.split_at_mut(rows * columns);
            let corner = self.place(start);
            for first in (0..columns).step_by(STREAMS) {
                let (top, count) = (corner + first * across, STREAMS.min(columns - first));
                let squares =
                    if count == STREAMS && down == 1 { rows / STREAMS * STREAMS } else { 0 };
                let (whole, rest) = tile.split_at_mut(squares * columns);
                for (row, out) in
                    izip!((0..).step_by(STREAMS), whole.chunks_exact_mut(STREAMS * columns))
                {
                    transpose(&elements[top + row..], across, &mut out[first..], columns, &convert);
                }
                for (row, out) in izip!(squares.., rest.chunks_exact_mut(columns)) {
                    for (column, out) in izip!(0.., &mut out[first..first + count]) {
                        *out = convert(elements[top + row * down + column * across]);
                    }
                }
            }
            (start, out) = (start + tile.len(), rest);
        }
    }
}

/// Transposes a square, whose columns start `across` apart in `elements`, into rows that start `width`
/// apart in `out`. Its fixed size lets the compiler drop the checks of bounds, and use shuffles.
#[inline(always)]
fn transpose<E: Copy, T>(
    elements: &[E],
    across: usize,
    out: &mut [T],
    width: usize,
    convert: impl Fn(E) -> T,
) {
    let mut square = [[elements[0]; STREAMS]; STREAMS];
    for (column, own) in square.iter_mut().enumerate() {
        own.copy_from_slice(&elements[column * across..][..STREAMS]);
    }
    for row in 0..STREAMS {
        for (out, column) in out[row * width..][..STREAMS].iter_mut().zip(&square) {
            *out = convert(column[row]);
        }
    }
}

/// `array`, which must be dense, with its elements in row-major order.
pub fn row_major<E: Element>(array: ArrayD<E>) -> ArrayD<E> {
    if array.is_standard_layout() {
        return array;
    }
    let (shape, steps) = (array.shape().to_vec(), array.strides().iter());
    let steps: Vec<usize> = steps.map(|step| step.unsigned_abs()).collect();
    let mut ordered = stale_buffer(array.len());
    let elements = Buffer::from(array.into_raw_vec_and_offset().0);
    Strides { shape: &shape, steps: &steps }.gather(&elements, 0, &mut ordered, |own| own);
    ArrayD::from_shape_vec(shape, ordered).expect("it has as many elements as before")
}
