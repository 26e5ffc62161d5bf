//! `ncgds bench`: the same workloads through stock libnetcdf and through the shim.
//!
//! Every timed run is a process of its own, and the two sides take turns.

mod bare;
mod children;
#[allow(unsafe_code)]
mod clock;
#[allow(unsafe_code)]
mod dataset;
mod field;
mod job;
mod kernels;
mod model;
mod results;
mod runner;
mod step;
mod store;
mod table;
mod weather;
mod workloads;

use crate::stdout;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ncgds::error::printable;

use results::{Machine, Results};
use runner::Runner;
use step::Request;
pub use step::Step;
use table::Table;
use workloads::{OwnField, Size, Workload};

/// Compare the shim's speed and file sizes with stock libnetcdf's on this machine
#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// Workloads to run; a `*` at the end stands for any ending [default: all]
    #[arg(value_name = "WORKLOAD")]
    names: Vec<String>,
    /// List the workloads instead of running them
    #[arg(long)]
    list: bool,
    /// Use this variable in place of the built-in field. It can be given several times
    #[arg(long, value_names = ["FILE", "VARIABLE"], num_args = 2)]
    field: Vec<OsString>,
    /// Also time `nccopy -4 -d1 -s` on these files
    #[arg(long, value_name = "FILE", num_args = 1..)]
    copy: Vec<PathBuf>,
    /// Also time the shim with each of these thread counts, such as 1,2,4,8
    #[arg(long, value_name = "COUNTS", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Vec<u16>,
    /// Time the GPU kernels alone, instead of the workloads
    #[arg(long, conflicts_with_all = ["names", "list", "field", "copy", "threads"])]
    kernels: bool,
    /// Runs of each side, of which the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// How much data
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
    if args.kernels {
        return kernels::run(args.size, args.repeats, args.json);
    }
    let chosen = |fields: &[_]| select(&args, fields);
    let list =
        |fields: &[_]| stdout::print(&table::listing(&chosen(fields)?)).map(|()| ExitCode::SUCCESS);
    if args.list && args.field.is_empty() {
        return list(&[]);
    }
    for file in &args.copy {
        ensure!(file.is_file(), "cannot copy {}: it is not a file", file.display());
    }
    let scratch = tempfile::Builder::new().prefix("ncgds-bench.").tempdir_in(&args.dir);
    let scratch = scratch.with_context(|| {
        format!("cannot write in {}; choose another folder with --dir", args.dir.display())
    })?;
    let netcdf = crate::locate::netcdf(args.netcdf.as_deref())?;
    let fields = extract(&netcdf, scratch.path(), &args.field)?;
    if args.list {
        return list(&fields);
    }
    let mut workloads = chosen(&fields)?;
    let machine = Machine::survey(&netcdf, scratch.path())?;
    if machine.gpu.is_none() && args.names.is_empty() {
        workloads.retain(|workload| !workload.needs_gpu());
    }

    // The table grows as the workloads end, so a run that is stopped leaves what it has measured.
    let table = Table::of(&workloads);
    let show = |text: String| if args.json { Ok(()) } else { stdout::print(&text) };
    show(table.heading(&machine, args.repeats))?;

    let rounds = u64::from(args.repeats);
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {msg}")?;
    let progress = ProgressBar::new(rounds * workloads.len() as u64)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_secs(1));
    let mut runner =
        Runner::new(&machine, scratch.path(), args.repeats.into(), &args.threads, &progress);
    let rows = workloads.iter().zip(1..).map(|(workload, done)| {
        progress.set_message(workload.name.clone());
        let row = runner.measure(workload);
        progress.set_position(done * rounds);
        progress.suspend(|| show(table.lines(&row))).map(|()| row)
    });
    let rows = rows.collect::<Result<_>>()?;
    progress.finish_and_clear();
    show(table::LEGEND.into())?;

    let results = Results { machine, size: args.size, repeats: args.repeats, workloads: rows };
    if args.json {
        stdout::print_json(&results)?;
    }
    Ok(if results.has_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Has stock read the variables that `words` name, by file and name in turn.
fn extract(netcdf: &Path, dir: &Path, words: &[OsString]) -> Result<Vec<OwnField>> {
    let mut fields = Vec::<OwnField>::new();
    for (index, pair) in words.chunks_exact(2).enumerate() {
        let (file, variable) = (pair[0].clone(), pair[1].to_string_lossy().into_owned());
        let mut name = printable(variable.as_bytes());
        let failure = format!("cannot use {name} of {}", printable(file.as_encoded_bytes()));
        let request = Request::Extract { file, variable, index };
        let mut step = children::step(netcdf, &dir.join("trial.nc"), &request)?;
        let (source, shape) = children::ask(&mut step).context(failure)?;
        if fields.iter().any(|other| other.name == name) {
            name += &format!(".{}", index + 1);
        }
        fields.push(OwnField { name, source, shape });
    }
    Ok(fields)
}

/// The workloads that the command line names, or all if it names none.
fn select(args: &Args, fields: &[OwnField]) -> Result<Vec<Workload>> {
    let (mut workloads, names) = (workloads::all(args.size, fields, &args.copy), &args.names);
    for name in names {
        if !workloads.iter().any(|workload| fits(name, workload)) {
            bail!(why_missing(name, args));
        }
    }
    workloads.retain(|workload| names.is_empty() || names.iter().any(|name| fits(name, workload)));
    Ok(workloads)
}

/// A name without `@` stands for that workload on every field.
fn fits(pattern: &str, workload: &Workload) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => workload.name.starts_with(start),
        None => {
            let on_field = workload.field.as_ref().and_then(|_| workload.name.split_once('@'));
            workload.name == pattern || on_field.is_some_and(|(name, _)| name == pattern)
        }
    }
}

/// Names the option that would bring the workload about, if one would.
fn why_missing(name: &str, args: &Args) -> String {
    let (shown, built_in) = (printable(name.as_bytes()), workloads::all(args.size, &[], &[]));
    let without_field = name.split_once('@').map_or(name, |(workload, _)| workload);
    if workloads::is_copy(name) && args.copy.is_empty() {
        format!("{shown} needs files to copy; name them with --copy FILE...")
    } else if workloads::runs_on_fields(without_field) && args.field.is_empty() {
        format!("{shown} needs a variable of yours; name it with --field FILE VARIABLE")
    } else if built_in.iter().any(|workload| fits(name, workload)) {
        format!("{shown} runs only on the built-in field; leave out --field")
    } else {
        format!("there is no workload {shown}; see ncgds bench --list")
    }
}
