//! A call works through its chunks in batches, each in three steps:
//!
//! 1. Under the library lock it decides what becomes of each chunk, asks the store where that is, and
//!    borrows it from its [`Variable`].
//! 2. With no lock it reads, decodes, copies and writes, and then gives the chunks back.
//! 3. Under the library lock again it queues those that are complete.
//!
//! The library lock is taken before a variable's, never after. So a thread that holds it can wait for
//! borrowed chunks, which come back without it.

use crate::disk::CheckpointBlocker;
use crate::error::{Error, Result};
use crate::gpu::{DeviceBuffer, Gpu};
use crate::model::{Direction, Key, Part, Plan, RangeStatus, Slab};
use crate::pipeline::cache::{self, CacheOwner, CachedChunk, Stay};
use crate::pipeline::chunk::SMALL;
use crate::pipeline::encode::{launch_len, visits_host};
use crate::pipeline::queue::{WORTH_ENCODING_ELSEWHERE, WORTH_WRITING_ELSEWHERE};
use crate::pipeline::room;
use crate::pipeline::transfer::{Attempt, Interruption};
use crate::pipeline::variable::{State, Variable};
use crate::pipeline::write_back::{Reason, write_back};
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory::{self, Buffer};
use std::collections::VecDeque;
use std::sync::Arc;

/// Rows of contiguous storage from this size on go past the blocks, as they go past HDF5's buffer.
const LONG_ROW: usize = 64 << 10;

/// What a call makes of one of its parts.
pub enum Step<T> {
    /// It has been dealt with on the spot.
    Done(RangeStatus),
    /// There is work to do. The chunk has been borrowed, unless the call bypasses the cache.
    Work(T),
    Wait(Obstacle),
}

/// What stands between a call and a chunk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// Another thread has it.
    Borrowed,
    /// It is in the cache, but not where this call can use it.
    Cached,
    /// The file should be committed first.
    Uncommitted,
}

/// Step 1 of one batch, with both locks held.
pub struct Planning<'a> {
    pub lock: &'a LibraryLock,
    pub variable: &'a Variable,
    pub state: &'a mut State,
    pub bypasses_cache: bool,
    /// The queue was empty as the batch began, so space that the batch takes at once is taken in call
    /// order. Nor is the writing better left to the background.
    pub may_write_at_once: bool,
    pub has_allocated: bool,
}

impl Planning<'_> {
    /// Returns once the store has the latest version of a chunk that is not in the cache.
    pub fn wait_until_stored(&self, key: &Key) -> Result<()> {
        let Variable { queue, destination, disk, .. } = self.variable;
        if destination.is_queued(self.lock, key) {
            queue.finish_chunk(&mut self.lock.held_throughout(), destination, key);
            disk.check()?;
        }
        Ok(())
    }

    /// Whether a put must first allocate the variable's contiguous storage, which it then may. That of
    /// one block is allocated when that block is written, as a chunk is.
    pub fn allocates_contiguous_storage(&self) -> Result<bool> {
        let Self { lock, variable, .. } = *self;
        let plan = &variable.plan;
        let lacks_storage = || Ok(variable.store(lock).contiguous_address()?.is_none());
        if !(plan.contiguous
            && (self.bypasses_cache || plan.chunk != plan.limits)
            && lacks_storage()?)
        {
            return Ok(false);
        }
        variable.queue.finish(&mut lock.held_throughout());
        lacks_storage()
    }
}

/// What the work on one batch came to.
#[derive(Default)]
pub struct Worked {
    /// The chunks to keep. They are kept even if the call has failed.
    pub chunks: Vec<(Key, CachedChunk)>,
    pub range: RangeStatus,
    pub error: Option<Error>,
}

impl Worked {
    pub fn note(&mut self, result: Result<RangeStatus>) {
        match result {
            Ok(range) => self.range |= range,
            Err(error) => self.error = self.error.take().or(Some(error)),
        }
    }

    pub fn absorb(
        &mut self,
        (key, chunk, result): (Key, Option<CachedChunk>, Result<RangeStatus>),
    ) {
        self.chunks.extend(chunk.map(|chunk| (key, chunk)));
        self.note(result);
    }
}

/// One kind of call. `Item` is what it has for each part, such as its view of the caller's buffer.
pub trait Call {
    type Item;
    type Work;

    fn plan(
        &mut self,
        planning: &mut Planning,
        part: &Part,
        item: &mut Self::Item,
    ) -> Result<Step<Self::Work>>;

    /// With no lock.
    fn work(&mut self, batch: Vec<(Part, Self::Item, Self::Work)>) -> Worked;

    /// Under the library lock, just before the work on the call's last batch, or just after it.
    fn look_ahead(&mut self, _: &LibraryLock, _after_work: bool) {}
}

/// How a call is cut into batches. That decides when chunks are evicted, so it does not depend on the
/// number of threads.
#[derive(Clone, Copy)]
pub struct Batching<'a> {
    pub direction: Direction,
    /// The call is one part, on the whole of contiguous storage.
    pub bypasses_cache: bool,
    pub parts: usize,
    /// The host memory that a part needs if its chunk is not cached.
    new_bytes: usize,
    /// For device memory: its GPU, and what each part needs there besides its chunk.
    device: Option<(&'a Gpu, usize)>,
}

impl<'a> Batching<'a> {
    /// For host memory. A batch has about `bytes`, and at `least` so many chunks, if those fit.
    pub fn on_host(
        direction: Direction,
        plan: &Plan,
        slab: &Slab,
        bytes: usize,
        least: usize,
    ) -> Self {
        let chunk = plan.chunk_bytes();
        let wanted = (bytes / chunk).max(least);
        let parts = wanted.min(memory::budget() / 8 / chunk).clamp(1, 1024);
        let bypasses_cache =
            plan.contiguous && slab.run_in(&plan.limits) * plan.element.size() >= LONG_ROW;
        Self { direction, bypasses_cache, parts, new_bytes: Buffer::cost(chunk), device: None }
    }

    /// For device memory, where each part needs `scratch` bytes besides its chunk.
    pub fn on_device(
        direction: Direction,
        plan: &Plan,
        slab: &Slab,
        gpu: &'a Gpu,
        scratch: usize,
    ) -> Self {
        let chunk = plan.chunk_bytes();
        let parts = launch_len(gpu, DeviceBuffer::cost(chunk).saturating_add(scratch));
        let on_host = Self::on_host(direction, plan, slab, usize::MAX, 1);
        let (parts, new_bytes) = match visits_host(direction, plan) {
            true => (parts.min(on_host.parts), on_host.new_bytes),
            false => (parts, DeviceBuffer::HOST_COST),
        };
        Self { parts, new_bytes, device: Some((gpu, scratch)), ..on_host }
    }

    /// The shape by which the slab is cut into parts.
    pub fn grid<'p>(&self, plan: &'p Plan) -> &'p [usize] {
        if self.bypasses_cache { &plan.limits } else { &plan.chunk }
    }
}

/// Runs a call over its parts.
pub fn run<C: Call>(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    batching: Batching,
    parts: impl Iterator<Item = (Part, C::Item)>,
    call: &mut C,
) -> Attempt<RangeStatus> {
    let (mut parts, mut pending) = (parts.peekable(), VecDeque::new());
    let mut range = RangeStatus::InRange;
    loop {
        pending.extend(parts.by_ref().take(batching.parts - pending.len()));
        let Some((first, _)) = pending.front() else { return Ok(range) };
        if batching.bypasses_cache {
            if let Some((gpu, _)) = batching.device {
                let bytes = first.window.values() * variable.plan.element.size();
                room::make_room_on(lock, gpu, (2 * bytes).min(gpu.limit() / 4), |_, _| false);
            }
            clear_the_way(lock, variable, first);
        } else {
            make_room_for(lock, variable, batching, &pending);
        }

        let mut state = variable.state();
        if variable.store(lock).is_closed() {
            return Err(Interruption::Detached);
        }
        variable.note_use(lock, batching.direction);
        let mut planning = Planning {
            lock,
            variable,
            state: &mut state,
            bypasses_cache: batching.bypasses_cache,
            may_write_at_once: variable.queue.is_empty(lock)
                && !(variable.disk.is_in_background()
                    && pending.len() * variable.plan.chunk_bytes() >= WORTH_WRITING_ELSEWHERE),
            has_allocated: false,
        };
        let (mut batch, mut stopped) = (Vec::with_capacity(pending.len()), Ok(None));
        while let Some((part, item)) = pending.front_mut() {
            let State { writers_past_cache, chunks, .. } = &*planning.state;
            let is_taken = !batching.bypasses_cache
                && (*writers_past_cache > 0 || chunks.is_borrowed(&part.key));
            match if is_taken {
                Ok(Step::Wait(Obstacle::Borrowed))
            } else {
                call.plan(&mut planning, part, item)
            } {
                Ok(Step::Done(status)) => {
                    range |= status;
                    pending.pop_front();
                }
                Ok(Step::Work(work)) => {
                    batch.extend(pending.pop_front().map(|(part, item)| (part, item, work)))
                }
                Ok(Step::Wait(obstacle)) => stopped = Ok(Some((part.key.clone(), obstacle))),
                Err(error) => stopped = Err(error),
            }
            if stopped != Ok(None) {
                break;
            }
        }
        let has_allocated = planning.has_allocated;
        cache::note_thrashing(&mut state.chunks);

        // Whatever has been given an address is written, even if a later part has failed.
        if !batch.is_empty() {
            let borrowed = Borrowed::new(variable, &mut state, batching, &batch);
            drop(state);
            let is_last = pending.is_empty() && parts.peek().is_none();
            let (staying, status) = work_on(lock, borrowed, batch, is_last, call);
            if has_allocated {
                variable.destination.commit_if_due(lock);
            }
            settle(lock, variable, staying);
            if is_last {
                call.look_ahead(lock, true);
            }
            range |= status?;
        } else {
            drop(state);
        }
        if let Some((key, obstacle)) = stopped? {
            remove(lock, variable, &key, obstacle)?;
        }
    }
}

fn make_room_for<T>(
    lock: &mut LibraryLock,
    variable: &Variable,
    batching: Batching,
    parts: &VecDeque<(Part, T)>,
) {
    let state = variable.state();
    // Values that are moved where they lie need no chunk in memory.
    let moves_ranges = state.chunks.policy.moves_ranges();
    let is_new = |(part, _): &&(Part, T)| !moves_ranges && !state.chunks.contains(&part.key);
    let (new, chunk) = (parts.iter().filter(is_new).count(), variable.plan.chunk_bytes());
    drop(state);
    if new > 0 {
        room::make_room(lock, new * batching.new_bytes, chunk);
    }
    if let Some((gpu, scratch)) = batching.device {
        let scratch = parts.len().saturating_mul(scratch).min(gpu.limit() / 4);
        let is_wanted = |owner: &dyn CacheOwner, key: &Key| {
            std::ptr::addr_eq(owner, variable) && parts.iter().any(|(part, _)| part.key == *key)
        };
        room::make_room_on(lock, gpu, new * DeviceBuffer::cost(chunk) + scratch, is_wanted);
    }
    // Such chunks are too large to wait in the queue as copies.
    if moves_ranges && batching.direction == Direction::Put {
        variable.queue.finish(lock);
    }
}

/// Brings the file up to date with the blocks that a call past the cache overlaps, and takes them
/// out of the cache. The library lock is held throughout, so that none comes back before the call begins.
fn clear_the_way(lock: &LibraryLock, variable: &Arc<Variable>, part: &Part) {
    let (plan, size) = (&variable.plan, variable.plan.element.size() as u64);
    let start = part.window.chunk as u64 * size;
    let end = start + part.window.chunk_span() as u64 * size;
    let state =
        variable.state_when(|state| state.chunks.keys().all(|key| !state.chunks.is_borrowed(key)));
    let overlaps = |key: &&Key| {
        let at = plan.block_offset(key);
        at < end && at + plan.bytes_of(key) as u64 > start
    };
    let keys: Vec<Key> = state.chunks.keys().filter(overlaps).cloned().collect();
    drop(state);
    let lock = &mut lock.held_throughout();
    write_back(lock, variable, &keys, Reason::InTheWay);
    if variable.destination.has_any_queued(lock) {
        variable.queue.finish(lock);
    }
}

fn remove(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    key: &Key,
    obstacle: Obstacle,
) -> Result<()> {
    match obstacle {
        Obstacle::Borrowed => lock.released(|| {
            drop(variable.state_when(|state| {
                state.writers_past_cache == 0 && !state.chunks.is_borrowed(key)
            }));
        }),
        Obstacle::Cached => write_back(lock, variable, std::slice::from_ref(key), Reason::InTheWay),
        Obstacle::Uncommitted => {
            // Other threads may be about to write what HDF5 has given them addresses for.
            lock.wait_for_others();
            let mut store = variable.store(lock);
            if !store.is_closed() {
                store.commit();
            }
        }
    }
    variable.disk.check()
}

/// The chunks of one batch. Dropping it gives back those that have not been, after a panic too.
struct Borrowed<'a> {
    variable: &'a Arc<Variable>,
    keys: Vec<Key>,
    writes_past_cache: bool,
    _no_checkpoint: Option<CheckpointBlocker>,
}

impl<'a> Borrowed<'a> {
    fn new<I, W>(
        variable: &'a Arc<Variable>,
        state: &mut State,
        batching: Batching,
        batch: &[(Part, I, W)],
    ) -> Self {
        let is_put = batching.direction == Direction::Put;
        let keys = batch
            .iter()
            .filter(|_| !batching.bypasses_cache)
            .map(|(part, ..)| part.key.clone())
            .collect();
        let writes_past_cache = batching.bypasses_cache && is_put;
        state.borrowers += 1;
        state.writers_past_cache += usize::from(writes_past_cache);
        Self {
            variable,
            keys,
            writes_past_cache,
            _no_checkpoint: is_put.then(|| variable.disk.block_checkpoints()),
        }
    }

    /// Gives the keys of the chunks that stay.
    fn give_back(mut self, chunks: Vec<(Key, CachedChunk)>) -> Vec<Key> {
        let mut state = self.variable.state();
        let mut chunks: rustc_hash::FxHashMap<Key, CachedChunk> = chunks.into_iter().collect();
        let mut keys = std::mem::take(&mut self.keys);
        keys.retain(|key| state.chunks.give_back(key, chunks.remove(key)));
        keys
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        let mut state = self.variable.state();
        for key in &self.keys {
            state.chunks.give_back(key, None);
        }
        state.borrowers -= 1;
        state.writers_past_cache -= usize::from(self.writes_past_cache);
        self.variable.note_given_back();
    }
}

/// Step 2. Gives the keys of the chunks that stay.
fn work_on<C: Call>(
    lock: &mut LibraryLock,
    borrowed: Borrowed,
    batch: Vec<(Part, C::Item, C::Work)>,
    is_last: bool,
    call: &mut C,
) -> (Vec<Key>, Result<RangeStatus>) {
    if is_last {
        call.look_ahead(lock, false);
    }
    lock.released(|| {
        let Worked { chunks, range, error } = call.work(batch);
        (borrowed.give_back(chunks), error.map_or(Ok(range), Err))
    })
}

/// Holds back small filtered chunks until there are enough for a worker, and for one write.
fn once_worth_a_job(
    lock: &LibraryLock,
    variable: &Arc<Variable>,
    state: &mut State,
    complete: Vec<Key>,
) -> Vec<Key> {
    let (plan, bytes) = (&variable.plan, variable.plan.chunk_bytes());
    if plan.filters.is_empty() || bytes >= WORTH_ENCODING_ELSEWHERE || complete.is_empty() {
        return complete;
    }
    let waiting = state.complete.len();
    if (waiting + complete.len()) * Buffer::cost(bytes) >= 2 * SMALL {
        return std::mem::take(&mut state.complete).into_iter().chain(complete).collect();
    }
    complete.iter().for_each(|key| cache::enrol(lock, variable, &mut state.chunks, key));
    state.complete.extend(complete);
    Vec::new()
}

/// Step 3. Queues the chunks that are complete, and finds room for the others.
fn settle(lock: &mut LibraryLock, variable: &Arc<Variable>, keys: Vec<Key>) {
    if keys.is_empty() {
        return;
    }
    let mut state = variable.state();
    let (mut passing, mut complete, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for key in keys {
        match state.chunks.get(&key).map(|chunk| chunk.stay) {
            Some(Stay::Passing) => passing.push(key),
            Some(Stay::Until(_, 0)) => complete.push(key),
            stay => {
                cache::enrol(lock, variable, &mut state.chunks, &key);
                kept.extend((stay == Some(Stay::UntilWritten)).then_some(key));
            }
        }
    }
    let complete = once_worth_a_job(lock, variable, &mut state, complete);
    let is_oversized = state.chunks.policy.moves_ranges();
    drop(state);
    // These go first, as they would have if the queue had been empty.
    write_back(lock, variable, &passing, Reason::Passing);
    write_back(lock, variable, &complete, Reason::Complete);
    write_back(lock, variable, &kept, Reason::Sync);
    let surplus = variable.state().chunks.surplus();
    write_back(lock, variable, &surplus, Reason::Evicted);
    if is_oversized {
        room::make_room(lock, 0, 0);
    }
}
