//! This process's scoreboard.

use super::collect::{SCOREBOARD, collect_ended};
use super::readings::{Meter, Readings};
use super::snapshot::{Books, Destination, Label, Snapshot, snapshot};
use super::totals::Identity;
use super::{job_log, remedies};
use crate::config::{self, ReportTo, cpus, ranks};
use crate::error::text;
use crate::sys::float_env::FloatEnv;
use crate::sys::guard::uninterrupted;
use crate::sys::per_process::PerProcess;
use crate::sys::process::{hostname, monotonic_micros};
use crate::sys::scoreboard::{Row, Scoreboard, values_of};
use crate::sys::signals::Section;
use crate::sys::{lock, memory, spool, workers};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

pub static LIVE: PerProcess<Live> = PerProcess::new();
/// When the process started, as far as we know.
pub static ORIGIN: AtomicU64 = AtomicU64::new(0);

pub struct Live {
    pub board: &'static Scoreboard,
    meters: Row,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// The setting at the latest open.
    pub to: Option<ReportTo>,
    pub books: Books,
    row_of_books: Option<Row>,
    /// How often each file has been opened, by a hash.
    pub opens: FxHashMap<u64, u8>,
    /// The notes that a table has spelled out.
    pub notes_told: Vec<String>,
}

fn destination(to: &ReportTo) -> Option<Destination> {
    let ReportTo::File(path) = to else { return Destination::new(&job_log::find(to)?, true) };
    let _ = std::fs::File::create_new(path);
    Destination::new(path, false)
}

impl Live {
    /// Made at the first use, which in a forked child is its first use of a file.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        LIVE.get().or_else(|| uninterrupted(|| LIVE.get_or_make(Self::new)))
    }

    fn new() -> Self {
        let (to, mut state, _traps) =
            (config::report_now(), State::default(), FloatEnv::mask_traps());
        // A pool may replace its workers for days before any process exits.
        to.is_some().then(collect_ended);
        let start_microseconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let (pid, hostname, world_rank) =
            (std::process::id(), text(&hostname()), ranks::in_whole_job());
        state.books.sums.identity = Identity { pid, hostname, world_rank, start_microseconds };
        let path =
            to.as_ref().and_then(|_| spool::create(&format!("{SCOREBOARD}-{start_microseconds}")));
        let board = Scoreboard::new(path);
        let live =
            Self { board, meters: board.add(&Label::Meters, Meter::COUNT), state: state.into() };
        live.report_to(to);
        live
    }

    #[inline]
    pub fn meter(&self, meter: Meter) -> &AtomicU64 {
        &self.meters.counters[meter as usize]
    }

    /// Brings the meters up to date that copy what others keep.
    #[inline]
    pub fn catch_up(&self, now: u64) {
        let set = |meter, value| self.meter(meter).store(value, Relaxed);
        set(Meter::Elapsed, now.saturating_sub(ORIGIN.load(Relaxed)));
        set(Meter::Threads, workers::threads() as u64);
        set(Meter::PeakWorkers, workers::peak() as u64);
        set(Meter::PeakMemory, memory::peak() as u64);
        set(Meter::MemoryBudget, memory::budget() as u64);
    }

    pub fn with_state<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        let _section = Section::enter();
        work(&mut lock(&self.state))
    }

    /// Puts them on the scoreboard. Their old row goes only once the new one is whole.
    pub fn show_books(&self) {
        let new_row = |books: &Books| self.board.add(&Label::Books(books.clone().into()), 0);
        self.with_state(|state| state.row_of_books = Some(new_row(&state.books)));
    }

    pub fn reports_to(&self, to: &ReportTo) -> bool {
        self.with_state(|state| state.to.as_ref() == Some(to) && state.books.destination.is_some())
    }

    pub fn report_to(&self, to: Option<ReportTo>) {
        let destination = to.as_ref().and_then(destination);
        self.with_state(|state| (state.books.destination, state.to) = (destination, to));
        self.show_books();
    }

    /// Call before the figures are reported.
    pub fn readings(&self) -> Readings {
        self.catch_up(monotonic_micros());
        let mut readings = Readings(values_of(self.meters.counters));
        // To find the job's CPUs takes a while.
        if remedies::has_waited_for_compression(&readings) && readings.get(Meter::JobCpus) == 0 {
            self.meter(Meter::JobCpus).store(cpus::of_job_if_more().unwrap_or(1) as u64, Relaxed);
            readings = Readings(values_of(self.meters.counters));
        }
        readings
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        self.readings();
        self.show_books();
        snapshot(&self.with_state(|_| self.board.words()))
    }
}
