//! A put from device memory. It returns once the caller's values are in the arena.

use super::batch::{self, Batching, Call, Step, Worked};
use super::chunk::verbatim;
use super::chunks::{CachedChunk, Data};
use super::encode::device_scratch;
use super::outbound::{Converted, Outbound};
use super::policy::Stay;
use super::runs::{Runs, move_span};
use super::targets::{FromDevice, Target, begin_chunk, place_within};
use super::transfer::{Attempt, Transfer};
use super::variable::{State, Variable};
use crate::driver::addresses::Extent;
use crate::error::{Result, code};
use crate::gpu::DeviceSpan;
use crate::model::{Direction, Key, Part, RangeStatus, Window};
use crate::report::Path;
use crate::sys::library_lock::LibraryLock;
use std::sync::Arc;

pub fn put(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    transfer: Transfer,
    user: &DeviceSpan,
    path: Path,
) -> Attempt<RangeStatus> {
    let (plan, slab) = (&variable.plan, transfer.slab);
    let batching =
        Batching::on_device(Direction::Put, plan, slab, user.gpu(), device_scratch(plan));
    let parts = slab.parts(batching.grid(plan)).map(|part| (part, ()));
    let out = Outbound { variable, transfer, user, path };
    let mut put = DevicePut { variable, transfer, user, out, wide: batching.wide };
    batch::run(lock, variable, batching, parts, &mut put)
}

struct DevicePut<'a> {
    variable: &'a Variable,
    transfer: Transfer<'a>,
    user: &'a DeviceSpan,
    out: Outbound<'a>,
    wide: bool,
}

/// The parts of a batch, by how they leave the caller's buffer.
#[derive(Default)]
struct Sorted {
    /// As they are.
    verbatim: Runs,
    converted: Vec<Converted>,
    /// Into chunks, each with whether earlier puts have left values in it.
    cached: Vec<(Part, CachedChunk, bool)>,
    /// What must be filled before values arrive.
    blank: Vec<DeviceSpan>,
}

impl Call for DevicePut<'_> {
    type Item = ();
    type Work = Target;

    fn plan(&mut self, state: &mut State, part: &Part, _: &mut ()) -> Result<Step<Target>> {
        let plan = &self.variable.plan;
        let verbatim = self.offset_if_verbatim(&part.window, plan.bytes_of(&part.key)).is_some();
        Target::plan(
            plan,
            state,
            part,
            self.wide,
            Some(FromDevice { gpu: self.user.gpu(), verbatim }),
        )
    }

    /// After a failure of the GPU, the call is made again, so only the chunks that earlier puts have
    /// changed are kept. After a chunk that cannot be read it is not, so the other parts go ahead.
    fn work(&mut self, batch: Vec<(Part, (), Target)>) -> Worked {
        let (mut sorted, mut worked) = (Sorted::default(), Worked::default());
        let mut unreadable = None;
        for (part, (), target) in batch {
            match self.sort(part, target, &mut sorted) {
                Err(error) if error.code == code::EHDFERR => unreadable = Some(error),
                result => worked.note(result.map(|()| RangeStatus::InRange)),
            }
        }
        if worked.error.is_none() {
            worked.note(self.consume(&mut sorted));
        }
        for (Part { key, window }, mut chunk, has_earlier_puts) in sorted.cached {
            if worked.error.is_none() {
                chunk.note(Direction::Put, &self.variable.plan, &key, &window);
                chunk.counted.add(self.out.counted(self.transfer.counted(&window)));
            }
            if worked.error.is_none() || has_earlier_puts {
                worked.chunks.push((key, chunk));
            }
        }
        Worked { error: worked.error.or(unreadable), ..worked }
    }
}

impl DevicePut<'_> {
    /// Managed memory may be anywhere, so DMA cannot use it.
    fn offset_if_verbatim(&self, window: &Window, len: usize) -> Option<usize> {
        verbatim(self.transfer.conversion, window, len).filter(|_| !self.user.is_managed())
    }

    fn sort(&self, part: Part, target: Target, sorted: &mut Sorted) -> Result<()> {
        let (plan, size) = (&self.variable.plan, self.transfer.conversion.file.size());
        let mut send =
            |window: Window, place, len, is_padded| match self.offset_if_verbatim(&window, len) {
                Some(offset) => sorted.verbatim.push(place, offset, len),
                None => sorted.converted.push(Converted { window, place, len, is_padded }),
            };
        let (chunk, needs_fill, has_earlier_puts) = match target {
            Target::File(place) => {
                send(part.window, place, plan.bytes_of(&part.key), plan.is_padded(&part.key));
                return Ok(());
            }
            Target::Range(at) => {
                for piece in part.window.pieces((self.out.load() / size).max(1), 1) {
                    let (place, len) = (place_within(plan, at, piece.chunk), piece.values() * size);
                    send(piece.rebased(), place, len, false);
                }
                return Ok(());
            }
            Target::Whole(stay) => {
                (self.begin_chunk(&part.key, None, stay)?, plan.is_padded(&part.key), false)
            }
            Target::Uncached(stored, stay) => {
                (self.begin_chunk(&part.key, stored, stay)?, stored.is_none(), false)
            }
            Target::Cached(chunk) => (chunk, false, true),
        };
        sorted.blank.extend(span_of(&chunk).filter(|_| needs_fill));
        sorted.cached.push((part, chunk, has_earlier_puts));
        Ok(())
    }

    /// A chunk on the GPU, with the `stored` values if there are any.
    fn begin_chunk(&self, key: &Key, stored: Option<Extent>, stay: Stay) -> Result<CachedChunk> {
        let (plan, len) = (&self.variable.plan, self.variable.plan.bytes_of(key));
        let chunk = self.user.gpu().alloc(len)?;
        match stored {
            Some(extent) if plan.filters.is_empty() => {
                let (file, place) = (&self.variable.file, place_within(plan, extent.at, 0));
                move_span(file, Direction::Get, place, &chunk.span(), self.transfer.tally, 0)?;
            }
            Some(_) => {
                let mut on_host = begin_chunk(self.variable, key, stored, stay)?;
                chunk.span().copy_from_host(&on_host.host()?.bytes)?;
            }
            None => {}
        }
        Ok(CachedChunk::new(Data::Device(chunk), len, stay))
    }

    fn consume(&self, sorted: &mut Sorted) -> Result<RangeStatus> {
        self.out.copy(std::mem::take(&mut sorted.verbatim))?;
        let cached = sorted
            .cached
            .iter()
            .filter_map(|(part, chunk, _)| Some((span_of(chunk)?, &part.window)));
        let range = self.out.gather(&sorted.blank, &cached.collect::<Vec<_>>())?;
        Ok(range | self.out.convert(std::mem::take(&mut sorted.converted))?)
    }
}

fn span_of(chunk: &CachedChunk) -> Option<DeviceSpan> {
    match &chunk.data {
        Data::Device(buffer) => Some(buffer.span()),
        _ => None,
    }
}
