//! What the tests share.

mod messages;
mod server;

pub use messages::*;
pub use server::{Process, Server, eventually};

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::{Distribution, StandardNormal};

pub type Rng = Xoshiro256PlusPlus;

pub fn seeded(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

pub fn normals(rng: &mut Rng, count: usize) -> Vec<f64> {
    StandardNormal.sample_iter(rng).take(count).collect()
}

/// Where `got` first differs from `want` by more than `atol + rtol * |want|`.
pub fn difference(got: &[f64], want: &[f64], rtol: f64, atol: f64) -> Option<String> {
    if got.len() != want.len() {
        return Some(format!("{} values, not {}", got.len(), want.len()));
    }
    let close = |i: &usize| (got[*i] - want[*i]).abs() <= atol + rtol * want[*i].abs();
    (0..got.len()).find(|i| !close(i)).map(|i| format!("[{i}] is {:e}, not {:e}", got[i], want[i]))
}

#[track_caller]
pub fn assert_close(got: &[f64], want: &[f64], rtol: f64, atol: f64, what: impl std::fmt::Display) {
    if let Some(difference) = difference(got, want, rtol, atol) {
        panic!("{what}: {difference}");
    }
}

/// Runs `work` on a pool of exactly `threads`.
pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}
