//! The effect of each level of the absorbed factors and the random terms, as CSV.

use anyhow::Result;
use indexmap::IndexSet;
use itertools::Itertools;

use super::results::Results;
use crate::api::pb::{self, variable};
use crate::cli::sheet::{heading, inert, number, writer};

const TERM: &str = "term";
const OF_A_LEVEL: [&str; 2] = ["effect", "standard_error"];

/// A row for each level. Each factor has a column, so that the sheet can be joined to the table.
pub(super) fn sheet(results: &Results) -> Result<Vec<u8>> {
    let terms = || {
        results.fits().flat_map(|(group, reply)| {
            reply.model.iter().flat_map(|model| &model.groups).map(move |term| (group, term))
        })
    };
    let factors: IndexSet<&str> =
        terms().flat_map(|(_, term)| &term.factors).map(|factor| &*factor.name).collect();
    let taken = OF_A_LEVEL.into_iter().chain([TERM]).collect();
    let mut head = results.frame.group_name.iter().map(|name| heading(name, &taken)).collect_vec();
    head.push(TERM.to_owned());
    head.extend(factors.iter().map(|name| heading(name, &taken)));
    head.extend(OF_A_LEVEL.map(str::to_owned));
    let mut writer = writer(Vec::new());
    writer.write_record(head)?;

    for (group, term) in terms() {
        for (level, &effect) in term.effects.iter().enumerate() {
            let mut cells =
                group.label.iter().chain([&term.term]).map(|own| inert(own)).collect_vec();
            cells.extend(factors.iter().map(|name| inert(label(term, level, name).unwrap_or(""))));
            cells.extend([number(effect), number(term.errors.get(level).copied())]);
            writer.write_record(cells)?;
        }
    }
    Ok(writer.into_inner()?)
}

/// The label that a `level` of `term` has in the factor of this `name`, if the term has that factor.
pub(super) fn label<'a>(term: &'a pb::GroupEffects, level: usize, name: &str) -> Option<&'a str> {
    let (place, factor) = term.factors.iter().find_position(|factor| factor.name == name)?;
    let Some(variable::Basis::Factor(own)) = &factor.basis else { return None };
    let code = match term.factors.len() {
        1 => level,
        width => *term.cells.get(level * width + place)? as usize,
    };
    own.levels.get(code).map(String::as_str)
}
