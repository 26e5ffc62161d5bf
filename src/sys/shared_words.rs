//! Words of a file, as memory. What is stored in them outlives the process.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;

/// Adds `count` zeros to a file that is open for writing and reading, and maps them for good. The
/// file's length must be a whole number of pages, and nobody may shorten it.
pub fn append(file: File, count: usize) -> io::Result<&'static [AtomicU64]> {
    let (offset, bytes) = (file.metadata()?.len() as i64, count * size_of::<AtomicU64>());
    super::limits::check_room(&file, bytes)?;
    let (access, null) = (libc::PROT_READ | libc::PROT_WRITE, std::ptr::null_mut());
    // SAFETY: a new mapping, whose failure is checked. It is aligned, and never unmapped.
    unsafe {
        // A hole would raise SIGBUS once the file system is full.
        loop {
            match libc::posix_fallocate(file.as_raw_fd(), offset, bytes as i64) {
                0 => break,
                libc::EINTR => {}
                error => return Err(io::Error::from_raw_os_error(error)),
            }
        }
        match libc::mmap(null, bytes, access, libc::MAP_SHARED, file.as_raw_fd(), offset) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(std::slice::from_raw_parts(start.cast(), count)),
        }
    }
}
