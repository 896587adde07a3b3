//! A convex or written loss, with l1 and l2 penalties or a limit on the features used.

mod cost;
mod description;
mod folds;
mod grouped;
mod hazards;
mod loss;
mod path;
mod split;
mod standardized;
mod validation;

use std::fmt::Debug;
use std::sync::Arc;

pub use folds::Folds;
pub use loss::LinearLoss;
pub use path::Path;
pub use validation::{CrossValidation, Rule};

use super::cost::DesignSize;
use super::grouped::GroupedProcedure;
use super::{Estimate, Procedure, TargetKind};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::data::{Data, Rows};
use crate::fit::design::{Leverage, Problem, Standardization};
use crate::fit::inference::Dependence;
use crate::fit::limits::{MAX_COEFFICIENTS, MAX_FEATURES};
use crate::fit::options::{Inference, Options};
use crate::fit::solve::convex::{Objective, Penalty, SubsetSearch, best_subset};
use crate::fit::solve::iterative::{Datafit, Goal, IterativeSolver};
use crate::fit::solve::{Iterations, Minimiser, Minimum};
use crate::fit::warning::Concern;
use crate::loss::pointwise::LossVariable;
use crate::loss::{PointwiseLoss, parameter};
use crate::numeric::{Context, Cost};
use description::{add_errors, add_residuals};
use loss::model_of;
use standardized::{deviations, pilot_scale, plain_units};

/// With no penalty, Newton's method is taken to this gap, and then to the last digit unless it runs away.
const UNPENALIZED_GAP: f64 = 1e-8;
const NOT_CONVEX: &str =
    "the loss is not convex. The fit is a stationary point, and another may have a lower objective";

/// Minimises mean loss + `l1` |b| + `l2`/2 b². The intercept is free.
#[derive(Clone, Debug)]
pub struct PenalizedEstimator {
    /// The loss.
    pub loss: LinearLoss,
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
    /// The duality gap, over the objective, at which the solver may stop. Unset, it is at most 1e-6, or
    /// 1e-4 for a loss with kinks, and far less where that comes cheaply.
    pub tolerance: Option<f64>,
}

/// A loss of the residual whose widths follow a scale.
pub trait ScaledLoss: Debug + Send + Sync {
    /// The loss for errors of this standard deviation.
    fn at(&self, scale: f64) -> Result<PointwiseLoss>;
}

impl Procedure for PenalizedEstimator {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        match self.has_errors() {
            true => Dependence::check(data, options)?,
            false => options.refuse_inference(
                data,
                "a fit with a penalty, a subset, classes or a kinked loss",
            )?,
        }
        let is_serial = options.inference == Inference::Autocorrelated;
        let why = "is autocorrelated, but the rows of cox are not a series; use cluster";
        refuse_if(is_serial && self.target_kind() == TargetKind::Survival, "inference", why)?;
        let is_two_way =
            data.per_row.cluster.as_ref().is_some_and(|ids| ids.len() > ids.shape()[0]);
        let why = "has two columns, but cox takes clusters of one kind";
        refuse_if(is_two_way && self.target_kind() == TargetKind::Survival, "cluster", why)?;
        if self.loss.variable() != LossVariable::Residual {
            options.refuse_residual_scale()?;
        }
        self.loss.check_inputs(data)?;
        self.check_settings(data).map_err(|error| error.within("penalized"))
    }

    fn variable(&self) -> LossVariable {
        self.loss.variable()
    }

    fn target_kind(&self) -> TargetKind {
        self.loss.target_kind()
    }

    fn takes_sparse(&self) -> bool {
        self.is_penalized() && self.max_nonzero.is_none()
    }

    fn most_coefficients(&self) -> usize {
        if self.is_penalized() || self.max_nonzero.is_some() {
            MAX_FEATURES
        } else {
            MAX_COEFFICIENTS
        }
    }

    fn grouped(&self) -> Option<&dyn GroupedProcedure> {
        Some(self)
    }

    fn cost(&self, shape: DesignSize) -> Result<Cost> {
        Ok(self.dense_cost(shape))
    }

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        let subset = self.max_nonzero.filter(|&size| size < rows.data.feature_count());
        let datafit = self.loss.datafit(rows)?;
        let problem = &self.prepare(rows, subset, context)?;
        let dependence = self.has_errors().then(|| Dependence::new(rows, options)).transpose()?;
        let roots = rows.precision_roots();
        let deviations =
            &(self.standardize || self.cross_validation.is_some() || self.scaled_loss.is_some())
                .then(|| deviations(problem, roots.as_deref()))
                .transpose()?
                .unwrap_or_default();
        let is_restricted = self.is_penalized() || subset.is_some();
        let width_scale = (self.scaled_loss.as_deref())
            .map(|_| pilot_scale(rows, problem, deviations, is_restricted, options))
            .transpose()?;
        let scaled = self
            .scaled_loss
            .as_deref()
            .zip(width_scale)
            .map(|(loss, scale)| loss.at(scale))
            .transpose()?;
        let datafit = scaled.as_ref().map_or(datafit, Datafit::Pointwise);

        let (penalty, start, mut path) = match &self.cross_validation {
            Some(validation) => {
                let (penalty, start, path) =
                    validation.run(rows, problem, datafit, self.tolerance, options, iterations)?;
                (penalty, start, Some(path))
            }
            None if self.standardize => {
                (Penalty::standardized(deviations, self.l1, self.l2), None, None)
            }
            None => {
                (Penalty::standardized(&plain_units(rows, problem), self.l1, self.l2), None, None)
            }
        };
        let (penalty, mut own, mut search) = (&penalty, iterations.sibling(), SubsetSearch::Exact);
        let Minimum { coefficients, gap } = match (datafit, subset) {
            (Datafit::Pointwise(loss), Some(size)) => {
                let found;
                (found, search) =
                    best_subset(Objective { problem, loss, penalty }, size, &mut own)?;
                Minimum { coefficients: found.coefficients, gap: None }
            }
            (Datafit::Softmax(..) | Datafit::Cox(_), _) if !self.is_penalized() => {
                most_likely(problem, datafit, penalty, &mut own)?
            }
            _ => Minimiser::new(problem, datafit, start).minimise(
                penalty,
                self.tolerance,
                &mut own,
            )?,
        };
        iterations.absorb(&own);

        let value = datafit.value(problem, &coefficients)? + penalty.value(&coefficients);
        let mut estimate = Estimate::new(model_of(problem, datafit, &coefficients)?, value);
        path.iter_mut().for_each(|path| path.set_chosen(&estimate.model));
        match datafit {
            Datafit::Pointwise(loss) => {
                let objective = Objective { problem, loss, penalty };
                add_residuals(&mut estimate, rows, objective, &coefficients, options)?;
                if loss.composition().is_some() && !objective.seems_convex(&coefficients)? {
                    estimate.warnings.push(Concern::NotConvex.warning(NOT_CONVEX));
                }
                if let Some(dependence) = &dependence {
                    add_errors(&mut estimate, objective, &coefficients, dependence, options)?;
                }
            }
            Datafit::Cox(loss) => {
                hazards::describe(&mut estimate, problem, loss, &coefficients, dependence.as_ref())?
            }
            _ => {}
        }
        Ok(Estimate {
            subset_search: self.max_nonzero.and(Some(search)),
            path,
            width_scale,
            duality_gap: gap,
            ..estimate
        })
    }
}

/// The minimum of a likelihood of classes or of times, under a `penalty` of 0.
fn most_likely(
    problem: &Problem,
    datafit: Datafit<'_>,
    penalty: &Penalty,
    iterations: &mut Iterations,
) -> Result<Minimum> {
    let mut solver = IterativeSolver::new(problem, datafit, datafit.origin(problem))?;
    solver.minimise(penalty, Goal::within(UNPENALIZED_GAP), &|_| f64::INFINITY, iterations)?;
    if !iterations.converged() || solver.settle(penalty)? {
        return Ok(Minimum { coefficients: solver.coefficients, gap: None });
    }
    let cause = match datafit {
        Datafit::Cox(_) => {
            "has its events in an order that some features predict without fail, as when a group has none"
        }
        _ => "is separable: a plane in the features sets some of its classes apart",
    };
    let problem = format!(
        "{cause}, so the loss has no minimum and the coefficients would grow without bound. Add an l2 or l1 penalty"
    );
    Err(Error::new(Reason::NoMinimum, "target", problem))
}

impl PenalizedEstimator {
    /// `loss` with no penalty.
    pub fn new(loss: impl Into<LinearLoss>) -> Self {
        Self {
            loss: loss.into(),
            l1: 0.0,
            l2: 0.0,
            max_nonzero: None,
            standardize: false,
            cross_validation: None,
            scaled_loss: None,
            tolerance: None,
        }
    }

    fn is_penalized(&self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0 || self.cross_validation.is_some()
    }

    /// A penalty, or a choice of features, biases the coefficients by more than an error would show.
    pub(super) fn has_errors(&self) -> bool {
        let is_regular = !self.loss.has_kinks() && self.target_kind() != TargetKind::Classes;
        is_regular && !self.is_penalized() && self.max_nonzero.is_none()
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
        if let Some(tolerance) = self.tolerance {
            parameter::between("tolerance", tolerance, 0.0, 1.0)?;
            let why = "is set, but a fit with no penalty, or with max_nonzero, is solved exactly";
            refuse_if(!self.takes_sparse(), "tolerance", why)?;
        }
        let is_known = self.loss.as_pointwise().is_some_and(|loss| loss.composition().is_none());
        let why = "is set, but the search for a subset needs a pointwise loss of the catalogue, which is known to be convex";
        refuse_if(!is_known && self.max_nonzero.is_some(), "max_nonzero", why)?;
        self.loss.check(self.is_penalized())
    }

    /// The table in working coordinates. One that has a penalty can be solved under any other.
    fn prepare(
        &self,
        rows: &Rows<'_>,
        subset: Option<usize>,
        context: &Context,
    ) -> Result<Problem> {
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
                let objective = Objective { problem, loss: &loss.into(), penalty };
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
