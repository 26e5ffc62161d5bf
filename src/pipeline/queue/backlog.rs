//! How much work the queues of all files hold, and how much they may.

use super::frame::Frame;
use crate::model::{Plan, Slab};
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

/// The host memory of a batch or a write.
#[derive(Clone, Copy)]
pub struct Load {
    pub bytes: usize,
    pub is_in_background: bool,
}

#[derive(Default)]
pub struct Backlog {
    /// How many batches have ever been queued.
    pub batches_queued: u64,
    /// The writes that are under way, oldest first, each with the memory that it holds.
    pub writes: VecDeque<(Task<()>, Load)>,
    /// The memory of those, and of the batches that have no place yet.
    bytes: usize,
    /// How much of that is for files in the background.
    background_bytes: usize,
    /// How much those may take outside the budget, once there has been one.
    background_allowance: Option<usize>,
    pub frame: Frame,
    /// The bytes that keep the workers busy, for the chunks that were last queued.
    pub target_bytes: usize,
    /// The bytes of the chunks that have been queued since the queues were drained.
    bytes_since_drain: usize,
    /// The bytes of the latest put from host memory.
    last_put_bytes: usize,
    /// The record that it was for, and the bytes of the puts to that record before it.
    record: (usize, usize),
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
pub fn note_put(lock: &LibraryLock, slab: &Slab, bytes: usize) {
    let mut backlog = backlog(lock);
    let earlier = std::mem::replace(&mut backlog.last_put_bytes, bytes);
    // Scalars and axes come between the fields of a record.
    if let Some(axis) = slab.axes.first().filter(|_| bytes >= WORTH_WAKING) {
        let (record, before) = backlog.record;
        backlog.record = (axis.start, if axis.start == record { before + earlier } else { 0 });
    }
}

/// Lets files in the background queue so many bytes outside the budget, unless that is a hard limit.
/// Their buffers are kept from then on, since fresh memory costs a put more than its copy does.
/// The first call's number holds, and each gives it.
pub fn allow_background_memory(lock: &LibraryLock, bytes: impl FnOnce() -> usize) -> usize {
    *backlog(lock).background_allowance.get_or_insert_with(bytes)
}

pub fn keeps_buffers(lock: &LibraryLock) -> bool {
    backlog(lock).background_allowance.is_some()
}

/// Call when a sync or close is left to the background.
pub fn end_frame(lock: &LibraryLock) {
    backlog(lock).frame.end();
}

/// Call after a sync, whose wait says nothing about the puts.
pub fn note_drained(lock: &LibraryLock) {
    let mut backlog = backlog(lock);
    (backlog.last_stall, backlog.bytes_since_drain, backlog.record.1) = (None, 0, 0);
    backlog.frame = Frame::default();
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

/// Whether a put has had to wait for the queues since they were drained.
pub fn has_held_up_a_put(lock: &LibraryLock) -> bool {
    backlog(lock).last_stall.is_some()
}

impl Backlog {
    /// Aims at a few jobs for each worker, and all of a put that is not too large. The caller would
    /// pay more for touching further memory than for copying into it. But a model that puts one record
    /// of many variables is going to pause, so all of those may wait too.
    pub fn aim_at_chunks_of(&mut self, plan: &Plan) {
        let puts = match plan.filters.is_empty() {
            true => usize::MAX,
            false => self.last_put_bytes.saturating_mul(2),
        };
        let jobs = 4 * workers::threads() * plan.chunk_bytes().max(JOB_BYTES / 2);
        self.target_bytes =
            puts.clamp(TASK_BYTES, 3 * TASK_BYTES).max(jobs).saturating_add(self.record.1);
    }

    /// Counts a batch of this many chunks. True if a worker is to encode it.
    pub fn note_batch(&mut self, plan: &Plan, chunks: usize) -> bool {
        self.bytes_since_drain = self.bytes_since_drain.saturating_add(chunks * plan.chunk_bytes());
        is_worth_a_worker(plan, chunks) && self.bytes_since_drain > WORTH_WAKING
    }

    pub fn add(&mut self, load: Load) {
        self.bytes += load.bytes;
        if load.is_in_background {
            self.background_bytes += load.bytes;
            memory::make_room_outside_budget(self.bytes_outside_budget());
        }
    }

    pub fn remove(&mut self, load: Load) {
        self.bytes -= load.bytes;
        self.background_bytes -= if load.is_in_background { load.bytes } else { 0 };
    }

    fn bytes_outside_budget(&self) -> usize {
        let allowance = self.background_allowance.filter(|_| memory::may_grow());
        self.background_bytes.min(allowance.unwrap_or(0))
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.bytes - self.bytes_outside_budget() > memory::budget() / 4
    }

    pub fn is_full(&self) -> bool {
        self.writes.len() > MOST_WRITES
            || self.is_out_of_memory()
            || (!self.may_use_full_share && self.bytes - self.background_bytes > self.target_bytes)
    }

    /// Call once the queues are empty.
    pub fn forget_pace(&mut self) {
        let Self { batches_queued, background_allowance, .. } = *self;
        *self = Self { batches_queued, background_allowance, ..Self::default() };
    }

    /// Whether the program puts values faster than the workers can ever store them.
    pub fn holds_up_puts(&self) -> bool {
        self.last_stall.is_some() && !self.may_use_full_share
    }

    /// One that has failed has failed its file.
    pub fn forget_finished_writes(&mut self) {
        while let Some(&(_, load)) = self.writes.front().filter(|(task, _)| task.is_done()) {
            self.remove(load);
            self.writes.pop_front();
        }
    }
}
