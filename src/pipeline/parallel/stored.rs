//! A filtered chunk as the file has it.

use super::file::SharedFile;
use crate::codec::CORRUPT;
use crate::driver::addresses::Extent;
use crate::error::Result;
use crate::model::Plan;
use crate::pipeline::chunk::HostChunk;
use crate::pipeline::host;
use crate::sys::memory::Buffer;

/// The filter mask of a chunk to which no filter is applied.
const ALL_SKIPPED: u32 = u32::MAX;

pub struct Stored {
    bytes: Buffer,
    skipped: u32,
}

impl Stored {
    /// It calls MPI, so it is not for a worker.
    ///
    /// A compressed stream can be padded to any length within the file, which HDF5's lookup has
    /// checked. A round has no room for many such chunks, so each is decoded as soon as it is read.
    pub fn read(file: &SharedFile, plan: &Plan, extent: Extent) -> Result<Self> {
        let is_padded = extent.len > host::stored_limit(&plan.filters, plan.chunk_bytes());
        if is_padded && !host::may_be_padded(&plan.filters) {
            return Err(CORRUPT);
        }
        let mut bytes = Buffer::new(extent.len)?;
        file.mpi.read(extent.at, &mut bytes)?;
        if !is_padded {
            return Ok(Self { bytes, skipped: extent.skipped });
        }
        let mut values = Buffer::new(plan.chunk_bytes())?;
        host::decode(&plan.filters, extent.skipped, bytes, &mut values)?;
        Ok(Self { bytes: values, skipped: ALL_SKIPPED })
    }

    pub fn copy(&self) -> Result<Self> {
        let mut bytes = Buffer::new(self.bytes.len())?;
        bytes.copy_from_slice(&self.bytes);
        Ok(Self { bytes, ..*self })
    }

    /// With `lazy`, a leading shuffle is left in place.
    pub fn decode(self, plan: &Plan, lazy: bool) -> Result<HostChunk> {
        HostChunk::decode(plan, self.bytes, self.skipped, plan.chunk_bytes(), lazy)
    }
}
