//! The cross-entropy of class indices and its gradient, in one pass over the logits.

use itertools::izip;

use super::fused::{Fused, element};
use crate::numeric::slices::{map_in_place, map_into};
use crate::numeric::{Element, Elementary, Float, Mask, Pair, Real, WIDEST};

/// The elements of the rows that pass through each stage together. They stay in the first cache, and
/// one row's reductions overlap with the next one's.
const BLOCK_ELEMENTS: usize = 1024;
/// So many vectors are summed in their own type, before the sum is widened.
const SUMMED: usize = 16;

/// -ln p of each row's class times that class's `weight`, with its gradient.
#[inline(always)]
pub fn fused_log_loss<R: Real>(
    simd: R::Simd,
    mut chunk: Fused<'_>,
    weight: impl Fn(usize) -> f64,
) -> bool {
    let (width, block) = (chunk.width, (BLOCK_ELEMENTS / chunk.width).max(1));
    if width < R::LANES {
        return false;
    }
    // A row's last vector overlaps the one before it, and these are its lanes that do not.
    let fresh: [_; WIDEST] = std::array::from_fn(|lane| {
        R::Scalar::from_f64(f64::from(lane + width % R::LANES >= R::LANES))
    });
    let fresh = R::load(simd, &fresh);
    let mut scratch = vec![R::Scalar::default(); block * width];
    let (mut tops, mut owns, mut others) = (vec![0.0; block], vec![0.0; block], vec![0.0; block]);
    let (mut rests, mut is_clean) = (Vec::with_capacity(chunk.rows.len() + WIDEST), true);
    for (rows, classes) in izip!(chunk.rows.chunks(block), chunk.classes.chunks(block)) {
        for (&(row, _), top) in izip!(rows, &mut tops) {
            let (largest, is_valid) = largest::<R>(simd, chunk.prediction::<R::Scalar>(row));
            (*top, is_clean) = (largest, is_clean & is_valid);
        }
        for (&(row, _), &top, out) in izip!(rows, &tops, scratch.chunks_exact_mut(width)) {
            let logits = chunk.prediction::<R::Scalar>(row);
            exponentiate::<R>(simd, logits, top, out);
        }
        // The other classes are summed alone, as they are all of a confident row's loss.
        for (&class, own, row) in izip!(classes, &mut owns, scratch.chunks_exact_mut(width)) {
            *own = std::mem::take(&mut row[class]).to_f64();
        }
        for (others, row) in izip!(&mut others, scratch.chunks_exact(width)) {
            *others = sum(row, fresh);
        }
        for (&(row, factor), &class, top, own, others, exponentials) in
            izip!(rows, classes, &tops, &owns, &others, scratch.chunks_exact(width))
        {
            chunk.values[rests.len()] =
                top - element::<R::Scalar>(chunk.prediction::<R::Scalar>(row), class).to_f64();
            rests.push((others + (own - 1.0)).max(0.0));
            if let Some(out) = chunk.gradient::<R::Scalar>(row) {
                let factor = factor * weight(class) / (others + own);
                map_into(
                    simd,
                    exponentials,
                    out,
                    #[inline(always)]
                    |own: R| own * factor,
                    |own| own * R::Scalar::from_f64(factor),
                );
                out[class] = R::Scalar::from_f64(-factor * others) + R::Scalar::default();
            }
        }
    }
    map_in_place(
        simd,
        &mut rests,
        #[inline(always)]
        |rest: R::Wide| rest.ln_1p(),
    );
    for (value, log_sum, &class) in izip!(chunk.values, rests, chunk.classes) {
        *value = weight(class) * (*value + log_sum);
    }
    is_clean
}

/// The largest of a row's `logits`, and whether none is NaN or plus infinity.
#[inline(always)]
fn largest<R: Real>(simd: R::Simd, logits: &[u8]) -> (f64, bool) {
    let mut most = R::from_bytes(simd, &logits[logits.len() - R::BYTES..]);
    let mut are_valid = most.lt(f64::INFINITY);
    for bytes in logits.chunks_exact(R::BYTES) {
        let logit = R::from_bytes(simd, bytes);
        (most, are_valid) = (most.max(logit), are_valid & logit.lt(f64::INFINITY));
    }
    (most.max_lane(), !(!are_valid).any())
}

#[inline(always)]
fn sum<R: Real>(row: &[R::Scalar], fresh: R) -> f64 {
    let simd = fresh.simd();
    let (mut wide, mut narrow) =
        (R::Wide::new(simd, 0.0), R::load(simd, &row[row.len() - R::LANES..]) * fresh);
    for run in row.chunks(SUMMED * R::LANES) {
        for vector in run.chunks_exact(R::LANES) {
            narrow = narrow + R::load(simd, vector);
        }
        (wide, narrow) = (wide + narrow.partial_sums(), narrow.splat(0.0));
    }
    wide.sum_lanes()
}

/// Writes e^(logit - top).
#[inline(always)]
fn exponentiate<R: Real>(simd: R::Simd, logits: &[u8], top: f64, out: &mut [R::Scalar]) {
    let whole = out.len() - out.len() % (4 * R::LANES);
    for (bytes, out) in logits.chunks_exact(4 * R::BYTES).zip(out.chunks_exact_mut(4 * R::LANES)) {
        (Pair::<Pair<R>>::from_bytes(simd, bytes) - top).exp_negative().store(out);
    }
    for first in (whole..out.len()).step_by(R::LANES) {
        let first = first.min(out.len() - R::LANES);
        let logit = R::from_bytes(simd, &logits[first * size_of::<R::Scalar>()..][..R::BYTES]);
        (logit - top).exp_negative().store(&mut out[first..][..R::LANES]);
    }
}
