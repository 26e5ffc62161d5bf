//! Where each part of a get comes from.

use super::batch::{Obstacle, Step};
use super::chunk::{HostChunk, claim_read};
use super::chunks::{CachedChunk, Data};
use super::policy::{Action, Stay, Touch};
use super::variable::{State, Variable};
use crate::driver::addresses::Extent;
use crate::error::Result;
use crate::gpu::Gpu;
use crate::model::{Direction, Key, Part, Plan};

pub enum Source {
    Cached(CachedChunk),
    /// The stored chunk, which then stays in the cache.
    Load(Extent, Stay),
    /// The stored chunk, filtered, which is not needed again.
    Pass(Extent),
    /// Unfiltered values, where they lie in the storage at this address. A read may be `slack`
    /// times as long as the values in it.
    Range {
        at: u64,
        slack: usize,
    },
    Missing,
}

/// Gaps between values are read too, as long as they are no more than half of a read.
const SLACK: usize = 2;

impl Source {
    /// Borrows the part's chunk. A get to a `gpu` takes unfiltered values straight from the file.
    pub fn plan(
        plan: &Plan,
        state: &mut State,
        part: &Part,
        wide: bool,
        gpu: Option<&Gpu>,
    ) -> Result<Step<Self>> {
        if wide {
            let source =
                state.layout.base()?.map_or(Self::Missing, |at| Self::Range { at, slack: SLACK });
            return Ok(Step::Work(source));
        }
        let (key, direct) = (&part.key, gpu.is_some() && plan.filters.is_empty());
        let is_usable = state.chunks.get(key).map(|chunk| match &chunk.data {
            Data::Device(chunk) => Some(chunk.span().gpu()) == gpu,
            Data::Host(_) | Data::Loading(_) => !direct,
        });
        let source = match is_usable {
            Some(true) => None,
            Some(false) => return Ok(Step::Wait(Obstacle::Cached)),
            None if state.queued.contains_key(key) => return Ok(Step::Wait(Obstacle::Queued)),
            None => Some(match state.layout.locate(key)? {
                None => Self::Missing,
                Some(extent) if direct => Self::Range { at: extent.at, slack: usize::MAX },
                Some(extent) => Self::of_stored(plan, state, part, extent),
            }),
        };
        let cached = state.chunks.borrow(key).map(Self::Cached);
        Ok(Step::Work(cached.or(source).unwrap_or(Self::Missing)))
    }

    fn of_stored(plan: &Plan, state: &mut State, part: &Part, extent: Extent) -> Self {
        let at = extent.at;
        match decide(plan, state, part) {
            Action::Cache(stay) => Self::Load(extent, stay),
            Action::Pass if !plan.filters.is_empty() => Self::Pass(extent),
            _ if state.chunks.policy.moves_ranges() => Self::Range { at, slack: SLACK },
            _ => Self::Range { at, slack: usize::MAX },
        }
    }

    /// The work, as bytes of plain copying.
    pub fn cost(&self, plan: &Plan, part: &Part) -> usize {
        const DECODING: usize = 8;
        match self {
            Self::Load(..) if plan.filters.is_empty() => plan.chunk_bytes(),
            Self::Load(..) | Self::Pass(_) => DECODING * plan.chunk_bytes(),
            _ => part.window.values() * plan.element.size(),
        }
    }

    /// The chunk, read if need be. It is left shuffled if `lazy` says so of the stay that it gets.
    pub fn into_chunk(
        self,
        variable: &Variable,
        key: &Key,
        lazy: impl FnOnce(Stay) -> bool,
    ) -> Result<Option<CachedChunk>> {
        let (extent, stay) = match self {
            Self::Cached(chunk) => return chunk.loaded().map(Some),
            Self::Load(extent, stay) => (extent, stay),
            Self::Pass(extent) => (extent, Stay::Until(Direction::Get, 0)),
            Self::Range { .. } | Self::Missing => return Ok(None),
        };
        let (plan, claim) = (&variable.plan, claim_read(&variable.file, extent));
        let chunk = HostChunk::load(plan, claim, extent, plan.bytes_of(key), lazy(stay))?;
        Ok(Some(CachedChunk::clean(Data::Host(chunk), stay)))
    }
}

/// The policy's word on a stored chunk that is not in the cache.
pub fn decide(plan: &Plan, state: &mut State, Part { key, window }: &Part) -> Action {
    let (values, all) = (window.values(), plan.values_within(key, &state.layout.extent));
    let touch =
        Touch { direction: Direction::Get, values, all, solid: window.is_solid(), in_file: true };
    state.chunks.decide(key, touch)
}
