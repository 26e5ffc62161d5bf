//! Where one dataset's bytes are in the file, or are to go. Every method here may call HDF5.

use super::host;
use crate::driver::addresses::{Addresses, Extent};
use crate::driver::{DiskFile, Place, Space};
use crate::error::{Error, Result, code};
use crate::model::{Dims, Key, Plan};
use crate::native::Dataset;
use std::sync::Arc;

/// From this size on, it pays to find out whether a chunk can be written where it lies.
const WORTH_A_LOOKUP: usize = 64 << 10;
/// Storage up to this size can wait in memory for a sync. For more, we flush the file first.
const WORTH_HOLDING: u64 = 1 << 20;

/// What is known about the chunks in the file, which spares a lookup for each one that is appended.
enum Stored {
    Unasked,
    /// None comes after this key, or there is none at all.
    UpTo(Option<Key>),
    Anywhere,
}

pub struct Layout {
    plan: Arc<Plan>,
    file: Arc<DiskFile>,
    /// An id for each open of the file that has used the dataset. The last writer's is first.
    pub datasets: Vec<Dataset>,
    /// The dataset's size when libnetcdf last admitted a call.
    pub extent: Dims<usize>,
    /// The address of contiguous storage, once known.
    base: Option<u64>,
    stored: Stored,
    asked_for_flush: bool,
}

impl Layout {
    pub fn new(plan: Arc<Plan>, file: Arc<DiskFile>) -> Self {
        let (datasets, extent) = (Vec::new(), Dims::new());
        Self {
            plan,
            file,
            datasets,
            extent,
            base: None,
            stored: Stored::Unasked,
            asked_for_flush: false,
        }
    }

    fn addresses(&self) -> Addresses {
        Addresses(self.datasets[0])
    }

    /// The address of contiguous storage, if there is any.
    pub fn base(&mut self) -> Result<Option<u64>> {
        if self.base.is_none() {
            let (base, bytes) = (self.datasets[0].contiguous_address(), self.plan.storage_bytes());
            if base.is_some_and(|base| base.saturating_add(bytes) > self.file.allocated()) {
                return Err(Error::new(code::EHDFERR));
            }
            self.base = base;
        }
        Ok(self.base)
    }

    /// The stored chunk, if there is one. A size that no such chunk can have is an error.
    pub fn locate(&mut self, key: &Key) -> Result<Option<Extent>> {
        let len = self.plan.bytes_of(key);
        if self.plan.contiguous {
            let offset = self.plan.block_offset(key);
            return Ok(self.base()?.map(|base| Extent { at: base + offset, len, skipped: 0 }));
        }
        // A lookup that fails costs far more than this, which storing a filtered chunk asks anyway.
        if !self.plan.filters.is_empty() && self.finds_none_stored() {
            return Ok(None);
        }
        let found = self.addresses().find_chunk(key)?;
        let plausible = |Extent { at, len: stored, .. }| match &self.plan.filters[..] {
            [] => stored == len,
            filters if host::may_be_padded(filters) => {
                at.saturating_add(stored as u64) <= self.file.allocated()
            }
            filters => stored <= host::stored_limit(filters, len),
        };
        match found {
            Some(extent) if !plausible(extent) => Err(Error::new(code::EHDFERR)),
            found => Ok(found),
        }
    }

    /// Whether the file should be flushed before [`Layout::allocate_storage`], so that the space
    /// cannot be one that the last sync still uses.
    /// A flush can fail, so it is never asked for twice in a row.
    pub fn wants_flush(&mut self) -> bool {
        let wants = self.plan.storage_bytes() > WORTH_HOLDING
            && self.file.may_reuse_space()
            && !self.file.is_half_defined();
        self.asked_for_flush = wants && !self.asked_for_flush;
        self.asked_for_flush
    }

    /// Allocates contiguous storage, or the unfiltered chunk at `key`, for values that are then
    /// written where they lie. HDF5 fills contiguous storage, unless `all` of it is to be written.
    pub fn allocate_storage(&mut self, key: &Key, all: bool) -> Result<u64> {
        let bytes = self.plan.storage_bytes();
        let at = match self.plan.contiguous {
            true => *self.base.insert(self.addresses().allocate_contiguous(all)?),
            false => self.addresses().allocate_chunk(key, bytes as usize, 0)?,
        };
        self.file.hold_if_reused(at, bytes).map_err(|error| self.file.fail(error))?;
        Ok(at)
    }

    /// Makes a place for a whole unfiltered chunk, which must then be written. Contiguous storage
    /// must have been allocated, unless it is one block.
    pub fn place(&mut self, key: &Key) -> Result<Place> {
        let len = self.plan.bytes_of(key);
        if (self.plan.contiguous || len >= WORTH_A_LOOKUP)
            && let Some(extent) = self.locate(key)?
        {
            return Ok(Place { at: extent.at, space: Space::Same });
        }
        Ok(match self.plan.contiguous {
            true => Place { at: self.allocate_storage(key, true)?, space: Space::Same },
            false => Place { at: self.addresses().allocate_chunk(key, len, 0)?, space: Space::New },
        })
    }

    /// Asks whether any chunk is stored, unless that has been asked. True if it finds none.
    fn finds_none_stored(&mut self) -> bool {
        let Stored::Unasked = self.stored else { return false };
        let is_empty = self.file.is_new && !self.datasets[0].has_storage();
        self.stored = if is_empty { Stored::UpTo(None) } else { Stored::Anywhere };
        is_empty
    }

    /// The filtered chunk that one is about to be stored in place of, damaged or not.
    pub fn replaced(&mut self, key: &Key) -> Result<Option<Extent>> {
        self.finds_none_stored();
        if let Stored::UpTo(last) = &mut self.stored
            && last.as_ref() < Some(key)
        {
            *last = Some(key.clone());
            return Ok(None);
        }
        self.addresses().find_chunk(key)
    }

    /// Makes a place for a filtered chunk of `len` bytes, with the filter mask of the `old` one.
    /// They must then be written.
    pub fn place_filtered(&mut self, key: &Key, len: usize, old: Option<Extent>) -> Result<Place> {
        let (addresses, skipped) = (self.addresses(), old.map_or(0, |old| old.skipped));
        if let Some(old) = old {
            self.file.expect_freeing();
            // HDF5 would leave the index as it is, and a commit only protects a synced chunk from
            // being half overwritten if it sees that chunk's node change.
            if old.len == len && old.at < self.file.synced() {
                addresses.allocate_chunk(key, len + 1, skipped)?;
            }
        }
        Ok(Place { at: addresses.allocate_chunk(key, len, skipped)?, space: Space::New })
    }

    /// Call before libnetcdf writes the dataset by itself.
    pub fn forget_contents(&mut self) {
        self.stored = Stored::Anywhere;
    }

    pub fn flush_file(&self) {
        self.datasets[0].flush_file();
    }
}
