//! Shared libraries: opening them, and noticing that the program has loaded the CUDA driver.

use crate::sys::loader;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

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

    fn link_map(self) -> Option<&'static LinkMap> {
        let mut map: *const LinkMap = std::ptr::null();
        // SAFETY: dlinfo stores a pointer, which stays valid because the handle is never closed.
        unsafe {
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            map.as_ref()
        }
    }
}

/// Clears the loader's error, so that the program's next `dlerror` does not see ours.
fn take_error() -> String {
    // SAFETY: dlerror gives null or a C string that lasts until this thread's next loader call.
    unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into()) }
        .unwrap_or_default()
}

/// The public start of the loader's `struct link_map`.
#[repr(C)]
struct LinkMap {
    _address: usize,
    _name: *const c_char,
    _dynamic: *const c_void,
    next: AtomicUsize,
}

static UNKNOWN: AtomicUsize = AtomicUsize::new(1);
/// A word that is zero while no library has been loaded since a scan that found no driver: the
/// `next` link of what was then the loader's last library.
static NEWER: AtomicPtr<AtomicUsize> = AtomicPtr::new((&raw const UNKNOWN).cast_mut());
/// How many libraries the loader had ever loaded, at the last scan that found no driver.
static SCANNED: AtomicU64 = AtomicU64::new(0);
static FOUND: AtomicBool = AtomicBool::new(false);

/// Whether the CUDA driver is in the process now. It never loads it.
///
/// This runs on every netCDF call. It costs two loads in a program that has not used `dlopen`, and
/// one step of `dl_iterate_phdr` otherwise.
#[inline]
pub fn cuda_is_loaded() -> bool {
    // SAFETY: the word is a static, or lies in the link map of a library that we hold open.
    unsafe { &*NEWER.load(Acquire) }.load(Relaxed) != 0 && look_again()
}

#[inline(never)]
fn look_again() -> bool {
    if FOUND.load(Relaxed) {
        return true;
    }
    let loads = loader::changes().loads;
    loads != SCANNED.load(Relaxed) && scan(loads)
}

#[cold]
fn scan(loads: u64) -> bool {
    // The link is chosen first, so that whatever comes before it is seen by the search below.
    let link = last_link();
    // Asking the loader for a library that is not there makes it search the disk.
    let likely = loader::paths().iter().any(|path| loader::is_named(path, "libcuda.so"));
    if likely && Library::find(LIBCUDA).is_some() {
        FOUND.store(true, Relaxed);
        return true;
    }
    SCANNED.store(loads, Relaxed);
    if let Some(link) = link {
        NEWER.store(std::ptr::from_ref(link).cast_mut(), Release);
    }
    false
}

/// This keeps the last library loaded, so it must be one that the program cannot unload anyway.
fn last_link() -> Option<&'static AtomicUsize> {
    let last = loader::paths().pop().filter(|_| loader::has_only_initial_libraries())?;
    Some(&Library::find(&last)?.link_map()?.next)
}
