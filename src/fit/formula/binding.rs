//! Binding a formula to a table: its terms and their contrasts, then its levels and knots.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use itertools::{Itertools, izip};

use super::curve_basis::CurveBasis;
use super::grouping::GroupTerm;
use super::recipe::{Recipe, Wanted};
use super::terms::Terms;
use super::{Basis, Encoding, Expansion, Formula, Interned, Part, Variable};
use crate::error::{Error, Reason, Result, excerpt, listed, quoted};
use crate::expression::{Expr, Syntax, constant, fault, names_in};
use crate::fit::data::{GroupColumn, Table};
use crate::fit::warning::{Concern, Warning};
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
    groups: Vec<GroupTerm>,
    _memory: Option<Claim>,
}

/// What a formula has learnt from the rows of its fit.
pub struct Learnt<'a> {
    pub expansion: Expansion<'a>,
    pub groups: Vec<GroupColumn>,
    pub warning: Option<Warning>,
    /// Stands for the codes and the levels.
    pub memory: Vec<Claim>,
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
        let mut explained: HashSet<&str> = response.columns().into_iter().collect();
        formula.right.visit(&mut |part| {
            if let Syntax::Grouped { groups, .. } = &part.kind {
                explained.extend(groups.columns());
            }
        });
        let others = match formula.has_dot {
            true => table.names().filter(|name| !explained.contains(name)).collect_vec(),
            false => Vec::new(),
        };
        let Terms { variables, mut terms, intercept, offsets, groups, memory } =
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
        // The levels of an absorbed factor hold a constant, whether or not the formula has one.
        let absorbs = groups.iter().any(|group| group.random_at.is_none());
        let group = |group: GroupTerm| {
            let factors: Vec<Expr> = group.factors.iter().map(resolved).try_collect()?;
            let slope = group.slope.as_ref().map(resolved).transpose()?;
            match factors.iter().chain(&slope).find(|part| **part == response) {
                Some(twice) => Err(twice.refuse("which is the response too")),
                None => Ok(GroupTerm { factors, slope, ..group }),
            }
        };
        Ok(Self {
            text: formula.text.clone(),
            table,
            groups: groups.into_iter().map(group).try_collect()?,
            intercept: absorbs || intercept.unwrap_or(may_have_intercept),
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
        let groups = self.groups.iter().flat_map(|group| group.factors.iter().chain(&group.slope));
        names_in([&self.response].into_iter().chain(variables).chain(&self.offsets).chain(groups))
    }

    /// Learns the levels and knots from the rows that `is_kept`.
    pub fn learn(
        &self,
        is_kept: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<Learnt<'a>> {
        let (table, rows) = (self.table, self.table.rows());
        let recipes: Vec<Recipe<'_>> =
            self.variables.iter().map(|(_, variable)| Recipe::of(variable)).try_collect()?;
        let (mut variables, mut codes, mut memory) = (Vec::new(), Vec::new(), Vec::new());
        let mut unlike_r = Vec::new();
        for ((name, _), Recipe { argument, wanted }) in izip!(&self.variables, recipes) {
            context.proceed()?;
            let holds_numbers = argument.as_name().is_none_or(|name| table.numbers(name).is_ok());
            let (mut intervals, mut is_unlike_r) = (None, false);
            let mut of_levels = |interned: Interned<'_>| -> Result<_> {
                let (levels, codes) = interned.learn(is_kept)?;
                // The levels are held by the layout, the model and the reply.
                let text: usize =
                    levels.iter().map(|level| 3 * (level.len() + size_of::<String>())).sum();
                memory.extend(context.claim((size_of_val(&codes[..]) + text) / size_of::<f64>())?);
                Ok((Basis::Levels(levels), codes))
            };
            let (basis, own_codes) = match wanted {
                Wanted::Column if holds_numbers => (Basis::Linear, Vec::new()),
                Wanted::Fixed(basis) => (basis, Vec::new()),
                Wanted::Column | Wanted::Factor { reference: None } => {
                    of_levels(Interned::new(argument, table, is_kept, context)?)?
                }
                Wanted::Factor { reference: Some(first) } => of_levels(
                    Interned::new(argument, table, is_kept, context)?.led_by(&first, is_kept)?,
                )?,
                Wanted::Cut { intervals: mut own, count } => {
                    if let Some(count) = count {
                        let (kept, all) = self.values(argument, is_kept, context)?;
                        own = own.spread_over(kept.into_iter(), count);
                        is_unlike_r =
                            all.is_some_and(|all| own.spread_over(all.into_iter(), count) != own);
                    }
                    if !own.is_sound() {
                        let problem = format!(
                            "has values too far apart or too close together for {}",
                            excerpt(name)
                        );
                        return Err(Error::new(Reason::InvalidValue, "table", problem)
                            .in_column(&argument.label()));
                    }
                    of_levels(Interned::of_intervals(
                        argument,
                        intervals.insert(own),
                        table,
                        is_kept,
                        context,
                    )?)?
                }
                Wanted::Curve(curve) => {
                    let basis;
                    (basis, is_unlike_r) =
                        self.learn_curve(name, argument, &curve, is_kept, context)?;
                    (basis, Vec::new())
                }
            };
            unlike_r.extend(is_unlike_r.then(|| quoted(name)));
            variables.push(Variable {
                name: name.clone(),
                argument: argument.clone(),
                basis,
                intervals,
            });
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
        // Each has a code and a slope for each row.
        memory.extend(context.claim(2 * rows * self.groups.len())?);
        let groups = context.map(&self.groups, |group| group.learn(table, is_kept, context))?;
        let warning = (!unlike_r.is_empty()).then(|| {
            Concern::SkippedRows.warning(format!(
                "{} took its knots, breaks or centre from the rows that were fitted. R takes them before it drops any, so its fit differs unless it is given these rows alone",
                listed(unlike_r.into_iter())
            ))
        });
        Ok(Learnt {
            expansion: Expansion::new(Cow::Owned(encoding), table, codes),
            groups,
            warning,
            memory,
        })
    }

    /// The values of `argument` at the kept rows and, if other rows have values, at all that do.
    fn values(
        &self,
        argument: &Expr,
        is_kept: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<(Vec<f64>, Option<Vec<f64>>)> {
        let all = argument.whole(self.table, is_kept, context)?;
        let kept = (0..all.len()).filter(|&row| is_kept(row)).map(|row| all[row]).collect_vec();
        let finite = || all.iter().copied().filter(|value| value.is_finite());
        let has_others = finite().count() > kept.len();
        Ok((kept, has_others.then(|| finite().collect())))
    }

    /// The basis, and whether the rows that are not kept would give R another.
    fn learn_curve(
        &self,
        name: &str,
        argument: &Expr,
        curve: &CurveBasis,
        is_kept: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<(Basis, bool)> {
        let ((kept, all), name) = (self.values(argument, is_kept, context)?, &excerpt(name));
        let basis = curve.learn(kept, name).map_err(|problem| {
            Error::new(Reason::InvalidValue, "table", problem).in_column(&argument.label())
        })?;
        let all = all.filter(|_| curve.differs_from_r());
        let is_unlike_r =
            all.is_some_and(|all| curve.learn(all, name).is_ok_and(|other| other != basis));
        Ok((basis, is_unlike_r))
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
