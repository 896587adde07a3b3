//! Fitting coefficients beside the effects of many levels, some of which are random.

mod alternation;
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

pub use columns::{LevelColumns, LevelTerm, is_nested};
pub use exact::EXACT_WITHIN;
use laplace::Tilt;
pub use leverage::LevelWeights;
pub use reml::{Restricted, TermTraces, VarianceTerm};
pub use round::MixedRound;
pub use scale::{MixedScale, ScaledResiduals, residuals};
pub use score_loss::{DispersionRule, RowDerivatives, ScoreLoss};
pub use system::{CrossProducts, MixedSystem};

use itertools::izip;

use super::Iterations;
use super::convex::Penalty;
use crate::error::{Error, Result};
use crate::fit::design::{Design, Problem};
use crate::loss::SquaredError;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::add_scaled;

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

    pub fn times(&self, design: &Design, unknowns: &[f64]) -> Result<Buffer<f64>> {
        let (effects, coefficients) = unknowns.split_at(self.columns.count());
        let mut scores = design.times(coefficients)?;
        self.columns.add_times(&mut scores, effects);
        Ok(scores)
    }

    pub fn transposed_times(&self, design: &Design, by_row: &[f64]) -> Result<Vec<f64>> {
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

    /// Announces the time of one round's sums and factorisation.
    pub fn announce_round(&self, problem: &Problem) -> Result<()> {
        let design = &problem.design;
        problem.context().add_time(
            CrossProducts::nanoseconds(&self.columns, design)
                + NANOSECONDS_A_ROW * design.rows() as f64,
        )
    }

    pub fn set_penalty(&mut self, penalty: &Penalty) {
        (self.l1, self.l2) = (penalty.l1.clone(), penalty.l2.clone());
    }

    /// Whether the caller has put a penalty on the dense columns.
    pub fn has_penalty(&self) -> bool {
        self.l1.iter().chain(&self.l2).any(|&weight| weight > 0.0)
    }
}
