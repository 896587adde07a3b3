//! The posterior of a generalised linear model. docs/bayes.md has the definitions.

mod chains;
mod density;
mod description;
mod doubts;
mod family;
mod likelihood;
mod mode;
mod random_term;
mod units;

use std::ops::RangeInclusive;

pub use description::{ChainReport, Sampled};
pub use family::BayesFamily;

use super::cost::DesignSize;
use super::{Estimate, Footprint, Procedure};
use crate::error::{Error, Number, Reason, Result, refuse_if};
use crate::fit::data::{Data, Layout, Rows};
use crate::fit::limits::MAX_GROUPS;
use crate::fit::model::Posterior;
use crate::fit::options::{Inference, Options};
use crate::fit::solve::Iterations;
use crate::loss::parameter;
use crate::loss::pointwise::LossVariable;
use crate::numeric::{Context, Cost};
use density::LogPosterior;
use mode::Mode;

const CHAINS: RangeInclusive<usize> = 1..=64;
/// Fewer draws leave the halves of a chain no autocorrelation to measure.
const DRAWS: RangeInclusive<usize> = 10..=1_000_000;
/// Fewer leave the size of a step untuned.
const WARMUP: RangeInclusive<usize> = 20..=1_000_000;
/// Beyond these, a prior's precision is lost in rounding beside that of the data, or the reverse.
const PRIOR_SCALES: RangeInclusive<f64> = 1e-6..=1e6;
/// Each step of the sampler takes time in the square of their number.
const MAX_FEATURES: usize = 1000;
/// The most levels of all random terms together, with which a stored model still has about 100 draws.
const MAX_LEVELS: usize = 10_000;
/// The most numbers in all draws: 512 MiB of them.
const MAX_DRAWN: usize = 1 << 26;
/// A draw has at most so many parameters that are neither slopes nor effects.
const OTHER_PARAMETERS: usize = 3 + MAX_GROUPS;
/// The vectors with an entry for each draw that are held beside the draws, while those are judged.
const JUDGING_VECTORS: f64 = 16.0;
/// Ranking a draw of one parameter, and finding its autocorrelation, take about this long.
const NANOSECONDS_TO_JUDGE: f64 = 100.0;

/// The posterior of a generalised linear model, sampled by NUTS.
#[derive(Clone, Copy, Debug)]
pub struct BayesEstimator {
    /// The target's distribution.
    pub family: BayesFamily,
    /// How many chains are run.
    pub chains: usize,
    /// How many draws each keeps.
    pub draws: usize,
    /// How many each first spends on tuning.
    pub warmup: usize,
    /// The prior's standard deviation of each slope, with the features scaled to variance 1.
    pub prior_scale: f64,
    /// The acceptance rate that steps are tuned to. A higher one is slower, and has fewer divergences.
    pub target_acceptance: f64,
}

impl BayesEstimator {
    /// With the usual settings.
    pub fn new(family: BayesFamily) -> Self {
        Self {
            family,
            chains: 4,
            draws: 1000,
            warmup: 300,
            prior_scale: 2.5,
            target_acceptance: 0.9,
        }
    }

    fn all_draws(&self) -> usize {
        self.chains.saturating_mul(self.draws)
    }

    /// The memory of the draws in a reply. Those of a fit that will be refused take none.
    pub(super) fn reply_bytes(&self, features: usize, levels: usize, diagnostics: bool) -> f64 {
        if self.check_size(features, levels).is_err() {
            return 0.0;
        }
        let (all, width) = (self.all_draws(), features + levels + OTHER_PARAMETERS);
        let kept = Posterior::kept_draws(all, features + levels + 1);
        8.0 * (width * (kept + if diagnostics { all } else { 0 }) + all) as f64
    }

    fn check_settings(&self) -> Result<()> {
        let counts = [
            ("bayes.chains", self.chains, CHAINS),
            ("bayes.draws", self.draws, DRAWS),
            ("bayes.warmup", self.warmup, WARMUP),
        ];
        let counts = counts.map(|(field, count, range)| {
            (field, count as f64, *range.start() as f64..=*range.end() as f64)
        });
        for (field, value, range) in
            counts.into_iter().chain([("bayes.prior_scale", self.prior_scale, PRIOR_SCALES)])
        {
            if !range.contains(&value) {
                let allowed =
                    format!("from {} to {}", Number(*range.start()), Number(*range.end()));
                return Err(Error::parameter(field, value, &allowed));
            }
        }
        parameter::between("bayes.target_acceptance", self.target_acceptance, 0.0, 1.0).map(drop)
    }

    fn check_size(&self, features: usize, levels: usize) -> Result<()> {
        let refuse =
            |field, problem: String| Err(Error::new(Reason::LimitExceeded, field, problem));
        if features > MAX_FEATURES {
            return refuse(
                "features",
                format!("has {features} columns; the limit for bayes is {MAX_FEATURES}"),
            );
        }
        if levels > MAX_LEVELS {
            return refuse(
                "formula",
                format!(
                    "has random terms of {levels} levels in all; the limit for bayes is {MAX_LEVELS}"
                ),
            );
        }
        let (width, all) = (features + levels + 1, self.all_draws());
        if all > MAX_DRAWN / width {
            return refuse(
                "bayes.draws",
                format!(
                    "comes to {all} in all chains; the limit for {width} parameters is {}",
                    MAX_DRAWN / width
                ),
            );
        }
        Ok(())
    }

    /// What sampling takes, for so many `parameters` and so many nanoseconds of the density in each step.
    fn sampling_cost(&self, parameters: f64, step: f64) -> Cost {
        let (all, tuning) = (self.all_draws() as f64, (self.chains * self.warmup) as f64);
        Cost {
            nanoseconds: (all + tuning) * chains::USUAL_STEPS as f64 * step
                + NANOSECONDS_TO_JUDGE * all * parameters,
            bytes: 8.0 * parameters * (all + self.chains as f64 * chains::VECTORS),
            bytes_a_thread: 0.0,
        }
    }
}

impl Procedure for BayesEstimator {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        self.check_settings()?;
        self.check_size(data.feature_count(), 0)?;
        let unused = [
            (
                "max_iterations",
                options.max_iterations.is_some(),
                "takes a fixed number of draws; set bayes.draws",
            ),
            (
                "cluster",
                data.per_row.cluster.is_some(),
                "takes its intervals from the posterior; use a random term, as in y ~ x + (1 | site)",
            ),
            (
                "inference",
                options.inference != Inference::Default,
                "takes its intervals from the posterior",
            ),
            (
                "outlier_threshold",
                options.outlier_threshold.is_some(),
                "does not look for outliers",
            ),
            ("min_scale", options.min_scale.is_some(), "has a prior on the scale, and no floor"),
            (
                "precision",
                data.per_row.precision.is_some() && !self.family.takes_precision(),
                "takes it only for the gaussian, student and poisson families; use trials or an offset",
            ),
        ];
        unused.into_iter().try_for_each(|(field, is_set, why)| {
            refuse_if(is_set, field, &format!("is set, but bayes {why}"))
        })
    }

    fn variable(&self) -> LossVariable {
        self.family.variable()
    }

    fn takes_trials(&self) -> bool {
        matches!(self.family, BayesFamily::Binomial | BayesFamily::Probit)
    }

    fn solves_groups(&self) -> bool {
        true
    }

    fn most_coefficients(&self) -> usize {
        MAX_FEATURES
    }

    fn cost(&self, shape: DesignSize) -> Result<Cost> {
        self.check_settings()?;
        self.check_size(shape.columns as usize - 1, 0)?;
        let (all, parameters) =
            (self.all_draws() as f64, shape.columns + self.family.shape_names().len() as f64);
        let step = LogPosterior::nanoseconds(self.family, shape, 0, 0);
        // Each chain has its own scores, and wide tables have no fewer squares for having few rows.
        let footprint =
            Footprint { vectors: 12.0 + 2.0 * self.chains as f64, squares: 0.0, ..Footprint::IRLS };
        let squares = 8.0 * mode::SQUARES * parameters.powi(2);
        let search =
            shape.cost(mode::USUAL_STEPS * parameters * step, footprint).plus_bytes(squares);
        let judging = Cost {
            nanoseconds: 0.0,
            bytes: 8.0 * JUDGING_VECTORS * all,
            bytes_a_thread: 8.0 * JUDGING_VECTORS * all,
        };
        Ok([search, self.sampling_cost(parameters, step), judging].into_iter().sum())
    }

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        check_terms(rows.layout)?;
        let (terms, width) = (rows.layout.groups.len(), rows.data.feature_count());
        let levels: usize = rows.layout.groups.iter().map(|group| group.grouping.count()).sum();
        self.check_size(width, levels)?;
        let shape = DesignSize::new(rows.kept.len(), width);
        let [plain, step] = [(0, 0), (terms, levels)]
            .map(|(terms, levels)| LogPosterior::nanoseconds(self.family, shape, terms, levels));
        let words = terms * rows.kept.len() * random_term::WORDS_A_ROW;
        let of_terms = self
            .sampling_cost((terms + levels) as f64, step - plain)
            .plus_bytes(8.0 * words as f64);
        let _memory = context.top_up(Cost::default(), of_terms)?;

        let mut density = LogPosterior::new(self, rows, context)?;
        let mode = Mode::find(&mut density, step, iterations)?;
        let draws = chains::sample(self, (&density, step), &mode, options.seed, iterations)?;
        description::describe(self, &density, &mode, draws, rows, options)
    }
}

fn check_terms(layout: &Layout) -> Result<()> {
    let problem = "absorbs a factor, which bayes does not do. Make it a term, y ~ x + factor(firm), or a random one, y ~ x + (1 | firm)";
    refuse_if(layout.absorbs(), "formula", problem)?;
    let problem = "has a smooth term, which bayes does not take. Use a spline of fixed size, such as ns(x, df = 4)";
    refuse_if(!layout.curves.is_empty(), "formula", problem)
}
