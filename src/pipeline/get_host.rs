//! A get into host memory.

use super::batch::{self, Batching, Call, SMALL, Step, Worked};
use super::chunk::{claim_read, read_stored};
use super::chunks::CachedChunk;
use super::runs::{TASK_BYTES, piece_bytes, threads_for};
use super::sources::Source;
use super::transfer::{Attempt, Transfer};
use super::variable::{State, Variable};
use super::view::View;
use super::{ahead, host, room};
use crate::driver::addresses::Extent;
use crate::error::Result;
use crate::model::{Direction, Key, Part, RangeStatus, Window};
use crate::sys::library_lock::LibraryLock;
use crate::sys::{HostSpanMut, workers};
use std::marker::PhantomData;
use std::sync::Arc;

/// The most ranges that are collected before they are read.
const RANGES: usize = 1024;
/// How many of a call's chunks the read-ahead is told of.
const RECENT: usize = 1024;

/// No two values of the slab may share an element of `user`.
pub fn get(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    transfer: Transfer,
    user: &mut HostSpanMut,
) -> Attempt<RangeStatus> {
    let (plan, slab) = (&variable.plan, transfer.slab);
    let batching = Batching::on_host(Direction::Get, plan, slab, 4 * TASK_BYTES);
    variable.state().pattern.observe(slab);
    let parts = View::parts(user, transfer.conversion.memory.size(), slab, batching.grid(plan));
    let (wide, keys, views) = (batching.wide, Vec::new(), PhantomData);
    let mut get =
        HostGet { variable, transfer, wide, keys, all_cached: true, read_ahead: 0, views };
    batch::run(lock, variable, batching, parts, &mut get)
}

struct HostGet<'a, 'v> {
    variable: &'a Arc<Variable>,
    transfer: Transfer<'a>,
    wide: bool,
    /// The last chunks of the call, and whether the cache had them all.
    keys: Vec<Key>,
    all_cached: bool,
    /// The memory of the chunks that are being read ahead.
    read_ahead: usize,
    views: PhantomData<fn(View<'v>)>,
}

impl<'v> Call for HostGet<'_, 'v> {
    type Item = View<'v>;
    type Work = Source;

    fn plan(&mut self, state: &mut State, part: &Part, view: &mut View) -> Result<Step<Source>> {
        let (plan, Part { key, window }) = (&self.variable.plan, part);
        let copy = |chunk: &mut [u8]| view.scatter(self.transfer.conversion, chunk);
        if window.values() * plan.element.size() < SMALL
            && let Some(range) = state.chunks.at_hand(Direction::Get, plan, key, window, copy)
        {
            return Ok(Step::Done(range));
        }
        let step = Source::plan(plan, state, part, self.wide, None)?;
        self.all_cached &= matches!(step, Step::Work(Source::Cached(_)));
        if self.keys.len() == 2 * RECENT {
            self.keys.drain(..RECENT);
        }
        self.keys.push(key.clone());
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

    /// Reading ahead first would leave this call's own chunks to the caller's thread alone.
    fn look_ahead(&mut self, lock: &mut LibraryLock, after_work: bool) {
        let (plan, Transfer { conversion, slab, .. }) = (&self.variable.plan, self.transfer);
        let lazy = |window: &Window| {
            conversion.is_copy()
                && window.is_run()
                && window.values() * plan.element.size() >= SMALL
        };
        if after_work != self.all_cached {
            let last = &self.keys[self.keys.len().saturating_sub(RECENT)..];
            self.read_ahead = ahead::read_ahead(lock, self.variable, slab, last, lazy);
        }
        if after_work && self.read_ahead > 0 {
            room::make_room(lock, self.read_ahead, plan.chunk_bytes());
        }
    }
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
        let read = workers::map(ranges, threads, |(at, mut view)| {
            let extent = Extent { at, len: view.window().chunk_span() * size, skipped: 0 };
            let claim = claim_read(&self.variable.file, extent);
            match view.verbatim(self.transfer.conversion) {
                Some(bytes) => claim.read(at, bytes).map(|()| RangeStatus::InRange),
                None => Ok(view.scatter(self.transfer.conversion, &read_stored(claim, extent)?)),
            }
        });
        Ok(read?.into_iter().collect())
    }

    fn deliver(
        &self,
        key: &Key,
        view: &mut View,
        source: Source,
        kept: &mut Option<CachedChunk>,
    ) -> Result<RangeStatus> {
        let (plan, conversion) = (&self.variable.plan, self.transfer.conversion);
        if let Source::Pass(extent) = source
            && let Some(run) =
                view.verbatim(conversion).filter(|run| run.len() == plan.bytes_of(key))
        {
            let stored = read_stored(claim_read(&self.variable.file, extent), extent)?;
            return host::decode(&plan.filters, extent.skipped, stored, run)
                .map(|()| RangeStatus::InRange);
        }
        let Some(chunk) = source.into_chunk(self.variable, key, false)? else {
            return Ok(plan.fill.iter().map(|fill| view.fill(conversion, fill)).collect());
        };
        let chunk = kept.insert(chunk);
        chunk.note(Direction::Get, plan, key, view.window());
        chunk.host()?.deliver(plan, conversion, view)
    }
}
