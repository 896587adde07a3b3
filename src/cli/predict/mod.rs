//! `lossd predict`.

mod added;
mod baseline;
mod compare;
mod doubts;
mod libsvm;
mod reading;
mod table;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;

use super::models::Models;
use super::remote::Remote;
use super::table::Source;

/// Rows are sent in runs of about this many cells, which any limit on messages allows.
const RUN_CELLS: usize = 1 << 16;
/// A level's label, effect and error take as much room in a model as so many cells do.
const CELLS_AN_EFFECT: usize = 4;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// A model, or one for each group, from `lossd fit --save`
    #[arg(value_name = "MODEL.json")]
    model: PathBuf,

    #[command(flatten)]
    source: Source,

    /// The coverage of the intervals
    #[arg(long, default_value_t = 0.95, value_parser = super::spec::level)]
    level: f64,

    /// The columns of the model's features in order, for a model that has no names
    #[arg(long, value_name = "COLUMNS")]
    features: Vec<String>,

    /// The column of the new observations' inverse variances, for the prediction interval
    #[arg(long, value_name = "COLUMN")]
    precision: Option<String>,

    /// The column to add to the scores, for a model that was fitted with an offset outside its formula
    #[arg(long, value_name = "COLUMN")]
    offset: Option<String>,

    /// Go backwards: for the responses in this column, find the x at which a straight line or a named curve has them
    #[arg(long, value_name = "COLUMN", conflicts_with_all = ["features", "offset"])]
    inverse: Option<String>,

    /// Give each row's difference from itself with these values, as in dose=0,site=a; or from a table of one row, or of as many
    #[arg(long, value_name = "COLUMN=VALUE|FILE", conflicts_with_all = ["features", "offset", "precision", "inverse"])]
    baseline: Vec<String>,

    /// Give the differences between all pairs of this factor's levels, as means over the rows
    #[arg(long, value_name = "FACTOR", value_parser = NonEmptyStringValueParser::new(), conflicts_with_all = ["features", "offset", "precision", "inverse", "baseline"])]
    compare: Option<String>,

    /// The column of labels that choose among the groups' models [default: the one of the fit]
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,

    /// The index of the first feature in a LIBSVM file [default: that of the fit]
    #[arg(long, value_name = "0|1", value_parser = super::spec::first_index, conflicts_with = "features")]
    first_index: Option<u8>,

    #[command(flatten)]
    remote: Remote,
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let models = Models::load(&arguments.model)?;
    let of_fit = models.coding().map(|coding| coding.first_index);
    match (&models, arguments.first_index.or(of_fit).filter(|_| arguments.features.is_empty())) {
        (Models::One(model, coding), Some(first)) if model.formula.is_none() => {
            libsvm::run(arguments, model, *coding, first, out)
        }
        (_, first) => {
            ensure!(
                first.is_none(),
                "--first-index is for a LIBSVM file, and this model takes a table's columns by name"
            );
            table::run(arguments, &models, out)
        }
    }
}

/// How many cells go in one request. Each carries the `model`, so a large one has longer runs.
fn run_cells(model: &crate::api::pb::Model) -> usize {
    let coefficients: usize =
        super::models::planes(model).iter().map(|plane| plane.coefficients.len()).sum();
    let effects: usize = model.groups.iter().map(|group| group.effects.len()).sum();
    RUN_CELLS.max(coefficients / 2 + CELLS_AN_EFFECT * effects)
}
