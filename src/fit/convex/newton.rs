//! Newton's method for a loss with a continuous slope; proximal, if there is an l1 penalty.

use itertools::{Itertools, izip};

use super::{Objective, lasso, separation};
use crate::error::Result;
use crate::fit::iterations::Iterations;
use crate::fit::line_search::{Line, search};
use crate::fit::problem::{PIECE, too_wild};
use crate::loss::Link;
use crate::loss::pointwise::Span;
use crate::numeric::dense::{add_scaled, dot};
use crate::numeric::slices::total;
use crate::numeric::{Buffer, chunks};

/// A fit has converged when a step is this small beside the spread of the rows' own pulls.
pub(super) const TOLERANCE: f64 = 1e-10;

pub(super) fn minimise(
    objective: Objective<'_>,
    mut coefficients: Vec<f64>,
    tolerance: f64,
    iterations: &mut Iterations,
) -> Result<Vec<f64>> {
    let Objective { problem, loss, penalty } = objective;
    let design = &problem.design;
    let linked = loss.link() != Link::Identity;
    let separation = separation::Watch::new(objective);
    let mut fitted = design.times(&coefficients)?;
    // How much of the secant curvature rows on a linear piece are given: all of it far from the
    // minimum, where few rows are curved, and next to none near it.
    let mut caution: f64 = 1.0;
    let (mut last_gain, mut hessian) = (f64::INFINITY, None);

    while iterations.take()? {
        let mut rows = Pulls::at(objective, &fitted, if linked { 0.0 } else { caution });
        let mut gradient = design.transposed_times(&std::mem::take(&mut rows.slopes))?;
        izip!(&mut gradient, &penalty.l2, &coefficients)
            .for_each(|(slope, l2, b)| *slope += l2 * b);
        let mut model = match hessian.take() {
            Some(model) => model,
            None => lasso::Quadratic::new(design.gram(&rows.curvatures)?, &penalty.l2),
        };
        let goal = model.minimise(&gradient, &coefficients, &penalty.l1, problem.context())?;
        let step = izip!(&goal, &coefficients).map(|(goal, b)| goal - b).collect_vec();
        let direction = design.times(&step)?;

        // The chord of the l1 penalty bounds it from above, and keeps the line smooth.
        let chord = izip!(&penalty.l1, &goal, &coefficients)
            .map(|(l1, goal, b)| l1 * (goal.abs() - b.abs()))
            .sum::<f64>();
        let gain = -(dot(&gradient, &step) + chord);
        if !gain.is_finite() {
            return Err(too_wild());
        }
        separation.check(&direction)?;
        separation.check(&fitted)?;
        // Under a link curvature fades, so a step can gain little and still have far to go.
        let reach = if linked {
            izip!(&direction, &rows.curvatures)
                .filter(|row| *row.1 > 0.0)
                .fold(0.0, |reach, row| row.0.abs().max(reach))
        } else {
            0.0
        };
        let noise = problem.basis.noise(&coefficients).arithmetic.powi(2) * rows.curvature;
        let stalled = gain <= 1e-12 * rows.spread + 1e4 * noise && gain >= 0.9 * last_gain;
        if (gain <= tolerance.powi(2) * rows.spread + noise || stalled) && reach < 1e-3 {
            coefficients = goal;
            break;
        }

        let ridge = |t: f64| {
            izip!(&penalty.l2, &coefficients, &step)
                .map(|(l2, b, step)| l2 * (b + t * step) * step)
                .sum::<f64>()
        };
        let to_zero = izip!(&penalty.l1, &coefficients, &step)
            .filter(|(l1, b, step)| **l1 > 0.0 && *b * *step < 0.0);
        let longest = to_zero
            .fold(if linked { 4.0 / reach } else { f64::MAX }, |longest, (_, b, step)| {
                longest.min(-b / step)
            });
        let line =
            Line { problem, loss, start: &fitted, direction: &direction, targets: &problem.target };
        let length = if gain > 0.0 {
            search(-gain, longest.max(1.0), |t| line.at(t).1 + ridge(t) + chord)
        } else {
            1.0
        };
        if length == 1.0 {
            coefficients = goal;
        } else {
            add_scaled(&mut coefficients, length, &step);
        }
        if gain > rows.spread || iterations.taken().is_multiple_of(16) {
            fitted = design.times(&coefficients)?;
        } else {
            problem.add_scaled(&mut fitted, length, &direction);
        }
        caution = (caution * if length >= 0.5 { 0.03 } else { 10.0 }).clamp(1e-12, 1.0);
        // Forming the hessian costs several passes, so it is kept while steps by it shrink fast.
        if design.columns() > 6 && last_gain.is_finite() && gain < 0.01 * last_gain {
            hessian = Some(model);
        }
        last_gain = gain;
    }
    Ok(coefficients)
}

/// Each row's weighted slope and curvature, and their sizes.
struct Pulls {
    slopes: Buffer<f64>,
    curvatures: Buffer<f64>,
    /// The mean curvature.
    curvature: f64,
    /// The mean squared slope over the mean curvature: what a step of one typical residual gains.
    spread: f64,
}

impl Pulls {
    fn at(objective: Objective<'_>, fitted: &[f64], caution: f64) -> Self {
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
                // Of the parabola that has this value and slope and the same least value, 0.
                let secant = if *value > 0.0 && caution > 0.0 {
                    *slope * (0.5 * *slope / *value)
                } else {
                    0.0
                };
                (*value, *slope, *curvature) =
                    (*slope, *slope * weight, curvature.max(caution * secant) * weight);
            }
            (total(curvatures), dot(&values, slopes))
        });
        let (curvature, pull) =
            sums.iter().fold((0.0, 0.0), |all, part| (all.0 + part.0, all.1 + part.1));
        // On a linear piece the ratio would be as large as curvature is scarce.
        let largest = pull.sqrt() * problem.basis.resolution;
        let spread = (pull / curvature.max(f64::MIN_POSITIVE)).min(largest);
        Self { slopes, curvatures, curvature, spread }
    }
}
