//! The points in order of time, and the times of the forecasts.

use itertools::{Itertools, izip};

use super::calendar::Months;
use crate::checks::finite_values;
use crate::error::{Error, Reason, Result};
use crate::fit::robust::median_of;
use crate::numeric::Tensor;

/// The most median steps that a series may span. The filter works with the cube of a step.
const MAX_SPAN: f64 = 1e12;

pub struct Timeline {
    /// Each point's place in the request, unless they came in order.
    order: Option<Vec<usize>>,
    /// The time of each point and each forecast since the first point.
    pub elapsed: Vec<f64>,
    /// The median time between distinct times.
    pub step: f64,
    /// The time of each forecast, as the caller counts it.
    pub future: Vec<f64>,
    /// The length of a mean month, if the points step by the calendar.
    month: Option<f64>,
}

impl Timeline {
    /// Under `by_calendar`, dates that are whole months apart count as evenly spaced.
    pub fn new(
        time: Option<&Tensor<'_>>,
        count: usize,
        horizon: usize,
        by_calendar: bool,
    ) -> Result<Self> {
        let mut times = match time {
            Some(tensor) => finite_values("time", tensor)?,
            None => (0..count).map(|point| point as f64).collect(),
        };
        let order = (!times.is_sorted())
            .then(|| (0..count).sorted_by(|&a, &b| times[a].total_cmp(&times[b])).collect_vec());
        if let Some(order) = &order {
            times = order.iter().map(|&place| times[place]).collect();
        }
        let first = times[0];
        if count > 1 && times[count - 1] == first {
            return Err(Error::new(Reason::TooFewRows, "time", "is the same for every point"));
        }
        let step = median_step(&times);
        let months = by_calendar.then(|| Months::find(&times, step)).flatten();
        let (mut elapsed, step) = match &months {
            Some(months) => (months.elapsed.clone(), median_step(&months.elapsed)),
            None => (times.iter().map(|time| time - first).collect(), step),
        };
        let span = elapsed[count - 1];
        if !(0.0..=MAX_SPAN).contains(&(span / step)) {
            return Err(Error::new(
                Reason::LimitExceeded,
                "time",
                format!("spans more than {MAX_SPAN:e} of its median steps, which is the limit"),
            ));
        }
        elapsed.extend((1..=horizon).map(|ahead| span + ahead as f64 * step));
        let time_at = |&elapsed: &f64| {
            months.as_ref().and_then(|months| months.time_at(elapsed)).unwrap_or(first + elapsed)
        };
        let future = elapsed[count..].iter().map(time_at).collect();
        Ok(Self { order, elapsed, step, future, month: months.map(|months| months.length) })
    }

    /// The time from the first point to the last.
    pub fn span(&self) -> f64 {
        self.elapsed[self.elapsed.len() - self.future.len() - 1]
    }

    /// The steps from the point before to each point and each forecast.
    pub fn steps(&self) -> Vec<f64> {
        let later =
            self.elapsed.iter().tuple_windows().map(|(last, next)| (next - last) / self.step);
        std::iter::once(0.0).chain(later).collect()
    }

    /// On the calendar, a period of about so many months is exactly that: a year may be given as 365 days.
    pub fn exact_period(&self, period: f64) -> f64 {
        self.month.map_or(period, |month| Months::whole(period, month))
    }

    /// The caller's `values` in order of time.
    pub fn sorted(&self, values: Vec<f64>) -> Vec<f64> {
        match &self.order {
            Some(order) => order.iter().map(|&place| values[place]).collect(),
            None => values,
        }
    }

    /// Puts `rows`, of which each point has one, back in the caller's order.
    pub fn restore(&self, rows: &mut [f64]) {
        if let Some(order) = self.order.as_ref().filter(|_| !rows.is_empty()) {
            let (sorted, width) = (rows.to_vec(), rows.len() / order.len());
            for (&place, row) in izip!(order, sorted.chunks_exact(width)) {
                rows[place * width..][..width].copy_from_slice(row);
            }
        }
    }

    /// A `point`'s place in the request.
    pub fn place_of(&self, point: usize) -> usize {
        self.order.as_ref().map_or(point, |order| order[point])
    }
}

fn median_step(times: &[f64]) -> f64 {
    let steps = times.iter().tuple_windows().map(|(last, next)| next - last);
    if times.len() > 1 { median_of(steps.filter(|&step| step > 0.0)) } else { 1.0 }
}
