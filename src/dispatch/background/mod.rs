//! Syncs and closes that have returned before they were done. `docs/background.md` is the user's view.
//!
//! A deferred call is the ordinary one, made once its file's queue is empty. A thread of ours sees to
//! that. Any later call on the file comes after it, and does the work itself if it is still undone.
//!
//! A classic file's calls are made at once, and only its writes are queued. What waits for all the
//! work, or asks for all the errors, covers those too.

mod calls;
mod late_errors;

pub use calls::{
    Deferred, Kind, Work, are_there_any, defer, finish_all, finish_file, finish_path, is_closing,
};
pub use late_errors::{
    has_unreturned_error, take_any_error, take_error_of, take_error_of_closed_file,
};

use crate::sys::library_lock::LibraryLock;

/// In a forked child, which has no thread of ours, and does not answer for its parent's errors.
pub fn forget_parent(lock: &LibraryLock) {
    calls::forget_thread(lock);
    late_errors::forget_all(lock);
}
