//! The columns whose coefficients are fixed in time: the trend's start, and the seasons' sines and cosines.

use std::f64::consts::TAU;

use itertools::{Itertools, izip};

use crate::error::{Error, Number, Reason, Result};
use crate::loss::parameter;
use crate::numeric::Context;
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

/// The most columns that the `seasons` can have.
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

/// Each wave as its season's period and its harmonic, for a series of this `span` and median `step`.
pub fn waves(seasons: &[Season], step: f64, span: f64) -> Result<Vec<(f64, f64)>> {
    let mut waves = Vec::new();
    for (place, &Season { period, harmonics }) in seasons.iter().enumerate() {
        let refuse = |reason, why: String| {
            Err(Error::new(
                reason,
                format!("seasons[{place}].period"),
                format!("is {}, but {why}. Is it in the unit of time?", Number(period)),
            ))
        };
        let visible = (period / step / 2.0 * (1.0 + ROUNDING)) as usize;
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
                .map(|harmonic| (period, harmonic as f64)),
        );
    }
    Ok(waves)
}

/// A row for each of the times `elapsed`, and its width. It has a constant, then with `has_slope` the time in
/// `step`s, then those sines and cosines that the points with a value can tell apart.
pub fn columns(
    waves: &[(f64, f64)],
    elapsed: &[f64],
    step: f64,
    has_slope: bool,
    values: &[f64],
    context: &Context,
) -> Result<(Vec<f64>, usize)> {
    let starts = 1 + usize::from(has_slope);
    let width = starts + 2 * waves.len();
    let mut rows = Vec::with_capacity(elapsed.len() * width);
    let mut gram = vec![0.0; width * width];
    for (&time, value) in izip!(elapsed, values) {
        context.proceed()?;
        rows.extend([1.0, time / step].iter().take(starts));
        rows.extend(waves.iter().flat_map(|(period, harmonic)| {
            <[f64; 2]>::from((TAU * harmonic * (time / period).fract()).sin_cos())
        }));
        if !waves.is_empty() && !value.is_nan() {
            let row = &rows[rows.len() - width..];
            izip!(gram.chunks_exact_mut(width), row)
                .for_each(|(sums, &entry)| add_scaled(sums, entry, row));
        }
    }
    if waves.is_empty() {
        return Ok((rows, width));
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
    let mut flags = is_kept.iter().cycle();
    rows.retain(|_| flags.next() == Some(&true));
    Ok((rows, kept.len()))
}
