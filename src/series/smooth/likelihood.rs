//! The diffuse likelihood of the trend's two variance ratios, and the search for its maximum.
//!
//! The filter's steps depend on each other, so each lane of a vector takes another pair of ratios.

use itertools::{Itertools, iproduct, izip};

use super::trend::{FREE, Ratios, TrendData};
use crate::error::Result;
use crate::numeric::{Elementary, Real, WIDEST, dispatch_interleaved};

/// The search goes by powers of ten: over a grid this coarse, and then in steps down to the finest.
const COARSE: f64 = 2.0;
const FINEST: f64 = 0.25;
/// Beyond this power the observations are as good as exact.
const HIGHEST: f64 = 4.0;
/// A gain in deviance, or a relative likelihood, that is too small to act on.
const NEGLIGIBLE: f64 = 1e-3;

/// The kept points of a series, without its seasons.
pub struct Likelihood<'a> {
    series: &'a TrendData<'a>,
    /// Each has the time since the one before, the variance of a shift there, and its value.
    points: Vec<[f64; 3]>,
    /// The points, less the coefficients and the shifts that they must determine.
    pub degrees: f64,
    floor: f64,
}

#[derive(Clone, Copy)]
pub struct Candidate {
    pub ratios: Ratios,
    /// The standardised innovations' sum of squares, and the logarithm of their covariance's determinant.
    pub squares: f64,
    pub spread: f64,
    /// The level and the slope at the last kept point, and their covariance.
    pub last: [f64; 5],
}

impl<'a> Likelihood<'a> {
    /// The scale is held above `floor`.
    pub fn new(series: &'a TrendData<'a>, seasonal: &[f64], weights: &[f64], floor: f64) -> Self {
        let (mut points, mut time) = (Vec::with_capacity(weights.len()), 0.0);
        for (value, seasonal, step, &is_shift, &weight) in
            izip!(&series.values, seasonal, &series.steps, &series.is_shift, weights)
        {
            time += step;
            if weight > 0.0 {
                let is_free = is_shift || points.is_empty();
                points.push([
                    std::mem::take(&mut time),
                    if is_free { FREE } else { 0.0 },
                    value - seasonal,
                ]);
            }
        }
        let spent = points.iter().filter(|point| point[1] > 0.0).count() + series.width - 1;
        Self {
            degrees: (points.len().saturating_sub(spent) as f64).max(1.0),
            series,
            points,
            floor,
        }
    }

    pub fn scale(&self, candidate: &Candidate) -> f64 {
        (candidate.squares / self.degrees).sqrt().max(self.floor)
    }

    /// Minus twice the log likelihood, but for a constant.
    pub fn deviance(&self, candidate: &Candidate) -> f64 {
        let scale = self.scale(candidate);
        let innovations = self.degrees + (self.series.width - self.series.starts()) as f64;
        let misfit = candidate.squares / scale / scale * innovations / self.degrees;
        let deviance = candidate.spread + 2.0 * innovations * scale.ln() + misfit;
        if deviance.is_nan() { f64::INFINITY } else { deviance }
    }

    /// The most likely ratios, and those of the coarse grid.
    pub fn maximise(&self) -> Result<(Candidate, Vec<Candidate>)> {
        // Below these powers, the trend would not wander by a standard error over the whole series.
        let length = self.points.iter().skip(1).map(|point| point[0]).sum::<f64>().max(1.0).log10();
        let count = (self.points.len() as f64).log10();
        let lowest = [
            -length - count - 1.0,
            if self.series.has_slope { -3.0 * length - count } else { HIGHEST },
        ];
        let lowest = lowest.map(|power| (power / COARSE).floor() * COARSE);
        let ratios = |powers: &[f64; 2]| {
            let [level, slope] = [0, 1].map(|axis| {
                if powers[axis] > lowest[axis] { 10_f64.powf(powers[axis]) } else { 0.0 }
            });
            Ratios { level, slope }
        };
        let best_of = |powers: Vec<[f64; 2]>| {
            let candidates = self.at(&powers.iter().map(ratios).collect_vec())?;
            let best = candidates
                .iter()
                .map(|own| self.deviance(own))
                .position_min_by(f64::total_cmp)
                .unwrap_or_default();
            Ok((powers[best], candidates[best], candidates))
        };
        let axis = |lowest: f64| {
            (0..)
                .map(move |step| lowest + COARSE * f64::from(step))
                .take_while(|&power| power <= HIGHEST)
        };
        let (mut place, mut best, grid) =
            best_of(iproduct!(axis(lowest[0]), axis(lowest[1])).map(<[f64; 2]>::from).collect())?;
        let mut step = COARSE / 2.0;
        while step >= FINEST {
            let moves =
                iproduct!([-step, 0.0, step], [-step, 0.0, step]).filter(|&by| by != (0.0, 0.0));
            let near = moves.map(|(level, slope)| {
                [
                    (place[0] + level).clamp(lowest[0], HIGHEST),
                    (place[1] + slope).clamp(lowest[1], HIGHEST),
                ]
            });
            let (there, candidate, _) = best_of(near.collect())?;
            match self.deviance(&candidate) < self.deviance(&best) - NEGLIGIBLE {
                true => (place, best) = (there, candidate),
                false => step /= 2.0,
            }
        }
        Ok((best, grid))
    }

    pub fn at(&self, ratios: &[Ratios]) -> Result<Vec<Candidate>> {
        let (context, mut found) = (self.series.context, Vec::with_capacity(ratios.len()));
        while found.len() < ratios.len() {
            context.proceed()?;
            dispatch_interleaved!(context.isa(), simd, R of f64 => self.filter::<R>(simd, &ratios[found.len()..], &mut found));
        }
        Ok(found)
    }

    /// Adds as many of the `ratios` to `found` as a vector holds.
    #[inline(always)]
    fn filter<R: Real<Scalar = f64>>(
        &self,
        simd: R::Simd,
        ratios: &[Ratios],
        found: &mut Vec<Candidate>,
    ) {
        let mut lanes = [[0.0; WIDEST]; 7];
        for (lane, own) in ratios.iter().take(R::LANES).enumerate() {
            (lanes[0][lane], lanes[1][lane]) = (own.level, own.slope);
        }
        let (level_ratio, slope_ratio, zero) =
            (R::load(simd, &lanes[0]), R::load(simd, &lanes[1]), R::new(simd, 0.0));
        let [mut level, mut slope, mut level_variance, mut cross, mut slope_variance] = [zero; 5];
        // The first slope is unknown. These are the errors that a unit of it makes in the level and the slope.
        let [mut level_error, mut slope_error] = [zero, zero + f64::from(self.series.has_slope)];
        let [mut squares, mut products, mut information, mut spread] = [zero; 4];
        for &[time, free, value] in &self.points {
            let (carried, gained) = (slope_variance.mul_add(time, cross), slope_ratio * time);
            let noise = gained.mul_add(time * time / 3.0, level_ratio.mul_add(time, free));
            level_variance = (cross + carried).mul_add(time, level_variance + noise);
            cross = gained.mul_add(time / 2.0, carried);
            let precision = (level_variance + 1.0).recip();
            let (innovation, unit) =
                (-slope.mul_add(time, level) + value, slope_error.mul_add(time, level_error));
            if free == 0.0 {
                spread = spread + level_variance.ln_1p();
            }
            squares = (innovation * precision).mul_add(innovation, squares);
            products = (unit * precision).mul_add(innovation, products);
            information = (unit * precision).mul_add(unit, information);
            let slope_gain = cross * precision;
            (level, slope) =
                (-innovation * precision + value, slope_gain.mul_add(innovation, slope));
            (level_error, slope_error) = (unit * precision, slope_error - slope_gain * unit);
            slope_variance = (slope_variance + gained - cross * slope_gain).max(0.0);
            (level_variance, cross) = (level_variance * precision, slope_gain);
        }
        if self.series.has_slope {
            let (first_slope, doubt) = (products / information, information.recip());
            (squares, spread) =
                ((squares - products * first_slope).max(0.0), spread + information.ln());
            (level, slope) = (level + level_error * first_slope, slope + slope_error * first_slope);
            level_variance = level_variance + level_error * level_error * doubt;
            cross = cross + level_error * slope_error * doubt;
            slope_variance = slope_variance + slope_error * slope_error * doubt;
        }
        for (out, result) in lanes.iter_mut().zip([
            squares,
            spread,
            level,
            slope,
            level_variance,
            cross,
            slope_variance,
        ]) {
            result.store(&mut out[..R::LANES]);
        }
        for (lane, &ratios) in ratios.iter().take(R::LANES).enumerate() {
            let [squares, spread, last @ ..] = lanes.each_ref().map(|all| all[lane]);
            found.push(Candidate { ratios, squares, spread, last });
        }
    }

    /// How much the doubt about the ratios adds to the variance of a forecast at each of the times `ahead`
    /// of the last kept point, as a factor. The `grid`'s forecasts are averaged by their likelihoods.
    pub fn widening(
        &self,
        best: &Candidate,
        grid: &[Candidate],
        ahead: impl Iterator<Item = f64>,
    ) -> Vec<f64> {
        let least = self.deviance(best);
        let weighed =
            grid.iter().chain([best]).map(|own| (((least - self.deviance(own)) / 2.0).exp(), own));
        let likely = weighed.filter(|(weight, _)| *weight > NEGLIGIBLE).collect_vec();
        let total: f64 = likely.iter().map(|own| own.0).sum();
        let forecast = |own: &Candidate, time: f64| {
            let [level, slope, level_variance, cross, slope_variance] = own.last;
            let variance = 1.0
                + level_variance
                + time * (2.0 * cross + time * slope_variance)
                + own.ratios.over(time)[0];
            (level + time * slope, variance * self.scale(own).powi(2))
        };
        let factor = |time: f64| {
            let (center, variance) = forecast(best, time);
            let squared_errors = likely.iter().map(|(weight, own)| {
                let (mean, variance) = forecast(own, time);
                weight * (variance + (mean - center).powi(2))
            });
            (squared_errors.sum::<f64>() / total / variance).max(1.0)
        };
        ahead.map(factor).collect()
    }
}
