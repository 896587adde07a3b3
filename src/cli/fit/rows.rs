//! Each row's results as CSV.

use anyhow::Result;
use itertools::Itertools;

use super::Study;
use crate::cli::text::printable;

pub(super) fn csv(study: &Study) -> Result<Vec<u8>> {
    // Quotes keep a label whole in spreadsheets that would split it at a semicolon.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    let names = study.frame.group_name.iter().chain([&study.target.name]).map(|name| inert(name));
    let results =
        ["fitted", "residual", "robust_weight", "outlier", "outlier_score"].map(str::to_owned);
    writer.write_record(["line".to_owned()].into_iter().chain(names).chain(results))?;

    let rows = study
        .points()
        .flat_map(|(group, points)| points.into_iter().map(move |point| (group, point)));
    for (group, point) in rows.sorted_by_key(|(_, point)| point.row) {
        let numbers =
            [study.target.values[point.row], point.fitted, point.residual, point.robust_weight];
        let mut cells = vec![study.frame.lines[point.row].to_string()];
        cells.extend(group.label.as_deref().map(inert));
        cells.extend(numbers.map(|number| format!("{number:?}")));
        cells.push(point.is_outlier.map_or(String::new(), |flag| u8::from(flag).to_string()));
        cells.push(point.outlier_score.map_or(String::new(), |score| format!("{score:?}")));
        writer.write_record(cells)?;
    }
    Ok(writer.into_inner()?)
}

/// `text` in a form that a spreadsheet does not take for a formula.
fn inert(text: &str) -> String {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    format!("{}{}", if formula { "'" } else { "" }, printable(text))
}
