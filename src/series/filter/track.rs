//! One pass of a filter over a series: what it is given, and what it finds.

use faer::Mat;

use super::density::Density;
use super::evaluator::{Gradient, TimeStep};
use super::model::{GaussianState, SystemModel};
use crate::error::Result;
use crate::numeric::Context;

pub trait Filter {
    fn run(&mut self, pass: &FilterPass<'_>) -> Result<Track>;
}

#[derive(Clone, Copy)]
pub struct FilterPass<'a> {
    /// Row-major, with NaN in gaps.
    pub series: &'a [f64],
    pub parameters: &'a [f64],
    pub density: Density,
    /// What to differentiate, if anything.
    pub objective: Option<Differentiated<'a>>,
    pub with_covariances: bool,
    pub context: &'a Context,
}

#[derive(Clone, Copy)]
pub enum Differentiated<'a> {
    Loss,
    /// The sum of these times the filtered means.
    States(&'a [f64]),
}

impl FilterPass<'_> {
    pub fn step(&self, index: usize) -> Result<TimeStep<'_>> {
        self.context.proceed().map(|()| TimeStep { index, parameters: self.parameters })
    }
}

/// Its lists are row-major, with a row for each step.
#[derive(Default)]
pub struct Track {
    pub loss: f64,
    pub states: Vec<f64>,
    pub deviations: Vec<f64>,
    pub covariances: Option<Vec<f64>>,
    pub scores: Vec<f64>,
    pub gradient: Option<Gradient>,
    /// The steps at which a few particles held nearly all the weight.
    pub starved: Vec<usize>,
}

impl Track {
    pub fn new(model: &SystemModel, pass: &FilterPass<'_>) -> Self {
        let size = model.names.states;
        let cells = pass.series.len() / model.channels() * size;
        Self {
            states: Vec::with_capacity(cells),
            deviations: Vec::with_capacity(cells),
            covariances: pass.with_covariances.then(|| Vec::with_capacity(cells * size)),
            scores: Vec::with_capacity(pass.series.len()),
            ..Self::default()
        }
    }

    /// Adds a step, with the `covariance` of each two states.
    #[inline]
    pub fn record(&mut self, mean: &[f64], covariance: impl Fn(usize, usize) -> f64) {
        let states = 0..mean.len();
        self.states.extend(mean);
        self.deviations.extend(states.clone().map(|j| covariance(j, j).sqrt()));
        if let Some(covariances) = &mut self.covariances {
            for i in states.clone() {
                covariances.extend(states.clone().map(|j| covariance(i.max(j), i.min(j))));
            }
        }
    }
}

/// The covariance of a state `i` and a state `j` that is no later.
#[inline]
pub fn covariance_of(root: &Mat<f64>, i: usize, j: usize) -> f64 {
    (0..=j).map(|column| root[(i, column)] * root[(j, column)]).sum()
}

/// The lower triangles of a root for each step.
pub struct Roots(Vec<f64>);

impl Roots {
    pub fn with_room(steps: usize, states: usize) -> Self {
        Self(Vec::with_capacity(steps * states * (states + 1) / 2))
    }

    pub fn push(&mut self, state: &GaussianState) {
        (0..state.mean.len()).for_each(|j| self.0.extend(&state.root.col_as_slice(j)[j..]));
    }

    /// Moves the last one into `root`.
    pub fn pop(&mut self, root: &mut Mat<f64>) {
        for j in (0..root.ncols()).rev() {
            let column = &mut root.col_as_slice_mut(j)[j..];
            let start = self.0.len() - column.len();
            column.copy_from_slice(&self.0[start..]);
            self.0.truncate(start);
        }
    }
}
