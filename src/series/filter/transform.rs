//! Ways to carry a normal distribution through equations, and derivatives back.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use itertools::izip;

use super::evaluator::{Evaluator, Gradient, TimeStep};
use super::joint::{Adjoint, Joint};
use super::model::GaussianState;
use super::points::PointRule;
use super::root::pull_back_root;
use crate::error::Result;
use crate::numeric::linear_algebra::dot;
use crate::numeric::slices::total;

pub trait Transform {
    /// How many rows of the joint deviations it fills.
    fn height(&self) -> usize;

    /// Writes the mean and those rows. An equation that `is_present` does not mark gives 0.
    fn apply(
        &mut self,
        step: TimeStep<'_>,
        is_present: &[bool],
        state: &GaussianState,
        out: &mut Joint,
    ) -> Result<()>;

    /// From the derivatives by what was last written, writes those by the `state` and adds to the `gradient`.
    fn pull_back(
        &mut self,
        step: TimeStep<'_>,
        state: &GaussianState,
        joint: &Adjoint,
        out: &mut Adjoint,
        gradient: &mut Gradient,
    );
}

/// `out = factor left right`.
pub fn multiply(out: MatMut<'_, f64>, factor: f64, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    matmul(out, Accum::Replace, left, right, factor, Par::Seq);
}

/// By the equations' slopes at the mean: the extended filter.
pub struct Linearised<'a> {
    evaluator: Evaluator<'a>,
    /// The equations' values, and then their Jacobian by columns.
    outputs: Vec<f64>,
    /// One row each: the mean, and the derivatives by it and by the outputs.
    point: Mat<f64>,
    by_point: Mat<f64>,
    by_outputs: Mat<f64>,
    /// In the Jacobian's shape.
    scratch: [Mat<f64>; 2],
}

impl<'a> Linearised<'a> {
    /// The `evaluator` must give the Jacobian.
    pub fn new(evaluator: Evaluator<'a>, states: usize) -> Self {
        let outputs = evaluator.outputs();
        Self {
            evaluator,
            outputs: vec![0.0; outputs],
            point: Mat::zeros(1, states),
            by_point: Mat::zeros(1, states),
            by_outputs: Mat::zeros(1, outputs),
            scratch: [(); 2].map(|()| Mat::zeros(outputs / (1 + states), states)),
        }
    }
}

impl Transform for Linearised<'_> {
    fn height(&self) -> usize {
        self.point.ncols()
    }

    fn apply(
        &mut self,
        step: TimeStep<'_>,
        is_present: &[bool],
        state: &GaussianState,
        out: &mut Joint,
    ) -> Result<()> {
        self.evaluator.evaluate_at(
            step,
            &state.mean,
            |place| is_present[place],
            &mut self.outputs,
        )?;
        let (values, jacobian) = self.outputs.split_at(out.mean.len());
        out.mean.copy_from_slice(values);
        for variable in 0..values.len() {
            // Most equations use few of the states, so their slopes are mostly 0.
            let deviations = &mut out.deviations.col_as_slice_mut(variable)[..state.mean.len()];
            deviations.fill(0.0);
            for (by, &slope) in jacobian[variable..].iter().step_by(values.len()).enumerate() {
                if slope != 0.0 {
                    izip!(&mut deviations[..=by], state.root.row(by).iter())
                        .for_each(|(cell, root)| *cell += slope * root);
                }
            }
        }
        Ok(())
    }

    fn pull_back(
        &mut self,
        step: TimeStep<'_>,
        state: &GaussianState,
        joint: &Adjoint,
        out: &mut Adjoint,
        gradient: &mut Gradient,
    ) {
        let [first, second] = &mut self.scratch;
        let (values, states) = first.shape();
        let jacobian = MatRef::from_column_major_slice(&self.outputs[values..], values, states);
        multiply(first.as_mut(), 1.0, joint.covariance.as_ref(), jacobian);
        multiply(out.covariance.as_mut(), 1.0, jacobian.transpose(), first.as_ref());
        multiply(second.as_mut(), 1.0, first.as_ref(), state.root.as_ref());
        multiply(first.as_mut(), 2.0, second.as_ref(), state.root.transpose());
        let by_slopes = (0..states).flat_map(|column| first.col_as_slice(column));
        izip!(self.by_outputs.row_mut(0).iter_mut(), joint.mean.iter().chain(by_slopes))
            .for_each(|(cell, adjoint)| *cell = *adjoint);
        izip!(self.point.row_mut(0).iter_mut(), &state.mean).for_each(|(cell, mean)| *cell = *mean);
        self.evaluator.pull_back(step, &self.point, &self.by_outputs, &mut self.by_point, gradient);
        izip!(&mut out.mean, self.by_point.row(0).iter())
            .for_each(|(mean, adjoint)| *mean = *adjoint);
    }
}

/// By the moments of the equations' values at some points: the unscented and the sampled filters.
pub struct ByPoints<'a> {
    evaluator: Evaluator<'a>,
    rule: PointRule,
    /// A row for each point, in these four. The images are the equations' values, less their mean.
    points: Mat<f64>,
    images: Mat<f64>,
    by_points: Mat<f64>,
    by_images: Mat<f64>,
}

impl<'a> ByPoints<'a> {
    pub fn new(evaluator: Evaluator<'a>, rule: PointRule) -> Self {
        let points = Mat::zeros(rule.standard.nrows(), rule.standard.ncols());
        let images = Mat::zeros(points.nrows(), evaluator.outputs());
        Self {
            evaluator,
            rule,
            by_points: points.clone(),
            by_images: images.clone(),
            points,
            images,
        }
    }
}

impl Transform for ByPoints<'_> {
    fn height(&self) -> usize {
        self.points.nrows()
    }

    fn apply(
        &mut self,
        step: TimeStep<'_>,
        is_present: &[bool],
        state: &GaussianState,
        out: &mut Joint,
    ) -> Result<()> {
        self.rule.draw(step.index);
        state.place(&self.rule.standard, &mut self.points);
        self.evaluator.evaluate(step, &self.points, |place| is_present[place], &mut self.images)?;
        for (variable, mean) in out.mean.iter_mut().enumerate() {
            // Sums of differences keep the digits that a large mean would take, and leave a constant exact.
            let images = self.images.col_as_slice_mut(variable);
            let first = images[0];
            images.iter_mut().for_each(|image| *image -= first);
            let offset = dot(images, &self.rule.weights);
            *mean = first + offset;
            for (out, image, root) in
                izip!(out.deviations.col_as_slice_mut(variable), images, &self.rule.root_weights)
            {
                *image -= offset;
                *out = root * *image;
            }
        }
        Ok(())
    }

    fn pull_back(
        &mut self,
        step: TimeStep<'_>,
        state: &GaussianState,
        joint: &Adjoint,
        out: &mut Adjoint,
        gradient: &mut Gradient,
    ) {
        multiply(self.by_images.as_mut(), 2.0, self.images.as_ref(), joint.covariance.as_ref());
        for (variable, of_mean) in joint.mean.iter().enumerate() {
            let adjoints = self.by_images.col_as_slice_mut(variable);
            izip!(&mut *adjoints, &self.rule.root_weights)
                .for_each(|(adjoint, root)| *adjoint *= root * root);
            let of_mean = of_mean - total(adjoints);
            izip!(adjoints, &self.rule.weights)
                .for_each(|(adjoint, weight)| *adjoint += weight * of_mean);
        }
        self.evaluator.pull_back(
            step,
            &self.points,
            &self.by_images,
            &mut self.by_points,
            gradient,
        );
        for (state, mean) in out.mean.iter_mut().enumerate() {
            *mean = total(self.by_points.col_as_slice(state));
        }
        multiply(
            out.covariance.as_mut(),
            1.0,
            self.by_points.transpose(),
            self.rule.standard.as_ref(),
        );
        pull_back_root(&state.root, &mut out.covariance);
    }
}

impl GaussianState {
    /// Writes the points that `standard` ones, of mean 0 and unit covariance, stand for.
    pub fn place(&self, standard: &Mat<f64>, out: &mut Mat<f64>) {
        multiply(out.as_mut(), 1.0, standard.as_ref(), self.root.transpose());
        for (state, mean) in self.mean.iter().enumerate() {
            out.col_as_slice_mut(state).iter_mut().for_each(|point| *point += mean);
        }
    }
}
