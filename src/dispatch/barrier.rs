//! Calls that move no values, but must find libnetcdf up to date, and the end of a file.

use super::exclusion::{self, exclusively};
use super::interception::{self, Interception};
use super::lifecycle;
use super::routes::gds;
use super::session::{self, File, Route, file_key};
use crate::error::{Error, ErrorKind, Result, code};
use crate::native::{Stack, mpi};
use crate::pipeline;
use crate::sys::library_lock::LibraryLock;
use crate::sys::scoped::Meanwhile;
use crate::sys::signals::{self, outside_section};
use std::ffi::c_int;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Barrier {
    /// It can see the length of an unlimited dimension.
    Observe,
    /// It can enter or leave define mode, or write to the file.
    Change,
    /// A change that writes all that has been put.
    Sync,
    /// A change for which libnetcdf reads another file.
    Copy,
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
    match lock.as_ref().and_then(|lock| known_length(lock, stack, ncid, dimid)).map(store) {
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
    let mut lock = exclusion::lock_for(stack);
    // Either file may be a classic one, and the inquiries within the call take no lock.
    let _classic = (kind == Barrier::Copy).then(|| exclusion::exclude_classic(&lock));
    let Ok(mut files) = session::get(&lock).files.try_borrow_mut() else { return Ok(real()) };
    let file = files.get(file_key(stack, ncid));
    let changes = kind != Barrier::Observe && file.as_ref().is_some_and(|file| file.writable);
    let disk = file.and_then(|file| {
        file.may_be_in_define_mode |= changes;
        file.disk().cloned()
    });
    drop(files);
    if let Some(disk) = disk.as_ref().filter(|_| changes) {
        lifecycle::watch_exit_again();
        if kind != Barrier::Sync {
            disk.adopt();
        } else if !disk.is_closed() {
            // libnetcdf's flush would drain the file too, but with no other thread let in.
            pipeline::drain_file(&mut lock, disk, false);
        }
        pipeline::let_queue_go_first(&mut lock, disk);
        disk.check()?;
    }
    let session = session::get(&lock);
    gds::sync_extents(&lock, &mut session.files.borrow_mut());
    let Some(disk) = disk else { return Ok(outside_section(real)) };
    if !changes {
        return Ok(real());
    }
    disk.expect_freeing();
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

/// Runs `real`, which is `nc_close` or `nc_abort`.
pub fn close(stack: &'static Stack, ncid: c_int, real: impl FnOnce() -> c_int) -> Result<()> {
    if signals::in_section() {
        if interception::of(stack, ncid) != Interception::Pipeline {
            return Error::check(real());
        }
        session::warn_of_interruption();
        return Err(Error::new(ErrorKind::File));
    }
    let (mut lock, key) = (LibraryLock::take_urgently(), file_key(stack, ncid));
    exclusion::prepare_thread(&lock, stack);
    let Ok(mut files) = session::get(&lock).files.try_borrow_mut() else {
        return Error::check(real());
    };
    let disk = files.get(key).and_then(|file| file.disk().cloned());
    drop(files);
    match &disk {
        Some(disk) if disk.is_closed() => pipeline::forget_closed(&lock),
        Some(disk) => pipeline::drain_file(&mut lock, disk, true),
        None => {}
    }
    let session = session::get(&lock);
    let mut files = session.files.borrow_mut();
    gds::sync_extents(&lock, &mut files);
    let file = files.get(key);
    let ours = file.as_ref().is_some_and(|file| !matches!(file.route, Route::Forward { .. }));
    let report = file.and_then(|file| file.report());
    drop(files);
    let flushes = session.flushes.get();
    let status = match &disk {
        Some(disk) => {
            disk.expect_freeing();
            disk.expect_close();
            let _closing = Meanwhile::set(&session.is_closing, true);
            real()
        }
        None => outside_section(|| exclusively(stack, Some(ncid), real)),
    };
    // libnetcdf keeps a file that it has refused to close. Only a netCDF-4 file can be asked: a
    // classic one that fails to close keeps its id and loses its state.
    let is_group = ncid & 0xffff != 0;
    if status != code::NOERR && (is_group || (ours && stack.netcdf.overview(ncid).is_ok())) {
        return disk.map_or(Ok(()), |disk| disk.check()).and(Error::check(status));
    }
    let Some(file) = session.files.borrow_mut().remove(stack, ncid) else {
        return Error::check(status);
    };
    if let Some((report, to)) = report {
        crate::report::publish(&report, &to);
    }
    // libnetcdf writes its definitions and flushes at a close, but not at an abort.
    let written = release(file, session.flushes.get() != flushes);
    if disk.is_some() || !session::has_pipeline() {
        drop(disk);
        pipeline::release_memory(&mut lock, !session::has_pipeline());
    }
    written.and(Error::check(status))
}

/// Lets go of a closed file. Gives the error that kept data from it, if there was one.
fn release(file: File, is_complete: bool) -> Result<()> {
    match file.route {
        Route::Gds(disk) => {
            if file.purge_types {
                file.stack.hdf5()?.purge_conversion_paths();
            }
            if disk.is_closed() {
                disk.commit_if_first(is_complete);
            }
            disk.check()
        }
        Route::Parallel(parallel) => parallel.file.mpi.check(),
        Route::Forward { .. } => Ok(()),
    }
}
