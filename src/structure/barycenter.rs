//! The average of series under soft dynamic time warping (Cuturi and Blondel 2017).

use itertools::{Itertools, izip};

use crate::checks::{finite_values, require_finite, require_positive};
use crate::error::{Error, Reason, Result};
use crate::loss::per_row::warping::{Alignment, Series};
use crate::numeric::lbfgs;
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::{Context, Cost, Tensor};

/// The most cells in one alignment, each of which takes three weights: a gibibyte.
const MAX_CELLS: f64 = (1 << 30) as f64 / 24.0;
/// About how often the series are aligned with the average.
const EVALUATIONS: f64 = 100.0;
/// The series are summed in at most so many runs, whatever the number of threads.
const MOST_RUNS: usize = 32;

pub struct Averaging {
    pub series: Vec<Tensor<'static>>,
    pub weight: Option<Tensor<'static>>,
    pub length: Option<usize>,
    pub gamma: Option<f64>,
    pub divergence: bool,
    pub band: Option<usize>,
}

pub struct Average {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
    pub gamma: f64,
    pub objective: f64,
}

impl Averaging {
    fn channels(&self) -> usize {
        self.series[0].shape().get(1).copied().unwrap_or(1)
    }

    /// The length of the average of the series for which `counts` holds.
    fn length(&self, counts: impl Fn(usize) -> bool) -> usize {
        let lengths = (0..self.series.len())
            .filter(|&place| counts(place))
            .map(|place| self.series[place].shape()[0])
            .sorted_unstable()
            .collect_vec();
        self.length.unwrap_or(lengths[(lengths.len() - 1) / 2])
    }

    fn weights(&self) -> Result<Vec<f64>> {
        let count = self.series.len();
        let Some(tensor) = &self.weight else { return Ok(vec![1.0 / count as f64; count]) };
        if !tensor.has_shape(&[count]) {
            return Err(tensor.refuse_shape(
                "weight",
                format_args!("be [{count}], with an entry for each series"),
            ));
        }
        let weights = finite_values("weight", tensor)?;
        let largest = weights.iter().copied().fold(0.0, f64::max);
        if let Some(place) = weights.iter().position(|&weight| weight < 0.0) {
            return Err(tensor.refuse("weight", place, "it must be at least 0"));
        } else if largest == 0.0 {
            return Err(Error::new(Reason::InvalidValue, "weight", "is 0 for every series"));
        }
        let total: f64 = weights.iter().map(|weight| weight / largest).sum();
        Ok(weights.iter().map(|weight| weight / largest / total).collect())
    }

    pub fn cost(&self) -> Result<Cost> {
        if self.series.is_empty() {
            return Err(Error::missing("series"));
        }
        require_positive([
            ("gamma", self.gamma),
            ("length", self.length.map(|length| length as f64)),
        ])?;
        let (channels, weights) = (self.channels(), self.weights()?);
        let length = self.length(|place| weights[place] > 0.0) as f64;
        let cells = |one: f64, other: f64| {
            let stripe = self
                .band
                .map_or(f64::INFINITY, |band| (one - other).abs() + 2.0 * band as f64 + 1.0);
            one.min(other) * one.max(other).min(stripe)
        };
        let own = |steps: f64| if self.divergence { cells(steps, steps) } else { 0.0 };
        let (mut total, mut largest, mut longest) = (own(length), own(length), length);
        for (place, series) in self.series.iter().enumerate() {
            if series.is_empty() || !series.has_shape(&[series.shape()[0], channels]) {
                return Err(series.refuse_shape(
                    &format!("series[{place}]"),
                    format_args!("be [length, {channels}] like the first, and not empty"),
                ));
            }
            let steps = series.shape()[0] as f64;
            total += cells(length, steps) + own(steps) / EVALUATIONS + 20.0 * (length + steps);
            (largest, longest) = (largest.max(cells(length, steps)), longest.max(steps));
        }
        if largest > MAX_CELLS {
            let problem = format!(
                "needs alignments of {largest:.0} cells; the limit is {MAX_CELLS:.0}. Set a band, or shorten the series"
            );
            return Err(Error::new(Reason::LimitExceeded, "series", problem));
        }
        let (elements, channels) =
            (self.series.iter().map(Tensor::len).sum::<usize>() as f64, channels as f64);
        Ok(Cost {
            nanoseconds: 1e4 + EVALUATIONS * total * (6.0 + channels),
            bytes: 24.0 * elements
                + 400.0 * self.series.len() as f64
                + 8.0 * length * channels * (2 * lbfgs::MEMORY + MOST_RUNS + 12) as f64,
            bytes_a_thread: 24.0 * largest + (length + longest) * (160.0 + 16.0 * channels),
        })
    }

    pub fn solve(&self, context: &Context) -> Result<Average> {
        let (channels, weights) = (self.channels(), self.weights()?);
        let length = self.length(|place| weights[place] > 0.0);
        let counted = izip!(0.., &self.series, weights).filter(|own| own.2 > 0.0);
        let all: Vec<_> = counted
            .map(|(place, series, weight)| {
                Ok((weight, finite_values(&format!("series[{place}]"), series)?))
            })
            .collect::<Result<_>>()?;
        let variance: f64 =
            all.iter().map(|(weight, values)| weight * variance(values, channels)).sum();
        let gamma = self.gamma.unwrap_or(if variance > 0.0 { variance } else { 1.0 });
        require_finite("series", [&gamma])?;

        // In units of the root of gamma, about the first step, the search is the same for any data's units.
        let (unit, origin) = (gamma.sqrt(), all[0].1[..channels].to_vec());
        let mut start = vec![0.0; length * channels];
        let working = all.into_iter().map(|(weight, mut values)| {
            izip!(&mut values, origin.iter().cycle())
                .for_each(|(value, origin)| *value = (*value - origin) / unit);
            add_scaled(&mut start, weight, &resampled(&values, channels, length));
            (weight, Series::new(&values, channels))
        });
        let all = working.collect_vec();
        let align = |first, second, with_weights| {
            Alignment::new(first, second, 1.0, self.band, with_weights, context)
        };
        let constant: f64 = match self.divergence {
            true => context
                .map(&all, |(weight, series)| {
                    Ok(weight * align(series, series, false)?.value / 2.0)
                })?
                .iter()
                .sum(),
            false => 0.0,
        };
        let found = lbfgs::minimise(start, |values| {
            let (average, mut gradient) = (Series::new(values, channels), vec![0.0; values.len()]);
            let add = |other: &Series, factor: f64, gradient: &mut [f64]| {
                let alignment = Alignment::new(&average, other, 1.0, self.band, true, context)?;
                alignment.add_gradient(factor, gradient);
                Ok(factor * alignment.value)
            };
            // Both ends of the average's alignment with itself move, which doubles its half of the gradient.
            let mut value = if self.divergence {
                add(&average, -1.0, &mut gradient)? / 2.0 - constant
            } else {
                0.0
            };
            let parts = context.map(all.chunks(all.len().div_ceil(MOST_RUNS)), |run| {
                let mut own = vec![0.0; values.len()];
                let sum: Result<f64> =
                    run.iter().map(|(weight, series)| add(series, *weight, &mut own)).sum();
                Ok((sum?, own))
            })?;
            for (part, own) in parts {
                value += part;
                add_scaled(&mut gradient, 1.0, &own);
            }
            Ok((value, gradient))
        })?;
        let (mut values, objective) = found.ok_or_else(|| {
            Error::new(
                Reason::NotConverged,
                "gamma",
                "is too small for the average to settle; raise it",
            )
        })?;
        izip!(&mut values, origin.iter().cycle())
            .for_each(|(value, origin)| *value = origin + unit * *value);
        require_finite("series", values.iter().chain([&(gamma * objective)]))?;
        let shape = [length, channels][..self.series[0].shape().len()].to_vec();
        Ok(Average { shape, values, gamma, objective: gamma * objective })
    }
}

/// Over the steps, summed over the channels.
fn variance(values: &[f64], channels: usize) -> f64 {
    let steps = (values.len() / channels) as f64;
    let of_channel = |channel: usize| {
        let own =
            || values[channel..].iter().step_by(channels).map(|value| value - values[channel]);
        let mean = own().sum::<f64>() / steps;
        own().map(|value| (value - mean).powi(2)).sum::<f64>() / steps
    };
    (0..channels).map(of_channel).sum()
}

/// The series at `length` evenly spaced steps, by linear interpolation.
fn resampled(values: &[f64], channels: usize, length: usize) -> Vec<f64> {
    let last = values.len() / channels - 1;
    let at = |(step, channel): (usize, usize)| {
        let place = (step * last) as f64 / (length - 1).max(1) as f64;
        let [before, after] =
            [place.floor(), place.ceil()].map(|step| values[step as usize * channels + channel]);
        before + place.fract() * (after - before)
    };
    (0..length).cartesian_product(0..channels).map(at).collect()
}
