//! A study as JSON: the service's own reply, or the summary with every digit.

use anyhow::Result;
use itertools::Itertools;
use prost::{Message, Name};
use prost_reflect::{DynamicMessage, SerializeOptions};
use serde_json::{Value, json};

use super::study::{Study, Term};
use crate::api::pb;
use crate::cli::spec;
use crate::cli::table::Group;
use crate::cli::text::in_flags;

/// The `FitResponse` or, for groups, a list with each one's label and its response or error.
pub(super) fn responses(study: &Study) -> Result<Value> {
    let mut results = Vec::new();
    for (group, outcome) in &study.outcomes {
        let response = match outcome {
            Ok(reply) => proto3(&in_table_rows(study, group, reply))?,
            Err(problem) => {
                results.push(json!({"group": group.label, "error": problem}));
                continue;
            }
        };
        if group.label.is_none() {
            return Ok(response);
        }
        results.push(json!({"group": group.label, "response": response}));
    }
    Ok(results.into())
}

/// `reply` without its diagnostics, and with indices that count all the rows of the table.
fn in_table_rows(study: &Study, group: &Group, reply: &pb::FitResponse) -> pb::FitResponse {
    let (kept, skipped) = (&study.frame.lines, &study.frame.skipped_lines);
    let index = |&line: &usize| {
        let before = |lines: &[usize]| lines.partition_point(|&other| other < line) as u32;
        before(kept) + before(skipped)
    };
    let in_table = |indices: &[u32]| study.lines(group, indices).iter().map(index).collect();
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
        ..reply.clone()
    }
}

fn proto3<M: Message + Name>(message: &M) -> Result<Value> {
    let mut dynamic = DynamicMessage::new(spec::descriptor(M::NAME)?);
    dynamic.transcode_from(message)?;
    let options = SerializeOptions::new().skip_default_fields(false);
    Ok(dynamic.serialize_with_options(serde_json::value::Serializer, &options)?)
}

pub(super) fn summary(study: &Study) -> Value {
    let term = |Term { name, estimate, spread }| {
        json!({
            "name": name,
            "estimate": estimate,
            "standard_error": spread.map(|[error, ..]| error),
            "interval": spread.map(|[_, ends @ ..]| ends),
        })
    };
    let fits = study.outcomes.iter().map(|(group, outcome)| match outcome {
        Err(problem) => json!({"group": group.label, "rows": group.rows.len(), "error": problem}),
        Ok(reply) => {
            let knots = reply.model.as_ref().and_then(|model| model.knots.as_ref());
            let warnings = reply.warnings.iter().map(|warning| {
                json!({
                    "reason": warning.reason,
                    "message": in_flags(&warning.message),
                    "lines": study.lines(group, &warning.rows),
                })
            });
            json!({
                "group": group.label,
                "rows": group.rows.len(),
                "terms": study.terms(reply).into_iter().map(term).collect_vec(),
                "knots": knots.map(|knots| json!({"x": knots.x, "y": knots.y})),
                "scale": reply.scale,
                "r_squared": reply.r_squared,
                "exact_fit": reply.exact_fit,
                "outlier_lines": study.lines(group, &reply.outliers),
                "outlier_threshold": reply.outlier_threshold,
                "converged": reply.converged,
                "warnings": warnings.collect_vec(),
            })
        }
    });
    let dates = study.columns().filter(|column| column.is_date).map(|column| &column.name);
    json!({
        "target": study.target.name,
        "features": study.features.iter().map(|feature| &feature.name).collect_vec(),
        "dates": dates.collect_vec(),
        "level": study.level,
        "skipped_lines": study.frame.skipped_lines,
        "fits": fits.collect_vec(),
    })
}
