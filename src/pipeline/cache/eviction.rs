//! Keeping the cached chunks of all variables within one budget.

use super::chunks::{Chunks, Data};
use super::usage;
use crate::error::warn;
use crate::gpu::Gpu;
use crate::model::Key;
use crate::report::{Meter, meters};
use crate::sys::library_lock::{Guarded, LibraryLock};
use crate::sys::memory;
use parking_lot::MappedMutexGuard;
use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// A variable, as eviction sees it.
pub trait CacheOwner: Send + Sync {
    fn chunks(&self) -> MappedMutexGuard<'_, Chunks>;

    /// Takes a chunk out of the cache, and has it written if it is dirty.
    fn evict(&self, lock: &mut LibraryLock, key: &Key);
}

#[derive(Default)]
struct EvictionOrder {
    /// The cached chunks, oldest first, each with its slot's serial. Some have gone since.
    chunks: VecDeque<(Weak<dyn CacheOwner>, Key, u64)>,
    last_serial: u64,
    /// The length at which those that have gone are next cleared out.
    compact_at: usize,
}

static ORDER: Guarded<RefCell<EvictionOrder>> = Guarded::new();

fn order(lock: &LibraryLock) -> RefMut<'_, EvictionOrder> {
    ORDER.get(lock).borrow_mut()
}

/// Enters a chunk that has come to stay in the order of eviction. `chunks` are the `owner`'s.
pub fn enrol<Owner: CacheOwner + 'static>(
    lock: &LibraryLock,
    owner: &Arc<Owner>,
    chunks: &mut Chunks,
    key: &Key,
) {
    if let Some(slot) = chunks.slot(key).filter(|slot| slot.serial == 0) {
        let mut order = order(lock);
        order.last_serial += 1;
        slot.serial = order.last_serial;
        order.chunks.push_back((Arc::downgrade(owner) as Weak<Owner>, key.clone(), slot.serial));
    }
}

/// Evicts chunks until `bytes` more fit. A quarter of the budget is left for queues and scratch.
pub fn evict_on_host(lock: &mut LibraryLock, bytes: usize) {
    let is_not_granted = |_: &dyn CacheOwner, chunks: &Chunks, _: &Key| !chunks.is_within_grant();
    while usage::headroom() < bytes + memory::budget() / 4 {
        let Some((owner, key)) = order(lock).next_victim(is_not_granted) else { break };
        owner.evict(lock, &key);
    }
    order(lock).compact();
}

/// Evicts chunks of a GPU until `bytes` more fit, but none that `is_wanted`.
pub fn evict_on_device(
    lock: &mut LibraryLock,
    gpu: &Gpu,
    bytes: usize,
    is_wanted: impl Fn(&dyn CacheOwner, &Key) -> bool,
) {
    let can_go = |owner: &dyn CacheOwner, chunks: &Chunks, key: &Key| {
        let data = chunks.get(key).map(|chunk| &chunk.data);
        matches!(data, Some(Data::Device(it)) if it.span().gpu() == gpu) && !is_wanted(owner, key)
    };
    while usage::on_device(gpu) > gpu.limit().saturating_sub(bytes) {
        let Some((owner, key)) = order(lock).next_victim(can_go) else { break };
        owner.evict(lock, &key);
    }
    order(lock).compact();
}

/// Call after a close.
pub fn forget_closed(lock: &LibraryLock) {
    let mut order = order(lock);
    order.chunks.retain(|(owner, ..)| owner.strong_count() > 0);
    order.chunks.shrink_to_fit();
    order.compact_at = order.compact_at.min(2 * order.chunks.len());
}

/// Notes how the thrashing of a variable has grown. Under a hard limit, tells the user once.
pub fn note_thrashing(chunks: &mut Chunks) {
    const WORTH_A_WARNING: usize = 64 << 20;
    static WARNED: AtomicBool = AtomicBool::new(false);
    let Some((reloaded_now, total)) = chunks.add_up_thrashing() else { return };
    // Only when all has come round twice is it known how much is in use.
    let is_thrashing = total.reloaded_bytes >= (2 * total.working_bytes).max(1);
    // The queues and the workers' scratch can take half of a budget.
    let cure = (2 * total.working_bytes + memory::budget()).next_multiple_of(16 << 20) >> 20;
    meters::add(Meter::Reloaded, reloaded_now);
    meters::raise(Meter::BudgetForChunks, if is_thrashing { cure } else { 0 });
    let is_costly = is_thrashing && total.reloaded_bytes >= WORTH_A_WARNING;
    if is_costly && memory::is_hard_limit() && !WARNED.swap(true, Relaxed) {
        warn(format!(
            "chunks are being evicted and then needed again, which is slow; \
             set NCGDS_MEMORY={cure}M, or leave it unset"
        ));
    }
}

impl EvictionOrder {
    /// The oldest chunk that has not been used since it last came up, and `can_go`.
    fn next_victim(
        &mut self,
        can_go: impl Fn(&dyn CacheOwner, &Chunks, &Key) -> bool,
    ) -> Option<(Arc<dyn CacheOwner>, Key)> {
        // Whole rounds leave the order as it was, however many entries are of chunks that have gone.
        (0..2).find_map(|_| self.victim_of_one_round(&can_go))
    }

    fn victim_of_one_round(
        &mut self,
        can_go: &impl Fn(&dyn CacheOwner, &Chunks, &Key) -> bool,
    ) -> Option<(Arc<dyn CacheOwner>, Key)> {
        for _ in 0..self.chunks.len() {
            let (weak, key, serial) = self.chunks.pop_front()?;
            let Some(owner) = weak.upgrade() else { continue };
            let mut chunks = owner.chunks();
            let must_stay = !can_go(&*owner, &chunks, &key);
            let Some(slot) = chunks.slot(&key).filter(|slot| slot.serial == serial) else {
                continue;
            };
            if must_stay || slot.chunk.is_none() || std::mem::take(&mut slot.used) {
                self.chunks.push_back((weak, key, serial));
                continue;
            }
            // Another thread may borrow it first, and then enrols it again.
            slot.serial = 0;
            drop(chunks);
            return Some((owner, key));
        }
        None
    }

    fn compact(&mut self) {
        if self.chunks.len() > self.compact_at {
            self.chunks.retain(|(owner, key, serial)| {
                let serial_now = |it: Arc<dyn CacheOwner>| Some(it.chunks().slot(key)?.serial);
                owner.upgrade().and_then(serial_now) == Some(*serial)
            });
            self.compact_at = 2 * self.chunks.len() + 1024;
            self.chunks.shrink_to(self.compact_at);
        }
    }
}
