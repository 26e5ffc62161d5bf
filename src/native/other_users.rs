//! Code that calls libnetcdf's HDF5 by itself. It does not take our lock, and few builds of HDF5 have
//! one of their own, so no thread of ours may be in that HDF5 while the program runs.

use super::hdf5::{Hdf5, Herr};
use super::stack::WITNESS as OF_NETCDF;
use super::{Library, MAX_STACKS, for_each_stack};
use crate::sys::diversion::{Detour, Diversion};
use crate::sys::library_lock::{Guarded, LibraryLock};
use crate::sys::{guard, loader, loading};
use once_cell::race::OnceBox;
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

static LISTENER: OnceBox<fn()> = OnceBox::new();
static REAL_H5OPEN: [AtomicUsize; MAX_STACKS] = [const { AtomicUsize::new(0) }; MAX_STACKS];
static IS_USED: [AtomicBool; MAX_STACKS] = [const { AtomicBool::new(false) }; MAX_STACKS];
/// [`loading::loads`] when the objects were last looked through.
static LOOKED_AT: Guarded<[Cell<Option<u64>>; MAX_STACKS]> = Guarded::new();

/// Whether any loaded object could call this HDF5 outside a netCDF call, or one has.
pub fn are_there_any(lock: &LibraryLock, hdf5: &Hdf5) -> bool {
    let (loads, is_used) = (Some(loading::loads()), &IS_USED[hdf5.stack]);
    if !is_used.load(SeqCst) && LOOKED_AT.get(lock)[hdf5.stack].replace(loads) != loads {
        let mut importers = loader::paths_of_importers(is_hdf5_function).into_iter();
        is_used.fetch_or(importers.any(|path| is_user(&path, hdf5)), SeqCst);
    }
    is_used.load(SeqCst)
}

/// Of the C, Fortran or C++ interface. Python's netCDF4 asks for the version, and nothing else.
fn is_hdf5_function(name: &CStr) -> bool {
    let name = name.to_bytes();
    ["H5", "h5", "__h5", "_ZN2H5", "_ZNK2H5"].iter().any(|it| name.starts_with(it.as_bytes()))
        && name != Hdf5::WITNESS.as_bytes()
}

fn is_user(path: &CStr, hdf5: &Hdf5) -> bool {
    Library::loaded(path).is_some_and(|object| {
        let is_called_by_others = loader::is_named(path, "libhdf5")
            || object.defines("H5PLget_plugin_info")
            || (object.defines(OF_NETCDF) && loader::is_named(path, "libnetcdf"));
        let its_hdf5 = object.behind_global().symbol(Hdf5::WITNESS);
        !is_called_by_others && its_hdf5 == hdf5.library().symbol(Hdf5::WITNESS)
    })
}

/// [`are_there_any`] as far as is known. It does not ask the loader, whose lock the program may be holding
/// while it waits for ours.
pub fn has_found_any(hdf5: &Hdf5) -> bool {
    IS_USED[hdf5.stack].load(SeqCst)
}

pub fn is_watched(hdf5: &Hdf5) -> bool {
    REAL_H5OPEN[hdf5.stack].load(SeqCst) != 0
}

/// A module that is loaded later, or a caller through `dlsym`, starts with `H5open`, as HDF5's own
/// macros see to. The first `listener` is called before it goes on. The library must stay loaded.
pub fn watch(_: &LibraryLock, hdf5: &Hdf5, listener: fn()) {
    LISTENER.get_or_init(|| Box::new(listener));
    if !is_watched(hdf5)
        && let Some(from) = hdf5.own_function("H5open")
    {
        REAL_H5OPEN[hdf5.stack].store(from, SeqCst);
        let to = for_each_stack!(h5open)[hdf5.stack] as usize;
        // SAFETY: the signature of H5public.h.
        unsafe { Diversion::new(vec![Detour { from, to }]) };
    }
}

unsafe extern "C" fn h5open<const STACK: usize>() -> Herr {
    if !LibraryLock::is_held() && !IS_USED[STACK].swap(true, SeqCst) {
        LISTENER.get().map(guard::contain);
    }
    let real = REAL_H5OPEN[STACK].load(SeqCst);
    // SAFETY: the function that the caller meant.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn() -> Herr>(real)() }
}
