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
use super::line::{CoefficientLine, Sweeper};
use super::{QuantileProblem, touching};
use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::design::Problem;
use crate::fit::inference::{Covariance, Evidence, RankScores, summary::wald};
use crate::fit::solve::Iterations;
use crate::numeric::distributions::t_quantile;
use crate::numeric::linear_algebra::{Cholesky, dot, times};

/// The lines that share one reading of the design, which costs more than a line's own work.
const LINES_A_SWEEP: usize = 4;
/// The vectors with an entry a row that a refit holds beside its design.
const VECTORS: usize = 8;

pub struct Inversion<'a> {
    planes: &'a QuantileProblem,
    densities: &'a Densities<'a>,
    covariance: &'a Covariance,
    /// X'WX, and the same with each row's density.
    gram: &'a Cholesky,
    hessian: Cholesky,
    contrasts: Mat<f64>,
    /// A row this close to the plane is on it.
    touching: f64,
}

impl<'a> Inversion<'a> {
    pub fn new(
        planes: &'a QuantileProblem,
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
        let each =
            izip!(0..self.contrasts.nrows(), estimates, standardization.units()).collect_vec();
        let sweeper = Sweeper { densities: self.densities, touching: self.touching };
        let groups = self.problem().context().map(each.chunks(LINES_A_SWEEP), |group| {
            let lines = group.iter().map(|&(place, estimate, unit)| {
                let degrees = evidence.degrees(place, self.covariance.degrees_of_freedom)?;
                Some(self.line(place, estimate / unit, t_quantile(level, degrees)))
            });
            let lines = lines.collect_vec();
            let mut found = sweeper.invert(&lines.iter().flatten().collect_vec())?.into_iter();
            let own = izip!(group, &lines).map(|(&(_, estimate, unit), line)| {
                let Some((statistic, ends)) = line.as_ref().and_then(|_| found.next()) else {
                    return (0.0, None);
                };
                let ends = ends.map(|ends| ends.map(|end| estimate + unit * end));
                (statistic, ends.filter(|ends| ends.iter().all(|end| end.is_finite())))
            });
            Ok(own.collect_vec())
        })?;
        let coefficients = groups.concat();
        let first = usize::from(standardization.intercept);
        let terms = rows.layout.tested_blocks().map(|block| match block.columns.len() {
            1 => Ok(Some(coefficients[first + block.columns.start].0)),
            _ => self.joint(rows, first + block.columns.start..first + block.columns.end),
        });
        Ok(RankScores { terms: terms.collect::<Result<_>>()?, coefficients })
    }

    /// The line of the coefficient at `place`.
    fn line(&self, place: usize, estimate: f64, critical: f64) -> CoefficientLine {
        let row = self.contrasts.row(place);
        let (contrast, error) =
            (row.iter().copied().collect_vec(), (row * &self.covariance.root).norm_l2());
        let along = |factor: &Cholesky| {
            let direction = factor.solve(contrast.clone());
            let length = dot(&contrast, &direction);
            (direction.iter().map(|own| own / length).collect_vec(), length)
        };
        let ((rise, sensitivity), (mut part, _)) = (along(&self.hessian), along(self.gram));
        part.iter_mut().for_each(|own| *own *= sensitivity / error);
        CoefficientLine { rise, part, estimate, error, critical }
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
