//! After a `fork`, which process was the last to write a file that several have open.

use super::process;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

/// Memory that forked processes share.
struct Shared {
    /// The process that is taking the turn, or 0.
    busy: AtomicI32,
    /// How often the turn has been taken.
    count: AtomicU64,
    /// The process that took it last.
    taker: AtomicI32,
    /// The count when the file was last saved.
    saved_at: AtomicU64,
    has_child_closed: AtomicBool,
}

pub struct Turn {
    shared: NonNull<Shared>,
    /// The count when this process, or its parent before the fork, last took the turn.
    seen: AtomicU64,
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
        Some(Self { shared, seen: AtomicU64::new(0) })
    }

    fn shared(&self) -> &Shared {
        // SAFETY: the mapping starts as zeros, and lives as long as `self`.
        unsafe { self.shared.as_ref() }
    }

    /// Whether another process has taken the turn since this one had it.
    pub fn is_lost(&self) -> bool {
        self.shared().count.load(SeqCst) != self.seen.load(SeqCst)
    }

    /// Whether the turn is lost, but to a process that has ended, and none has saved the file since.
    pub fn is_abandoned(&self) -> bool {
        let Shared { taker, saved_at, .. } = self.shared();
        self.is_lost()
            && !is_running(taker.load(SeqCst))
            && saved_at.load(SeqCst) <= self.seen.load(SeqCst)
    }

    /// Takes the turn and runs `save`, unless the turn is lost. Others wait until that is done.
    pub fn save_unless_lost<E>(
        &self,
        save: impl FnOnce() -> Result<(), E>,
    ) -> Option<Result<(), E>> {
        let _busy = self.enter();
        (!self.is_lost()).then(|| {
            self.advance();
            save().map(|()| self.note_save())
        })
    }

    /// Whether any child has closed the file without having changed it.
    pub fn has_child_closed(&self) -> bool {
        self.shared().has_child_closed.load(SeqCst)
    }

    pub fn note_child_closed(&self) {
        self.shared().has_child_closed.store(true, SeqCst);
    }

    /// Call with the turn taken, once the file has been saved.
    pub fn note_save(&self) {
        self.shared().saved_at.fetch_max(self.seen.load(SeqCst), SeqCst);
    }

    /// Takes the turn. True if it had been lost.
    pub fn take(&self) -> bool {
        let _busy = self.enter();
        let was_lost = self.is_lost();
        self.advance();
        was_lost
    }

    fn advance(&self) {
        self.shared().taker.store(std::process::id() as i32, SeqCst);
        self.seen.store(self.shared().count.fetch_add(1, SeqCst) + 1, SeqCst);
    }

    fn enter(&self) -> Busy<'_> {
        let (busy, us, mut expected) = (&self.shared().busy, std::process::id() as i32, 0);
        while let Err(pid) = busy.compare_exchange(expected, us, SeqCst, SeqCst) {
            expected = if is_running(pid) { 0 } else { pid };
            std::thread::sleep(Duration::from_millis(1));
        }
        Busy(busy)
    }
}

struct Busy<'a>(&'a AtomicI32);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.store(0, SeqCst);
    }
}

fn is_running(pid: i32) -> bool {
    process::is_exiting(pid as u32) == Some(false)
}

impl Drop for Turn {
    fn drop(&mut self) {
        // SAFETY: our own mapping.
        unsafe { libc::munmap(self.shared.as_ptr().cast(), size_of::<Shared>()) };
    }
}
