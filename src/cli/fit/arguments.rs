//! The flags of `lossd fit`.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::task::FitTask;
use crate::api::is_norm;
use crate::api::pb::{self, fit_request::Estimator};
use crate::cli::paths::refuse_overwriting;
use crate::cli::remote::Remote;
use crate::cli::spec;
use crate::cli::table::Source;
use crate::fit::Formula;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The model in R's notation, such as "y ~ site * log(x)", "y ~ x | firm + year" or "y ~ s(x) + (1 | site)"
    #[arg(long, conflicts_with_all = ["target", "features"])]
    pub formula: Option<String>,

    /// The column to explain, in place of a formula. With neither, the file is read as LIBSVM
    #[arg(long, value_name = "COLUMN")]
    pub target: Option<String>,

    /// The index of the first feature in a LIBSVM file [default: 0 if the file has that index, and otherwise 1]
    #[arg(long, value_name = "0|1", value_parser = spec::first_index, conflicts_with_all = ["formula", "target"])]
    pub first_index: Option<u8>,

    /// The columns that explain it, with commas between [default: all the others]
    #[arg(long, alias = "feature", value_name = "COLUMNS")]
    pub features: Vec<String>,

    /// The column of weights: counts, or a survey's
    #[arg(long, alias = "weights", value_name = "COLUMN")]
    pub weight: Option<String>,

    /// The column of inverse variances, which R's lm calls weights
    #[arg(long, value_name = "COLUMN")]
    pub precision: Option<String>,

    /// The column that is added to the fitted values with no coefficient
    #[arg(long, value_name = "COLUMN")]
    pub offset: Option<String>,

    /// Fit one model for each label in this column
    #[arg(long, value_name = "COLUMN")]
    pub group: Option<String>,

    /// mm, m, quantile, penalized, isotonic, glm, curve or bayes, with parameters as in quantile:taus=0.1/0.5/0.9 [default: mm, or the one that other flags are for]
    #[arg(long, value_parser = spec::estimator)]
    pub estimator: Option<Estimator>,

    /// The loss of m, penalized, isotonic or curve, such as huber:delta=1.5, hinge or cross_entropy
    #[arg(long, value_parser = spec::loss)]
    pub loss: Option<pb::Loss>,

    /// Fit a robust GLM: poisson for counts, binomial for successes, gamma for positive amounts. The estimator bayes takes the first two, probit, negative_binomial, gaussian and student
    #[arg(long, value_parser = spec::family)]
    pub family: Option<pb::Family>,

    /// The column of trials that a binomial target is the successes of
    #[arg(long, value_name = "COLUMN")]
    pub trials: Option<String>,

    /// Choose the penalty by cross-validation, with any settings as in --cross-validate=l1_ratio=0.5,folds=5
    #[arg(long, value_name = "SETTINGS", value_parser = spec::cross_validation, num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub cross_validate: Option<pb::CrossValidation>,

    /// The column of each row's fold, as a whole number [default: random folds]
    #[arg(long, value_name = "COLUMN", requires = "cross_validate")]
    pub fold: Option<String>,

    /// The duality gap, over the objective, at which a fit with a penalty may stop [default: 1e-6, or 1e-4 for a loss with kinks]
    #[arg(long, value_name = "GAP", allow_negative_numbers = true)]
    pub tolerance: Option<f64>,

    /// Where a curve's parameters start, as in a=1,b=0.5
    #[arg(long, value_name = "VALUES", value_parser = spec::values)]
    pub start: Option<HashMap<String, f64>>,

    /// The least values of a curve's parameters
    #[arg(long, value_name = "VALUES", value_parser = spec::values)]
    pub lower: Option<HashMap<String, f64>>,

    /// The greatest values of a curve's parameters
    #[arg(long, value_name = "VALUES", value_parser = spec::values)]
    pub upper: Option<HashMap<String, f64>>,

    /// Fit through the origin
    #[arg(long)]
    pub no_intercept: bool,

    /// What the weights stand for [default: counts if they are all whole numbers, and otherwise sampling]
    #[arg(long, value_name = "KIND", requires = "weight")]
    pub weight_kind: Option<WeightKindFlag>,

    /// Standard errors for rows in time order, or by the formulas that R and statsmodels print
    #[arg(long, value_name = "KIND")]
    pub inference: Option<InferenceFlag>,

    /// Standard errors that allow for correlation among the rows that share a label in this column, or in either of two
    #[arg(long, value_name = "COLUMNS", conflicts_with = "inference")]
    pub cluster: Vec<String>,

    /// Add the differences between all pairs of this factor's levels to the summary; may be given again
    #[arg(long, value_name = "FACTOR", conflicts_with = "json")]
    pub compare: Vec<String>,

    /// Flag rows beyond this many scales [default: so that few clean tables have any]
    #[arg(long, value_name = "SCALES", allow_negative_numbers = true)]
    pub outlier_threshold: Option<f64>,

    /// A floor under the scale, in the target's units [default: one step, if the targets tie]
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true)]
    pub min_scale: Option<f64>,

    /// Seeds the random starts of mm, random folds and the draws of bayes
    #[arg(long, default_value_t = 0)]
    pub seed: u64,

    /// Stop after this many iterations, and report the fit so far
    #[arg(long, value_name = "COUNT")]
    pub max_iterations: Option<u32>,

    /// The coverage of the intervals
    #[arg(long, default_value_t = 0.95, value_parser = spec::level)]
    pub level: f64,

    /// Print the FitResponse in proto3 JSON, with a model that Predict takes
    #[arg(long)]
    pub json: bool,

    /// Print the summary as JSON, with names, intervals, lines and every digit
    #[arg(long, conflicts_with = "json")]
    pub summary_json: bool,

    /// Print the summary as CSV, with one row for each group
    #[arg(long, conflicts_with_all = ["json", "summary_json"])]
    pub summary_csv: bool,

    /// Write the model, or each group's, for `lossd predict`
    #[arg(long, value_name = "FILE.json")]
    pub save: Option<PathBuf>,

    /// Draw the fit, its interval and its outliers; with several numeric columns, each smooth term or else the residuals
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,

    /// Write each row with its fitted value, residual, robust weight and outlier score
    #[arg(long, value_name = "FILE.csv")]
    pub rows: Option<PathBuf>,

    /// Write the effect of each level of the absorbed factors and the random terms
    #[arg(long, value_name = "FILE.csv")]
    pub effects: Option<PathBuf>,

    /// Write every draw of a posterior, with its chain
    #[arg(long, value_name = "FILE.csv")]
    pub draws: Option<PathBuf>,

    #[command(flatten)]
    pub source: Source,

    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum WeightKindFlag {
    Counts,
    Sampling,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum InferenceFlag {
    Autocorrelated,
    Asymptotic,
}

/// What the kind of input suggests, where the flags say nothing.
pub struct FitDefaults {
    pub loss: Option<pb::loss::Kind>,
    /// If set, the estimator is `penalized`, with this penalty.
    pub l2: Option<f64>,
}

impl Arguments {
    /// The estimator that is named or, failing that, the one that the other flags are for.
    fn estimator(&self, formula: Option<&Formula>, defaults: FitDefaults) -> Result<Estimator> {
        let given = self.loss.clone().or(defaults.loss.map(|kind| pb::Loss { kind: Some(kind) }));
        let of_penalized = self.cross_validate.is_some()
            || defaults.l2.is_some()
            || FitTask::of_loss(given.as_ref()) != FitTask::Regression;
        let of_curve = [&self.start, &self.lower, &self.upper].into_iter().any(Option::is_some);
        let is_composed = matches!(
            self.loss.as_ref().and_then(|loss| loss.kind.as_ref()),
            Some(pb::loss::Kind::Expression(_) | pb::loss::Kind::WeightedSum(_))
        );
        let mut estimator = match &self.estimator {
            Some(named) => named.clone(),
            None if self.family.is_some() => Estimator::Glm(Default::default()),
            None if of_penalized || is_composed => Estimator::Penalized(pb::PenalizedEstimator {
                l2: defaults.l2.unwrap_or(0.0),
                ..Default::default()
            }),
            None if of_curve || formula.is_some_and(Formula::is_named_curve) => {
                Estimator::Curve(Default::default())
            }
            None => match self.loss.as_ref().and_then(|loss| loss.kind.as_ref()) {
                Some(kind) if is_norm(kind) => Estimator::M(Default::default()),
                Some(_) => Estimator::Penalized(Default::default()),
                None => Estimator::Mm(Default::default()),
            },
        };
        match &mut estimator {
            Estimator::M(pb::MEstimator { loss, .. })
            | Estimator::Penalized(pb::PenalizedEstimator { loss, .. })
            | Estimator::Isotonic(pb::IsotonicEstimator { loss, .. })
            | Estimator::Curve(pb::CurveEstimator { loss, .. }) => *loss = given,
            _ if self.loss.is_some() => {
                bail!("--loss goes with the estimators m, penalized, isotonic and curve")
            }
            _ => {}
        }
        match (&mut estimator, self.family) {
            (Estimator::Glm(glm), Some(family)) if glm.family == 0 => glm.set_family(family),
            (Estimator::Bayes(bayes), Some(family)) if bayes.family == 0 => {
                bayes.set_family(family)
            }
            (_, Some(_)) => bail!(
                "--family goes with the estimators glm and bayes, in place of their parameter of that name"
            ),
            _ => {}
        }
        ensure!(
            self.draws.is_none() || matches!(estimator, Estimator::Bayes(_)),
            "--draws goes with the estimator bayes"
        );
        match &mut estimator {
            Estimator::Penalized(own) => {
                ensure!(own.loss.is_some(), "a penalised fit needs --loss, such as squared_error");
                ensure!(
                    own.tolerance.is_none() || self.tolerance.is_none(),
                    "the tolerance is set twice, by --tolerance and in --estimator"
                );
                own.cross_validation.clone_from(&self.cross_validate);
                own.tolerance = own.tolerance.or(self.tolerance);
            }
            _ if self.cross_validate.is_some() => {
                bail!("--cross-validate goes with the estimator penalized")
            }
            _ => ensure!(self.tolerance.is_none(), "--tolerance goes with the estimator penalized"),
        }
        match &mut estimator {
            Estimator::Curve(curve) => {
                ensure!(formula.is_some(), "a curve needs --formula, such as \"y ~ logistic4(x)\"");
                ensure!(
                    self.offset.is_none(),
                    "--offset is for linear models; add it to the curve's formula"
                );
                [curve.start, curve.lower, curve.upper] = [&self.start, &self.lower, &self.upper]
                    .map(|map| map.clone().unwrap_or_default());
            }
            _ => ensure!(!of_curve, "--start, --lower and --upper go with the estimator curve"),
        }
        Ok(estimator)
    }

    /// The first flag that was given and that only a table has a use for.
    pub fn table_flag(&self) -> Option<&'static str> {
        let columns = [
            ("--weight", &self.weight),
            ("--precision", &self.precision),
            ("--offset", &self.offset),
            ("--group", &self.group),
            ("--trials", &self.trials),
            ("--fold", &self.fold),
        ];
        let flags = columns.map(|(flag, column)| (flag, column.is_some())).into_iter();
        let lists = [
            ("--features", &self.features),
            ("--cluster", &self.cluster),
            ("--compare", &self.compare),
        ];
        let mut flags = flags
            .chain(lists.map(|(flag, list)| (flag, !list.is_empty())))
            .chain([("--effects", self.effects.is_some())])
            .chain(self.source.flags());
        flags.find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    pub fn check_outputs(&self) -> Result<()> {
        let outputs = [
            ("--plot", &self.plot),
            ("--rows", &self.rows),
            ("--effects", &self.effects),
            ("--draws", &self.draws),
            ("--save", &self.save),
        ];
        refuse_overwriting(&[("the input", &self.source.file)], &outputs)
    }

    /// `options`, asking for each row's results if they are to be written or drawn. A fit that
    /// `gives_classes` has no residuals to show.
    pub fn with_diagnostics(
        &self,
        options: pb::FitRequest,
        gives_classes: bool,
    ) -> Result<pb::FitRequest> {
        ensure!(
            !gives_classes || self.rows.is_none(),
            "--rows lists residuals, which classes lack; for each row's class and scores, use --save and then lossd predict"
        );
        ensure!(
            !gives_classes || self.plot.is_none() || self.cross_validate.is_some(),
            "--plot has nothing to draw for classes, except under --cross-validate"
        );
        let diagnostics =
            !gives_classes && (self.plot.is_some() || self.rows.is_some()) || self.draws.is_some();
        Ok(pb::FitRequest { diagnostics, ..options })
    }

    /// The request without its tensors. Mistakes in the flags are refused before any fit.
    pub fn options(
        &self,
        formula: Option<&Formula>,
        defaults: FitDefaults,
    ) -> Result<pb::FitRequest> {
        Ok(pb::FitRequest {
            estimator: Some(self.estimator(formula, defaults)?),
            no_intercept: self.no_intercept,
            inference: match self.inference {
                None => pb::Inference::Unspecified,
                Some(InferenceFlag::Autocorrelated) => pb::Inference::Autocorrelated,
                Some(InferenceFlag::Asymptotic) => pb::Inference::Asymptotic,
            }
            .into(),
            weight_kind: match self.weight_kind {
                None => pb::WeightKind::Unspecified,
                Some(WeightKindFlag::Counts) => pb::WeightKind::Counts,
                Some(WeightKindFlag::Sampling) => pb::WeightKind::Sampling,
            }
            .into(),
            outlier_threshold: self.outlier_threshold,
            min_scale: self.min_scale,
            level: Some(self.level),
            seed: self.seed,
            max_iterations: self.max_iterations,
            ..Default::default()
        })
    }
}
