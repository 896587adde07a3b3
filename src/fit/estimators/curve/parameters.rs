//! A curve's parameters: their names, where they start, and their bounds.

use itertools::{Itertools, izip};

use super::CurveEstimator;
use super::regression::Regression;
use crate::error::{Error, Number, Reason, Result, excerpt, listed, quoted};
use crate::expression::{NamedCurve, constant};
use crate::fit::data::Rows;
use crate::fit::inference::Coefficient;

/// The range of one parameter.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub lower: f64,
    pub upper: f64,
    /// Whether each end is the caller's. One that is not only keeps the parameter from running away.
    pub given: [bool; 2],
    /// Whether it is a positive size, which moves by factors.
    pub is_logarithmic: bool,
}

impl Bounds {
    /// `value` after a change of `by`, to first order, and within the bounds.
    pub fn moved(self, value: f64, by: f64) -> f64 {
        if self.is_logarithmic { value * (by / value).exp() } else { value + by }
            .clamp(self.lower, self.upper)
    }

    /// The size of the change, to first order, that takes `from` to `to`.
    pub fn distance(self, from: f64, to: f64) -> f64 {
        if self.is_logarithmic { from * (to.ln() - from.ln()) } else { to - from }.abs()
    }

    /// Keeps a line of a summary to the values that the parameter can have. A positive size gets its
    /// interval on the logarithm, and no test against 0.
    pub fn confine(self, line: &mut Coefficient) {
        let value = line.estimate;
        if self.is_logarithmic {
            let by_factor = |end: f64| value * ((end - value) / value).exp();
            let positive = |end| by_factor(end).clamp(f64::MIN_POSITIVE, f64::MAX);
            (line.interval, line.p_value) = (line.interval.map(|ends| ends.map(positive)), None);
        }
        let lower = if self.given[0] { self.lower } else { f64::MIN };
        let upper = if self.given[1] { self.upper } else { f64::MAX };
        line.interval = line.interval.map(|[low, high]| [low.max(lower), high.min(upper)]);
    }

    /// Puts the ends that are not the caller's at this `size` on either side of 0.
    fn limit_size(&mut self, size: f64) {
        self.lower = if self.given[0] { self.lower } else { self.upper.min(-size) };
        self.upper = if self.given[1] { self.upper } else { self.lower.max(size) };
    }

    /// If `value` is at an end, whether that is the caller's.
    pub fn holds(self, value: f64) -> Option<bool> {
        izip!([self.lower, self.upper], self.given)
            .find(|&(end, _)| end == value)
            .map(|(_, given)| given)
    }
}

impl CurveEstimator {
    /// In order of first appearance. Refuses a parameter with no start, and a name that is no parameter.
    pub(super) fn parameter_names(&self, is_column: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
        let right = self.formula.right();
        right.check_curve()?;
        let (columns, others): (Vec<&str>, Vec<&str>) =
            right.columns().into_iter().partition(|name| is_column(name));
        let others = others
            .into_iter()
            .filter(|&name| self.start.contains_key(name) || constant(name).is_none())
            .collect_vec();
        let names = match right.as_named_curve() {
            Some((_, argument)) if !others.is_empty() => {
                return Err(argument
                    .refuse(format_args!("where {} is no column", quoted(others[0])))
                    .in_column(others[0]));
            }
            Some((shape, _)) => shape.parameters().to_vec(),
            None => {
                if let Some(name) = others.iter().find(|name| !self.start.contains_key(**name)) {
                    let problem = format!(
                        "has no value for {}, which is no column, and so is a parameter",
                        quoted(name)
                    );
                    return Err(
                        Error::new(Reason::MissingField, "curve.start", problem).in_column(name)
                    );
                }
                others
            }
        };
        for (field, map) in [("start", &self.start), ("lower", &self.lower), ("upper", &self.upper)]
        {
            if let Some(name) = map.keys().find(|name| !names.contains(&name.as_str())) {
                let what =
                    if columns.contains(&name.as_str()) { "a column" } else { "no parameter" };
                let known = listed(names.iter().map(|name| excerpt(name)));
                let problem =
                    format!("has {}, which is {what}; the parameters are {known}", quoted(name));
                return Err(Error::new(
                    Reason::InvalidParameter,
                    format!("curve.{field}"),
                    problem,
                ));
            }
        }
        let problem = match (columns.is_empty(), names.is_empty()) {
            (true, _) => {
                "names no column on its right side, so there is nothing for a curve to follow"
            }
            (_, true) => "has no parameter, so there is nothing to fit",
            _ => return Ok(names.into_iter().map(str::to_owned).collect()),
        };
        Err(Error::new(Reason::InvalidParameter, "formula", problem))
    }

    /// One start or more, the best first, and each parameter's bounds.
    pub(super) fn starts_and_bounds(
        &self,
        names: &[String],
        regression: &Regression<'_>,
        rows: &Rows<'_>,
    ) -> Result<(Vec<Vec<f64>>, Vec<Bounds>)> {
        let mut bounds: Vec<Bounds> =
            names.iter().map(|name| self.bounds_of(name)).try_collect()?;
        let mut starts = vec![vec![0.0; names.len()]];
        if let Some(shape) = regression.function.shape() {
            let x = self.arguments(shape, regression, rows)?;
            if let Some(place) = shape.positive_parameter() {
                bounds[place] =
                    self.positive(&names[place], bounds[place], shape.positive_range(&x))?;
            }
            let runaway = match shape {
                NamedCurve::Logistic4 => Some((3, NamedCurve::steepest_hill(&x))),
                NamedCurve::Peak => Some((1, NamedCurve::tallest_peak(&regression.target))),
                _ => None,
            };
            if let Some((place, size)) = runaway {
                let start = self.start.get(&names[place]).map_or(0.0, |start| start.abs());
                bounds[place].limit_size(size.max(start));
            }
            let centers = match (shape, &bounds[..]) {
                (NamedCurve::Peak, [_, _, center, _]) => [center.lower, center.upper],
                _ => [f64::NEG_INFINITY, f64::INFINITY],
            };
            starts = shape.starts(&x, &regression.target, centers);
            if starts.is_empty() {
                let problem = "is so far from 0, beside its range, that the curve's parameters would overflow. Subtract its first value in the formula, as in exponential(t - 1.7e9)";
                return Err(Error::new(Reason::Overflow, "features", problem));
            }
        }
        for start in &mut starts {
            for (value, name, bounds) in izip!(start, names, &bounds) {
                *value = self
                    .start
                    .get(name)
                    .copied()
                    .unwrap_or(*value)
                    .clamp(bounds.lower, bounds.upper);
            }
        }
        Ok((starts, bounds))
    }

    fn bounds_of(&self, name: &str) -> Result<Bounds> {
        let [start, lower, upper] =
            [&self.start, &self.lower, &self.upper].map(|map| map.get(name).copied());
        let (least, most) = (lower.unwrap_or(f64::NEG_INFINITY), upper.unwrap_or(f64::INFINITY));
        let refuse = |field: &str, value: f64, allowed: &str| {
            let problem =
                format!("has {} for {}; it must be {allowed}", Number(value), quoted(name));
            Err(Error::new(Reason::InvalidParameter, format!("curve.{field}"), problem))
        };
        match start {
            _ if least.is_nan() || least == f64::INFINITY => refuse("lower", least, "a number"),
            _ if most.is_nan() || most == f64::NEG_INFINITY || most < least => {
                refuse("upper", most, "a number of at least its lower bound")
            }
            Some(start) if !start.is_finite() || start < least || start > most => {
                refuse("start", start, "finite, and within its bounds")
            }
            _ => Ok(Bounds {
                lower: least,
                upper: most,
                given: [lower.is_some(), upper.is_some()],
                is_logarithmic: false,
            }),
        }
    }

    /// The `own` bounds of a size that must be positive, narrowed to the `range` in which it has an effect.
    fn positive(&self, name: &str, own: Bounds, range: [f64; 2]) -> Result<Bounds> {
        for (field, value) in
            [("upper", own.upper), ("start", self.start.get(name).copied().unwrap_or(1.0))]
        {
            if value <= 0.0 {
                let problem = format!("has {} for {name}; it must be above 0", Number(value));
                return Err(Error::new(
                    Reason::InvalidParameter,
                    format!("curve.{field}"),
                    problem,
                ));
            }
        }
        let given = [own.lower > 0.0, own.upper.is_finite()];
        let lower =
            if given[0] { own.lower } else { range[0].min(own.upper).max(f64::MIN_POSITIVE) };
        let upper = if given[1] { own.upper } else { range[1].min(f64::MAX) }.max(lower);
        Ok(Bounds { lower, upper, given, is_logarithmic: true })
    }

    /// A named curve's x at each kept row. Refuses one that it does not take.
    fn arguments(
        &self,
        shape: NamedCurve,
        regression: &Regression<'_>,
        rows: &Rows<'_>,
    ) -> Result<Vec<f64>> {
        let x = regression.arguments();
        let least = if shape.has_positive_x() { 0.0 } else { f64::MIN };
        let label = self
            .formula
            .right()
            .as_named_curve()
            .map_or(String::new(), |(_, argument)| argument.label());
        if let Some(place) = x.iter().position(|x| !(least..=f64::MAX).contains(x)) {
            let allowed = if shape.has_positive_x() {
                "finite numbers of at least 0, such as doses and not their logarithms"
            } else {
                "finite numbers"
            };
            let problem = format!("is {}; this curve takes {allowed}", Number(x[place]));
            return Err(Error::new(Reason::InvalidValue, "features", problem)
                .at([rows.kept[place]])
                .in_column(&label));
        }
        let (needed, distinct) = (
            shape.parameters().len(),
            x.iter().map(|x| (x + 0.0).to_bits()).unique().take(4).count(),
        );
        let fixed =
            self.lower.iter().filter(|(name, lower)| self.upper.get(*name) == Some(lower)).count();
        if distinct < (needed - fixed).max(2) {
            let problem = format!(
                "has {distinct} distinct values, too few for the curve's {needed} parameters"
            );
            return Err(Error::new(Reason::TooFewRows, "features", problem).in_column(&label));
        }
        Ok(x)
    }
}
