//! Fitting coefficients beside the effects of many levels, some of which are random.
//!
//! Each round factors the equations at the present curvatures, descends, and then renews the scale
//! and the variances. The fit has converged when none of the three asks to move.

mod columns;
mod descent;
mod elimination;
mod exact;
mod laplace;
mod leverage;
mod quantile;
mod reml;
mod round;
mod runaway;
mod scale;
mod score_loss;
mod system;
mod wild_levels;

pub use columns::{LevelColumns, LevelTerm};
pub use exact::EXACT_WITHIN;
use laplace::Tilt;
pub use leverage::LevelWeights;
pub use reml::{Restricted, TermTraces, VarianceTerm};
pub use round::MixedRound;
use scale::Relaxation;
pub use scale::{MixedScale, ScaledResiduals, residuals};
pub use score_loss::{DispersionRule, RowDerivatives, ScoreLoss};
pub use system::{CrossProducts, MixedSystem};

use itertools::{Itertools, izip};

use super::Iterations;
use super::convex::Penalty;
use crate::error::{Error, Result};
use crate::fit::design::{Design, Problem};
use crate::fit::robust::relative_gap;
use crate::loss::SquaredError;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{add_scaled, dot};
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
/// The rounds of least squares that start a likelihood.
const STARTING_ROUNDS: u32 = 3;
/// A row's loss, weights and scale take about this long in a round.
const NANOSECONDS_A_ROW: f64 = 60.0;

/// A fit in the making. Each call goes on from where the last one ended.
pub struct MixedFit {
    pub columns: LevelColumns,
    pub terms: Vec<VarianceTerm>,
    /// How many of the unknowns that are in no variance term are independent.
    free: f64,
    /// The caller's penalties on the dense columns.
    l1: Vec<f64>,
    l2: Vec<f64>,
    /// The levels' effects, and then the dense columns' coefficients.
    pub unknowns: Vec<f64>,
    pub scores: Buffer<f64>,
    /// It is 0 for an exact fit, and 1 for a loss that is in the target's own units.
    pub scale: f64,
    /// What the tolerances are multiplied by. A start need only be rough.
    pub slack: f64,
    tilt: Option<Tilt>,
    last: Option<MixedRound>,
}

impl MixedFit {
    /// `absorbed` of the columns of absorbed levels are independent.
    pub fn new(
        problem: &Problem,
        columns: LevelColumns,
        terms: Vec<VarianceTerm>,
        absorbed: usize,
    ) -> Result<Self> {
        let width = problem.design.columns();
        let smooth = terms.iter().filter(|term| term.places.start >= columns.count());
        Ok(Self {
            free: (absorbed + width - smooth.map(|term| term.places.len()).sum::<usize>()) as f64,
            l1: vec![0.0; width],
            l2: vec![0.0; width],
            unknowns: vec![0.0; columns.count() + width],
            scores: problem.scores(&vec![0.0; width])?,
            scale: 1.0,
            slack: 1.0,
            tilt: None,
            last: None,
            columns,
            terms,
        })
    }

    pub fn coefficients(&self) -> &[f64] {
        &self.unknowns[self.columns.count()..]
    }

    pub fn last_round(&self) -> Result<&MixedRound> {
        self.last.as_ref().ok_or_else(Error::internal)
    }

    /// How many independent unknowns have no ridge, or a caller's.
    pub fn free_count(&self) -> f64 {
        let wild =
            self.terms.iter().flat_map(|term| &term.weights).filter(|&&weight| weight == 0.0);
        let held =
            izip!(self.coefficients(), &self.l1).filter(|&(&own, &l1)| own == 0.0 && l1 > 0.0);
        self.free + wild.count() as f64 - held.count() as f64
    }

    /// Each unknown's.
    pub fn ridges(&self) -> Vec<f64> {
        let mut ridges = [vec![0.0; self.columns.count()], self.l2.clone()].concat();
        self.terms.iter().for_each(|term| {
            add_scaled(&mut ridges[term.places.clone()], term.ridge, &term.weights)
        });
        ridges
    }

    fn times(&self, design: &Design, unknowns: &[f64]) -> Result<Buffer<f64>> {
        let (effects, coefficients) = unknowns.split_at(self.columns.count());
        let mut scores = design.times(coefficients)?;
        self.columns.add_times(&mut scores, effects);
        Ok(scores)
    }

    fn transposed_times(&self, design: &Design, by_row: &[f64]) -> Result<Vec<f64>> {
        let mut sums = self.columns.transposed_times(by_row);
        sums.extend(design.transposed_times(by_row)?);
        Ok(sums)
    }

    /// Starts a likelihood from least squares on a guess at each row's score.
    pub fn start_from(&mut self, problem: &Problem, guesses: &[f64], says: &[f64]) -> Result<()> {
        let squares = SquaredError.into();
        let loss =
            ScoreLoss { targets: guesses, ..ScoreLoss::new(&squares, problem) }.with_says(says);
        let is_penalized = self.has_penalty();
        let penalties =
            [&mut self.l1, &mut self.l2].map(|own| std::mem::replace(own, vec![0.0; own.len()]));
        // A penalty may be all that determines the coefficients, so they stay near 0.
        self.l2.fill(if is_penalized { 1.0 } else { 0.0 });
        self.fit(
            problem,
            &loss,
            MixedScale::NONE,
            &mut Iterations::inner(STARTING_ROUNDS, problem.context()),
        )?;
        [self.l1, self.l2] = penalties;
        self.terms.iter_mut().for_each(|term| term.ridge = 0.0);
        Ok(())
    }

    pub fn fit(
        &mut self,
        problem: &Problem,
        loss: &ScoreLoss<'_>,
        scale: MixedScale,
        iterations: &mut Iterations,
    ) -> Result<()> {
        let (design, context) = (&problem.design, problem.context());
        let variances = self.last.as_mut().and_then(|last| last.residual_variances.take());
        self.scale = scale.measure(problem, &self.scores, variances.as_deref(), 0.0);
        if self.scale <= self.collapsed_scale(problem) && !scale.is_fixed() {
            // Most rows are fitted already, or else the start passes through them by chance.
            self.scale = problem.standardization.resolution;
        }
        let is_standardized = !scale.is_fixed() && scale.residuals == ScaledResiduals::Standardized;
        let (mut products, mut relaxation, mut before) =
            (None, Relaxation::default(), f64::INFINITY);
        let mut rows = loss.derivatives(&self.scores, self.scale);
        let (mut mix, mut rounds, mut efficiency) = (1.0_f64, 0, None);
        // A fit that is out of iterations still needs one round, to be described by.
        while iterations.take()? || self.last.is_none() {
            context.add_time(
                CrossProducts::nanoseconds(&self.columns, design)
                    + NANOSECONDS_A_ROW * design.rows() as f64,
            )?;
            let blend = if loss.is_reweighted() && self.terms.is_empty() { mix } else { 1.0 };
            let curvatures = loss.weighted(|row| {
                blend * rows.information[row] + (1.0 - blend) * rows.hessians[row].max(0.0)
            });
            let is_first = products.is_none();
            let products = match &mut products {
                Some(known) if loss.is_quadratic() => known,
                slot => slot.insert(CrossProducts::new(&self.columns, design, &curvatures)?),
            };
            self.terms.iter_mut().filter(|_| is_first).for_each(|term| term.start(products));
            let dispersion = self.last.take().map_or(1.0, |last| last.dispersion);
            let ridges = self.ridges();
            let system = MixedSystem::new(&self.columns, products, &ridges)?;
            let diagonal =
                izip!(&products.diagonal, &ridges).map(|(sum, ridge)| sum + ridge).collect_vec();
            let drifts = self.drifts(
                LevelWeights { problem, curvatures: &curvatures, diagonal: &diagonal },
                loss,
            )?;
            let variance = loss.dispersion.apply(dispersion) / problem.count;
            let last_tilt = self.tilt.take().filter(|_| !is_first);
            self.tilt =
                drifts.as_ref().map(|drifts| Tilt::new(last_tilt, drifts, variance, &system));

            let (slopes, enough) =
                (loss.weighted(|row| rows.slopes[row]), self.enough(problem, loss, &rows));
            let decrements = self.descend((design, loss), (&system, &ridges), slopes, enough)?;
            rows = loss.derivatives_at(&self.scores, self.scale, efficiency);

            let round = self.survey(
                problem,
                (loss, &rows),
                (system, diagonal, &curvatures),
                drifts.as_deref(),
                is_standardized,
            )?;
            let found = scale.measure(
                problem,
                &self.scores,
                round.residual_variances.as_deref(),
                self.scale,
            );
            let (distance, changes) = round
                .restricted
                .as_ref()
                .map_or((0.0, Vec::new()), |own| own.step(&self.terms, &round.traces));
            self.last = Some(round);
            let is_imploding =
                rounds >= IMPLOSION_ROUNDS && rounds.is_power_of_two() && found < self.scale;
            if !scale.is_fixed()
                && (found <= self.collapsed_scale(problem)
                    || is_imploding && self.reaches_exact_fit(problem, scale)?)
            {
                self.scale = 0.0;
                return Ok(());
            }

            // The variances' equations are those of the point where the round began.
            let decrement = if self.terms.is_empty() || loss.is_quadratic() {
                decrements.last
            } else {
                decrements.first + self.tilt.as_ref().map_or(0.0, |tilt| tilt.decrement)
            };
            let allowed = if is_standardized {
                SCALE_TOLERANCE * self.slack.cbrt() / problem.count.sqrt()
            } else {
                TOLERANCE * self.slack
            };
            let scale_gap =
                relative_gap(found, self.scale) / (allowed + self.rounding(problem) / found);
            let enough = self.enough(problem, loss, &rows);
            let gaps =
                [decrement / enough, scale_gap, distance / VARIANCE_TOLERANCE / self.slack.sqrt()];
            let gap = gaps.into_iter().fold(0.0, f64::max);
            if gap <= 1.0 || gap <= STALLED && gap >= before && rounds > PATIENCE {
                return if self.slack > 1.0 {
                    Ok(())
                } else {
                    self.refuse_runaway(design, loss, &decrements.next)
                };
            }
            (before, rounds) = (gap, rounds + 1);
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

    pub fn set_penalty(&mut self, penalty: &Penalty) {
        (self.l1, self.l2) = (penalty.l1.clone(), penalty.l2.clone());
    }

    /// Whether the caller has put a penalty on the dense columns.
    pub fn has_penalty(&self) -> bool {
        self.l1.iter().chain(&self.l2).any(|&weight| weight > 0.0)
    }
}
