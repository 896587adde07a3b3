//! Inverse prediction: the x at which a straight line or a monotone curve has a given response.

use faer::{MatRef, RowRef};

use super::credible::Credible;
use super::{Interval, Model, ModelKind, Prediction, TableQuery, Uncertainty};
use crate::error::{Error, Number, Reason, Result, refuse_if};
use crate::expression::NamedCurve;
use crate::fit::curve::CurveFunction;
use crate::fit::data::require_rows;
use crate::fit::warning::{Concern, Warning};
use crate::numeric::distributions::t_quantile;
use crate::numeric::{Context, Tensor};

/// One response's x, with the ends of its confidence interval and of its prediction interval.
type Inverse = (f64, [[f64; 2]; 2]);

/// From a response and the root of its precision.
type Inverter<'a> = dyn Fn(f64, f64) -> Option<Inverse> + 'a;

impl Model {
    pub(super) fn invert(
        &self,
        responses: &Tensor<'_>,
        rows: &TableQuery<'_>,
        level: Option<f64>,
        context: &Context,
    ) -> Result<Prediction> {
        let has_rows = rows.query.features.is_some()
            || rows.sparse_features.is_some()
            || rows.table.is_some()
            || rows.offset.is_some();
        refuse_if(has_rows, "inverse", "is set together with features, a table or an offset")?;
        let shape = self
            .function()?
            .as_ref()
            .and_then(CurveFunction::shape)
            .filter(|shape| shape.is_monotone());
        let is_line =
            self.kind == ModelKind::Linear && self.coefficients.len() == 1 && self.is_plain();
        if shape.is_none() && !is_line {
            let problem = "needs a straight line in one column, or a model of logistic4, exponential, michaelis_menten or power";
            return Err(Error::new(Reason::InvalidParameter, "inverse", problem));
        }
        require_rows(responses.shape()[0], [("inverse", Some(responses))])?;
        self.check_per_row(rows)?;

        let known = level.zip(self.uncertainty.as_ref());
        let credible = self.credible(&rows.query);
        let (invert, range): (Box<Inverter<'_>>, _) = match shape {
            Some(shape) => {
                (Box::new(self.curve_inverse(shape, known)), shape.range(&self.coefficients))
            }
            None => {
                refuse_if(self.coefficients[0] == 0.0, "inverse", "needs a line that is not flat")?;
                let invert: Box<Inverter<'_>> = match &credible {
                    Some(credible) => Box::new(self.credible_inverse(credible)),
                    None => Box::new(self.line_inverse(known)),
                };
                (invert, [f64::MIN, f64::MAX].map(|end| self.link.response(end)))
            }
        };
        let has_prediction = known.is_some_and(|(_, known)| known.error_degrees_of_freedom > 0.0);
        let wanted = credible
            .as_ref()
            .map_or([known.is_some(), has_prediction], |own| [true, own.has_errors()]);
        let mut intervals = wanted.map(|wanted| wanted.then(Interval::default));
        let (mut xs, mut beyond) = (Vec::new(), Vec::new());
        for row in 0..responses.len() {
            context.proceed()?;
            if !responses.get(row).is_finite() {
                return Err(responses.refuse("inverse", row, "a prediction takes finite numbers"));
            }
            let found = invert(responses.get(row), rows.query.precision_root(row));
            beyond.extend(found.is_none().then_some(row));
            let (x, ends) = found.unwrap_or((f64::NAN, [[f64::NAN; 2]; 2]));
            xs.push(x);
            for (interval, [lower, upper]) in intervals.iter_mut().flatten().zip(ends) {
                interval.lower.push(lower.clamp(f64::MIN, f64::MAX));
                interval.upper.push(upper.clamp(f64::MIN, f64::MAX));
            }
        }
        let [low, high] = range.map(Number);
        let why = format!("the curve only takes values between {low} and {high}");
        if xs.len() == 1 && !beyond.is_empty() {
            return Err(responses.refuse("inverse", 0, why));
        }
        let warnings = (!beyond.is_empty()).then(|| {
            let message = format!("there is no x for some responses, as {why}");
            Warning { rows: beyond, ..Concern::BeyondCurve.warning(message) }
        });
        let [confidence, prediction] = intervals;
        let is_unbounded = is_line && confidence.iter().any(|own| own.upper.contains(&f64::MAX));
        let doubt = is_unbounded.then(|| {
            Concern::Undetermined.warning("the line's slope cannot be told from 0, so the intervals of its inverse have no bounds")
        });
        let warnings = warnings.into_iter().chain(doubt).collect();
        Ok(Prediction {
            response: xs.clone(),
            score: xs,
            confidence,
            prediction,
            warnings,
            ..Prediction::default()
        })
    }

    /// Intervals are by the delta method, on the logarithm of an x that must be positive.
    fn curve_inverse(
        &self,
        shape: NamedCurve,
        known: Option<(f64, &Uncertainty)>,
    ) -> impl Fn(f64, f64) -> Option<Inverse> {
        let known = known.map(|(level, known)| {
            (
                known.error_root(1),
                t_quantile(level, known.degrees_of_freedom),
                self.prediction_reach(known, level),
            )
        });
        move |response, root| {
            let parameters = &self.coefficients;
            let (x, slope) = shape.inverse(parameters, response)?;
            let Some((errors, t, reach_of_new)) = &known else { return Some((x, [[x; 2]; 2])) };
            let gradient = &shape.at(parameters, x).1[..parameters.len()];
            let error = errors.spreads(RowRef::from_slice(gradient).as_mat(), None).norm_l2();
            let ends = [t * error, reach_of_new(response, error, root)].map(|reach| {
                let reach = (reach / slope.abs()).min(f64::MAX);
                [-reach, reach].map(|by| if shape.has_positive_x() { x * by.exp() } else { x + by })
            });
            Some((x, ends))
        }
    }

    fn credible_inverse(&self, credible: &Credible<'_>) -> impl Fn(f64, f64) -> Option<Inverse> {
        let plain = self.line_inverse(None);
        move |response, root| {
            let (x, _) = plain(response, root)?;
            Some((x, credible.inverse(self.link.score(response), root)))
        }
    }

    /// An interval is all the x whose own interval holds the response
    /// (Fieller 1954). It has no ends if the slope cannot be told from 0.
    fn line_inverse(
        &self,
        known: Option<(f64, &Uncertainty)>,
    ) -> impl Fn(f64, f64) -> Option<Inverse> {
        let known = known.map(|(level, known)| {
            let degrees = [known.degrees_of_freedom, known.error_degrees_of_freedom];
            (known, degrees.map(|degrees| t_quantile(level, degrees)))
        });
        move |response, root| {
            let slope = self.coefficients[0];
            let x = Some((self.link.score(response) - self.intercept) / slope)
                .filter(|x| x.is_finite())?;
            let Some((known, ts)) = known else { return Some((x, [[x; 2]; 2])) };
            // The error of the score at x + d, in units of x, is the length of `at_x` + d `rate`.
            let errors = MatRef::from_row_major_slice(&known.root, 2, 2);
            let rate = errors.row(1) / slope;
            let around = |x: f64, t: f64, noise: f64| {
                let at_x = (errors.row(0) + (x - known.center[0]) * errors.row(1)) / slope;
                let steepness = 1.0 - (t * rate.norm_l2()).powi(2);
                let shift = t * t * (&at_x * rate.transpose()) / steepness;
                let reach = shift.hypot(t * at_x.norm_l2().hypot(noise / slope) / steepness.sqrt());
                let has_ends = steepness > 0.0 && (x + shift).is_finite() && reach.is_finite();
                if has_ends { [x + shift - reach, x + shift + reach] } else { [f64::MIN, f64::MAX] }
            };
            let new =
                around(x - known.error_center / root / slope, ts[1], known.error_scale / root);
            Some((x, [around(x, ts[0], 0.0), new]))
        }
    }
}
