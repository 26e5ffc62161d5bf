//! Read-only netCDF-4 files that the program has closed, and that libnetcdf still has, for the next open.
//!
//! A kept file has no ncid, no descriptor, no lock and no cached value. What is left is the metadata,
//! which is most of the cost of an open. `docs/dev/architecture.md` says what may be kept, and why.

mod pool;

use super::interception::FileKey;
use super::session::reuse::Request;
use super::session::{self, File};
use crate::disk::DiskFile;
use crate::error::code;
use crate::gpu::CufilePolicy;
use crate::native::netcdf::Unlisted;
use crate::native::{Hdf5File, Stack};
use crate::pipeline;
use crate::report::{Meter, meters};
use crate::store::hdf5::driver::{self, Sleeper};
use crate::sys::library_lock::{Guarded, LibraryLock};
use crate::sys::scoped::Meanwhile;
use crate::sys::{memory, signals};
use pool::{Candidate, Pool};
use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// What libnetcdf and HDF5 hold for any file. Most of it is the table of HDF5's metadata cache.
const BYTES_FOR_FILE: usize = 576 << 10;
/// The same for a variable, dimension, group or type, apart from its chunk cache's table.
const BYTES_FOR_OBJECT: usize = 18 << 10;
/// The work of an open, in the unit of [`Candidate::worth`]: for any file, and for each object.
const WORTH_OF_FILE: usize = 128 << 10;
const WORTH_OF_OBJECT: usize = 24 << 10;

static POOL: Guarded<RefCell<Pool<KeptFile>>> = Guarded::new();
/// The pool's bytes, for those who have no lock.
static BYTES: AtomicUsize = AtomicUsize::new(0);

struct KeptFile {
    stack: &'static Stack,
    request: Request,
    record: Unlisted,
    in_hdf5: Hdf5File,
    sleeper: Sleeper,
}

fn with_pool<R>(lock: &LibraryLock, work: impl FnOnce(&mut Pool<KeptFile>) -> R) -> R {
    let mut pool = POOL.get(lock).borrow_mut();
    let result = work(&mut pool);
    BYTES.store(pool.bytes(), Relaxed);
    result
}

/// Call once a file is open that may later be kept.
pub fn prepare(in_hdf5: Hdf5File) {
    pipeline::ask_for_memory_from(give_way);
    driver::watch_listed_ids(in_hdf5.hdf5);
    driver::before_any_census(close_all_for_guest);
}

/// Does the work of an open with a kept file, if there is one that is as the open would make it.
pub fn reopen(
    lock: &LibraryLock,
    request: &Request,
    policy: CufilePolicy,
) -> Option<(c_int, Arc<DiskFile>, Hdf5File)> {
    let kept = with_pool(lock, |pool| pool.take(request.name()))?;
    let is_same = kept.request == *request;
    let Some(disk) = is_same.then(|| kept.sleeper.wake(&request.path, policy)).flatten() else {
        close(lock, [kept]);
        return None;
    };
    // Without a free ncid, the real open fails too.
    let relisted = kept.stack.netcdf.relist(kept.record);
    let ncid = relisted.inspect_err(|_| kept.sleeper.fall_asleep()).ok()?;
    meters::add(Meter::ReusedOpens, 1);
    Some((ncid, disk, kept.in_hdf5))
}

/// Does libnetcdf's part of a close by keeping the file. False if it must really be closed.
pub fn keep(lock: &LibraryLock, key: FileKey) -> bool {
    try_to_keep(lock, key).is_some()
}

fn try_to_keep(lock: &LibraryLock, key: FileKey) -> Option<()> {
    let session = session::get(lock);
    let mut files = session.files.borrow_mut();
    let file = files.get(key)?;
    let (stack, ncid) = (file.stack, file.ncid);
    let (disk, in_hdf5) = file.open_disk().cloned().zip(file.in_hdf5)?;
    let request = file.reusable_for.take().filter(|_| !has_chunks_in_hdf5(file));
    // Two opens at once have the same datasets. Only the last to be closed can be kept.
    let mut is_last = true;
    for other in files.all().filter(|it| it.in_hdf5 == Some(in_hdf5) && it.ncid != ncid) {
        other.reusable_for.take_if(|_| request.is_none());
        is_last = false;
    }
    let request = request.filter(|_| is_last)?;
    let other_open_files = files.all().filter(|it| it.disk().is_some()).count() - 1;
    drop(files);
    let sleeper = Sleeper::of(in_hdf5.hdf5, &disk)?;
    let objects = stack.netcdf.count_objects(ncid).ok()?;
    let candidate = appraise(&request, objects, sleeper.bytes_for_contents(), other_open_files);

    // Its chunks go first, as in any close, and so leave their room.
    if pipeline::forget_file(lock, &disk) {
        session.next_epoch();
    }
    let limit = limit();
    let is_useless = |kept: &KeptFile| !kept.sleeper.is_trusted() || kept.request == request;
    close(lock, with_pool(lock, |pool| pool.take_all(is_useless)));
    close(lock, with_pool(lock, |pool| pool.shrink_to(limit)));
    close(lock, with_pool(lock, |pool| pool.make_room(candidate, limit))?);
    let record = sleeper.has_true_times().then(|| stack.netcdf.unlist(ncid))??;
    sleeper.fall_asleep();
    let kept = KeptFile { stack, request, record, in_hdf5, sleeper };
    with_pool(lock, |pool| pool.insert(candidate, kept));
    Some(())
}

/// Whether HDF5's own chunk cache may have values of the file. We can neither drop nor count those.
fn has_chunks_in_hdf5(file: &File) -> bool {
    let mut left_to_libnetcdf =
        file.vars.values().filter(|var| matches!(var.admission.storage, Some(Err(_))));
    left_to_libnetcdf.any(|var| file.stack.netcdf.is_chunked(var.info.ncid, var.info.varid))
}

fn appraise(
    request: &Request,
    objects: usize,
    contents: usize,
    other_open_files: usize,
) -> Candidate {
    let cache_tables = request.cache.slots.saturating_mul(objects * size_of::<usize>());
    let bytes = BYTES_FOR_FILE + objects * BYTES_FOR_OBJECT + contents;
    let worth = WORTH_OF_FILE + objects * WORTH_OF_OBJECT + contents;
    Candidate {
        name: request.name(),
        bytes: bytes.saturating_add(cache_tables),
        worth,
        other_open_files,
    }
}

/// Kept files have what the chunks leave of the budget, but never the last quarter.
fn limit() -> usize {
    memory::available().min(memory::budget() / 4 * 3)
}

/// Closes kept files, if the pipeline needs their part of the budget for `bytes` more.
fn give_way(lock: &LibraryLock, bytes: usize) {
    let left = memory::available().saturating_sub(bytes);
    if BYTES.load(Relaxed) > left {
        // A trim looks at the whole heap, so it must not be needed for each chunk.
        let target = left.saturating_sub(memory::budget() / 8);
        close(lock, with_pool(lock, |pool| pool.shrink_to(target)));
        memory::return_free_heap();
    }
}

/// Call before libnetcdf or HDF5 shuts down or is unloaded.
pub fn close_all(lock: &LibraryLock) {
    if BYTES.load(Relaxed) > 0 {
        close(lock, with_pool(lock, |pool| pool.take_all(|_| true)));
    }
}

/// [`close_all`] for a caller from outside. It may be in a callback of a thread-safe HDF5, for whose end
/// the holder of our lock is waiting. So the wait has a limit.
pub fn close_all_for_guest() {
    const PATIENCE: Duration = Duration::from_secs(5);
    if BYTES.load(Relaxed) > 0 && !signals::in_section() {
        LibraryLock::take_within(PATIENCE).inspect(close_all);
    }
}

/// The real close, at last. It has nothing to write, and nobody to tell of an error.
fn close(lock: &LibraryLock, files: impl IntoIterator<Item = KeptFile>) {
    let _unheard = Meanwhile::set(&session::get(lock).is_closing_kept_file, true);
    // Once HDF5 has shut down, libnetcdf's ids for such a file may be those of other objects.
    for KeptFile { stack, record, .. } in files.into_iter().filter(|it| !it.sleeper.is_gone()) {
        if let Ok(ncid) = stack.netcdf.relist(record)
            && stack.netcdf.close(ncid) != code::NOERR
        {
            stack.netcdf.unlist(ncid);
        }
    }
}
