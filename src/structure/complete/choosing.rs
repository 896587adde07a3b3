//! Choosing how to describe the matrix, on cells that are held out.
//!
//! Ratings have one unit, and lines with so few cells that their levels must be shrunk. A table's columns
//! have their own units. Spreads alone cannot tell which is which, since a matrix of low rank in one unit
//! also has columns of unlike spread. So both are fitted.

use rand::seq::SliceRandom;

use super::cells::KnownCell;
use super::model::Factorization;
use super::path::{PenaltyChoice, Split};
use super::scaling::Scaling;
use super::solver::CompletionSolver;
use crate::error::{Reason, Result};

/// One cell in so many is held out.
const HELD_OUT: usize = 10;

pub struct Settings {
    /// What the values were rounded to, or 0.
    pub step: f64,
    pub smoothed_rank: bool,
    /// Of the reply, in which levels and effects count too.
    pub max_rank: usize,
}

/// What a matrix has besides its components.
#[derive(Clone, Copy, PartialEq)]
enum Description {
    /// One level and one unit.
    Plain,
    /// Those, and the row and column effects that the cells show.
    Effects,
    /// A level and a unit for each column. Row effects are left to a component, which can leave out unrelated columns.
    OwnUnits,
}

/// A description at its best penalty.
struct TunedDescription {
    is_by_column: bool,
    choice: PenaltyChoice,
    /// The most components that its levels and effects leave room for.
    room: usize,
    /// Minus the log likelihood of the held-out cells.
    surprise: f64,
}

/// The cells in the caller's units, and the two ways to scale them.
struct Contest<'a> {
    training: &'a [KnownCell],
    held_out: &'a [KnownCell],
    common: Scaling,
    by_column: Scaling,
    settings: &'a Settings,
}

impl Contest<'_> {
    fn split(&self, is_by_column: bool) -> Result<Split<'_>> {
        let scaling = if is_by_column { &self.by_column } else { &self.common };
        Ok(Split {
            training: scaling.apply(self.training)?,
            held_out: scaling.apply(self.held_out)?,
            scaling,
            step: self.settings.step,
        })
    }

    fn fit(
        &self,
        solver: &mut CompletionSolver<'_>,
        description: Description,
    ) -> Result<TunedDescription> {
        let is_by_column = description == Description::OwnUnits;
        let split = self.split(is_by_column)?;
        let room = self.settings.max_rank - usize::from(is_by_column);
        let choice = split.nuclear_path(solver, room, description == Description::Effects)?;
        let surprise = split.surprise(&choice);
        Ok(TunedDescription { is_by_column, choice, room: solver.max_rank, surprise })
    }

    fn winner(&self, solver: &mut CompletionSolver<'_>) -> Result<TunedDescription> {
        let mut best = self.fit(solver, Description::Effects);
        // Where components ran out, those that the effects displaced may be worth more.
        let is_cramped = best.as_ref().is_ok_and(|first| {
            let factors = &first.choice.factors;
            let kinds = factors.kinds_of_effect();
            kinds > 0 && factors.rank() + kinds == self.settings.max_rank
        });
        if is_cramped {
            best = better(best, || self.fit(solver, Description::Plain));
        }
        better(best, || self.fit(solver, Description::OwnUnits))
    }
}

/// The less surprised one, or the `first` at a tie. One that does not suit the data may overflow.
fn better(
    first: Result<TunedDescription>,
    second: impl FnOnce() -> Result<TunedDescription>,
) -> Result<TunedDescription> {
    let must_stop = |outcome: &Result<TunedDescription>| {
        let reason = outcome.as_ref().err().map(|error| error.reason());
        !matches!(reason, None | Some(Reason::Overflow))
    };
    if must_stop(&first) {
        return first;
    }
    let second = second();
    match (&first, &second) {
        (Ok(one), Ok(other)) if other.surprise < one.surprise => second,
        (Err(_), Ok(_)) => second,
        _ if must_stop(&second) => second,
        _ => first,
    }
}

/// The fit to all `cells`, and the value of its objective.
pub fn choose(
    solver: &mut CompletionSolver<'_>,
    cells: &[KnownCell],
    settings: &Settings,
) -> Result<(Factorization, f64)> {
    let mut shuffled = cells.to_vec();
    let (held_out, training) = shuffled.partial_shuffle(&mut solver.rng, cells.len() / HELD_OUT);
    let contest = Contest {
        common: Scaling::common(cells),
        by_column: Scaling::by_column(solver.sides, training),
        training,
        held_out,
        settings,
    };
    let TunedDescription { is_by_column, mut choice, room, .. } = contest.winner(solver)?;
    solver.max_rank = room;
    if settings.smoothed_rank {
        choice = contest.split(is_by_column)?.width_path(solver, choice)?;
    }
    // The noise that the penalty must hold back grows with the root of the number of cells.
    choice.objective.penalty *= (cells.len() as f64 / contest.training.len() as f64).sqrt();
    let scaling =
        if is_by_column { Scaling::by_column(solver.sides, cells) } else { contest.common };
    drop(shuffled);
    let value = choice.finish(solver, &scaling.apply(cells)?)?;
    Ok((Factorization { scaling, factors: choice.factors, objective: choice.objective }, value))
}
