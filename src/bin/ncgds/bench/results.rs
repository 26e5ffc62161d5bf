//! The benchmark's findings, which are also its JSON.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ncgds::config::Settings;
use ncgds::gpu::SurveyedTransport;
use serde::{Serialize, Serializer};

use super::bare::Kind;
use super::children::{ask, step};
use super::step::{Request, Stack};
use super::workloads::Size;
use ncgds::report::Counts;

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
    pub ratio: f64,
    pub by_threads: Vec<WithThreads>,
    /// Of a compressed write with the shim: the CPU time of the thread that makes the calls, that of
    /// all threads, and the time of a plain write of a file as large.
    pub caller_cpu: Times,
    pub all_cpu: Times,
    pub file_write: Times,
    /// The bytes of the caller's buffers.
    pub bytes: Option<u64>,
    pub routes: Option<Counts>,
    pub stock_file_bytes: Option<u64>,
    pub shim_file_bytes: Option<u64>,
}

/// The runs with one of the counts of `--threads`.
#[derive(Default, Serialize)]
pub struct WithThreads {
    pub threads: u16,
    pub shim: Times,
    /// Why there were none.
    pub skipped: Option<String>,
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

    pub fn median(&self) -> Option<f64> {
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
    pub fn set_routes(&mut self, bytes: u64, routes: Counts) {
        (self.bytes, self.routes) = (Some(bytes), Some(routes));
    }

    pub fn set_sizes(&mut self, stock: u64, shim: u64) {
        (self.stock_file_bytes, self.shim_file_bytes) = (Some(stock), Some(shim));
    }

    pub fn with_ratio(self) -> Self {
        let [baseline, shim] = [&self.baseline, &self.shim].map(|t| t.median().unwrap_or(f64::NAN));
        Self { ratio: baseline / shim, ..self }
    }
}

impl Results {
    pub fn has_failures(&self) -> bool {
        self.workloads.iter().any(|row| matches!(row.outcome, Outcome::Failed { .. }))
    }
}
