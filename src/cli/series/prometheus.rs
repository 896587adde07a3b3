//! The JSON with which Prometheus answers a range query.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_derive::Deserialize;

use super::InputSeries;
use crate::cli::text::{printable, quoted};

const ASK_FOR_RANGE: &str = "ask /api/v1/query_range, or for a range such as up[1h]";
/// More characters than the headers or the head of a page have.
const WRAPPER_LENGTH: usize = 4096;

#[derive(Deserialize)]
struct QueryReply<R> {
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    data: Option<QueryData<R>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QueryData<R> {
    result_type: String,
    result: R,
}

#[derive(Deserialize)]
struct RangeVector<'a> {
    metric: BTreeMap<String, String>,
    /// Unix seconds, and a number as text.
    #[serde(default, borrow)]
    values: Vec<(f64, SampleValue<'a>)>,
    histograms: Option<IgnoredAny>,
    /// An instant vector has one of these.
    #[serde(alias = "histogram")]
    value: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct SampleValue<'a>(#[serde(borrow)] Cow<'a, str>);

/// Takes the whole reply, or only its list of series, as `promtool query range -o json` prints it.
pub(super) fn read(text: &str) -> Result<Vec<InputSeries>> {
    let vectors = match text.trim_start().starts_with('[') {
        true => parse(text)?,
        false => result(text)?,
    };
    ensure!(!vectors.is_empty(), "the query matched no series; check its labels and its times");
    let all: Vec<InputSeries> = vectors.iter().map(RangeVector::observed).try_collect()?;
    if let Some(name) = all.iter().flat_map(|series| &series.label).duplicates().next() {
        bail!("two series have the same labels, {}", printable(name));
    }
    Ok(all)
}

/// A browser may save the reply within a page, and curl or PowerShell below its headers.
pub(super) fn refuse_wrapped(text: &str) -> Result<()> {
    let start: String = text.chars().filter(|c| !c.is_whitespace()).take(WRAPPER_LENGTH).collect();
    ensure!(
        !start.contains("{\"resultType\":"),
        "the file has other text around a reply of Prometheus; save the JSON alone, as curl -o or Invoke-WebRequest -OutFile does"
    );
    Ok(())
}

fn parse<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        let problem = printable(&error.to_string());
        match error.is_eof() {
            true => anyhow!("the JSON is cut short: {problem}"),
            false => anyhow!(
                "the JSON is not a reply to a Prometheus range query, as Prometheus sends it: {problem}"
            ),
        }
    })
}

fn result(text: &str) -> Result<Vec<RangeVector<'_>>> {
    // The form of the result depends on its type, so that is read first.
    let outline: QueryReply<IgnoredAny> = parse(text)?;
    if let Some(error) = outline.error {
        bail!("Prometheus refused the query: {}", printable(&error));
    }
    for warning in &outline.warnings {
        eprintln!("warning: Prometheus says: {}", printable(warning));
    }
    let data = outline.data.context("the JSON is not a reply of Prometheus: it has no \"data\"")?;
    match data.result_type.as_str() {
        "matrix" => {}
        "vector" => bail!("the result is an instant vector, with no history; {ASK_FOR_RANGE}"),
        other => bail!("the result is a {}, and not series; {ASK_FOR_RANGE}", quoted(other)),
    }
    Ok(parse::<QueryReply<_>>(text)?.data.map(|data| data.result).unwrap_or_default())
}

impl RangeVector<'_> {
    /// Such as `up{job="api"}`, with the labels in order of name.
    fn name(&self) -> String {
        const NAME: &str = "__name__";
        let labels = self.metric.iter().filter(|(label, _)| *label != NAME);
        let labels = labels.map(|(label, value)| format!("{label}={}", serde_json::json!(value)));
        match (self.metric.get(NAME), { labels }.join(",")) {
            (Some(name), labels) if labels.is_empty() => name.clone(),
            (name, labels) => format!("{}{{{labels}}}", name.map_or("", String::as_str)),
        }
    }

    fn observed(&self) -> Result<InputSeries> {
        let name = self.name();
        let shown = printable(&name);
        ensure!(
            self.histograms.is_none(),
            "{shown} holds native histograms; make numbers of them, with histogram_quantile or histogram_count"
        );
        ensure!(self.value.is_none(), "{shown} is an instant vector; {ASK_FOR_RANGE}");
        ensure!(!self.values.is_empty(), "{shown} has no \"values\"");
        let samples = self.values.iter().sorted_by(|a, b| a.0.total_cmp(&b.0));
        let samples = samples.map(|(time, SampleValue(text))| {
            let problem = || format!("{shown} has {} at {time}, which is no number", quoted(text));
            anyhow::Ok((*time, text.parse::<f64>().ok().with_context(problem)?))
        });
        let (times, values) = samples.try_collect()?;
        Ok(InputSeries { label: Some(name), times, values, rows: Vec::new() })
    }
}
