//! The chunks in memory, of every dataset in the process, under one budget.
//!
//! A dataset has one store however many times its file is open, so a read through any ncid sees
//! every earlier write.

use super::behind::{Batch, Behind};
use super::chunk::{Data, Entry};
use super::store::Store;
use crate::driver::DiskFile;
use crate::error::Result;
use crate::gpu::Gpu;
use crate::model::{Direction, Key, Plan};
use crate::native::hdf5::Hid;
use crate::native::{Dataset, Unsupported};
use crate::sys::{memory, workers};
use rustc_hash::FxHashMap;
use slab::Slab;
use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoreId(pub(super) usize);

/// Which stores can hold values of a dataset that is not the pipeline's under its own id.
#[derive(Clone, Copy)]
enum Overlap {
    None,
    /// That of this identity: the file may be open twice, and a dataset can have several links.
    Same([u64; 2]),
    /// Any, since it is virtual.
    Any,
}

impl Overlap {
    fn of(dataset: Dataset) -> Self {
        // HDF5 shares no file between two drivers.
        if dataset.driver_handle().and_then(DiskFile::with_handle).is_none() {
            return Self::None;
        }
        match (dataset.is_virtual(), dataset.identity()) {
            (Ok(false), Ok(identity)) => Self::Same(identity),
            _ => Self::Any,
        }
    }
}

#[derive(Default)]
pub struct Cache {
    pub(super) stores: Slab<Store>,
    pub(super) behind: Behind,
    /// By stack and id.
    by_id: FxHashMap<(usize, Hid), (StoreId, [u64; 2])>,
    by_identity: FxHashMap<(usize, [u64; 2]), StoreId>,
    /// The datasets that libnetcdf reads and writes by itself, by stack and id.
    others: FxHashMap<(usize, Hid), Overlap>,
    /// Entries, oldest first, as store, key and serial. Some have gone since.
    eviction: VecDeque<(StoreId, Key, u64)>,
    compact_at: usize,
    serial: u64,
}

impl Cache {
    /// The store of a dataset for which libnetcdf has just admitted a call.
    pub fn attach(
        &mut self,
        dataset: Dataset,
        direction: Direction,
        file: &Arc<DiskFile>,
        plan: impl FnOnce() -> Result<std::result::Result<Plan, Unsupported>>,
    ) -> Result<std::result::Result<StoreId, Unsupported>> {
        let (stack, extent) = (dataset.hdf5.stack, dataset.extent()?);
        let id = match self.by_id.get(&(stack, dataset.id)) {
            Some(&(id, _)) => id,
            None => {
                let (identity, plan) = match plan()? {
                    Ok(plan) => (dataset.identity()?, plan),
                    Err(unsupported) => return Ok(Err(unsupported)),
                };
                let id = match self.by_identity.get(&(stack, identity)) {
                    Some(&id) if *self.stores[id.0].plan == plan => id,
                    // Under another name, libnetcdf has given it other dimensions.
                    Some(_) => return Ok(Err(Unsupported::SHAPE)),
                    None => StoreId(self.stores.insert(Store::new(plan, file.clone()))),
                };
                self.by_identity.insert((stack, identity), id);
                self.by_id.insert((stack, dataset.id), (id, identity));
                self.stores[id.0].datasets.push(dataset);
                id
            }
        };
        let store = &mut self.stores[id.0];
        store.extent = extent;
        if direction == Direction::Put {
            store.datasets.sort_by_key(|other| other.id != dataset.id);
        }
        Ok(Ok(id))
    }

    /// Writes a dataset's chunks before libnetcdf closes this id of it. True if we knew the id.
    pub fn detach(&mut self, dataset: Dataset) -> bool {
        let stack = dataset.hdf5.stack;
        self.others.remove(&(stack, dataset.id));
        let Some((id, identity)) = self.by_id.remove(&(stack, dataset.id)) else { return false };
        // libnetcdf may be half way through writing definitions, which no flush must publish.
        let _unwritten = self.stores[id.0].file.unwritten();
        self.drain(&[id]);
        let datasets = &mut self.stores[id.0].datasets;
        datasets.retain(|other| other.id != dataset.id);
        if datasets.is_empty() {
            self.stores.remove(id.0);
            self.by_identity.remove(&(stack, identity));
        }
        if self.stores.is_empty() {
            *self = Self::default();
        }
        true
    }

    /// Drops the stores of files that HDF5 closed behind our back.
    pub fn forget_closed(&mut self) {
        let closed = self.stores.iter().filter(|(_, store)| store.file.is_closed());
        let mut datasets = Vec::new();
        for (_, store) in closed {
            if !store.encoding.is_empty() || store.entries.values().any(|entry| entry.dirty) {
                store.file.fail("H5close came before nc_close");
            }
            datasets.extend(&store.datasets);
        }
        for dataset in datasets {
            self.detach(dataset);
        }
    }

    /// Steps aside for a transfer that libnetcdf makes by itself. True if any store had to.
    pub fn yield_to(&mut self, dataset: Dataset, direction: Direction) -> bool {
        if self.stores.is_empty() {
            return false;
        }
        let (stack, key) = (dataset.hdf5.stack, (dataset.hdf5.stack, dataset.id));
        let overlap = match self.by_id.get(&key) {
            Some(&(_, identity)) => Overlap::Same(identity),
            None => *self.others.entry(key).or_insert_with(|| Overlap::of(dataset)),
        };
        let ids: Vec<StoreId> = match overlap {
            Overlap::None => return false,
            Overlap::Same(it) => self.by_identity.get(&(stack, it)).copied().into_iter().collect(),
            Overlap::Any => self.stores.iter().map(|(id, _)| StoreId(id)).collect(),
        };
        self.drain(&ids);
        for id in ids.iter().filter(|_| direction == Direction::Put) {
            self.stores[id.0].forget_contents();
        }
        !ids.is_empty()
    }

    pub fn plan(&self, id: StoreId) -> &Plan {
        &self.stores[id.0].plan
    }

    pub fn extent(&self, id: StoreId) -> &[usize] {
        &self.stores[id.0].extent
    }

    /// Hands everything that was put into `file` to the driver. A failure fails the file.
    pub fn drain_file(&mut self, file: &Arc<DiskFile>) {
        let of_file = self.stores.iter().filter(|(_, store)| Arc::ptr_eq(&store.file, file));
        self.drain(&of_file.map(|(id, _)| StoreId(id)).collect::<Vec<_>>());
    }

    fn drain(&mut self, stores: &[StoreId]) {
        for &id in stores {
            let entries = self.stores[id.0].entries.iter();
            let mut dirty: Vec<Key> =
                entries.filter(|(_, entry)| entry.dirty).map(|(key, _)| key.clone()).collect();
            dirty.sort_unstable();
            for key in dirty {
                self.write_back(id, &key);
                self.behind.keep_short(&mut self.stores);
            }
        }
        self.behind.finish(stores, &mut self.stores);
    }

    /// Takes an entry out of the cache, and has it written if it is dirty.
    pub(super) fn write_back(&mut self, id: StoreId, key: &Key) {
        if let Some(entry) = self.stores[id.0].entries.remove(key) {
            self.retire(id, key.clone(), entry);
        }
    }

    fn retire(&mut self, id: StoreId, key: Key, entry: Entry) {
        let batch = match entry.data {
            Data::Host(chunk) if entry.dirty => Batch::Host(vec![chunk]),
            Data::Device(chunk) if entry.dirty => Batch::Device(vec![chunk]),
            _ => return,
        };
        self.submit(id, vec![key], batch, entry.origin);
    }

    /// Puts an entry in the cache, or back in it, unless it has served its purpose.
    pub(super) fn keep(&mut self, id: StoreId, key: Key, mut entry: Entry) {
        if entry.awaited == 0 {
            return self.retire(id, key, entry);
        }
        if entry.serial == 0 {
            self.serial += 1;
            entry.serial = self.serial;
            self.eviction.push_back((id, key.clone(), entry.serial));
        }
        self.stores[id.0].entries.insert(key, entry);
    }

    /// Makes the file current for a chunk that is not to be used from the cache.
    pub(super) fn await_encoding(&mut self, id: StoreId, key: &Key) {
        while self.stores[id.0].encoding.contains_key(key) {
            self.behind.commit_oldest(&mut self.stores, true);
        }
    }

    /// Takes out the chunk's entry if it is where the caller is: on `gpu`, or else on the host.
    /// Otherwise the file is made current for the chunk.
    pub(super) fn take(&mut self, id: StoreId, key: &Key, gpu: Option<&Gpu>) -> Option<Entry> {
        if let Some(entry) = self.stores[id.0].entries.remove(key) {
            match (&entry.data, gpu) {
                (Data::Device(chunk), Some(gpu)) if chunk.span().gpu() == gpu => {
                    return Some(entry);
                }
                (Data::Host(_) | Data::Loading(_), None) => return Some(entry),
                _ => self.retire(id, key.clone(), entry),
            }
        }
        self.await_encoding(id, key);
        None
    }

    /// How many chunks of a call are worked on together.
    pub(super) fn batch_len(plan: &Plan, bytes: usize) -> usize {
        let chunk = plan.chunk_bytes();
        let wanted = (bytes / chunk).max(2 * workers::threads());
        wanted.min(memory::budget() / 8 / chunk).clamp(1, 1024)
    }

    /// Frees memory for `bytes`, and for the scratch that workers need on chunks of `chunk` bytes.
    pub(super) fn make_room(&mut self, bytes: usize, chunk: usize) {
        let needed = bytes + (workers::threads() * chunk).min(memory::budget() / 4);
        self.behind.keep_short(&mut self.stores);
        while memory::available() < needed {
            // Evicting a dirty chunk frees nothing at once, but gives idle workers a job.
            if self.behind.is_busy() || !self.evict_one() {
                if self.behind.is_empty() {
                    break;
                }
                self.behind.finish_oldest(&mut self.stores);
            }
        }
        if self.eviction.len() > self.compact_at {
            let stores = &mut self.stores;
            self.eviction.retain(|queued| current(stores, queued).is_some());
            self.compact_at = 2 * self.eviction.len() + 1024;
        }
    }

    /// Evicts the oldest entry that has not been used since it last came up.
    fn evict_one(&mut self) -> bool {
        while let Some(queued) = self.eviction.pop_front() {
            match current(&mut self.stores, &queued).map(|entry| std::mem::take(&mut entry.used)) {
                Some(true) => self.eviction.push_back(queued),
                Some(false) => {
                    self.write_back(queued.0, &queued.1);
                    return true;
                }
                None => {}
            }
        }
        false
    }
}

fn current<'a>(
    stores: &'a mut Slab<Store>,
    (id, key, serial): &(StoreId, Key, u64),
) -> Option<&'a mut Entry> {
    stores.get_mut(id.0)?.entries.get_mut(key).filter(|entry| entry.serial == *serial)
}
