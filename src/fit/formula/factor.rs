//! From labels, or from numbers that are taken as labels, to the codes of a factor.

use std::borrow::Cow;
use std::hash::Hash;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::Itertools;

use crate::error::{Error, Reason, Result, listed, quoted};
use crate::expression::Expr;
use crate::fit::data::{Column, MISSING, Table};
use crate::numeric::{Claim, Context, Dtype, Tensor, float_rank};

/// The most distinct values of one factor. Counting stops there, so a column of ids costs little.
const MAX_LEVELS: usize = 100_000;
/// Looking a label up takes about this long, and a nanosecond for each of its bytes.
const NANOSECONDS_A_LABEL: usize = 20;
/// The words of memory of a level in the lists and the tables that sort it.
const WORDS_A_LEVEL: usize = 12;

/// Each row's place among some levels, or [`MISSING`].
pub struct Interned<'a> {
    name: String,
    levels: Vec<Cow<'a, str>>,
    codes: Vec<u32>,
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
        let name = argument.label();
        let column = argument.as_name().map(|name| table.column(name)).transpose()?;
        // One column may be read for many variables, and for every item of a batch.
        let (labels, levels) = column.map(Column::labels).unwrap_or_default();
        let each = |label: &String| NANOSECONDS_A_LABEL + label.len();
        context.add_time(labels.iter().chain(levels).map(each).sum::<usize>() as f64)?;
        let distinct = levels.len() + labels.len().min(MAX_LEVELS);
        let memory = context.claim(WORDS_A_LEVEL * distinct)?;
        let (levels, codes) = match column {
            Some(Column::Labels { values, levels }) => of_labels(values, levels),
            Some(Column::Codes { codes, levels }) => of_codes(codes, levels),
            Some(Column::Numbers(numbers)) => of_numbers(numbers),
            None => of_numbers(&argument.whole(table, is_used, context)?.into()),
        }
        .map_err(|error| error.in_column(&name))?;
        Ok(Self { name, levels, codes, _memory: memory })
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
        if used.len() > MAX_LEVELS {
            return Err(too_many().in_column(&self.name));
        }
        let levels = used.iter().map(|&level| self.levels[level].to_string()).collect_vec();
        if let [only] = &levels[..] {
            return Err(self.refuse(format!(
                "has only one level, {}; a factor needs two. Leave it out",
                quoted(only)
            )));
        }
        if let Some(twice) = levels.iter().duplicates().next() {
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

    fn refuse(&self, problem: String) -> Error {
        Error::new(Reason::InvalidValue, "table", problem).in_column(&self.name)
    }
}

fn too_many() -> Error {
    let problem = format!(
        "has more than {MAX_LEVELS} levels, which is the limit of a factor. If it only names rows, leave it out"
    );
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
fn by_order<K: Hash + Ord>(
    keys: impl ExactSizeIterator<Item = Option<K>>,
) -> Result<(Vec<usize>, Vec<u32>)> {
    let mut distinct: IndexSet<K, RandomState> = IndexSet::default();
    let (mut first_rows, mut codes) = (Vec::new(), Vec::with_capacity(keys.len()));
    for (row, key) in keys.enumerate() {
        let (code, is_new) = key.map_or((MISSING as usize, false), |key| distinct.insert_full(key));
        if is_new && code == MAX_LEVELS {
            return Err(too_many());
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

fn of_labels<'a>(values: &'a [String], order: &'a [String]) -> LevelsAndCodes<'a> {
    let (rows, codes) =
        by_order(values.iter().map(|value| Some(value).filter(|value| !value.is_empty())))?;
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
fn of_numbers(numbers: &Tensor<'_>) -> LevelsAndCodes<'static> {
    let keys = (0..numbers.len()).map(|row| match numbers.dtype() {
        Dtype::Int64 => numbers.integer(row),
        _ => Some(numbers.get(row)).filter(|number| !number.is_nan()).map(float_rank),
    });
    let (rows, codes) = by_order(keys)?;
    let label = |row| if numbers.get(row) == 0.0 { "0".into() } else { numbers.text(row).into() };
    Ok((rows.into_iter().map(label).collect(), codes))
}
