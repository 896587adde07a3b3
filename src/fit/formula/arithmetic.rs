//! The arithmetic in a function's argument, on a run of a table's rows.

use std::ops::Range;

use itertools::izip;

use super::Expr;
use super::syntax::{Function, Kind, Operator};
use crate::error::{Error, Number, Reason, Result};
use crate::fit::data::Table;
use crate::numeric::slices::every;
use crate::numeric::{Buffer, Context, Cost, chunks};

type Scalar = fn(f64) -> f64;

/// The size of some expressions, as far as their cost goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    pub parts: usize,
    /// The parts that do more than read a column.
    operations: usize,
    depth: usize,
}

impl Workload {
    pub fn of<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut sum = Self::default();
        for expression in expressions {
            sum.depth = sum.depth.max(expression.depth());
            expression.visit(&mut |part| {
                sum.parts += 1;
                sum.operations +=
                    usize::from(matches!(part.kind, Kind::Call(..) | Kind::Power(..)));
            });
        }
        sum
    }

    /// Of evaluating them at so many `rows`.
    pub fn cost(self, rows: usize) -> Cost {
        /// The most rows that are evaluated at a time.
        const LONGEST_RUN: f64 = (1 << 14) as f64;
        let [parts, operations, depth, rows] =
            [self.parts, self.operations, self.depth, rows].map(|count| count as f64);
        Cost {
            nanoseconds: 500.0 * parts + rows * (2.0 * parts + 20.0 * operations),
            bytes: 0.0,
            bytes_a_thread: 8.0 * depth * rows.min(LONGEST_RUN) + 64.0 * parts,
        }
    }
}

impl Function {
    /// Its value at one number, with the numbers that it takes. `None` if it makes columns instead.
    pub(in crate::fit) fn scalar(self) -> Option<(Scalar, &'static str)> {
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
}

impl Expr {
    /// Refuses what has a meaning only among terms.
    pub(super) fn check_arithmetic(&self) -> Result<()> {
        match &self.kind {
            Kind::Dot => {
                return Err(
                    self.refuse("which stands for columns, and so cannot be calculated with")
                );
            }
            Kind::Chain(_, rest) if rest[0].0 == Operator::Colon => {
                return Err(self.refuse("where : has no meaning; multiply with *"));
            }
            Kind::Call(Function::Named(_), _) => {
                let why = "which must be the whole right side, with one argument, under the estimator curve";
                return Err(self.refuse(why));
            }
            Kind::Call(function, _) if function.scalar().is_none() => {
                return Err(self.refuse("which must be a term of its own, on the right side"));
            }
            Kind::Call(function, arguments)
                if arguments.len() > 1 || arguments[0].keyword.is_some() =>
            {
                return Err(
                    self.refuse(format_args!("but {} takes one unnamed argument", function.name()))
                );
            }
            _ => {}
        }
        self.parts().into_iter().try_for_each(Self::check_arithmetic)
    }

    /// Refuses it unless it is arithmetic, or a named curve of some.
    pub(in crate::fit) fn check_curve(&self) -> Result<()> {
        self.as_named_curve().map_or(self, |(_, argument)| argument).check_arithmetic()
    }

    /// Its value, for an argument that may name no column.
    pub(super) fn constant(&self) -> Result<f64> {
        self.check_arithmetic()?;
        if !self.names().is_empty() {
            return Err(self.refuse("where a number should be"));
        }
        Ok(self.values(&Table::default(), 0..1)?[0])
    }

    /// Its value at each of `rows`, which is not finite where it has none.
    pub(in crate::fit) fn values(&self, table: &Table<'_>, rows: Range<usize>) -> Result<Vec<f64>> {
        let of = |part: &Self| part.values(table, rows.clone());
        let map = |mut values: Vec<f64>, function: &dyn Fn(f64) -> f64| {
            values.iter_mut().for_each(|value| *value = function(*value));
            values
        };
        Ok(match &self.kind {
            Kind::Number(value) => vec![*value; rows.len()],
            Kind::Name(name) => table.numbers(name)?.to_vec(rows),
            Kind::Dot => return Err(Error::internal()),
            Kind::Group(inner) => of(inner)?,
            Kind::Negate(inner) => map(of(inner)?, &|value| -value),
            Kind::Power(base, exponent) if exponent.kind == Kind::Number(2.0) => {
                map(of(base)?, &|x| x * x)
            }
            Kind::Power(base, exponent) => {
                izip!(of(base)?, of(exponent)?).map(|(x, power)| x.powf(power)).collect()
            }
            Kind::Chain(first, rest) => {
                let mut values = of(first)?;
                for (operator, part) in rest {
                    let pairs = izip!(&mut values, of(part)?);
                    match operator {
                        Operator::Plus => pairs.for_each(|(left, right)| *left += right),
                        Operator::Minus => pairs.for_each(|(left, right)| *left -= right),
                        Operator::Times | Operator::Colon => {
                            pairs.for_each(|(left, right)| *left *= right)
                        }
                        Operator::Over => pairs.for_each(|(left, right)| *left /= right),
                    }
                }
                values
            }
            Kind::Call(function, arguments) => {
                let (function, _) = function.scalar().ok_or_else(Error::internal)?;
                map(of(&arguments[0].value)?, &function)
            }
        })
    }

    /// Its value at every row of `table`. Refuses a row that `is_used` and gives none.
    pub(in crate::fit) fn whole(
        &self,
        table: &Table<'_>,
        is_used: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<Buffer<f64>> {
        /// Short enough that the values of each level of nesting stay in cache.
        const RUN: usize = 4096;
        let mut all = Buffer::stale(table.rows());
        context.map(chunks(table.rows(), RUN).zip(all.chunks_mut(RUN)), |(rows, out)| {
            out.copy_from_slice(&self.finite_values(table, rows, is_used)?);
            Ok(())
        })?;
        Ok(all)
    }

    /// As [`Expr::values`], but refuses a row that `is_used` and has no finite value.
    pub(super) fn finite_values(
        &self,
        table: &Table<'_>,
        rows: Range<usize>,
        is_used: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<f64>> {
        let values = self.values(table, rows.clone())?;
        if !every(&values, f64::is_finite)
            && let Some((row, _)) =
                izip!(rows, &values).find(|&(row, value)| !value.is_finite() && is_used(row))
        {
            return Err(self.blame(table, row)?);
        }
        Ok(values)
    }

    /// Why it has no finite value at `row`: the innermost part that has none.
    fn blame(&self, table: &Table<'_>, row: usize) -> Result<Error> {
        let at = |part: &Self| Ok::<_, Error>(part.values(table, row..row + 1)?[0]);
        for part in self.parts() {
            if !at(part)?.is_finite() {
                return part.blame(table, row);
            }
        }
        let (culprit, allowed) = match &self.kind {
            Kind::Call(function, arguments) => {
                let domain = function.scalar().map_or("", |(_, domain)| domain);
                (&arguments[0].value, format!("{} takes {domain}", function.name()))
            }
            _ => (self, "a model takes finite numbers".to_owned()),
        };
        let problem = format!("is {}; {allowed}", Number(at(culprit)?));
        Ok(Error::new(Reason::InvalidValue, "table", problem).at([row]).in_column(&culprit.label()))
    }
}
