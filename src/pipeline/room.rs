//! Keeping the cached chunks of all variables within one budget.

use super::behind::{self, Reason};
use super::chunks::Data;
use super::shared::{Shared, shared};
use super::variable::{State, Variable};
use crate::error::warn;
use crate::gpu::{self, Gpu};
use crate::model::Key;
use crate::report::meters;
use crate::sys::library_lock::LibraryLock;
use crate::sys::{memory, workers};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Enters a chunk that has come to stay in the order of eviction.
pub fn enrol(lock: &LibraryLock, variable: &Arc<Variable>, state: &mut State, key: &Key) {
    if let Some(slot) = state.chunks.slot(key).filter(|slot| slot.serial == 0) {
        let mut shared = shared(lock);
        shared.serial += 1;
        slot.serial = shared.serial;
        shared.eviction.push_back((Arc::downgrade(variable), key.clone(), slot.serial));
    }
}

/// Frees memory for `bytes`, and for the scratch that workers need on chunks of `chunk` bytes.
pub fn make_room(lock: &mut LibraryLock, bytes: usize, chunk: usize) {
    let needed = bytes + (workers::threads() * chunk).min(memory::budget() / 4);
    let is_not_granted = |_: &Variable, state: &State, _: &Key| !state.chunks.is_within_grant();
    behind::keep_short(lock);
    while memory::available() < needed {
        // Evicting a dirty chunk frees nothing at once, but gives idle workers a job.
        let is_busy = shared(lock).is_busy();
        let victim = if is_busy { None } else { shared(lock).next_victim(is_not_granted) };
        match victim {
            Some((variable, key)) => behind::write_back(lock, &variable, &[key], Reason::Evicted),
            None if shared(lock).is_idle() => break,
            None => behind::finish_oldest(lock),
        }
    }
    shared(lock).compact();
}

/// Frees `bytes` of the arena, if that can be done without evicting a chunk that `is_wanted`.
pub fn make_room_on(
    lock: &mut LibraryLock,
    gpu: &Gpu,
    bytes: usize,
    is_wanted: impl Fn(&Variable, &Key) -> bool,
) {
    // Storing an evicted chunk takes memory before it frees any.
    let needed = bytes.saturating_add(gpu.limit() / 8);
    let can_go = |variable: &Variable, state: &State, key: &Key| {
        let data = state.chunks.get(key).map(|chunk| &chunk.data);
        matches!(data, Some(Data::Device(it)) if it.span().gpu() == gpu)
            && !is_wanted(variable, key)
    };
    behind::poll(lock);
    while !behind::wait_for_room(lock, gpu, needed) {
        let Some((variable, key)) = shared(lock).next_victim(can_go) else { break };
        behind::write_back(lock, &variable, &[key], Reason::Evicted);
    }
    shared(lock).compact();
}

/// Gives memory back to the system after a close. `all` says that no file is left.
pub fn release_memory(lock: &mut LibraryLock, all: bool) {
    behind::poll(lock);
    if all {
        while !shared(lock).is_idle() {
            behind::finish_oldest(lock);
        }
        let mut shared = shared(lock);
        (shared.encoding, shared.writing) = Default::default();
        (shared.stalled, shared.deep, shared.compact_at) = Default::default();
    }
    let mut shared = shared(lock);
    shared.eviction.retain(|(variable, ..)| variable.strong_count() > 0);
    shared.eviction.shrink_to_fit();
    memory::release_idle(all);
    gpu::trim_arenas();
}

/// Notes how the thrashing of a variable has grown. Under a hard limit, tells the user once.
pub fn note_thrashing(lock: &LibraryLock, state: &mut State) {
    const WORTH_A_WARNING: usize = 64 << 20;
    static WARNED: AtomicBool = AtomicBool::new(false);
    let after = state.chunks.policy.thrashing();
    let (before, mut shared) = (std::mem::replace(&mut state.thrashing, after), shared(lock));
    shared.refetched_bytes += after.0 - before.0;
    shared.working_bytes += after.1 - before.1;
    // Only when all has come round twice is it known how much is in use.
    let is_thrashing = shared.refetched_bytes >= (2 * shared.working_bytes).max(1);
    // The queues and the workers' scratch can take half of a budget.
    let cure = || (2 * shared.working_bytes + memory::budget()).next_multiple_of(16 << 20) >> 20;
    if after.0 > before.0 {
        meters::count_reloads(after.0 - before.0, is_thrashing.then(cure));
    }
    let is_costly = is_thrashing && shared.refetched_bytes >= WORTH_A_WARNING;
    if is_costly && memory::is_hard_limit() && !WARNED.swap(true, Relaxed) {
        let cure = cure();
        warn(format!(
            "chunks are being evicted and then needed again, which is slow; \
             set NCGDS_MEMORY={cure}M, or leave it unset"
        ));
    }
}

impl Shared {
    /// The oldest chunk that has not been used since it last came up, and `can_go`.
    fn next_victim(
        &mut self,
        can_go: impl Fn(&Variable, &State, &Key) -> bool,
    ) -> Option<(Arc<Variable>, Key)> {
        for _ in 0..2 * self.eviction.len() {
            let (weak, key, serial) = self.eviction.pop_front()?;
            let Some(variable) = weak.upgrade() else { continue };
            let mut state = variable.state();
            let must_stay = !can_go(&variable, &state, &key);
            let Some(slot) = state.chunks.slot(&key).filter(|slot| slot.serial == serial) else {
                continue;
            };
            if must_stay || slot.chunk.is_none() || std::mem::take(&mut slot.used) {
                self.eviction.push_back((weak, key, serial));
                continue;
            }
            // Another thread may borrow it first, and then enrols it again.
            slot.serial = 0;
            drop(state);
            return Some((variable, key));
        }
        None
    }

    fn compact(&mut self) {
        if self.eviction.len() > self.compact_at {
            self.eviction.retain(|(variable, key, serial)| {
                let serial_now = |it: Arc<Variable>| Some(it.state().chunks.slot(key)?.serial);
                variable.upgrade().and_then(serial_now) == Some(*serial)
            });
            self.compact_at = 2 * self.eviction.len() + 1024;
            self.eviction.shrink_to(self.compact_at);
        }
    }
}
