//! A series over time: the whole of it and, if that hides its detail, close-ups of what matters most.

use std::ops::Range;

use itertools::Itertools;
use svg::Node;
use svg::node::element::{Group, Title};

use super::view::{Area, TimeView};
use super::{AxisScale, CHARACTER, Outlier, document, fitted, label};
use crate::cli::text::printable;

const WIDTH: f64 = 1100.0;
const WHOLE: Area = Area { left: 80.0, right: WIDTH - 45.0, top: 70.0, bottom: 350.0 };
/// Room for the ticks and the title of an axis.
const FOOT: f64 = 50.0;
const CLOSE_UP_HEIGHT: f64 = 170.0;
const CLOSE_UP_NAMES: [&str; 3] = ["A", "B", "C"];
/// Two pixels for each.
const CLOSE_UP_POINTS: usize = 144;

pub struct TimeChart {
    pub title: String,
    /// It stands at the top right.
    pub remark: String,
    pub across: (String, AxisScale),
    /// From left to right.
    pub points: Vec<TimePoint>,
    pub stretches: Vec<Stretch>,
}

/// A number that is not finite is not drawn.
pub struct TimePoint {
    pub x: f64,
    pub value: f64,
    pub center: f64,
    pub trend: f64,
    pub band: Option<[f64; 2]>,
    pub flag: Option<Outlier>,
}

/// A part of the time axis, or one moment.
pub struct Stretch {
    pub kind: StretchKind,
    pub ends: [f64; 2],
    pub label: String,
    /// The largest get the close-ups.
    pub size: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StretchKind {
    Shift,
    Event,
    Unjudged,
}

/// What the legend calls the parts of a [`TimePoint`].
pub struct Wording {
    pub center: &'static str,
    pub band: &'static str,
    pub flag: &'static str,
}

impl TimePoint {
    pub fn new(x: f64, value: f64) -> Self {
        Self { x, value, center: f64::NAN, trend: f64::NAN, band: None, flag: None }
    }
}

/// The `time_charts` as SVG, one above the other.
pub fn time_charts(time_charts: impl Iterator<Item = TimeChart>, wording: &Wording) -> String {
    document(WIDTH, time_charts.map(|chart| chart.draw(wording)).collect())
}

impl TimeChart {
    pub fn new(title: String, across: (String, AxisScale)) -> Self {
        Self { title, remark: String::new(), across, points: Vec::new(), stretches: Vec::new() }
    }

    /// With its height.
    fn draw(&self, wording: &Wording) -> (Group, f64) {
        let whole = TimeView::new(self, &self.points, WHOLE);
        let close_ups = if whole.is_crowded() { self.close_ups() } else { Vec::new() };
        let mut layer = self.headings();
        whole.draw(&mut layer);
        whole.draw_legend(&mut layer, wording, !close_ups.is_empty());

        let top = WHOLE.bottom + FOOT + 25.0;
        let pitch = WHOLE.right / close_ups.len().max(1) as f64;
        for (place, (points, caption)) in close_ups.iter().enumerate() {
            let (start, name) = (pitch * place as f64, CLOSE_UP_NAMES[place]);
            let (left, right) = ((start + WHOLE.left).round(), (start + pitch).round());
            let area = Area { left, right, top, bottom: top + CLOSE_UP_HEIGHT };
            let points = &self.points[points.clone()];
            whole.draw_bracket(&mut layer, points, name);
            TimeView::new(self, points, area).draw(&mut layer);
            let caption = fitted(&format!("{name}: {caption}"), right - left);
            layer.append(label(&caption, left, top - 8.0, "start"));
        }
        (layer, FOOT + if close_ups.is_empty() { WHOLE.bottom } else { top + CLOSE_UP_HEIGHT })
    }

    fn headings(&self) -> Group {
        let Area { left, right, bottom, .. } = WHOLE;
        let room = (right - left - CHARACTER * self.remark.chars().count() as f64) * 0.8;
        let title = label(&fitted(&self.title, room), left, 24.0, "start").set("font-size", 15);
        Group::new()
            .add(Group::new().add(Title::new(printable(&self.title))).add(title))
            .add(label(&self.remark, right, 24.0, "end").set("fill", "#555"))
            .add(label(&self.across.0, (left + right) / 2.0, bottom + 38.0, "middle"))
    }

    /// The points and the caption of each, from left to right: the end of the series, and its
    /// largest findings of each kind in turn.
    fn close_ups(&self) -> Vec<(Range<usize>, String)> {
        let count = self.points.len();
        let ahead = self.points.iter().rev().take_while(|point| point.value.is_nan()).count();
        let end = count.saturating_sub(CLOSE_UP_POINTS.max(2 * ahead))..count;
        let mut chosen = vec![(end, "the end".to_owned())];

        let largest_first = |findings: Vec<(f64, f64, &'_ str)>| {
            let sorted = findings.into_iter().sorted_by(|a, b| b.0.total_cmp(&a.0));
            sorted.map(|(_, x, caption)| (x, caption.to_owned())).collect_vec()
        };
        let stretches = self.stretches.iter().filter(|each| each.kind != StretchKind::Unjudged);
        let stretches = stretches.map(|each| (each.size, each.ends[0], each.label.as_str()));
        let flags = self.points.iter().filter_map(|point| {
            point.flag.as_ref().map(|flag| (flag.size, point.x, flag.label.as_str()))
        });
        let findings = largest_first(stretches.collect()).into_iter();
        for (x, caption) in findings.interleave(largest_first(flags.collect())) {
            let point = self.points.partition_point(|point| point.x < x);
            let start = point.saturating_sub(CLOSE_UP_POINTS / 2);
            let points = start..count.min(start + CLOSE_UP_POINTS);
            let is_apart = |(other, _): &(Range<usize>, _)| {
                other.end <= points.start || points.end <= other.start
            };
            if chosen.len() < CLOSE_UP_NAMES.len() && chosen.iter().all(is_apart) {
                chosen.push((points, caption));
            }
        }
        chosen.sort_by_key(|(points, _)| points.start);
        chosen
    }
}
