//! The picture of a cross-validated fit: its held-out loss, and its coefficients, against the penalty.

use itertools::{Itertools, izip};

use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::plot::{AxisScale, COLOURS, Panel, PlotMark, PlotSeries, Vertex};
use crate::cli::text::rounded;

/// More curves than this would fill the panel, so only those of the first features to enter are drawn.
const MOST_CURVES: usize = 200;

/// The panel of the loss and, if the path has one coefficient for each feature, the panel of those.
/// Each title begins with `heading`.
pub(super) fn panels(heading: &str, path: &pb::Path, name: impl Fn(usize) -> String) -> Vec<Panel> {
    let chosen = path.chosen as usize;
    let curve = |ys: &mut dyn Iterator<Item = (f64, Option<[f64; 2]>)>| {
        let mut vertices =
            izip!(&path.penalties, ys).map(|(&x, (y, band))| Vertex { x, y, band }).collect_vec();
        vertices.reverse();
        vertices
    };
    let mark = |y: f64| PlotMark { x: path.penalties[chosen], y, outlier: None };
    let panel = |title: &str, up: &str, series| Panel {
        title: format!("{heading}{title}"),
        remark: format!("dots: the chosen penalty, {}", rounded(path.penalties[chosen], 3)),
        across: ("penalty".to_owned(), AxisScale::Logarithmic { zero: None }),
        up: (up.to_owned(), AxisScale::Numbers),
        series,
    };

    let mut losses = izip!(&path.validation_loss, &path.validation_error)
        .map(|(&loss, error)| (loss, Some([loss - error, loss + error])));
    let validation = PlotSeries {
        name: None,
        marks: vec![mark(path.validation_loss[chosen])],
        curves: vec![curve(&mut losses)],
    };

    let validation =
        panel("cross-validation", "held-out loss, with one standard error", vec![validation]);
    let Some(&[_, width]) = path.coefficients.as_ref().map(|tensor| &tensor.shape[..]) else {
        return vec![validation];
    };

    let width = width as usize;
    let all = numbers(&path.coefficients);
    let of = |feature: usize| all.iter().skip(feature).step_by(width);
    let entering =
        (0..width).filter_map(|feature| Some((of(feature).position(|&b| b != 0.0)?, feature)));
    let mut series: Vec<PlotSeries> = Vec::new();
    for (_, feature) in entering.k_smallest(MOST_CURVES) {
        // The first to enter have a colour each, and the rest share the last.
        if series.len() < COLOURS.len() {
            series.push(PlotSeries { name: Some(name(feature)), ..PlotSeries::default() });
        } else if let Some(last) = series.last_mut() {
            last.name = Some("others".to_owned());
        }
        if let Some(own) = series.last_mut() {
            own.curves.push(curve(&mut of(feature).map(|&b| (b, None))));
            own.marks.push(mark(all[chosen * width + feature]));
        }
    }
    vec![validation, panel("coefficients", "coefficient", series)]
}
