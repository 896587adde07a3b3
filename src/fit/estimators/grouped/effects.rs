//! The levels' effects in the caller's units, with what a prediction's interval needs of them.

use faer::Mat;
use faer::linalg::solvers::DenseSolveCore;
use itertools::{Itertools, izip};

use super::set_aside::FAR;
use super::{GroupedProblem, ScoreTerms};
use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::model::{GroupCovariance, GroupEffects, Model};
use crate::numeric::linear_algebra::{add_scaled, dot};

impl GroupedProblem {
    /// Gives `model` its groups. If it has a covariance, that is `known` from these terms, and from
    /// these regressions of the working columns on the levels.
    pub(super) fn add_effects(
        &self,
        rows: &Rows<'_>,
        model: &mut Model,
        known: Option<(&ScoreTerms, &Mat<f64>)>,
    ) -> Result<()> {
        let Self { problem, fit, slope_units, .. } = self;
        let mut all = fit.unknowns[..fit.columns.count()].to_vec();
        fit.coefficients()
            .iter()
            .enumerate()
            .for_each(|(j, own)| add_scaled(&mut all, -own, self.means.col_as_slice(j)));
        let units =
            slope_units.iter().map(|own| problem.standardization.target.unit / own).collect_vec();
        for (group, term, unit) in izip!(&rows.layout.groups, &fit.columns.terms, &units) {
            let mut effects =
                all[term.places.clone()].iter().map(|effect| effect * unit).collect_vec();
            if group.is_absorbed() {
                let shares = term.sums(&problem.weights, |_, weight| weight);
                let mean = dot(&shares, &effects);
                izip!(&mut effects, shares)
                    .filter(|(_, share)| *share > 0.0)
                    .for_each(|(effect, _)| *effect -= mean);
                model.intercept += mean;
            }
            let [errors, centers] = [(); 2].map(|()| Vec::new());
            let grouping = group.grouping.clone();
            model.groups.push(GroupEffects {
                grouping,
                deviation: None,
                effects,
                errors,
                covariances: Vec::new(),
                centers,
                sets: Vec::new(),
            });
        }
        for (place, (group, _)) in Self::random_groups(rows).enumerate() {
            model.groups[group].deviation = Some(self.variance(place)?.sqrt() * units[group]);
        }
        let Some((terms, means)) = known else { return Ok(()) };
        self.add_errors(rows, model, terms, &units)?;
        self.add_centers(rows, model, means);
        Ok(())
    }

    fn add_errors(
        &self,
        rows: &Rows<'_>,
        model: &mut Model,
        terms: &ScoreTerms,
        units: &[f64],
    ) -> Result<()> {
        let (problem, columns) = (&self.problem, &self.fit.columns);
        let (inverse, dispersion) =
            (self.fit.last_round()?.traces.of_levels.as_ref(), self.mean_dispersion()?);
        // A level whose rows all fell out, or were all rejected, is known no better than one row.
        let noise =
            model.uncertainty.as_ref().map(|known| known.error_scale).filter(|&own| own > 0.0);
        let (variances, information) = (
            problem.by_row(&terms.variances, &problem.variance_weights(), |own, weight| {
                own * weight / problem.count
            }),
            problem.by_row(&terms.information, &problem.weights, |own, weight| own * weight),
        );
        for (codes, term, group, unit) in
            izip!(&rows.layout.groups, &columns.terms, &mut model.groups, units)
        {
            group.errors = match inverse.filter(|_| !codes.is_absorbed()) {
                Some(inverse) => inverse.diagonal[term.places.clone()]
                    .iter()
                    .map(|own| (dispersion * own.max(0.0)).sqrt() * unit)
                    .collect(),
                None => {
                    let [spreads, slopes] = [&variances, &information]
                        .map(|all| term.sums(all, |value, own| own * value * value));
                    let error =
                        |(spread, slope): (f64, f64)| match (spread.sqrt() / slope * unit, noise) {
                            (error, Some(noise)) => {
                                if error.is_finite() {
                                    error
                                } else {
                                    noise
                                }
                            }
                            (error, None) => error.min(FAR),
                        };
                    izip!(spreads, slopes).map(error).collect()
                }
            };
        }
        let Some(inverse) = inverse else { return Ok(()) };
        for pair in columns
            .pairs
            .iter()
            .filter(|pair| pair.terms.iter().all(|&term| !rows.layout.groups[term].is_absorbed()))
        {
            let [inner, outer] = pair.terms;
            let covariances = pair.slots.iter().map(|&slot| {
                dispersion * inverse.links[slot as usize] * units[inner] * units[outer]
            });
            let term = &columns.terms[inner];
            let values = if term.is_nested_in(&columns.terms[outer].codes) {
                let mut values = vec![0.0; term.places.len()];
                izip!(&term.codes, covariances)
                    .for_each(|(&code, covariance)| values[code as usize] = covariance);
                values
            } else {
                vec![
                    izip!(covariances, &problem.weights)
                        .map(|(covariance, weight)| covariance * weight)
                        .sum(),
                ]
            };
            model.groups[inner].covariances.push(GroupCovariance { term: outer, values });
        }
        Ok(())
    }

    fn add_centers(&self, rows: &Rows<'_>, model: &mut Model, means: &Mat<f64>) {
        let (standardization, side) = (&self.problem.standardization, model.coefficients.len() + 1);
        let Some(map) = &standardization.whitening else { return };
        // The working columns stand for the last of the intercept and the features.
        let (width, lacking) = (map.ncols(), side - map.ncols());
        let units =
            standardization.axes().map(|axis| axis.unit).skip(map.nrows() - width).collect_vec();
        let inverse = map.get(map.nrows() - width.., ..).partial_piv_lu().inverse();
        for (codes, term, group, slope_unit) in izip!(
            &rows.layout.groups,
            &self.fit.columns.terms,
            &mut model.groups,
            &self.slope_units
        ) {
            if GroupEffects::keeps_centers(&codes.grouping, side - 1) {
                let own = (self.means.get(term.places.clone(), ..)
                    + means.get(term.places.clone(), ..))
                    * &inverse;
                let entry = |(level, place): (usize, usize)| {
                    place
                        .checked_sub(lacking)
                        .map_or(0.0, |j| own[(level, j)] * units[j] / slope_unit)
                };
                group.centers =
                    (0..term.places.len()).cartesian_product(0..side).map(entry).collect();
            }
        }
    }
}
