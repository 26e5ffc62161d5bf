//! The signals that one thread has set aside. Its handlers add to them, so nothing here may take a
//! lock or call `malloc`.

use super::all_blocked;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, Ordering::Relaxed};

const FIRST_CAPACITY: usize = 32;
/// From this number on, the system queues each signal. Of a lower one it keeps one at a time.
const FIRST_QUEUED: i32 = 32;

pub struct Deferred {
    /// A mapping of our own, while there are any.
    signals: AtomicPtr<libc::siginfo_t>,
    len: AtomicUsize,
    /// The process that they were sent to.
    process: AtomicU32,
}

static THREADS_WITH_ANY: AtomicUsize = AtomicUsize::new(0);

/// False if no thread has a signal set aside. It is quicker to ask than to find one's own.
#[inline(always)]
pub fn are_there_any() -> bool {
    THREADS_WITH_ANY.load(Relaxed) != 0
}

/// The size of the mapping that holds `len` signals.
fn bytes_for(len: usize) -> usize {
    len.next_power_of_two().max(FIRST_CAPACITY) * size_of::<libc::siginfo_t>()
}

impl Deferred {
    pub const fn new() -> Self {
        Self {
            signals: AtomicPtr::new(null_mut()),
            len: AtomicUsize::new(0),
            process: AtomicU32::new(0),
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    /// Call with signals blocked. It lasts until the next change.
    fn all(&self) -> &[libc::siginfo_t] {
        match self.len.load(Relaxed) {
            0 => &[],
            // SAFETY: so many have been stored.
            len => unsafe { std::slice::from_raw_parts(self.signals.load(Relaxed), len) },
        }
    }

    /// False if there is no memory for it.
    pub fn add(&self, signal: &libc::siginfo_t) -> bool {
        all_blocked(|| {
            if self.process.load(Relaxed) != std::process::id() {
                self.clear(|_| ());
                self.process.store(std::process::id(), Relaxed);
            }
            let number = signal.si_signo;
            if number < FIRST_QUEUED && self.all().iter().any(|it| it.si_signo == number) {
                return true;
            }
            let (old, len) = (self.signals.load(Relaxed), self.len.load(Relaxed));
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: our own mapping, which is checked and has room for one more.
            unsafe {
                let room = match len {
                    0 => libc::mmap(null_mut(), bytes_for(1), access, private, -1, 0),
                    _ => {
                        let (from, to) = (bytes_for(len), bytes_for(len + 1));
                        libc::mremap(old.cast(), from, to, libc::MREMAP_MAYMOVE)
                    }
                };
                if room == libc::MAP_FAILED {
                    return false;
                }
                room.cast::<libc::siginfo_t>().add(len).write(*signal);
                self.signals.store(room.cast(), Relaxed);
            }
            self.len.store(len + 1, Relaxed);
            THREADS_WITH_ANY.fetch_add((len == 0).into(), Relaxed);
            true
        })
    }

    /// Sends each to this thread again, as it first came. The handlers may never return, so they run
    /// only once nothing is left to do here.
    #[cold]
    pub fn deliver(&self) {
        // SAFETY: a thread may send itself any signal, with any sender.
        let send = |signal: &libc::siginfo_t| unsafe {
            let (process, thread) = (libc::getpid(), libc::syscall(libc::SYS_gettid));
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal.si_signo, signal);
        };
        all_blocked(|| self.clear(|signals| signals.iter().for_each(send)));
    }

    /// Call with signals blocked. `last_use` gets those of this process: a forked child starts with
    /// no signal pending.
    fn clear(&self, last_use: impl FnOnce(&[libc::siginfo_t])) {
        let signals = self.all();
        if signals.is_empty() {
            return;
        }
        if self.process.load(Relaxed) == std::process::id() {
            last_use(signals);
        }
        self.len.store(0, Relaxed);
        THREADS_WITH_ANY.fetch_sub(1, Relaxed);
        // SAFETY: our own mapping, which nothing uses any more.
        unsafe { libc::munmap(signals.as_ptr().cast_mut().cast(), bytes_for(signals.len())) };
    }
}
