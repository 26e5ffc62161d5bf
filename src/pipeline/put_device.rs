//! A put from device memory. It returns once kernels or cuFile have consumed the caller's buffer.

use super::behind::{Batch, Origin};
use super::cache::{Cache, StoreId};
use super::chunk::{Data, Entry, verbatim};
use super::device::Stages;
use super::put_host::{start_entry, written_bytes};
use super::runs::{Runs, TASK_BYTES, move_span};
use super::store::Place;
use super::transfer::Transfer;
use crate::driver::Space;
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSpan, Gpu};
use crate::model::{Direction, Part, Plan};
use crate::report::Path;
use crate::sys::{memory, workers};

/// How many chunks of a call share their launches, if each needs `scratch` bytes.
pub fn launch_len(scratch: usize) -> usize {
    ((memory::budget() / 8).min(8 * TASK_BYTES) / scratch).clamp(1, 4096)
}

/// The parts of a batch that go through device scratch.
#[derive(Default)]
struct Scratch {
    /// Whole chunks for write-behind.
    whole: Vec<(Part, DeviceBuffer)>,
    /// Runs of unfiltered stored chunks, which are written within the call.
    runs: Vec<(Part, DeviceBuffer, Place)>,
    cached: Vec<(Part, Entry)>,
    /// What must be filled before values arrive.
    blank: Vec<DeviceSpan>,
}

impl Cache {
    pub(super) fn put_device(
        &mut self,
        id: StoreId,
        transfer: Transfer,
        user: &DeviceSpan,
        path: Path,
    ) -> Result<bool> {
        let plan = self.stores[id.0].plan.clone();
        let filters = &plan.filters[..super::behind::device_filters(&plan.filters)];
        let encoding = if filters.is_empty() {
            0
        } else {
            Stages::encode_scratch(filters, plan.chunk_bytes())
        };
        let each = DeviceBuffer::cost(plan.chunk_bytes()) + encoding;
        let (mut parts, mut out_of_range) = (transfer.slab.parts(&plan.chunk).peekable(), false);
        while parts.peek().is_some() {
            let batch: Vec<Part> = parts.by_ref().take(launch_len(each)).collect();
            let cached = |part: &&Part| self.stores[id.0].entries.contains_key(&part.key);
            let new = batch.len() - batch.iter().filter(cached).count();
            if new > 0 {
                self.make_room(new * each, batch.len() * encoding);
            }
            let (mut scratch, unwritten) = (Scratch::default(), self.stores[id.0].file.unwritten());
            let gathered = self
                .sort_parts(id, transfer, user, batch, &mut scratch)
                .and_then(|()| scratch.gather(&plan, transfer, user));
            out_of_range |= self.finish_batch(id, transfer, path, scratch, gathered)?;
            drop(unwritten);
            self.stores[id.0].checkpoint();
        }
        Ok(out_of_range)
    }

    /// Writes the parts that need no kernel, and gives each of the others its scratch.
    fn sort_parts(
        &mut self,
        id: StoreId,
        transfer: Transfer,
        user: &DeviceSpan,
        parts: Vec<Part>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (plan, gpu) = (self.stores[id.0].plan.clone(), user.gpu());
        let mut runs = Runs::default();
        let sorted = parts.into_iter().try_for_each(|part| {
            let whole = part.window.values() == plan.values_of(&part.key);
            let len = written_bytes(&plan, &part, whole);
            // Managed memory may be anywhere, so DMA cannot use it.
            let as_is =
                verbatim(transfer.conversion, &part.window, len).filter(|_| !user.is_managed());
            let place =
                if whole && as_is.is_none() { None } else { self.place_in_file(id, &part, whole)? };
            match (place, as_is) {
                (Some(place), Some(offset)) => runs.push(place, offset, len),
                (Some(place), None) => {
                    scratch.runs.push((
                        Part { window: part.window.rebased(), ..part },
                        gpu.alloc(len)?,
                        place,
                    ));
                }
                (None, _) if whole => {
                    let chunk = gpu.alloc(len)?;
                    scratch.blank.extend(plan.is_padded(&part.key).then(|| chunk.span()));
                    scratch.whole.push((part, chunk));
                }
                (None, _) => {
                    let entry = match self.take(id, &part.key, Some(gpu)) {
                        Some(entry) => entry,
                        None => self.device_entry(id, &part, transfer, gpu, &mut scratch.blank)?,
                    };
                    scratch.cached.push((part, entry));
                }
            }
            Ok(())
        });
        runs.on_device(&self.stores[id.0].file, Direction::Put, user, transfer.tally).and(sorted)
    }

    /// An entry on the GPU for a chunk that is about to be partly written.
    fn device_entry(
        &mut self,
        id: StoreId,
        part: &Part,
        transfer: Transfer,
        gpu: &Gpu,
        blank: &mut Vec<DeviceSpan>,
    ) -> Result<Entry> {
        let store = &mut self.stores[id.0];
        let chunk = gpu.alloc(store.plan.bytes_of(&part.key))?;
        let Some(extent) = store.locate(&part.key)? else {
            blank.push(chunk.span());
            return Ok(Entry::new(Data::Device(chunk), store.plan.values_of(&part.key)));
        };
        if store.plan.filters.is_empty() {
            let place = Place { at: extent.at, space: Space::Same };
            move_span(&store.file, Direction::Get, place, &chunk.span(), transfer.tally, 0)?;
        } else {
            let mut stored = start_entry(&store.plan, &store.file, &part.key, Some(extent))?;
            chunk.span().copy_from_host(&stored.host()?.bytes)?;
        }
        Ok(Entry::new(Data::Device(chunk), Entry::KEEP))
    }

    /// Hands the batch on. After a failure, only what earlier puts left in it is kept.
    fn finish_batch(
        &mut self,
        id: StoreId,
        transfer: Transfer,
        path: Path,
        scratch: Scratch,
        gathered: Result<bool>,
    ) -> Result<bool> {
        let tally = (path == Path::Cufile).then_some(transfer.tally);
        let counted = |part: &Part| transfer.counted(&part.window);
        for (part, mut entry) in scratch.cached {
            if gathered.is_ok() {
                entry.wrote(part.window.values());
                entry.origin =
                    Origin { tally: tally.cloned(), bytes: entry.origin.bytes + counted(&part) };
            }
            if entry.dirty {
                self.keep(id, part.key, entry);
            }
        }
        let out_of_range = gathered?;
        if !scratch.whole.is_empty() {
            let bytes = scratch.whole.iter().map(|(part, _)| counted(part)).sum();
            let (keys, chunks): (Vec<_>, _) =
                scratch.whole.into_iter().map(|(part, chunk)| (part.key, chunk)).unzip();
            for key in &keys {
                self.stores[id.0].entries.remove(key);
            }
            self.submit(id, keys, Batch::Device(chunks), Origin { tally: tally.cloned(), bytes });
        }
        let file = &self.stores[id.0].file;
        workers::map(scratch.runs, usize::MAX, |(part, run, place)| {
            move_span(file, Direction::Put, place, &run.span(), transfer.tally, counted(&part))
        })?;
        Ok(out_of_range)
    }
}

impl Scratch {
    fn gather(&self, plan: &Plan, transfer: Transfer, user: &DeviceSpan) -> Result<bool> {
        let whole = self.whole.iter().map(|(part, chunk)| (chunk.span(), &part.window));
        let runs = self.runs.iter().map(|(part, run, _)| (run.span(), &part.window));
        let cached = self.cached.iter().filter_map(|(part, entry)| match &entry.data {
            Data::Device(chunk) => Some((chunk.span(), &part.window)),
            _ => None,
        });
        let parts: Vec<_> = whole.chain(runs).chain(cached).collect();
        if parts.is_empty() {
            return Ok(false);
        }
        let stages = Stages::of(user.gpu())?;
        if !self.blank.is_empty() {
            stages.fill(&self.blank, plan.background())?;
        }
        stages.gather(transfer.conversion, user, &parts)
    }
}
