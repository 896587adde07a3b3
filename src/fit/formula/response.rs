//! The left side of a formula, as a target.

use super::Interned;
use crate::error::{Error, Number, Reason, Result};
use crate::expression::{Argument, Expr, Function, Syntax};
use crate::fit::data::{MISSING, Table};
use crate::numeric::{Buffer, Context};

/// What a loss takes a response for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResponseKind {
    Numbers,
    /// Numbers, or a column of two labels.
    TwoLabels,
    Classes,
    Survival,
}

pub struct ResponseValues {
    /// One for each row, or under `Survival` a time and an event.
    pub values: Buffer<f64>,
    /// What the values stand for, if they are places among labels.
    pub levels: Vec<String>,
}

impl Expr {
    /// Its values as a response of this `kind`.
    pub(in crate::fit) fn target(
        &self,
        kind: ResponseKind,
        table: &Table<'_>,
        is_kept: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<ResponseValues> {
        let numbers = |part: &Self| {
            part.check_arithmetic().and_then(|()| part.whole(table, is_kept, context))
        };
        let has_labels = self.as_name().is_some_and(|name| table.numbers(name).is_err());
        let labels = match (kind, &self.kind) {
            (ResponseKind::Survival, Syntax::Call(Function::Surv, arguments))
                if let [
                    Argument { keyword: None, value: time },
                    Argument { keyword: None, value: event },
                ] = &arguments[..] =>
            {
                let (times, events) = (numbers(time)?, numbers(event)?);
                if let Some(row) = (0..events.len())
                    .find(|&row| is_kept(row) && ![0.0, 1.0].contains(&events[row]))
                {
                    let problem = format!(
                        "is {}; an event is 1, and a censored time 0. For other codes write a comparison, as in Surv(time, status == 2)",
                        Number(events[row])
                    );
                    return Err(Error::new(Reason::InvalidValue, "table", problem)
                        .at([row])
                        .in_column(&event.label()));
                }
                let pairs = times.iter().zip(&events).flat_map(|(&time, &event)| [time, event]);
                return Ok(ResponseValues {
                    values: Buffer::collect(2 * times.len(), pairs),
                    levels: Vec::new(),
                });
            }
            (ResponseKind::Survival, _) => {
                return Err(self.refuse("but the left side under cox is Surv(time, event)"));
            }
            (ResponseKind::Classes, Syntax::Call(Function::Factor, arguments))
                if arguments.len() == 1 =>
            {
                &arguments[0].value
            }
            (ResponseKind::Classes, _) => self,
            (ResponseKind::TwoLabels, _) if has_labels => self,
            _ => return Ok(ResponseValues { values: numbers(self)?, levels: Vec::new() }),
        };
        labels.check_arithmetic()?;
        let (levels, codes) = Interned::new(labels, table, is_kept, context)?.learn(is_kept)?;
        if kind == ResponseKind::TwoLabels && levels.len() > 2 {
            let problem = format!(
                "has {} levels; a response of labels must have two, unless the loss is cross_entropy, crammer_singer or weston_watkins",
                levels.len()
            );
            return Err(
                Error::new(Reason::InvalidValue, "table", problem).in_column(&labels.label())
            );
        }
        let places = codes.iter().map(|&code| if code == MISSING { f64::NAN } else { code.into() });
        Ok(ResponseValues { values: Buffer::collect(codes.len(), places), levels })
    }
}
