//! The queue of one file, and how batches join it.

use super::backlog::{Load, backlog};
use super::batch::{Destination, Member, NewBatch};
use super::frame::Memory;
use super::gathering;
use crate::disk::DiskFile;
use crate::gpu::{DeviceBuffer, Gpu};
use crate::model::Direction;
use crate::pipeline::encode::{Encoding, Unencoded, device_scratch, encode, visits_host};
use crate::report::{Meter, clock};
use crate::sys::library_lock::{Guarded, LibraryLock, UnderLock};
use crate::sys::memory::Buffer;
use crate::sys::workers::{Job, Task, Watch};
use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::sync::Arc;

/// Chunks that are being encoded, or wait for their turn to be placed.
pub(super) struct Batch {
    /// They count up through the process.
    pub number: u64,
    pub destination: Arc<Destination>,
    pub members: Vec<Member>,
    pub load: Load,
    pub is_for_worker: bool,
    /// The GPU that compresses it, together with other batches.
    pub gathered_on: Option<Gpu>,
    pub task: Task<Encoding>,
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

pub struct Queue {
    pub disk: Arc<DiskFile>,
    /// Oldest first.
    pub(super) batches: UnderLock<VecDeque<Batch>>,
    /// The batch after which the library may have freed space.
    pub(super) freeing_after: UnderLock<Option<u64>>,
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
pub(super) enum Runner {
    Caller,
    Worker,
    /// A worker, once the earlier writes to the file are done.
    WorkerInTurn,
    /// A worker that only waits for the GPU or the disk.
    IoWorker,
}

/// A job whose batch is in the queue, and that has yet to be started.
#[must_use]
pub struct Unstarted(pub(super) Job, pub(super) Runner);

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

    pub(super) fn for_this_file(&self, job: Job) -> Job {
        if self.disk.is_in_background() { job.off_the_caller() } else { job }
    }

    pub(super) fn load_of(&self, bytes: usize) -> Load {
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
                lock.released(|| clock::waiting(Meter::WaitingForCompression, || job.run()))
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
}
