//! Writing to stderr, and never into a netCDF file that has its number.
//!
//! Some programs, such as NCO's, close stderr before they exit. Others never had one. Either way,
//! the next file that they open gets its number. Only a file that libnetcdf may have opened can
//! be told from a redirection.

use once_cell::race::OnceBox;
use std::ffi::c_int;
use std::fs::{File, Metadata};
use std::io::{IsTerminal as _, Write as _};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

const STDERR: c_int = libc::STDERR_FILENO;
/// Above the descriptors that programs choose by number, if the limit on open files allows.
const FIRST_SPARES: [c_int; 2] = [100, 10];

/// The device and inode of the stderr that we found. None if there was none.
static ORIGINAL: OnceBox<Option<(u64, u64)>> = OnceBox::new();
static WAS_MISSING: AtomicBool = AtomicBool::new(false);
static SPARE: AtomicI32 = AtomicI32::new(-1);
static MAY_DUPLICATE: AtomicBool = AtomicBool::new(true);

/// For the cause of an error, which is worth more than a report. Safe inside a signal handler.
pub fn write_error(text: &str) {
    // In a process that never had a stderr, a file with its number is the program's own output.
    let has_had_one = ORIGINAL.get().is_some_and(Option::is_some);
    if (has_had_one && is_write_only(STDERR)) || is_terminal_or_pipe(STDERR) {
        write_to(STDERR, text);
    } else {
        write(text);
    }
}

/// Follows the program's own redirections, unless stderr has been found closed.
pub fn write(text: &str) {
    if !WAS_MISSING.load(Relaxed) || is_original(STDERR) {
        write_to(STDERR, text);
    }
}

/// Call before a create or open, whose file would get the number of a closed stderr.
pub fn before_open() {
    remember();
    if descriptor_flags() < 0 {
        WAS_MISSING.store(true, Relaxed);
    }
}

/// Call as early as possible, for [`write_to_original`]. Only the first call counts.
pub fn remember() {
    // What a process has inherited is not closed on exec. Nor is what libnetcdf has opened before
    // Python loaded us.
    let is_inherited = || descriptor_flags() == 0 && !holds_data(STDERR);
    if ORIGINAL.get_or_init(|| Box::new(identity(STDERR).filter(|_| is_inherited()))).is_none() {
        WAS_MISSING.store(true, Relaxed);
    }
}

/// Keeps a duplicate, anew if the program has closed it. No program that this one runs inherits it.
pub fn keep() {
    if MAY_DUPLICATE.load(Relaxed) && !is_original(SPARE.load(Relaxed)) && is_original(STDERR) {
        // SAFETY: makes a new descriptor, or fails.
        let from = |first: c_int| unsafe { libc::fcntl(STDERR, libc::F_DUPFD_CLOEXEC, first) };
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

/// For a report that the program knows nothing of. Writes nothing if no descriptor leads there.
pub fn write_to_original(text: &str) {
    let to = [STDERR, SPARE.load(Relaxed)].into_iter().find(|&it| is_original(it));
    // What we found may have been a capture, such as pytest's, that has ended since.
    let is_deleted = |to| metadata(to).is_some_and(|it| it.is_file() && it.nlink() == 0);
    match to {
        Some(to) if is_deleted(to) && is_terminal_or_pipe(STDERR) => write_to(STDERR, text),
        Some(to) => write_to(to, text),
        None => {}
    }
}

fn write_to(descriptor: c_int, text: &str) {
    if !holds_data(descriptor) {
        let _ = borrow(descriptor).map(|mut file| file.write_all(text.as_bytes()));
    }
}

/// Whether it leads to a file that starts as a classic or an HDF5 file does, or with a hole.
fn holds_data(descriptor: c_int) -> bool {
    let mut start = [0; 4];
    !is_write_only(descriptor)
        && metadata(descriptor).is_some_and(|it| it.is_file())
        && borrow(descriptor).is_some_and(|file| file.read_exact_at(&mut start, 0).is_ok())
        && matches!(&start, [b'C', b'D', b'F', 1..=5] | b"\x89HDF" | [0, 0, 0, 0])
}

/// No file that libnetcdf or HDF5 holds open is.
fn is_write_only(descriptor: c_int) -> bool {
    // SAFETY: only asks.
    unsafe { libc::fcntl(descriptor, libc::F_GETFL) & libc::O_ACCMODE == libc::O_WRONLY }
}

fn is_terminal_or_pipe(descriptor: c_int) -> bool {
    borrow(descriptor).is_some_and(|file| file.is_terminal())
        || metadata(descriptor).is_some_and(|it| it.file_type().is_fifo())
}

fn descriptor_flags() -> c_int {
    // SAFETY: only asks.
    unsafe { libc::fcntl(STDERR, libc::F_GETFD) }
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
