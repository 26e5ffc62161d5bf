//! Step 1 of a get: finding each part's source.

use super::batch::{Obstacle, Planning, Step};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::model::{Direction, Part};
use crate::pipeline::cache::{Data, Touch};
use crate::pipeline::sources::{SLACK, Source};

/// Borrows the part's chunk. A get to a `gpu` takes unfiltered values straight from the file.
pub fn source_of(planning: &mut Planning, part: &Part, gpu: Option<&Gpu>) -> Result<Step<Source>> {
    let Planning { lock, variable, .. } = *planning;
    let (plan, Part { key, window }) = (&*variable.plan, part);
    if planning.bypasses_cache {
        let range = |at| Source::Range { at, slack: SLACK };
        return Ok(Step::Work(
            variable.store(lock).contiguous_address()?.map_or(Source::Missing, range),
        ));
    }
    let is_direct = gpu.is_some() && plan.filters.is_empty();
    let is_usable = planning.state.chunks.get(key).map(|chunk| match &chunk.data {
        Data::Device(chunk) => Some(chunk.span().gpu()) == gpu,
        Data::Host(_) => !is_direct,
    });
    let source = match is_usable {
        Some(true) => None,
        Some(false) => return Ok(Step::Wait(Obstacle::Cached)),
        None => {
            planning.wait_until_stored(key)?;
            let (state, mut store) = (&mut *planning.state, variable.store(lock));
            Some(match store.locate(key)? {
                None => Source::Missing,
                Some(extent) if is_direct => Source::Range { at: extent.at, slack: usize::MAX },
                Some(extent) => {
                    let touch = Touch {
                        direction: Direction::Get,
                        values: window.values(),
                        all: plan.values_within(key, &state.extent),
                        solid: window.is_solid(),
                        in_file: true,
                    };
                    let (chunks, prefetched) = (&mut state.chunks, state.prefetched.remove(key));
                    Source::of_stored(plan, (&*store, extent), chunks, key, touch, prefetched)?
                }
            })
        }
    };
    let cached = planning.state.chunks.borrow(key).map(Source::Cached);
    Ok(Step::Work(cached.or(source).unwrap_or(Source::Missing)))
}
