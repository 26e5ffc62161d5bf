//! A get into host memory.

use super::batch::{self, Batching, Call, Planning, Step, Worked};
use super::get_plan::source_of;
use super::read_ahead::ReadAhead;
use crate::disk::{Access, Claim};
use crate::error::Result;
use crate::model::{Direction, Key, Part, Plan, RangeStatus, Slab, Window};
use crate::pipeline::cache::{CachedChunk, Stay};
use crate::pipeline::chunk::{SMALL, decode_into, is_long};
use crate::pipeline::direct::{TASK_BYTES, piece_bytes, threads_for};
use crate::pipeline::sources::Source;
use crate::pipeline::transfer::{Attempt, Transfer};
use crate::pipeline::variable::Variable;
use crate::pipeline::view::View;
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory::Buffer;
use crate::sys::{HostSpanMut, workers};
use std::marker::PhantomData;
use std::sync::Arc;

/// The most ranges that are collected before they are read.
const RANGES: usize = 1024;

/// Batches that keep many threads busy.
pub fn batching(variable: &Variable, slab: &Slab) -> Batching<'static> {
    let plan = &variable.plan;
    // An image's stored chunks are all copied before any is decoded. Many would need fresh pages,
    // which take longer than a cheap filter does.
    let (bytes, least) = match variable.disk.is_image() {
        false => (4 * TASK_BYTES, 128),
        true if plan.filters.iter().any(|filter| filter.compresses()) => (TASK_BYTES / 4, 16),
        true => (TASK_BYTES / 4, 2),
    };
    Batching::on_host(Direction::Get, plan, slab, bytes, least)
}

/// No two values of the slab may share an element of `user`.
pub fn get(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    transfer: Transfer,
    user: &mut HostSpanMut,
) -> Attempt<RangeStatus> {
    let (plan, slab) = (&variable.plan, transfer.slab);
    let batching = batching(variable, slab);
    variable.state().pattern.observe(slab);
    let parts = View::parts(user, transfer.conversion.memory.size(), slab, batching.grid(plan));
    let mut get = HostGet { variable, transfer, ahead: ReadAhead::default(), views: PhantomData };
    batch::run(lock, variable, batching, parts, &mut get)
}

struct HostGet<'a, 'v> {
    variable: &'a Arc<Variable>,
    transfer: Transfer<'a>,
    ahead: ReadAhead,
    views: PhantomData<fn(View<'v>)>,
}

impl<'v> Call for HostGet<'_, 'v> {
    type Item = View<'v>;
    type Work = Source;

    fn plan(
        &mut self,
        planning: &mut Planning,
        part: &Part,
        view: &mut View,
    ) -> Result<Step<Source>> {
        let (plan, Part { key, window }) = (&self.variable.plan, part);
        let copy = |chunk: &mut [u8]| view.scatter(self.transfer.conversion, chunk);
        if window.values() * plan.element.size() < SMALL
            && let Some(range) =
                planning.state.chunks.at_hand(Direction::Get, plan, key, window, copy)
        {
            return Ok(Step::Done(range));
        }
        let step = source_of(planning, part, None)?;
        self.ahead.note(key, &step);
        Ok(step)
    }

    fn work(&mut self, batch: Vec<(Part, View<'v>, Source)>) -> Worked {
        let (mut worked, mut ranges, mut work, mut bytes) = (Worked::default(), vec![], vec![], 0);
        let plan = &self.variable.plan;
        for (part, view, source) in batch {
            let Source::Range { at, slack } = source else {
                bytes += source.cost(plan, &part);
                work.push((part.key, view, source));
                continue;
            };
            let size = plan.element.size();
            let is_verbatim = self.transfer.conversion.is_copy() && part.window.is_run();
            let span = part.window.chunk_span() * size;
            let most = if is_verbatim || slack == usize::MAX { span } else { piece_bytes(span) };
            let (most, slack) = match self.variable.sieve_for(&part.window) {
                Some(most) => (most, usize::MAX),
                None => ((most / size).max(1), slack),
            };
            for (offset, piece) in view.pieces(most, slack) {
                self.add_range(&mut ranges, at + (offset * size) as u64, piece);
                if ranges.len() == RANGES {
                    worked.note(self.read_ranges(std::mem::take(&mut ranges)));
                }
            }
        }
        worked.note(self.read_ranges(ranges));
        let delivered = workers::map(work, threads_for(bytes), |(key, mut view, source)| {
            let mut kept = None;
            let range = self.deliver(&key, &mut view, source, &mut kept);
            Ok((key, kept, range))
        });
        match delivered {
            Ok(delivered) => delivered.into_iter().for_each(|one| worked.absorb(one)),
            Err(error) => worked.note(Err(error)),
        }
        worked
    }

    fn look_ahead(&mut self, lock: &LibraryLock, after_work: bool) {
        let (variable, transfer) = (self.variable, self.transfer);
        let lazy =
            |window: &Window| stays_shuffled(&variable.plan, transfer, window, Stay::Passing);
        self.ahead.look(lock, variable, transfer.slab, after_work, lazy);
    }
}

/// Whether a chunk is best unshuffled by gets like this one as they copy it out, which saves a pass.
fn stays_shuffled(plan: &Plan, transfer: Transfer, window: &Window, stay: Stay) -> bool {
    transfer.conversion.is_copy() && window.is_run() && is_long(plan, window) && stay != Stay::Kept
}

impl<'v> HostGet<'_, 'v> {
    /// Ranges that are adjacent on both sides, and need no conversion, become one.
    fn add_range(&self, ranges: &mut Vec<(u64, View<'v>)>, at: u64, view: View<'v>) {
        let conversion = self.transfer.conversion;
        let end = |(at, last): &(u64, View)| {
            at + (last.window().values() * conversion.file.size()) as u64
        };
        let rest = match ranges.last_mut().filter(|last| conversion.is_copy() && end(last) == at) {
            Some((_, last)) => last.join(view),
            None => Some(view),
        };
        ranges.extend(rest.map(|view| (at, view)));
    }

    fn read_ranges(&self, mut ranges: Vec<(u64, View<'v>)>) -> Result<RangeStatus> {
        let size = self.variable.plan.element.size();
        let bytes: usize = ranges.iter().map(|(_, view)| view.window().chunk_span() * size).sum();
        let threads = workers::threads().min(threads_for(bytes)).max(1);
        if ranges.len() < threads {
            // Two threads are worth a second call, and more need some length to pay for theirs.
            let most = bytes.div_ceil(threads.min(2.max(bytes / (1 << 20)))).div_ceil(size);
            let split = |(at, view): (u64, View<'v>)| {
                view.pieces(most, usize::MAX)
                    .map(move |(offset, it)| (at + (offset * size) as u64, it))
            };
            ranges = ranges.into_iter().flat_map(split).collect();
        }
        let claim =
            |at, len| self.variable.disk.claim(at, len, Access { write: false, device: false });
        let len = |view: &View| view.window().chunk_span() * size;
        if threads > 1 {
            let read = workers::map(ranges, threads, |(at, mut view)| {
                self.read_range(&claim(at, len(&view)), at, &mut view)
            });
            return Ok(read?.into_iter().collect());
        }
        // One claim serves for all, since a claim for each would cost half as much as its read.
        let start = ranges.iter().map(|(at, _)| *at).min();
        let end = ranges.iter().map(|(at, view)| at.saturating_add(len(view) as u64)).max();
        let Some((start, end)) = start.zip(end) else { return Ok(RangeStatus::InRange) };
        let claim = claim(start, (end - start) as usize);
        ranges.iter_mut().map(|(at, view)| self.read_range(&claim, *at, view)).collect()
    }

    fn read_range(&self, claim: &Claim, at: u64, view: &mut View) -> Result<RangeStatus> {
        let conversion = self.transfer.conversion;
        if let Some(bytes) = view.verbatim(conversion) {
            return claim.read(at, bytes).map(|()| RangeStatus::InRange);
        }
        let mut stored = Buffer::new(view.window().chunk_span() * conversion.file.size())?;
        claim.read(at, &mut stored)?;
        Ok(view.scatter(conversion, &stored))
    }

    fn deliver(
        &self,
        key: &Key,
        view: &mut View,
        source: Source,
        kept: &mut Option<CachedChunk>,
    ) -> Result<RangeStatus> {
        let (plan, conversion) = (&self.variable.plan, self.transfer.conversion);
        let whole = view.verbatim(conversion).filter(|run| run.len() == plan.bytes_of(key));
        let source = match (source, whole) {
            (Source::Stored(stored, Stay::Passing), Some(whole)) => {
                let (bytes, skipped) = stored.read()?;
                return decode_into(plan, skipped, bytes, whole).map(|()| RangeStatus::InRange);
            }
            (source, _) => source,
        };
        let lazy = |stay| stays_shuffled(plan, self.transfer, view.window(), stay);
        let Some(chunk) = source.into_chunk(plan, key, lazy)? else {
            return Ok(plan.fill.iter().map(|fill| view.fill(conversion, fill)).collect());
        };
        let chunk = kept.insert(chunk);
        chunk.note(Direction::Get, plan, key, view.window());
        let stays = !chunk.stay.is_over();
        chunk.host()?.deliver(plan, conversion, view, stays)
    }
}
