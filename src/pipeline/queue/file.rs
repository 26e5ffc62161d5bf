//! The queue of one file.

use super::backlog::{Load, backlog};
use super::batch::{Destination, Member, NewBatch};
use super::gathering;
use crate::disk::{DiskFile, Place};
use crate::error::Result;
use crate::gpu::{DeviceBuffer, Gpu};
use crate::model::{Direction, Key};
use crate::pipeline::direct::{TASK_BYTES, load_bytes, start_write};
use crate::pipeline::encode::{
    CufileByteCount, Encoded, Encoding, Unencoded, device_scratch, encode, visits_host,
};
use crate::report::meters::{self, Memory};
use crate::sys::library_lock::{Guarded, LibraryLock, UnderLock};
use crate::sys::memory::Buffer;
use crate::sys::workers::{Job, Task, Watch};
use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::sync::Arc;

pub const WORTH_WRITING_ELSEWHERE: usize = 128 << 10;

/// Chunks that are being encoded, or wait for their turn to be placed.
struct Batch {
    /// They count up through the process.
    number: u64,
    destination: Arc<Destination>,
    members: Vec<Member>,
    load: Load,
    is_for_worker: bool,
    /// The GPU that compresses it, together with other batches.
    gathered_on: Option<Gpu>,
    task: Task<Encoding>,
}

/// A way to wait until a batch has been encoded.
pub struct BatchWatch {
    task: Watch<Encoding>,
    /// It has not been encoded, and will be only in a pause unless somebody waits for it.
    pub(super) is_gathered: bool,
}

impl BatchWatch {
    pub fn wait(self) {
        if self.is_gathered {
            gathering::hurry();
        }
        self.task.wait();
    }
}

/// Chunks that have their places, and have yet to be written.
#[derive(Default)]
struct Placed {
    chunks: Vec<(Place, Encoded)>,
    bytes: usize,
    /// For each batch.
    counted: Vec<CufileByteCount>,
    host_memory: usize,
}

pub struct Queue {
    pub disk: Arc<DiskFile>,
    /// Oldest first.
    batches: UnderLock<VecDeque<Batch>>,
    /// The batch after which the library may have freed space.
    freeing_after: UnderLock<Option<u64>>,
}

static NOT_EMPTY: Guarded<RefCell<Vec<Arc<Queue>>>> = Guarded::new();

/// The queues that have a batch.
pub(super) fn not_empty(lock: &LibraryLock) -> RefMut<'_, Vec<Arc<Queue>>> {
    NOT_EMPTY.get(lock).borrow_mut()
}

/// Whether every chunk that has been queued has its place.
pub fn are_all_empty(lock: &LibraryLock) -> bool {
    not_empty(lock).is_empty()
}

/// Who should run a job.
#[derive(Clone, Copy)]
enum Runner {
    Caller,
    Worker,
    /// A worker, once the earlier writes to the file are done.
    WorkerInTurn,
    /// A worker that only waits for the GPU or the disk.
    IoWorker,
}

/// A job whose batch is in the queue, and that has yet to be started.
#[must_use]
pub struct Unstarted(Job, Runner);

impl Queue {
    pub fn new(disk: Arc<DiskFile>) -> Self {
        Self { disk, batches: UnderLock::new(VecDeque::new()), freeing_after: UnderLock::new(None) }
    }

    pub fn is_empty(&self, lock: &LibraryLock) -> bool {
        self.batches.get(lock).is_empty()
    }

    /// [`DiskFile::expect_freeing`], as soon as all that is in the queue now has its place.
    pub fn expect_freeing(&self, lock: &LibraryLock) {
        match self.batches.get(lock).back() {
            Some(newest) => _ = self.freeing_after.get(lock).get_or_insert(newest.number),
            None => self.disk.expect_freeing(),
        }
    }

    fn for_this_file(&self, job: Job) -> Job {
        if self.disk.is_in_background() { job.off_the_caller() } else { job }
    }

    fn load_of(&self, bytes: usize) -> Load {
        Load { bytes, is_in_background: self.disk.is_in_background() }
    }

    /// Gives the job that encodes the chunks, for [`Queue::start`], if they have one of their own.
    pub fn push(
        self: &Arc<Self>,
        lock: &LibraryLock,
        destination: &Arc<Destination>,
        NewBatch { members, chunks, mut counted }: NewBatch,
    ) -> Option<Unstarted> {
        let (chunks, plan) = (chunks?, destination.plan.clone());
        let scratch = match &chunks {
            Unencoded::Device(all) => {
                Some(all[0].span().gpu().promise(all.len() * device_scratch(&plan)))
            }
            Unencoded::Host(_) => None,
        };
        let stays_on_device = scratch.is_some() && !visits_host(Direction::Put, &plan);
        let each = match stays_on_device {
            true => DeviceBuffer::HOST_COST,
            false => Buffer::cost(plan.chunk_bytes()),
        };
        let is_for_worker = backlog(lock).note_batch(&plan, members.len());
        let runner = if is_for_worker { Runner::Worker } else { Runner::Caller };
        let (memory, mut backlog) = (members.len() * each, backlog(lock));
        backlog.aim_at_chunks_of(&plan);
        backlog.may_use_full_share |= scratch.is_some();
        let load = self.load_of(memory);
        backlog.add(load);
        backlog.frame.add(Memory::Host, memory);
        if scratch.is_some() {
            backlog
                .frame
                .add(Memory::Device, members.len() * (plan.chunk_bytes() + device_scratch(&plan)));
        }
        backlog.batches_queued += 1;
        let number = backlog.batches_queued;
        destination.queued.get(lock).extend(members.iter().map(|it| (it.key.clone(), number)));
        let (task, job, gathered_on) = match (chunks, scratch) {
            (Unencoded::Device(all), Some(scratch))
                if stays_on_device && !plan.filters.is_empty() =>
            {
                let gpu = all[0].span().gpu().clone();
                (gathering::add(plan, all, counted, scratch), None, Some(gpu))
            }
            (chunks, scratch) => {
                let (task, job) = Task::prepare(move || {
                    let _scratch = scratch;
                    Ok((encode(&plan, chunks, &mut counted)?, counted))
                });
                (task, Some(job), None)
            }
        };
        if self.is_empty(lock) {
            not_empty(lock).push(self.clone());
        }
        let destination = destination.clone();
        let batch = Batch { number, destination, members, load, is_for_worker, gathered_on, task };
        self.batches.get(lock).push_back(batch);
        job.map(|job| Unstarted(job, runner))
    }

    /// The caller runs a job outside the lock, also if there is no worker for it.
    pub fn start(&self, lock: &mut LibraryLock, Unstarted(job, runner): Unstarted) {
        let job = self.for_this_file(job);
        let left = match runner {
            Runner::Caller => Some(job),
            Runner::Worker => job.spawn_behind(),
            Runner::WorkerInTurn => job.spawn_write(Arc::as_ptr(&self.disk) as usize),
            Runner::IoWorker => job.spawn_to_sleep(),
        };
        match (left, runner) {
            (Some(job), Runner::Worker) => {
                lock.released(|| meters::waiting_for_encoder(|| job.run()))
            }
            (Some(job), _) => lock.released(|| job.run()),
            (None, _) => {}
        }
    }

    /// The number of the oldest batch.
    pub(super) fn oldest(&self, lock: &LibraryLock) -> Option<u64> {
        self.batches.get(lock).front().map(|batch| batch.number)
    }

    /// A way to wait until the batch at index len / `parts` has been encoded.
    pub(super) fn watch(&self, lock: &LibraryLock, parts: usize) -> Option<BatchWatch> {
        let batches = self.batches.get(lock);
        batches.get(batches.len() / parts).map(|Batch { task, gathered_on, .. }| BatchWatch {
            task: task.watch(),
            is_gathered: gathered_on.is_some() && !task.is_done(),
        })
    }

    /// Places all that is in the queue now. Other threads may add more meanwhile.
    pub fn finish(&self, lock: &mut LibraryLock) {
        let newest = self.batches.get(lock).back().map(|batch| batch.number);
        newest.into_iter().for_each(|newest| self.place_up_to(lock, newest));
    }

    /// Places the batches up to the last one that has this chunk.
    pub fn finish_chunk(&self, lock: &mut LibraryLock, destination: &Destination, key: &Key) {
        let last = destination.queued.get(lock).get(key).copied();
        last.into_iter().for_each(|last| self.place_up_to(lock, last));
    }

    pub(super) fn place_up_to(&self, lock: &mut LibraryLock, last: u64) {
        while let Some(oldest) = self.oldest(lock).filter(|&oldest| oldest <= last) {
            if !self.place_if_encoded(lock, oldest == last) {
                let watch = self.watch(lock, usize::MAX);
                lock.released(|| meters::waiting_for_encoder(|| watch.map(BatchWatch::wait)));
            }
        }
    }

    /// Places the oldest batch and starts writing it, with those that a GPU has compressed along with it.
    /// False if it is not ready. A caller that `is_waiting` for this very batch writes host chunks itself.
    pub(super) fn place_if_encoded(&self, lock: &mut LibraryLock, is_waiting: bool) -> bool {
        let Some(mut batch) = self.take_if_encoded(lock, |_| true) else { return false };
        let mut placed = Placed::default();
        loop {
            let (destination, gpu) = (batch.destination.clone(), batch.gathered_on.clone());
            let (number, is_behind) = (batch.number, !is_waiting && batch.is_for_worker);
            let is_superseded = self.unlist(lock, &batch);
            if self.disk.has_failed() {
                return true;
            }
            if let Err(error) = placed.add(lock, batch) {
                self.disk.fail(error);
            }
            // A chunk's next version frees its space, which must have been claimed by then.
            let may_go_on = !is_superseded
                && gpu.as_ref().is_some_and(|gpu| placed.bytes < load_bytes(gpu))
                && *self.freeing_after.get(lock) != Some(number)
                && !destination.is_commit_due(lock);
            if let Some(next) =
                self.take_if_encoded(lock, |next| may_go_on && next.gathered_on == gpu)
            {
                batch = next;
                continue;
            }
            self.write(lock, placed, (is_waiting, is_behind));
            destination.commit_if_due(lock);
            if self.freeing_after.get(lock).take_if(|after| *after == number).is_some() {
                self.disk.expect_freeing();
            }
            return true;
        }
    }

    fn take_if_encoded(
        &self,
        lock: &LibraryLock,
        is_wanted: impl Fn(&Batch) -> bool,
    ) -> Option<Batch> {
        let batch = self.batches.get(lock).pop_front_if(|it| is_wanted(it) && it.task.is_done())?;
        if self.is_empty(lock) {
            not_empty(lock).retain(|queue| !std::ptr::eq(&**queue, self));
        }
        backlog(lock).remove(batch.load);
        Some(batch)
    }

    /// Notes that a batch has left the queue. True if a later one has any of its chunks.
    fn unlist(&self, lock: &LibraryLock, batch: &Batch) -> bool {
        let (mut queued, mut is_superseded) = (batch.destination.queued.get(lock), false);
        for Member { key, .. } in &batch.members {
            match queued.get(key) == Some(&batch.number) {
                true => _ = queued.remove(key),
                false => is_superseded = true,
            }
        }
        is_superseded
    }

    /// Even a small write is left to a worker if its batch `is_behind`, and was encoded by one.
    fn write(&self, lock: &mut LibraryLock, placed: Placed, (is_waiting, is_behind): (bool, bool)) {
        let Placed { chunks, counted, host_memory, .. } = placed;
        let total = chunks.len();
        // Chunks on the GPU are packed as a whole.
        let on_device = chunks.iter().any(|(_, chunk)| matches!(chunk, Encoded::Device { .. }));
        let is_stalled = backlog(lock).holds_up_puts() && !self.disk.is_in_background();
        let (mut chunks, mut group, mut bytes) = (chunks.into_iter().peekable(), Vec::new(), 0);
        while let Some((place, chunk)) = chunks.next() {
            bytes += chunk.len();
            group.push((place, chunk));
            let is_last = chunks.peek().is_none();
            if (bytes < TASK_BYTES || on_device) && !is_last {
                continue;
            }
            let memory = (host_memory * group.len()).div_ceil(total);
            // Only what is written from the GPU can turn out to be staged.
            let counted = if on_device { counted.clone() } else { Vec::new() };
            let (task, job) = start_write(&self.disk, std::mem::take(&mut group), counted);
            backlog(lock).add(self.load_of(memory));
            backlog(lock).writes.push_back((task, self.load_of(memory)));
            let runner = match std::mem::take(&mut bytes) >= WORTH_WRITING_ELSEWHERE {
                true if on_device => Runner::IoWorker,
                true if !is_waiting && !is_stalled => Runner::Worker,
                _ if is_behind && !on_device => Runner::WorkerInTurn,
                _ => Runner::Caller,
            };
            let Some(job) = job else { continue };
            if is_last {
                self.start(lock, Unstarted(job, runner));
            } else if let Some(job) = self.for_this_file(job).spawn() {
                // The lock stays taken until every chunk that has an address has its claim.
                job.run();
            }
        }
    }
}

impl Placed {
    fn add(&mut self, lock: &LibraryLock, batch: Batch) -> Result<()> {
        let (chunks, counted) = batch.task.wait()?;
        let chunks = batch.destination.place(lock, &batch.members, chunks)?;
        self.bytes += chunks.iter().map(|(_, chunk)| chunk.len()).sum::<usize>();
        self.host_memory += batch.load.bytes;
        self.chunks.extend(chunks);
        self.counted.extend(counted.tally.is_some().then_some(counted));
        Ok(())
    }
}
