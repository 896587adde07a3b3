//! The tree of an expression, and its text as R would print it.

use std::fmt::{self, Display, Write};
use std::ops::Range;

use itertools::Itertools;

use super::{Function, NamedCurve};
use crate::error::{Error, Number, Reason, excerpt, quoted};

/// A part of a formula. Within a function's argument it is arithmetic, and elsewhere it is made of terms.
#[derive(Clone, Debug)]
pub struct Expr {
    pub(crate) kind: Syntax,
    pub(crate) place: Position,
}

/// Where a part's first token stands in the text.
#[derive(Clone, Debug, Default)]
pub struct Position {
    /// In characters, from 1.
    pub character: usize,
    pub bytes: Range<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Syntax {
    Number(f64),
    Name(String),
    /// A label in quotes.
    Text(String),
    Dot,
    Group(Box<Expr>),
    Negate(Box<Expr>),
    Power(Box<Expr>, Box<Expr>),
    /// Operators of one precedence, applied from the left. It is flat, so a long sum is not deep.
    Chain(Box<Expr>, Vec<(Operator, Expr)>),
    Call(Function, Vec<Argument>),
    /// `terms | groups`, or with `||` if it `is_double`.
    Grouped {
        terms: Box<Expr>,
        groups: Box<Expr>,
        is_double: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Plus,
    Minus,
    Times,
    Over,
    Colon,
    /// It gives 1 if it holds, and otherwise 0.
    Compare(Comparison),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
}

/// The name of infinity, within `c()`.
pub const INFINITY: &str = "Inf";

/// A sign comes before any that it starts with.
pub const COMPARISONS: [(&str, Comparison); 6] = [
    ("<=", Comparison::AtMost),
    (">=", Comparison::AtLeast),
    ("==", Comparison::Equal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub keyword: Option<String>,
    pub value: Expr,
}

/// Two parts are equal wherever they stand.
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

impl Expr {
    /// The column of this name.
    pub fn column(name: &str) -> Self {
        Self { kind: Syntax::Name(name.to_owned()), place: Position::default() }
    }

    /// The column's name, if it is just a column.
    pub fn as_name(&self) -> Option<&str> {
        match &self.kind {
            Syntax::Name(name) => Some(name),
            _ => None,
        }
    }

    /// The names in it, each once.
    pub fn columns(&self) -> Vec<&str> {
        names_in(std::iter::once(self))
    }

    /// How a summary or a message shows it: a lone column has no backticks.
    pub fn label(&self) -> String {
        self.as_name().map_or_else(|| self.to_string(), str::to_owned)
    }

    /// How many parts it has, itself included.
    pub(crate) fn size(&self) -> usize {
        let mut size = 0;
        self.visit(&mut |_| size += 1);
        size
    }

    /// The length of all the names in it.
    pub(crate) fn name_bytes(&self) -> usize {
        self.names().iter().map(|(name, _)| name.len()).sum()
    }

    /// The curve and its argument, if it is a call of a named curve.
    pub(crate) fn as_named_curve(&self) -> Option<(NamedCurve, &Self)> {
        match &self.kind {
            Syntax::Call(Function::Named(shape), arguments) => match &arguments[..] {
                [Argument { keyword: None, value }] => Some((*shape, value)),
                _ => None,
            },
            _ => None,
        }
    }

    /// The column, the label and whether they are to be equal, if it compares a column with a label.
    pub(crate) fn as_label_test(&self) -> Option<(&str, &str, bool)> {
        use Comparison::{Equal, Unequal};
        let Syntax::Chain(left, rest) = &self.kind else { return None };
        let [(Operator::Compare(test @ (Equal | Unequal)), right)] = &rest[..] else { return None };
        match (&left.kind, &right.kind) {
            (Syntax::Name(name), Syntax::Text(label))
            | (Syntax::Text(label), Syntax::Name(name)) => Some((name, label, *test == Equal)),
            _ => None,
        }
    }

    pub(crate) fn parts(&self) -> Vec<&Self> {
        match &self.kind {
            Syntax::Number(_) | Syntax::Name(_) | Syntax::Text(_) | Syntax::Dot => Vec::new(),
            Syntax::Grouped { terms, groups, .. } => vec![terms, groups],
            Syntax::Group(inner) | Syntax::Negate(inner) => vec![inner],
            Syntax::Power(base, exponent) => vec![base, exponent],
            Syntax::Chain(first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|(_, part)| part)).collect()
            }
            Syntax::Call(_, arguments) => {
                arguments.iter().map(|argument| &argument.value).collect()
            }
        }
    }

    /// Calls `see` with it and with everything in it, left to right.
    pub(crate) fn visit<'a>(&'a self, see: &mut impl FnMut(&'a Self)) {
        see(self);
        self.parts().into_iter().for_each(|part| part.visit(see));
    }

    pub(crate) fn names(&self) -> Vec<(&str, &Position)> {
        let mut names = Vec::new();
        self.visit(&mut |part| names.extend(part.as_name().map(|name| (name, &part.place))));
        names
    }

    pub(crate) fn has_dot(&self) -> bool {
        self.kind == Syntax::Dot || self.parts().into_iter().any(Self::has_dot)
    }

    /// A copy in which each name that `value_of` knows is that number.
    pub(crate) fn with_constants(&self, value_of: &impl Fn(&str) -> Option<f64>) -> Self {
        self.rewritten(&|part| value_of(part.as_name()?).map(Syntax::Number))
    }

    /// A copy in which each part is what `replacement` gives for it, if that is anything.
    pub(crate) fn rewritten(&self, replacement: &impl Fn(&Self) -> Option<Syntax>) -> Self {
        let within = |part: &Self| part.rewritten(replacement);
        let kind = replacement(self).unwrap_or_else(|| match &self.kind {
            Syntax::Number(_) | Syntax::Name(_) | Syntax::Text(_) | Syntax::Dot => {
                self.kind.clone()
            }
            Syntax::Grouped { terms, groups, is_double } => Syntax::Grouped {
                terms: within(terms).into(),
                groups: within(groups).into(),
                is_double: *is_double,
            },
            Syntax::Group(inner) => Syntax::Group(within(inner).into()),
            Syntax::Negate(inner) => Syntax::Negate(within(inner).into()),
            Syntax::Power(base, exponent) => {
                Syntax::Power(within(base).into(), within(exponent).into())
            }
            Syntax::Chain(first, rest) => Syntax::Chain(
                within(first).into(),
                rest.iter().map(|(operator, part)| (*operator, within(part))).collect(),
            ),
            Syntax::Call(function, arguments) => {
                let arguments = arguments.iter().map(|argument| Argument {
                    keyword: argument.keyword.clone(),
                    value: within(&argument.value),
                });
                Syntax::Call(*function, arguments.collect())
            }
        });
        Self { kind, place: self.place.clone() }
    }

    /// Refuses this part of the formula, saying `why`.
    pub(crate) fn refuse(&self, why: impl Display) -> Error {
        fault(&self.label(), self.place.character, why)
    }
}

/// The names that `expressions` use, each once.
pub fn names_in<'a>(expressions: impl Iterator<Item = &'a Expr>) -> Vec<&'a str> {
    expressions.flat_map(Expr::names).map(|(name, _)| name).unique().collect()
}

/// Refuses the `text` at `position` of a formula.
pub fn fault(text: &str, position: usize, why: impl Display) -> Error {
    let problem = format!("has {} at position {position}, {why}", quoted(text));
    Error::new(Reason::InvalidParameter, "formula", problem)
}

/// Advice on a `name` that is none of the `known` ones: the nearest if one is near, and otherwise all.
pub fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    /// Longer names are no slips of the hand, and would take long to compare.
    const LONGEST: usize = 64;
    /// A list has room for all the functions, and stops there.
    const MOST_LISTED: usize = super::function::FUNCTIONS.len();
    let short = known.clone().filter(|known| known.len().max(name.len()) <= LONGEST);
    let distance = |known: &str| strsim::osa_distance(&known.to_lowercase(), &name.to_lowercase());
    match short.map(|known| (distance(known), known)).min_by_key(|&(distance, _)| distance) {
        Some((distance, nearest)) if 3 * distance <= name.len().max(nearest.len()) => {
            format!("did you mean {}?", spelled(nearest))
        }
        _ => format!(
            "there are {}",
            known.take(MOST_LISTED).map(|known| excerpt(&spelled(known))).join(", ")
        ),
    }
}

pub fn starts_name(c: char) -> bool {
    c.is_alphabetic() || c == '.' || c == '_'
}

pub fn continues_name(c: char) -> bool {
    // Combining accents are neither letters nor digits.
    c.is_alphanumeric() || c == '.' || c == '_' || ('\u{300}'..='\u{36f}').contains(&c)
}

/// `name`, in backticks if it needs them.
pub fn spelled(name: &str) -> String {
    let is_number = name
        .strip_prefix('.')
        .is_some_and(|rest| rest.chars().next().is_none_or(|c| c.is_ascii_digit()));
    if name.starts_with(starts_name) && name.chars().all(continues_name) && !is_number {
        return name.to_owned();
    }
    format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`"))
}

impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Syntax::Number(f64::INFINITY) => f.write_str(INFINITY),
            Syntax::Number(value) => Number(*value).fmt(f),
            Syntax::Text(label) => {
                write!(f, "\"{}\"", label.replace('\\', "\\\\").replace('"', "\\\""))
            }
            Syntax::Grouped { terms, groups, is_double } => {
                write!(f, "{terms} {} {groups}", if *is_double { "||" } else { "|" })
            }
            Syntax::Name(name) => f.write_str(&spelled(name)),
            Syntax::Dot => f.write_char('.'),
            Syntax::Group(inner) => write!(f, "({inner})"),
            Syntax::Negate(inner) => write!(f, "-{inner}"),
            Syntax::Power(base, exponent) => write!(f, "{base}^{exponent}"),
            Syntax::Chain(first, rest) => {
                first.fmt(f)?;
                rest.iter().try_for_each(|(operator, part)| {
                    let sign = match operator {
                        Operator::Plus => " + ",
                        Operator::Minus => " - ",
                        Operator::Times => " * ",
                        Operator::Over => "/",
                        Operator::Colon => ":",
                        Operator::Compare(comparison) => {
                            let signs = COMPARISONS.iter().filter(|(_, known)| known == comparison);
                            return write!(f, " {} {part}", signs.map(|(sign, _)| sign).format(""));
                        }
                    };
                    write!(f, "{sign}{part}")
                })
            }
            Syntax::Call(function, arguments) => {
                write!(f, "{}(", function.name())?;
                for (place, Argument { keyword, value }) in arguments.iter().enumerate() {
                    f.write_str(if place == 0 { "" } else { ", " })?;
                    keyword.iter().try_for_each(|keyword| write!(f, "{} = ", spelled(keyword)))?;
                    value.fmt(f)?;
                }
                f.write_char(')')
            }
        }
    }
}
