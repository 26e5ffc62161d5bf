//! How batches leave a file's queue: the store places them, and their write is started.

use super::backlog::backlog;
use super::batch::{Destination, Member};
use super::file::{Batch, BatchWatch, Queue, Runner, Unstarted, not_empty};
use crate::disk::Place;
use crate::error::Result;
use crate::model::Key;
use crate::pipeline::direct::{TASK_BYTES, load_bytes, start_write};
use crate::pipeline::encode::{CufileByteCount, Encoded};
use crate::report::{Meter, clock};
use crate::sys::library_lock::LibraryLock;

pub const WORTH_WRITING_ELSEWHERE: usize = 128 << 10;

/// Chunks that have their places, and have yet to be written.
#[derive(Default)]
struct Placed {
    chunks: Vec<(Place, Encoded)>,
    bytes: usize,
    /// For each batch.
    counted: Vec<CufileByteCount>,
    host_memory: usize,
}

impl Queue {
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
                lock.released(|| {
                    clock::waiting(Meter::WaitingForCompression, || watch.map(BatchWatch::wait))
                });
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
        let is_ready =
            self.batches.get(lock).front().is_some_and(|it| is_wanted(it) && it.task.is_done());
        let batch = is_ready.then(|| self.batches.get(lock).pop_front())??;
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
