//! How one variable becomes columns.

use std::f64::consts::TAU;

use itertools::{Itertools, izip};

use super::splines::{CUBIC, MAX_DEGREE, Spline, are_apart};
use crate::error::excerpt;

/// A polynomial of a higher degree follows only noise, and overflows not far beyond its data.
pub const MAX_POLYNOMIAL_DEGREE: usize = 30;
/// The most columns of a spline, and the most harmonics.
pub const MAX_SIZE: usize = 1_000;
/// A phase is good to this many roundings of its size.
const PHASE_ROUNDING: f64 = 8.0 * f64::EPSILON;

/// How one variable becomes columns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Basis {
    /// The numbers as they are.
    Linear,
    /// A dummy for each of these levels or, under contrasts, for all but the first.
    Levels(Vec<String>),
    /// x, x², and so on up to this degree.
    Powers(usize),
    /// Orthonormal polynomials, by their three-term recurrence.
    Polynomial {
        /// What x is centred on at each step.
        centers: Vec<f64>,
        /// What each polynomial is divided by, the constant first.
        norms: Vec<f64>,
    },
    /// B-splines.
    BSpline {
        /// The degree of their pieces.
        degree: usize,
        /// Ascending, from the lower boundary to the upper.
        knots: Vec<f64>,
    },
    /// Natural cubic splines on these knots, which ascend from the lower boundary to the upper.
    NaturalSpline(Vec<f64>),
    /// Natural cubic splines whose roughness is penalised.
    Smooth {
        /// As those of [`Basis::NaturalSpline`].
        knots: Vec<f64>,
        /// What is subtracted from each column: its mean over the rows of the fit.
        means: Vec<f64>,
    },
    /// The sine and then the cosine of each harmonic.
    Fourier {
        /// The period of the first.
        period: f64,
        /// How many there are.
        harmonics: usize,
    },
}

impl Basis {
    /// How many columns it has. A factor has one fewer under `contrasts`.
    pub(super) fn width(&self, contrasts: bool) -> usize {
        match self {
            Self::Linear => 1,
            Self::Levels(levels) => levels.len() - usize::from(contrasts),
            Self::Powers(degree) => *degree,
            Self::Polynomial { centers, .. } => centers.len(),
            Self::BSpline { degree, knots } => knots.len() + degree - 2,
            Self::NaturalSpline(knots) | Self::Smooth { knots, .. } => knots.len() - 1,
            Self::Fourier { harmonics, .. } => 2 * harmonics,
        }
    }

    /// What takes its columns from a mean square of 1 to a sum of squares of 1, or else 1.
    pub(super) fn divisor(&self) -> f64 {
        match self {
            Self::Polynomial { norms, .. } => norms[0],
            _ => 1.0,
        }
    }

    /// What follows the variable's name in the name of one of its columns.
    pub(super) fn suffix(&self, column: usize, contrasts: bool) -> String {
        match self {
            Self::Levels(levels) => excerpt(&levels[column + usize::from(contrasts)]),
            Self::Fourier { .. } => format!("{}{}", ["sin", "cos"][column % 2], column / 2 + 1),
            _ if self.width(contrasts) == 1 => String::new(),
            _ => (column + 1).to_string(),
        }
    }

    /// Whether it holds together. It may have been stored, edited or made by hand.
    pub(super) fn is_sound(&self) -> bool {
        let finite = |numbers: &[f64]| numbers.iter().all(|number| number.is_finite());
        let sound_knots = |knots: &[f64], degree| {
            knots.len() <= MAX_SIZE + 2 && finite(knots) && are_apart(knots, degree)
        };
        match self {
            Self::Linear => true,
            Self::Levels(levels) => levels.len() > 1 && levels.iter().all_unique(),
            Self::Powers(degree) => (1..=MAX_POLYNOMIAL_DEGREE).contains(degree),
            Self::Polynomial { centers, norms } => {
                (1..=MAX_POLYNOMIAL_DEGREE).contains(&centers.len())
                    && norms.len() == centers.len() + 1
                    && finite(centers)
                    && norms.iter().all(|norm| norm.is_normal())
            }
            Self::BSpline { degree, knots } => {
                (1..=MAX_DEGREE).contains(degree) && sound_knots(knots, *degree)
            }
            Self::NaturalSpline(knots) => sound_knots(knots, CUBIC),
            Self::Smooth { knots, means } => {
                sound_knots(knots, CUBIC) && means.len() + 1 == knots.len() && finite(means)
            }
            Self::Fourier { period, harmonics } => {
                *period > 0.0 && period.is_finite() && (1..=MAX_SIZE).contains(harmonics)
            }
        }
    }

    /// The columns of a numeric variable at `xs`, one after another.
    pub(super) fn columns(&self, xs: Vec<f64>) -> Vec<f64> {
        if *self == Self::Linear {
            return xs;
        }
        let mut out = vec![0.0; xs.len() * self.width(true)];
        let columns = out.chunks_exact_mut(xs.len());
        match self {
            Self::Linear | Self::Levels(_) => {}
            Self::Powers(_) => {
                for (column, power) in columns.zip(1..) {
                    izip!(column, &xs).for_each(|(out, x)| *out = x.powi(power));
                }
            }
            Self::Polynomial { centers, norms } => {
                let (mut before, mut last) =
                    (vec![0.0; xs.len()], vec![norms[0].recip(); xs.len()]);
                for (column, center, norms) in izip!(columns, centers, norms.windows(2)) {
                    for (out, before, last, x) in izip!(column, &mut before, &mut last, &xs) {
                        *out = ((x - center) * *last - norms[0] * *before) / norms[1];
                        (*before, *last) = (*last, *out);
                    }
                }
            }
            Self::BSpline { degree, knots } => Spline::new(*degree, knots).write(&xs, &mut out),
            Self::NaturalSpline(knots) => Spline::new(CUBIC, knots).write_natural(&xs, &mut out),
            Self::Smooth { knots, means } => {
                Spline::new(CUBIC, knots).write_natural(&xs, &mut out);
                for (column, mean) in izip!(out.chunks_exact_mut(xs.len()), means) {
                    column.iter_mut().for_each(|value| *value -= mean);
                }
            }
            Self::Fourier { period, .. } => write_harmonics(&xs, *period, &mut out),
        }
        out
    }
}

/// A wave that is 0 but for the rounding of its phase is written as 0. So one that the spacing of the
/// rows cannot show, such as the sixth sine of monthly data, is refused and not fitted to rounding.
fn write_harmonics(times: &[f64], period: f64, out: &mut [f64]) {
    for (row, time) in times.iter().enumerate() {
        let (first_sine, first_cosine) = (TAU * (time.rem_euclid(period) / period)).sin_cos();
        let rounding = PHASE_ROUNDING * TAU * (1.0 + (time / period).abs());
        let (mut sine, mut cosine) = (0.0, 1.0);
        for (pair, harmonic) in out.chunks_exact_mut(2 * times.len()).zip(1..) {
            (sine, cosine) = (
                sine * first_cosine + cosine * first_sine,
                cosine * first_cosine - sine * first_sine,
            );
            let snapped =
                |wave: f64| if wave.abs() <= f64::from(harmonic) * rounding { 0.0 } else { wave };
            (pair[row], pair[times.len() + row]) = (snapped(sine), snapped(cosine));
        }
    }
}
