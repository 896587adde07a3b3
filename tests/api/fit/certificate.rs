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

/// A claim that some planes, one for each score of a row, are near the minimum.
pub struct NearClaim<'a> {
    pub table: &'a Table,
    pub weights: &'a [f64],
    pub loss: &'a Value,
    pub l1: f64,
    pub l2: f64,
    /// Each has the intercept, then the coefficients.
    pub planes: &'a [Vec<f64>],
}

/// The tangents to the loss are taken with each score moved by this much, either way.
const REACH: f64 = 1e-3;
/// Slopes that differ by more than this over that reach lie on two sides of a kink.
const JUMP: f64 = 0.1;

impl NearClaim<'_> {
    /// Each row's loss and slopes, with its scores moved by `moves`.
    fn tangents(&self, moves: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let scores = self.table.rows.iter().flat_map(|row| {
            izip!(self.planes, moves).map(move |(plane, by)| {
                izip!(row, &plane[1..]).fold(plane[0] + by, |sum, (x, b)| sum + x * b)
            })
        });
        let shape = [self.table.rows.len(), self.planes.len()];
        let reply = evaluate(&pb::EvaluateRequest {
            prediction: Some(pb::Tensor::listed(&shape[..shape[1].min(2)], scores.collect())),
            target: column(&self.table.target),
            ..message(json!({"loss": self.loss, "gradient": true, "reduction": "REDUCTION_NONE"}))
        });
        (values(&reply.losses), values(&reply.gradient))
    }

    fn shares(&self) -> Vec<f64> {
        let total: f64 = self.weights.iter().sum();
        self.weights.iter().map(|weight| weight / total).collect()
    }

    pub fn objective(&self) -> f64 {
        let slopes = self.planes.iter().flat_map(|plane| &plane[1..]);
        let penalty: f64 = slopes.map(|b| self.l1 * b.abs() + self.l2 * b * b / 2.0).sum();
        izip!(self.tangents(&vec![0.0; self.planes.len()]).0, self.shares())
            .map(|(loss, share)| loss * share)
            .sum::<f64>()
            + penalty
    }

    /// How much lower the objective can be where no parameter has moved by more than 1. Any mixture of
    /// a row's tangents is below its loss, and a linear program finds those that prove the most.
    pub fn excess(&self) -> f64 {
        let (outputs, shares) = (self.planes.len(), self.shares());
        let (losses, _) = self.tangents(&vec![0.0; outputs]);
        let all_moves = (0..outputs).map(|_| [0.0, -REACH, REACH]).multi_cartesian_product();
        let tangents = all_moves.map(|moves| (self.tangents(&moves), moves)).collect_vec();
        let mut program = Problem::new(OptimizationDirection::Minimize);
        // For each parameter, the gradient that is certain, and what each tangent at a kink would add.
        let mut balances = vec![vec![(0.0, Vec::new()); self.planes[0].len()]; outputs];
        // Everything is counted in rows, so that the program's numbers are near 1.
        let count = shares.len() as f64;
        for (row, features, share) in izip!(0.., &self.table.rows, &shares) {
            let mut kept: Vec<(&[f64], f64)> = Vec::new();
            for ((there, slopes), moves) in &tangents {
                let slopes = &slopes[row * outputs..][..outputs];
                if kept
                    .iter()
                    .all(|(other, _)| izip!(*other, slopes).any(|(a, b)| (a - b).abs() > JUMP))
                {
                    let rise: f64 = izip!(slopes, moves).map(|(slope, by)| slope * by).sum();
                    kept.push((slopes, losses[row] - there[row] + rise));
                }
            }
            let (share, mut mixture) = (share * count, Vec::new());
            for &(slopes, slack) in &kept {
                let part = (kept.len() > 1).then(|| program.add_var(share * slack, (0.0, 1.0)));
                mixture.extend(part.map(|part| (part, 1.0)));
                for (balances, slope) in izip!(&mut balances, slopes) {
                    for ((certain, terms), x) in izip!(balances, [1.0].iter().chain(features)) {
                        match part {
                            Some(part) if slope * x != 0.0 => terms.push((part, share * slope * x)),
                            _ => *certain += share * slope * x,
                        }
                    }
                }
            }
            if !mixture.is_empty() {
                program.add_constraint(mixture, ComparisonOp::Eq, 1.0);
            }
        }
        // What the program cannot change is summed, and what it can is at most `worst` on each parameter.
        let (mut fixed, mut open) = (0.0, 0.0);
        let worst = program.add_var(1.0, (0.0, f64::INFINITY));
        for (balances, plane) in izip!(balances, self.planes) {
            for (j, (certain, terms), &b) in izip!(0.., balances, plane) {
                let (l1, l2) = if j == 0 { (0.0, 0.0) } else { (count * self.l1, count * self.l2) };
                let (gradient, free) =
                    if b == 0.0 { (certain, l1) } else { (certain + l2 * b + l1.copysign(b), 0.0) };
                if terms.is_empty() {
                    fixed += (gradient.abs() - free).max(0.0);
                    continue;
                }
                open += 1.0;
                for sign in [-1.0, 1.0] {
                    let terms = terms.iter().map(|&(part, term)| (part, sign * term));
                    let terms = terms.chain([(worst, -1.0)]).collect_vec();
                    program.add_constraint(terms, ComparisonOp::Le, free - sign * gradient);
                }
            }
        }
        let solution = program.solve().unwrap().into_solution().unwrap();
        (fixed + solution.objective() + open * solution[worst]) / count
    }
}
