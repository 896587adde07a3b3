//! Results as JSON: the service's own reply, or the summary with every digit.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::results::Results;
use crate::api::pb;
use crate::cli::flags::in_flags;
use crate::cli::json::from_message;
use crate::cli::models::absorbed;
use crate::cli::table::Group;

/// The `FitResponse` or, for groups, a list with each one's label and its response or error.
pub(super) fn responses(results: &Results) -> Result<Value> {
    let mut each = Vec::new();
    for (group, outcome) in &results.outcomes {
        let response = match outcome {
            Ok(reply) => from_message(&in_table_rows(results, group, reply))?,
            Err(problem) => {
                each.push(json!({"group": group.label, "error": problem}));
                continue;
            }
        };
        if group.label.is_none() {
            return Ok(response);
        }
        each.push(json!({"group": group.label, "response": response}));
    }
    Ok(each.into())
}

/// `reply` without its diagnostics, and with indices that count all the rows of the table.
fn in_table_rows(results: &Results, group: &Group, reply: &pb::FitResponse) -> pb::FitResponse {
    let (kept, skipped) = (&results.frame.lines, &results.frame.skipped_lines);
    let index = |&line: &usize| {
        let before = |lines: &[usize]| lines.partition_point(|&other| other < line) as u32;
        before(kept) + before(skipped)
    };
    let in_table = |indices: &[u32]| results.lines(group, indices).iter().map(index).collect();
    let warning =
        |warning: &pb::Warning| pb::Warning { rows: in_table(&warning.rows), ..warning.clone() };
    pb::FitResponse {
        outliers: in_table(&reply.outliers),
        warnings: reply.warnings.iter().map(warning).collect(),
        outlier_scores: None,
        skipped_rows: skipped.iter().filter(|_| group.label.is_none()).map(index).collect(),
        fitted: None,
        residuals: None,
        robust_weights: None,
        covariance: None,
        draws: None,
        quantiles: reply.quantiles.iter().map(|own| in_table_rows(results, group, own)).collect(),
        ..reply.clone()
    }
}

pub(super) fn summary(results: &Results) -> Value {
    let term = |line: &pb::Coefficient| {
        let mut term = json!({
            "name": line.name,
            "estimate": line.estimate,
            "standard_error": line.standard_error,
            "interval": line.lower.zip(line.upper),
            "p_value": line.p_value,
        });
        if line.r_hat.is_some() {
            term["r_hat"] = json!(line.r_hat);
            term["effective_size"] = json!(line.effective_size);
            term["tail_effective_size"] = json!(line.tail_effective_size);
        }
        term
    };
    let sampling = |own: &pb::Sampling| {
        json!({
            "chains": own.chains,
            "draws": own.draws,
            "divergences": own.divergences.len(),
            "parameters": own.parameters.iter().map(term).collect_vec(),
        })
    };
    let test = |test: &pb::TermTest| {
        json!({
            "term": test.term,
            "statistic": test.statistic,
            "degrees_of_freedom": test.degrees_of_freedom,
            "p_value": test.p_value,
        })
    };
    let component = |own: &pb::Component| {
        json!({
            "term": own.term,
            "deviation": own.deviation,
            "degrees_of_freedom": own.degrees_of_freedom,
            "levels": own.levels,
        })
    };
    let factor = |own: &pb::GroupEffects| json!({"term": own.term, "levels": own.effects.len()});
    let pair = |factor: &str, pair: &pb::Comparison| {
        json!({
            "factor": factor,
            "level": pair.level,
            "baseline": pair.baseline,
            "estimate": pair.estimate,
            "standard_error": pair.standard_error,
            "interval": pair.lower.zip(pair.upper),
            "p_value": pair.p_value,
        })
    };
    let fits = results.outcomes.iter().map(|(group, outcome)| match outcome {
        Err(problem) => json!({"group": group.label, "rows": group.rows.len(), "error": problem}),
        Ok(reply) => {
            let knots = reply.model.as_ref().and_then(|model| model.knots.as_ref());
            let warnings = reply.warnings.iter().map(|warning| {
                json!({
                    "reason": warning.reason,
                    "message": in_flags(&warning.message, &warning.setting),
                    "lines": results.lines(group, &warning.rows),
                })
            });
            let comparisons = (results.compared(group))
                .flat_map(|own| own.pairs.iter().map(|each| pair(&own.factor, each)));
            json!({
                "group": group.label,
                "rows": group.rows.len(),
                "terms": results.coefficients(reply).iter().map(term).collect_vec(),
                "tests": reply.tests.iter().map(test).collect_vec(),
                "components": reply.components.iter().map(component).collect_vec(),
                "absorbed": reply.model.iter().flat_map(absorbed).map(factor).collect_vec(),
                "clustered_by": results.clustered_by(reply),
                "comparisons": comparisons.collect_vec(),
                "knots": knots.map(|knots| json!({"x": knots.x, "y": knots.y})),
                "sampling": reply.sampling.as_ref().map(sampling),
                "scale": reply.scale,
                "dispersion": reply.dispersion,
                "penalty": reply.path.as_ref().and_then(|path| path.penalties.get(path.chosen as usize)),
                "duality_gap": reply.duality_gap,
                "classes": results.classes(reply),
                "r_squared": reply.r_squared,
                "exact_fit": reply.exact_fit,
                "outlier_lines": results.lines(group, &reply.outliers),
                "outlier_threshold": reply.outlier_threshold,
                "converged": reply.converged,
                "warnings": warnings.collect_vec(),
            })
        }
    });
    let dates = results.columns().filter(|column| column.is_date()).map(|column| &column.name);
    let features = results.design().map(|design| {
        results.columns().skip(design.response_columns).map(|column| &column.name).collect_vec()
    });
    json!({
        "formula": results.design().map(|design| &design.formula),
        "first_index": results.coding().map(|coding| coding.first_index),
        "method": results.fits().next().map(|(_, reply)| &reply.method),
        "target": results.response(),
        "features": features,
        "dates": dates.collect_vec(),
        "level": results.level,
        "skipped_lines": results.frame.skipped_lines,
        "fits": fits.collect_vec(),
    })
}
