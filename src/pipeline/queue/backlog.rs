//! How much work the queues of all files hold, and how much they may.

use crate::model::Plan;
use crate::pipeline::direct::TASK_BYTES;
use crate::sys::library_lock::{Guarded, LibraryLock};
use crate::sys::memory;
use crate::sys::workers::{self, MOST_WRITES, Task};
use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::time::Instant;

/// Smaller jobs take less time than waking a thread.
pub const WORTH_ENCODING_ELSEWHERE: usize = 8 << 10;
/// Nor does it pay for so few bytes between one sync or close and the next.
const WORTH_WAKING: usize = 32 << 10;
/// Small chunks are encoded together, up to this size.
pub const JOB_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Backlog {
    /// How many batches have ever been queued.
    pub batches_queued: u64,
    /// The writes that are under way, oldest first, each with the memory that it holds.
    pub writes: VecDeque<(Task<()>, usize)>,
    /// The memory of those, and of the batches that have no place yet.
    pub bytes: usize,
    /// The bytes that keep the workers busy, for the chunks that were last queued.
    pub target_bytes: usize,
    /// The bytes of the chunks that have been queued since the queues were drained.
    bytes_since_drain: usize,
    /// The bytes of the latest put from host memory.
    last_put_bytes: usize,
    /// When a put last waited for the queues, if one has since they were drained.
    pub last_stall: Option<Instant>,
    /// Fresh memory costs time, so the queues outgrow their target only once that is seen to pay: a
    /// put had to wait, and later the workers ran dry.
    pub may_use_full_share: bool,
}

static BACKLOG: Guarded<RefCell<Backlog>> = Guarded::new();

pub fn backlog(lock: &LibraryLock) -> RefMut<'_, Backlog> {
    BACKLOG.get(lock).borrow_mut()
}

/// Call at the start of a put from host memory.
pub fn note_put(lock: &LibraryLock, bytes: usize) {
    backlog(lock).last_put_bytes = bytes;
}

/// Call after a sync, whose wait says nothing about the puts.
pub fn note_drained(lock: &LibraryLock) {
    let mut backlog = backlog(lock);
    (backlog.last_stall, backlog.bytes_since_drain) = (None, 0);
}

fn is_worth_a_worker(plan: &Plan, chunks: usize) -> bool {
    !plan.filters.is_empty() && chunks * plan.chunk_bytes() >= WORTH_ENCODING_ELSEWHERE
}

/// Whether the workers keep up with the puts, and so are better given a pass over each chunk than
/// the caller is. That takes a second buffer, so the chunks must not be large.
pub fn has_time_to_spare(lock: &LibraryLock, plan: &Plan) -> bool {
    workers::threads() > 1
        && is_worth_a_worker(plan, 1)
        && plan.chunk_bytes() <= TASK_BYTES.min(memory::budget() / 16 / workers::threads())
        && !backlog(lock).holds_up_puts()
}

impl Backlog {
    /// Aims at a few jobs for each worker, and all of a put that is not too large. The caller would
    /// pay more for touching further memory than for copying into it.
    pub fn aim_at_chunks_of(&mut self, plan: &Plan) {
        let puts = match plan.filters.is_empty() {
            true => usize::MAX,
            false => self.last_put_bytes.saturating_mul(2),
        };
        let jobs = 4 * workers::threads() * plan.chunk_bytes().max(JOB_BYTES / 2);
        self.target_bytes = puts.clamp(TASK_BYTES, 3 * TASK_BYTES).max(jobs);
    }

    /// Counts a batch of this many chunks. True if a worker is to encode it.
    pub fn note_batch(&mut self, plan: &Plan, chunks: usize) -> bool {
        self.bytes_since_drain = self.bytes_since_drain.saturating_add(chunks * plan.chunk_bytes());
        is_worth_a_worker(plan, chunks) && self.bytes_since_drain > WORTH_WAKING
    }

    pub fn is_full(&self) -> bool {
        self.writes.len() > MOST_WRITES
            || self.bytes > memory::budget() / 4
            || (!self.may_use_full_share && self.bytes > self.target_bytes)
    }

    /// Whether the program puts values faster than the workers can ever store them.
    pub fn holds_up_puts(&self) -> bool {
        self.last_stall.is_some() && !self.may_use_full_share
    }

    /// One that has failed has failed its file.
    pub fn forget_finished_writes(&mut self) {
        while let Some((_, memory)) = self.writes.front().filter(|(task, _)| task.is_done()) {
            self.bytes -= memory;
            self.writes.pop_front();
        }
    }
}
