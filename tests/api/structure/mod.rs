//! `StructureService`. The reference cases cover its definitions, and these its defaults and its guards.

mod centers;
mod filter;
mod matrices;
mod series;
mod watch;
mod watch_state;

use lossd::Reason;
use lossd::grpc::Call;
use lossd::numeric::Context;

#[track_caller]
fn answer<C: Call>(request: &C) -> C::Reply {
    request.answer(&Context::default()).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn assert_refused<C: Call>(request: &C, reason: Reason, field: &str) {
    let error =
        request.answer(&Context::default()).err().unwrap_or_else(|| panic!("{field} was taken"));
    assert!(
        error.reason() == reason && error.to_string().starts_with(&format!("{field} ")),
        "{field}: {error}"
    );
}

fn root_mean_square(errors: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) = errors
        .into_iter()
        .fold((0.0, 0.0), |(count, sum), error| (count + 1.0, sum + error * error));
    f64::sqrt(sum / count)
}
