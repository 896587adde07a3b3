//! A convex loss's derivatives at each row, as Newton's method needs them.

use itertools::izip;

use super::Objective;
use crate::error::Result;
use crate::fit::design::SUM_ROUNDINGS;
use crate::fit::robust::PIECE;
use crate::loss::pointwise::Span;
use crate::numeric::linear_algebra::dot;
use crate::numeric::slices::{sum_pairs, total};
use crate::numeric::{Buffer, chunks};

/// Each row's weighted slope and curvature, and their sizes.
pub struct Derivatives {
    pub slopes: Buffer<f64>,
    pub curvatures: Buffer<f64>,
    /// The mean curvature.
    pub curvature: f64,
    /// The mean squared slope over the mean curvature: the decrement of a step of one typical residual.
    pub spread: f64,
}

impl Derivatives {
    /// Rows on a linear piece of the loss get the fraction `damping` of their secant curvature.
    pub fn at(objective: Objective<'_>, fitted: &[f64], damping: f64) -> Self {
        let problem = objective.problem;
        let [mut slopes, mut curvatures] = [(); 2].map(|()| Buffer::stale(fitted.len()));
        let rows = problem.design.rows();
        slopes[rows..].fill(0.0);
        curvatures[rows..].fill(0.0);
        let pieces = izip!(
            chunks(rows, PIECE),
            slopes[..rows].chunks_mut(PIECE),
            curvatures[..rows].chunks_mut(PIECE)
        );
        let sums = problem.context().map_to_end(pieces, |(rows, slopes, curvatures)| {
            let mut values = vec![0.0; rows.len()];
            let span = Span {
                values: &mut values,
                gradient: slopes,
                hessian: curvatures,
                ..Span::new(&fitted[rows.clone()], &problem.target[rows.clone()])
            };
            objective.loss.run(problem.context().isa(), span);
            // The values are no longer needed once read, so the unweighted slopes take their place.
            for (value, slope, curvature, weight) in
                izip!(&mut values, &mut *slopes, &mut *curvatures, &problem.weights[rows])
            {
                // The curvature of the parabola that has this value and slope and the same least value, 0.
                let secant = if *value > 0.0 && damping > 0.0 {
                    *slope * (0.5 * *slope / *value)
                } else {
                    0.0
                };
                (*value, *slope, *curvature) =
                    (*slope, *slope * weight, curvature.max(damping * secant) * weight);
            }
            (total(curvatures), dot(&values, slopes))
        });
        let (curvature, squared_slope) =
            sums.iter().fold((0.0, 0.0), |all, part| (all.0 + part.0, all.1 + part.1));
        // On a linear piece the ratio would be as large as curvature is scarce.
        let largest = squared_slope.sqrt() * problem.standardization.resolution;
        let spread = (squared_slope / curvature.max(f64::MIN_POSITIVE)).min(largest);
        Self { slopes, curvatures, curvature, spread }
    }

    /// Counts a row as curved if it is within `noise` of a curved stretch. Its slope may be so slight
    /// that it cannot be placed on the stretch, and it would block every step from outside.
    /// Flat rows get some curvature too, by `damping`, which shortens the steps that they block.
    pub fn include_edges(
        &mut self,
        objective: Objective<'_>,
        fitted: &[f64],
        noise: f64,
        damping: f64,
    ) {
        let problem = objective.problem;
        for side in [-1.0, 1.0] {
            let moved = problem.by_row(fitted, fitted, |f, _| {
                f + side * (noise + SUM_ROUNDINGS * f64::EPSILON * f.abs())
            });
            let there = problem.jets(objective.loss, &moved, &problem.target).curvatures;
            izip!(&mut *self.curvatures, &there).for_each(|(here, there)| *here = here.max(*there));
        }
        let least = damping * total(&self.curvatures);
        izip!(&mut *self.curvatures, &problem.weights)
            .for_each(|(here, weight)| *here = here.max(least * weight));
        self.curvature = total(&self.curvatures);
    }

    /// Whether the Karush-Kuhn-Tucker conditions hold: each entry of `gradient` is within the l1
    /// penalty's reach, but for `tolerance` of the sizes of its terms and for their rounding.
    pub fn balance(
        &self,
        objective: Objective<'_>,
        coefficients: &[f64],
        fitted: &[f64],
        gradient: &[f64],
        tolerance: f64,
    ) -> Result<bool> {
        let Objective { problem, penalty, .. } = objective;
        let noise = problem.noise(coefficients).arithmetic;
        let mut doubts = problem.by_row(&self.curvatures, fitted, |curvature, fitted| {
            curvature * (noise + SUM_ROUNDINGS * f64::EPSILON * fitted.abs())
        });
        let typical = sum_pairs(&self.slopes, &self.slopes, |slope, _| slope.abs());
        for (doubt, slope, weight) in izip!(&mut *doubts, &self.slopes, &problem.weights) {
            *doubt += tolerance * (slope.abs() + weight * typical);
        }
        let allowances = problem.design.absolute_transposed_times(&doubts)?;
        Ok(izip!(gradient, coefficients, &penalty.l1, allowances).all(
            |(slope, &b, &l1, allowance)| {
                let left = if b == 0.0 { slope.abs() - l1 } else { (slope + l1.copysign(b)).abs() };
                left <= allowance
            },
        ))
    }
}
