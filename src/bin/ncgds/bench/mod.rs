//! `ncgds bench`: the same workloads through stock libnetcdf and through the shim.
//!
//! Every timed run is a process of its own, and the two sides take turns.

mod bare;
mod children;
#[allow(unsafe_code)]
mod dataset;
mod field;
mod job;
mod results;
mod runner;
mod step;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use results::{Machine, Results};
use runner::Runner;
pub use step::Step;
use workloads::{Size, Workload};

/// Compare the shim's speed and file sizes with stock libnetcdf's on this machine
#[derive(clap::Args)]
pub struct Args {
    /// Workloads to run; a `*` at the end stands for any ending [default: all]
    #[arg(value_name = "WORKLOAD")]
    names: Vec<String>,
    /// List the workloads instead of running them
    #[arg(long)]
    list: bool,
    /// Also time `nccopy -4 -d1 -s` on these files
    #[arg(long, value_name = "FILE", num_args = 1..)]
    copy: Vec<PathBuf>,
    /// Runs of each side, of which the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// How much data; goals apply only to the full size
    #[arg(long, value_enum, default_value_t = Size::Full)]
    size: Size,
    /// Where to put the files, which are removed afterwards
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// The libnetcdf to use, or its prefix
    #[arg(long, value_name = "PATH")]
    netcdf: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut workloads = select(workloads::all(args.size, &args.copy), &args.names)?;
    if args.list {
        results::print(&results::listing(&workloads))?;
        return Ok(ExitCode::SUCCESS);
    }
    for file in &args.copy {
        ensure!(file.is_file(), "cannot copy {}: it is not a file", file.display());
    }
    let scratch = tempfile::Builder::new().prefix("ncgds-bench.").tempdir_in(&args.dir);
    let scratch = scratch.with_context(|| {
        format!("cannot write in {}; choose another folder with --dir", args.dir.display())
    })?;
    let netcdf = crate::locate::netcdf(args.netcdf.as_deref())?;
    let machine = Machine::survey(&netcdf, scratch.path())?;
    if machine.gpu.is_none() && args.names.is_empty() {
        workloads.retain(|workload| !workload.needs_gpu());
    }

    let rounds = u64::from(args.repeats);
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {msg}")?;
    let progress = ProgressBar::new(rounds * workloads.len() as u64)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_secs(1));
    let mut runner = Runner::new(&machine, scratch.path(), args.repeats.into(), &progress);
    let rows = workloads.iter().zip(1..).map(|(workload, done)| {
        progress.set_message(workload.name.clone());
        let row = runner.measure(workload);
        progress.set_position(done * rounds);
        row
    });
    let rows = rows.collect();
    progress.finish_and_clear();

    let results = Results { machine, size: args.size, repeats: args.repeats, workloads: rows };
    let text =
        if args.json { serde_json::to_string_pretty(&results)? + "\n" } else { results.table() };
    results::print(&text)?;
    Ok(if results.has_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn select(mut workloads: Vec<Workload>, names: &[String]) -> Result<Vec<Workload>> {
    let fits = |pattern: &str, workload: &Workload| match pattern.strip_suffix('*') {
        Some(start) => workload.name.starts_with(start),
        None => workload.name == pattern,
    };
    for name in names {
        ensure!(
            workloads.iter().any(|workload| fits(name, workload)),
            "there is no workload {name}; see ncgds bench --list"
        );
    }
    workloads.retain(|workload| names.is_empty() || names.iter().any(|name| fits(name, workload)));
    Ok(workloads)
}
