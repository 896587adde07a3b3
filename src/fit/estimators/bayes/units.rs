//! The units in which the priors are stated.

use itertools::{Itertools, izip};

use crate::error::{Error, Reason, Result};
use crate::fit::data::Rows;
use crate::fit::design::{Axis, Problem, too_wild};
use crate::fit::robust::NORMAL_MAD;
use crate::numeric::linear_algebra::dot;
use crate::numeric::weighted_quantile;

/// A variance under this share of the mean square is the rounding of a constant column's.
const CONSTANT: f64 = 1e-12;

/// The map from the coefficients of the standardised features to those of the design's columns.
pub struct FeatureUnits {
    has_intercept: bool,
    /// 0 for the intercept's own column, and for all columns if there is none.
    means: Vec<f64>,
    /// The root mean square about that mean.
    deviations: Vec<f64>,
}

impl FeatureUnits {
    pub fn measure(problem: &Problem) -> Result<Self> {
        let (design, has_intercept) = (&problem.design, problem.standardization.intercept);
        let mut means = design.transposed_times(&problem.weights)?;
        means[..if has_intercept { 1 } else { design.columns() }].fill(0.0);
        let squares = design.gram_diagonal(&problem.weights)?;
        if !squares.iter().all(|square| square.is_finite()) {
            return Err(too_wild());
        }
        // A constant column has nothing to be scaled by, and its coefficient keeps its prior.
        let deviations = izip!(squares, &means).map(|(square, mean)| match square - mean * mean {
            variance if variance > CONSTANT * square => variance.sqrt(),
            _ => 1.0,
        });
        Ok(Self { has_intercept, deviations: deviations.collect(), means })
    }

    pub fn working(&self, standardised: &[f64]) -> Vec<f64> {
        let mut working =
            izip!(standardised, &self.deviations).map(|(own, unit)| own / unit).collect_vec();
        working[0] -= dot(&working, &self.means);
        working
    }

    /// Writes the gradient by the standardised coefficients, from that by the `working` ones.
    pub fn write_gradient(&self, working: &[f64], gradient: &mut [f64]) {
        let by_intercept = if self.has_intercept { working[0] } else { 0.0 };
        for (out, slope, mean, unit) in izip!(gradient, working, &self.means, &self.deviations) {
            *out = (slope - mean * by_intercept) / unit;
        }
    }
}

/// The target's median and its MAD, scaled to a normal's deviation. With no intercept, the centre is 0.
pub fn target_axis(rows: &Rows<'_>) -> Result<Axis> {
    let mut pairs = izip!(rows.gather(&rows.target), 0..)
        .map(|(target, row)| (target, rows.count_of(row)))
        .collect_vec();
    let center = if rows.data.intercept { weighted_quantile(&mut pairs, 0.5) } else { 0.0 };
    pairs.iter_mut().for_each(|pair| pair.0 = (pair.0 - center).abs());
    let mut distance = weighted_quantile(&mut pairs, 0.5);
    if distance == 0.0 {
        // Most targets tie, so the others give the unit.
        pairs.retain(|pair| pair.0 > 0.0);
        if pairs.is_empty() {
            return Err(no_noise());
        }
        distance = weighted_quantile(&mut pairs, 0.5);
    }
    let unit = Some(distance / NORMAL_MAD).filter(|unit| unit.is_normal()).ok_or_else(too_wild)?;
    Ok(Axis { center, unit, ..Axis::IDENTITY })
}

pub fn no_noise() -> Error {
    let problem = "is fitted exactly by the model, in all rows or in most, so sigma goes to 0 and has no posterior. For tied targets use a family of counts or successes, or the estimator mm";
    Error::new(Reason::NoMinimum, "target", problem)
}
