//! The `ncgds` command: runs programs with the shim, checks a machine, and measures.

mod bench;
#[allow(unsafe_code)]
mod device;
mod doctor;
#[allow(unsafe_code)]
mod libnetcdf;
mod linkage;
mod locate;
mod neighbours;
mod report;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Fast netCDF-4 I/O from GPU and host memory, for unchanged programs.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Doctor(doctor::Args),
    Bench(bench::Args),
    #[command(hide = true)]
    BenchStep(bench::Step),
    #[command(hide = true)]
    DoctorStep(doctor::Step),
}

fn main() -> ExitCode {
    let (outcome, on_error) = match Cli::parse().command {
        Command::Run(args) => (run::run(args), ExitCode::from(run::NOT_STARTED)),
        Command::Doctor(args) => (doctor::run(&args), ExitCode::FAILURE),
        Command::Bench(args) => (bench::run(args), ExitCode::FAILURE),
        Command::BenchStep(step) => (step.run(), ExitCode::FAILURE),
        Command::DoctorStep(step) => (step.run(), ExitCode::FAILURE),
    };
    outcome.unwrap_or_else(|error| {
        ncgds::error::warn(format_args!("{error:#}"));
        on_error
    })
}
