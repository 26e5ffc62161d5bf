//! Calls that move no values, but must find libnetcdf up to date.

use super::background::{self, Kind};
use super::exclusion::{self, exclusively};
use super::interception::{self, Interception, file_key};
use super::routes::gds;
use super::session::{self, Route};
use super::{compress, deferral, lifecycle};
use crate::error::{Error, Result, code};
use crate::native::{Stack, mpi};
use crate::pipeline;
use crate::sys::library_lock::LibraryLock;
use crate::sys::signals::outside_section;
use std::ffi::c_int;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Barrier {
    /// It can see the length of an unlimited dimension.
    Observe,
    /// It sets a variable's chunk cache, which changes nothing in the file.
    SetCache,
    /// It can enter or leave define mode, or write to the file.
    Change,
    /// A change that has libnetcdf make the datasets of new variables.
    EndDefinitions,
    /// A change that libnetcdf only notes, and writes at its next flush.
    ChangeInMemory,
    /// A change that writes all that has been put.
    Sync,
    /// A change for which libnetcdf reads another file.
    Copy,
}

impl Barrier {
    fn can_change_file(self) -> bool {
        !matches!(self, Self::Observe | Self::SetCache)
    }
}

/// Whether such a call can go straight to libnetcdf.
#[inline]
pub fn needs_no_barrier() -> bool {
    exclusion::is_in_classic()
        || (exclusion::is_unneeded() && !session::has_pipeline() && !mpi::has_files())
}

/// Runs `real`, which is `nc_inq_dimlen`, unless a get has already had to learn the length. That then
/// goes to `store`.
pub fn inquire_length(
    stack: &'static Stack,
    (ncid, dimid): (c_int, c_int),
    store: impl FnOnce(usize),
    real: impl FnOnce() -> c_int,
) -> Result<c_int> {
    let lock = (interception::of(stack, ncid) == Interception::Pipeline).then(LibraryLock::take);
    let known = lock.and_then(|mut lock| {
        background::finish_file(&mut lock, file_key(stack, ncid));
        known_length(&lock, stack, ncid, dimid)
    });
    match known.map(store) {
        Some(()) => Ok(code::NOERR),
        None => barrier(stack, ncid, Barrier::Observe, real),
    }
}

fn known_length(lock: &LibraryLock, stack: &Stack, ncid: c_int, dimid: c_int) -> Option<usize> {
    let session = session::get(lock);
    let mut files = session.files.try_borrow_mut().ok()?;
    let file = files.get(file_key(stack, ncid)).filter(|file| file.open_disk().is_some())?;
    file.lengths.get(session.lengths_version.get(), ncid, dimid)
}

/// Runs `real`, a call on the file of `ncid`. Its result is passed on, unless the file has failed.
pub fn barrier(
    stack: &'static Stack,
    ncid: c_int,
    kind: Barrier,
    real: impl FnOnce() -> c_int,
) -> Result<c_int> {
    match interception::of(stack, ncid) {
        Interception::Counted if kind == Barrier::Sync => return sync_counted(stack, ncid, real),
        Interception::Pipeline => {}
        _ if kind == Barrier::Copy => {}
        _ => return Ok(exclusively(stack, Some(ncid), real)),
    }
    let (mut lock, key) = (exclusion::lock_for(stack), file_key(stack, ncid));
    if kind == Barrier::Sync {
        background::take_error_of(&lock, key)?;
        let later = move |lock: &mut _| {
            let real = || stack.netcdf.sync(ncid);
            run(lock, stack, ncid, Barrier::Sync, real).and_then(Error::check)
        };
        if deferral::try_to_defer(&mut lock, (stack, ncid), Kind::Sync, later) {
            return Ok(code::NOERR);
        }
    }
    background::finish_file(&mut lock, key);
    if kind.can_change_file() {
        background::take_error_of(&lock, key)?;
    }
    run(&mut lock, stack, ncid, kind, real)
}

fn run(
    lock: &mut LibraryLock,
    stack: &'static Stack,
    ncid: c_int,
    kind: Barrier,
    real: impl FnOnce() -> c_int,
) -> Result<c_int> {
    // Either file may be a classic one, and the inquiries within the call take no lock.
    let _classic = (kind == Barrier::Copy).then(|| exclusion::exclude_classic(lock));
    let Ok(mut files) = session::get(lock).files.try_borrow_mut() else { return Ok(real()) };
    let file = files.get(file_key(stack, ncid));
    let changes = kind.can_change_file() && file.as_ref().is_some_and(|file| file.writable);
    let disk = file.and_then(|file| {
        file.may_be_in_define_mode |= changes && kind != Barrier::Sync;
        // Even a call that is refused can leave its traces in libnetcdf.
        if !matches!(kind, Barrier::Observe | Barrier::Sync) {
            file.reusable_for = None;
        }
        file.disk().cloned()
    });
    drop(files);
    if let Some(disk) = disk.as_ref().filter(|_| changes) {
        lifecycle::watch_exit_again();
        if kind != Barrier::Sync {
            disk.adopt();
        } else if !disk.is_closed() {
            // libnetcdf's flush would drain the file too, but with no other thread let in.
            pipeline::drain_file(lock, disk, false);
        }
        if kind != Barrier::ChangeInMemory {
            pipeline::let_queue_go_first(lock, disk);
        }
        disk.check()?;
    }
    let session = session::get(lock);
    gds::sync_extents(lock, &mut session.files.borrow_mut());
    let Some(disk) = disk else { return Ok(outside_section(real)) };
    if !changes {
        return Ok(real());
    }
    if matches!(kind, Barrier::EndDefinitions | Barrier::Sync) {
        compress::decide_storage(lock, stack, ncid);
    }
    pipeline::expect_freeing_after_queue(lock, &disk);
    let (epoch, flushes) = (session.epoch.get(), session.flushes.get());
    let result = real();
    // Leaving define mode flushes once more, and replacing a dataset ends an epoch of its own.
    let has_only_flushed = (session.epoch.get(), session.flushes.get()) == (epoch + 1, flushes + 1);
    if kind == Barrier::Sync && result == code::NOERR && has_only_flushed {
        session.epoch.set(epoch);
    } else {
        session.next_epoch();
    }
    if kind == Barrier::Sync && result == code::NOERR {
        disk.commit_if_first(false);
    }
    disk.check().map(|()| result)
}

/// On a parallel file, every rank learns at a sync whether a write has failed on any.
fn sync_counted(stack: &'static Stack, ncid: c_int, real: impl FnOnce() -> c_int) -> Result<c_int> {
    let lock = exclusion::lock_for(stack);
    let Some(Route::Parallel(parallel)) = session::get(&lock).route_of(stack, ncid) else {
        return Ok(exclusively(stack, Some(ncid), real));
    };
    let mpi = &parallel.file.mpi;
    outside_section(|| {
        let result = real();
        if mpi.is_closed() {
            return Ok(result);
        }
        if result == code::EHDFERR && mpi.writable {
            mpi.fail("HDF5 could not flush it");
        }
        mpi.share_failures();
        mpi.check().map(|()| result)
    })
}
