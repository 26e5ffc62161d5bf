//! The report over the life of a process: its start, its forks and its end.

use super::collect::{collect_ended, deliver};
use super::live::{LIVE, Live, ORIGIN};
use super::snapshot::Snapshot;
use super::summary::summary;
use super::totals::Totals;
use super::{clock, job_log, meters, open_file};
use crate::config::{self, ReportTo};
use crate::error::text;
use crate::stderr;
use crate::sys::float_env::FloatEnv;
use crate::sys::guard::contain;
use crate::sys::process::{self, monotonic_micros};
use crate::sys::procfs::ProcessId;
use crate::sys::{memory, signals, workers};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A report is or may be wanted, so forks and the exit are watched.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
/// The program may ask for its figures, so its files are counted whatever the setting.
static ALWAYS_COUNTS: AtomicBool = AtomicBool::new(false);

pub fn count_from_now() {
    ALWAYS_COUNTS.store(true, Relaxed);
    prepare(config::report_now().as_ref());
}

/// Call before a create or open. False if the file is not to be counted.
pub fn start(to: Option<&ReportTo>) -> bool {
    let is_wanted = to.is_some() || ALWAYS_COUNTS.load(Relaxed);
    // Figures that were asked for before any open may have found no destination yet.
    let is_set_up = |live: &&Live| to.is_none_or(|to| live.reports_to(to));
    if is_wanted && !(meters::are_on() && LIVE.get().filter(is_set_up).is_some()) {
        prepare(to);
        meters::switch_on();
        Live::get().filter(|live| !is_set_up(live)).inspect(|live| live.report_to(to.cloned()));
    }
    is_wanted
}

/// This process's figures, open files included, and their summary. None if nothing is counted.
pub fn so_far() -> Option<(Totals, String)> {
    let _traps = FloatEnv::mask_traps();
    let process = IS_WATCHING.load(Relaxed).then(Live::get)??.snapshot()?.totals;
    Some((process.clone(), summary(&own_name(), 1, &process)))
}

pub fn at_unload() {
    IS_WATCHING.load(Relaxed).then(|| process::after_destructors(at_exit));
}

/// With a report for stderr, this process is to print it, unless one from which it descends is.
pub fn prepare(to: Option<&ReportTo>) {
    if !IS_WATCHING.swap(true, Relaxed) {
        ORIGIN.store(monotonic_micros(), Relaxed);
        stderr::remember();
        process::in_forked_child(in_child);
    }
    if to.is_some_and(|to| !matches!(to, ReportTo::File(_)) && job_log::own(to).is_some()) {
        stderr::keep();
    }
}

/// A child reports only its own work.
extern "C" fn in_child() {
    ORIGIN.store(monotonic_micros(), Relaxed);
    LIVE.forget();
    stderr::let_go();
    clock::reset();
    memory::reset_peak();
    workers::reset_peak();
}

/// It comes once, after every exit handler and destructor that could still use a file.
extern "C" fn at_exit(_: *mut std::ffi::c_void) {
    // A signal handler may have called `exit` in the middle of our work, perhaps inside `malloc`.
    if !signals::in_section() {
        contain(sum_up);
    }
}

fn sum_up() {
    let _traps = FloatEnv::mask_traps();
    // The child of a `vfork` sees its parent's.
    if let Some(live) = LIVE.get().filter(|live| live.board.pid == std::process::id()) {
        if let (Some(own), Some(to)) = (live.snapshot(), live.with_state(|it| it.to.clone())) {
            hand_in(own, &to);
        }
        live.board.path.as_ref().map(std::fs::remove_file);
    }
    collect_ended();
    ProcessId::own().inspect(|&own| job_log::finish(own, &own_name()));
}

fn hand_in(Snapshot { destination, lines, .. }: Snapshot, to: &ReportTo) {
    let is_awaited = matches!(to, ReportTo::File(_)) || job_log::find(to).is_some();
    match (to, destination.filter(|_| is_awaited).map(|it| deliver(&lines, &it))) {
        (ReportTo::File(path), Some(Err(error))) => open_file::warn_of(path, &error),
        (ReportTo::File(_), _) | (_, Some(Ok(()))) => {}
        // It has outlived the process that was to print them.
        _ => _ = !lines.is_empty() && job_log::print(to, &own_name(), lines),
    }
}

fn own_name() -> String {
    job_log::name(&text(&process::name()))
}
