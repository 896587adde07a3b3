//! Fitting coefficients beside the effects of many levels, some of which are random.
//!
//! Each round factors the equations at the present curvatures, descends, and then renews the scale
//! and the variances. The fit has converged when none of the three asks to move.

mod columns;
mod descent;
mod elimination;
mod quantile;
mod reml;
mod row_loss;
mod scale;
mod system;
mod wild_levels;

pub use columns::{LevelColumns, LevelTerm};
pub use reml::{Restricted, TermTraces, VarianceTerm};
pub use row_loss::{DispersionRule, RowDerivatives, RowLoss};
use scale::Stride;
pub use scale::{MixedScale, ScaledResiduals, residuals};
pub use system::{CrossProducts, MixedSystem};

use itertools::{Itertools, izip};

use super::convex::Penalty;
use super::{Iterate, Iterations};
use crate::error::{Error, Reason, Result};
use crate::fit::design::{Design, Problem, SUM_ROUNDINGS};
use crate::fit::robust::{PIECE, relative_gap};
use crate::loss::{Link, SquaredError};
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Buffer, chunks};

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
/// A scale has collapsed when it is no more than this many roundings of a score.
const COLLAPSED: f64 = 100.0;
/// Near the minimum, a step takes this fraction of its curvature from IRLS, and the rest from Newton.
const LEAST_MIX: f64 = 0.1;
/// With no minimum, steps that gain nothing still move some score by more than this.
const RUNAWAY_MOVE: f64 = 0.01;
/// So has a likelihood in which some column keeps less than this fraction of the usual curvature.
const FLAT: f64 = 1e-12;
/// No row is taken to keep less than this fraction of its variance.
const LEAST_LEFT: f64 = 1e-12;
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
    /// What Laplace's approximation adds to the gradient of the dense columns.
    tilt: Vec<f64>,
    last: Option<MixedRound>,
}

/// What a round found.
pub struct MixedRound {
    pub system: MixedSystem,
    /// The diagonal of the levels' equations, their ridges included.
    pub diagonal: Vec<f64>,
    pub traces: TermTraces,
    /// Unless there are no variance terms, or the rows have no noise.
    pub restricted: Option<Restricted>,
    /// How many coefficients all the unknowns are worth.
    pub degrees: f64,
    /// The variance of one observation's slope over its curvature, and the degrees of freedom of that.
    pub dispersion: f64,
    pub dispersion_degrees: f64,
    /// The fraction of its variance that the fit leaves each row, if that was needed.
    left: Option<Buffer<f64>>,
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
            tilt: vec![0.0; width],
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

    /// The residuals as they stand. Those of an exact fit that are all but 0 are made so.
    pub fn iterate(&self, problem: &Problem) -> Iterate {
        let mut residuals = residuals(problem, &self.scores, None);
        if self.scale == 0.0 {
            let reach = COLLAPSED * self.collapsed_scale(problem);
            residuals.iter_mut().filter(|own| own.abs() <= reach).for_each(|own| *own = 0.0);
        }
        Iterate {
            coefficients: self.coefficients().to_vec(),
            residuals,
            scale: self.scale,
            duals: None,
        }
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
        let loss = RowLoss { targets: guesses, ..RowLoss::new(&squares, problem) }.with_says(says);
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
        loss: &RowLoss<'_>,
        scale: MixedScale,
        iterations: &mut Iterations,
    ) -> Result<()> {
        let (design, context) = (&problem.design, problem.context());
        let left = self.last.as_mut().and_then(|last| last.left.take());
        self.scale = scale.measure(problem, &self.scores, left.as_deref(), 0.0);
        if self.scale <= self.collapsed_scale(problem) && !scale.is_fixed() {
            // Most rows are fitted already, or else the start passes through them by chance.
            self.scale = problem.standardization.resolution;
        }
        let is_standardized = !scale.is_fixed() && scale.residuals == ScaledResiduals::Standardized;
        let needs_left = is_standardized || !self.terms.is_empty() && !loss.is_quadratic();
        let (mut products, mut stride, mut before) = (None, Stride::default(), f64::INFINITY);
        let mut rows = loss.derivatives(&self.scores, self.scale);
        let mut mix: f64 = 1.0;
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
            self.last = None;
            let ridges = self.ridges();
            let system = MixedSystem::new(&self.columns, products, &ridges)?;

            let rounding = self.rounding(problem) * dot(&rows.information, &loss.weights).sqrt();
            let deviation = loss.dispersion.apply(loss.observed_dispersion(&rows, |_| 1.0)).sqrt();
            let enough = TOLERANCE * deviation + rounding;
            let slopes = loss.weighted(|row| rows.slopes[row]);
            // The deviation of least squares falls with the first step, so that is taken to the rounding.
            let goal = if loss.is_quadratic() {
                TOLERANCE * enough + rounding
            } else {
                enough * self.slack
            };
            let decrements = self.descend((design, loss), (&system, &ridges), slopes, goal)?;
            rows = loss.derivatives(&self.scores, self.scale);

            let diagonal =
                izip!(&products.diagonal, &ridges).map(|(sum, ridge)| sum + ridge).collect_vec();
            let round =
                self.survey(problem, (loss, &rows), (system, diagonal, &curvatures), needs_left)?;
            let found = scale.measure(problem, &self.scores, round.left.as_deref(), self.scale);
            let (distance, changes) = round
                .restricted
                .as_ref()
                .map_or((0.0, Vec::new()), |own| own.step(&self.terms, &round.traces));
            self.last = Some(round);
            if found <= self.collapsed_scale(problem) && !scale.is_fixed() {
                self.scale = 0.0;
                return Ok(());
            }

            // The variances' equations are those of the point where the round began.
            let decrement = if self.terms.is_empty() || loss.is_quadratic() {
                decrements.last
            } else {
                decrements.first
            };
            let allowed = if is_standardized {
                SCALE_TOLERANCE / problem.count.sqrt()
            } else {
                TOLERANCE * self.slack
            };
            let scale_gap =
                relative_gap(found, self.scale) / (allowed + self.rounding(problem) / found);
            let gaps = [
                decrement / (enough * self.slack),
                scale_gap,
                distance / VARIANCE_TOLERANCE / self.slack.sqrt(),
            ];
            let gap = gaps.into_iter().fold(0.0, f64::max);
            if gap <= 1.0 || gap <= STALLED && gap >= before && iterations.taken() > PATIENCE {
                return if self.slack > 1.0 {
                    Ok(())
                } else {
                    self.refuse_runaway(design, loss, &decrements.next)
                };
            }
            before = gap;
            mix = (mix / 2.0).max(LEAST_MIX);
            if iterations.has_more() {
                reml::advance(&mut self.terms, &changes);
            }
            if scale_gap > 1.0 {
                self.scale =
                    (self.scale * stride.of((found / self.scale).ln()).exp()).max(scale.floor);
                rows = loss.derivatives(&self.scores, self.scale);
            }
        }
        Ok(())
    }

    /// A scale this small is rounding.
    pub fn collapsed_scale(&self, problem: &Problem) -> f64 {
        COLLAPSED * self.rounding(problem)
    }

    pub fn set_penalty(&mut self, penalty: &Penalty) {
        (self.l1, self.l2) = (penalty.l1.clone(), penalty.l2.clone());
    }

    /// Whether the caller has put a penalty on the dense columns.
    pub fn has_penalty(&self) -> bool {
        self.l1.iter().chain(&self.l2).any(|&weight| weight > 0.0)
    }

    /// That of a typical score.
    fn rounding(&self, problem: &Problem) -> f64 {
        let typical =
            sum_pairs(&self.scores, &problem.weights, |score, weight| weight * score.abs());
        SUM_ROUNDINGS * f64::EPSILON * (problem.standardization.resolution + typical)
    }

    /// What the `rows` say of the variances, once the `system` of these `curvatures` has been solved.
    fn survey(
        &mut self,
        problem: &Problem,
        (loss, rows): (&RowLoss<'_>, &RowDerivatives),
        (system, diagonal, curvatures): (MixedSystem, Vec<f64>, &[f64]),
        needs_left: bool,
    ) -> Result<MixedRound> {
        let traces = TermTraces::new(&self.terms, &self.columns, &system)?;
        let (count, free) = (problem.count * loss.shares.iter().sum::<f64>(), self.free_count());
        let degrees = free + traces.degrees.iter().sum::<f64>();
        let mean_left = (1.0 - degrees / count).max(LEAST_LEFT);
        let mut left =
            needs_left.then(|| self.left_by_levels(problem, curvatures, &diagonal, |_| true));

        // With random levels, a likelihood's curvature changes with the effects, which Laplace's
        // approximation allows for. Without that, the variances of rare events are far too small.
        let is_laplace = traces.of_levels.is_some() && loss.loss.link() != Link::Identity;
        let drifts = left.as_ref().filter(|_| is_laplace).map(|_| {
            let is_random =
                |term: &LevelTerm| self.terms.iter().any(|own| own.places == term.places);
            let left = self.left_by_levels(problem, curvatures, &diagonal, is_random);
            let rates = loss.curvature_rates(&self.scores);
            let by_row = izip!(&left, rates, &problem.weights)
                .map(|(left, rate, &weight)| (1.0 - left) * observations(problem, weight) * rate);
            self.transposed_times(&problem.design, &by_row.collect_vec())
        });
        let drifts = drifts.transpose()?;

        left.iter_mut().for_each(|left| normalise(left, &loss.shares, mean_left));
        let mut observed =
            loss.observed_dispersion(rows, |row| left.as_ref().map_or(mean_left, |left| left[row]));
        let mut dispersion_degrees = count - degrees;
        let is_profiled =
            loss.dispersion == DispersionRule::Estimated && !is_laplace && !self.terms.is_empty();
        if is_profiled {
            let penalty: f64 =
                self.terms.iter().map(|term| term.product(&self.unknowns, &self.unknowns)).sum();
            dispersion_degrees = (count - free).max(1.0);
            observed =
                (observed * count * mean_left + penalty * problem.count) / dispersion_degrees;
        }
        let dispersion = loss.dispersion.apply(observed);
        let variance = dispersion / problem.count;
        if let Some(drifts) = &drifts {
            self.tilt =
                system.reduce(drifts).into_iter().map(|drift| variance / 2.0 * drift).collect();
        }
        let noise = self.collapsed_scale(problem) * dot(&rows.information, &loss.weights).sqrt();
        let restricted = (!self.terms.is_empty() && dispersion.sqrt() > noise).then(|| {
            let known = (variance, if is_profiled { dispersion_degrees } else { f64::INFINITY });
            Restricted::new(
                (&self.terms, &traces),
                (&self.columns, &system),
                &self.unknowns,
                known,
                drifts.as_deref(),
            )
        });
        let restricted = restricted.transpose()?;
        Ok(MixedRound {
            system,
            diagonal,
            traces,
            restricted,
            degrees,
            dispersion,
            dispersion_degrees,
            left,
        })
    }

    /// The fraction of each row's variance that the levels of the `chosen` terms leave it. Each term
    /// is taken to act alone, which is exact for one term and for a balanced table.
    pub fn left_by_levels(
        &self,
        problem: &Problem,
        curvatures: &[f64],
        diagonal: &[f64],
        chosen: impl Fn(&LevelTerm) -> bool,
    ) -> Buffer<f64> {
        let terms = self.columns.terms.iter().filter(|term| chosen(term)).collect_vec();
        let inverses = diagonal
            .iter()
            .map(|&sum| if sum.is_normal() { sum.recip() } else { 0.0 })
            .collect_vec();
        let mut left = Buffer::stale(curvatures.len());
        problem.context().map_to_end(
            chunks(left.len(), PIECE).zip(left.chunks_mut(PIECE)),
            |(rows, left)| {
                left.fill(1.0);
                for term in &terms {
                    let (inverses, items) = (
                        &inverses[term.places.clone()],
                        izip!(
                            &mut *left,
                            &curvatures[rows.clone()],
                            &problem.weights[rows.clone()]
                        ),
                    );
                    term.for_rows(
                        rows.clone(),
                        items,
                        |level, value, (left, curvature, &weight)| {
                            let leverage = curvature * value * value * inverses[level]
                                / observations(problem, weight);
                            *left *= (1.0 - leverage).max(LEAST_LEFT);
                        },
                    );
                }
            },
        );
        left
    }

    /// The fraction of each row's variance that the whole fit leaves it, under these weighted `curvatures`.
    pub fn left(
        &self,
        problem: &Problem,
        loss: &RowLoss<'_>,
        curvatures: &[f64],
    ) -> Result<Buffer<f64>> {
        let mut diagonal = self.columns.sums(curvatures, |value, weight| weight * value * value);
        add_scaled(&mut diagonal, 1.0, &self.ridges());
        let mut left = self.left_by_levels(problem, curvatures, &diagonal, |_| true);
        let count = problem.count * loss.shares.iter().sum::<f64>();
        normalise(
            &mut left,
            &loss.shares,
            (1.0 - self.last_round()?.degrees / count).max(LEAST_LEFT),
        );
        Ok(left)
    }

    /// About the variance of each row's score, times the count and over the dispersion.
    pub fn score_variances(&self, design: &Design) -> Result<Buffer<f64>> {
        let round = self.last_round()?;
        let mut variances = design.row_norms_after(round.system.factor.inverse_root().as_ref())?;
        for term in &self.columns.terms {
            let diagonal = &round.diagonal[term.places.clone()];
            term.for_rows(0..variances.len(), &mut *variances, |level, value, sum| {
                *sum += value * value / diagonal[level].max(LEAST_LEFT.powi(2))
            });
        }
        Ok(variances)
    }

    /// Refuses a likelihood that has settled only because it flattens as the coefficients run away.
    /// Levels may do so, as the coefficients then still have a limit.
    fn refuse_runaway(&self, design: &Design, loss: &RowLoss<'_>, step: &[f64]) -> Result<()> {
        if loss.loss.link() == Link::Identity {
            return Ok(());
        }
        let moves = design.times(step)?;
        let is_running = izip!(&moves, design.row_sizes(), &*loss.weights)
            .any(|(by, size, &weight)| weight > 0.0 && by.abs() > RUNAWAY_MOVE * size.max(1.0));
        let factor = self.last_round()?.system.factor.lower();
        let curvature = dot(&loss.derivatives(&self.scores, 1.0).information, &loss.weights);
        let lengths = design.gram_diagonal(&loss.shares)?;
        let is_flat = lengths.iter().enumerate().any(|(j, length)| {
            self.l1[j] == 0.0 && factor[(j, j)].powi(2) < FLAT * curvature * length.min(1.0)
        });
        if !is_running && !is_flat {
            return Ok(());
        }
        let problem = "is separable: within the levels, some features set its zeros or its classes apart. So the loss has no minimum, and the coefficients would grow without bound. Drop those features";
        Err(Error::new(Reason::NoMinimum, "target", problem))
    }
}

/// How many observations a row of this `weight` is, whose leverage they share.
fn observations(problem: &Problem, weight: f64) -> f64 {
    if problem.is_sampled { 1.0 } else { (weight * problem.count).max(1.0) }
}

/// Scales `left` to this `mean`, by the rows' `shares`.
fn normalise(left: &mut [f64], shares: &[f64], mean: f64) {
    let factor = mean * shares.iter().sum::<f64>() / dot(left, shares);
    left.iter_mut().for_each(|own| *own *= factor);
}
