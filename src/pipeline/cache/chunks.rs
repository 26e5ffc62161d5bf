//! One variable's chunks in memory.

use super::policy::{Absence, Action, Policy, Shape, SharedAllowance, Stay, Thrashing, Touch};
use super::usage::Usage;
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::DeviceBuffer;
use crate::model::{Direction, Key, Plan, Window};
use crate::pipeline::chunk::HostChunk;
use crate::pipeline::encode::CufileByteCount;
use crate::sys::memory::{self, Grant};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The state of the [`SharedAllowance`]: the bytes that the open variables have spent, and how many
/// more variables are to be kept.
static SPECULATIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static VARIABLES_TO_KEEP: AtomicUsize = AtomicUsize::new(0);
/// The [`Thrashing`] of all open variables.
static RELOADED_BYTES: AtomicUsize = AtomicUsize::new(0);
static WORKING_BYTES: AtomicUsize = AtomicUsize::new(0);

pub enum Data {
    Host(HostChunk),
    /// Always unwritten: a device chunk is kept only until it has been written.
    Device(DeviceBuffer),
}

pub struct CachedChunk {
    pub data: Data,
    /// The bytes that the file does not have: all of them, unless it has an older version.
    pub dirty: Range<usize>,
    pub stay: Stay,
    pub counted: CufileByteCount,
    _usage: Usage,
}

impl CachedChunk {
    /// As the file has it.
    pub fn clean(data: Data, stay: Stay) -> Self {
        let _usage = match &data {
            Data::Host(chunk) => Usage::of_host_chunk(&chunk.bytes),
            Data::Device(chunk) => Usage::of_device_chunk(chunk),
        };
        Self { data, dirty: 0..0, stay, counted: CufileByteCount::default(), _usage }
    }

    /// The file lacks its first `len` bytes.
    pub fn new(data: Data, len: usize, stay: Stay) -> Self {
        Self { dirty: 0..len, ..Self::clean(data, stay) }
    }

    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Notes that the values of a window have been got or put.
    #[inline]
    pub fn note(&mut self, direction: Direction, plan: &Plan, key: &Key, window: &Window) {
        self.stay = self.stay.after(direction, window.values(), || plan.values_of(key));
        if direction == Direction::Put {
            let size = plan.element.size();
            let put = window.chunk * size..(window.chunk + window.chunk_span()) * size;
            let before = if self.is_dirty() { &self.dirty } else { &put };
            self.dirty = before.start.min(put.start)..before.end.max(put.end);
        }
    }

    pub fn host(&mut self) -> Result<&mut HostChunk> {
        match &mut self.data {
            Data::Host(chunk) => Ok(chunk),
            _ => Err(Error::new(ErrorKind::Internal)),
        }
    }
}

/// A chunk's place in the cache.
#[derive(Default)]
pub struct Slot {
    /// None while a call has borrowed the chunk, or is moving it past the cache. It is boxed because
    /// a table can have several times as many places as entries.
    pub chunk: Option<Box<CachedChunk>>,
    /// Used since eviction last passed over it.
    pub used: bool,
    /// Tells this slot from earlier ones of its key in the eviction queue. 0 before it is in one.
    pub serial: u64,
}

pub struct Chunks {
    slots: FxHashMap<Key, Slot>,
    dirty: FxHashSet<Key>,
    pub policy: Policy,
    cost: usize,
    /// The memory of the chunks that the policy has granted, and that are here.
    grant: Grant,
    /// Its shares of the process's sums.
    speculative_bytes: usize,
    thrashing: Thrashing,
}

impl Drop for Chunks {
    fn drop(&mut self) {
        SPECULATIVE_BYTES.fetch_sub(self.speculative_bytes, Relaxed);
        RELOADED_BYTES.fetch_sub(self.thrashing.reloaded_bytes, Relaxed);
        WORKING_BYTES.fetch_sub(self.thrashing.working_bytes, Relaxed);
    }
}

fn hash(key: &Key) -> u64 {
    FxBuildHasher.hash_one(&key[..])
}

impl Chunks {
    pub fn new(shape: Shape) -> Self {
        let (slots, dirty, grant) = Default::default();
        Self {
            slots,
            dirty,
            policy: Policy::new(shape),
            cost: shape.chunk_cost,
            grant,
            speculative_bytes: 0,
            thrashing: Thrashing::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn slot(&mut self, key: &Key) -> Option<&mut Slot> {
        self.slots.get_mut(key)
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.slots.contains_key(key)
    }

    pub fn get(&self, key: &Key) -> Option<&CachedChunk> {
        self.slots.get(key)?.chunk.as_deref()
    }

    pub fn is_borrowed(&self, key: &Key) -> bool {
        self.slots.get(key).is_some_and(|slot| slot.chunk.is_none())
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.slots.keys()
    }

    pub fn has_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// If more chunks have been needed again since the last call: their bytes, and the thrashing of
    /// the whole process.
    pub fn add_up_thrashing(&mut self) -> Option<(usize, Thrashing)> {
        let now = self.policy.thrashing();
        let before = std::mem::replace(&mut self.thrashing, now);
        let reloaded = Some(now.reloaded_bytes - before.reloaded_bytes).filter(|&it| it > 0)?;
        let add = |sum: &AtomicUsize, more| sum.fetch_add(more, Relaxed) + more;
        let reloaded_bytes = add(&RELOADED_BYTES, reloaded);
        let working_bytes = add(&WORKING_BYTES, now.working_bytes - before.working_bytes);
        Some((reloaded, Thrashing { reloaded_bytes, working_bytes }))
    }

    /// In the order of the file.
    pub fn dirty_keys(&self) -> Vec<Key> {
        let mut keys: Vec<Key> = self.dirty.iter().cloned().collect();
        keys.sort_unstable();
        keys
    }

    /// The chunks, oldest first, that are more than the policy lets the variable keep.
    pub fn surplus(&self) -> Vec<Key> {
        let Some(surplus @ 1..) = self.len().checked_sub(self.policy.most_cached()) else {
            return Vec::new();
        };
        let mut slots: Vec<_> = self.slots.iter().collect();
        slots.select_nth_unstable_by_key(surplus - 1, |(_, slot)| slot.serial.wrapping_sub(1));
        slots[..surplus].iter().map(|&(key, _)| key.clone()).collect()
    }

    /// Whether eviction must look elsewhere, because all that is here has been granted.
    pub fn is_within_grant(&self) -> bool {
        self.len() * self.cost <= self.grant.bytes()
    }

    /// What to do about a chunk that is not here.
    pub fn decide(&mut self, key: &Key, touch: Touch) -> Action {
        let budget = memory::budget();
        let before = (budget / 4).saturating_sub(SPECULATIVE_BYTES.load(Relaxed));
        let variables_to_keep = VARIABLES_TO_KEEP.load(Relaxed);
        let mut allowance =
            SharedAllowance { budget, speculative_bytes_left: before, variables_to_keep };
        let action = self.policy.decide(hash(key), touch, self.slots.len(), &mut allowance);
        let spent = before - allowance.speculative_bytes_left;
        self.speculative_bytes += spent;
        SPECULATIVE_BYTES.fetch_add(spent, Relaxed);
        VARIABLES_TO_KEEP.store(allowance.variables_to_keep, Relaxed);
        action
    }

    /// Runs `copy` on a chunk's values, if they are in host memory and in order right now, and the
    /// chunk has to stay afterwards.
    #[inline]
    pub fn at_hand<R>(
        &mut self,
        direction: Direction,
        plan: &Plan,
        key: &Key,
        window: &Window,
        copy: impl FnOnce(&mut [u8]) -> R,
    ) -> Option<R> {
        let slot = self.slots.get_mut(key)?;
        let chunk = slot.chunk.as_mut()?;
        let Data::Host(HostChunk { bytes, shuffled: false }) = &mut chunk.data else { return None };
        if chunk.stay.after(direction, window.values(), || plan.values_of(key)).is_over() {
            return None;
        }
        let result = copy(bytes);
        if direction == Direction::Put && !chunk.is_dirty() {
            self.dirty.insert(key.clone());
        }
        chunk.note(direction, plan, key, window);
        slot.used = true;
        Some(result)
    }

    /// Reserves the chunk for one call until [`Chunks::give_back`], and hands it over if it is here.
    pub fn borrow(&mut self, key: &Key) -> Option<CachedChunk> {
        match self.slots.get_mut(key) {
            Some(slot) => slot.chunk.take().map(|chunk| *chunk),
            None => self.slots.insert(key.clone(), Slot::default()).and(None),
        }
    }

    /// True if the chunk stays, for now.
    pub fn give_back(&mut self, key: &Key, chunk: Option<CachedChunk>) -> bool {
        let chunk = chunk.filter(|chunk| chunk.is_dirty() || chunk.stay != Stay::Passing);
        let Some(mut chunk) = chunk else { return self.remove(key).is_some() };
        if chunk.stay.is_over()
            && chunk.stay != Stay::Passing
            && self.policy.expects_returns()
            && matches!(chunk.data, Data::Host(_))
        {
            chunk.stay = Stay::Kept;
        }
        if chunk.is_dirty() {
            self.dirty.insert(key.clone());
        } else if chunk.stay.is_over() {
            self.policy.note_absent(hash(key), Absence::Done(Direction::Get));
            return self.remove(key).is_some();
        }
        let slot = self.slots.entry(key.clone()).or_default();
        (slot.chunk, slot.used) = (Some(Box::new(chunk)), true);
        self.update_grant();
        true
    }

    /// Takes a chunk out of the cache, unless it is borrowed.
    pub fn take(&mut self, key: &Key, why: Option<Absence>) -> Option<CachedChunk> {
        self.get(key)?;
        if let Some(why) = why {
            self.policy.note_absent(hash(key), why);
        }
        self.remove(key)
    }

    fn remove(&mut self, key: &Key) -> Option<CachedChunk> {
        let slot = self.slots.remove(key)?;
        self.forget_dirty(key);
        if self.slots.capacity() > 8 * self.slots.len() + 4096 {
            self.slots.shrink_to(2 * self.slots.len());
        }
        self.update_grant();
        slot.chunk.map(|chunk| *chunk)
    }

    /// Notes that a copy of the chunk is on its way to the file.
    pub fn mark_clean(&mut self, key: &Key) {
        if let Some(chunk) = self.slots.get_mut(key).and_then(|slot| slot.chunk.as_mut()) {
            chunk.dirty = 0..0;
            if chunk.stay.is_over() {
                chunk.stay = Stay::Kept;
            }
            self.forget_dirty(key);
        }
    }

    /// Each sync goes through all the room that the set has, so that is kept in proportion.
    fn forget_dirty(&mut self, key: &Key) {
        if self.dirty.remove(key) && self.dirty.capacity() > 8 * self.dirty.len() + 256 {
            self.dirty.shrink_to(2 * self.dirty.len());
        }
    }

    /// Call only when nothing is borrowed.
    pub fn clear(&mut self) {
        (self.slots, self.dirty) = Default::default();
        self.update_grant();
    }

    fn update_grant(&mut self) {
        self.grant.set(self.policy.granted().min(self.len()) * self.cost);
    }
}
