//! Write-behind. A worker encodes a batch of chunks, some later call gives them their addresses, in
//! order, and a worker writes them.
//!
//! The puts have returned by then, so any failure here fails the file.

use super::chunk::HostChunk;
use super::chunks::{CachedChunk, Data};
use super::encode::{
    CufileByteCount, Encoded, Unencoded, device_scratch, encode, launch_len, queue_write,
    visits_host,
};
use super::host;
use super::layout::Layout;
use super::policy::Absence;
use super::runs::TASK_BYTES;
use super::shared::{Shared, shared};
use super::variable::{Encoding, State, Variable};
use crate::driver::{Place, Space};
use crate::error::{Error, Result, code};
use crate::gpu::{DeviceBuffer, Gpu};
use crate::model::{Direction, Key, Plan};
use crate::report::meters;
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory::{self, Buffer};
use crate::sys::workers::{self, Job, MOST_WRITES, Task, Watch};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Smaller jobs take less time than waking a thread.
pub const WORTH_ENCODING_ELSEWHERE: usize = 8 << 10;
const WORTH_WRITING_ELSEWHERE: usize = 128 << 10;
/// Small chunks are encoded together, up to this size.
const JOB_BYTES: usize = 256 << 10;
/// Workers that run dry sooner than this after a put has waited did so by chance.
const PAUSE: Duration = Duration::from_millis(10);

/// Why chunks are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// All their values have been put.
    Complete,
    Evicted,
    /// The file is to be flushed. They stay in the cache, if there is memory for copies.
    Sync,
    /// They must not be in the cache: another path is about to use them.
    InTheWay,
}

/// Takes chunks out of the cache, and has those written that are dirty. Borrowed ones are skipped.
pub fn write_back(lock: &mut LibraryLock, variable: &Arc<Variable>, keys: &[Key], reason: Reason) {
    let mut keys = keys.iter().peekable();
    while let Some(first) = keys.peek() {
        let mut state = variable.state();
        if let Some(Data::Device(chunk)) = state.chunks.get(first).map(|chunk| &chunk.data) {
            let gpu = chunk.span().gpu().clone();
            drop(state);
            let scratch = keys.len().saturating_mul(device_scratch(&variable.plan));
            wait_for_room(lock, &gpu, scratch.min(gpu.limit() / 8));
            state = variable.state();
        }
        let mut batch = Outgoing::default();
        while let Some(key) = keys.next_if(|key| batch.has_room_for(&variable.plan, &state, key)) {
            batch.add(&variable.plan, &mut state, key, reason);
        }
        let job = batch.enqueue(lock, variable, &mut state);
        drop(state);
        if let Some((job, runner)) = job {
            start(lock, job, runner);
            // A call makes room before each batch of its own. A drain has no such limit.
            if reason == Reason::Sync || reason == Reason::InTheWay {
                keep_short(lock)
            } else {
                poll(lock)
            }
        }
    }
}

/// Who should run a job.
#[derive(Clone, Copy)]
enum Runner {
    Caller,
    Worker,
    /// A worker, once the earlier writes to the file at this address are done.
    Writer(usize),
    /// A worker that only waits for the GPU or the disk.
    Sleeper,
}

/// Whether a batch of this many chunks is encoded by a worker.
fn is_worth_a_worker(plan: &Plan, chunks: usize) -> bool {
    !plan.filters.is_empty() && chunks * plan.chunk_bytes() >= WORTH_ENCODING_ELSEWHERE
}

/// The bytes to queue before a put has to wait: a few jobs for each worker, and all of a put that is
/// not too large. The caller would pay more for touching further memory than for copying into it.
fn enough_for(plan: &Plan, last_put: usize) -> usize {
    let puts = if plan.filters.is_empty() { usize::MAX } else { last_put.saturating_mul(2) };
    let jobs = 4 * workers::threads() * plan.chunk_bytes().max(JOB_BYTES / 2);
    puts.clamp(TASK_BYTES, 3 * TASK_BYTES).max(jobs)
}

/// Whether the workers keep up with the puts, and so are better given a pass over each chunk than
/// the caller is. That takes a second buffer, so the chunks must not be large.
pub fn has_time_to_spare(lock: &LibraryLock, plan: &Plan) -> bool {
    workers::threads() > 1
        && is_worth_a_worker(plan, 1)
        && plan.chunk_bytes() <= TASK_BYTES.min(memory::budget() / 16 / workers::threads())
        && !shared(lock).holds_up_puts()
}

/// The caller runs a job outside the lock, also if there is no worker for it.
fn start(lock: &mut LibraryLock, job: Job, runner: Runner) {
    let left = match runner {
        Runner::Caller => Some(job),
        Runner::Worker => job.spawn_behind(),
        Runner::Writer(file) => job.spawn_write(file),
        Runner::Sleeper => job.spawn_to_sleep(),
    };
    if let Some(job) = left {
        lock.released(|| job.run());
    }
}

/// Chunks that are to be encoded together.
#[derive(Default)]
struct Outgoing {
    keys: Vec<(Key, Option<usize>)>,
    chunks: Option<Unencoded>,
    counted: CufileByteCount,
}

impl Outgoing {
    fn has_room_for(&self, plan: &Plan, state: &State, key: &Key) -> bool {
        match (&self.chunks, state.chunks.get(key).map(|chunk| &chunk.data)) {
            (None, _) => true,
            (Some(Unencoded::Host(chunks)), Some(Data::Host(_))) => {
                (chunks.len() + 1) * plan.chunk_bytes() <= JOB_BYTES
            }
            (Some(Unencoded::Device(chunks)), Some(Data::Device(next))) => {
                let (next, count, scratch) = (next.span(), chunks.len() + 1, device_scratch(plan));
                let fits_host = count * plan.chunk_bytes() <= memory::budget() / 8;
                chunks[0].span().gpu() == next.gpu()
                    && count <= launch_len(next.gpu(), next.len() + scratch)
                    && count * scratch <= next.gpu().available()
                    && (fits_host || !visits_host(Direction::Put, plan))
            }
            _ => false,
        }
    }

    fn add(&mut self, plan: &Plan, state: &mut State, key: &Key, reason: Reason) {
        let chunks = &mut state.chunks;
        let Some(cached) = chunks.get(key) else { return };
        let copied = copy_of_dirty(plan, cached, reason == Reason::Sync);
        if reason == Reason::Evicted {
            meters::count_eviction();
        }
        let absence = match reason {
            Reason::Complete => Some(Absence::Done(Direction::Put)),
            Reason::Evicted | Reason::Sync => Some(Absence::Evicted),
            Reason::InTheWay => None,
        };
        let taken = match copied {
            Some(_) if reason == Reason::Sync => {
                chunks.mark_clean(key);
                None
            }
            _ => chunks.take(key, absence).filter(CachedChunk::is_dirty),
        };
        let (data, offset) = match (copied, taken) {
            (Some((copy, offset)), _) => (Data::Host(copy), offset),
            (None, Some(taken)) => {
                self.counted.add(taken.counted);
                (taken.data, None)
            }
            (None, None) => return,
        };
        match (&mut self.chunks, data) {
            (Some(Unencoded::Host(chunks)), Data::Host(chunk)) => chunks.push(chunk),
            (Some(Unencoded::Device(chunks)), Data::Device(chunk)) => chunks.push(chunk),
            (none, Data::Host(chunk)) => *none = Some(Unencoded::Host(vec![chunk])),
            (none, Data::Device(chunk)) => *none = Some(Unencoded::Device(vec![chunk])),
            (_, Data::Loading(_)) => unreachable!("a chunk that is being read is clean"),
        }
        self.keys.push((key.clone(), offset));
    }

    /// Gives the job that encodes the chunks.
    fn enqueue(
        self,
        lock: &LibraryLock,
        variable: &Arc<Variable>,
        state: &mut State,
    ) -> Option<(Job, Runner)> {
        let Self { keys, chunks, mut counted } = self;
        let (chunks, plan) = (chunks?, variable.plan.clone());
        let scratch = match &chunks {
            Unencoded::Device(all) => {
                Some(all[0].span().gpu().promise(all.len() * device_scratch(&plan)))
            }
            Unencoded::Host(_) => None,
        };
        let stays_on_device = scratch.is_some() && !visits_host(Direction::Put, &plan);
        let memory = keys.len()
            * match stays_on_device {
                true => DeviceBuffer::HOST_COST,
                false => Buffer::cost(plan.chunk_bytes()),
            };
        let runner = match is_worth_a_worker(&plan, keys.len()) {
            false => Runner::Caller,
            true if stays_on_device => Runner::Sleeper,
            true => Runner::Worker,
        };
        let mut shared = shared(lock);
        shared.enough = enough_for(&plan, shared.last_put);
        shared.deep |= scratch.is_some();
        shared.queued_bytes += memory;
        shared.encoding.push_back(variable.clone());
        for (key, _) in &keys {
            *state.queued.entry(key.clone()).or_default() += 1;
        }
        let (task, job) = Task::prepare(move || {
            let _scratch = scratch;
            Ok((encode(&plan, chunks, &mut counted)?, counted))
        });
        state.queue.push_back(Encoding { keys, memory, task });
        Some((job, runner))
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
        true => memory::available() >= 2 * range.len(),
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

impl Shared {
    fn is_full(&self) -> bool {
        self.writing.len() > MOST_WRITES
            || self.queued_bytes > memory::budget() / 4
            || (!self.deep && self.queued_bytes > self.enough)
    }

    /// Whether the program puts values faster than the workers can ever store them.
    fn holds_up_puts(&self) -> bool {
        self.stalled.is_some() && !self.deep
    }

    pub fn is_idle(&self) -> bool {
        self.encoding.is_empty() && self.writing.is_empty()
    }

    /// Whether every worker has a job, and another to go on with.
    pub fn is_busy(&self) -> bool {
        self.is_full() || self.encoding.len() + self.writing.len() >= 2 * workers::threads()
    }

    /// The variable of the oldest batch, if that has been encoded.
    fn pop_encoded(&mut self) -> Option<Arc<Variable>> {
        let is_ready =
            self.encoding.front()?.state().queue.front().is_none_or(|it| it.task.is_done());
        if is_ready { self.encoding.pop_front() } else { None }
    }

    /// A way to wait for the batch that has one in `parts` of the queue before it.
    fn watch_encoding(&self, parts: usize) -> Option<Watch<(Vec<Encoded>, CufileByteCount)>> {
        let place = self.encoding.len() / parts;
        let variable = self.encoding.get(place)?;
        let earlier = self.encoding.iter().take(place).filter(|it| Arc::ptr_eq(it, variable));
        variable.state().queue.get(earlier.count()).map(|batch| batch.task.watch())
    }

    /// Forgets the writes that are done. One that has failed has failed its file.
    fn reap(&mut self) {
        while let Some((_, memory)) = self.writing.front().filter(|(task, _)| task.is_done()) {
            self.queued_bytes -= memory;
            self.writing.pop_front();
        }
    }
}

/// Moves on whatever is ready, without waiting for a worker.
pub fn poll(lock: &mut LibraryLock) {
    loop {
        let mut shared = shared(lock);
        let Some(variable) = shared.pop_encoded() else { return shared.reap() };
        drop(shared);
        store_oldest(lock, &variable, false);
    }
}

/// Moves on whatever is ready, and waits while the queues are full.
pub fn keep_short(lock: &mut LibraryLock) {
    poll(lock);
    let mut state = shared(lock);
    state.deep |= state.encoding.is_empty() && state.stalled.is_some_and(|at| at.elapsed() > PAUSE);
    drop(state);
    while shared(lock).is_full() && !shared(lock).is_idle() {
        // Being woken for each batch would cost the caller more than storing it.
        let further_on = shared(lock).watch_encoding(4);
        lock.released(|| further_on.map(|watch| watch.wait()));
        poll(lock);
        if shared(lock).is_full() {
            finish_oldest(lock);
        }
        shared(lock).stalled = Some(Instant::now());
    }
}

/// Moves the queues on until `bytes` of a GPU's arena are free. False if that is not enough.
pub fn wait_for_room(lock: &mut LibraryLock, gpu: &Gpu, bytes: usize) -> bool {
    while gpu.available() < bytes && !shared(lock).is_idle() {
        finish_oldest(lock);
    }
    if gpu.available() < bytes {
        lock.released(|| gpu.wait_for_room(bytes));
    }
    gpu.available() >= bytes
}

/// Waits for one batch to get further.
pub fn finish_oldest(lock: &mut LibraryLock) {
    // Writes queue up behind the encodes, so an encode is the next to end while there are any.
    let encoding = shared(lock).encoding.front().cloned();
    let writing = shared(lock).writing.front().map(|(task, _)| task.watch());
    if let Some(variable) = encoding {
        let watch = variable.state().queue.front().map(|job| job.task.watch());
        lock.released(|| watch.map(|watch| watch.wait()));
        // Another thread may have stored that batch meanwhile.
        let encoded = shared(lock).pop_encoded();
        encoded.inspect(|variable| store_if_encoded(lock, variable, false));
    } else if let Some(watch) = writing {
        lock.released(|| watch.wait());
    }
    shared(lock).reap();
}

/// Gives all that the variable has in its queue now an address, and a claim on it.
pub fn finish(lock: &mut LibraryLock, variable: &Arc<Variable>) {
    let batches = variable.state().queue.len();
    for left in (0..batches).rev() {
        store_oldest(lock, variable, left == 0);
    }
}

/// Waits for the variable's oldest batch to be encoded, and starts writing it. A caller that is
/// `waiting` for this very batch writes host chunks itself.
pub fn store_oldest(lock: &mut LibraryLock, variable: &Arc<Variable>, waiting: bool) {
    let pending = variable
        .state()
        .queue
        .front()
        .filter(|job| !job.task.is_done())
        .map(|job| job.task.watch());
    if let Some(watch) = pending {
        lock.released(|| watch.wait());
    }
    store_if_encoded(lock, variable, waiting);
}

/// Another thread may have stored the batch that this one has waited for.
fn store_if_encoded(lock: &mut LibraryLock, variable: &Arc<Variable>, waiting: bool) {
    let (file, mut state) = (&variable.file, variable.state());
    if state.queue.front().is_some_and(|job| !job.task.is_done()) {
        return;
    }
    let Some(Encoding { keys, memory, task }) = state.queue.pop_front() else { return };
    for (key, _) in &keys {
        match state.queued.get_mut(key) {
            Some(versions @ 2..) => *versions -= 1,
            _ => drop(state.queued.remove(key)),
        }
    }
    shared(lock).queued_bytes -= memory;
    let placed = task.wait().and_then(|(chunks, counted)| match file.has_failed() {
        true => Ok((Vec::new(), counted)),
        false => Ok((allocate(&variable.plan, &mut state.layout, &keys, chunks)?, counted)),
    });
    drop(state);
    match placed {
        Ok((chunks, counted)) => write(lock, variable, chunks, counted, memory, waiting),
        Err(error) => drop(file.fail(error)),
    }
    checkpoint(lock, variable);
}

/// Gives a batch its addresses.
fn allocate(
    plan: &Plan,
    layout: &mut Layout,
    keys: &[(Key, Option<usize>)],
    chunks: Vec<Encoded>,
) -> Result<Vec<(Place, Encoded)>> {
    let place = |((key, offset), mut chunk): (&(Key, Option<usize>), Encoded)| {
        if let Some(offset) = offset {
            let stored = layout.locate(key)?.ok_or(Error::new(code::EINTERNAL))?;
            return Ok((Place { at: stored.at + *offset as u64, space: Space::Same }, chunk));
        }
        if plan.filters.is_empty() {
            return Ok((layout.place(key)?, chunk));
        }
        let old = layout.replaced(key)?;
        if let Some(skipped @ 1..) = old.map(|old| old.skipped) {
            chunk = chunk.without_filters(plan, skipped)?;
        }
        Ok((layout.place_filtered(key, chunk.len(), old)?, chunk))
    };
    keys.iter().zip(chunks).map(place).collect()
}

fn write(
    lock: &mut LibraryLock,
    variable: &Variable,
    chunks: Vec<(Place, Encoded)>,
    counted: CufileByteCount,
    memory: usize,
    waiting: bool,
) {
    let total = chunks.len();
    // A batch on the GPU is packed as a whole.
    let on_device = chunks.iter().any(|(_, chunk)| matches!(chunk, Encoded::Device { .. }));
    let is_behind = !waiting && !on_device && is_worth_a_worker(&variable.plan, total);
    let is_stalled = shared(lock).holds_up_puts();
    let (mut chunks, mut group, mut bytes) = (chunks.into_iter().peekable(), Vec::new(), 0);
    while let Some((place, chunk)) = chunks.next() {
        bytes += chunk.len();
        group.push((place, chunk));
        let is_last = chunks.peek().is_none();
        if (bytes < TASK_BYTES || on_device) && !is_last {
            continue;
        }
        let share = |whole: usize| (whole * group.len()).div_ceil(total);
        let (memory, counted) =
            (share(memory), CufileByteCount { bytes: share(counted.bytes), ..counted.clone() });
        let (task, job) = queue_write(&variable.file, std::mem::take(&mut group), counted);
        shared(lock).queued_bytes += memory;
        shared(lock).writing.push_back((task, memory));
        let runner = match std::mem::take(&mut bytes) >= WORTH_WRITING_ELSEWHERE {
            true if on_device => Runner::Sleeper,
            true if !waiting && !is_stalled => Runner::Worker,
            _ if is_behind => Runner::Writer(Arc::as_ptr(&variable.file) as usize),
            _ => Runner::Caller,
        };
        let Some(job) = job else { continue };
        if is_last {
            start(lock, job, runner);
        } else if let Some(job) = job.spawn() {
            // The lock stays taken until every chunk that has an address has its claim.
            job.run();
        }
    }
}

/// Flushes the file if it holds too much that waits for that.
pub fn checkpoint(_: &LibraryLock, variable: &Variable) {
    if variable.file.needs_checkpoint() {
        let state = variable.state();
        if !state.is_detached() {
            state.layout.flush_file();
        }
    }
}
