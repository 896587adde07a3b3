//! From the covariance of the working coefficients to what a model's intervals need.

use faer::Mat;
use itertools::{Itertools, izip};

use crate::fit::design::Problem;
use crate::fit::model::Uncertainty;

/// The covariance of the working coefficients.
pub struct Covariance {
    /// F, of which the covariance is F F'.
    pub root: Mat<f64>,
    /// The degrees of freedom of Student's t for a confidence interval.
    pub degrees_of_freedom: f64,
}

/// The errors of the rows that are not outliers, in working units.
#[derive(Clone, Copy)]
pub struct Errors {
    pub center: f64,
    /// The standard deviation of the residuals.
    pub deviation: f64,
    /// What `deviation` is multiplied by because residuals are smaller than errors.
    pub inflation: f64,
    /// The efficiency of `deviation`, against the sample standard deviation at normal errors.
    pub efficiency: f64,
}

impl Errors {
    pub const MAD_EFFICIENCY: f64 = 0.37;

    /// For counts and classes, whose errors are not normal and get no prediction interval.
    pub const UNKNOWN: Self = Self { center: 0.0, deviation: 0.0, inflation: 1.0, efficiency: 0.0 };

    pub fn about_zero(problem: &Problem, deviation: f64, efficiency: f64) -> Self {
        let inflation = (problem.count / problem.residual_degrees()).sqrt();
        Self { center: 0.0, deviation, inflation, efficiency }
    }
}

impl Covariance {
    /// With n - p degrees of freedom, as independent rows have.
    pub fn new(problem: &Problem, root: Mat<f64>) -> Self {
        Self { root, degrees_of_freedom: problem.effective_degrees() }
    }

    /// Adds the square of a `bias`, if there is one.
    pub fn widened_by(self, bias: Option<&[f64]>) -> Self {
        Self { root: widened(self.root, bias.into_iter().map(|bias| (bias, 1.0))), ..self }
    }

    /// The covariance in the caller's units, unless it overflows there.
    pub fn uncertainty(self, problem: &Problem, errors: Errors) -> Option<Uncertainty> {
        let standardization = &problem.standardization;
        let root =
            Some(standardization.centered_root(self.root)).filter(|root| root.is_all_finite())?;
        let side = standardization.features.len() + 1;
        let gap = usize::from(!standardization.intercept);
        let entry = |(i, j): (usize, usize)| {
            if i.min(j) < gap || j - gap >= root.ncols() {
                0.0
            } else {
                root[(i - gap, j - gap)] + 0.0
            }
        };
        Some(Uncertainty {
            center: standardization.features.iter().map(|axis| axis.center).collect(),
            root: (0..side).cartesian_product(0..side).map(entry).collect(),
            degrees_of_freedom: self.degrees_of_freedom,
            error_center: errors.center * problem.residual_unit,
            error_scale: errors.deviation * errors.inflation * problem.residual_unit,
            error_degrees_of_freedom: match errors.efficiency {
                0.0 => 0.0,
                efficiency => (problem.residual_degrees() * efficiency).max(1.0),
            },
            feature_degrees: Vec::new(),
        })
    }
}

/// The root of a covariance once each direction has gained an independent standard deviation.
pub fn widened<'a>(root: Mat<f64>, deviations: impl Iterator<Item = (&'a [f64], f64)>) -> Mat<f64> {
    let gains = deviations.filter(|gain| gain.1 != 0.0).collect_vec();
    if gains.is_empty() {
        return root;
    }
    // By QR and not by squaring, as one gain may dwarf all else.
    let mut stacked = Mat::zeros(gains.len() + root.ncols(), root.nrows());
    stacked.get_mut(gains.len().., ..).copy_from(root.transpose());
    for (row, (direction, deviation)) in izip!(stacked.row_iter_mut(), gains) {
        izip!(row.iter_mut(), direction).for_each(|(entry, part)| *entry = part * deviation);
    }
    stacked.qr().thin_R().transpose().to_owned()
}
