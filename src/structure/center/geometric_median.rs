//! The point with the least mean distance from the rows, by Vardi and Zhang's (2000) form of Weiszfeld's method.

use itertools::{Itertools, izip};

use super::Center;
use crate::error::{Error, Reason, Result};
use crate::numeric::Context;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::structure::{median_of, overflow};

/// It has settled when a step is shorter than this fraction of the median distance.
const SETTLED: f64 = 1e-11;
/// Steps shrink ever more slowly on the way to a row, so every so often the nearest row is tried itself.
const TRY_EVERY: usize = 8;
const MOST_ITERATIONS: usize = 100_000;

/// The rows of `values` have `width` entries, and their medians are 0.
pub fn find(values: &[f64], width: usize, context: &Context) -> Result<Center> {
    let (mut center, rows) = (vec![0.0; width], || values.chunks_exact(width));
    let mut tolerance = 0.0;
    for iteration in 0..MOST_ITERATIONS {
        context.proceed()?;
        let (step, distances) = step_from(&center, values);
        if iteration == 0 {
            tolerance = SETTLED * median_of(distances.iter().copied());
        }
        match length(&step) {
            size if size <= tolerance => {
                let objective =
                    distances.iter().map(|distance| distance / distances.len() as f64).sum();
                return Ok(Center { center, distances, objective, ..Center::default() });
            }
            size if !size.is_finite() => return Err(overflow("data")),
            _ => add_scaled(&mut center, 1.0, &step),
        }
        let nearest =
            distances.iter().position_min_by(|a, b| a.total_cmp(b)).and_then(|row| rows().nth(row));
        if let Some(row) = nearest
            .filter(|row| iteration % TRY_EVERY == 0 && length(&step_from(row, values).0) == 0.0)
        {
            center.copy_from_slice(row);
        }
    }
    Err(Error::new(
        Reason::NotConverged,
        "data",
        format!("gives a median that did not settle in {MOST_ITERATIONS} iterations"),
    ))
}

/// The next step, which is 0 at the median, and each row's distance.
fn step_from(center: &[f64], values: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let (mut pull, mut difference) = (vec![0.0; center.len()], vec![0.0; center.len()]);
    let (mut closeness, mut coinciding) = (0.0, 0.0);
    let distances = values.chunks_exact(center.len()).map(|row| {
        izip!(&mut difference, row, center).for_each(|(out, value, center)| *out = value - center);
        let distance = length(&difference);
        if distance < f64::MIN_POSITIVE {
            coinciding += 1.0;
        } else {
            closeness += distance.recip();
            add_scaled(&mut pull, distance.recip(), &difference);
        }
        distance
    });
    let distances = distances.collect();
    // Rows at the centre hold it back with a force of one each.
    let factor = if length(&pull) > coinciding {
        (1.0 - coinciding / length(&pull)) / closeness
    } else {
        0.0
    };
    (pull.iter().map(|entry| entry * factor).collect(), distances)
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
