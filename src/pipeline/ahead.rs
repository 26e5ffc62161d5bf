//! Read-ahead: when each get starts where the last one ended, workers decode the next chunks.
//!
//! Only compressed chunks are worth it, since the system reads ahead in the file by itself. A reader
//! that jumps about never builds up a streak, and so never pays for a chunk that it does not use.

use super::batch::Step;
use super::chunk::{HostChunk, claim_read};
use super::chunks::{CachedChunk, Data};
use super::policy::{Action, Stay};
use super::sources::Source;
use super::variable::{State, Variable};
use super::{room, sources};
use crate::model::{Direction, Key, Part, Plan, Slab, Window};
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory::{self, Buffer};
use crate::sys::workers::{self, Task};
use std::sync::Arc;

/// Smaller chunks are decoded faster than they are handed to a thread.
const SMALLEST: usize = 16 << 10;
/// How many of a call's chunks are remembered.
const RECENT: usize = 1024;

/// The read-ahead of one get.
#[derive(Default)]
pub struct ReadAhead {
    /// The last chunks of the call, and whether the cache lacked any.
    keys: Vec<Key>,
    missed: bool,
    /// The memory of the chunks that are being read ahead.
    bytes: usize,
}

impl ReadAhead {
    /// Hears of each chunk that the get plans for.
    pub fn note(&mut self, key: &Key, step: &Step<Source>) {
        self.missed |= !matches!(step, Step::Work(Source::Cached(_)));
        if self.keys.len() == 2 * RECENT {
            self.keys.drain(..RECENT);
        }
        self.keys.push(key.clone());
    }

    /// For [`super::batch::Call::look_ahead`]. If the get has chunks of its own to decode, reading
    /// ahead first would leave those to the caller's thread alone.
    pub fn look(
        &mut self,
        lock: &mut LibraryLock,
        variable: &Arc<Variable>,
        slab: &Slab,
        after_work: bool,
        lazy: impl Fn(&Window, Stay) -> bool,
    ) {
        if after_work == self.missed {
            let last = &self.keys[self.keys.len().saturating_sub(RECENT)..];
            self.bytes = read_ahead(lock, variable, slab, last, lazy);
        }
        if after_work && self.bytes > 0 {
            room::make_room(lock, self.bytes, variable.plan.chunk_bytes());
        }
    }
}

/// Starts decoding the chunks that the gets after `slab` will want, but for its own last, `busy`.
/// Those for which `lazy` holds are left shuffled. Gives the memory to make room for.
fn read_ahead(
    lock: &LibraryLock,
    variable: &Arc<Variable>,
    slab: &Slab,
    busy: &[Key],
    lazy: impl Fn(&Window, Stay) -> bool,
) -> usize {
    let (plan, bytes) = (&variable.plan, variable.plan.chunk_bytes());
    let worthwhile = plan.filters.iter().any(|filter| filter.compresses()) && bytes >= SMALLEST;
    let state = &mut *variable.state();
    if !worthwhile || state.pattern.streak == 0 || workers::threads() == 1 || state.is_detached() {
        return 0;
    }
    let mut started = 0;
    for part in upcoming(plan, state, slab, busy.len()) {
        let key = &part.key;
        if busy.contains(key) || state.chunks.contains(key) || state.queued.contains_key(key) {
            continue;
        }
        // A fault in this chunk is for the get that wants it to find.
        let Ok(Some(extent)) = state.layout.locate(key) else { continue };
        let stay = match sources::decide(plan, state, &part) {
            Action::Cache(stay) => stay,
            _ => Stay::Until(Direction::Get, part.window.values()),
        };
        let (claim, plan) = (claim_read(&variable.file, extent), plan.clone());
        let lazy = lazy(&part.window, stay);
        let task = Task::spawn_ahead(move || HostChunk::load(&plan, claim, extent, bytes, lazy));
        state.chunks.give_back(key, Some(CachedChunk::clean(Data::Loading(task), stay)));
        room::enrol(lock, variable, state, key);
        started += Buffer::cost(bytes);
    }
    started
}

fn upcoming(plan: &Plan, state: &State, slab: &Slab, chunks_a_call: usize) -> Vec<Part> {
    let (pattern, extent) = (&state.pattern, &state.layout.extent);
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
