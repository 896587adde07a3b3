//! The tree of a formula, and its text as R would print it.

use std::fmt::{self, Display, Write};
use std::ops::Range;

use super::columns_of;
use crate::error::{Error, Number, Reason, quoted};
use crate::fit::curve::Shape;

/// A part of a formula. Within a function's argument it is arithmetic, and elsewhere it is made of terms.
#[derive(Clone, Debug)]
pub struct Expr {
    pub(in crate::fit) kind: Kind,
    pub(super) place: Place,
}

/// Where a part's first token stands in the text.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// In characters, from 1.
    pub position: usize,
    pub bytes: Range<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Number(f64),
    Name(String),
    Dot,
    Group(Box<Expr>),
    Negate(Box<Expr>),
    Power(Box<Expr>, Box<Expr>),
    /// Operators of one precedence, applied from the left. It is flat, so a long sum is not deep.
    Chain(Box<Expr>, Vec<(Operator, Expr)>),
    Call(Function, Vec<Argument>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Plus,
    Minus,
    Times,
    Over,
    Colon,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub keyword: Option<String>,
    pub value: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Identity,
    Log,
    Log2,
    Log10,
    Log1p,
    Sqrt,
    Exp,
    Abs,
    Sin,
    Cos,
    Atan,
    Factor,
    Poly,
    Bs,
    Ns,
    Fourier,
    Offset,
    /// A curve that finds its own start.
    Named(Shape),
}

/// Of two names for one function, the first is printed.
pub const FUNCTIONS: [(&str, Function); 24] = [
    ("I", Function::Identity),
    ("log", Function::Log),
    ("log2", Function::Log2),
    ("log10", Function::Log10),
    ("log1p", Function::Log1p),
    ("sqrt", Function::Sqrt),
    ("exp", Function::Exp),
    ("abs", Function::Abs),
    ("sin", Function::Sin),
    ("cos", Function::Cos),
    ("atan", Function::Atan),
    ("factor", Function::Factor),
    ("C", Function::Factor),
    ("as.factor", Function::Factor),
    ("poly", Function::Poly),
    ("bs", Function::Bs),
    ("ns", Function::Ns),
    ("fourier", Function::Fourier),
    ("offset", Function::Offset),
    ("logistic4", Function::Named(Shape::Logistic4)),
    ("exponential", Function::Named(Shape::Exponential)),
    ("michaelis_menten", Function::Named(Shape::MichaelisMenten)),
    ("power", Function::Named(Shape::Power)),
    ("peak", Function::Named(Shape::Peak)),
];

impl Function {
    pub fn name(self) -> &'static str {
        FUNCTIONS.iter().find(|(_, function)| *function == self).map_or("", |(name, _)| name)
    }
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
        Self { kind: Kind::Name(name.to_owned()), place: Place::default() }
    }

    /// The column's name, if it is just a column.
    pub fn as_name(&self) -> Option<&str> {
        match &self.kind {
            Kind::Name(name) => Some(name),
            _ => None,
        }
    }

    /// The names in it, each once.
    pub fn columns(&self) -> Vec<&str> {
        columns_of(std::iter::once(self))
    }

    /// How a summary or a message shows it: a lone column has no backticks.
    pub fn label(&self) -> String {
        self.as_name().map_or_else(|| self.to_string(), str::to_owned)
    }

    /// How many parts it has, itself included.
    pub(in crate::fit) fn size(&self) -> usize {
        let mut size = 0;
        self.visit(&mut |_| size += 1);
        size
    }

    /// How deeply its parts are nested.
    pub(super) fn depth(&self) -> usize {
        1 + self.parts().into_iter().map(Self::depth).max().unwrap_or(0)
    }

    /// The length of all the names in it.
    pub(in crate::fit) fn name_bytes(&self) -> usize {
        self.names().iter().map(|(name, _)| name.len()).sum()
    }

    /// The curve and its argument, if it is a call of a named curve.
    pub(in crate::fit) fn as_named_curve(&self) -> Option<(Shape, &Self)> {
        match &self.kind {
            Kind::Call(Function::Named(shape), arguments) => match &arguments[..] {
                [Argument { keyword: None, value }] => Some((*shape, value)),
                _ => None,
            },
            _ => None,
        }
    }

    pub(super) fn parts(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::Number(_) | Kind::Name(_) | Kind::Dot => Vec::new(),
            Kind::Group(inner) | Kind::Negate(inner) => vec![inner],
            Kind::Power(base, exponent) => vec![base, exponent],
            Kind::Chain(first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|(_, part)| part)).collect()
            }
            Kind::Call(_, arguments) => arguments.iter().map(|argument| &argument.value).collect(),
        }
    }

    /// Calls `see` with it and with everything in it, left to right.
    pub(super) fn visit<'a>(&'a self, see: &mut impl FnMut(&'a Self)) {
        see(self);
        self.parts().into_iter().for_each(|part| part.visit(see));
    }

    pub(super) fn names(&self) -> Vec<(&str, &Place)> {
        let mut names = Vec::new();
        self.visit(&mut |part| names.extend(part.as_name().map(|name| (name, &part.place))));
        names
    }

    pub(super) fn has_dot(&self) -> bool {
        self.kind == Kind::Dot || self.parts().into_iter().any(Self::has_dot)
    }

    /// A copy in which each name that `value_of` knows is that number.
    pub(super) fn with_constants(&self, value_of: &impl Fn(&str) -> Option<f64>) -> Self {
        let within = |part: &Self| part.with_constants(value_of);
        let kind = match &self.kind {
            Kind::Name(name) => value_of(name).map_or_else(|| self.kind.clone(), Kind::Number),
            Kind::Number(_) | Kind::Dot => self.kind.clone(),
            Kind::Group(inner) => Kind::Group(within(inner).into()),
            Kind::Negate(inner) => Kind::Negate(within(inner).into()),
            Kind::Power(base, exponent) => {
                Kind::Power(within(base).into(), within(exponent).into())
            }
            Kind::Chain(first, rest) => Kind::Chain(
                within(first).into(),
                rest.iter().map(|(operator, part)| (*operator, within(part))).collect(),
            ),
            Kind::Call(function, arguments) => {
                let arguments = arguments.iter().map(|argument| Argument {
                    keyword: argument.keyword.clone(),
                    value: within(&argument.value),
                });
                Kind::Call(*function, arguments.collect())
            }
        };
        Self { kind, place: self.place.clone() }
    }

    /// Refuses this part of the formula, saying `why`.
    pub(in crate::fit) fn refuse(&self, why: impl Display) -> Error {
        fault(&self.label(), self.place.position, why)
    }
}

/// Refuses the `text` at `position` of a formula.
pub fn fault(text: &str, position: usize, why: impl Display) -> Error {
    let problem = format!("has {} at position {position}, {why}", quoted(text));
    Error::new(Reason::InvalidParameter, "formula", problem)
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
            Kind::Number(value) => Number(*value).fmt(f),
            Kind::Name(name) => f.write_str(&spelled(name)),
            Kind::Dot => f.write_char('.'),
            Kind::Group(inner) => write!(f, "({inner})"),
            Kind::Negate(inner) => write!(f, "-{inner}"),
            Kind::Power(base, exponent) => write!(f, "{base}^{exponent}"),
            Kind::Chain(first, rest) => {
                first.fmt(f)?;
                rest.iter().try_for_each(|(operator, part)| {
                    let sign = match operator {
                        Operator::Plus => " + ",
                        Operator::Minus => " - ",
                        Operator::Times => " * ",
                        Operator::Over => "/",
                        Operator::Colon => ":",
                    };
                    write!(f, "{sign}{part}")
                })
            }
            Kind::Call(function, arguments) => {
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
