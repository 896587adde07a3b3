//! `--compare`: the differences between the levels of a factor, as CSV.

use std::io::Write;

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::table::Predictor;
use crate::api::pb;
use crate::cli::backend::Backend;
use crate::cli::models::score_scale;
use crate::cli::sheet::{heading, inert, number, writer};
use crate::cli::text::note;

const OF_A_PAIR: [&str; 7] =
    ["level", "baseline", "difference", "standard_error", "lower", "upper", "p_value"];

/// A row for each pair of the levels of `factor`, in each group.
pub(super) fn run(predictor: &Predictor, factor: &str, out: &mut dyn Write) -> Result<()> {
    let Predictor { arguments, frame, .. } = predictor;
    let backend = Backend::new(&arguments.remote, frame.groups.len())?;
    let taken = OF_A_PAIR.into_iter().collect();
    let mut head = frame.group_name.iter().map(|name| heading(name, &taken)).collect_vec();
    head.extend(OF_A_PAIR.map(str::to_owned));
    let mut writer = writer(Vec::new());
    writer.write_record(head)?;
    for group in &frame.groups {
        let request = pb::PredictRequest {
            compare: factor.to_owned(),
            ..predictor.request(predictor.model(group)?, &group.rows)
        };
        let reply = backend.predict(&request);
        let reply = reply.map_err(|refusal| anyhow!(predictor.explain(&refusal, &group.rows)))?;
        for pair in reply.comparisons {
            let labels = group.label.iter().chain([&pair.level, &pair.baseline]);
            let numbers =
                [Some(pair.estimate), pair.standard_error, pair.lower, pair.upper, pair.p_value];
            writer.write_record(labels.map(|label| inert(label)).chain(numbers.map(number)))?;
        }
    }
    drop(backend);
    if let Some(scale) = predictor.models.all().first().and_then(|model| score_scale(model)) {
        note(format!("the differences are in the {scale} of the response"));
    }
    Ok(out.write_all(&writer.into_inner()?)?)
}
