//! How one variable becomes columns, and learning that from the rows of a fit.

use std::f64::consts::TAU;

use itertools::{Itertools, izip};

use super::splines::{MAX_DEGREE, Spline, are_apart, quantile_knots};
use crate::error::{Result, excerpt};
use crate::expression::{Argument, Expr, Function, Syntax};
use crate::numeric::slices::sum_pairs;

/// A polynomial of a higher degree follows only noise, and overflows not far beyond its data.
const MAX_POLYNOMIAL_DEGREE: usize = 30;
/// The most columns of a spline, and the most harmonics.
const MAX_SIZE: usize = 1_000;
const CUBIC: usize = 3;
/// A phase is good to this many roundings of its size.
const PHASE_ROUNDING: f64 = 8.0 * f64::EPSILON;

/// How one variable becomes columns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Basis {
    /// The numbers as they are.
    Linear,
    /// A dummy for each of these levels or, under contrasts, for all but the first.
    Levels(Vec<String>),
    /// x, x², and so on up to this degree.
    Powers(usize),
    /// Orthonormal polynomials, by their three-term recurrence.
    Polynomial {
        /// What x is centred on at each step.
        centers: Vec<f64>,
        /// What each polynomial is divided by, the constant first.
        norms: Vec<f64>,
    },
    /// B-splines.
    BSpline {
        /// The degree of their pieces.
        degree: usize,
        /// Ascending, from the lower boundary to the upper.
        knots: Vec<f64>,
    },
    /// Natural cubic splines on these knots, which ascend from the lower boundary to the upper.
    NaturalSpline(Vec<f64>),
    /// The sine and then the cosine of each harmonic.
    Fourier {
        /// The period of the first.
        period: f64,
        /// How many there are.
        harmonics: usize,
    },
}

/// A variable as the formula gives it, before any row has been seen.
pub struct Recipe<'a> {
    pub argument: &'a Expr,
    pub wanted: Wanted,
}

pub enum Wanted {
    /// A lone column, which is a factor if it holds labels.
    Column,
    Factor,
    /// One that needs nothing from the rows.
    Fixed(Basis),
    Polynomial {
        degree: usize,
    },
    BSpline {
        size: usize,
        degree: usize,
    },
    NaturalSpline {
        size: usize,
    },
}

impl<'a> Recipe<'a> {
    /// Reads a name or a call, whose arguments are matched as R matches them.
    pub fn of(variable: &'a Expr) -> Result<Self> {
        let Syntax::Call(function, arguments) = &variable.kind else {
            return Ok(Self { argument: variable, wanted: Wanted::Column });
        };
        let keywords: &[&str] = match function {
            Function::Factor | Function::Offset => &["x"],
            Function::Poly => &["x", "degree", "raw"],
            Function::Bs => &["x", "df", "degree"],
            Function::Ns => &["x", "df"],
            Function::Fourier => &["t", "period", "k"],
            _ => {
                variable.check_arithmetic()?;
                return Ok(Self { argument: variable, wanted: Wanted::Fixed(Basis::Linear) });
            }
        };
        let given = matched(variable, *function, arguments, keywords)?;
        let required = |place: usize| {
            given[place].ok_or_else(|| {
                variable.refuse(format_args!("which needs its argument {}", keywords[place]))
            })
        };
        let count = |place: usize, default: usize, least: usize, most: usize| {
            given[place]
                .map_or(Ok(default), |value| whole_number(value, keywords[place], least, most))
        };
        let wanted = match function {
            Function::Factor => Wanted::Factor,
            Function::Poly => {
                let degree = count(1, 1, 1, MAX_POLYNOMIAL_DEGREE)?;
                match count(2, 0, 0, 1)? {
                    0 => Wanted::Polynomial { degree },
                    _ => Wanted::Fixed(Basis::Powers(degree)),
                }
            }
            Function::Bs => {
                let degree = count(2, CUBIC, 1, MAX_DEGREE)?;
                Wanted::BSpline { size: count(1, degree, degree, MAX_SIZE)?, degree }
            }
            Function::Ns => Wanted::NaturalSpline { size: count(1, 1, 1, MAX_SIZE)? },
            Function::Fourier => {
                let period = required(1)?.constant()?;
                if !(period > 0.0 && period.is_finite()) {
                    return Err(required(1)?.refuse("but a period must be finite and above 0"));
                }
                Wanted::Fixed(Basis::Fourier { period, harmonics: count(2, 1, 1, MAX_SIZE)? })
            }
            _ => Wanted::Fixed(Basis::Linear),
        };
        required(0)?.check_arithmetic()?;
        Ok(Self { argument: required(0)?, wanted })
    }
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

impl Wanted {
    /// How many columns it will have, unless that depends on its levels.
    pub fn width(&self) -> usize {
        match self {
            Self::Column | Self::Factor => 1,
            Self::Fixed(basis) => basis.width(true),
            Self::Polynomial { degree: size }
            | Self::BSpline { size, .. }
            | Self::NaturalSpline { size } => *size,
        }
    }

    /// The polynomials or splines for the kept rows' `values`, which are finite. If too few of them
    /// differ, how many do.
    pub fn learn(&self, mut values: Vec<f64>) -> Result<Basis, usize> {
        values.sort_unstable_by(f64::total_cmp);
        let distinct = || values.iter().copied().dedup();
        if distinct().nth(self.width()).is_none() {
            return Err(distinct().count());
        }
        // Where ties make R's knots coincide, its columns are collinear. These are not.
        let knots = |inner, degree| {
            Some(quantile_knots(&values, inner))
                .filter(|knots| are_apart(knots, degree))
                .unwrap_or_else(|| quantile_knots(&distinct().collect_vec(), inner))
        };
        Ok(match *self {
            Self::BSpline { size, degree } => {
                Basis::BSpline { degree, knots: knots(size - degree, degree) }
            }
            Self::NaturalSpline { size } => Basis::NaturalSpline(knots(size - 1, CUBIC)),
            _ => orthonormal(&values, self.width()),
        })
    }
}

/// Stieltjes's procedure, which gives the polynomials of R's `poly` (Kennedy and Gentle 1980).
fn orthonormal(xs: &[f64], degree: usize) -> Basis {
    let (mut centers, mut norms) = (Vec::new(), vec![(xs.len() as f64).sqrt()]);
    let (mut before, mut last) = (vec![0.0; xs.len()], vec![norms[0].recip(); xs.len()]);
    // Sums about one of the values keep the digits of timestamps.
    let origin = xs[xs.len() / 2];
    for step in 0..degree {
        let center = origin + sum_pairs(xs, &last, |x, p| (x - origin) * p * p);
        izip!(&mut before, &last, xs)
            .for_each(|(before, p, x)| *before = (x - center) * p - norms[step] * *before);
        let norm = faer::ColRef::from_slice(&before).norm_l2();
        before.iter_mut().for_each(|p| *p /= norm);
        std::mem::swap(&mut before, &mut last);
        centers.push(center);
        norms.push(norm);
    }
    Basis::Polynomial { centers, norms }
}

impl Basis {
    /// How many columns it has. A factor has one fewer under `contrasts`.
    pub(super) fn width(&self, contrasts: bool) -> usize {
        match self {
            Self::Linear => 1,
            Self::Levels(levels) => levels.len() - usize::from(contrasts),
            Self::Powers(degree) => *degree,
            Self::Polynomial { centers, .. } => centers.len(),
            Self::BSpline { degree, knots } => knots.len() + degree - 2,
            Self::NaturalSpline(knots) => knots.len() - 1,
            Self::Fourier { harmonics, .. } => 2 * harmonics,
        }
    }

    /// What takes its columns from a mean square of 1 to a sum of squares of 1, or else 1.
    pub(super) fn divisor(&self) -> f64 {
        match self {
            Self::Polynomial { norms, .. } => norms[0],
            _ => 1.0,
        }
    }

    /// What follows the variable's name in the name of one of its columns.
    pub(super) fn suffix(&self, column: usize, contrasts: bool) -> String {
        match self {
            Self::Levels(levels) => excerpt(&levels[column + usize::from(contrasts)]),
            Self::Fourier { .. } => format!("{}{}", ["sin", "cos"][column % 2], column / 2 + 1),
            _ if self.width(contrasts) == 1 => String::new(),
            _ => (column + 1).to_string(),
        }
    }

    /// Whether it holds together. It may have been stored, edited or made by hand.
    pub(super) fn is_sound(&self) -> bool {
        let finite = |numbers: &[f64]| numbers.iter().all(|number| number.is_finite());
        let sound_knots = |knots: &[f64], degree| {
            knots.len() <= MAX_SIZE + 2 && finite(knots) && are_apart(knots, degree)
        };
        match self {
            Self::Linear => true,
            Self::Levels(levels) => levels.len() > 1 && levels.iter().all_unique(),
            Self::Powers(degree) => (1..=MAX_POLYNOMIAL_DEGREE).contains(degree),
            Self::Polynomial { centers, norms } => {
                (1..=MAX_POLYNOMIAL_DEGREE).contains(&centers.len())
                    && norms.len() == centers.len() + 1
                    && finite(centers)
                    && norms.iter().all(|norm| norm.is_normal())
            }
            Self::BSpline { degree, knots } => {
                (1..=MAX_DEGREE).contains(degree) && sound_knots(knots, *degree)
            }
            Self::NaturalSpline(knots) => sound_knots(knots, CUBIC),
            Self::Fourier { period, harmonics } => {
                *period > 0.0 && period.is_finite() && (1..=MAX_SIZE).contains(harmonics)
            }
        }
    }

    /// The columns of a numeric variable at `xs`, one after another.
    pub(super) fn columns(&self, xs: Vec<f64>) -> Vec<f64> {
        if *self == Self::Linear {
            return xs;
        }
        let mut out = vec![0.0; xs.len() * self.width(true)];
        let columns = out.chunks_exact_mut(xs.len());
        match self {
            Self::Linear | Self::Levels(_) => {}
            Self::Powers(_) => {
                for (column, power) in columns.zip(1..) {
                    izip!(column, &xs).for_each(|(out, x)| *out = x.powi(power));
                }
            }
            Self::Polynomial { centers, norms } => {
                let (mut before, mut last) =
                    (vec![0.0; xs.len()], vec![norms[0].recip(); xs.len()]);
                for (column, center, norms) in izip!(columns, centers, norms.windows(2)) {
                    for (out, before, last, x) in izip!(column, &mut before, &mut last, &xs) {
                        *out = ((x - center) * *last - norms[0] * *before) / norms[1];
                        (*before, *last) = (*last, *out);
                    }
                }
            }
            Self::BSpline { degree, knots } => Spline::new(*degree, knots).write(&xs, &mut out),
            Self::NaturalSpline(knots) => Spline::new(CUBIC, knots).write_natural(&xs, &mut out),
            Self::Fourier { period, .. } => write_harmonics(&xs, *period, &mut out),
        }
        out
    }
}

/// A wave that is 0 but for the rounding of its phase is written as 0. So one that the spacing of the
/// rows cannot show, such as the sixth sine of monthly data, is refused and not fitted to rounding.
fn write_harmonics(times: &[f64], period: f64, out: &mut [f64]) {
    for (row, time) in times.iter().enumerate() {
        let (first_sine, first_cosine) = (TAU * (time.rem_euclid(period) / period)).sin_cos();
        let rounding = PHASE_ROUNDING * TAU * (1.0 + (time / period).abs());
        let (mut sine, mut cosine) = (0.0, 1.0);
        for (pair, harmonic) in out.chunks_exact_mut(2 * times.len()).zip(1..) {
            (sine, cosine) = (
                sine * first_cosine + cosine * first_sine,
                cosine * first_cosine - sine * first_sine,
            );
            let snapped =
                |wave: f64| if wave.abs() <= f64::from(harmonic) * rounding { 0.0 } else { wave };
            (pair[row], pair[times.len() + row]) = (snapped(sine), snapped(cosine));
        }
    }
}
