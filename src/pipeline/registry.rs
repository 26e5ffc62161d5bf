//! The files and variables of the pipeline, by the ids that libnetcdf has for their datasets.

use super::cache::{CachedChunk, Data};
use super::queue::{self, Queue};
use super::variable::Variable;
use super::write_back::{Reason, write_back};
use crate::disk::DiskFile;
use crate::error::Result;
use crate::model::{Direction, Plan};
use crate::native::hdf5::Hid;
use crate::native::{Dataset, StockCache};
use crate::note::Note;
use crate::store::hdf5::Hdf5Store;
use crate::sys::library_lock::{Guarded, LibraryLock, UnderLock};
use rustc_hash::FxHashMap;
use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

static PIPELINE: Guarded<RefCell<Pipeline>> = Guarded::new();

/// A dataset by its stack and its id there.
type DatasetId = (usize, Hid);
/// A dataset by the address of its [`DiskFile`], and that of its header in the file.
type Identity = (usize, u64);

#[derive(Default)]
struct Pipeline {
    variables: BTreeMap<Identity, Registered>,
    ids: FxHashMap<DatasetId, Identity>,
    /// The datasets that libnetcdf reads and writes by itself.
    others: FxHashMap<DatasetId, Overlap>,
}

#[derive(Clone)]
struct Registered {
    variable: Arc<Variable>,
    store: Arc<UnderLock<Hdf5Store>>,
}

/// Which variables can hold values of a dataset that is not the pipeline's under its own id.
#[derive(Clone, Copy)]
enum Overlap {
    None,
    /// That of this identity: the file may be open twice, and a dataset can have several links.
    Same(Identity),
    /// Any, since it is virtual.
    Any,
}

impl Overlap {
    fn of(dataset: Dataset) -> Self {
        // HDF5 shares no file between two drivers.
        let Some(disk) = disk_of(dataset) else { return Self::None };
        match (dataset.is_virtual(), identity(&disk, dataset)) {
            (Ok(false), Ok(identity)) => Self::Same(identity),
            _ => Self::Any,
        }
    }
}

impl Pipeline {
    fn of_file(&self, disk: &Arc<DiskFile>) -> impl Iterator<Item = &Registered> {
        let address = Arc::as_ptr(disk) as usize;
        self.variables.range((address, 0)..=(address, u64::MAX)).map(|(_, it)| it)
    }

    fn new_variable(&self, plan: Plan, disk: &Arc<DiskFile>, stock: StockCache) -> Registered {
        let of_other = self.of_file(disk).next().map(|other| other.variable.queue.clone());
        let queue = of_other.unwrap_or_else(|| Arc::new(Queue::new(disk.clone())));
        let plan = Arc::new(plan);
        let store = Hdf5Store::new(plan.clone(), disk.clone());
        let store = Arc::new(UnderLock::new(store));
        let variable = Arc::new(Variable::new(plan, queue, store.clone(), stock));
        Registered { variable, store }
    }
}

fn pipeline(lock: &LibraryLock) -> RefMut<'_, Pipeline> {
    PIPELINE.get(lock).borrow_mut()
}

fn id(dataset: Dataset) -> DatasetId {
    (dataset.hdf5.stack, dataset.id)
}

fn disk_of(dataset: Dataset) -> Option<Arc<DiskFile>> {
    dataset.driver_handle().and_then(DiskFile::with_handle)
}

fn identity(disk: &Arc<DiskFile>, dataset: Dataset) -> Result<Identity> {
    Ok((Arc::as_ptr(disk) as usize, dataset.address()?))
}

fn registered(lock: &LibraryLock, dataset: Dataset) -> Option<Registered> {
    let pipeline = pipeline(lock);
    pipeline.variables.get(pipeline.ids.get(&id(dataset))?).cloned()
}

fn variables_of(lock: &LibraryLock, disk: &Arc<DiskFile>) -> Vec<Registered> {
    pipeline(lock).of_file(disk).cloned().collect()
}

/// The variable of a dataset for which libnetcdf has just admitted a call.
pub fn attach(
    lock: &LibraryLock,
    (dataset, extent): (Dataset, &[usize]),
    direction: Direction,
    disk: &Arc<DiskFile>,
    plan: impl FnOnce() -> Result<std::result::Result<Plan, Note>>,
    stock_cache: impl FnOnce() -> Result<StockCache>,
) -> Result<std::result::Result<Arc<Variable>, Note>> {
    let found = match registered(lock, dataset) {
        Some(found) => found,
        None => {
            let (identity, plan) = match plan()? {
                Ok(plan) => (identity(disk, dataset)?, plan),
                Err(unsupported) => return Ok(Err(unsupported)),
            };
            let mut pipeline = pipeline(lock);
            let found = match pipeline.variables.get(&identity) {
                Some(known) if *known.variable.plan == plan => known.clone(),
                // Under another name, libnetcdf has given it other dimensions.
                Some(_) => return Ok(Err(Note::Shape)),
                None => pipeline.new_variable(plan, disk, stock_cache()?),
            };
            pipeline.variables.insert(identity, found.clone());
            pipeline.ids.insert(id(dataset), identity);
            found.store.get(lock).datasets.push(dataset);
            found
        }
    };
    let mut store = found.store.get(lock);
    store.set_extent(extent);
    if direction == Direction::Put {
        store.datasets.sort_by_key(|other| other.id != dataset.id);
    }
    found.variable.state().extent = extent.into();
    Ok(Ok(found.variable.clone()))
}

/// Writes a dataset's chunks before libnetcdf closes this id of it. True if we knew the id.
pub fn detach(lock: &LibraryLock, dataset: Dataset) -> bool {
    let lock = &mut lock.held_throughout();
    // HDF5 writes what it has cached of the dataset.
    let_queue_go_before(lock, dataset, || true);
    pipeline(lock).others.remove(&id(dataset));
    let Some(found) = registered(lock, dataset) else { return false };
    // libnetcdf may be half way through writing definitions, which no commit must publish.
    let _no_checkpoint = found.variable.disk.block_checkpoints();
    drain(lock, std::slice::from_ref(&found), Reason::InTheWay);
    let (mut pipeline, mut store) = (pipeline(lock), found.store.get(lock));
    store.datasets.retain(|other| other.id != dataset.id);
    if let Some(identity) = pipeline.ids.remove(&id(dataset)).filter(|_| store.datasets.is_empty())
    {
        forget_values(&found.variable);
        pipeline.variables.remove(&identity);
        if pipeline.variables.is_empty() {
            *pipeline = Pipeline::default();
        }
    }
    true
}

fn forget_values(variable: &Variable) {
    let mut state = variable.state();
    state.chunks.clear();
    state.prefetched.clear();
}

/// Drops the variables of files that HDF5 closed behind our back.
pub fn forget_closed(lock: &LibraryLock) {
    let is_closed = |it: &&Registered| it.variable.disk.is_closed();
    let closed: Vec<_> = pipeline(lock).variables.values().filter(is_closed).cloned().collect();
    for Registered { variable, .. } in &closed {
        let is_unsaved = !variable.queue.is_empty(lock) || variable.state().chunks.has_dirty();
        if is_unsaved && !variable.disk.is_inherited() {
            variable.disk.fail("H5close came before nc_close");
        }
    }
    closed.iter().for_each(|found| forget(lock, found));
}

/// Hands all that was put into a file to the driver, and drops its variables. True if it had any.
pub fn forget_file(lock: &LibraryLock, disk: &Arc<DiskFile>) -> bool {
    let variables = variables_of(lock, disk);
    variables.iter().for_each(|found| forget(lock, found));
    // Some of these may name the file. They are found again as they are needed.
    pipeline(lock).others.clear();
    !variables.is_empty()
}

fn forget(lock: &LibraryLock, found: &Registered) {
    let datasets = found.store.get(lock).datasets.clone();
    for dataset in datasets {
        detach(lock, dataset);
    }
}

/// Whether a variable has this id of its dataset.
pub fn is_attached(lock: &LibraryLock, dataset: Dataset) -> bool {
    pipeline(lock).ids.contains_key(&id(dataset))
}

/// Call before libnetcdf does anything that may take space in the file.
pub fn let_queue_go_first(lock: &mut LibraryLock, disk: &Arc<DiskFile>) {
    busy_queue_of(lock, disk).inspect(|queue| queue.finish(lock));
}

/// Call in its place if libnetcdf only notes a change for now.
pub fn expect_freeing_after_queue(lock: &LibraryLock, disk: &Arc<DiskFile>) {
    busy_queue_of(lock, disk).map_or_else(|| disk.expect_freeing(), |it| it.expect_freeing(lock));
}

/// None only if the file has nothing queued.
fn busy_queue_of(lock: &LibraryLock, disk: &Arc<DiskFile>) -> Option<Arc<Queue>> {
    let queue = || pipeline(lock).of_file(disk).next().map(|it| it.variable.queue.clone());
    (!queue::are_all_empty(lock)).then(queue)?
}

/// [`let_queue_go_first`] for the file of a dataset, if what HDF5 is about to do `may_allocate`.
fn let_queue_go_before(lock: &LibraryLock, dataset: Dataset, may_allocate: impl FnOnce() -> bool) {
    if !queue::are_all_empty(lock)
        && let Some(disk) = registered(lock, dataset)
            .map_or_else(|| disk_of(dataset), |found| Some(found.variable.disk.clone()))
        && may_allocate()
    {
        let_queue_go_first(&mut lock.held_throughout(), &disk);
    }
}

/// Call before libnetcdf makes a dataset longer. Parallel HDF5 makes ones that take space for that.
pub fn before_extending(lock: &LibraryLock, dataset: Dataset) {
    let_queue_go_before(lock, dataset, || match registered(lock, dataset) {
        Some(found) => found.variable.plan.allocates_early,
        None => disk_of(dataset).is_some_and(|disk| !disk.is_new) && dataset.allocates_early(),
    });
}

/// Steps aside for a transfer that libnetcdf makes by itself. True if any variable had to.
pub fn yield_to(lock: &LibraryLock, dataset: Dataset, direction: Direction) -> bool {
    let lock = &mut lock.held_throughout();
    // Even a read can make HDF5 write a chunk that it has cached.
    let_queue_go_before(lock, dataset, || true);
    let overlapping: Vec<_> = {
        let Pipeline { variables, ids, others } = &mut *pipeline(lock);
        let overlap = match ids.get(&id(dataset)) {
            _ if variables.is_empty() => Overlap::None,
            Some(&identity) => Overlap::Same(identity),
            None => *others.entry(id(dataset)).or_insert_with(|| Overlap::of(dataset)),
        };
        match overlap {
            Overlap::None => return false,
            Overlap::Same(identity) => variables.get(&identity).cloned().into_iter().collect(),
            Overlap::Any => variables.values().cloned().collect(),
        }
    };
    drain(lock, &overlapping, Reason::Sync);
    for found in overlapping.iter().filter(|_| direction == Direction::Put) {
        forget_values(&found.variable);
        found.store.get(lock).forget_contents();
    }
    !overlapping.is_empty()
}

/// Hands everything that was put into a file to the driver. A failure fails the file.
///
/// Other threads can go on meanwhile, and what they put may be left. If the file is `closing`, its
/// chunks are not kept.
pub fn drain_file(lock: &mut LibraryLock, disk: &Arc<DiskFile>, closing: bool) {
    let variables = dirty_variables_of(lock, disk);
    drain(lock, &variables, reason_for_sync(closing));
    let_queue_go_first(lock, disk);
}

/// The first half of [`drain_file`], which leaves the caches just as the whole would.
pub fn queue_dirty_chunks(lock: &mut LibraryLock, disk: &Arc<DiskFile>, closing: bool) {
    let variables = dirty_variables_of(lock, disk);
    queue_all(lock, &variables, reason_for_sync(closing));
    if closing {
        variables_of(lock, disk).iter().for_each(|found| forget_values(&found.variable));
    }
    queue::end_frame(lock);
}

fn dirty_variables_of(lock: &LibraryLock, disk: &Arc<DiskFile>) -> Vec<Registered> {
    let may_be_dirty = |it: &&Registered| it.variable.may_be_dirty.load(Relaxed);
    pipeline(lock).of_file(disk).filter(may_be_dirty).cloned().collect()
}

fn reason_for_sync(closing: bool) -> Reason {
    if closing { Reason::InTheWay } else { Reason::Sync }
}

/// Leaves nothing of a file to a worker or on a GPU, since a forked child has neither. Chunks that
/// are still being filled stay in the cache, or every fork would compress them again.
pub fn prepare_fork(lock: &LibraryLock, disk: &Arc<DiskFile>) {
    let lock = &mut lock.held_throughout();
    let variables = variables_of(lock, disk);
    for Registered { variable, .. } in &variables {
        let must_go = |it: &CachedChunk| it.stay.is_over() || matches!(it.data, Data::Device(_));
        let state = variable.state();
        let mut keys = state.chunks.dirty_keys();
        keys.retain(|key| state.chunks.get(key).is_some_and(must_go));
        drop(state);
        write_back(lock, variable, &keys, Reason::Sync);
    }
    let_queue_go_first(lock, disk);
}

fn queue_all(lock: &mut LibraryLock, variables: &[Registered], reason: Reason) {
    for Registered { variable, .. } in variables {
        let dirty = variable.state_when(|state| state.borrowers == 0).chunks.dirty_keys();
        write_back(lock, variable, &dirty, reason);
    }
}

fn drain(lock: &mut LibraryLock, variables: &[Registered], reason: Reason) {
    queue_all(lock, variables, reason);
    for Registered { variable, .. } in variables {
        variable.queue.finish(lock);
        let state = variable.state();
        variable.may_be_dirty.store(state.borrowers > 0 || state.chunks.has_dirty(), Relaxed);
    }
    queue::poll(lock);
    queue::note_drained(lock);
}
