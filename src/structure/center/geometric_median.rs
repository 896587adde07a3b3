//! The point with the least mean distance from the rows, by Vardi and Zhang's (2000) form of Weiszfeld's method.
//!
//! Weiszfeld's step takes the curvature to be the sum of 1 / distance in every direction. The true one is at
//! least half of that in all directions but one. Along that axis it can be next to nothing, as when one column
//! is far larger than the rest. So each step is followed by a line search along that axis.

use itertools::{Itertools, izip};

use super::Center;
use crate::checks::overflow;
use crate::error::{Error, Reason, Result};
use crate::fit::robust::median_of;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::{Context, float_at, float_rank};

/// It has settled when it moves less than this fraction of the median distance.
const SETTLED: f64 = 1e-11;
/// Or when the unit vectors to the rows have a mean this short, which is their rounding.
const BALANCED: f64 = 1e-14;
/// Steps shrink ever more slowly on the way to a row, so every so often the nearest row is tried itself.
const TRY_EVERY: usize = 8;
/// The axis is searched if Weiszfeld's step leaves more than this fraction of the way along it.
const SLOW: f64 = 0.6;
/// The halvings of a line search: 11 find the exponent of its length, and the rest four digits.
const HALVINGS: usize = 25;
const MOST_ITERATIONS: usize = 10_000;

/// What the rows do to a centre.
struct Forces {
    /// Weiszfeld's, which is 0 at the median.
    step: Vec<f64>,
    /// The length of the mean unit vector to the rows, beyond what rows at the centre hold back.
    imbalance: f64,
    distances: Vec<f64>,
    /// The flattest axis after one more step of the power method. Its length is the fraction of the way
    /// along it that Weiszfeld's step leaves.
    axis: Vec<f64>,
}

/// The rows of `values` have `width` entries, and their medians are 0.
pub fn find(values: &[f64], width: usize, context: &Context) -> Result<Center> {
    let (mut center, mut axis) = (vec![0.0; width], vec![0.0; width]);
    let (mut tolerance, mut has_settled) = (0.0, false);
    for iteration in 0..MOST_ITERATIONS {
        context.proceed()?;
        let Forces { step, imbalance, distances, axis: next } = forces(&center, &axis, values);
        if iteration == 0 {
            tolerance = SETTLED * median_of(distances.iter().copied());
        }
        if !length(&step).is_finite() {
            return Err(overflow("data"));
        } else if imbalance <= BALANCED || has_settled {
            let objective =
                distances.iter().map(|distance| distance / distances.len() as f64).sum();
            return Ok(Center { center, distances, objective, ..Center::default() });
        }
        let nearest = distances.iter().position_min_by(|a, b| a.total_cmp(b));
        if let Some(row) = nearest
            .map(|row| &values[row * width..][..width])
            .filter(|row| iteration % TRY_EVERY == 0 && forces(row, &axis, values).imbalance == 0.0)
        {
            center.copy_from_slice(row);
            continue;
        }
        add_scaled(&mut center, 1.0, &step);
        let slowness = length(&next);
        axis = unit_vector(if slowness > 0.0 { &next } else { &step });
        let slide = if slowness > SLOW { line_search(&center, &axis, values) } else { 0.0 };
        add_scaled(&mut center, slide, &axis);
        // The first axis is only a guess, and says nothing of how far there is to go.
        has_settled = iteration > 1 && length(&step).max(slide.abs()) <= tolerance;
    }
    Err(Error::new(
        Reason::NotConverged,
        "data",
        format!("gives a median that did not settle in {MOST_ITERATIONS} iterations"),
    ))
}

fn forces(center: &[f64], axis: &[f64], values: &[f64]) -> Forces {
    let [mut pull, mut difference, mut image] = [(); 3].map(|()| vec![0.0; center.len()]);
    let (mut closeness, mut coinciding) = (0.0, 0.0);
    let distances = values.chunks_exact(center.len()).map(|row| {
        izip!(&mut difference, row, center).for_each(|(out, value, center)| *out = value - center);
        let distance = length(&difference);
        if distance < f64::MIN_POSITIVE {
            coinciding += 1.0;
        } else {
            let weight = distance.recip();
            difference.iter_mut().for_each(|entry| *entry *= weight);
            closeness += weight;
            add_scaled(&mut pull, 1.0, &difference);
            add_scaled(&mut image, weight * dot(&difference, axis), &difference);
        }
        distance
    });
    let distances = distances.collect_vec();
    // Rows at the centre hold it back with a force of one each.
    let excess = (length(&pull) - coinciding).max(0.0);
    let factor = if excess > 0.0 { excess / length(&pull) / closeness } else { 0.0 };
    Forces {
        step: pull.iter().map(|entry| entry * factor).collect(),
        imbalance: excess / distances.len() as f64,
        distances,
        axis: image.iter().map(|entry| entry / closeness).collect(),
    }
}

/// How far to go from the `center` along the unit vector `axis`. It stops just short of the minimum.
fn line_search(center: &[f64], axis: &[f64], values: &[f64]) -> f64 {
    let mut difference = vec![0.0; center.len()];
    // Each row's place along the line, and its distance from the line.
    let rows = values.chunks_exact(center.len()).map(|row| {
        izip!(&mut difference, row, center).for_each(|(out, value, center)| *out = value - center);
        let along = dot(&difference, axis);
        add_scaled(&mut difference, -along, axis);
        (along, length(&difference))
    });
    let rows = rows.collect_vec();
    let pull_at = |place: f64| -> f64 {
        let cosine = |&(along, apart): &(f64, f64)| {
            (along - place) / length(&[along - place, apart]).max(f64::MIN_POSITIVE)
        };
        rows.iter().map(cosine).sum()
    };
    let sign = pull_at(0.0).signum();
    let farthest = rows.iter().fold(0.0, |farthest, row| (sign * row.0).max(farthest));
    let (mut short, mut long) = (0_i64, float_rank(farthest));
    for _ in 0..HALVINGS {
        let middle = short.midpoint(long);
        match sign * pull_at(sign * float_at(middle)) > 0.0 {
            true => short = middle,
            false => long = middle,
        }
    }
    sign * float_at(short)
}

fn unit_vector(vector: &[f64]) -> Vec<f64> {
    let size = length(vector).max(f64::MIN_POSITIVE);
    vector.iter().map(|entry| entry / size).collect()
}

/// Euclid's, even where the squares are beyond float64.
fn length(vector: &[f64]) -> f64 {
    let squares = dot(vector, vector);
    if squares.is_normal() {
        squares.sqrt()
    } else {
        vector.iter().fold(0.0, |sum, entry| entry.hypot(sum))
    }
}
