//! Points that stand for a standard normal distribution.

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, Par};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::root::square_root;
use super::transform::multiply;

/// In the covariance, the weight of the mean's own image. It is the unscented transform's beta, at its best for a normal.
const CENTRE_WEIGHT: f64 = 2.0;

/// Random numbers that can be drawn again for any step, as the backward pass needs.
#[derive(Clone, Copy)]
pub struct Stream(u64);

impl Stream {
    /// Each `purpose` has numbers of its own.
    pub fn new(seed: u64, purpose: usize) -> Self {
        let mut seeds = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self((0..=purpose).fold(0, |_, _| seeds.random()))
    }

    pub fn at(self, step: usize) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.0.wrapping_add(step as u64))
    }

    /// Fills the first `rows` of a `matrix` with this step's standard normal draws.
    pub fn fill_normal(self, step: usize, rows: usize, matrix: &mut Mat<f64>) {
        let mut random = self.at(step);
        for column in 0..matrix.ncols() {
            matrix.col_as_slice_mut(column)[..rows].fill_with(|| random.sample(StandardNormal));
        }
    }
}

pub struct PointRule {
    /// A row for each point.
    pub standard: Mat<f64>,
    /// Each point's weight in a mean, and the root of its weight in a covariance.
    pub weights: Vec<f64>,
    pub root_weights: Vec<f64>,
    stream: Option<Stream>,
}

impl PointRule {
    /// The mean, and a pair of points along each axis.
    pub fn unscented(states: usize) -> Self {
        let (reach, weight) = ((states as f64).sqrt(), 0.5 / states as f64);
        let coordinate = |point: usize, axis: usize| {
            reach * (f64::from(point == 1 + axis) - f64::from(point == 1 + states + axis))
        };
        let mut weights = vec![weight; 1 + 2 * states];
        let mut root_weights = vec![weight.sqrt(); weights.len()];
        (weights[0], root_weights[0]) = (0.0, CENTRE_WEIGHT.sqrt());
        Self {
            standard: Mat::from_fn(weights.len(), states, coordinate),
            weights,
            root_weights,
            stream: None,
        }
    }

    /// `count` must be at least twice the `states`.
    pub fn sampled(states: usize, count: usize, stream: Stream) -> Self {
        let weight = (count as f64).recip();
        Self {
            standard: Mat::zeros(count, states),
            weights: vec![weight; count],
            root_weights: vec![weight.sqrt(); count],
            stream: Some(stream),
        }
    }

    /// Draws this step's points, if they are random. They come in opposite pairs and are whitened, so
    /// that a linear model is filtered exactly. An odd one out stays at the mean.
    pub fn draw(&mut self, step: usize) {
        let Some(stream) = self.stream else { return };
        let (pairs, states) = (self.standard.nrows() / 2, self.standard.ncols());
        stream.fill_normal(step, pairs, &mut self.standard);
        let (mut root, mut half) =
            (Mat::zeros(states, states), self.standard.subrows_mut(0, pairs));
        multiply(root.as_mut(), 2.0 * self.weights[0], half.as_ref().transpose(), half.as_ref());
        if square_root(&mut root).is_ok()
            && root.diagonal().column_vector().iter().all(|pivot| *pivot > 0.0)
        {
            solve_lower_triangular_in_place(root.as_ref(), half.as_mut().transpose_mut(), Par::Seq);
        }
        for state in 0..states {
            let (drawn, opposite) = self.standard.col_as_slice_mut(state).split_at_mut(pairs);
            opposite.iter_mut().zip(drawn).for_each(|(opposite, drawn)| *opposite = -*drawn);
        }
    }
}
