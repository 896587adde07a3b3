//! Each series as a chart: its points, its fitted curve, what was found, and its forecast.

use itertools::{Itertools, izip};

use super::SmoothedSeries;
use super::report::{forecasts, lasting_trend};
use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::plot::{self, Outlier, Stretch, StretchKind, TimeChart, TimePoint, Wording};
use crate::cli::series::{InputSeries, SeriesFile};

pub(super) fn svg(file: &SeriesFile, all: &[SmoothedSeries]) -> String {
    let answered = all.iter().filter_map(SmoothedSeries::answered);
    let wording = Wording { center: "fitted", band: "forecast interval", flag: "outlier" };
    plot::time_charts(answered.map(|(series, reply)| chart(file, series, reply)), &wording)
}

fn chart(file: &SeriesFile, series: &InputSeries, reply: &pb::SmoothResponse) -> TimeChart {
    let x = |point: usize| file.clock.position(series.times[point]);
    let trend = lasting_trend(reply);
    let past = izip!(0.., numbers(&reply.fitted), numbers(&reply.outlier_scores));
    let past = past.map(|(point, center, score)| TimePoint {
        x: x(point),
        value: series.values[point],
        center,
        trend: trend[point],
        band: None,
        flag: (reply.outliers.binary_search(&(point as u32)).is_ok())
            .then(|| Outlier { label: file.written_time(series, point), size: score.abs() }),
    });
    let ahead = forecasts(reply).map(|[time, center, lower, upper]| TimePoint {
        center,
        band: Some([lower, upper]),
        ..TimePoint::new(file.clock.position(time), f64::NAN)
    });
    let shifts = reply.shifts.iter().map(|&point| point as usize).map(|point| Stretch {
        kind: StretchKind::Shift,
        ends: [x(point); 2],
        label: file.written_time(series, point),
        size: (trend[point] - trend[point.saturating_sub(1)]).abs(),
    });
    TimeChart {
        remark: format!(
            "periods: {}; outliers: {}; level shifts: {}",
            file.written_periods(&reply.seasons),
            reply.outliers.len(),
            reply.shifts.len()
        ),
        points: past.chain(ahead).collect(),
        stretches: shifts.collect_vec(),
        ..file.chart(series)
    }
}
