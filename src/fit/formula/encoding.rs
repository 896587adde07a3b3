//! A formula with all that was learnt from the rows of its fit: what a model stores of it.

use std::ops::Range;
use std::sync::Arc;

use itertools::{Itertools, izip};

use super::splines::{CUBIC, Spline};
use super::terms::MAX_ORDER;
use super::{Basis, Intervals};
use crate::error::{Error, Reason, Result, quoted};
use crate::expression::{Expr, names_in};
use crate::fit::data::SmoothCurve;
use crate::fit::limits::MAX_CURVES;

/// How a table becomes a model's features.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    /// The formula as it was given.
    pub text: String,
    /// Its left side, which all results are on the scale of.
    pub response: String,
    /// If the response held labels: the one that was taken for 0, and the one for 1.
    pub response_levels: Vec<String>,
    /// What the terms are made of.
    pub variables: Vec<Variable>,
    /// In the order of the features. Within a term, the first variable's columns change fastest.
    pub terms: Vec<Vec<Part>>,
    /// What is added to the score with no coefficient.
    pub offsets: Vec<Expr>,
}

/// Some arithmetic in a table's columns, and how its values become features.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// As the formula has it, such as `bs(log(x), df = 5)`.
    pub name: String,
    /// What the basis is applied to, such as `log(x)`.
    pub argument: Expr,
    /// How its values become features.
    pub basis: Basis,
    /// For `cut`, the intervals that are the levels of its basis.
    pub intervals: Option<Intervals>,
}

/// One variable of a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    /// Its place among the variables.
    pub variable: usize,
    /// Whether a factor's first level is the baseline, and has no column here.
    pub contrasts: bool,
}

impl Encoding {
    /// The columns of a table that the features and the offset are made of.
    pub fn columns(&self) -> Vec<&str> {
        names_in(self.variables.iter().map(|variable| &variable.argument).chain(&self.offsets))
    }

    /// Takes each of these columns as it is.
    pub(in crate::fit) fn of_columns(names: &[String]) -> Self {
        let variable = |name: &String| Variable {
            name: name.clone(),
            argument: Expr::column(name),
            basis: Basis::Linear,
            intervals: None,
        };
        Self {
            text: String::new(),
            response: String::new(),
            response_levels: Vec::new(),
            variables: names.iter().map(variable).collect(),
            terms: (0..names.len())
                .map(|variable| vec![Part { variable, contrasts: true }])
                .collect(),
            offsets: Vec::new(),
        }
    }

    /// Whether each feature is just a column, so that a matrix of them says the same as a table.
    pub(in crate::fit) fn is_plain(&self) -> bool {
        let is_column = |variable: &Variable| {
            variable.basis == Basis::Linear && variable.argument.as_name().is_some()
        };
        self.offsets.is_empty()
            && self.variables.iter().all(is_column)
            && self.terms.iter().all(|term| term.len() == 1)
    }

    pub(super) fn part_width(&self, part: Part) -> usize {
        self.variables[part.variable].basis.width(part.contrasts)
    }

    pub(super) fn term_width(&self, term: &[Part]) -> usize {
        term.iter().map(|&part| self.part_width(part)).fold(1, usize::saturating_mul)
    }

    pub(in crate::fit) fn width(&self) -> usize {
        self.terms.iter().map(|term| self.term_width(term)).fold(0, usize::saturating_add)
    }

    pub(super) fn term_name(&self, term: &[Part]) -> String {
        term.iter().map(|part| &self.variables[part.variable].name).join(":")
    }

    /// Each part of `term`, with the distance between its neighbouring columns.
    pub(super) fn strides(&self, term: &[Part]) -> impl Iterator<Item = (Part, usize)> {
        term.iter().scan(1, |next, &part| {
            let stride = *next;
            *next *= self.part_width(part);
            Some((part, stride))
        })
    }

    /// The columns of each term.
    pub(super) fn term_columns(&self) -> impl Iterator<Item = Range<usize>> {
        self.terms.iter().scan(0, |end, term| {
            let start = std::mem::replace(end, *end + self.term_width(term));
            Some(start..*end)
        })
    }

    /// For each of the `levels` of the factor `variable`, the features that its main effect marks.
    pub(in crate::fit) fn main_effect_features(
        &self,
        variable: usize,
        levels: usize,
    ) -> Vec<Vec<f64>> {
        let mut all = vec![vec![0.0; self.width()]; levels];
        for (term, columns) in izip!(&self.terms, self.term_columns()) {
            if let [part] = term[..]
                && part.variable == variable
            {
                izip!(&mut all[usize::from(part.contrasts)..], columns)
                    .for_each(|(features, column)| features[column] = 1.0);
            }
        }
        all
    }

    pub(super) fn is_smooth(&self, part: &Part) -> bool {
        matches!(self.variables[part.variable].basis, Basis::Smooth { .. })
    }

    /// The curves of its smooth terms, which must not be too many.
    pub(super) fn smooth_curves(&self) -> Result<Vec<SmoothCurve>> {
        let mut curves = Vec::new();
        for (term, columns) in izip!(&self.terms, self.term_columns()) {
            let Some((smooth, stride)) = self.strides(term).find(|(part, _)| self.is_smooth(part))
            else {
                continue;
            };
            let Variable { argument, basis: Basis::Smooth { knots, .. }, .. } =
                &self.variables[smooth.variable]
            else {
                continue;
            };
            let refuse = |reason, why: &str| {
                Error::new(
                    reason,
                    "formula",
                    format!("has the term {}, {why}", quoted(&self.term_name(term))),
                )
            };
            let is_simple = |part: &Part| {
                *part == smooth
                    || self.part_width(*part) == 1
                    || matches!(self.variables[part.variable].basis, Basis::Levels(_))
            };
            if !term.iter().all(is_simple) {
                return Err(refuse(
                    Reason::InvalidParameter,
                    "but a smooth term can only be crossed with factors and plain numbers",
                ));
            }
            let width = self.part_width(smooth);
            if curves.len() + columns.len() / width > MAX_CURVES {
                return Err(refuse(
                    Reason::LimitExceeded,
                    &format!("which makes more than {MAX_CURVES} smooth curves in all, the limit"),
                ));
            }
            let roughness = Spline::new(CUBIC, knots).roughness();
            let roughness = Arc::new(roughness.ok_or_else(|| {
                refuse(
                    Reason::Overflow,
                    "whose values are too unevenly spaced. Smooth their logarithm",
                )
            })?);
            for copy in 0..columns.len() / width {
                let first = copy % stride + copy / stride * stride * width;
                let mut names = self.strides(term).map(|(part, stride)| {
                    let Variable { name, basis, .. } = &self.variables[part.variable];
                    let column = first / stride % self.part_width(part);
                    if part == smooth {
                        name.clone()
                    } else {
                        format!("{name}{}", basis.suffix(column, part.contrasts))
                    }
                });
                curves.push(SmoothCurve {
                    name: names.join(":"),
                    position: argument.place.character,
                    columns: (0..width)
                        .map(|column| columns.start + first + column * stride)
                        .collect(),
                    roughness: roughness.clone(),
                });
            }
        }
        Ok(curves)
    }

    /// The term with the most columns, and how many it has.
    pub(in crate::fit) fn widest_term(&self) -> Option<(String, usize)> {
        let widest = self.terms.iter().max_by_key(|term| self.term_width(term))?;
        Some((self.term_name(widest), self.term_width(widest)))
    }

    /// About the memory of its text, its levels and its knots.
    pub(in crate::fit) fn bytes(&self) -> usize {
        let strings =
            |all: &[String]| size_of_val(all) + all.iter().map(String::len).sum::<usize>();
        let variables = self.variables.iter().map(|Variable { name, basis, .. }| {
            // Its argument, and the list of columns, repeat its name.
            3 * name.len()
                + match basis {
                    Basis::Levels(levels) => strings(levels),
                    Basis::BSpline { knots, .. } | Basis::NaturalSpline(knots) => {
                        size_of_val(&knots[..])
                    }
                    Basis::Smooth { knots, .. } => 2 * size_of_val(&knots[..]),
                    _ => 0,
                }
        });
        // The response and the offsets repeat the text.
        3 * self.text.len() + strings(&self.response_levels) + variables.sum::<usize>()
    }

    /// At most how many bytes the names of its features take.
    pub(in crate::fit) fn name_bytes(&self) -> usize {
        /// An excerpt of a level, in the longest characters.
        const LONGEST_SUFFIX: usize = 256;
        let longest = self.variables.iter().map(|variable| match &variable.basis {
            Basis::Levels(levels) => {
                variable.name.len()
                    + levels.iter().map(String::len).max().unwrap_or(0).min(LONGEST_SUFFIX)
            }
            _ => variable.name.len() + size_of::<usize>(),
        });
        let longest = longest.collect_vec();
        let each =
            |term: &[Part]| term.iter().map(|part| longest[part.variable] + 1).sum::<usize>();
        self.terms
            .iter()
            .map(|term| self.term_width(term).saturating_mul(each(term)))
            .fold(0, usize::saturating_add)
    }

    /// The features' names, as R's `model.matrix` gives them.
    pub(in crate::fit) fn feature_names(&self) -> Vec<String> {
        let names = self.terms.iter().flat_map(|term| {
            (0..self.term_width(term)).map(move |mut column| {
                let mut names = term.iter().map(|&part| {
                    let (Variable { name, basis, .. }, width) =
                        (&self.variables[part.variable], self.part_width(part));
                    let suffix = basis.suffix(column % width, part.contrasts);
                    column /= width;
                    format!("{name}{suffix}")
                });
                names.join(":")
            })
        });
        names.collect()
    }

    /// Refuses one that does not hold together, or does not make `width` features.
    pub(in crate::fit) fn check(&self, width: usize) -> Result<()> {
        let refuse =
            |field, problem: String| Err(Error::new(Reason::InvalidParameter, field, problem));
        let is_sound = |Variable { basis, intervals, .. }: &Variable| {
            let is_factor = matches!(basis, Basis::Levels(_));
            basis.is_sound() && intervals.iter().all(|own| is_factor && own.is_sound())
        };
        if let Some(place) = self.variables.iter().position(|variable| !is_sound(variable)) {
            return refuse("variables", format!("has a damaged basis at {place}"));
        }
        let is_sound = |term: &Vec<Part>| {
            (1..=MAX_ORDER).contains(&term.len())
                && term.iter().all(|part| part.variable < self.variables.len())
        };
        if let Some(place) = self.terms.iter().position(|term| !is_sound(term)) {
            return refuse("terms", format!("has a damaged term at {place}"));
        }
        if self.terms.iter().flatten().map(|part| part.variable).unique().count()
            < self.variables.len()
        {
            return refuse("variables", "has one that no term uses".to_owned());
        }
        if self.width() != width {
            return refuse(
                "terms",
                format!("make {} features, but the model has {width}", self.width()),
            );
        }
        Ok(())
    }
}
