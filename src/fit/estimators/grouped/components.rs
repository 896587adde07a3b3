//! What is reported of the random and smooth terms, and how their variances bear on the errors.

use faer::linalg::solvers::Solve;
use faer::{Mat, MatRef, Side};
use itertools::{Itertools, izip};

use super::GroupedProblem;
use crate::error::{Error, Reason, Result, excerpt, listed, rounded};
use crate::fit::data::{GroupColumn, Rows, SmoothCurve};
use crate::fit::inference::{Covariance, TermTest, widened};
use crate::fit::model::Model;
use crate::fit::solve::mixed::VarianceTerm;
use crate::fit::warning::{Concern, Warning};
use crate::numeric::distributions::wald_tail;
use crate::numeric::linear_algebra::{dot, outer_square};

/// A term that is worth fewer coefficients than this has the variance 0.
const VANISHED: f64 = 1e-6;
/// A random term cannot be told from the other terms if they leave it less than this fraction of its worth.
const CONFOUNDED: f64 = 1e-7;
/// A curve that uses more than this fraction of its modes may need more.
const NEARLY_ALL: f64 = 0.9;
/// A curve is tested in one more mode only if it uses this much of it (Wood 2013).
const PART_OF_A_MODE: f64 = 0.05;

/// A source of variation, whose size was estimated.
#[derive(Clone, Debug, PartialEq)]
pub struct Component {
    /// Such as `(1 | site)`, `s(x)` or `residual`.
    pub term: String,
    /// The standard deviation of its effects. For a smooth term, that of its departure from a straight line.
    pub deviation: f64,
    /// How many coefficients its effects are worth. For the residual, how many rows are left over.
    pub degrees_of_freedom: f64,
    /// For a random term, how many levels it has.
    pub levels: Option<usize>,
}

impl Component {
    pub(in crate::fit) fn residual(deviation: f64, degrees_of_freedom: f64) -> Self {
        Self { term: "residual".to_owned(), deviation, degrees_of_freedom, levels: None }
    }
}

impl GroupedProblem {
    /// The random groups, each with its place among all groups. They are the first variance terms.
    pub(super) fn random_groups<'a>(
        rows: &Rows<'a>,
    ) -> impl Iterator<Item = (usize, &'a GroupColumn)> {
        rows.layout.groups.iter().enumerate().filter(|(_, group)| !group.is_absorbed())
    }

    fn curves<'a>(&self, rows: &Rows<'a>) -> impl Iterator<Item = (usize, &'a SmoothCurve)> {
        izip!(self.fit.terms.len() - rows.layout.curves.len().., &rows.layout.curves)
    }

    /// That of the variance term at `place`, in working units.
    pub(super) fn variance(&self, place: usize) -> Result<f64> {
        let (round, term, unknowns) =
            (self.fit.last_round()?, &self.fit.terms[place], &self.fit.unknowns);
        Ok(match round.traces.degrees[place] {
            degrees if degrees < VANISHED || term.has_vanished() => 0.0,
            // With no noise to measure it by, the effects speak for themselves.
            degrees
                if term.is_unbounded() || round.restricted.is_none() || self.fit.scale == 0.0 =>
            {
                term.product(unknowns, unknowns) / (term.ridge * degrees)
            }
            _ => round.dispersion / self.problem.count / term.ridge,
        })
    }

    /// The dispersion of a mean of all rows. It is at least what the variances and their ridges imply.
    pub(super) fn mean_dispersion(&self) -> Result<f64> {
        let own = self.fit.last_round()?.dispersion / self.problem.count;
        self.fit
            .terms
            .iter()
            .enumerate()
            .try_fold(own, |most, (place, term)| Ok(most.max(self.variance(place)? * term.ridge)))
    }

    /// Each term in the formula's order and then, with this `noise`, the residual. With them come the
    /// warnings of wild levels and of too few knots.
    pub(super) fn components(
        &self,
        rows: &Rows<'_>,
        noise: Option<f64>,
    ) -> Result<(Vec<Component>, Vec<Warning>)> {
        let (round, unit) = (self.fit.last_round()?, self.problem.standardization.target.unit);
        let (mut found, mut warnings) = (Vec::new(), Vec::new());
        for (place, (group_place, group)) in Self::random_groups(rows).enumerate() {
            let (term, degrees_of_freedom) = (&self.fit.terms[place], round.traces.degrees[place]);
            let alone: f64 = round.diagonal[term.places.clone()]
                .iter()
                .map(|sum| (1.0 - term.ridge / sum).max(0.0))
                .sum();
            if !term.has_vanished() && degrees_of_freedom <= CONFOUNDED * alone {
                let problem = format!(
                    "has nothing to estimate {} from, as the other terms already give its levels their own effects. Drop one or the other",
                    excerpt(&group.grouping.term)
                );
                return Err(Error::new(Reason::InvalidValue, "table", problem));
            }
            let deviation = self.variance(place)?.sqrt() * unit / self.slope_units[group_place];
            let (term_name, levels) = (group.grouping.term.clone(), Some(group.grouping.count()));
            found.push((
                group.random_at,
                Component { term: term_name, deviation, degrees_of_freedom, levels },
            ));
            warnings.extend(wild_levels(rows, group, term));
        }
        for ((place, curve), &can_grow) in self.curves(rows).zip(&self.can_grow) {
            let (deviation, degrees_of_freedom) =
                (self.variance(place)?.sqrt() * unit, 1.0 + round.traces.degrees[place]);
            found.push((
                Some(curve.position),
                Component { term: curve.name.clone(), deviation, degrees_of_freedom, levels: None },
            ));
            let knots = curve.columns.len() + 1;
            warnings.extend((can_grow && degrees_of_freedom > NEARLY_ALL * curve.columns.len() as f64).then(|| {
                Concern::FewKnots.warning(format!(
                    "{} uses {} of the {} degrees of freedom that its knots allow, so it may be too stiff to follow the rows. Try k = {} within s()",
                    excerpt(&curve.name),
                    rounded(degrees_of_freedom),
                    curve.columns.len(),
                    2 * knots
                ))
            }));
        }
        let left = self.problem.residual_degrees().max(0.0);
        let residual = noise
            .filter(|_| !found.is_empty())
            .map(|deviation| Component::residual(deviation, left));
        let in_order = found
            .into_iter()
            .sorted_by_key(|(position, _)| *position)
            .map(|(_, component)| component);
        Ok((in_order.chain(residual).collect(), warnings))
    }

    /// The places of the variance terms that are clear of their bounds.
    fn estimated_terms(&self) -> Result<Vec<usize>> {
        let degrees = &self.fit.last_round()?.traces.degrees;
        Ok(izip!(&self.fit.terms, degrees)
            .positions(|(term, &own)| {
                own >= VANISHED && !term.has_vanished() && !term.is_unbounded()
            })
            .collect())
    }

    /// The covariance that holds if the model does, and the degrees of freedom of each reported
    /// coefficient by Satterthwaite's (1946) method.
    pub(super) fn modelled_covariance(&self, rows: &Rows<'_>) -> Result<(Covariance, Vec<f64>)> {
        let (round, levels) = (self.fit.last_round()?, self.fit.columns.count());
        let root = round.system.factor.inverse_root() * self.mean_dispersion()?.sqrt();
        let (most, estimated) = (round.dispersion_degrees.max(1.0), self.estimated_terms()?);
        let factor = round.restricted.as_ref().and_then(|own| Some((own, own.factor(&estimated)?)));
        let contrasts = self.problem.standardization.contrasts();
        let reported = usize::from(rows.layout.absorbs())..contrasts.nrows();
        let degrees = self.problem.context().map(
            reported.filter(|_| rows.layout.has_random_terms()),
            |place| {
                let contrast = contrasts
                    .row(place)
                    .iter()
                    .map(|part| part / contrasts.row(place).norm_max())
                    .collect_vec();
                let solved = round
                    .system
                    .complete(vec![0.0; levels], round.system.factor.solve(contrast.clone()));
                let variance = dot(&contrast, &solved[levels..]);
                // The share of the coefficient's variance that each random term makes.
                let share = |term: &VarianceTerm| {
                    if term.places.start < levels {
                        term.product(&solved, &solved) / variance
                    } else {
                        0.0
                    }
                };
                let spread = factor.as_ref().map_or(0.0, |(restricted, factor)| {
                    let rates = estimated
                        .iter()
                        .map(|&term| share(&self.fit.terms[term]) - restricted.demands[term] / most)
                        .collect_vec();
                    dot(&rates, &factor.solve(rates.clone()))
                });
                // A term that leaves no noise has only its own levels to be estimated from.
                let unbounded = izip!(&self.fit.terms, &round.traces.degrees)
                    .filter(|(term, _)| term.is_unbounded() || round.restricted.is_none());
                let spread = spread
                    + unbounded.map(|(term, degrees)| share(term).powi(2) / degrees).sum::<f64>();
                Ok((spread + most.recip()).recip().max(1.0))
            },
        )?;
        let degrees_of_freedom =
            degrees.iter().copied().fold(self.problem.residual_degrees().max(1.0), f64::min);
        Ok((Covariance { root, degrees_of_freedom }, degrees))
    }

    /// Adds what the variances' own errors do to the coefficients (Kass and Steffey 1989).
    pub(super) fn widened_for_variances(&self, covariance: Covariance) -> Result<Covariance> {
        let (estimated, levels) = (self.estimated_terms()?, self.fit.columns.count());
        let Some(restricted) =
            self.fit.last_round()?.restricted.as_ref().filter(|_| !estimated.is_empty())
        else {
            return Ok(covariance);
        };
        let Some(factor) = restricted.factor(&estimated) else { return Ok(covariance) };
        let rates = Mat::from_fn(self.problem.design.columns(), estimated.len(), |i, j| {
            restricted.sensitivities[estimated[j]][levels + i]
        });
        let gains = rates * factor.inverse_root();
        let gains =
            (0..estimated.len()).map(|term| (gains.col_as_slice(term), std::f64::consts::SQRT_2));
        Ok(Covariance { root: widened(covariance.root, gains), ..covariance })
    }

    /// A test that each curve is flat: Wald's, in as many directions as the curve is free (Wood 2013).
    pub(super) fn curve_tests(&self, rows: &Rows<'_>, model: &Model) -> Result<Vec<TermTest>> {
        let Some(known) = &model.uncertainty else { return Ok(Vec::new()) };
        let (side, diagonal) = (known.center.len() + 1, &self.fit.last_round()?.traces.diagonal);
        let root = MatRef::from_row_major_slice(&known.root, side, side);
        let test = |(place, curve): (usize, &SmoothCurve)| {
            let (term, width) = (&self.fit.terms[place], curve.columns.len());
            let shrinkages = izip!(&term.weights, &diagonal[term.places.clone()])
                .map(|(weight, inverse)| term.ridge * weight * inverse);
            let freedom = 1.0 + shrinkages.map(|own| 1.0 - own * own).sum::<f64>();
            let rank = ((freedom - PART_OF_A_MODE).ceil() as usize).clamp(1, width);
            let both = Mat::from_fn(width, side + 1, |i, j| {
                if j < side {
                    root[(curve.columns[i] + 1, j)]
                } else {
                    model.coefficients[curve.columns[i]]
                }
            });
            let modes = curve.roughness.modes.partial_piv_lu().solve(&both / both.norm_max());
            let eigen = Some(outer_square(modes.get(.., ..side)))
                .filter(Mat::is_all_finite)
                .and_then(|all| all.self_adjoint_eigen(Side::Lower).ok());
            let statistic = eigen.map(|eigen| {
                (width - rank..width)
                    .map(|j| {
                        (eigen.U().col(j).transpose() * modes.col(side)).powi(2) / eigen.S()[j]
                    })
                    .sum::<f64>()
            });
            let statistic = statistic.filter(|own| own.is_finite() && *own >= 0.0);
            let own_degrees = curve
                .columns
                .iter()
                .filter_map(|&column| known.feature_degrees.get(column).copied());
            let degrees = own_degrees.reduce(f64::min).unwrap_or(known.degrees_of_freedom);
            TermTest {
                term: curve.name.clone(),
                degrees_of_freedom: rank,
                statistic,
                p_value: statistic.map(|own| wald_tail(own, rank as f64, degrees)),
            }
        };
        Ok(self.curves(rows).map(test).collect())
    }
}

fn wild_levels(rows: &Rows<'_>, group: &GroupColumn, term: &VarianceTerm) -> Option<Warning> {
    let wild = term.weights.iter().positions(|&weight| weight == 0.0).collect_vec();
    (!wild.is_empty()).then(|| {
        let message = format!(
            "in {}, these levels are too far from the others to have been drawn with them: {}. Each has an effect of its own, and no say in the term's deviation or in the coefficients that compare levels",
            excerpt(&group.grouping.term),
            listed(wild.into_iter().map(|level| group.grouping.label(level)))
        );
        let rows = rows.kept.iter().positions(|&row| term.weights[group.codes[row] as usize] == 0.0).collect();
        Warning { rows, ..Concern::WildLevels.warning(message) }
    })
}
