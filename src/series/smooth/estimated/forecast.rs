//! Forecasts: a mean of models, each weighted by how well it forecast the series' own past at that lead.
//!
//! The weights do not depend on the horizon that is asked for, so a longer forecast extends a shorter one.

use itertools::{Itertools, iproduct, izip};

use super::backtest::{Backtest, ErrorTally, Forecaster, Hindcast};
use super::candidates::dynamics;
use super::cycle::{Cycle, shape};
use super::interval::reaches;
use super::outliers::Recurrence;
use super::points::Points;
use super::trend::TrendFit;
use crate::error::Result;
use crate::numeric::{Real, dispatch_interleaved};
use crate::series::smooth::filter::{in_lanes, lanes_of};

/// As the constants of `candidates`, but coarser, since these models are averaged.
const LEVELS: [f64; 4] = [0.0, 0.01, 0.3, 100.0];
const SLOPES: [[f64; 2]; 4] = [[0.0, 0.0], [1e-4, 0.02], [0.01, 0.1], [0.01, 0.01]];
const TRANSIENTS: [[f64; 2]; 2] = [[1.0, 0.3], [30.0, 0.05]];
/// The share of each error that the season takes up.
const RATES: [f64; 4] = [0.0, 0.15, 0.4, 0.8];
/// A model's weight is its error to the power of minus this times the root of the history's length.
const SHARPNESS: f64 = 3.0;
/// A model is left out below this share of the best one's weight.
const NEGLIGIBLE: f64 = 0.05;
/// A forecast takes up a season's new shape sooner than the fit does, since a wrong one costs it little.
const NEW_SHAPE: Recurrence = Recurrence { cycles: 2, width: 2, least_ratio: 0.0 };

/// In working units: each forecast, and the half-width of the interval that a share `tail` lies above.
pub fn forecast(
    mut points: Points<'_>,
    fit: &TrendFit,
    cycles: &[Cycle],
    has_slope: bool,
    tail: f64,
) -> Result<Vec<[f64; 2]>> {
    let (count, times) = (points.values.len(), &points.sampling.times);
    let mut weights = points.weights.clone();
    NEW_SHAPE.take_back(&mut weights, &fit.distances, &points, cycles);
    points.weights = weights;
    let history = izip!(0.., &points.values, later_shifts(&points, fit));
    let history =
        history.map(|(point, value, shifts)| value + shifts - shape(cycles, point)).collect_vec();
    let backtest = Backtest::new(points.kept(&history), times, cycles);

    let last = times[backtest.points[backtest.points.len() - 1].place];
    let ahead = (count..times.len()).map(|point| {
        let time = times[point] - last;
        Ahead {
            time,
            lead: time.log2().clamp(0.0, (backtest.leads.len() - 1) as f64),
            phase: backtest.phase(point),
        }
    });
    let ahead = ahead.collect_vec();
    let leads = 1 + ahead.last().map_or(0, |ahead| ahead.lead.ceil() as usize);
    let models = forecasters(has_slope, backtest.drifting.is_some());
    let members = weigh(models, &backtest, leads, &points)?;

    let (mut means, mut errors) = (vec![0.0; ahead.len()], vec![0.0; backtest.hindcasts.len()]);
    let mut done = 0;
    while done < members.len() {
        points.context.proceed()?;
        done += dispatch_interleaved!(points.context.isa(), simd, R of f64 => {
            average::<R>(simd, &members[done..], &backtest, &ahead, &mut means, &mut errors)
        });
    }

    // The profiles were fitted to the points that they were tested on.
    let widening = ((1.0 + fit.leverage) / (1.0 - fit.leverage)).sqrt();
    let reaches = reaches(&backtest, &errors, leads, points.floor, tail);
    let each = izip!(count.., means, ahead).map(|(point, mean, ahead)| {
        let (low, high, along) = ahead.between();
        // Beyond the longest lead, errors are taken to grow as a random walk's do.
        let beyond = (ahead.time / backtest.leads[high]).max(1.0).sqrt();
        [
            mean + shape(cycles, point),
            widening * beyond * (reaches[low] + along * (reaches[high] - reaches[low])),
        ]
    });
    Ok(each.collect())
}

/// For each point, the sum of the shifts after it, which takes it to today's level. A shift that has
/// not yet lasted twice over may still be a holiday, so it is left to the models.
fn later_shifts(points: &Points<'_>, fit: &TrendFit) -> Vec<f64> {
    let (count, mut sum) = (points.values.len(), 0.0);
    let mut sums = vec![0.0; count];
    for point in (1..count).rev() {
        if points.shifts.binary_search(&point).is_ok() && point + 2 * points.lasting <= count {
            let step = fit.dynamics.over(points.sampling.steps[point]);
            sum += fit.states[point].trend - step.advance(&fit.states[point - 1]).trend;
        }
        sums[point - 1] = sum;
    }
    sums
}

fn forecasters(has_slope: bool, may_drift: bool) -> Vec<Forecaster> {
    let slopes = [None].into_iter().chain(SLOPES.map(Some).into_iter().filter(move |_| has_slope));
    let transients = [None].into_iter().chain(TRANSIENTS.map(Some));
    let rates = &RATES[..if may_drift { RATES.len() } else { 1 }];
    iproduct!(slopes, transients, LEVELS, rates)
        .map(|(slope, transient, level, &rate)| Forecaster {
            dynamics: dynamics(level, slope, transient),
            rate,
        })
        .collect()
}

/// A forecast that was asked for.
struct Ahead {
    /// In steps after the last kept point.
    time: f64,
    /// Its place among the backtest's leads, or between two.
    lead: f64,
    phase: usize,
}

impl Ahead {
    fn between(&self) -> (usize, usize, f64) {
        (self.lead as usize, self.lead.ceil() as usize, self.lead.fract())
    }
}

/// A model, and its weight at each lead.
struct Member {
    model: Forecaster,
    weights: Vec<f64>,
}

/// The `models` that have any weight at the first `leads`. A lead is judged together with the shorter
/// ones, which have more independent errors.
fn weigh(
    models: Vec<Forecaster>,
    backtest: &Backtest<'_>,
    leads: usize,
    points: &Points<'_>,
) -> Result<Vec<Member>> {
    let mut losses = Vec::with_capacity(models.len());
    while losses.len() < models.len() {
        points.context.proceed()?;
        let rest = &models[losses.len()..];
        losses.extend(dispatch_interleaved!(points.context.isa(), simd, R of f64 => try_in_lanes::<R>(simd, rest, backtest)));
    }
    let mut members =
        models.into_iter().map(|model| Member { model, weights: Vec::new() }).collect_vec();
    let sharpness = SHARPNESS * (backtest.points.len() as f64).sqrt();
    let mut sums = vec![0.0; members.len()];
    for lead in 0..leads {
        for (sum, losses) in izip!(&mut sums, &losses) {
            *sum += f64::min(losses[lead], f64::MAX).max(f64::MIN_POSITIVE).ln();
        }
        let least = sums.iter().copied().fold(f64::INFINITY, f64::min);
        let weights = sums.iter().map(|sum| (sharpness * (least - sum) / (lead + 1) as f64).exp());
        let weights =
            weights.map(|weight| if weight < NEGLIGIBLE { 0.0 } else { weight }).collect_vec();
        let total: f64 = weights.iter().sum();
        izip!(&mut members, weights)
            .for_each(|(member, weight)| member.weights.push(weight / total));
    }
    members.retain(|member| member.weights.iter().any(|&weight| weight > 0.0));
    Ok(members)
}

/// For each lead, the sum of the absolute errors. Later ones count for more, in proportion to their time.
struct AbsoluteErrors<R>(Vec<R>);

impl<R: Real> ErrorTally<R> for AbsoluteErrors<R> {
    #[inline(always)]
    fn add(&mut self, _: usize, hindcast: Hindcast, error: R) {
        self.0[hindcast.lead] = self.0[hindcast.lead] + error.abs() * hindcast.target as f64;
    }
}

/// The losses at each lead, for as many of the first `models` as a vector holds.
#[inline(always)]
fn try_in_lanes<R: Real<Scalar = f64>>(
    simd: R::Simd,
    models: &[Forecaster],
    backtest: &Backtest<'_>,
) -> Vec<Vec<f64>> {
    let mut sums = AbsoluteErrors(vec![R::new(simd, 0.0); backtest.leads.len()]);
    backtest.run(simd, models, &mut sums);
    let mut losses = vec![Vec::with_capacity(sums.0.len()); models.len().min(R::LANES)];
    for sum in sums.0 {
        izip!(&mut losses, lanes_of(sum)).for_each(|(losses, sum)| losses.push(sum));
    }
    losses
}

/// The error of the weighted mean in each hindcast.
struct MeanErrors<'a, R> {
    weights: &'a [R],
    errors: &'a mut [f64],
}

impl<R: Real> ErrorTally<R> for MeanErrors<'_, R> {
    #[inline(always)]
    fn add(&mut self, place: usize, hindcast: Hindcast, error: R) {
        if let Some(&weights) = self.weights.get(hindcast.lead) {
            self.errors[place] += (weights * error).sum_lanes();
        }
    }
}

/// Adds the share of as many of the first `members` as a vector holds to the forecasts and the errors. Returns how many.
#[inline(always)]
fn average<R: Real<Scalar = f64>>(
    simd: R::Simd,
    members: &[Member],
    backtest: &Backtest<'_>,
    ahead: &[Ahead],
    means: &mut [f64],
    errors: &mut [f64],
) -> usize {
    let members = &members[..members.len().min(R::LANES)];
    let mut weights: Vec<R> = Vec::new();
    for lead in 0..members[0].weights.len() {
        let lanes = members.iter().map(|member| member.weights[lead]).chain([0.0]).collect_vec();
        weights.push(in_lanes(simd, &lanes, |&weight| weight));
    }
    let models = members.iter().map(|member| member.model).collect_vec();
    let tracker = backtest.run(simd, &models, &mut MeanErrors { weights: &weights, errors });
    for (mean, ahead) in izip!(means, ahead) {
        let (low, high, along) = ahead.between();
        let forecast = tracker.forecast(&tracker.dynamics.over(ahead.time), ahead.phase);
        *mean += ((weights[low] + (weights[high] - weights[low]) * along) * forecast).sum_lanes();
    }
    members.len()
}
