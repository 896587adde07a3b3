//! Newton's method for a loss with a continuous slope; proximal, if there is an l1 penalty.

use itertools::{Itertools, izip};

use super::{Objective, SQUARES, elastic_net, lasso, separation};
use crate::error::Result;
use crate::fit::iterations::Iterations;
use crate::fit::line_search::{Line, search};
use crate::fit::problem::{PIECE, too_wild};
use crate::loss::Link;
use crate::loss::pointwise::Span;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot};
use crate::numeric::slices::{sum_pairs, total};
use crate::numeric::{Buffer, Claim, chunks};

/// A fit has converged when a step is this small beside the spread of the rows' own pulls.
pub(super) const TOLERANCE: f64 = 1e-10;
/// The slopes balance when what is left of them is below this many tolerances of their sizes' sum.
const BALANCE: f64 = 100.0;
/// A step this short has run into a row at the edge of a flat stretch of the loss.
const BLOCKED: f64 = 1e-5;
/// Under a lasso, flat rows get this fraction of the mean curvature, so that rounding cannot leave
/// the model without a minimum.
const TRACE: f64 = 1e-13;
/// Along a direction that is flat up to rounding, steps never get small. A point that has balanced
/// for this many of them is a minimum all the same.
const MANY_STEPS: u32 = 30;

/// The coefficients after at most `most_steps`, and whether they are the minimum.
pub(super) fn minimise(
    objective: Objective<'_>,
    mut coefficients: Vec<f64>,
    tolerance: f64,
    most_steps: u32,
    iterations: &mut Iterations,
) -> Result<(Vec<f64>, bool)> {
    let Objective { problem, loss, penalty } = objective;
    let design = &problem.design;
    let linked = loss.link() != Link::Identity;
    let separation = separation::Watch::new(objective);
    let mut fitted = design.times(&coefficients)?;
    // How much of the secant curvature rows on a linear piece are given: all of it far from the
    // minimum, where few rows are curved, and next to none near it.
    let mut caution: f64 = 1.0;
    let (mut last_gain, mut hessian) = (f64::INFINITY, None);

    let (mut balanced_steps, mut blocked) = (0, false);
    for count in 0..most_steps {
        if !iterations.take()? {
            break;
        }
        let mut rows = Pulls::at(objective, &fitted, if linked { 0.0 } else { caution });
        if blocked {
            rows.include_edges(
                objective,
                &fitted,
                problem.basis.noise(&coefficients).arithmetic,
                caution,
            );
        }
        let mut gradient = design.transposed_times(&rows.slopes)?;
        izip!(&mut gradient, &penalty.l2, &coefficients)
            .for_each(|(slope, l2, b)| *slope += l2 * b);
        let mut model = match hessian.take() {
            Some(model) => model,
            None => Model::new(objective, &rows, &coefficients)?,
        };
        let goal = match &mut model {
            Model::Dual(dual) => dual.minimise(objective, &gradient, &coefficients)?,
            Model::Lasso { quadratic, .. } => {
                quadratic.minimise(&gradient, &coefficients, &penalty.l1, problem.context())?
            }
            Model::Smooth(factor) => izip!(&coefficients, factor.solve(gradient.clone()))
                .map(|(b, step)| b - step)
                .collect(),
        };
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
        let reach_beyond = |least: f64| {
            izip!(&direction, &rows.curvatures, &problem.weights)
                .filter(|row| *row.1 > least * row.2)
                .fold(0.0, |reach, row| row.0.abs().max(reach))
        };
        let reach = if linked { reach_beyond(0.0) } else { 0.0 };
        let noise = problem.basis.noise(&coefficients).arithmetic.powi(2) * rows.curvature;
        let stalled = gain <= 1e-12 * rows.spread + 1e4 * noise && gain >= 0.9 * last_gain;
        let settled = (gain <= tolerance.powi(2) * rows.spread + noise || stalled)
            && (reach < 1e-3 || reach_beyond(separation::FADED * rows.curvature) < 1e-3);
        let balanced = (settled || count >= MANY_STEPS)
            && rows.balance(objective, &coefficients, &fitted, &gradient, BALANCE * tolerance)?;
        if balanced {
            separation.check_faded(problem, &fitted, &rows.curvatures)?;
        }
        balanced_steps = if balanced { balanced_steps + 1 } else { 0 };
        let is_minimum = balanced && settled || balanced_steps == MANY_STEPS;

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
        // A step that promises next to nothing adds digits, unless it runs off the end of a flat stretch.
        let harmless = || line.at(1.0).1 + ridge(1.0) + chord <= gain.max(0.0) + 1e4 * noise;
        if is_minimum {
            return Ok((if harmless() { goal } else { coefficients }, true));
        }
        let length = if gain > 0.0 {
            search(-gain, longest.max(1.0), |t| line.at(t).1 + ridge(t) + chord)
        } else {
            f64::from(harmless())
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
        blocked |= !linked && (length < BLOCKED || count >= MANY_STEPS);
    }
    Ok((coefficients, false))
}

/// The objective's second-order model, in the form that minimising it takes.
enum Model {
    Smooth(Cholesky),
    Lasso { quadratic: lasso::Quadratic, _memory: Option<Claim> },
    Dual(elastic_net::Dual),
}

impl Model {
    fn new(objective: Objective<'_>, rows: &Pulls, coefficients: &[f64]) -> Result<Self> {
        let (design, penalty) = (&objective.problem.design, objective.penalty);
        let curvatures = &rows.curvatures;
        if penalty.has_l1() {
            let least = TRACE * if rows.curvature > 0.0 { rows.curvature } else { 1.0 };
            let curvatures = objective.problem.by_row(
                curvatures,
                &objective.problem.weights,
                |curvature, weight| curvature.max(least * weight),
            );
            if let Some(dual) = elastic_net::Dual::new(objective, &curvatures, coefficients)? {
                return Ok(Self::Dual(dual));
            }
            let _memory = design.context().claim(SQUARES * design.columns().pow(2))?;
            let quadratic = lasso::Quadratic::new(design.gram(&curvatures)?, &penalty.l2);
            return Ok(Self::Lasso { quadratic, _memory });
        }
        // Without a ridge the hessian may be singular, as where a hinge's rows are all clear of it.
        let factor = match penalty.has_l2() {
            true => design.factor(curvatures, &penalty.l2)?,
            false => Cholesky::damped(design.gram(curvatures)?),
        };
        factor.map(Self::Smooth).ok_or_else(too_wild)
    }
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

    /// Counts a row as curved if it is within `noise` of a curved stretch. Its pull may be so slight
    /// that it cannot be placed on the stretch, and it would block every step from outside.
    /// Flat rows get some curvature too, by `caution`, which shortens the steps that they block.
    fn include_edges(
        &mut self,
        objective: Objective<'_>,
        fitted: &[f64],
        noise: f64,
        caution: f64,
    ) {
        let problem = objective.problem;
        for side in [-1.0, 1.0] {
            let moved = problem
                .by_row(fitted, fitted, |f, _| f + side * (noise + 32.0 * f64::EPSILON * f.abs()));
            let there = problem.jets(objective.loss, &moved, &problem.target).curvatures;
            izip!(&mut *self.curvatures, &there).for_each(|(here, there)| *here = here.max(*there));
        }
        let least = caution * total(&self.curvatures);
        izip!(&mut *self.curvatures, &problem.weights)
            .for_each(|(here, weight)| *here = here.max(least * weight));
        self.curvature = total(&self.curvatures);
    }

    /// Whether the Karush-Kuhn-Tucker conditions hold: each entry of `gradient` is within the l1
    /// penalty's reach, but for `tolerance` of the sizes of its terms and for their rounding.
    fn balance(
        &self,
        objective: Objective<'_>,
        coefficients: &[f64],
        fitted: &[f64],
        gradient: &[f64],
        tolerance: f64,
    ) -> Result<bool> {
        let Objective { problem, penalty, .. } = objective;
        let noise = problem.basis.noise(coefficients).arithmetic;
        let mut doubts = problem.by_row(&self.curvatures, fitted, |curvature, fitted| {
            curvature * (noise + 32.0 * f64::EPSILON * fitted.abs())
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
