//! M-estimates of curves that are not linear in their parameters.

mod description;
mod least_squares;
mod levenberg_marquardt;
mod leverage;
mod parameters;
mod profile;
mod regression;
mod variance;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;

use super::cost::DesignSize;
use super::{Estimate, Footprint, Procedure};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::expression::Scratch;
use crate::fit::curve::CurveFunction;
use crate::fit::data::{Data, Rows, Table};
use crate::fit::formula::Formula;
use crate::fit::inference::Dependence;
use crate::fit::model::Curve;
use crate::fit::options::Options;
use crate::fit::robust::Norm;
use crate::fit::solve::Iterations;
use crate::fit::warning::Concern;
use crate::numeric::{Context, Cost};
pub use parameters::Bounds;
use regression::Regression;

/// So many of a named curve's starts are tried, if the earlier ones do not converge.
const MOST_STARTS: usize = 3;
/// A fit with its profiles takes about this many evaluations of the curve.
const EVALUATIONS: f64 = 200.0;

/// An M-estimate of a curve under the MAD.
#[derive(Clone, Debug)]
pub struct CurveEstimator {
    /// Its right side is arithmetic in features and parameters, or a named curve such as `logistic4(x)`.
    /// Features with no names are called `x` if there is one, and otherwise `x0`, `x1` and so on.
    pub formula: Arc<Formula>,
    /// By name, where each parameter starts. A named curve needs none.
    pub start: BTreeMap<String, f64>,
    /// By name, the least value of any parameter.
    pub lower: BTreeMap<String, f64>,
    /// By name, the greatest value of any parameter.
    pub upper: BTreeMap<String, f64>,
    /// The loss, with constants in units of the scale. `None` is least squares.
    pub norm: Option<Norm>,
}

impl CurveEstimator {
    /// The most parameters that a curve may have.
    pub const MAX_PARAMETERS: usize = 100;

    /// Huber's loss, with no starts and no bounds.
    pub fn new(formula: impl Into<Arc<Formula>>) -> Self {
        let [start, lower, upper] = Default::default();
        Self { formula: formula.into(), start, lower, upper, norm: Some(Norm::default()) }
    }

    pub(in crate::fit) fn parameter_count(&self) -> usize {
        self.formula
            .right()
            .as_named_curve()
            .map_or(self.start.len(), |(shape, _)| shape.parameters().len())
    }

    /// The formula whose features are just the columns of `table` that the curve uses.
    pub(in crate::fit) fn linear_formula(&self, table: &Table<'_>) -> Result<Formula> {
        self.parameter_names(&|name| table.has(name))?;
        let columns =
            self.formula.right().columns().into_iter().filter(|name| table.has(name)).collect_vec();
        columns.iter().try_for_each(|name| table.numbers(name).map(drop))?;
        Ok(self.formula.on_columns(&columns))
    }
}

impl Procedure for CurveEstimator {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        refuse_if(!data.intercept, "no_intercept", "has no meaning for a curve")?;
        refuse_if(
            data.per_row.offset.is_some(),
            "offset",
            "is for linear models; add it to the curve's formula",
        )?;
        let problem =
            "has a function on its left side, which needs a table; apply it to the target instead";
        refuse_if(
            data.feature_names.is_none() && self.formula.response().as_name().is_none(),
            "formula",
            problem,
        )?;
        Dependence::check(data, options)
    }

    fn cost(&self, shape: DesignSize) -> Result<Cost> {
        let steps = self.formula.workload.parts as f64;
        let own = DesignSize { columns: self.parameter_count() as f64 + 1.0, ..shape };
        let nanoseconds =
            1e5 + EVALUATIONS * (2.0 * own.least_squares() + shape.rows * (30.0 + 5.0 * steps));
        let vectors = 36.0 + shape.columns + Footprint::ONE_DESIGN;
        let cost = own.cost(nanoseconds, Footprint { designs: 9.0, vectors, squares: 16.0 });
        Ok(cost.plus_bytes(Scratch::BYTES_A_STEP * steps))
    }

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        let features = feature_names(rows.data);
        let known: HashSet<&str> = features.iter().map(String::as_str).collect();
        let names = self.parameter_names(&|name| known.contains(name))?;
        rows.require_enough_for(names.len())?;
        let function = CurveFunction::new(self.formula.right(), &features, &names)?;
        let mut regression = Regression::new(rows, &function, self.norm, context)?;
        let (starts, bounds) = self.starts_and_bounds(&names, &regression, rows)?;
        regression.bounds = bounds;

        let curve =
            Curve { expression: self.formula.right().clone(), parameters: names, noise: None };
        let attempt = |regression: &Regression<'_>, start: &[f64]| {
            let mut own = iterations.sibling();
            description::fit(regression, rows, &curve, start.to_vec(), options, &mut own)
                .map(|estimate| (estimate, own))
        };
        let mut outcome = attempt(&regression, &starts[0]);
        for start in starts.iter().take(MOST_STARTS).skip(1) {
            if outcome.as_ref().is_err_and(is_bad_luck) {
                outcome = attempt(&regression, start).or(outcome);
            }
        }
        // From a poor start, solving for the linear parameters can leap into a valley that has no end.
        let is_doubtful =
            outcome.as_ref().map_or_else(is_bad_luck, |(estimate, _)| is_undetermined(estimate));
        if is_doubtful
            && function.shape().is_none()
            && !std::mem::take(&mut regression.linear).is_empty()
        {
            let scale = |estimate: &Estimate| estimate.assessment.as_ref().map(|known| known.scale);
            outcome = match (outcome, attempt(&regression, &starts[0])) {
                (Ok(first), Ok(second)) if scale(&second.0) < scale(&first.0) => Ok(second),
                (first, second) => first.or_else(|error| second.map_err(|_| error)),
            };
        }
        let (mut estimate, own) = outcome?;
        iterations.absorb(&own);
        estimate.model.feature_names = features;
        Ok(estimate)
    }
}

/// Whether another start may do better.
fn is_bad_luck(error: &Error) -> bool {
    matches!(error.reason(), Reason::NotConverged | Reason::Overflow)
}

fn is_undetermined(estimate: &Estimate) -> bool {
    estimate.warnings.iter().any(|warning| warning.reason == Concern::Undetermined)
}

fn feature_names(data: &Data<'_>) -> Vec<String> {
    match (&data.feature_names, data.feature_count()) {
        (Some(names), _) => names.to_vec(),
        (None, 1) => vec!["x".to_owned()],
        (None, count) => (0..count).map(|place| format!("x{place}")).collect(),
    }
}
