//! The `lossd` command, run as a user runs it.

mod bayes;
mod classes;
mod commands;
mod differences;
mod formats;
mod formulas;
mod groups;
mod honesty;
mod libsvm;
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
const LEAST_SQUARES: &str = "--estimator penalized --loss squared_error";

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

/// The column of `csv` that has this `name`.
fn texts(csv: &str, name: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let column = reader.headers().unwrap().iter().position(|own| own == name).expect(csv);
    reader.records().map(|row| row.unwrap()[column].to_owned()).collect()
}

fn cells(csv: &str, name: &str) -> Vec<f64> {
    texts(csv, name).iter().map(|cell| cell.parse().unwrap()).collect()
}

/// The file that `lossd fit --save` wrote.
struct Saved(tempfile::TempPath);

impl Saved {
    #[track_caller]
    fn fit(flags: &str, input: &str) -> Self {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let ran = lossd(&format!("fit - {flags} --save {}", path.display()), input);
        assert!(ran.succeeded, "{}", ran.errors);
        Self(path)
    }

    /// The arguments that predict from standard input. Any `flags` start with a space.
    fn command(&self, flags: &str) -> String {
        format!("predict {} -{flags}", self.0.display())
    }

    #[track_caller]
    fn predict(&self, flags: &str, input: &str) -> Ran {
        let ran = lossd(&self.command(flags), input);
        assert!(ran.succeeded, "{}", ran.errors);
        ran
    }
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
