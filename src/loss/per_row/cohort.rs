//! Cox's partial likelihood at one cohort's scores, with its derivatives.
//!
//! Each event's term is the logarithm of a sum of hazards. Of d events at one time, the l-th counts
//! each of those d by 1 - l/d (Efron 1977), and weighs their mean weight, as in R's `coxph`. Hazards
//! are kept relative to the largest one at risk.

use itertools::{Itertools, izip};

use super::SampleDerivatives;

#[derive(Clone)]
pub struct Subject {
    place: usize,
    time: f64,
    has_event: bool,
    weight: f64,
    /// Times the weight, and relative to the largest hazard that is at risk at its time.
    hazard: f64,
}

impl Subject {
    /// From each one's time, whether that is an event's, and its weight.
    pub fn latest_first(outcomes: impl Iterator<Item = (f64, bool, f64)>) -> Vec<Self> {
        let subjects = outcomes.enumerate().map(|(place, (time, has_event, weight))| Self {
            place,
            time: time + 0.0,
            has_event,
            weight,
            hazard: 0.0,
        });
        subjects.sorted_by(|a, b| b.time.total_cmp(&a.time)).collect_vec()
    }

    fn events(&self) -> f64 {
        if self.has_event { self.weight } else { 0.0 }
    }
}

/// The subjects that share a time.
struct Moment {
    subjects: std::ops::Range<usize>,
    /// What turns a hazard relative to the later moment's largest into one relative to this one's.
    rescale: f64,
    /// Its events' terms.
    terms: std::ops::Range<usize>,
}

/// `weight` times the logarithm of `sum`, in which this moment's events count by `part`.
struct LogSum {
    weight: f64,
    part: f64,
    sum: f64,
}

/// Subjects and moments run from the latest time to the earliest.
pub struct Cohort {
    value: f64,
    subjects: Vec<Subject>,
    moments: Vec<Moment>,
    terms: Vec<LogSum>,
}

impl Cohort {
    /// `subjects` are as [`Subject::latest_first`] gives them.
    pub fn new(mut subjects: Vec<Subject>, scores: &[f64], breslow: bool) -> Self {
        let (mut moments, mut terms) = (Vec::new(), Vec::new());
        let (mut value, mut top, mut at_risk, mut first) = (0.0, f64::MIN, 0.0, 0);
        for tied in subjects.chunk_by_mut(|a, b| a.time == b.time) {
            let earlier_top = tied.iter().map(|own| scores[own.place]).fold(top, f64::max);
            let rescale = (top - earlier_top).exp();
            (top, at_risk) = (earlier_top, at_risk * rescale);
            let (mut failing, mut events, mut weight) = (0.0, 0, 0.0);
            for subject in &mut *tied {
                subject.hazard = subject.weight * (scores[subject.place] - top).exp();
                if subject.has_event {
                    value += subject.weight * (top - scores[subject.place]);
                    (failing, events) = (failing + subject.hazard, events + 1);
                    weight += subject.weight;
                } else {
                    at_risk += subject.hazard;
                }
            }
            for event in 0..events {
                let part = if breslow { 1.0 } else { 1.0 - event as f64 / events as f64 };
                let (weight, sum) = (weight / events as f64, at_risk + part * failing);
                terms.push(LogSum { weight, part, sum });
                value += weight * sum.ln();
            }
            moments.push(Moment {
                subjects: first..first + tied.len(),
                rescale,
                terms: terms.len() - events..terms.len(),
            });
            (at_risk, first) = (at_risk + failing, first + tied.len());
        }
        Self { value, subjects, moments, terms }
    }

    /// Gives `take` each subject with the sum over the terms of `factor` times its share of that
    /// term's sum, to the `power`.
    fn shares(
        &self,
        power: i32,
        factor: impl Fn(usize) -> f64,
        mut take: impl FnMut(&Subject, f64),
    ) {
        let mut earlier = 0.0;
        for moment in self.moments.iter().rev() {
            let (mut if_censored, mut if_failing) = (earlier, earlier);
            for (place, term) in izip!(moment.terms.clone(), &self.terms[moment.terms.clone()]) {
                if_censored += term.weight * factor(place) / term.sum.powi(power);
                if_failing += term.weight * factor(place) * (term.part / term.sum).powi(power);
            }
            for subject in &self.subjects[moment.subjects.clone()] {
                take(
                    subject,
                    subject.hazard.powi(power)
                        * if subject.has_event { if_failing } else { if_censored },
                );
            }
            earlier = if_censored * moment.rescale.powi(power);
        }
    }

    /// For each term, the mean of `vector` under its shares.
    fn means(&self, vector: &[f64]) -> Vec<f64> {
        let (mut means, mut at_risk) = (Vec::with_capacity(self.terms.len()), 0.0);
        for moment in &self.moments {
            let mut failing = 0.0;
            at_risk *= moment.rescale;
            for subject in &self.subjects[moment.subjects.clone()] {
                *(if subject.has_event { &mut failing } else { &mut at_risk }) +=
                    subject.hazard * vector[subject.place];
            }
            means.extend(
                self.terms[moment.terms.clone()]
                    .iter()
                    .map(|term| (at_risk + term.part * failing) / term.sum),
            );
            at_risk += failing;
        }
        means
    }

    /// Each subject's own part of the likelihood's slope along a `feature` (Lin and Wei 1989).
    pub fn score_residuals(&self, feature: &[f64], out: &mut [f64]) {
        self.product(feature, out);
        let means = self.means(feature);
        for moment in &self.moments {
            let terms = &means[moment.terms.clone()];
            let mean = terms.iter().sum::<f64>() / terms.len().max(1) as f64;
            for subject @ &Subject { place, .. } in &self.subjects[moment.subjects.clone()] {
                out[place] = subject.events() * (feature[place] - mean) - out[place];
            }
        }
    }
}

impl SampleDerivatives<f64> for Cohort {
    fn value(&self) -> f64 {
        self.value
    }

    fn gradient(&self, out: &mut [f64]) {
        self.shares(
            1,
            |_| 1.0,
            |subject, expected| out[subject.place] = expected - subject.events(),
        );
    }

    fn diagonal(&self, out: &mut [f64]) {
        self.shares(1, |_| 1.0, |subject, expected| out[subject.place] = expected);
        self.shares(
            2,
            |_| 1.0,
            |subject, squares| out[subject.place] = (out[subject.place] - squares).max(0.0),
        );
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        let means = self.means(vector);
        self.shares(
            1,
            |_| 1.0,
            |subject, expected| out[subject.place] = expected * vector[subject.place],
        );
        self.shares(1, |term| means[term], |subject, drift| out[subject.place] -= drift);
    }
}
