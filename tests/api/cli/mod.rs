//! The `lossd` command, run as a user runs it.

mod commands;
mod formulas;
mod honesty;
mod models;
mod prometheus;
mod smooth;
mod stored;
mod tables;
mod watch;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

const STARS: &str = include_str!("../../../examples/stars.csv");
const STACKLOSS: &str = include_str!("../../../examples/stackloss.csv");

struct Ran {
    succeeded: bool,
    status: Option<i32>,
    out: String,
    errors: String,
}

/// Runs `lossd` on the `arguments`, which spaces separate, with `input` on standard input.
fn lossd(arguments: &str, input: impl AsRef<[u8]>) -> Ran {
    let mut child = Command::new(env!("CARGO_BIN_EXE_lossd"))
        .args(arguments.split(' '))
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A command that refuses its flags never reads.
    drop(child.stdin.take().unwrap().write_all(input.as_ref()));
    let output = child.wait_with_output().unwrap();
    let [out, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!errors.contains("panicked"), "{errors}");
    Ran { succeeded: output.status.success(), status: output.status.code(), out, errors }
}

/// What `eval` gives as JSON, or the summary of `fit`.
fn json(arguments: &str, input: impl AsRef<[u8]>) -> Value {
    let flag = if arguments.starts_with("fit") { "--summary-json" } else { "--json" };
    let ran = lossd(&format!("{arguments} {flag}"), input);
    assert!(ran.succeeded, "{}", ran.errors);
    serde_json::from_str(&ran.out).unwrap()
}

/// One field of each term of a fit.
fn terms(fit: &Value, field: &str) -> Vec<f64> {
    fit["terms"].as_array().unwrap().iter().map(|term| term[field].as_f64().unwrap()).collect()
}

#[track_caller]
fn assert_refused(arguments: &str, input: impl AsRef<[u8]>, saying: &str) {
    let ran = lossd(arguments, input);
    assert!(
        !ran.succeeded && ran.errors.contains(saying),
        "wanted {saying}, got {}{}",
        ran.out,
        ran.errors
    );
}
