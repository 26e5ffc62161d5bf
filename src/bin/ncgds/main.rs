//! The `ncgds` command: runs programs with the shim, adds up their reports, checks a machine, and measures.

mod bench;
mod closes;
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
mod stdout;
#[allow(unsafe_code)]
mod watcher;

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
    Report(report::Args),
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
        Command::Report(args) => (report::run(&args), ExitCode::FAILURE),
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
