//! Calls on an open file that the standard library lacks.

use std::ffi::{CString, OsStr, c_int};
use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, LazyLock};

/// A file on which every call fails. It takes none of the process's descriptors.
pub fn absent() -> Arc<File> {
    // SAFETY: the system hands out no number so high, and this one is never closed.
    static ABSENT: LazyLock<Arc<File>> =
        LazyLock::new(|| Arc::new(unsafe { File::from_raw_fd(c_int::MAX) }));
    ABSENT.clone()
}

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

/// Writes `parts` one after another from `at` on, in as few calls as the system allows.
pub fn write_all_gathered(file: &File, mut at: u64, mut parts: &mut [IoSlice]) -> io::Result<()> {
    while !parts.is_empty() {
        let count = parts.len().min(libc::UIO_MAXIOV as usize) as c_int;
        // SAFETY: an open descriptor, and `IoSlice` has the layout of `iovec`.
        match unsafe { libc::pwritev64(file.as_raw_fd(), parts.as_ptr().cast(), count, at as i64) }
        {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written @ 1.. => {
                IoSlice::advance_slices(&mut parts, written as usize);
                at += written as u64;
            }
            _ => match io::Error::last_os_error() {
                error if error.kind() == io::ErrorKind::Interrupted => {}
                error => return Err(error),
            },
        }
    }
    Ok(())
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
    file_system_of(file).is_none_or(|kind| !LOCAL.contains(&kind))
}

/// False for the file systems that have no change time, or may tell an old one after an open.
pub fn has_true_times(file: &File) -> bool {
    const DOUBTFUL: [u32; 6] = [
        0x6573_5546, // FUSE, and so most mounts of object stores
        0x4d44,      // FAT
        0x2011_bab0, // exFAT
        0xff53_4d42, // CIFS
        0xfe53_4d42, // SMB 2
        0x786f_4256, // VirtualBox's shared folders
    ];
    file_system_of(file).is_some_and(|kind| !DOUBTFUL.contains(&kind))
}

fn file_system_of(file: &File) -> Option<u32> {
    // SAFETY: an open descriptor, and a local for the answer.
    unsafe {
        let mut about: libc::statfs = std::mem::zeroed();
        (libc::fstatfs(file.as_raw_fd(), &mut about) == 0).then_some(about.f_type as u32)
    }
}

/// Whether a file is on one of the file systems that [`may_report_late`] knows as local.
pub fn is_local(path: &Path) -> bool {
    // Closing any other kind of descriptor would drop the program's POSIX locks on the file.
    let file = File::options().read(true).custom_flags(libc::O_PATH).open(path);
    file.is_ok_and(|file| !may_report_late(&file))
}

/// Network file systems report the errors of earlier writes at any close, a duplicate's included.
/// But any close drops the POSIX locks that the process has on the file. So if there may be one, we
/// ask with a sync, which is slower because it also waits for the disk.
pub fn late_error(file: &File) -> io::Result<()> {
    if !may_be_locked(file)
        && let Ok(duplicate) = file.try_clone()
    {
        // SAFETY: closes only the descriptor that it has just made.
        let failed = unsafe { libc::close(duplicate.into_raw_fd()) } != 0;
        return if failed { Err(io::Error::last_os_error()) } else { Ok(()) };
    }
    match file.sync_data() {
        // The file system has no sync.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
        outcome => outcome,
    }
}

/// Whether this process may have a POSIX lock on the file. Another's lock counts too, since the
/// system names only the first that it finds.
fn may_be_locked(file: &File) -> bool {
    match first_lock(file, libc::F_OFD_GETLK) {
        Ok(lock) => lock.is_some(),
        // The older command misses the process's own locks. If it fails too, there can be none.
        Err(_) => first_lock(file, libc::F_GETLK).is_ok(),
    }
}

/// Whether the first lock on the file is a POSIX lock of this process.
pub fn has_own_lock(file: &File) -> bool {
    let lock = first_lock(file, libc::F_OFD_GETLK).ok().flatten();
    lock.is_some_and(|lock| lock.l_pid as u32 == std::process::id())
}

/// The first lock that `command` finds anywhere in the file.
fn first_lock(file: &File, command: c_int) -> io::Result<Option<libc::flock>> {
    let (l_type, l_whence) = (libc::F_WRLCK as i16, libc::SEEK_SET as i16);
    let mut lock = libc::flock { l_type, l_whence, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: an open descriptor and a complete request.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        0 => Ok(Some(lock).filter(|it| c_int::from(it.l_type) != libc::F_UNLCK)),
        _ => Err(io::Error::last_os_error()),
    }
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

/// `flock`, which fails rather than wait.
pub fn try_flock(file: &impl AsRawFd, operation: c_int) -> io::Result<()> {
    // SAFETY: it takes any descriptor.
    match unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_NB | operation) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Runs `write` under an advisory lock on the bytes, as MPI-IO takes one when it reads, patches and
/// rewrites a range. A file system without locks has no such MPI-IO to keep out.
pub fn with_range_lock<R>(file: &File, at: u64, len: usize, write: impl FnOnce() -> R) -> R {
    let set = |kind: libc::c_int| {
        let (l_start, l_len, l_whence) = (at as i64, len as i64, libc::SEEK_SET as i16);
        let range = libc::flock { l_type: kind as i16, l_whence, l_start, l_len, l_pid: 0 };
        // SAFETY: an open descriptor and a complete request.
        while unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLKW, &range) } != 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
    };
    set(libc::F_WRLCK);
    let result = write();
    set(libc::F_UNLCK);
    result
}

/// Whether `text` matches a shell pattern, in which `*` stands for `/` and a leading dot too.
pub fn matches_pattern(pattern: &[u8], text: &OsStr) -> bool {
    let both = CString::new(pattern).ok().zip(CString::new(text.as_encoded_bytes()).ok());
    // SAFETY: two C strings.
    both.is_some_and(
        |(pattern, text)| unsafe { libc::fnmatch(pattern.as_ptr(), text.as_ptr(), 0) } == 0,
    )
}
