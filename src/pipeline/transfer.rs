//! One put or get as the pipeline sees it, and the choice of its path.

use super::behind::device_filters;
use super::cache::{Cache, StoreId};
use super::staging;
use super::store::Store;
use crate::driver::DiskFile;
use crate::error::{Error, Result, code};
use crate::gpu::{DeviceSpan, Gpu, Transport};
use crate::model::{Conversion, Direction, Slab, Window};
use crate::report::{Path, Tally};
use crate::sys::HostSpan;
use std::sync::Arc;

/// The caller's buffer, from the lowest address that the call touches. A GPU has finished with it.
#[derive(Clone)]
pub enum User<'a> {
    Host(HostSpan<'a>),
    Device(DeviceSpan),
}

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

    /// The path of device data that we move between the GPU and `file`.
    pub fn path_to(&self, file: &DiskFile, gpu: &Gpu) -> Result<Path> {
        match file.device.prepare(gpu)? {
            Transport::Dma => {}
            Transport::Compatibility => {
                let why = file.device.obstacle_to_dma(gpu).unwrap_or("run ncgds doctor");
                self.tally.note(&format!(
                    "cuFile is in compatibility mode, and copies through host memory: {why}"
                ));
            }
            Transport::Staged(why) => {
                self.tally.note(&why);
                return Ok(Path::Staged);
            }
        }
        Ok(Path::Cufile)
    }
}

/// The note for data that was staged because the GPU's stages failed.
pub fn staging_note(error: &Error) -> String {
    match error.code {
        code::ENOMEM => "the GPU is out of memory; free some, or lower NCGDS_MEMORY".into(),
        _ => format!("the GPU's stages failed: {error}"),
    }
}

impl Cache {
    /// Runs a transfer whose slab lies within the dataset. True if a value was out of range.
    pub fn transfer(&mut self, id: StoreId, transfer: Transfer, user: &User) -> Result<bool> {
        let path = match user {
            User::Host(_) => Path::Host,
            User::Device(user) => self.device_path(id, transfer, user.gpu())?,
        };
        let unwritten = match transfer.direction {
            Direction::Put => self.stores[id.0].prepare_put(transfer.slab.values())?,
            Direction::Get => None,
        };
        let mut result = match user {
            User::Host(user) => self.on_host(id, transfer, *user).map(|range| (range, path)),
            User::Device(user) => self.on_device(id, transfer, user, path),
        };
        if unwritten.is_some() {
            self.behind.finish(&[id], &mut self.stores);
            result = result.map_err(|error| self.stores[id.0].file.fail(error));
        }
        let (out_of_range, path) = result?;
        transfer.count(path);
        Ok(out_of_range)
    }

    fn on_host(&mut self, id: StoreId, transfer: Transfer, user: HostSpan) -> Result<bool> {
        match transfer.direction {
            Direction::Put => self.put_host(id, transfer, user),
            Direction::Get => self.get_host(id, transfer, user),
        }
    }

    fn device_path(&self, id: StoreId, transfer: Transfer, gpu: &Gpu) -> Result<Path> {
        let Store { plan, file, .. } = &self.stores[id.0];
        transfer.tally.note(match transfer.direction {
            Direction::Get if !plan.filters.is_empty() => "filtered chunks are decoded on the host",
            Direction::Put if device_filters(&plan.filters) < plan.filters.len() => {
                "this compressor runs on the host; deflate runs on the GPU"
            }
            _ => return transfer.path_to(file, gpu),
        });
        Ok(Path::Staged)
    }

    fn on_device(
        &mut self,
        id: StoreId,
        transfer: Transfer,
        user: &DeviceSpan,
        path: Path,
    ) -> Result<(bool, Path)> {
        let (plan, file) = (self.stores[id.0].plan.clone(), self.stores[id.0].file.clone());
        let direct = match transfer.direction {
            Direction::Put => self.put_device(id, transfer, user, path),
            Direction::Get => self.get_device(id, transfer, user),
        };
        let error = match direct {
            Ok(out_of_range) => return Ok((out_of_range, path)),
            Err(error) if error.code == code::EHDFERR => return Err(error),
            Err(error) => error,
        };
        // Doing the whole call again does no harm, whatever part of it was done.
        let _unwritten = file.unwritten();
        transfer.tally.note(&staging_note(&error));
        let keep_gaps = plan.fill.is_none();
        let staged = staging::in_pieces(transfer, user, keep_gaps, false, |slab, bytes| {
            self.on_host(id, Transfer { slab, ..transfer }, HostSpan::writing(bytes))
        });
        match staged {
            // Chunks may have an address and no contents.
            Err(error) if transfer.direction == Direction::Put => Err(file.fail(error)),
            staged => Ok((staged?, Path::Staged)),
        }
    }
}
