//! Step 1 of a put: finding each part's target.

use super::batch::{Obstacle, Planning, Step};
use crate::disk::Place;
use crate::error::Result;
use crate::gpu::Gpu;
use crate::model::{Direction, Part, Plan};
use crate::pipeline::assemble::Background;
use crate::pipeline::cache::{Action, CachedChunk, Data, Stay, Touch};
use crate::pipeline::chunk::SMALL;

pub enum Target {
    /// It is the whole chunk, which goes to the cache, and from there to the queue if it is not kept.
    Whole(Stay),
    /// It is the whole chunk, unfiltered, which goes straight to the file.
    File(Place),
    /// Unfiltered values, which are written where they lie in the storage at this address.
    Range(u64),
    Cached(CachedChunk),
    /// It joins the stored chunk, or a blank one, in the cache.
    Uncached(Background, Stay),
}

/// The caller's side of a put from a GPU.
#[derive(Clone, Copy)]
pub struct FromDevice<'a> {
    pub gpu: &'a Gpu,
    /// A whole chunk would need no kernel.
    pub verbatim: bool,
}

const COMPLETE: Stay = Stay::Until(Direction::Put, 0);

/// Borrows the part's chunk.
pub fn target_of(
    planning: &mut Planning,
    part: &Part,
    device: Option<FromDevice>,
) -> Result<Step<Target>> {
    let Planning { lock, variable, bypasses_cache, .. } = *planning;
    let (plan, key, values) = (&*variable.plan, &part.key, part.window.values());
    if planning.allocates_contiguous_storage()? {
        let mut store = variable.store(lock);
        if store.wants_commit_before_allocating() {
            return Ok(Step::Wait(Obstacle::Uncommitted));
        }
        // A put of all the values is then written within this batch.
        store.allocate(key, (values * plan.element.size()) as u64 == plan.storage_bytes())?;
        planning.has_allocated = true;
    }
    if bypasses_cache && let Some(at) = variable.store(lock).contiguous_address()? {
        return Ok(Step::Work(Target::Range(at)));
    }
    planning.state.prefetched.remove(key);
    let is_whole = values == plan.values_of(key);
    let is_usable = planning.state.chunks.get(key).map(|chunk| match (&chunk.data, device) {
        (Data::Device(chunk), Some(device)) => chunk.span().gpu() == device.gpu,
        (Data::Host(_), None) => true,
        _ => false,
    });
    let target = match is_usable {
        Some(true) => None,
        _ if is_whole => Some(of_whole(planning, part, device)?),
        Some(false) => return Ok(Step::Wait(Obstacle::Cached)),
        None => match of_part(planning, part, device.is_some())? {
            None => return Ok(Step::Wait(Obstacle::Uncommitted)),
            target => target,
        },
    };
    Ok(Step::Work(match (target, planning.state.chunks.borrow(key)) {
        (Some(target), _) => target,
        (None, Some(chunk)) if is_whole && device.is_none() && !plan.filters.is_empty() => {
            Target::Whole(if chunk.stay == Stay::Kept { Stay::Kept } else { COMPLETE })
        }
        (None, chunk) => chunk.map_or(Target::Whole(COMPLETE), Target::Cached),
    }))
}

fn of_whole(planning: &mut Planning, part: &Part, device: Option<FromDevice>) -> Result<Target> {
    let Planning { lock, variable, .. } = *planning;
    let plan = &*variable.plan;
    // Device memory is too scarce to keep a chunk in case it is put again.
    let action = if device.is_some() { Action::Pass } else { decide(planning, part, true) };
    let needs_kernel = device.is_some_and(|device| !device.verbatim) && !plan.contiguous;
    Ok(match action {
        Action::Cache(stay) => Target::Whole(stay),
        _ if !plan.filters.is_empty() || needs_kernel => Target::Whole(COMPLETE),
        // A block of contiguous storage that has been allocated takes no space.
        _ if plan.contiguous && plan.chunk != plan.limits => {
            planning.wait_until_stored(&part.key)?;
            Target::File(variable.store(lock).place_unfiltered(&part.key)?)
        }
        _ if planning.may_write_at_once => {
            planning.has_allocated = true;
            Target::File(variable.store(lock).place_unfiltered(&part.key)?)
        }
        _ => Target::Whole(Stay::Passing),
    })
}

/// None if the file should be committed first.
fn of_part(planning: &mut Planning, part: &Part, on_device: bool) -> Result<Option<Target>> {
    let Planning { lock, variable, .. } = *planning;
    let (plan, key) = (&*variable.plan, &part.key);
    planning.wait_until_stored(key)?;
    let mut store = variable.store(lock);
    let stored = store.locate(key)?;
    let until_complete = Action::Cache(Stay::Until(Direction::Put, plan.values_of(key)));
    let action = match decide(planning, part, stored.is_some()) {
        // Each range is a call of cuFile's, which takes far longer than a system call.
        Action::Range if on_device && !part.window.is_solid() => until_complete,
        Action::Cache(_) if on_device && stored.is_some() && is_long_run(plan, part) => {
            Action::Range
        }
        Action::Cache(Stay::Kept) if on_device => until_complete,
        action => action,
    };
    Ok(match (action, stored) {
        (Action::Cache(stay), None) => Some(Target::Uncached(Background::Fill, stay)),
        (Action::Cache(stay), Some(extent)) => {
            Some(Target::Uncached(Background::Stored(store.fetch(key, extent)?), stay))
        }
        (_, Some(extent)) => Some(Target::Range(extent.at)),
        (_, None) if store.wants_commit_before_allocating() => None,
        (_, None) => {
            planning.has_allocated = true;
            Some(Target::Range(store.allocate(key, false)?))
        }
    })
}

/// Whether the part is worth a transfer of its own from the GPU.
fn is_long_run(plan: &Plan, Part { window, .. }: &Part) -> bool {
    plan.filters.is_empty() && window.is_solid() && window.values() * plan.element.size() >= SMALL
}

fn decide(planning: &mut Planning, Part { key, window }: &Part, in_file: bool) -> Action {
    let (values, all) = (window.values(), planning.variable.plan.values_of(key));
    let touch = Touch { direction: Direction::Put, values, all, solid: window.is_solid(), in_file };
    planning.state.chunks.decide(key, touch)
}
