//! The gradients, against differences of the loss and against exact filters.

use std::f64::consts::TAU;

use itertools::{Itertools, iproduct, izip};
use lossd::grpc::pb::{self, column::Contents};
use serde_json::json;

use super::{GAUSSIAN, answer, by, request};
use crate::support::*;

/// The loss or, with a vector, its product with the states.
fn objective(request: &pb::FilterRequest) -> f64 {
    let reply = answer(request);
    match request.vector {
        None => reply.loss,
        _ => izip!(values(&request.vector), values(&reply.states)).map(|(a, b)| a * b).sum(),
    }
}

/// The parameters, and then the cells of the only input.
fn variables(request: &mut pb::FilterRequest) -> Vec<&mut f64> {
    let Some(Contents::Numbers(input)) = &mut request.inputs.as_mut().unwrap().columns[0].contents
    else {
        unreachable!()
    };
    request.parameters.iter_mut().map(|own| &mut own.value).chain(&mut input.values).collect()
}

fn gradient(reply: &pb::FilterResponse) -> Vec<f64> {
    [values(&reply.parameter_gradient), values(&reply.input_gradient)].concat()
}

#[test]
fn the_gradient_is_that_of_the_loss_or_of_the_states_with_gaps_and_under_hubers_update() {
    let (steps, mut rng) = (12, seeded(1));
    let mut series = normals(&mut rng, 2 * steps);
    [3, 8, 9, 14].iter().for_each(|&cell| series[cell] = f64::NAN);
    (series[6], series[17]) = (9.0, -7.0);
    // The third state is a lagged copy, and the fourth is known, so the covariance is singular.
    let model = json!({
        "states": ["x", "y", "lag", "one"],
        "transition": ["a * sin(x) + y * u + lag / 4", "tanh(y) - x / 3 + one", "x", "one"],
        "observation": ["x + y^2 / 5", "exp(a * y / 4) + u * lag"],
        "process_covariance": ["q", "q * r", "0", "0", "q * r", "q * exp(u)", "0", "0", "0", "0", "0", "0", "0", "0", "0", "0"],
        "observation_covariance": ["v", "v * r", "v * r", "v + u^2"],
        "initial_mean": [0.1, -0.2, 0, 1], "initial_covariance": [0.5, 0.4, 0.3, 0],
        "parameters": [{"name": "a", "value": 0.8}, {"name": "q", "value": 0.2}, {"name": "r", "value": 0.3}, {"name": "v", "value": 0.5}],
        "inputs": {"columns": [numbers_named("u", &normals(&mut rng, steps).iter().map(|u| u / 3.0).collect_vec())]},
        "gradient": true,
    });
    let vector = json!({"values": normals(&mut rng, 4 * steps), "shape": [steps, 4]});
    for (method, delta, vector) in iproduct!(GAUSSIAN, [None, Some(1.345)], [None, Some(vector)]) {
        let what = format!("{method}, delta {delta:?}, vector {}", vector.is_some());
        let request =
            by(method, &request(&model, json!({"delta": delta, "vector": vector}), &series));
        let differences = (0..4 + steps).map(|place| {
            let moved = |step: f64| {
                let mut request = request.clone();
                *variables(&mut request)[place] += step;
                objective(&request)
            };
            (moved(1e-6) - moved(-1e-6)) / 2e-6
        });
        assert_close(&gradient(&answer(&request)), &differences.collect_vec(), 1e-6, 1e-6, what);
    }
}

/// The loss and the sum of the filtered means of the model below, by quadrature on a grid.
fn exact_filter(variables: &[f64], series: &[f64]) -> [f64; 2] {
    let (&[a, q, v], pushes) = variables.split_first_chunk().unwrap();
    let grid = (-80..=80).map(|cell| f64::from(cell) / 10.0).collect_vec();
    let mass = |error: f64, variance: f64| {
        (-error * error / variance / 2.0).exp() / (TAU * variance).sqrt()
    };
    let (mut weights, mut found) =
        (grid.iter().map(|&x| 0.1 * mass(x, 1.0)).collect_vec(), [0.0; 2]);
    for (step, y) in series.iter().enumerate() {
        if step > 0 {
            let means =
                grid.iter().map(|x| x / 2.0 + a * (2.0 * x).sin() + pushes[step]).collect_vec();
            let moved = |x: &f64| {
                izip!(&weights, &means).map(|(weight, mean)| 0.1 * weight * mass(x - mean, q)).sum()
            };
            weights = grid.iter().map(moved).collect();
        }
        izip!(&mut weights, &grid).for_each(|(weight, x)| *weight *= mass(y - x, v));
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        found[0] -= total.ln();
        found[1] += izip!(&weights, &grid).map(|(weight, x)| weight * x).sum::<f64>();
    }
    found
}

#[test]
fn the_particles_gradient_nears_the_exact_one_even_where_the_equations_stretch() {
    // Along one path, a change grows by half again at each step.
    let (steps, mut rng) = (30, seeded(2));
    let series = normals(&mut rng, steps).iter().map(|own| 1.5 * own).collect_vec();
    let model = json!({
        "states": ["x"], "transition": ["x / 2 + a * sin(2 * x) + push"], "observation": ["x"],
        "process_covariance": ["q"], "observation_covariance": ["v"], "initial_mean": [0], "initial_covariance": [1],
        "parameters": [{"name": "a", "value": 1.5}, {"name": "q", "value": 0.5}, {"name": "v", "value": 2}],
        "inputs": {"columns": [numbers_named("push", &vec![0.1; steps])]}, "gradient": true,
    });
    let start = [vec![1.5, 0.5, 2.0], vec![0.1; steps]].concat();
    let exact = (0..start.len()).map(|place| {
        let [above, below] = [1e-5, -1e-5].map(|step| {
            let mut moved = start.clone();
            moved[place] += step;
            exact_filter(&moved, &series)
        });
        [0, 1].map(|objective| (above[objective] - below[objective]) / 2e-5)
    });
    let (exact, ones) =
        (exact.collect_vec(), json!({"values": vec![1; steps], "shape": [steps, 1]}));
    for (objective, vector) in [None, Some(ones)].into_iter().enumerate() {
        let found = gradient(&answer(&by(
            "PARTICLE",
            &request(&model, json!({"vector": vector}), &series),
        )));
        let error: f64 =
            izip!(found, &exact).map(|(found, exact)| (found - exact[objective]).powi(2)).sum();
        let size: f64 = exact.iter().map(|exact| exact[objective].powi(2)).sum();
        assert!(
            error.sqrt() < 0.1 * size.sqrt(),
            "{objective}: off by {} of {}",
            error.sqrt(),
            size.sqrt()
        );
    }
}
