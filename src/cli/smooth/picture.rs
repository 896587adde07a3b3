//! Each series as a panel: its points, its fitted curve and its forecast.

use itertools::{Itertools, izip};

use super::report::forecasts;
use super::{GroupSeries, SeriesTable};
use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::plot::{self, AxisScale, Outlier, Panel, PlotMark, Vertex};

pub(super) fn svg(data: &SeriesTable, all: &[GroupSeries]) -> String {
    let panels =
        all.iter().filter_map(|series| Some(panel(data, series, series.outcome.as_ref().ok()?)));
    plot::svg(&panels.collect_vec())
}

fn panel(data: &SeriesTable, series: &GroupSeries, reply: &pb::SmoothResponse) -> Panel {
    let marks =
        izip!(0.., &series.rows, numbers(&reply.outlier_scores)).map(|(point, &row, score)| {
            PlotMark {
                x: data.time_at(series, point),
                y: data.target.number(row),
                outlier: (score.abs() > reply.outlier_threshold).then(|| Outlier {
                    label: data.written_time(series, point),
                    size: score.abs(),
                }),
            }
        });
    // The curve breaks at each shift.
    let mut curves = (0..=reply.shifts.len()).map(|_| Vec::new()).collect_vec();
    for (point, y) in numbers(&reply.fitted).into_iter().enumerate() {
        let stretch = reply.shifts.partition_point(|&shift| shift as usize <= point);
        curves[stretch].push(Vertex { x: data.time_at(series, point), y, band: None });
    }
    let ahead =
        forecasts(reply).map(|[x, y, lower, upper]| Vertex { x, y, band: Some([lower, upper]) });
    curves.extend(Some(ahead.collect_vec()).filter(|ahead| !ahead.is_empty()));
    let name = &data.target.name;
    Panel {
        title: series.label.map_or(name.clone(), |label| format!("{label}: {name}")),
        remark: format!("outliers: {}, level shifts: {}", reply.outliers.len(), reply.shifts.len()),
        across: (
            data.time_name().to_owned(),
            if data.has_dates() { AxisScale::Dates } else { AxisScale::Numbers },
        ),
        up: (name.clone(), AxisScale::Numbers),
        series: vec![plot::PlotSeries {
            name: None,
            marks: marks.filter(|mark| !mark.y.is_nan()).collect(),
            curves,
        }],
    }
}
