//! Pointwise losses that are put together at run time. They compute a block of samples at once, and
//! the catalogue's pass then checks, weighs and sums what they stored.

use std::fmt::Debug;
use std::sync::Arc;

use super::erased::{Kernel, retype};
use super::kernel::{JetSource, Span, Tally, pass};
use super::{Asymptote, Jet, Kinks, Link, LossVariable, PointwiseLoss};
use crate::loss::domain::Domain;
use crate::numeric::{Cost, Dtype, Float, Isa, Real, dispatch_interleaved};

/// What is known of such a loss.
#[derive(Clone, Copy, Debug)]
pub struct Composition {
    pub name: &'static str,
    pub variable: LossVariable,
    pub link: Link,
    /// Whether it may have kinks, whose bend its curvature does not show.
    pub has_branches: bool,
    pub suits_f32: bool,
    /// What it takes before the first sample, and the time for each.
    pub setup: Cost,
    pub nanoseconds: f64,
}

pub(super) trait BlockLoss: Debug + Send + Sync + 'static {
    fn composition(&self) -> &Composition;

    /// Cuts a `span` of a multiple of `WIDEST` samples into such blocks, and gives each to [`finish`].
    fn run<T: Float>(&self, isa: Isa, span: Span<'_, T>) -> Tally;

    /// See [`PointwiseLoss::explain`].
    fn explain(&self, prediction: f64, target: f64) -> Option<String>;
}

impl PointwiseLoss {
    pub(super) fn blockwise(loss: impl BlockLoss) -> Self {
        Self(Arc::new(Blockwise(loss)))
    }
}

impl<T> Span<'_, T> {
    /// How many derivatives it has room for.
    pub(super) fn order(&self) -> usize {
        if self.hessian.is_empty() { usize::from(!self.gradient.is_empty()) } else { 2 }
    }
}

/// Fills a `block`'s outputs from its unweighted values, slopes and curvatures. Those not wanted may be empty.
pub(super) fn finish<T: Float>(
    isa: Isa,
    variable: LossVariable,
    jets: [&[T]; 3],
    block: Span<'_, T>,
) -> Tally {
    let bytes = jets.map(|jet| bytemuck::cast_slice(if jet.is_empty() { jets[0] } else { jet }));
    match variable.target() {
        Domain::Label => pass_over(isa, StoredJets::<true>(bytes), block),
        _ => pass_over(isa, StoredJets::<false>(bytes), block),
    }
}

fn pass_over<T: Float>(isa: Isa, jets: impl JetSource, block: Span<'_, T>) -> Tally {
    match T::DTYPE {
        Dtype::Float32 => {
            dispatch_interleaved!(isa, simd, R of f32 => pass::<R, _>(simd, jets, retype(block)))
        }
        _ => dispatch_interleaved!(isa, simd, R of f64 => pass::<R, _>(simd, jets, retype(block))),
    }
}

/// The bytes of the values, slopes and curvatures that are still to come.
struct StoredJets<'a, const OF_LABELS: bool>([&'a [u8]; 3]);

impl<const OF_LABELS: bool> JetSource for StoredJets<'_, OF_LABELS> {
    const VARIABLE: LossVariable =
        if OF_LABELS { LossVariable::Margin } else { LossVariable::Residual };
    const IS_SHORT: bool = true;

    #[inline(always)]
    fn next<R: Real>(&mut self, prediction: R, _: R) -> Jet<R> {
        let (simd, [values, slopes, curvatures]) = (prediction.simd(), self.0);
        self.0 = [&values[R::BYTES..], &slopes[R::BYTES..], &curvatures[R::BYTES..]];
        Jet {
            value: R::from_bytes(simd, &values[..R::BYTES]),
            slope: R::from_bytes(simd, &slopes[..R::BYTES]),
            curvature: R::from_bytes(simd, &curvatures[..R::BYTES]),
        }
    }
}

#[derive(Debug)]
struct Blockwise<L>(L);

impl<L: BlockLoss> Kernel for Blockwise<L> {
    fn name(&self) -> &'static str {
        self.0.composition().name
    }

    fn variable(&self) -> LossVariable {
        self.0.composition().variable
    }

    fn link(&self) -> Link {
        self.0.composition().link
    }

    fn kinks(&self) -> Option<Kinks> {
        None
    }

    fn asymptote(&self) -> Option<Asymptote> {
        None
    }

    fn proximal(&self, _: f64, _: f64, _: f64) -> Option<f64> {
        None
    }

    fn is_convex(&self) -> bool {
        false
    }

    fn suits_f32(&self) -> bool {
        self.0.composition().suits_f32
    }

    fn composition(&self) -> Option<&Composition> {
        Some(self.0.composition())
    }

    fn explain(&self, prediction: f64, target: f64) -> Option<String> {
        self.0.explain(prediction, target)
    }

    fn run_f32(&self, isa: Isa, span: Span<'_, f32>) -> Tally {
        self.0.run(isa, span)
    }

    fn run_f64(&self, isa: Isa, span: Span<'_, f64>) -> Tally {
        self.0.run(isa, span)
    }
}

impl PointwiseLoss {
    /// The unweighted values, slopes and curvatures at some samples, given as bytes.
    pub(super) fn jets_at<T: Float>(
        &self,
        isa: Isa,
        prediction: &[u8],
        target: &[u8],
    ) -> ([Vec<T>; 3], Tally) {
        let mut jets = [(); 3].map(|()| vec![T::default(); prediction.len() / size_of::<T>()]);
        let [values, gradient, hessian] = jets.each_mut().map(|jet| &mut jet[..]);
        let tally = self.run(
            isa,
            Span { prediction, target, values, gradient, hessian, ..Span::new(&[], &[]) },
        );
        (jets, tally)
    }
}
