//! A wandering trend plus columns with fixed coefficients.
//!
//! The state starts at 0, and its true start is among those coefficients. The columns pass through the
//! same filter as the series, and the coefficients come from regressing one on the others (de Jong 1991).

use faer::Mat;
use itertools::{Itertools, izip};

use crate::checks::overflow;
use crate::error::Result;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot, invert_upper};
use crate::numeric::{Context, dispatch};
use crate::series::smooth::filter::{Dynamics, StateMatrix, TrendState};
use crate::series::smooth::reweighting::Pass;
use crate::series::smooth::smoother::{Diagnosis, RUN, Smoother};

/// Each vector has an entry, or a row, for each point and each forecast.
pub struct TrendRegression<'a> {
    /// NaN in a gap.
    pub values: Vec<f64>,
    /// The time since the point before, and 0 for the first.
    pub steps: Vec<f64>,
    pub columns: Vec<f64>,
    pub width: usize,
    /// How many of the columns are the trend's start: its level, and any slope.
    pub starts: usize,
    pub dynamics: Dynamics,
    pub scale: f64,
    pub context: &'a Context,
}

pub struct TrendAndWaves {
    pub states: Vec<TrendState>,
    pub seasonal: Vec<f64>,
    smoother: Smoother,
    /// A row for each point: the innovations of the columns, and then that of the series.
    innovations: Vec<f64>,
    coefficients: Vec<f64>,
    information: Cholesky,
}

impl TrendRegression<'_> {
    pub fn smooth(&self, weights: &[f64]) -> Result<Pass<TrendAndWaves>> {
        let (width, starts) = (self.width, self.starts);
        let smoother =
            Smoother::new(&self.dynamics, StateMatrix::default(), &self.steps, weights, &[]);
        let (innovations, gram) = dispatch!(self.context.isa(), _simd => self.filter(&smoother))?;
        let information =
            Cholesky::damped(Mat::from_fn(width, width, |i, j| gram[i * (width + 1) + j]))
                .ok_or_else(|| overflow("series"))?;
        let coefficients = information.solve(gram[width * (width + 1)..][..width].to_vec());

        let rows = self.columns.chunks_exact(width);
        let seasonal: Vec<f64> = rows
            .map(|row| izip!(&row[starts..], &coefficients[starts..]).map(|(x, b)| x * b).sum())
            .collect();
        let adjusted = izip!(&self.values, &seasonal).map(|(value, season)| value - season);
        let slope = if starts > 1 { coefficients[1] } else { 0.0 };
        let start = TrendState { slope, ..TrendState::level(coefficients[0]) };
        let Pass { residuals, roughness, rest } =
            smoother.smooth(&adjusted.collect_vec(), start, self.scale);
        let states = rest.states;
        let rest =
            TrendAndWaves { states, seasonal, smoother, innovations, coefficients, information };
        Ok(Pass { residuals, roughness, rest })
    }

    /// The innovations of the columns and the series, and their weighted sums of products.
    #[inline(always)]
    fn filter(&self, smoother: &Smoother) -> Result<(Vec<f64>, Vec<f64>)> {
        let width = self.width + 1;
        let (mut innovations, mut gram) =
            (vec![0.0; self.values.len() * width], vec![0.0; width * width]);
        // Apart, and not as states, so that the loop over the columns vectorises.
        let (mut levels, mut slopes) = (vec![0.0; width], vec![0.0; width]);
        for (point, row, step) in izip!(0.., innovations.chunks_exact_mut(width), &smoother.steps) {
            if point % RUN == 0 {
                self.context.proceed()?;
            }
            let (gain, reach) = (step.gain, step.transition.reach);
            row[..width - 1].copy_from_slice(&self.columns[point * (width - 1)..][..width - 1]);
            row[width - 1] = if gain.precision > 0.0 { self.values[point] } else { 0.0 };
            for (innovation, level, slope) in izip!(&mut *row, &mut levels, &mut slopes) {
                let predicted = *level + reach * *slope;
                *innovation -= predicted;
                *level = predicted + gain.state.trend * *innovation;
                *slope += gain.state.slope * *innovation;
            }
            for (sums, entry) in izip!(gram.chunks_exact_mut(width), &*row) {
                add_scaled(sums, gain.precision * entry, row);
            }
        }
        Ok((innovations, gram))
    }

    pub fn diagnose(&self, pass: &Pass<TrendAndWaves>, weights: &[f64]) -> Result<Diagnosis> {
        let (fit, width) = (&pass.rest, self.width);
        let whitening = invert_upper(fit.information.lower().transpose());
        let innovations_at = |point: usize, innovations: &mut [f64]| {
            let row = &fit.innovations[point * (width + 1)..][..width + 1];
            for (column, innovation) in innovations[..width].iter_mut().enumerate() {
                *innovation = dot(&row[..=column], whitening.col_as_slice(column));
            }
            innovations[width] = row[width] - dot(&row[..width], &fit.coefficients);
        };
        let (scale, context) = (self.scale, self.context);
        fit.smoother.diagnose(&pass.residuals, scale, weights, width, innovations_at, context)
    }
}
