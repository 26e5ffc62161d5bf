//! The three steps of a call, for a put and a get alike: borrow some chunks, work on them with no
//! lock, and give them back.

use super::behind::{self, Reason};
use super::chunk::SMALL;
use super::chunks::CachedChunk;
use super::encode::{launch_len, visits_host};
use super::policy::Stay;
use super::room;
use super::transfer::{Attempt, Interruption};
use super::variable::{State, Variable};
use crate::driver::Unwritten;
use crate::error::{Error, Result};
use crate::gpu::{DeviceBuffer, Gpu};
use crate::model::{Direction, Key, Part, Plan, RangeStatus, Slab};
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory::{self, Buffer};
use crate::sys::workers;
use std::collections::VecDeque;
use std::sync::Arc;

/// Rows of contiguous storage from this size on go past the blocks, as they go past HDF5's buffer.
const WIDE: usize = 64 << 10;

/// What a call makes of one of its parts.
pub enum Step<T> {
    /// It has been dealt with on the spot.
    Done(RangeStatus),
    /// There is work to do. The chunk has been borrowed, unless the call is wide.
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
    /// A newer version than the file's is being encoded.
    Queued,
    /// The file should be flushed first.
    Unflushed,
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

    /// Under both locks.
    fn plan(
        &mut self,
        state: &mut State,
        part: &Part,
        item: &mut Self::Item,
    ) -> Result<Step<Self::Work>>;

    /// With no lock.
    fn work(&mut self, batch: Vec<(Part, Self::Item, Self::Work)>) -> Worked;

    /// Under the library lock, just before the work on the call's last batch, or just after it.
    fn look_ahead(&mut self, _: &mut LibraryLock, _after_work: bool) {}
}

/// How a call is cut into batches.
#[derive(Clone, Copy)]
pub struct Batching<'a> {
    pub direction: Direction,
    /// The call is one part, on the whole of contiguous storage.
    pub wide: bool,
    pub parts: usize,
    /// The host memory that a part needs if its chunk is not cached.
    new_bytes: usize,
    /// For device memory: its GPU, and what each part needs there besides its chunk.
    device: Option<(&'a Gpu, usize)>,
}

impl<'a> Batching<'a> {
    /// For host memory, with about `bytes` in a batch.
    pub fn on_host(direction: Direction, plan: &Plan, slab: &Slab, bytes: usize) -> Self {
        let chunk = plan.chunk_bytes();
        let wanted = (bytes / chunk).max(2 * workers::threads());
        let parts = wanted.min(memory::budget() / 8 / chunk).clamp(1, 1024);
        let wide = plan.contiguous && slab.run_in(&plan.limits) * plan.element.size() >= WIDE;
        Self { direction, wide, parts, new_bytes: Buffer::cost(chunk), device: None }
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
        let on_host = Self::on_host(direction, plan, slab, usize::MAX);
        let (parts, new_bytes) = match visits_host(direction, plan) {
            true => (parts.min(on_host.parts), on_host.new_bytes),
            false => (parts, DeviceBuffer::HOST_COST),
        };
        Self { parts, new_bytes, device: Some((gpu, scratch)), ..on_host }
    }

    /// The shape by which the slab is cut into parts.
    pub fn grid<'p>(&self, plan: &'p Plan) -> &'p [usize] {
        if self.wide { &plan.limits } else { &plan.chunk }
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
        if batching.wide {
            if let Some((gpu, _)) = batching.device {
                let bytes = first.window.values() * variable.plan.element.size();
                room::make_room_on(lock, gpu, (2 * bytes).min(gpu.limit() / 4), |_, _| false);
            }
            clear_the_way(lock, variable, first);
        } else {
            make_room_for(lock, variable, batching, &pending);
        }

        let mut state = variable.state();
        if state.is_detached() {
            return Err(Interruption::Detached);
        }
        let (mut batch, mut stopped) = (Vec::with_capacity(pending.len()), Ok(None));
        while let Some((part, item)) = pending.front_mut() {
            let is_taken =
                !batching.wide && (state.wide_writers > 0 || state.chunks.is_borrowed(&part.key));
            match if is_taken {
                Ok(Step::Wait(Obstacle::Borrowed))
            } else {
                call.plan(&mut state, part, item)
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
        room::note_thrashing(lock, &mut state);

        // Whatever has been given an address is written, even if a later part has failed.
        if !batch.is_empty() {
            let borrowed = Borrowed::new(variable, &mut state, batching, &batch);
            drop(state);
            let is_last = pending.is_empty() && parts.peek().is_none();
            range |= work_on(lock, borrowed, batch, is_last, call)?;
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
    let is_new = |(part, _): &&(Part, T)| {
        !state.chunks.policy.moves_ranges() && !state.chunks.contains(&part.key)
    };
    let (new, chunk) = (parts.iter().filter(is_new).count(), variable.plan.chunk_bytes());
    drop(state);
    if new > 0 {
        room::make_room(lock, new * batching.new_bytes, chunk);
    }
    if let Some((gpu, scratch)) = batching.device {
        let scratch = parts.len().saturating_mul(scratch).min(gpu.limit() / 4);
        let is_wanted = |owner: &Variable, key: &Key| {
            std::ptr::eq(owner, variable) && parts.iter().any(|(part, _)| part.key == *key)
        };
        room::make_room_on(lock, gpu, new * DeviceBuffer::cost(chunk) + scratch, is_wanted);
    }
}

/// Brings the file up to date with the blocks that a wide call overlaps, and takes them out of the
/// cache. The library lock is held throughout, so that none comes back before the call begins.
fn clear_the_way(_: &mut LibraryLock, variable: &Arc<Variable>, part: &Part) {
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
    let nested = &mut LibraryLock::take();
    behind::write_back(nested, variable, &keys, Reason::InTheWay);
    behind::finish(nested, variable);
}

fn remove(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    key: &Key,
    obstacle: Obstacle,
) -> Result<()> {
    match obstacle {
        Obstacle::Borrowed => lock.released(|| {
            drop(
                variable
                    .state_when(|state| state.wide_writers == 0 && !state.chunks.is_borrowed(key)),
            );
        }),
        Obstacle::Cached => {
            behind::write_back(lock, variable, std::slice::from_ref(key), Reason::InTheWay)
        }
        Obstacle::Queued => behind::store_oldest(lock, variable, true),
        Obstacle::Unflushed => {
            // Other threads may be about to write what HDF5 has given them addresses for.
            lock.wait_for_others();
            let state = variable.state();
            if !state.is_detached() {
                state.layout.flush_file();
            }
        }
    }
    variable.file.check()
}

/// The chunks of one batch. Dropping it gives back those that have not been, after a panic too.
struct Borrowed<'a> {
    variable: &'a Arc<Variable>,
    keys: Vec<Key>,
    is_wide_writer: bool,
    _unwritten: Option<Unwritten>,
}

impl<'a> Borrowed<'a> {
    fn new<I, W>(
        variable: &'a Arc<Variable>,
        state: &mut State,
        batching: Batching,
        batch: &[(Part, I, W)],
    ) -> Self {
        let is_put = batching.direction == Direction::Put;
        let keys =
            batch.iter().filter(|_| !batching.wide).map(|(part, ..)| part.key.clone()).collect();
        let is_wide_writer = batching.wide && is_put;
        state.borrowers += 1;
        state.wide_writers += usize::from(is_wide_writer);
        Self {
            variable,
            keys,
            is_wide_writer,
            _unwritten: is_put.then(|| variable.file.unwritten()),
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
        state.wide_writers -= usize::from(self.is_wide_writer);
        self.variable.note_given_back();
    }
}

fn work_on<C: Call>(
    lock: &mut LibraryLock,
    borrowed: Borrowed,
    batch: Vec<(Part, C::Item, C::Work)>,
    is_last: bool,
    call: &mut C,
) -> Result<RangeStatus> {
    let variable = borrowed.variable;
    if is_last {
        call.look_ahead(lock, false);
    }
    let (staying, range, error) = lock.released(|| {
        let Worked { chunks, range, error } = call.work(batch);
        (borrowed.give_back(chunks), range, error)
    });
    settle(lock, variable, staying);
    if is_last {
        call.look_ahead(lock, true);
    }
    error.map_or(Ok(range), Err)
}

/// Holds back small filtered chunks until there are enough for a worker, and for one write.
fn once_worth_a_job(
    lock: &LibraryLock,
    variable: &Arc<Variable>,
    state: &mut State,
    complete: Vec<Key>,
) -> Vec<Key> {
    let (plan, bytes) = (&variable.plan, variable.plan.chunk_bytes());
    if plan.filters.is_empty() || bytes >= behind::WORTH_ENCODING_ELSEWHERE || complete.is_empty() {
        return complete;
    }
    let waiting = state.complete.len();
    if (waiting + complete.len()) * Buffer::cost(bytes) >= 2 * SMALL {
        return std::mem::take(&mut state.complete).into_iter().chain(complete).collect();
    }
    complete.iter().for_each(|key| room::enrol(lock, variable, state, key));
    state.complete.extend(complete);
    Vec::new()
}

/// Queues the chunks that are complete, and finds room for the others.
fn settle(lock: &mut LibraryLock, variable: &Arc<Variable>, keys: Vec<Key>) {
    if !keys.is_empty() {
        let mut state = variable.state();
        let (mut complete, mut kept) = (Vec::new(), Vec::new());
        for key in keys {
            match state.chunks.get(&key).map(|chunk| chunk.stay) {
                Some(Stay::Until(_, 0)) => complete.push(key),
                stay => {
                    room::enrol(lock, variable, &mut state, &key);
                    kept.extend((stay == Some(Stay::UntilWritten)).then_some(key));
                }
            }
        }
        let complete = once_worth_a_job(lock, variable, &mut state, complete);
        let is_oversized = state.chunks.policy.moves_ranges();
        drop(state);
        behind::write_back(lock, variable, &complete, Reason::Complete);
        behind::write_back(lock, variable, &kept, Reason::Sync);
        let surplus = variable.state().chunks.surplus();
        behind::write_back(lock, variable, &surplus, Reason::Evicted);
        if is_oversized {
            room::make_room(lock, 0, 0);
        }
    }
    behind::checkpoint(lock, variable);
}
