//! Closing a file: the last chance to write it, to report on it, and to say what went wrong.

use super::background::{self, Kind};
use super::exclusion::{self, exclusively};
use super::interception::{self, Interception, file_key};
use super::routes::gds;
use super::session::{self, File, Route};
use super::{compress, deferral, kept, lifecycle};
use crate::error::{Error, ErrorKind, Result, code};
use crate::native::Stack;
use crate::pipeline;
use crate::report::{Meter, clock};
use crate::sys::library_lock::LibraryLock;
use crate::sys::scoped::Meanwhile;
use crate::sys::signals::{self, outside_section};
use std::ffi::c_int;

/// Runs `real`, which closes or aborts a file. If it `is_nc_close`, that may be left for later.
pub fn close(
    stack: &'static Stack,
    ncid: c_int,
    is_nc_close: bool,
    real: impl FnOnce() -> c_int,
) -> Result<()> {
    clock::timed(Meter::Closing, || close_or_defer(stack, ncid, is_nc_close, real))
}

fn close_or_defer(
    stack: &'static Stack,
    ncid: c_int,
    is_nc_close: bool,
    real: impl FnOnce() -> c_int,
) -> Result<()> {
    if signals::in_section() {
        if interception::of(stack, ncid) != Interception::Pipeline {
            return Error::check(real());
        }
        session::warn_of_interruption();
        return Err(Error::new(ErrorKind::File));
    }
    let (mut lock, key) = (LibraryLock::take_urgently(), file_key(stack, ncid));
    exclusion::prepare_thread(&lock, stack);
    let later = move |lock: &mut _| close_now(lock, stack, ncid, true, || stack.netcdf.close(ncid));
    // Nobody looks at the status of the others: Python drops its inputs unseen, as libnetcdf does its own.
    let is_heeded = is_nc_close && !lock.is_nested() && session::get(&lock).is_writable(key);
    let mut earlier = background::take_error_of(&lock, key);
    let may_wait = is_nc_close && earlier.is_ok();
    if !(may_wait && deferral::try_to_defer(&mut lock, (stack, ncid), Kind::Close, later)) {
        background::finish_file(&mut lock, key);
        earlier = earlier.and(background::take_error_of(&lock, key));
        close_now(&mut lock, stack, ncid, is_nc_close, real)?;
    }
    earlier?;
    if is_heeded { background::take_error_of_closed_file(&lock) } else { Ok(()) }
}

fn close_now(
    lock: &mut LibraryLock,
    stack: &'static Stack,
    ncid: c_int,
    is_nc_close: bool,
    real: impl FnOnce() -> c_int,
) -> Result<()> {
    let key = file_key(stack, ncid);
    let Ok(mut files) = session::get(lock).files.try_borrow_mut() else {
        return Error::check(real());
    };
    let disk = files.get(key).and_then(|file| file.disk().cloned());
    drop(files);
    let defined = if is_nc_close { compress::before_close(lock, stack, ncid) } else { Ok(()) };
    match &disk {
        Some(disk) if disk.is_closed() => pipeline::forget_closed(lock),
        Some(disk) => pipeline::drain_file(lock, disk, true),
        None => {}
    }
    let session = session::get(lock);
    let mut files = session.files.borrow_mut();
    gds::sync_extents(lock, &mut files);
    let file = files.get(key);
    let ours = file
        .as_ref()
        .is_some_and(|file| file.in_hdf5.is_some() && !matches!(file.route, Route::Forward { .. }));
    let classic = file.as_ref().and_then(|file| file.classic());
    let counted = file.map(|file| file.variables_for_report()).unwrap_or_default();
    drop(files);
    let flushes = session.flushes.get();
    let is_group = ncid & 0xffff != 0;
    let may_keep = is_nc_close && !is_group && !lock.is_nested() && !lifecycle::is_exiting();
    let status = match &disk {
        Some(_) if may_keep && kept::keep(lock, key) => code::NOERR,
        Some(disk) => {
            disk.expect_freeing();
            compress::decide_storage(lock, stack, ncid);
            if !is_nc_close {
                compress::before_abort(lock, stack, ncid);
            }
            disk.expect_close();
            let _closing = Meanwhile::set(&session.is_closing, true);
            real()
        }
        None => outside_section(|| exclusively(stack, Some(ncid), real)),
    };
    // libnetcdf keeps a file that it has refused to close. Only a netCDF-4 file can be asked: a
    // classic one that fails to close keeps its id and loses its state.
    if status != code::NOERR && (is_group || (ours && stack.netcdf.overview(ncid).is_ok())) {
        return disk.map_or(Ok(()), |disk| disk.check()).and(Error::check(status));
    }
    let Some(file) = session.files.borrow_mut().remove(stack, ncid) else {
        return Error::check(status);
    };
    if let Some(reporting) = &file.reporting {
        reporting.publish(counted);
    }
    // libnetcdf writes its definitions and flushes at a close, but not at an abort.
    let written = release(file, session.flushes.get() != flushes);
    if disk.is_some() || !session::has_pipeline() {
        drop(disk);
        // Fresh buffers would cost the next small classic file more than its values do.
        pipeline::release_memory(lock, !session::has_pipeline() && classic.is_none());
    }
    let closed = classic.map_or(Ok(()), |file| file.outcome_of_close());
    written.and(Error::check(status)).and(defined).and(closed)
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
        Route::Classic | Route::Forward { .. } => Ok(()),
    }
}
