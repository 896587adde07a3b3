//! The columns of levels. A term's are one code for each row, and are never written out.

use std::cmp::Reverse;
use std::ops::Range;

use faer::Mat;
use itertools::{Itertools, izip};

use crate::error::{Error, Reason, Result};
use crate::fit::design::{Design, RowsByCode};
use crate::fit::limits::MAX_COEFFICIENTS;
use crate::fit::robust::PIECE;
use crate::numeric::{Claim, Context, chunks};

/// A solve by conjugate gradients makes about so many passes over the links.
const PASSES: f64 = 200.0;
/// A dense factorisation does so many multiplications in the time of one scattered sum.
const DENSE_SPEED: f64 = 30.0;
/// Less work than this, in scattered sums, is not worth avoiding.
const LITTLE_WORK: f64 = 1e7;
/// The words of memory of a link: its place, its slot, and its value in each of three matrices.
const WORDS_A_LINK: usize = 4;

pub struct LevelTerm {
    /// Each row's level.
    pub codes: Vec<u32>,
    /// Each row's entry in its level's column, unless all are 1.
    pub values: Option<Vec<f64>>,
    /// Its levels' places among those of all terms.
    pub places: Range<usize>,
}

impl LevelTerm {
    /// Gives `visit` the level and the entry of each of `rows`, with the next of `items`.
    #[inline(always)]
    pub fn for_rows<T>(
        &self,
        rows: Range<usize>,
        items: impl IntoIterator<Item = T>,
        mut visit: impl FnMut(usize, f64, T),
    ) {
        let rows = rows.start.min(self.codes.len())..rows.end.min(self.codes.len());
        let codes = &self.codes[rows.clone()];
        match &self.values {
            None => izip!(codes, items).for_each(|(&code, item)| visit(code as usize, 1.0, item)),
            Some(values) => izip!(codes, &values[rows], items)
                .for_each(|(&code, &value, item)| visit(code as usize, value, item)),
        }
    }

    pub fn value(&self, row: usize) -> f64 {
        self.values.as_ref().map_or(1.0, |values| values[row])
    }

    /// For each level, the sum over its rows of `term`, of the row's entry and its number in `by_row`.
    pub fn sums(&self, by_row: &[f64], term: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.places.len()];
        self.for_rows(0..by_row.len(), by_row, |level, value, &own| {
            sums[level] += term(value, own)
        });
        sums
    }

    /// Whether all the rows of each of its levels have one code of `outer`.
    pub fn is_nested_in(&self, outer: &[u32]) -> bool {
        is_nested(&self.codes, self.places.len(), outer)
    }
}

/// Whether all the rows that share a code of `inner`, which has so many `levels`, have one code of `outer`.
pub fn is_nested(inner: &[u32], levels: usize, outer: &[u32]) -> bool {
    let mut parents = vec![None; levels];
    izip!(inner, outer)
        .all(|(&code, &parent)| *parents[code as usize].get_or_insert(parent) == parent)
}

/// Where each row's levels of two terms are linked.
pub struct TermPair {
    /// The earlier to be eliminated comes first.
    pub terms: [usize; 2],
    pub slots: Vec<u32>,
}

/// The columns of all terms, in the order in which they are eliminated.
///
/// The head is the term with the most levels, and each term that the last is nested in. Eliminating
/// those links none of them that no row links. The other terms are the tail.
pub struct LevelColumns {
    /// In the caller's order.
    pub terms: Vec<LevelTerm>,
    pub(super) head: usize,
    /// For each column, ascending, the later ones that share a row with it.
    starts: Vec<usize>,
    pub(super) later: Vec<u32>,
    pub pairs: Vec<TermPair>,
    /// Whether the tail is factored, and not solved by conjugate gradients.
    pub(super) is_direct: bool,
    pub(super) context: Context,
    _memory: Option<Claim>,
}

impl LevelColumns {
    /// The places of `terms` say only how many levels each has. If the tail `must_be_factored`, one
    /// that is too long is refused.
    pub fn new(
        mut terms: Vec<LevelTerm>,
        must_be_factored: bool,
        context: &Context,
    ) -> Result<Self> {
        let rows = terms.first().map_or(0, |term| term.codes.len());
        let most_links = rows * terms.len() * terms.len().saturating_sub(1) / 2;
        if u32::try_from(most_links).is_err() {
            return Err(Error::new(
                Reason::LimitExceeded,
                "table",
                "has too many rows for so many grouping factors",
            ));
        }
        let _memory = context.claim(WORDS_A_LINK * most_links)?;
        let (mut order, mut tail) = (Vec::<usize>::new(), Vec::new());
        for term in (0..terms.len()).sorted_by_key(|&term| Reverse(terms[term].places.len())) {
            let is_head =
                order.last().is_none_or(|&last| terms[last].is_nested_in(&terms[term].codes));
            if is_head { order.push(term) } else { tail.push(term) }
        }
        let head = order.iter().map(|&term| terms[term].places.len()).sum();
        order.extend(tail);
        let mut count = 0;
        for &term in &order {
            let start = count;
            count += terms[term].places.len();
            terms[term].places = start..count;
        }
        let mut columns = Self {
            terms,
            head,
            starts: vec![0],
            later: Vec::new(),
            pairs: Vec::new(),
            is_direct: true,
            context: context.clone(),
            _memory,
        };
        (0..order.len()).try_for_each(|place| columns.link(order[place], &order[place + 1..]))?;
        let is_short = columns.tail() <= MAX_COEFFICIENTS;
        if must_be_factored && !is_short {
            let problem = format!(
                "has {} levels of factors that cross the one with the most. With random terms, or under quantile, the limit is {MAX_COEFFICIENTS}",
                columns.tail()
            );
            return Err(Error::new(Reason::LimitExceeded, "table", problem));
        }
        let is_quick =
            columns.factoring_work() <= LITTLE_WORK + PASSES * columns.later.len() as f64;
        Ok(Self { is_direct: must_be_factored || is_short && is_quick, ..columns })
    }

    /// Links each level of `first` to the levels of the terms `others` that share a row with it.
    fn link(&mut self, first: usize, others: &[usize]) -> Result<()> {
        let (term, terms) = (&self.terms[first], &self.terms);
        if others.is_empty() {
            self.starts.resize(term.places.end + 1, self.later.len());
            return Ok(());
        }
        let by_level = RowsByCode::new(&term.codes, term.places.len());
        let mut slots = vec![vec![0; term.codes.len()]; others.len()];
        let mut slot_of =
            others.iter().map(|&other| vec![u32::MAX; terms[other].places.len()]).collect_vec();
        for (level, rows) in by_level.groups().enumerate() {
            if level % PIECE == 0 {
                self.context.proceed()?;
            }
            for (&other, slots, slot_of) in izip!(others, &mut slots, &mut slot_of) {
                let (LevelTerm { codes, places, .. }, start) = (&terms[other], self.later.len());
                for &row in rows {
                    let slot = &mut slot_of[codes[row] as usize];
                    if *slot == u32::MAX || (*slot as usize) < start {
                        *slot = start as u32;
                        self.later.push(places.start as u32 + codes[row]);
                    }
                }
                self.later[start..].sort_unstable();
                izip!(start as u32.., &self.later[start..])
                    .for_each(|(slot, &column)| slot_of[column as usize - places.start] = slot);
                rows.iter().for_each(|&row| slots[row] = slot_of[codes[row] as usize]);
            }
            self.starts.push(self.later.len());
        }
        self.pairs.extend(
            izip!(others, slots).map(|(&second, slots)| TermPair { terms: [first, second], slots }),
        );
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn tail(&self) -> usize {
        self.count() - self.head
    }

    /// The slots of a column's links to later ones.
    pub(super) fn links(&self, column: usize) -> Range<usize> {
        self.starts[column]..self.starts[column + 1]
    }

    /// The slot of the link from `column` to a `later` one, which must share a row with it.
    pub(super) fn slot(&self, column: usize, later: u32) -> usize {
        self.starts[column] + self.later[self.links(column)].partition_point(|&other| other < later)
    }

    /// The scattered sums of one direct factorisation.
    pub(super) fn factoring_work(&self) -> f64 {
        let updates = (0..self.head).map(|column| (self.links(column).len() as f64).powi(2) / 2.0);
        updates.sum::<f64>() + (self.tail() as f64).powi(3) / DENSE_SPEED
    }

    /// Z' v.
    pub fn transposed_times(&self, by_row: &[f64]) -> Vec<f64> {
        self.sums(by_row, |value, own| value * own)
    }

    /// [`LevelTerm::sums`] for the levels of all terms.
    pub fn sums(&self, by_row: &[f64], term: impl Fn(f64, f64) -> f64 + Sync) -> Vec<f64> {
        let parts = self.context.map_to_end(self.terms.iter(), |own| own.sums(by_row, &term));
        let mut sums = vec![0.0; self.count()];
        izip!(&self.terms, parts)
            .for_each(|(own, part)| sums[own.places.clone()].copy_from_slice(&part));
        sums
    }

    /// Adds `factor` times Z u to `out`, which has these `rows`.
    pub fn add_to_rows(&self, out: &mut [f64], rows: Range<usize>, factor: f64, effects: &[f64]) {
        for term in &self.terms {
            let effects = &effects[term.places.clone()];
            term.for_rows(rows.clone(), &mut *out, |level, value, out| {
                *out += factor * value * effects[level]
            });
        }
    }

    /// Adds Z u to `out`.
    pub fn add_times(&self, out: &mut [f64], effects: &[f64]) {
        let pieces = chunks(out.len(), PIECE).zip(out.chunks_mut(PIECE));
        self.context.map_to_end(pieces, |(rows, out)| self.add_to_rows(out, rows, 1.0, effects));
    }

    /// Z' diag(w) X.
    pub fn cross(&self, design: &Design, weights: &[f64]) -> Result<Mat<f64>> {
        let mut cross = Mat::zeros(self.count(), design.columns());
        let columns = cross.col_iter_mut().enumerate().filter(|_| self.count() > 0);
        self.context.map(columns, |(column, out)| {
            let sums = out.try_as_col_major_mut().ok_or_else(Error::internal)?.as_slice_mut();
            design.visit_column(column, |rows, entries| {
                for term in &self.terms {
                    let (sums, items) =
                        (&mut sums[term.places.clone()], izip!(entries, &weights[rows.clone()]));
                    term.for_rows(rows.clone(), items, |level, value, (x, weight)| {
                        sums[level] += weight * value * x
                    });
                }
            });
            Ok(())
        })?;
        Ok(cross)
    }

    /// The entries of Z' diag(w) Z at the links.
    pub(super) fn link_sums(&self, weights: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.later.len()];
        for TermPair { terms, slots } in &self.pairs {
            let [first, second] = terms.map(|term| &self.terms[term]);
            for (row, (&slot, weight)) in izip!(slots, weights).enumerate() {
                sums[slot as usize] += weight * first.value(row) * second.value(row);
            }
        }
        sums
    }
}
