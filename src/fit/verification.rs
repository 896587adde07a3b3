//! The last check of a fit: its model, in the caller's own units, must bear out what it claims.
//!
//! A solver works in coordinates of its own, and judges its residuals by their rounding there. This
//! shares none of that, so it catches a plane that only seems to fit because its terms are huge.

use itertools::Itertools;

use super::data::Rows;
use super::design::spread_sample;
use super::estimators::Estimate;
use super::inference::{Assessment, Outliers};
use super::model::ModelKind;
use super::solve::mixed::EXACT_WITHIN;
use crate::error::{Error, Reason, Result, rounded};
use crate::loss::Link;
use crate::numeric::{median, ranked};

/// The rows that are checked. A fit that is wrong in this way is wrong at nearly all of them.
const SAMPLE: usize = 64;
/// A term of a score is good to this many roundings.
const ROUNDINGS: f64 = 64.0;
/// Rounding excuses at most this fraction of the range of the targets, or of 1 under a link.
const MOST_ROUNDING: f64 = 0.1;
/// Every scale is near the median size of the residuals, and within this factor of it on any sample.
const MOST_SCALES: f64 = 20.0;

pub fn verify(estimate: &Estimate, rows: &Rows<'_>) -> Result<()> {
    let Estimate { model, assessment, quantiles, .. } = estimate;
    quantiles.iter().try_for_each(|own| verify(own, rows))?;
    // An isotonic fit is made in the caller's units, and so is a curve.
    if model.kind != ModelKind::Linear {
        return Ok(());
    }
    let outliers = assessment.as_ref().map_or(&[][..], |known| known.outlying_rows());
    let sample = spread_sample(rows.kept.len(), SAMPLE)
        .filter(|place| outliers.binary_search(place).is_err());
    let (mut residuals, mut sizes, mut targets) = (Vec::new(), Vec::new(), Vec::new());
    for row in sample.map(|place| rows.kept[place]) {
        let (mut score, mut size) = (model.intercept, model.intercept.abs());
        rows.data.visit_row(row, |column, x| {
            let term = x * model.coefficients[column];
            (score, size) = (score + term, size + term.abs());
        });
        let effects = model.group_score(rows.layout, row);
        (score, size) = (score + effects, size + effects.abs());
        let root =
            rows.data.per_row.precision.as_ref().map_or(1.0, |precision| precision.get(row).sqrt());
        let target = rows.target.get(row);
        if size.is_finite() {
            targets.push(target);
            residuals.push(((target - score) * root).clamp(f64::MIN, f64::MAX));
            sizes.push((size, root));
        }
    }
    let Some((least, most)) = targets.iter().copied().minmax().into_option() else { return Ok(()) };
    let (mut sizes, mut roots): (Vec<f64>, Vec<f64>) = sizes.into_iter().unzip();
    let rounding = ROUNDINGS * f64::EPSILON * median(&mut sizes);
    if model.link != Link::Identity {
        return if rounding <= MOST_ROUNDING {
            Ok(())
        } else {
            Err(refusal("its scores are lost in rounding"))
        };
    }
    // Under unequal weights, the rows of a sample are no guide to those that set the scale.
    if rows.data.per_row.weight.is_some() || estimate.borrows_scale {
        return Ok(());
    }
    let Some(Assessment { scale, outliers: Some(Outliers { threshold, .. }), .. }) = assessment
    else {
        return Ok(());
    };
    let count = residuals.len();
    // Where the sample is all zeros, the other targets are what the solver rounded against.
    let size = match least.abs().max(most.abs()) {
        0.0 => rows.kept.iter().fold(0.0, |size, &row| rows.target.get(row).abs().max(size)),
        size => size,
    };
    let own_rounding = ROUNDINGS * f64::EPSILON * size;
    // A quantile's residuals are spread about their own middle.
    let middle = ranked(&mut residuals, count / 2);
    let mut distances = residuals.iter().map(|residual| (residual - middle).abs()).collect_vec();
    let found = ranked(&mut distances, (count - 1) / 2);
    let all = rows.kept.iter().map(|&row| rows.target.get(row));
    let remnant = (rows.layout.is_grouped() && *scale == 0.0).then(|| all.minmax().into_option());
    let remnant = remnant.flatten().map_or(0.0, |(least, most)| EXACT_WITHIN * (most - least));
    let excused = (rounding + 8.0 * own_rounding)
        .min(MOST_ROUNDING * (most - least) + own_rounding)
        * median(&mut roots);
    if found <= MOST_SCALES.max(*threshold) * scale + excused + remnant {
        return Ok(());
    }
    let [claimed, found] = [*scale, found].map(rounded);
    Err(refusal(format_args!("its scale is {claimed}, but its typical residual is {found}")))
}

fn refusal(why: impl std::fmt::Display) -> Error {
    let problem = format!(
        "has columns whose terms cancel beyond what float64 holds, so the fit that was found does not bear checking: {why}. Centre the columns, or use fewer of them"
    );
    Error::new(Reason::Overflow, "features", problem)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fit::data::{Data, Layout};
    use crate::fit::model::Model;
    use crate::numeric::Context;

    #[test]
    fn a_plane_that_is_far_from_the_rows_does_not_pass_for_exact() {
        let x = (0..40).map(f64::from).collect_vec();
        let y = x.iter().map(|x| 2.0 * x + 1.0).collect_vec();
        let (data, layout) = (Data::new(&x[..], &y[..]), Layout::default());
        let rows = Rows::select(&data, &layout, &Context::default()).unwrap();
        for (slope, holds) in [(2.0, true), (2.001, false), (1e15, false)] {
            let outliers = Some(Outliers { rows: Vec::new(), threshold: 4.0, scores: None });
            let estimate = Estimate {
                assessment: Some(Assessment { scale: 0.0, exact_fit: true, outliers }),
                ..Estimate::new(Model::linear((1.0, vec![slope])), 0.0)
            };
            assert_eq!(verify(&estimate, &rows).is_ok(), holds, "{slope}");
        }
    }
}
