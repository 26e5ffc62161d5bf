//! One dataset's storage: where each chunk is in the file, or is to go.

use super::ahead::Pattern;
use super::chunk::Entry;
use super::host;
use crate::driver::addresses::{Addresses, Extent};
use crate::driver::{DiskFile, Overwrite};
use crate::error::{Error, Result, code};
use crate::model::{Dims, Key, Plan};
use crate::native::Dataset;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// From this size on, it pays to find out whether a write needs undoing.
const WORTH_A_LOOKUP: usize = 64 << 10;
/// How many recently touched chunks are remembered.
const RECENT: usize = 256;

/// Where bytes are to be written.
#[derive(Clone, Copy)]
pub struct Place {
    pub at: u64,
    pub overwrite: Overwrite,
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
    /// What is owed to the stored bytes that a put replaces. Contiguous storage that was allocated
    /// unfilled may still hold another variable's synced chunk.
    pub overwrite: Overwrite,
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
            overwrite: Overwrite::InPlace,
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

    /// Makes sure that contiguous storage exists, before a put of `values` values.
    pub fn prepare_put(&mut self, values: usize) -> Result<()> {
        if self.plan.contiguous && self.base()?.is_none() {
            let all = (values * self.plan.element.size()) as u64 == self.contiguous_bytes();
            let base = self.addresses().allocate_contiguous(all)?;
            self.base = Some(base);
            if all && self.file.is_synced_at(base) {
                self.overwrite = Overwrite::Undo;
            }
        }
        Ok(())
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

    /// Makes a place for `len` stored bytes of a chunk. They must then be written.
    pub fn place(&mut self, key: &Key, len: usize) -> Result<Place> {
        let keeps_its_place =
            self.plan.filters.is_empty() && (self.plan.contiguous || len >= WORTH_A_LOOKUP);
        if keeps_its_place && let Some(extent) = self.locate(key)? {
            return Ok(Place { at: extent.at, overwrite: self.overwrite });
        }
        Ok(Place { at: self.addresses().allocate_chunk(key, len)?, overwrite: Overwrite::Undo })
    }

    /// Flushes the file if that is what keeps its undo log small.
    pub fn checkpoint(&self) -> Result<()> {
        if self.file.needs_checkpoint() { self.datasets[0].flush_file() } else { Ok(()) }
    }
}
