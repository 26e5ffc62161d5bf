//! The queue of one file.

use super::backlog::{Load, backlog};
use super::batch::{Destination, Member, NewBatch};
use crate::disk::{DiskFile, Place};
use crate::gpu::DeviceBuffer;
use crate::model::{Direction, Key};
use crate::pipeline::direct::{TASK_BYTES, start_write};
use crate::pipeline::encode::{
    CufileByteCount, Encoded, Unencoded, device_scratch, encode, visits_host,
};
use crate::report::meters::{self, Memory};
use crate::sys::library_lock::{Guarded, LibraryLock, UnderLock};
use crate::sys::memory::Buffer;
use crate::sys::workers::{Job, Task, Watch};
use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::sync::Arc;

pub const WORTH_WRITING_ELSEWHERE: usize = 128 << 10;

type Encoding = (Vec<Encoded>, CufileByteCount);

/// Chunks that are being encoded, or wait for their turn to be placed.
struct Batch {
    /// They count up through the process.
    number: u64,
    destination: Arc<Destination>,
    members: Vec<Member>,
    load: Load,
    is_for_worker: bool,
    task: Task<Encoding>,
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

    /// Gives the job that encodes the chunks, for [`Queue::start`].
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
        let runner = match is_for_worker {
            false => Runner::Caller,
            true if stays_on_device => Runner::IoWorker,
            true => Runner::Worker,
        };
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
        let (task, job) = Task::prepare(move || {
            let _scratch = scratch;
            Ok((encode(&plan, chunks, &mut counted)?, counted))
        });
        if self.is_empty(lock) {
            not_empty(lock).push(self.clone());
        }
        let destination = destination.clone();
        let batch = Batch { number, destination, members, load, is_for_worker, task };
        self.batches.get(lock).push_back(batch);
        Some(Unstarted(job, runner))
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
    pub(super) fn watch(&self, lock: &LibraryLock, parts: usize) -> Option<Watch<Encoding>> {
        let batches = self.batches.get(lock);
        batches.get(batches.len() / parts).map(|batch| batch.task.watch())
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
                lock.released(|| meters::waiting_for_encoder(|| watch.map(Watch::wait)));
            }
        }
    }

    /// Places the oldest batch and starts writing it. False if it is not ready. A caller that
    /// `is_waiting` for this very batch writes host chunks itself.
    pub(super) fn place_if_encoded(&self, lock: &mut LibraryLock, is_waiting: bool) -> bool {
        let is_encoded = self.batches.get(lock).front().is_some_and(|it| it.task.is_done());
        let batch = is_encoded.then(|| self.batches.get(lock).pop_front()).flatten();
        let Some(Batch { number, destination, members, load, is_for_worker, task }) = batch else {
            return false;
        };
        if self.is_empty(lock) {
            not_empty(lock).retain(|queue| !std::ptr::eq(&**queue, self));
        }
        let mut queued = destination.queued.get(lock);
        for Member { key, .. } in &members {
            if queued.get(key) == Some(&number) {
                queued.remove(key);
            }
        }
        drop(queued);
        backlog(lock).remove(load);
        if self.disk.has_failed() {
            return true;
        }
        let placed = task.wait().and_then(|(chunks, counted)| {
            Ok((destination.place(lock, &members, chunks)?, counted))
        });
        match placed {
            Ok((chunks, counted)) => {
                let is_behind = !is_waiting && is_for_worker;
                self.write(lock, chunks, counted, load.bytes, (is_waiting, is_behind));
            }
            Err(error) => drop(self.disk.fail(error)),
        }
        destination.commit_if_due(lock);
        if self.freeing_after.get(lock).take_if(|after| *after == number).is_some() {
            self.disk.expect_freeing();
        }
        true
    }

    /// Even a small write is left to a worker if its batch `is_behind`, and was encoded by one.
    fn write(
        &self,
        lock: &mut LibraryLock,
        chunks: Vec<(Place, Encoded)>,
        counted: CufileByteCount,
        memory: usize,
        (is_waiting, is_behind): (bool, bool),
    ) {
        let total = chunks.len();
        // A batch on the GPU is packed as a whole.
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
            let share = |whole: usize| (whole * group.len()).div_ceil(total);
            let (memory, counted) =
                (share(memory), CufileByteCount { bytes: share(counted.bytes), ..counted.clone() });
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
