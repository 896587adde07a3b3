//! The functions and the constants that the language knows.

use std::f64::consts::{LN_2, LN_10, PI};

pub type FloatFunction = fn(f64) -> f64;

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
    Named(NamedCurve),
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

    /// Its value at one number, with the numbers that it takes. `None` if it makes columns instead.
    pub fn scalar(self) -> Option<(FloatFunction, &'static str)> {
        const ANY: &str = "finite numbers";
        Some(match self {
            Self::Identity => (std::convert::identity, ANY),
            Self::Log => (f64::ln, "numbers above 0"),
            Self::Log2 => (f64::log2, "numbers above 0"),
            Self::Log10 => (f64::log10, "numbers above 0"),
            Self::Log1p => (f64::ln_1p, "numbers above -1"),
            Self::Sqrt => (f64::sqrt, "numbers of at least 0"),
            Self::Exp => (f64::exp, "numbers up to 709"),
            Self::Abs => (f64::abs, ANY),
            Self::Sin => (f64::sin, ANY),
            Self::Cos => (f64::cos, ANY),
            Self::Atan => (f64::atan, ANY),
            Self::Factor
            | Self::Poly
            | Self::Bs
            | Self::Ns
            | Self::Fourier
            | Self::Offset
            | Self::Named(_) => {
                return None;
            }
        })
    }

    /// Its derivative at `x`, where it has `value`.
    pub(super) fn slope(self, x: f64, value: f64) -> f64 {
        match self {
            Self::Log => x.recip(),
            Self::Log2 => (x * LN_2).recip(),
            Self::Log10 => (x * LN_10).recip(),
            Self::Log1p => (1.0 + x).recip(),
            Self::Sqrt => 0.5 / value,
            Self::Exp => value,
            Self::Abs => x.signum(),
            Self::Sin => x.cos(),
            Self::Cos => -x.sin(),
            Self::Atan => x.mul_add(x, 1.0).recip(),
            _ => 1.0,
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
