//! What this machine offers, for `ncgds doctor`. Unlike the library, this loads and starts CUDA.

use super::context::Gpu;
use super::cufile::Cufile;
use super::driver::Driver;
use super::file::{CufilePolicy, DeviceFile, TransferError, Transport};
use crate::error::{Error, Result, code};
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
    pub transport: SurveyedTransport,
    /// Why that is not DMA, and the remedy.
    pub reason: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct GpuSurvey {
    pub name: String,
    /// Major and minor.
    pub compute_capability: (u32, u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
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
        survey.reason = Some(match error.code {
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
        let (mut version, mut count) = (0, 0);
        // SAFETY: stores one integer, and works where cuInit did not.
        let ask = |cuda: &Driver| unsafe { cuda.cuDriverGetVersion(&mut version) }.is_ok();
        if Driver::loaded().is_some_and(ask) {
            self.driver_version = Some(dotted(version));
        }
        let cuda = started?;
        // SAFETY: stores one integer.
        unsafe { cuda.cuDeviceGetCount(&mut count) }?;
        for ordinal in 0..count {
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
        self.cufile_version = Cufile::get().ok().and_then(|cufile| cufile.version).map(dotted);
        let unusable = |error| {
            Error::because(code::EIO, format!("cannot write a file in {}: {error}", dir.display()))
        };
        // The file needs a name, because cuFile opens it again by that.
        let path = dir.join(format!(".ncgds-doctor-{}", std::process::id()));
        let file = File::create_new(&path).map_err(unusable)?;
        let device_file = DeviceFile::new(&file, true, CufilePolicy::Auto);
        let outcome = round_trip(&gpu, &device_file);
        let _ = std::fs::remove_file(&path);
        let obstacle = device_file.obstacle_to_dma(&gpu).map(String::from);
        (self.transport, self.reason) = match outcome {
            Ok(Transport::Dma) => (SurveyedTransport::Dma, None),
            Ok(Transport::Compatibility) => (SurveyedTransport::Compatibility, obstacle),
            Ok(Transport::Staged(why)) => (SurveyedTransport::Staged, Some(why.to_string())),
            Err(TransferError::File(error)) => return Err(unusable(error)),
            Err(TransferError::Gpu(error)) => return Err(error),
        };
        Ok(())
    }
}

fn round_trip(gpu: &Gpu, file: &DeviceFile) -> std::result::Result<Transport, TransferError> {
    let sent: Vec<u8> = (0..1 << 20).map(|index| (index % 251) as u8).collect();
    let mut received = vec![0; sent.len()];
    let span = gpu.alloc(sent.len())?.span();
    span.copy_from_host(&sent)?;
    let written = file.write_at(&span, 0)?;
    span.copy_from_host(&received)?;
    let read = file.read_at(&span, 0)?;
    span.copy_to_host(&mut received)?;
    if received != sent {
        let cause = "a trial file came back changed; set NCGDS_CUFILE=off and check the GDS set-up";
        return Err(Error::because(code::EIO, cause).into());
    }
    Ok(if matches!(written, Transport::Staged(_)) { written } else { read })
}
