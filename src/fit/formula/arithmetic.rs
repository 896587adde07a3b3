//! The values of a formula's arithmetic, on a run of a table's rows.

use std::borrow::Cow;
use std::ops::Range;

use itertools::izip;

use crate::error::{Error, Number, Reason, Result};
use crate::expression::{Expr, Leaf, Syntax, Tape};
use crate::fit::data::Table;
use crate::numeric::slices::every;
use crate::numeric::{Buffer, Context, Tensor, chunks};

const TEST_MARK: char = '\0';

impl Expr {
    /// Its value at each of `rows`, which is not finite where it has none.
    pub(in crate::fit) fn values(&self, table: &Table<'_>, rows: Range<usize>) -> Result<Vec<f64>> {
        if let Some(name) = self.as_name() {
            return Ok(table.numbers(name)?.to_vec(rows));
        }
        // Each test of a label becomes a column of its own, named by its place.
        let mut tests = Vec::new();
        self.visit(&mut |part| tests.extend(part.as_label_test()));
        let stand_in = |part: &Self| {
            let place = tests.iter().position(|&test| Some(test) == part.as_label_test())?;
            Some(Syntax::Name(format!("{TEST_MARK}{place}")))
        };
        let rewritten = (!tests.is_empty()).then(|| self.rewritten(&stand_in));
        let (mut columns, mut values) = (Vec::new(), vec![0.0; rows.len()]);
        let tape = Tape::new(rewritten.as_ref().unwrap_or(self), &mut |name| {
            let place = name.strip_prefix(TEST_MARK).and_then(|place| place.parse::<usize>().ok());
            columns.push(match place.and_then(|place| tests.get(place)) {
                Some(&(name, label, is_equal)) => {
                    let mut marks = table.matches(name, label, rows.clone())?;
                    marks.iter_mut().filter(|_| !is_equal).for_each(|mark| *mark = 1.0 - *mark);
                    (Cow::Owned(Buffer::from(marks).into()), 0)
                }
                None => (Cow::Borrowed(table.numbers(name)?), rows.start),
            });
            Ok(Some(Leaf::Input(columns.len() - 1)))
        })?;
        tape.values(
            &|column, first, out| {
                let (numbers, start): &(Cow<'_, Tensor<'_>>, usize) = &columns[column];
                numbers.copy_to(start + first, out);
            },
            &mut values,
        );
        Ok(values)
    }

    /// Its value at every row of `table`. Refuses a row that `is_used` and gives none.
    pub(in crate::fit) fn whole(
        &self,
        table: &Table<'_>,
        is_used: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<Buffer<f64>> {
        /// Long enough to repay compiling it, and short enough to share among threads.
        const RUN: usize = 4096;
        let mut all = Buffer::stale(table.rows());
        context.map(chunks(table.rows(), RUN).zip(all.chunks_mut(RUN)), |(rows, out)| {
            out.copy_from_slice(&self.finite_values(table, rows, is_used)?);
            Ok(())
        })?;
        Ok(all)
    }

    /// As [`Expr::values`], but refuses a row that `is_used` and has no finite value.
    pub(super) fn finite_values(
        &self,
        table: &Table<'_>,
        rows: Range<usize>,
        is_used: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<f64>> {
        let values = self.values(table, rows.clone())?;
        if !every(&values, f64::is_finite)
            && let Some((row, _)) =
                izip!(rows, &values).find(|&(row, value)| !value.is_finite() && is_used(row))
        {
            return Err(self.blame(table, row)?);
        }
        Ok(values)
    }

    /// Why it has no finite value at `row`: the innermost part that has none.
    fn blame(&self, table: &Table<'_>, row: usize) -> Result<Error> {
        let at = |part: &Self| Ok::<_, Error>(part.values(table, row..row + 1)?[0]);
        let part = self.culprit(&at)?;
        let (culprit, allowed) = match &part.kind {
            Syntax::Call(function, arguments) => {
                (&arguments[0].value, format!("{} takes {}", function.name(), function.domain()))
            }
            _ => (part, "a model takes finite numbers".to_owned()),
        };
        let problem = format!("is {}; {allowed}", Number(at(culprit)?));
        Ok(Error::new(Reason::InvalidValue, "table", problem).at([row]).in_column(&culprit.label()))
    }
}
