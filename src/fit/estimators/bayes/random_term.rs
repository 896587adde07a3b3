//! A random term, whose effects are sampled in standard units about their conditional mean.
//!
//! Sampled as they are, effects form a funnel with their deviation where the levels have few rows.
//! Divided by it, they do so where the levels have many. So each effect is m + s z, where m and s are
//! its mean and deviation given all that comes before it, in a normal approximation of the likelihood
//! (partial non-centring: Papaspiliopoulos, Roberts and Sköld 2007). A poor approximation slows the
//! sampler, but leaves the posterior exact.

use std::ops::Range;

use faer::ColRef;
use itertools::{Itertools, izip};

use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::design::too_wild;
use crate::fit::solve::mixed::is_nested;

/// What a term holds for each row, with what recentring it takes.
pub const WORDS_A_ROW: usize = 8;
/// Under a link, the quadratic approximation is not trusted farther than this from a level's score.
const LONGEST_STEP: f64 = 2.0;

pub struct RandomTerm {
    /// Where a point has the logarithm of its deviation, and its standardised effects.
    pub deviation: usize,
    pub effects: Range<usize>,
    codes: Vec<u32>,
    /// What each row's effect is multiplied by, over `unit`: 1, or a random slope's value.
    values: Vec<f64>,
    unit: f64,
    has_slope: bool,
    /// The places among all terms of the later ones that are nested in it.
    nested: Vec<usize>,
    /// A level's rows alone would give it the effect `centers` less the sum of their scores times their `pulls`.
    centers: Vec<f64>,
    pulls: Vec<f64>,
    /// The precision of that estimate, at a sigma of 1.
    precisions: Vec<f64>,
}

/// A term's effects at one point.
pub struct TermEffects {
    deviation: f64,
    levels: Vec<LevelEffect>,
}

#[derive(Clone, Copy)]
struct LevelEffect {
    value: f64,
    /// The estimate from its own rows.
    own: f64,
    /// The share of its prior variance that those rows leave.
    shrinkage: f64,
}

impl TermEffects {
    pub fn degrees(&self) -> f64 {
        self.levels.iter().map(|level| 1.0 - level.shrinkage).sum()
    }
}

impl RandomTerm {
    /// The formula's terms, from the coarsest to the finest. Their coordinates start at `first`.
    pub fn all(rows: &Rows<'_>, shares: &[f64], first: usize) -> Result<Vec<Self>> {
        let (mut terms, mut end) = (Vec::new(), first + rows.layout.groups.len());
        for (deviation, group) in (first..).zip(&rows.layout.groups) {
            let levels = group.grouping.count();
            let value = |&row: &usize| group.slopes.as_ref().map_or(1.0, |all| all[row]);
            let values = rows.kept.iter().map(value).collect_vec();
            let weighted =
                izip!(&values, shares).map(|(value, share)| value * share.sqrt()).collect_vec();
            let unit = Some(ColRef::from_slice(&weighted).norm_l2())
                .filter(|unit| unit.is_finite())
                .ok_or_else(too_wild)?;
            let unit = if group.slopes.is_some() && unit > 0.0 { unit } else { 1.0 };
            terms.push(Self {
                deviation,
                effects: end..end + levels,
                codes: rows.kept.iter().map(|&row| group.codes[row]).collect(),
                values: values.iter().map(|value| value / unit).collect(),
                unit,
                has_slope: group.slopes.is_some(),
                nested: Vec::new(),
                centers: vec![0.0; levels],
                pulls: vec![0.0; values.len()],
                precisions: vec![0.0; levels],
            });
            end += levels;
        }
        terms.sort_by_key(|term| term.effects.len());
        for (outer, inner) in (0..terms.len()).tuple_combinations() {
            if terms[inner].is_nested_in(&terms[outer]) {
                terms[outer].nested.push(inner);
            }
        }
        Ok(terms)
    }

    fn is_nested_in(&self, outer: &Self) -> bool {
        !self.has_slope
            && !outer.has_slope
            && is_nested(&self.codes, self.effects.len(), &outer.codes)
    }

    /// Each row's level.
    fn levels(&self) -> impl Iterator<Item = usize> {
        self.codes.iter().map(|&code| code as usize)
    }

    /// The share of each effect's prior variance that its rows leave. `sigma` is the place of ln(sigma).
    fn shrinkages(&self, point: &[f64], sigma: Option<usize>) -> impl Iterator<Item = f64> {
        let ratio = (2.0 * (point[self.deviation] - sigma.map_or(0.0, |place| point[place]))).exp();
        self.precisions.iter().map(move |precision| (1.0 + precision * ratio).recip())
    }

    /// Adds its effects at `point` to the `scores`, which hold the coefficients' part and the earlier terms'.
    pub fn add_effects(
        &self,
        point: &[f64],
        sigma: Option<usize>,
        scores: &mut [f64],
    ) -> TermEffects {
        let (mut estimates, deviation) = (self.centers.clone(), point[self.deviation].exp());
        izip!(self.levels(), &self.pulls, &*scores)
            .for_each(|(level, pull, score)| estimates[level] -= pull * score);
        let levels = izip!(estimates, self.shrinkages(point, sigma), &point[self.effects.clone()])
            .map(|(own, shrinkage, standard)| {
                let value = (1.0 - shrinkage) * own + deviation * shrinkage.sqrt() * standard;
                LevelEffect { value, own, shrinkage }
            });
        let levels = levels.collect_vec();
        izip!(self.levels(), &self.values, scores)
            .for_each(|(level, value, score)| *score += value * levels[level].value);
        TermEffects { deviation, levels }
    }

    /// The reverse of [`RandomTerm::add_effects`]. It takes the `slopes` by the scores to those by the scores
    /// before it, adds to the `gradient`, and returns minus the log of the effects' prior and Jacobian.
    pub fn pull_back(
        &self,
        TermEffects { deviation, levels }: &TermEffects,
        point: &[f64],
        sigma: Option<usize>,
        slopes: &mut [f64],
        gradient: &mut [f64],
    ) -> f64 {
        let mut by_effect =
            levels.iter().map(|level| level.value / deviation.powi(2)).collect_vec();
        izip!(self.levels(), &self.values, &*slopes)
            .for_each(|(level, value, slope)| by_effect[level] += value * slope);
        // `by_ratio` is the slope by ln(deviation / sigma), which moves the shrinkage.
        let (mut value, mut by_ratio, mut by_deviation) = (0.0, 0.0, 0.0);
        for (level, slope, place) in izip!(levels, &mut by_effect, self.effects.clone()) {
            let (trust, spread) = (1.0 - level.shrinkage, deviation * level.shrinkage.sqrt());
            let (square, noise) = ((level.value / deviation).powi(2), spread * point[place]);
            value += 0.5 * (square - level.shrinkage.ln());
            by_ratio += trust * (1.0 + *slope * (2.0 * level.shrinkage * level.own - noise));
            by_deviation += *slope * noise - square;
            gradient[place] = *slope * spread;
            *slope *= trust;
        }
        gradient[self.deviation] += by_deviation + by_ratio;
        sigma.iter().for_each(|&place| gradient[place] -= by_ratio);
        izip!(self.levels(), &self.pulls, slopes)
            .for_each(|(level, pull, slope)| *slope -= pull * by_effect[level]);
        value
    }

    /// Takes each term's approximation from the rows' scores, slopes and expected curvatures at `point`.
    pub fn recenter(
        terms: &mut [Self],
        effects: &[TermEffects],
        [scores, slopes, information]: [&[f64]; 3],
        point: &[f64],
        sigma: Option<usize>,
    ) {
        let variance = sigma.map_or(1.0, |place| (2.0 * point[place]).exp());
        let longest = if sigma.is_some() { f64::INFINITY } else { LONGEST_STEP };
        for place in (0..terms.len()).rev() {
            // A nested term takes up a part of any change in this one, and so leaves its rows less say.
            // Any other later term is held where it is.
            let (mut scores, mut says) = (scores.to_vec(), vec![1.0; scores.len()]);
            for (later, (other, effects)) in izip!(&*terms, effects).enumerate().skip(place + 1) {
                if terms[place].nested.contains(&later) {
                    let shrinkages = other.shrinkages(point, sigma).collect_vec();
                    izip!(&mut says, other.levels())
                        .for_each(|(say, level)| *say *= shrinkages[level]);
                } else {
                    izip!(&mut scores, other.levels(), &other.values).for_each(
                        |(score, level, value)| *score -= value * effects.levels[level].value,
                    );
                }
            }
            let term = &mut terms[place];
            let mut sums = vec![[0.0; 3]; term.effects.len()];
            for (row, level) in term.codes.iter().enumerate() {
                let (value, say) = (term.values[row], says[row] * term.values[row]);
                term.pulls[row] = say * information[row];
                let parts =
                    [term.pulls[row] * value, term.pulls[row] * scores[row], say * slopes[row]];
                izip!(&mut sums[*level as usize], parts).for_each(|(sum, part)| *sum += part);
            }
            let inverse =
                |precision: f64| if precision.is_normal() { precision.recip() } else { 0.0 };
            izip!(&mut term.pulls, &term.codes)
                .for_each(|(pull, &level)| *pull *= inverse(sums[level as usize][0]));
            for (center, out, [precision, score, slope]) in
                izip!(&mut term.centers, &mut term.precisions, sums)
            {
                *center = score * inverse(precision)
                    - (slope * inverse(precision)).clamp(-longest, longest);
                *out = precision * variance;
            }
        }
    }

    /// Writes its deviation and its `effects` at their places in a `draw`, for a score of this `unit`.
    pub fn write_draw(&self, effects: &TermEffects, unit: f64, draw: &mut [f64]) {
        draw[self.deviation] = effects.deviation * unit / self.unit;
        izip!(&mut draw[self.effects.clone()], &effects.levels)
            .for_each(|(out, level)| *out = level.value * unit / self.unit);
    }
}
