//! Minimising an elastic net's quadratic model through its dual, which has an unknown for each row.
//!
//! With A the rows times the roots of their curvatures, and u = A (b - start), each penalised
//! coefficient is a soft threshold of its column's product with u. The dual is then smooth and
//! piecewise quadratic, so Newton's method ends once it has the right coefficients at 0.

use faer::Mat;
use itertools::{Itertools, izip};

use super::Objective;
use super::coordinate_descent::soft_threshold;
use crate::error::Result;
use crate::fit::design::too_wild;
use crate::fit::solve::line_search::search;
use crate::numeric::Claim;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot};

/// With fewer coefficients in use, solving for them directly is quick enough.
const LEAST_SUPPORT: usize = 128;
/// A coefficient is a difference over its ridge, so a ridge this far below the curvature would
/// leave it few digits.
const WEAKEST_RIDGE: f64 = 1e-10;
/// The caller's line search and certificate make up for a model that was not quite minimised.
const MOST_STEPS: usize = 100;

pub struct RowSpaceModel {
    roots: Vec<f64>,
    _memory: Option<Claim>,
}

impl RowSpaceModel {
    /// `None` unless far more `coefficients` are in use than there are rows.
    pub fn new(
        objective: Objective<'_>,
        curvatures: &[f64],
        coefficients: &[f64],
    ) -> Result<Option<Self>> {
        let (design, fixed) = (&objective.problem.design, objective.fixed_columns().len());
        let support = coefficients.iter().filter(|&&b| b != 0.0).count();
        if support < LEAST_SUPPORT.max(2 * design.rows()) {
            return Ok(None);
        }
        let diagonal = design.gram_diagonal(curvatures)?;
        let mut ridges = izip!(diagonal, &objective.penalty.l2).skip(fixed);
        if !ridges.all(|(curvature, &l2)| l2 > WEAKEST_RIDGE * curvature) {
            return Ok(None);
        }
        let rows = design.padded_rows();
        Ok(Some(Self {
            roots: curvatures.iter().map(|curvature| curvature.sqrt()).collect(),
            _memory: design.context().claim(rows * (design.columns() + 3 * rows))?,
        }))
    }

    /// The minimum of the quadratic that has `gradient` at `start`, plus the l1 penalty.
    pub fn minimise(
        &self,
        objective: Objective<'_>,
        gradient: &[f64],
        start: &[f64],
    ) -> Result<Vec<f64>> {
        let (design, penalty) = (&objective.problem.design, objective.penalty);
        let fixed = objective.fixed_columns().len();
        let rooted =
            |vector: &[f64]| izip!(vector, &self.roots).map(|(x, root)| x * root).collect_vec();
        let coefficient = |j: usize, product: f64| match j < fixed {
            true => start[j],
            false => {
                let unpenalized = penalty.l2[j] * start[j] - gradient[j] - product;
                soft_threshold(unpenalized, penalty.l1[j]) / penalty.l2[j]
            }
        };
        let at = |products: &[f64]| {
            products.iter().enumerate().map(|(j, &product)| coefficient(j, product)).collect_vec()
        };
        // A free intercept confines u to a plane, where its own slope is 0.
        let normal = (fixed > 0).then(|| rooted(&design.column(0)));
        let mut dual = vec![0.0; self.roots.len()];
        if let Some(normal) = &normal {
            add_scaled(&mut dual, -gradient[0] / dot(normal, normal), normal);
        }
        let mut products = design.transposed_times(&rooted(&dual))?;
        let (mut goal, mut shift) = (at(&products), 0.0);
        for _ in 0..MOST_STEPS {
            let moves = izip!(&goal, start).map(|(goal, b)| goal - b).collect_vec();
            let mut dual_gradient = rooted(&design.times(&moves)?);
            add_scaled(&mut dual_gradient, -1.0, &dual);
            let factor = self.hessian(objective, &goal)?;
            let mut step = factor.solve(dual_gradient.clone());
            if let Some(normal) = &normal {
                let across = factor.solve(normal.clone());
                shift = -dot(normal, &step) / dot(normal, &across);
                add_scaled(&mut step, shift, &across);
            }
            let changes = design.transposed_times(&rooted(&step))?;
            let mut ahead = products.clone();
            add_scaled(&mut ahead, 1.0, &changes);
            let (reached, decrement) = (at(&ahead), dot(&dual_gradient, &step));
            let same_signs =
                izip!(&reached, &goal).all(|(a, b)| a.partial_cmp(&0.0) == b.partial_cmp(&0.0));
            if same_signs || decrement <= 0.0 {
                goal = reached;
                break;
            }
            let square = dot(&step, &step);
            let length = search(-decrement, 1.0, |t| {
                let bends =
                    izip!(0.., &products, &changes, &goal).map(|(j, product, change, b)| {
                        change * (coefficient(j, product + t * change) - b)
                    });
                t * square - decrement - bends.sum::<f64>()
            });
            add_scaled(&mut dual, length, &step);
            add_scaled(&mut products, length, &changes);
            goal = at(&products);
        }
        goal[..fixed].iter_mut().for_each(|intercept| *intercept += shift);
        Ok(goal)
    }

    /// The identity, plus each column in use times its transpose, over its ridge.
    fn hessian(&self, objective: Objective<'_>, coefficients: &[f64]) -> Result<Cholesky> {
        let (design, fixed) = (&objective.problem.design, objective.fixed_columns().len());
        let support = (fixed..coefficients.len()).filter(|&j| coefficients[j] != 0.0).collect_vec();
        let mut columns = Mat::<f64>::zeros(self.roots.len(), support.len());
        for (out, j) in columns.col_iter_mut().zip(support) {
            let factor = objective.penalty.l2[j].sqrt().recip();
            let column = design.column(j);
            izip!(out.iter_mut(), &column, &self.roots)
                .for_each(|(out, x, root)| *out = x * root * factor);
        }
        let mut hessian = &columns * columns.transpose();
        hessian.diagonal_mut().column_vector_mut().iter_mut().for_each(|entry| *entry += 1.0);
        Cholesky::damped(hessian).ok_or_else(too_wild)
    }
}
