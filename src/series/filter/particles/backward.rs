//! The particle filter's gradient, by Fisher's identity along the particles' lines of descent
//! (Poyiadjis, Doucet and Singh 2011; Ścibior and Wood 2021).
//!
//! Each particle carries the objective's derivative by its states, and a share: that by its log weight.

use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::{Mat, Par};
use itertools::izip;

use super::{Generation, ParticleFilter};
use crate::error::Result;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::slices::{sum_pairs, total};
use crate::series::filter::evaluator::{Gradient, TimeStep};
use crate::series::filter::root::pull_back_root;
use crate::series::filter::track::{Differentiated, FilterPass};
use crate::series::filter::transform::multiply;

/// A blend that followed a few lines' own noise would be biased, so later steps count as this many more lines.
const REMEMBERED_LINES: f64 = 30.0;

/// Its matrices have a row for each particle.
struct Lineages {
    shares: Vec<f64>,
    adjoints: Mat<f64>,
    scratch: Mat<f64>,
    by_channels: Mat<f64>,
    /// For each noise, the mean square of the derivative by its draw, for a share of 1.
    steepness: Vec<f64>,
    gradient: Gradient,
}

impl ParticleFilter<'_> {
    pub(super) fn gradient(
        &mut self,
        pass: &FilterPass<'_>,
        objective: Differentiated<'_>,
        means: &[f64],
        history: &[Generation],
    ) -> Result<Gradient> {
        let (count, size) = self.draws.shape();
        let mut lines = Lineages {
            shares: vec![0.0; count],
            adjoints: Mat::zeros(count, size),
            scratch: Mat::zeros(count, size),
            by_channels: self.residuals.clone(),
            steepness: vec![0.0; size],
            gradient: Gradient::zeros(self.model, history.len()),
        };
        for (index, generation) in history.iter().enumerate().rev() {
            let (step, Generation { particles, ancestors, weights }) =
                (pass.step(index)?, generation);
            match objective {
                Differentiated::Loss => add_scaled(&mut lines.shares, -1.0, weights),
                Differentiated::States(vector) => {
                    for (state, factor, mean) in
                        izip!(0..size, &vector[index * size..], &means[index * size..])
                    {
                        add_scaled(lines.adjoints.col_as_slice_mut(state), *factor, weights);
                        for (share, weight, value) in
                            izip!(&mut lines.shares, weights, particles.col_as_slice(state))
                        {
                            *share += factor * weight * (value - mean);
                        }
                    }
                }
            }
            self.pull_back_weights(pass, step, particles, &mut lines)?;
            if index > 0 {
                self.prepare_move(step, &history[index - 1].particles, ancestors)?;
                self.pull_back_noise(step, &mut lines);
                let Lineages { shares, adjoints, scratch, gradient, .. } = &mut lines;
                self.transition.pull_back(step, &self.parents, adjoints, scratch, gradient);
                *shares = inherited(shares, ancestors);
                for state in 0..size {
                    adjoints
                        .col_as_slice_mut(state)
                        .copy_from_slice(&inherited(scratch.col_as_slice(state), ancestors));
                }
            }
        }
        Ok(lines.gradient)
    }

    fn pull_back_weights(
        &mut self,
        pass: &FilterPass<'_>,
        step: TimeStep<'_>,
        particles: &Mat<f64>,
        lines: &mut Lineages,
    ) -> Result<()> {
        let observations = self.predict(pass, step, particles)?;
        self.standardise(step, observations)?;
        let Lineages { shares, adjoints, scratch, by_channels, gradient, .. } = lines;
        let channels = observations.len();
        for channel in 0..channels {
            for (out, &residual, share) in izip!(
                by_channels.col_as_slice_mut(channel),
                self.residuals.col_as_slice(channel),
                &*shares
            ) {
                *out = share * residual * pass.density.loss_and_weight(residual).1;
            }
        }
        solve_upper_triangular_in_place(
            self.whitener.transpose(),
            by_channels.as_mut().transpose_mut(),
            Par::Seq,
        );
        let (mut by_root, share) = (Mat::zeros(channels, channels), total(shares));
        multiply(by_root.as_mut(), 1.0, by_channels.transpose(), self.residuals.as_ref());
        (0..channels).for_each(|j| by_root[(j, j)] -= share / self.whitener[(j, j)]);
        pull_back_root(&self.observation_noise.root, &mut by_root);
        self.observation_noise.pull_back(step, by_root.as_ref(), gradient);
        self.observation.pull_back(step, particles, by_channels, scratch, gradient);
        *adjoints += &*scratch;
        Ok(())
    }

    /// Turns the derivatives by the particles into those by their means before the noise.
    ///
    /// A mean's effect can be estimated by moving its particle with it, or by holding the particle and
    /// changing its density. The first is noisy where the equations stretch, and the second where the noise is
    /// small. Both are consistent, so each noise blends them by their variances (Parmas and others 2018).
    fn pull_back_noise(&mut self, step: TimeStep<'_>, lines: &mut Lineages) {
        let Lineages { shares, adjoints, scratch, steepness, gradient, .. } = lines;
        let (mut root, size) = (self.process_noise.root.clone(), steepness.len());
        let (squares, sizes) =
            (dot(shares, shares), sum_pairs(shares, shares, |share, _| share.abs()));
        let (alive, share) = (sizes * sizes / squares, total(shares));
        let mut by_root = Mat::zeros(size, size);
        let mut held = vec![0.0; size];
        multiply(scratch.as_mut(), 1.0, adjoints.as_ref(), root.as_ref());
        for noise in 0..size {
            let by_draws = scratch.col_as_slice_mut(noise);
            if root[(noise, noise)] == 0.0 {
                root[(noise, noise)] = 1.0;
            } else if squares.is_normal() {
                let change = dot(by_draws, by_draws) / squares - steepness[noise];
                steepness[noise] += change * alive / (alive + REMEMBERED_LINES);
                held[noise] = 1.0 - (1.0 + steepness[noise]).recip();
            }
            for (by_draw, share, draw) in izip!(by_draws, &*shares, self.draws.col_as_slice(noise))
            {
                *by_draw = held[noise] * (share * draw - *by_draw);
            }
        }
        solve_upper_triangular_in_place(
            root.transpose(),
            scratch.as_mut().transpose_mut(),
            Par::Seq,
        );
        *adjoints += &*scratch;
        multiply(by_root.as_mut(), 1.0, adjoints.transpose(), self.draws.as_ref());
        (0..size).for_each(|j| by_root[(j, j)] -= share * held[j] / root[(j, j)]);
        pull_back_root(&self.process_noise.root, &mut by_root);
        self.process_noise.pull_back(step, by_root.as_ref(), gradient);
    }
}

/// For each particle of the step before, the sum of its children's `values`.
fn inherited(values: &[f64], ancestors: &[u32]) -> Vec<f64> {
    if ancestors.is_empty() {
        return values.to_vec();
    }
    let mut sums = vec![0.0; values.len()];
    izip!(ancestors, values).for_each(|(&parent, value)| sums[parent as usize] += value);
    sums
}
