//! After a `fork`, which process is the first to write a file that both have open.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;

const UNTAKEN: i32 = 0;
const TAKEN: i32 = -1;

/// A word of memory that forked processes share: untaken, taken, or the pid of a child at work.
pub struct Turn(NonNull<AtomicI32>);

// SAFETY: it owns a mapping that is only reached as an atomic.
unsafe impl Send for Turn {}
// SAFETY: as above.
unsafe impl Sync for Turn {}

impl Turn {
    pub fn new() -> Option<Self> {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping, whose failure is checked.
        let word = unsafe { libc::mmap(std::ptr::null_mut(), 4, access, flags, -1, 0) };
        NonNull::new(word.cast()).filter(|_| word != libc::MAP_FAILED).map(Self)
    }

    fn word(&self) -> &AtomicI32 {
        // SAFETY: the mapping starts as zeros, and lives as long as `self`.
        unsafe { self.0.as_ref() }
    }

    /// Runs `write` if nobody has taken the turn yet.
    pub fn if_first<R>(&self, write: impl FnOnce() -> R) -> Option<R> {
        self.word().compare_exchange(UNTAKEN, std::process::id() as i32, SeqCst, SeqCst).ok()?;
        let result = write();
        self.word().store(TAKEN, SeqCst);
        Some(result)
    }

    /// Takes the turn, once no other process is inside [`Turn::if_first`].
    pub fn take(self) {
        while let Err(pid @ 1..) = self.word().compare_exchange(UNTAKEN, TAKEN, SeqCst, SeqCst)
            && is_running(pid)
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// A process that has been killed stays a zombie until its parent waits for it.
fn is_running(pid: i32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    status.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with(['Z', 'X']))
}

impl Drop for Turn {
    fn drop(&mut self) {
        // SAFETY: our own mapping.
        unsafe { libc::munmap(self.0.as_ptr().cast(), 4) };
    }
}
