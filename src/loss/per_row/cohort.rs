//! Cox's partial likelihood at one cohort's scores, with its derivatives.
//!
//! Each event's term is the logarithm of a sum of hazards. Of d events at one time, the l-th counts
//! each of those d by 1 - l/d (Efron 1977), and weighs their mean weight, as in R's `coxph`. Hazards
//! are kept relative to the largest one at risk.
//!
//! Numbers are put in the order of the times, and back, by loops that do nothing else. A large cohort's
//! cache misses then overlap.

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
    /// How many events each subject is expected to have had.
    expected: Vec<f64>,
}

impl Cohort {
    /// `subjects` are as [`Subject::latest_first`] gives them.
    pub fn new(mut subjects: Vec<Subject>, scores: &[f64], breslow: bool) -> Self {
        let mut moments = Vec::with_capacity(subjects.len());
        let mut terms = Vec::with_capacity(subjects.len());
        // Each hazard is a score until its moment is reached.
        subjects.iter_mut().for_each(|subject| subject.hazard = scores[subject.place]);
        let (mut value, mut top, mut at_risk, mut first) = (0.0, f64::MIN, 0.0, 0);
        for tied in subjects.chunk_by_mut(|a, b| a.time == b.time) {
            let earlier_top = tied.iter().map(|subject| subject.hazard).fold(top, f64::max);
            let rescale = (top - earlier_top).exp();
            (top, at_risk) = (earlier_top, at_risk * rescale);
            let (mut failing, mut events, mut weight) = (0.0, 0, 0.0);
            for subject in &mut *tied {
                let score = subject.hazard;
                subject.hazard = subject.weight * (score - top).exp();
                if subject.has_event {
                    value += subject.weight * (top - score);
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
        let cohort = Self { value, subjects, moments, terms, expected: Vec::new() };
        Self { expected: cohort.shares::<1>(|_| 1.0), ..cohort }
    }

    /// The subjects' entries of a vector in the caller's order.
    fn gather(&self, vector: &[f64]) -> Vec<f64> {
        self.subjects.iter().map(|subject| vector[subject.place]).collect()
    }

    /// Writes a number for each subject in the caller's order.
    fn scatter(&self, numbers: impl Iterator<Item = f64>, out: &mut [f64]) {
        izip!(&self.subjects, numbers).for_each(|(subject, number)| out[subject.place] = number);
    }

    /// For each subject, the sum over the terms of `factor` times its share of that term's sum, to the `POWER`.
    fn shares<const POWER: i32>(&self, factor: impl Fn(usize) -> f64) -> Vec<f64> {
        let (mut shares, mut earlier) = (vec![0.0; self.subjects.len()], 0.0);
        for moment in self.moments.iter().rev() {
            let (mut if_censored, mut if_failing) = (earlier, earlier);
            for (place, term) in izip!(moment.terms.clone(), &self.terms[moment.terms.clone()]) {
                if_censored += term.weight * factor(place) / term.sum.powi(POWER);
                if_failing += term.weight * factor(place) * (term.part / term.sum).powi(POWER);
            }
            for place in moment.subjects.clone() {
                let Subject { hazard, has_event, .. } = self.subjects[place];
                shares[place] =
                    hazard.powi(POWER) * if has_event { if_failing } else { if_censored };
            }
            earlier = if_censored * moment.rescale.powi(POWER);
        }
        shares
    }

    /// For each term, the mean under its shares of the `gathered` numbers.
    fn means(&self, gathered: &[f64]) -> Vec<f64> {
        let (mut means, mut at_risk) = (Vec::with_capacity(self.terms.len()), 0.0);
        for moment in &self.moments {
            let mut failing = 0.0;
            at_risk *= moment.rescale;
            for place in moment.subjects.clone() {
                let Subject { hazard, has_event, .. } = self.subjects[place];
                *(if has_event { &mut failing } else { &mut at_risk }) += hazard * gathered[place];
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
        let means = self.means(&self.gather(feature));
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
        let subjects = izip!(&self.expected, &self.subjects);
        self.scatter(subjects.map(|(expected, subject)| expected - subject.events()), out);
    }

    fn diagonal(&self, out: &mut [f64]) {
        let subjects = izip!(&self.expected, self.shares::<2>(|_| 1.0));
        self.scatter(subjects.map(|(expected, squares)| (expected - squares).max(0.0)), out);
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        let gathered = self.gather(vector);
        let means = self.means(&gathered);
        let subjects = izip!(&self.expected, &gathered, self.shares::<1>(|term| means[term]));
        self.scatter(subjects.map(|(expected, entry, drift)| expected * entry - drift), out);
    }
}
