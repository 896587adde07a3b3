//! The iterative solvers against the direct ones, which would take tables of these sizes.

use itertools::iproduct;
use ndarray::{Array1, Array2};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::*;
use crate::fit::data::{Data, Layout, Rows};
use crate::fit::design::Standardization;
use crate::loss::pointwise::LossVariable;
use crate::loss::*;
use crate::numeric::Context;

#[test]
fn each_gap_bounds_the_distance_to_the_direct_minimum() {
    let (mut rng, context) = (Xoshiro256PlusPlus::seed_from_u64(1), Context::default());
    let losses: [PointwiseLoss; 9] = [
        Hinge.into(),
        ModifiedHuber.into(),
        Exponential.into(),
        Poisson.into(),
        Quantile::new(0.9).unwrap().into(),
        EpsilonInsensitive::new(0.2).unwrap().into(),
        Huber::new(1e-3).unwrap().into(),
        EpsilonHuber::new(0.1, 0.5).unwrap().into(),
        Expectile::new(0.2).unwrap().into(),
    ];
    let penalties = [(0.0, 1e-3), (3e-3, 0.0), (1e-3, 1e-2)];
    for (shape, loss, (l1, l2)) in iproduct!([(90, 12), (30, 70)], &losses, penalties) {
        let mut features =
            Array2::from_shape_fn(shape, |(_, j)| rng.random::<f64>() * (1 + j % 4) as f64);
        // A repeated column makes a lasso's hessian singular.
        let first = features.column(0).to_owned();
        features.column_mut(1).assign(&first);
        let target = first + Array1::from_shape_fn(shape.0, |_| rng.random::<f64>());
        let is_residual = loss.variable() == LossVariable::Residual;
        let target = if is_residual { target } else { target.floor() };
        let (data, layout) = (Data::new(features.view(), target.view()), Layout::default());
        let rows = Rows::select(&data, &layout, &context).unwrap();
        let standardization = Standardization::measure(&rows).with_target_unscaled(is_residual);
        let problem = &Problem::new(&rows, standardization, None, &context).unwrap();
        let penalty = &Penalty::new(&problem.standardization, l1, l2);
        let (objective, fresh) =
            (Objective { problem, loss, penalty }, || Iterations::new(None, &context).unwrap());
        let exact = objective.minimise(objective.origin(), &mut fresh()).unwrap().coefficients;
        let least = objective.value(&exact).unwrap();
        for tolerance in [1e-2, 1e-7] {
            let mut solver =
                IterativeSolver::new(problem, Datafit::Pointwise(loss), objective.origin())
                    .unwrap();
            let name = format!("{} on {shape:?} under {l1} and {l2}", loss.name());
            let (_, gap) = solver
                .minimise(penalty, Goal::within(tolerance), &|_| f64::INFINITY, &mut fresh())
                .expect(&name);
            let value = objective.value(&solver.coefficients).unwrap();
            assert!(
                gap <= tolerance && value - least <= (gap + 1e-12) * value,
                "{name}: {gap}, {value}, {least}"
            );
        }
    }
}
