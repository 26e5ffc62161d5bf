//! What we keep of each open dataset: how it is stored, and the chunks that were last decoded.
//!
//! libnetcdf has HDF5 read metadata collectively, so a rank that read a header alone could wait for
//! a broadcast that never comes. We read it only just after libnetcdf has, when HDF5 has it at hand.

use super::file::SharedCall;
use crate::model::{Key, Plan};
use crate::native::hdf5::Hid;
use crate::native::netcdf::{Netcdf, VariableInfo};
use crate::native::{Dataset, Header, Unsupported};
use crate::pipeline::chunk::HostChunk;
use crate::sys::library_lock::{Guarded, LibraryLock};
use crate::sys::memory::{self, Buffer, Grant};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

/// MPI counts bytes in an `int`, and a chunk may grow when it is filtered.
const LARGEST_CHUNK: usize = 1 << 30;

const COLLECTIVE_INDEX: Unsupported = Unsupported(
    "ncgds cannot use this kind of chunk index with this HDF5; rewrite the file with nccopy",
);

type Planned = Result<Arc<Plan>, Unsupported>;

#[derive(Default)]
struct Datasets {
    open: FxHashMap<(usize, Hid), Known>,
    /// What all their shelves hold.
    bytes: usize,
}

struct Known {
    header: Header,
    plan: Option<Planned>,
    shelf: Shelf,
    /// How many chunks HDF5's own cache would hold.
    capacity: usize,
}

/// Decoded chunks.
#[derive(Default)]
struct Shelf {
    chunks: FxHashMap<Key, (u64, HostChunk)>,
    /// Their keys, by when they were put back.
    order: BTreeMap<u64, Key>,
    bytes: usize,
    grant: Grant,
}

static DATASETS: Guarded<RefCell<Datasets>> = Guarded::new();

fn id_of(dataset: Dataset) -> (usize, Hid) {
    (dataset.hdf5.stack, dataset.id)
}

/// Call when libnetcdf has just read or made the dataset's header.
pub fn note_header(lock: &LibraryLock, dataset: Dataset) {
    let open = &mut DATASETS.get(lock).borrow_mut().open;
    if !open.contains_key(&id_of(dataset))
        && let Ok(header) = Header::read(dataset)
    {
        open.insert(
            id_of(dataset),
            Known { header, plan: None, shelf: Shelf::default(), capacity: 0 },
        );
    }
}

/// Call before the dataset is closed.
pub fn forget_dataset(lock: &LibraryLock, dataset: Dataset) {
    forget_chunks(lock, dataset);
    let known = DATASETS.get(lock).borrow_mut().open.remove(&id_of(dataset));
    known.into_iter().for_each(|known| known.header.close());
}

/// Call while no parallel file is open. What is left then was closed out of our sight.
pub fn forget_all(lock: &LibraryLock) {
    DATASETS.get(lock).take();
}

/// Call when the dataset is written to.
pub fn forget_chunks(lock: &LibraryLock, dataset: Dataset) {
    let Datasets { open, bytes } = &mut *DATASETS.get(lock).borrow_mut();
    if let Some(known) = open.get_mut(&id_of(dataset)) {
        *bytes -= std::mem::take(&mut known.shelf).bytes;
    }
}

/// The same on every rank.
pub fn plan(call: SharedCall, netcdf: &Netcdf, info: &VariableInfo) -> Planned {
    let SharedCall { lock, file, io, .. } = call;
    let open = &mut DATASETS.get(lock).borrow_mut().open;
    let Known { header, plan, capacity, .. } =
        open.get_mut(&id_of(io.dataset)).ok_or(Unsupported::UNSEEN)?;
    let work_out = || {
        let planned = header.plan(file.number, info, io.memory_type);
        let plan = planned.unwrap_or(Err(Unsupported::UNSEEN))?;
        // Whether such a filter can be borrowed may differ from rank to rank.
        if plan.filters.iter().any(|filter| filter.is_foreign()) {
            return Err(Unsupported::SHARED_FILTER);
        }
        if !plan.contiguous && !io.dataset.can_look_up_alone() {
            return Err(COLLECTIVE_INDEX);
        }
        if !plan.filters.is_empty() {
            if plan.chunk_bytes() > LARGEST_CHUNK {
                return Err(Unsupported::HUGE_CHUNKS);
            }
            let cache = io.dataset.stock_cache(netcdf, info);
            *capacity = cache.map_or(0, |it| (it.bytes / plan.chunk_bytes()).min(it.slots));
        }
        Ok(Arc::new(plan))
    };
    plan.get_or_insert_with(work_out).clone()
}

/// Takes a decoded chunk off its shelf.
pub fn take_chunk(lock: &LibraryLock, dataset: Dataset, key: &Key) -> Option<HostChunk> {
    let Datasets { open, bytes } = &mut *DATASETS.get(lock).borrow_mut();
    open.get_mut(&id_of(dataset))?.shelf.take(key, bytes)
}

/// Keeps a decoded chunk for a later get, if there is room. Only for an independent get does stock
/// keep any, so only those can go beyond a quarter of the budget.
pub fn keep_chunk(call: SharedCall, key: Key, chunk: HostChunk) {
    let (lock, dataset) = (call.lock, call.io.dataset);
    let Datasets { open, bytes } = &mut *DATASETS.get(lock).borrow_mut();
    let Some(Known { shelf, capacity, .. }) = open.get_mut(&id_of(dataset)) else { return };
    shelf.put(key, chunk, bytes);
    let is_over =
        |bytes| (memory::is_hard_limit() || call.comm.is_some()) && bytes > memory::budget() / 4;
    while shelf.chunks.len() > *capacity || (is_over(*bytes) && shelf.chunks.len() > 1) {
        shelf.drop_oldest(bytes);
    }
    // The other variables make way first, since this is the one that is being read.
    if is_over(*bytes) {
        let mut shelves: Vec<_> = open.iter_mut().collect();
        shelves.sort_by_key(|(id, _)| **id == id_of(dataset));
        for (_, Known { shelf, .. }) in shelves {
            while is_over(*bytes) && !shelf.chunks.is_empty() {
                shelf.drop_oldest(bytes);
            }
        }
    }
}

impl Shelf {
    fn put(&mut self, key: Key, chunk: HostChunk, all_bytes: &mut usize) {
        self.take(&key, all_bytes);
        let time = self.order.last_key_value().map_or(0, |(time, _)| time + 1);
        let cost = Buffer::cost(chunk.bytes.len());
        self.order.insert(time, key.clone());
        self.chunks.insert(key, (time, chunk));
        self.resize(self.bytes + cost, all_bytes);
    }

    fn take(&mut self, key: &Key, all_bytes: &mut usize) -> Option<HostChunk> {
        let (time, chunk) = self.chunks.remove(key)?;
        self.order.remove(&time);
        self.resize(self.bytes - Buffer::cost(chunk.bytes.len()), all_bytes);
        Some(chunk)
    }

    fn drop_oldest(&mut self, all_bytes: &mut usize) {
        if let Some((_, key)) = self.order.pop_first() {
            self.take(&key, all_bytes);
        }
    }

    fn resize(&mut self, bytes: usize, all_bytes: &mut usize) {
        *all_bytes = *all_bytes - std::mem::replace(&mut self.bytes, bytes) + bytes;
        self.grant.set(bytes);
    }
}
