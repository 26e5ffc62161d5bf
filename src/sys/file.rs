//! Calls on an open file that the standard library lacks.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

/// Reads, with zeros past the end of the file.
pub fn read_or_zero(file: &File, mut at: u64, mut buffer: &mut [u8]) -> io::Result<()> {
    while !buffer.is_empty() {
        match file.read_at(buffer, at) {
            Ok(0) => break,
            Ok(read) => (at, buffer) = (at + read as u64, &mut buffer[read..]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    buffer.fill(0);
    Ok(())
}

/// [`read_or_zero`] into a new vector.
pub fn read_vec(file: &File, at: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len)?;
    bytes.resize(len, 0);
    read_or_zero(file, at, &mut bytes).map(|()| bytes)
}

/// Makes the file reach the end of `range`, whose bytes the caller is about to write. Setting the
/// length would not do: it cuts off what another thread or process has appended meanwhile.
pub fn extend(file: &File, range: Range<u64>) -> io::Result<()> {
    let len = file.metadata()?.len();
    if len >= range.end {
        return Ok(());
    }
    let from = len.max(range.start);
    // SAFETY: an open descriptor.
    match unsafe { libc::fallocate(file.as_raw_fd(), 0, from as i64, (range.end - from) as i64) } {
        0 => Ok(()),
        _ => file.write_all_at(&[0], range.end - 1),
    }
}

/// False only for the file systems that are known to report the failure of a write at once.
pub fn may_report_late(file: &File) -> bool {
    const LOCAL: [u32; 10] = [
        0xef53,      // ext2, ext3 and ext4
        0x5846_5342, // XFS
        0x9123_683e, // Btrfs
        0x2fc1_2fc1, // ZFS
        0xf2f5_2010, // F2FS
        0xca45_1a4e, // bcachefs
        0x3153_464a, // JFS
        0x0102_1994, // tmpfs
        0x8584_58f6, // ramfs
        0x794c_7630, // overlayfs, which writes only to a local one
    ];
    // SAFETY: an open descriptor, and a local for the answer.
    unsafe {
        let mut about: libc::statfs = std::mem::zeroed();
        libc::fstatfs(file.as_raw_fd(), &mut about) != 0 || !LOCAL.contains(&(about.f_type as u32))
    }
}

/// Network file systems report the errors of earlier writes at any close, a duplicate's included.
/// Like any close, this drops the POSIX locks that the process has on the file.
pub fn late_error(file: &File) -> io::Result<()> {
    // SAFETY: closes only the descriptor that it has just made.
    let failed = unsafe {
        let duplicate = libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 0);
        duplicate >= 0 && libc::close(duplicate) != 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The bytes that the file's file system has left for ordinary users, or 0 if it does not say.
pub fn free_space(file: &File) -> u64 {
    // SAFETY: an open descriptor, and a local for the answer.
    unsafe {
        let mut about: libc::statvfs = std::mem::zeroed();
        libc::fstatvfs(file.as_raw_fd(), &mut about);
        about.f_bavail.saturating_mul(about.f_frsize)
    }
}
