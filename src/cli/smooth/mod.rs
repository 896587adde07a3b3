//! `lossd smooth`.

mod arguments;
mod picture;
mod report;

use std::io::Write;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::backend::Backend;
use super::series::{Clock, InputSeries, SeriesFile};
use super::sheet::save;
use crate::api::pb;
pub(super) use arguments::Arguments;

struct SmoothedSeries<'a> {
    series: &'a InputSeries,
    outcome: Result<pb::SmoothResponse, String>,
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    arguments.check_outputs()?;
    let file = arguments.source.read(&arguments.period)?;
    let options = arguments.options(&file)?;
    file.series.iter().for_each(|series| file.warn_of_infinities(series, 0));

    let backend = Backend::new(&arguments.remote, file.series.len())?;
    let all = file.series.iter().map(|series| smooth(&file, series, &options, &backend));
    let all = all.collect_vec();
    drop(backend);
    let failures = all.iter().filter_map(|each| each.outcome.as_ref().err()).collect_vec();
    ensure!(failures.len() < all.len(), "{}", failures[0]);

    if let Some(path) = &arguments.rows {
        save(path, &report::rows(&file, &all)?)?;
    }
    if let Some(path) = &arguments.plot {
        save(path, picture::svg(&file, &all).as_bytes())?;
    }
    let were_sought = arguments.period.is_empty() && !arguments.no_seasons;
    match arguments.json {
        true => super::json::print(&report::json(&file, &all)?, out)?,
        false => report::text(&file, &all, were_sought, out)?,
    }
    ensure!(
        failures.is_empty(),
        "{} of the {} series could not be smoothed",
        failures.len(),
        all.len()
    );
    Ok(())
}

fn smooth<'a>(
    file: &SeriesFile,
    series: &'a InputSeries,
    options: &pb::SmoothRequest,
    backend: &Backend,
) -> SmoothedSeries<'a> {
    let [values, time] = series.tensors(0);
    let time = time.filter(|_| file.clock != Clock::Rows);
    let outcome = backend.smooth(&pb::SmoothRequest { series: values, time, ..options.clone() });
    SmoothedSeries { series, outcome: outcome.map_err(|refusal| file.explain(&refusal, series, 0)) }
}

impl SmoothedSeries<'_> {
    fn answered(&self) -> Option<(&InputSeries, &pb::SmoothResponse)> {
        Some((self.series, self.outcome.as_ref().ok()?))
    }
}
