//! Chunks of one variable that are encoded together, and then placed together.

use super::backlog::JOB_BYTES;
use crate::disk::{Place, Space};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Direction, Key, Plan};
use crate::pipeline::cache::Data;
use crate::pipeline::encode::{
    CufileByteCount, Encoded, Unencoded, device_scratch, launch_len, visits_host,
};
use crate::report::{Meter, meters};
use crate::store::ExclusiveStore;
use crate::sys::library_lock::{LibraryLock, UnderLock};
use crate::sys::memory;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The bookkeeping for more would take far more memory than tiny chunks do.
const MOST_CHUNKS: usize = 1024;

/// A variable, as its file's queue sees it.
pub struct Destination {
    pub plan: Arc<Plan>,
    pub store: Arc<UnderLock<dyn ExclusiveStore>>,
    /// For each chunk that has no place yet, the number of the last batch that has it.
    pub(super) queued: UnderLock<FxHashMap<Key, u64>>,
}

/// What a batch has of one chunk.
pub struct Member {
    pub key: Key,
    /// If it is only a part of a chunk that the file has: its offset in that.
    pub offset: Option<usize>,
}

impl Destination {
    pub fn new(plan: Arc<Plan>, store: Arc<UnderLock<dyn ExclusiveStore>>) -> Self {
        Self { plan, store, queued: UnderLock::new(FxHashMap::default()) }
    }

    /// Whether a newer version of a chunk than the store's is in the queue.
    pub fn is_queued(&self, lock: &LibraryLock, key: &Key) -> bool {
        self.queued.get(lock).contains_key(key)
    }

    pub fn has_any_queued(&self, lock: &LibraryLock) -> bool {
        !self.queued.get(lock).is_empty()
    }

    pub(super) fn is_commit_due(&self, lock: &LibraryLock) -> bool {
        let store = self.store.get(lock);
        !store.is_closed() && store.is_commit_due()
    }

    /// Call once all that has been placed is written, or has its claim.
    pub fn commit_if_due(&self, lock: &LibraryLock) {
        if self.is_commit_due(lock) {
            self.store.get(lock).commit();
        }
    }

    pub(super) fn place(
        &self,
        lock: &LibraryLock,
        members: &[Member],
        chunks: Vec<Encoded>,
    ) -> Result<Vec<(Place, Encoded)>> {
        let mut store = self.store.get(lock);
        let place = |(Member { key, offset }, mut chunk): (&Member, Encoded)| {
            if let Some(offset) = offset {
                let stored = store.locate(key)?.ok_or(Error::new(ErrorKind::Internal))?;
                return Ok((Place { at: stored.at + *offset as u64, space: Space::Same }, chunk));
            }
            if self.plan.filters.is_empty() {
                return Ok((store.place_unfiltered(key)?, chunk));
            }
            let replaced = store.replaced(key)?;
            if replaced.is_some() {
                meters::add_if_compressed(Meter::StoredAgain, &self.plan, || {
                    self.plan.chunk_bytes()
                });
            }
            if let Some(skipped @ 1..) = replaced.map(|old| old.skipped) {
                chunk = chunk.without_filters(&self.plan, skipped)?;
            }
            Ok((store.place_filtered(key, chunk.len(), replaced)?, chunk))
        };
        members.iter().zip(chunks).map(place).collect()
    }
}

/// A batch that is being put together.
#[derive(Default)]
pub struct NewBatch {
    pub(super) members: Vec<Member>,
    pub(super) chunks: Option<Unencoded>,
    pub counted: CufileByteCount,
}

impl NewBatch {
    /// Whether `next` should be encoded by the same job.
    pub fn has_room_for(&self, plan: &Plan, next: &Data) -> bool {
        let count = self.members.len() + 1;
        match (&self.chunks, next) {
            (None, _) => true,
            (Some(Unencoded::Host(_)), Data::Host(_)) => {
                count * plan.chunk_bytes() <= JOB_BYTES && count <= MOST_CHUNKS
            }
            (Some(Unencoded::Device(chunks)), Data::Device(next)) => {
                let (next, scratch) = (next.span(), device_scratch(plan));
                let fits_host = count * plan.chunk_bytes() <= memory::budget() / 8;
                chunks[0].span().gpu() == next.gpu()
                    && count <= launch_len(next.gpu(), next.len() + scratch)
                    && (fits_host || !visits_host(Direction::Put, plan))
            }
            _ => false,
        }
    }

    /// All chunks of a batch are in the same memory.
    pub fn add(&mut self, key: Key, offset: Option<usize>, data: Data) {
        match (&mut self.chunks, data) {
            (Some(Unencoded::Host(chunks)), Data::Host(chunk)) => chunks.push(chunk),
            (Some(Unencoded::Device(chunks)), Data::Device(chunk)) => chunks.push(chunk),
            (none @ None, Data::Host(chunk)) => *none = Some(Unencoded::Host(vec![chunk])),
            (none @ None, Data::Device(chunk)) => *none = Some(Unencoded::Device(vec![chunk])),
            _ => unreachable!("a batch is on the host or on a GPU"),
        }
        self.members.push(Member { key, offset });
    }
}
