//! Inverse prediction: the x at which a monotone curve has a given response.

use super::{Interval, Model, Prediction, TableQuery};
use crate::error::{Error, Number, Reason, Result, refuse_if};
use crate::fit::curve::CurveFunction;
use crate::fit::data::require_rows;
use crate::numeric::distributions::t_quantile;
use crate::numeric::{Context, Tensor};

impl Model {
    /// Intervals are by the delta method, on the logarithm of an x that must be positive.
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
        let shape = shape.ok_or_else(|| {
            let problem = "needs a model of logistic4, exponential, michaelis_menten or power";
            Error::new(Reason::InvalidParameter, "inverse", problem)
        })?;
        require_rows(responses.shape()[0], [("inverse", Some(responses))])?;
        self.check_per_row(rows)?;

        let parameters = &self.coefficients;
        let known = level.zip(self.uncertainty.as_ref()).map(|(level, known)| {
            let t = t_quantile(level, known.degrees_of_freedom);
            (known, t, self.prediction_reach(known, level))
        });
        let empty = || known.as_ref().map(|_| Interval { lower: Vec::new(), upper: Vec::new() });
        let (mut xs, mut intervals) = (Vec::new(), [empty(), empty()]);
        for row in 0..responses.len() {
            context.proceed()?;
            let Some((x, slope)) = shape.inverse(parameters, responses.get(row)) else {
                let [low, high] = shape.range(parameters).map(Number);
                let why = format_args!("the curve only takes values between {low} and {high}");
                return Err(responses.refuse("inverse", row, why));
            };
            xs.push(x);
            let Some((known, t, reach_of_new)) = &known else { continue };
            let gradient = &shape.at(parameters, x).1[..parameters.len()];
            let error = known
                .error_root(1)
                .standard_errors(faer::RowRef::from_slice(gradient).as_mat(), None)[0];
            let root = rows.query.precision_root(row);
            let reaches = [t * error, reach_of_new(responses.get(row), error, root)];
            for (interval, reach) in intervals.iter_mut().flatten().zip(reaches) {
                let reach = (reach / slope.abs()).min(f64::MAX);
                let [lower, upper] = [-reach, reach].map(|by| {
                    let end = if shape.has_positive_x() { x * by.exp() } else { x + by };
                    end.clamp(f64::MIN, f64::MAX)
                });
                interval.lower.push(lower);
                interval.upper.push(upper);
            }
        }
        let [confidence, prediction] = intervals;
        Ok(Prediction { response: xs.clone(), score: xs, confidence, prediction })
    }
}
