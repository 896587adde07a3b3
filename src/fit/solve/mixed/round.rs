//! What one round of a grouped fit finds of the dispersion and the variances.

use super::leverage::{LEAST_LEFT, Leftovers};
use super::{
    DispersionRule, LevelWeights, MixedFit, MixedSystem, Restricted, RowDerivatives, ScoreLoss,
    TermTraces,
};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::loss::Link;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::dot;

/// The equations that a round steps by.
pub(super) struct RoundEquations {
    pub system: MixedSystem,
    /// Each unknown's.
    pub ridges: Vec<f64>,
    /// The diagonal of the levels' equations, their ridges included.
    pub diagonal: Vec<f64>,
    /// Each row's, times its weight.
    pub curvatures: Buffer<f64>,
    /// See [`MixedFit::drifts`].
    pub drifts: Option<Vec<f64>>,
}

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
    /// What the `rows` show, once the `equations` have been solved.
    pub(super) fn survey(
        &mut self,
        problem: &Problem,
        (loss, rows): (&ScoreLoss<'_>, &RowDerivatives),
        equations: RoundEquations,
        is_standardized: bool,
    ) -> Result<MixedRound> {
        let RoundEquations { system, diagonal, curvatures, drifts, .. } = equations;
        let (traces, terms) =
            (TermTraces::new(&self.terms, &self.columns, &system)?, &self.columns.terms);
        let (count, free) = (problem.count * loss.shares.iter().sum::<f64>(), self.free_count());
        let degrees = free + traces.degrees.iter().sum::<f64>();
        let (weights, mean_left) = (
            LevelWeights { problem, curvatures: &curvatures, diagonal: &diagonal },
            (1.0 - degrees / count).max(LEAST_LEFT),
        );
        let is_uneven = is_standardized || !self.terms.is_empty() && !loss.is_quadratic();
        let leftovers = (is_uneven && !terms.is_empty())
            .then(|| Leftovers::new(weights, terms, &loss.shares, mean_left));
        let residual_variances = is_standardized.then(|| match &leftovers {
            Some(own) => own.residual_variances(weights, terms, rows),
            None => vec![mean_left; curvatures.len()].into(),
        });

        let mut observed = loss.observed_dispersion(rows, |row| {
            leftovers.as_ref().map_or(mean_left, |own| own.left[row])
        });
        let mut dispersion_degrees = count - degrees;
        let is_profiled = loss.dispersion == DispersionRule::Estimated
            && drifts.is_none()
            && !self.terms.is_empty();
        if is_profiled {
            let penalty: f64 =
                self.terms.iter().map(|term| term.product(&self.unknowns, &self.unknowns)).sum();
            dispersion_degrees = (count - free).max(1.0);
            observed =
                (observed * count * mean_left + penalty * problem.count) / dispersion_degrees;
        }
        let dispersion = loss.dispersion.apply(observed);
        let variance = dispersion / problem.count;
        if loss.loss.link() != Link::Identity {
            self.terms.iter_mut().for_each(|term| term.limit(variance, self.columns.count()));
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
}
