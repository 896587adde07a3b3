//! The triplet loss, under any p-norm.

use std::ops::Range;

use itertools::{Itertools, izip};

use super::fused::{Fused, dispatch_fused, element};
use super::plan::{Plan, Target};
use super::{Output, RowLoss, SampleDerivatives, SampleRows};
use crate::error::{Error, Result};
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::{are_moderate, finite, non_negative};
use crate::numeric::linear_algebra::{binade, dot};
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Float, Real};

/// A sum of squares in this range has lost nothing to overflow or underflow, even in `f32`.
pub const SAFE_SQUARES: Range<f64> = 1e-24..1e24;
/// The places of the three vectors in a sample.
const ANCHOR: usize = 0;
const POSITIVE: usize = 1;
const NEGATIVE: usize = 2;

/// Wants an anchor nearer to a positive than to a negative, by a margin.
#[derive(Clone, Copy, Debug)]
pub struct Triplet {
    margin: f64,
    p: f64,
    eps: f64,
    swap: bool,
}

impl Triplet {
    /// Takes `margin` at least 0. Distances are Euclidean.
    pub fn new(margin: f64) -> Result<Self> {
        Ok(Self { margin: non_negative("margin", margin)?, p: 2.0, eps: 0.0, swap: false })
    }

    /// With the `p`-norm of the differences plus `eps`. With `swap`, the negative's distance is from
    /// the nearer of the other two.
    pub fn with_distance(self, p: f64, eps: f64, swap: bool) -> Result<Self> {
        if p.is_nan() || p <= 0.0 {
            return Err(Error::parameter("p", p, "above 0"));
        }
        Ok(Self { p, eps: finite("eps", eps)?, swap, ..self })
    }

    fn leg(&self, stack: &[f64], ends: [usize; 2]) -> Leg {
        let [from, to] = ends.map(|end| &stack[end * stack.len() / 3..][..stack.len() / 3]);
        let differences = izip!(from, to).map(|(a, b)| a - b + self.eps).collect_vec();
        Leg { ends, distance: norm(&differences, self.p), differences }
    }

    /// The squared Euclidean length of `from - to + eps`.
    #[inline(always)]
    fn fused_square<R: Real>(&self, simd: R::Simd, from: &[u8], to: &[u8]) -> f64 {
        let mut sums = R::Wide::new(simd, 0.0);
        for (a, b) in from.chunks_exact(R::BYTES).zip(to.chunks_exact(R::BYTES)) {
            sums = sums
                + (R::from_bytes(simd, a) - R::from_bytes(simd, b) + self.eps)
                    .square()
                    .partial_sums();
        }
        let tail = from.len() / R::BYTES * R::LANES..from.len() / size_of::<R::Scalar>();
        sums.sum_lanes()
            + tail.map(|index| self.difference::<R::Scalar>(from, to, index).powi(2)).sum::<f64>()
    }

    #[inline(always)]
    fn difference<T: Float>(&self, from: &[u8], to: &[u8], index: usize) -> f64 {
        element::<T>(from, index).to_f64() - element::<T>(to, index).to_f64() + self.eps
    }

    #[inline(always)]
    fn fused<R: Real>(&self, simd: R::Simd, mut chunk: Fused<'_>) -> bool {
        let length = chunk.width / 3;
        for (place, &(row, factor)) in chunk.rows.iter().enumerate() {
            let stack = chunk.prediction::<R::Scalar>(row);
            let (anchor, rest) = stack.split_at(stack.len() / 3);
            let (positive, negative) = rest.split_at(anchor.len());
            let near = self.fused_square::<R>(simd, anchor, positive);
            let far = self.fused_square::<R>(simd, anchor, negative);
            let other =
                if self.swap { self.fused_square::<R>(simd, positive, negative) } else { far };
            let is_tied = self.swap && other == far;
            if is_tied || ![near, far, other].iter().all(|square| SAFE_SQUARES.contains(square)) {
                return false;
            }
            let is_swapped = other < far;
            let (near, far) = (near.sqrt(), far.min(other).sqrt());
            let slack = self.margin + (near - far);
            chunk.values[place] = slack.max(0.0);
            let Some(out) = chunk.gradient::<R::Scalar>(row) else { continue };
            let factor = if slack > 0.0 { factor } else { 0.0 };
            // The rival is whichever of the two the negative is measured from.
            let (by_near, by_far, rival) =
                (factor / near, factor / far, if is_swapped { positive } else { anchor });
            let shares = [-f64::from(!is_swapped), -f64::from(is_swapped)];
            let (of_anchor, rest) = out.split_at_mut(length);
            let (of_positive, of_negative) = rest.split_at_mut(length);
            let [anchors, positives, negatives, rivals] =
                [anchor, positive, negative, rival].map(|own| own.chunks_exact(R::BYTES));
            for (a, p, n, r, of_anchor, of_positive, of_negative) in izip!(
                anchors,
                positives,
                negatives,
                rivals,
                of_anchor.chunks_exact_mut(R::LANES),
                of_positive.chunks_exact_mut(R::LANES),
                of_negative.chunks_exact_mut(R::LANES)
            ) {
                // Adding 0 turns -0 into 0.
                let pull = (R::from_bytes(simd, a) - R::from_bytes(simd, p) + self.eps)
                    .mul_add(by_near, 0.0);
                let push = (R::from_bytes(simd, r) - R::from_bytes(simd, n) + self.eps)
                    .mul_add(by_far, 0.0);
                push.mul_add(shares[0], pull).store(of_anchor);
                push.mul_add(shares[1], -pull + 0.0).store(of_positive);
                push.store(of_negative);
            }
            for index in length / R::LANES * R::LANES..length {
                let pull = by_near * self.difference::<R::Scalar>(anchor, positive, index);
                let push = by_far * self.difference::<R::Scalar>(rival, negative, index);
                [of_anchor[index], of_positive[index], of_negative[index]] =
                    [shares[0] * push + pull, shares[1] * push - pull, push]
                        .map(|slope| R::Scalar::from_f64(slope + 0.0));
            }
        }
        true
    }
}

impl RowLoss for Triplet {
    fn name(&self) -> &'static str {
        "triplet"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.trailing_axes("[n, 3, d]", |[operands, _]| operands == 3)?;
        let nanoseconds = if self.p == 2.0 { 2.0 } else { 40.0 };
        let plan = Plan::new(self.name(), batch, Domain::Any, Target::None, nanoseconds);
        Ok(Plan { is_fused: self.p == 2.0 && are_moderate(&[self.eps]), ..plan })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for (row, stack) in rows.predictions.chunks_exact(rows.width).enumerate() {
            let (near, far) =
                (self.leg(stack, [ANCHOR, POSITIVE]), self.leg(stack, [ANCHOR, NEGATIVE]));
            let slack = |far: &Leg| self.margin + (near.distance - far.distance);
            let (value, legs) = match self.swap.then(|| self.leg(stack, [POSITIVE, NEGATIVE])) {
                Some(other) if other.distance == far.distance => {
                    (slack(&far), vec![(1.0, near), (-0.5, far), (-0.5, other)])
                }
                Some(other) if other.distance < far.distance => {
                    (slack(&other), vec![(1.0, near), (-1.0, other)])
                }
                _ => (slack(&far), vec![(1.0, near), (-1.0, far)]),
            };
            // NaN, from two infinite distances, must stay NaN.
            if value > 0.0 || value.is_nan() {
                output.take(row, &Legs { value, p: self.p, legs });
            }
        }
        Ok(())
    }

    fn run_fused(&self, chunk: Fused<'_>) -> bool {
        dispatch_fused!(chunk, simd, R => self.fused::<R<_>>(simd, chunk))
    }
}

/// The p-norm, which neither overflows nor underflows on the way.
pub fn norm(values: &[f64], p: f64) -> f64 {
    let largest = values.iter().fold(0.0, |most, value| value.abs().max(most));
    let unit = binade(largest.min(f64::MAX));
    match p {
        _ if p == f64::INFINITY || largest == 0.0 || largest == f64::INFINITY => largest,
        1.0 => sum_pairs(values, values, |value, _| value.abs()),
        2.0 => unit * sum_pairs(values, values, |value, _| (value / unit).powi(2)).sqrt(),
        _ => {
            largest
                * sum_pairs(values, values, |value, _| (value.abs() / largest).powf(p))
                    .powf(p.recip())
        }
    }
}

/// The way from one vector of a sample to another.
struct Leg {
    ends: [usize; 2],
    differences: Vec<f64>,
    distance: f64,
}

impl Leg {
    /// The distance's derivative by each difference.
    fn slopes(&self, p: f64) -> Vec<f64> {
        let ties = self.differences.iter().filter(|own| own.abs() == self.distance).count() as f64;
        let slope = |&difference: &f64| match p {
            _ if difference == 0.0 => 0.0,
            2.0 => difference / self.distance,
            f64::INFINITY => {
                (f64::from(difference.abs() == self.distance) / ties).copysign(difference)
            }
            _ => (difference.abs() / self.distance).powf(p - 1.0).copysign(difference),
        };
        self.differences.iter().map(slope).collect()
    }

    /// The hessian is this factor times a diagonal less the slopes' outer product. Each entry of
    /// the diagonal comes with its slope. Where one would be infinite, it is taken as 0.
    fn curvatures(&self, p: f64) -> (f64, Vec<f64>, Vec<f64>) {
        let slopes = self.slopes(p);
        let entry = |(&difference, slope): (&f64, &f64)| match difference {
            _ if p == 2.0 => 1.0,
            _ if difference == 0.0 || p == 1.0 || p == f64::INFINITY => 0.0,
            _ => slope * (self.distance / difference),
        };
        let factor = if p == f64::INFINITY { 0.0 } else { (p - 1.0) / self.distance };
        (factor, izip!(&self.differences, &slopes).map(entry).collect(), slopes)
    }

    /// Adds `amounts` at its first end, and `sign` times them at its second.
    fn add(&self, amounts: impl Iterator<Item = f64>, sign: f64, out: &mut [f64]) {
        let [first, second] = self.ends.map(|end| end * self.differences.len());
        for (index, amount) in amounts.enumerate() {
            out[first + index] += amount;
            out[second + index] += sign * amount;
        }
    }
}

/// A constant plus some distances, each with its signed share. Two that tie under `swap` have half each.
struct Legs {
    value: f64,
    p: f64,
    legs: Vec<(f64, Leg)>,
}

impl Legs {
    fn moving(&self) -> impl Iterator<Item = &(f64, Leg)> {
        self.legs.iter().filter(|(_, leg)| leg.distance > 0.0)
    }
}

impl SampleDerivatives<f64> for Legs {
    fn value(&self) -> f64 {
        self.value
    }

    fn gradient(&self, out: &mut [f64]) {
        for (sign, leg) in self.moving() {
            leg.add(leg.slopes(self.p).iter().map(|slope| sign * slope), -1.0, out);
        }
    }

    fn diagonal(&self, out: &mut [f64]) {
        for (sign, leg) in self.moving() {
            let (factor, entries, slopes) = leg.curvatures(self.p);
            leg.add(
                izip!(entries, slopes)
                    .map(|(entry, slope)| sign * factor * (entry - slope * slope)),
                1.0,
                out,
            );
        }
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        for (sign, leg) in self.moving() {
            let (factor, entries, slopes) = leg.curvatures(self.p);
            let [from, to] = leg.ends.map(|end| &vector[end * slopes.len()..][..slopes.len()]);
            let moves = izip!(from, to).map(|(a, b)| a - b).collect_vec();
            let along = dot(&slopes, &moves);
            leg.add(
                izip!(entries, slopes, moves)
                    .map(|(entry, slope, by)| sign * factor * (entry * by - slope * along)),
                -1.0,
                out,
            );
        }
    }
}
