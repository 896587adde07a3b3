//! Taking turns at the coefficients, the scale and the variances.
//!
//! Each round factors the equations at the present curvatures, descends, and then renews the scale
//! and the variances. The fit has converged when none of the three asks to move.

use itertools::{Itertools, izip};

use super::descent::Decrements;
use super::laplace::Tilt;
use super::round::RoundEquations;
use super::scale::Relaxation;
use super::{
    CrossProducts, LevelWeights, MixedFit, MixedScale, MixedSystem, RowDerivatives, ScoreLoss, reml,
};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::robust::relative_gap;
use crate::fit::solve::Iterations;
use crate::numeric::linear_algebra::dot;
use crate::numeric::slices::sum_pairs;

/// The fit has settled when Newton's step moves a typical score by less than this many of its row's
/// standard deviations, and the scale by less than this fraction.
const TOLERANCE: f64 = 1e-7;
/// Where steps have stopped shrinking after so many rounds, this many times as much is allowed.
const PATIENCE: u32 = 50;
const STALLED: f64 = 100.0;
/// The variances have settled when they are within this many of their standard errors of the optimum.
const VARIANCE_TOLERANCE: f64 = 1e-4;
/// A scale that no other fit has to be matched by stays where it is within about this many of its
/// standard errors. It only tunes the loss, and a median's kinks would keep the variances moving.
const SCALE_TOLERANCE: f64 = 0.01;
/// The efficiency of a loss is settled after so many rounds. Huber's jumps as rows cross its corner,
/// and the variances would follow it back and forth.
const TUNING_ROUNDS: u32 = 6;
/// After so many rounds, a likelihood's variances wait until its coefficients are nearer to their
/// optimum than they are. Moving both at once is quicker, but may go round in circles.
const NESTING_ROUNDS: u32 = 12;
/// A scale that is still falling after so many rounds, or twice or four times as many, may be on its way to 0.
const IMPLOSION_ROUNDS: u32 = 16;
/// Near the minimum, a step takes this fraction of its curvature from IRLS, and the rest from Newton.
const LEAST_MIX: f64 = 0.1;

impl MixedFit {
    pub fn fit(
        &mut self,
        problem: &Problem,
        loss: &ScoreLoss<'_>,
        scale: MixedScale,
        iterations: &mut Iterations,
    ) -> Result<()> {
        let design = &problem.design;
        self.start_scale(problem, scale);
        let (mut products, mut relaxation, mut last_gap) =
            (None, Relaxation::default(), f64::INFINITY);
        let mut rows = loss.derivatives(&self.scores, self.scale);
        let (mut mix, mut rounds, mut efficiency) = (1.0_f64, 0, None);
        // A fit that is out of iterations still needs one round, to be described by.
        while iterations.take()? || self.last.is_none() {
            let dispersion = self.last.as_ref().map_or(1.0, |last| last.dispersion);
            let variance = loss.dispersion.apply(dispersion) / problem.count;
            let equations = self.factor(problem, (loss, &rows), (mix, variance), &mut products)?;
            let (slopes, enough) =
                (loss.weighted(|row| rows.slopes[row]), self.enough(problem, loss, &rows));
            let decrements = self.descend(
                (design, loss),
                (&equations.system, &equations.ridges),
                slopes,
                enough,
            )?;
            rows = loss.derivatives_at(&self.scores, self.scale, efficiency);

            let round = self.survey(problem, (loss, &rows), equations, scale.is_standardized())?;
            let variances = round.residual_variances.as_deref();
            let found = scale.measure(problem, &self.scores, variances, self.scale);
            let (distance, changes) = round
                .restricted
                .as_ref()
                .map_or((0.0, Vec::new()), |own| own.step(&self.terms, &round.traces));
            self.last = Some(round);
            if self.has_become_exact(problem, scale, found, rounds)? {
                self.scale = 0.0;
                return Ok(());
            }

            // How far the coefficients, the scale and the variances ask to move, each over its tolerance.
            let (decrement, scale_gap) =
                (self.decrement(loss, &decrements), self.scale_gap(problem, scale, found));
            let enough = self.enough(problem, loss, &rows);
            let gaps =
                [decrement / enough, scale_gap, distance / VARIANCE_TOLERANCE / self.slack.sqrt()];
            let gap = gaps.into_iter().fold(0.0, f64::max);
            if gap <= 1.0 || gap <= STALLED && gap >= last_gap && rounds > PATIENCE {
                return if self.slack > 1.0 {
                    Ok(())
                } else {
                    self.refuse_runaway(design, loss, &decrements.next)
                };
            }

            (last_gap, rounds) = (gap, rounds + 1);
            efficiency = (rounds >= TUNING_ROUNDS).then_some(rows.efficiency);
            mix = (mix / 2.0).max(LEAST_MIX);
            let is_lagging = self.tilt.is_some()
                && rounds > NESTING_ROUNDS
                && decrement > distance * variance.sqrt();
            if iterations.has_more() && !is_lagging {
                reml::advance(&mut self.terms, &changes, loss.loss.link());
            }
            if scale_gap > 1.0 {
                self.scale =
                    (self.scale * relaxation.of((found / self.scale).ln()).exp()).max(scale.floor);
                rows = loss.derivatives_at(&self.scores, self.scale, efficiency);
            }
        }
        Ok(())
    }

    fn start_scale(&mut self, problem: &Problem, scale: MixedScale) {
        let variances = self.last.as_mut().and_then(|last| last.residual_variances.take());
        self.scale = scale.measure(problem, &self.scores, variances.as_deref(), 0.0);
        if self.scale <= self.collapsed_scale(problem) && !scale.is_fixed() {
            // Most rows are fitted already, or else the start passes through them by chance.
            self.scale = problem.standardization.resolution;
        }
    }

    /// Begins a round. It takes the fraction `mix` of its curvatures from IRLS, and a mean of all rows has
    /// this `variance`. The last round's `products` serve again under a quadratic loss.
    fn factor(
        &mut self,
        problem: &Problem,
        (loss, rows): (&ScoreLoss<'_>, &RowDerivatives),
        (mix, variance): (f64, f64),
        products: &mut Option<CrossProducts>,
    ) -> Result<RoundEquations> {
        self.announce_round(problem)?;
        let blend = if loss.is_reweighted() && self.terms.is_empty() { mix } else { 1.0 };
        let curvatures = loss.weighted(|row| {
            blend * rows.information[row] + (1.0 - blend) * rows.hessians[row].max(0.0)
        });
        let is_first = products.is_none();
        let products = match products {
            Some(known) if loss.is_quadratic() => known,
            slot => slot.insert(CrossProducts::new(&self.columns, &problem.design, &curvatures)?),
        };
        self.terms.iter_mut().filter(|_| is_first).for_each(|term| term.start(products));
        // The last factorisation is freed before the next takes its memory.
        self.last = None;
        let ridges = self.ridges();
        let system = MixedSystem::new(&self.columns, products, &ridges)?;
        let diagonal =
            izip!(&products.diagonal, &ridges).map(|(sum, ridge)| sum + ridge).collect_vec();
        let weights = LevelWeights { problem, curvatures: &curvatures, diagonal: &diagonal };
        let drifts = self.drifts(weights, loss)?;
        let last_tilt = self.tilt.take().filter(|_| !is_first);
        self.tilt = drifts.as_ref().map(|drifts| Tilt::new(last_tilt, drifts, variance, &system));
        Ok(RoundEquations { system, ridges, diagonal, curvatures, drifts })
    }

    /// Whether the scale that was `found` after so many `rounds` is 0, or on its way there.
    fn has_become_exact(
        &mut self,
        problem: &Problem,
        scale: MixedScale,
        found: f64,
        rounds: u32,
    ) -> Result<bool> {
        let is_imploding =
            rounds >= IMPLOSION_ROUNDS && rounds.is_power_of_two() && found < self.scale;
        Ok(!scale.is_fixed()
            && (found <= self.collapsed_scale(problem)
                || is_imploding && self.reaches_exact_fit(problem, scale)?))
    }

    /// The one of a round's `decrements` that must be small for the fit to have settled.
    fn decrement(&self, loss: &ScoreLoss<'_>, decrements: &Decrements) -> f64 {
        if self.terms.is_empty() || loss.is_quadratic() {
            return decrements.last;
        }
        // The variances' equations are those of the point where the round began.
        decrements.first + self.tilt.as_ref().map_or(0.0, |tilt| tilt.decrement)
    }

    /// How far the scale is from the one that was `found`, over its tolerance.
    fn scale_gap(&self, problem: &Problem, scale: MixedScale, found: f64) -> f64 {
        let allowed = if scale.is_standardized() {
            SCALE_TOLERANCE * self.slack.cbrt() / problem.count.sqrt()
        } else {
            TOLERANCE * self.slack
        };
        relative_gap(found, self.scale) / (allowed + self.rounding(problem) / found)
    }

    /// The decrement at which a fit whose `rows` are these has settled.
    fn enough(&self, problem: &Problem, loss: &ScoreLoss<'_>, rows: &RowDerivatives) -> f64 {
        let squares =
            sum_pairs(&rows.slopes, &loss.weights, |slope, weight| weight * slope * slope);
        let dispersion = loss
            .dispersion
            .apply(squares / dot(&rows.information, &loss.shares).max(f64::MIN_POSITIVE));
        let rounding = self.rounding(problem) * dot(&rows.information, &loss.weights).sqrt();
        self.slack * TOLERANCE * dispersion.sqrt() + rounding
    }
}
