//! Applying a model to new rows.

use super::{Model, Uncertainty};
use crate::error::{Error, Reason, Result};
use crate::loss::parameter;
use crate::numeric::distributions::t_quantile;
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::{Context, Cost, Tensor, chunks};

/// Rows to apply a model to.
#[derive(Clone, Debug)]
pub struct Query<'a> {
    /// `[n, p]`, or `[n]` for one feature. With none, a model of location gives one row.
    pub features: Option<Tensor<'a>>,
    /// `[n]` inverse variances of the new observations, for the prediction interval.
    pub precision: Option<Tensor<'a>>,
    /// The coverage of the intervals, if they are wanted.
    pub level: Option<f64>,
}

/// One entry a row in each vector, all finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// The linear predictor, or the monotone function's value.
    pub score: Vec<f64>,
    /// The mean or probability where the model has a link, and otherwise the score.
    pub response: Vec<f64>,
    /// Where the model's own value lies, if it has a covariance.
    pub confidence: Option<Interval>,
    /// Where a new observation lies, if it is no outlier and errors are normal.
    pub prediction: Option<Interval>,
}

/// An interval at each row.
#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    /// Its lower ends.
    pub lower: Vec<f64>,
    /// Its upper ends.
    pub upper: Vec<f64>,
}

impl Model {
    /// What `query` will take.
    pub(crate) fn cost(&self, query: &Query<'_>) -> Cost {
        let (rows, side) = (
            query.features.as_ref().map_or(1, |features| features.shape()[0]) as f64,
            self.feature_count() as f64 + 1.0,
        );
        let intervals =
            query.level.and(self.uncertainty.as_ref()).map_or(0.0, |_| side * side / 2.0);
        Cost {
            nanoseconds: rows * (40.0 + 2.0 * side + intervals) + 8.0 * side,
            bytes: 56.0 * rows + 16.0 * intervals,
            bytes_a_thread: 16.0 * side,
        }
    }

    /// Applies the model.
    pub fn predict(&self, query: &Query<'_>, context: &Context) -> Result<Prediction> {
        self.check().map_err(|error| error.within("model"))?;
        let count = self.check_query(query)?;
        let level =
            query.level.map(|level| parameter::between("level", level, 0.0, 1.0)).transpose()?;
        let (width, uncertainty) = (self.feature_count(), level.and(self.uncertainty.as_ref()));

        let (mut score, mut error) = (vec![0.0; count], vec![0.0; count]);
        let piece = (1_usize << 16).div_ceil(width + 1);
        context.map(
            chunks(count, piece).zip(score.chunks_mut(piece).zip(error.chunks_mut(piece))),
            |(rows, (scores, errors))| {
                let (mut features, mut scratch) = (vec![0.0_f64; width], vec![0.0; width + 1]);
                for (row, (score, error)) in rows.zip(scores.iter_mut().zip(errors)) {
                    if let Some(tensor) = &query.features {
                        tensor.copy_to(row * width, &mut features);
                        if let Some(column) = features.iter().position(|x| !x.is_finite()) {
                            return Err(tensor.refuse(
                                "features",
                                row * width + column,
                                "a prediction takes finite numbers",
                            ));
                        }
                    }
                    *score = self.score(&features);
                    *error = uncertainty.map_or(0.0, |uncertainty| {
                        uncertainty.standard_error(&features, &mut scratch)
                    });
                }
                Ok(())
            },
        )?;

        let response = finite(score.iter().map(|&score| self.link.response(score)).collect())?;
        let mut result =
            Prediction { score: finite(score)?, response, confidence: None, prediction: None };
        if let (Some(known), Some(level)) = (uncertainty, level) {
            let spread = |row| {
                known.error_scale
                    / query.precision.as_ref().map_or(1.0, |precision| precision.get(row).sqrt())
            };
            let t = t_quantile(level, known.degrees_of_freedom);
            result.confidence =
                Some(Interval::around(count, |row| (result.score[row], t * error[row]))?);
            let t = t_quantile(level, known.error_degrees_of_freedom);
            let shift = |row| {
                known.error_center
                    / query.precision.as_ref().map_or(1.0, |precision| precision.get(row).sqrt())
            };
            result.prediction = Some(Interval::around(count, |row| {
                (result.score[row] + shift(row), t * error[row].hypot(spread(row)))
            })?);
        }
        Ok(result)
    }

    /// The number of rows.
    pub(in crate::fit) fn check_query(&self, query: &Query<'_>) -> Result<usize> {
        let width = self.feature_count();
        let count = match &query.features {
            None if width == 0 => 1,
            None => return Err(Error::missing("features")),
            Some(features) if width == 0 => {
                return Err(features
                    .refuse_shape("features", "be unset for a model that has no coefficients"));
            }
            Some(features) if features.has_shape(&[features.shape()[0], width]) => {
                features.shape()[0]
            }
            Some(features) => {
                return Err(features.refuse_shape(
                    "features",
                    format_args!("be [n, {width}], as the model's were"),
                ));
            }
        };
        if let Some(precision) = &query.precision {
            if !precision.has_shape(&[count]) {
                return Err(precision
                    .refuse_shape("precision", format_args!("have one entry a row, [{count}]")));
            }
            if let Some(row) = (0..count)
                .find(|&row| !(precision.get(row) > 0.0 && precision.get(row).is_finite()))
            {
                return Err(precision.refuse("precision", row, "it must be finite and above 0"));
            }
        }
        Ok(count)
    }
}

impl Uncertainty {
    fn standard_error(&self, features: &[f64], scratch: &mut [f64]) -> f64 {
        let (first, rest) = self.root.split_at(scratch.len());
        scratch.copy_from_slice(first);
        for (row, (x, center)) in
            rest.chunks_exact(first.len()).zip(features.iter().zip(&self.center))
        {
            add_scaled(scratch, x - center, row);
        }
        faer::ColRef::from_slice(scratch).norm_l2()
    }
}

impl Interval {
    /// From each row's middle and half-width.
    fn around(count: usize, at: impl Fn(usize) -> (f64, f64)) -> Result<Self> {
        let (lower, upper) =
            (0..count).map(at).map(|(middle, reach)| (middle - reach, middle + reach)).unzip();
        Ok(Self { lower: finite(lower)?, upper: finite(upper)? })
    }
}

fn finite(values: Vec<f64>) -> Result<Vec<f64>> {
    match values.iter().position(|value| !value.is_finite()) {
        Some(row) => Err(Error::new(
            Reason::Overflow,
            "features",
            "gives a prediction that overflows float64",
        )
        .at([row])),
        None => Ok(values),
    }
}
