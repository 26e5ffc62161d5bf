//! `ncgds bench --kernels`: the speed of each GPU kernel alone, with no netCDF and no file.

mod trials;

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::workloads::Size;
use crate::stdout;
use trials::{Data, Kernel, Measured, Trials};

const KERNELS: [(&str, Kernel); 7] = [
    ("convert", Kernel::Convert),
    ("gather-halos", Kernel::GatherHalos),
    ("scatter-halos", Kernel::ScatterHalos),
    ("deflate-noise", Kernel::Deflate(Data::Noise)),
    ("deflate-smooth", Kernel::Deflate(Data::Smooth)),
    ("deflate-masked", Kernel::Deflate(Data::Masked)),
    ("unshuffle", Kernel::Unshuffle),
];

/// The chunks in one call. At full size they come to 1, 16 and 128 MiB. Only the last is more than
/// the second-level cache of a large GPU holds.
const CHUNK_COUNTS: [usize; 3] = [2, 32, 256];

#[derive(Serialize)]
struct Results {
    gpu: String,
    size: Size,
    repeats: u16,
    kernels: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    /// Of the floats in the chunks of one call.
    bytes: usize,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Outcome {
    Measured(Measured),
    Failed { reason: String },
}

pub fn run(size: Size, repeats: u16, is_json: bool) -> Result<ExitCode> {
    let gpu = crate::device::first_gpu_name()?;
    let trials = Trials::on_first_gpu(size, repeats)?;
    let show = |text: String| if is_json { Ok(()) } else { stdout::print(&text) };
    show(format!("{gpu}; a call with its launches and its wait; medians of {repeats}\n\n"))?;
    show(line("", ["MB a call", "ms a call", "GB/s", "stored"].map(String::from)))?;

    let mut kernels = Vec::new();
    for (name, kernel) in KERNELS {
        for chunks in CHUNK_COUNTS {
            let outcome = match trials.measure(kernel, chunks) {
                Ok(measured) => Outcome::Measured(measured),
                Err(error) => Outcome::Failed { reason: format!("{error:#}") },
            };
            let row = Row { name, bytes: chunks * trials.chunk_bytes(), outcome };
            show(row.text())?;
            kernels.push(row);
        }
    }
    let has_failures = kernels.iter().any(|row| matches!(row.outcome, Outcome::Failed { .. }));
    if is_json {
        stdout::print_json(&Results { gpu, size, repeats, kernels })?;
    }
    Ok(if has_failures { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Row {
    fn text(&self) -> String {
        let bytes = self.bytes as f64;
        let megabytes = format!("{:.3}", bytes / 1e6);
        let cells = match &self.outcome {
            Outcome::Measured(Measured { seconds, stored_bytes }) => {
                let seconds = seconds.median().unwrap_or(f64::NAN);
                let stored = stored_bytes.map(|it| format!("{:.1}%", 100.0 * it as f64 / bytes));
                let speed = format!("{:.2}", bytes / seconds / 1e9);
                [megabytes, format!("{:.3}", 1e3 * seconds), speed, stored.unwrap_or_default()]
            }
            Outcome::Failed { reason } => {
                [megabytes, format!(" FAILED: {reason}"), String::new(), String::new()]
            }
        };
        line(self.name, cells)
    }
}

fn line(name: &str, cells: [String; 4]) -> String {
    let cells = cells.map(|cell| format!(" {cell:>10}"));
    format!("{name:14}{}\n", cells.concat().trim_end())
}
