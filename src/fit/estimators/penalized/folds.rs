//! Which rows are held out together.

use itertools::{Itertools, izip};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use crate::error::{Error, Reason, Result};
use crate::fit::data::{Data, Rows, require_rows};
use crate::numeric::Tensor;

const DEFAULT_FOLDS: usize = 10;
const MAX_FOLDS: usize = 1_000;

/// How the rows are divided for cross-validation.
#[derive(Clone, Debug)]
pub enum Folds {
    /// At random, into so many folds. Unset, they are ten, or as many as the rows if those are fewer.
    Random(Option<usize>),
    /// By `[n]` integer ids.
    Given(Tensor<'static>),
}

impl Folds {
    pub(super) fn check(&self, data: &Data<'_>) -> Result<()> {
        match self {
            Self::Random(Some(count)) if !(2..=MAX_FOLDS).contains(count) => {
                Err(Error::parameter("folds", *count as f64, format_args!("from 2 to {MAX_FOLDS}")))
            }
            Self::Random(_) => Ok(()),
            Self::Given(ids) => require_rows(data.row_count(), [("fold", Some(ids))]),
        }
    }

    /// How many there are expected to be.
    pub(super) fn count(&self) -> usize {
        match self {
            Self::Random(count) => count.unwrap_or(DEFAULT_FOLDS).min(MAX_FOLDS),
            Self::Given(ids) => {
                (0..ids.len()).map(|row| ids.get(row).to_bits()).unique().take(MAX_FOLDS).count()
            }
        }
    }

    /// Each fold's places among the kept rows, ascending. Random folds share evenly the rows whose
    /// targets have the same `stratum`, so that a rare class is left to every fit.
    pub(super) fn assign(
        &self,
        rows: &Rows<'_>,
        stratum: impl Fn(f64) -> usize,
        seed: u64,
    ) -> Result<Vec<Vec<usize>>> {
        let mut places = (0..rows.kept.len()).collect_vec();
        let (field, folds) = match self {
            Self::Random(count) => {
                let count = count.unwrap_or(DEFAULT_FOLDS.min(places.len()));
                if count > places.len() {
                    let allowed = format_args!("at most the number of rows, {}", places.len());
                    return Err(Error::parameter("folds", count as f64, allowed));
                }
                places.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
                let strata = rows.gather(&rows.target).into_iter().map(stratum).collect_vec();
                if !strata.iter().all_equal() {
                    places.sort_by_key(|&place| strata[place]);
                }
                let mut fold_of = strata;
                izip!(places, (0..count).cycle()).for_each(|(place, fold)| fold_of[place] = fold);
                let room = fold_of.len().div_ceil(count);
                let mut folds = (0..count).map(|_| Vec::with_capacity(room)).collect_vec();
                fold_of.iter().enumerate().for_each(|(place, &fold)| folds[fold].push(place));
                ("folds", folds)
            }
            Self::Given(given) => {
                let id = |&row: &usize| {
                    given
                        .integer(row)
                        .ok_or_else(|| given.refuse("fold", row, "ids must be whole numbers"))
                };
                let ids: Vec<i64> = rows.kept.iter().map(id).try_collect()?;
                places.sort_by_key(|&place| ids[place]);
                let folds = places.chunk_by(|&a, &b| ids[a] == ids[b]).take(MAX_FOLDS + 1);
                ("fold", folds.map(<[_]>::to_vec).collect_vec())
            }
        };
        match folds.len() {
            ..2 => Err(Error::new(
                Reason::TooFewRows,
                field,
                "gives only one fold of the usable rows; there must be two or more",
            )),
            2..=MAX_FOLDS => Ok(folds),
            _ => Err(Error::new(
                Reason::LimitExceeded,
                field,
                format!("has more than {MAX_FOLDS} ids, which is the limit"),
            )),
        }
    }
}
