//! Moving the queues of all files on, and making calls wait when those hold too much.

use super::backlog::backlog;
use super::file::{BatchWatch, Queue, are_all_empty, not_empty};
use super::frame::Memory;
use crate::gpu::Gpu;
use crate::report::{Meter, clock};
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory;
use crate::sys::workers::Watch;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Workers that run dry sooner than this after a put has waited did so by chance.
const PAUSE: Duration = Duration::from_millis(10);

fn is_idle(lock: &LibraryLock) -> bool {
    are_all_empty(lock) && backlog(lock).writes.is_empty()
}

/// The queue that has the oldest batch, and that batch's number.
fn oldest(lock: &LibraryLock) -> Option<(Arc<Queue>, u64)> {
    let queues = not_empty(lock);
    let fronts = queues.iter().filter_map(|queue| Some((queue, queue.oldest(lock)?)));
    fronts.min_by_key(|(_, number)| *number).map(|(queue, number)| (queue.clone(), number))
}

/// Moves on whatever is ready, without waiting for a worker.
pub fn poll(lock: &mut LibraryLock) {
    while oldest(lock).is_some_and(|(queue, _)| queue.place_if_encoded(lock, false)) {}
    backlog(lock).forget_finished_writes();
}

/// [`poll`] that lets no other thread in. Gives the batch that it has stopped at, if a worker has that.
pub fn place_encoded(lock: &LibraryLock) -> Option<BatchWatch> {
    poll(&mut lock.held_throughout());
    oldest(lock)?.0.watch(lock, usize::MAX).filter(|batch| !batch.is_gathered)
}

/// Moves on whatever is ready, and waits while the queues are full.
pub fn keep_short(lock: &mut LibraryLock) {
    poll(lock);
    let has_paused = backlog(lock).last_stall.is_some_and(|at| at.elapsed() > PAUSE);
    if has_paused && are_all_empty(lock) {
        let mut backlog = backlog(lock);
        backlog.may_use_full_share = true;
        backlog.last_stall = None;
        backlog.frame.end();
    }
    while backlog(lock).is_full() && !is_idle(lock) {
        if backlog(lock).is_out_of_memory() {
            backlog(lock).frame.note_wait(Memory::Host);
        }
        // Being woken for each batch would cost the caller more than placing it.
        let further_on = oldest(lock).and_then(|(queue, _)| queue.watch(lock, 4));
        lock.released(|| {
            clock::waiting(Meter::WaitingForCompression, || further_on.map(BatchWatch::wait))
        });
        poll(lock);
        if backlog(lock).is_full() {
            wait_for_progress(lock);
        }
        backlog(lock).last_stall = Some(Instant::now());
    }
}

/// Waits for one batch to get further.
fn wait_for_progress(lock: &mut LibraryLock) {
    // Writes queue up behind the encodes, so an encode is the next to end while there are any.
    if let Some((queue, _)) = oldest(lock) {
        let encode = queue.watch(lock, usize::MAX);
        lock.released(|| {
            clock::waiting(Meter::WaitingForCompression, || encode.map(BatchWatch::wait))
        });
        queue.place_if_encoded(lock, false);
    } else {
        let write = backlog(lock).writes.front().map(|(task, _)| task.watch());
        lock.released(|| clock::waiting(Meter::WaitingForDisk, || write.map(Watch::wait)));
    }
    backlog(lock).forget_finished_writes();
}

/// Moves the queues on until `bytes` of the budget are free, or they hold nothing.
pub fn wait_for_host_memory(lock: &mut LibraryLock, bytes: usize) {
    keep_short(lock);
    while memory::available() < bytes && !is_idle(lock) {
        wait_for_progress(lock);
    }
}

/// Moves the queues on until `bytes` of a GPU's arena are free, or they hold nothing.
pub fn wait_for_device_memory(lock: &mut LibraryLock, gpu: &Gpu, bytes: usize) {
    // Whether the next request fails must not depend on how far the workers have got.
    let bytes = if gpu.has_small_hard_limit() { usize::MAX } else { bytes };
    poll(lock);
    while gpu.available() < bytes && !is_idle(lock) {
        backlog(lock).frame.note_wait(Memory::Device);
        wait_for_progress(lock);
        backlog(lock).last_stall = Some(Instant::now());
    }
    if gpu.available() < bytes {
        lock.released(|| gpu.wait_for_room(bytes));
    }
}

/// Waits until all that has been queued is written, and forgets what was learnt about the pace.
pub fn finish_all(lock: &mut LibraryLock) {
    while !is_idle(lock) {
        wait_for_progress(lock);
    }
    backlog(lock).forget_pace();
}
