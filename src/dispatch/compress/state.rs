//! Working on a file's [`Compression`].

use crate::disk::DiskFile;
use crate::dispatch::interception::file_key;
use crate::dispatch::session::{self, compression::Compression};
use crate::native::Stack;
use crate::sys::library_lock::LibraryLock;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_HAD_ANY: AtomicBool = AtomicBool::new(false);

/// False if the setting has named no file yet. It takes no lock.
#[inline]
pub fn are_there_any() -> bool {
    HAS_HAD_ANY.load(Relaxed)
}

pub fn note_one() {
    HAS_HAD_ANY.store(true, Relaxed);
}

/// None if the file has none. `work` may call libnetcdf: the calls that this makes to our exports find
/// none either, and so are not adapted again.
pub fn with_compression<R>(
    lock: &LibraryLock,
    stack: &Stack,
    ncid: c_int,
    work: impl FnOnce(&mut Compression, &Arc<DiskFile>) -> R,
) -> Option<R> {
    let (files, key) = (&session::get(lock).files, file_key(stack, ncid));
    let mut all = files.try_borrow_mut().ok().filter(|_| are_there_any())?;
    let file = all.get(key)?;
    let (disk, mut compression) = (file.open_disk()?.clone(), file.compression.take()?);
    drop(all);
    let result = work(&mut compression, &disk);
    files.borrow_mut().get(key)?.compression = Some(compression);
    Some(result)
}
