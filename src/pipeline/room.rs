//! Making room in memory for a call's next chunks, and giving memory back.
//!
//! Which chunks are evicted follows from the calls. Only how long the call then waits depends on the
//! workers.

use super::cache::{self, CacheOwner};
use super::queue;
use crate::gpu::{self, Gpu};
use crate::model::Key;
use crate::sys::library_lock::LibraryLock;
use crate::sys::{memory, workers};
use once_cell::race::OnceBox;

/// Holds memory that the budget has to spare, and gives up as much as it takes for so many more bytes.
type Lodger = fn(&LibraryLock, usize);

static LODGER: OnceBox<Lodger> = OnceBox::new();

/// The first `lodger` is asked whenever room is made. It has no say in what is cached.
pub fn ask_for_memory_from(lodger: Lodger) {
    LODGER.get_or_init(|| Box::new(lodger));
}

/// Frees memory for `bytes`, and for the scratch that workers need on chunks of `chunk` bytes.
pub fn make_room(lock: &mut LibraryLock, bytes: usize, chunk: usize) {
    cache::evict_on_host(lock, bytes);
    let scratch = (workers::threads() * chunk).min(memory::budget() / 4);
    LODGER.get().inspect(|give_way| give_way(lock, bytes + scratch));
    queue::wait_for_host_memory(lock, bytes + scratch);
}

/// Frees `bytes` of the arena, if that can be done without evicting a chunk that `is_wanted`.
pub fn make_room_on(
    lock: &mut LibraryLock,
    gpu: &Gpu,
    bytes: usize,
    is_wanted: impl Fn(&dyn CacheOwner, &Key) -> bool,
) {
    // Storing an evicted chunk takes memory before it frees any.
    let needed = bytes.saturating_add(gpu.limit() / 8);
    cache::evict_on_device(lock, gpu, needed, is_wanted);
    queue::wait_for_device_memory(lock, gpu, needed);
}

/// Gives memory back to the system after a close. `all` says that no file is left.
pub fn release_memory(lock: &mut LibraryLock, all: bool) {
    if all {
        queue::finish_all(lock)
    } else {
        queue::poll(lock)
    }
    cache::forget_closed(lock);
    if !queue::keeps_buffers(lock) {
        memory::release_idle(all);
        gpu::trim_arenas();
    }
}
