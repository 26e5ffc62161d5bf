//! Taking chunks from a variable's cache to its file's queue.

use super::cache::{self, Absence, CacheOwner, CachedChunk, Chunks, Data};
use super::chunk::HostChunk;
use super::encode::device_scratch;
use super::queue::{self, NewBatch};
use super::variable::Variable;
use crate::model::{Direction, Key, Plan};
use crate::report::{Meter, meters};
use crate::stages::host;
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory::Buffer;
use parking_lot::{MappedMutexGuard, MutexGuard};

/// Why chunks are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// All their values have been put.
    Complete,
    /// They are unfiltered, and would have been written within the put if the queue had been empty.
    /// They stay in one batch, so that a commit cannot come between them either.
    Passing,
    Evicted,
    /// The file is to be flushed. They stay in the cache, if there is room for copies.
    Sync,
    /// They must not be in the cache: another path is about to use them.
    InTheWay,
}

impl CacheOwner for Variable {
    fn chunks(&self) -> MappedMutexGuard<'_, Chunks> {
        MutexGuard::map(self.state(), |state| &mut state.chunks)
    }

    fn evict(&self, lock: &mut LibraryLock, key: &Key) {
        write_back(lock, self, std::slice::from_ref(key), Reason::Evicted);
    }
}

/// Takes chunks out of the cache, and has those written that are dirty. Borrowed ones are skipped.
pub fn write_back(lock: &mut LibraryLock, variable: &Variable, keys: &[Key], reason: Reason) {
    let (plan, mut keys) = (&*variable.plan, keys.iter().peekable());
    while let Some(first) = keys.peek() {
        let mut chunks = variable.chunks();
        if let Some(Data::Device(chunk)) = chunks.get(first).map(|chunk| &chunk.data) {
            let gpu = chunk.span().gpu().clone();
            drop(chunks);
            let scratch = keys.len().saturating_mul(device_scratch(plan));
            queue::wait_for_device_memory(lock, &gpu, scratch.min(gpu.limit() / 4));
            chunks = variable.chunks();
        }
        let mut batch = NewBatch::default();
        while let Some(key) = keys.next_if(|key| {
            let fits = |next: &CachedChunk| batch.has_room_for(plan, &next.data);
            reason == Reason::Passing || chunks.get(key).is_none_or(fits)
        }) {
            take_into(&mut batch, plan, &mut chunks, key, reason);
        }
        let job = variable.queue.push(lock, &variable.destination, batch);
        drop(chunks);
        if let Some(job) = job {
            variable.queue.start(lock, job);
            // A call makes room before each batch of its own. A drain has no such limit.
            match reason {
                Reason::Sync | Reason::InTheWay => queue::keep_short(lock),
                _ => queue::poll(lock),
            }
        }
    }
}

fn take_into(batch: &mut NewBatch, plan: &Plan, chunks: &mut Chunks, key: &Key, reason: Reason) {
    let Some(cached) = chunks.get(key) else { return };
    let copied = copy_of_dirty(plan, cached, reason == Reason::Sync);
    if reason == Reason::Evicted {
        meters::add(Meter::Evictions, 1);
    }
    let absence = match reason {
        Reason::Complete => Some(Absence::Done(Direction::Put)),
        Reason::Evicted | Reason::Sync => Some(Absence::Evicted),
        Reason::Passing | Reason::InTheWay => None,
    };
    let taken = match copied {
        Some(_) if reason == Reason::Sync => {
            chunks.mark_clean(key);
            None
        }
        _ => chunks.take(key, absence).filter(CachedChunk::is_dirty),
    };
    match (copied, taken) {
        (Some((copy, offset)), _) => batch.add(key.clone(), offset, Data::Host(copy)),
        (None, Some(taken)) => {
            batch.counted.add(taken.counted);
            batch.add(key.clone(), None, taken.data);
        }
        (None, None) => {}
    }
}

/// A copy of what must be written of a chunk, with its offset if that is only a part. None if the
/// chunk itself is better handed over, which it is not if it `should_stay`.
fn copy_of_dirty(
    plan: &Plan,
    cached: &CachedChunk,
    should_stay: bool,
) -> Option<(HostChunk, Option<usize>)> {
    let Data::Host(HostChunk { bytes, shuffled }) = &cached.data else { return None };
    let is_part = plan.filters.is_empty() && cached.dirty.len() < bytes.len();
    let range = if is_part { cached.dirty.clone() } else { 0..bytes.len() };
    let pays = match should_stay {
        true => cache::headroom() >= 2 * range.len(),
        false => is_part && range.len() <= bytes.len() / 2,
    };
    let mut copy = (pays && cached.is_dirty()).then(|| Buffer::new(range.len()).ok())??;
    // Shuffling is a copy too, which spares the encoder its own.
    let shuffle = plan.leading_shuffle().filter(|&size| size > 1 && !shuffled);
    match shuffle {
        Some(size) => host::shuffle(size, bytes, &mut copy),
        None => copy.copy_from_slice(&bytes[range.clone()]),
    }
    let shuffled = *shuffled || shuffle.is_some();
    Some((HostChunk { bytes: copy, shuffled }, is_part.then_some(range.start)))
}
