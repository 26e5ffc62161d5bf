//! A program that gets at one of our files through libnetcdf's own HDF5 ids.
//!
//! `H5Fget_obj_ids` lists them, and nothing else does. What the program then does with one never
//! reaches a driver's `open`, so the listing is the moment at which it becomes a guest.
//!
//! That function is also one of those that take a *census* of all of HDF5's open objects, which must not
//! find any in a file that the program has closed. `H5Fget_obj_count` is another, and so is
//! `H5Zunregister`, which refuses a filter that an open dataset has.

use super::backing::distrust_open_files;
use super::sharing;
use crate::disk::DiskFile;
use crate::error::Error;
use crate::native::hdf5::{Hdf5, Herr, Hid};
use crate::native::{MAX_STACKS, Stack, for_each_stack};
use crate::sys::diversion::{Detour, Diversion};
use crate::sys::library_lock::LibraryLock;
use crate::sys::{guard, lock};
use once_cell::race::OnceBox;
use std::ffi::{c_int, c_uint};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

type ListIds = unsafe extern "C" fn(Hid, c_uint, usize, *mut Hid) -> isize;
type CountIds = unsafe extern "C" fn(Hid, c_uint) -> isize;
type Unregister = unsafe extern "C" fn(c_int) -> Herr;

/// `H5F_OBJ_ALL`, in place of a file's id.
const ALL_FILES: Hid = 0x1f;

/// The addresses of HDF5's own functions, by stack.
type Originals = [AtomicUsize; MAX_STACKS];
static LIST_IDS: Originals = [const { AtomicUsize::new(0) }; MAX_STACKS];
static COUNT_IDS: Originals = [const { AtomicUsize::new(0) }; MAX_STACKS];
static UNREGISTER: Originals = [const { AtomicUsize::new(0) }; MAX_STACKS];
static BEFORE_CENSUS: OnceBox<fn()> = OnceBox::new();
static DIVERSIONS: [Mutex<Option<Diversion>>; MAX_STACKS] =
    [const { Mutex::new(None) }; MAX_STACKS];

/// From now on, we see what this HDF5 lists.
pub fn watch(hdf5: &Hdf5) {
    let mut diversion = lock(&DIVERSIONS[hdf5.stack]);
    if diversion.is_some() {
        return;
    }
    let functions = [
        ("H5Fget_obj_ids", &LIST_IDS, for_each_stack!(list_ids)[hdf5.stack] as usize),
        ("H5Fget_obj_count", &COUNT_IDS, for_each_stack!(count_ids)[hdf5.stack] as usize),
        ("H5Zunregister", &UNREGISTER, for_each_stack!(unregister)[hdf5.stack] as usize),
    ];
    let detours = functions.into_iter().filter_map(|(name, originals, to)| {
        let from = hdf5.own_function(name)?;
        originals[hdf5.stack].store(from, SeqCst);
        Some(Detour { from, to })
    });
    // SAFETY: the signatures of HDF5's headers, and `stop_watching` comes before HDF5 can go.
    *diversion = Some(unsafe { Diversion::new(detours.collect()) });
}

/// The first `listener` is called before each census that the program takes.
pub fn before_any_census(listener: fn()) {
    BEFORE_CENSUS.get_or_init(|| Box::new(listener));
}

fn announce_census() {
    if !LibraryLock::is_held() {
        BEFORE_CENSUS.get().map(guard::contain);
    }
}

unsafe extern "C" fn count_ids<const STACK: usize>(file: Hid, kinds: c_uint) -> isize {
    if file == ALL_FILES {
        announce_census();
    }
    // SAFETY: the caller's own arguments, for the function that it meant to call.
    unsafe { std::mem::transmute::<usize, CountIds>(COUNT_IDS[STACK].load(SeqCst))(file, kinds) }
}

unsafe extern "C" fn unregister<const STACK: usize>(filter: c_int) -> Herr {
    announce_census();
    // SAFETY: the caller's own argument, for the function that it meant to call.
    unsafe { std::mem::transmute::<usize, Unregister>(UNREGISTER[STACK].load(SeqCst))(filter) }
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
    if file == ALL_FILES {
        announce_census();
        // The caller may hold on to an id after libnetcdf's close.
        distrust_open_files();
    }
    // SAFETY: the caller's own arguments, for the function that it meant to call.
    let count = unsafe {
        std::mem::transmute::<usize, ListIds>(LIST_IDS[STACK].load(SeqCst))(file, kinds, most, ids)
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
