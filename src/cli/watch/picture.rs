//! Each series as a chart: its points, the band of the new ones, and their events.

use itertools::{Itertools, izip, repeat_n};

use super::JudgedSeries;
use super::report::{side, verdicts};
use crate::api::pb;
use crate::cli::plot::{self, Outlier, Stretch, StretchKind, TimeChart, TimePoint, Wording};
use crate::cli::series::SeriesFile;
use crate::cli::text::note;

/// A query may match thousands of series, and a picture of them all would not open.
const MOST_DRAWN: usize = 50;

/// The series with new alarms come first.
pub(super) fn svg(file: &SeriesFile, all: &[JudgedSeries]) -> String {
    if all.len() > MOST_DRAWN {
        note(format!("the plot has {MOST_DRAWN} of the series, those with new alarms first"));
    }
    let answered = all.iter().filter_map(JudgedSeries::answered);
    let drawn = answered.sorted_by_key(|(judged, _)| !judged.has_alarms()).take(MOST_DRAWN);
    let wording = Wording { center: "expected", band: "band", flag: "alarm" };
    plot::time_charts(drawn.map(|(judged, reply)| chart(file, judged, reply)), &wording)
}

fn chart(file: &SeriesFile, judged: &JudgedSeries, reply: &pb::WatchResponse) -> TimeChart {
    let (series, position) = (judged.series, |time| file.clock.position(time));
    let verdicts = verdicts(reply);
    let verdicts = repeat_n(None, judged.first).chain(verdicts.iter().map(Option::as_ref));
    let points = izip!(0.., &series.times, &series.values, verdicts);
    let points = points.map(|(point, &time, &value, verdict)| {
        let bare = TimePoint::new(position(time), value);
        let Some(verdict) = verdict else { return bare };
        let flag = verdict.is_alarm.then(|| Outlier {
            label: file.written_time(series, point),
            size: (value - verdict.expected).abs(),
        });
        TimePoint { center: verdict.expected, band: Some(verdict.band), flag, ..bare }
    });
    let events = judged.new_events().map(|event| Stretch {
        kind: StretchKind::Event,
        ends: [event.start, event.end].map(position),
        label: format!("{}, {}", file.clock.written(event.start), side(event)),
        size: event.size,
    });
    let warmup = reply.warmup.last().map(|&last| (judged.first + last as usize, "warm-up"));
    let unjudged =
        warmup.or(judged.first.checked_sub(1).map(|last| (last, "seen in earlier runs")));
    let unjudged = unjudged.map(|(last, label)| Stretch {
        kind: StretchKind::Unjudged,
        ends: [0, last].map(|point| position(series.times[point])),
        label: label.to_owned(),
        size: 0.0,
    });
    TimeChart {
        remark: format!(
            "periods in use: {}; events: {}; alarms: {}",
            file.written_periods(&reply.seasons),
            judged.new_events().count(),
            reply.alarms.len()
        ),
        points: points.collect(),
        stretches: unjudged.into_iter().chain(events).collect(),
        ..file.chart(series)
    }
}
