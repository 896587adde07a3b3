//! Times to an event as a target of one number a row.
//!
//! Cox's likelihood needs only the order of the times. So a row's target is its time's rank from 1,
//! negated if it was censored, as in XGBoost.

use itertools::Itertools;

use super::Data;
use crate::error::{Error, Reason, Result};
use crate::numeric::Buffer;

impl Data<'_> {
    pub(in crate::fit) fn check_outcome_shape(&self) -> Result<()> {
        let count = self.row_count();
        if self.target.shape() == [count, 2] {
            return Ok(());
        }
        let must = format_args!("be [{count}, 2] under cox: a time and an event for each row");
        Err(self.target.refuse_shape("target", must))
    }

    /// The same table, with its times and events as signed ranks. A row that is left out has NaN.
    pub(in crate::fit) fn with_signed_ranks(&self) -> Result<Self> {
        self.check_outcome_shape()?;
        let (count, target) = (self.row_count(), &self.target);
        self.per_row.require_rows(count)?;
        let outcomes = target.to_vec::<f64>(0..2 * count);
        let (outcomes, mut order) = (outcomes.as_chunks::<2>().0, Vec::with_capacity(count));
        for (row, &[time, event]) in outcomes.iter().enumerate() {
            let (column, allowed) = match time.is_finite() {
                true if event == 0.0 || event == 1.0 => {
                    order.push(row);
                    continue;
                }
                true => (1, "cox takes 1 for an event, and 0 for a censored time"),
                false => (0, "a time must be finite"),
            };
            let is_skipped = self.skip_missing && (time.is_nan() || event.is_nan());
            if !is_skipped && self.per_row.keeps(row) {
                return Err(target.refuse("target", 2 * row + column, allowed));
            }
        }
        if count > 0 && order.is_empty() {
            return Err(Error::new(Reason::TooFewRows, "target", "has no complete row"));
        }
        order.sort_by(|&a, &b| outcomes[a][0].total_cmp(&outcomes[b][0]));
        let mut ranks = (0..count).map(|_| f64::NAN).collect_vec();
        for (tied, rank) in order.chunk_by(|&a, &b| outcomes[a][0] == outcomes[b][0]).zip(1_u32..) {
            let signed = |row: usize| f64::from(rank).copysign(outcomes[row][1] - 0.5);
            tied.iter().for_each(|&row| ranks[row] = signed(row));
        }
        Ok(Self { target: Buffer::from(ranks).into(), ..self.clone() })
    }
}
