//! The variances of the random and smooth terms, by restricted maximum likelihood.
//!
//! A loss that is not quadratic is replaced by its quadratic model at the fit (Breslow and Clayton
//! 1993). Steps are scaled by the average information (Gilmour, Thompson and Cullis 1995). Each
//! parameter is the logarithm of a term's variance over the dispersion.

use std::ops::Range;

use faer::Mat;
use itertools::{Itertools, izip};

use super::elimination::SelectedInverse;
use super::scale::Relaxation;
use super::{CrossProducts, LevelColumns, MixedSystem};
use crate::error::Result;
use crate::loss::Link;
use crate::numeric::linear_algebra::{Cholesky, dot};

/// A ridge stays between these multiples of the curvature that it is added to. At the greater, its
/// term is as good as gone, and what is left of it still has half its digits.
const LEAST_RIDGE: f64 = 1e-10;
const MOST_RIDGE: f64 = 1e8;
/// One step changes a variance by at most this factor.
const LONGEST_STEP: f64 = 30.0;
/// The same under a link, where the curvatures change with the variances.
const LONGEST_LINKED_STEP: f64 = 4.0;
/// Under a link, the deviation of a random term and that of a curve are at most these. Beyond them a
/// term only separates the rows, and its variance would grow without bound.
const WIDEST_LEVELS: f64 = 20.0;
const WIDEST_CURVE: f64 = 200.0;
/// A random term starts by shrinking a typical level by about this fraction.
const FIRST_SHRINKAGE: f64 = 0.25;
/// A curve starts with this fraction of its modes free. From a straight line, it could miss fast waves.
const FIRST_FREEDOM: f64 = 0.6;

/// Some unknowns that are drawn from a normal distribution about 0.
#[derive(Clone)]
pub struct VarianceTerm {
    pub places: Range<usize>,
    /// The ridge of each, as a multiple of the term's. A wild level has 0.
    pub weights: Vec<f64>,
    /// The dispersion of a mean of all rows, over the term's variance.
    pub ridge: f64,
    bounds: [f64; 2],
    relaxation: Relaxation,
}

impl VarianceTerm {
    pub fn new(places: Range<usize>, weights: Vec<f64>) -> Self {
        Self { places, weights, ridge: 0.0, bounds: [0.0; 2], relaxation: Relaxation::default() }
    }

    /// Readies it for a fit with these `products`. It keeps its ridge if it has one.
    pub(super) fn start(&mut self, products: &CrossProducts) {
        self.relaxation = Relaxation::default();
        if self.ridge > 0.0 {
            return;
        }
        let levels = products.diagonal.len();
        let curvatures = self.places.clone().map(|place| match place.checked_sub(levels) {
            Some(column) => products.gram[(column, column)],
            None => products.diagonal[place],
        });
        let mean = (curvatures.clone().sum::<f64>() / self.places.len() as f64)
            .max(f64::MIN_POSITIVE.sqrt());
        let most = curvatures.fold(mean, f64::max);
        (self.ridge, self.bounds) = match (self.places.start < levels, &self.weights[..]) {
            (false, weights @ [smoothest, .., roughest] | weights @ [smoothest @ roughest]) => {
                let middle = weights[(FIRST_FREEDOM * weights.len() as f64) as usize];
                (mean / middle, [LEAST_RIDGE * mean / roughest, MOST_RIDGE * most / smoothest])
            }
            _ => (FIRST_SHRINKAGE * mean, [LEAST_RIDGE * mean, MOST_RIDGE * most]),
        };
    }

    /// Bounds its deviation for a fit under a link, which has so many `levels` and this `variance` of a mean.
    pub(super) fn limit(&mut self, variance: f64, levels: usize) {
        let widest = if self.places.start < levels { WIDEST_LEVELS } else { WIDEST_CURVE };
        self.bounds[0] = (variance / (widest * widest)).clamp(self.bounds[0], self.bounds[1]);
    }

    /// Whether its variance is 0, for all that the fit can tell.
    pub fn has_vanished(&self) -> bool {
        self.ridge >= self.bounds[1]
    }

    /// Whether it leaves the rows next to no noise.
    pub fn is_unbounded(&self) -> bool {
        self.ridge <= self.bounds[0]
    }

    /// The part of `left`' Λ `right` that its ridges make.
    pub fn product(&self, left: &[f64], right: &[f64]) -> f64 {
        let terms = izip!(&self.weights, &left[self.places.clone()], &right[self.places.clone()]);
        terms.map(|(weight, left, right)| self.ridge * weight * left * right).sum()
    }
}

/// What the factored equations say of each term.
pub struct TermTraces {
    /// The inverse of the levels' own equations, if some are random.
    pub of_levels: Option<SelectedInverse>,
    /// The diagonal of the inverse of all the equations. Absorbed levels have 0.
    pub diagonal: Vec<f64>,
    /// How many coefficients each term is worth.
    pub degrees: Vec<f64>,
}

impl TermTraces {
    pub fn new(
        terms: &[VarianceTerm],
        columns: &LevelColumns,
        system: &MixedSystem,
    ) -> Result<Self> {
        let (levels, root) = (columns.count(), system.factor.inverse_root());
        let has_random = terms.iter().any(|term| term.places.start < levels);
        let of_levels = has_random.then(|| system.levels.selected_inverse(columns)).transpose()?;
        let mut diagonal = vec![0.0; levels];
        if let Some(inverse) = &of_levels {
            diagonal.clone_from(&inverse.diagonal);
            for column in (&system.means * &root).col_iter() {
                izip!(&mut diagonal, column.iter()).for_each(|(sum, part)| *sum += part * part);
            }
        }
        diagonal.extend(root.row_iter().map(|row| row.squared_norm_l2()));
        let degrees = terms.iter().map(|term| {
            let own = izip!(&term.weights, &diagonal[term.places.clone()])
                .filter(|(weight, _)| **weight > 0.0);
            own.map(|(weight, inverse)| 1.0 - term.ridge * weight * inverse)
                .sum::<f64>()
                .max(f64::MIN_POSITIVE)
        });
        Ok(Self { of_levels, degrees: degrees.collect(), diagonal })
    }
}

/// The restricted likelihood near the present variances.
pub struct Restricted {
    /// Each term's ridges times its squared effects, over the dispersion. At the optimum that is its
    /// degrees of freedom.
    pub demands: Vec<f64>,
    /// The variance that each term asks for, over the one that it has.
    pub ratios: Vec<f64>,
    /// How the unknowns move with each parameter.
    pub sensitivities: Vec<Vec<f64>>,
    /// Twice the information on the parameters.
    information: Mat<f64>,
}

impl Restricted {
    /// `variance` is the dispersion of a mean of all rows, which was estimated with so many `degrees` of
    /// freedom. `drifts` is the gradient of the logarithm of the determinant of the levels' equations.
    pub fn new(
        (terms, traces): (&[VarianceTerm], &TermTraces),
        (columns, system): (&LevelColumns, &MixedSystem),
        unknowns: &[f64],
        (variance, degrees): (f64, f64),
        drifts: Option<&[f64]>,
    ) -> Result<Self> {
        let solved = columns.context.map(terms, |term| {
            let mut pulls = vec![0.0; unknowns.len()];
            for (place, weight) in izip!(term.places.clone(), &term.weights) {
                pulls[place] = term.ridge * weight * unknowns[place];
            }
            let of_levels = system.solve_levels(columns, &pulls)?;
            let drift = drifts.map_or(0.0, |drifts| dot(&drifts[..of_levels.len()], &of_levels));
            Ok((system.complete(of_levels, system.factor.solve(system.reduce(&pulls))), drift))
        })?;
        let (sensitivities, drifts): (Vec<_>, Vec<f64>) = solved.into_iter().unzip();
        let demands =
            terms.iter().map(|term| term.product(unknowns, unknowns) / variance).collect_vec();
        // The drift goes on whichever side keeps both above 0.
        let ratios = izip!(&demands, &traces.degrees, drifts)
            .map(|(demand, degrees, drift)| (demand - drift.min(0.0)) / (degrees + drift.max(0.0)));
        let information = Mat::from_fn(terms.len(), terms.len(), |i, j| {
            let own = if i == j { demands[i] } else { 0.0 };
            own - terms[i].product(unknowns, &sensitivities[j]) / variance
                - demands[i] * demands[j] / degrees
        });
        Ok(Self { ratios: ratios.collect(), demands, sensitivities, information })
    }

    /// The factor of twice the information on the parameters at these `places`.
    pub fn factor(&self, places: &[usize]) -> Option<Cholesky> {
        Cholesky::damped(Mat::from_fn(places.len(), places.len(), |i, j| {
            self.information[(places[i], places[j])]
        }))
    }

    /// By what fraction of itself each variance should change. That is exact for a lone term whose
    /// levels are all alike.
    fn changes(&self, terms: &[VarianceTerm]) -> Vec<f64> {
        let within = |change: f64| change.clamp(LONGEST_STEP.recip() - 1.0, LONGEST_STEP - 1.0);
        let is_held = |term: usize| match self.ratios[term] < 1.0 {
            true => terms[term].has_vanished(),
            false => terms[term].is_unbounded(),
        };
        // Fellner's (1986) step stands wherever the information does not give one.
        let mut changes = (0..terms.len())
            .map(|term| if is_held(term) { 0.0 } else { within(self.ratios[term] - 1.0) })
            .collect_vec();
        let is_informed =
            |term: usize| self.information[(term, term)] > LEAST_RIDGE * self.demands[term];
        let mut free =
            (0..terms.len()).filter(|&term| !is_held(term) && is_informed(term)).collect_vec();
        while let Some(factor) = self.factor(&free).filter(|_| !free.is_empty()) {
            let found = factor.solve(
                free.iter().map(|&term| self.demands[term] * (self.ratios[term] - 1.0)).collect(),
            );
            // A step that is cut short, or that a bound stops, would mislead the terms that go with it.
            let overshoot = |place: usize| match found[place] {
                change if change < 0.0 && terms[free[place]].has_vanished() => f64::INFINITY,
                change => (change - within(change)).abs(),
            };
            let worst = (0..free.len())
                .max_by(|&a, &b| overshoot(a).total_cmp(&overshoot(b)))
                .unwrap_or_default();
            if overshoot(worst) == 0.0 {
                izip!(free, found).for_each(|(term, change)| changes[term] = change);
                break;
            }
            let (term, change) = (free[worst], found[worst]);
            if change * changes[term] > 0.0 {
                changes[term] = within(change);
            }
            free.remove(worst);
        }
        changes
    }

    /// How far the variances are from their optimum, in standard errors, and the step towards it.
    pub fn step(&self, terms: &[VarianceTerm], traces: &TermTraces) -> (f64, Vec<f64>) {
        let changes = self.changes(terms);
        let gains = izip!(&changes, &self.ratios, &traces.degrees)
            .map(|(change, ratio, degrees)| (change * (ratio - 1.0) * degrees).abs());
        ((gains.sum::<f64>() / 2.0).sqrt(), changes)
    }
}

/// Changes each variance by about its fraction of itself.
pub fn advance(terms: &mut [VarianceTerm], changes: &[f64], link: Link) {
    let longest = if link == Link::Identity { LONGEST_STEP } else { LONGEST_LINKED_STEP }.ln();
    for (term, change) in izip!(terms, changes) {
        let step = term.relaxation.of(change.ln_1p()).clamp(-longest, longest);
        term.ridge = (term.ridge * (-step).exp()).clamp(term.bounds[0], term.bounds[1]);
    }
}
