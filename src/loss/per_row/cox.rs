//! Cox's partial likelihood of one cohort's times to an event.
//!
//! Each event's term is the logarithm of a sum of hazards. Of d events at one time, the l-th counts
//! each of those d by 1 - l/d (Efron 1977). Hazards are kept relative to the largest one at risk.

use itertools::{Itertools, izip};

use super::plan::{Plan, Target};
use super::{Output, RowLoss, SampleDerivatives, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;

/// The negative log partial likelihood.
#[derive(Clone, Copy, Debug)]
pub struct Cox {
    /// Whether tied events are treated by Breslow's rule in place of Efron's.
    pub breslow: bool,
}

impl RowLoss for Cox {
    fn name(&self) -> &'static str {
        "cox"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let subjects = batch.list_length("cohort")?;
        batch.target_of_shape(
            &[batch.prediction.shape()[0], subjects, 2],
            "a time and an event for each subject",
        )?;
        let plan = Plan::new(self.name(), batch, Domain::Logit, Target::Values(Domain::Any), 120.0);
        Ok(Plan { scratch_bytes: 240.0 * subjects as f64, ..plan })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for row in 0..rows.count {
            let (scores, outcomes) = (rows.prediction(row), rows.target(row).as_chunks::<2>().0);
            if let Some(subject) =
                outcomes.iter().position(|&[_, event]| event != 0.0 && event != 1.0)
            {
                return Err(rows.refuse_target(
                    row,
                    2 * subject + 1,
                    "cox takes 1 for an event, and 0 for a censored time",
                ));
            }
            output.take_slowly(row, &Cohort::new(scores, outcomes, self.breslow), rows.context)?;
        }
        Ok(())
    }
}

struct Subject {
    place: usize,
    time: f64,
    has_event: bool,
    /// Relative to the largest hazard that is at risk at its time.
    hazard: f64,
}

/// The subjects that share a time.
struct Moment {
    subjects: std::ops::Range<usize>,
    /// What turns a hazard relative to the later moment's largest into one relative to this one's.
    rescale: f64,
    /// Its events' terms.
    terms: std::ops::Range<usize>,
}

/// The logarithm of `sum`, in which this moment's events count by `part`.
struct LogSum {
    part: f64,
    sum: f64,
}

/// Subjects and moments run from the latest time to the earliest.
struct Cohort {
    value: f64,
    subjects: Vec<Subject>,
    moments: Vec<Moment>,
    terms: Vec<LogSum>,
}

impl Cohort {
    fn new(scores: &[f64], outcomes: &[[f64; 2]], breslow: bool) -> Self {
        let subjects = izip!(0.., outcomes).map(|(place, &[time, event])| Subject {
            place,
            time: time + 0.0,
            has_event: event > 0.0,
            hazard: 0.0,
        });
        let mut subjects = subjects.sorted_by(|a, b| b.time.total_cmp(&a.time)).collect_vec();
        let (mut moments, mut terms) = (Vec::new(), Vec::new());
        let (mut value, mut top, mut at_risk, mut first) = (0.0, f64::MIN, 0.0, 0);
        for tied in subjects.chunk_by_mut(|a, b| a.time == b.time) {
            let earlier_top = tied.iter().map(|own| scores[own.place]).fold(top, f64::max);
            let rescale = (top - earlier_top).exp();
            (top, at_risk) = (earlier_top, at_risk * rescale);
            let (mut failing, mut events) = (0.0, 0);
            for subject in &mut *tied {
                subject.hazard = (scores[subject.place] - top).exp();
                if subject.has_event {
                    (value, failing, events) = (
                        value + (top - scores[subject.place]),
                        failing + subject.hazard,
                        events + 1,
                    );
                } else {
                    at_risk += subject.hazard;
                }
            }
            for event in 0..events {
                let part = if breslow { 1.0 } else { 1.0 - event as f64 / events as f64 };
                terms.push(LogSum { part, sum: at_risk + part * failing });
                value += (at_risk + part * failing).ln();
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
                if_censored += factor(place) / term.sum.powi(power);
                if_failing += factor(place) * (term.part / term.sum).powi(power);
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
}

impl SampleDerivatives<f64> for Cohort {
    fn value(&self) -> f64 {
        self.value
    }

    fn gradient(&self, out: &mut [f64]) {
        self.shares(
            1,
            |_| 1.0,
            |subject, expected| out[subject.place] = expected - f64::from(subject.has_event),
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
