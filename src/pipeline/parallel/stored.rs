//! A filtered chunk as the file has it.

use super::file::SharedFile;
use crate::codec::CORRUPT;
use crate::driver::addresses::Extent;
use crate::error::Result;
use crate::model::Plan;
use crate::pipeline::chunk::HostChunk;
use crate::pipeline::host;
use crate::sys::memory::Buffer;

pub struct Stored {
    bytes: Buffer,
    skipped: u32,
}

impl Stored {
    /// It calls MPI, so it is not for a worker.
    pub fn read(file: &SharedFile, plan: &Plan, extent: Extent) -> Result<Self> {
        if extent.len > host::stored_limit(&plan.filters, plan.chunk_bytes()) {
            return Err(CORRUPT);
        }
        let mut bytes = Buffer::new(extent.len)?;
        file.mpi.read(extent.at, &mut bytes)?;
        Ok(Self { bytes, skipped: extent.skipped })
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
