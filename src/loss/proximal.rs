//! The proximal operator of a convex pointwise loss.

use itertools::{Itertools, izip};
use ndarray::ArrayD;

use super::batch::fits;
use super::domain::{Domain, Labels};
use super::pointwise::Span;
use super::{PointwiseLoss, parameter};
use crate::error::{Error, Reason, Result};
use crate::numeric::{Context, Float, Isa, Tensor, chunks, float_at, float_rank, stale_buffer};

/// Just above e^-100, where a probability's log stops and the loss is flat instead of convex.
const LEAST_PROBABILITY: f64 = 4e-44;
const CHUNK: usize = 2048;

impl PointwiseLoss {
    /// At each element, the f that minimises loss(f, target) + (f - point)² / (2 step).
    pub fn proximal<T: Float>(
        &self,
        point: &Tensor<'_>,
        target: &Tensor<'_>,
        step: f64,
        context: &Context,
    ) -> Result<ArrayD<T>> {
        let (name, step) = (self.name(), parameter::positive("step", step)?);
        if !self.is_convex() {
            return Err(Error::unsuitable(
                "it is not convex, so its proximal point need not be unique",
            )
            .within(name)
            .within("loss"));
        }
        if !target.has_shape(point.shape()) {
            return Err(target
                .refuse_shape("target", format_args!("match the point's, {:?}", point.shape())));
        }
        let mut out = stale_buffer(point.len());
        context.map(chunks(point.len(), CHUNK).zip(out.chunks_mut(CHUNK)), |(range, out)| {
            let (points, targets) = (point.to_vec(range.clone()), target.to_vec(range.clone()));
            if !(Domain::Any.covers(&points) && self.variable().target().covers(&targets)) {
                range
                    .clone()
                    .try_for_each(|index| Domain::Any.check(name, "point", point, index))?;
                range.clone().try_for_each(|index| {
                    self.variable().target().check(name, "target", target, index)
                })?;
            }
            let closed: Option<Vec<f64>> = izip!(&points, &targets)
                .map(|(&point, &target)| self.closed_proximal(point, target, step))
                .collect();
            for (index, out, minimiser) in izip!(
                range,
                out,
                closed.unwrap_or_else(|| self.solve(context.isa(), &points, &targets, step))
            ) {
                if !fits::<T>(minimiser) {
                    return Err(point.blame(
                        Reason::Overflow,
                        "point",
                        index,
                        format_args!("its proximal point overflows {}", T::DTYPE),
                    ));
                }
                *out = T::from_f64(minimiser + 0.0);
            }
            Ok(())
        })?;
        if self.variable().target().is_label() {
            Labels::check(name, target, 0..target.len())?;
        }
        ArrayD::from_shape_vec(point.shape(), out).map_err(|_| Error::internal())
    }

    /// Newton's method on step loss'(f) + f - point, which only rises, inside a bracket of its root.
    fn solve(&self, isa: Isa, points: &[f64], targets: &[f64], step: f64) -> Vec<f64> {
        let (low, high) = match self.variable().prediction() {
            Domain::Probability => (LEAST_PROBABILITY, 1.0_f64.next_down()),
            _ => (f64::MIN, f64::MAX),
        };
        let mut roots = points.iter().map(|point| point.clamp(low, high)).collect_vec();
        let mut open = (0..points.len())
            .map(|index| Bracket { index, low, high, last_move: f64::INFINITY })
            .collect_vec();
        // Each round halves the move or the floats in the bracket, so far fewer are ever needed.
        for _ in 0..300 {
            let (at, against): (Vec<f64>, Vec<f64>) =
                open.iter().map(|bracket| (roots[bracket.index], targets[bracket.index])).unzip();
            let (mut slopes, mut curvatures) = (vec![0.0; at.len()], vec![0.0; at.len()]);
            self.run(
                isa,
                Span {
                    gradient: &mut slopes,
                    hessian: &mut curvatures,
                    ..Span::new(&at, &against)
                },
            );
            let mut jets = izip!(slopes, curvatures);
            open.retain_mut(|bracket| {
                let ((slope, curvature), root) =
                    (jets.next().unwrap_or_default(), &mut roots[bracket.index]);
                bracket.narrow(
                    root,
                    step * slope + (*root - points[bracket.index]),
                    step * curvature + 1.0,
                )
            });
            if open.is_empty() {
                break;
            }
        }
        roots
    }
}

struct Bracket {
    index: usize,
    low: f64,
    high: f64,
    last_move: f64,
}

impl Bracket {
    /// Moves `root`, given the function's `value` and `rate` there. Returns whether to go on.
    fn narrow(&mut self, root: &mut f64, value: f64, rate: f64) -> bool {
        // The rate is at least 1, so the root is no farther off than the value.
        if value > 0.0 {
            (self.low, self.high) = (self.low.max(*root - 2.0 * value), *root);
        } else {
            (self.low, self.high) = (*root, self.high.min(*root - 2.0 * value));
        }
        let newton = *root - value / rate;
        let (low, high) = (float_rank(self.low), float_rank(self.high));
        let sound = rate.is_finite() && (self.low..=self.high).contains(&newton);
        if high.abs_diff(low) <= 4 {
            *root = if sound { newton } else { *root };
            return false;
        }
        let (here, distance) = (float_rank(*root), (newton - *root).abs());
        (*root, self.last_move) = if !sound || distance >= 0.5 * self.last_move {
            (float_at(low.midpoint(high)), f64::INFINITY)
        } else if float_rank(newton).abs_diff(here) <= 1 {
            // Beside a pole a step is as short as beside the root. Stepping past tells them apart.
            (float_at(here - 3 * value.signum() as i64), 0.0)
        } else {
            (newton, distance)
        };
        true
    }
}
