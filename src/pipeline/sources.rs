//! Where each part of a get comes from.

use super::cache::{Action, CachedChunk, Chunks, Data, Stay, Touch};
use super::chunk::HostChunk;
use super::prefetch::{self, Prefetched};
use crate::error::Result;
use crate::model::{Key, Part, Plan};
use crate::store::Extent;
use crate::store::{Store, StoredChunk};

pub enum Source {
    Cached(CachedChunk),
    /// The stored chunk, which then stays in the cache for so long.
    Stored(StoredChunk, Stay),
    Prefetched(Prefetched, Stay),
    /// Unfiltered values, where they lie in the storage at this address. A read may be `slack`
    /// times as long as the values in it.
    Range {
        at: u64,
        slack: usize,
    },
    Missing,
}

/// Gaps between values are read too, as long as they are no more than half of a read.
pub const SLACK: usize = 2;

impl Source {
    /// For a chunk that the cache lacks, and that the store has at `extent`.
    pub fn of_stored(
        plan: &Plan,
        (store, extent): (&dyn Store, Extent),
        chunks: &mut Chunks,
        key: &Key,
        touch: Touch,
        prefetched: Option<Prefetched>,
    ) -> Result<Self> {
        let stay = match chunks.decide(key, touch) {
            Action::Cache(stay) => stay,
            _ if !plan.filters.is_empty() => Stay::Passing,
            _ => {
                let slack = if chunks.policy.moves_ranges() { SLACK } else { usize::MAX };
                return Ok(Self::Range { at: extent.at, slack });
            }
        };
        prefetch::note_needed(plan.chunk_bytes());
        Ok(match prefetched {
            Some(chunk) => Self::Prefetched(chunk, stay),
            None => Self::Stored(store.fetch(key, extent)?, stay),
        })
    }

    /// The work, as bytes of plain copying.
    pub fn cost(&self, plan: &Plan, part: &Part) -> usize {
        const DECODING: usize = 8;
        match self {
            Self::Stored(..) if plan.filters.is_empty() => plan.chunk_bytes(),
            Self::Stored(..) => DECODING * plan.chunk_bytes(),
            _ => part.window.values() * plan.element.size(),
        }
    }

    /// The chunk, read if need be. It is left shuffled if `lazy` says so of the stay that it gets.
    pub fn into_chunk(
        self,
        plan: &Plan,
        key: &Key,
        lazy: impl FnOnce(Stay) -> bool,
    ) -> Result<Option<CachedChunk>> {
        let (chunk, stay) = match self {
            Self::Cached(chunk) => return Ok(Some(chunk)),
            Self::Stored(stored, stay) => {
                (HostChunk::decode(plan, stored.read()?, plan.bytes_of(key), lazy(stay))?, stay)
            }
            Self::Prefetched(chunk, stay) => (chunk.wait()?, stay),
            Self::Range { .. } | Self::Missing => return Ok(None),
        };
        Ok(Some(CachedChunk::clean(Data::Host(chunk), stay)))
    }
}
