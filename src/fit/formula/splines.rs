//! B-splines and natural cubic splines, by de Boor's (1978) recurrence.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, MatRef, Side};
use itertools::Itertools;

use crate::fit::data::Roughness;
use crate::numeric::linear_algebra::add_scaled;

/// The highest degree. Beyond it a spline is no smoother to the eye, and far worse conditioned.
pub const MAX_DEGREE: usize = 7;
pub const CUBIC: usize = 3;
/// A singular value under this fraction of the largest is mostly rounding.
const LEAST_SINGULAR: f64 = 1e-14;

/// The B-splines on some knots. The range of the knots is mapped to [0, 1], so that no power of a
/// distance overflows.
pub struct Spline {
    degree: usize,
    /// With each end repeated `degree` more times.
    knots: Vec<f64>,
    low: f64,
    half_range: f64,
}

impl Spline {
    /// `knots` ascend, and the first and the last are the boundary.
    pub fn new(degree: usize, knots: &[f64]) -> Self {
        let (low, high) = (knots[0], knots[knots.len() - 1]);
        let mut spline =
            Self { degree, knots: Vec::new(), low, half_range: high / 2.0 - low / 2.0 };
        let mapped = knots.iter().map(|&knot| spline.mapped(knot));
        spline.knots =
            vec![0.0; degree].into_iter().chain(mapped).chain(vec![1.0; degree]).collect();
        spline
    }

    fn mapped(&self, x: f64) -> f64 {
        (x / 2.0 - self.low / 2.0) / self.half_range
    }

    fn count(&self) -> usize {
        self.knots.len() - self.degree - 1
    }

    /// The place of the first B-spline that is not 0 at `u`, and the `derivative` of it and the next
    /// `degree`. Beyond the boundary the end pieces go on.
    fn nonzero(&self, u: f64, derivative: usize) -> (usize, [f64; MAX_DEGREE + 1]) {
        let Self { degree, ref knots, .. } = *self;
        let piece = knots.partition_point(|&knot| knot <= u).clamp(degree + 1, self.count()) - 1;
        let mut values = [0.0; MAX_DEGREE + 1];
        values[0] = 1.0;
        for order in 1..=degree {
            let mut carried = 0.0;
            for place in 0..order {
                let (left, right) = (knots[piece + place + 1 - order], knots[piece + place + 1]);
                let (falling, rising) = match order + derivative > degree {
                    true => (-(order as f64), order as f64),
                    false => (right - u, u - left),
                };
                let value = values[place] / (right - left);
                (values[place], carried) = (carried + falling * value, rising * value);
            }
            values[order] = carried;
        }
        (piece - degree, values)
    }

    /// The `derivative` of every B-spline at `u`.
    fn all(&self, u: f64, derivative: usize) -> Vec<f64> {
        let (first, values) = self.nonzero(u, derivative);
        let mut all = vec![0.0; self.count()];
        all[first..=first + self.degree].copy_from_slice(&values[..=self.degree]);
        all
    }

    /// Writes every B-spline but the first, which the intercept stands for, as R's `bs` does. `out`
    /// is column-major and starts at 0.
    pub fn write(&self, xs: &[f64], out: &mut [f64]) {
        for (row, &x) in xs.iter().enumerate() {
            let (first, values) = self.nonzero(self.mapped(x), 0);
            for (place, value) in
                (first..).zip(&values[..=self.degree]).filter(|(place, _)| *place > 0)
            {
                out[(place - 1) * xs.len() + row] = *value;
            }
        }
    }

    /// What gives the natural cubics from the B-splines. Those are straight at and beyond the boundary:
    /// each is a B-spline plus as much of the second and the last as cancels its curvature at both ends.
    fn natural(&self) -> impl Fn(&[f64], usize) -> f64 {
        let (left, right, last) = (self.all(0.0, 2), self.all(1.0, 2), self.count() - 1);
        let mixes = (2..last).map(|j| {
            let second = -left[j] / left[1];
            (second, -(right[j] + second * right[1]) / right[last])
        });
        let mixes = mixes.collect_vec();
        move |all, column| {
            let (second, end) = mixes[column];
            all[column + 2] + second * all[1] + end * all[last]
        }
    }

    fn natural_count(&self) -> usize {
        self.count() - CUBIC
    }

    /// As [`Spline::write`], for the natural cubics.
    pub fn write_natural(&self, xs: &[f64], out: &mut [f64]) {
        let (natural, mut all) = (self.natural(), vec![0.0; self.count()]);
        for (row, &x) in xs.iter().enumerate() {
            let u = self.mapped(x);
            let within = u.clamp(0.0, 1.0);
            let (first, values) = self.nonzero(within, 0);
            all.fill(0.0);
            all[first..=first + CUBIC].copy_from_slice(&values[..=CUBIC]);
            if u != within {
                add_scaled(&mut all, u - within, &self.all(within, 1));
            }
            for column in 0..self.natural_count() {
                out[column * xs.len() + row] = natural(&all, column);
            }
        }
    }

    /// The mean of each natural cubic over `xs`, which lie within the boundary.
    pub fn natural_means(&self, xs: &[f64]) -> Vec<f64> {
        let (natural, mut means) = (self.natural(), vec![0.0; self.count()]);
        for &x in xs {
            let (first, values) = self.nonzero(self.mapped(x), 0);
            add_scaled(&mut means[first..], (xs.len() as f64).recip(), &values[..=CUBIC]);
        }
        (0..self.natural_count()).map(|column| natural(&means, column)).collect()
    }

    /// That of the natural cubics, whose knots must differ. `None` if they are too uneven for float64.
    pub fn roughness(&self) -> Option<Roughness> {
        let (natural, size) = (self.natural(), self.natural_count());
        let knots = &self.knots[CUBIC..self.knots.len() - CUBIC];
        let at = |knots: &[f64], derivative| {
            let rows = knots.iter().map(|&knot| self.all(knot, derivative)).collect_vec();
            Mat::from_fn(rows.len(), size, |row, column| natural(&rows[row], column))
        };
        // The knots are quantiles of the rows, so they stand for the rows.
        let (values, count) = (at(knots, 0), knots.len() as f64);
        let centred = Mat::from_fn(knots.len(), size, |i, j| {
            (values[(i, j)] - values.col(j).sum() / count) / count.sqrt()
        });
        let whitening = centred.qr().thin_R().partial_piv_lu().inverse();
        // The second derivative is linear between knots, so its integrated square is tridiagonal in them.
        let gap = |i: usize| knots[i + 1] - knots[i];
        let integrals = Mat::from_fn(size - 1, size - 1, |i, j| match i.abs_diff(j) {
            0 => (gap(i) + gap(i + 1)) / 3.0,
            1 => gap(i.max(j)) / 6.0,
            _ => 0.0,
        });
        let root =
            integrals.llt(Side::Lower).ok()?.L().transpose() * at(&knots[1..size], 2) * &whitening;
        let parts = Some(root).filter(Mat::is_all_finite)?.svd().ok()?;
        let singular = parts.S().column_vector();
        let squares = singular
            .iter()
            .rev()
            .map(|value| (value / singular[0]).max(LEAST_SINGULAR).powi(2))
            .collect_vec();
        let total: f64 = squares.iter().map(|square| square.recip()).sum();
        let modes: Mat<f64> = whitening * MatRef::reverse_cols(parts.V());
        modes.is_all_finite().then(|| Roughness {
            modes,
            weights: squares.iter().map(|square| square * total).collect(),
        })
    }
}

/// The boundary and `inner` knots between, at R's default quantiles of the ascending `sorted`.
pub fn quantile_knots(sorted: &[f64], inner: usize) -> Vec<f64> {
    let knots = (0..inner + 2).map(|knot| {
        let place = (sorted.len() - 1) as f64 * knot as f64 / (inner + 1) as f64;
        let (below, above) = (sorted[place as usize], sorted[place.ceil() as usize]);
        let between = (1.0 - place.fract()) * below + place.fract() * above;
        between.clamp(below, above)
    });
    knots.collect()
}

/// Whether every B-spline of this `degree` on `knots` has room to be other than 0.
pub fn are_apart(knots: &[f64], degree: usize) -> bool {
    let ends_apart = matches!(knots, [first, second, ..] if first < second)
        && matches!(knots, [.., before, last] if before < last);
    ends_apart
        && knots.is_sorted()
        && knots.chunk_by(|a, b| a == b).all(|run| run.len() <= degree + 1)
}
