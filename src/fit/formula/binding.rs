//! Binding a formula to a table: its terms and their contrasts, then its levels and knots.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use itertools::{Itertools, izip};

use super::basis::{Recipe, Wanted};
use super::terms::Terms;
use super::{Basis, Encoding, Expansion, Formula, Interned, Part, Variable};
use crate::error::{Error, Reason, Result, excerpt};
use crate::expression::{Expr, constant, fault, names_in};
use crate::fit::data::Table;
use crate::numeric::linear_algebra::dot;
use crate::numeric::{Claim, Context};

/// Comparing two terms takes about this long.
const NANOSECONDS_A_PAIR: f64 = 3.0;

/// A formula's terms on one table, whose rows have not been looked at.
pub struct Binding<'a> {
    text: String,
    table: &'a Table<'a>,
    pub response: Expr,
    pub intercept: bool,
    /// Each one that some term uses, with its name.
    variables: Vec<(String, Expr)>,
    terms: Vec<Vec<usize>>,
    offsets: Vec<Expr>,
    _memory: Option<Claim>,
}

impl<'a> Binding<'a> {
    /// Refuses a name that is no column. Without `may_have_intercept`, the formula has none.
    pub fn new(
        formula: &Formula,
        table: &'a Table<'a>,
        may_have_intercept: bool,
        context: &Context,
    ) -> Result<Self> {
        let constant = |name: &str| constant(name).filter(|_| !table.has(name));
        let resolved = |part: &Expr| {
            // A lone pi is far likelier to be a column that is missing than a constant term.
            let part = if part.as_name().is_some() {
                part.clone()
            } else {
                part.with_constants(&constant)
            };
            require_columns(&part, table).map(|()| part)
        };
        let response = resolved(&formula.response)?;
        let explained: HashSet<&str> = response.names().into_iter().map(|(name, _)| name).collect();
        let others = match formula.has_dot {
            true => table.names().filter(|name| !explained.contains(name)).collect_vec(),
            false => Vec::new(),
        };
        let Terms { variables, mut terms, intercept, offsets, memory } =
            Terms::new(&formula.right, &others, context)?;
        if intercept == Some(true) && !may_have_intercept {
            return Err(Error::new(
                Reason::InvalidParameter,
                "no_intercept",
                "is set, but the formula asks for an intercept",
            ));
        }

        let used = terms.iter().flatten().copied().sorted().dedup().collect_vec();
        terms
            .iter_mut()
            .flatten()
            .for_each(|variable| *variable = used.partition_point(|other| other < variable));
        // Contrasts and tests compare each term with the others that share a variable with it.
        let mut holders = vec![0.0; used.len()];
        terms.iter().flatten().for_each(|&variable| holders[variable] += 1.0);
        context.add_time(NANOSECONDS_A_PAIR * dot(&holders, &holders))?;

        let all: Vec<Expr> = variables.iter().map(resolved).try_collect()?;
        if let Some(twice) =
            used.iter().map(|&variable| &all[variable]).find(|variable| **variable == response)
        {
            return Err(twice.refuse("which is the response too"));
        }
        let offset = |call: &Expr| Ok::<_, Error>(Recipe::of(&resolved(call)?)?.argument.clone());
        Ok(Self {
            text: formula.text.clone(),
            table,
            intercept: intercept.unwrap_or(may_have_intercept),
            variables: used
                .iter()
                .map(|&place| (variables[place].label(), all[place].clone()))
                .collect(),
            offsets: offsets.iter().map(offset).try_collect()?,
            response,
            terms,
            _memory: memory,
        })
    }

    /// The columns that it uses, the response's first.
    pub fn columns(&self) -> Vec<&str> {
        let variables = self.variables.iter().map(|(_, variable)| variable);
        names_in([&self.response].into_iter().chain(variables).chain(&self.offsets))
    }

    /// Learns the levels and knots from the rows that `is_kept`. Gives the factors' codes too, and
    /// the memory that stands for them.
    pub fn learn(
        &self,
        is_kept: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<(Expansion<'a>, Vec<Claim>)> {
        let recipes: Vec<Recipe<'_>> =
            self.variables.iter().map(|(_, variable)| Recipe::of(variable)).try_collect()?;
        let (mut variables, mut codes, mut memory) = (Vec::new(), Vec::new(), Vec::new());
        for ((name, _), Recipe { argument, wanted }) in izip!(&self.variables, recipes) {
            context.proceed()?;
            let holds_numbers =
                argument.as_name().is_none_or(|name| self.table.numbers(name).is_ok());
            let (basis, own_codes) = match wanted {
                Wanted::Column if holds_numbers => (Basis::Linear, Vec::new()),
                Wanted::Fixed(basis) => (basis, Vec::new()),
                Wanted::Column | Wanted::Factor => {
                    let (levels, codes) =
                        Interned::new(argument, self.table, is_kept, context)?.learn(is_kept)?;
                    // The levels are held by the layout, the model and the reply.
                    let text: usize =
                        levels.iter().map(|level| 3 * (level.len() + size_of::<String>())).sum();
                    memory.extend(
                        context.claim((size_of_val(&codes[..]) + text) / size_of::<f64>())?,
                    );
                    (Basis::Levels(levels), codes)
                }
                wanted => {
                    (self.learn_curve(name, argument, &wanted, is_kept, context)?, Vec::new())
                }
            };
            variables.push(Variable { name: name.clone(), argument: argument.clone(), basis });
            codes.push(own_codes);
        }
        let encoding = Encoding {
            text: self.text.clone(),
            response: self.response.label(),
            response_levels: Vec::new(),
            terms: self.contrasts(&variables, context)?,
            variables,
            offsets: self.offsets.clone(),
        };
        Ok((Expansion::new(Cow::Owned(encoding), self.table, codes), memory))
    }

    fn learn_curve(
        &self,
        name: &str,
        argument: &Expr,
        wanted: &Wanted,
        is_kept: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<Basis> {
        let all = argument.whole(self.table, is_kept, context)?;
        let kept = (0..all.len()).filter(|&row| is_kept(row)).map(|row| all[row]).collect();
        let problem = match wanted.learn(kept) {
            Ok(basis) if basis.is_sound() => return Ok(basis),
            Ok(_) => {
                format!("has values too far apart or too close together for {}", excerpt(name))
            }
            Err(distinct) => format!(
                "has {distinct} distinct values, but {} needs {}. Ask for fewer columns",
                excerpt(name),
                wanted.width() + 1
            ),
        };
        Err(Error::new(Reason::InvalidValue, "table", problem).in_column(&argument.label()))
    }

    /// A factor is coded by contrasts if an earlier term holds the rest of its term, and otherwise by
    /// a dummy for every level (Chambers and Hastie 1992). With no intercept, the first factor stands for it.
    fn contrasts(&self, variables: &[Variable], context: &Context) -> Result<Vec<Vec<Part>>> {
        let is_factor = |variable: usize| matches!(variables[variable].basis, Basis::Levels(_));
        let (mut holders, mut coded) = (HashMap::<usize, Vec<&[usize]>>::default(), Vec::new());
        for term in &self.terms {
            context.proceed()?;
            let part = |&variable: &usize| {
                let rest = || term.iter().filter(move |&&other| other != variable);
                let is_held = |first| {
                    holders
                        .get(first)
                        .into_iter()
                        .flatten()
                        .any(|earlier| rest().all(|other| earlier.contains(other)))
                };
                Part {
                    variable,
                    contrasts: !is_factor(variable) || rest().next().is_none_or(is_held),
                }
            };
            coded.push(term.iter().map(part).collect_vec());
            term.iter().for_each(|&variable| holders.entry(variable).or_default().push(term));
        }
        if let Some(first) =
            coded.iter_mut().flatten().find(|part| !self.intercept && is_factor(part.variable))
        {
            first.contrasts = false;
        }
        Ok(coded)
    }
}

fn require_columns(part: &Expr, table: &Table<'_>) -> Result<()> {
    match part.names().into_iter().find(|(name, _)| !table.has(name)) {
        Some((name, place)) => {
            Err(fault(name, place.character, "which is no column of the table").in_column(name))
        }
        None => Ok(()),
    }
}
