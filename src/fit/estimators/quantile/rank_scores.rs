//! Rank-score tests (Gutenbrunner, Jurečková, Koenker and Portnoy 1993), and the intervals that invert them.
//!
//! Such a test moves the plane to the hypothesis, and asks whether the rows above it still balance
//! those below. It counts rows, so unlike Wald's it holds on tied targets and small levels, where no
//! density can be measured.
//!
//! A term of several coefficients is refitted without them. For one coefficient, the plane is moved along
//! the line that its refits follow to first order, which needs no fit. That line strays where there are
//! many coefficients or the spread varies widely, and Wald's test holds there. So the more cautious stands.

use std::ops::Range;

use faer::Mat;
use itertools::{Itertools, izip};

use super::density::Densities;
use super::{Planes, touching};
use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::design::Problem;
use crate::fit::inference::{Covariance, Evidence, RankScores, summary::wald};
use crate::fit::solve::Iterations;
use crate::numeric::Buffer;
use crate::numeric::distributions::t_quantile;
use crate::numeric::linear_algebra::{Cholesky, dot, times};

/// An end of an interval is looked for within this many times Wald's distance, and then that many times further.
const SEARCH_GROWTH: f64 = 3.0;
/// Two distances along a line are the same but for rounding within this fraction.
const SAME_DISTANCE: f64 = 1e-7;
/// The vectors with an entry a row that a refit holds beside its design.
const VECTORS: usize = 8;

pub struct Inversion<'a> {
    planes: &'a Planes,
    densities: &'a Densities<'a>,
    covariance: &'a Covariance,
    /// X'WX, and the same with each row's density.
    gram: &'a Cholesky,
    hessian: Cholesky,
    contrasts: Mat<f64>,
    /// A row this close to the plane is on it.
    touching: f64,
}

/// The planes on which one coefficient moves, and the others follow as they would if refitted.
struct Line<'a> {
    inversion: &'a Inversion<'a>,
    /// How far the plane rises at each row for a unit of the coefficient.
    rises: Buffer<f64>,
    /// Each row's part in the statistic: its weight, times the part of its feature that the others do not explain.
    parts: Buffer<f64>,
    /// The sums of `parts` and of their sizes.
    totals: Tally,
}

/// The sums of some rows' parts, and of the sizes of those.
#[derive(Clone, Copy, Default)]
struct Tally {
    parts: f64,
    sizes: f64,
}

impl Tally {
    fn add(&mut self, part: f64, times: f64) {
        (self.parts, self.sizes) = (self.parts + times * part, self.sizes + times * part.abs());
    }
}

impl<'a> Inversion<'a> {
    pub fn new(
        planes: &'a Planes,
        densities: &'a Densities<'a>,
        covariance: &'a Covariance,
    ) -> Result<Option<Self>> {
        let problem = &planes.problem;
        let weighted =
            problem.by_row(&densities.values(), &problem.weights, |density, own| density * own);
        let factors =
            problem.gram.as_ref().zip(Cholesky::definite(&problem.design.gram(&weighted)?));
        Ok(factors.map(|(gram, hessian)| Self {
            planes,
            densities,
            covariance,
            gram,
            hessian,
            contrasts: problem.standardization.contrasts(),
            touching: touching(problem, densities.solution),
        }))
    }

    fn problem(&self) -> &Problem {
        &self.planes.problem
    }

    pub fn tests(&self, rows: &Rows<'_>, evidence: &Evidence, level: f64) -> Result<RankScores> {
        let standardization = &self.problem().standardization;
        let (intercept, slopes) = standardization.original(&self.densities.solution.coefficients);
        let estimates = standardization.intercept.then_some(intercept).into_iter().chain(slopes);
        let each = izip!(0..self.contrasts.nrows(), estimates, standardization.units());
        let coefficients = self.problem().context().map(each, |(place, estimate, unit)| {
            let Some(degrees) = evidence.degrees(place, self.covariance.degrees_of_freedom) else {
                return Ok((0.0, None));
            };
            let ((line, error), critical) = (self.line(place)?, t_quantile(level, degrees));
            let side = -1.0_f64.copysign(estimate);
            let distance = (estimate / unit).abs() * (1.0 - SAME_DISTANCE);
            let score = line.statistic(side, line.above(side, distance)).min(distance / error);
            let end = |side: f64| {
                let end = estimate
                    + side
                        * unit
                        * line.first_rejection(side, critical, error)?.max(critical * error);
                end.is_finite().then_some(end)
            };
            Ok((
                score.max(0.0).powi(2).min(f64::MAX),
                end(-1.0).zip(end(1.0)).map(<[f64; 2]>::from),
            ))
        })?;
        let first = usize::from(standardization.intercept);
        let terms = rows.layout.tested_blocks().map(|block| match block.columns.len() {
            1 => Ok(Some(coefficients[first + block.columns.start].0)),
            _ => self.joint(rows, first + block.columns.start..first + block.columns.end),
        });
        Ok(RankScores { terms: terms.collect::<Result<_>>()?, coefficients })
    }

    /// The line of the coefficient at `place`, and its standard error.
    fn line(&self, place: usize) -> Result<(Line<'_>, f64)> {
        let (problem, row) = (self.problem(), self.contrasts.row(place));
        let (contrast, error) =
            (row.iter().copied().collect_vec(), (row * &self.covariance.root).norm_l2());
        let along = |factor: &Cholesky| -> Result<_> {
            let direction = factor.solve(contrast.clone());
            let length = dot(&contrast, &direction);
            Ok((
                problem.design.times(&direction.iter().map(|own| own / length).collect_vec())?,
                length,
            ))
        };
        let ((rises, sensitivity), (mut parts, _)) = (along(&self.hessian)?, along(self.gram)?);
        let mut totals = Tally::default();
        for (part, own) in izip!(&mut *parts, &problem.weights) {
            *part *= own * sensitivity / error;
            totals.add(*part, 1.0);
        }
        Ok((Line { inversion: self, rises, parts, totals }, error))
    }

    /// The statistic of the hypothesis that the coefficients at all these `places` are 0.
    fn joint(&self, rows: &Rows<'_>, places: Range<usize>) -> Result<Option<f64>> {
        let contrasts = self.contrasts.subrows(places.start, places.len());
        let (problem, fitted) = (self.problem(), &self.densities.solution.coefficients);
        let directions = self.hessian.solve_columns(contrasts.transpose());
        let projections = self.gram.solve_columns(contrasts.transpose());
        let sensitivity = contrasts * &directions;
        let factors =
            Cholesky::definite(&sensitivity).zip(Cholesky::definite(&(contrasts * &projections)));
        let Some((of_hessian, of_gram)) = factors else { return Ok(None) };

        // Ties can leave every one of them at 0, and the fit is then its own hypothesis.
        let step = times(directions.as_ref(), &of_hessian.solve(times(contrasts, fitted)));
        if problem.design.times(&step)?.iter().all(|rise| rise.abs() <= self.touching) {
            return Ok(Some(0.0));
        }
        let others = (0..fitted.len()).filter(|place| !places.contains(place)).collect_vec();
        let _memory =
            problem.context().claim(problem.design.padded_rows() * (3 * fitted.len() + VECTORS))?;
        let restricted = self.planes.restricted(rows, &others)?;
        let mut iterations = Iterations::tentative(problem.context());
        let solution =
            restricted.vertex(self.densities.tau, restricted.origin(), &mut iterations)?;
        if !iterations.converged() {
            return Ok(None);
        }
        let scores =
            self.densities.scores(&solution.residuals, touching(&restricted.problem, &solution));
        let weighted = problem.by_row(&scores, &problem.weights, |score, own| score * own);
        let moments = times(projections.transpose(), &problem.design.transposed_times(&weighted)?);
        // The coefficients that would explain these scores, which Wald's formula can then judge.
        let implied = times(sensitivity.as_ref(), &of_gram.solve(moments));
        let excess = (dot(&scores, &weighted) / self.densities.score_variance()).max(1.0);
        Ok(wald(&implied, (contrasts * &self.covariance.root).as_ref())
            .map(|statistic| statistic / excess))
    }
}

impl Line<'_> {
    /// Each row's residual, its rise as the plane goes to `side`, and its part.
    fn rows(&self, side: f64) -> impl Iterator<Item = (f64, f64, f64)> {
        let Inversion { densities, touching, .. } = self.inversion;
        izip!(&densities.solution.residuals, &self.rises, &self.parts).map(
            move |(&residual, rise, &part)| {
                (if residual.abs() <= *touching { 0.0 } else { residual }, side * rise, part)
            },
        )
    }

    /// The rows that are above the plane just beyond `distance` on this `side`.
    fn above(&self, side: f64, distance: f64) -> Tally {
        let mut above = Tally::default();
        for (residual, rise, part) in self.rows(side) {
            let moved = residual + distance * rise;
            above.add(part, f64::from(moved < 0.0 || moved == 0.0 && rise < 0.0));
        }
        above
    }

    /// A standard normal under the hypothesis, which grows as the plane moves off to `side`.
    fn statistic(&self, side: f64, above: Tally) -> f64 {
        let densities = self.inversion.densities;
        // Between two steps of a tied target, the share above the plane is not 1 - tau.
        let share = above.sizes / self.totals.sizes;
        let excess = (share * (1.0 - share) / densities.score_variance()).max(1.0);
        side * ((1.0 - densities.tau) * self.totals.parts - above.parts) / excess.sqrt()
    }

    /// How far the plane can move to `side` before the statistic passes `critical`. `None` if it never does.
    fn first_rejection(&self, side: f64, critical: f64, error: f64) -> Option<f64> {
        let mut above = self.above(side, 0.0);
        if self.statistic(side, above) > critical {
            return Some(0.0);
        }
        let crossings = self.rows(side).filter(|(residual, rise, _)| residual * rise < 0.0);
        let mut ahead = crossings
            .map(|(residual, rise, part)| (-residual / rise, residual.signum(), part))
            .collect_vec();
        let (mut rest, mut reach) = (&mut ahead[..], (critical * error).max(f64::MIN_POSITIVE));
        while !rest.is_empty() {
            reach *= SEARCH_GROWTH;
            let count = itertools::partition(&mut *rest, |crossing| crossing.0 <= reach);
            let near;
            (near, rest) = rest.split_at_mut(count);
            near.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            for together in near.chunk_by(|a, b| b.0 - a.0 <= SAME_DISTANCE * b.0) {
                together.iter().for_each(|&(_, times, part)| above.add(part, times));
                if self.statistic(side, above) > critical {
                    return Some(together[0].0);
                }
            }
        }
        None
    }
}
