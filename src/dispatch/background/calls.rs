//! The list of deferred calls, and the thread that works it off.

use super::late_errors;
use crate::disk::{DiskFile, FileId, plain};
use crate::dispatch::interception::FileKey;
use crate::error::{Error, ErrorKind, Result, warn};
use crate::native::Stack;
use crate::pipeline;
use crate::sys::float_env::FloatEnv;
use crate::sys::library_lock::{Guarded, LibraryLock};
use crate::sys::{guard, workers};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// Each keeps a file open, with a descriptor and a megabyte or more of HDF5's.
const MOST_DEFERRED: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Sync,
    Close,
}

/// What is left of a call.
pub type Work = Box<dyn FnOnce(&mut LibraryLock) -> Result<()> + Send>;

pub struct Deferred {
    pub kind: Kind,
    pub stack: &'static Stack,
    pub key: FileKey,
    pub disk: Arc<DiskFile>,
    pub work: Work,
}

#[derive(Default)]
struct Calls {
    /// Oldest first. Nothing is put to a file while it has one.
    waiting: RefCell<VecDeque<Deferred>>,
    has_thread: Cell<bool>,
}

static CALLS: Guarded<Calls> = Guarded::new();
/// The process that has any, or 0. The child of a `vfork` sees its parent's memory.
static BUSY_PROCESS: AtomicU32 = AtomicU32::new(0);

/// It takes no lock.
pub fn are_there_any() -> bool {
    let busy = BUSY_PROCESS.load(SeqCst);
    (busy != 0 && busy == std::process::id()) || plain::queue::are_there_any()
}

pub fn defer(lock: &mut LibraryLock, call: Deferred) {
    let calls = CALLS.get(lock);
    calls.waiting.borrow_mut().push_back(call);
    BUSY_PROCESS.store(std::process::id(), SeqCst);
    let has_thread = calls.has_thread.get() || workers::start_beside_program(work_off);
    calls.has_thread.set(has_thread);
    let most = if has_thread { MOST_DEFERRED } else { 0 };
    while CALLS.get(lock).waiting.borrow().len() > most && finish_first(lock, |_| true) {}
}

fn work_off() {
    let _traps = FloatEnv::mask_traps();
    loop {
        let mut lock = LibraryLock::take();
        if !finish_first(&mut lock, |_| true) {
            return CALLS.get(&lock).has_thread.set(false);
        }
    }
}

pub(super) fn forget_thread(lock: &LibraryLock) {
    CALLS.get(lock).has_thread.set(false);
    // To drop a close would take the mark off the parent's file.
    std::mem::forget(CALLS.get(lock).waiting.take());
    BUSY_PROCESS.store(0, SeqCst);
}

/// Whether the program has closed the file.
pub fn is_closing(lock: &LibraryLock, key: FileKey) -> bool {
    CALLS.get(lock).waiting.borrow().iter().any(|it| it.key == key && it.kind == Kind::Close)
}

/// Call before anything else is done with a file.
#[inline]
pub fn finish_file(lock: &mut LibraryLock, key: FileKey) {
    finish(lock, |call| call.key == key);
}

/// Call before a create or open.
pub fn finish_path(lock: &mut LibraryLock, path: &Path) {
    if are_there_any()
        && let Ok(id) = path.metadata().as_ref().map(FileId::from)
    {
        finish(lock, |call| call.disk.id == id);
        plain::queue::finish(|other| other == id);
    }
}

pub fn finish_all(lock: &mut LibraryLock) {
    finish(lock, |_| true);
    plain::queue::finish(|_| true);
}

/// From inside another netCDF call it does nothing, since libnetcdf cannot be entered again.
#[inline]
fn finish(lock: &mut LibraryLock, is_wanted: impl Fn(&Deferred) -> bool) {
    while BUSY_PROCESS.load(SeqCst) != 0 && !lock.is_nested() && finish_first(lock, &is_wanted) {}
}

/// Returns once the oldest call that `is_wanted` has been made, here or on another thread. False if
/// there is none.
#[cold]
fn finish_first(lock: &mut LibraryLock, is_wanted: impl Fn(&Deferred) -> bool) -> bool {
    let waiting = CALLS.get(lock).waiting.borrow();
    let Some(disk) = waiting.iter().find(|call| is_wanted(call)).map(|it| it.disk.clone()) else {
        return false;
    };
    drop(waiting);
    // Calls on other files can go on during the long part.
    pipeline::let_queue_go_first(lock, &disk);
    lock.released(|| disk.wait_for_writes());

    let mut waiting = CALLS.get(lock).waiting.borrow_mut();
    let oldest = waiting.iter().position(|call| Arc::ptr_eq(&call.disk, &disk));
    let call = oldest.and_then(|index| waiting.remove(index));
    drop((waiting, disk));
    if let Some(call) = call {
        make(&mut lock.held_throughout(), call);
    }
    if CALLS.get(lock).waiting.borrow().is_empty() {
        BUSY_PROCESS.store(0, SeqCst);
    }
    true
}

fn make(lock: &mut LibraryLock, Deferred { kind, stack, key, disk, work }: Deferred) {
    let name = disk.name().to_owned();
    drop(disk);
    let outcome = guard::contain(|| work(lock)).unwrap_or(Err(Error::new(ErrorKind::Internal)));
    if let Err(error) = outcome {
        let call = if kind == Kind::Sync { "nc_sync" } else { "nc_close" };
        let describe = || stack.netcdf.describe(error.status());
        let cause = error.cause.as_deref().map_or_else(describe, String::from);
        warn(format!("{call} of {name} has failed in the background: {cause}"));
        late_errors::keep(lock, key, Error::new(error.kind));
    }
    if kind == Kind::Close {
        late_errors::note_close(lock, key);
    }
}
