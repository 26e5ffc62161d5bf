//! The benchmark's findings, as JSON and as a table.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ncgds::config::Settings;
use ncgds::gpu::SurveyedTransport;
use serde::{Serialize, Serializer};

use super::bare::Kind;
use super::children::{ask, step};
use super::step::{Request, Stack};
use super::workloads::{Size, Workload};
use crate::report::Routes;

#[derive(Serialize)]
pub struct Results {
    pub machine: Machine,
    pub size: Size,
    pub repeats: u16,
    pub workloads: Vec<Row>,
}

#[derive(Serialize)]
pub struct Machine {
    pub cpu: String,
    pub threads: usize,
    pub netcdf: PathBuf,
    #[serde(flatten)]
    pub stack: Stack,
    pub gpu: Option<Device>,
}

#[derive(Serialize)]
pub struct Device {
    pub name: String,
    pub transport: SurveyedTransport,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub title: String,
    pub field: Option<String>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Outcome {
    /// The values agreed, and the data took the path that the workload is about.
    Measured(Box<Measured>),
    Skipped {
        reason: String,
    },
    Failed {
        reason: String,
    },
}

#[derive(Default, Serialize)]
pub struct Measured {
    pub baseline: Times,
    pub shim: Times,
    pub one_thread: Times,
    pub bare: Times,
    pub bare_kind: Option<Kind>,
    ratio: f64,
    /// Of a compressed write with the shim: the CPU time of the thread that makes the calls, that of
    /// all threads, and the time of a plain write of a file as large.
    pub caller_cpu: Times,
    pub all_cpu: Times,
    pub file_write: Times,
    /// The bytes of the caller's buffers.
    pub bytes: Option<u64>,
    pub routes: Option<Routes>,
    stock_file_bytes: Option<u64>,
    shim_file_bytes: Option<u64>,
}

/// The seconds of each run.
#[derive(Default)]
pub struct Times(Vec<f64>);

impl Machine {
    pub fn survey(netcdf: &Path, dir: &Path) -> Result<Self> {
        let threads = Settings::load()?.threads;
        let stack = ask(&mut step(netcdf, &dir.join("trial.nc"), &Request::Describe)?)?;
        let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        let cpu = model.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).into();
        let found = ncgds::gpu::survey(dir);
        let gpu = found.gpus.into_iter().next();
        let gpu = gpu.map(|gpu| Device { name: gpu.name, transport: found.transport });
        Ok(Self { cpu, threads, netcdf: netcdf.into(), stack, gpu })
    }
}

impl Times {
    pub fn push(&mut self, seconds: f64) {
        self.0.push(seconds);
    }

    fn median(&self) -> Option<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let times =
            self.median().map(|median| serde_json::json!({"median": median, "runs": self.0}));
        times.serialize(serializer)
    }
}

impl Measured {
    pub fn set_sizes(&mut self, stock: u64, shim: u64) {
        (self.stock_file_bytes, self.shim_file_bytes) = (Some(stock), Some(shim));
    }

    pub fn with_ratio(self) -> Self {
        let [baseline, shim] = [&self.baseline, &self.shim].map(|t| t.median().unwrap_or(f64::NAN));
        Self { ratio: baseline / shim, ..self }
    }

    fn cells(&self) -> [String; 8] {
        let time = |times: &Times| times.median().map(|seconds| format!("{:.1}", 1e3 * seconds));
        let cpu = self.caller_cpu.median().zip(self.all_cpu.median());
        let sizes =
            self.stock_file_bytes.zip(self.shim_file_bytes).map(|(a, b)| (a as f64, b as f64));
        [
            time(&self.baseline),
            time(&self.shim),
            Some(format!("{:.2}x", self.ratio)),
            time(&self.one_thread),
            cpu.map(|(caller, all)| format!("{:.0}%", 100.0 * caller / all)),
            time(&self.bare),
            sizes.map(|(stock, _)| format!("{:.2}", stock / 1e6)),
            sizes.map(|(stock, shim)| {
                format!("{:.2} {:+5.1}%", shim / 1e6, 100.0 * (shim / stock - 1.0))
            }),
        ]
        .map(Option::unwrap_or_default)
    }
}

impl Results {
    pub fn has_failures(&self) -> bool {
        self.workloads.iter().any(|row| matches!(row.outcome, Outcome::Failed { .. }))
    }

    pub fn table(&self) -> String {
        const HEADS: [&str; 8] = [
            "stock ms", "ncgds ms", "ratio", "1 thread", "caller", "bare ms", "stock MB",
            "ncgds MB",
        ];
        const WIDTHS: [usize; 8] = [9, 9, 8, 9, 7, 8, 9, 14];
        let Machine { cpu, threads, stack, gpu, .. } = &self.machine;
        let (netcdf, hdf5, repeats) = (&stack.netcdf_version, &stack.hdf5_version, self.repeats);
        let mut lines = vec![format!(
            "netCDF {netcdf}, HDF5 {hdf5}; {threads} threads of {cpu}; medians of {repeats}"
        )];
        if let Some(Device { name, transport }) = gpu {
            let transport = format!("{transport:?}").to_lowercase();
            lines.push(format!("{name}, transport: {transport}; stock copies through host memory"));
        }
        let width = self.workloads.iter().map(|row| row.name.len()).max().unwrap_or(0);
        let line = |name: &str, cells: [String; 8]| {
            let cells = cells.iter().zip(WIDTHS).map(|(cell, width)| format!(" {cell:>width$}"));
            format!("{name:width$}{}", cells.collect::<String>().trim_end())
        };
        lines.extend([String::new(), line("", HEADS.map(String::from))]);
        lines.extend(self.workloads.iter().map(|Row { name, outcome, .. }| match outcome {
            Outcome::Measured(measured) => line(name, measured.cells()),
            Outcome::Skipped { reason } => format!("{name:width$}  skipped: {reason}"),
            Outcome::Failed { reason } => format!("{name:width$}  FAILED: {reason}"),
        }));
        lines.push(
            "\ncaller: its share of the CPU time; bare: one thread's codec, raw I/O or (wait, model) copy\n".into(),
        );
        lines.join("\n")
    }
}

pub fn listing(workloads: &[Workload]) -> String {
    let width = workloads.iter().map(|workload| workload.name.len()).max().unwrap_or(0);
    workloads
        .iter()
        .map(|Workload { name, title, .. }| format!("{name:width$}  {title}\n"))
        .collect()
}
