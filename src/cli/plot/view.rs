//! One view of a time chart. What it writes is bounded by its pixels, however many points there are.

use itertools::{Itertools, MinMaxResult};
use svg::Node;
use svg::node::element::{Group, Path, Rectangle, Title};

use super::axis::PlotAxis;
use super::time_chart::{Stretch, StretchKind, TimeChart, TimePoint, Wording};
use super::{AxisScale, CHARACTER, COLOURS, dot, grid, label, ring};
use crate::cli::text::printable;

const VALUES: &str = COLOURS[0];
const TREND: &str = COLOURS[1];
const SHIFT: &str = COLOURS[2];
const EVENT: &str = COLOURS[5];
const CENTER: &str = "#222";
const BAND: &str = "#dcecf7";
/// A line breaks where it has no point for so many usual steps, and so many pixels.
const GAP: f64 = 5.0;
/// A mark for an event is at least so many pixels wide.
const THINNEST: f64 = 4.0;

/// A rectangle of pixels.
#[derive(Clone, Copy)]
pub struct Area {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

pub struct TimeView<'a> {
    points: &'a [TimePoint],
    stretches: Vec<&'a Stretch>,
    area: Area,
    x: PlotAxis<'a>,
    y: PlotAxis<'a>,
}

/// A run of `(x, [low, high])`, in pixels across and in values up.
type Trace = Vec<(f64, [f64; 2])>;

impl<'a> TimeView<'a> {
    pub fn new(chart: &'a TimeChart, points: &'a [TimePoint], area: Area) -> Self {
        let x = points.iter().map(|point| point.x);
        let (first, last) = x.clone().minmax().into_option().unwrap_or_default();
        let stretches = chart.stretches.iter();
        let heights = points.iter().flat_map(|point| [point.value, point.center, point.trend]);
        let (low, high) =
            heights.filter(|y| y.is_finite()).minmax().into_option().unwrap_or_default();
        // A band far wider than the series would flatten it, so it is cut off.
        let reach = high / 2.0 - low / 2.0;
        let ends = points.iter().filter_map(|point| point.band).flatten();
        let ends = ends.map(|end| end.clamp(low - reach, high + reach));
        Self {
            points,
            stretches: stretches.filter(|at| at.ends[0] <= last && first <= at.ends[1]).collect(),
            area,
            x: PlotAxis::over(x, [area.left, area.right], &chart.across.1),
            y: PlotAxis::over(
                ends.chain([low, high]),
                [area.bottom, area.top],
                &AxisScale::Numbers,
            ),
        }
    }

    /// Whether points lie too close to be told apart, so that the fitted curve would hide them.
    pub fn is_crowded(&self) -> bool {
        self.points.len() as f64 > self.area.right - self.area.left
    }

    pub fn draw(&self, layer: &mut Group) {
        for trace in self.traces(|point| point.band) {
            let edge = |end: usize| trace.iter().map(move |&(x, ends)| (x, ends[end]));
            let outline = self.route(edge(0).chain(edge(1).rev())) + "z";
            layer.append(stroke(outline, BAND, 1.0).set("fill", BAND));
        }
        grid(layer, self.area, self.ticks(), &self.y);
        let places = |stretch: &&&Stretch| stretch.ends.map(|end| self.x.pixel(end) as i32 / 2);
        for stretch in self.stretches.iter().unique_by(places) {
            let [left, right] = stretch.ends.map(|end| self.x.pixel(end));
            let mark = mark(stretch.kind, Area { left, right, ..self.area });
            layer.append(mark.add(Title::new(printable(&stretch.label))));
        }
        self.draw_lines(layer);
        let flags = self.points.iter().filter_map(|point| {
            Some((point.flag.as_ref()?, self.x.pixel(point.x), self.y.pixel(point.value)))
        });
        let radius = if self.is_crowded() { 3.5 } else { 4.5 };
        for (flag, x, y) in flags.unique_by(|&(_, x, y)| (x as i32 / 4, y as i32 / 4)) {
            layer.append(ring(x, y, radius, &flag.label));
        }
    }

    fn draw_lines(&self, layer: &mut Group) {
        let is_crowded = self.is_crowded();
        let values = self.line(|point| point.value);
        if is_crowded {
            layer.append(stroke(values, VALUES, 1.0).set("stroke-opacity", 0.75));
        } else {
            layer.append(stroke(values, VALUES, 1.0).set("stroke-opacity", 0.45));
            let known = self.points.iter().filter(|point| point.value.is_finite());
            let dots = known.map(|point| self.route([(self.x.pixel(point.x), point.value)]));
            let room = (self.area.right - self.area.left) / self.points.len() as f64;
            layer.append(stroke(dots.collect(), VALUES, room.round().clamp(2.5, 5.0)));
        }
        let width = if is_crowded { 1.3 } else { 2.0 };
        layer.append(stroke(self.line(|point| point.trend), TREND, width));
        // In a crowd only a forecast is drawn, as it has no values to hide.
        let last = self.points.iter().rfind(|point| point.value.is_finite());
        let from = last.filter(|_| is_crowded).map_or(f64::NEG_INFINITY, |point| point.x);
        let center = self.line(|point| if point.x > from { point.center } else { f64::NAN });
        layer.append(stroke(center, CENTER, 1.1));
    }

    /// As many ticks as have room for their labels.
    fn ticks(&self) -> Vec<(f64, String)> {
        /// Enough for each month of a year.
        const MOST: u32 = 13;
        // How many times too close the ticks are.
        let crowding = |ticks: &[(f64, String)]| {
            let [(first, _), (second, _), ..] = ticks else { return 1 };
            let widest = ticks.iter().map(|(_, text)| text.chars().count()).max().unwrap_or(0);
            let room =
                (second - first).min((self.area.right - self.area.left) / ticks.len() as f64);
            (CHARACTER * (widest + 1) as f64 / room.max(1.0)).ceil() as usize
        };
        // Dates take a longer step, as a time of day is clear only beside its midnight.
        let choices = (1..=MOST).rev().map(|most| self.x.ticks_with_dates(most));
        let ticks = choices.min_by_key(|ticks| crowding(ticks)).unwrap_or_default();
        let step = crowding(&ticks);
        ticks.into_iter().step_by(step).collect()
    }

    /// The `extent` of each point that has one, in runs between gaps. In a crowd, the points of a
    /// column of pixels become one, which keeps every peak.
    fn traces(&self, extent: impl Fn(&TimePoint) -> Option<[f64; 2]>) -> Vec<Trace> {
        let is_crowded = self.is_crowded();
        let column = |x: f64| if is_crowded { self.x.pixel(x).round() } else { self.x.pixel(x) };
        let each = self.points.iter().filter_map(|point| Some((column(point.x), extent(point)?)));
        let merged = each.coalesce(|(x, a), (next, b)| match x == next {
            true => Ok((x, [a[0].min(b[0]), a[1].max(b[1])])),
            false => Err(((x, a), (next, b))),
        });
        let merged = merged.collect_vec();
        let steps = merged.windows(2).map(|pair| pair[1].0 - pair[0].0);
        let usual = steps.sorted_by(f64::total_cmp).nth(merged.len().saturating_sub(1) / 2);
        let longest = GAP * usual.unwrap_or(0.0).max(1.0);
        merged.chunk_by(|a, b| b.0 - a.0 <= longest).map(<[_]>::to_vec).collect()
    }

    fn line(&self, height: impl Fn(&TimePoint) -> f64) -> String {
        let extent = |point: &TimePoint| Some([height(point); 2]).filter(|y| y[0].is_finite());
        let route = |trace: Trace| {
            // Each column starts at whichever end is nearer to where the last one stopped.
            let vertices = trace.into_iter().scan(f64::NAN, |last, (x, [low, high])| {
                let falls = (*last - high).abs() < (*last - low).abs();
                let [from, to] = if falls { [high, low] } else { [low, high] };
                *last = to;
                Some([(x, from), (x, to)])
            });
            self.route(vertices.flatten())
        };
        self.traces(extent).into_iter().map(route).collect()
    }

    /// A path's data. It ends with a step of no length, so that a lone vertex shows as a dot.
    fn route(&self, vertices: impl IntoIterator<Item = (f64, f64)>) -> String {
        let each = vertices.into_iter().map(|(x, y)| format!("{x},{}", self.y.pixel(y)));
        format!("M{}h0", each.dedup().join(" "))
    }

    /// Marks, above the chart, the `points` that the close-up of this `name` shows.
    pub fn draw_bracket(&self, layer: &mut Group, points: &[TimePoint], name: &str) {
        let pixels = points.iter().map(|point| self.x.pixel(point.x));
        let MinMaxResult::MinMax(left, right) = pixels.minmax() else { return };
        let top = self.area.top;
        layer.append(stroke(format!("M{left},{top}v-4H{right}v4"), CENTER, 1.0));
        layer.append(
            label(name, ((left + right) / 2.0).round(), top - 7.0, "middle").set("font-size", 10),
        );
    }

    /// Names what is drawn, in this chart or, if it `has_close_ups`, in those.
    pub fn draw_legend(&self, layer: &mut Group, wording: &Wording, has_close_ups: bool) {
        let (mut left, y) = (self.area.left, self.area.top - 28.0);
        let mut entry = |name: &str, sample: &dyn Fn(Area) -> Box<dyn Node>| {
            layer.append(sample(Area { left, right: left + 16.0, top: y - 6.0, bottom: y + 6.0 }));
            layer.append(label(name, left + 21.0, y + 4.0, "start"));
            left += (40.0 + CHARACTER * name.chars().count() as f64).round();
        };
        let line = |colour, width| {
            move |at: Area| stroke(format!("M{},{y}H{}", at.left, at.right), colour, width).into()
        };
        let any = |has: fn(&TimePoint) -> bool| self.points.iter().any(has);
        entry("values", &|at| dot(at.left + 8.0, y, 3.0).set("fill", VALUES).into());
        if any(|point| point.center.is_finite()) && (has_close_ups || !self.is_crowded()) {
            entry(wording.center, &line(CENTER, 1.1));
        }
        if any(|point| point.trend.is_finite()) {
            entry("trend", &line(TREND, 2.0));
        }
        if any(|point| point.band.is_some()) {
            entry(wording.band, &|at| rectangle(at).set("fill", BAND).into());
        }
        if any(|point| point.flag.is_some()) {
            entry(wording.flag, &|at| ring(at.left + 8.0, y, 4.5, wording.flag).into());
        }
        for stretch in self.stretches.iter().unique_by(|stretch| stretch.kind as u8) {
            let name = match stretch.kind {
                StretchKind::Shift => "level shift",
                StretchKind::Event => "event",
                StretchKind::Unjudged => &stretch.label,
            };
            entry(name, &|at| mark(stretch.kind, at).into());
        }
    }
}

fn mark(kind: StretchKind, at: Area) -> Group {
    let middle = (5.0 * (at.left + at.right)).round() / 10.0;
    let reach = (at.right - at.left).max(THINNEST) / 2.0;
    let shade = |colour, opacity: f64| {
        let shape = rectangle(Area { left: middle - reach, right: middle + reach, ..at });
        Group::new().add(shape.set("fill", colour).set("fill-opacity", opacity))
    };
    match kind {
        StretchKind::Shift => {
            let line = stroke(format!("M{middle},{}V{}", at.top, at.bottom), SHIFT, 1.6);
            Group::new().add(line.set("stroke-dasharray", "5 4"))
        }
        StretchKind::Event => shade(EVENT, 0.3),
        StretchKind::Unjudged => shade("#888", 0.15),
    }
}

fn rectangle(at: Area) -> Rectangle {
    let tenths = |pixels: f64| (10.0 * pixels).round() / 10.0;
    Rectangle::new()
        .set("x", tenths(at.left))
        .set("y", at.top)
        .set("width", tenths(at.right - at.left))
        .set("height", at.bottom - at.top)
}

fn stroke(route: String, colour: &str, width: f64) -> Path {
    Path::new()
        .set("d", route)
        .set("fill", "none")
        .set("stroke", colour)
        .set("stroke-width", width)
        .set("stroke-linecap", "round")
        .set("stroke-linejoin", "round")
}
