//! Each row's prediction less that of a baseline.

use itertools::{Itertools, izip};

use super::effects::RowEffects;
use super::{Interval, Model, Prediction, TableQuery};
use crate::error::{Error, Reason, Result};
use crate::fit::data::Table;
use crate::numeric::distributions::t_quantile;
use crate::numeric::{Context, chunks};

/// One score's difference from the baseline's, and its response's. Each has the half-width of its interval.
#[derive(Clone, Copy)]
struct Difference {
    score: [f64; 2],
    response: [f64; 2],
}

impl Model {
    /// The interval of a difference of responses is by the delta method, or from a posterior's draws.
    pub(super) fn subtract(
        &self,
        baseline: &Table<'_>,
        rows: &TableQuery<'_>,
        level: Option<f64>,
        context: &Context,
    ) -> Result<Prediction> {
        rows.require_table_alone("baseline")?;
        let problem = "is required with baseline";
        let table = rows
            .table
            .as_ref()
            .ok_or_else(|| Error::new(Reason::MissingField, "table", problem))?;
        let (count, planes) = (table.rows(), self.scores_a_row());
        if ![1, count].contains(&baseline.rows()) {
            let problem =
                format!("has {} rows; it must have one, or the table's {count}", baseline.rows());
            return Err(Error::new(Reason::ShapeMismatch, "baseline", problem));
        }
        let in_baseline = |error: Error| error.moved_to("baseline");
        let [ours, theirs] = RowEffects::of_tables(
            &self.groups,
            [("table", table), ("baseline", baseline)],
            context,
        )?;
        // Which features differ decides the degrees of freedom, and is read from dense rows.
        let has_own_degrees =
            self.uncertainty.as_ref().is_some_and(|known| !known.feature_degrees.is_empty());
        let may_be_coded = self.is_planar() && !has_own_degrees;
        let ours = self.table_rows(table, ours, may_be_coded, context)?;
        let theirs =
            self.table_rows(baseline, theirs, may_be_coded, context).map_err(in_baseline)?;
        let (function, roots) =
            (self.function()?, self.error_roots(&ours, count, level.is_some(), context)?);
        let known = self.uncertainties().flatten().collect_vec();

        let runs = context.map(chunks(count, self.run_length(false)), |rows| {
            let base_rows = if baseline.rows() == 1 { 0..1 } else { rows.clone() };
            let (mut scores, mut bases) =
                (vec![0.0; rows.len() * planes], vec![0.0; base_rows.len() * planes]);
            let model = (self, function.as_ref());
            let (features, spreads) = ours.score(model, &roots, rows.clone(), &mut scores)?;
            let (base_features, base_spreads) =
                theirs.score(model, &roots, base_rows.clone(), &mut bases).map_err(in_baseline)?;
            let (mut responses, mut base_responses) = (scores.clone(), bases.clone());
            self.respond(&mut responses);
            self.respond(&mut base_responses);

            let mut last_t = (f64::NAN, 0.0);
            let differences = (0..rows.len()).cartesian_product(0..planes).map(|(place, plane)| {
                let other = place.min(base_rows.len() - 1);
                let (at, base_at) = (place * planes + plane, other * planes + plane);
                let (row, base_row) = (rows.start + place, base_rows.start + other);
                let reaches = level.map_or([0.0; 2], |level| {
                    let (dense, base_dense) = (features.dense_rows(), base_features.dense_rows());
                    let differing = izip!(dense.row(place).iter(), base_dense.row(other).iter())
                        .positions(|(a, b)| a != b);
                    let degrees = match ours.effects.is_like(row, &theirs.effects, base_row) {
                        true => known[plane].degrees_of(differing),
                        false => known[plane].degrees_of_freedom,
                    };
                    if degrees != last_t.0 {
                        last_t = (degrees, t_quantile(level, degrees));
                    }
                    let (own, base) =
                        (ours.effects.variance(row), theirs.effects.variance(base_row));
                    let shared = ours.effects.covariance(row, &theirs.effects, base_row);
                    [[1.0; 2], [scores[at], bases[base_at]].map(|score| self.link.slope(score))]
                        .map(|[a, b]| {
                            let spread =
                                a * spreads[plane].col(place) - b * base_spreads[plane].col(other);
                            let effects =
                                (a * (a * own - b * shared) + b * (b * base - a * shared)).max(0.0);
                            last_t.1 * spread.norm_l2().hypot(effects.sqrt())
                        })
                });
                Difference {
                    score: [scores[at] - bases[base_at], reaches[0]],
                    response: [responses[at] - base_responses[base_at], reaches[1]],
                }
            });
            Ok(differences.collect_vec())
        })?;

        let parts = |part: fn(&Difference) -> [f64; 2]| -> Result<_> {
            let all = || runs.iter().flatten().map(part);
            let values = all().map(|[value, _]| value).collect_vec();
            self.require_finite(&values).map_err(|error| error.moved_to("table"))?;
            // An error that overflowed may be NaN, which `min` passes over.
            let ends = |side: f64| {
                all()
                    .map(|[value, reach]| {
                        (value + side * reach.min(f64::MAX)).clamp(f64::MIN, f64::MAX)
                    })
                    .collect()
            };
            Ok((values, level.map(|_| Interval { lower: ends(-1.0), upper: ends(1.0) })))
        };
        let ((score, mut score_confidence), (response, mut confidence)) =
            (parts(|own| own.score)?, parts(|own| own.response)?);
        if let Some(credible) = self.credible(&rows.query) {
            let tables = [(&ours, count), (&theirs, baseline.rows())];
            [score_confidence, confidence] = credible
                .differences(tables, context)
                .map_err(|error| error.moved_to("table"))?
                .map(Some);
        }
        let warnings = ours.effects.warnings().collect();
        Ok(Prediction {
            score,
            response,
            confidence,
            score_confidence,
            warnings,
            ..Prediction::default()
        })
    }
}
