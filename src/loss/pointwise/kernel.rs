//! The one fused pass: check, evaluate, weigh, sum and store, a vector at a time.

use std::fmt::Debug;
use std::sync::Arc;

use super::{Corners, Link, Pointwise, Variable};
use crate::loss::batch::take_front;
use crate::loss::domain::Labels;
use crate::loss::normaliser::Normaliser;
use crate::numeric::{Dtype, Float, Isa, Mask, Real, WIDEST, dispatch, dispatch_interleaved};

/// A run of samples. Inputs are the bytes of `T`s; an optional input or output is empty if unused.
pub(crate) struct Span<'a, T> {
    pub prediction: &'a [u8],
    pub target: &'a [u8],
    pub weight: &'a [u8],
    pub vector: &'a [u8],
    pub normaliser: Normaliser,
    /// Unweighted, but 0 where the weight is.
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

    fn take_front(&mut self, length: usize) -> Self {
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
    /// Of value times weight times the normaliser's unit.
    pub sum: f64,
    /// If set, every kept input was in range and every output finite. If not, one may not be.
    pub clean: bool,
    pub labels: Labels,
}

/// Any pointwise loss, with valid parameters. Every such loss's struct converts into it.
#[derive(Clone, Debug)]
pub struct PointwiseLoss(Arc<dyn Kernel>);

impl<L: Pointwise> From<L> for PointwiseLoss {
    fn from(loss: L) -> Self {
        Self(Arc::new(loss))
    }
}

impl PointwiseLoss {
    /// Its name in the catalogue.
    pub fn name(&self) -> &'static str {
        self.0.name()
    }

    /// Whether it is convex in the prediction.
    pub fn is_convex(&self) -> bool {
        self.0.is_convex()
    }

    pub(crate) fn variable(&self) -> Variable {
        self.0.variable()
    }

    pub(crate) fn link(&self) -> Link {
        self.0.link()
    }

    pub(crate) fn corners(&self) -> Option<Corners> {
        self.0.corners()
    }

    pub(in crate::loss) fn closed_proximal(
        &self,
        point: f64,
        target: f64,
        step: f64,
    ) -> Option<f64> {
        self.0.proximal(point, target, step)
    }

    pub(super) fn suits_f32(&self) -> bool {
        self.0.suits_f32()
    }

    /// Runs a span of any length.
    pub(crate) fn run<T: Float>(&self, isa: Isa, mut span: Span<'_, T>) -> Tally {
        let length = span.prediction.len() / size_of::<T>();
        let body = self.run_whole(isa, span.take_front(length - length % WIDEST));
        if span.prediction.is_empty() {
            return body;
        }
        let tail = self.run_tail(isa, span);
        Tally {
            sum: body.sum + tail.sum,
            clean: body.clean && tail.clean,
            labels: body.labels.merge(tail.labels),
        }
    }

    /// Pads with samples of weight 0, so that a tail goes through the same code as the body.
    fn run_tail<T: Float>(&self, isa: Isa, tail: Span<'_, T>) -> Tally {
        let padded = |bytes: &[u8]| {
            let mut lanes = [T::default(); WIDEST];
            bytemuck::cast_slice_mut(&mut lanes)[..bytes.len()].copy_from_slice(bytes);
            lanes
        };
        let [prediction, target, mut weight, vector] =
            [tail.prediction, tail.target, tail.weight, tail.vector].map(padded);
        if tail.weight.is_empty() {
            weight[..tail.prediction.len() / size_of::<T>()].fill(T::from_f64(1.0));
        }
        let used = |length: usize| if length == 0 { 0 } else { WIDEST };
        let [mut values, mut gradient, mut hessian] = [[T::default(); WIDEST]; 3];
        let span = Span {
            weight: bytemuck::cast_slice(&weight),
            vector: bytemuck::cast_slice(&vector[..used(tail.vector.len())]),
            normaliser: tail.normaliser,
            values: &mut values,
            gradient: &mut gradient[..used(tail.gradient.len())],
            hessian: &mut hessian[..used(tail.hessian.len())],
            ..Span::new(&prediction, &target)
        };
        let tally = self.run_whole(isa, span);
        for (out, lanes) in
            [(tail.values, values), (tail.gradient, gradient), (tail.hessian, hessian)]
        {
            out.copy_from_slice(&lanes[..out.len()]);
        }
        tally
    }

    fn run_whole<T: Float>(&self, isa: Isa, span: Span<'_, T>) -> Tally {
        match T::DTYPE {
            Dtype::Float32 => self.0.run_f32(isa, retype(span)),
            _ => self.0.run_f64(isa, retype(span)),
        }
    }
}

/// For `U` the same type as `T`: a trait object cannot have a generic method.
fn retype<T: Float, U: Float>(span: Span<'_, T>) -> Span<'_, U> {
    Span {
        prediction: span.prediction,
        target: span.target,
        weight: span.weight,
        vector: span.vector,
        normaliser: span.normaliser,
        values: bytemuck::cast_slice_mut(span.values),
        gradient: bytemuck::cast_slice_mut(span.gradient),
        hessian: bytemuck::cast_slice_mut(span.hessian),
    }
}

/// [`Pointwise`] with its vector type erased. Spans have a multiple of [`WIDEST`] samples.
trait Kernel: Debug + Send + Sync {
    fn name(&self) -> &'static str;
    fn variable(&self) -> Variable;
    fn link(&self) -> Link;
    fn corners(&self) -> Option<Corners>;
    fn proximal(&self, point: f64, target: f64, step: f64) -> Option<f64>;
    fn is_convex(&self) -> bool;
    fn suits_f32(&self) -> bool;
    fn run_f32(&self, isa: Isa, span: Span<'_, f32>) -> Tally;
    fn run_f64(&self, isa: Isa, span: Span<'_, f64>) -> Tally;
}

impl<L: Pointwise> Kernel for L {
    fn name(&self) -> &'static str {
        L::NAME
    }

    fn variable(&self) -> Variable {
        L::VARIABLE
    }

    fn link(&self) -> Link {
        L::LINK
    }

    fn corners(&self) -> Option<Corners> {
        Pointwise::corners(self)
    }

    fn proximal(&self, point: f64, target: f64, step: f64) -> Option<f64> {
        Pointwise::proximal(self, point, target, step)
    }

    fn is_convex(&self) -> bool {
        Pointwise::is_convex(self)
    }

    fn suits_f32(&self) -> bool {
        Pointwise::suits_f32(self)
    }

    fn run_f32(&self, isa: Isa, span: Span<'_, f32>) -> Tally {
        dispatch_interleaved!(isa, simd, R of f32 => pass::<R, L>(simd, *self, span))
    }

    fn run_f64(&self, isa: Isa, span: Span<'_, f64>) -> Tally {
        dispatch_interleaved!(isa, simd, R of f64 => pass::<R, L>(simd, *self, span))
    }
}

#[inline(always)]
fn pass<R: Real, L: Pointwise>(simd: R::Simd, loss: L, span: Span<'_, R::Scalar>) -> Tally {
    let Span { prediction, target, weight, vector, normaliser, values, gradient, hessian } = span;
    let (mut weights, mut vectors) = (weight.chunks_exact(R::BYTES), vector.chunks_exact(R::BYTES));
    let mut values = values.chunks_exact_mut(R::LANES);
    let mut gradient = gradient.chunks_exact_mut(R::LANES);
    let mut hessian = hessian.chunks_exact_mut(R::LANES);
    let (unit, rest) = (normaliser.unit, normaliser.divisor.recip());
    let (mut sum, mut clean, mut labels) = (R::Wide::new(simd, 0.0), true, Labels::default());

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

        let mut jet = loss.at(prediction, target);
        if let Some(vector) = vectors.next() {
            jet.curvature = jet.curvature * R::from_bytes(simd, vector);
        }
        let factor = match weight {
            Some(weight) => {
                let (kept, share) = (weight.gt(0.0), weight * unit);
                jet.value = R::select(kept, jet.value, 0.0);
                jet.slope = R::select(kept, jet.slope, 0.0);
                jet.curvature = R::select(kept, jet.curvature, 0.0);
                sum = sum + (jet.value * share).partial_sums();
                share * rest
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
            taint = taint + slope;
            slope.store(out);
        }
        if let Some(out) = hessian.next() {
            let curvature = jet.curvature.mul_add(factor, 0.0);
            taint = taint + curvature;
            curvature.store(out);
        }
        clean &= !(!(taint * 0.0).eq(0.0)).any();
    }
    let sum = sum.sum_lanes();
    Tally { sum, clean: clean && sum.is_finite(), labels }
}
