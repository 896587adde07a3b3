//! A model's formula to and from its message.

use itertools::izip;

use super::pb::{self, variable};
use crate::error::{Error, Reason, Result};
use crate::fit::{Basis, Encoding, Expr, Formula, Intervals, Part, Variable};

/// The most text that a model's expressions may have together. Printing a formula adds spaces, and
/// the digits of pi.
const MAX_EXPRESSION_BYTES: usize = 8 * Formula::MAX_LENGTH;

impl From<Encoding> for pb::FittedFormula {
    fn from(encoding: Encoding) -> Self {
        let term = |parts: Vec<Part>| {
            let (variables, contrasts) =
                parts.iter().map(|part| (part.variable as u32, part.contrasts)).unzip();
            pb::FormulaTerm { variables, contrasts }
        };
        Self {
            columns: encoding.columns().into_iter().map(str::to_owned).collect(),
            text: encoding.text,
            response: encoding.response,
            response_levels: encoding.response_levels,
            variables: encoding.variables.into_iter().map(Into::into).collect(),
            terms: encoding.terms.into_iter().map(term).collect(),
            offsets: encoding.offsets.iter().map(Expr::to_string).collect(),
        }
    }
}

impl From<Variable> for pb::Variable {
    fn from(Variable { name, argument, basis, intervals }: Variable) -> Self {
        use variable::Basis::*;
        let argument = match argument.as_name() {
            Some(column) => variable::Argument::Column(column.to_owned()),
            None => variable::Argument::Expression(argument.to_string()),
        };
        let basis = match basis {
            Basis::Linear => None,
            Basis::Levels(levels) => Some(Factor(pb::Levels { levels })),
            Basis::Powers(degree) => Some(Powers(degree as u32)),
            Basis::Polynomial { centers, norms } => {
                Some(Polynomials(pb::Polynomials { centers, norms }))
            }
            Basis::BSpline { degree, knots } => Some(Splines(pb::Splines {
                knots,
                degree: degree as u32,
                natural: false,
                means: Vec::new(),
            })),
            Basis::NaturalSpline(knots) => {
                Some(Splines(pb::Splines { knots, degree: 3, natural: true, means: Vec::new() }))
            }
            Basis::Smooth { knots, means } => {
                Some(Splines(pb::Splines { knots, degree: 3, natural: true, means }))
            }
            Basis::Fourier { period, harmonics } => {
                Some(Harmonics(pb::Harmonics { period, count: harmonics as u32 }))
            }
        };
        let intervals = intervals.map(|own| pb::Intervals {
            breaks: own.breaks,
            left_closed: own.is_left_closed,
            include_lowest: own.includes_lowest,
        });
        Self { name, argument: Some(argument), basis, intervals }
    }
}

pub(super) fn damaged(field: &str, problem: impl Into<String>) -> Error {
    Error::new(Reason::InvalidParameter, format!("model.{field}"), problem)
}

/// Parses a model's expressions, up to the most text that they may have together.
pub(super) struct ExpressionReader {
    room: usize,
}

impl ExpressionReader {
    pub fn new() -> Self {
        Self { room: MAX_EXPRESSION_BYTES }
    }

    pub fn parse(&mut self, field: &str, text: &str) -> Result<Expr> {
        self.room = (self.room.checked_sub(text.len()))
            .ok_or_else(|| damaged(field, "has more text than any formula gives"))?;
        Expr::parse(text).map_err(|error| damaged(field, error.problem()))
    }

    pub fn variable(&mut self, field: &str, message: pb::Variable) -> Result<Variable> {
        let pb::Variable { name, argument, basis: stored, intervals } = message;
        let argument = match argument.ok_or_else(|| damaged(field, "has one with no argument"))? {
            variable::Argument::Column(name) => Expr::column(&name),
            variable::Argument::Expression(text) => self.parse(field, &text)?,
        };
        let intervals = intervals.map(|own| Intervals {
            breaks: own.breaks,
            is_left_closed: own.left_closed,
            includes_lowest: own.include_lowest,
        });
        Ok(Variable { name, argument, basis: stored.map_or(Ok(Basis::Linear), basis)?, intervals })
    }
}

pub(super) fn encoding(
    message: pb::FittedFormula,
    reader: &mut ExpressionReader,
) -> Result<Encoding> {
    let offsets = message
        .offsets
        .iter()
        .map(|text| reader.parse("formula.offsets", text))
        .collect::<Result<_>>()?;
    let variables =
        message.variables.into_iter().map(|own| reader.variable("formula.variables", own));
    let terms = message.terms.into_iter().map(|pb::FormulaTerm { variables, contrasts }| {
        if variables.len() != contrasts.len() {
            return Err(damaged(
                "formula.terms",
                "has one whose variables and contrasts differ in number",
            ));
        }
        Ok(izip!(variables, contrasts)
            .map(|(variable, contrasts)| Part { variable: variable as usize, contrasts })
            .collect())
    });
    Ok(Encoding {
        text: message.text,
        response: message.response,
        response_levels: message.response_levels,
        variables: variables.collect::<Result<_>>()?,
        terms: terms.collect::<Result<_>>()?,
        offsets,
    })
}

fn basis(message: variable::Basis) -> Result<Basis> {
    use variable::Basis::*;
    Ok(match message {
        Factor(pb::Levels { levels }) => Basis::Levels(levels),
        Powers(degree) => Basis::Powers(degree as usize),
        Polynomials(pb::Polynomials { centers, norms }) => Basis::Polynomial { centers, norms },
        Splines(pb::Splines { knots, degree, natural: false, means }) if means.is_empty() => {
            Basis::BSpline { degree: degree as usize, knots }
        }
        Splines(pb::Splines { knots, degree: 3, natural: true, means }) => match means.is_empty() {
            true => Basis::NaturalSpline(knots),
            false => Basis::Smooth { knots, means },
        },
        Splines(_) => {
            return Err(damaged(
                "formula.variables",
                "has natural splines that are not cubic, or means for others",
            ));
        }
        Harmonics(pb::Harmonics { period, count }) => {
            Basis::Fourier { period, harmonics: count as usize }
        }
    })
}
