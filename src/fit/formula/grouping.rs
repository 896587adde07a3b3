//! The terms on the right of `|`: reading them, learning their levels, and finding those in new rows.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::{Itertools, izip};

use super::Interned;
use super::factor::by_order;
use super::terms::MAX_ORDER;
use crate::error::{Error, Reason, Result, excerpt, quoted};
use crate::expression::{Expr, Function, Operator, Syntax};
use crate::fit::data::{GroupColumn, Grouping, GroupingFactor, MISSING, Table};
use crate::fit::limits::{MAX_GROUP_LEVELS, MAX_GROUPS};
use crate::numeric::Context;

/// Finding a row's level of one factor takes about this long.
const NANOSECONDS_A_CODE: f64 = 30.0;
/// The words of memory of a row while its levels of several factors are joined.
const WORDS_A_JOINED_ROW: usize = 8;

/// An absorbed factor or a random term, before any row has been seen.
#[derive(Clone)]
pub struct GroupTerm {
    pub factors: Vec<Expr>,
    pub slope: Option<Expr>,
    /// Where the formula has it, if it is random.
    pub random_at: Option<usize>,
}

/// The columns that `groups`, the right side of a `|`, takes for factors as they are.
pub fn bare_names(groups: &Expr) -> Vec<&str> {
    match &groups.kind {
        Syntax::Name(name) => vec![name],
        Syntax::Call(..) => Vec::new(),
        _ => groups.parts().into_iter().flat_map(bare_names).collect(),
    }
}

/// The factors of each term of `groups`. As in R, `a/b` is `a + a:b`, and `a^b` is `a:b`.
fn factor_sets(groups: &Expr) -> Result<Vec<Vec<Expr>>> {
    let joined = |left: &[Vec<Expr>], right: Vec<Vec<Expr>>| {
        let pairs = left.iter().cartesian_product(&right);
        pairs.map(|(left, right)| [&left[..], right].concat()).collect_vec()
    };
    let bounded = |sets: Vec<Vec<Expr>>| match sets.len() > MAX_GROUPS
        || sets.iter().any(|set| set.len() > MAX_ORDER)
    {
        true => Err(too_many_groups()),
        false => Ok(sets),
    };
    let refusal = || groups.refuse("where factors should be, joined by +, : or /");
    match &groups.kind {
        Syntax::Name(_) => Ok(vec![vec![groups.clone()]]),
        Syntax::Call(Function::Factor, arguments) if arguments.len() == 1 => {
            arguments[0].value.check_arithmetic().map(|()| vec![vec![arguments[0].value.clone()]])
        }
        Syntax::Call(..) => groups.check_arithmetic().map(|()| vec![vec![groups.clone()]]),
        Syntax::Group(inner) => factor_sets(inner),
        Syntax::Power(left, right) => bounded(joined(&factor_sets(left)?, factor_sets(right)?)),
        Syntax::Chain(first, rest) => {
            rest.iter().try_fold(factor_sets(first)?, |mut sets, (operator, part)| {
                let next = factor_sets(part)?;
                match operator {
                    Operator::Plus => sets.extend(next),
                    Operator::Colon => sets = joined(&sets, next),
                    Operator::Over => sets.extend(joined(&sets[sets.len() - 1..], next)),
                    _ => return Err(refusal()),
                }
                bounded(sets)
            })
        }
        _ => Err(refusal()),
    }
}

pub fn too_many_groups() -> Error {
    let problem = format!(
        "has more than {MAX_GROUPS} absorbed factors and random terms, or more than {MAX_ORDER} factors in one, which is the limit"
    );
    Error::new(Reason::LimitExceeded, "formula", problem)
}

impl GroupTerm {
    pub fn absorbed(groups: &Expr) -> Result<Vec<Self>> {
        let term = |factors| Self { factors, slope: None, random_at: None };
        Ok(factor_sets(groups)?.into_iter().map(term).collect())
    }

    /// Those of `(terms | groups)`. Only if they `are_independent` may a group have several effects.
    pub fn random(terms: &Expr, groups: &Expr, are_independent: bool) -> Result<Vec<Self>> {
        let parts = match &terms.kind {
            Syntax::Chain(first, rest) if matches!(rest[0].0, Operator::Plus | Operator::Minus) => {
                let rest = rest.iter().map(|(operator, part)| (*operator == Operator::Plus, part));
                [(true, &**first)].into_iter().chain(rest).collect()
            }
            _ => vec![(true, terms)],
        };
        let (mut has_intercept, mut slopes) = (true, Vec::new());
        for (is_added, part) in parts {
            match &part.kind {
                Syntax::Number(value @ (0.0 | 1.0)) => has_intercept = (*value == 1.0) == is_added,
                Syntax::Negate(one) if is_added && one.kind == Syntax::Number(1.0) => {
                    has_intercept = false
                }
                Syntax::Name(_) | Syntax::Call(..) if is_added => {
                    slopes.push(part.check_arithmetic().map(|()| Some(part.clone()))?);
                }
                _ => {
                    return Err(part.refuse(
                        "where 0, 1 or a column of numbers should be. For arithmetic, use I()",
                    ));
                }
            }
        }
        let effects = has_intercept.then_some(None).into_iter().chain(slopes).collect_vec();
        if effects.is_empty() {
            return Err(terms.refuse("which leaves the random term no effect"));
        }
        if effects.len() > 1 && !are_independent {
            return Err(terms.refuse(format_args!(
                "which asks for effects that are correlated. For independent ones, write ({} || {})",
                excerpt(&terms.to_string()),
                excerpt(&groups.to_string())
            )));
        }
        let random_at = Some(terms.place.character);
        let all = factor_sets(groups)?.into_iter().cartesian_product(effects);
        Ok(all.map(|(factors, slope)| Self { factors, slope, random_at }).collect())
    }

    pub fn name(&self) -> String {
        let factors = self.factors.iter().map(Expr::label).join(":");
        match (&self.slope, self.random_at) {
            (_, None) => factors,
            (None, _) => format!("(1 | {factors})"),
            (Some(slope), _) => format!("(0 + {} | {factors})", slope.label()),
        }
    }

    /// Learns its levels from the rows that `is_kept`.
    pub fn learn(
        &self,
        table: &Table<'_>,
        is_kept: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<GroupColumn> {
        context.add_time(NANOSECONDS_A_CODE * (table.rows() * self.factors.len()) as f64)?;
        let (mut factors, mut all_codes) = (Vec::new(), Vec::new());
        let _memory =
            context.claim(WORDS_A_JOINED_ROW * table.rows() * (self.factors.len() - 1))?;
        for argument in &self.factors {
            let interned =
                Interned::with_limit(argument, table, is_kept, MAX_GROUP_LEVELS, context)?;
            let (levels, codes) = interned.learn(is_kept)?;
            factors.push(GroupingFactor { argument: argument.clone(), levels });
            all_codes.push(codes);
        }
        let (mut codes, mut first_rows) = (all_codes[0].clone(), Vec::new());
        for next in &all_codes[1..] {
            let pairs = izip!(0..codes.len(), &codes, next)
                .map(|(row, &a, &b)| is_kept(row).then_some((a, b)));
            (first_rows, codes) =
                by_order(pairs, MAX_GROUP_LEVELS).map_err(|error| error.in_column(&self.name()))?;
        }
        let cells =
            first_rows.iter().flat_map(|&row| all_codes.iter().map(move |codes| codes[row]));
        let grouping = Grouping {
            term: self.name(),
            factors,
            cells: cells.collect(),
            slope: self.slope.clone(),
        };
        let slopes = slopes(&grouping, table, is_kept, context)?;
        Ok(GroupColumn { grouping: Arc::new(grouping), random_at: self.random_at, codes, slopes })
    }
}

fn slopes(
    grouping: &Grouping,
    table: &Table<'_>,
    is_used: &(dyn Fn(usize) -> bool + Sync),
    context: &Context,
) -> Result<Option<Vec<f64>>> {
    grouping
        .slope
        .as_ref()
        .map(|slope| Ok(slope.whole(table, is_used, context)?.into_vec()))
        .transpose()
}

/// The levels of some new rows.
pub struct GroupRows {
    /// A level that the grouping lacks has a code beyond its count.
    pub codes: Vec<u32>,
    pub slopes: Option<Vec<f64>>,
}

impl GroupRows {
    /// One for each of `tables`, in which a level that `grouping` lacks has the same code. Such a
    /// level is refused unless the term `is_random`.
    pub fn of_tables(
        grouping: &Grouping,
        is_random: bool,
        tables: &[(&str, &Table<'_>)],
        context: &Context,
    ) -> Result<Vec<Self>> {
        let factors = &grouping.factors;
        let mut labels: Vec<IndexSet<Cow<'_, str>, RandomState>> =
            factors.iter().map(|factor| factor.levels.iter().map(Cow::from).collect()).collect();
        let mut cells: IndexSet<Cow<'_, [u32]>, RandomState> =
            grouping.cells.chunks_exact(factors.len()).map(Cow::from).collect();
        let has_repeats =
            izip!(&labels, factors).any(|(set, factor)| set.len() < factor.levels.len());
        if has_repeats || cells.len() * factors.len() < grouping.cells.len() {
            return Err(Error::new(
                Reason::InvalidParameter,
                "model.groups",
                "lists a level twice",
            ));
        }
        let mut found = Vec::new();
        for &(field, table) in tables {
            let mut read = || {
                table.require_complete(grouping.columns(), context.isa()).map_err(|error| {
                    match is_random && grouping.slope.is_none() {
                        true => error.adding("To predict for the population, give it a new level"),
                        false => error,
                    }
                })?;
                let mut all_codes = Vec::new();
                for (factor, known) in izip!(factors, &mut labels) {
                    let interned = Interned::with_limit(
                        &factor.argument,
                        table,
                        &|_| true,
                        MAX_GROUP_LEVELS,
                        context,
                    )?;
                    all_codes.push(interned.extending(known));
                }
                let cell = |row: usize| all_codes.iter().map(|codes| codes[row]).collect_vec();
                let codes = match &all_codes[..] {
                    [only] => only.clone(),
                    _ => (0..table.rows())
                        .map(|row| cells.insert_full(cell(row).into()).0 as u32)
                        .collect(),
                };
                if let Some(row) = codes.iter().position(|&code| {
                    !is_random && code as usize >= grouping.count() || code == MISSING
                }) {
                    let label = izip!(&labels, cell(row))
                        .flat_map(|(known, code)| known.get_index(code as usize))
                        .join(":");
                    let problem = format!(
                        "is {}, a level that the model was not fitted to, so its effect is unknown. A random term, (1 | {}), can predict new levels",
                        quoted(&label),
                        grouping.factor_names()
                    );
                    return Err(Error::new(Reason::InvalidValue, "table", problem)
                        .at([row])
                        .in_column(&grouping.factor_names()));
                }
                Ok(Self { codes, slopes: slopes(grouping, table, &|_| true, context)? })
            };
            found.push(read().map_err(|error: Error| error.moved_to(field))?);
        }
        Ok(found)
    }

    /// What the effect of the level of `row` is multiplied by.
    pub fn slope(&self, row: usize) -> f64 {
        self.slopes.as_ref().map_or(1.0, |slopes| slopes[row])
    }
}
