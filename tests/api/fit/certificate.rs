//! A check of a fit's optimality that shares nothing with the solvers.
//!
//! At a minimum, each row has a slope within what the loss takes around its score, such that the
//! slopes and the penalties balance on every column. A linear program looks for those slopes.

use itertools::{Itertools, izip};
use lossd::grpc::pb;
use microlp::{ComparisonOp, OptimizationDirection, Problem};
use serde_json::{Value, json};

use super::table::Table;
use crate::support::*;

/// Imbalance that rounding and the solvers' tolerances explain.
pub const BALANCED: f64 = 1e-6;

pub struct Claim<'a> {
    pub table: &'a Table,
    pub weights: &'a [f64],
    pub loss: &'a Value,
    /// What the residual is divided by, for `mm` and `m`.
    pub scale: Option<f64>,
    pub l1: f64,
    pub l2: f64,
    /// The intercept, then the coefficients.
    pub parameters: &'a [f64],
}

impl Claim<'_> {
    pub fn scores(&self) -> Vec<f64> {
        let (intercept, slopes) = (self.parameters[0], &self.parameters[1..]);
        let score =
            |row: &Vec<f64>| izip!(row, slopes).fold(intercept, |sum, (x, b)| b.mul_add(*x, sum));
        self.table.rows.iter().map(score).collect()
    }

    /// How far each score may be from where the solver had it: the rounding of its terms and of the
    /// other rows', and a billionth of the mean residual.
    pub fn doubts(&self) -> Vec<f64> {
        let typical = |values: &[f64]| {
            values.iter().copied().sorted_by(f64::total_cmp).nth(values.len() * 2 / 3).unwrap()
        };
        let sizes = izip!(&self.table.rows, &self.table.target).map(|(row, y)| {
            let terms = izip!(row, &self.parameters[1..]).map(|(x, b)| (x * b).abs());
            y.abs() + self.parameters[0].abs() + terms.sum::<f64>()
        });
        let sizes = sizes.collect_vec();
        let misses =
            izip!(self.scores(), &self.table.target).map(|(f, y)| (f - y).abs()).collect_vec();
        let size = typical(&sizes).max(0.01 * sizes.iter().copied().fold(0.0, f64::max));
        let miss = misses.iter().sum::<f64>() / misses.len() as f64;
        sizes.iter().map(|own| 1e-13 * (own + size) + 1e-9 * miss).collect()
    }

    /// The loss's slope with each score moved by `side` times its doubt.
    fn slopes(&self, side: f64) -> Vec<f64> {
        let mut target = self.table.target.clone();
        let mut moved =
            izip!(self.scores(), self.doubts()).map(|(f, doubt)| f + side * doubt).collect_vec();
        if let Some(scale) = self.scale {
            izip!(&mut moved, &mut target).for_each(|(f, y)| (*f, *y) = ((*f - *y) / scale, 0.0));
        }
        let request = pb::EvaluateRequest {
            prediction: column(&moved),
            target: column(&target),
            ..message(json!({"loss": self.loss, "gradient": true, "reduction": "REDUCTION_SUM"}))
        };
        values(&evaluate(&request).gradient)
    }

    /// The least gradient that any choice of slopes leaves on a column, over the size of its terms.
    pub fn imbalance(&self) -> f64 {
        let total: f64 = self.weights.iter().sum();
        let ranges = izip!(self.slopes(-1.0), self.slopes(1.0), self.weights)
            .map(|(low, high, weight)| {
                [(high + low), (high - low)].map(|twice| twice * weight / total / 2.0)
            })
            .collect_vec();
        let typical: f64 = ranges.iter().map(|[middle, reach]| middle.abs() + reach.abs()).sum();
        let mut program = Problem::new(OptimizationDirection::Minimize);
        let worst = program.add_var(1.0, (0.0, f64::INFINITY));
        let choices = ranges.iter().map(|_| program.add_var(0.0, (-1.0, 1.0))).collect_vec();
        for (j, &b) in self.parameters.iter().enumerate() {
            // With a free intercept a column may be centred, without which a timestamp's would
            // balance whenever the intercept's does.
            let mut xs = self
                .table
                .rows
                .iter()
                .map(|row| if j == 0 { 1.0 } else { row[j - 1] })
                .collect_vec();
            let center = xs.iter().copied().sorted_by(f64::total_cmp).nth(xs.len() / 2).unwrap();
            xs.iter_mut().filter(|_| j > 0).for_each(|x| *x -= center);
            let (l1, l2) = if j == 0 { (0.0, 0.0) } else { (self.l1, self.l2) };
            let penalty = l2 * b + if b == 0.0 { 0.0 } else { l1.copysign(b) };
            let sizes = izip!(&xs, &ranges)
                .map(|(x, [middle, reach])| x.abs() * (middle.abs() + reach.abs()));
            // A rare level's rows may all have slopes of next to nothing, beside the other rows'.
            let usual = 0.01
                * typical
                * izip!(&xs, self.weights).map(|(x, w)| x.abs() * w / total).sum::<f64>();
            let size = sizes.sum::<f64>() + usual + penalty.abs() + f64::MIN_POSITIVE;
            let gradient =
                izip!(&xs, &ranges).map(|(x, [middle, _])| x * middle).sum::<f64>() + penalty;
            let free = if b == 0.0 { (l1 / size).min(2.0) } else { 0.0 };
            for sign in [-1.0, 1.0] {
                let terms = izip!(&choices, &xs, &ranges)
                    .map(|(&choice, x, [_, reach])| (choice, sign * x * reach / size))
                    .filter(|term| term.1.abs() > 1e-10)
                    .chain([(worst, -1.0)]);
                program.add_constraint(
                    terms.collect_vec(),
                    ComparisonOp::Le,
                    free - sign * gradient / size,
                );
            }
        }
        program.solve().unwrap().into_solution().unwrap().objective()
    }
}
