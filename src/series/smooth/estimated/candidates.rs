//! The models of the trend, and how well each predicts every point from the ones before it.

use itertools::{Itertools, iproduct, izip};

use super::points::KeptPoint;
use crate::error::Result;
use crate::numeric::{Context, Elementary, Real, dispatch_interleaved};
use crate::series::smooth::filter::{Dynamics, RunningFilter, lanes_of};

/// The variances of the level's steps, from a level that is fixed to one that is all the noise.
const LEVELS: [f64; 9] = [0.0, 1e-4, 1e-3, 0.01, 0.04, 0.15, 0.6, 4.0, 1e3];
/// The variance of the slope's steps, and the rate at which it dies away. The first is a straight line.
const SLOPES: [[f64; 2]; 6] =
    [[0.0, 0.0], [1e-6, 0.001], [1e-4, 0.01], [3e-3, 0.01], [0.1, 0.01], [10.0, 0.01]];
/// The transient's variance, and the rate at which it dies away.
const TRANSIENTS: [[f64; 2]; 8] = [
    [0.3, 0.3],
    [3.0, 0.3],
    [5.0, 0.12],
    [0.3, 0.05],
    [3.0, 0.05],
    [30.0, 0.1],
    [30.0, 0.01],
    [1e3, 0.03],
];
/// The levels beside a transient. One that moved faster, or a slope that turned, would explain the same thing.
const CALM_LEVELS: [f64; 4] = [0.0, 1e-3, 0.01, 0.15];
/// A slope or a transient must lower the deviance by this much: Akaike's price for two parameters.
const PRICE: f64 = 4.0;
/// Setting a few points aside leaves the best model among so many of the best before.
const SHORTLIST: usize = 32;
/// The errors at the first points are not counted, since the level and the slope are still unknown.
const UNSCORED: usize = 2;
/// So many variances are multiplied before one logarithm is taken. More might overflow.
const PRODUCT: usize = 4;

/// A model with these parts. A slope or a transient is a variance and a rate.
pub fn dynamics(level: f64, slope: Option<[f64; 2]>, transient: Option<[f64; 2]>) -> Dynamics {
    let has_slope = f64::from(slope.is_some());
    let ([slope, damping], [transient, decay]) =
        (slope.unwrap_or_default(), transient.unwrap_or_default());
    Dynamics { level, slope, has_slope, damping, transient, decay }
}

pub fn candidates(has_slope: bool) -> Vec<Dynamics> {
    let slopes = [None].into_iter().chain(SLOPES.map(Some).into_iter().filter(move |_| has_slope));
    let plain =
        iproduct!(slopes.clone(), LEVELS).map(|(slope, level)| dynamics(level, slope, None));
    let correlated = iproduct!(slopes.take(2), TRANSIENTS, CALM_LEVELS)
        .map(|(slope, transient, level)| dynamics(level, slope, Some(transient)));
    plain.chain(correlated).collect()
}

/// A model's errors of prediction.
#[derive(Clone, Copy)]
pub struct Trial {
    pub dynamics: Dynamics,
    /// The sum of the squared errors, each over its variance.
    pub squares: f64,
    /// The sum of the logarithms of those variances.
    pub log_variances: f64,
    pub count: f64,
}

impl Trial {
    /// The deviation of the white noise, which is at least `floor`.
    pub fn scale(&self, floor: f64) -> f64 {
        (self.squares / self.count).sqrt().max(floor)
    }

    /// Minus twice the log likelihood, with the price of the model's parts.
    pub fn deviance(&self, floor: f64) -> f64 {
        let scale = self.scale(floor);
        let parts = self.dynamics.has_slope + f64::from(self.dynamics.transient > 0.0);
        let deviance = self.log_variances
            + 2.0 * self.count * scale.ln()
            + self.squares / scale / scale
            + PRICE * parts;
        if deviance.is_nan() { f64::INFINITY } else { deviance }
    }
}

/// The best of some `trials`, which must not be none.
pub fn best(trials: &[Trial], floor: f64) -> Trial {
    let deviances = trials.iter().map(|trial| trial.deviance(floor));
    trials[deviances.position_min_by(f64::total_cmp).unwrap_or_default()]
}

/// The models of the best few `trials`.
pub fn shortlist(trials: &[Trial], floor: f64) -> Vec<Dynamics> {
    let ranked = trials.iter().map(|trial| (trial.deviance(floor), trial.dynamics));
    ranked.sorted_by(|a, b| a.0.total_cmp(&b.0)).take(SHORTLIST).map(|(_, model)| model).collect()
}

pub fn try_each(
    models: &[Dynamics],
    points: &[KeptPoint],
    context: &Context,
) -> Result<Vec<Trial>> {
    let mut trials = Vec::with_capacity(models.len());
    while trials.len() < models.len() {
        context.proceed()?;
        let rest = &models[trials.len()..];
        trials.extend(
            dispatch_interleaved!(context.isa(), simd, R of f64 => try_in_lanes::<R>(simd, rest, points)),
        );
    }
    Ok(trials)
}

/// The filter's steps depend on each other, so each lane of a vector takes another of the first `models`.
#[inline(always)]
fn try_in_lanes<R: Real<Scalar = f64>>(
    simd: R::Simd,
    models: &[Dynamics],
    points: &[KeptPoint],
) -> Vec<Trial> {
    let mut filter = RunningFilter::new(Dynamics::in_lanes::<R>(simd, models), points[0].value);
    let (mut squares, mut log_variances) = (R::new(simd, 0.0), R::new(simd, 0.0));
    let (mut product, mut count) = (R::new(simd, 1.0), 0);
    for (order, point) in points.iter().enumerate() {
        let (innovation, precision) =
            filter.step(point.time, point.jump, R::new(simd, point.value));
        if order >= UNSCORED && point.jump == 0.0 {
            squares = squares + innovation * innovation * precision;
            (product, count) = (product * precision, count + 1);
            if count % PRODUCT == 0 {
                log_variances = log_variances - product.ln();
                product = R::new(simd, 1.0);
            }
        }
    }
    let sums = izip!(models, lanes_of(squares), lanes_of(log_variances - product.ln()));
    let count = count.max(1) as f64;
    sums.map(|(&dynamics, squares, log_variances)| Trial {
        dynamics,
        squares,
        log_variances,
        count,
    })
    .collect()
}
