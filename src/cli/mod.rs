//! The command line.

mod backend;
mod column_roles;
mod eval;
mod fit;
mod flags;
mod health;
mod json;
mod libsvm;
mod losses;
mod models;
mod names;
mod paths;
mod plot;
mod predict;
mod remote;
mod runs;
mod series;
mod serve;
mod sheet;
mod smooth;
mod spec;
mod table;
mod text;
mod upload;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::server::Config;

/// Batched losses with exact derivatives, and robust regression, over gRPC.
#[derive(Debug, Parser)]
#[command(name = "lossd", version)]
enum Command {
    /// Run the server
    Serve(Box<Config>),
    /// Fit a robust regression or a classifier to a table or a LIBSVM file
    Fit(Box<fit::Arguments>),
    /// Apply a saved model to a table or a LIBSVM file
    Predict(Box<predict::Arguments>),
    /// Find the trend, seasons, outliers and level shifts of a series, and forecast it
    Smooth(Box<smooth::Arguments>),
    /// Judge the new points of series by their past, and report those that are unusual
    Watch(Box<watch::Arguments>),
    /// Evaluate a loss on columns of a table
    Eval(Box<eval::Arguments>),
    /// List the losses, or describe one
    Losses(losses::Arguments),
    /// Ask a server whether it is serving; the exit status is 0 if it is
    Health(health::Arguments),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let out: &mut dyn Write = &mut io::stdout();
    let outcome = match Command::parse() {
        Command::Serve(config) => serve::run(*config),
        Command::Fit(arguments) => fit::run(&arguments, out),
        Command::Predict(arguments) => predict::run(&arguments, out),
        Command::Smooth(arguments) => smooth::run(&arguments, out),
        // Its report must be read whole, so a broken pipe is a failure like any other.
        Command::Watch(arguments) => return watch::run(&arguments, out).unwrap_or_else(fail),
        Command::Eval(arguments) => eval::run(&arguments, out),
        Command::Losses(arguments) => losses::run(&arguments, out),
        Command::Health(arguments) => health::run(&arguments, out),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(error)
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => fail(error),
    }
}

fn fail(error: anyhow::Error) -> ExitCode {
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
