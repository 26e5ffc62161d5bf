//! The failures of deferred calls, until some later call has returned them.

use crate::disk::plain;
use crate::dispatch::interception::FileKey;
use crate::error::{Error, Result};
use crate::sys::library_lock::{Guarded, LibraryLock};
use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// With its file, while that is open.
type LateError = (Option<FileKey>, Error);

/// Oldest first.
static UNRETURNED: Guarded<RefCell<Vec<LateError>>> = Guarded::new();
/// The process that has any, or 0. The child of a `vfork` sees its parent's memory.
static FAILED_PROCESS: AtomicU32 = AtomicU32::new(0);

pub fn has_unreturned_error() -> bool {
    let failed = FAILED_PROCESS.load(SeqCst);
    (failed != 0 && failed == std::process::id()) || plain::queue::has_unreturned_error()
}

/// Its cause has been printed.
pub(super) fn keep(lock: &LibraryLock, key: FileKey, error: Error) {
    UNRETURNED.get(lock).borrow_mut().push((Some(key), error));
    FAILED_PROCESS.store(std::process::id(), SeqCst);
}

/// Call as a file is closed, since its key will be another's.
pub(super) fn note_close(lock: &LibraryLock, key: FileKey) {
    for (file, _) in UNRETURNED.get(lock).borrow_mut().iter_mut() {
        file.take_if(|file| *file == key);
    }
}

/// Gives the first of the errors that are `wanted`, and forgets them all.
#[inline]
fn take(lock: &LibraryLock, wanted: impl Fn(Option<FileKey>) -> bool) -> Result<()> {
    if FAILED_PROCESS.load(SeqCst) == 0 {
        return Ok(());
    }
    let mut errors = UNRETURNED.get(lock).borrow_mut();
    let taken: Vec<_> = errors.extract_if(.., |(file, _)| wanted(*file)).collect();
    if errors.is_empty() {
        FAILED_PROCESS.store(0, SeqCst);
    }
    taken.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
}

#[inline]
pub fn take_error_of(lock: &LibraryLock, key: FileKey) -> Result<()> {
    take(lock, |file| file == Some(key))
}

pub fn take_error_of_closed_file(lock: &LibraryLock) -> Result<()> {
    take(lock, |file| file.is_none()).and(plain::queue::take_error(|file| file.is_none()))
}

pub fn take_any_error(lock: &LibraryLock) -> Result<()> {
    take(lock, |_| true).and(plain::queue::take_error(|_| true))
}

pub(super) fn forget_all(lock: &LibraryLock) {
    let _ = take_any_error(lock);
}
