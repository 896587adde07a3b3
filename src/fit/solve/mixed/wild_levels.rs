//! Levels of a random term that are too far out to have been drawn with the others.
//!
//! Such a level loses its ridge. Its own rows then fix its effect, and it has no say in the term's
//! variance or in the coefficients that compare levels. Suspects are freed first, so that they cannot
//! hide each other, and each is taken back unless the fit to the others rejects it.

use itertools::{Itertools, izip};

use super::{MixedFit, MixedScale, ScoreLoss, VarianceTerm};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::robust::NORMAL_MAD;
use crate::fit::solve::Iterations;
use crate::numeric::distributions::{FalseAlarms, normal_beyond, t_beyond};
use crate::numeric::median;

/// A term with no wild level is said to have one 2% of the time.
const FALSE_ALARMS: FalseAlarms = FalseAlarms { each_side: 0.01 };
/// With fewer degrees of freedom left, the other levels cannot say what is far.
const LEAST_DEGREES: f64 = 2.5;
/// More of the levels than this are not wild, but a second population.
const MOST_WILD: f64 = 0.25;
/// A level whose effect is worth less than this fraction of a typical one's is determined by the
/// coefficients, and has no distance of its own.
const DETERMINED: f64 = 1e-6;
/// The most times that levels are taken back.
const MOST_REFITS: usize = 4;

impl MixedFit {
    /// As [`MixedFit::fit`], and frees the wild levels.
    pub fn fit_resisting_levels(
        &mut self,
        problem: &Problem,
        loss: &ScoreLoss<'_>,
        scale: MixedScale,
        iterations: &mut Iterations,
    ) -> Result<()> {
        let levels = self.columns.count();
        self.terms
            .iter_mut()
            .filter(|term| term.places.start < levels)
            .for_each(|term| term.weights.fill(1.0));
        self.fit(problem, loss, scale, iterations)?;
        for refits in 0..=MOST_REFITS {
            let round = self.last_round()?;
            let Some(inverse) = round.traces.of_levels.as_ref().filter(|_| {
                round.restricted.is_some() && self.scale > 0.0 && iterations.has_more()
            }) else {
                break;
            };
            let mut changed = Vec::new();
            for (place, term) in
                self.terms.iter().enumerate().filter(|(_, term)| term.places.start < levels)
            {
                let distances = Distances::new(
                    term,
                    &self.unknowns,
                    [&round.traces.diagonal, &inverse.diagonal],
                    round.dispersion / problem.count,
                );
                let levels =
                    if refits == 0 { distances.suspects() } else { distances.cleared(term) };
                changed.extend(levels.into_iter().map(|level| (place, level)));
            }
            if changed.is_empty() {
                break;
            }
            changed
                .into_iter()
                .for_each(|(term, level)| self.terms[term].weights[level] = f64::from(refits > 0));
            self.fit(problem, loss, scale, iterations)?;
        }
        Ok(())
    }
}

struct Distances {
    /// Each level's effect over the standard deviation that it would have if it were not wild.
    scores: Vec<f64>,
    /// Those of the term's variance.
    degrees: f64,
}

impl Distances {
    /// From the diagonals of the inverses of all the equations, and of the levels' own.
    fn new(term: &VarianceTerm, unknowns: &[f64], inverses: [&[f64]; 2], variance: f64) -> Self {
        let [whole, own] = inverses.map(|diagonal| &diagonal[term.places.clone()]);
        let worths = |inverse: &[f64]| {
            let kept = izip!(inverse, &term.weights).filter(|(_, weight)| **weight > 0.0);
            kept.map(|(inverse, _)| 1.0 - term.ridge * inverse).collect_vec()
        };
        let [left, all] = [whole, own].map(worths);
        let (total, squares) =
            (all.iter().sum::<f64>(), all.iter().map(|worth| worth * worth).sum::<f64>());
        let score = |(effect, inverse, weight): (&f64, &f64, &f64)| {
            let share =
                if *weight > 0.0 { 1.0 - term.ridge * inverse } else { 1.0 + term.ridge * inverse };
            let is_determined = share <= DETERMINED * total / all.len() as f64;
            if is_determined { 0.0 } else { effect / (variance * share / term.ridge).sqrt() }
        };
        let scores =
            izip!(&unknowns[term.places.clone()], whole, &term.weights).map(score).collect();
        Self { scores, degrees: total * left.iter().sum::<f64>() / squares }
    }

    fn tail(&self) -> f64 {
        FALSE_ALARMS.tail(self.scores.len() as f64)
    }

    /// The levels that are far by the scores' median and MAD, or by the variance of all the others.
    fn suspects(&self) -> Vec<usize> {
        let center = median(&mut self.scores.clone());
        let sizes = self.scores.iter().map(|score| (score - center).abs()).collect_vec();
        // Where most levels tie, as rare events make them, the MAD says nothing. The scores' own scale is 1.
        let reach = (normal_beyond(self.tail()) * median(&mut sizes.clone()) / NORMAL_MAD).max(1.0);
        let (others, t) = (self.degrees - 1.0, t_beyond(self.tail(), self.degrees - 1.0));
        let is_far = |&level: &usize| {
            let square = self.scores[level].powi(2);
            sizes[level] > reach || square * others > t * t * (self.degrees - square)
        };
        let most =
            (MOST_WILD * sizes.len() as f64).min(self.degrees - LEAST_DEGREES).max(0.0) as usize;
        (0..sizes.len())
            .filter(is_far)
            .sorted_by(|&a, &b| sizes[b].total_cmp(&sizes[a]))
            .take(most)
            .collect()
    }

    /// The freed levels of `term` that the fit to the others does not reject.
    fn cleared(&self, term: &VarianceTerm) -> Vec<usize> {
        let reach = t_beyond(self.tail(), self.degrees);
        izip!(&self.scores, &term.weights)
            .positions(|(score, &weight)| weight == 0.0 && score.abs() <= reach)
            .collect()
    }
}
