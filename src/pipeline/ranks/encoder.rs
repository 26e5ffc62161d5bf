//! Putting together and encoding the chunks that a rank owns in one round.

use super::file::SharedFile;
use super::parcels::{Parcel, PeersPart, Round};
use crate::error::Result;
use crate::gpu::DeviceSpan;
use crate::model::{Conversion, Direction, Key, Part, Plan, RangeStatus, Window};
use crate::note::Note;
use crate::pipeline::assemble::{Background, gather_on_device, whole_on_host};
use crate::pipeline::chunk::HostChunk;
use crate::pipeline::encode::{self, CufileByteCount, Encoded, Unencoded};
use crate::pipeline::staging;
use crate::pipeline::transfer::{CallerBuffer, Transfer};
use crate::report::{Meter, Path, meters};
use crate::stages::host;
use crate::store::hdf5_mpi::MpiStore;
use crate::store::{Store, StoredChunk};
use crate::sys::memory::Buffer;
use crate::sys::{HostSpan, workers};

#[derive(Clone, Copy)]
pub struct Encoder<'a> {
    pub file: &'a SharedFile,
    pub store: MpiStore<'a>,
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
    /// The caller's values.
    own: Part,
    peers: Vec<PeersPart<'p>>,
    /// The chunk as the file has it, if the call leaves some of it as it is.
    old: Option<(Buffer, u32)>,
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
        mut self,
        plan: &Plan,
        key: Key,
        peers: Vec<PeersPart<'p>>,
    ) -> Result<Ingredients<'p>> {
        let own = self.transfer.slab.part_in(&key, &plan.chunk);
        let found = self.store.replaced(&key)?;
        let (values, all) = (plan.values_within(&key, self.extent), plan.chunk.iter().product());
        let windows = || peers.iter().map(|part| &part.window).chain([&own]);
        let is_covered = windows().any(|window| window.values() == values)
            || (found.is_some() && covers(windows(), values, all)?);
        // A damaged chunk can be replaced, but not read.
        let kept = if found.is_some() && !is_covered { self.store.locate(&key)? } else { None };
        let old = kept.map(|extent| self.store.fetch(&key, extent)?.read()).transpose()?;
        if old.is_some() {
            meters::add_if_compressed(Meter::StoredAgain, plan, || plan.chunk_bytes());
        }
        let skipped = found.map_or(0, |it| it.skipped);
        let needs_fill = old.is_none() && !(is_covered && values == all);
        Ok(Ingredients { own: Part { key, window: own }, peers, old, needs_fill, skipped })
    }

    fn encode_all(self, plan: &Plan, chunks: &[Ingredients]) -> Result<(Vec<Ready>, RangeStatus)> {
        let transfer = self.transfer;
        let mut path = Path::Host;
        let on_device = match self.user {
            CallerBuffer::Device(user) if !chunks.is_empty() => {
                path = self.path_from(plan, user)?;
                let encoded = self.on_device(plan, user, chunks, path).inspect_err(|error| {
                    transfer.tally.note(Note::of_gpu_failure(error));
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
            let counted = transfer.counted(&own.window);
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
        let Part { key, window } = &chunk.own;
        if let CallerBuffer::Source(user) = self.user
            && window.values() == plan.values_of(key)
        {
            let (whole, range) = whole_on_host(plan, &chunk.own, conversion, *user, true, 1)?;
            return Ok((Encoded::Host(whole.encode(plan)?), range));
        }
        let mut assembled = chunk.without_own_values(plan)?;
        let bytes = &mut assembled.bytes;
        let range = match self.user {
            CallerBuffer::Source(user) => host::gather(conversion, *user, window, bytes),
            user => {
                let part = slab.within(key, &plan.chunk);
                let mut packed = Buffer::new(part.values() * plan.element.size())?;
                let range = staging::pack(conversion, user, &part.packing(), &mut packed)?;
                place(plan, &packed, &part.packed().part_in(key, &plan.chunk), bytes);
                range
            }
        };
        Ok((Encoded::Host(assembled.encode(plan)?), range))
    }

    /// The caller's values stay on the GPU. Whatever else is in their chunks is brought to them.
    fn on_device(
        self,
        plan: &Plan,
        user: &DeviceSpan,
        chunks: &[Ingredients],
        path: Path,
    ) -> Result<(Vec<Encoded>, RangeStatus)> {
        let (transfer, mut to_fill) = (self.transfer, Vec::new());
        let begin = |chunk: &Ingredients| {
            let background =
                if chunk.has_others_values() { Background::Covered } else { chunk.background()? };
            background.on_device(plan, &chunk.own.key, user.gpu(), &mut to_fill)
        };
        let buffers = chunks.iter().map(begin).collect::<Result<Vec<_>>>()?;
        let spans = || buffers.iter().map(|buffer| buffer.span()).zip(chunks);
        let mixed = spans().filter(|(_, chunk)| chunk.has_others_values()).collect();
        workers::map(mixed, usize::MAX, |(span, chunk)| {
            span.copy_from_host(&chunk.without_own_values(plan)?.bytes)
        })?;
        let parts: Vec<_> = spans().map(|(span, chunk)| (span, &chunk.own.window)).collect();
        let range = gather_on_device(plan, transfer.conversion, user, &to_fill, &parts)?;
        drop((to_fill, parts));

        let bytes = chunks.iter().map(|chunk| transfer.counted(&chunk.own.window)).sum();
        let counted = &mut CufileByteCount::new(transfer.tally, path, bytes);
        Ok((encode::encode(plan, Unencoded::Device(buffers), counted)?, range))
    }
}

impl Ingredients<'_> {
    fn has_others_values(&self) -> bool {
        self.old.is_some() || !self.peers.is_empty()
    }

    /// The old chunk is copied, since it is needed again if the GPU fails.
    fn background(&self) -> Result<Background> {
        let Some((old, skipped_filters)) = &self.old else {
            return Ok(if self.needs_fill { Background::Fill } else { Background::Covered });
        };
        let mut bytes = Buffer::new(old.len())?;
        bytes.copy_from_slice(old);
        Ok(Background::Stored(StoredChunk::InMemory { bytes, skipped_filters: *skipped_filters }))
    }

    fn without_own_values(&self, plan: &Plan) -> Result<HostChunk> {
        let mut chunk = self.background()?.on_host(plan, &self.own.key)?;
        self.peers.iter().for_each(|part| place(plan, part.values, &part.window, &mut chunk.bytes));
        Ok(chunk)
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
