//! Panels of points, curves and bands, as SVG.

mod axis;
mod calendar;
mod time_chart;
mod view;

use itertools::Itertools;
use svg::node::element::{Circle, Group, Line, Polygon, Polyline, Rectangle, Text, Title};
use svg::{Document, Node};

use super::text::printable;
pub use axis::AxisScale;
use axis::PlotAxis;
pub use time_chart::{Stretch, StretchKind, TimeChart, TimePoint, Wording, time_charts};
use view::Area;

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 460.0;
const LEFT: f64 = 90.0;
const RIGHT: f64 = WIDTH - 40.0;
const TOP: f64 = 60.0;
const BOTTOM: f64 = HEIGHT - 55.0;
/// About the width of a character of the labels.
const CHARACTER: f64 = 6.6;
/// Okabe and Ito's colours, which people with any colour vision can tell apart.
pub const COLOURS: [&str; 8] =
    ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777", "#b8a900"];
/// More labels than this would hide the points.
const MOST_LABELLED: usize = 12;

pub struct Panel {
    pub title: String,
    /// It stands at the top right.
    pub remark: String,
    pub across: (String, AxisScale),
    pub up: (String, AxisScale),
    /// At most one for each of the [`COLOURS`].
    pub series: Vec<PlotSeries>,
}

#[derive(Default)]
pub struct PlotSeries {
    /// For the legend.
    pub name: Option<String>,
    pub marks: Vec<PlotMark>,
    /// Each from left to right.
    pub curves: Vec<Vec<Vertex>>,
}

pub struct PlotMark {
    pub x: f64,
    pub y: f64,
    pub outlier: Option<Outlier>,
}

pub struct Outlier {
    pub label: String,
    /// Those with the largest have their labels shown, and the others only under the pointer.
    pub size: f64,
}

pub struct Vertex {
    pub x: f64,
    pub y: f64,
    pub band: Option<[f64; 2]>,
}

/// The `panels`, one above the other.
pub fn svg(panels: &[Panel]) -> String {
    document(WIDTH, panels.iter().map(|panel| (panel.draw(), HEIGHT)).collect())
}

/// The `layers`, each with its height, one above the other.
fn document(width: f64, layers: Vec<(Group, f64)>) -> String {
    let height: f64 = layers.iter().map(|(_, height)| height).sum();
    let mut document = Document::new()
        .set("viewBox", (0, 0, width, height))
        .set("width", width)
        .set("height", height)
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"));
    let mut top = 0.0;
    for (layer, height) in layers {
        document.append(layer.set("transform", format!("translate(0 {top})")));
        top += height;
    }
    document.to_string()
}

impl Panel {
    fn draw(&self) -> Group {
        let places = || {
            let marks =
                self.series.iter().flat_map(|series| &series.marks).map(|mark| (mark.x, mark.y));
            marks.chain(
                self.series
                    .iter()
                    .flat_map(|series| series.curves.iter().flatten())
                    .map(|vertex| (vertex.x, vertex.y)),
            )
        };
        let x = PlotAxis::over(places().map(|place| place.0), [LEFT, RIGHT], &self.across.1);
        // With no points to give the scale, a band would fill the panel.
        let is_bare = self.series.iter().all(|series| series.marks.is_empty());
        let vertices = self.series.iter().flat_map(|series| series.curves.iter().flatten());
        let ends = vertices.filter(|_| is_bare).filter_map(|vertex| vertex.band).flatten();
        let y =
            PlotAxis::over(places().map(|place| place.1).chain(ends), [BOTTOM, TOP], &self.up.1);
        let mut layer = self.frame(&x, &y);
        let coloured = || self.series.iter().zip(COLOURS);
        coloured().for_each(|(series, colour)| series.draw_bands(&mut layer, colour, &x, &y));
        coloured().for_each(|(series, colour)| series.draw_marks(&mut layer, colour, &x, &y));
        coloured().for_each(|(series, colour)| series.draw_curves(&mut layer, colour, &x, &y));
        self.label_outliers(&mut layer, &x, &y);
        layer
    }

    /// The grid, the titles and the legend.
    fn frame(&self, x: &PlotAxis, y: &PlotAxis) -> Group {
        let mut layer = Group::new();
        grid(&mut layer, Area { left: LEFT, right: RIGHT, top: TOP, bottom: BOTTOM }, x.ticks(), y);
        let (mut at, room) = (LEFT, (RIGHT - LEFT) / self.series.len() as f64 - 2.0 * CHARACTER);
        for (name, colour) in self
            .series
            .iter()
            .zip(COLOURS)
            .filter_map(|(series, colour)| Some((series.name.as_ref()?, colour)))
        {
            let name = fitted(name, room);
            layer = layer.add(dot(at + 4.0, TOP - 16.0, 4.0).set("fill", colour)).add(label(
                &name,
                at + 12.0,
                TOP - 12.0,
                "start",
            ));
            at += CHARACTER * (name.chars().count() + 3) as f64;
        }
        let room = (RIGHT - LEFT - CHARACTER * self.remark.chars().count() as f64) * 0.8;
        layer
            .add(label(&fitted(&self.title, room), LEFT, TOP - 34.0, "start").set("font-size", 15))
            .add(label(&self.remark, RIGHT, TOP - 34.0, "end").set("fill", "#555"))
            .add(label(&self.across.0, (LEFT + RIGHT) / 2.0, HEIGHT - 14.0, "middle"))
            .add(
                label(&fitted(&self.up.0, HEIGHT), -(TOP + BOTTOM) / 2.0, 16.0, "middle")
                    .set("transform", "rotate(-90)"),
            )
    }

    /// Labels the farthest outliers, on whichever side has room. One that has none goes without.
    fn label_outliers(&self, layer: &mut Group, x: &PlotAxis, y: &PlotAxis) {
        let marks = self.series.iter().flat_map(|series| &series.marks);
        let outliers = marks
            .filter_map(|mark| Some((mark.outlier.as_ref()?, x.pixel(mark.x), y.pixel(mark.y))));
        let mut taken: Vec<(f64, f64, f64)> = Vec::new();
        for (outlier, x, y) in
            outliers.k_largest_by(MOST_LABELLED, |a, b| a.0.size.total_cmp(&b.0.size))
        {
            let text = fitted(&outlier.label, 24.0 * CHARACTER);
            let width = 0.85 * CHARACTER * text.chars().count() as f64;
            let is_free = |&left: &f64| {
                let apart = |&(start, end, height): &(f64, f64, f64)| {
                    end < left || left + width < start || (height - y).abs() > 10.0
                };
                left >= LEFT && left + width <= WIDTH && taken.iter().all(apart)
            };
            if let Some(left) = [x + 8.0, x - 8.0 - width].into_iter().find(is_free) {
                taken.push((left, left + width, y));
                layer.append(
                    label(&text, (10.0 * left).round() / 10.0, y + 3.5, "start")
                        .set("font-size", 10)
                        .set("fill", "#333"),
                );
            }
        }
    }
}

impl PlotSeries {
    fn draw_bands(&self, layer: &mut Group, colour: &str, x: &PlotAxis, y: &PlotAxis) {
        for curve in &self.curves {
            let edge = |end: usize| {
                curve.iter().filter_map(move |vertex| Some((vertex.x, vertex.band?[end])))
            };
            if let outline @ [_, ..] = &edge(0).chain(edge(1).rev()).collect_vec()[..] {
                layer.append(
                    Polygon::new()
                        .set("points", points(outline, x, y))
                        .set("fill", colour)
                        .set("fill-opacity", 0.18),
                );
            }
        }
    }

    fn draw_curves(&self, layer: &mut Group, colour: &str, x: &PlotAxis, y: &PlotAxis) {
        for curve in &self.curves {
            let points =
                points(&curve.iter().map(|vertex| (vertex.x, vertex.y)).collect_vec(), x, y);
            let colour = if self.name.is_some() { colour } else { "#222" };
            layer.append(
                Polyline::new()
                    .set("points", points)
                    .set("fill", "none")
                    .set("stroke", colour)
                    .set("stroke-width", 1.8),
            );
        }
    }

    fn draw_marks(&self, layer: &mut Group, colour: &str, x: &PlotAxis, y: &PlotAxis) {
        // Points that would hide each other are drawn once, which bounds the file's size.
        let marks = self.marks.iter().map(|mark| (&mark.outlier, x.pixel(mark.x), y.pixel(mark.y)));
        let radius = if self.marks.len() > 1000 { 1.5 } else { 3.0 };
        for (outlier, x, y) in
            marks.unique_by(|&(outlier, x, y)| (outlier.is_some(), x as i32 / 2, y as i32 / 2))
        {
            layer.append(dot(x, y, radius).set("fill", colour).set("fill-opacity", 0.6));
            if let Some(Outlier { label, .. }) = outlier {
                layer.append(ring(x, y, 5.5, label));
            }
        }
    }
}

/// The lines and the labels of the `ticks` across, and of the axis `y`.
fn grid(layer: &mut Group, area: Area, ticks: Vec<(f64, String)>, y: &PlotAxis) {
    let Area { left, right, top, bottom } = area;
    let rule = |x1: f64, y1: f64, x2: f64, y2: f64| {
        Line::new().set("x1", x1).set("y1", y1).set("x2", x2).set("y2", y2).set("stroke", "#e5e5e5")
    };
    let room = (right - left) / ticks.len().max(1) as f64;
    for (at, value) in ticks {
        layer.append(rule(at, top, at, bottom));
        layer.append(label(&fitted(&value, room), at, bottom + 18.0, "middle"));
    }
    for (at, value) in y.ticks() {
        // Residuals are read against zero.
        let rule = rule(left, at, right, at);
        layer.append(if value == "0" { rule.set("stroke", "#999") } else { rule });
        layer.append(label(&value, left - 6.0, at + 4.0, "end"));
    }
}

/// Marks an unusual point, whose `name` shows under the pointer.
fn ring(x: f64, y: f64, radius: f64, name: &str) -> Circle {
    dot(x, y, radius)
        .set("fill", "none")
        .set("stroke", "#c00")
        .set("stroke-width", 1.3)
        .set("pointer-events", "all")
        .add(Title::new(printable(name)))
}

fn points(places: &[(f64, f64)], x: &PlotAxis, y: &PlotAxis) -> String {
    places
        .iter()
        .map(|place| format!("{},{}", x.pixel(place.0), y.pixel(place.1)))
        .dedup()
        .join(" ")
}

fn dot(x: f64, y: f64, radius: f64) -> Circle {
    Circle::new().set("cx", x).set("cy", y).set("r", radius)
}

fn label(text: &str, x: f64, y: f64, anchor: &str) -> Text {
    Text::new(printable(text)).set("x", x).set("y", y).set("text-anchor", anchor)
}

/// As much of `text` as fits in so many `pixels`.
fn fitted(text: &str, pixels: f64) -> String {
    let most = ((pixels / CHARACTER) as usize).max(3);
    if text.chars().count() <= most {
        text.to_owned()
    } else {
        text.chars().take(most - 1).chain(['…']).collect()
    }
}
