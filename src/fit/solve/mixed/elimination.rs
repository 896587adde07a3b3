//! Solving for the levels alone: (Z' W Z + penalties) u = b.
//!
//! Absorbed factors make the matrix singular. A level whose pivot vanishes is left at 0, which
//! changes no fitted value.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::ldlt::factor::{
    LdltRegularization, cholesky_in_place, cholesky_in_place_scratch,
};
use faer::{Mat, Par};
use itertools::{Itertools, izip};

use super::LevelColumns;
use crate::error::{Error, Reason, Result};
use crate::fit::design::too_wild;
use crate::fit::robust::PIECE;
use crate::fit::solve::iterative::conjugate_gradients::{self, Preconditioner};
use crate::numeric::Claim;
use crate::numeric::linear_algebra::Cholesky;

/// A pivot with less than this fraction of its diagonal entry is rounding.
const VANISHED: f64 = 1e-12;
/// What stands for such a pivot in the tail, so that its level does not move.
const IMMOVABLE: f64 = 1e60;
/// Without rounding, conjugate gradients need at most a step for each level, which one long chain takes.
/// They are given this many times as many.
const MOST_SWEEPS: usize = 10;
/// A step takes about this long for each link.
const NANOSECONDS_A_LINK: f64 = 4.0;
/// The dense squares that a factored tail holds at once, its inverse included.
const TAIL_SQUARES: usize = 4;

pub struct Elimination {
    /// The links, once the head's earlier columns are eliminated.
    links: Vec<f64>,
    /// For the head, each pivot's inverse, or 0.
    inverses: Vec<f64>,
    tail: TailSolver,
    _memory: Option<Claim>,
}

enum TailSolver {
    /// The factor of the matrix once each row and column is multiplied by its unit.
    Factored { factor: Cholesky, units: Vec<f64> },
    /// The diagonal before and after the head is eliminated.
    Iterative { diagonal: Vec<f64>, reduced: Vec<f64> },
}

/// The entries of the inverse matrix wherever the matrix has them.
pub struct SelectedInverse {
    pub diagonal: Vec<f64>,
    pub links: Vec<f64>,
}

impl Elimination {
    /// From the matrix's `diagonal` and its `links`.
    pub fn new(columns: &LevelColumns, diagonal: &[f64], mut links: Vec<f64>) -> Result<Self> {
        let (head, size) = (columns.head, if columns.is_direct { columns.tail() } else { 0 });
        let _memory = columns.context.claim(TAIL_SQUARES * size * size)?;
        let (mut pivots, mut dense) = (diagonal.to_vec(), Mat::<f64>::zeros(size, size));
        let mut inverses = Vec::with_capacity(head);
        for column in 0..head {
            if column % (PIECE / columns.tail().clamp(1, PIECE)) == 0 {
                columns.context.proceed()?;
            }
            let inverse = if pivots[column] > VANISHED * diagonal[column] {
                pivots[column].recip().min(f64::MAX)
            } else {
                0.0
            };
            inverses.push(inverse);
            let slots = columns.links(column);
            let (own, rest) = links.split_at_mut(slots.end);
            let (values, later) = (&own[slots.clone()], &columns.later[slots.clone()]);
            for (place, (&other, value)) in izip!(later, values).enumerate() {
                let (other, ratio) = (other as usize, value * inverse);
                let beyond = izip!(&later[place + 1..], &values[place + 1..]);
                pivots[other] -= ratio * value;
                if other < head {
                    beyond.for_each(|(&third, value)| {
                        rest[columns.slot(other, third) - slots.end] -= ratio * value
                    });
                } else if columns.is_direct {
                    let sums = dense.col_as_slice_mut(other - head);
                    beyond.for_each(|(&third, value)| sums[third as usize - head] -= ratio * value);
                }
            }
        }
        let (diagonal, reduced) = (&diagonal[head..], pivots.split_off(head));
        let tail = if columns.is_direct {
            for column in 0..size {
                dense[(column, column)] = reduced[column];
                columns.links(head + column).for_each(|slot| {
                    dense[(columns.later[slot] as usize - head, column)] += links[slot]
                });
            }
            factor_tail(dense, diagonal)?
        } else {
            let reduced = izip!(reduced, diagonal)
                .map(|(own, whole)| if own > VANISHED * whole { own } else { 0.0 });
            TailSolver::Iterative { diagonal: diagonal.to_vec(), reduced: reduced.collect() }
        };
        Ok(Self { links, inverses, tail, _memory })
    }

    /// The solution for the right side `sums`. An iterative one leaves the fraction `accuracy` of them.
    pub fn solve(
        &self,
        columns: &LevelColumns,
        mut sums: Vec<f64>,
        accuracy: f64,
    ) -> Result<Vec<f64>> {
        let links = |column: usize| {
            izip!(&columns.later[columns.links(column)], &self.links[columns.links(column)])
        };
        for (column, inverse) in self.inverses.iter().enumerate() {
            let share = sums[column] * inverse;
            links(column).for_each(|(&other, value)| sums[other as usize] -= share * value);
        }
        let mut rest = sums.split_off(columns.head);
        match &self.tail {
            TailSolver::Factored { factor, units } => {
                izip!(&mut rest, units).for_each(|(sum, unit)| *sum *= unit);
                sums.extend(izip!(factor.solve(rest), units).map(|(own, unit)| own * unit));
            }
            TailSolver::Iterative { diagonal, reduced } => {
                sums.extend(self.iterate(columns, [diagonal, reduced], rest, accuracy)?)
            }
        }
        for (column, inverse) in self.inverses.iter().enumerate().rev() {
            let known: f64 =
                links(column).map(|(&other, value)| value * sums[other as usize]).sum();
            sums[column] = (sums[column] - known) * inverse;
        }
        Ok(sums)
    }

    fn iterate(
        &self,
        columns: &LevelColumns,
        [diagonal, reduced]: [&[f64]; 2],
        left: Vec<f64>,
        accuracy: f64,
    ) -> Result<Vec<f64>> {
        let head = columns.head;
        // Only a level of the head that has two links to the tail couples any of it.
        let couplings = (0..head).filter_map(|column| {
            let slots = columns.slot(column, head as u32)..columns.links(column).end;
            (slots.len() > 1).then(|| (slots, self.inverses[column]))
        });
        let couplings = couplings.collect_vec();
        let product = |effects: &[f64]| {
            columns.context.add_time(NANOSECONDS_A_LINK * self.links.len() as f64)?;
            // A trace of a ridge keeps rounding from growing along the directions that change nothing.
            let mut sums = izip!(effects, reduced, diagonal)
                .map(|(effect, own, whole)| effect * (own + VANISHED * whole))
                .collect_vec();
            for (slots, inverse) in &couplings {
                let links = || {
                    izip!(&columns.later[slots.clone()], &self.links[slots.clone()])
                        .map(|(&other, value)| (other as usize - head, value))
                };
                let total: f64 = links().map(|(other, value)| value * effects[other]).sum();
                links().for_each(|(other, value)| {
                    sums[other] -= value * inverse * (total - value * effects[other])
                });
            }
            for column in 0..effects.len() {
                for slot in columns.links(head + column) {
                    let other = columns.later[slot] as usize - head;
                    sums[column] += self.links[slot] * effects[other];
                    sums[other] += self.links[slot] * effects[column];
                }
            }
            Ok(sums)
        };
        let (most, mut steps) = (MOST_SWEEPS * left.len(), 0);
        let counted = |effects: &[f64]| {
            steps += 1;
            product(effects)
        };
        let effects = conjugate_gradients::solve(
            left,
            &Preconditioner::diagonal(reduced.iter().copied()),
            (accuracy, most),
            |_, _| false,
            0,
            counted,
        )?;
        if steps < most {
            return Ok(effects);
        }
        let problem = "the effects of the absorbed factors did not converge, as their levels are linked only by very long chains of rows. Absorb fewer factors";
        Err(Error::general(Reason::NotConverged, problem))
    }

    /// By Takahashi, Fagan and Chen's (1973) recurrence. The tail must have been factored.
    pub fn selected_inverse(&self, columns: &LevelColumns) -> Result<SelectedInverse> {
        let TailSolver::Factored { factor, units } = &self.tail else {
            return Err(Error::internal());
        };
        let (head, mut tail) = (columns.head, factor.lower_inverse());
        for (column, unit) in units.iter().enumerate() {
            izip!(tail.col_as_slice_mut(column), units)
                .for_each(|(entry, other)| *entry *= unit * other);
        }
        let (mut diagonal, mut links) = (vec![0.0; columns.count()], vec![0.0; self.links.len()]);
        for column in 0..columns.tail() {
            diagonal[head + column] = tail[(column, column)];
            columns
                .links(head + column)
                .for_each(|slot| links[slot] = tail[(columns.later[slot] as usize - head, column)]);
        }
        let mut sums = Vec::new();
        for (column, &inverse) in self.inverses.iter().enumerate().rev() {
            let slots = columns.links(column);
            let (later, values) = (&columns.later[slots.clone()], &self.links[slots.clone()]);
            sums.splice(
                ..,
                izip!(later, values).map(|(&other, value)| diagonal[other as usize] * value),
            );
            for (place, &other) in later.iter().enumerate() {
                let of_tail =
                    (other as usize).checked_sub(head).map(|other| tail.col_as_slice(other));
                for beyond in place + 1..later.len() {
                    let entry = match of_tail {
                        Some(entries) => entries[later[beyond] as usize - head],
                        None => links[columns.slot(other as usize, later[beyond])],
                    };
                    sums[place] += entry * values[beyond];
                    sums[beyond] += entry * values[place];
                }
            }
            izip!(&mut links[slots], &sums).for_each(|(link, sum)| *link = -inverse * sum);
            diagonal[column] = inverse
                + izip!(&sums, values)
                    .map(|(sum, value)| (inverse * sum) * (inverse * value))
                    .sum::<f64>();
        }
        Ok(SelectedInverse { diagonal, links })
    }
}

/// Factors the lower triangle of `dense`, whose entries before any elimination had this `diagonal`.
fn factor_tail(mut dense: Mat<f64>, diagonal: &[f64]) -> Result<TailSolver> {
    let units = diagonal
        .iter()
        .map(|&entry| if entry > 0.0 { entry.sqrt().recip() } else { 0.0 })
        .collect_vec();
    for (column, unit) in units.iter().enumerate() {
        izip!(dense.col_as_slice_mut(column), &units)
            .for_each(|(entry, other)| *entry = *entry * unit * other);
    }
    let mut scratch =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(units.len(), Par::Seq, Default::default()));
    let regularization = LdltRegularization {
        dynamic_regularization_signs: None,
        dynamic_regularization_delta: IMMOVABLE,
        dynamic_regularization_epsilon: VANISHED,
    };
    cholesky_in_place(
        dense.as_mut(),
        regularization,
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    )
    .map_err(|_| too_wild())?;
    for column in 0..units.len() {
        let (pivot, below) = dense.col_as_slice_mut(column)[column..].split_at_mut(1);
        let is_sound = pivot[0] > 0.0 && pivot[0] < IMMOVABLE;
        pivot[0] = if is_sound { pivot[0] } else { IMMOVABLE }.sqrt();
        below.iter_mut().for_each(|entry| *entry = if is_sound { *entry * pivot[0] } else { 0.0 });
    }
    Ok(TailSolver::Factored { factor: Cholesky::from_lower(dense), units })
}
