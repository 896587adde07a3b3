//! Loops over slices, in shapes that the compiler vectorises when they are inlined in a dispatch.

use crate::numeric::{Element, Float, Real, WIDEST};

/// The sum of `term` over pairs, in `f64`.
#[inline(always)]
pub fn sum_pairs<T: Float>(left: &[T], right: &[T], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((left_body, left_tail), (right_body, right_tail)) =
        (left.as_chunks::<8>(), right[..left.len()].as_chunks::<8>());
    let mut total = 0.0;
    if !left_body.is_empty() {
        let mut sums = [0.0; 8];
        for (left, right) in left_body.iter().zip(right_body) {
            for lane in 0..8 {
                sums[lane] += term(left[lane].to_f64(), right[lane].to_f64());
            }
        }
        // Otherwise the compiler shapes the loop after the additions below, two lanes at a time.
        let sums = std::hint::black_box(sums);
        total = ((sums[0] + sums[4]) + (sums[2] + sums[6]))
            + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    }
    for (left, right) in left_tail.iter().zip(right_tail) {
        total += term(left.to_f64(), right.to_f64());
    }
    total
}

/// The sum of `values`, in `f64`.
#[inline(always)]
pub fn total<T: Float>(values: &[T]) -> f64 {
    sum_pairs(values, values, |value, _| value)
}

/// As [`total`], and faster on short slices.
#[inline(always)]
pub fn total_by_lanes<R: Real>(simd: R::Simd, values: &[R::Scalar]) -> f64 {
    let chunks = values.chunks_exact(R::LANES);
    let mut total = chunks.remainder().iter().fold(0.0, |total, value| total + value.to_f64());
    if values.len() >= R::LANES {
        let mut sums = R::Wide::new(simd, 0.0);
        for chunk in chunks {
            sums = sums + R::load(simd, chunk).partial_sums();
        }
        total += sums.sum_lanes();
    }
    total
}

/// The largest of `values`, which hold no NaN and are not empty.
#[inline(always)]
pub fn largest<R: Real>(simd: R::Simd, values: &[R::Scalar]) -> R::Scalar {
    let Some(last) = values.len().checked_sub(R::LANES) else {
        return values
            .iter()
            .fold(values[0], |most, &value| if value > most { value } else { most });
    };
    let mut most = R::load(simd, &values[last..]);
    for chunk in values.chunks_exact(R::LANES) {
        most = most.max(R::load(simd, chunk));
    }
    R::Scalar::from_f64(most.max_lane())
}

/// Applies `function`, which must be `#[inline(always)]`, to each of `values`.
#[inline(always)]
pub fn map_in_place<R: Real>(
    simd: R::Simd,
    values: &mut Vec<R::Scalar>,
    function: impl Fn(R) -> R,
) {
    let length = values.len();
    values.resize(length.next_multiple_of(WIDEST), R::Scalar::default());
    for chunk in values.chunks_exact_mut(R::LANES) {
        function(R::load(simd, chunk)).store(chunk);
    }
    values.truncate(length);
}

/// Whether `test` holds for all of `values`. Unlike `all`, it has no early exit to stop it vectorising.
#[inline(always)]
pub fn every<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> bool {
    values.iter().fold(0_u32, |failed, &value| failed | u32::from(!test(value))) == 0
}

/// Writes a function of each of `values`, given for vectors and for one element. The last vector
/// overlaps the one before it, so a short row has no slow tail.
#[inline(always)]
pub fn map_into<R: Real>(
    simd: R::Simd,
    values: &[R::Scalar],
    out: &mut [R::Scalar],
    wide: impl Fn(R) -> R,
    single: impl Fn(R::Scalar) -> R::Scalar,
) {
    let Some(last) = values.len().checked_sub(R::LANES) else {
        return out.iter_mut().zip(values).for_each(|(out, &value)| *out = single(value));
    };
    for (out, chunk) in out.chunks_exact_mut(R::LANES).zip(values.chunks_exact(R::LANES)) {
        wide(R::load(simd, chunk)).store(out);
    }
    wide(R::load(simd, &values[last..])).store(&mut out[last..][..R::LANES]);
}
