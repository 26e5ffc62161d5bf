//! Chunks that workers decode before a get has asked for them.
//!
//! They are kept beside the cache, which knows nothing of them. So what is cached, and with it the
//! bytes of any file that is being written, does not depend on how many threads read ahead.

use super::chunk::HostChunk;
use crate::error::Result;
use crate::sys::memory;
use crate::sys::workers::Task;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The plain bytes of the chunks that gets have needed decoded, of those that were decoded ahead for
/// nothing, and of those that still wait for their get.
static NEEDED: AtomicUsize = AtomicUsize::new(0);
static WASTED: AtomicUsize = AtomicUsize::new(0);
static WAITING: AtomicUsize = AtomicUsize::new(0);

pub fn note_needed(bytes: usize) {
    NEEDED.fetch_add(bytes, Relaxed);
}

/// False in a program that takes a few records and moves on, as a training loader does.
pub fn has_paid_so_far() -> bool {
    WASTED.load(Relaxed) <= NEEDED.load(Relaxed) / 16
}

pub fn has_room_for(bytes: usize) -> bool {
    WAITING.load(Relaxed) + bytes <= memory::budget() / 4 && memory::available() >= 2 * bytes
}

pub struct Prefetched {
    task: Option<Task<HostChunk>>,
    bytes: usize,
}

impl Prefetched {
    /// `load` gives a chunk of so many `bytes`.
    pub fn start(bytes: usize, load: impl FnOnce() -> Result<HostChunk> + Send + 'static) -> Self {
        WAITING.fetch_add(bytes, Relaxed);
        Self { task: Some(Task::spawn_ahead(load)), bytes }
    }

    /// The caller may decode other chunks meanwhile, so it must hold no lock.
    pub fn wait(mut self) -> Result<HostChunk> {
        self.task.take().expect("only this takes it").work_until_done()
    }
}

impl Drop for Prefetched {
    fn drop(&mut self) {
        WAITING.fetch_sub(self.bytes, Relaxed);
        if self.task.is_some() {
            WASTED.fetch_add(self.bytes, Relaxed);
        }
    }
}
