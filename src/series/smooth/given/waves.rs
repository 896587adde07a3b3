//! The columns whose coefficients are fixed in time: the trend's start, and the seasons' sines and cosines.

use std::f64::consts::TAU;

use itertools::{Itertools, izip};

use crate::error::Result;
use crate::numeric::Context;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::series::smooth::seasons::{DEFAULT_HARMONICS, Season};
use crate::series::smooth::timeline::Timeline;

/// A wave is dropped if the earlier columns leave less than this of its mean square. Rounded
/// timestamps leave that much of one that is really the same as another.
const COLLINEAR: f64 = 1e-7;

/// A sine and a cosine, which go round `harmonic` times in a season's `period`.
#[derive(Clone, Copy)]
struct Wave {
    period: f64,
    harmonic: usize,
}

impl Wave {
    fn at(self, elapsed: f64) -> [f64; 2] {
        (TAU * self.harmonic as f64 * (elapsed / self.period).fract()).sin_cos().into()
    }
}

/// A row for each time, and its width. It has a constant, then the time in steps if there are two
/// `starts`, then those waves of the `seasons` that the points with `values` can tell apart.
pub fn columns(
    seasons: &[Season],
    starts: usize,
    timeline: &Timeline,
    values: &[f64],
    context: &Context,
) -> Result<(Vec<f64>, usize)> {
    let waves = seasons.iter().flat_map(|&season @ Season { period, harmonics }| {
        let count = harmonics.unwrap_or(season.visible(timeline.step).min(DEFAULT_HARMONICS));
        (1..=count).map(move |harmonic| Wave { period, harmonic })
    });
    let waves = waves.collect_vec();
    let width = starts + 2 * waves.len();
    let mut rows = Vec::with_capacity(values.len() * width);
    let mut gram = vec![0.0; width * width];
    for (&time, value) in izip!(&timeline.elapsed, values) {
        context.proceed()?;
        rows.extend([1.0, time / timeline.step].iter().take(starts));
        rows.extend(waves.iter().flat_map(|wave| wave.at(time)));
        if !waves.is_empty() && !value.is_nan() {
            let row = &rows[rows.len() - width..];
            izip!(gram.chunks_exact_mut(width), row)
                .for_each(|(sums, &entry)| add_scaled(sums, entry, row));
        }
    }
    let kept = independent(&gram, width, starts);
    let mut is_kept =
        (0..width).map(|column| kept.contains(&column)).collect_vec().into_iter().cycle();
    rows.retain(|_| is_kept.next() == Some(true));
    Ok((rows, kept.len()))
}

/// The first `starts` columns, and each later one that those before it do not explain. It is
/// Cholesky's method, which passes over a column whose pivot is all but 0.
fn independent(gram: &[f64], width: usize, starts: usize) -> Vec<usize> {
    let mut kept: Vec<(usize, Vec<f64>)> = Vec::new();
    for column in 0..width {
        let mut row = Vec::new();
        for (earlier, factors) in &kept {
            row.push((gram[column * width + earlier] - dot(&row, factors)) / factors[row.len()]);
        }
        let pivot = gram[column * width + column] - dot(&row, &row);
        if column < starts || pivot > COLLINEAR * gram[0] {
            row.push(pivot.sqrt());
            kept.push((column, row));
        }
    }
    kept.into_iter().map(|(column, _)| column).collect()
}
