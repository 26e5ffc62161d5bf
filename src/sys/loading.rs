//! Noticing that shared objects are loaded and unloaded, without keeping any of them loaded.
//!
//! As an object goes, its start-up code calls `__cxa_finalize`, which runs its exit handlers. We patch
//! that call. The objects that use it have gone by then, and those that it uses have not.

use super::{guard, imports, loader, process};
use once_cell::race::OnceBox;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

/// Gets an address within a [watched](watch) object that is being unloaded, or that the process's
/// exit has reached. It must run the object's exit handlers, which come second.
pub type Listener = fn(usize, &dyn Fn());

static LISTENER: OnceBox<Listener> = OnceBox::new();

static UNKNOWN: AtomicUsize = AtomicUsize::new(1);
const NO_LINK: *mut AtomicUsize = (&raw const UNKNOWN).cast_mut();
/// The link to its next from the object that was the loader's last at [`CHANGES`], if that is watched.
static LINK_OF_LAST: AtomicPtr<AtomicUsize> = AtomicPtr::new(NO_LINK);
/// The same once we rely on it: a word that is zero while nothing has been loaded since.
static NEWER: AtomicPtr<AtomicUsize> = AtomicPtr::new(NO_LINK);
/// [`loader::changes`] when we last asked, and how often we have had that answer.
static CHANGES: AtomicU64 = AtomicU64::new(0);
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
    forget_last_object();
}

fn forget_last_object() {
    LINK_OF_LAST.store(NO_LINK, SeqCst);
    NEWER.store(NO_LINK, SeqCst);
}

/// A number that changes whenever an object is loaded, and at times when one has been unloaded.
///
/// Every put and get asks. The loader answers under a lock that a `fork` does not reset, so as a rule
/// we only read whether its last object has been given a next.
#[inline]
pub fn loads() -> u64 {
    // SAFETY: the word is a static, or lies in the record of an object that had not been finalized
    // an instant ago. The loader frees that record only after much more work.
    match unsafe { &*NEWER.load(Acquire) }.load(Relaxed) {
        0 => CHANGES.load(Relaxed),
        _ => guard::uninterrupted(ask_loader).unwrap_or(0),
    }
}

fn ask_loader() -> u64 {
    let changes = loader::changes();
    let known = CHANGES.load(Relaxed);
    if changes > known {
        forget_last_object();
        ASKED.store(0, Relaxed);
        CHANGES.fetch_max(changes, SeqCst);
        if known == 0 {
            process::watch_threads();
        }
        // Watching waits for a constructor on another thread, which may be waiting for this call.
        // The very first call has had to wait for that anyway.
        if known == 0 || process::is_single_threaded() {
            watch_last_object(changes);
        }
    } else if ASKED.fetch_add(1, Relaxed) == WORTH_FOLLOWING {
        let link = LINK_OF_LAST.load(SeqCst);
        NEWER.store(link, SeqCst);
        if LINK_OF_LAST.load(SeqCst) != link {
            NEWER.store(NO_LINK, SeqCst);
        }
    }
    changes
}

/// Sets [`LINK_OF_LAST`], unless there have been more than so many `changes`.
#[cold]
fn watch_last_object(changes: u64) {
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
        if let Some(map) = imports::link_map(handle) {
            LINK_OF_LAST.store(std::ptr::from_ref(&map.next).cast_mut(), SeqCst);
        }
        if loader::changes() != changes {
            forget_last_object();
        }
        // An object that does not import `__cxa_finalize` would go unnoticed, so it is kept.
        if is_watched {
            libc::dlclose(handle);
        }
    }
}
