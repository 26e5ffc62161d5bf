//! What becomes of each part of a put.

use super::batch::{Obstacle, Step};
use super::chunk::{HostChunk, SMALL, claim_read};
use super::chunks::{CachedChunk, Data};
use super::policy::{Action, Stay, Touch};
use super::variable::{State, Variable};
use crate::driver::addresses::Extent;
use crate::driver::{Place, Space};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::model::{Direction, Key, Part, Plan};

pub enum Target {
    /// It is the whole chunk, which goes to the cache, and from there to the queue if it is not kept.
    Whole(Stay),
    /// It is the whole chunk, unfiltered, which goes past the cache.
    File(Place),
    /// Unfiltered values, which are written where they lie in the storage at this address.
    Range(u64),
    Cached(CachedChunk),
    /// It joins the stored chunk, or a blank one, in the cache.
    Uncached(Option<Extent>, Stay),
}

/// The caller's side of a put from a GPU.
#[derive(Clone, Copy)]
pub struct FromDevice<'a> {
    pub gpu: &'a Gpu,
    /// A whole chunk would need no kernel.
    pub verbatim: bool,
}

const COMPLETE: Stay = Stay::Until(Direction::Put, 0);

impl Target {
    /// Borrows the part's chunk.
    pub fn plan(
        plan: &Plan,
        state: &mut State,
        part: &Part,
        wide: bool,
        device: Option<FromDevice>,
    ) -> Result<Step<Self>> {
        let (key, values) = (&part.key, part.window.values());
        // A variable of one block is allocated when that is written, as a chunk is.
        if plan.contiguous && (wide || plan.chunk != plan.limits) && state.layout.base()?.is_none()
        {
            if state.layout.wants_flush() {
                return Ok(Step::Wait(Obstacle::Unflushed));
            }
            // A put of all the values is then written within this batch.
            state.layout.allocate_storage(
                key,
                (values * plan.element.size()) as u64 == plan.storage_bytes(),
            )?;
        }
        if wide && let Some(at) = state.layout.base()? {
            return Ok(Step::Work(Self::Range(at)));
        }
        let whole = values == plan.values_of(key);
        let is_usable = state.chunks.get(key).map(|chunk| match (&chunk.data, device) {
            (Data::Device(chunk), Some(device)) => chunk.span().gpu() == device.gpu,
            (Data::Host(_) | Data::Loading(_), None) => true,
            _ => false,
        });
        // The queue keeps the order of a filtered chunk's versions. Any other use needs the last.
        let can_follow_queue = whole && !plan.filters.is_empty();
        let target = match is_usable {
            Some(true) => None,
            _ if !can_follow_queue && state.queued.contains_key(key) => {
                return Ok(Step::Wait(Obstacle::Queued));
            }
            Some(false) if !whole => return Ok(Step::Wait(Obstacle::Cached)),
            _ if whole => Some(Self::of_whole(plan, state, part, device)?),
            _ => match Self::of_part(plan, state, part, device.is_some())? {
                None => return Ok(Step::Wait(Obstacle::Unflushed)),
                target => target,
            },
        };
        Ok(Step::Work(match (target, state.chunks.borrow(key)) {
            (Some(target), _) => target,
            (None, Some(chunk)) if whole && device.is_none() && !plan.filters.is_empty() => {
                Self::Whole(if chunk.stay == Stay::Kept { Stay::Kept } else { COMPLETE })
            }
            (None, chunk) => chunk.map_or(Self::Whole(COMPLETE), Self::Cached),
        }))
    }

    fn of_whole(
        plan: &Plan,
        state: &mut State,
        part: &Part,
        device: Option<FromDevice>,
    ) -> Result<Self> {
        // Device memory is too scarce to keep a chunk in case it is put again.
        let action = if device.is_some() { Action::Pass } else { decide(plan, state, part, true) };
        let needs_kernel = device.is_some_and(|device| !device.verbatim) && !plan.contiguous;
        Ok(match action {
            Action::Cache(stay) => Self::Whole(stay),
            _ if !plan.filters.is_empty() || needs_kernel => Self::Whole(COMPLETE),
            _ => Self::File(state.layout.place(&part.key)?),
        })
    }

    /// None if the file should be flushed first.
    fn of_part(
        plan: &Plan,
        state: &mut State,
        part: &Part,
        on_device: bool,
    ) -> Result<Option<Self>> {
        let stored = state.layout.locate(&part.key)?;
        let action = match decide(plan, state, part, stored.is_some()) {
            // Each range is a call of cuFile's, which takes far longer than a system call.
            Action::Range if on_device && !part.window.is_solid() => {
                Action::Cache(Stay::Until(Direction::Put, plan.values_of(&part.key)))
            }
            Action::Cache(_) if on_device && stored.is_some() && is_long_run(plan, part) => {
                Action::Range
            }
            Action::Cache(Stay::Kept) if on_device => {
                Action::Cache(Stay::Until(Direction::Put, plan.values_of(&part.key)))
            }
            action => action,
        };
        Ok(match (action, stored) {
            (Action::Cache(stay), _) => Some(Self::Uncached(stored, stay)),
            (_, Some(extent)) => Some(Self::Range(extent.at)),
            (_, None) if state.layout.wants_flush() => None,
            (_, None) => Some(Self::Range(state.layout.allocate_storage(&part.key, false)?)),
        })
    }
}

/// Whether the part is worth a transfer of its own from the GPU.
fn is_long_run(plan: &Plan, Part { window, .. }: &Part) -> bool {
    plan.filters.is_empty() && window.is_solid() && window.values() * plan.element.size() >= SMALL
}

fn decide(plan: &Plan, state: &mut State, Part { key, window }: &Part, in_file: bool) -> Action {
    let (values, all) = (window.values(), plan.values_of(key));
    state.chunks.decide(
        key,
        Touch { direction: Direction::Put, values, all, solid: window.is_solid(), in_file },
    )
}

/// The place of the value at `offset` in unfiltered storage at `at`.
pub fn place_within(plan: &Plan, at: u64, offset: usize) -> Place {
    Place { at: at + (offset * plan.element.size()) as u64, space: Space::Same }
}

/// A chunk on the host that is about to be partly written.
pub fn begin_chunk(
    variable: &Variable,
    key: &Key,
    stored: Option<Extent>,
    stay: Stay,
) -> Result<CachedChunk> {
    let (plan, len) = (&variable.plan, variable.plan.bytes_of(key));
    let Some(extent) = stored else {
        return Ok(CachedChunk::new(Data::Host(HostChunk::blank(plan, key)?), len, stay));
    };
    let chunk = HostChunk::load(plan, claim_read(&variable.file, extent), extent, len, false)?;
    Ok(CachedChunk::clean(Data::Host(chunk), stay))
}
