//! A pointwise loss whose type is chosen at run time, and running it on spans of any length.

use std::fmt::Debug;
use std::sync::Arc;

use super::kernel::{Span, Tally, pass};
use super::{Asymptote, Composition, Kinks, Link, LossVariable, Pointwise, Ramp};
use crate::numeric::{Cost, Dtype, Float, Isa, WIDEST, dispatch_interleaved};

/// Any pointwise loss, with valid parameters. Every such loss's struct converts into it.
#[derive(Clone, Debug)]
pub struct PointwiseLoss(pub(super) Arc<dyn Kernel>);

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

    /// Whether it is known to be convex in the prediction.
    pub fn is_convex(&self) -> bool {
        self.0.is_convex()
    }

    /// Whether it is known to be convex, with a continuous slope.
    pub(crate) fn is_smooth_and_convex(&self) -> bool {
        self.is_convex() && self.kinks().is_none()
    }

    pub(crate) fn variable(&self) -> LossVariable {
        self.0.variable()
    }

    pub(crate) fn link(&self) -> Link {
        self.0.link()
    }

    pub(crate) fn kinks(&self) -> Option<Kinks> {
        self.0.kinks()
    }

    pub(crate) fn asymptote(&self) -> Option<Asymptote> {
        self.0.asymptote()
    }

    pub(crate) fn ramps(&self) -> Option<[Ramp; 2]> {
        self.0.ramps()
    }

    /// For a loss of the residual, whether it treats both signs alike.
    pub(crate) fn is_symmetric(&self) -> bool {
        let mut values = [0.0; 2];
        self.run(Isa::best(), Span { values: &mut values, ..Span::new(&[-1.0, 1.0], &[0.0; 2]) });
        values[0] == values[1]
    }

    pub(in crate::loss) fn closed_proximal(
        &self,
        point: f64,
        target: f64,
        step: f64,
    ) -> Option<f64> {
        self.0.proximal(point, target, step)
    }

    /// What is known of it, if it was put together at run time. Its shape then is not.
    pub(crate) fn composition(&self) -> Option<&Composition> {
        self.0.composition()
    }

    /// The time for one sample's value and derivatives.
    pub(crate) fn nanoseconds(&self) -> f64 {
        self.composition().map_or(4.0, |composition| composition.nanoseconds)
    }

    /// What so many `evaluations` of a sample take, if that is more than a loss of the catalogue would.
    pub(crate) fn extra_cost(&self, evaluations: f64) -> Cost {
        self.composition().map_or_else(Cost::default, |composition| {
            composition.setup.plus_time(evaluations * composition.nanoseconds)
        })
    }

    /// Why it has no value at a sample, if the cause lies in a part of it.
    pub(crate) fn explain(&self, prediction: f64, target: f64) -> Option<String> {
        self.0.explain(prediction, target)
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
        body.merge(self.run_tail(isa, span))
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

/// Casts a span to `U`, which must be the same type as `T`. A trait object cannot have a generic method.
pub(super) fn retype<T: Float, U: Float>(span: Span<'_, T>) -> Span<'_, U> {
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
pub(super) trait Kernel: Debug + Send + Sync {
    fn name(&self) -> &'static str;
    fn variable(&self) -> LossVariable;
    fn link(&self) -> Link;
    fn kinks(&self) -> Option<Kinks>;
    fn asymptote(&self) -> Option<Asymptote>;
    fn proximal(&self, point: f64, target: f64, step: f64) -> Option<f64>;
    fn is_convex(&self) -> bool;
    fn suits_f32(&self) -> bool;
    fn ramps(&self) -> Option<[Ramp; 2]> {
        None
    }
    fn composition(&self) -> Option<&Composition> {
        None
    }
    fn explain(&self, _prediction: f64, _target: f64) -> Option<String> {
        None
    }
    fn run_f32(&self, isa: Isa, span: Span<'_, f32>) -> Tally;
    fn run_f64(&self, isa: Isa, span: Span<'_, f64>) -> Tally;
}

impl<L: Pointwise> Kernel for L {
    fn name(&self) -> &'static str {
        L::NAME
    }

    fn variable(&self) -> LossVariable {
        L::VARIABLE
    }

    fn link(&self) -> Link {
        L::LINK
    }

    fn kinks(&self) -> Option<Kinks> {
        Pointwise::kinks(self)
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Pointwise::asymptote(self)
    }

    fn ramps(&self) -> Option<[Ramp; 2]> {
        Pointwise::ramps(self)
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
