//! A way to stderr at the very end. Some programs, such as NCO's, close it before they exit.

use once_cell::race::OnceBox;
use std::ffi::c_int;
use std::fs::File;
use std::io::Write as _;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::MetadataExt;

/// Above the descriptors that shells and programs choose by number.
const FIRST_SPARE: c_int = 100;

/// A duplicate of stderr, and the device and inode that it led to.
static SPARE: OnceBox<Option<(c_int, (u64, u64))>> = OnceBox::new();

/// Duplicates stderr, once. No program that this one runs inherits the duplicate.
pub fn keep_stderr() {
    SPARE.get_or_init(|| {
        // SAFETY: makes a new descriptor, or fails.
        let spare = unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, FIRST_SPARE) };
        Box::new(identity(spare).map(|identity| (spare, identity)))
    });
}

/// Writes to stderr, or to what it was if the program has closed it.
pub fn write(text: &str) {
    let kept = SPARE.get().copied().flatten();
    // The program may have closed the duplicate too, and opened something else in its place.
    let spare = kept.filter(|&(spare, then)| identity(spare) == Some(then)).map(|(spare, _)| spare);
    let to = spare.filter(|_| !can_be_stderr(libc::STDERR_FILENO)).unwrap_or(libc::STDERR_FILENO);
    let _ = borrow(to).map(|mut file| file.write_all(text.as_bytes()));
}

/// False if it is closed, or looks like a data file that has been given its number since.
fn can_be_stderr(descriptor: c_int) -> bool {
    // SAFETY: only asks.
    let access = unsafe { libc::fcntl(descriptor, libc::F_GETFL) } & libc::O_ACCMODE;
    let metadata = borrow(descriptor).and_then(|file| file.metadata().ok());
    metadata.is_some_and(|it| access == libc::O_WRONLY || !it.is_file())
}

fn identity(descriptor: c_int) -> Option<(u64, u64)> {
    borrow(descriptor)?.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn borrow(descriptor: c_int) -> Option<ManuallyDrop<File>> {
    // SAFETY: it is never closed through this, and calls on one that is not open only fail.
    (descriptor >= 0).then(|| ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }))
}
