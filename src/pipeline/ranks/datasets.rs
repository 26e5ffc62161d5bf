//! What we keep of each open dataset: how it is stored, and its cache.
//!
//! libnetcdf has HDF5 read metadata collectively, so a rank that read a header alone could wait for
//! a broadcast that never comes. We read it only just after libnetcdf has, when HDF5 has it at hand.

use super::cache_model::CacheModel;
use super::file::SharedCall;
use crate::model::{Key, Plan};
use crate::native::hdf5::Hid;
use crate::native::netcdf::{Netcdf, VariableInfo};
use crate::native::{Dataset, Header, StockCache};
use crate::note::Note;
use crate::pipeline::cache::{Absence, CacheOwner, Chunks, Shape};
use crate::report::{Meter, meters};
use crate::sys::library_lock::{Guarded, LibraryLock};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::cell::{RefCell, RefMut};
use std::sync::{Arc, OnceLock};

/// MPI counts bytes in an `int`, and a chunk may grow when it is filtered.
const LARGEST_CHUNK: usize = 1 << 30;

/// A variable of a shared file. Its puts are in the file when they return, so no chunk is ever dirty.
pub struct SharedVariable {
    pub plan: Plan,
    chunks: Mutex<Chunks>,
    cache_model: OnceLock<Option<Mutex<CacheModel>>>,
}

impl SharedVariable {
    /// For an independent get of an unfiltered variable. None if HDF5 caches none of its chunks, and
    /// so reads just the values.
    pub(super) fn cache_model(&self, call: SharedCall) -> Option<MutexGuard<'_, CacheModel>> {
        let model = || {
            // Another rank might change a cached chunk of a writable file.
            (!self.plan.contiguous && !call.file.mpi.writable).then_some(())?;
            let (cache, bytes) = (call.io.dataset.hdf5_cache().ok()?, self.plan.chunk_bytes());
            let capacity = (cache.bytes / bytes).min(cache.slots);
            (capacity > 0).then(|| Mutex::new(CacheModel::new(bytes, capacity)))
        };
        self.cache_model.get_or_init(model).as_ref().map(Mutex::lock)
    }
}

impl CacheOwner for SharedVariable {
    fn chunks(&self) -> MappedMutexGuard<'_, Chunks> {
        MutexGuard::map(self.chunks.lock(), |chunks| chunks)
    }

    fn evict(&self, _: &mut LibraryLock, key: &Key) {
        meters::add(Meter::Evictions, 1);
        self.chunks().take(key, Some(Absence::Evicted));
    }
}

type Planned = Result<Arc<SharedVariable>, Note>;

struct OpenDataset {
    header: Header,
    variable: Option<Planned>,
}

type Datasets = FxHashMap<(usize, Hid), OpenDataset>;

static DATASETS: Guarded<RefCell<Datasets>> = Guarded::new();

fn datasets(lock: &LibraryLock) -> RefMut<'_, Datasets> {
    DATASETS.get(lock).borrow_mut()
}

fn id_of(dataset: Dataset) -> (usize, Hid) {
    (dataset.hdf5.stack, dataset.id)
}

/// Call when libnetcdf has just read or made the dataset's header.
pub fn note_header(lock: &LibraryLock, dataset: Dataset) {
    let mut datasets = datasets(lock);
    if !datasets.contains_key(&id_of(dataset))
        && let Ok(header) = Header::read(dataset)
    {
        datasets.insert(id_of(dataset), OpenDataset { header, variable: None });
    }
}

/// Call before the dataset is closed.
pub fn forget_dataset(lock: &LibraryLock, dataset: Dataset) {
    let open = datasets(lock).remove(&id_of(dataset));
    open.into_iter().for_each(|open| open.header.close());
}

/// Call while no parallel file is open. What is left then was closed out of our sight.
pub fn forget_all(lock: &LibraryLock) {
    DATASETS.get(lock).take();
}

/// Call when the dataset is written to.
pub fn forget_chunks(lock: &LibraryLock, dataset: Dataset) {
    if let Some(OpenDataset { variable: Some(Ok(variable)), .. }) =
        datasets(lock).get(&id_of(dataset))
    {
        variable.chunks().clear();
    }
}

/// Every rank comes to the same plan.
pub fn variable(call: SharedCall, netcdf: &Netcdf, info: &VariableInfo) -> Planned {
    let SharedCall { lock, file, io, .. } = call;
    let mut datasets = datasets(lock);
    let OpenDataset { header, variable } =
        datasets.get_mut(&id_of(io.dataset)).ok_or(Note::StorageUnseen)?;
    let work_out = || {
        let planned = header.plan(file.number, info, io.memory_type);
        let plan = planned.unwrap_or(Err(Note::StorageUnseen))?;
        // Whether such a filter can be borrowed may differ from rank to rank.
        if plan.filters.iter().any(|filter| filter.is_foreign()) {
            return Err(Note::FilterOfParallelHdf5);
        }
        if !plan.contiguous && !io.dataset.can_look_up_alone() {
            return Err(Note::CollectiveIndex);
        }
        if !plan.filters.is_empty() && plan.chunk_bytes() > LARGEST_CHUNK {
            return Err(Note::HugeChunks);
        }
        // HDF5 has the chunks of an unfiltered variable.
        let stock = (!plan.filters.is_empty()).then(|| io.dataset.stock_cache(netcdf, info).ok());
        let stock = stock.flatten().unwrap_or(StockCache { bytes: 0, slots: 0, sieves: false });
        let chunks = Mutex::new(Chunks::new(Shape::of(&plan, stock)));
        Ok(Arc::new(SharedVariable { plan, chunks, cache_model: OnceLock::new() }))
    };
    variable.get_or_insert_with(work_out).clone()
}
