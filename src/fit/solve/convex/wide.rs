//! Many columns, solved through a few.

use faer::Mat;
use itertools::{Itertools, izip};

use super::{Objective, Penalty};
use crate::error::Result;
use crate::fit::design::{Axis, Design, Standardization};
use crate::fit::limits::{MAX_COEFFICIENTS, require_solvable};
use crate::fit::solve::{Iterate, Iterations};
use crate::numeric::linear_algebra::times;

/// A column joins the working set if its gradient passes its penalty by more than this, its rounding.
const VIOLATION: f64 = 1e-9;
/// A column at 0 stays in the working set if its gradient is this fraction of its penalty.
const NEARLY_ACTIVE: f64 = 0.9;
/// After this many rounds no column leaves the working set, so that it cannot cycle.
const LAST_PRUNING: usize = 30;
/// If a round keeps this fraction of its columns, the solution is likely to be dense. The working set then
/// takes up to `DENSE_GROWTH` times as many more, as long as there are `ROWS_A_COLUMN` rows for each of them.
const DENSE: f64 = 0.9;
const DENSE_GROWTH: usize = 7;
const ROWS_A_COLUMN: usize = 20;
/// A row has no pull if its loss is flat for this fraction of a typical residual, either way.
const FLAT: f64 = 1e-4;
/// Up to this many columns, solving for all at once is quickest.
pub const NARROW: usize = 64;

pub fn minimise(
    objective: Objective<'_>,
    start: Vec<f64>,
    iterations: &mut Iterations,
) -> Result<Iterate> {
    let (design, penalty) = (&objective.problem.design, objective.penalty);
    if design.columns() > NARROW && penalty.has_l1() {
        by_working_set(objective, start, iterations)
    } else if design.columns() > NARROW.max(design.rows() + 1) && penalty.has_l2() {
        in_row_space(objective, start, iterations)
    } else {
        objective.minimise_all(start, iterations)
    }
}

/// An l1 penalty holds most coefficients at 0, so columns join only as the rows' slopes call for them.
fn by_working_set(
    objective: Objective<'_>,
    start: Vec<f64>,
    iterations: &mut Iterations,
) -> Result<Iterate> {
    let fixed = objective.fixed_columns().len();
    let mut columns = (0..start.len()).filter(|&j| j < fixed || start[j] != 0.0).collect_vec();
    let mut minimum = objective.minimise_over(&columns, &start, iterations)?;
    for round in 0.. {
        let gradient = objective.problem.design.transposed_times(&objective.slopes(&minimum)?)?;
        let mut demands = izip!(&gradient, &objective.penalty.l1)
            .map(|(slope, l1)| slope.abs() / l1)
            .collect_vec();
        let tight = |column: usize| {
            column < fixed || minimum.coefficients[column] != 0.0 || demands[column] > NEARLY_ACTIVE
        };
        let staying = columns
            .iter()
            .copied()
            .filter(|&column| round >= LAST_PRUNING || tight(column))
            .collect_vec();
        columns.iter().for_each(|&column| demands[column] = 0.0);
        let mut wanted = demands.iter().positions(|&demand| demand > 1.0 + VIOLATION).collect_vec();
        if wanted.is_empty() || !iterations.converged() {
            break;
        }
        wanted.sort_by(|&a, &b| demands[b].total_cmp(&demands[a]));
        let is_dense = staying.len() as f64 >= DENSE * columns.len() as f64;
        let room = (objective.problem.design.rows() / ROWS_A_COLUMN).min(MAX_COEFFICIENTS / 2);
        let if_dense = if is_dense { room.min(DENSE_GROWTH * staying.len()) } else { 0 };
        wanted.truncate(staying.len().max(NARROW / 2).max(if_dense));
        columns = staying.into_iter().chain(wanted).sorted().collect();
        minimum = objective.minimise_over(&columns, &minimum.coefficients, iterations)?;
    }
    Ok(minimum)
}

/// A ridge keeps the coefficients in the span of the rows, and is the same in any rotated basis.
fn in_row_space(
    objective: Objective<'_>,
    start: Vec<f64>,
    iterations: &mut Iterations,
) -> Result<Iterate> {
    let Objective { problem, penalty, .. } = objective;
    let (rows, first) = (problem.design.rows(), objective.fixed_columns().len());
    // The columns with no ridge, the intercept's first, stay as they are.
    let (free, mut order): (Vec<usize>, Vec<usize>) =
        (0..start.len()).partition(|&j| penalty.l2[j] == 0.0);
    let rank = rows.min(order.len());
    require_solvable(rank + free.len())?;
    // Householder's QR is accurate on rows of unlike sizes if the large ones come first.
    order.sort_by(|&a, &b| penalty.l2[a].total_cmp(&penalty.l2[b]));
    let l2 = penalty.l2[order[order.len() / 2]];
    // In these units every coefficient has that ridge.
    let units = order.iter().map(|&j| l2.sqrt() / penalty.l2[j].sqrt()).collect_vec();
    let mut transposed = Mat::zeros(order.len(), rows);
    for (row, out) in transposed.col_iter_mut().enumerate() {
        let entries = problem.design.row(row).collect_vec();
        izip!(out.iter_mut(), &order, &units).for_each(|(out, &j, unit)| *out = entries[j] * unit);
    }
    let factors = transposed.qr();
    problem.context().proceed()?;
    let (triangle, kept) = (factors.thin_R(), problem.design.select_columns(&free));
    let design = Design::build(rows, free.len() + rank, problem.context(), |range, columns| {
        for (column, out) in columns.enumerate() {
            izip!(out, range.clone()).for_each(|(out, row)| {
                *out = column
                    .checked_sub(free.len())
                    .map_or_else(|| kept.get(row, column), |axis| triangle[(axis, row)]);
            });
        }
    })?;
    let rotated = problem.with_design(
        design,
        Standardization {
            features: vec![Axis { spread: 0.0, ..Axis::IDENTITY }; free.len() + rank - first],
            used: None,
            whitening: None,
            ..problem.standardization
        },
    );
    let mut ridge = Penalty::new(&rotated.standardization, 0.0, l2);
    ridge.l2[..free.len()].fill(0.0);
    let reduced = Objective { problem: &rotated, penalty: &ridge, ..objective };
    let rotation = factors.compute_thin_Q();
    drop((factors, transposed));
    let slopes = izip!(&order, &units).map(|(&j, unit)| start[j] / unit).collect_vec();
    let few = free.iter().map(|&j| start[j]).chain(times(rotation.transpose(), &slopes));
    let Iterate { coefficients: few, duals, .. } =
        reduced.minimise_all(few.collect(), iterations)?;
    let mut coefficients = start;
    izip!(&free, &few).for_each(|(&j, &value)| coefficients[j] = value);
    izip!(&order, units, times(rotation.as_ref(), &few[free.len()..]))
        .for_each(|(&j, unit, value)| coefficients[j] = value * unit);
    // A column that no row pulls on has a coefficient of 0. The rotation leaves rounding there, which a
    // constant column's distance from 0 would magnify.
    let scores = problem.scores(&coefficients)?;
    let [below, above] = [-FLAT, FLAT].map(|by| {
        let moved = problem
            .by_row(&scores, &scores, |score, _| score + by * problem.standardization.resolution);
        problem.jets(objective.loss, &moved, &problem.target).slopes
    });
    let pulls =
        problem
            .design
            .absolute_transposed_times(&problem.by_row(&below, &above, |a, b| a.abs() + b.abs()))?;
    order.into_iter().filter(|&j| pulls[j] == 0.0).for_each(|j| coefficients[j] = 0.0);
    Ok(Iterate { duals, ..Iterate::unscaled(problem, coefficients)? })
}
