//! The warnings of many requests, gathered into one note of each kind.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::api::{pb, rpc::Status};
use crate::cli::backend::numbers;
use crate::cli::flags::{fault, in_flags};
use crate::cli::text::{counted_lines, note};
use crate::fit::Concern;

const NO_ENDS: &str =
    "the model is too uncertain to bound some x, so the ends of their intervals are left empty";

#[derive(Default)]
pub(super) struct Doubts {
    /// The lines that each message is about.
    lines: IndexMap<String, Vec<usize>>,
    /// Each group's responses that have no x: what was first said of them, and their lines.
    beyond: IndexMap<Option<String>, (String, Vec<usize>)>,
}

impl Doubts {
    /// Adds the warnings of a `reply` for the rows on these `lines`, which are in `group`.
    pub fn add(&mut self, reply: &pb::PredictResponse, group: &Option<String>, lines: &[usize]) {
        for warning in &reply.warnings {
            let message = in_flags(&warning.message, &warning.setting);
            let own = warning.rows.iter().filter_map(|&row| lines.get(row as usize)).copied();
            match warning.reason == Concern::BeyondCurve.name() {
                true => self.add_beyond(group, message, own),
                false => self.lines.entry(message).or_default().extend(own),
            }
        }
    }

    pub fn add_beyond(
        &mut self,
        group: &Option<String>,
        message: String,
        lines: impl IntoIterator<Item = usize>,
    ) {
        self.beyond.entry(group.clone()).or_insert((message, Vec::new())).1.extend(lines);
    }

    /// Adds those of the `lines` at which an interval of this `reply` to `inverse` lacks an end.
    pub fn add_unbounded(&mut self, reply: &pb::PredictResponse, lines: &[usize]) {
        let intervals = reply.confidence.iter().chain(&reply.prediction);
        let ends = intervals.flat_map(|own| [numbers(&own.lower), numbers(&own.upper)]);
        let unbounded = ends.flat_map(|ends| ends.into_iter().zip(lines));
        for (_, &line) in unbounded.filter(|(end, _)| end.abs() == f64::MAX) {
            self.lines.entry(NO_ENDS.to_owned()).or_default().push(line);
        }
    }

    pub fn tell(self) {
        for (message, lines) in self.beyond.into_values() {
            note(format!("{message}. Rows left empty: {}", counted_lines(&lines)));
        }
        for (message, lines) in self.lines {
            match &lines.into_iter().sorted().dedup().collect_vec()[..] {
                [] => note(message),
                lines => note(format!("{message}. Rows concerned: {}", counted_lines(lines))),
            }
        }
    }
}

/// Whether a request was refused because none of its responses has an inverse. They are all finite,
/// so nothing else can be wrong with one of them.
pub(super) fn is_beyond_curve(refusal: &Status) -> bool {
    let fault = fault(refusal);
    fault.field == "inverse" && !fault.index.is_empty()
}
