//! Any convex pointwise loss, with l1 and l2 penalties or a limit on the features used.

use itertools::izip;

use super::cost::Shape;
use super::{Estimate, Footprint, Method};
use crate::error::{Error, Reason, Result};
use crate::fit::data::{Data, Rows};
use crate::fit::design::{Leverage, Problem, Standardization};
use crate::fit::inference::{Assessment, Yardstick, with_trimmed_mad};
use crate::fit::limits::{MAX_COEFFICIENTS, MAX_FEATURES};
use crate::fit::model::Model;
use crate::fit::options::{Options, refuse_if};
use crate::fit::robust::irls_weights;
use crate::fit::solve::convex::{Objective, Penalty, SubsetSearch, best_subset};
use crate::fit::solve::ties::Floored;
use crate::fit::solve::{Iterate, Iterations, convex, ties};
use crate::fit::warning::Warning;
use crate::loss::domain::{Domain, Labels};
use crate::loss::pointwise::Variable;
use crate::loss::{PointwiseLoss, parameter};
use crate::numeric::{Buffer, Context, Cost};

/// Minimises mean loss + `l1` |b| + `l2`/2 b² on the features as they are. The intercept is free.
#[derive(Clone, Debug)]
pub struct PenalizedEstimator {
    /// A convex loss, with its parameters in the target's units.
    pub loss: PointwiseLoss,
    /// The lasso penalty.
    pub l1: f64,
    /// The ridge penalty.
    pub l2: f64,
    /// If set, the best subset of at most this many features is chosen.
    pub max_nonzero: Option<usize>,
}

/// A lasso's working set is expected to reach this many columns.
const TYPICAL_SUPPORT: f64 = 200.0;

impl Method for PenalizedEstimator {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        options.refuse_inference(data)?;
        if self.loss.variable() != Variable::Residual {
            let problem = "is set, but a loss of counts or classes has no residual scale";
            refuse_if(options.outlier_threshold.is_some(), "outlier_threshold", problem)?;
            refuse_if(options.min_scale.is_some(), "min_scale", problem)?;
        }
        self.check_settings().map_err(|error| error.within("penalized"))
    }

    fn variable(&self) -> Variable {
        self.loss.variable()
    }

    fn most_coefficients(&self) -> usize {
        let penalized = self.l1 > 0.0 || self.l2 > 0.0 || self.max_nonzero.is_some();
        if penalized { MAX_FEATURES } else { MAX_COEFFICIENTS }
    }

    fn cost(&self, shape: Shape) -> Result<Cost> {
        let Shape { rows, columns } = shape;
        let without_squares = |vectors| Footprint { vectors, squares: 0.0, ..Footprint::CONVEX };
        if let Some(size) = self.max_nonzero {
            let size = (size as f64).min(columns - 1.0);
            let solve = Shape { rows, columns: size + 1.0 }.least_squares();
            let ways = convex::subsets(columns as usize - 1, size as usize);
            let search = (ways * (1e4 + 5.0 * solve)).min(convex::SEARCH_BUDGET);
            // Each subset that is being compared, and each level of the proof, keeps its slopes.
            let vectors = 12.0 + columns.min(convex::MOST_TRIED as f64) + size + 1.0;
            let nanoseconds = 2e5 + 60.0 * solve + size * rows * columns + search;
            return Ok(shape.cost(nanoseconds, without_squares(vectors)));
        }
        let nanoseconds = if self.l1 > 0.0 {
            let support = Shape { rows, columns: columns.min(TYPICAL_SUPPORT) };
            2e5 + 60.0 * support.least_squares() + 20.0 * rows * columns
        } else {
            2e5 + 60.0 * shape.least_squares()
        };
        let footprint = if self.l1 > 0.0 && columns > convex::NARROW as f64 {
            without_squares(Footprint::CONVEX.vectors)
        } else if columns > rows {
            Footprint { designs: 4.5, squares: 8.0, ..Footprint::CONVEX }
        } else {
            Footprint::CONVEX
        };
        Ok(shape.cost(nanoseconds, footprint))
    }

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        let subset = self.max_nonzero.filter(|&size| size < rows.data.feature_count());
        let problem = &self.prepare(rows, subset, context)?;
        let penalty = &Penalty::new(&problem.standardization, self.l1, self.l2);
        let objective = Objective { problem, loss: &self.loss, penalty };
        let (minimum, search) = match subset {
            Some(size) => best_subset(objective, size, iterations)?,
            None => (objective.minimise(objective.origin(), iterations)?, SubsetSearch::Exact),
        };
        let subset_search = self.max_nonzero.and(Some(search));
        Ok(Estimate { subset_search, ..describe(rows, objective, minimum, options)? })
    }
}

impl PenalizedEstimator {
    fn check_settings(&self) -> Result<()> {
        parameter::non_negative("l1", self.l1)?;
        parameter::non_negative("l2", self.l2)?;
        let why = match self.loss.variable().prediction() {
            Domain::Any if self.loss.is_convex() => return Ok(()),
            Domain::Probability => {
                "a linear score is not a probability; leave from_probabilities unset"
            }
            _ => "penalized takes convex losses; for a redescending one, use mm or m",
        };
        Err(Error::unsuitable(why).within(self.loss.name()).within("loss"))
    }

    /// The table in working coordinates. One that has a penalty can be solved under any other.
    fn prepare(
        &self,
        rows: &Rows<'_>,
        subset: Option<usize>,
        context: &Context,
    ) -> Result<Problem> {
        check_targets(&self.loss, rows)?;
        let residual = self.loss.variable() == Variable::Residual;
        let unpenalized = self.l1 == 0.0 && self.l2 == 0.0;
        if unpenalized {
            let features = subset.unwrap_or(rows.data.feature_count());
            rows.require_enough_for(features + usize::from(rows.data.intercept))?;
        }
        let standardization = Standardization::measure(rows).with_target_unscaled(residual);
        let problem =
            Problem::new(rows, standardization, rows.precision_roots().as_deref(), context)?;
        if !unpenalized || subset.is_some() {
            return Ok(problem);
        }
        problem.conditioned(rows, if residual { Leverage::Followed } else { Leverage::Resisted })
    }
}

fn describe(
    rows: &Rows<'_>,
    objective: Objective<'_>,
    minimum: Iterate,
    options: &Options,
) -> Result<Estimate> {
    let Objective { problem, loss, .. } = objective;
    let plane = Model::linear(problem.standardization.original(&minimum.coefficients));
    let bare = Estimate::new(
        Model { link: loss.link(), ..plane },
        objective.value(&minimum.coefficients)?,
    );
    if loss.variable() != Variable::Residual {
        return Ok(bare);
    }
    let robust_weights = robust_weights(objective, &minimum.residuals);
    let (assessment, ties) = assess(rows, objective, minimum.coefficients, options)?;
    Ok(Estimate {
        assessment: Some(assessment),
        robust_weights,
        warnings: ties.into_iter().collect(),
        ..bare
    })
}

/// The IRLS weights over the largest of them. A loss with a kink has no largest, and so has none.
fn robust_weights(objective: Objective<'_>, residuals: &[f64]) -> Option<Buffer<f64>> {
    let Objective { problem, loss, .. } = objective;
    if loss.kinks().is_some() {
        return None;
    }
    let jets = problem.jets(loss, residuals, &vec![0.0; residuals.len()]);
    let mut weights = irls_weights(residuals, &jets);
    izip!(&mut weights, &problem.weights)
        .for_each(|(weight, own)| *weight /= own.max(f64::MIN_POSITIVE));
    let heaviest = weights.iter().copied().fold(0.0, f64::max);
    weights.iter_mut().for_each(|weight| *weight = (*weight / heaviest).min(1.0) + 0.0);
    Some(weights.into())
}

/// The scale of the residuals and, unless the fit is free to pass through every row, the outliers.
/// Ties come with a warning.
fn assess(
    rows: &Rows<'_>,
    objective: Objective<'_>,
    coefficients: Vec<f64>,
    options: &Options,
) -> Result<(Assessment, Option<Warning>)> {
    let (problem, count) = (objective.problem, rows.observations());
    let used = objective.degrees_of_freedom(&coefficients)?;
    let saturated = count - used < 1.0;
    let trimmed = if saturated { 0.0 } else { used / count };
    let solution =
        with_trimmed_mad(problem, coefficients, trimmed, !objective.loss.is_symmetric())?;
    if saturated && options.min_scale.is_none_or(|floor| floor == 0.0) {
        let scale = solution.scale * problem.residual_unit;
        return Ok((Assessment { scale, exact_fit: false, outliers: None }, None));
    }
    let Floored { solution, warning, .. } =
        ties::with_floor(rows, problem, options, used, |floor| Ok(solution.floored(floor)))?;
    let threshold = Yardstick::Unbiased.threshold(options, count, used.min(count));
    Ok((Assessment::new(problem, &solution, solution.scale, threshold), warning))
}

/// Refuses targets that `loss` does not take, and a precision that it has no use for.
fn check_targets(loss: &PointwiseLoss, rows: &Rows<'_>) -> Result<()> {
    let (data, domain) = (rows.data, loss.variable().target());
    if loss.variable() == Variable::Residual {
        return Ok(());
    }
    if data.precision.is_some() {
        let problem = format!(
            "scales residuals, and {} is not a function of the residual; use weight",
            loss.name()
        );
        return Err(Error::new(Reason::InvalidParameter, "precision", problem));
    }
    rows.kept.iter().try_for_each(|&row| domain.check(loss.name(), "target", &data.target, row))?;
    if domain.is_label() {
        Labels::check(loss.name(), &data.target, rows.kept.iter().copied())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array2};
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;
    use crate::loss::Huber;

    /// The three shapes are solved directly, by a working set and in the space of the rows.
    #[test]
    fn a_warm_start_reaches_the_same_minimum_in_fewer_iterations() {
        let (mut rng, context) = (Xoshiro256PlusPlus::seed_from_u64(1), Context::default());
        for (shape, l1, l2) in
            [((300, 8), 0.01, 0.0), ((300, 200), 0.01, 0.0), ((40, 200), 0.0, 0.01)]
        {
            let features = Array2::from_shape_fn(shape, |_| rng.random::<f64>());
            let noise = Array1::from_shape_fn(shape.0, |_| rng.random::<f64>().recip());
            let target = 5.0 * &features.column(0) + noise;
            let data = Data::new(features.view(), target.view());
            let loss = Huber::new(0.3).unwrap().into();
            let estimator = PenalizedEstimator { loss, l1, l2, max_nonzero: None };
            let layout = crate::fit::data::Layout::default();
            let rows = Rows::select(&data, &layout, &context).unwrap();
            let problem = &estimator.prepare(&rows, None, &context).unwrap();
            let solve = |factor: f64, start: Option<&Iterate>| {
                let penalty = &Penalty::new(&problem.standardization, factor * l1, factor * l2);
                let objective = Objective { problem, loss: &estimator.loss, penalty };
                let start = start.map_or(objective.origin(), |start| start.coefficients.clone());
                let mut iterations = Iterations::new(None, &context).unwrap();
                (objective.minimise(start, &mut iterations).unwrap(), iterations.taken())
            };
            let (cold, slow) = solve(1.0, None);
            let (warm, quick) = solve(1.0, Some(&solve(1.02, None).0));
            assert!(izip!(warm.coefficients, cold.coefficients).all(|(a, b)| (a - b).abs() < 1e-7));
            assert!(quick < slow, "{shape:?}: {quick} iterations against {slow}");
        }
    }
}
