//! The store of a netCDF-4 file that HDF5 has open on all ranks, through MPI-IO.
//!
//! A rank can look a chunk up alone. To place one, every rank must make the same call.

use super::hdf5::addresses::Addresses;
use super::hdf5::find_plausible_chunk;
use super::interface::{Extent, Store, StoredChunk};
use crate::disk::{Place, Space};
use crate::error::Result;
use crate::model::{Key, Plan};
use crate::native::Dataset;
use crate::native::mpi::MpiFile;
use crate::sys::memory::Buffer;

#[derive(Clone, Copy)]
pub struct MpiStore<'a> {
    pub file: &'a MpiFile,
    pub dataset: Dataset,
    pub plan: &'a Plan,
}

impl MpiStore<'_> {
    /// The chunk that the next one of this key will replace, damaged or not.
    pub fn replaced(&self, key: &Key) -> Result<Option<Extent>> {
        Addresses(self.dataset).find_chunk(key)
    }
}

impl Store for MpiStore<'_> {
    fn locate(&mut self, key: &Key) -> Result<Option<Extent>> {
        // HDF5's lookup has checked that the chunk lies within the file.
        find_plausible_chunk(self.dataset, self.plan, key, || u64::MAX)
    }

    /// A worker must not call MPI, so the chunk is read at once.
    fn fetch(&self, _: &Key, extent: Extent) -> Result<StoredChunk> {
        let mut bytes = Buffer::new(extent.len)?;
        self.file.read(extent.at, &mut bytes)?;
        StoredChunk::in_memory(self.plan, bytes, extent.skipped)
    }

    fn place_filtered(&mut self, key: &Key, len: usize, replaced: Option<Extent>) -> Result<Place> {
        let skipped_filters = replaced.map_or(0, |old| old.skipped);
        let at = Addresses(self.dataset).allocate_chunk(key, len, skipped_filters);
        let at = at.inspect_err(|_| self.file.fail("HDF5 could not make room for a chunk"))?;
        Ok(Place { at, space: Space::Unused })
    }
}
