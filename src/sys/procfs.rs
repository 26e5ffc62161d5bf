//! Which processes there are, by what `/proc` says of them.

use std::fs::File;
use std::io::Read as _;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Unlike a pid, it is never given to another process. An `exec` keeps it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ProcessId {
    pub pid: u32,
    /// In ticks since the machine started.
    pub started: u64,
}

/// What the file `stat` says of a process, or of one thread.
struct Status {
    id: ProcessId,
    parent: u32,
    /// A zombie has not, while it still has other threads.
    has_ended: bool,
    is_exiting: bool,
}

impl Status {
    fn read(folder: &Path) -> Option<Self> {
        const PF_EXITING: u32 = 0x4;
        // The fields that we need come early, so one read is enough.
        let mut start = [0; 512];
        let length = File::open(folder.join("stat")).ok()?.read(&mut start).ok()?;
        let text = String::from_utf8_lossy(&start[..length]);
        let after_name: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        let [state, parent, _, _, _, _, flags, .., threads, _, started] = *after_name.get(..20)?
        else {
            return None;
        };
        let pid = text.split(' ').next()?.parse().ok()?;
        Some(Self {
            id: ProcessId { pid, started: started.parse().ok()? },
            parent: parent.parse().ok()?,
            has_ended: matches!((state, threads), ("Z" | "X", "0" | "1")),
            is_exiting: flags.parse::<u32>().ok()? & PF_EXITING != 0,
        })
    }

    /// Of the process with this name in `/proc`. None once it has ended.
    fn of(name: impl std::fmt::Display) -> Option<Self> {
        Self::read(format!("/proc/{name}").as_ref()).filter(|status| !status.has_ended)
    }
}

/// Whether a process exists, and has a thread that has not begun to exit.
pub fn is_running(pid: i32) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| Status::read(&thread.path())).any(|status| !status.is_exiting)
}

impl ProcessId {
    pub fn own() -> Option<Self> {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        // It differs from this process's in a forked child.
        static PID: AtomicU32 = AtomicU32::new(0);
        let pid = std::process::id();
        if PID.load(Acquire) == pid {
            return Some(Self { pid, started: STARTED.load(Relaxed) });
        }
        let own = Status::of("self")?.id;
        STARTED.store(own.started, Relaxed);
        PID.store(own.pid, Release);
        Some(own)
    }

    /// This process, its parent, and so on.
    pub fn lineage() -> impl Iterator<Item = Self> {
        std::iter::successors(Status::of("self"), |child| Status::of(child.parent)).map(|it| it.id)
    }

    /// It is also true for as long as another process runs under the same pid.
    pub fn may_be_running(self) -> bool {
        std::fs::read_link(format!("/proc/{}/exe", self.pid)).is_ok()
            || Status::of(self.pid).is_some_and(|status| status.id == self)
    }
}
