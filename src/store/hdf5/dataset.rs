//! Where one HDF5 dataset's bytes are in the file, or are to go.

use super::addresses::Addresses;
use super::image;
use crate::disk::{DiskFile, Place, Space};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Dims, Key, Plan};
use crate::native::Dataset;
use crate::stages::host;
use crate::store::interface::{ExclusiveStore, Extent, Store, StoredChunk};
use std::sync::Arc;

/// From this size on, it pays to find out whether a chunk can be written where it lies.
const WORTH_A_LOOKUP: usize = 64 << 10;
/// Storage up to this size can wait in memory for a sync. For more, we commit the file first.
const WORTH_HOLDING: u64 = 1 << 20;

/// What is known about the chunks in the file, which spares a lookup for each one that is appended.
enum Contents {
    Unasked,
    /// None comes after this key, or there is none at all.
    UpTo(Option<Key>),
    Anywhere,
}

pub struct Hdf5Store {
    plan: Arc<Plan>,
    disk: Arc<DiskFile>,
    /// An id for each open of the file that has used the dataset. The last writer's is first.
    pub datasets: Vec<Dataset>,
    /// The dataset is at least this long.
    extent: Dims<usize>,
    /// The highest index that has been put, along each dimension.
    reach: Dims<usize>,
    /// The address of contiguous storage, once known.
    base: Option<u64>,
    contents: Contents,
    has_asked_for_commit: bool,
}

/// [`Store::locate`] of a chunk in a file whose space ends at `file_end`. The lookup can move that,
/// if it has HDF5 write a chunk from its own cache.
pub fn find_plausible_chunk(
    dataset: Dataset,
    plan: &Plan,
    key: &Key,
    file_end: impl Fn() -> u64,
) -> Result<Option<Extent>> {
    let is_plausible = |Extent { at, len, .. }| match &plan.filters[..] {
        [] => len == plan.chunk_bytes(),
        filters if host::may_be_padded(filters) => at.saturating_add(len as u64) <= file_end(),
        filters => len <= host::stored_limit(filters, plan.chunk_bytes()),
    };
    match Addresses(dataset).find_chunk(key)? {
        Some(extent) if !is_plausible(extent) => Err(Error::new(ErrorKind::File)),
        found => Ok(found),
    }
}

impl Hdf5Store {
    pub fn new(plan: Arc<Plan>, disk: Arc<DiskFile>) -> Self {
        let zeros: Dims<usize> = smallvec::smallvec![0; plan.limits.len()];
        Self {
            plan,
            disk,
            datasets: Vec::new(),
            extent: zeros.clone(),
            reach: zeros,
            base: None,
            contents: Contents::Unasked,
            has_asked_for_commit: false,
        }
    }

    /// Call with the dataset's size whenever libnetcdf has admitted a call.
    pub fn set_extent(&mut self, extent: &[usize]) {
        self.extent = extent.into();
    }

    /// Call before libnetcdf writes the dataset by itself.
    pub fn forget_contents(&mut self) {
        self.contents = Contents::Anywhere;
    }

    fn addresses(&self) -> Addresses {
        Addresses(self.datasets[0])
    }

    fn is_past_extent(&self, key: &Key) -> bool {
        key.iter().zip(&self.extent).any(|(at, length)| at >= length)
    }

    /// Whether the file cannot have a chunk, as far as that is known without a lookup.
    fn lacks(&mut self, key: &Key) -> bool {
        // To ask is to look up the first chunk, which costs a job that appends one record dearly.
        let is_worth_asking = self.disk.is_new || key.iter().all(|&at| at == 0);
        if matches!(self.contents, Contents::Unasked) && is_worth_asking {
            self.contents = match self.datasets[0].has_no_chunks(key.len()) {
                true => Contents::UpTo(None),
                false => Contents::Anywhere,
            };
        }
        matches!(&self.contents, Contents::UpTo(last) if last.as_ref() < Some(key))
    }

    fn allocate_chunk(&mut self, key: &Key, len: usize, skipped_filters: u32) -> Result<u64> {
        if self.is_past_extent(key) {
            self.extend()?;
        }
        match &mut self.contents {
            Contents::UpTo(last) if last.as_ref() < Some(key) => *last = Some(key.clone()),
            _ => {}
        }
        let at = self.addresses().allocate_chunk(key, len, skipped_filters)?;
        self.disk.count_if_held(at, len as u64);
        Ok(at)
    }
}

impl Store for Hdf5Store {
    fn locate(&mut self, key: &Key) -> Result<Option<Extent>> {
        if self.plan.contiguous {
            let (offset, len) = (self.plan.block_offset(key), self.plan.bytes_of(key));
            let block = |base| Extent { at: base + offset, len, skipped: 0 };
            return Ok(self.contiguous_address()?.map(block));
        }
        if self.lacks(key) {
            return Ok(None);
        }
        if self.disk.is_image() {
            return image::locate(self.datasets[0], &self.plan, key, self.disk.len());
        }
        if self.is_past_extent(key) {
            self.extend()?;
        }
        find_plausible_chunk(self.datasets[0], &self.plan, key, || self.disk.allocated())
    }

    fn fetch(&self, key: &Key, extent: Extent) -> Result<StoredChunk> {
        match self.disk.is_image() {
            true => image::fetch(self.datasets[0], &self.plan, key, extent),
            false => Ok(StoredChunk::OnDisk(self.disk.clone(), extent)),
        }
    }

    fn place_filtered(&mut self, key: &Key, len: usize, replaced: Option<Extent>) -> Result<Place> {
        let skipped_filters = replaced.map_or(0, |old| old.skipped);
        if let Some(old) = replaced {
            self.disk.expect_freeing();
            // HDF5 would leave the index as it is, and a commit only protects a synced chunk from
            // being half overwritten if it sees that chunk's node change.
            if old.len == len && old.at < self.disk.synced() {
                self.addresses().allocate_chunk(key, len + 1, skipped_filters)?;
            }
        }
        Ok(Place {
            at: self.allocate_chunk(key, len, skipped_filters)?,
            space: self.disk.new_space(),
        })
    }
}

impl ExclusiveStore for Hdf5Store {
    fn is_closed(&self) -> bool {
        self.datasets.is_empty()
    }

    fn is_empty(&mut self) -> bool {
        match self.plan.contiguous {
            true => self.contiguous_address() == Ok(None),
            false => self.lacks(&smallvec::smallvec![0; self.extent.len()]),
        }
    }

    fn expect_growth(&mut self, index: &[usize]) {
        self.reach.iter_mut().zip(index).for_each(|(reach, &at)| *reach = at.max(*reach));
    }

    fn extend(&mut self) -> Result<()> {
        self.extent = self.datasets[0].extend_to(&self.reach)?;
        Ok(())
    }

    fn replaced(&mut self, key: &Key) -> Result<Option<Extent>> {
        if self.lacks(key) {
            return Ok(None);
        }
        if self.is_past_extent(key) {
            self.extend()?;
        }
        self.addresses().find_chunk(key)
    }

    fn place_unfiltered(&mut self, key: &Key) -> Result<Place> {
        let len = self.plan.bytes_of(key);
        if (self.plan.contiguous || len >= WORTH_A_LOOKUP)
            && let Some(extent) = self.locate(key)?
        {
            return Ok(Place { at: extent.at, space: Space::Same });
        }
        Ok(match self.plan.contiguous {
            true => Place { at: self.allocate(key, true)?, space: Space::Same },
            false => Place { at: self.allocate_chunk(key, len, 0)?, space: self.disk.new_space() },
        })
    }

    fn contiguous_address(&mut self) -> Result<Option<u64>> {
        if self.base.is_none() {
            let (base, bytes) = (self.datasets[0].contiguous_address(), self.plan.storage_bytes());
            if base.is_some_and(|base| base.saturating_add(bytes) > self.disk.allocated()) {
                return Err(Error::new(ErrorKind::File));
            }
            self.base = base;
        }
        Ok(self.base)
    }

    fn allocate(&mut self, key: &Key, all: bool) -> Result<u64> {
        let (bytes, end_of_file) = (self.plan.storage_bytes(), self.disk.len());
        let at = if self.plan.contiguous {
            let at = *self.base.insert(self.addresses().allocate_contiguous(all)?);
            self.disk.count_if_held(at, bytes);
            at
        } else {
            self.allocate_chunk(key, bytes as usize, 0)?
        };
        self.disk.hold_if_reused(at, bytes).map_err(|error| self.disk.fail(error))?;
        // What is never put reads as zeros under stock, which does not reuse the space of metadata.
        if !all && self.plan.fill.is_none() {
            let stale = at..end_of_file.min(at + bytes);
            self.disk.clear(stale).map_err(|error| self.disk.fail(error))?;
        }
        Ok(at)
    }

    fn wants_commit_before_allocating(&mut self) -> bool {
        let wants = self.plan.storage_bytes() > WORTH_HOLDING
            && self.disk.may_reuse_space()
            && !self.disk.is_half_defined();
        self.has_asked_for_commit = wants && !self.has_asked_for_commit;
        self.has_asked_for_commit
    }

    fn is_commit_due(&self) -> bool {
        self.disk.needs_checkpoint()
    }

    fn commit(&mut self) {
        self.datasets[0].flush_file();
    }
}
