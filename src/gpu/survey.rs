//! What this machine offers, for `ncgds doctor`. Unlike the library, this loads and starts CUDA.

use super::device::Gpu;
use super::io::{CufilePolicy, DeviceFile, TransferError, TransferResult, Transport};
use super::memory::DeviceSpan;
use super::vendor::cuda::Driver;
use super::vendor::cufile::{Counters, Cufile, PathCounts, Statistics};
use crate::error::{Error, ErrorKind, Result, code};
use crate::model::Direction;
use serde::Serialize;
use std::ffi::{CStr, c_int};
use std::fs::File;
use std::path::Path;

#[derive(Debug, Default, Serialize)]
pub struct Survey {
    /// The newest CUDA that the driver supports, such as "12.4".
    pub driver_version: Option<String>,
    pub gpus: Vec<GpuSurvey>,
    pub cufile_version: Option<String>,
    /// What a file in the directory gets from the first GPU, found by writing and reading one.
    /// If the two differ, it is the slower.
    pub transport: SurveyedTransport,
    /// Why that is not DMA, and the remedy.
    pub reason: Option<String>,
    pub write: SurveyedTransfer,
    pub read: SurveyedTransfer,
}

/// How the trial file was written, or read.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct SurveyedTransfer {
    pub transport: SurveyedTransport,
    /// cuFile's own count. Without it, the transport is inferred from cuFile's settings.
    pub counted: Option<PathCounts>,
}

#[derive(Debug, Serialize)]
pub struct GpuSurvey {
    pub name: String,
    /// Major and minor.
    pub compute_capability: (u32, u32),
}

/// From the fastest to the slowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SurveyedTransport {
    Dma,
    Compatibility,
    Staged,
    /// There is no usable GPU, or the trial failed.
    #[default]
    None,
}

/// Looks at the driver and the GPUs, and tries a temporary file in `dir`.
pub fn survey(dir: &Path) -> Survey {
    let mut survey = Survey::default();
    if let Err(error) = survey.list_gpus().and_then(|()| survey.try_directory(dir)) {
        survey.reason = Some(match error.status() {
            code::ENOMEM => "the GPU is out of memory".into(),
            _ => error.to_string(),
        });
    }
    survey
}

fn dotted(version: c_int) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

impl Survey {
    fn list_gpus(&mut self) -> Result<()> {
        let started = Driver::start();
        let mut version = 0;
        // SAFETY: stores one integer, and works where cuInit did not.
        let ask = |cuda: &Driver| unsafe { cuda.cuDriverGetVersion(&mut version) }.is_ok();
        if Driver::loaded().is_some_and(ask) {
            self.driver_version = Some(dotted(version));
        }
        let cuda = started?;
        for ordinal in 0..cuda.device_count()? {
            let (device, mut name) = (cuda.device(ordinal)?, [0; 256]);
            // SAFETY: the buffer has that length.
            unsafe { cuda.cuDeviceGetName(name.as_mut_ptr(), name.len() as c_int, device) }?;
            self.gpus.push(GpuSurvey {
                name: CStr::from_bytes_until_nul(&name)
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
                compute_capability: cuda.compute_capability(device)?,
            });
        }
        Ok(())
    }

    fn try_directory(&mut self, dir: &Path) -> Result<()> {
        let gpu = Gpu::open(0)?;
        let _entered = gpu.context().enter()?;
        let cufile = Cufile::get().ok();
        self.cufile_version = cufile.and_then(|cufile| cufile.version).map(dotted);
        // The file needs a name, because cuFile opens it again by that.
        let path = dir.join(format!(".ncgds-doctor-{}", std::process::id()));
        let outcome = round_trip(&gpu, &path, cufile.and_then(Counters::start).as_ref());
        let exists = |error: &std::io::Error| error.kind() == std::io::ErrorKind::AlreadyExists;
        if !matches!(&outcome, Err(TransferError::File(error)) if exists(error)) {
            let _ = std::fs::remove_file(&path);
        }
        let [write, read] = outcome.map_err(|error| match error {
            TransferError::Gpu(error) => error,
            TransferError::File(error) => Error::because(
                ErrorKind::Gpu,
                format!("cannot write a file in {}: {error}", dir.display()),
            ),
        })?;
        (self.write, self.read) = (write.transfer, read.transfer);
        let slower = if self.read.transport > self.write.transport { read } else { write };
        (self.transport, self.reason) = (slower.transfer.transport, slower.reason);
        Ok(())
    }
}

struct Finding {
    transfer: SurveyedTransfer,
    /// Why it was not DMA, and the remedy.
    reason: Option<String>,
}

/// Writes a new file and reads it back, from the library's own device memory, as a put and a get
/// do. The size is whole pages on any system, and too large to bypass cuFile.
fn round_trip(gpu: &Gpu, path: &Path, counters: Option<&Counters>) -> TransferResult<[Finding; 2]> {
    let sent: Vec<u8> = (0..1 << 20).map(|index| (index % 251) as u8).collect();
    let mut received = vec![0; sent.len()];
    let span = gpu.alloc(sent.len())?.span();
    span.copy_from_host(&sent)?;
    let write = observe(Direction::Put, &File::create_new(path)?, &span, counters)?;
    span.copy_from_host(&received)?;
    let read = observe(Direction::Get, &File::open(path)?, &span, counters)?;
    span.copy_to_host(&mut received)?;
    if received != sent {
        let cause = "a trial file came back changed; set NCGDS_CUFILE=off and check the GDS set-up";
        return Err(Error::because(ErrorKind::Gpu, cause).into());
    }
    Ok([write, read])
}

/// Makes one transfer. Where cuFile has counted it, the count overrules what we expected.
fn observe(
    direction: Direction,
    file: &File,
    span: &DeviceSpan,
    counters: Option<&Counters>,
) -> TransferResult<Finding> {
    const UNEXPLAINED: &str = "cuFile went through host memory, though it reports DMA for this \
        kind of file system; check the drive and the mount with `gdscheck -p`, and set \
        CUFILE_LOGFILE_PATH to a file to get cuFile's own account";

    let writes = matches!(direction, Direction::Put);
    let file = DeviceFile::new(file.try_clone()?.into(), writes, CufilePolicy::Auto);
    let before = counters.and_then(Counters::now);
    let (expected, words) = match direction {
        Direction::Put => (file.write_at(span, 0)?, Statistics::WRITES),
        Direction::Get => (file.read_at(span, 0)?, Statistics::READS),
    };
    if let Transport::Staged(why) = expected {
        let transfer = SurveyedTransfer { transport: SurveyedTransport::Staged, counted: None };
        return Ok(Finding { transfer, reason: Some(why.to_string()) });
    }
    let counted = counters
        .zip(before)
        .and_then(|(counters, before)| counters.since(&before, words, span.len() as u64))
        .filter(|counts| *counts != PathCounts::default());
    let dma = counted.map_or(expected == Transport::Dma, |counts| counts.posix == 0);
    let transport = if dma { SurveyedTransport::Dma } else { SurveyedTransport::Compatibility };
    let reason = (!dma).then(|| file.obstacle_to_dma(span.gpu()).unwrap_or(UNEXPLAINED).into());
    Ok(Finding { transfer: SurveyedTransfer { transport, counted }, reason })
}
