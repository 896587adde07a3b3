//! The columns whose coefficients are fixed in time: the trend's start, and the seasons' sines, cosines and edges.

use std::f64::consts::TAU;

use itertools::{Itertools, izip};

use super::edges::Edge;
use super::trend::TrendData;
use crate::error::{Error, Number, Reason, Result};
use crate::loss::parameter;
use crate::numeric::linear_algebra::{add_scaled, dot};

const DEFAULT_HARMONICS: usize = 6;
/// A point takes time in the square of their number.
const MAX_HARMONICS: usize = 200;
/// A wave is dropped if the earlier columns leave less than this of its mean square. Rounded
/// timestamps leave that much of one that is really the same as another.
const COLLINEAR: f64 = 1e-7;
/// A period that is a whole number of steps may come out short by this fraction.
const ROUNDING: f64 = 1e-6;

#[derive(Clone, Copy)]
pub struct Season {
    pub period: f64,
    pub harmonics: Option<usize>,
}

impl Season {
    /// How many harmonics points that are `step` apart can show.
    pub(super) fn visible(self, step: f64) -> usize {
        (self.period / step / 2.0 * (1.0 + ROUNDING)) as usize
    }

    /// Whether its harmonics are left to the default, which cannot draw every shape, and it comes
    /// round twice in a series of this `span`, so that its shape can be told from single events.
    pub(super) fn is_open(self, step: f64, span: f64) -> bool {
        self.harmonics.is_none()
            && self.visible(step) > DEFAULT_HARMONICS
            && 2.0 * self.period <= (span + step) * (1.0 + ROUNDING)
    }
}

/// A sine and a cosine, which go round `harmonic` times in a season's `period`.
#[derive(Clone, Copy)]
pub struct Wave {
    pub period: f64,
    pub harmonic: usize,
}

impl Wave {
    fn at(self, elapsed: f64) -> [f64; 2] {
        (TAU * self.harmonic as f64 * (elapsed / self.period).fract()).sin_cos().into()
    }

    /// Whether the two have one frequency, as a day's first harmonic and a week's seventh do.
    pub fn coincides(self, other: Self) -> bool {
        let [own, other] = [self, other].map(|wave| wave.harmonic as f64 / wave.period);
        (own - other).abs() <= ROUNDING * own
    }
}

/// The most columns that the harmonics of the `seasons` can have.
pub fn most_columns(seasons: &[Season]) -> Result<usize> {
    for (place, season) in seasons.iter().enumerate() {
        parameter::positive(&format!("seasons[{place}].period"), season.period)?;
        if season.harmonics == Some(0) {
            return Err(Error::parameter(
                &format!("seasons[{place}].harmonics"),
                0.0,
                "at least 1",
            ));
        }
    }
    let harmonics: usize =
        seasons.iter().map(|season| season.harmonics.unwrap_or(DEFAULT_HARMONICS)).sum();
    if harmonics > MAX_HARMONICS {
        return Err(Error::new(
            Reason::LimitExceeded,
            "seasons",
            format!("has {harmonics} harmonics in all; the limit is {MAX_HARMONICS}"),
        ));
    }
    Ok(2 * harmonics)
}

/// The waves that the `seasons` start with, for a series of this `span` and median `step`.
pub fn waves(seasons: &[Season], step: f64, span: f64) -> Result<Vec<Wave>> {
    let mut waves = Vec::new();
    for (place, &season @ Season { period, harmonics }) in seasons.iter().enumerate() {
        let refuse = |reason, why: String| {
            Err(Error::new(
                reason,
                format!("seasons[{place}].period"),
                format!("is {}, but {why}. Is it in the unit of time?", Number(period)),
            ))
        };
        let visible = season.visible(step);
        if visible == 0 {
            return refuse(
                Reason::InvalidParameter,
                format!("a cycle needs two steps, and the median step is {}", Number(step)),
            );
        } else if period > (span + step) * (1.0 + ROUNDING) {
            return refuse(
                Reason::TooFewRows,
                format!("the series covers only {}", Number(span + step)),
            );
        }
        waves.extend(
            (1..=harmonics.unwrap_or(visible.min(DEFAULT_HARMONICS)))
                .map(|harmonic| Wave { period, harmonic }),
        );
    }
    Ok(waves)
}

/// Gives `series` a row for each of the times `elapsed`. It has a constant, then for a slope the time in
/// `step`s, then those `waves` and `edges` that the points with a value can tell apart.
pub fn fill_columns(
    series: &mut TrendData<'_>,
    waves: &[Wave],
    edges: &[Edge],
    elapsed: &[f64],
    step: f64,
) -> Result<()> {
    let (starts, context) = (series.starts(), series.context);
    let width = starts + 2 * waves.len() + edges.len();
    let mut rows = Vec::with_capacity(elapsed.len() * width);
    let mut gram = vec![0.0; width * width];
    for (&time, value) in izip!(elapsed, &series.values) {
        context.proceed()?;
        rows.extend([1.0, time / step].iter().take(starts));
        rows.extend(waves.iter().flat_map(|wave| wave.at(time)));
        rows.extend(edges.iter().map(|edge| edge.at(time)));
        if !waves.is_empty() && !value.is_nan() {
            let row = &rows[rows.len() - width..];
            izip!(gram.chunks_exact_mut(width), row)
                .for_each(|(sums, &entry)| add_scaled(sums, entry, row));
        }
    }
    (series.columns, series.width, series.edges) = (rows, width, edges.to_vec());
    if waves.is_empty() {
        return Ok(());
    }
    // Cholesky's method, which passes over a column whose pivot is all but 0.
    let mut kept: Vec<(usize, Vec<f64>)> = Vec::new();
    for column in 0..width {
        let mut own = Vec::new();
        for (earlier, factors) in &kept {
            own.push((gram[column * width + earlier] - dot(&own, factors)) / factors[own.len()]);
        }
        let pivot = gram[column * width + column] - dot(&own, &own);
        if column < starts || pivot > COLLINEAR * gram[0] {
            own.push(pivot.sqrt());
            kept.push((column, own));
        }
    }
    let is_kept = (0..width).map(|column| kept.iter().any(|own| own.0 == column)).collect_vec();
    series.retain_columns(&is_kept);
    Ok(())
}
