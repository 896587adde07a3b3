//! `lossd fit`.

mod axis;
mod json;
mod plot;
mod rows;
mod study;
mod summary;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::backend::Backend;
use super::remote::Remote;
use super::spec;
use super::table::Source;
use super::text::quoted;
use crate::api::pb::{self, fit_request::Estimator};
use study::Study;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The column to explain
    #[arg(long, value_name = "COLUMN")]
    target: String,

    /// The columns that explain it, with commas between [default: all the others]
    #[arg(long, alias = "feature", value_name = "COLUMNS")]
    features: Vec<String>,

    /// The column of counts: a weight of 2 is the row twice
    #[arg(long, alias = "weights", value_name = "COLUMN")]
    weight: Option<String>,

    /// The column of inverse variances, which R's lm calls weights
    #[arg(long, value_name = "COLUMN")]
    precision: Option<String>,

    /// Fit one model for each label in this column
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,

    /// mm, m, quantile, penalized or isotonic, with parameters as in quantile:tau=0.9 [default: mm, or m with --loss]
    #[arg(long, value_parser = spec::estimator)]
    estimator: Option<Estimator>,

    /// The loss of m, penalized or isotonic, such as huber:delta=1.5
    #[arg(long, value_parser = spec::loss)]
    loss: Option<pb::Loss>,

    /// Fit through the origin
    #[arg(long)]
    no_intercept: bool,

    /// Standard errors for rows in time order, or by the formulas that R and statsmodels print
    #[arg(long, value_name = "KIND")]
    inference: Option<Inference>,

    /// Standard errors that allow for correlation among the rows that share a label in this column
    #[arg(long, value_name = "COLUMN", conflicts_with = "inference")]
    cluster: Option<String>,

    /// Flag rows beyond this many scales [default: so that few clean tables have any]
    #[arg(long, value_name = "SCALES", allow_negative_numbers = true)]
    outlier_threshold: Option<f64>,

    /// A floor under the scale, in the target's units [default: one step, if the targets tie]
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true)]
    min_scale: Option<f64>,

    /// Seeds the random starts of mm
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Stop after this many iterations, and report the fit so far
    #[arg(long, value_name = "COUNT")]
    max_iterations: Option<u32>,

    /// The coverage of the intervals
    #[arg(long, default_value_t = 0.95)]
    level: f64,

    /// Print the FitResponse in proto3 JSON, with a model that Predict takes
    #[arg(long)]
    json: bool,

    /// Print the summary as JSON, with names, intervals, lines and every digit
    #[arg(long, conflicts_with = "json")]
    summary_json: bool,

    /// Draw the fit and its outliers; with several features, residuals against fitted values
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,

    /// Write each row's fitted value, residual, robust weight and outlier score
    #[arg(long, value_name = "FILE.csv")]
    rows: Option<PathBuf>,

    #[command(flatten)]
    source: Source,

    #[command(flatten)]
    remote: Remote,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Inference {
    Autocorrelated,
    Asymptotic,
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let options = arguments.options()?;
    let table = arguments.source.open(&arguments.target)?;
    let (target, group) = (table.column(&arguments.target)?, table.optional(&arguments.group)?);
    let (weight, precision) =
        (table.optional(&arguments.weight)?, table.optional(&arguments.precision)?);
    let cluster = table.optional(&arguments.cluster)?;
    let others = [Some(target), weight, precision].into_iter().flatten().collect_vec();
    let features = match arguments.features.is_empty() {
        true => table.other_columns(&[&others, group.as_slice(), cluster.as_slice()].concat()),
        false => table.columns(&arguments.features)?,
    };
    ensure!(
        !features.contains(&target),
        "{} is both the target and a feature",
        quoted(&arguments.target)
    );
    let frame = table.read(&[&others[..], &features].concat(), group, cluster)?;

    let tensors = [
        ("features", &*features),
        ("target", &[target]),
        ("weight", weight.as_slice()),
        ("precision", precision.as_slice()),
    ];
    let backend = Backend::new(&arguments.remote, frame.groups.len())?;
    let outcomes = frame.groups.iter().map(|group| {
        let [features, target, weight, precision] =
            tensors.map(|(_, columns)| frame.tensor(columns, &group.rows));
        let cluster = frame.cluster_ids(&group.rows);
        let outcome = backend.fit(&pb::FitRequest {
            features,
            target,
            weight,
            precision,
            cluster,
            ..options.clone()
        });
        (group, outcome.map_err(|refusal| frame.explain(&refusal, &tensors, &group.rows)))
    });
    let outcomes = outcomes.collect_vec();
    drop(backend);
    let failures = outcomes.iter().filter_map(|(_, outcome)| outcome.clone().err()).collect_vec();
    ensure!(failures.len() < outcomes.len(), "{}", failures[0]);

    let features = features.iter().map(|&feature| frame.column(feature)).collect();
    let study = Study {
        frame: &frame,
        target: frame.column(target),
        features,
        options,
        level: arguments.level,
        outcomes,
    };
    let save = |path: &Path, contents: &[u8]| {
        fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
    };
    if let Some(path) = &arguments.rows {
        save(path, &rows::csv(&study)?)?;
    }
    if let Some(path) = &arguments.plot {
        save(path, plot::svg(&study).as_bytes())?;
    }
    if arguments.json {
        writeln!(out, "{:#}", json::responses(&study)?)?;
    } else if arguments.summary_json {
        writeln!(out, "{:#}", json::summary(&study))?;
    } else {
        summary::text(&study, out)?;
    }
    ensure!(
        failures.is_empty(),
        "{} of the {} groups could not be fitted",
        failures.len(),
        study.outcomes.len()
    );
    Ok(())
}

impl Arguments {
    /// The request without its tensors. Mistakes in the flags are refused before any work.
    fn options(&self) -> Result<pb::FitRequest> {
        ensure!(
            0.0 < self.level && self.level < 1.0,
            "--level is {}; it must be between 0 and 1, such as 0.95",
            self.level
        );
        let input = fs::canonicalize(&self.source.file).ok();
        for output in self.plot.iter().chain(&self.rows) {
            ensure!(
                input.is_none() || fs::canonicalize(output).ok() != input,
                "{} is the input, and would be overwritten",
                output.display()
            );
        }
        ensure!(
            self.plot.is_none() || self.plot != self.rows,
            "--plot and --rows name the same file"
        );

        let usual = if self.loss.is_some() {
            Estimator::M(Default::default())
        } else {
            Estimator::Mm(Default::default())
        };
        let mut estimator = self.estimator.clone().unwrap_or(usual);
        match &mut estimator {
            Estimator::M(pb::MEstimator { loss, .. })
            | Estimator::Penalized(pb::PenalizedEstimator { loss, .. })
            | Estimator::Isotonic(pb::IsotonicEstimator { loss, .. }) => {
                loss.clone_from(&self.loss)
            }
            _ if self.loss.is_some() => {
                bail!("--loss goes with the estimators m, penalized and isotonic")
            }
            _ => {}
        }
        Ok(pb::FitRequest {
            estimator: Some(estimator),
            no_intercept: self.no_intercept,
            inference: match self.inference {
                None => pb::Inference::Unspecified,
                Some(Inference::Autocorrelated) => pb::Inference::Autocorrelated,
                Some(Inference::Asymptotic) => pb::Inference::Asymptotic,
            }
            .into(),
            outlier_threshold: self.outlier_threshold,
            min_scale: self.min_scale,
            seed: self.seed,
            max_iterations: self.max_iterations,
            diagnostics: self.plot.is_some() || self.rows.is_some(),
            ..Default::default()
        })
    }
}
