//! The draws of a posterior, as CSV.

use anyhow::Result;
use indexmap::IndexSet;
use itertools::{Itertools, izip};

use super::effects::label;
use super::results::Results;
use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::sheet::{heading, inert, number, writer};

const OF_A_DRAW: [&str; 3] = ["chain", "draw", "diverging"];

/// A row for each draw of each group's fit. The parameters that a fit lacks are empty.
pub(super) fn sheet(results: &Results) -> Result<Vec<u8>> {
    let all: IndexSet<String> = results.fits().flat_map(|(_, reply)| names(reply)).collect();
    let taken = OF_A_DRAW.into_iter().collect();
    let mut head = results.frame.group_name.iter().map(|name| heading(name, &taken)).collect_vec();
    head.extend(OF_A_DRAW.map(str::to_owned));
    head.extend(all.iter().map(|name| heading(name, &taken)));
    let mut writer = writer(Vec::new());
    writer.write_record(head)?;

    for (group, reply) in results.fits() {
        let Some(sampling) = &reply.sampling else { continue };
        let columns = names(reply).iter().filter_map(|name| all.get_index_of(name)).collect_vec();
        for (place, draw) in (0_u32..).zip(numbers(&reply.draws).chunks(columns.len())) {
            let diverging = sampling.divergences.binary_search(&place).is_ok();
            let mut cells = group.label.iter().map(|label| inert(label)).collect_vec();
            cells.extend(
                [place / sampling.draws, place % sampling.draws, diverging.into()]
                    .map(|own| own.to_string()),
            );
            let mut values = vec![None; all.len()];
            izip!(&columns, draw).for_each(|(&column, &value)| values[column] = Some(value));
            writer.write_record(cells.into_iter().chain(values.into_iter().map(number)))?;
        }
    }
    Ok(writer.into_inner()?)
}

/// Those of a draw's entries. An effect is named as in `(1 | site)[north]`.
fn names(reply: &pb::FitResponse) -> Vec<String> {
    let others = reply.sampling.iter().flat_map(|sampling| &sampling.parameters);
    let effects = reply.model.iter().flat_map(|model| &model.groups).flat_map(|term| {
        (0..term.effects.len()).map(move |level| {
            let mut labels =
                term.factors.iter().filter_map(|factor| label(term, level, &factor.name));
            format!("{}[{}]", term.term, labels.join(":"))
        })
    });
    let mut seen = IndexSet::new();
    // A feature may be called sigma.
    for mut name in reply.summary.iter().chain(others).map(|line| line.name.clone()).chain(effects)
    {
        while !seen.insert(name.clone()) {
            name.push('_');
        }
    }
    seen.into_iter().collect()
}
