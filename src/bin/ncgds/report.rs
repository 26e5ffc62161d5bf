//! `ncgds report`: one summary of the JSON that many processes have written.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ncgds::error::text;
use ncgds::report::{self, Job, Totals};
use ncgds::sys::json_lines;
use serde_json::{Map, json};

use crate::stdout;

const OF_ONE_PROCESS: [&str; 4] = ["pid", "hostname", "world_rank", "start_microseconds"];

/// Add up the reports of a job's ranks and tools into one summary
///
/// The reports are the files that NCGDS_REPORT has named. What running and killed processes on this
/// node have yet to add to them is included. Lines that are cut, or are not ncgds's, are skipped.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mpiexec -n 4 ncgds run --report job.jsonl ./model
  ncgds report job.jsonl
  ncgds report --json reports/*.jsonl

Exit status: 1 if a file cannot be read, or none has a line of a report.")]
pub struct Args {
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// Reports in JSON; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(Args { json, files }: &Args) -> Result<ExitCode> {
    report::collect_ended();
    let (mut job, mut skipped) = (Job::default(), 0);
    report::lines_of_running(files).for_each(|line| job.add(line.process));
    for path in files {
        skipped += add(path, &mut job).with_context(|| format!("cannot read {}", name(path)))?;
    }
    let of = match files.len() {
        1 => name(&files[0]),
        count => format!("{count} reports, from {} on", name(&files[0])),
    };
    ensure!(
        job.processes() > 0,
        "there is no report in {of} ({}); give the file that NCGDS_REPORT has named",
        lines(skipped)
    );
    if *json {
        let mut figures: Map<_, _> = serde_json::from_value(json!(job.totals()))?;
        figures.retain(|key: &String, _| !OF_ONE_PROCESS.contains(&key.as_str()));
        figures.insert("processes".into(), job.processes().into());
        figures.insert("skipped_lines".into(), skipped.into());
        stdout::print_json(&figures)?;
    } else {
        stdout::print(&report::summary(&of, job.processes(), &job.totals()))?;
        if skipped > 0 {
            stdout::print(&format!("  skipped      {}\n", lines(skipped)))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The rest of a line is passed over, and so takes no memory.
#[derive(serde::Deserialize)]
struct Line {
    process: Totals,
}

/// Gives the number of lines that were skipped.
fn add(path: &Path, job: &mut Job) -> std::io::Result<u64> {
    let file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    json_lines::read(file, |line: Line| job.add(line.process))
}

fn name(path: &Path) -> String {
    text(path.as_os_str().as_bytes())
}

fn lines(count: u64) -> String {
    format!("{count} cut or foreign {}", if count == 1 { "line" } else { "lines" })
}
