//! A put from host memory.

use super::batch::{self, Batching, Call, Planning, Step, Worked};
use super::put_plan::{Target, target_of};
use crate::disk::{Access, Place};
use crate::error::Result;
use crate::model::{Conversion, Direction, Part, RangeStatus, Window};
use crate::pipeline::assemble::{Background, gather_on_host, whole_on_host};
use crate::pipeline::cache::{CachedChunk, Data};
use crate::pipeline::chunk::{HostChunk, SMALL, verbatim};
use crate::pipeline::direct::{Runs, TASK_BYTES, piece_bytes, place_within, threads_for};
use crate::pipeline::queue;
use crate::pipeline::transfer::{Attempt, Transfer};
use crate::pipeline::variable::Variable;
use crate::stages::host;
use crate::store::Extent;
use crate::store::StoredChunk;
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory::Buffer;
use crate::sys::{HostSpan, workers};
use std::sync::Arc;

/// The most ranges that are collected before they are written.
const RANGES: usize = 1024;

pub fn put(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    transfer: Transfer,
    user: HostSpan,
) -> Attempt<RangeStatus> {
    let (plan, Transfer { conversion, slab, .. }) = (&variable.plan, transfer);
    // A copy is quick, and the sooner it is queued the better. A conversion is worth more threads.
    let least_chunks = if conversion.is_copy() { 4 } else { 8 };
    let batching = Batching::on_host(Direction::Put, plan, slab, TASK_BYTES, least_chunks);
    let parts = slab.parts(batching.grid(plan)).map(|part| (part, ()));
    queue::note_put(lock, slab, slab.values().saturating_mul(plan.element.size()));
    let shuffles = !queue::has_time_to_spare(lock, plan);
    let has_workers = variable.disk.is_in_background() && !queue::has_held_up_a_put(lock);
    batch::run(
        lock,
        variable,
        batching,
        parts,
        &mut HostPut { variable, conversion, user, shuffles, has_workers, threads_each: 1 },
    )
}

struct HostPut<'a> {
    variable: &'a Variable,
    conversion: &'a Conversion,
    user: HostSpan<'a>,
    /// Whole chunks are shuffled as they are copied. That saves a pass, but is slower than a copy.
    shuffles: bool,
    /// They are to help with the copy, and to leave their encoding for later.
    has_workers: bool,
    /// How many threads may share the copy into one chunk.
    threads_each: usize,
}

impl Call for HostPut<'_> {
    type Item = ();
    type Work = Target;

    fn plan(&mut self, planning: &mut Planning, part: &Part, _: &mut ()) -> Result<Step<Target>> {
        let (plan, Part { key, window }) = (&self.variable.plan, part);
        let copy = |chunk: &mut [u8]| host::gather(self.conversion, self.user, window, chunk);
        if window.values() * plan.element.size() < SMALL
            && let Some(range) =
                planning.state.chunks.at_hand(Direction::Put, plan, key, window, copy)
        {
            return Ok(Step::Done(range));
        }
        target_of(planning, part, None)
    }

    fn work(&mut self, batch: Vec<(Part, (), Target)>) -> Worked {
        let (plan, file) = (&self.variable.plan, &self.variable.disk);
        let (mut worked, mut runs, mut work, mut bytes) =
            (Worked::default(), Runs::default(), Vec::with_capacity(batch.len()), 0);
        for (part, (), target) in batch {
            let len = plan.bytes_of(&part.key);
            match (target, verbatim(self.conversion, &part.window, len)) {
                (Target::File(place), Some(offset)) => runs.push(place, offset, len),
                // The storage may have been allocated for these values, so they must be written.
                (Target::Range(at), _) => worked
                    .note(self.write_ranges(at, part.window).map_err(|error| file.fail(error))),
                (target, _) => {
                    let is_loaded = matches!(target, Target::Uncached(..));
                    bytes +=
                        if is_loaded { len } else { part.window.values() * plan.element.size() };
                    work.push((part, target));
                }
            }
        }
        let all_whole = work.iter().all(|(_, target)| matches!(target, Target::Whole(_)));
        worked.note(runs.write(file, self.user).map(|()| RangeStatus::InRange));
        let has_workers = self.has_workers && threads_for(bytes) > 1;
        if has_workers {
            workers::reserve_for_puts();
        }
        let idle = || if has_workers { workers::threads() } else { workers::idle() };
        let threads = match !has_workers
            && !plan.filters.is_empty()
            && self.conversion.is_copy()
            && all_whole
        {
            // The workers have the encoding to do, and a copy is over before one has woken.
            true => threads_for(bytes / 8).min(workers::idle()),
            false => threads_for(bytes),
        };
        self.threads_each = if threads > work.len() { idle() / work.len().max(1) } else { 1 };
        let applied = workers::map(work, threads, |(part, target)| {
            let mut kept = None;
            let range = self.apply(&part, target, &mut kept);
            Ok((part.key, kept, range))
        });
        match applied {
            Ok(applied) => applied.into_iter().for_each(|one| worked.absorb(one)),
            Err(error) => worked.note(Err(error)),
        }
        worked
    }
}

impl HostPut<'_> {
    fn apply(
        &self,
        part: &Part,
        target: Target,
        kept: &mut Option<CachedChunk>,
    ) -> Result<RangeStatus> {
        let (plan, file) = (&self.variable.plan, &self.variable.disk);
        let chunk = match target {
            // It may have replaced a cached version that earlier puts had changed.
            Target::Whole(stay) => {
                let (chunk, range) = self.whole_chunk(part).map_err(|error| file.fail(error))?;
                *kept = Some(CachedChunk::new(Data::Host(chunk), plan.bytes_of(&part.key), stay));
                return Ok(range);
            }
            Target::File(place) => {
                let write = |(chunk, range): (HostChunk, _)| {
                    self.write(place, &chunk.bytes).map(|()| range)
                };
                return self.whole_chunk(part).and_then(write).map_err(|error| file.fail(error));
            }
            Target::Range(at) => return self.write_ranges(at, part.window.clone()),
            Target::Cached(chunk) => kept.insert(chunk),
            Target::Uncached(background, stay) => {
                let is_new = !matches!(background, Background::Stored(_));
                let unwritten = if is_new { plan.bytes_of(&part.key) } else { 0 };
                let chunk = Data::Host(background.on_host(plan, &part.key)?);
                kept.insert(CachedChunk::new(chunk, unwritten, stay))
            }
        };
        let Self { conversion, user, threads_each, .. } = *self;
        let bytes = chunk.host()?.plain(plan)?;
        let range = gather_on_host(conversion, user, &part.window, bytes, threads_each)?;
        chunk.note(Direction::Put, plan, &part.key, &part.window);
        Ok(range)
    }

    fn whole_chunk(&self, part: &Part) -> Result<(HostChunk, RangeStatus)> {
        let Self { variable, conversion, user, shuffles, threads_each, .. } = *self;
        whole_on_host(&variable.plan, part, conversion, user, shuffles, threads_each)
    }

    /// Writes each run of adjacent values of a window on the storage at `at`.
    fn write_ranges(&self, at: u64, window: Window) -> Result<RangeStatus> {
        if let Some(most) = self.variable.sieve_for(&window) {
            return window
                .pieces(most, usize::MAX)
                .map(|it| self.write_with_gaps(at, it))
                .collect();
        }
        let (plan, size) = (&self.variable.plan, self.conversion.file.size());
        let (bytes, row) = (window.values() * size, window.row());
        let is_verbatim = self.conversion.is_copy() && window.is_run();
        let most = if is_verbatim { bytes } else { piece_bytes(bytes) };
        let threads =
            if self.conversion.is_copy() && row.user_step == 1 { 1 } else { threads_for(bytes) };
        let (mut pieces, mut range) =
            (window.pieces((most / size).max(1), 1).peekable(), RangeStatus::InRange);
        while pieces.peek().is_some() {
            let written =
                workers::map(pieces.by_ref().take(RANGES).collect(), threads, |piece: Window| {
                    let (place, len) = (place_within(plan, at, piece.chunk), piece.values() * size);
                    if let Some(offset) = verbatim(self.conversion, &piece, len) {
                        return self
                            .write(place, self.user.run(offset, len))
                            .map(|()| RangeStatus::InRange);
                    }
                    let mut buffer = Buffer::new(len)?;
                    let range =
                        host::gather(self.conversion, self.user, &piece.rebased(), &mut buffer);
                    self.write(place, &buffer).map(|()| range)
                });
            range |= written?.into_iter().collect();
        }
        Ok(range)
    }

    /// One read and one write for all that a window spans. Its chunk is borrowed, so no other put
    /// can change the gaps meanwhile.
    fn write_with_gaps(&self, at: u64, window: Window) -> Result<RangeStatus> {
        let place = place_within(&self.variable.plan, at, window.chunk);
        let len = window.chunk_span() * self.conversion.file.size();
        let extent = Extent { at: place.at, len, skipped: 0 };
        let mut bytes = match window.is_solid() {
            true => Buffer::new(len)?,
            false => StoredChunk::OnDisk(self.variable.disk.clone(), extent).read()?.0,
        };
        let range = host::gather(self.conversion, self.user, &window.rebased(), &mut bytes);
        self.write(place, &bytes).map(|()| range)
    }

    fn write(&self, Place { at, space }: Place, bytes: &[u8]) -> Result<()> {
        let claim =
            self.variable.disk.claim(at, bytes.len(), Access { write: true, device: false });
        claim.write(at, bytes, space)
    }
}
