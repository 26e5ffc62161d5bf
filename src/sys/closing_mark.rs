//! A sign to other processes that a file's writer has closed it, and will soon be done.
//!
//! It is a lock on a byte that no file has. It works with or without HDF5's own lock, which would only
//! make the other's open fail. A file system that has no locks shows no mark.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

const MARKED_BYTE: i64 = i64::MAX - 0x6e63_6764;
/// The mark of a process that was killed lasts as long as its forked children have the file.
const PATIENCE: Duration = Duration::from_secs(600);

/// The file is marked until this is dropped.
pub struct ClosingMark(Arc<File>);

impl ClosingMark {
    pub fn set(file: Arc<File>) -> Self {
        lock_byte(&file, libc::F_OFD_SETLK, libc::F_WRLCK);
        Self(file)
    }
}

impl Drop for ClosingMark {
    fn drop(&mut self) {
        lock_byte(&self.0, libc::F_OFD_SETLK, libc::F_UNLCK);
    }
}

/// Returns once the file at `path`, if there is one, has no mark.
pub fn wait_for_other_processes(path: &Path) {
    let Ok(file) = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path) else {
        return;
    };
    let is_mark = |lock: libc::flock| {
        c_int::from(lock.l_type) != libc::F_UNLCK && lock.l_start == MARKED_BYTE
    };
    let start = Instant::now();
    while lock_byte(&file, libc::F_OFD_GETLK, libc::F_RDLCK).is_some_and(is_mark)
        && start.elapsed() < PATIENCE
    {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn lock_byte(file: &File, command: c_int, kind: c_int) -> Option<libc::flock> {
    let (l_type, l_whence) = (kind as i16, libc::SEEK_SET as i16);
    let mut lock = libc::flock { l_type, l_whence, l_start: MARKED_BYTE, l_len: 1, l_pid: 0 };
    // SAFETY: an open descriptor and a complete request.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } == 0).then_some(lock)
}
