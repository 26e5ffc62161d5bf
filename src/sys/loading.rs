//! Noticing that shared objects are loaded and unloaded, without keeping any of them loaded.
//!
//! As an object goes, its start-up code calls `__cxa_finalize`, which runs its exit handlers. We patch
//! that call. The objects that use it have gone by then, and those that it uses have not.

use super::{guard, imports, loader};
use once_cell::race::OnceBox;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

/// Gets an address within a [watched](watch) object that is being unloaded, or that the process's
/// exit has reached. It must run the object's exit handlers, which come second.
pub type Listener = fn(usize, &dyn Fn());

static LISTENER: OnceBox<Listener> = OnceBox::new();

static UNKNOWN: AtomicUsize = AtomicUsize::new(1);
/// A word that is zero while nothing has been loaded since [`LOADS`] was counted: the link from what
/// was then the loader's last object to its next.
static NEWER: AtomicPtr<AtomicUsize> = AtomicPtr::new((&raw const UNKNOWN).cast_mut());
static LOADS: AtomicU64 = AtomicU64::new(0);
/// How often the loader has been asked since then.
static ASKED: AtomicU32 = AtomicU32::new(0);
/// We rely on [`NEWER`] only after so many questions. The first few may come from the destructor of
/// the very object whose record it would point into.
const WORTH_FOLLOWING: u32 = 256;

unsafe extern "C" {
    fn __cxa_finalize(object: *mut c_void);
}

/// The first `listener` hears of every watched object from now on.
pub fn listen(listener: Listener) {
    LISTENER.get_or_init(|| Box::new(listener));
}

/// False if the object's unloading cannot be noticed.
pub fn watch(imports_of_object: &[imports::Import]) -> bool {
    // SAFETY: the hook has the signature of the function that it replaces.
    unsafe { imports::redirect(imports_of_object, "__cxa_finalize", finalize as *const c_void) }
}

unsafe extern "C" fn finalize(object: *mut c_void) {
    // SAFETY: the object's own argument.
    let exit_handlers = || unsafe { __cxa_finalize(object) };
    match LISTENER.get() {
        Some(listener) => _ = guard::contain(|| listener(object as usize, &exit_handlers)),
        None => exit_handlers(),
    }
    NEWER.store((&raw const UNKNOWN).cast_mut(), Release);
}

/// A number that changes whenever an object is loaded.
///
/// Every put and get asks. The loader answers under a lock that a `fork` does not reset, so as a rule
/// we only read whether its last object has been given a next.
#[inline]
pub fn loads() -> u64 {
    // SAFETY: the word is a static, or lies in the record of an object that had not been finalized
    // an instant ago. The loader frees that record only after much more work.
    match unsafe { &*NEWER.load(Acquire) }.load(Relaxed) {
        0 => LOADS.load(Relaxed),
        _ => guard::uninterrupted(ask_loader).unwrap_or(0),
    }
}

fn ask_loader() -> u64 {
    let loads = loader::loads();
    if LOADS.fetch_max(loads, Relaxed) != loads {
        ASKED.store(0, Relaxed);
        // Once its exit handlers have begun, it would be too late to hear of the object's end.
        watch_last_object(None);
    } else if ASKED.fetch_add(1, Relaxed) % WORTH_FOLLOWING == WORTH_FOLLOWING - 1 {
        watch_last_object(Some(loads));
    }
    loads
}

/// Watches the loader's last object. If it is to be `followed` while there have been so many loads,
/// [`NEWER`] becomes its link.
#[cold]
fn watch_last_object(followed: Option<u64>) {
    let Some(last) = loader::paths().pop() else { return };
    // SAFETY: nothing is loaded, and the handle is used only while it is open. Reading the error
    // clears it for the program's own `dlerror`.
    unsafe {
        let handle = libc::dlopen(last.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            libc::dlerror();
            return;
        }
        // Our own call is the one that the hook goes on to, and we are never unloaded.
        let is_us = |inside| loader::in_one_object(inside, finalize as *const () as usize);
        let is_watched =
            !imports::address_in(handle).is_some_and(is_us) && watch(&imports::of(handle));
        if let Some(map) = imports::link_map(handle).filter(|_| followed == Some(loader::loads())) {
            NEWER.store(std::ptr::from_ref(&map.next).cast_mut(), Release);
            // An object that does not import `__cxa_finalize` would go unnoticed, so it is kept.
            if !is_watched {
                return;
            }
        }
        libc::dlclose(handle);
    }
}
