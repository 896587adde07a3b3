//! What one round of a grouped fit finds of the dispersion and the variances.

use itertools::{Itertools, izip};

use super::leverage::{LEAST_LEFT, Leftovers, observations};
use super::{
    DispersionRule, LevelTerm, LevelWeights, MixedFit, MixedSystem, Restricted, RowDerivatives,
    RowLoss, TermTraces,
};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::loss::Link;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::dot;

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
    /// That of each row's residual over that of its noise, if the scale needs it.
    pub(super) residual_variances: Option<Buffer<f64>>,
}

impl MixedFit {
    /// What the `rows` show, once the `system` of these `curvatures` has been solved.
    pub(super) fn survey(
        &mut self,
        problem: &Problem,
        (loss, rows): (&RowLoss<'_>, &RowDerivatives),
        (system, diagonal, curvatures): (MixedSystem, Vec<f64>, &[f64]),
        is_standardized: bool,
    ) -> Result<MixedRound> {
        let (traces, terms) =
            (TermTraces::new(&self.terms, &self.columns, &system)?, &self.columns.terms);
        let (count, free) = (problem.count * loss.shares.iter().sum::<f64>(), self.free_count());
        let degrees = free + traces.degrees.iter().sum::<f64>();
        let (weights, mean_left) = (
            LevelWeights { problem, curvatures, diagonal: &diagonal },
            (1.0 - degrees / count).max(LEAST_LEFT),
        );
        let is_uneven = is_standardized || !self.terms.is_empty() && !loss.is_quadratic();
        let leftovers = (is_uneven && !terms.is_empty())
            .then(|| Leftovers::new(weights, terms, &loss.shares, mean_left));
        let residual_variances = is_standardized.then(|| match &leftovers {
            Some(own) => own.residual_variances(weights, terms, rows),
            None => vec![mean_left; curvatures.len()].into(),
        });

        let is_laplace = traces.of_levels.is_some() && loss.loss.link() != Link::Identity;
        let mut observed = loss.observed_dispersion(rows, |row| {
            leftovers.as_ref().map_or(mean_left, |own| own.left[row])
        });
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
        let drifts = is_laplace.then(|| self.drifts(weights, loss)).transpose()?;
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
            residual_variances,
        })
    }

    /// The gradient of the logarithm of the determinant of the random levels' equations. A likelihood's
    /// curvature changes with the effects, which Laplace's approximation allows for. Without that,
    /// the variances of rare events come out far too small.
    fn drifts(&self, weights: LevelWeights<'_>, loss: &RowLoss<'_>) -> Result<Vec<f64>> {
        let is_random = |term: &&LevelTerm| self.terms.iter().any(|own| own.places == term.places);
        let (problem, left) =
            (weights.problem, weights.left(self.columns.terms.iter().filter(is_random)));
        let by_row = izip!(&left, loss.curvature_rates(&self.scores), &problem.weights)
            .map(|(left, rate, &weight)| (1.0 - left) * observations(problem, weight) * rate);
        self.transposed_times(&problem.design, &by_row.collect_vec())
    }
}
