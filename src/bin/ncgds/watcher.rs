//! Completes the report of a program that has ended without doing so itself: by `_exit`, as `dash` does,
//! by a signal, or with no stderr.
//!
//! The watcher is not the program's parent, which would have to pass signals on, and would double those
//! that are sent to the whole job. Nor is it a child, for which the program might wait.

use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;

use libc::STDERR_FILENO;
use ncgds::config::ReportTo;
use ncgds::report::{collect_ended, job_log};
use ncgds::sys::procfs::ProcessId;
use ncgds::sys::{signals, spool};

/// Watches this process, which is about to become `program`. With a report for stderr, it gives the log
/// that then gathers all that the program starts. Where no watcher can be had, there is no such log.
pub fn start(to: &ReportTo, program: &str) -> Option<PathBuf> {
    let owner = ProcessId::own().filter(|_| !adopts_orphans())?;
    // SAFETY: gives a new descriptor, which is closed on exec, or fails.
    let ended = unsafe { libc::syscall(libc::SYS_pidfd_open, libc::getpid(), 0) } as RawFd;
    (ended > STDERR_FILENO).then_some(())?;
    if let ReportTo::File(_) = to {
        detach(&[ended], || {
            // Whoever reads the program's stderr to its end then finds the report complete.
            let stderr_of =
                |process: &str| std::fs::read_link(format!("/proc/{process}/fd/2")).ok();
            while !has_ended(ended, 1000) && stderr_of(&owner.pid.to_string()) == stderr_of("self")
            {
            }
            if !has_ended(ended, 0) {
                close(STDERR_FILENO);
                while !has_ended(ended, -1) {}
            }
            collect_ended();
        });
        return None;
    }
    // An outer `ncgds run` may own the log, or have a watcher that has locked it.
    let log = job_log::own(to)?;
    let (lock, name) = (spool::lock(&log, 0)?, job_log::name(program));
    let is_watched = detach(&[ended, lock.as_raw_fd()], || {
        while !has_ended(ended, -1) {}
        job_log::finish(owner, &name);
        let _ = std::fs::remove_file(&log);
        collect_ended();
    });
    (is_watched || std::fs::remove_file(&log).is_err()).then_some(log)
}

/// The first process of a container does, for one. The watcher would become its child.
fn adopts_orphans() -> bool {
    let mut is_subreaper: libc::c_int = 0;
    // SAFETY: stores the answer in a local.
    unsafe { libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut is_subreaper) };
    is_subreaper != 0 || std::process::id() == 1
}

/// Runs `work` in a grandchild that no signal but SIGKILL reaches, and that holds nothing of the program's
/// but stderr and the descriptors that are `kept`. False if there can be none.
fn detach(kept: &[RawFd], work: impl FnOnce()) -> bool {
    let in_grandchild = || {
        let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        let open: Vec<RawFd> =
            entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        open.into_iter().filter(|it| *it != STDERR_FILENO && !kept.contains(it)).for_each(close);
        let _ = std::env::set_current_dir("/");
        work();
    };
    // SAFETY: this process has one thread, so a child can do anything.
    signals::all_blocked(|| unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::setsid();
            let grandchild = libc::fork();
            (grandchild == 0).then(in_grandchild);
            libc::_exit((grandchild < 0).into());
        }
        (child > 0).then(|| libc::waitpid(child, &mut status, 0)).is_some() && status == 0
    })
}

/// Waits at most so many `milliseconds`, or with -1 for as long as it takes.
fn has_ended(process: RawFd, milliseconds: i32) -> bool {
    let mut request = libc::pollfd { fd: process, events: libc::POLLIN, revents: 0 };
    // SAFETY: the request outlives the call.
    unsafe { libc::poll(&mut request, 1, milliseconds) > 0 }
}

fn close(descriptor: RawFd) {
    // SAFETY: in the watcher, nothing that has used it runs again.
    unsafe { libc::close(descriptor) };
}
