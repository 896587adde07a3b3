//! Credible intervals at new rows, from the draws that a model keeps.

use std::ops::Range;

use faer::{ColRef, Mat};
use itertools::{Itertools, izip};

use super::new_rows::NewRows;
use super::scores::ErrorRoot;
use super::{Interval, Model, Posterior, Prediction, Query, central_interval};
use crate::error::Result;
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::{Context, Cost, chunks};

/// The draws of so many rows stay in cache together.
const RUN: usize = 32;
/// Finding a draw's part in two intervals takes about this long.
const NANOSECONDS_A_DRAW: f64 = 20.0;

/// A model with a posterior, and the coverage that is asked of it.
pub(super) struct Credible<'a> {
    model: &'a Model,
    posterior: &'a Posterior,
    root: ErrorRoot<'a>,
    level: f64,
}

impl Model {
    /// `None` if it has no posterior, or the `query` wants no intervals.
    pub(super) fn credible(&self, query: &Query<'_>) -> Option<Credible<'_>> {
        let (posterior, level) = self.posterior.as_ref().zip(query.level)?;
        let root = ErrorRoot::of_draws(&posterior.coefficients, self.feature_count());
        Some(Credible { model: self, posterior, root, level })
    }
}

impl Credible<'_> {
    /// What the intervals of so many `rows` take, where a draw of a score is a sum of so many `terms`.
    pub fn cost(rows: f64, draws: f64, terms: f64) -> Cost {
        Cost {
            nanoseconds: rows * draws * (NANOSECONDS_A_DRAW + 0.2 * terms),
            bytes: 0.0,
            bytes_a_thread: 8.0 * draws * (2.0 * rows.min(RUN as f64) + 2.0 * terms + 4.0),
        }
    }

    pub fn draws(&self) -> usize {
        self.posterior.draws(self.model.feature_count())
    }

    pub fn has_errors(&self) -> bool {
        !self.posterior.errors.is_empty()
    }

    /// Adds the intervals to a `plain` prediction of `new_rows`.
    pub fn around(
        &self,
        plain: Prediction,
        new_rows: &NewRows<'_>,
        query: &Query<'_>,
        context: &Context,
    ) -> Result<Prediction> {
        let runs = context.map(chunks(plain.score.len(), RUN), |rows| {
            let (_, mut spreads) = self.spreads(new_rows, rows.clone())?;
            let ends = rows.enumerate().map(|(place, row)| {
                let draws = spreads.col_as_slice_mut(place);
                self.add_effects(draws, new_rows, row, |_| false);
                let ends = |draws: &mut [f64]| {
                    central_interval(draws, self.level)
                        .map(|end| self.model.link.response(plain.score[row] + end))
                };
                let mut noisy = draws.to_vec();
                add_scaled(&mut noisy, query.precision_root(row).recip(), &self.posterior.errors);
                let confidence = ends(draws);
                [confidence, if self.has_errors() { ends(&mut noisy) } else { confidence }]
            });
            Ok(ends.collect_vec())
        })?;
        let [confidence, prediction] = self.intervals(&runs)?;
        let prediction = self.has_errors().then_some(prediction);
        Ok(Prediction { confidence: Some(confidence), prediction, ..plain })
    }

    /// The intervals of each row's score, and of its response, less a baseline's. Each table comes with
    /// its number of rows.
    pub fn differences(
        &self,
        [(ours, count), (theirs, base_count)]: [(&NewRows<'_>, usize); 2],
        context: &Context,
    ) -> Result<[Interval; 2]> {
        let runs = context.map(chunks(count, RUN), |rows| {
            let base_rows = if base_count == 1 { 0..1 } else { rows.clone() };
            let (scores, mut spreads) = self.spreads(ours, rows.clone())?;
            let (bases, base_spreads) = self.spreads(theirs, base_rows.clone())?;
            let ends = rows.enumerate().map(|(place, row)| {
                let other = place.min(base_rows.len() - 1);
                let (own, base_row) = (spreads.col_as_slice_mut(place), base_rows.start + other);
                let mut base = base_spreads.col_as_slice(other).to_vec();
                self.add_effects(own, ours, row, |_| false);
                self.add_effects(&mut base, theirs, base_row, |term| {
                    theirs.effects.terms[term].1.codes[base_row]
                        != ours.effects.terms[term].1.codes[row]
                });
                for (own, base) in izip!(&mut *own, &mut base) {
                    let (a, b, link) =
                        (scores[place] + *own, bases[other] + *base, self.model.link);
                    let finite = |score: f64| link.response(score).min(f64::MAX);
                    (*own, *base) = (a - b, finite(a) - finite(b));
                }
                [own, &mut base].map(|draws| central_interval(draws, self.level))
            });
            Ok(ends.collect_vec())
        })?;
        self.intervals(&runs)
    }

    /// The deviation and the interval of the sum of the coefficients times `gaps`, whose mean is `estimate`.
    pub fn contrast(&self, estimate: f64, gaps: &[f64]) -> (f64, [f64; 2]) {
        let spread = self.root.whole().get(.., 1..) * ColRef::from_slice(gaps);
        let mut draws = spread.iter().map(|by| estimate + by).collect_vec();
        let ends =
            central_interval(&mut draws, self.level).map(|end| end.clamp(f64::MIN, f64::MAX));
        (spread.norm_l2() / (draws.len() as f64).sqrt(), ends)
    }

    /// Where a straight line has this `score`, and where a new observation of it may have come from.
    pub fn inverse(&self, score: f64, precision_root: f64) -> [[f64; 2]; 2] {
        let (intercepts, slopes) = self.posterior.coefficients.split_at(self.draws());
        [0.0, precision_root.recip()].map(|noise| {
            let errors = self.posterior.errors.iter().map(|error| noise * error);
            let xs = izip!(intercepts, slopes, errors.pad_using(slopes.len(), |_| 0.0)).map(
                |(a, b, error)| {
                    let x = (score - error - self.model.intercept - a)
                        / (self.model.coefficients[0] + b);
                    // A draw that is flat never has the score.
                    if x.is_nan() { f64::MAX } else { x.clamp(f64::MIN, f64::MAX) }
                },
            );
            central_interval(&mut xs.collect_vec(), self.level)
        })
    }

    /// The scores of `rows`, and a column for each with what the draws of the coefficients add to it.
    fn spreads(&self, new_rows: &NewRows<'_>, rows: Range<usize>) -> Result<(Vec<f64>, Mat<f64>)> {
        let mut scores = vec![0.0; rows.len()];
        let (run, _) = new_rows.score((self.model, None), &[], rows, &mut scores)?;
        Ok((scores, self.root.spreads(run.dense_rows(), run.coded.as_ref())))
    }

    /// Adds what the draws of its effects add to the score of `row`. A term's new level takes its draws
    /// backwards if it `is_second`, so that two new levels do not cancel.
    fn add_effects(
        &self,
        draws: &mut [f64],
        new_rows: &NewRows<'_>,
        row: usize,
        is_second: impl Fn(usize) -> bool,
    ) {
        let mut first = 0;
        for (term, (group, own)) in new_rows.effects.terms.iter().enumerate() {
            let (levels, slope) = (group.effects.len(), own.slope(row));
            let level = levels.min(own.codes[row] as usize);
            let effects = &self.posterior.effects[(first + level) * draws.len()..][..draws.len()];
            if level == levels && is_second(term) {
                izip!(&mut *draws, effects.iter().rev()).for_each(|(sum, by)| *sum += slope * by);
            } else {
                add_scaled(draws, slope, effects);
            }
            first += levels + 1;
        }
    }

    /// Two intervals, from the ends of both at each row of each run.
    fn intervals(&self, runs: &[Vec<[[f64; 2]; 2]>]) -> Result<[Interval; 2]> {
        let interval = |which: usize| {
            // A mean that is all but unknown can have a finite score and an end beyond float64.
            let ends = runs
                .iter()
                .flatten()
                .map(|both| both[which].map(|end| end.clamp(f64::MIN, f64::MAX)));
            let (lower, upper): (Vec<f64>, Vec<f64>) = ends.map(Into::<(f64, f64)>::into).unzip();
            self.model.require_finite(&lower).and(self.model.require_finite(&upper))?;
            Ok(Interval { lower, upper })
        };
        interval(0).and_then(|first| Ok([first, interval(1)?]))
    }
}
