//! Quantile regression beside absorbed factors, by Mehrotra's predictor-corrector method (Portnoy and
//! Koenker 1997). The duality gap certifies the minimum.

use itertools::{Itertools, izip};

use super::{CrossProducts, MixedFit, MixedRound, MixedSystem, TermTraces};
use crate::error::Result;
use crate::fit::design::{Problem, too_wild};
use crate::fit::solve::Iterations;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// The gap at which the solver stops, as a fraction of a typical residual.
const GAP: f64 = 1e-9;
/// A step goes this fraction of the way to the boundary.
const INSIDE: f64 = 0.9995;
/// A point is on the central path once its products are, on average, within this fraction of the barrier.
const CENTRED: f64 = 0.01;
const MOST_CENTRING_STEPS: u32 = 60;

/// Each residual as the difference of two positive parts, and its dual, which is the row's score.
pub struct BarrierPoint {
    tau: f64,
    /// For each row, the parts above and below the fit.
    parts: Vec<[f64; 2]>,
    /// From tau - 1 to tau.
    pub duals: Vec<f64>,
    unknowns: Vec<f64>,
}

struct BarrierStep {
    parts: Vec<[f64; 2]>,
    duals: Vec<f64>,
    unknowns: Vec<f64>,
    /// The longest steps that keep the parts, and the duals, within their bounds.
    lengths: [f64; 2],
}

impl BarrierPoint {
    /// A point at the present fit that is at least `margin` from the boundary.
    fn new(fit: &MixedFit, problem: &Problem, tau: f64, margin: f64) -> Self {
        let residuals = izip!(&problem.target, &fit.scores)
            .take(problem.design.rows())
            .map(|(target, score)| target - score);
        let parts = residuals
            .map(|residual| [residual.max(0.0) + margin, (-residual).max(0.0) + margin])
            .collect_vec();
        Self { tau, duals: vec![0.0; parts.len()], parts, unknowns: fit.unknowns.clone() }
    }

    /// How far a dual is from each of its bounds.
    fn slacks(&self, dual: f64) -> [f64; 2] {
        [self.tau - dual, dual + (1.0 - self.tau)].map(|slack| slack.max(f64::MIN_POSITIVE))
    }

    fn rows(&self) -> impl Iterator<Item = ([f64; 2], [f64; 2])> {
        izip!(&self.parts, &self.duals).map(|(&parts, &dual)| (parts, self.slacks(dual)))
    }

    fn gap(&self, weights: &[f64]) -> f64 {
        izip!(self.rows(), weights)
            .map(|(([above, below], [up, down]), weight)| weight * (above * up + below * down))
            .sum()
    }

    /// Each row's curvature under the barrier, padded as `weights` are.
    pub fn curvatures(&self, weights: &[f64]) -> Vec<f64> {
        let own =
            self.rows().map(|([above, below], [up, down])| (above / up + below / down).recip());
        own.pad_using(weights.len(), |_| 0.0).collect()
    }

    fn advance(&mut self, step: &BarrierStep) {
        let [primal, dual] = step.lengths.map(|length| (INSIDE * length).min(1.0));
        add_scaled(self.parts.as_flattened_mut(), primal, step.parts.as_flattened());
        add_scaled(&mut self.unknowns, primal, &step.unknowns);
        add_scaled(&mut self.duals, dual, &step.duals);
    }
}

impl MixedFit {
    fn barrier_system(
        &self,
        problem: &Problem,
        curvatures: &[f64],
    ) -> Result<(MixedSystem, Vec<f64>)> {
        let design = &problem.design;
        self.announce_round(problem)?;
        let products = CrossProducts::new(
            &self.columns,
            design,
            &problem.by_row(curvatures, &problem.weights, |own, weight| own * weight),
        )?;
        Ok((MixedSystem::new(&self.columns, &products, &self.ridges())?, products.diagonal))
    }

    /// Newton's step towards the point where each part times its slack is what `wanted` gives the row.
    fn barrier_step(
        &self,
        problem: &Problem,
        (point, system, curvatures): (&BarrierPoint, &MixedSystem, &[f64]),
        wanted: impl Fn(usize) -> [f64; 2],
    ) -> Result<BarrierStep> {
        let aims = point.rows().enumerate().map(|(row, (parts, slacks))| {
            [0, 1].map(|side| wanted(row)[side] / slacks[side] - parts[side])
        });
        let mut parts = aims.collect_vec();
        let pulls = izip!(&parts, &point.duals, curvatures, &problem.weights)
            .map(|([above, below], dual, own, weight)| weight * (dual - own * (above - below)));
        let pulls = pulls.pad_using(curvatures.len(), |_| 0.0).collect_vec();
        let unknowns =
            system.solve(&self.columns, &self.transposed_times(&problem.design, &pulls)?)?;
        let moves = self.times(&problem.design, &unknowns)?;
        let (mut duals, mut rates) = (Vec::with_capacity(parts.len()), [f64::MIN_POSITIVE; 2]);
        for (step, ([above, below], [up, down]), own, by) in
            izip!(&mut parts, point.rows(), curvatures, &moves)
        {
            let dual = -own * (by + step[0] - step[1]);
            *step = [step[0] + above / up * dual, step[1] - below / down * dual];
            rates = [
                rates[0].max(-step[0] / above).max(-step[1] / below),
                rates[1].max(dual / up).max(-dual / down),
            ];
            duals.push(dual);
        }
        Ok(BarrierStep { parts, duals, unknowns, lengths: rates.map(f64::recip) })
    }

    /// Minimises the check loss of the quantile `tau`, and gives the duals that certify it.
    pub fn fit_quantile(
        &mut self,
        problem: &Problem,
        tau: f64,
        iterations: &mut Iterations,
    ) -> Result<Vec<f64>> {
        let weights = &problem.weights;
        let margin = izip!(&problem.target, weights)
            .map(|(target, weight)| weight * target.abs())
            .sum::<f64>();
        let mut point =
            BarrierPoint::new(self, problem, tau, margin.max(problem.standardization.resolution));
        while iterations.take()? {
            let curvatures = point.curvatures(weights);
            let (system, diagonal) = self.barrier_system(problem, &curvatures)?;
            let (local, gap) = ((&point, &system, &curvatures[..]), point.gap(weights));
            let first = self.barrier_step(problem, local, |_| [0.0; 2])?;
            let [primal, dual] = first.lengths.map(|length| length.min(1.0));
            let reached = izip!(point.rows(), &first.parts, &first.duals, weights).map(
                |(([above, below], [up, down]), step, by, weight)| {
                    weight
                        * ((above + primal * step[0]) * (up - dual * by)
                            + (below + primal * step[1]) * (down + dual * by))
                },
            );
            let barrier = (reached.sum::<f64>() / gap).powi(3) * gap / 2.0;
            let corrected = |row: usize| {
                [
                    barrier + first.parts[row][0] * first.duals[row],
                    barrier - first.parts[row][1] * first.duals[row],
                ]
            };
            let step = self.barrier_step(problem, local, corrected)?;
            point.advance(&step);
            let (traces, degrees) =
                (TermTraces::new(&[], &self.columns, &system)?, self.free_count());
            let (dispersion, dispersion_degrees) = (tau * (1.0 - tau), problem.count - degrees);
            self.last = Some(MixedRound {
                system,
                diagonal,
                traces,
                restricted: None,
                degrees,
                dispersion,
                dispersion_degrees,
                residual_variances: None,
            });

            // Wild rows swell the loss, so the gap is measured by the rows that are of the usual size.
            let (gap, unit) = (point.gap(weights), problem.standardization.resolution);
            let sizes = point
                .parts
                .iter()
                .map(|[above, below]| (above - below).abs().min(unit))
                .collect_vec();
            if !gap.is_finite() {
                return Err(too_wild());
            } else if gap <= GAP * dot(&sizes, &weights[..sizes.len()]) + self.rounding(problem) {
                break;
            }
        }
        self.scores = self.times(&problem.design, &point.unknowns)?;
        self.unknowns = point.unknowns;
        Ok(point.duals)
    }

    /// The point of the central path at this `barrier`. It minimises a smoothed check loss, whose
    /// curvatures are a kernel's estimate of each row's density, with the levels' part in that allowed for.
    pub fn smoothed_quantile(
        &self,
        problem: &Problem,
        tau: f64,
        barrier: f64,
    ) -> Result<BarrierPoint> {
        let (weights, mut point) =
            (&problem.weights, BarrierPoint::new(self, problem, tau, barrier / CENTRED.sqrt()));
        for _ in 0..MOST_CENTRING_STEPS {
            let curvatures = point.curvatures(weights);
            let (system, _) = self.barrier_system(problem, &curvatures)?;
            let aim = barrier.max(CENTRED.sqrt() * point.gap(weights));
            point.advance(
                &self.barrier_step(problem, (&point, &system, &curvatures), |_| [aim; 2])?,
            );
            let misses =
                izip!(point.rows(), weights).map(|(([above, below], [up, down]), weight)| {
                    weight * ((above * up - barrier).abs() + (below * down - barrier).abs())
                });
            if misses.sum::<f64>() <= CENTRED * barrier {
                break;
            }
        }
        Ok(point)
    }
}
