//! Shared libraries: opening them, and noticing that the program has loaded the CUDA driver.

use crate::sys::{guard, loader, loading};
use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

pub(super) const LIBCUDA: &CStr = c"libcuda.so.1";

/// A shared library, which we never close.
#[derive(Clone, Copy)]
pub(super) struct Library(NonNull<c_void>);

impl Library {
    /// Loads the library, or gives the loader's reason.
    pub fn load(name: &CStr) -> Result<Self, String> {
        Self::open(name, libc::RTLD_LAZY | libc::RTLD_NODELETE)
    }

    /// The library, if it is in the process already.
    pub fn find(name: &CStr) -> Option<Self> {
        Self::open(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()
    }

    fn open(name: &CStr, flags: c_int) -> Result<Self, String> {
        // SAFETY: the name is a C string.
        NonNull::new(unsafe { libc::dlopen(name.as_ptr(), flags) }).map(Self).ok_or_else(take_error)
    }

    /// The address of a symbol, or null.
    pub fn symbol(self, name: &str) -> *mut c_void {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the handle is open, and the name is a C string.
        let address = unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) };
        if address.is_null() {
            take_error();
        }
        address
    }
}

/// Clears the loader's error, so that the program's next `dlerror` does not see ours.
fn take_error() -> String {
    // SAFETY: dlerror gives null or a C string that lasts until this thread's next loader call.
    unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into()) }
        .unwrap_or_default()
}

/// [`loading::loads`] at the last scan that found no driver.
static SCANNED: AtomicU64 = AtomicU64::new(0);
static FOUND: AtomicBool = AtomicBool::new(false);

/// Whether the CUDA driver is in the process now. It never loads it. This runs on every put and get.
#[inline]
pub fn cuda_is_loaded() -> bool {
    FOUND.load(Relaxed) || {
        let loads = loading::loads();
        loads != SCANNED.load(Relaxed) && guard::uninterrupted(|| scan(loads)) == Some(true)
    }
}

#[cold]
fn scan(loads: u64) -> bool {
    // Asking the loader for a library that is not there makes it search the disk.
    let is_likely = loader::paths().iter().any(|path| loader::is_named(path, "libcuda.so"));
    let is_found = is_likely && Library::find(LIBCUDA).is_some();
    if is_found {
        FOUND.store(true, Relaxed)
    } else {
        SCANNED.store(loads, Relaxed)
    }
    is_found
}
