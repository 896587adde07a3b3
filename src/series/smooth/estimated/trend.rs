//! The best model of the trend, for the shifts and the outliers that are known so far.

use itertools::{Itertools, izip};

use super::candidates::{Trial, best, try_each};
use super::cycle::{Cycle, fit_cycles, shape};
use super::medians::running_median;
use super::points::Points;
use crate::error::Result;
use crate::series::smooth::filter::{Dynamics, TrendState};
use crate::series::smooth::smoother::Diagnosis;

pub struct TrendFit {
    pub seasonal: Vec<f64>,
    /// The part of it that the seasons' mean shapes leave.
    pub drift: Vec<f64>,
    /// The values without their seasons, and a running median of them that passes over any run that does not last.
    pub adjusted: Vec<f64>,
    pub medians: Vec<f64>,
    /// From the one to the other.
    pub distances: Vec<f64>,
    /// The share of a point's noise that the seasons take up.
    pub leverage: f64,
    pub trials: Vec<Trial>,
    pub dynamics: Dynamics,
    pub scale: f64,
    pub states: Vec<TrendState>,
    pub diagnosis: Diagnosis,
}

impl TrendFit {
    /// Fits the `cycles`, and then takes the best of the `models`.
    pub fn new(points: &Points<'_>, cycles: &mut [Cycle], models: &[Dynamics]) -> Result<Self> {
        let seasonal = fit_cycles(cycles, points)?;
        let drift = izip!(0.., &seasonal).map(|(point, sum)| sum - shape(cycles, point)).collect();
        let adjusted = points.without(&seasonal);
        let trials = try_each(models, &points.kept(&adjusted), points.context)?;
        let trial = best(&trials, points.floor);
        let (dynamics, scale) = (trial.dynamics, trial.scale(points.floor));

        let smoother = points.smoother(&dynamics, &points.weights);
        let pass = points.smooth(&smoother, &adjusted, scale);
        let innovation = |point: usize, out: &mut [f64]| out[0] = pass.rest.innovations[point];
        let mut diagnosis = smoother.diagnose(
            &pass.residuals,
            scale,
            &points.weights,
            0,
            innovation,
            points.context,
        )?;
        let medians = running_median(&adjusted, points, 0..=points.lasting - 1);
        let degrees: f64 = cycles.iter().map(|cycle| cycle.profile.degrees).sum();
        // Two turns, which are the fewest that a shape is drawn from, give a half.
        let leverage = (degrees / points.weights.iter().sum::<f64>()).min(0.5);
        let mut distances =
            izip!(&adjusted, &medians).map(|(value, median)| value - median).collect_vec();
        // The seasons were drawn towards the kept points, and not towards the others.
        for (score, distance, weight) in
            izip!(&mut diagnosis.scores, &mut distances, &points.weights)
        {
            let factor = 1.0 - leverage * (1.0 - weight);
            (*score, *distance) = (*score * factor, *distance * factor);
        }
        Ok(Self {
            seasonal,
            drift,
            adjusted,
            medians,
            distances,
            leverage,
            trials,
            dynamics,
            scale,
            states: pass.rest.states,
            diagnosis,
        })
    }

    /// The changes of the running median over the time that a shift must last.
    pub fn moves(&self, points: &Points<'_>) -> impl Iterator<Item = f64> + Clone {
        let pairs = izip!(points.observed(), points.observed().iter().skip(points.lasting));
        pairs.map(|(&from, &to)| self.medians[to] - self.medians[from])
    }
}
