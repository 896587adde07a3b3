//! Robust regression.
//!
//! ```
//! use lossd::fit::{Data, Estimator, Options, fit};
//! use lossd::numeric::Context;
//! use ndarray::array;
//!
//! let x = array![1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
//! let y = array![3.0, 5.0, 7.0, 90.0, 11.0, 13.0, 15.0];
//! let line = fit(&Data::new(x.view(), y.view()), &Estimator::Mm, &Options::default(), &Context::default())?;
//! assert!((line.model.coefficients[0] - 2.0).abs() < 1e-12);
//! assert_eq!(line.outliers, [3]);
//! # Ok::<(), lossd::Error>(())
//! ```

mod curve;
mod data;
mod design;
mod estimators;
mod formula;
mod inference;
mod limits;
mod linear_objective;
mod matrix_fit;
mod model;
mod options;
mod report;
pub(crate) mod robust;
mod solve;
mod table_fit;
mod verification;
mod warning;

pub use crate::expression::Expr;
pub(crate) use data::per_row_inputs;
pub use data::{
    Column, Data, Features, Grouping, GroupingFactor, PerRow, SparseMatrix, Table, WeightKind,
};
pub(crate) use estimators::TableSize;
pub use estimators::{
    BayesEstimator, BayesFamily, ChainReport, Component, CrossValidation, CurveEstimator,
    Estimator, Family, Folds, GlmEstimator, IsotonicEstimator, LinearLoss, MEstimator, Path,
    PenalizedEstimator, Rule, Scale, ScaledLoss,
};
pub use formula::{Basis, Encoding, Formula, Intervals, Part, Variable};
pub use inference::{Coefficient, Convergence, TermTest};
pub use limits::MAX_QUANTILES;
pub use linear_objective::{Shard, Sums};
pub use matrix_fit::fit;
pub(crate) use model::ModelSize;
pub use model::{
    ClassPlane, Classes, Curve, GroupCovariance, GroupEffects, Interval, Knots, LevelDifference,
    Model, ModelKind, NoiseAt, Posterior, Prediction, QuantilePlane, Query, TableQuery,
    Uncertainty, VarianceFunction,
};
pub use options::{DEFAULT_LEVEL, Inference, Options};
pub use report::{Diagnostics, Fit};
pub use robust::Norm;
pub use solve::convex::SubsetSearch;
pub(crate) use table_fit::{Expanded, Extent};
pub use table_fit::{TableData, fit_table};
pub use warning::{Concern, Warning};
