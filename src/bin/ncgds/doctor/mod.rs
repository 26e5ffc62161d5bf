//! `ncgds doctor`: what this machine and these settings will do, found by trying.

mod settings;
mod step;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ncgds::config::{Settings, Vfd};
use ncgds::gpu::{self, CufilePolicy, Survey, SurveyedTransport};
use serde::Serialize;

use crate::locate;
use crate::report::{self, Variable};
pub use step::Step;
use step::{Kind, Libraries};

const NO_DMA: u8 = 3;

/// Check netCDF, the GPUs, GPUDirect Storage and the settings
///
/// Shows what ncgds finds, then writes and reads a small file through it, from device memory if
/// there is a GPU, and has stock libnetcdf verify the file. Each problem comes with its remedy.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ncgds doctor /scratch/me
  srun --gpus 1 ncgds doctor --require-dma /scratch/me

Exit status: 0 if ncgds works here, with or without a GPU; 1 if it does not; 2 for bad usage;
3 if it works, but --require-dma is not met.")]
pub struct Args {
    /// A folder on the file system that your output goes to
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The libnetcdf to check: its file or its prefix; default: the first in LD_LIBRARY_PATH,
    /// that of the nc-config in PATH, or the system's
    #[arg(long, value_name = "PATH")]
    netcdf: Option<PathBuf>,
    /// Exit with 3 unless device memory reaches DIR by DMA
    #[arg(long)]
    require_dma: bool,
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Findings {
    version: &'static str,
    library: Option<String>,
    directory: String,
    libraries: Option<Libraries>,
    gpu: Survey,
    /// Whether device memory reaches the directory by DMA under the settings in force.
    dma: bool,
    settings: Vec<settings::Row>,
    round_trip: Option<RoundTrip>,
    /// What keeps ncgds from working, each with its remedy.
    problems: Vec<String>,
    /// What only makes it slower.
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct RoundTrip {
    memory: &'static str,
    variables: Vec<Variable>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let findings = examine(args);
    let output =
        if args.json { serde_json::to_string_pretty(&findings)? } else { text::render(&findings) };
    // A reader that has seen enough, such as `head`, must not change the exit status.
    let _ = writeln!(std::io::stdout(), "{output}");
    Ok(if !findings.problems.is_empty() {
        ExitCode::FAILURE
    } else if args.require_dma && !findings.dma {
        NO_DMA.into()
    } else {
        ExitCode::SUCCESS
    })
}

fn examine(args: &Args) -> Findings {
    let dir = std::path::absolute(&args.dir).unwrap_or_else(|_| args.dir.clone());
    let mut found = Findings {
        version: env!("CARGO_PKG_VERSION"),
        directory: dir.display().to_string(),
        ..Findings::default()
    };
    found.library = found.note(locate::shim()).map(|path| path.display().to_string());
    let settings = found.note(Settings::load().map_err(Into::into));
    found.settings = settings.as_ref().map(settings::rows).unwrap_or_default();

    let netcdf = found.note(locate::netcdf(args.netcdf.as_deref()));
    found.libraries = netcdf.as_deref().and_then(|netcdf| found.note(describe(netcdf)));

    let scratch = found.note(scratch_in(&dir));
    found.gpu = gpu::survey(scratch.as_ref().map_or(&dir, |scratch| scratch.path()));
    let Some(settings) = settings else { return found };
    found.judge_gpu(&settings);

    let ready = found.library.is_some() && found.libraries.is_some();
    if let (true, Some(netcdf), Some(scratch)) = (ready, netcdf, scratch) {
        let trial = Trial { netcdf: &netcdf, scratch: scratch.path() };
        let on_device = !found.gpu.gpus.is_empty();
        found.round_trip = found.note(trial.round_trip(on_device, settings.vfd == Vfd::Off));
        if let Vfd::Other { name, .. } = &settings.vfd {
            let created = trial.step(Kind::Unflagged, "other.nc");
            found
                .note(created.with_context(|| format!("the driver {name:?} cannot create a file")));
        }
    }
    found
}

impl Findings {
    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.problems.push(format!("{error:#}"))).ok()
    }

    fn judge_gpu(&mut self, settings: &Settings) {
        if settings.vfd == Vfd::Off {
            let source = &settings.sources.vfd;
            self.warnings.push(format!("ncgds is off ({source}); remove that setting to use it"));
        } else if self.gpu.gpus.is_empty() {
            // With no driver at all this is a CPU node, which needs no remedy.
            let reason = self.gpu.driver_version.as_ref().and(self.gpu.reason.as_ref());
            self.warnings.extend(reason.map(|reason| {
                format!("no usable GPU: {reason}; check nvidia-smi and CUDA_VISIBLE_DEVICES")
            }));
        } else if settings.cufile == CufilePolicy::Off {
            self.warnings.push("NCGDS_CUFILE is off, so device data is staged; unset it".into());
        } else {
            self.dma = self.gpu.transport == SurveyedTransport::Dma;
            self.warnings.extend(self.gpu.reason.clone());
        }
    }
}

fn scratch_in(dir: &Path) -> Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(".ncgds-doctor-").tempdir_in(dir).map_err(|error| {
        let (dir, why) = (dir.display(), error.kind());
        anyhow::anyhow!("cannot write in {dir}: {why}; name a folder that you may write in")
    })
}

fn describe(netcdf: &Path) -> Result<Libraries> {
    let step = Step { kind: Kind::Describe, netcdf: netcdf.into(), file: "-".into() };
    let json = step.spawn(&step.file).map_err(|error| {
        anyhow::anyhow!("cannot use {}: {error:#}; choose another with --netcdf", netcdf.display())
    })?;
    Ok(serde_json::from_slice(&json)?)
}

struct Trial<'a> {
    netcdf: &'a Path,
    scratch: &'a Path,
}

impl Trial<'_> {
    fn report(&self) -> PathBuf {
        self.scratch.join("report.jsonl")
    }

    fn step(&self, kind: Kind, file: &str) -> Result<Vec<u8>> {
        Step { kind, netcdf: self.netcdf.into(), file: self.scratch.join(file) }
            .spawn(&self.report())
    }

    fn round_trip(&self, on_device: bool, off: bool) -> Result<RoundTrip> {
        let (kind, memory) =
            if on_device { (Kind::Device, "device") } else { (Kind::Host, "host") };
        self.step(kind, "trial.nc")
            .with_context(|| format!("the round trip from {memory} memory failed"))?;
        self.step(Kind::Verify, "trial.nc")
            .context("stock libnetcdf cannot verify our file; set NCGDS_VFD=off and report this")?;

        // The first close tells of the writes, and the second of the reads.
        let mut closes = report::closes(&self.report())?.into_iter();
        let mut variables = closes.next().unwrap_or_default();
        for read in closes.next().unwrap_or_default() {
            if let Some(variable) = variables.iter_mut().find(|written| written.name == read.name) {
                variable.read = read.read;
                variable.notes.extend(read.notes);
                variable.notes.sort();
                variable.notes.dedup();
            }
        }
        ensure!(
            off || !variables.is_empty(),
            "the round trip bypassed ncgds; check that this system allows LD_PRELOAD"
        );
        Ok(RoundTrip { memory, variables })
    }
}
