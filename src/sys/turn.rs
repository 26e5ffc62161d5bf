//! After a `fork`, which process was the last to write a file that several have open, and what it
//! has left for the others to read.

use super::procfs::is_running;
use super::shared_log::SharedLog;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

/// Memory that forked processes share.
struct Shared {
    /// The process that holds the [`TurnGuard`], or 0.
    busy: AtomicI32,
    /// How often the turn has been taken.
    count: AtomicU64,
    /// The count when a process last changed or closed the file, and that process.
    claimed_at: AtomicU64,
    claimant: AtomicI32,
    /// The count when the file was last saved.
    saved_at: AtomicU64,
    has_child_flushed: AtomicBool,
    /// What the log holds, of all the bytes that have ever been appended to it.
    log_start: AtomicU64,
    log_end: AtomicU64,
}

pub struct Turn {
    shared: NonNull<Shared>,
    /// The count when this process, or its parent before the fork, last took the turn.
    seen: AtomicU64,
    log: Option<SharedLog>,
    /// How far this process has read or written the log.
    log_seen: AtomicU64,
}

// SAFETY: it owns a mapping that is only reached as atomics.
unsafe impl Send for Turn {}
// SAFETY: as above.
unsafe impl Sync for Turn {}

impl Turn {
    pub fn new() -> Option<Self> {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping, whose failure is checked.
        let at =
            unsafe { libc::mmap(std::ptr::null_mut(), size_of::<Shared>(), access, flags, -1, 0) };
        let shared = NonNull::new(at.cast()).filter(|_| at != libc::MAP_FAILED)?;
        Some(Self { shared, seen: 0.into(), log: SharedLog::new().ok(), log_seen: 0.into() })
    }

    fn shared(&self) -> &Shared {
        // SAFETY: the mapping starts as zeros, and lives as long as `self`.
        unsafe { self.shared.as_ref() }
    }

    /// Whether another process has taken the turn since this one had it.
    pub fn is_lost(&self) -> bool {
        self.shared().count.load(SeqCst) != self.seen.load(SeqCst)
    }

    /// Whether another process has changed or closed the file since this one had the turn, and has
    /// saved it or still may.
    pub fn is_claimed(&self) -> bool {
        let Shared { claimed_at, claimant, saved_at, .. } = self.shared();
        let seen = self.seen.load(SeqCst);
        claimed_at.load(SeqCst) > seen
            && (is_running(claimant.load(SeqCst)) || saved_at.load(SeqCst) > seen)
    }

    pub fn has_log(&self) -> bool {
        self.log.is_some()
    }

    /// Whether another process has appended to the log since this one read it.
    pub fn has_news(&self) -> bool {
        self.shared().log_end.load(SeqCst) != self.log_seen.load(SeqCst)
    }

    /// Whether any child has synced or closed the file, or called `exit`, without having changed it.
    pub fn has_child_flushed(&self) -> bool {
        self.shared().has_child_flushed.load(SeqCst)
    }

    pub fn note_child_flushed(&self) {
        self.shared().has_child_flushed.store(true, SeqCst);
    }

    /// Waits until no other process or thread is taking the turn, saving, or using the log.
    pub fn lock(&self) -> TurnGuard<'_> {
        let (busy, us, mut expected) = (&self.shared().busy, std::process::id() as i32, 0);
        while let Err(pid) = busy.compare_exchange(expected, us, SeqCst, SeqCst) {
            expected = if is_running(pid) { 0 } else { pid };
            std::thread::sleep(Duration::from_millis(1));
        }
        TurnGuard(self)
    }
}

pub struct TurnGuard<'a>(&'a Turn);

impl TurnGuard<'_> {
    pub fn take(&self) {
        self.0.seen.store(self.0.shared().count.fetch_add(1, SeqCst) + 1, SeqCst);
    }

    /// Call with the turn taken. Other processes are then to leave the file alone.
    pub fn claim(&self) {
        self.0.shared().claimant.store(std::process::id() as i32, SeqCst);
        self.0.shared().claimed_at.store(self.0.seen.load(SeqCst), SeqCst);
    }

    /// Call with the turn taken, once the file has been saved.
    pub fn note_save(&self) {
        self.0.shared().saved_at.store(self.0.seen.load(SeqCst), SeqCst);
    }

    fn log_range(&self) -> (u64, u64) {
        (self.0.shared().log_start.load(SeqCst), self.0.shared().log_end.load(SeqCst))
    }

    /// Lends the bytes from `from` to `to`, which then count as seen.
    fn with_log(
        &mut self,
        (from, to): (u64, u64),
        work: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        if let Some(log) = self.0.log.as_ref().filter(|_| from < to) {
            let start = self.log_range().0;
            let part = |bytes: &mut [u8]| work(&mut bytes[(from - start) as usize..]);
            // SAFETY: the log is only used under the one guard.
            unsafe { log.with_bytes((to - start) as usize, part) }?;
        }
        self.0.log_seen.store(to, SeqCst);
        Ok(())
    }

    /// Appends `len` bytes to the log, which `fill` provides.
    pub fn append(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let end = self.log_range().1;
        self.with_log((end, end + len as u64), fill)?;
        self.0.shared().log_end.store(end + len as u64, SeqCst);
        Ok(())
    }

    /// Gives `read` what other processes have appended since the last time.
    pub fn read_news(&mut self, read: impl FnOnce(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let (start, end) = self.log_range();
        self.with_log((start.max(self.0.log_seen.load(SeqCst)), end), |bytes| read(bytes))
    }

    pub fn clear_log(&mut self) {
        let (start, end) = self.log_range();
        if let Some(log) = self.0.log.as_ref().filter(|_| start < end) {
            self.0.shared().log_start.store(end, SeqCst);
            log.clear((end - start) as usize);
        }
    }
}

impl Drop for TurnGuard<'_> {
    fn drop(&mut self) {
        self.0.shared().busy.store(0, SeqCst);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // SAFETY: our own mapping.
        unsafe { libc::munmap(self.shared.as_ptr().cast(), size_of::<Shared>()) };
    }
}
