//! Calls that move no values, but must find libnetcdf up to date, and the end of a file.

use super::session::{self, File, Route, file_key};
use super::{gds, lifecycle};
use crate::error::{Error, Result, code};
use crate::gpu;
use crate::native::Stack;
use crate::sys::memory;
use crate::sys::signals::{self, outside_section};
use std::ffi::c_int;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Barrier {
    /// It can see the length of an unlimited dimension.
    Observe,
    /// It can enter or leave define mode, or write to the file.
    Change,
}

/// Runs `real`, a call on the file of `ncid`. Its result is passed on, unless the file has failed.
pub fn barrier(
    stack: &Stack,
    ncid: c_int,
    kind: Barrier,
    real: impl FnOnce() -> c_int,
) -> Result<c_int> {
    let session = session::lock();
    let Ok(mut files) = session.files.try_borrow_mut() else { return Ok(real()) };
    gds::tell_all(&session, &mut files);
    let file = files.get(file_key(stack, ncid));
    let changes = kind == Barrier::Change && file.as_ref().is_some_and(|file| file.writable);
    let disk = file.and_then(|file| file.disk().cloned());
    drop(files);
    let Some(disk) = disk else { return Ok(outside_section(real)) };
    if !changes {
        return Ok(real());
    }
    lifecycle::watch_exit_again();
    disk.adopt();
    disk.check()?;
    disk.expect_freeing();
    let result = real();
    session.next_epoch();
    disk.check().map(|()| result)
}

/// Runs `real`, which is `nc_close` or `nc_abort`.
pub fn close(stack: &'static Stack, ncid: c_int, real: impl FnOnce() -> c_int) -> Result<()> {
    if signals::in_section() {
        if !session::takes_gds_route(stack, ncid) {
            return Error::check(real());
        }
        session::warn_of_interruption();
        return Err(Error::new(code::EHDFERR));
    }
    let session = session::lock_urgently();
    let Ok(mut files) = session.files.try_borrow_mut() else { return Error::check(real()) };
    gds::tell_all(&session, &mut files);
    let file = files.get(file_key(stack, ncid));
    let disk = file.as_ref().and_then(|file| file.disk().cloned());
    if let Some(disk) = &disk {
        let mut cache = session.cache.borrow_mut();
        if disk.is_closed() {
            cache.forget_closed()
        } else {
            cache.drain_file(disk)
        }
        disk.expect_freeing();
    }
    let ours = file.as_ref().is_some_and(|file| !matches!(file.route, Route::Forward { .. }));
    let report = file.and_then(|file| file.report());
    drop(files);
    let status = if disk.is_some() { real() } else { outside_section(real) };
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
        report.publish(&to);
    }
    let written = release(file);
    drop(disk);
    if !session::has_pipeline() {
        memory::release_idle();
        gpu::release_idle();
    }
    written.and(Error::check(status))
}

/// Lets go of a closed file. Gives the error that kept data from it, if there was one.
fn release(file: File) -> Result<()> {
    match file.route {
        Route::Gds(disk) => {
            if file.purge_types {
                file.stack.hdf5()?.purge_conversion_paths();
            }
            disk.commit_if_first();
            return disk.check();
        }
        Route::Parallel(parallel) => {
            outside_section(|| Arc::into_inner(parallel).map(|parallel| parallel.close()));
        }
        Route::Forward { .. } => {}
    }
    Ok(())
}
