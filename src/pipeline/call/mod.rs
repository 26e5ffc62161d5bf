//! One put or get: the choice of its path, and the way round a GPU that fails.
//!
//! Imports point down this list.

mod get_device;
mod get_host;
mod put_device;
mod put_host;

mod get_plan;
mod put_plan;
mod read_ahead;

mod batch;

use super::chunk::SMALL;
use super::queue::DeviceCall;
use super::staging;
use super::transfer::{Attempt, CallerBuffer, Interruption, Transfer};
use super::variable::Variable;
use crate::error::ErrorKind;
use crate::gpu::DeviceSpan;
use crate::model::{Direction, RangeStatus};
use crate::note::Note;
use crate::report::Path;
use crate::stages::host;
use crate::sys::library_lock::LibraryLock;
use crate::sys::{HostSpan, HostSpanMut};
use std::sync::Arc;

/// Runs a transfer on the spot, if it is a few values of one chunk that the cache has at hand.
#[inline]
pub fn transfer_if_cached(
    lock: &LibraryLock,
    variable: &Variable,
    transfer: Transfer,
    buffer: &mut CallerBuffer,
) -> Option<RangeStatus> {
    let (plan, Transfer { direction, conversion, slab, .. }) = (&variable.plan, transfer);
    if buffer.is_on_device() || slab.values() * plan.element.size() >= SMALL {
        return None;
    }
    let part =
        slab.parts(&plan.chunk).next().filter(|part| part.window.values() == slab.values())?;
    let copy = |chunk: &mut [u8]| match buffer {
        CallerBuffer::Source(user) => host::gather(conversion, *user, &part.window, chunk),
        CallerBuffer::Destination(user) => host::scatter(conversion, chunk, &part.window, user),
        CallerBuffer::Device(_) => unreachable!("checked above"),
    };
    variable.note_use(lock, direction);
    let mut state = variable.state();
    let range = state.chunks.at_hand(direction, plan, &part.key, &part.window, copy)?;
    if direction == Direction::Get && plan.chunk_bytes() >= SMALL / 2 {
        state.pattern.observe(slab);
    }
    transfer.count(Path::Host);
    Some(range)
}

/// Runs a transfer whose slab lies within the dataset.
pub fn transfer(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    transfer: Transfer,
    buffer: &mut CallerBuffer,
) -> Attempt<RangeStatus> {
    let (range, path) = match buffer {
        CallerBuffer::Source(user) => (put_host::put(lock, variable, transfer, *user)?, Path::Host),
        CallerBuffer::Destination(user) if has_no_values(lock, variable) => {
            let everywhere = transfer.slab.packing().broadcast();
            let fill = |value| host::scatter(transfer.conversion, value, &everywhere, user);
            (variable.plan.fill.as_deref().map(fill).unwrap_or_default(), Path::Host)
        }
        // Threads cannot share a buffer in which several values have the same place.
        CallerBuffer::Destination(_) if transfer.slab.may_alias() => {
            (staged(lock, variable, transfer, buffer)?, Path::Host)
        }
        CallerBuffer::Destination(user) => {
            (get_host::get(lock, variable, transfer, user)?, Path::Host)
        }
        CallerBuffer::Device(user) => on_device(lock, variable, transfer, user)?,
    };
    transfer.count(path);
    Ok(range)
}

/// Whether nothing has ever been put. A get then has no need to look at each chunk.
fn has_no_values(lock: &LibraryLock, variable: &Variable) -> bool {
    let (state, mut store) = (variable.state(), variable.store(lock));
    state.chunks.len() == 0
        && state.borrowers == 0
        && !variable.destination.has_any_queued(lock)
        && !store.is_closed()
        && store.is_empty()
}

/// Through a packed buffer on the host, a piece at a time.
fn staged(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    transfer: Transfer,
    buffer: &mut CallerBuffer,
) -> Attempt<RangeStatus> {
    let keep_gaps = variable.plan.fill.is_none();
    staging::in_pieces(transfer, buffer, keep_gaps, false, |slab, bytes| {
        let piece = Transfer { slab, ..transfer };
        match transfer.direction {
            Direction::Put => put_host::put(lock, variable, piece, HostSpan::reading(bytes)),
            Direction::Get => {
                get_host::get(lock, variable, piece, &mut HostSpanMut::writing(bytes))
            }
        }
    })
}

fn on_device(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    transfer: Transfer,
    user: &DeviceSpan,
) -> Attempt<(RangeStatus, Path)> {
    let (gpu, _holds_compression_back) = (user.gpu(), DeviceCall::begin());
    let path = lock.released(|| {
        gpu.wait_for_caller()
            .and_then(|()| transfer.device_path(&variable.plan, &variable.disk, gpu))
    })?;
    let direct = match (gpu.require_primary_context(), transfer.direction) {
        (Err(error), _) => Err(error.into()),
        (Ok(()), Direction::Put) => put_device::put(lock, variable, transfer, user, path),
        (Ok(()), Direction::Get) => get_device::get(lock, variable, transfer, user),
    };
    let error = match direct {
        Err(Interruption::Failed(error)) if error.kind != ErrorKind::File => error,
        other => return other.map(|range| (range, path)),
    };
    // Doing the whole call again does no harm, whatever part of it was done. Until then, chunks may
    // have an address and no contents.
    transfer.tally.note(Note::of_gpu_failure(&error));
    let _no_checkpoint = variable.disk.block_checkpoints();
    match staged(lock, variable, transfer, &mut CallerBuffer::Device(user.clone())) {
        Err(Interruption::Failed(error)) if transfer.direction == Direction::Put => {
            Err(variable.disk.fail(error).into())
        }
        other => other.map(|range| (range, Path::Staged)),
    }
}
