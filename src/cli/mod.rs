//! The command line.

mod serve;

use std::process::ExitCode;

use clap::Parser;

use crate::server::Config;

/// Batched losses with exact derivatives, and robust regression, over gRPC.
#[derive(Debug, Parser)]
#[command(name = "lossd", version)]
enum Command {
    /// Run the server
    Serve(Box<Config>),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(config) => serve::run(*config),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
