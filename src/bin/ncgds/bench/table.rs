//! The benchmark's findings as text, a row at a time.

use super::results::{Device, Machine, Measured, Outcome, Row, Times, WithThreads};
use super::workloads::Workload;

const HEADS: [&str; 8] =
    ["stock ms", "ncgds ms", "ratio", "1 thread", "caller", "bare ms", "stock MB", "ncgds MB"];
const WIDTHS: [usize; 8] = [9, 9, 8, 9, 7, 8, 9, 14];

pub const LEGEND: &str = "\ncaller: its share of the CPU time; \
    bare: one thread's codec, raw I/O or (wait, model) copy\n";

pub struct Table {
    name_width: usize,
}

impl Table {
    pub fn of(workloads: &[Workload]) -> Self {
        Self { name_width: longest_name(workloads).max(threads_label(16).len()) }
    }

    pub fn heading(&self, machine: &Machine, repeats: u16) -> String {
        let Machine { cpu, threads, stack, gpu, .. } = machine;
        let (netcdf, hdf5) = (&stack.netcdf_version, &stack.hdf5_version);
        let mut text = format!(
            "netCDF {netcdf}, HDF5 {hdf5}; {threads} threads of {cpu}; medians of {repeats}\n"
        );
        if let Some(Device { name, transport }) = gpu {
            let transport = format!("{transport:?}").to_lowercase();
            text += &format!("{name}, transport: {transport}; stock copies through host memory\n");
        }
        text + "\n" + &self.line("", &HEADS.map(String::from))
    }

    /// The workload's line, and below it one for each further thread count.
    pub fn lines(&self, Row { name, outcome, .. }: &Row) -> String {
        match outcome {
            Outcome::Measured(measured) => {
                let below = measured.by_threads.iter().map(|it| self.threads_line(measured, it));
                self.line(name, &cells(measured)) + &below.collect::<String>()
            }
            Outcome::Skipped { reason } => self.remark(name, "skipped", reason),
            Outcome::Failed { reason } => self.remark(name, "FAILED", reason),
        }
    }

    fn threads_line(&self, measured: &Measured, runs: &WithThreads) -> String {
        let label = threads_label(runs.threads);
        if let Some(reason) = &runs.skipped {
            return self.remark(&label, "skipped", reason);
        }
        let medians = measured.baseline.median().zip(runs.shim.median());
        let ratio = medians.map(|(stock, shim)| format!("{:.2}x", stock / shim));
        self.line(&label, &[None, milliseconds(&runs.shim), ratio].map(Option::unwrap_or_default))
    }

    fn line(&self, name: &str, cells: &[String]) -> String {
        let cells = cells.iter().zip(WIDTHS).map(|(cell, width)| format!(" {cell:>width$}"));
        format!("{name:0$}{1}\n", self.name_width, cells.collect::<String>().trim_end())
    }

    fn remark(&self, name: &str, verdict: &str, reason: &str) -> String {
        format!("{name:0$}  {verdict}: {reason}\n", self.name_width)
    }
}

fn longest_name(workloads: &[Workload]) -> usize {
    workloads.iter().map(|workload| workload.name.len()).max().unwrap_or(0)
}

fn threads_label(threads: u16) -> String {
    format!("{threads:4} thread{}", if threads == 1 { "" } else { "s" })
}

fn milliseconds(times: &Times) -> Option<String> {
    times.median().map(|seconds| format!("{:.1}", 1e3 * seconds))
}

fn cells(measured: &Measured) -> [String; 8] {
    let cpu = measured.caller_cpu.median().zip(measured.all_cpu.median());
    let sizes = measured.stock_file_bytes.zip(measured.shim_file_bytes);
    let sizes = sizes.map(|(stock, shim)| (stock as f64, shim as f64));
    [
        milliseconds(&measured.baseline),
        milliseconds(&measured.shim),
        Some(format!("{:.2}x", measured.ratio)),
        milliseconds(&measured.one_thread),
        cpu.map(|(caller, all)| format!("{:.0}%", 100.0 * caller / all)),
        milliseconds(&measured.bare),
        sizes.map(|(stock, _)| format!("{:.2}", stock / 1e6)),
        sizes.map(|(stock, shim)| {
            format!("{:.2} {:+5.1}%", shim / 1e6, 100.0 * (shim / stock - 1.0))
        }),
    ]
    .map(Option::unwrap_or_default)
}

pub fn listing(workloads: &[Workload]) -> String {
    let width = longest_name(workloads);
    workloads
        .iter()
        .map(|Workload { name, title, .. }| format!("{name:width$}  {title}\n"))
        .collect()
}
