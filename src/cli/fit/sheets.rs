//! Results as CSV: one row for each of the table's, or one for each group.

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::results::Results;
use super::task::FitTask;
use crate::api::pb;
use crate::cli::models::absorbed;
use crate::cli::sheet::{heading, inert, number, writer};
use crate::cli::table::Group;

const OF_A_ROW: [&str; 5] = ["fitted", "residual", "robust_weight", "outlier", "outlier_score"];
const OF_A_GROUP: [&str; 6] = ["rows", "scale", "r_squared", "outliers", "warnings", "error"];
const OF_A_COEFFICIENT: [&str; 5] = ["", "_standard_error", "_lower", "_upper", "_p_value"];

/// Each row's line, group, response and results, and then the table's other columns.
pub(super) fn rows(results: &Results) -> Result<Vec<u8>> {
    let (table, frame) = (results.table(), results.frame);
    let names = table.map_or(&[][..], |table| table.names());
    // A time and an event are no one number, and stay among the table's columns.
    let has_response = results.task() != FitTask::Survival;
    let target = results
        .target()
        .filter(|target| target.numbers().is_some() && !results.has_trials)
        .map(|target| target.position);
    let is_group = |column: usize| Some(&names[column]) == frame.group_name.as_ref();
    let others = (0..names.len())
        .filter(|&column| Some(column) != target && !is_group(column))
        .collect_vec();

    let mut taken: std::collections::HashSet<&str> = OF_A_ROW.into_iter().chain(["line"]).collect();
    let mut head = vec!["line".to_owned()];
    head.extend(
        frame
            .group_name
            .as_deref()
            .into_iter()
            .chain(has_response.then(|| results.response()))
            .map(|name| heading(name, &taken)),
    );
    head.extend(OF_A_ROW.map(str::to_owned));
    taken.insert(results.response());
    head.extend(others.iter().map(|&column| heading(&names[column], &taken)));
    let mut writer = writer(Vec::new());
    writer.write_record(head)?;

    let points = results.fits().flat_map(|(group, reply)| {
        results.points(group, reply).into_iter().map(move |point| (group, point))
    });
    for (group, point) in points.sorted_by_key(|(_, point)| point.row) {
        let mut cells = vec![frame.lines[point.row].to_string()];
        cells.extend(group.label.as_deref().map(inert));
        cells.extend(has_response.then(|| number(point.observed)));
        cells.extend([point.fitted, point.residual, point.robust_weight].map(number));
        cells.push(point.is_outlier.map_or(String::new(), |flag| u8::from(flag).to_string()));
        cells.push(number(point.outlier_score));
        cells.extend(
            others.iter().filter_map(|&column| {
                Some(inert(table?.cell(frame.table_rows[point.row], column)))
            }),
        );
        writer.write_record(cells)?;
    }
    Ok(writer.into_inner()?)
}

/// Each group's label and measures, and then its coefficients and components. Those that it lacks are empty.
pub(super) fn groups(results: &Results) -> Result<Vec<u8>> {
    let all_lines = || results.fits().flat_map(|(group, reply)| lines(results, group, reply));
    let names: IndexSet<String> = all_lines().map(|line| line.name).collect();
    let has_errors = all_lines().any(|line| line.standard_error.is_some());
    let of_terms: IndexSet<String> =
        results.fits().flat_map(|(_, reply)| term_cells(results, reply).into_keys()).collect();
    let suffixes = &OF_A_COEFFICIENT[..if has_errors { OF_A_COEFFICIENT.len() } else { 1 }];
    let taken = OF_A_GROUP.into_iter().collect();
    let mut head = results.frame.group_name.iter().map(|name| heading(name, &taken)).collect_vec();
    head.extend(OF_A_GROUP.map(str::to_owned));
    head.extend(
        names
            .iter()
            .cartesian_product(suffixes)
            .map(|(name, suffix)| heading(&format!("{name}{suffix}"), &taken)),
    );
    head.extend(of_terms.iter().map(|name| heading(name, &taken)));
    let mut writer = writer(Vec::new());
    writer.write_record(&head)?;

    for (group, outcome) in &results.outcomes {
        let mut cells = group.label.iter().map(|label| inert(label)).collect_vec();
        cells.push(group.rows.len().to_string());
        let mut estimates = vec![None; names.len() * suffixes.len()];
        cells.extend(match outcome {
            Err(problem) => {
                [String::new(), String::new(), String::new(), String::new(), inert(problem)]
            }
            Ok(reply) => {
                for line in lines(results, group, reply) {
                    let numbers = [
                        Some(line.estimate),
                        line.standard_error,
                        line.lower,
                        line.upper,
                        line.p_value,
                    ];
                    let start =
                        names.get_index_of(&*line.name).unwrap_or_default() * suffixes.len();
                    estimates[start..][..suffixes.len()]
                        .copy_from_slice(&numbers[..suffixes.len()]);
                }
                let outliers = reply
                    .outlier_threshold
                    .map_or(String::new(), |_| reply.outliers.len().to_string());
                let stopped = (!reply.converged).then_some("NOT_CONVERGED");
                let warnings =
                    reply.warnings.iter().map(|warning| &*warning.reason).chain(stopped).join(" ");
                [number(reply.scale), number(reply.r_squared), outliers, warnings, String::new()]
            }
        });
        cells.extend(estimates.into_iter().map(number));
        let own = outcome.as_ref().map(|reply| term_cells(results, reply)).unwrap_or_default();
        cells.extend(of_terms.iter().map(|name| own.get(name).cloned().unwrap_or_default()));
        writer.write_record(cells)?;
    }
    Ok(writer.into_inner()?)
}

/// A fit's coefficients, a posterior's other parameters, and then its differences, which are named as in `site: b - a`.
fn lines(results: &Results, group: &Group, reply: &pb::FitResponse) -> Vec<pb::Coefficient> {
    let differences = results.compared(group).flat_map(|own| {
        own.lines()
            .map(|line| pb::Coefficient { name: format!("{}: {}", own.factor, line.name), ..line })
    });
    let others = reply.sampling.iter().flat_map(|sampling| sampling.parameters.clone());
    results.coefficients(reply).into_iter().chain(others).chain(differences).collect()
}

/// The cells on a fit's components and absorbed factors, by their headings.
fn term_cells(results: &Results, reply: &pb::FitResponse) -> IndexMap<String, String> {
    let mut cells = IndexMap::new();
    for pb::Component { term, deviation, degrees_of_freedom, levels } in &reply.components {
        cells.insert(format!("{term}_deviation"), number(*deviation));
        cells.insert(format!("{term}_degrees_of_freedom"), number(*degrees_of_freedom));
        cells.extend(levels.map(|count| (format!("{term}_levels"), count.to_string())));
    }
    for factor in reply.model.iter().flat_map(absorbed) {
        cells.insert(format!("{}_levels", factor.term), factor.effects.len().to_string());
        cells.insert(
            "clustered_by".to_owned(),
            inert(&results.clustered_by(reply).unwrap_or_default()),
        );
    }
    cells
}
