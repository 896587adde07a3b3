//! Learning a variable's knots or polynomials from the rows of a fit.

use itertools::{Itertools, izip};

use super::Basis;
use super::splines::{CUBIC, Spline, are_apart, quantile_knots};
use crate::error::Number;
use crate::numeric::slices::sum_pairs;

/// The knots of a smooth term, unless it asks for more. They can follow about five waves.
const SMOOTH_KNOTS: usize = 20;
/// With fewer knots a natural spline is straight. The most keep its roughness accurate.
pub const LEAST_SMOOTH_KNOTS: usize = 3;
pub const MOST_SMOOTH_KNOTS: usize = 300;

/// Columns of numbers that depend on the rows.
pub enum CurveBasis {
    Scaled {
        is_centred: bool,
        is_divided: bool,
    },
    Polynomial {
        degree: usize,
    },
    /// B-splines of some `degree`, or else natural ones.
    Splines {
        degree: Option<usize>,
        inner: InnerKnots,
        boundary: Option<[f64; 2]>,
    },
    Smooth {
        knots: Option<usize>,
    },
}

pub enum InnerKnots {
    Quantiles(usize),
    Given(Vec<f64>),
}

impl CurveBasis {
    /// How many distinct values it needs.
    fn least_distinct(&self) -> usize {
        match self {
            Self::Scaled { .. } => 2,
            Self::Polynomial { degree } => degree + 1,
            Self::Splines { degree, inner, .. } => {
                let inner = match inner {
                    InnerKnots::Quantiles(count) => *count,
                    InnerKnots::Given(knots) => knots.len(),
                };
                inner + degree.unwrap_or(1) + 1
            }
            Self::Smooth { knots } => knots.unwrap_or(LEAST_SMOOTH_KNOTS),
        }
    }

    /// The basis for the kept rows' `values`, which are finite. A refusal says what they lack for
    /// the variable of this `name`.
    pub fn learn(&self, mut values: Vec<f64>, name: &str) -> Result<Basis, String> {
        values.sort_unstable_by(f64::total_cmp);
        let (distinct, needed) =
            (values.iter().copied().dedup().collect_vec(), self.least_distinct());
        if distinct.len() < needed {
            let count = distinct.len();
            return Err(format!(
                "has {count} distinct values, but {name} needs {needed}. Ask for fewer columns"
            ));
        }
        let basis = match *self {
            Self::Scaled { is_centred, is_divided } => scaled(&values, is_centred, is_divided),
            Self::Polynomial { degree } => orthonormal(&values, degree),
            Self::Splines { degree, ref inner, boundary } => {
                let knots = spline_knots(&values, inner, boundary, degree.unwrap_or(CUBIC))
                    .map_err(|[low, high]| {
                        format!(
                            "spans {} to {}, and the knots of {name} must lie within that",
                            Number(low),
                            Number(high)
                        )
                    })?;
                match degree {
                    Some(degree) => Basis::BSpline { degree, knots },
                    None => Basis::NaturalSpline(knots),
                }
            }
            Self::Smooth { knots } => {
                let knots = quantile_knots(
                    &distinct,
                    knots.unwrap_or(SMOOTH_KNOTS.min(distinct.len())) - 2,
                );
                let is_strict = knots.is_sorted_by(|a, b| a < b);
                let means = if is_strict {
                    Spline::new(CUBIC, &knots).natural_means(&values)
                } else {
                    Vec::new()
                };
                Basis::Smooth { knots, means }
            }
        };
        match basis.is_sound() {
            true => Ok(basis),
            false => Err(format!("has values too far apart or too close together for {name}")),
        }
    }

    /// Whether R's fit differs when R learns it from more rows than it fits.
    pub fn differs_from_r(&self) -> bool {
        matches!(self, Self::Scaled { .. } | Self::Splines { .. })
    }
}

/// All the knots for the ascending `values`, or else the boundary that they do not lie within.
fn spline_knots(
    values: &[f64],
    inner: &InnerKnots,
    boundary: Option<[f64; 2]>,
    degree: usize,
) -> Result<Vec<f64>, [f64; 2]> {
    let [low, high] = boundary.unwrap_or([values[0], values[values.len() - 1]]);
    let within =
        &values[values.partition_point(|&x| x < low)..values.partition_point(|&x| x <= high)];
    let bounded = |inner: &[f64]| [&[low], inner, &[high]].concat();
    match *inner {
        InnerKnots::Given(ref knots) if knots.iter().all(|&knot| low < knot && knot < high) => {
            Ok(bounded(knots))
        }
        InnerKnots::Quantiles(count) if !within.is_empty() => {
            let of = |sorted: &[f64]| bounded(&quantile_knots(sorted, count)[1..=count]);
            // Where ties make R's knots coincide, its columns are collinear. These are not.
            let knots = Some(of(within)).filter(|knots| are_apart(knots, degree));
            Ok(knots.unwrap_or_else(|| of(&within.iter().copied().dedup().collect_vec())))
        }
        _ => Err([low, high]),
    }
}

/// R's `scale`, as a polynomial of the first degree.
fn scaled(xs: &[f64], is_centred: bool, is_divided: bool) -> Basis {
    let (count, origin) = (xs.len() as f64, xs[xs.len() / 2]);
    let center =
        if is_centred { origin + sum_pairs(xs, xs, |x, _| (x - origin) / count) } else { 0.0 };
    let length = faer::Col::from_fn(xs.len(), |row| xs[row] - center).norm_l2();
    let unit = if is_divided { length / (count - 1.0).sqrt() } else { 1.0 };
    Basis::Polynomial { centers: vec![center], norms: vec![1.0, unit] }
}

/// Stieltjes's procedure, which gives the polynomials of R's `poly` (Kennedy and Gentle 1980).
fn orthonormal(xs: &[f64], degree: usize) -> Basis {
    let (mut centers, mut norms) = (Vec::new(), vec![(xs.len() as f64).sqrt()]);
    let (mut before, mut last) = (vec![0.0; xs.len()], vec![norms[0].recip(); xs.len()]);
    // Sums about one of the values keep the digits of timestamps.
    let origin = xs[xs.len() / 2];
    for step in 0..degree {
        let center = origin + sum_pairs(xs, &last, |x, p| (x - origin) * p * p);
        izip!(&mut before, &last, xs)
            .for_each(|(before, p, x)| *before = (x - center) * p - norms[step] * *before);
        let norm = faer::ColRef::from_slice(&before).norm_l2();
        before.iter_mut().for_each(|p| *p /= norm);
        std::mem::swap(&mut before, &mut last);
        centers.push(center);
        norms.push(norm);
    }
    Basis::Polynomial { centers, norms }
}
