//! A linear model's loss and derivatives, summed over one shard of a table.

use ndarray::Array2;

use super::data::{Data, PerRow};
use super::design::Design;
use super::limits::require_solvable;
use super::model::ModelKind;
use super::model::{Model, linear};
use crate::error::{Error, Reason, Result};
use crate::loss::domain::Domain;
use crate::loss::{Batch, Hessian, Loss, PointwiseLoss, Reduction};
use crate::numeric::{Context, Cost, Tensor, chunks};

/// Some rows of a table.
#[derive(Clone, Debug)]
pub struct Shard<'a> {
    /// `[n, p]`, or `[n]` for one feature.
    pub features: Option<Tensor<'a>>,
    /// `[n]`.
    pub target: Tensor<'a>,
    /// `[n]`. A row of weight 0 is dropped, whatever it holds.
    pub weight: Option<Tensor<'a>>,
}

/// Sums over rows, so those of several shards add up to those of the whole table.
#[derive(Clone, Debug, PartialEq)]
pub struct Sums {
    /// The sum of weight times loss.
    pub loss: f64,
    /// Its derivatives by the intercept, then by the coefficients.
    pub gradient: Vec<f64>,
    /// Its second derivatives, in the same order.
    pub hessian: Array2<f64>,
    /// The sum of the weights.
    pub total_weight: f64,
}

impl<'a> Shard<'a> {
    /// What [`Shard::sums`] will take.
    pub(crate) fn cost(&self) -> Result<Cost> {
        let (rows, side) = (self.target.len() as f64, self.data().feature_count() + 1);
        require_solvable(side)?;
        let side = side as f64;
        Ok(Cost {
            nanoseconds: rows * (40.0 + 4.0 * side + 0.1 * side * side) + 5.0 * side * side,
            bytes: rows * (48.0 + 12.0 * side) + 32.0 * side * side + 2048.0 * side,
            bytes_a_thread: 16.0 * side,
        })
    }

    /// `loss` at the scores that `model` gives these rows.
    pub fn sums(&self, loss: &PointwiseLoss, model: &Model, context: &Context) -> Result<Sums> {
        self.check(loss, model)?;
        let (data, count, side) = (self.data(), self.target.len(), model.coefficients.len() + 1);
        let scores = self.scores(model, context)?;
        let batch = Batch {
            weight: self.weight.clone(),
            reduction: Reduction::Sum,
            gradient: true,
            hessian: Hessian::Diagonal,
            ..Batch::new(&scores[..], self.target.clone())
        };
        let evaluation = Loss::from(loss.clone()).evaluate::<f64>(&batch, context)?;

        let design = Design::build(count, side, context, |rows, columns| {
            let mut scratch = Vec::new();
            let cells =
                data.feature_bytes(&rows.clone().collect::<Vec<_>>(), &mut scratch).as_chunks().0;
            for (column, out) in columns.enumerate() {
                for (index, (out, row)) in out.iter_mut().zip(rows.clone()).enumerate() {
                    *out = match column {
                        _ if self.drops(row) => 0.0,
                        0 => 1.0,
                        _ => f64::from_le_bytes(cells[index * (side - 1) + column - 1]),
                    };
                }
            }
        })?;
        let [slopes, curvatures] = [evaluation.gradient, evaluation.hessian].map(|entries| {
            entries
                .into_iter()
                .flatten()
                .chain(std::iter::repeat(0.0))
                .take(design.padded_rows())
                .collect::<Vec<_>>()
        });
        let (gradient, gram) = (design.transposed_times(&slopes)?, design.gram(&curvatures)?);
        let hessian = Array2::from_shape_fn((side, side), |at| gram[at]);
        if !gradient.iter().chain(&hessian).all(|sum| sum.is_finite()) {
            return Err(Error::new(
                Reason::Overflow,
                "features",
                "is so large that its sums overflow float64",
            ));
        }
        Ok(Sums { loss: evaluation.loss, gradient, hessian, total_weight: evaluation.total_weight })
    }

    fn data(&self) -> Data<'a> {
        Data {
            features: self.features.clone().map(Into::into),
            per_row: PerRow { weight: self.weight.clone(), ..PerRow::default() },
            ..Data::location(self.target.clone())
        }
    }

    fn drops(&self, row: usize) -> bool {
        self.weight.as_ref().is_some_and(|weight| weight.get(row) == 0.0)
    }

    fn check(&self, loss: &PointwiseLoss, model: &Model) -> Result<()> {
        model.check().map_err(|error| error.within("model"))?;
        let other = match model.kind {
            ModelKind::Linear => None,
            ModelKind::Quantiles(_) => Some("model.quantiles"),
            ModelKind::Classes(_) => Some("model.classes"),
            ModelKind::Isotonic(_) => Some("model.knots"),
            ModelKind::Curve(_) => Some("model.curve"),
        };
        if let Some(field) = other {
            return Err(Error::unsuitable("the model must be linear").within(field));
        }
        if !matches!(loss.variable().prediction(), Domain::Any) {
            let why = "a linear score may be any number, and this loss takes only some";
            return Err(Error::unsuitable(why).within(loss.name()).within("loss"));
        }
        if model.needs_offset
            || model.formula.as_ref().is_some_and(|formula| !formula.offsets.is_empty())
        {
            return Err(Error::unsuitable("the sums take no offset, and it was fitted with one")
                .within("model"));
        }
        model.check_features(self.features.as_ref())?;
        require_solvable(model.coefficients.len() + 1)?;
        self.data().check_lengths()
    }

    fn scores(&self, model: &Model, context: &Context) -> Result<Vec<f64>> {
        let (data, width) = (self.data(), model.coefficients.len());
        let parts = context.map(
            chunks(self.target.len(), (1_usize << 16).div_ceil(width + 1)),
            |rows| {
                let mut features = vec![0.0; width];
                let score = |row| {
                    data.read_row(row, &mut features);
                    match linear(model.intercept, &model.coefficients, &features) {
                        _ if self.drops(row) => Ok(0.0),
                        score if score.is_finite() => Ok(score),
                        _ => data.check_row(row).and(Err(Error::new(
                            Reason::Overflow,
                            "features",
                            "gives a score that overflows float64",
                        )
                        .at([row]))),
                    }
                };
                rows.map(score).collect::<Result<Vec<_>>>()
            },
        )?;
        Ok(parts.concat())
    }
}
