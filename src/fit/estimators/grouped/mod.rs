//! Fits with absorbed factors, random terms or smooth terms. docs/groups.md has the definitions.

mod components;
mod connection;
mod covariance;
mod default_clusters;
mod description;
mod effects;
mod mean_gap;
mod preparation;
mod robust;
mod set_aside;

pub use components::Component;
pub(super) use description::ScoreTerms;
pub(super) use preparation::{GroupedProblem, Setup};
pub(super) use set_aside::RowOptima;

use super::{Estimate, Procedure};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::data::{Rows, WeightKind};
use crate::fit::options::{Inference, Options};
use crate::fit::solve::Iterations;
use crate::fit::warning::Warning;
use crate::numeric::Context;
use set_aside::SetAside;

/// What a grouped fit holds for each row, for each level, and for each level and column, in words.
const WORDS_A_ROW: usize = 12;
const WORDS_A_LEVEL: usize = 32;
const WORDS_A_MEAN: usize = 5;

/// What an estimator does if it takes groups.
pub(in crate::fit) trait GroupedProcedure {
    /// Refuses targets, and settings, that it does not take with groups.
    fn optima(&self, rows: &Rows<'_>, context: &Context) -> Result<RowOptima>;

    fn solve_grouped(
        &self,
        task: &GroupedTask<'_>,
        iterations: &mut Iterations,
    ) -> Result<Estimate>;
}

pub(in crate::fit) struct GroupedTask<'a> {
    /// Those that were not set aside.
    pub rows: &'a Rows<'a>,
    /// How many were.
    pub set_aside: usize,
    pub options: &'a Options,
    pub context: &'a Context,
}

/// The estimate, the rows that it was made from, and warnings whose rows are the table's own.
pub(in crate::fit) fn solve<'a>(
    method: &dyn Procedure,
    rows: Rows<'a>,
    options: &Options,
    iterations: &mut Iterations,
    context: &Context,
) -> Result<(Estimate, Rows<'a>, Vec<Warning>)> {
    let problem = "has groups or smooth terms, which isotonic does not take";
    let method =
        method.grouped().ok_or_else(|| Error::new(Reason::InvalidParameter, "formula", problem))?;
    check(&rows, options)?;
    let (layout, width) = (rows.layout, rows.coefficient_count());
    let levels: usize = layout.groups.iter().map(|group| group.grouping.count()).sum();
    let vectors = WORDS_A_LEVEL + layout.groups.len() + layout.curves.len();
    let rows_words = rows.kept.len() * (WORDS_A_ROW + 2 * layout.groups.len() + width);
    let _memory = context.claim(rows_words + levels * (vectors + WORDS_A_MEAN * width))?;

    let set_aside = SetAside::find(&rows, method.optima(&rows, context)?, context)?;
    let (sets, disconnection) = connection::sets(&rows);
    let rows = rows.without(&set_aside.is_set_aside);
    let task = GroupedTask { rows: &rows, set_aside: set_aside.count(), options, context };
    let mut estimate = method.solve_grouped(&task, iterations)?;
    set_aside.fill_in(&mut estimate, &rows);
    sets.into_iter().for_each(|(term, sets)| estimate.model.groups[term].sets = sets);
    let warnings = set_aside.warnings(layout).chain(disconnection).collect();
    Ok((estimate, rows, warnings))
}

fn check(rows: &Rows<'_>, options: &Options) -> Result<()> {
    let problem = "is autocorrelated, which a fit with groups or smooth terms does not have. Use cluster, with an id for each unit or each stretch of time";
    refuse_if(options.inference == Inference::Autocorrelated, "inference", problem)?;
    if !rows.layout.has_random_terms() {
        return Ok(());
    }
    let problem = "is set, but the random terms already say which rows go together. For clustered errors, absorb the factor instead: y ~ x | firm";
    refuse_if(rows.data.per_row.cluster.is_some(), "cluster", problem)?;
    let problem = match options.weight_kind {
        Some(WeightKind::Sampling) => {
            "holds sampling weights, under which random terms have no likelihood. Absorb the factor instead"
        }
        _ => {
            "is not all whole counts, as random terms need. For rows of unequal variance, as under lmer's weights, use precision"
        }
    };
    refuse_if(rows.mean_weight.is_some(), "weight", problem)
}
