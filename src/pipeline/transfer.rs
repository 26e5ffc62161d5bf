//! One put or get as the pipeline sees it.

use crate::disk::DiskFile;
use crate::error::{Error, Result};
use crate::gpu::{DeviceFile, DeviceSpan, Gpu, Transport};
use crate::model::{Conversion, Direction, Plan, Slab, Window};
use crate::note::Note;
use crate::report::{Path, Tally};
use crate::stages::device::Stages;
use crate::sys::{HostSpan, HostSpanMut};
use std::sync::Arc;

/// The caller's buffer, from the lowest address that the call touches.
pub enum CallerBuffer<'a> {
    /// Of a put.
    Source(HostSpan<'a>),
    /// Of a get.
    Destination(HostSpanMut<'a>),
    Device(DeviceSpan),
}

impl CallerBuffer<'_> {
    pub fn is_on_device(&self) -> bool {
        matches!(self, Self::Device(_))
    }

    /// Returns once the GPU has finished with the buffer.
    pub fn wait(&self) -> Result<()> {
        match self {
            Self::Device(span) => span.gpu().wait_for_caller(),
            _ => Ok(()),
        }
    }
}

/// Why a transfer ended early.
#[derive(Debug)]
pub enum Interruption {
    /// Another thread's call has made libnetcdf close the dataset. Start the whole call again.
    Detached,
    Failed(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Attempt<T> = std::result::Result<T, Interruption>;

#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    pub direction: Direction,
    pub conversion: &'a Conversion,
    pub slab: &'a Slab,
    pub tally: &'a Arc<Tally>,
}

impl Transfer<'_> {
    pub fn count(&self, path: Path) {
        self.tally.add(self.direction, path, self.slab.values() * self.conversion.memory.size());
    }

    /// The caller's bytes in a window.
    pub fn counted(&self, window: &Window) -> usize {
        window.values() * self.conversion.memory.size()
    }

    /// The path of device data whose chunks we filter, if `plan` has filters.
    pub fn device_path(&self, plan: &Plan, file: &DiskFile, gpu: &Gpu) -> Result<Path> {
        match self.direction {
            Direction::Get if !plan.filters.is_empty() => Ok(self.staged_for_decoding()),
            Direction::Put if !plan.filters.is_empty() && !Stages::supports(&plan.filters) => {
                self.tally.note(Note::CompressorOnHost);
                Ok(Path::Staged)
            }
            _ => self.path_to(&file.device, gpu),
        }
    }

    pub fn staged_for_decoding(&self) -> Path {
        self.tally.note(Note::DecodedOnHost);
        Path::Staged
    }

    /// The path of device data that we move between the GPU and `file`.
    pub fn path_to(&self, file: &DeviceFile, gpu: &Gpu) -> Result<Path> {
        match file.prepare(gpu)? {
            Transport::Dma => {}
            Transport::Compatibility => {
                let why = file.obstacle_to_dma(gpu).unwrap_or("run ncgds doctor");
                self.tally.note(Note::CompatibilityMode(why));
            }
            Transport::Staged(why) => {
                self.tally.note(why);
                return Ok(Path::Staged);
            }
        }
        Ok(Path::Cufile)
    }
}
