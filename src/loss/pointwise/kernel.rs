//! The one fused pass: check, evaluate, weigh, sum and store, a vector at a time.

use std::fmt::Debug;
use std::sync::Arc;

use fearless_simd::Simd;

use super::{Pointwise, Variable};
use crate::loss::batch::take_front;
use crate::loss::domain::Labels;
use crate::loss::weights::Normaliser;
use crate::numeric::{Dtype, Float, Isa, Mask, Real, WIDEST, dispatch};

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
    /// Whether every kept input was in range, and every output finite.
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

    fn is_convex(&self) -> bool {
        Pointwise::is_convex(self)
    }

    fn suits_f32(&self) -> bool {
        Pointwise::suits_f32(self)
    }

    fn run_f32(&self, isa: Isa, span: Span<'_, f32>) -> Tally {
        dispatch!(isa, simd => pass(simd, *self, span))
    }

    fn run_f64(&self, isa: Isa, span: Span<'_, f64>) -> Tally {
        dispatch!(isa, simd => pass(simd, *self, span))
    }
}

#[inline(always)]
fn pass<S: Simd, T: Float, L: Pointwise>(simd: S, loss: L, span: Span<'_, T>) -> Tally {
    let Span { prediction, target, weight, vector, normaliser, values, gradient, hessian } = span;
    let lanes = T::Lanes::<S>::LANES;
    let width = lanes * size_of::<T>();
    let (mut weights, mut vectors) = (weight.chunks_exact(width), vector.chunks_exact(width));
    let mut values = values.chunks_exact_mut(lanes);
    let mut gradient = gradient.chunks_exact_mut(lanes);
    let mut hessian = hessian.chunks_exact_mut(lanes);

    let zero = T::splat(simd, 0.0);
    let (unit, rest) = (zero.splat(normaliser.unit), zero.splat(normaliser.divisor.recip()));
    let (mut sum, none) = (zero.empty_sum(), zero.lt(0.0));
    let (mut out_of_range, mut minus_one, mut below_one) = (none, none, none);
    // Anything finite times 0 is 0, and anything else is NaN, which sticks. That needs no branch.
    let mut poison = zero;

    for (prediction, target) in prediction.chunks_exact(width).zip(target.chunks_exact(width)) {
        let (prediction, target) = (T::load(simd, prediction), T::load(simd, target));
        let mut jet = loss.at(prediction, target);
        if let Some(vector) = vectors.next() {
            jet.curvature = jet.curvature * T::load(simd, vector);
        }
        let mut taint = prediction.mul_add(0.0, target * 0.0);
        let (mut share, mut factor, mut kept) = (unit, unit * rest, !none);
        if let Some(weight) = weights.next() {
            let weight = T::load(simd, weight);
            (share, kept) = (weight * unit, weight.gt(0.0));
            factor = share * rest;
            jet.value = Real::select(kept, jet.value, 0.0);
            jet.slope = Real::select(kept, jet.slope, 0.0);
            jet.curvature = Real::select(kept, jet.curvature, 0.0);
            taint = Real::select(kept, taint, 0.0);
        }

        let excluded = const { L::VARIABLE.prediction() }.excludes_lanes(prediction)
            | const { L::VARIABLE.target() }.excludes_lanes(target);
        out_of_range = out_of_range | (excluded & kept);
        if const { L::VARIABLE.target().is_label() } {
            minus_one = minus_one | (target.lt(0.0) & kept);
            below_one = below_one | (target.abs().lt(1.0) & kept);
        }

        sum = (jet.value * share).add_to(sum);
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
        poison = poison + taint;
    }

    let sum = T::Lanes::<S>::total(sum);
    Tally {
        sum,
        clean: sum.is_finite() && !(out_of_range | !poison.eq(0.0)).any(),
        labels: Labels { minus_one: minus_one.any(), below_one: below_one.any() },
    }
}
