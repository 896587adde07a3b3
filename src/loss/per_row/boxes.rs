//! The IoU losses, written once over dual numbers, with one box in each lane.

use std::f64::consts::PI;

use fearless_simd::Simd;

use super::output::{HessianForm, symmetrise};
use super::plan::{Plan, Target};
use super::{Output, RowLoss, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::numeric::dual::{Differentiable, Dual, Ties};
use crate::numeric::linear_algebra::binade;
use crate::numeric::{F64s, Real, chunks, dispatch};

/// Between these sizes, the powers of an area in the derivatives stay within `f64`.
const SMALLEST_UNSCALED: f64 = 1e-30;
const LARGEST_UNSCALED: f64 = 1e30;

/// A loss between boxes given as x1, y1, x2, y2. Predicted corners are sorted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoxLoss {
    /// One minus the intersection over the union.
    Iou,
    /// The IoU loss, plus the empty fraction of the enclosing box.
    Giou,
    /// The IoU loss, plus the squared distance of the centres over the enclosing diagonal's.
    Diou,
    /// The DIoU loss, plus the difference in aspect, whose weight is held constant in derivatives.
    Ciou,
}

/// The lengths of two boxes along one axis.
struct BoxLengths<N> {
    own: N,
    target: N,
    shared: N,
    enclosing: N,
    /// Twice the distance between the centres.
    apart: N,
}

impl<N: Differentiable> BoxLengths<N> {
    #[inline(always)]
    fn new(ends: [N; 2], target: [N::Plain; 2], ties: &mut Ties) -> Self {
        let (low, high) = (ends[0].smaller(ends[1], ties), ends[1].larger(ends[0], ties));
        let (target_low, target_high) = (N::constant(target[0]), N::constant(target[1]));
        let overlap = high.smaller(target_high, ties) - low.larger(target_low, ties);
        Self {
            own: high - low,
            target: target_high - target_low,
            shared: overlap.larger(N::constant(target[0].splat(0.0)), ties),
            enclosing: high.larger(target_high, ties) - low.smaller(target_low, ties),
            apart: (low - target_low) + (high - target_high),
        }
    }
}

/// The area of an outer box less that of an inner one, accurate when they are nearly the same.
#[inline(always)]
fn margin<N: Differentiable>(outer: [N; 2], inner: [N; 2]) -> N {
    (outer[0] - inner[0]) * outer[1] + inner[0] * (outer[1] - inner[1])
}

impl BoxLoss {
    #[inline(always)]
    fn at<N: Differentiable>(self, corners: [N; 4], target: [N::Plain; 4], ties: &mut Ties) -> N {
        let x = BoxLengths::new([corners[0], corners[2]], [target[0], target[2]], ties);
        let y = BoxLengths::new([corners[1], corners[3]], [target[1], target[3]], ties);
        let (own, shared) = ([x.own, y.own], [x.shared, y.shared]);
        let (surplus, missed) = (margin(own, shared), margin([x.target, y.target], shared));
        let iou = (surplus + missed) / (x.target * y.target + surplus);
        match self {
            Self::Iou => return iou,
            Self::Giou => {
                return iou
                    + (margin([x.enclosing, y.enclosing], own) - missed)
                        / (x.enclosing * y.enclosing);
            }
            Self::Diou | Self::Ciou => {}
        }
        let diou = iou
            + (x.apart * x.apart + y.apart * y.apart).times(0.25)
                / (x.enclosing * x.enclosing + y.enclosing * y.enclosing);
        if self == Self::Diou {
            return diou;
        }
        let turn = N::constant(x.target.plain().angle(y.target.plain())) - x.own.angle(y.own);
        let aspect = (turn * turn).times(4.0 / (PI * PI));
        let weight = N::Plain::select(
            aspect.plain().gt(0.0),
            aspect.plain() / (iou.plain() + aspect.plain()),
            0.0,
        );
        diou + aspect.scaled(weight)
    }

    #[inline(always)]
    fn with_slopes<N: Differentiable>(
        self,
        corners: [N; 4],
        target: [N::Plain; 4],
        ties: &mut Ties,
    ) -> Dual<N, 4> {
        let [x1, y1, x2, y2] = corners;
        self.at(
            [
                Dual::variable(x1, 0),
                Dual::variable(y1, 1),
                Dual::variable(x2, 2),
                Dual::variable(y2, 3),
            ],
            target,
            ties,
        )
    }

    #[inline(always)]
    fn values_and_gradients<S: Simd>(
        self,
        simd: S,
        rows: &SampleRows<'_, f64>,
        output: &mut Output<'_, f64>,
    ) {
        for range in chunks(rows.count, F64s::<S>::LANES) {
            let lanes = Lanes::load(simd, rows, range.start);
            let (mut ties, mut result) =
                (Ties { side: 1.0, seen: false }, None::<Dual<F64s<S>, 4>>);
            // Where edges coincide, each side has a slope of its own, and the least between them is taken.
            let result = loop {
                let mut one_side = self.with_slopes(lanes.corners, lanes.target, &mut ties);
                if let Some(right) = result {
                    for (slope, right) in one_side.slopes.iter_mut().zip(right.slopes) {
                        *slope = slope.min(right).max(0.0) + slope.max(right).min(0.0);
                    }
                }
                if result.is_some() || !ties.seen {
                    break one_side;
                }
                (ties.side, result) = (-1.0, Some(one_side));
            };
            scatter(result.value, &mut output.values[range.clone()], 1);
            if let Some(gradients) = output.gradients.get_mut(4 * range.start..4 * range.end) {
                for (corner, slope) in result.slopes.into_iter().enumerate() {
                    scatter(slope * lanes.shrink, &mut gradients[corner..], 4);
                }
            }
        }
    }

    #[inline(always)]
    fn hessians<S: Simd>(self, simd: S, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) {
        let (form, length) = (output.form, output.form.length(4));
        for range in chunks(rows.count, F64s::<S>::LANES) {
            let (lanes, out) = (
                Lanes::load(simd, rows, range.start),
                &mut output.hessians[length * range.start..length * range.end],
            );
            for column in 0..if form == HessianForm::Product { 1 } else { 4 } {
                let mut corners = [Dual::<_, 1>::constant(lanes.shrink); 4];
                for (index, corner) in corners.iter_mut().enumerate() {
                    let along = if form == HessianForm::Product {
                        gather(simd, output.vectors, range.start, index)
                    } else {
                        F64s::new(simd, f64::from(index == column))
                    };
                    *corner = Dual { value: lanes.corners[index], slopes: [along] };
                }
                let result =
                    self.with_slopes(corners, lanes.target, &mut Ties { side: 0.0, seen: false });
                for (index, slope) in result
                    .slopes
                    .into_iter()
                    .enumerate()
                    .filter(|(index, _)| form != HessianForm::Diagonal || *index == column)
                {
                    let place = if form == HessianForm::Block { 4 * column + index } else { index };
                    scatter(
                        slope.slopes[0] * lanes.shrink * lanes.shrink,
                        &mut out[place..],
                        length,
                    );
                }
            }
        }
        if form == HessianForm::Block {
            output.hessians.chunks_exact_mut(16).for_each(|block| symmetrise(4, block));
        }
    }
}

/// Boxes scaled by a power of two, so that no area overflows or underflows.
struct Lanes<R> {
    corners: [R; 4],
    target: [R; 4],
    shrink: R,
}

impl<S: Simd> Lanes<F64s<S>> {
    #[inline(always)]
    fn load(simd: S, rows: &SampleRows<'_, f64>, first: usize) -> Self {
        let one = F64s::new(simd, 1.0);
        let (mut corners, mut target, mut size) = ([one; 4], [one; 4], one * 0.0);
        for index in 0..4 {
            (corners[index], target[index]) = (
                gather(simd, &rows.predictions, first, index),
                gather(simd, &rows.targets, first, index),
            );
            size = size.max(corners[index].abs()).max(target[index].abs());
        }
        let mut shrink = one;
        if crate::numeric::Mask::any(size.gt(LARGEST_UNSCALED) | size.lt(SMALLEST_UNSCALED)) {
            let mut sizes = [1.0; 8];
            size.store(&mut sizes[..F64s::<S>::LANES]);
            shrink = F64s::load(simd, &sizes.map(|size| binade(size).recip()));
            // By index: a chain of references would keep the vectors in memory, and stall their loads.
            for index in 0..4 {
                (corners[index], target[index]) = (corners[index] * shrink, target[index] * shrink);
            }
        }
        Self { corners, target, shrink }
    }
}

/// One coordinate of the boxes from `first` on. Lanes past the end repeat the last box.
#[inline(always)]
fn gather<S: Simd>(simd: S, boxes: &[f64], first: usize, coordinate: usize) -> F64s<S> {
    let (boxes, mut lanes) = (boxes.as_chunks::<4>().0, [0.0; 8]);
    for (lane, out) in lanes[..F64s::<S>::LANES].iter_mut().enumerate() {
        *out = boxes[(first + lane).min(boxes.len() - 1)][coordinate];
    }
    F64s::load(simd, &lanes)
}

#[inline(always)]
fn scatter<S: Simd>(vector: F64s<S>, out: &mut [f64], stride: usize) {
    let mut lanes = [0.0; 8];
    vector.store(&mut lanes[..F64s::<S>::LANES]);
    for (lane, &value) in lanes[..F64s::<S>::LANES].iter().enumerate() {
        if let Some(out) = out.get_mut(lane * stride) {
            *out = value;
        }
    }
}

impl RowLoss for BoxLoss {
    fn name(&self) -> &'static str {
        match self {
            Self::Iou => "iou",
            Self::Giou => "giou",
            Self::Diou => "diou",
            Self::Ciou => "ciou",
        }
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.trailing_axes("[n, 4]", |axes| axes == [4])?;
        batch.target_values(Domain::Any)?;
        Ok(Plan::new(self.name(), batch, Domain::Any, Target::Boxes, 10.0))
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        dispatch!(rows.context.isa(), simd => self.values_and_gradients(simd, rows, output));
        if output.form != HessianForm::None {
            dispatch!(rows.context.isa(), simd => self.hessians(simd, rows, output));
        }
        Ok(())
    }
}
