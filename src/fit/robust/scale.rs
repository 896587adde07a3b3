//! Robust scales of residuals.

use std::ops::Range;
use std::sync::LazyLock;

use itertools::{Itertools, izip};

use super::{PIECE, RowWeights, targets_of};
use crate::loss::pointwise::{Bisquare, Span};
use crate::loss::{PointwiseLoss, TukeyBiweight};
use crate::numeric::{Buffer, F64s, Isa, Real, chunks, dispatch, median};

/// The median of |z| for a standard normal z.
pub const NORMAL_MAD: f64 = 0.674_489_750_196_081_7;
/// The bisquare constant that gives an S-estimate its 50% breakdown.
pub const BREAKDOWN_C: f64 = 1.54764;

/// Newton's method squares the error, so a relative step this small leaves only rounding.
const LAST_STEP: f64 = 1e-7;
/// Leaps cross the range of float64 in about twenty steps, and Newton's method needs a few more.
const MOST_STEPS: usize = 200;
/// Sums of weights that differ by less than this fraction are equal but for rounding.
const SUM_ROUNDING: f64 = 1e-12;
/// From below the root, Newton's step is trusted only if it at most quadruples the scale.
const LEAST_FACTOR: f64 = 1.0 / 16.0;
/// Caps on one step and on one leap, which keep the scale finite and above 0.
const MOST_FACTOR: f64 = 1e100;
const LONGEST_LEAP: f64 = 1e20;

/// How the scale follows the residuals.
#[derive(Clone, Copy)]
pub enum ScaleRule {
    /// The scale stays fixed while the coefficients move.
    Fixed(f64),
    /// The median absolute residual.
    Mad,
    /// Huber's proposal 2: the scale solves mean min(u², delta²) = 1.
    Joint { delta: f64 },
    /// An S-estimate's: the scale gives [`Chi`] this mean.
    Bisquare { mean: f64 },
}

impl ScaleRule {
    /// The scale of `residuals`; 0 if it is at most `noise`. A `guess` above 0 speeds it up.
    pub fn apply(self, weights: RowWeights<'_>, residuals: &[f64], noise: f64, guess: f64) -> f64 {
        let scale = match self {
            Self::Fixed(scale) => return scale,
            Self::Mad => weights.mad(residuals),
            Self::Joint { delta } => {
                MScale { weights, residuals, noise, cap: delta, bisquare: false }
                    .solve(delta.powi(-2), guess)
            }
            Self::Bisquare { mean } => {
                MScale { weights, residuals, noise, cap: BREAKDOWN_C, bisquare: true }
                    .solve(mean, guess)
            }
        };
        if scale <= noise { 0.0 } else { scale }
    }
}

/// The equation of an M-scale s: the mean of chi(v), with v = min((r / (cap s))², 1), and chi either
/// v or the bisquare 1 - (1 - v)³.
struct MScale<'a> {
    weights: RowWeights<'a>,
    residuals: &'a [f64],
    noise: f64,
    cap: f64,
    bisquare: bool,
}

impl MScale<'_> {
    /// The mean is concave in 1/s², so once s is too large Newton's method closes in from that side.
    fn solve(&self, wanted: f64, guess: f64) -> f64 {
        let context = self.weights.context;
        let mut scale = if guess > 0.0 { guess } else { self.rough_mad() }.max(self.noise);
        let mut leap: f64 = 4.0;
        for _ in 0..MOST_STEPS {
            let parts = context.map_to_end(
                chunks(self.residuals.len(), PIECE),
                |rows| dispatch!(context.isa(), simd => self.sums(simd, rows, scale)),
            );
            let [mean, slope, off_plane] =
                [0, 1, 2].map(|sum| parts.iter().map(|part| part[sum]).sum::<f64>());
            if off_plane <= wanted * (1.0 + SUM_ROUNDING) {
                return 0.0;
            }
            let factor = 1.0 + (wanted - mean) / slope;
            if factor > LEAST_FACTOR || mean <= wanted {
                scale /= factor.min(MOST_FACTOR).sqrt();
            } else {
                (scale, leap) = (scale * leap, (leap * leap).min(LONGEST_LEAP));
            }
            if (factor - 1.0).abs() < LAST_STEP || scale <= self.noise {
                break;
            }
        }
        scale
    }

    /// A start for the search, from a sample of many rows unless that shows nothing.
    fn rough_mad(&self) -> f64 {
        const SAMPLE: usize = 512;
        let Self { weights, residuals, .. } = *self;
        let of_sample = (weights.are_equal && weights.rows > PIECE).then(|| {
            let sample = residuals[..weights.rows].iter().step_by(weights.rows / SAMPLE);
            median(&mut sample.map(|residual| residual.abs()).collect_vec()) / NORMAL_MAD
        });
        of_sample.filter(|&mad| mad > self.noise).unwrap_or_else(|| weights.mad(residuals))
    }

    /// The mean, its derivative by ln(1/s²), and the weight of the residuals above the noise.
    #[inline(always)]
    fn sums<S: fearless_simd::Simd>(&self, simd: S, rows: Range<usize>, scale: f64) -> [f64; 3] {
        let [mut mean, mut slope, mut off_plane] = [F64s::new(simd, 0.0); 3];
        let (factor, lanes) = ((self.cap * scale).recip(), F64s::<S>::LANES);
        for (residual, weight) in self.residuals[rows.clone()]
            .chunks_exact(lanes)
            .zip(self.weights.values[rows].chunks_exact(lanes))
        {
            let (size, weight) = (F64s::load(simd, residual).abs(), F64s::load(simd, weight));
            let square = (size * factor).square();
            let v = F64s::select(square.lt(1.0), square, 1.0);
            let (chi, rate) = if self.bisquare {
                let bisquare = Bisquare(-v + 1.0);
                (v * bisquare.rho_over_square(), v * bisquare.weight() * 3.0)
            } else {
                (v, F64s::select(square.lt(1.0), v, 0.0))
            };
            (mean, slope) = (chi.mul_add(weight, mean), rate.mul_add(weight, slope));
            off_plane = off_plane + F64s::select(size.le(self.noise), 0.0, weight);
        }
        [mean.sum_lanes(), slope.sum_lanes(), off_plane.sum_lanes()]
    }
}

/// The S-estimate's loss chi, the bisquare that rises to 1, at each residual over the scale, u.
pub struct Chi {
    pub values: Buffer<f64>,
    /// u chi'(u): how fast chi falls as the scale grows.
    pub rates: Buffer<f64>,
}

impl Chi {
    /// The loss of which chi is a multiple.
    pub fn loss() -> &'static PointwiseLoss {
        static LOSS: LazyLock<PointwiseLoss> = LazyLock::new(|| {
            TukeyBiweight::new(BREAKDOWN_C).expect("the constant is positive").into()
        });
        &LOSS
    }

    pub fn at(standardized: &[f64], isa: Isa) -> Self {
        let [mut values, mut rates] = [(); 2].map(|()| Buffer::stale(standardized.len()));
        let pieces =
            izip!(standardized.chunks(PIECE), values.chunks_mut(PIECE), rates.chunks_mut(PIECE));
        for (u, values, gradient) in pieces {
            let samples = Span::new(u, targets_of(None, 0..u.len()));
            Self::loss().run(isa, Span { values, gradient, ..samples });
        }
        // Tukey's loss rises to c²/6.
        let factor = 6.0 / BREAKDOWN_C.powi(2);
        for (value, rate, u) in izip!(&mut *values, &mut *rates, standardized) {
            (*value, *rate) = (*value * factor, *rate * u * factor);
        }
        Self { values, rates }
    }
}
