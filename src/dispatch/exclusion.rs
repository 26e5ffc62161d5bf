//! What makes every netCDF call safe from any thread, once the process has opted in.
//!
//! Most calls take the library lock. A classic file shares no state with any other, and under stock
//! threads can work on several at once, so its calls take only a lock of that file's.

use super::background;
use super::interception::{self, Interception, file_key};
use crate::native::Stack;
use crate::sys::biased_lock::{BiasedLock, Inside, Turn};
use crate::sys::library_lock::LibraryLock;
use crate::sys::process;
use crate::sys::scoped::with_value;
use crate::sys::signals::{self, Section, outside_section};
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub type FileGuard = Turn<'static>;

static ENABLED: AtomicBool = AtomicBool::new(false);
/// By the upper half of the ncid. They are taken after the library lock, never before.
static CLASSIC: [BiasedLock; 64] = [const { BiasedLock::new() }; 64];

thread_local! {
    /// Inside libnetcdf's work on a classic file. The calls that it makes to us concern that file.
    static IN_CLASSIC: Cell<bool> = const { Cell::new(false) };
    /// The stacks that this thread has been prepared for, one bit each.
    static PREPARED: Cell<u8> = const { Cell::new(0) };
}

/// Takes the library lock for a call of the program's, which may go on to HDF5.
#[inline]
pub fn lock_for(stack: &'static Stack) -> LibraryLock {
    let lock = LibraryLock::take();
    prepare_thread(&lock, stack);
    lock
}

/// libnetcdf expects some of its calls to HDF5 to fail, and stops HDF5 printing that. But HDF5 keeps
/// the setting for each thread, and libnetcdf makes it on only one.
#[inline]
pub fn prepare_thread(_: &LibraryLock, stack: &'static Stack) {
    if ENABLED.load(Relaxed) && PREPARED.get() >> stack.index & 1 == 0 {
        PREPARED.set(PREPARED.get() | 1 << stack.index);
        if !process::is_main_thread() {
            stack.hdf5().iter().for_each(|hdf5| hdf5.silence());
        }
    }
}

pub fn enable() {
    if !ENABLED.swap(true, Relaxed) {
        process::watch_threads();
    }
}

pub fn is_enabled() -> bool {
    ENABLED.load(Relaxed)
}

/// Whether a call on a file that we only forward needs no lock.
#[inline]
pub fn is_unneeded() -> bool {
    !ENABLED.load(Relaxed) || process::is_single_threaded() || is_this_thread_in_classic()
}

/// Inlined, its call to find the thread's storage would be made before it is known to be needed.
#[inline(never)]
pub fn is_this_thread_in_classic() -> bool {
    IN_CLASSIC.get()
}

/// The same for an inquiry, which libnetcdf also makes for itself, under the lock that we hold.
#[inline]
pub fn needs_no_lock() -> bool {
    is_unneeded() || LibraryLock::is_held()
}

/// Runs such an inquiry. A signal handler that closes a file of ours must still wait for its end.
#[inline(always)]
pub fn without_lock(stack: &Stack, ncid: c_int, real: impl FnOnce() -> c_int) -> c_int {
    if interception::of(stack, ncid) != Interception::Pipeline {
        return real();
    }
    let section = Section::enter();
    let status = real();
    drop(section);
    signals::run_deferred();
    status
}

#[inline]
pub fn is_in_classic() -> bool {
    ENABLED.load(Relaxed) && is_this_thread_in_classic()
}

/// Runs `real`, which is libnetcdf's own work on the file of `ncid`, or on no file.
#[inline]
pub fn exclusively<R>(stack: &'static Stack, ncid: Option<c_int>, real: impl FnOnce() -> R) -> R {
    match ncid.map(|ncid| (ncid, interception::of(stack, ncid))) {
        _ if is_in_classic() => real(),
        Some(_) if !ENABLED.load(Relaxed) => real(),
        Some((ncid, kind)) if kind.is_classic() => on_classic(ncid, || outside_section(real)),
        Some((ncid, Interception::Pipeline)) => {
            let mut lock = lock_for(stack);
            background::finish_file(&mut lock, file_key(stack, ncid));
            real()
        }
        _ => {
            let _lock = lock_for(stack);
            outside_section(real)
        }
    }
}

/// Runs `work` under the lock of the classic file of `ncid`.
#[inline]
pub fn on_classic<R>(ncid: c_int, work: impl FnOnce() -> R) -> R {
    let _guard = lock_of(ncid).lock();
    with_value(&IN_CLASSIC, true, work)
}

/// The lock of a file on the classic route, for a call that is only forwarded. `before_lock` runs if the
/// process has threads. The call needs no guard: libnetcdf reaches the file through us, so the thread
/// cannot be cancelled meanwhile.
#[inline(always)]
pub fn lock_for_short_call(
    ncid: c_int,
    before_lock: impl FnOnce(),
) -> (Option<Inside<'static>>, FileGuard) {
    if process::is_single_threaded() {
        return (None, None);
    }
    before_lock();
    match lock_of(ncid).enter_if_favourite() {
        None => (None, lock_of(ncid).lock()),
        inside => (inside, None),
    }
}

/// Makes an inquiry, if it is about a file on the classic route.
#[inline(always)]
pub fn inquire_if_classic(
    stack: &Stack,
    ncid: c_int,
    real: impl FnOnce() -> c_int,
) -> Option<c_int> {
    (interception::of(stack, ncid) == Interception::ClassicRoute).then(|| {
        let _lock = lock_for_short_call(ncid, || ());
        real()
    })
}

/// In a forked child.
pub fn forget_other_threads() {
    CLASSIC.iter().for_each(BiasedLock::forget_others);
}

#[inline(always)]
fn lock_of(ncid: c_int) -> &'static BiasedLock {
    &CLASSIC[(ncid >> 16) as usize % CLASSIC.len()]
}

/// Waits for the calls on classic files to end, and keeps other threads' new ones out.
pub fn exclude_classic(_: &LibraryLock) -> Vec<FileGuard> {
    CLASSIC.iter().filter(|_| !IN_CLASSIC.get()).map(BiasedLock::lock).collect()
}
