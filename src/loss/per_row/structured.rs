//! The structured hinge loss on a chain.

use itertools::izip;

use super::plan::{Plan, Target, check_length};
use super::{Output, RowLoss, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::{each, finite};
use crate::numeric::Context;

/// Margin rescaling with the count of wrong labels as the cost, by loss-augmented Viterbi.
#[derive(Clone, Debug)]
pub struct StructuredHinge {
    transition: Vec<f64>,
}

impl StructuredHinge {
    /// Takes a finite k-by-k `transition`, at previous * k + next, or an empty one for zeros.
    pub fn new(transition: Vec<f64>) -> Result<Self> {
        Ok(Self { transition: each("transition", transition, finite)? })
    }

    /// The path that beats `truth` by most, last step first, and by how much. Every score is
    /// counted from the true path's, so that large ones do not swamp the cost.
    fn worst_rival(
        &self,
        scores: &[f64],
        truth: &[usize],
        context: &Context,
    ) -> Result<(f64, Vec<usize>)> {
        let count = scores.len() / truth.len();
        let best_of = |leads: &[f64]| {
            (0..count).fold(0, |best, label| if leads[label] > leads[best] { label } else { best })
        };
        let (mut leads, mut next, mut origins) =
            (vec![0.0; count], vec![0.0; count], vec![0; scores.len()]);
        for (step, scores, origins) in
            izip!(0.., scores.chunks_exact(count), origins.chunks_exact_mut(count))
        {
            context.proceed()?;
            let own = truth[step];
            if scores[own] == f64::NEG_INFINITY {
                return Ok((f64::INFINITY, Vec::new()));
            }
            let best = best_of(&leads);
            origins.fill(best);
            next.fill(if step == 0 || self.transition.is_empty() {
                leads[best]
            } else {
                f64::NEG_INFINITY
            });
            for (previous, transitions) in
                self.transition.chunks_exact(count).enumerate().filter(|_| step > 0)
            {
                let taken = self.transition[truth[step - 1] * count + own];
                for (next, origin, transition) in izip!(&mut next, &mut *origins, transitions) {
                    let lead = leads[previous] + (transition - taken);
                    (*next, *origin) =
                        if lead > *next { (lead, previous) } else { (*next, *origin) };
                }
            }
            for (label, lead, next) in izip!(0.., &mut leads, &next) {
                *lead = next + (scores[label] - scores[own] + f64::from(label != own));
            }
        }
        let mut path = vec![best_of(&leads)];
        for origins in origins.chunks_exact(count).skip(1).rev() {
            path.push(origins[path[path.len() - 1]]);
        }
        Ok((leads[path[0]], path))
    }
}

impl RowLoss for StructuredHinge {
    fn name(&self) -> &'static str {
        "structured_hinge"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let [_, count] = batch.trailing_axes("[n, t, k]", |[_, _]| true)?;
        batch.target_of_shape(&batch.prediction.shape()[..2], "one class index a step")?;
        if !self.transition.is_empty() {
            check_length(
                self.name(),
                "transition",
                &self.transition,
                count.saturating_pow(2),
                "k times k",
            )?;
        }
        Ok(Plan::new(
            self.name(),
            batch,
            Domain::Logit,
            Target::Classes { count, ignored: None },
            6.0 + (self.transition.len() / count) as f64,
        ))
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for row in 0..rows.count {
            let truth = rows.classes(row);
            let (value, path) = self.worst_rival(rows.prediction(row), truth, rows.context)?;
            output.values[row] = value;
            let steps = output.gradient(row).chunks_exact_mut(rows.width / truth.len());
            for (gradient, &rival, &own) in
                izip!(steps, path.iter().rev(), truth).filter(|_| value > 0.0)
            {
                gradient[rival] += 1.0;
                gradient[own] -= 1.0;
            }
        }
        Ok(())
    }
}
