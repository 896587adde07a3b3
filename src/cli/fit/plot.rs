//! A fit as a picture, with one panel a group.

use itertools::Itertools;
use svg::node::element::{Circle, Group as Layer, Line, Polyline, Rectangle, Text, Title};
use svg::{Document, Node};

use super::axis::Axis;
use super::study::{Point, Study};
use crate::cli::table::Group;
use crate::cli::text::printable;

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 440.0;
const LEFT: f64 = 90.0;
const RIGHT: f64 = WIDTH - 40.0;
const TOP: f64 = 40.0;
const BOTTOM: f64 = HEIGHT - 55.0;
const OUTLIER: &str = "#d55e00";

pub(super) fn svg(study: &Study) -> String {
    let fitted = study.points().collect_vec();
    let height = HEIGHT * fitted.len() as f64;
    let mut document = Document::new()
        .set("viewBox", (0, 0, WIDTH, height))
        .set("width", WIDTH)
        .set("height", height)
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"));
    for (index, (group, points)) in fitted.into_iter().enumerate() {
        let panel = panel(study, group, &points);
        document.append(panel.set("transform", format!("translate(0 {})", HEIGHT * index as f64)));
    }
    document.to_string()
}

fn panel(study: &Study, group: &Group, points: &[Point]) -> Layer {
    // Each point's position across, its position up, and the model's there.
    let (across, up, places): (_, _, Vec<_>) = match study.features[..] {
        [feature] => (
            (&*feature.name, feature.is_date),
            (&*study.target.name, study.target.is_date),
            points
                .iter()
                .map(|point| {
                    [feature.values[point.row], study.target.values[point.row], point.fitted]
                })
                .collect(),
        ),
        _ => (
            ("fitted", false),
            ("residual", false),
            points.iter().map(|point| [point.fitted, point.residual, 0.0]).collect(),
        ),
    };
    let x = Axis::over(places.iter().map(|place| place[0]), [LEFT, RIGHT], across.1);
    let y = Axis::over(places.iter().flat_map(|place| [place[1], place[2]]), [BOTTOM, TOP], up.1);

    let mut layer = Layer::new();
    let rule = |x1: f64, y1: f64, x2: f64, y2: f64| {
        Line::new().set("x1", x1).set("y1", y1).set("x2", x2).set("y2", y2).set("stroke", "#e5e5e5")
    };
    for (at, value) in x.ticks() {
        layer =
            layer.add(rule(at, TOP, at, BOTTOM)).add(label(&value, at, BOTTOM + 18.0, "middle"));
    }
    for (at, value) in y.ticks() {
        layer =
            layer.add(rule(LEFT, at, RIGHT, at)).add(label(&value, LEFT - 6.0, at + 4.0, "end"));
    }
    let heading = group
        .label
        .as_ref()
        .map_or(study.target.name.clone(), |label| format!("{}: {label}", study.target.name));
    let flagged: Option<usize> = points.iter().map(|point| point.is_outlier.map(usize::from)).sum();
    let outliers = match flagged {
        Some(count) => format!("outliers: {count} of {}", points.len()),
        None => "outliers: not assessed".to_owned(),
    };
    layer = layer
        .add(label(&heading, LEFT, TOP - 14.0, "start").set("font-size", 15))
        .add(label(&outliers, RIGHT, TOP - 14.0, "end").set("fill", OUTLIER))
        .add(label(across.0, (LEFT + RIGHT) / 2.0, HEIGHT - 14.0, "middle"))
        .add(label(up.0, -(TOP + BOTTOM) / 2.0, 16.0, "middle").set("transform", "rotate(-90)"));

    // Points that would hide each other are drawn once, which bounds the file's size.
    let marks = points
        .iter()
        .zip(&places)
        .map(|(point, place)| (point, x.pixel(place[0]), y.pixel(place[1])));
    for (point, x, y) in
        marks.unique_by(|&(point, x, y)| (point.is_outlier, x as i32 / 2, y as i32 / 2))
    {
        let mark = Circle::new().set("cx", x).set("cy", y);
        layer.append(match point.is_outlier {
            Some(true) => mark
                .set("r", 4.5)
                .set("fill", "none")
                .set("stroke", OUTLIER)
                .set("stroke-width", 2)
                .set("pointer-events", "all")
                .add(Title::new(format!("line {}", study.frame.lines[point.row]))),
            _ => mark.set("r", 3).set("fill", "#0072b2").set("fill-opacity", 0.6),
        });
    }
    let mut curve = places
        .iter()
        .sorted_by(|a, b| a[0].total_cmp(&b[0]))
        .map(|place| format!("{},{}", x.pixel(place[0]), y.pixel(place[2])))
        .dedup();
    layer.add(
        Polyline::new()
            .set("points", curve.join(" "))
            .set("fill", "none")
            .set("stroke", "#222")
            .set("stroke-width", 1.5),
    )
}

fn label(text: &str, x: f64, y: f64, anchor: &str) -> Text {
    Text::new(printable(text)).set("x", x).set("y", y).set("text-anchor", anchor)
}
