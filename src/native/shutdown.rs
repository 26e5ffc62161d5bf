//! Noticing that HDF5 is about to shut down, in the versions that lack `H5atclose`.
//!
//! However their shutdown is reached, from `H5close`, `MPI_Finalize` or `exit`, it begins by setting
//! a flag, and then calls `calloc`. So we patch that call of libhdf5's, and look at the flag. It is
//! private, but those versions no longer change.

use super::{Library, MAX_STACKS, for_each_stack};
use crate::sys::imports;
use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

pub type Callback = extern "C" fn(*mut c_void);

static CALLBACK: OnceLock<Callback> = OnceLock::new();
/// For each stack, the flag while its shutdown is awaited.
static FLAGS: [AtomicPtr<AtomicU8>; MAX_STACKS] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; MAX_STACKS];

/// Has the first `callback` that was ever given run at the start of the next shutdown of `hdf5`,
/// which must be running. False if that cannot be done.
pub fn watch(hdf5: &Library, stack: usize, callback: Callback) -> bool {
    let Some(flag) = flag_of(hdf5) else { return false };
    CALLBACK.get_or_init(|| callback);
    FLAGS[stack].store(flag.cast(), Relaxed);
    let hook = for_each_stack!(calloc)[stack];
    // SAFETY: the hook has the signature of `calloc`.
    unsafe { imports::redirect(&hdf5.imports(), "calloc", hook as *const c_void) }
}

/// Call before the stack's HDF5 can be unloaded.
pub fn forget(stack: usize) {
    FLAGS[stack].store(std::ptr::null_mut(), Relaxed);
}

/// `H5_libterm_g`. A thread-safe build has it at the end of the struct `H5_g`, just after the flag
/// that says that the library is running.
fn flag_of(hdf5: &Library) -> Option<*mut u8> {
    if let Some(flag) = hdf5.symbol("H5_libterm_g") {
        return Some(flag.as_ptr().cast());
    }
    const LAST_WORD: [u8; 8] = [1, 0, 0, 0, 0, 0, 0, 0];
    let (state, size) = (hdf5.symbol("H5_g")?.as_ptr().cast::<u8>(), hdf5.size_of("H5_g")?);
    // SAFETY: within the struct.
    unsafe {
        let running = state.add(size.checked_sub(LAST_WORD.len())?);
        (running.cast::<[u8; 8]>().read() == LAST_WORD).then(|| running.add(1))
    }
}

extern "C" fn calloc<const STACK: usize>(count: usize, size: usize) -> *mut c_void {
    // SAFETY: it is null, or a byte of the library that is calling.
    if let Some(flag) = unsafe { FLAGS[STACK].load(Relaxed).as_ref() }
        && flag.load(Relaxed) != 0
    {
        FLAGS[STACK].store(std::ptr::null_mut(), Relaxed);
        // While the flag is set, each part of HDF5 that has not been used yet silently does nothing.
        flag.store(0, Relaxed);
        CALLBACK.get().inspect(|callback| callback(std::ptr::null_mut()));
        flag.store(1, Relaxed);
    }
    // SAFETY: a plain allocation.
    unsafe { libc::calloc(count, size) }
}
