//! Read-ahead: when each get starts where the last one ended, workers decode the next chunks.
//!
//! Only compressed chunks are worth it, since the system reads ahead in the file by itself. A reader
//! that jumps about never builds up a streak, and so never pays for a chunk that it does not use.

use super::batch::Step;
use crate::model::{Key, Part, Plan, Slab, Window};
use crate::pipeline::chunk::HostChunk;
use crate::pipeline::prefetch::{self, Prefetched};
use crate::pipeline::sources::Source;
use crate::pipeline::variable::{State, Variable};
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory::{self, Buffer};
use crate::sys::workers;

/// Smaller chunks are decoded faster than they are handed to a thread.
const SMALLEST: usize = 16 << 10;
/// How many of a call's chunks are remembered.
const RECENT: usize = 1024;

/// The read-ahead of one get.
#[derive(Default)]
pub struct ReadAhead {
    /// The last chunks of the call.
    keys: Vec<Key>,
    /// The call has had to decode one itself.
    has_decoded: bool,
}

impl ReadAhead {
    /// Hears of each chunk that the get plans for.
    pub fn note(&mut self, key: &Key, step: &Step<Source>) {
        self.has_decoded |= !matches!(step, Step::Work(Source::Cached(_) | Source::Prefetched(..)));
        if self.keys.len() == 2 * RECENT {
            self.keys.drain(..RECENT);
        }
        self.keys.push(key.clone());
    }

    /// For [`super::batch::Call::look_ahead`]. If the get has chunks of its own to decode, reading
    /// ahead first would leave those to the caller's thread alone.
    pub fn look(
        &mut self,
        lock: &LibraryLock,
        variable: &Variable,
        slab: &Slab,
        after_work: bool,
        lazy: impl Fn(&Window) -> bool,
    ) {
        if after_work == self.has_decoded {
            let last = &self.keys[self.keys.len().saturating_sub(RECENT)..];
            read_ahead(lock, variable, slab, last, lazy);
        }
    }
}

/// Starts decoding the chunks that the gets after `slab` will want, but for its own last, `busy`.
/// Those for which `lazy` holds are left shuffled.
fn read_ahead(
    lock: &LibraryLock,
    variable: &Variable,
    slab: &Slab,
    busy: &[Key],
    lazy: impl Fn(&Window) -> bool,
) {
    let (plan, bytes) = (&variable.plan, variable.plan.chunk_bytes());
    let worthwhile = plan.filters.iter().any(|filter| filter.compresses()) && bytes >= SMALLEST;
    let (state, mut store) = (&mut *variable.state(), variable.store(lock));
    if !worthwhile || state.pattern.streak == 0 || workers::threads() == 1 || store.is_closed() {
        return;
    }
    let upcoming = upcoming(plan, state, slab, busy.len());
    // What was read ahead for an earlier streak must not pile up.
    if state.prefetched.len() > upcoming.len() {
        state.prefetched.retain(|key, _| upcoming.iter().any(|part| part.key == *key));
    }
    for Part { key, window } in upcoming {
        if !prefetch::has_paid_so_far() || !prefetch::has_room_for(Buffer::cost(bytes)) {
            break;
        }
        let is_at_hand = state.chunks.contains(&key) || state.prefetched.contains_key(&key);
        if is_at_hand || busy.contains(&key) || variable.destination.is_queued(lock, &key) {
            continue;
        }
        // A fault in this chunk is for the get that wants it to find.
        let Ok(Some(extent)) = store.locate(&key) else { continue };
        let Ok(stored) = store.fetch(&key, extent) else { continue };
        let (stored, plan, lazy) = (stored.claimed(), plan.clone(), lazy(&window));
        let load = move || HostChunk::decode(&plan, stored.read()?, bytes, lazy);
        state.prefetched.insert(key, Prefetched::start(bytes, load));
    }
}

fn upcoming(plan: &Plan, state: &State, slab: &Slab, chunks_a_call: usize) -> Vec<Part> {
    let (pattern, extent) = (&state.pattern, &state.extent);
    let depth = (2 * pattern.streak - 1).min(3 * workers::threads()).max(chunks_a_call);
    let depth = depth.min(memory::budget() / 8 / plan.chunk_bytes());
    let (mut next, mut wanted) = (slab.clone(), Vec::new());
    for _ in 0..depth {
        if wanted.len() == depth || !pattern.advance(&mut next, &plan.chunk, extent) {
            break;
        }
        let Some(inside) = next.clip(extent).0 else { break };
        wanted.extend(inside.parts(&plan.chunk).take(depth - wanted.len()));
    }
    wanted
}
