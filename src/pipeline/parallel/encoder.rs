//! Putting together and encoding the chunks that a rank owns in one round.

use super::file::SharedFile;
use super::parcels::{Parcel, PeersPart, Round};
use super::stored::Stored;
use crate::driver::addresses::Addresses;
use crate::error::Result;
use crate::gpu::DeviceSpan;
use crate::model::{Conversion, Direction, Key, Plan, RangeStatus, Window};
use crate::native::Dataset;
use crate::pipeline::chunk::{HostChunk, verbatim};
use crate::pipeline::device::Stages;
use crate::pipeline::encode::{self, CufileByteCount, Encoded, Unencoded};
use crate::pipeline::transfer::{CallerBuffer, Transfer, staging_note};
use crate::pipeline::{host, staging};
use crate::report::Path;
use crate::sys::memory::Buffer;
use crate::sys::{HostSpan, workers};

#[derive(Clone, Copy)]
pub struct Encoder<'a> {
    pub file: &'a SharedFile,
    pub dataset: Dataset,
    pub extent: &'a [usize],
    pub transfer: Transfer<'a>,
    pub user: &'a CallerBuffer<'a>,
}

/// A chunk as it is to be stored.
pub struct Ready {
    pub chunk: Encoded,
    /// Its filter mask.
    pub skipped: u32,
    /// The bytes of the caller's that the report has under `cufile` for it.
    pub counted_as_cufile: usize,
}

/// What a chunk is made from.
struct Ingredients<'p> {
    key: Key,
    /// The caller's values.
    own: Window,
    peers: Vec<PeersPart<'p>>,
    /// The chunk in the file, if the call leaves some of it as it is.
    old: Option<Stored>,
    /// Some of the chunk is neither put nor in the file.
    needs_fill: bool,
    /// A chunk that is rewritten must keep its filter mask.
    skipped: u32,
}

impl Encoder<'_> {
    /// A chunk for each task that this rank owns, or None for one that failed. Without `parcels`,
    /// which did not arrive, that is every shared one.
    pub fn encode(
        self,
        round: Round,
        mut parcels: Option<Vec<Parcel>>,
    ) -> (Vec<Option<Ready>>, Result<RangeStatus>) {
        let (has_arrived, mut status) = (parcels.is_some(), Ok(RangeStatus::InRange));
        let (mut places, mut chunks) = (Vec::new(), Vec::new());
        let peers = round.unpack(parcels.as_deref_mut().unwrap_or_default());
        for (place, (task, peers)) in round.owned().zip(peers).enumerate() {
            if has_arrived || !round.tasks[task].is_shared() {
                match self.ingredients(round.plan, round.key(task), peers) {
                    Ok(ingredients) => {
                        places.push(place);
                        chunks.push(ingredients);
                    }
                    Err(error) => status = Err(error),
                }
            }
        }
        let mut ready: Vec<Option<Ready>> = round.owned().map(|_| None).collect();
        match self.encode_all(round.plan, &chunks) {
            Ok((encoded, range)) => {
                places.into_iter().zip(encoded).for_each(|(place, it)| ready[place] = Some(it));
                (ready, status.map(|_| range))
            }
            Err(error) => (ready, Err(error)),
        }
    }

    fn ingredients<'p>(
        self,
        plan: &Plan,
        key: Key,
        peers: Vec<PeersPart<'p>>,
    ) -> Result<Ingredients<'p>> {
        let own = self.transfer.slab.part_in(&key, &plan.chunk);
        let found = Addresses(self.dataset).find_chunk(&key)?;
        let (values, all) = (plan.values_within(&key, self.extent), plan.chunk.iter().product());
        let windows = || peers.iter().map(|part| &part.window).chain([&own]);
        let is_covered = windows().any(|window| window.values() == values)
            || (found.is_some() && covers(windows(), values, all)?);
        let old = found.filter(|_| !is_covered).map(|it| Stored::read(self.file, plan, it));
        let (old, skipped) = (old.transpose()?, found.map_or(0, |it| it.skipped));
        let needs_fill = old.is_none() && !(is_covered && values == all);
        Ok(Ingredients { key, own, peers, old, needs_fill, skipped })
    }

    fn encode_all(self, plan: &Plan, chunks: &[Ingredients]) -> Result<(Vec<Ready>, RangeStatus)> {
        let transfer = self.transfer;
        let mut path = Path::Host;
        let on_device = match self.user {
            CallerBuffer::Device(user) if !chunks.is_empty() => {
                path = self.path_from(plan, user)?;
                let encoded = self.on_device(plan, user, chunks, path).inspect_err(|error| {
                    transfer.tally.note(&staging_note(error));
                    path = Path::Staged;
                });
                encoded.ok()
            }
            _ => None,
        };
        let (encoded, range) = match on_device {
            Some(done) => done,
            None => {
                let encode = |chunk| self.on_host(plan, chunk);
                let encoded = workers::map(chunks.iter().collect(), usize::MAX, encode)?;
                let range = encoded.iter().map(|(_, range)| *range).collect();
                (encoded.into_iter().map(|(chunk, _)| chunk).collect(), range)
            }
        };
        let finish = |(chunk, &Ingredients { skipped, ref own, .. }): (Encoded, _)| {
            let chunk = if skipped == 0 { chunk } else { chunk.without_filters(plan, skipped)? };
            let path = if path == Path::Cufile && skipped != 0 { Path::Staged } else { path };
            let counted = transfer.counted(own);
            transfer.tally.add(Direction::Put, path, counted);
            let on_device = path == Path::Cufile && matches!(chunk, Encoded::Device { .. });
            Ok(Ready { chunk, skipped, counted_as_cufile: if on_device { counted } else { 0 } })
        };
        Ok((encoded.into_iter().zip(chunks).map(finish).collect::<Result<_>>()?, range))
    }

    fn path_from(self, plan: &Plan, user: &DeviceSpan) -> Result<Path> {
        match self.file.disk() {
            Ok(disk) => self.transfer.device_path(plan, disk, user.gpu()),
            Err(why) => {
                self.transfer.tally.note(why);
                Ok(Path::Staged)
            }
        }
    }

    fn on_host(self, plan: &Plan, chunk: &Ingredients) -> Result<(Encoded, RangeStatus)> {
        let Transfer { conversion, slab, .. } = self.transfer;
        if let (CallerBuffer::Source(user), Some(size)) = (self.user, plan.leading_shuffle())
            && let Some(offset) = verbatim(conversion, &chunk.own, plan.chunk_bytes())
        {
            let mut bytes = Buffer::new(plan.chunk_bytes())?;
            host::shuffle(size, user.run(offset, bytes.len()), &mut bytes);
            let encoded = HostChunk { bytes, shuffled: true }.encode(plan)?;
            return Ok((Encoded::Host(encoded), RangeStatus::InRange));
        }
        let mut bytes = chunk.without_own_values(plan)?;
        let range = match self.user {
            CallerBuffer::Source(user) => host::gather(conversion, *user, &chunk.own, &mut bytes),
            user => {
                let part = slab.within(&chunk.key, &plan.chunk);
                let mut packed = Buffer::new(part.values() * plan.element.size())?;
                let range = staging::pack(conversion, user, &part.packing(), &mut packed)?;
                place(plan, &packed, &part.packed().part_in(&chunk.key, &plan.chunk), &mut bytes);
                range
            }
        };
        Ok((Encoded::Host(HostChunk { bytes, shuffled: false }.encode(plan)?), range))
    }

    /// The caller's values stay on the GPU. Whatever else is in their chunks is brought to them.
    fn on_device(
        self,
        plan: &Plan,
        user: &DeviceSpan,
        chunks: &[Ingredients],
        path: Path,
    ) -> Result<(Vec<Encoded>, RangeStatus)> {
        let (gpu, transfer) = (user.gpu(), self.transfer);
        let stages = Stages::of(gpu)?;
        let buffers = chunks.iter().map(|_| gpu.alloc(plan.chunk_bytes()));
        let buffers = buffers.collect::<Result<Vec<_>>>()?;
        let spans = || buffers.iter().map(|buffer| buffer.span()).zip(chunks);
        let (mixed, own): (Vec<_>, Vec<_>) =
            spans().partition(|(_, chunk)| chunk.old.is_some() || !chunk.peers.is_empty());
        workers::map(mixed, usize::MAX, |(span, chunk)| {
            span.copy_from_host(&chunk.without_own_values(plan)?)
        })?;
        let blank = own.into_iter().filter(|(_, chunk)| chunk.needs_fill).map(|(span, _)| span);
        let blank: Vec<DeviceSpan> = blank.collect();
        if !blank.is_empty() {
            stages.fill(&blank, plan.background())?;
        }
        let parts: Vec<_> = spans().map(|(span, chunk)| (span, &chunk.own)).collect();
        let range = stages.gather(transfer.conversion, user, &parts)?;
        drop((blank, parts));

        let tally = (path == Path::Cufile).then(|| transfer.tally.clone());
        let bytes = chunks.iter().map(|chunk| transfer.counted(&chunk.own)).sum();
        let counted = &mut CufileByteCount { tally, bytes };
        Ok((encode::encode(plan, Unencoded::Device(buffers), counted)?, range))
    }
}

impl Ingredients<'_> {
    fn without_own_values(&self, plan: &Plan) -> Result<Buffer> {
        let mut bytes = match &self.old {
            Some(old) => old.copy()?.decode(plan, false)?.bytes,
            None => Buffer::new(plan.chunk_bytes())?,
        };
        if self.needs_fill {
            host::fill(&mut bytes, plan.background());
        }
        self.peers.iter().for_each(|part| place(plan, part.values, &part.window, &mut bytes));
        Ok(bytes)
    }
}

/// Copies packed values, which are of the file's type, to their places in a chunk.
fn place(plan: &Plan, packed: &[u8], window: &Window, chunk: &mut [u8]) {
    let copy = Conversion::copy(plan.element.size());
    _ = host::gather(&copy, HostSpan::reading(packed), window, chunk);
}

/// Whether the windows, which may overlap, reach so many `values` of a chunk that has `all`.
fn covers<'w>(
    windows: impl Iterator<Item = &'w Window> + Clone,
    values: usize,
    all: usize,
) -> Result<bool> {
    if windows.clone().map(Window::values).sum::<usize>() < values {
        return Ok(false);
    }
    let mut is_put = Buffer::new(all)?;
    is_put.fill(0);
    for window in windows {
        let row = window.row();
        window.for_each_row(|_, at, _| match row.chunk_step {
            1 => is_put[at..][..row.count].fill(1),
            step => (0..row.count).for_each(|i| is_put[at + i * step] = 1),
        });
    }
    Ok(is_put.iter().map(|&it| usize::from(it)).sum::<usize>() == values)
}
