//! One dataset's storage: where each chunk is in the file, or is to go.

use super::ahead::Pattern;
use super::chunk::Entry;
use super::host;
use crate::driver::addresses::{Addresses, Extent};
use crate::driver::{DiskFile, Space, Unwritten};
use crate::error::{Error, Result, code};
use crate::model::{Dims, Key, Plan};
use crate::native::Dataset;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// From this size on, it pays to find out whether a chunk can be written where it lies.
const WORTH_A_LOOKUP: usize = 64 << 10;
/// Contiguous storage up to this size can wait in memory for a sync. For more, we flush the file.
const WORTH_HOLDING: u64 = 1 << 20;
/// How many recently touched chunks are remembered.
const RECENT: usize = 256;

/// Where bytes are to be written.
#[derive(Clone, Copy)]
pub struct Place {
    pub at: u64,
    pub space: Space,
}

/// What is known about the chunks in the file, which spares a lookup for each one that is appended.
enum Stored {
    Unasked,
    /// None comes after this key, or there is none at all.
    UpTo(Option<Key>),
    Anywhere,
}

pub struct Store {
    pub plan: Arc<Plan>,
    pub file: Arc<DiskFile>,
    /// The dataset's size when libnetcdf last admitted a call.
    pub extent: Dims<usize>,
    /// An id for each open of the file that has used the dataset. The last writer's is first.
    pub datasets: Vec<Dataset>,
    pub entries: FxHashMap<Key, Entry>,
    /// How many versions of each chunk are being encoded, and so have no address yet.
    pub encoding: FxHashMap<Key, usize>,
    pub pattern: Pattern,
    recent: FxHashSet<Key>,
    /// The address of contiguous storage, once known.
    base: Option<u64>,
    stored: Stored,
}

impl Store {
    pub fn new(plan: Plan, file: Arc<DiskFile>) -> Self {
        Self {
            plan: Arc::new(plan),
            file,
            extent: Dims::new(),
            datasets: Vec::new(),
            entries: FxHashMap::default(),
            encoding: FxHashMap::default(),
            pattern: Pattern::default(),
            recent: FxHashSet::default(),
            base: None,
            stored: Stored::Unasked,
        }
    }

    fn addresses(&self) -> Addresses {
        Addresses(self.datasets[0])
    }

    /// Whether this chunk was missed in the cache a short while ago too. A chunk that is asked for
    /// once is passed through; one that is asked for again is worth keeping.
    pub fn is_repeat(&mut self, key: &Key) -> bool {
        let repeat = self.recent.contains(key);
        if !repeat {
            if self.recent.len() >= RECENT {
                self.recent.clear();
            }
            self.recent.insert(key.clone());
        }
        repeat
    }

    fn contiguous_bytes(&self) -> u64 {
        (self.plan.limits.iter().product::<usize>() * self.plan.element.size()) as u64
    }

    fn base(&mut self) -> Result<Option<u64>> {
        if self.base.is_none() {
            let base = self.datasets[0].contiguous_address();
            if base.is_some_and(|base| {
                base.saturating_add(self.contiguous_bytes()) > self.file.allocated()
            }) {
                return Err(Error::new(code::EHDFERR));
            }
            self.base = base;
        }
        Ok(self.base)
    }

    /// Makes sure that contiguous storage exists, before a put of `values` values. If the put covers
    /// all of it, HDF5 does not fill it, and it is unwritten until the put is done.
    pub fn prepare_put(&mut self, values: usize) -> Result<Option<Unwritten>> {
        if !self.plan.contiguous || self.base()?.is_some() {
            return Ok(None);
        }
        let bytes = self.contiguous_bytes();
        if bytes > WORTH_HOLDING && self.file.may_reuse_space() {
            self.datasets[0].flush_file();
        }
        let all = (values * self.plan.element.size()) as u64 == bytes;
        let base = self.addresses().allocate_contiguous(all)?;
        self.base = Some(base);
        self.file.hold_if_reused(base, bytes).map_err(|error| self.file.fail(error))?;
        Ok(all.then(|| self.file.unwritten()))
    }

    /// The stored chunk, if there is one. A size that no such chunk can have is an error.
    pub fn locate(&mut self, key: &Key) -> Result<Option<Extent>> {
        let len = self.plan.bytes_of(key);
        if self.plan.contiguous {
            let offset = self.plan.block_offset(key);
            return Ok(self.base()?.map(|base| Extent { at: base + offset, len, skipped: 0 }));
        }
        let plausible = |stored| match &self.plan.filters[..] {
            [] => stored == len,
            filters => stored <= host::stored_limit(filters, len),
        };
        match self.addresses().find_chunk(key)? {
            Some(extent) if !plausible(extent.len) => Err(Error::new(code::EHDFERR)),
            found => Ok(found),
        }
    }

    /// Makes a place for a whole unfiltered chunk of `len` bytes. They must then be written.
    pub fn place(&mut self, key: &Key, len: usize) -> Result<Place> {
        if (self.plan.contiguous || len >= WORTH_A_LOOKUP)
            && let Some(extent) = self.locate(key)?
        {
            return Ok(Place { at: extent.at, space: Space::Same });
        }
        Ok(Place { at: self.addresses().allocate_chunk(key, len, 0)?, space: Space::New })
    }

    /// The filtered chunk that one is about to be stored in place of, damaged or not.
    pub fn replaced(&mut self, key: &Key) -> Result<Option<Extent>> {
        if let Stored::Unasked = self.stored {
            let is_empty = self.file.is_new && !self.datasets[0].has_storage();
            self.stored = if is_empty { Stored::UpTo(None) } else { Stored::Anywhere };
        }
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
        self.entries.clear();
        self.stored = Stored::Anywhere;
    }

    /// Flushes the file if it holds too much that waits for that.
    pub fn checkpoint(&self) {
        if self.file.needs_checkpoint() {
            self.datasets[0].flush_file();
        }
    }
}
