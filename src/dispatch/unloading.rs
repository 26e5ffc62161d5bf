//! A program unloads a model, and libnetcdf with it.

use super::interception::file_key;
use super::session::{self, File};
use super::{closing, exclusion, kept, lifecycle};
use crate::error::Error;
use crate::native::Stack;
use crate::pipeline;
use crate::store::{classic, hdf5::driver};
use crate::sys::library_lock::LibraryLock;
use std::ffi::c_int;

/// Under stock, HDF5 closes the files that are left as it goes too. False during an exit, which we
/// have dealt with.
pub fn before_unload(stack: &'static Stack) -> bool {
    if lifecycle::is_exiting() {
        return false;
    }
    let is_ours = |file: &File| file.open_disk().is_some();
    // The lock must be gone before a close, which would take it for a sign of a signal handler.
    let ours = ncids_of(&exclusion::lock_for(stack), stack, is_ours);
    for ncid in ours {
        _ = closing::close(stack, ncid, false, || stack.netcdf.close(ncid)).map_err(Error::surface);
    }
    let lock = exclusion::lock_for(stack);
    kept::close_all(&lock);
    pipeline::forget_closed(&lock);
    for ncid in ncids_of(&lock, stack, |_| true) {
        let mut files = session::get(&lock).files.borrow_mut();
        files.get(file_key(stack, ncid)).inspect(|file| file.publish_report());
        files.remove(stack, ncid);
        classic::abandon(stack, ncid);
    }
    lifecycle::forget_stack(stack);
    driver::withdraw(stack.index);
    true
}

fn ncids_of(lock: &LibraryLock, stack: &Stack, is_wanted: impl Fn(&File) -> bool) -> Vec<c_int> {
    let Ok(mut files) = session::get(lock).files.try_borrow_mut() else { return Vec::new() };
    let wanted = files.all().filter(|file| file.stack.index == stack.index && is_wanted(file));
    wanted.map(|file| file.ncid).collect()
}
