//! The stderr that the process was started with, for a report that the program knows nothing of.
//!
//! Some programs, such as NCO's, close it before they exit. Others never had one. Either way, the
//! next file that they open gets its number, and must not get our text.

use once_cell::race::OnceBox;
use std::ffi::c_int;
use std::fs::File;
use std::io::Write as _;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

/// Above the descriptors that programs choose by number, if the limit on open files allows.
const FIRST_SPARES: [c_int; 2] = [100, 10];

/// Its device and inode. None if there was no stderr.
static ORIGINAL: OnceBox<Option<(u64, u64)>> = OnceBox::new();
static SPARE: AtomicI32 = AtomicI32::new(-1);
static MAY_DUPLICATE: AtomicBool = AtomicBool::new(true);

/// Call as early as possible. Only the first call counts.
pub fn remember() {
    // SAFETY: only asks. What a process has inherited is not closed on exec.
    let is_inherited = || unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_GETFD) } == 0;
    ORIGINAL.get_or_init(|| Box::new(identity(libc::STDERR_FILENO).filter(|_| is_inherited())));
}

pub fn was_missing() -> bool {
    ORIGINAL.get() == Some(&None)
}

/// Keeps a duplicate, once. No program that this one runs inherits it.
pub fn keep() {
    if MAY_DUPLICATE.swap(false, Relaxed) && is_original(libc::STDERR_FILENO) {
        // SAFETY: makes a new descriptor, or fails.
        let from = |first: c_int| unsafe {
            libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, first)
        };
        SPARE.store(FIRST_SPARES.into_iter().map(from).find(|&it| it >= 0).unwrap_or(-1), Relaxed);
    }
}

/// In a forked child. If that became a daemon, a duplicate would keep a reader of the pipe waiting.
pub fn let_go() {
    MAY_DUPLICATE.store(false, Relaxed);
    let spare = SPARE.swap(-1, Relaxed);
    if is_original(spare) {
        // SAFETY: the descriptor is ours.
        unsafe { libc::close(spare) };
    }
}

/// Writes nothing if no descriptor leads there any more.
pub fn write(text: &str) {
    let to = [libc::STDERR_FILENO, SPARE.load(Relaxed)].into_iter().find(|&it| is_original(it));
    let _ = to.and_then(borrow).map(|mut file| file.write_all(text.as_bytes()));
}

fn is_original(descriptor: c_int) -> bool {
    identity(descriptor).is_some_and(|it| ORIGINAL.get() == Some(&Some(it)))
}

fn identity(descriptor: c_int) -> Option<(u64, u64)> {
    borrow(descriptor)?.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn borrow(descriptor: c_int) -> Option<ManuallyDrop<File>> {
    // SAFETY: it is never closed through this, and calls on one that is not open only fail.
    (descriptor >= 0).then(|| ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }))
}
