//! A put from device memory. It returns once the caller's values are in the arena.

use super::batch::{self, Batching, Call, Planning, Step, Worked};
use super::put_plan::{FromDevice, Target, target_of};
use crate::error::{ErrorKind, Result};
use crate::gpu::DeviceSpan;
use crate::model::{Direction, Part, RangeStatus};
use crate::pipeline::assemble::{Background, gather_on_device};
use crate::pipeline::cache::{CachedChunk, Data};
use crate::pipeline::direct::{Outbound, Piece, place_within};
use crate::pipeline::encode::{CufileByteCount, device_scratch};
use crate::pipeline::transfer::{Attempt, Transfer};
use crate::pipeline::variable::Variable;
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
    let writes_behind = !user.gpu().has_small_hard_limit();
    let out = Outbound { plan, disk: &variable.disk, transfer, user, path, writes_behind };
    batch::run(lock, variable, batching, parts, &mut DevicePut(out))
}

struct DevicePut<'a>(Outbound<'a>);

/// The parts of a batch, by how they leave the caller's buffer.
#[derive(Default)]
struct Sorted {
    to_file: Vec<Piece>,
    /// Into chunks, each with whether earlier puts have left values in it.
    to_cache: Vec<(Part, CachedChunk, bool)>,
    to_fill: Vec<DeviceSpan>,
}

impl Call for DevicePut<'_> {
    type Item = ();
    type Work = Target;

    fn plan(&mut self, planning: &mut Planning, part: &Part, _: &mut ()) -> Result<Step<Target>> {
        let Outbound { plan, user, .. } = self.0;
        let verbatim = self.0.offset_if_verbatim(&part.window, plan.bytes_of(&part.key)).is_some();
        target_of(planning, part, Some(FromDevice { gpu: user.gpu(), verbatim }))
    }

    /// After a failure of the GPU, the call is made again, so only the chunks that earlier puts have
    /// changed are kept. After a chunk that cannot be read it is not, so the other parts go ahead.
    fn work(&mut self, batch: Vec<(Part, (), Target)>) -> Worked {
        let Outbound { plan, transfer, path, .. } = self.0;
        let (mut sorted, mut worked) = (Sorted::default(), Worked::default());
        let mut unreadable = None;
        for (part, (), target) in batch {
            match self.sort(part, target, &mut sorted) {
                Err(error) if error.kind == ErrorKind::File => unreadable = Some(error),
                result => worked.note(result.map(|()| RangeStatus::InRange)),
            }
        }
        if worked.error.is_none() {
            worked.note(self.consume(&mut sorted));
        }
        for (Part { key, window }, mut chunk, has_earlier_puts) in sorted.to_cache {
            if worked.error.is_none() {
                chunk.note(Direction::Put, plan, &key, &window);
                chunk.counted.add(CufileByteCount::new(
                    transfer.tally,
                    path,
                    transfer.counted(&window),
                ));
            }
            if worked.error.is_none() || has_earlier_puts {
                worked.chunks.push((key, chunk));
            }
        }
        Worked { error: worked.error.or(unreadable), ..worked }
    }
}

impl DevicePut<'_> {
    fn sort(&self, part: Part, target: Target, sorted: &mut Sorted) -> Result<()> {
        let Outbound { plan, user, .. } = self.0;
        let (size, len) = (plan.element.size(), plan.bytes_of(&part.key));
        let (background, stay) = match target {
            Target::File(place) => {
                sorted.to_file.push(Piece { window: part.window, place, len });
                return Ok(());
            }
            Target::Range(at) => {
                let runs = part.window.pieces((self.0.load() / size).max(1), 1);
                sorted.to_file.extend(runs.map(|run| Piece {
                    place: place_within(plan, at, run.chunk),
                    len: run.values() * size,
                    window: run.rebased(),
                }));
                return Ok(());
            }
            Target::Cached(chunk) => {
                sorted.to_cache.push((part, chunk, true));
                return Ok(());
            }
            Target::Whole(stay) => (Background::of_whole(plan, &part.key), stay),
            Target::Uncached(background, stay) => (background, stay),
        };
        let chunk = background.on_device(plan, &part.key, user.gpu(), &mut sorted.to_fill)?;
        sorted.to_cache.push((part, CachedChunk::new(Data::Device(chunk), len, stay), false));
        Ok(())
    }

    fn consume(&self, Sorted { to_file, to_cache, to_fill }: &mut Sorted) -> Result<RangeStatus> {
        let Outbound { plan, transfer, user, .. } = self.0;
        let range = self.0.write(std::mem::take(to_file))?;
        let parts =
            to_cache.iter().filter_map(|(part, chunk, _)| Some((span_of(chunk)?, &part.window)));
        let parts: Vec<_> = parts.collect();
        Ok(range | gather_on_device(plan, transfer.conversion, user, to_fill, &parts)?)
    }
}

fn span_of(chunk: &CachedChunk) -> Option<DeviceSpan> {
    match &chunk.data {
        Data::Device(buffer) => Some(buffer.span()),
        _ => None,
    }
}
