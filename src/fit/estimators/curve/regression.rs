//! A curve with its rows: its residuals at any parameters, and their linear approximation.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use itertools::{Itertools, izip};

use super::least_squares::Triangle;
use super::parameters::Bounds;
use crate::error::Result;
use crate::expression::Scratch;
use crate::fit::curve::CurveFunction;
use crate::fit::data::Rows;
use crate::fit::design::SUM_ROUNDINGS;
use crate::fit::robust::{Norm, RowWeights, irls_weight};
use crate::loss::pointwise::Span;
use crate::loss::{Huber, PointwiseLoss};
use crate::numeric::linear_algebra::dot;
use crate::numeric::{Context, WIDEST, chunks};

/// Huber's loss with this constant is half the squared error, wherever that is finite.
const NEVER_CLIPPED: f64 = 1e100;
/// The rows that are evaluated between two looks at whether the call is still wanted.
const RUN: usize = 4_096;

/// Vectors with an entry for each row have one for each kept row.
pub struct Regression<'a> {
    pub function: &'a CurveFunction,
    pub loss: PointwiseLoss,
    pub is_least_squares: bool,
    pub bounds: Vec<Bounds>,
    pub linear: Vec<usize>,
    pub target: Vec<f64>,
    /// They sum to 1, and zeros pad them to whole vectors.
    weights: Vec<f64>,
    weights_are_equal: bool,
    pub count: f64,
    /// The root of each row's precision.
    pub roots: Vec<f64>,
    /// Row-major.
    features: Vec<f64>,
    zeros: Vec<f64>,
    pub context: &'a Context,
    scratch: RefCell<Scratch>,
}

/// The curve at some parameters. Its copies share their vectors.
#[derive(Clone)]
pub struct CurvePoint {
    pub parameters: Vec<f64>,
    /// Fitted minus target, times the root of the row's precision.
    pub residuals: Rc<Vec<f64>>,
    /// Column-major, and not multiplied by those roots.
    jacobian: Rc<Vec<f64>>,
}

/// A loss at each residual over a scale, u.
pub struct Losses {
    pub mean: f64,
    pub psi: Vec<f64>,
    pub curvatures: Vec<f64>,
    /// psi(u) / u.
    pub weights: Vec<f64>,
}

impl<'a> Regression<'a> {
    /// Its bounds are left for the caller to fill in.
    pub fn new(
        rows: &Rows<'_>,
        function: &'a CurveFunction,
        norm: Option<Norm>,
        context: &'a Context,
    ) -> Result<Self> {
        let (count, width) = (rows.kept.len(), rows.data.feature_count());
        let mut features = vec![0.0; count * width];
        izip!(&rows.kept, features.chunks_exact_mut(width))
            .for_each(|(&row, out)| rows.data.read_row(row, out));
        let mut weights = (0..count).map(|place| rows.count_of(place) / rows.count).collect_vec();
        let weights_are_equal = weights.iter().all_equal();
        weights.resize(count.next_multiple_of(WIDEST), 0.0);
        Ok(Self {
            function,
            loss: norm.map_or(Huber::new(NEVER_CLIPPED)?.into(), Norm::loss),
            is_least_squares: norm.is_none(),
            bounds: Vec::new(),
            linear: function.linear_parameters(),
            target: rows.gather(&rows.target),
            weights,
            weights_are_equal,
            count: rows.count,
            roots: rows.precision_roots().unwrap_or_else(|| vec![1.0; count]),
            features,
            zeros: vec![0.0; count],
            context,
            scratch: RefCell::default(),
        })
    }

    pub fn row_weights(&self) -> RowWeights<'_> {
        RowWeights {
            values: &self.weights,
            rows: self.target.len(),
            are_equal: self.weights_are_equal,
            context: self.context,
        }
    }

    /// A named curve's x at each row.
    pub fn arguments(&self) -> Vec<f64> {
        let mut x = vec![0.0; self.target.len()];
        self.function.arguments(&self.features, &mut x, &mut self.scratch.borrow_mut());
        x
    }

    /// The curve's value at each row.
    pub fn fitted(&self, parameters: &[f64]) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.target.len()];
        let (width, scratch) = (self.features.len() / values.len(), &mut self.scratch.borrow_mut());
        for (features, values) in izip!(self.features.chunks(RUN * width), values.chunks_mut(RUN)) {
            self.context.proceed()?;
            self.function.evaluate(features, parameters, values, &mut [], scratch);
        }
        Ok(values)
    }

    /// The point, whose entries need not be finite.
    pub fn at(&self, parameters: Vec<f64>) -> Result<CurvePoint> {
        let rows = self.target.len();
        let (mut residuals, mut jacobian) = (vec![0.0; rows], vec![0.0; rows * parameters.len()]);
        let (width, mut part) =
            (self.features.len() / rows, vec![0.0; RUN.min(rows) * parameters.len()]);
        for run in chunks(rows, RUN) {
            self.context.proceed()?;
            let (features, part) =
                (&self.features[run.start * width..], &mut part[..run.len() * parameters.len()]);
            self.function.evaluate(
                features,
                &parameters,
                &mut residuals[run.clone()],
                part,
                &mut self.scratch.borrow_mut(),
            );
            for (column, part) in jacobian.chunks_exact_mut(rows).zip(part.chunks_exact(run.len()))
            {
                column[run.clone()].copy_from_slice(part);
            }
        }
        izip!(&mut residuals, &self.target, &self.roots)
            .for_each(|(value, y, root)| *value = (*value - y) * root);
        Ok(CurvePoint { parameters, residuals: residuals.into(), jacobian: jacobian.into() })
    }

    /// The size of a typical residual that rounding alone explains.
    pub fn noise(&self, point: &CurvePoint) -> f64 {
        let mut sizes = self.target.iter().map(|y| SUM_ROUNDINGS * y.abs()).collect_vec();
        for (column, b) in point.jacobian.chunks_exact(sizes.len()).zip(&point.parameters) {
            izip!(&mut sizes, column).for_each(|(size, slope)| *size += (slope * b).abs());
        }
        f64::EPSILON
            * self
                .row_weights()
                .quantile(izip!(sizes, &self.roots).map(|(size, root)| size * root), 0.5)
    }

    pub fn losses(&self, loss: &PointwiseLoss, point: &CurvePoint, scale: f64) -> Losses {
        let mut u = point.residuals.iter().map(|residual| residual / scale).collect_vec();
        let [mut values, mut psi, mut curvatures] = [(); 3].map(|()| vec![0.0; u.len()]);
        let span = Span {
            values: &mut values,
            gradient: &mut psi,
            hessian: &mut curvatures,
            ..Span::new(&u, &self.zeros)
        };
        loss.run(self.context.isa(), span);
        izip!(&mut u, &psi, &curvatures)
            .for_each(|(u, &psi, &curvature)| *u = irls_weight(*u, psi, curvature));
        Losses { mean: dot(&values, &self.weights), psi, curvatures, weights: u }
    }

    /// The slope of the mean loss by one parameter, times the scale.
    pub fn slope(&self, point: &CurvePoint, losses: &Losses, parameter: usize) -> f64 {
        izip!(point.column(parameter), &losses.psi, &self.weights, &self.roots)
            .map(|(x, psi, own, root)| x * psi * own * root)
            .sum()
    }

    /// How much the mean loss falls between two points, times the scale, by the trapezoid rule.
    pub fn trapezoid(
        &self,
        from: &CurvePoint,
        here: &Losses,
        to: &CurvePoint,
        there: &Losses,
    ) -> f64 {
        let by_parameter =
            izip!(0.., &from.parameters, &to.parameters).map(|(j, before, after)| {
                (before - after) * (self.slope(from, here, j) + self.slope(to, there, j)) / 2.0
            });
        by_parameter.sum()
    }

    /// The second-order model of the loss over the `free` parameters, in which a row has at least the
    /// fraction `blend` of its IRLS weight for its curvature. Each column is over its length, which is
    /// returned too, and a solution is in scales.
    pub fn linearised(
        &self,
        point: &CurvePoint,
        losses: &Losses,
        free: &[usize],
        blend: f64,
    ) -> (Triangle, Vec<f64>) {
        // A run of rows stays in the cache while it is factored, and leaves only a small triangle.
        let runs = chunks(self.target.len(), RUN).map(|run| {
            let (mut factors, mut right) = (vec![0.0; run.len()], vec![0.0; run.len()]);
            for (factor, right, row) in izip!(&mut factors, &mut right, run.clone()) {
                let (own, psi) = (self.weights[row], losses.psi[row]);
                let weighing =
                    (losses.curvatures[row].max(blend * losses.weights[row]) * own).sqrt();
                *factor = weighing * self.roots[row];
                *right = if weighing > 0.0 { -psi * own / weighing } else { 0.0 };
            }
            let (mut matrix, lengths) = point.unit_columns(free, run.clone(), &factors);
            matrix[run.len() * free.len()..].copy_from_slice(&right);
            (Triangle::new(&mut matrix, free.len()), lengths)
        });
        runs.reduce(|(above, its_lengths), (below, lengths)| {
            above.joined(&its_lengths, &below, &lengths)
        })
        .expect("a fit has rows")
    }
}

impl CurvePoint {
    /// The columns of these `parameters` at some `rows`, with each row times its factor, and a column of
    /// zeros after them. Each is over its length, which is returned too.
    pub fn unit_columns(
        &self,
        parameters: &[usize],
        rows: Range<usize>,
        factors: &[f64],
    ) -> (Vec<f64>, Vec<f64>) {
        let mut matrix = vec![0.0; rows.len() * (parameters.len() + 1)];
        let lengths =
            izip!(matrix.chunks_exact_mut(rows.len()), parameters).map(|(column, &parameter)| {
                izip!(&mut *column, &self.column(parameter)[rows.clone()], factors)
                    .for_each(|(entry, x, factor)| *entry = x * factor);
                // By the largest entry first, as the squares may be beyond float64.
                let largest =
                    column.iter().fold(f64::MIN_POSITIVE, |most, entry| entry.abs().max(most));
                column.iter_mut().for_each(|entry| *entry /= largest);
                let length = dot(column, column).sqrt().max(1.0);
                column.iter_mut().for_each(|entry| *entry /= length);
                largest * length
            });
        let lengths = lengths.collect_vec();
        (matrix, lengths)
    }

    pub fn column(&self, parameter: usize) -> &[f64] {
        &self.jacobian[parameter * self.residuals.len()..][..self.residuals.len()]
    }

    /// The first row at which the curve or its gradient has no finite value.
    pub fn first_fault(&self) -> Option<usize> {
        let position = |values: &[f64]| values.iter().position(|value| !value.is_finite());
        position(&self.residuals).or_else(|| Some(position(&self.jacobian)? % self.residuals.len()))
    }
}
