//! The Kalman smoother of a wandering level and slope, plus columns with fixed coefficients.
//!
//! The state starts at 0, and its true start is among those coefficients. The columns pass through the
//! same filter as the series, and the coefficients come from regressing one on the others (de Jong 1991).
//! Variances are in squared scales, and time in median steps.

use faer::Mat;
use itertools::izip;

use super::edges::Edge;
use super::reweighting::{Pass, score};
use crate::checks::overflow;
use crate::error::Result;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot, invert_upper};
use crate::numeric::{Context, dispatch};

/// The variance of the level's step at a shift. The recursions never subtract it, so it can be as good as infinite.
pub const FREE: f64 = 1e60;
/// The points between two looks at whether the call is still wanted.
const RUN: usize = 1 << 12;

/// Each vector has an entry, or a row, for each point and each forecast.
pub struct TrendData<'a> {
    /// NaN in a gap.
    pub values: Vec<f64>,
    /// The time since the point before, and 0 for the first.
    pub steps: Vec<f64>,
    pub columns: Vec<f64>,
    pub width: usize,
    /// Those of the last columns.
    pub edges: Vec<Edge>,
    pub has_slope: bool,
    /// Where the level may jump freely. Only a point with weight may be one.
    pub is_shift: Vec<bool>,
    pub context: &'a Context,
}

/// The variances that the level and the slope gain in one step.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Ratios {
    pub level: f64,
    pub slope: f64,
}

/// A symmetric matrix over level and slope: its first entry, its cross term and its last.
type Symmetric = [f64; 3];

impl Ratios {
    /// The covariance of the state's noise over `time`.
    pub fn over(self, time: f64) -> Symmetric {
        let slope = self.slope * time;
        [self.level * time + slope * time * time / 3.0, slope * time / 2.0, slope]
    }
}

fn times([first, cross, last]: Symmetric, [a, b]: [f64; 2]) -> [f64; 2] {
    [first * a + cross * b, cross * a + last * b]
}

fn quadratic(matrix: Symmetric, vector: [f64; 2]) -> f64 {
    let [a, b] = times(matrix, vector);
    a * vector[0] + b * vector[1]
}

/// The filter at one point, before it sees the point.
#[derive(Clone, Copy)]
struct Gain {
    covariance: Symmetric,
    /// One over the innovation's variance, and 0 for a point of no weight.
    precision: f64,
    /// One minus the level's gain, without the subtraction.
    retained: f64,
}

impl Gain {
    fn gains(&self) -> [f64; 2] {
        [self.covariance[0] * self.precision, self.covariance[1] * self.precision]
    }

    /// Takes a point into the slope of the later points' log likelihood by the state.
    #[inline(always)]
    fn absorb(&self, innovation: f64, [by_level, by_slope]: [f64; 2]) -> f64 {
        self.precision * (innovation - self.covariance[1] * by_slope) + self.retained * by_level
    }
}

pub struct Smooth {
    /// The level and the slope.
    pub states: Vec<[f64; 2]>,
    pub seasonal: Vec<f64>,
    gains: Vec<Gain>,
    /// A row for each point: the innovations of the columns, and then that of the series.
    innovations: Vec<f64>,
    coefficients: Vec<f64>,
    information: Cholesky,
}

impl Smooth {
    /// Frees the rest, which is several times as large.
    pub fn into_seasonal(self) -> Vec<f64> {
        self.seasonal
    }

    /// Each point's error of prediction from the earlier ones, over its deviation. A point of no weight has 0.
    pub fn standardized_innovations(&self, scale: f64) -> Vec<f64> {
        let width = self.coefficients.len();
        let each =
            izip!(self.innovations.chunks_exact(width + 1), &self.gains).map(|(row, gain)| {
                (row[width] - dot(&row[..width], &self.coefficients)) * gain.precision.sqrt()
                    / scale
            });
        each.collect()
    }

    /// Each column's coefficient over its standard error.
    pub fn standardized_coefficients(&self, scale: f64) -> Vec<f64> {
        let variances = self.information.inverse();
        let each = self.coefficients.iter().enumerate();
        each.map(|(column, own)| own / scale / variances[(column, column)].sqrt()).collect()
    }
}

/// What each point's neighbours say of it.
pub struct Diagnosis {
    pub scores: Vec<f64>,
    /// The variance of its fitted value, for a point of no weight.
    pub uncertainties: Vec<f64>,
    /// The level's step before it, over that step's deviation.
    pub jumps: Vec<f64>,
}

impl<'a> TrendData<'a> {
    /// It has no columns yet, and no shifts.
    pub fn new(values: Vec<f64>, steps: Vec<f64>, has_slope: bool, context: &'a Context) -> Self {
        let is_shift = vec![false; values.len()];
        Self {
            values,
            steps,
            columns: Vec::new(),
            width: 0,
            edges: Vec::new(),
            has_slope,
            is_shift,
            context,
        }
    }

    /// How many of the columns are the trend's start.
    pub fn starts(&self) -> usize {
        1 + usize::from(self.has_slope)
    }

    /// Leaves the columns that have a flag in `is_kept`. The trend's must be among them.
    pub fn retain_columns(&mut self, is_kept: &[bool]) {
        let mut flags = is_kept.iter().cycle();
        self.columns.retain(|_| flags.next() == Some(&true));
        let mut flags = is_kept[self.width - self.edges.len()..].iter();
        self.edges.retain(|_| flags.next() == Some(&true));
        self.width = is_kept.iter().filter(|&&flag| flag).count();
    }

    pub fn smooth(&self, ratios: Ratios, scale: f64, weights: &[f64]) -> Result<Pass<Smooth>> {
        let (count, width, starts) = (self.values.len(), self.width, self.starts());
        let gains = self.gains(ratios, weights);
        let (innovations, gram) = dispatch!(self.context.isa(), _simd => self.filter(&gains))?;
        let information =
            Cholesky::damped(Mat::from_fn(width, width, |i, j| gram[i * (width + 1) + j]))
                .ok_or_else(|| overflow("series"))?;
        let coefficients = information.solve(gram[width * (width + 1)..][..width].to_vec());

        let (mut states, mut seasonal, mut residuals) =
            (vec![[0.0; 2]; count], vec![0.0; count], vec![0.0; count]);
        // The filter's own level and slope follow from the innovations that the coefficients leave.
        let mut state = [coefficients[0], if self.has_slope { coefficients[1] } else { 0.0 }];
        for (point, (row, gain)) in izip!(self.columns.chunks_exact(width), &gains).enumerate() {
            state[0] += self.steps[point] * state[1];
            (states[point], seasonal[point]) =
                (state, izip!(&row[starts..], &coefficients[starts..]).map(|(x, b)| x * b).sum());
            if gain.precision > 0.0 {
                let ([of_level, of_slope], innovation) =
                    (gain.gains(), self.values[point] - seasonal[point] - state[0]);
                (state, residuals[point]) = (
                    [state[0] + of_level * innovation, state[1] + of_slope * innovation],
                    innovation,
                );
            }
        }
        let (mut slope, mut roughness) = ([0.0; 2], 0.0);
        for (point, gain) in gains.iter().enumerate().rev() {
            slope[0] = gain.absorb(residuals[point], slope);
            let [level_by, slope_by] = times(gain.covariance, slope);
            states[point] = [states[point][0] + level_by, states[point][1] + slope_by];
            residuals[point] = (self.values[point] - seasonal[point] - states[point][0]) / scale;
            roughness += quadratic(ratios.over(self.steps[point]), slope.map(|own| own / scale));
            slope[1] += self.steps[point] * slope[0];
        }
        Ok(Pass {
            residuals,
            roughness,
            rest: Smooth { states, seasonal, gains, innovations, coefficients, information },
        })
    }

    fn gains(&self, ratios: Ratios, weights: &[f64]) -> Vec<Gain> {
        let [mut level, mut cross, mut slope] = [0.0; 3];
        let each =
            izip!(&self.steps, &self.is_shift, weights).map(|(&time, &is_shift, &weight)| {
                let (noise, carried) = (ratios.over(time), cross + time * slope);
                level += time * (cross + carried) + noise[0] + if is_shift { FREE } else { 0.0 };
                (cross, slope) = (carried + noise[1], slope + noise[2]);
                let retained = (1.0 + weight * level).recip();
                let gain = Gain {
                    covariance: [level, cross, slope],
                    precision: weight * retained,
                    retained,
                };
                slope = (slope - cross * cross * gain.precision).max(0.0);
                (level, cross) = (level * retained, cross * retained);
                gain
            });
        each.collect()
    }

    /// The innovations of the columns and the series, and their weighted sums of products.
    #[inline(always)]
    fn filter(&self, gains: &[Gain]) -> Result<(Vec<f64>, Vec<f64>)> {
        let width = self.width + 1;
        let (mut innovations, mut gram) =
            (vec![0.0; gains.len() * width], vec![0.0; width * width]);
        let (mut levels, mut slopes) = (vec![0.0; width], vec![0.0; width]);
        for (point, (row, gain)) in izip!(innovations.chunks_exact_mut(width), gains).enumerate() {
            if point % RUN == 0 {
                self.context.proceed()?;
            }
            row[..width - 1].copy_from_slice(&self.columns[point * (width - 1)..][..width - 1]);
            row[width - 1] = if gain.precision > 0.0 { self.values[point] } else { 0.0 };
            let [of_level, of_slope] = gain.gains();
            for (innovation, level, slope) in izip!(&mut *row, &mut levels, &mut slopes) {
                let predicted = *level + self.steps[point] * *slope;
                *innovation -= predicted;
                (*level, *slope) =
                    (predicted + of_level * *innovation, *slope + of_slope * *innovation);
            }
            for (sums, entry) in izip!(gram.chunks_exact_mut(width), &*row) {
                add_scaled(sums, gain.precision * entry, row);
            }
        }
        Ok((innovations, gram))
    }

    /// It allows for the uncertainty of the coefficients too.
    pub fn diagnose(&self, smooth: &Smooth, scale: f64, weights: &[f64]) -> Result<Diagnosis> {
        let (count, width) = (self.values.len(), self.width);
        let whitening = invert_upper(smooth.information.lower().transpose());
        let mut found = Diagnosis {
            scores: vec![0.0; count],
            uncertainties: vec![0.0; count],
            jumps: vec![0.0; count],
        };
        // For each whitened column, and last for the series less the columns' part.
        let (mut innovations, mut slopes) = (vec![0.0; width + 1], vec![[0.0; 2]; width + 1]);
        let mut information: Symmetric = [0.0; 3];
        for (point, gain) in smooth.gains.iter().enumerate().rev() {
            if point % RUN == 0 {
                self.context.proceed()?;
            }
            let row = &smooth.innovations[point * (width + 1)..][..width + 1];
            for (column, innovation) in innovations[..width].iter_mut().enumerate() {
                *innovation = dot(&row[..=column], whitening.col_as_slice(column));
            }
            innovations[width] = row[width] - dot(&row[..width], &smooth.coefficients);

            let gains = gain.gains();
            let error = |column: usize| {
                gain.precision * innovations[column]
                    - gains[0] * slopes[column][0]
                    - gains[1] * slopes[column][1]
            };
            let squares = |term: &dyn Fn(usize) -> f64| {
                (0..width).map(|column| term(column).powi(2)).sum::<f64>()
            };
            if weights[point] > 0.0 {
                let precision = gain.precision + quadratic(information, gains) - squares(&error);
                found.scores[point] = score(error(width) / scale, precision, weights[point]);
            } else {
                let [level, cross, _] = gain.covariance;
                let unexplained =
                    |column: usize| innovations[column] - times(gain.covariance, slopes[column])[0];
                let uncertainty = (level - quadratic(information, [level, cross])).max(0.0)
                    + squares(&unexplained);
                let residual =
                    self.values[point] - smooth.seasonal[point] - smooth.states[point][0];
                found.scores[point] = if residual.is_nan() {
                    0.0
                } else {
                    residual / scale / (1.0 + uncertainty).sqrt()
                };
                found.uncertainties[point] = uncertainty;
            }

            let carried = [gain.retained, -gains[1]];
            information = [
                gain.precision + quadratic(information, carried),
                times(information, carried)[1],
                information[2],
            ];
            izip!(&mut slopes, &innovations)
                .for_each(|(slope, &innovation)| slope[0] = gain.absorb(innovation, *slope));
            let variance = information[0] - squares(&|column| slopes[column][0]);
            if variance > f64::EPSILON.sqrt() * information[0] && !self.is_shift[point] {
                found.jumps[point] = slopes[width][0] / scale / variance.sqrt();
            }

            let time = self.steps[point];
            slopes.iter_mut().for_each(|slope| slope[1] += time * slope[0]);
            let cross = information[1] + time * information[0];
            information = [information[0], cross, information[2] + time * (information[1] + cross)];
        }
        Ok(found)
    }
}
