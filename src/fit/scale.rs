//! Robust scales of residuals.

use std::ops::Range;

use super::problem::{PIECE, Problem};
use crate::numeric::{Buffer, F64s, Real, chunks, dispatch, plain_quantile, weighted_quantile};

/// The median of |z| for a standard normal z.
pub(super) const NORMAL_MAD: f64 = 0.674_489_750_196_081_7;

/// The bisquare constant that gives an S-estimate its 50% breakdown.
pub(super) const BREAKDOWN_C: f64 = 1.54764;

/// How the scale follows the residuals.
#[derive(Clone, Copy)]
pub(super) enum ScaleRule {
    /// It does not.
    Fixed(f64),
    Mad,
    /// Solves mean min(u², delta²) = 1.
    Joint {
        delta: f64,
    },
    /// Solves sum chi(u) = (n - p) / 2, for the bisquare chi that rises to 1.
    Breakdown,
}

impl ScaleRule {
    /// The scale of `residuals`; 0 if it is at most `noise`. A `guess` above 0 speeds it up.
    pub fn apply(self, problem: &Problem, residuals: &[f64], noise: f64, guess: f64) -> f64 {
        let scale = match self {
            Self::Fixed(scale) => return scale,
            Self::Mad => mad(problem, residuals),
            Self::Joint { delta } => {
                Equation { problem, residuals, noise, cap: delta, bisquare: false }
                    .solve(delta.powi(-2), guess)
            }
            Self::Breakdown => {
                let share = 0.5 * (1.0 - problem.design.columns() as f64 / problem.count);
                Equation { problem, residuals, noise, cap: BREAKDOWN_C, bisquare: true }
                    .solve(share, guess)
            }
        };
        if scale <= noise { 0.0 } else { scale }
    }
}

/// mean chi(v) as a function of the scale s, with v = min((r / (cap s))², 1), and chi either v or
/// the bisquare 1 - (1 - v)³.
struct Equation<'a> {
    problem: &'a Problem,
    residuals: &'a [f64],
    noise: f64,
    cap: f64,
    bisquare: bool,
}

impl Equation<'_> {
    /// The mean is concave in 1/s², so once s is too large Newton's method closes in from that side.
    fn solve(&self, share: f64, guess: f64) -> f64 {
        let mut scale =
            if guess > 0.0 { guess } else { mad(self.problem, self.residuals) }.max(self.noise);
        let mut leap: f64 = 4.0;
        for _ in 0..200 {
            let context = self.problem.context();
            let parts = context.map_to_end(
                chunks(self.residuals.len(), PIECE),
                |rows| dispatch!(context.isa(), simd => self.sums(simd, rows, scale)),
            );
            let [mean, slope, off_plane] =
                [0, 1, 2].map(|sum| parts.iter().map(|part| part[sum]).sum::<f64>());
            if off_plane <= share * (1.0 + 1e-12) {
                return 0.0;
            }
            let factor = 1.0 + (share - mean) / slope;
            if factor > 1.0 / 16.0 || mean <= share {
                scale /= factor.min(1e100).sqrt();
            } else {
                (scale, leap) = (scale * leap, (leap * leap).min(1e20));
            }
            if (factor - 1.0).abs() < 1e-7 || scale <= self.noise {
                break;
            }
        }
        scale
    }

    /// The mean, its derivative by ln(1/s²), and the weight of the residuals above the noise.
    #[inline(always)]
    fn sums<S: fearless_simd::Simd>(&self, simd: S, rows: Range<usize>, scale: f64) -> [f64; 3] {
        let [mut mean, mut slope, mut off_plane] = [F64s::new(simd, 0.0); 3];
        let (factor, lanes) = ((self.cap * scale).recip(), F64s::<S>::LANES);
        for (residual, weight) in self.residuals[rows.clone()]
            .chunks_exact(lanes)
            .zip(self.problem.weights[rows].chunks_exact(lanes))
        {
            let (size, weight) = (F64s::load(simd, residual).abs(), F64s::load(simd, weight));
            let square = (size * factor).square();
            let v = F64s::select(square.lt(1.0), square, 1.0);
            let room = -v + 1.0;
            let (chi, rate) = if self.bisquare {
                (v * room.mul_add(room + 1.0, 1.0), v * room.square() * 3.0)
            } else {
                (v, F64s::select(square.lt(1.0), v, 0.0))
            };
            (mean, slope) = (chi.mul_add(weight, mean), rate.mul_add(weight, slope));
            off_plane = off_plane + F64s::select(size.le(self.noise), 0.0, weight);
        }
        [mean.sum_lanes(), slope.sum_lanes(), off_plane.sum_lanes()]
    }
}

/// The median absolute residual, about zero, scaled to estimate a normal standard deviation.
pub(super) fn mad(problem: &Problem, residuals: &[f64]) -> f64 {
    quantile(problem, residuals.iter().map(|residual| residual.abs()), 0.5) / NORMAL_MAD
}

/// The gradient of [`mad`] by the coefficients, which comes from the one or two middle rows.
pub(super) fn mad_gradient(problem: &Problem, residuals: &[f64]) -> Vec<f64> {
    let (rows, size) = (0..problem.design.rows(), |row: usize| residuals[row].abs());
    let middle = quantile(problem, rows.clone().map(size), 0.5);
    let by_size = |a: &usize, b: &usize| size(*a).total_cmp(&size(*b));
    let below = rows.clone().filter(|&row| size(row) <= middle).max_by(by_size);
    let above = rows.filter(|&row| size(row) >= middle).min_by(by_size);
    let mut gradient = vec![0.0; problem.design.columns()];
    for row in below.into_iter().chain(above) {
        let factor = (0.5 / NORMAL_MAD).copysign(residuals[row]);
        gradient.iter_mut().zip(problem.design.row(row)).for_each(|(sum, x)| *sum += factor * x);
    }
    gradient
}

/// The weighted quantile of a value a row.
pub(super) fn quantile(problem: &Problem, values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let values = values.take(problem.design.rows());
    if problem.weights_are_equal {
        return plain_quantile(&mut Buffer::collect(problem.design.rows(), values), share);
    }
    weighted_quantile(&mut values.zip(problem.weights.iter().copied()).collect::<Vec<_>>(), share)
}

/// chi(u), the S-estimate's loss, which rises to 1.
#[inline(always)]
pub(super) fn bisquare(u: f64) -> f64 {
    1.0 - (1.0 - (u * BREAKDOWN_C.recip()).powi(2).min(1.0)).powi(3)
}

/// u chi'(u): how fast [`bisquare`] falls as the scale grows.
#[inline(always)]
pub(super) fn bisquare_rate(u: f64) -> f64 {
    let v = (u * BREAKDOWN_C.recip()).powi(2).min(1.0);
    6.0 * v * (1.0 - v).powi(2)
}
