//! `ncgds doctor`: what this machine and these settings will do, found by trying.

mod findings;
mod settings;
mod step;
mod text;
mod trial;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use ncgds::config::{Settings, Vfd};
use ncgds::gpu::{self, CufilePolicy, SurveyedTransport};

use crate::locate::{self, Found, Python, Search};
use findings::{Findings, SecondNetcdf};
pub use step::Step;
use trial::{Trial, describe};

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
    /// The libnetcdf to check: its file, its prefix or a Python environment; default: the one that
    /// Python loads (NCGDS_PYTHON, or the first in PATH), and also the first in LD_LIBRARY_PATH,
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

    let Search { first, second, python } = Search::new(args.netcdf.as_deref());
    let netcdf = found.note(first);
    found.found_by = netcdf.as_ref().map(|netcdf| netcdf.by.clone());
    found.libraries = netcdf.as_ref().and_then(|netcdf| found.note(describe(&netcdf.path)));
    found.python_note = python.as_ref().and_then(Python::lack);

    let scratch = found.note(scratch_in(&dir));
    found.gpu = gpu::survey(scratch.as_ref().map_or(&dir, |scratch| scratch.path()));
    if let Some(settings) = &settings {
        found.judge_gpu(settings);
    }
    if let Some(python) = python {
        // Unless the user has set up another library, this was the one that had to be checked.
        let matters = python.is_chosen && !netcdf.as_ref().is_some_and(|it| it.is_module);
        if matters { &mut found.problems } else { &mut found.warnings }.extend(python.warning());
    }

    let on_device = !found.gpu.gpus.is_empty();
    let ready = scratch.as_ref().zip(settings.as_ref()).filter(|_| found.library.is_some());
    let trial = |netcdf: &Found, name| {
        let (scratch, settings) = ready?;
        let (netcdf, stem) = (netcdf.path.clone(), scratch.path().join(name));
        Some(Trial { netcdf, stem, on_device, vfd: &settings.vfd })
    };
    let usable = netcdf.filter(|_| found.libraries.is_some());
    if let Some(trial) = usable.and_then(|netcdf| trial(&netcdf, "first")) {
        found.round_trip = found.note(trial.round_trip());
        found.note(trial.other_driver());
    }
    if let Some(second) = second {
        found.check_second(&second, trial(&second, "second"));
    }
    found
}

impl Findings {
    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.problems.push(format!("{error:#}"))).ok()
    }

    fn check_second(&mut self, netcdf: &Found, trial: Option<Trial>) {
        let mut second =
            SecondNetcdf { found_by: netcdf.by.clone(), libraries: None, round_trip: None };
        let checked = describe(&netcdf.path).and_then(|libraries| {
            second.libraries = Some(libraries);
            let Some(trial) = trial else { return Ok(()) };
            second.round_trip = Some(trial.round_trip()?);
            trial.other_driver()
        });
        if let Err(error) = checked {
            // A library that merely lies on the system must not fail one that the user has set up.
            let list = if netcdf.is_module { &mut self.problems } else { &mut self.warnings };
            list.push(format!("with the libnetcdf found by {}: {error:#}", netcdf.by));
        }
        self.also_checked = Some(second);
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
