//! The centre of a cloud of points: by the minimum covariance determinant, or the geometric median.

mod geometric_median;
mod graphical_lasso;
mod mcd;

use faer::Mat;
use itertools::{Itertools, iproduct, izip};

use crate::checks::{finite_values, refuse_any, require_finite, require_positive};
use crate::error::{Error, Reason, Result};
use crate::fit::robust::{mad, median_of};
use crate::loss::parameter;
use crate::numeric::{Context, Cost, Tensor};

/// The MCD's time grows with the cube of the columns, and its search weakens.
const MAX_COLUMNS: usize = 200;
/// Standardised values are capped here, so that their squares add up. Such a row is wild whatever its size.
const WILD: f64 = 1e100;

pub struct Centering {
    pub data: Tensor<'static>,
    pub geometric_median: bool,
    pub l1: Option<f64>,
    pub seed: u64,
    pub outlier_threshold: Option<f64>,
}

/// Matrices are row-major.
#[derive(Default)]
pub struct Center {
    pub center: Vec<f64>,
    pub distances: Vec<f64>,
    pub objective: f64,
    pub covariance: Option<Vec<f64>>,
    pub threshold: Option<f64>,
    pub precision: Option<Vec<f64>>,
    /// Two columns, and their partial correlation.
    pub edges: Vec<(usize, usize, f64)>,
}

impl Centering {
    fn shape(&self) -> Result<[usize; 2]> {
        match *self.data.shape() {
            [rows @ (1..)] => Ok([rows, 1]),
            [rows @ (1..), columns @ (1..)] => Ok([rows, columns]),
            _ => Err(self.data.refuse_shape("data", "be [n, p], and not empty")),
        }
    }

    pub fn cost(&self) -> Result<Cost> {
        let [rows, columns] = self.shape()?;
        let (count, width) = (rows as f64, columns as f64);
        if self.geometric_median {
            let of_mcd = [
                ("l1", self.l1.is_some()),
                ("outlier_threshold", self.outlier_threshold.is_some()),
                ("seed", self.seed != 0),
            ];
            refuse_any(
                of_mcd,
                "the geometric median has no covariance, outliers or random starts",
            )?;
            let bytes = 8.0 * count * (width + 6.0) + 128.0 * width;
            return Ok(Cost {
                nanoseconds: 1e4 + 100.0 * count * (width + 10.0),
                bytes,
                ..Cost::default()
            });
        }
        require_positive([("outlier_threshold", self.outlier_threshold)])?;
        self.l1.map(|l1| parameter::non_negative("l1", l1)).transpose()?;
        if columns > MAX_COLUMNS {
            let problem = format!(
                "has {columns} columns; the limit is {MAX_COLUMNS}, except for geometric_median"
            );
            return Err(Error::new(Reason::LimitExceeded, "data", problem));
        } else if rows < columns + 2 {
            let problem = format!(
                "has {rows} rows; a covariance of {columns} columns needs at least {}. geometric_median takes any number",
                columns + 2
            );
            return Err(Error::new(Reason::TooFewRows, "data", problem));
        }
        let mut cost = mcd::cost(rows, columns);
        cost.nanoseconds += self.l1.map_or(0.0, |_| graphical_lasso::nanoseconds(columns));
        Ok(cost)
    }

    pub fn solve(&self, context: &Context) -> Result<Center> {
        let (mut values, [_, columns]) = (finite_values("data", &self.data)?, self.shape()?);
        let column = |values: &[f64], column: usize| {
            values[column..].iter().step_by(columns).copied().collect_vec()
        };
        let medians = context.map(0..columns, |own| Ok(median_of(column(&values, own))))?;
        izip!(&mut values, medians.iter().cycle()).for_each(|(value, median)| *value -= median);
        let mut found = match self.geometric_median {
            true => geometric_median::find(&values, columns, context)?,
            false => {
                let units = (0..columns)
                    .map(|own| unit(&column(&values, own), own, columns))
                    .collect::<Result<Vec<_>>>()?;
                izip!(&mut values, units.iter().cycle())
                    .for_each(|(value, unit)| *value = (*value / unit).clamp(-WILD, WILD));
                self.by_mcd(&values, &units, context)?
            }
        };
        izip!(&mut found.center, medians).for_each(|(center, median)| *center += median);
        let matrices = found.covariance.iter().chain(&found.precision);
        require_finite(
            "data",
            matrices.chain([&found.center, &found.distances]).flatten().chain([&found.objective]),
        )?;
        Ok(found)
    }

    /// From `values` about their medians and in these `units`.
    fn by_mcd(&self, values: &[f64], units: &[f64], context: &Context) -> Result<Center> {
        let width = units.len();
        let fit = mcd::fit(values, width, self.seed, context)?;
        let (covariance, pairs) = (&fit.covariance, || iproduct!(0..width, 0..width));
        let deviations = (0..width).map(|column| covariance[(column, column)].sqrt()).collect_vec();
        let correlation =
            Mat::from_fn(width, width, |i, j| covariance[(i, j)] / deviations[i] / deviations[j]);
        let sparse =
            self.l1.map(|l1| graphical_lasso::precision(&correlation, l1, context)).transpose()?;
        let edges = sparse.iter().flat_map(|own| {
            let linked = pairs().filter(|&(i, j)| i < j && own[(i, j)] != 0.0);
            linked.map(|(i, j)| (i, j, -own[(i, j)] / (own[(i, i)] * own[(j, j)]).sqrt()))
        });
        let spread = |column: usize| deviations[column] * units[column];
        Ok(Center {
            center: izip!(&fit.center, units).map(|(center, unit)| center * unit).collect(),
            objective: fit.log_determinant + 2.0 * units.iter().map(|unit| unit.ln()).sum::<f64>(),
            covariance: Some(
                pairs().map(|(i, j)| covariance[(i, j)] * (units[i] * units[j])).collect(),
            ),
            threshold: Some(self.outlier_threshold.unwrap_or(fit.threshold)),
            edges: edges.collect(),
            precision: sparse
                .as_ref()
                .map(|own| pairs().map(|(i, j)| own[(i, j)] / (spread(i) * spread(j))).collect()),
            distances: fit.distances,
        })
    }
}

/// A robust spread of a `column`'s `deviations` from its median.
fn unit(deviations: &[f64], column: usize, columns: usize) -> Result<f64> {
    let varying = deviations.iter().copied().filter(|&deviation| deviation != 0.0).collect_vec();
    let tied = deviations.len() - varying.len();
    if tied >= mcd::half(deviations.len(), columns) {
        let problem = format!(
            "has one value in {tied} of the {} rows of column {column}, so the covariance of its best half is singular. Leave that column out, or use geometric_median",
            deviations.len()
        );
        return Err(Error::new(Reason::CollinearFeatures, "data", problem));
    }
    Ok(mad(varying).min(f64::MAX))
}
