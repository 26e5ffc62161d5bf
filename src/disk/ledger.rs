//! Who is transferring which bytes of one file, and whose turn is next.
//!
//! Transfers of the same bytes happen in the order in which they were entered. A direct transfer
//! never shares a page with any other, which cuFile forbids.
//!
//! A background job never waits here. If it did, every worker could end up waiting for a job that
//! is still behind them in the queue. A caller's helpers do wait, so the pool never gives them all
//! of its threads.

use crate::report::{Meter, clock};
use crate::sys::limits::page_size;
use crate::sys::workers::{Job, Signal};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub write: bool,
    pub device: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Wanted {
    pub range: Range<u64>,
    pub access: Access,
}

impl Wanted {
    /// A direct read takes whole pages. A direct write only has those that lie within its range.
    fn conflicts(&self, other: &Self) -> bool {
        let both = [self.access, other.access];
        let reads_pages = both.iter().any(|access| access.device && !access.write);
        let unit = if reads_pages { page_size() as u64 } else { 1 };
        let before = |x: &Self, y: &Self| x.range.end.div_ceil(unit) <= y.range.start / unit;
        (reads_pages || both.iter().any(|access| access.write))
            && !before(self, other)
            && !before(other, self)
    }
}

/// Oldest first. An entry that still has its job is waiting for its turn.
pub struct Ledger(Signal<Vec<(Wanted, Option<Job>)>>);

impl Default for Ledger {
    fn default() -> Self {
        Self(Signal::new(Vec::new()))
    }
}

/// Leaves the ledger when it is dropped.
pub struct Entry(pub Arc<Ledger>, pub Wanted);

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.leave(&self.1);
    }
}

fn is_clear(earlier: &[(Wanted, Option<Job>)], wanted: &Wanted) -> bool {
    earlier.iter().all(|(other, _)| !other.conflicts(wanted))
}

impl Ledger {
    /// Waits for the transfers that it conflicts with.
    pub fn enter(&self, wanted: &Wanted) {
        self.0.wait(|all| is_clear(all, wanted).then(|| all.push((wanted.clone(), None))));
    }

    /// Gives the job back if it can start now. Otherwise it is started in its turn.
    pub fn enter_job(&self, wanted: Wanted, job: Job) -> Option<Job> {
        self.0.update(|all| {
            let mut job = Some(job);
            let now = job.take_if(|_| is_clear(all, &wanted));
            all.push((wanted, job));
            now
        })
    }

    fn leave(&self, wanted: &Wanted) {
        let due = self.0.update(|all| {
            if let Some(index) = all.iter().position(|(it, job)| it == wanted && job.is_none()) {
                all.remove(index);
            }
            let mut due = Vec::new();
            for index in 0..all.len() {
                let (next, job) = &all[index];
                if job.is_some() && next.conflicts(wanted) && is_clear(&all[..index], next) {
                    due.extend(all[index].1.take());
                }
            }
            due
        });
        // Running them here would nest each job in the one before it.
        due.into_iter().filter_map(Job::spawn_to_sleep).for_each(Job::run);
    }

    pub fn wait_for_writes(&self) {
        clock::waiting(Meter::WaitingForDisk, || {
            self.0.wait(|all| all.iter().all(|(wanted, _)| !wanted.access.write).then_some(()));
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::workers::Task;

    fn wanted(range: Range<u64>, write: bool, device: bool) -> Wanted {
        Wanted { range, access: Access { write, device } }
    }

    #[test]
    fn neighbours_conflict_only_when_a_direct_read_shares_their_page() {
        let page = page_size() as u64;
        assert!(!wanted(0..10, true, false).conflicts(&wanted(10..20, true, false)));
        assert!(!wanted(0..10, false, false).conflicts(&wanted(5..20, false, false)));
        assert!(wanted(0..11, true, false).conflicts(&wanted(10..20, false, false)));
        assert!(wanted(0..10, false, true).conflicts(&wanted(page - 1..page + 9, false, false)));
        assert!(!wanted(0..10, false, true).conflicts(&wanted(page..page + 9, true, true)));
        assert!(!wanted(0..10, true, true).conflicts(&wanted(10..20, true, true)));
    }

    #[test]
    fn a_job_starts_once_all_earlier_ones_on_its_bytes_have_left() {
        let ledger = Ledger::default();
        let [first, second, third] = [0..10, 5..20, 15..30].map(|it| wanted(it, true, true));
        ledger.enter(&first);
        let [early, late] = [&second, &third].map(|wanted| {
            let (task, job) = Task::prepare(|| Ok(()));
            assert!(ledger.enter_job(wanted.clone(), job).is_none());
            task
        });
        assert!(!early.is_done());
        ledger.leave(&first);
        assert_eq!(early.wait(), Ok(()));
        assert!(!late.is_done());
        ledger.leave(&second);
        assert_eq!(late.wait(), Ok(()));
    }
}
