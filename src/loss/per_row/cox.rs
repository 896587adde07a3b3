//! Cox's partial likelihood of one cohort's times to an event.

use super::cohort::{Cohort, Subject};
use super::plan::{Plan, Target};
use super::{Output, RowLoss, SampleRows};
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
        Ok(Plan { scratch_bytes: 270.0 * subjects as f64, ..plan })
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
            let subjects = outcomes.iter().map(|&[time, event]| (time, event > 0.0, 1.0));
            let cohort = Cohort::new(Subject::latest_first(subjects), scores, self.breslow);
            output.take_slowly(row, &cohort, rows.context)?;
        }
        Ok(())
    }
}
