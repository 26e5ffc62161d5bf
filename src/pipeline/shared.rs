//! What the variables of the process have in common. The library lock guards it.

use super::variable::Variable;
use crate::model::Key;
use crate::sys::library_lock::{Guarded, LibraryLock};
use crate::sys::workers::Task;
use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Instant;

static SHARED: Guarded<RefCell<Shared>> = Guarded::new();

#[derive(Default)]
pub struct Shared {
    /// The variable of each batch that is being encoded, oldest first. A batch that has been stored
    /// out of turn leaves one too many.
    pub encoding: VecDeque<Arc<Variable>>,
    /// With the memory that each holds.
    pub writing: VecDeque<(Task<()>, usize)>,
    /// The memory of all that is in the queues.
    pub queued_bytes: usize,
    /// The bytes that keep the workers busy, for the chunks that were last queued.
    pub enough: usize,
    /// The bytes of the latest put from host memory.
    pub last_put: usize,
    /// When a put last waited for the queues, if one has since they were drained.
    pub stalled: Option<Instant>,
    /// The queues may take their full share of the budget. Fresh memory costs time, so that is only
    /// once it is seen to pay: a put had to wait, and later the workers ran dry.
    pub deep: bool,

    /// The cached chunks, oldest first, each with its slot's serial. Some have gone since.
    pub eviction: VecDeque<(Weak<Variable>, Key, u64)>,
    pub serial: u64,
    /// The length at which `eviction` is next rid of those that have gone.
    pub compact_at: usize,
    /// Sums of `Policy::thrashing`.
    pub refetched_bytes: usize,
    pub working_bytes: usize,
}

impl Shared {
    /// Call once a variable has been drained for the last time. It would keep its file open.
    pub fn forget(&mut self, variable: &Arc<Variable>, thrashing: (usize, usize)) {
        self.encoding.retain(|other| !Arc::ptr_eq(other, variable));
        self.refetched_bytes -= thrashing.0;
        self.working_bytes -= thrashing.1;
    }
}

pub fn shared(lock: &LibraryLock) -> RefMut<'_, Shared> {
    SHARED.get(lock).borrow_mut()
}
