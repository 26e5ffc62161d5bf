//! A program that gets at one of our files through libnetcdf's own HDF5 ids.
//!
//! `H5Fget_obj_ids` lists them, and nothing else does. What the program then does with one never
//! reaches a driver's `open`, so the listing is the moment at which it becomes a guest.

use super::sharing;
use crate::disk::DiskFile;
use crate::error::Error;
use crate::native::hdf5::{Hdf5, Hid};
use crate::native::{MAX_STACKS, Stack, for_each_stack};
use crate::sys::diversion::{Detour, Diversion};
use crate::sys::library_lock::LibraryLock;
use crate::sys::{guard, lock};
use std::ffi::c_uint;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

type ListIds = unsafe extern "C" fn(Hid, c_uint, usize, *mut Hid) -> isize;

static HDF5S_OWN: [AtomicUsize; MAX_STACKS] = [const { AtomicUsize::new(0) }; MAX_STACKS];
static DIVERSIONS: [Mutex<Option<Diversion>>; MAX_STACKS] =
    [const { Mutex::new(None) }; MAX_STACKS];

/// From now on, we see what this HDF5 lists.
pub fn watch(hdf5: &Hdf5) {
    let mut diversion = lock(&DIVERSIONS[hdf5.stack]);
    if diversion.is_none()
        && let Some(from) = hdf5.own_function("H5Fget_obj_ids")
    {
        HDF5S_OWN[hdf5.stack].store(from, SeqCst);
        let to = for_each_stack!(list_ids)[hdf5.stack] as usize;
        // SAFETY: the signature of H5Fpublic.h, and `stop_watching` comes before HDF5 can go.
        *diversion = Some(unsafe { Diversion::new(vec![Detour { from, to }]) });
    }
}

/// Call as a stack's libnetcdf goes.
pub(super) fn stop_watching(stack: usize) {
    if let Some(diversion) = lock(&DIVERSIONS[stack]).take() {
        // SAFETY: a library goes before those that it uses.
        unsafe { diversion.undo() };
    }
}

unsafe extern "C" fn list_ids<const STACK: usize>(
    file: Hid,
    kinds: c_uint,
    most: usize,
    ids: *mut Hid,
) -> isize {
    // SAFETY: the caller's own arguments, for the function that it meant to call.
    let count = unsafe {
        std::mem::transmute::<usize, ListIds>(HDF5S_OWN[STACK].load(SeqCst))(file, kinds, most, ids)
    };
    // libnetcdf lists them itself, to explain a close that has failed.
    if count <= 0 || ids.is_null() || LibraryLock::is_held() {
        return count;
    }
    // SAFETY: HDF5 has stored so many.
    let ids = unsafe { std::slice::from_raw_parts(ids, most.min(count as usize)) };
    let welcome_all = || {
        let Some(Ok(hdf5)) = Stack::at(STACK).map(Stack::hdf5) else { return Ok(()) };
        let file_of = |&id| DiskFile::with_handle(hdf5.driver_handle_of(id)?);
        let welcome = |file| sharing::welcome_holder_of_id(STACK, &file);
        ids.iter().filter_map(file_of).try_for_each(welcome).map_err(Error::surface)
    };
    if guard::uninterrupted(welcome_all) == Some(Ok(())) { count } else { -1 }
}
