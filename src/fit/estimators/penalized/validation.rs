//! Choosing a penalty by cross-validation, as R's `cv.glmnet`.

use std::sync::Arc;

use itertools::{Itertools, izip};
use ndarray::Array2;

use super::loss::model_of;
use super::split::FoldSplitter;
use super::standardized::deviations;
use super::{Folds, Path};
use crate::error::{Error, Reason, Result};
use crate::fit::data::{Data, Rows};
use crate::fit::design::Problem;
use crate::fit::estimators::Footprint;
use crate::fit::estimators::cost::DesignSize;
use crate::fit::options::Options;
use crate::fit::solve::convex::Penalty;
use crate::fit::solve::iterative::Datafit;
use crate::fit::solve::{Iterations, Minimiser};
use crate::loss::pointwise::LossVariable;
use crate::numeric::Cost;

const DEFAULT_PENALTIES: usize = 100;
const MAX_PENALTIES: usize = 1_000;
/// The default penalties end at this fraction of the first, with more rows than features and with fewer.
const LAST_PENALTY_IF_TALL: f64 = 1e-4;
const LAST_PENALTY_IF_WIDE: f64 = 1e-2;
/// No ridge holds a coefficient at 0, so the first penalty is that of at least this much lasso.
const LEAST_L1_RATIO: f64 = 1e-3;
/// The first penalty is raised by this fraction, so that rounding frees no coefficient.
const CLEAR_OF_ROUNDING: f64 = 1e-8;
/// With no tolerance given: how near its minimum a smooth fit on the reported path comes, and how near
/// any other. A fold gives only a mean loss.
const REPORTED_GAP: f64 = 1e-6;
const FOLD_GAP: f64 = 1e-4;
/// A held-out loss that overflows counts as this. Its square is still finite.
const WORST_LOSS: f64 = 1e150;

/// The penalties to try, and how to choose among them.
#[derive(Clone, Debug)]
pub struct CrossValidation {
    /// The lasso's fraction of each penalty. The rest is the ridge's.
    pub l1_ratio: f64,
    /// Falling. If there are none, they are 100 from the least that holds every coefficient at 0.
    pub penalties: Arc<[f64]>,
    /// Which rows are held out together.
    pub folds: Folds,
    /// How to choose.
    pub rule: Rule,
}

impl Default for CrossValidation {
    /// A lasso on ten random folds.
    fn default() -> Self {
        Self {
            l1_ratio: 1.0,
            penalties: Arc::default(),
            folds: Folds::Random(None),
            rule: Rule::Minimum,
        }
    }
}

/// Which penalty is chosen. Each takes the largest that qualifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The one with the least held-out loss.
    Minimum,
    /// One whose held-out loss is within a standard error of the least.
    OneStandardError,
}

/// What one task finds at each penalty: a fold's held-out loss, or the coefficients for all rows.
type Findings = (Vec<f64>, Vec<Vec<f64>>, Iterations);

impl CrossValidation {
    pub(super) fn check(&self, data: &Data<'_>) -> Result<()> {
        if !(0.0..=1.0).contains(&self.l1_ratio) {
            return Err(Error::parameter("l1_ratio", self.l1_ratio, "from 0 to 1"));
        }
        if self.penalties.len() > MAX_PENALTIES {
            let problem =
                format!("has {} entries; the limit is {MAX_PENALTIES}", self.penalties.len());
            return Err(Error::new(Reason::LimitExceeded, "penalties", problem));
        }
        let mut above = f64::INFINITY;
        for (place, &penalty) in self.penalties.iter().enumerate() {
            if !(penalty > 0.0 && penalty < std::mem::replace(&mut above, penalty)) {
                return Err(Error::parameter(
                    "penalties",
                    penalty,
                    "finite, above 0 and below the one before",
                )
                .at([place]));
            }
        }
        if data.feature_count() == 0 {
            return Err(Error::new(
                Reason::InvalidParameter,
                "",
                "is set, but there are no features to penalise",
            ));
        }
        self.folds.check(data)
    }

    pub(in crate::fit) fn penalty_count(&self) -> usize {
        if self.penalties.is_empty() {
            DEFAULT_PENALTIES
        } else {
            self.penalties.len().min(MAX_PENALTIES)
        }
    }

    /// From the cost of `one` fit from scratch. A warm start saves most of that, unless the loss is `kinked`.
    pub(super) fn cost(&self, shape: DesignSize, one: Cost, kinked: bool) -> Cost {
        let (paths, penalties) = (self.folds.count() as f64 + 1.0, self.penalty_count() as f64);
        let each = if kinked { 0.5 } else { 0.04 };
        Cost {
            nanoseconds: one.nanoseconds * (1.0 + paths * penalties * each),
            bytes: one.bytes + 8.0 * penalties * (3.0 * shape.columns + 2.0 * paths),
            bytes_a_thread: one.bytes
                + 8.0 * Footprint::ONE_DESIGN * shape.rows * shape.columns / (paths - 1.0).max(2.0),
        }
    }

    /// The chosen penalty, working coefficients near its minimum if those are known, and the path.
    pub(super) fn run(
        &self,
        rows: &Rows<'_>,
        problem: &Problem,
        datafit: Datafit<'_>,
        tolerance: Option<f64>,
        options: &Options,
        iterations: &mut Iterations,
    ) -> Result<(Penalty, Option<Vec<f64>>, Path)> {
        let stratum = |target: f64| match datafit {
            Datafit::Pointwise(loss) if loss.variable() == LossVariable::Residual => 0,
            Datafit::Pointwise(_) | Datafit::Cox(_) => usize::from(target > 0.0),
            _ => target as usize,
        };
        let folds = (self.folds.assign(rows, stratum, options.seed))
            .map_err(|error| error.within("penalized.cross_validation"))?;
        let (roots, features) = (rows.precision_roots(), rows.data.feature_count());
        let spreads = deviations(problem, roots.as_deref())?;
        let penalties = self.penalties(problem, datafit, &spreads, features)?;
        let reported = Path::reported_planes(
            penalties.len(),
            datafit.outputs(),
            features,
            rows.data.sparse_features().is_some(),
        );

        let splitter = &FoldSplitter::new(problem, datafit, roots.as_deref(), &folds)?;
        // The fits to all rows are needed only for their coefficients.
        let all_rows = (reported > 0).then_some(None);
        let tasks = all_rows.into_iter().chain((0..folds.len()).map(Some)).collect_vec();
        let mut findings = problem.context().map(tasks, |fold| {
            let gap = match fold {
                None if tolerance.is_some() || datafit.is_smooth() => {
                    (tolerance.unwrap_or(REPORTED_GAP), tolerance.is_some())
                }
                _ => (tolerance.unwrap_or(FOLD_GAP), false),
            };
            self.follow((splitter, datafit), fold, &penalties, gap, iterations.sibling())
        })?;
        findings.iter().for_each(|(.., own)| iterations.absorb(own));
        let planes = all_rows.map_or(Vec::new(), |_| findings.remove(0).1);

        let over_folds = |term: &dyn Fn(&[f64]) -> f64| -> f64 {
            izip!(&findings, &splitter.shares)
                .map(|((losses, ..), share)| share * term(losses))
                .sum()
        };
        let means =
            (0..penalties.len()).map(|place| over_folds(&|losses| losses[place])).collect_vec();
        let errors = izip!(0.., &means)
            .map(|(place, mean)| {
                (over_folds(&|losses| (losses[place] - mean).powi(2)) / (folds.len() - 1) as f64)
                    .sqrt()
            })
            .collect_vec();
        let least = means.iter().position_min_by(|a, b| a.total_cmp(b)).unwrap_or_default();
        let slack = if self.rule == Rule::OneStandardError { errors[least] } else { 0.0 };
        let chosen = means.iter().position(|&mean| mean <= means[least] + slack).unwrap_or(least);

        let penalty = self.penalty(&spreads, penalties[chosen]);
        let mut path = Path {
            penalties,
            intercepts: vec![0.0; reported],
            coefficients: Array2::zeros((reported, features)),
            validation_loss: means,
            validation_error: errors,
            chosen,
        };
        for (place, plane) in planes.iter().enumerate() {
            path.set(place, &model_of(problem, datafit, plane)?);
        }
        Ok((penalty, planes.into_iter().nth(chosen), path.require_finite()?))
    }

    fn penalty(&self, deviations: &[f64], penalty: f64) -> Penalty {
        Penalty::standardized(deviations, penalty * self.l1_ratio, penalty * (1.0 - self.l1_ratio))
    }

    fn penalties(
        &self,
        problem: &Problem,
        datafit: Datafit<'_>,
        deviations: &[f64],
        features: usize,
    ) -> Result<Vec<f64>> {
        let lasso = &Penalty::standardized(deviations, 1.0, 0.0);
        // Even with given penalties, this refuses a target of one class before any fold does.
        let zeroing = Minimiser::new(problem, datafit, None).zeroing_multiple(lasso)?;
        if !self.penalties.is_empty() {
            return Ok(self.penalties.to_vec());
        }
        let first = Some(zeroing / self.l1_ratio.max(LEAST_L1_RATIO) * (1.0 + CLEAR_OF_ROUNDING));
        // Where nothing pulls on any coefficient, all penalties give the same fit.
        let first = first.filter(|first| (first * LAST_PENALTY_IF_TALL).is_normal()).unwrap_or(1.0);
        let is_wide = features as f64 > problem.count.max(problem.design.rows() as f64);
        let last = if is_wide { LAST_PENALTY_IF_WIDE } else { LAST_PENALTY_IF_TALL };
        let steps = (DEFAULT_PENALTIES - 1) as f64;
        Ok((0..DEFAULT_PENALTIES).map(|step| first * last.powf(step as f64 / steps)).collect())
    }

    /// Fits each of `penalties` in turn to the rows outside `fold`, on this thread alone.
    fn follow(
        &self,
        (splitter, datafit): (&FoldSplitter<'_>, Datafit<'_>),
        fold: Option<usize>,
        penalties: &[f64],
        gap: (f64, bool),
        mut iterations: Iterations,
    ) -> Result<Findings> {
        let split = splitter.split(fold)?;
        let (mut losses, mut planes) = (Vec::new(), Vec::new());
        let mut solver = Minimiser::for_path(&split.training, datafit);
        for &penalty in penalties {
            let penalty = &self.penalty(&split.deviations, penalty);
            let mut own = iterations.sibling();
            let plane =
                solver.follow(penalty, gap, &mut own).map_err(|error| match error.reason() {
                    Reason::NoMinimum => error
                        .adding("That is so of the rows that are left when one fold is held out"),
                    _ => error,
                })?;
            iterations.absorb(&own);
            match splitter.held_out_loss(&split, &plane)? {
                Some(loss) => losses.push(loss.min(WORST_LOSS)),
                None => planes.push(plane),
            }
        }
        Ok((losses, planes, iterations))
    }
}
