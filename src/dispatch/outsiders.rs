//! Code in the process that works on a file of ours without passing our exports.
//!
//! It may call HDF5 itself, which we call a guest. Or it may call libnetcdf through pointers from
//! `dlsym`, as `ctypes` does, for some of its calls or for all but the create. We only see such calls
//! as they reach HDF5, and must do there what the export would have done.

use super::routes::gds;
use super::session::{self, Route, Session};
use crate::disk::{self, DiskFile};
use crate::error::{Error, ErrorKind, Result};
use crate::native::hdf5::Hdf5;
use crate::native::{Dataset, Hdf5File, Stack, unloading};
use crate::pipeline;
use crate::sys::library_lock::LibraryLock;
use std::ffi::c_int;
use std::sync::Arc;
use std::time::Duration;

/// How long a guest waits for another thread's netCDF call. That may never end, if it is a collective
/// one, or if the guest is nested too deep in an old HDF5 to give up its lock.
const PATIENCE: Duration = Duration::from_secs(60);

/// A guest has come for a file that we write. We cannot see what it reads and changes, nor when it
/// leaves. So HDF5 gets all that has been put, and the file's calls go to libnetcdf from now on.
pub fn welcome_guest(in_callback_of: Option<&Hdf5>, disk: &Arc<DiskFile>) -> Result<()> {
    if disk.has_guest() {
        return Ok(());
    }
    // The guest may keep the file for longer than libnetcdf would stay, and needs our driver for it.
    if !LibraryLock::is_held() {
        unloading::keep_all();
    }
    // The holder of our lock may be waiting for HDF5's, which is held during a callback.
    let wait = || LibraryLock::take_within(PATIENCE);
    let lock = LibraryLock::take_within(Duration::ZERO)
        .or_else(|| in_callback_of.map_or_else(wait, |hdf5| hdf5.unlocked(wait)));
    let lock = lock.ok_or_else(|| {
        let cause = "HDF5 cannot use a file that netCDF is writing while another thread is in a \
                     netCDF call; let the two threads take turns";
        Error::because(ErrorKind::File, cause)
    })?;
    let session = session::get(&lock);
    // libnetcdf asks HDF5 whether a file is one of HDF5's before it opens it.
    if session.reopening.get() == Some(disk.id) || disk.is_closed() {
        return Ok(());
    }
    lock.wait_for_others();
    if let Ok(mut files) = session.files.try_borrow_mut() {
        gds::sync_extents(&lock, &mut files);
    }
    pipeline::forget_file(&lock, disk);
    disk.admit_guest();
    session.next_epoch();
    Ok(())
}

/// Makes each dataset as long as what has been put. Our exports have libnetcdf do that, but it
/// cannot be called from the middle of one of its own calls.
pub fn extend_datasets(lock: &LibraryLock) {
    let Ok(mut files) = session::get(lock).files.try_borrow_mut() else { return };
    for (key, ncid, varid) in files.pending_growth.clone() {
        let var = files.get(key).and_then(|file| file.vars.get(&(ncid, varid)));
        if let Some(admission) = var.map(|var| &var.admission)
            && let Some(Ok(variable)) = &admission.storage
        {
            variable.extend(lock);
        }
    }
}

/// The error of the file that `dataset` is in. HDF5 was told that all was well.
pub fn check_dataset(dataset: Dataset) -> Result<()> {
    let disk = disk::has_any_failed().then(|| DiskFile::with_handle(dataset.driver_handle()?));
    disk.flatten().map_or(Ok(()), |disk| disk.check())
}

/// Each ncid that has `in_hdf5`, with its route.
fn opens_of(session: &Session, in_hdf5: Hdf5File) -> Vec<(&'static Stack, c_int, Route)> {
    let Ok(mut files) = session.files.try_borrow_mut() else { return Vec::new() };
    let opens = files.all().filter(|file| file.in_hdf5 == Some(in_hdf5));
    opens.map(|file| (file.stack, file.ncid, file.route.clone())).collect()
}

/// After an outsider's flush. On a shared file, all ranks fail if one has.
pub fn check_shared_file(lock: &LibraryLock, in_hdf5: Hdf5File) -> Result<()> {
    match opens_of(session::get(lock), in_hdf5).pop() {
        Some((.., Route::Parallel(parallel))) if !parallel.file.mpi.is_closed() => {
            parallel.file.mpi.share_failures();
            parallel.file.mpi.check()
        }
        _ => Ok(()),
    }
}

/// After an outsider's close, whose ncid may next be another file's. If the file is open twice we
/// cannot tell which has gone, so we leave both to libnetcdf.
pub fn forget_closed(lock: &LibraryLock, in_hdf5: Hdf5File) -> Result<()> {
    let (session, mut status) = (session::get(lock), Ok(()));
    for (stack, ncid, route) in opens_of(session, in_hdf5) {
        let written = match &route {
            Route::Gds(disk) => {
                pipeline::forget_file(lock, disk);
                disk.check()
            }
            Route::Parallel(parallel) => parallel.file.mpi.check(),
            Route::Classic | Route::Forward { .. } => Ok(()),
        };
        status = status.and(written);
        let file = session.files.borrow_mut().remove(stack, ncid);
        file.inspect(|file| file.publish_report());
    }
    status
}
