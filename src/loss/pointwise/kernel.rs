//! The one fused pass: check, evaluate, weigh, sum and store, a vector at a time.

use super::{Jet, LossVariable, Pointwise};
use crate::loss::batch::take_front;
use crate::loss::domain::Labels;
use crate::loss::normaliser::Normaliser;
use crate::numeric::{Float, Mask, Pair, Real};

/// A run of samples. Inputs are the bytes of `T`s; an optional input or output is empty if unused.
pub(crate) struct Span<'a, T> {
    pub prediction: &'a [u8],
    pub target: &'a [u8],
    pub weight: &'a [u8],
    pub vector: &'a [u8],
    pub normaliser: Normaliser,
    /// Each sample's loss, not multiplied by its weight. It is 0 where the weight is 0.
    pub values: &'a mut [T],
    pub gradient: &'a mut [T],
    pub hessian: &'a mut [T],
}

impl<'a, T: Float> Span<'a, T> {
    /// Unweighted samples of which only the sum is wanted.
    pub fn new(prediction: &'a [T], target: &'a [T]) -> Self {
        Self {
            prediction: bytemuck::cast_slice(prediction),
            target: bytemuck::cast_slice(target),
            weight: &[],
            vector: &[],
            normaliser: Normaliser::NONE,
            values: &mut [],
            gradient: &mut [],
            hessian: &mut [],
        }
    }

    pub(super) fn take_front(&mut self, length: usize) -> Self {
        let front =
            |bytes: &mut &'a [u8]| bytes.split_off(..length * size_of::<T>()).unwrap_or_default();
        Self {
            prediction: front(&mut self.prediction),
            target: front(&mut self.target),
            weight: front(&mut self.weight),
            vector: front(&mut self.vector),
            normaliser: self.normaliser,
            values: take_front(&mut self.values, length),
            gradient: take_front(&mut self.gradient, length),
            hessian: take_front(&mut self.hessian, length),
        }
    }
}

/// What a pass found.
#[derive(Clone, Copy)]
pub(crate) struct Tally {
    /// The sum of value times weight times the normaliser's unit.
    pub sum: f64,
    /// If set, every kept input was in range and every output finite. If not, one may not be.
    pub clean: bool,
    pub labels: Labels,
}

impl Tally {
    pub(super) const NONE: Self =
        Self { sum: 0.0, clean: true, labels: Labels { minus_one: false, below_one: false } };

    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            sum: self.sum + other.sum,
            clean: self.clean && other.clean,
            labels: self.labels.merge(other.labels),
        }
    }
}

/// Where a pass gets the loss at each vector of samples, in order.
pub(super) trait JetSource {
    const VARIABLE: LossVariable;
    /// See [`Pointwise::IS_SHORT`].
    const IS_SHORT: bool;

    fn next<R: Real>(&mut self, prediction: R, target: R) -> Jet<R>;
}

impl<L: Pointwise> JetSource for L {
    const VARIABLE: LossVariable = <L as Pointwise>::VARIABLE;
    const IS_SHORT: bool = <L as Pointwise>::IS_SHORT;

    #[inline(always)]
    fn next<R: Real>(&mut self, prediction: R, target: R) -> Jet<R> {
        self.at(prediction, target)
    }
}

#[inline(always)]
pub(super) fn pass<R: Real, L: JetSource>(
    simd: R::Simd,
    loss: L,
    span: Span<'_, R::Scalar>,
) -> Tally {
    // A short formula in `f32` is bound by the loop around it, so the usual case gets a copy of that
    // without the tests for what is absent, and narrow enough for the registers of AVX2.
    let is_short = const { size_of::<R::Scalar>() == 4 && L::IS_SHORT };
    if is_short && span.weight.is_empty() && span.vector.is_empty() && span.values.is_empty() {
        return each_vector::<Pair<R::Single>, L>(
            simd,
            loss,
            Span { weight: &[], vector: &[], values: &mut [], ..span },
        );
    }
    each_vector::<R, L>(simd, loss, span)
}

#[inline(always)]
fn each_vector<R: Real, L: JetSource>(
    simd: R::Simd,
    mut loss: L,
    span: Span<'_, R::Scalar>,
) -> Tally {
    let Span { prediction, target, weight, vector, normaliser, values, gradient, hessian } = span;
    let (mut weights, mut vectors) = (weight.chunks_exact(R::BYTES), vector.chunks_exact(R::BYTES));
    let mut values = values.chunks_exact_mut(R::LANES);
    let mut gradient = gradient.chunks_exact_mut(R::LANES);
    let mut hessian = hessian.chunks_exact_mut(R::LANES);
    let (unit, rest) = (normaliser.unit, normaliser.divisor.recip());
    let (mut sum, mut clean, mut labels) = (R::Wide::new(simd, 0.0), true, Labels::default());
    let mut taints = R::Single::new(simd, 0.0);

    for (prediction, target) in prediction.chunks_exact(R::BYTES).zip(target.chunks_exact(R::BYTES))
    {
        let (mut prediction, mut target) =
            (R::from_bytes(simd, prediction), R::from_bytes(simd, target));
        let weight = weights.next().map(
            #[inline(always)]
            |weight| R::from_bytes(simd, weight),
        );
        if let Some(weight) = weight {
            // A dropped sample may hold anything, so give it values that every loss takes.
            prediction = R::select(weight.gt(0.0), prediction, 1.0);
            target = R::select(weight.gt(0.0), target, 1.0);
        }
        clean &= !(const { L::VARIABLE.prediction() }.excludes_lanes(prediction)
            | const { L::VARIABLE.target() }.excludes_lanes(target))
        .any();
        if const { L::VARIABLE.target().is_label() } {
            labels = labels.merge(Labels {
                minus_one: target.lt(0.0).any(),
                below_one: target.abs().lt(1.0).any(),
            });
        }

        let mut jet = loss.next(prediction, target);
        if let Some(vector) = vectors.next() {
            jet.curvature = jet.curvature * R::from_bytes(simd, vector);
        }
        let factor = match weight {
            Some(weight) => {
                let (kept, scaled_weight) = (weight.gt(0.0), weight * unit);
                jet.value = R::select(kept, jet.value, 0.0);
                jet.slope = R::select(kept, jet.slope, 0.0);
                jet.curvature = R::select(kept, jet.curvature, 0.0);
                sum = sum + (jet.value * scaled_weight).partial_sums();
                scaled_weight * rest
            }
            None => {
                sum = sum + (jet.value * unit).partial_sums();
                R::new(simd, unit) * rest
            }
        };

        // NaN and infinity survive any sum, so one test covers inputs and outputs alike.
        let mut taint = prediction - target;
        // Adding 0 turns -0 into 0.
        if let Some(out) = values.next() {
            (jet.value + 0.0).store(out);
        }
        if let Some(out) = gradient.next() {
            let slope = jet.slope.mul_add(factor, 0.0);
            taint = slope.mul_add(0.0, taint);
            slope.store(out);
        }
        if let Some(out) = hessian.next() {
            let curvature = jet.curvature.mul_add(factor, 0.0);
            taint = curvature.mul_add(0.0, taint);
            curvature.store(out);
        }
        taints = taint.folded().mul_add(0.0, taints);
    }
    let sum = sum.sum_lanes();
    Tally { sum, clean: clean && (sum + taints.sum_lanes()).is_finite(), labels }
}
