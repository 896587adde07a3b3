//! Any convex or written pointwise loss, with l1 and l2 penalties or a limit on the features used.

mod description;
mod folds;
mod standardized;
mod validation;

use std::fmt::Debug;
use std::sync::Arc;

pub use folds::Folds;
pub use validation::{CrossValidation, Path, Rule};

use super::cost::DesignSize;
use super::{Estimate, Footprint, Procedure};
use crate::error::{Error, Result, refuse_if};
use crate::fit::data::{Data, Rows};
use crate::fit::design::{Leverage, Problem, Standardization};
use crate::fit::inference::Dependence;
use crate::fit::limits::{MAX_COEFFICIENTS, MAX_FEATURES};
use crate::fit::options::Options;
use crate::fit::solve::convex::{Objective, Penalty, SubsetSearch, best_subset};
use crate::fit::solve::{Iterations, convex};
use crate::fit::warning::Concern;
use crate::loss::domain::Domain;
use crate::loss::pointwise::LossVariable;
use crate::loss::{PointwiseLoss, parameter};
use crate::numeric::{Context, Cost};
use description::{add_errors, describe};
use standardized::{deviations, pilot_scale, plain_units};

/// Minimises mean loss + `l1` |b| + `l2`/2 b². The intercept is free.
#[derive(Clone, Debug)]
pub struct PenalizedEstimator {
    /// A convex loss, a written one or a sum, with its parameters in the target's units.
    pub loss: PointwiseLoss,
    /// The lasso penalty.
    pub l1: f64,
    /// The ridge penalty.
    pub l2: f64,
    /// If set, the best subset of at most this many features is chosen.
    pub max_nonzero: Option<usize>,
    /// Whether the penalties are on the features scaled to variance 1, and not as they are.
    pub standardize: bool,
    /// If set, it chooses the penalties, on standardised features.
    pub cross_validation: Option<CrossValidation>,
    /// If set, it replaces `loss` by one of the same kind whose widths suit the residuals.
    pub scaled_loss: Option<Arc<dyn ScaledLoss>>,
}

/// A loss of the residual whose widths follow a scale.
pub trait ScaledLoss: Debug + Send + Sync {
    /// The loss for errors of this standard deviation.
    fn at(&self, scale: f64) -> Result<PointwiseLoss>;
}

/// A lasso's working set is expected to reach this many columns.
const TYPICAL_SUPPORT: f64 = 200.0;

impl Procedure for PenalizedEstimator {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        match self.has_errors() {
            true => Dependence::check(data, options)?,
            false => {
                options.refuse_inference(data, "a fit with a penalty, a subset or a kinked loss")?
            }
        }
        if self.loss.variable() != LossVariable::Residual {
            options.refuse_residual_scale()?;
        }
        self.check_settings(data).map_err(|error| error.within("penalized"))
    }

    fn variable(&self) -> LossVariable {
        self.loss.variable()
    }

    fn most_coefficients(&self) -> usize {
        if self.is_penalized() || self.max_nonzero.is_some() {
            MAX_FEATURES
        } else {
            MAX_COEFFICIENTS
        }
    }

    fn cost(&self, shape: DesignSize) -> Result<Cost> {
        /// Finding a width takes about this many fits of a lasso.
        const PILOT_FITS: f64 = 4.0;
        let has_l1 =
            self.l1 > 0.0 || self.cross_validation.as_ref().is_some_and(|own| own.l1_ratio > 0.0);
        /// A written loss with kinks is evaluated about so many times at each row.
        const EVALUATIONS: f64 = 1_000.0;
        let mut cost =
            self.cost_of_one(shape, has_l1).beside(self.loss.extra_cost(EVALUATIONS * shape.rows));
        if let Some(validation) = &self.cross_validation {
            cost = validation.cost(shape, cost, self.loss.kinks().is_some());
        }
        if self.scaled_loss.is_some() {
            cost.nanoseconds += PILOT_FITS * self.cost_of_one(shape, true).nanoseconds;
        }
        Ok(cost)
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
        let dependence = self.has_errors().then(|| Dependence::new(rows, options)).transpose()?;
        let roots = rows.precision_roots();
        let deviations =
            &(self.standardize || self.cross_validation.is_some() || self.scaled_loss.is_some())
                .then(|| deviations(problem, roots.as_deref()))
                .transpose()?
                .unwrap_or_default();
        let width_scale = (self.scaled_loss.as_deref())
            .map(|_| {
                pilot_scale(
                    rows,
                    problem,
                    deviations,
                    self.is_penalized() || subset.is_some(),
                    options,
                )
            })
            .transpose()?;
        let loss = &match self.scaled_loss.as_deref().zip(width_scale) {
            Some((scaled, scale)) => scaled.at(scale)?,
            None => self.loss.clone(),
        };

        let (penalty, start, mut path) = match &self.cross_validation {
            Some(validation) => {
                let (penalty, start, path) =
                    validation.run(rows, problem, loss, options, iterations)?;
                (penalty, Some(start), Some(path))
            }
            None if self.standardize => {
                (Penalty::standardized(deviations, self.l1, self.l2), None, None)
            }
            None => {
                (Penalty::standardized(&plain_units(rows, problem), self.l1, self.l2), None, None)
            }
        };
        let objective = Objective { problem, loss, penalty: &penalty };
        let mut own = iterations.sibling();
        let (minimum, search) = match subset {
            Some(size) => best_subset(objective, size, &mut own)?,
            None => (
                objective.minimise(start.unwrap_or_else(|| objective.origin()), &mut own)?,
                SubsetSearch::Exact,
            ),
        };
        iterations.absorb(&own);

        let coefficients = minimum.coefficients.clone();
        let mut estimate = describe(rows, objective, minimum, options)?;
        path.iter_mut().for_each(|path| path.set_chosen(&estimate.model));
        if loss.composition().is_some() && !objective.seems_convex(&coefficients)? {
            estimate.warnings.push(Concern::NotConvex.warning(
                "the loss is not convex. The fit is a stationary point, and another may have a lower objective",
            ));
        }
        if let Some(dependence) = &dependence {
            add_errors(&mut estimate, objective, &coefficients, dependence, options)?;
        }
        Ok(Estimate {
            subset_search: self.max_nonzero.and(Some(search)),
            path,
            width_scale,
            ..estimate
        })
    }
}

impl PenalizedEstimator {
    /// `loss` with no penalty.
    pub fn new(loss: impl Into<PointwiseLoss>) -> Self {
        Self {
            loss: loss.into(),
            l1: 0.0,
            l2: 0.0,
            max_nonzero: None,
            standardize: false,
            cross_validation: None,
            scaled_loss: None,
        }
    }

    fn is_penalized(&self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0 || self.cross_validation.is_some()
    }

    /// A penalty, or a choice of features, biases the coefficients by more than an error would show.
    fn has_errors(&self) -> bool {
        !self.is_penalized() && self.max_nonzero.is_none() && self.loss.kinks().is_none()
    }

    fn cost_of_one(&self, shape: DesignSize, has_l1: bool) -> Cost {
        let DesignSize { rows, columns } = shape;
        let without_squares = |vectors| Footprint { vectors, squares: 0.0, ..Footprint::CONVEX };
        if let Some(size) = self.max_nonzero {
            let size = (size as f64).min(columns - 1.0);
            let solve = DesignSize { rows, columns: size + 1.0 }.least_squares();
            let ways = convex::subsets(columns as usize - 1, size as usize);
            let search = (ways * (1e4 + 5.0 * solve)).min(convex::SEARCH_BUDGET);
            // Each subset that is being compared, and each level of the proof, keeps its slopes.
            let vectors = 12.0 + columns.min(convex::MOST_TRIED as f64) + size + 1.0;
            let nanoseconds = 2e5 + 60.0 * solve + size * rows * columns + search;
            return shape.cost(nanoseconds, without_squares(vectors));
        }
        let nanoseconds = if has_l1 {
            let support = DesignSize { rows, columns: columns.min(TYPICAL_SUPPORT) };
            2e5 + 60.0 * support.least_squares() + 20.0 * rows * columns
        } else {
            2e5 + 60.0 * shape.least_squares()
        };
        let footprint = if has_l1 && columns > convex::NARROW as f64 {
            without_squares(Footprint::CONVEX.vectors)
        } else if columns > rows {
            Footprint { designs: 4.5, squares: 8.0, ..Footprint::CONVEX }
        } else {
            Footprint::CONVEX
        };
        shape.cost(nanoseconds, footprint)
    }

    fn check_settings(&self, data: &Data<'_>) -> Result<()> {
        parameter::non_negative("l1", self.l1)?;
        parameter::non_negative("l2", self.l2)?;
        if let Some(validation) = &self.cross_validation {
            for (field, is_set) in [
                ("l1", self.l1 > 0.0),
                ("l2", self.l2 > 0.0),
                ("max_nonzero", self.max_nonzero.is_some()),
            ] {
                refuse_if(
                    is_set,
                    field,
                    "is set together with cross_validation, which chooses the penalty",
                )?;
            }
            validation.check(data).map_err(|error| error.within("cross_validation"))?;
        }
        let is_composed = self.loss.composition().is_some();
        let why = "is set, but the search for a subset needs a loss of the catalogue, which is known to be convex";
        refuse_if(is_composed && self.max_nonzero.is_some(), "max_nonzero", why)?;
        let why = match self.loss.variable().prediction() {
            Domain::Any if self.loss.is_convex() || is_composed => return Ok(()),
            Domain::Probability => {
                "a linear score is not a probability; leave from_probabilities unset"
            }
            Domain::NonNegative => "a linear score is not a rate; leave from_rates unset",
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
        rows.check_targets(&self.loss)?;
        let residual = self.loss.variable() == LossVariable::Residual;
        let unpenalized = !self.is_penalized();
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

#[cfg(test)]
mod tests {
    use itertools::izip;
    use ndarray::{Array1, Array2};
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;
    use crate::fit::solve::Iterate;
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
            let loss = Huber::new(0.3).unwrap();
            let estimator = PenalizedEstimator { l1, l2, ..PenalizedEstimator::new(loss) };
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
