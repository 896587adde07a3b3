//! The effects of a model's absorbed factors and random terms, and what they add at new rows.

use std::ops::Range;
use std::sync::Arc;

use faer::Mat;
use itertools::{Itertools, izip};

use super::check::numbers;
use super::scores::ErrorRoot;
use crate::error::{Error, Reason, Result, excerpt, refuse_if};
use crate::fit::data::{Grouping, Table};
use crate::fit::formula::GroupRows;
use crate::fit::warning::{Concern, Warning};
use crate::loss::parameter;
use crate::numeric::Context;

/// A term keeps its `centers` if they are no more numbers than this. With more levels, each is so
/// small a part of the table that its own error dwarfs that of the coefficients.
const MOST_CENTERS: usize = 1 << 18;

/// An effect for each level of an absorbed factor or a random term.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupEffects {
    /// How rows fall into its levels.
    pub grouping: Arc<Grouping>,
    /// For a random term, the standard deviation of its effects.
    pub deviation: Option<f64>,
    /// One for each level.
    pub effects: Vec<f64>,
    /// Each effect's standard error, were the coefficients known, or its posterior deviation. Empty if
    /// there is neither.
    pub errors: Vec<f64>,
    /// How those errors go with other terms'.
    pub covariances: Vec<GroupCovariance>,
    /// Row-major, or empty: how far each effect falls as the intercept and each coefficient rise.
    pub centers: Vec<f64>,
    /// Each level's set, on two absorbed factors whose levels fall into sets that share no row.
    pub sets: Vec<u32>,
}

/// The covariance of the errors of two terms' effects, at a row that has a level of each.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupCovariance {
    /// The other term's place among the model's groups.
    pub term: usize,
    /// One for each level if this term is nested in the other, and otherwise one for all.
    pub values: Vec<f64>,
}

impl GroupEffects {
    pub(in crate::fit) fn keeps_centers(grouping: &Grouping, features: usize) -> bool {
        grouping.count().saturating_mul(features + 1) <= MOST_CENTERS
    }

    /// About the most memory that those of `grouping` take, beside so many `features`.
    pub(in crate::fit) fn most_bytes(grouping: &Grouping, features: usize) -> usize {
        /// An effect, its error, its set and about one covariance.
        const NUMBERS_A_LEVEL: usize = 4;
        let centers = if Self::keeps_centers(grouping, features) { features + 1 } else { 0 };
        grouping.bytes() + size_of::<f64>() * grouping.count() * (NUMBERS_A_LEVEL + centers)
    }

    pub(in crate::fit) fn numbers(&self) -> impl Iterator<Item = f64> {
        let covariances = self.covariances.iter().map(|own| &own.values);
        [&self.effects, &self.errors, &self.centers]
            .into_iter()
            .chain(covariances)
            .flatten()
            .copied()
    }

    /// Refuses one that does not hold together, in a model of so many `groups` and `features`.
    pub(super) fn check(&self, groups: usize, features: usize) -> Result<()> {
        let Grouping { factors, cells, .. } = &*self.grouping;
        let count = self.grouping.count();
        refuse_if(factors.is_empty() || count == 0, "factors", "has no levels")?;
        let is_sound = |cell: &[u32]| {
            cell.len() == factors.len()
                && izip!(cell, factors).all(|(&code, own)| (code as usize) < own.levels.len())
        };
        let are_sound = if factors.len() == 1 {
            cells.is_empty()
        } else {
            cells.chunks(factors.len()).all(is_sound)
        };
        refuse_if(!are_sound, "cells", "does not match the factors")?;
        self.deviation.map(|own| parameter::non_negative("deviation", own)).transpose()?;
        let unless_empty = |length: usize, wanted: usize| if length == 0 { 0 } else { wanted };
        numbers("effects", &self.effects, count)?;
        numbers("errors", &self.errors, unless_empty(self.errors.len(), count))?;
        numbers(
            "centers",
            &self.centers,
            unless_empty(self.centers.len(), count * (features + 1)),
        )?;
        refuse_if(![0, count].contains(&self.sets.len()), "sets", "must have one for each level")?;
        self.covariances.iter().try_for_each(|GroupCovariance { term, values }| {
            refuse_if(*term >= groups, "covariances", "names a term that the model lacks")?;
            numbers("covariances.values", values, if values.len() == 1 { 1 } else { count })
        })
    }
}

/// A model's groups at the rows of one table.
#[derive(Default)]
pub(super) struct RowEffects<'a> {
    pub terms: Vec<(&'a GroupEffects, GroupRows)>,
}

impl<'a> RowEffects<'a> {
    /// One for each of `tables`, which come with the names of their fields.
    pub fn of_tables<const N: usize>(
        groups: &'a [GroupEffects],
        tables: [(&str, &Table<'_>); N],
        context: &Context,
    ) -> Result<[Self; N]> {
        let mut all = tables.map(|_| Self::default());
        for group in groups {
            let found =
                GroupRows::of_tables(&group.grouping, group.deviation.is_some(), &tables, context)?;
            izip!(&mut all, found).for_each(|(own, rows)| own.terms.push((group, rows)));
        }
        izip!(&all, tables).try_for_each(|(own, (field, _))| own.require_connected(field))?;
        Ok(all)
    }

    fn require_connected(&self, field: &str) -> Result<()> {
        let mut with_sets = self.terms.iter().filter(|(group, _)| !group.sets.is_empty());
        let Some(((first, ones), (second, others))) = with_sets.next_tuple() else { return Ok(()) };
        let are_apart = |(&a, &b): (&u32, &u32)| {
            first.sets.get(a as usize).zip(second.sets.get(b as usize)).is_some_and(|(a, b)| a != b)
        };
        let Some(row) = izip!(&ones.codes, &others.codes).position(are_apart) else {
            return Ok(());
        };
        let problem = format!(
            "has {} {} with {} {}. No chain of the fit's rows links those two, so the sum of their effects is unknown",
            first.grouping.factor_names(),
            first.grouping.label(ones.codes[row] as usize),
            second.grouping.factor_names(),
            second.grouping.label(others.codes[row] as usize),
        );
        Err(Error::new(Reason::InvalidValue, field, problem).at([row]))
    }

    /// The warnings of the rows whose level of a random term is new.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let terms = self.terms.iter().unique_by(|(group, _)| group.grouping.factor_names());
        terms.filter_map(|(group, own)| {
            let rows = own.codes.iter().positions(|&code| code as usize >= group.effects.len()).collect_vec();
            let message = format!(
                "some rows have a level of {} that the fit never saw. Its effect is taken to be 0, and their intervals are wider",
                excerpt(&group.grouping.factor_names())
            );
            (!rows.is_empty()).then(|| Warning { rows, ..Concern::UnseenLevels.warning(message) })
        })
    }

    pub fn add_to(&self, scores: &mut [f64], rows: Range<usize>) {
        for (group, own) in &self.terms {
            for (score, row) in izip!(&mut *scores, rows.clone()) {
                *score +=
                    own.slope(row) * group.effects.get(own.codes[row] as usize).unwrap_or(&0.0);
            }
        }
    }

    /// Takes from each row's column of `spreads` the part of the coefficients' error that its effects cancel.
    pub fn recenter(&self, spreads: &mut Mat<f64>, rows: Range<usize>, root: &ErrorRoot<'_>) {
        let side = spreads.nrows();
        for (group, own) in self.terms.iter().filter(|(group, _)| !group.centers.is_empty()) {
            let center = |place: usize, column: usize| {
                let row = rows.start + column;
                own.slope(row)
                    * group.centers.get(own.codes[row] as usize * side + place).unwrap_or(&0.0)
            };
            *spreads -= root.whole() * Mat::from_fn(side, rows.len(), center);
        }
    }

    /// Whether `row` has the levels that `other` has at `other_row`.
    pub fn is_like(&self, row: usize, other: &Self, other_row: usize) -> bool {
        izip!(&self.terms, &other.terms)
            .all(|((_, own), (_, theirs))| own.codes[row] == theirs.codes[other_row])
    }

    /// The variance of the effects at `row`, were the coefficients known.
    pub fn variance(&self, row: usize) -> f64 {
        self.covariance(row, self, row).max(0.0)
    }

    /// The covariance of the effects at `row` with those of `other` at `other_row`. Different levels
    /// of one term are taken to have none, which overstates the error of their difference.
    pub fn covariance(&self, row: usize, other: &Self, other_row: usize) -> f64 {
        let mut sum = 0.0;
        for (term, (group, _)) in self.terms.iter().enumerate() {
            let sides = [(self, row), (other, other_row)];
            let at = |term: usize| {
                sides.map(|(side, row)| {
                    (side.terms[term].1.codes[row] as usize, side.terms[term].1.slope(row))
                })
            };
            let own = at(term);
            if let [(level, a), (same, b)] = own
                && level == same
            {
                let unseen = group.deviation.filter(|_| level >= group.effects.len());
                let error = unseen.or(group.errors.get(level).copied()).unwrap_or(0.0);
                sum += (a * error) * (b * error);
            }
            for GroupCovariance { term: outer, values } in &group.covariances {
                let (theirs, count) = (at(*outer), self.terms[*outer].0.effects.len());
                for ((level, a), (their_level, b)) in [(own[0], theirs[1]), (own[1], theirs[0])] {
                    let value = match values[..] {
                        _ if level >= group.effects.len() || their_level >= count => 0.0,
                        [common] => common,
                        _ if theirs[0].0 == theirs[1].0 => values[level],
                        _ => 0.0,
                    };
                    sum += a * b * value;
                }
            }
        }
        sum
    }
}
