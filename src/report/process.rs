//! The report over the life of a process: its start, its forks and its end.

use super::no_files::{self, Standing};
use super::totals::{self, Books};
use super::{children, clock, meters, summary};
use crate::config::{ReportTo, name, value};
use crate::error::printable;
use crate::stderr;
use crate::sys::float_env::FloatEnv;
use crate::sys::guard::contain;
use crate::sys::{memory, process, signals, workers};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// A report is or may be wanted, so forks and the exit are watched.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static HAS_OPENED: AtomicBool = AtomicBool::new(false);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);
static HAS_ASKED: AtomicBool = AtomicBool::new(false);
/// The parent's id, if the setting was there when we were loaded. A forked child has none.
static STARTED_BY: AtomicU32 = AtomicU32::new(NOBODY);
const NOBODY: u32 = u32::MAX;

/// `NCGDS_REPORT` as it is now. A bad value is for the next open to complain of.
fn wanted() -> Option<ReportTo> {
    let text = std::env::var_os(name::REPORT)?;
    value::report(Some(text.as_bytes().trim_ascii()).filter(|text| !text.is_empty())?).ok()
}

/// Says that the program has asked for ncgds. If a table or a summary is wanted at exit, whenever
/// that was set, and no file has come by then, a line on stderr says so.
pub fn expect_files() {
    HAS_ASKED.store(true, Relaxed);
    watch();
    if wanted() == Some(ReportTo::Summary) {
        stderr::keep();
    }
}

/// Call before a create or open that is to be reported.
pub fn start(to: &ReportTo) {
    watch();
    if *to == ReportTo::Summary {
        stderr::keep();
    }
    clock::run();
}

/// Call after each create or open, whether it is to be reported or not.
pub fn note_open(has_succeeded: bool) {
    if has_succeeded { &HAS_OPENED } else { &HAS_FAILED }.store(true, Relaxed);
}

pub(super) fn at_load() {
    let Some(to) = wanted() else { return };
    let parent = std::os::unix::process::parent_id();
    STARTED_BY.store(parent, Relaxed);
    watch();
    // Models redirect stderr before their first open. A shell that does must let go of its pipe.
    if to == ReportTo::Summary && no_files::may_use_netcdf(parent) {
        stderr::keep();
    }
}

pub(super) fn at_unload() {
    if IS_WATCHING.load(Relaxed) {
        process::after_destructors(at_end);
    }
}

fn watch() {
    if !IS_WATCHING.swap(true, Relaxed) {
        clock::set_origin();
        stderr::remember();
        process::at_fork(before_fork, in_parent, in_child);
    }
}

extern "C" fn before_fork() {
    contain(|| (wanted() == Some(ReportTo::Summary)).then(children::before_fork));
}

extern "C" fn in_parent() {}

/// A child reports only its own work, and leaves it to its parent to say that there was none.
extern "C" fn in_child() {
    contain(|| {
        HAS_ASKED.store(false, Relaxed);
        STARTED_BY.store(NOBODY, Relaxed);
        stderr::let_go();
        clock::reset();
        meters::reset();
        memory::reset_peak();
        workers::reset_peak();
        children::in_child();
        if let Some(mut books) = totals::books_unless_stuck() {
            *books = Books::EMPTY;
        }
    });
}

/// It comes once, after every exit handler and destructor that could still use a file.
extern "C" fn at_end(_: *mut std::ffi::c_void) {
    // A signal handler has called `exit` in the middle of our work, perhaps inside `malloc`.
    if !signals::in_section() {
        contain(sum_up);
    }
}

fn sum_up() {
    let _traps = FloatEnv::mask_traps();
    let books = totals::books_unless_stuck().filter(|books| books.owes_summary);
    let own = books.map(|books| summary::of_process(&books.totals()));
    children::take_back();
    let forked = children::collect().map(|children| summary::of_children(&children));
    let text: String = own.into_iter().chain(forked).collect();
    if !text.is_empty() {
        stderr::write_to_original(&text);
    } else if !HAS_OPENED.load(Relaxed)
        && matches!(wanted(), Some(ReportTo::Summary | ReportTo::Stderr))
        && let Some(line) = standing().and_then(|it| no_files::line(it, HAS_FAILED.load(Relaxed)))
    {
        stderr::write_to_original(&format!("ncgds: {}\n", printable(line.as_bytes())));
    }
}

fn standing() -> Option<Standing> {
    match (HAS_ASKED.load(Relaxed), STARTED_BY.load(Relaxed)) {
        (true, _) => Some(Standing::Asked),
        (false, NOBODY) => None,
        (false, parent) => Some(Standing::StartedBy(parent)),
    }
}
