//! The variables of the process, by the ids that libnetcdf has for their datasets.

use super::behind::{self, Reason};
use super::shared::shared;
use super::variable::Variable;
use crate::driver::DiskFile;
use crate::error::Result;
use crate::model::{Direction, Plan};
use crate::native::hdf5::Hid;
use crate::native::{Dataset, StockCache, Unsupported};
use crate::sys::library_lock::{Guarded, LibraryLock};
use rustc_hash::FxHashMap;
use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::sync::Arc;

static PIPELINE: Guarded<RefCell<Pipeline>> = Guarded::new();

/// A dataset by its stack and its id there.
type DatasetId = (usize, Hid);
/// A dataset by the address of its [`DiskFile`], and that of its header in the file.
type Identity = (usize, u64);

#[derive(Default)]
struct Pipeline {
    variables: BTreeMap<Identity, Arc<Variable>>,
    ids: FxHashMap<DatasetId, Identity>,
    /// The datasets that libnetcdf reads and writes by itself.
    others: FxHashMap<DatasetId, Overlap>,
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
        let Some(file) = dataset.driver_handle().and_then(DiskFile::with_handle) else {
            return Self::None;
        };
        match (dataset.is_virtual(), identity(&file, dataset)) {
            (Ok(false), Ok(identity)) => Self::Same(identity),
            _ => Self::Any,
        }
    }
}

fn pipeline(lock: &LibraryLock) -> RefMut<'_, Pipeline> {
    PIPELINE.get(lock).borrow_mut()
}

fn id(dataset: Dataset) -> DatasetId {
    (dataset.hdf5.stack, dataset.id)
}

fn identity(file: &Arc<DiskFile>, dataset: Dataset) -> Result<Identity> {
    Ok((Arc::as_ptr(file) as usize, dataset.address()?))
}

/// The variable of a dataset for which libnetcdf has just admitted a call.
pub fn attach(
    lock: &LibraryLock,
    (dataset, extent): (Dataset, &[usize]),
    direction: Direction,
    file: &Arc<DiskFile>,
    plan: impl FnOnce() -> Result<std::result::Result<Plan, Unsupported>>,
    stock_cache: impl FnOnce() -> Result<StockCache>,
) -> Result<std::result::Result<Arc<Variable>, Unsupported>> {
    let Pipeline { variables, ids, .. } = &mut *pipeline(lock);
    let variable = match ids.get(&id(dataset)) {
        Some(identity) => variables[identity].clone(),
        None => {
            let (identity, plan) = match plan()? {
                Ok(plan) => (identity(file, dataset)?, plan),
                Err(unsupported) => return Ok(Err(unsupported)),
            };
            let variable = match variables.get(&identity) {
                Some(known) if *known.plan == plan => known.clone(),
                // Under another name, libnetcdf has given it other dimensions.
                Some(_) => return Ok(Err(Unsupported::SHAPE)),
                None => Arc::new(Variable::new(plan, file.clone(), stock_cache()?)),
            };
            variables.insert(identity, variable.clone());
            ids.insert(id(dataset), identity);
            variable.state().layout.datasets.push(dataset);
            variable
        }
    };
    let layout = &mut variable.state().layout;
    layout.extent = extent.into();
    if direction == Direction::Put {
        layout.datasets.sort_by_key(|other| other.id != dataset.id);
    }
    Ok(Ok(variable.clone()))
}

/// Writes a dataset's chunks before libnetcdf closes this id of it. True if we knew the id.
pub fn detach(_: &LibraryLock, dataset: Dataset) -> bool {
    let lock = &mut LibraryLock::take();
    pipeline(lock).others.remove(&id(dataset));
    let Some(identity) = pipeline(lock).ids.remove(&id(dataset)) else { return false };
    let variable = pipeline(lock).variables[&identity].clone();
    // libnetcdf may be half way through writing definitions, which no flush must publish.
    let _unwritten = variable.file.unwritten();
    drain(lock, std::slice::from_ref(&variable), Reason::InTheWay);
    let mut state = variable.state();
    state.layout.datasets.retain(|other| other.id != dataset.id);
    if state.is_detached() {
        state.chunks.clear();
        shared(lock).forget(&variable, state.thrashing);
        let mut pipeline = pipeline(lock);
        pipeline.variables.remove(&identity);
        if pipeline.variables.is_empty() {
            *pipeline = Pipeline::default();
        }
    }
    true
}

/// Drops the variables of files that HDF5 closed behind our back.
pub fn forget_closed(lock: &LibraryLock) {
    let closed: Vec<_> =
        pipeline(lock).variables.values().filter(|it| it.file.is_closed()).cloned().collect();
    for variable in closed {
        let state = variable.state();
        if !state.queue.is_empty() || !state.chunks.dirty_keys().is_empty() {
            variable.file.fail("H5close came before nc_close");
        }
        drop(state);
        forget(lock, &variable);
    }
}

/// Hands all that was put into `file` to the driver, and drops its variables.
pub fn forget_file(lock: &LibraryLock, file: &Arc<DiskFile>) {
    variables_of(lock, file).iter().for_each(|variable| forget(lock, variable));
}

fn forget(lock: &LibraryLock, variable: &Variable) {
    let datasets = variable.state().layout.datasets.clone();
    for dataset in datasets {
        detach(lock, dataset);
    }
}

/// Whether a variable has this id of its dataset.
pub fn is_attached(lock: &LibraryLock, dataset: Dataset) -> bool {
    pipeline(lock).ids.contains_key(&id(dataset))
}

/// Makes a variable's dataset long enough to have `index`. A failure fails the file.
pub fn extend(_: &LibraryLock, variable: &Variable, index: &[usize]) {
    let dataset = variable.state().layout.datasets.first().copied();
    if let Some(Err(error)) =
        dataset.filter(|_| !variable.file.is_closed()).map(|it| it.extend_to(index))
    {
        variable.file.fail(format!("cannot extend a variable ({error})"));
    }
}

fn variables_of(lock: &LibraryLock, file: &Arc<DiskFile>) -> Vec<Arc<Variable>> {
    let address = Arc::as_ptr(file) as usize;
    let all = (address, 0)..=(address, u64::MAX);
    pipeline(lock).variables.range(all).map(|(_, it)| it.clone()).collect()
}

/// Steps aside for a transfer that libnetcdf makes by itself. True if any variable had to.
pub fn yield_to(_: &LibraryLock, dataset: Dataset, direction: Direction) -> bool {
    let lock = &mut LibraryLock::take();
    let variables: Vec<_> = {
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
    drain(lock, &variables, Reason::Sync);
    for variable in variables.iter().filter(|_| direction == Direction::Put) {
        let mut state = variable.state();
        state.chunks.clear();
        state.layout.forget_contents();
    }
    !variables.is_empty()
}

/// Hands everything that was put into `file` to the driver. A failure fails the file.
///
/// Unless `lock` is nested, other threads can go on meanwhile, and what they put may be left. If the
/// file is `closing`, its chunks are not kept.
pub fn drain_file(lock: &mut LibraryLock, file: &Arc<DiskFile>, closing: bool) {
    let variables = variables_of(lock, file);
    drain(lock, &variables, if closing { Reason::InTheWay } else { Reason::Sync });
}

fn drain(lock: &mut LibraryLock, variables: &[Arc<Variable>], reason: Reason) {
    for variable in variables {
        let dirty = variable.state_when(|state| state.borrowers == 0).chunks.dirty_keys();
        behind::write_back(lock, variable, &dirty, reason);
    }
    for variable in variables {
        behind::finish(lock, variable);
    }
    behind::poll(lock);
    shared(lock).stalled = None;
}
