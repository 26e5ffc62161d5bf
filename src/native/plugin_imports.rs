//! Keeps a trusted plugin's function out of HDF5, which a worker must never enter.
//!
//! Where HDF5 is thread-safe, each call takes its one lock, whose holder may be waiting for that
//! worker. Elsewhere the error stack is shared, with no lock. So the plugin's GOT is patched.

use super::Library;
use super::hdf5::Herr;
use crate::codec::foreign::trusted::is_running;
use std::ffi::c_void;
use std::sync::OnceLock;

/// HDF5's own, for when it is HDF5 that runs the plugin. A debugging build does not use `malloc`'s
/// blocks as they are.
struct Allocator {
    allocate: unsafe extern "C" fn(usize, bool) -> *mut c_void,
    resize: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void,
    free: unsafe extern "C" fn(*mut c_void) -> Herr,
}

static HDF5: OnceLock<Allocator> = OnceLock::new();

/// False if that cannot be done.
pub fn detach(plugin: &Library, hdf5: &Library) -> bool {
    // SAFETY: the signatures of H5public.h.
    let allocator = || unsafe {
        Some(Allocator {
            allocate: hdf5.function("H5allocate_memory")?,
            resize: hdf5.function("H5resize_memory")?,
            free: hdf5.function("H5free_memory")?,
        })
    };
    let Some(allocator) = allocator() else { return false };
    // There is one set of stand-ins, and it cannot serve a second HDF5.
    let its_own = allocator.free as usize;
    if HDF5.get_or_init(|| allocator).free as usize != its_own {
        return false;
    }
    plugin.imports().iter().all(|import| {
        let ours = match import.name().to_bytes() {
            b"H5allocate_memory" => allocate as *const c_void,
            b"H5resize_memory" => resize as *const c_void,
            b"H5free_memory" => free as *const c_void,
            // The name of each error is a macro that calls H5open. HDF5 is open: it has the plugin.
            b"H5Epush1" | b"H5Epush2" | b"H5open" => succeed as *const c_void,
            _ => return true,
        };
        // SAFETY: each has the signature of the one that it replaces, or ignores the arguments.
        unsafe { import.redirect(ours) }
    })
}

fn hdf5s() -> Option<&'static Allocator> {
    HDF5.get().filter(|_| !is_running())
}

extern "C" fn succeed() -> Herr {
    0
}

extern "C" fn allocate(size: usize, clear: bool) -> *mut c_void {
    // SAFETY: plain allocations.
    unsafe {
        match hdf5s() {
            Some(hdf5) => (hdf5.allocate)(size, clear),
            None if clear => libc::calloc(1, size),
            None => libc::malloc(size),
        }
    }
}

unsafe extern "C" fn resize(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the plugin's own arguments. The block is from whoever runs it.
    unsafe { hdf5s().map_or_else(|| libc::realloc(block, size), |it| (it.resize)(block, size)) }
}

unsafe extern "C" fn free(block: *mut c_void) -> Herr {
    // SAFETY: as in `resize`.
    unsafe {
        match hdf5s() {
            Some(hdf5) => return (hdf5.free)(block),
            None => libc::free(block),
        }
    }
    0
}
