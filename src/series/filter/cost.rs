//! What filtering will take.

use super::model::SystemModel;
use super::{FilterMethod, FilterProblem};
use crate::numeric::Cost;

/// A search takes about so many passes for each parameter. It announces each as it goes.
const FORESEEN_PASSES: f64 = 10.0;
/// A pass with the gradient takes about so many plain ones.
const BACKWARD_PASSES: f64 = 4.0;

impl FilterProblem {
    /// What solving it will take.
    pub fn cost(&self) -> Cost {
        let SystemModel { names, inputs, .. } = &self.model;
        let [steps, states, channels, points, columns] =
            [self.steps(), names.states, self.model.channels(), self.points(), inputs.len()]
                .map(|count| count as f64);
        let (size, request) = (states + channels, &self.request);
        let mut a_step =
            2.0 * states + 4.0 * channels + f64::from(request.covariances) * states * states;
        if self.is_differentiated() {
            a_step += columns
                + states
                + match self.request.method {
                    // The particles, their ancestors and their weights, in three allocations.
                    FilterMethod::Particle { .. } => {
                        (points + 8.0) * (states + 0.5 + f64::from(request.vector.is_some())) + 40.0
                    }
                    _ => states * (states + 1.0) / 2.0,
                };
        }
        let working = (points + 3.0 * size + 8.0) * (11.0 * states + 4.0 * channels + 8.0)
            + 40.0 * size * size;
        let passes = 1.0 + FORESEEN_PASSES * self.estimated as f64;
        let compiling = self.compiling();
        Cost {
            nanoseconds: compiling.nanoseconds + passes * self.nanoseconds_a_pass(),
            bytes: compiling.bytes
                + 8.0 * (steps * a_step + working + 6.0 * (self.estimated as f64).powi(2)),
            bytes_a_thread: 0.0,
        }
    }

    pub(super) fn nanoseconds_a_pass(&self) -> f64 {
        let [states, channels, points] =
            [self.model.names.states, self.model.channels(), self.points()]
                .map(|count| count as f64);
        let (size, parts) = (
            states + channels,
            self.model.equations().map(|own| own.workload().nanoseconds_a_jet()),
        );
        let (equations, noises) = (parts[0] + parts[1], parts[2] + parts[3]);
        let a_step = match self.request.method {
            FilterMethod::Extended => states * equations + size.powi(3),
            _ => (points + 8.0) * (equations / 4.0 + 10.0 * size + size * size / 2.0),
        };
        let passes = if self.is_differentiated() { BACKWARD_PASSES } else { 1.0 };
        passes * self.steps() as f64 * (300.0 + 3.0 * noises + size.powi(3) / 3.0 + a_step)
    }

    /// The extended filter has a copy of the equations' slopes for each state.
    fn compiling(&self) -> Cost {
        let states = self.model.names.states;
        let copies = if self.request.method == FilterMethod::Extended { states } else { 1 };
        let each = self.model.equations().into_iter().zip([copies as f64, copies as f64, 1.0, 1.0]);
        let each = each.map(|(equations, copies)| {
            let Cost { nanoseconds, bytes, bytes_a_thread } =
                equations.workload().with_two_derivatives(2 * states);
            Cost {
                nanoseconds: copies * nanoseconds,
                bytes: copies * (bytes + bytes_a_thread),
                bytes_a_thread: 0.0,
            }
        });
        each.sum()
    }

    fn points(&self) -> usize {
        match self.request.method {
            FilterMethod::Extended => 1,
            FilterMethod::Unscented => 1 + 2 * self.model.names.states,
            FilterMethod::Sampled { points, .. } | FilterMethod::Particle { points, .. } => points,
        }
    }
}
