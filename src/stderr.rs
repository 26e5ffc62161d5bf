//! Writing to stderr, and never into a file of the program's that has got its number.
//!
//! Some programs, such as NCO's, close stderr before they exit. Others never had one. Either way,
//! the next file that they open gets its number.

use once_cell::race::OnceBox;
use std::ffi::c_int;
use std::fs::{File, Metadata};
use std::io::Write as _;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

const STDERR: c_int = libc::STDERR_FILENO;

/// The device and inode of the stderr that we found. None if there was none.
static ORIGINAL: OnceBox<Option<(u64, u64)>> = OnceBox::new();
static SPARE: AtomicI32 = AtomicI32::new(-1);

/// Call before any create or open. Only the first call counts.
pub fn remember() {
    // SAFETY: only asks. What the program has opened itself is, as a rule, closed on exec.
    let is_inherited = || unsafe { libc::fcntl(STDERR, libc::F_GETFD) } == 0;
    ORIGINAL.get_or_init(|| Box::new(identity(STDERR).filter(|_| is_inherited())));
}

/// Follows the program's own redirections. Safe inside a signal handler.
pub fn write(text: &str) {
    // In a process that never had a stderr, a file with its number is the program's own output.
    if ORIGINAL.get() != Some(&None) || !is_file(STDERR) {
        write_to(STDERR, text);
    }
}

/// Keeps a duplicate, anew if the program has closed it. No program that this one runs inherits it.
pub fn keep() {
    if !is_original(SPARE.load(Relaxed)) && is_original(STDERR) {
        // SAFETY: makes a new descriptor, or fails.
        let from = |first: c_int| unsafe { libc::fcntl(STDERR, libc::F_DUPFD_CLOEXEC, first) };
        // Above those that programs choose by number, if the limit on open files allows.
        SPARE.store([100, 10].into_iter().map(from).find(|&it| it >= 0).unwrap_or(-1), Relaxed);
    }
}

/// In a forked child. If that became a daemon, a duplicate would keep a reader of the pipe waiting.
pub fn let_go() {
    let spare = SPARE.swap(-1, Relaxed);
    if is_original(spare) {
        // SAFETY: the descriptor is ours.
        unsafe { libc::close(spare) };
    }
}

/// For a report that must not land in a file of the program's. False if no descriptor leads elsewhere.
pub fn write_to_original(text: &str) -> bool {
    // A file with no name is a capture, such as pytest's, that nobody may read any more.
    let to = [STDERR, SPARE.load(Relaxed)].into_iter().find(|&to| is_original(to) && has_name(to));
    let is_for_user = is_original(STDERR) || metadata(STDERR).is_some_and(|it| !it.is_file());
    to.or(is_for_user.then_some(STDERR)).inspect(|&to| write_to(to, text)).is_some()
}

fn write_to(descriptor: c_int, text: &str) {
    let mut pipe = libc::pollfd { fd: descriptor, events: 0, revents: 0 };
    // SAFETY: only asks whether the reader has gone, in which case a write would raise SIGPIPE.
    if unsafe { libc::poll(&mut pipe, 1, 0) } <= 0 && !may_hold_data(descriptor) {
        let _ = borrow(descriptor).map(|mut file| file.write_all(text.as_bytes()));
    }
}

/// libnetcdf and HDF5 open every file for reading too. Of such files, only the one that we found, and a
/// capture, which has no name, can be a log.
fn may_hold_data(descriptor: c_int) -> bool {
    // SAFETY: only asks.
    let access = unsafe { libc::fcntl(descriptor, libc::F_GETFL) } & libc::O_ACCMODE;
    let mut start = [1; 4];
    access != libc::O_WRONLY && is_file(descriptor) && {
        borrow(descriptor).map(|file| file.read_at(&mut start, 0));
        matches!(&start, [b'C', b'D', b'F', 1..=5] | b"\x89HDF" | [0, 0, 0, 0])
            || (has_name(descriptor) && !is_original(descriptor))
    }
}

fn has_name(descriptor: c_int) -> bool {
    metadata(descriptor).is_some_and(|it| it.nlink() > 0)
}

fn is_file(descriptor: c_int) -> bool {
    metadata(descriptor).is_some_and(|it| it.is_file())
}

fn is_original(descriptor: c_int) -> bool {
    identity(descriptor).is_some_and(|it| ORIGINAL.get() == Some(&Some(it)))
}

fn identity(descriptor: c_int) -> Option<(u64, u64)> {
    metadata(descriptor).map(|it| (it.dev(), it.ino()))
}

fn metadata(descriptor: c_int) -> Option<Metadata> {
    borrow(descriptor)?.metadata().ok()
}

fn borrow(descriptor: c_int) -> Option<ManuallyDrop<File>> {
    // SAFETY: it is never closed through this, and calls on one that is not open only fail.
    (descriptor >= 0).then(|| ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }))
}
