//! The algebra of terms (Wilkinson and Rogers 1973), in the order that R's `terms` gives them.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::grouping::{GroupTerm, too_many_groups};
use crate::error::{Error, Reason, Result, excerpt};
use crate::expression::{Expr, Function, Operator, Syntax};
use crate::fit::limits::MAX_GROUPS;
use crate::numeric::{Claim, Context};

/// The most terms that crossing may make. Columns that are only added do not count.
const MAX_CROSSED: usize = 10_000;
/// The most variables in one interaction.
pub const MAX_ORDER: usize = 16;
/// The most terms that may be handled on the way, beyond one for each column. It bounds the time.
const MAX_STEPS: usize = 2_000_000;
/// Making, hashing and placing a term takes about this long.
const NANOSECONDS_A_STEP: f64 = 150.0;
/// The words of memory of a term of the highest order, in a set or with its contrasts.
const WORDS_A_TERM: usize = 4 * MAX_ORDER;
/// The memory of a set of up to this many terms is too little to claim.
const FEW_TERMS: usize = 32;

/// The places of its variables, ascending.
type Term = Vec<usize>;
type Set = IndexSet<Term>;

/// What the right side of a formula asks for.
pub struct Terms {
    /// In order of first appearance. Some may be in no term, having been taken out again.
    pub variables: Vec<Expr>,
    /// Main effects first, then interactions of two variables, and so on.
    pub terms: Vec<Term>,
    /// `None` if the formula does not say.
    pub intercept: Option<bool>,
    /// The calls of `offset`.
    pub offsets: Vec<Expr>,
    /// The random terms, and then the absorbed factors.
    pub groups: Vec<GroupTerm>,
    /// Stands for `terms`.
    pub memory: Option<Claim>,
}

impl Terms {
    /// `others` are the columns that `.` stands for.
    pub fn new(right: &Expr, others: &[&str], context: &Context) -> Result<Self> {
        let (right, absorbed) = match &right.kind {
            Syntax::Grouped { is_double: true, .. } => {
                return Err(right.refuse("but || belongs within the parentheses of a random term"));
            }
            Syntax::Grouped { terms, groups, .. } => (&**terms, GroupTerm::absorbed(groups)?),
            _ => (right, Vec::new()),
        };
        let mut algebra = Algebra {
            absorbed: &absorbed,
            random: Vec::new(),
            others,
            dot: None,
            context,
            variables: IndexMap::new(),
            intercept: None,
            offsets: Vec::new(),
            steps_left: MAX_STEPS + 2 * others.len(),
        };
        let terms = algebra.expand(right, TermRole::Added)?;
        let memory = algebra.hold(terms.len())?;
        let groups = algebra.random.into_iter().chain(absorbed.iter().cloned());
        let groups = groups.unique_by(GroupTerm::name).collect_vec();
        if groups.len() > MAX_GROUPS {
            return Err(too_many_groups());
        }
        Ok(Self {
            memory,
            groups,
            variables: algebra.variables.into_values().collect(),
            terms: terms.into_iter().sorted_by_key(Vec::len).collect(),
            intercept: algebra.intercept,
            offsets: algebra.offsets,
        })
    }
}

/// What is being done with a part of the formula.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TermRole {
    Added,
    Removed,
    Crossed,
}

impl TermRole {
    fn negated(self) -> Self {
        match self {
            Self::Added => Self::Removed,
            Self::Removed => Self::Added,
            Self::Crossed => Self::Crossed,
        }
    }
}

struct Algebra<'a> {
    absorbed: &'a [GroupTerm],
    random: Vec<GroupTerm>,
    others: &'a [&'a str],
    /// Their main effects, once `.` has been met.
    dot: Option<Set>,
    context: &'a Context,
    /// By their text.
    variables: IndexMap<String, Expr>,
    intercept: Option<bool>,
    offsets: Vec<Expr>,
    steps_left: usize,
}

fn is_comparison(part: &Expr) -> bool {
    matches!(&part.kind, Syntax::Chain(_, rest) if matches!(rest[0].0, Operator::Compare(_)))
}

fn too_large(what: String) -> Error {
    Error::new(
        Reason::LimitExceeded,
        "formula",
        format!("{what}, which is the limit. Cross fewer variables"),
    )
}

fn too_many_terms() -> Error {
    too_large(format!("expands to more than {MAX_CROSSED} terms"))
}

impl Algebra<'_> {
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.context.proceed()?;
        self.steps_left = (self.steps_left.checked_sub(steps))
            .ok_or_else(|| too_large(format!("takes more than {MAX_STEPS} steps to expand")))?;
        self.context.add_time(NANOSECONDS_A_STEP * steps as f64)
    }

    /// Claims the memory of a set of so many `terms`, unless they are more than crossing may make.
    fn hold(&self, terms: usize) -> Result<Option<Claim>> {
        match terms {
            _ if terms > MAX_CROSSED + self.variables.len() => Err(too_many_terms()),
            ..=FEW_TERMS => Ok(None),
            _ => self.context.claim(WORDS_A_TERM * terms),
        }
    }

    fn main_effect(&mut self, variable: &Expr) -> Term {
        let entry = self.variables.entry(variable.to_string());
        let place = entry.index();
        entry.or_insert_with(|| variable.clone());
        vec![place]
    }

    fn expand(&mut self, part: &Expr, role: TermRole) -> Result<Set> {
        match &part.kind {
            Syntax::Number(value @ (0.0 | 1.0)) if role != TermRole::Crossed => {
                self.intercept = Some((*value == 1.0) == (role == TermRole::Added));
                Ok(Set::new())
            }
            Syntax::Number(_) => Err(part.refuse("where only a 0 or 1 that is added or removed has a meaning. For arithmetic, use I()")),
            Syntax::Call(Function::Offset, _) if role == TermRole::Added => {
                self.offsets.extend(Some(part.clone()).filter(|part| !self.offsets.contains(part)));
                Ok(Set::new())
            }
            Syntax::Call(Function::Offset, _) => Err(part.refuse("but an offset can only be added")),
            Syntax::Call(Function::Smooth, _) => self.smooth(part),
            Syntax::Name(_) | Syntax::Call(..) => Ok(Set::from([self.main_effect(part)])),
            Syntax::Text(_) => Err(part.refuse("where a column should be. A name with spaces needs backticks, and not quotes")),
            Syntax::Grouped { terms, groups, is_double } if role == TermRole::Added => {
                self.random.extend(GroupTerm::random(terms, groups, *is_double)?);
                if self.random.len() > MAX_GROUPS { Err(too_many_groups()) } else { Ok(Set::new()) }
            }
            Syntax::Grouped { .. } => Err(part.refuse("but a random term can only be added")),
            Syntax::Group(inner) if is_comparison(inner) => Ok(Set::from([self.main_effect(inner)])),
            Syntax::Dot => {
                self.spend(self.others.len())?;
                let all = self.dot.take().unwrap_or_else(|| {
                    self.others.iter().map(|name| self.main_effect(&Expr::column(name))).collect()
                });
                Ok(self.dot.insert(all).clone())
            }
            Syntax::Group(inner) => self.expand(inner, role),
            Syntax::Negate(_) if role == TermRole::Crossed => Err(part.refuse("where a minus has no meaning. For arithmetic, use I()")),
            Syntax::Negate(inner) => self.expand(inner, role.negated()).map(|_| Set::new()),
            Syntax::Power(base, exponent) => self.power(base, exponent),
            Syntax::Chain(..) if is_comparison(part) => Err(part.refuse("which is a comparison. As a term, write it in parentheses")),
            Syntax::Chain(first, rest) => self.chain(first, rest, role),
        }
    }

    /// `s(x, by = f)` is `f + s(x):f`. Each curve has the mean 0, so without `f` all would share one height.
    fn smooth(&mut self, call: &Expr) -> Result<Set> {
        let Syntax::Call(function, arguments) = &call.kind else { return Err(Error::internal()) };
        let (by, others): (Vec<_>, Vec<_>) = arguments
            .iter()
            .cloned()
            .partition(|argument| argument.keyword.as_deref() == Some("by"));
        let curve = Expr { kind: Syntax::Call(*function, others), place: call.place.clone() };
        let curves = Set::from([self.main_effect(&curve)]);
        let by = match &by[..] {
            [] => return Ok(curves),
            [by] if matches!(by.value.kind, Syntax::Name(_) | Syntax::Call(..)) => &by.value,
            _ => return Err(call.refuse("but by must be one column or factor")),
        };
        let heights = self.expand(by, TermRole::Crossed)?;
        let curves = self.cross(&curves, &heights)?;
        let is_absorbed = self.absorbed.iter().any(|term| match &term.factors[..] {
            [factor] => factor.columns() == by.columns(),
            _ => false,
        });
        Ok(heights.into_iter().filter(|_| !is_absorbed).chain(curves).collect())
    }

    fn chain(&mut self, first: &Expr, rest: &[(Operator, Expr)], role: TermRole) -> Result<Set> {
        let is_sum = matches!(rest[0].0, Operator::Plus | Operator::Minus);
        let role = if is_sum { role } else { TermRole::Crossed };
        let mut left = self.expand(first, role)?;
        for (operator, part) in rest {
            let _left = self.hold(left.len())?;
            let right = self
                .expand(part, if *operator == Operator::Minus { role.negated() } else { role })?;
            self.spend(right.len() + if *operator == Operator::Plus { 0 } else { left.len() })?;
            match operator {
                Operator::Plus => left.extend(right),
                Operator::Minus => left.retain(|term| !right.contains(term)),
                Operator::Colon => left = self.cross(&left, &right)?,
                Operator::Compare(_) => return Err(Error::internal()),
                Operator::Times => {
                    let crossed = self.cross(&left, &right)?;
                    left.extend(right.into_iter().chain(crossed));
                }
                Operator::Over => {
                    let outer = left.iter().flatten().copied().sorted().dedup().collect();
                    left.extend(self.cross(&Set::from([outer]), &right)?);
                }
            }
        }
        Ok(left)
    }

    /// Every interaction of up to `exponent` of the terms of `base`.
    fn power(&mut self, base: &Expr, exponent: &Expr) -> Result<Set> {
        let order = match exponent.kind {
            Syntax::Number(order) if order >= 1.0 && order.fract() == 0.0 => order as usize,
            _ => {
                return Err(exponent
                    .refuse("where a whole number should be. For a power of a column, use I()"));
            }
        };
        let terms = self.expand(base, TermRole::Crossed)?;
        // R would drop the exponent in silence, and fit a line where a parabola was meant.
        if order > 1 && matches!(base.kind, Syntax::Name(_) | Syntax::Call(..)) {
            return Err(base.refuse(format_args!(
                "with ^{order}, which crosses terms. For the power, write I({}^{order})",
                excerpt(&base.to_string())
            )));
        }
        let mut all = terms.clone();
        for _ in 1..order.min(terms.len()) {
            all = self.cross(&terms, &all)?;
        }
        Ok(all)
    }

    /// The interaction of each term of `left` with each of `right`.
    fn cross(&mut self, left: &Set, right: &Set) -> Result<Set> {
        let _operand = self.hold(right.len())?;
        let _result = self.hold(left.len().saturating_mul(right.len()).min(MAX_CROSSED))?;
        let mut crossed = Set::new();
        for outer in left {
            self.spend(right.len())?;
            for inner in right {
                let term: Term =
                    outer.iter().merge(inner).dedup().copied().take(MAX_ORDER + 1).collect();
                if term.len() > MAX_ORDER {
                    return Err(too_large(format!(
                        "has an interaction of more than {MAX_ORDER} variables"
                    )));
                }
                if crossed.insert(term) && crossed.len() > MAX_CROSSED {
                    return Err(too_many_terms());
                }
            }
        }
        Ok(crossed)
    }
}
