//! Reading the call that makes a variable.

use itertools::{Itertools, izip};

use super::basis::{MAX_POLYNOMIAL_DEGREE, MAX_SIZE};
use super::curve_basis::{CurveBasis, InnerKnots, LEAST_SMOOTH_KNOTS, MOST_SMOOTH_KNOTS};
use super::splines::{CUBIC, MAX_DEGREE};
use super::{Basis, Intervals};
use crate::error::Result;
use crate::expression::{Argument, Expr, Function, Syntax};

/// A variable as the formula gives it, before any row has been seen.
pub struct Recipe<'a> {
    pub argument: &'a Expr,
    pub wanted: Wanted,
}

pub enum Wanted {
    /// A lone column, which is a factor if it holds labels.
    Column,
    Factor {
        /// The level that is to come first.
        reference: Option<String>,
    },
    /// These intervals. With a `count`, their breaks are yet to be spread over the rows.
    Cut {
        intervals: Intervals,
        count: Option<usize>,
    },
    /// One that needs nothing from the rows.
    Fixed(Basis),
    Curve(CurveBasis),
}

/// A call's argument for each of its function's keywords.
struct MatchedCall<'a> {
    whole: &'a Expr,
    keywords: &'static [&'static str],
    given: Vec<Option<&'a Expr>>,
}

impl<'a> Recipe<'a> {
    /// Reads a name or a call, whose arguments are matched as R matches them.
    pub fn of(variable: &'a Expr) -> Result<Self> {
        let arithmetic = || {
            let wanted = Wanted::Fixed(Basis::Linear);
            variable.check_arithmetic().map(|()| Self { argument: variable, wanted })
        };
        let (function, arguments) = match &variable.kind {
            Syntax::Name(_) => return Ok(Self { argument: variable, wanted: Wanted::Column }),
            Syntax::Call(function, arguments) => (*function, arguments),
            _ => return arithmetic(),
        };
        let keywords: &[&str] = match function {
            Function::Factor | Function::Offset => &["x"],
            Function::Relevel => &["x", "ref"],
            Function::Cut => &["x", "breaks", "include.lowest", "right"],
            Function::Scale => &["x", "center", "scale"],
            Function::Poly => &["x", "degree", "raw"],
            Function::Bs => &["x", "df", "knots", "degree", "Boundary.knots"],
            Function::Ns => &["x", "df", "knots", "Boundary.knots"],
            Function::Smooth => &["x", "k", "by"],
            Function::Fourier => &["t", "period", "k"],
            _ => return arithmetic(),
        };
        // Beyond so many, R's arguments have places that are not these.
        let by_place = match function {
            Function::Smooth => 1,
            Function::Cut => 2,
            Function::Ns => 3,
            _ => 4,
        };
        let mut unnamed = arguments.iter().filter(|argument| argument.keyword.is_none());
        if let Some(extra) = unnamed.nth(by_place) {
            let names = keywords.iter().skip(by_place).join(", ");
            let why = if names.is_empty() {
                "which is one argument too many".to_owned()
            } else {
                format!("which needs its name: one of {names}")
            };
            return Err(extra.value.refuse(why));
        }
        let call = MatchedCall {
            whole: variable,
            keywords,
            given: matched(variable, function, arguments, keywords)?,
        };
        let mut argument = call.required(keywords[0])?;
        if let (Function::Relevel, Syntax::Call(Function::Factor, _)) = (function, &argument.kind) {
            argument = Self::of(argument)?.argument;
        }
        argument.check_arithmetic()?;
        Ok(Self { argument, wanted: call.wanted(function)? })
    }
}

impl<'a> MatchedCall<'a> {
    fn get(&self, keyword: &str) -> Option<&'a Expr> {
        self.given[self.keywords.iter().position(|known| *known == keyword)?]
    }

    fn required(&self, keyword: &str) -> Result<&'a Expr> {
        self.get(keyword)
            .ok_or_else(|| self.whole.refuse(format_args!("which needs its argument {keyword}")))
    }

    fn count(&self, keyword: &str, least: usize, most: usize) -> Result<Option<usize>> {
        self.get(keyword).map(|value| whole_number(value, keyword, least, most)).transpose()
    }

    fn flag(&self, keyword: &str, default: bool) -> Result<bool> {
        let Some(value) = self.get(keyword) else { return Ok(default) };
        match value.constant()? {
            flag @ (0.0 | 1.0) => Ok(flag == 1.0),
            _ => Err(value.refuse(format_args!("but {keyword} must be TRUE or FALSE"))),
        }
    }

    fn wanted(&self, function: Function) -> Result<Wanted> {
        Ok(match function {
            Function::Factor => Wanted::Factor { reference: None },
            Function::Relevel => match &self.required("ref")?.kind {
                Syntax::Text(label) => Wanted::Factor { reference: Some(label.clone()) },
                _ => return Err(self.required("ref")?.refuse("where a level in quotes should be")),
            },
            Function::Cut => self.cut()?,
            Function::Scale => Wanted::Curve(CurveBasis::Scaled {
                is_centred: self.flag("center", true)?,
                is_divided: self.flag("scale", true)?,
            }),
            Function::Poly => {
                let degree = self.count("degree", 1, MAX_POLYNOMIAL_DEGREE)?.unwrap_or(1);
                match self.flag("raw", false)? {
                    false => Wanted::Curve(CurveBasis::Polynomial { degree }),
                    true => Wanted::Fixed(Basis::Powers(degree)),
                }
            }
            Function::Bs => {
                self.splines(Some(self.count("degree", 1, MAX_DEGREE)?.unwrap_or(CUBIC)))?
            }
            Function::Ns => self.splines(None)?,
            Function::Smooth => Wanted::Curve(CurveBasis::Smooth {
                knots: self.count("k", LEAST_SMOOTH_KNOTS, MOST_SMOOTH_KNOTS)?,
            }),
            Function::Fourier => {
                let period = self.required("period")?.constant()?;
                if !(period > 0.0 && period.is_finite()) {
                    return Err(self
                        .required("period")?
                        .refuse("but a period must be finite and above 0"));
                }
                let harmonics = self.count("k", 1, MAX_SIZE)?.unwrap_or(1);
                Wanted::Fixed(Basis::Fourier { period, harmonics })
            }
            _ => Wanted::Fixed(Basis::Linear),
        })
    }

    fn cut(&self) -> Result<Wanted> {
        let given = self.required("breaks")?;
        let (breaks, count) =
            match ascending(given)? {
                breaks if breaks.len() == 1 => (Vec::new(), self.count("breaks", 2, MAX_SIZE)?),
                breaks if breaks.len() > 2 && breaks.is_sorted_by(|a, b| a < b) => (breaks, None),
                _ => return Err(given.refuse(
                    "but breaks must be three or more different numbers, or a count of intervals",
                )),
            };
        let (is_left_closed, includes_lowest) =
            (!self.flag("right", true)?, self.flag("include.lowest", false)?);
        Ok(Wanted::Cut { intervals: Intervals { breaks, is_left_closed, includes_lowest }, count })
    }

    fn splines(&self, degree: Option<usize>) -> Result<Wanted> {
        let least = degree.unwrap_or(1);
        let inner = match (self.count("df", least, MAX_SIZE)?, self.get("knots")) {
            (Some(_), Some(knots)) => {
                let why = "which is taken for knots, as in R, beside df. Give df or knots, and name the degree as in degree = 2";
                return Err(knots.refuse(why));
            }
            (_, Some(knots)) => InnerKnots::Given(ascending(knots)?),
            (size, None) => InnerKnots::Quantiles(size.unwrap_or(least) - least),
        };
        let boundary = self.get("Boundary.knots").map(|ends| {
            let both = ascending(ends)?.try_into();
            both.map_err(|_| ends.refuse("but Boundary.knots must be two numbers"))
        });
        Ok(Wanted::Curve(CurveBasis::Splines { degree, inner, boundary: boundary.transpose()? }))
    }
}

/// One number, or those of `c()`, sorted. An infinite one becomes the largest that is finite.
fn ascending(list: &Expr) -> Result<Vec<f64>> {
    let parts = match &list.kind {
        Syntax::Call(Function::Combine, arguments) if arguments.len() > MAX_SIZE => {
            return Err(list.refuse(format_args!("which lists more than {MAX_SIZE} numbers")));
        }
        Syntax::Call(Function::Combine, _) => list.parts(),
        _ => vec![list],
    };
    let number = |part: &Expr| match part.constant()? {
        value if value.is_nan() => Err(part.refuse("which is not a number")),
        value => Ok(value.clamp(f64::MIN, f64::MAX) + 0.0),
    };
    let numbers: Vec<f64> = parts.into_iter().map(number).try_collect()?;
    Ok(numbers.into_iter().sorted_by(f64::total_cmp).collect())
}

/// The argument for each of `keywords`: the one of that name, or else the next that has none.
fn matched<'a>(
    call: &Expr,
    function: Function,
    arguments: &'a [Argument],
    keywords: &[&str],
) -> Result<Vec<Option<&'a Expr>>> {
    let mut given = vec![None; keywords.len()];
    for Argument { keyword, value } in
        arguments.iter().sorted_by_key(|argument| argument.keyword.is_none())
    {
        let is_its = |(slot, name): &(&mut Option<_>, &&str)| {
            slot.is_none() && keyword.as_ref().is_none_or(|keyword| keyword == *name)
        };
        let (slot, _) = izip!(&mut given, keywords).find(is_its).ok_or_else(|| {
            call.refuse(format_args!(
                "but the arguments of {} are {}",
                function.name(),
                keywords.join(", ")
            ))
        })?;
        *slot = Some(value);
    }
    Ok(given)
}

fn whole_number(value: &Expr, keyword: &str, least: usize, most: usize) -> Result<usize> {
    let number = value.constant()?;
    if number.fract() == 0.0 && (least as f64..=most as f64).contains(&number) {
        return Ok(number as usize);
    }
    Err(value.refuse(format_args!("but {keyword} must be a whole number from {least} to {most}")))
}
