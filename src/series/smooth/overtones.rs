//! The higher harmonics that a season turns out to need, as for a narrow peak or a quiet weekend.
//!
//! Without them the shape's detail would pass for noise, and hide real outliers. A model that fits
//! leaves innovations that are white, so a peak in their periodogram is a harmonic that it lacks.

use std::f64::consts::TAU;

use faer::c64;
use itertools::{Itertools, izip};

use super::seasons::{Season, Wave};
use crate::error::Result;
use crate::numeric::Context;

/// Enough for one value in each hour of a week.
const HIGHEST: usize = 84;
/// The chance that white innovations show a peak at any harmonic of a season.
const FALSE_PEAKS: f64 = 0.01;
/// A wave that holds less than this share of the innovations' variance is not worth its time.
const SLIGHT: f64 = 0.005;

/// The waves of the `seasons` that stand out in the standardised `innovations`, strongest first.
/// A point that has no innovation has 0.
pub fn find(
    seasons: &[Season],
    elapsed: &[f64],
    step: f64,
    innovations: &[f64],
    context: &Context,
) -> Result<Vec<Wave>> {
    let points = || izip!(elapsed, innovations).filter(|(_, own)| **own != 0.0);
    let count = points().count() as f64;
    let mut peaks = Vec::new();
    for &season @ Season { period, .. } in seasons {
        let mut sums = vec![c64::ZERO; season.visible(step).min(HIGHEST)];
        for (time, &innovation) in points() {
            context.proceed()?;
            let (turn, mut term) = (c64::cis(TAU * (time / period).fract()), c64::from(innovation));
            for sum in &mut sums {
                term *= turn;
                *sum += term;
            }
        }
        // The power of white noise is exponential with mean 1, and a wave's is its share of half the count.
        let least = (sums.len() as f64 / FALSE_PEAKS).ln().max(SLIGHT * count / 2.0);
        let powers = izip!(1.., sums)
            .map(|(harmonic, sum)| (sum.norm_sqr() / count, Wave { period, harmonic }));
        peaks.extend(powers.filter(|peak| peak.0 > least));
    }
    Ok(peaks.into_iter().sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|peak| peak.1).collect())
}
