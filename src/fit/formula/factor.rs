//! From labels, or from numbers that are taken as labels, to the codes of a factor.

use std::borrow::Cow;
use std::hash::Hash;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet, HashSetExt};
use indexmap::IndexSet;
use itertools::Itertools;

use super::Intervals;
use crate::error::{Error, Number, Reason, Result, listed, quoted};
use crate::expression::Expr;
use crate::fit::data::{Column, MISSING, Table};
use crate::fit::limits::MAX_LEVELS;
use crate::numeric::{Claim, Context, Dtype, Tensor, float_rank};

/// Looking a label up takes about this long, and a nanosecond for each of its bytes.
const NANOSECONDS_A_LABEL: usize = 20;
/// The words of memory of a level in the lists and the tables that sort it.
const WORDS_A_LEVEL: usize = 12;

/// Each row's place among some levels, or [`MISSING`].
pub struct Interned<'a> {
    name: String,
    levels: Vec<Cow<'a, str>>,
    codes: Vec<u32>,
    /// The most levels that it may have. Counting stops there, so a column of ids costs little.
    most: usize,
    _memory: Option<Claim>,
}

impl<'a> Interned<'a> {
    /// The levels are in the column's own order, or else by code point or by value.
    pub fn new(
        argument: &Expr,
        table: &'a Table<'_>,
        is_used: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<Self> {
        Self::with_limit(argument, table, is_used, MAX_LEVELS, context)
    }

    /// As [`Interned::new`], with at `most` so many levels.
    pub fn with_limit(
        argument: &Expr,
        table: &'a Table<'_>,
        is_used: &(dyn Fn(usize) -> bool + Sync),
        most: usize,
        context: &Context,
    ) -> Result<Self> {
        let name = argument.label();
        let column = argument.as_name().map(|name| table.column(name)).transpose()?;
        // One column may be read for many variables, and for every item of a batch.
        let (labels, levels) = column.map(Column::labels).unwrap_or_default();
        let each = |label: &String| NANOSECONDS_A_LABEL + label.len();
        context.add_time(labels.iter().chain(levels).map(each).sum::<usize>() as f64)?;
        let distinct = levels.len() + if levels.is_empty() { table.rows().min(most) } else { 0 };
        let memory = context.claim(WORDS_A_LEVEL * distinct)?;
        let (levels, codes) = match column {
            Some(Column::Labels { values, levels }) => of_labels(values, levels, most),
            Some(Column::Codes { codes, levels }) => of_codes(codes, levels),
            Some(Column::Numbers(numbers)) => of_numbers(numbers, most),
            None => of_numbers(&argument.whole(table, is_used, context)?.into(), most),
        }
        .map_err(|error| error.in_column(&name))?;
        Ok(Self { name, levels, codes, most, _memory: memory })
    }

    /// The interval of each row's value. Refuses a used row that is in none.
    pub fn of_intervals(
        argument: &Expr,
        intervals: &Intervals,
        table: &Table<'_>,
        is_used: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<Self> {
        let (name, values) = (argument.label(), argument.whole(table, is_used, context)?);
        let levels = intervals.labels();
        let code = |(row, &value): (usize, &f64)| match intervals.place(value) {
            Some(place) => Ok(place as u32),
            None if !is_used(row) => Ok(MISSING),
            None => {
                let problem = format!(
                    "is {}, outside the intervals from {} to {}. Let the breaks reach to -Inf and Inf",
                    Number(value),
                    levels[0],
                    levels[levels.len() - 1]
                );
                Err(Error::new(Reason::InvalidValue, "table", problem).at([row]).in_column(&name))
            }
        };
        let codes = values.iter().enumerate().map(code).try_collect()?;
        let levels = levels.into_iter().map(Cow::from).collect();
        Ok(Self { name, levels, codes, most: MAX_LEVELS, _memory: None })
    }

    /// The same, with the level `reference` first. Some used row must have it.
    pub fn led_by(mut self, reference: &str, is_used: impl Fn(usize) -> bool) -> Result<Self> {
        let has_rows = |&place: &usize| {
            self.codes.iter().enumerate().any(|(row, &code)| code as usize == place && is_used(row))
        };
        let Some(first) = self.levels.iter().position(|level| level == reference).filter(has_rows)
        else {
            let known = listed(self.levels.iter().map(|level| quoted(level)));
            return Err(self.refuse(format!(
                "has no row to fit of the level {}; its levels are {known}",
                quoted(reference)
            )));
        };
        self.levels[..=first].rotate_right(1);
        let mut places = (0..self.levels.len() as u32).collect_vec();
        places[..=first].rotate_left(1);
        Ok(Self { codes: recoded(self.codes, &places), ..self })
    }

    /// The levels that the used rows have, and the codes among those.
    pub fn learn(self, is_used: impl Fn(usize) -> bool) -> Result<(Vec<String>, Vec<u32>)> {
        let mut seen = vec![false; self.levels.len()];
        for (row, &code) in self.codes.iter().enumerate().filter(|&(row, _)| is_used(row)) {
            *seen
                .get_mut(code as usize)
                .ok_or_else(|| self.refuse("is missing".to_owned()).at([row]))? = true;
        }
        let used = seen.iter().positions(|&seen| seen).collect_vec();
        if used.len() > self.most {
            return Err(too_many(self.most).in_column(&self.name));
        }
        let levels = used.iter().map(|&level| self.levels[level].to_string()).collect_vec();
        if let [only] = &levels[..] {
            return Err(self.refuse(format!(
                "has only one level, {}; a factor needs two. Leave it out",
                quoted(only)
            )));
        }
        let mut distinct = HashSet::with_capacity(levels.len());
        if let Some(twice) = levels.iter().find(|level| !distinct.insert(level.as_str())) {
            return Err(self.refuse(format!("lists the level {} twice", quoted(twice))));
        }
        let mut places = vec![MISSING; self.levels.len()];
        used.into_iter().zip(0..).for_each(|(level, place)| places[level] = place);
        Ok((levels, recoded(self.codes, &places)))
    }

    /// The codes among a model's `known` levels. Refuses a label that is none of them.
    pub fn among(self, known: &[String]) -> Result<Vec<u32>> {
        let places: HashMap<&str, u32> = known.iter().map(String::as_str).zip(0..).collect();
        let places =
            self.levels.iter().map(|level| *places.get(&**level).unwrap_or(&MISSING)).collect_vec();
        let is_unseen =
            |&code: &u32| places.get(code as usize).is_none_or(|&place| place == MISSING);
        let Some(row) = self.codes.iter().position(is_unseen) else {
            return Ok(recoded(self.codes, &places));
        };
        let label = self
            .levels
            .get(self.codes[row] as usize)
            .map_or("missing".to_owned(), |level| quoted(level));
        let known = listed(known.iter().map(|level| quoted(level)));
        Err(self
            .refuse(format!("is {label}, a level that the model was not fitted to; it has {known}"))
            .at([row]))
    }

    /// The codes among `known` levels, to which each label that is none of them is added.
    pub fn extending<'k>(self, known: &mut IndexSet<Cow<'k, str>, RandomState>) -> Vec<u32>
    where
        'a: 'k,
    {
        let places = self.levels.into_iter().map(|level| known.insert_full(level).0 as u32);
        recoded(self.codes, &places.collect_vec())
    }

    fn refuse(&self, problem: String) -> Error {
        Error::new(Reason::InvalidValue, "table", problem).in_column(&self.name)
    }
}

fn too_many(most: usize) -> Error {
    let advice = match most {
        MAX_LEVELS => {
            "If it only names rows, leave it out; if it names groups, absorb it, as in y ~ x | firm"
        }
        _ => "Fit its levels in parts",
    };
    let problem = format!("has more than {most} levels, which is the limit of a factor. {advice}");
    Error::new(Reason::LimitExceeded, "table", problem)
}

fn recoded(mut codes: Vec<u32>, places: &[u32]) -> Vec<u32> {
    codes
        .iter_mut()
        .for_each(|code| *code = places.get(*code as usize).copied().unwrap_or(MISSING));
    codes
}

type LevelsAndCodes<'a> = Result<(Vec<Cow<'a, str>>, Vec<u32>)>;

/// For each distinct one of `keys`, ascending, the first row that has it; and each row's code.
pub fn by_order<K: Hash + Ord>(
    keys: impl ExactSizeIterator<Item = Option<K>>,
    most: usize,
) -> Result<(Vec<usize>, Vec<u32>)> {
    let mut distinct: IndexSet<K, RandomState> = IndexSet::default();
    let (mut first_rows, mut codes) = (Vec::new(), Vec::with_capacity(keys.len()));
    for (row, key) in keys.enumerate() {
        let (code, is_new) = key.map_or((MISSING as usize, false), |key| distinct.insert_full(key));
        if is_new && code == most {
            return Err(too_many(most));
        } else if is_new {
            first_rows.push(row);
        }
        codes.push(code as u32);
    }
    let order = (0..distinct.len()).sorted_by_key(|&code| &distinct[code]).collect_vec();
    let mut places = vec![0; order.len()];
    order.iter().zip(0..).for_each(|(&code, place)| places[code] = place);
    Ok((order.into_iter().map(|code| first_rows[code]).collect(), recoded(codes, &places)))
}

fn of_labels<'a>(values: &'a [String], order: &'a [String], most: usize) -> LevelsAndCodes<'a> {
    let (rows, codes) =
        by_order(values.iter().map(|value| Some(value).filter(|value| !value.is_empty())), most)?;
    if order.is_empty() {
        return Ok((rows.into_iter().map(|row| values[row].as_str().into()).collect(), codes));
    }
    let places: HashMap<&String, u32> = order.iter().zip(0..).collect();
    let places = rows.into_iter().map(|row| {
        places.get(&values[row]).copied().ok_or_else(|| {
            let problem = format!("is {}, which is not among its levels", quoted(&values[row]));
            Error::new(Reason::InvalidValue, "table", problem).at([row])
        })
    });
    Ok((
        order.iter().map(Cow::from).collect(),
        recoded(codes, &places.collect::<Result<Vec<_>>>()?),
    ))
}

fn of_codes<'a>(codes: &Tensor<'_>, levels: &'a [String]) -> LevelsAndCodes<'a> {
    let mut known = Vec::with_capacity(codes.len());
    for row in 0..codes.len() {
        known.push(match codes.integer(row) {
            Some(-1) => MISSING,
            None if codes.get(row).is_nan() => MISSING,
            Some(code) if (0..levels.len() as i64).contains(&code) => code as u32,
            _ => {
                let allowed = format!(
                    "a code is the place of one of the {} levels, from 0, or -1 for none",
                    levels.len()
                );
                return Err(codes.refuse("table", row, allowed));
            }
        });
    }
    Ok((levels.iter().map(Cow::from).collect(), known))
}

/// Each level is the number as a caller would type it, so it matches the same label in any type.
fn of_numbers(numbers: &Tensor<'_>, most: usize) -> LevelsAndCodes<'static> {
    let keys = (0..numbers.len()).map(|row| match numbers.dtype() {
        Dtype::Int64 => numbers.integer(row),
        _ => Some(numbers.get(row)).filter(|number| !number.is_nan()).map(float_rank),
    });
    let (rows, codes) = by_order(keys, most)?;
    let label = |row| if numbers.get(row) == 0.0 { "0".into() } else { numbers.text(row).into() };
    Ok((rows.into_iter().map(label).collect(), codes))
}
