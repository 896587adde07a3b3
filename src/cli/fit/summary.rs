//! A study for reading.

use std::io::Write;

use anyhow::Result;

use super::Study;
use crate::api::pb::{self, fit_request::Estimator};
use crate::cli::table::Group;
use crate::cli::text::{aligned, counted_lines, in_flags, printable, quoted, rounded};

const DIGITS: usize = 6;

pub(super) fn text(study: &Study, out: &mut dyn Write) -> Result<()> {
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
                aligned(&estimates(study, reply), 1, out)?;
                verdicts(study, group, reply, out)?;
            }
        }
    }
    for column in study.columns().filter(|column| column.is_date) {
        writeln!(out, "{} is counted in days since 1970-01-01.", printable(&column.name))?;
    }
    Ok(())
}

/// What follows the table: how well the model fits, and what to be wary of.
fn verdicts(
    study: &Study,
    group: &Group,
    reply: &pb::FitResponse,
    out: &mut dyn Write,
) -> Result<()> {
    writeln!(out)?;
    if reply.exact_fit {
        writeln!(out, "Scale: 0 (an exact fit)")?;
    } else if reply.scale > 0.0 {
        writeln!(out, "Scale: {}", rounded(reply.scale, DIGITS))?;
    }
    if let Some(r_squared) = reply.r_squared {
        writeln!(out, "Robust R-squared: {}", rounded(r_squared, 4))?;
    }
    match reply.outlier_threshold {
        None => writeln!(out, "Outliers: not assessed")?,
        Some(threshold) => {
            writeln!(out, "Outliers: {}", counted_lines(&study.lines(group, &reply.outliers)))?;
            if !reply.exact_fit {
                writeln!(out, "Outlier threshold: {} scales", rounded(threshold, 3))?;
            }
        }
    }
    if !reply.converged {
        writeln!(out, "Warning: --max-iterations stopped the fit before it converged.")?;
    }
    for warning in &reply.warnings {
        writeln!(out, "Warning: {}.", in_flags(&warning.message))?;
        if !warning.rows.is_empty() {
            writeln!(
                out,
                "  Rows concerned: {}",
                counted_lines(&study.lines(group, &warning.rows))
            )?;
        }
    }
    Ok(())
}

/// The table of coefficients, or of a monotone function's knots.
fn estimates(study: &Study, reply: &pb::FitResponse) -> Vec<Vec<String>> {
    if let Some(knots) = reply.model.as_ref().and_then(|model| model.knots.as_ref()) {
        let head = study.columns().map(|column| printable(&column.name)).collect();
        let points =
            knots.x.iter().zip(&knots.y).map(|(&x, &y)| vec![rounded(x, 15), rounded(y, DIGITS)]);
        return [head].into_iter().chain(points).collect();
    }
    let terms = study.terms(reply);
    let mut head = vec![String::new(), "estimate".to_owned()];
    if terms.iter().any(|term| term.spread.is_some()) {
        head.push("std. error".to_owned());
        head.extend(
            [1.0 - study.level, 1.0 + study.level]
                .map(|twice| format!("{}%", rounded(50.0 * twice, DIGITS))),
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
