//! Limited-memory BFGS (Nocedal and Wright 2006, algorithms 7.4 and 7.5), with a backtracking line search.

use std::collections::VecDeque;

use itertools::{Itertools, izip};

use crate::error::Result;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// How many steps shape the next one.
pub const MEMORY: usize = 12;
/// A step is taken if it gains this fraction of what its slope promised.
const ARMIJO: f64 = 1e-4;
/// After so many halvings a step is lost in rounding.
const MOST_HALVINGS: usize = 40;
/// The search has settled when so many steps together gain less than this fraction of all that was gained.
const SETTLING_STEPS: usize = 4;
const SETTLED_GAIN: f64 = 1e-6;
const MOST_ITERATIONS: usize = 2_000;

/// A local minimum of the `function`, which gives its value and its gradient, and the value there.
/// `None` if it does not settle.
pub fn minimise(
    mut at: Vec<f64>,
    mut function: impl FnMut(&[f64]) -> Result<(f64, Vec<f64>)>,
) -> Result<Option<(Vec<f64>, f64)>> {
    let (mut value, mut gradient) = function(&at)?;
    // Each has a step, the change of the gradient over it, and the product of the two.
    let mut history: VecDeque<(Vec<f64>, Vec<f64>, f64)> = VecDeque::new();
    let mut values = vec![value];
    for _ in 0..MOST_ITERATIONS {
        let mut direction = gradient.iter().map(|slope| -slope).collect_vec();
        let mut amounts = Vec::new();
        for (step, change, product) in history.iter().rev() {
            amounts.push(dot(step, &direction) / product);
            add_scaled(&mut direction, -amounts[amounts.len() - 1], change);
        }
        let length = history.back().map_or_else(
            || dot(&gradient, &gradient).sqrt().max(1.0).recip(),
            |(_, change, product)| product / dot(change, change),
        );
        direction.iter_mut().for_each(|entry| *entry *= length);
        for ((step, change, product), amount) in izip!(&history, amounts.iter().rev()) {
            let correction = amount - dot(change, &direction) / product;
            add_scaled(&mut direction, correction, step);
        }

        let mut halvings = 0;
        let (next, (next_value, next_gradient)) = loop {
            let promised = dot(&gradient, &direction);
            if halvings == MOST_HALVINGS
                || promised.is_nan()
                || -promised <= f64::EPSILON * value.abs()
            {
                return Ok(Some((at, value)));
            }
            let next = izip!(&at, &direction).map(|(entry, by)| entry + by).collect_vec();
            let found = function(&next)?;
            if found.0 <= value + ARMIJO * promised {
                break (next, found);
            }
            direction.iter_mut().for_each(|entry| *entry /= 2.0);
            halvings += 1;
        };
        let change = izip!(&next_gradient, &gradient).map(|(new, old)| new - old).collect_vec();
        let product = dot(&direction, &change);
        // Where the function curves downwards, the older steps would keep the next ones too short.
        if product > 0.0 {
            history.push_back((direction, change, product));
        }
        if history.len() > MEMORY || product <= 0.0 {
            history.pop_front();
        }
        (at, value, gradient) = (next, next_value, next_gradient);
        values.push(value);
        if values
            .iter()
            .nth_back(SETTLING_STEPS)
            .is_some_and(|earlier| earlier - value <= SETTLED_GAIN * (values[0] - value))
        {
            return Ok(Some((at, value)));
        }
    }
    Ok(None)
}
