//! The functions and the constants that the language knows.

use std::f64::consts::PI;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Identity,
    Log,
    Log2,
    Log10,
    Log1p,
    Sqrt,
    Exp,
    Expm1,
    Abs,
    Sin,
    Cos,
    Atan,
    Tanh,
    Sigmoid,
    Softplus,
    LogAddExp,
    Lgamma,
    Pnorm,
    LogPnorm,
    IfElse,
    Min,
    Max,
    /// R's names for `min` and `max` of each row.
    Pmin,
    Pmax,
    Factor,
    Relevel,
    Cut,
    Scale,
    Smooth,
    /// A list of numbers.
    Combine,
    Poly,
    Bs,
    Ns,
    Fourier,
    Offset,
    /// A time and an event, as the response of Cox's loss.
    Surv,
    /// A curve that finds its own start.
    Named(NamedCurve),
}

/// Of two names for one function, the first is printed.
pub const FUNCTIONS: [(&str, Function); 43] = [
    ("I", Function::Identity),
    ("log", Function::Log),
    ("log2", Function::Log2),
    ("log10", Function::Log10),
    ("log1p", Function::Log1p),
    ("sqrt", Function::Sqrt),
    ("exp", Function::Exp),
    ("expm1", Function::Expm1),
    ("abs", Function::Abs),
    ("sin", Function::Sin),
    ("cos", Function::Cos),
    ("atan", Function::Atan),
    ("tanh", Function::Tanh),
    ("sigmoid", Function::Sigmoid),
    ("softplus", Function::Softplus),
    ("logaddexp", Function::LogAddExp),
    ("lgamma", Function::Lgamma),
    ("pnorm", Function::Pnorm),
    ("log_pnorm", Function::LogPnorm),
    ("ifelse", Function::IfElse),
    ("min", Function::Min),
    ("max", Function::Max),
    ("pmin", Function::Pmin),
    ("pmax", Function::Pmax),
    ("factor", Function::Factor),
    ("C", Function::Factor),
    ("as.factor", Function::Factor),
    ("relevel", Function::Relevel),
    ("cut", Function::Cut),
    ("scale", Function::Scale),
    ("s", Function::Smooth),
    ("c", Function::Combine),
    ("poly", Function::Poly),
    ("bs", Function::Bs),
    ("ns", Function::Ns),
    ("fourier", Function::Fourier),
    ("offset", Function::Offset),
    ("Surv", Function::Surv),
    ("logistic4", Function::Named(NamedCurve::Logistic4)),
    ("exponential", Function::Named(NamedCurve::Exponential)),
    ("michaelis_menten", Function::Named(NamedCurve::MichaelisMenten)),
    ("power", Function::Named(NamedCurve::Power)),
    ("peak", Function::Named(NamedCurve::Peak)),
];

/// A curve of one variable. Its first one or two parameters are those that it is linear in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamedCurve {
    Logistic4,
    Exponential,
    MichaelisMenten,
    Power,
    Peak,
}

impl Function {
    pub fn name(self) -> &'static str {
        FUNCTIONS.iter().find(|(_, function)| *function == self).map_or("", |(name, _)| name)
    }

    /// How many arguments it takes. `None` if it makes columns, and no number.
    pub fn arity(self) -> Option<RangeInclusive<usize>> {
        Some(match self {
            Self::LogAddExp => 2..=2,
            Self::IfElse => 3..=3,
            Self::Min | Self::Max | Self::Pmin | Self::Pmax => 2..=usize::MAX,
            Self::Factor
            | Self::Relevel
            | Self::Cut
            | Self::Scale
            | Self::Smooth
            | Self::Combine
            | Self::Poly
            | Self::Bs
            | Self::Ns
            | Self::Fourier
            | Self::Offset
            | Self::Surv
            | Self::Named(_) => return None,
            _ => 1..=1,
        })
    }

    /// Whether its derivative jumps.
    pub fn has_branches(self) -> bool {
        matches!(self, Self::Abs | Self::IfElse | Self::Min | Self::Max | Self::Pmin | Self::Pmax)
    }

    /// The numbers at which it has a finite value.
    pub fn domain(self) -> &'static str {
        match self {
            Self::Log | Self::Log2 | Self::Log10 => "numbers above 0",
            Self::Log1p => "numbers above -1",
            Self::Sqrt => "numbers of at least 0",
            Self::Exp | Self::Expm1 => "numbers up to 709",
            Self::Lgamma => "numbers up to 1e305, other than 0, -1, -2 and so on",
            Self::LogPnorm => "numbers above -1e154",
            _ => "finite numbers",
        }
    }
}

/// The number that `name` stands for, unless a column has that name.
pub fn constant(name: &str) -> Option<f64> {
    match name {
        "pi" => Some(PI),
        "TRUE" | "True" => Some(1.0),
        "FALSE" | "False" => Some(0.0),
        _ => None,
    }
}
