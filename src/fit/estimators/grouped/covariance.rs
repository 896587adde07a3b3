//! The covariance of a grouped fit's coefficients.
//!
//! Beside absorbed factors and smooth terms it is a sandwich. Random terms say how rows depend on
//! each other, so with them it is the model's own, widened where the rows show it to be too narrow.

use faer::{ColRef, Mat};
use itertools::{Itertools, izip};

use super::preparation::take_off;
use super::{GroupedProblem, GroupedTask, ScoreTerms};
use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::design::Problem;
use crate::fit::inference::{
    Clusters, Covariance, Dependence, Evidence, ScoreEquations, clipped_root, larger,
};
use crate::fit::options::Inference;
use crate::fit::solve::mixed::{CrossProducts, LevelTerm, LevelWeights};
use crate::fit::warning::Warning;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{add_scaled, outer_square, upper_times};

/// Where a level's rows all lie where the loss is straight, this much of their expected curvature sets its mean.
const LENT_CURVATURE: f64 = 0.05;
/// A row's score is inflated for at most this much leverage, since at 1 that would divide 0 by 0.
const MOST_LEVERAGE: f64 = 0.75;

#[derive(Default)]
pub struct GroupedErrors {
    pub covariance: Option<Covariance>,
    pub evidence: Evidence,
    /// The absorbed factors that stand in for a caller's clusters.
    pub clustered_by: Option<String>,
    pub warning: Option<Warning>,
}

pub(super) fn weighted(problem: &Problem, values: &[f64]) -> Buffer<f64> {
    problem.by_row(values, &problem.weights, |own, weight| own * weight)
}

impl GroupedProblem {
    /// It may take the levels' `means` off the design, and may renew them first.
    pub(super) fn covariance(
        &mut self,
        task: &GroupedTask<'_>,
        terms: &ScoreTerms,
        means: &mut Mat<f64>,
    ) -> Result<GroupedErrors> {
        let (layout, is_asymptotic) =
            (task.rows.layout, task.options.inference == Inference::Asymptotic);
        let (mut found, mut dependence) =
            (GroupedErrors::default(), Dependence::new(task.rows, task.options)?);
        if self.problem.design.columns() == 0 {
            found.covariance = Some(Covariance::new(&self.problem, Mat::zeros(0, 0)));
        } else if layout.has_random_terms() || is_asymptotic && layout.has_components() {
            let (mut modelled, mut degrees) = self.modelled_covariance(task.rows)?;
            if !is_asymptotic {
                let observed = self.take_off_means(terms, means)?;
                let bread = (observed.as_deref(), &self.penalty_beside(means));
                modelled =
                    self.widened_by_scores(task.rows, terms, bread, modelled, &mut degrees)?;
            }
            (found.covariance, found.evidence.mixed_degrees) = (Some(modelled), degrees);
        } else {
            let curvatures = self.take_off_means(terms, means)?;
            if matches!(dependence, Dependence::None) && !is_asymptotic {
                (dependence, found.clustered_by) = self.own_clusters(task.rows, terms)?;
            }
            found.covariance = self.sandwich(terms, curvatures, &dependence, is_asymptotic)?;
            (found.evidence, found.warning) =
                (dependence.evidence(&self.problem)?, dependence.warning());
            // Absorbed levels hold the intercept.
            if let Some(all) = found.evidence.cluster_degrees.as_mut().filter(|_| layout.absorbs())
            {
                all.remove(0);
            }
        }
        if let Some(known) = found.covariance.take_if(|_| !is_asymptotic) {
            found.covariance = Some(self.widened_for_variances(known)?);
        }
        Ok(found)
    }

    /// Takes the levels' `means` off the design. If the `terms` have observed curvatures, the means are
    /// renewed under those, and this gives the curvatures that the bread is to have.
    fn take_off_means(
        &mut self,
        terms: &ScoreTerms,
        means: &mut Mat<f64>,
    ) -> Result<Option<Buffer<f64>>> {
        let (problem, columns) = (&mut self.problem, &self.fit.columns);
        if let Some(observed) = terms.observed.as_ref().filter(|_| columns.count() > 0) {
            let curvatures = problem.by_row(observed, &terms.information, |own, expected| {
                own.max(0.0) + LENT_CURVATURE * expected
            });
            let products =
                CrossProducts::new(columns, &problem.design, &weighted(problem, &curvatures))?;
            *means = products.level_means(columns, &self.fit.ridges()[..columns.count()])?.1;
        }
        take_off(&mut problem.design, columns, means)?;
        let mix = problem.design.columns() as f64 / problem.count;
        Ok(terms.observed.as_ref().map(|observed| {
            problem
                .by_row(observed, &terms.information, |own, expected| own + mix * (expected - own))
        }))
    }

    /// What the ridges add to the curvature of the dense columns, once these `means` are off them.
    fn penalty_beside(&self, means: &Mat<f64>) -> Mat<f64> {
        let ridges = self.fit.ridges();
        let (of_levels, of_dense) = ridges.split_at(means.nrows());
        let mut penalty = means.transpose() * (ColRef::from_slice(of_levels).as_diagonal() * means);
        of_dense.iter().enumerate().for_each(|(j, ridge)| penalty[(j, j)] += ridge);
        penalty
    }

    /// The scores, inflated for what the levels of the `hiding` terms take up of them.
    fn unhidden_scores(
        &self,
        terms: &ScoreTerms,
        hiding: impl Fn(&&LevelTerm) -> bool,
    ) -> Buffer<f64> {
        let (problem, columns) = (&self.problem, &self.fit.columns);
        let curvatures = &weighted(problem, &terms.information);
        let mut diagonal = columns.sums(curvatures, |value, weight| weight * value * value);
        add_scaled(&mut diagonal, 1.0, &self.fit.ridges());
        let left = LevelWeights { problem, curvatures, diagonal: &diagonal }
            .left(columns.terms.iter().filter(hiding));
        problem.by_row(&terms.scores, &left, |score, left| {
            score / left.max(1.0 - MOST_LEVERAGE).sqrt()
        })
    }

    /// The ridges of the dense columns that the errors allow for. The rows never show for certain that
    /// a curve is straight, so its first bend is left at least half free.
    fn band_ridges(&self, terms: &ScoreTerms) -> Result<Vec<f64>> {
        let (levels, mut ridges) = (self.fit.columns.count(), self.fit.ridges());
        if !self.fit.terms.is_empty() {
            let lengths =
                self.problem.design.gram_diagonal(&weighted(&self.problem, &terms.information))?;
            for places in self.fit.terms.iter().map(|term| term.places.clone()) {
                let factor = (lengths[places.start - levels] / ridges[places.start]).min(1.0);
                ridges[places]
                    .iter_mut()
                    .filter(|_| factor > 0.0)
                    .for_each(|ridge| *ridge *= factor);
            }
        }
        Ok(ridges.split_off(levels))
    }

    fn sandwich(
        &mut self,
        terms: &ScoreTerms,
        observed: Option<Buffer<f64>>,
        dependence: &Dependence,
        is_asymptotic: bool,
    ) -> Result<Option<Covariance>> {
        let (ridges, dispersion) = (self.band_ridges(terms)?, self.fit.last_round()?.dispersion);
        let mut kinds = Vec::new();
        if let Dependence::Clusters(clusters) = dependence {
            self.problem.gram = self.problem.design.factor(&self.problem.weights, &ridges)?;
            kinds.extend([clusters].into_iter().chain(clusters.other_kind()));
        }
        // A level hides nothing of the sum over a cluster that holds it.
        let scores = &self.unhidden_scores(terms, |term| {
            !kinds.iter().any(|kind| term.is_nested_in(&kind.codes))
        });
        let (problem, degrees) = (&self.problem, self.problem.residual_degrees());
        let penalty =
            Mat::from_fn(ridges.len(), ridges.len(), |i, j| if i == j { ridges[i] } else { 0.0 });
        // Observed curvatures can sum to nothing over the rows of a rare feature.
        for curvatures in observed.iter().chain([&terms.information]).filter(|_| degrees > 0.0) {
            let equations =
                ScoreEquations { problem, scores, curvatures, variances: &terms.variances };
            let found = match is_asymptotic {
                true => equations.modelled(None, degrees.max(1.0))?,
                false => equations.smoothed_covariance(dependence, Some(&penalty), dispersion)?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Widens the `modelled` covariance in each direction in which the scores vary more than the model
    /// has them: as rows, or summed over the levels of some factor. So it still holds if a random slope
    /// is missing. A coefficient that comes to rest on the levels gets their `degrees` of freedom.
    fn widened_by_scores(
        &self,
        rows: &Rows<'_>,
        terms: &ScoreTerms,
        (observed, penalty): (Option<&[f64]>, &Mat<f64>),
        modelled: Covariance,
        degrees: &mut [f64],
    ) -> Result<Covariance> {
        let (problem, round) = (&self.problem, self.fit.last_round()?);
        let (width, unit) = (problem.design.columns(), self.mean_dispersion()?.sqrt());
        let factors = self
            .large_factors(rows)
            .into_iter()
            .unique_by(|(group, ..)| group.grouping.factor_names());
        let (mut widest, mut fewest) = (Mat::<f64>::identity(width, width), f64::INFINITY);
        for factor in factors.map(Some).chain([None]) {
            let (dependence, count) = match factor {
                Some((_, term, count)) => (
                    Dependence::Clusters(Clusters::of_codes(term.codes.clone(), term.places.len())),
                    count as f64,
                ),
                None => (Dependence::None, problem.count),
            };
            let scores = &self.unhidden_scores(terms, |term| {
                factor.is_none_or(|(_, own, _)| !term.is_nested_in(&own.codes))
            });
            let mut found =
                observed.into_iter().chain([&terms.information[..]]).map(|curvatures| {
                    ScoreEquations { problem, scores, curvatures, variances: &terms.variances }
                        .smoothed_covariance(&dependence, Some(penalty), round.dispersion)
                });
            let Some(found) = found.find_map(Result::transpose).transpose()? else { continue };
            // In these coordinates the model's is the identity. Noise alone raises the largest
            // directions of a sum over few levels, by about the columns for each level.
            let mut own = outer_square(
                (round.system.factor.lower().transpose() * found.root / unit).as_ref(),
            );
            (0..width).for_each(|j| own[(j, j)] -= width as f64 / count);
            widest = larger(own, widest.clone()).unwrap_or(widest);
            fewest = fewest.min(count - 1.0);
        }
        let Some(root) = clipped_root(widest).map(|own| upper_times(&modelled.root, &own)) else {
            return Ok(modelled);
        };
        let contrasts = problem.standardization.contrasts();
        let reported = contrasts.get(contrasts.nrows() - degrees.len().., ..);
        let [before, after] = [&modelled.root, &root].map(|root| reported * root);
        for (degrees, before, after) in izip!(&mut *degrees, before.row_iter(), after.row_iter()) {
            let share = 1.0 - (before.norm_l2() / after.norm_l2()).powi(2);
            *degrees = degrees.min(fewest / share.powi(2)).max(1.0);
        }
        Ok(Covariance {
            root,
            degrees_of_freedom: degrees.iter().copied().fold(modelled.degrees_of_freedom, f64::min),
        })
    }
}
