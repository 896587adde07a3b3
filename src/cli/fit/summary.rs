//! Results for reading.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;

use super::brief::{self, DIGITS};
use super::results::{Results, quantiles};
use crate::api::pb;
use crate::cli::flags::in_flags;
use crate::cli::models::{absorbed, feature_count, is_smooth, planes, score_scale};
use crate::cli::table::Group;
use crate::cli::text::{aligned, counted_lines, printable, quoted, rounded};

/// No approximation is good this far into its tail.
const LEAST_P_VALUE: f64 = 1e-16;
/// Chains that never moved have an R-hat with hundreds of digits.
const MOST_R_HAT: f64 = 1e6;

pub(super) fn text(results: &Results, out: &mut dyn Write) -> Result<()> {
    let usual = results.fits().next().map_or("", |(_, reply)| &reply.method);
    for (index, (group, outcome)) in results.outcomes.iter().enumerate() {
        let within = results
            .frame
            .group_name
            .as_ref()
            .zip(group.label.as_ref())
            .map(|(name, label)| format!(" where {} is {}", printable(name), quoted(label)));
        let method = outcome.as_ref().map_or(usual, |reply| &reply.method);
        let gap = if index > 0 { "\n" } else { "" };
        writeln!(
            out,
            "{gap}{method}\n{} on {} rows{}\n",
            printable(&results.title()),
            group.rows.len(),
            within.unwrap_or_default()
        )?;
        match outcome {
            Err(problem) => writeln!(out, "No fit: {problem}")?,
            Ok(reply) => {
                for (place, (tau, own)) in quantiles(reply).enumerate() {
                    writeln!(out, "{}tau = {tau}", if place > 0 { "\n" } else { "" })?;
                    aligned(&estimates(results, own), 1, out)?;
                    tests(own, out)?;
                }
                if let Some(table) = brief::table(results, reply) {
                    aligned(&table.rows, table.left, out)?;
                    table.remark.iter().try_for_each(|remark| writeln!(out, "{remark}"))?;
                } else if reply.quantiles.is_empty() {
                    match estimates(results, reply) {
                        only_head if only_head.len() == 1 => {
                            writeln!(out, "No coefficients to show.")?
                        }
                        table => aligned(&table, 1, out)?,
                    }
                    tests(reply, out)?;
                }
                components(reply, out)?;
                differences(results, group, reply, out)?;
                verdicts(results, group, reply, out)?;
            }
        }
    }
    for column in results.columns().filter(|column| column.is_date()) {
        writeln!(out, "{} is counted in days since 1970-01-01.", printable(&column.name))?;
    }
    Ok(())
}

/// What follows the table: how well the model fits, and what to be wary of.
fn verdicts(
    results: &Results,
    group: &Group,
    reply: &pb::FitResponse,
    out: &mut dyn Write,
) -> Result<()> {
    writeln!(out)?;
    let factors = reply.model.iter().flat_map(absorbed);
    let factors =
        factors.map(|own| format!("{} ({} levels)", own.term, own.effects.len())).join(", ");
    if !factors.is_empty() {
        writeln!(out, "Absorbed: {}", printable(&factors))?;
    }
    if let Some(names) = results.clustered_by(reply) {
        let how = if reply.clustered_by.is_empty() { "" } else { " (set --cluster to choose)" };
        writeln!(out, "Errors clustered by: {}{how}", printable(&names))?;
    }
    if !reply.estimand.is_empty() {
        writeln!(out, "Estimates: {}", reply.estimand)?;
    }
    let has_one_score = reply.model.as_ref().is_some_and(|model| model.classes.is_empty());
    if let Some([negative, positive]) = results.classes(reply).as_deref().filter(|_| has_one_score)
    {
        writeln!(out, "Response: {} against {}", quoted(positive), quoted(negative))?;
    }
    if reply.exact_fit {
        writeln!(out, "Scale: 0 (an exact fit)")?;
    } else if let Some(pb::Sampling { chains, draws, divergences, .. }) = &reply.sampling {
        writeln!(out, "Draws: {draws} in each of {chains} chains; {} diverged", divergences.len())?;
    } else if reply.scale > 0.0 {
        writeln!(out, "Scale: {}", rounded(reply.scale, DIGITS))?;
    }
    if let Some(dispersion) = reply.dispersion {
        writeln!(out, "Dispersion: {}", rounded(dispersion, 4))?;
    }
    if let Some((path, place)) = reply.path.as_ref().map(|path| (path, path.chosen as usize)) {
        let [loss, error] =
            [&path.validation_loss, &path.validation_error].map(|all| rounded(all[place], 4));
        let used = reply.model.as_ref().map_or(0, features_in_use);
        writeln!(
            out,
            "Held-out loss: {loss} (standard error {error}), with {used} features in use"
        )?;
    }
    if let Some(gap) = reply.duality_gap {
        let (objective, gap) = (rounded(reply.objective, DIGITS), rounded(gap, 2));
        writeln!(out, "Objective: {objective}, with a relative duality gap of {gap}")?;
    }
    if let Some(r_squared) = reply.r_squared {
        writeln!(out, "Robust R-squared: {}", rounded(r_squared, 4))?;
    }
    match reply.outlier_threshold {
        None => writeln!(out, "Outliers: not assessed")?,
        Some(threshold) => {
            writeln!(out, "Outliers: {}", counted_lines(&results.lines(group, &reply.outliers)))?;
            if !reply.exact_fit {
                writeln!(out, "Outlier threshold: {} scales", rounded(threshold, 3))?;
            }
        }
    }
    if !reply.converged {
        writeln!(out, "Warning: --max-iterations stopped the fit before it converged.")?;
    }
    for warning in &reply.warnings {
        writeln!(out, "Warning: {}.", in_flags(&warning.message, &warning.setting))?;
        if !warning.rows.is_empty() {
            writeln!(
                out,
                "  Rows concerned: {}",
                counted_lines(&results.lines(group, &warning.rows))
            )?;
        }
    }
    Ok(())
}

/// How many features have a coefficient that is not 0, in any class.
fn features_in_use(model: &pb::Model) -> usize {
    let planes = planes(model);
    let is_used = |&place: &usize| {
        planes.iter().any(|plane| plane.coefficients.get(place).is_some_and(|&b| b != 0.0))
    };
    (0..feature_count(model)).filter(is_used).count()
}

/// The table of coefficients, or of a monotone function's knots.
fn estimates(results: &Results, reply: &pb::FitResponse) -> Vec<Vec<String>> {
    if let Some(knots) = reply.model.as_ref().and_then(|model| model.knots.as_ref()) {
        let feature = reply.model.iter().flat_map(|model| &model.feature_names).map(String::as_str);
        let head = feature.chain([results.response()]).map(printable).collect();
        let points =
            knots.x.iter().zip(&knots.y).map(|(&x, &y)| vec![rounded(x, 15), rounded(y, DIGITS)]);
        return [head].into_iter().chain(points).collect();
    }
    let others = reply.sampling.iter().flat_map(|sampling| &sampling.parameters);
    let lines = reply.summary.iter().chain(others).cloned().collect_vec();
    estimate_table(results, "", &lines, !reply.standard_errors.is_empty())
}

/// The `lines`, whose names stand under `corner`.
fn estimate_table(
    results: &Results,
    corner: &str,
    lines: &[pb::Coefficient],
    has_errors: bool,
) -> Vec<Vec<String>> {
    let is_posterior = results.fits().any(|(_, reply)| reply.sampling.is_some());
    let mut head = vec![printable(corner), "estimate".to_owned()];
    if has_errors {
        let ends = [1.0 - results.level, 1.0 + results.level]
            .map(|twice| format!("{}%", rounded(50.0 * twice, DIGITS)));
        head.extend(["std. error".to_owned()].into_iter().chain(ends));
        let last: &[&str] = match is_posterior {
            false => &["p-value"],
            true if lines.iter().any(|line| line.r_hat.is_some()) => {
                &["R-hat", "bulk ESS", "tail ESS"]
            }
            true => &[],
        };
        head.extend(last.iter().map(|&heading| heading.to_owned()));
    }
    let rows = lines.iter().map(|line| {
        let numbers = [Some(line.estimate), line.standard_error, line.lower, line.upper];
        let numbers =
            numbers.map(|number| number.map_or(String::new(), |number| rounded(number, DIGITS)));
        let last = match line.r_hat {
            Some(r_hat) => vec![
                format!("{:.3}", r_hat.min(MOST_R_HAT)),
                format!("{:.0}", line.effective_size()),
                format!("{:.0}", line.tail_effective_size()),
            ],
            None => vec![p_value(line.p_value)],
        };
        [printable(&line.name)].into_iter().chain(numbers).chain(last).take(head.len()).collect()
    });
    [head.clone()].into_iter().chain(rows).collect()
}

/// The tests of whole terms, unless each is of one coefficient and so only repeats its p-value.
fn tests(reply: &pb::FitResponse, out: &mut dyn Write) -> Result<()> {
    let formula = reply.model.as_ref().and_then(|model| model.formula.as_ref());
    let has_curves = formula.is_some_and(|formula| formula.variables.iter().any(is_smooth));
    if reply.tests.iter().all(|test| test.degrees_of_freedom == 1 && !has_curves) {
        return Ok(());
    }
    let head = ["Test of", "statistic", "df", "p-value"].map(str::to_owned).to_vec();
    let rows = reply.tests.iter().map(|test| {
        let statistic =
            test.statistic.map_or(String::new(), |statistic| rounded(statistic, DIGITS));
        vec![
            printable(&test.term),
            statistic,
            test.degrees_of_freedom.to_string(),
            p_value(test.p_value),
        ]
    });
    writeln!(out)?;
    Ok(aligned(&[head].into_iter().chain(rows).collect::<Vec<_>>(), 1, out)?)
}

/// The size of each random term, each smooth one and the residual.
fn components(reply: &pb::FitResponse, out: &mut dyn Write) -> Result<()> {
    if reply.components.is_empty() {
        return Ok(());
    }
    let has_levels = reply.components.iter().any(|own| own.levels.is_some());
    let head = ["Component", "std. deviation", "effective df", "levels"].map(str::to_owned);
    let width = head.len() - usize::from(!has_levels);
    let rows = reply.components.iter().map(|own| {
        [
            printable(&own.term),
            rounded(own.deviation, DIGITS),
            format!("{:.2}", own.degrees_of_freedom),
            own.levels.map_or(String::new(), |count| count.to_string()),
        ]
    });
    let rows = [head].into_iter().chain(rows).map(|row| row[..width].to_vec());
    writeln!(out)?;
    Ok(aligned(&rows.collect_vec(), 1, out)?)
}

/// The tables that `--compare` asks for.
fn differences(
    results: &Results,
    group: &Group,
    reply: &pb::FitResponse,
    out: &mut dyn Write,
) -> Result<()> {
    for compared in results.compared(group) {
        let lines = compared.lines().collect_vec();
        let has_errors = lines.iter().any(|line| line.standard_error.is_some());
        let corner = format!("Differences of {}", compared.factor);
        writeln!(out)?;
        aligned(&estimate_table(results, &corner, &lines, has_errors), 1, out)?;
        if let Some(scale) = reply.model.as_ref().and_then(score_scale) {
            writeln!(out, "They are in the {scale} of the response.")?;
        }
        if has_errors && lines.len() > 1 && reply.sampling.is_none() {
            writeln!(out, "The intervals and p-values hold for all pairs at once (Tukey-Kramer).")?;
        }
    }
    Ok(())
}

fn p_value(value: Option<f64>) -> String {
    match value {
        None => String::new(),
        Some(..LEAST_P_VALUE) => format!("<{LEAST_P_VALUE:e}"),
        Some(value) => rounded(value, 3),
    }
}
