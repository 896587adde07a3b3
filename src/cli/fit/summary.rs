//! A fit for reading, and as JSON.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use prost_reflect::DynamicMessage;
use serde_json::{Value, json};

use super::Study;
use crate::cli::spec;
use crate::cli::table::Group;
use crate::cli::text::{aligned, counted_lines, printable, quoted, rounded};
use crate::fit::t_quantile;
use crate::grpc::pb::{self, fit_request::Estimator};

const DIGITS: usize = 6;

struct Term<'a> {
    name: &'a str,
    estimate: f64,
    /// The standard error, and the ends of the interval.
    spread: Option<[f64; 3]>,
}

/// None for a monotone function.
fn terms<'a>(study: &'a Study, reply: &pb::FitResponse, level: f64) -> Vec<Term<'a>> {
    let Some(model) = reply.model.as_ref().filter(|model| model.knots.is_none()) else {
        return Vec::new();
    };
    let intercept = (!study.options.no_intercept).then_some(("(intercept)", &model.intercept));
    let slopes = study.features.iter().map(|feature| &*feature.name).zip(&model.coefficients);
    let t = model.uncertainty.as_ref().map(|known| t_quantile(level, known.degrees_of_freedom));
    let terms =
        intercept.into_iter().chain(slopes).enumerate().map(|(index, (name, &estimate))| {
            let spread = reply
                .standard_errors
                .get(index)
                .zip(t)
                .map(|(&error, t)| [error, estimate - t * error, estimate + t * error]);
            Term { name, estimate, spread }
        });
    terms.collect()
}

fn outlier_lines(study: &Study, group: &Group, reply: &pb::FitResponse) -> Vec<usize> {
    reply
        .outliers
        .iter()
        .filter_map(|&index| group.rows.get(index as usize))
        .map(|&row| study.frame.lines[row])
        .collect()
}

pub(super) fn text(study: &Study, level: f64, out: &mut dyn Write) -> Result<()> {
    let method = match study.options.estimator {
        None | Some(Estimator::Mm(_)) => "MM",
        Some(Estimator::M(_)) => "M",
        Some(Estimator::Quantile(_)) => "Quantile",
        Some(Estimator::Penalized(_)) => "Penalized",
        Some(Estimator::Isotonic(_)) => "Isotonic",
    };
    for (index, (group, outcome)) in study.outcomes.iter().enumerate() {
        let within = study
            .frame
            .group_name
            .as_ref()
            .zip(group.label.as_ref())
            .map(|(name, label)| format!(" where {} is {}", printable(name), quoted(label)));
        let gap = if index > 0 { "\n" } else { "" };
        writeln!(
            out,
            "{gap}{method} fit of {} on {} rows{}\n",
            printable(&study.target.name),
            group.rows.len(),
            within.unwrap_or_default()
        )?;
        match outcome {
            Err(problem) => writeln!(out, "No fit: {problem}")?,
            Ok(reply) => {
                aligned(&estimates(study, reply, level), 1, out)?;
                writeln!(
                    out,
                    "\nScale: {}{}",
                    rounded(reply.scale, DIGITS),
                    if reply.exact_fit { " (an exact fit)" } else { "" }
                )?;
                if let Some(share) = reply.r_squared {
                    writeln!(out, "Robust R-squared: {}", rounded(share, 4))?;
                }
                writeln!(out, "Outliers: {}", counted_lines(&outlier_lines(study, group, reply)))?;
            }
        }
    }
    for column in study.features.iter().chain([&study.target]).filter(|column| column.is_date) {
        writeln!(out, "{} is counted in days since 1970-01-01.", printable(&column.name))?;
    }
    Ok(())
}

/// The table of coefficients, or of a monotone function's corners.
fn estimates(study: &Study, reply: &pb::FitResponse, level: f64) -> Vec<Vec<String>> {
    if let Some(knots) = reply.model.as_ref().and_then(|model| model.knots.as_ref()) {
        let head = study
            .features
            .iter()
            .chain([&study.target])
            .map(|column| printable(&column.name))
            .collect();
        let corners =
            knots.x.iter().zip(&knots.y).map(|(&x, &y)| vec![rounded(x, 15), rounded(y, DIGITS)]);
        return [head].into_iter().chain(corners).collect();
    }
    let terms = terms(study, reply, level);
    let mut head = vec![String::new(), "estimate".to_owned()];
    if terms.iter().any(|term| term.spread.is_some()) {
        head.push("std. error".to_owned());
        head.extend(
            [1.0 - level, 1.0 + level].map(|twice| format!("{}%", rounded(50.0 * twice, DIGITS))),
        );
    }
    let rows = terms.iter().map(|term| {
        let numbers = [term.estimate].into_iter().chain(term.spread.into_iter().flatten());
        [printable(term.name)]
            .into_iter()
            .chain(numbers.map(|number| rounded(number, DIGITS)))
            .collect()
    });
    [head].into_iter().chain(rows).collect()
}

pub(super) fn json(study: &Study, level: f64) -> Result<Value> {
    let fits = study.outcomes.iter().map(|(group, outcome)| {
        let reply = match outcome {
            Ok(reply) => reply,
            Err(problem) => return Ok(json!({"group": group.label, "rows": group.rows.len(), "error": problem})),
        };
        let terms = terms(study, reply, level).into_iter().map(|Term { name, estimate, spread }| {
            json!({"name": name, "estimate": estimate, "standard_error": spread.map(|[error, ..]| error), "interval": spread.map(|[_, ends @ ..]| ends)})
        });
        let mut model = DynamicMessage::new(spec::descriptor("Model")?);
        model.transcode_from(&reply.model.clone().unwrap_or_default())?;
        anyhow::Ok(json!({
            "group": group.label,
            "rows": group.rows.len(),
            "terms": terms.collect_vec(),
            "scale": reply.scale,
            "r_squared": reply.r_squared,
            "exact_fit": reply.exact_fit,
            "outlier_lines": outlier_lines(study, group, reply),
            "model": serde_json::to_value(model)?,
        }))
    });
    Ok(json!({
        "target": study.target.name,
        "features": study.features.iter().map(|feature| &feature.name).collect_vec(),
        "dates": study.features.iter().chain([&study.target]).filter(|column| column.is_date).map(|column| &column.name).collect_vec(),
        "level": level,
        "skipped_lines": study.frame.skipped_lines,
        "fits": fits.collect::<Result<Vec<_>>>()?,
    }))
}
