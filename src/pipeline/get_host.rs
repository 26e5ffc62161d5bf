//! A get into host memory.

use super::cache::{Cache, StoreId};
use super::chunk::{Data, Entry, HostChunk, read_stored, verbatim};
use super::host;
use super::put_host::SMALL;
use super::runs::{Runs, TASK_BYTES, threads_for};
use super::store::Place;
use super::transfer::Transfer;
use crate::driver::addresses::Extent;
use crate::driver::{Access, Claim, DiskFile, Space};
use crate::error::Result;
use crate::model::{Conversion, Direction, Key, Part, Plan, Window};
use crate::sys::memory::Buffer;
use crate::sys::{HostSpan, workers};
use std::sync::Arc;

/// Where one chunk's part comes from.
pub enum Source {
    Cached(Entry),
    /// The stored chunk, which goes in the cache until so many more values have been read.
    Load(Extent, usize),
    /// The stored chunk, which is not needed again.
    Pass(Extent),
    /// The bytes of an unfiltered chunk from the part's first value to its last.
    Span(Extent),
    Missing,
}

/// The entry to keep, and whether a value was out of range.
pub type Delivery = (Key, Option<Entry>, Result<bool>);

impl Cache {
    pub(super) fn get_host(
        &mut self,
        id: StoreId,
        transfer: Transfer,
        user: HostSpan,
    ) -> Result<bool> {
        let plan = self.stores[id.0].plan.clone();
        let (mut out_of_range, mut batch) = (false, Vec::new());
        self.stores[id.0].pattern.observe(transfer.slab);
        for part in transfer.slab.parts(&plan.chunk) {
            let values = part.window.values();
            if values * plan.element.size() < SMALL
                && let Some(entry) = self.stores[id.0].entries.get_mut(&part.key)
                && let Some(chunk) = entry.at_hand()
            {
                out_of_range |= host::scatter(transfer.conversion, chunk, &part.window, user);
                entry.was_read(values);
                if entry.awaited == 0 {
                    self.write_back(id, &part.key);
                }
                continue;
            }
            if batch.len() == Self::batch_len(&plan, 4 * TASK_BYTES) {
                out_of_range |=
                    self.get_batch(id, transfer, user, std::mem::take(&mut batch), false)?;
            }
            batch.push(part);
        }
        Ok(out_of_range | (!batch.is_empty() && self.get_batch(id, transfer, user, batch, true)?))
    }

    pub(super) fn source(&mut self, id: StoreId, part: &Part) -> Result<Source> {
        if let Some(entry) = self.take(id, &part.key, None) {
            return Ok(Source::Cached(entry));
        }
        let store = &mut self.stores[id.0];
        let Some(extent) = store.locate(&part.key)? else { return Ok(Source::Missing) };
        let (values, all) =
            (part.window.values(), store.plan.values_within(&part.key, &store.extent));
        if store.plan.filters.is_empty() {
            // The system caches these bytes too, so ours pays only where it saves many small reads.
            let (span, size) = (part.window.chunk_span(), store.plan.element.size());
            let wasteful = values < all && (span * size < SMALL || span > 8 * values);
            if wasteful && store.is_repeat(&part.key) {
                return Ok(Source::Load(extent, all));
            }
            return Ok(Source::Span(span_of(extent, part, size)));
        }
        Ok(match store.is_repeat(&part.key) {
            true => Source::Load(extent, Entry::KEEP),
            false if values < all => Source::Load(extent, all),
            false => Source::Pass(extent),
        })
    }

    /// Makes room for the chunks of a batch that are not in memory yet.
    pub(super) fn make_room_for(&mut self, id: StoreId, parts: &[Part], copies: usize) {
        let store = &self.stores[id.0];
        let chunk = store.plan.chunk_bytes();
        let new = parts.iter().filter(|part| !store.entries.contains_key(&part.key)).count();
        if new + copies > 0 {
            self.make_room((new + copies) * Buffer::cost(chunk), chunk);
        }
    }

    fn get_batch(
        &mut self,
        id: StoreId,
        transfer: Transfer,
        user: HostSpan,
        parts: Vec<Part>,
        last: bool,
    ) -> Result<bool> {
        self.make_room_for(id, &parts, 0);
        let (plan, file) = (self.stores[id.0].plan.clone(), self.stores[id.0].file.clone());
        let (mut runs, mut work, mut bytes) = (Runs::default(), Vec::new(), 0);
        let planned = parts.into_iter().try_for_each(|part| {
            let source = self.source(id, &part)?;
            if let Source::Span(Extent { at, len, .. }) = source
                && let Some(offset) = verbatim(transfer.conversion, &part.window, len)
                && !transfer.slab.may_alias()
            {
                runs.push(Place { at, space: Space::Same }, offset, len);
            } else {
                bytes += source.cost(&plan, &part);
                work.push((part, source));
            }
            Ok(())
        });
        let context = Context { plan: &plan, file: &file, conversion: transfer.conversion, user };
        let threads = if transfer.slab.may_alias() { 1 } else { threads_for(bytes) };
        // Reading ahead first would leave this call's own chunks to the caller's thread alone.
        let ready = work.iter().all(|(_, source)| matches!(source, Source::Cached(_)));
        let ahead: Vec<Key> = work.iter().map(|(part, _)| part.key.clone()).collect();
        let lazy = |window: &Window| {
            transfer.conversion.is_copy()
                && window.is_run()
                && window.values() * plan.element.size() >= SMALL
        };
        if last && ready {
            self.read_ahead(id, transfer.slab, &ahead, lazy);
        }
        let deliveries =
            workers::map(work, threads, |(part, source)| Ok(context.deliver(part, source)));
        let delivered = self.take_back(id, deliveries.map_err(|error| file.fail(error))?);
        if last && !ready {
            self.read_ahead(id, transfer.slab, &ahead, lazy);
        }
        planned.and(runs.on_host(&file, Direction::Get, user)).and(delivered)
    }

    pub(super) fn take_back(&mut self, id: StoreId, deliveries: Vec<Delivery>) -> Result<bool> {
        let mut result = Ok(false);
        for (key, entry, out_of_range) in deliveries {
            result = result.and_then(|earlier| Ok(earlier | out_of_range?));
            if let Some(entry) = entry {
                self.keep(id, key, entry);
            }
        }
        result
    }
}

/// The stored bytes of an unfiltered chunk from the first value of `part` to its last.
pub fn span_of(chunk: Extent, part: &Part, size: usize) -> Extent {
    Extent {
        at: chunk.at + (part.window.chunk * size) as u64,
        len: part.window.chunk_span() * size,
        ..chunk
    }
}

pub fn claim_read(file: &Arc<DiskFile>, extent: Extent) -> Claim {
    file.claim(extent.at, extent.len, Access { write: false, device: false })
}

impl Source {
    /// The work, as bytes of plain copying.
    pub fn cost(&self, plan: &Plan, part: &Part) -> usize {
        const DECODING: usize = 8;
        match self {
            Self::Cached(_) | Self::Missing => part.window.values() * plan.element.size(),
            Self::Span(extent) => extent.len,
            Self::Load(..) | Self::Pass(_) => DECODING * plan.chunk_bytes(),
        }
    }

    /// The chunk as an entry, read if need be. `lazy` is as in [`HostChunk::load`].
    pub fn into_entry(
        self,
        plan: &Plan,
        file: &Arc<DiskFile>,
        key: &Key,
        lazy: bool,
    ) -> Result<Option<Entry>> {
        let (extent, awaited) = match self {
            Self::Cached(entry) => return entry.loaded().map(Some),
            Self::Load(extent, awaited) => (extent, awaited),
            Self::Pass(extent) => (extent, 0),
            Self::Span(_) | Self::Missing => return Ok(None),
        };
        let chunk = HostChunk::load(
            plan,
            claim_read(file, extent),
            extent,
            plan.bytes_of(key),
            lazy && awaited == 0,
        )?;
        Ok(Some(Entry::new(Data::Host(chunk), awaited)))
    }
}

struct Context<'a> {
    plan: &'a Plan,
    file: &'a Arc<DiskFile>,
    conversion: &'a Conversion,
    user: HostSpan<'a>,
}

impl Context<'_> {
    fn deliver(&self, part: Part, source: Source) -> Delivery {
        let mut entry = None;
        let out_of_range = self.copy_out(&part, source, &mut entry);
        (part.key, entry, out_of_range)
    }

    fn copy_out(
        &self,
        Part { key, window }: &Part,
        source: Source,
        kept: &mut Option<Entry>,
    ) -> Result<bool> {
        let Self { plan, file, conversion, user } = *self;
        let len = plan.bytes_of(key);
        match (source, verbatim(conversion, window, len)) {
            (Source::Span(extent), _) => {
                let bytes = read_stored(claim_read(file, extent), extent)?;
                Ok(host::scatter(conversion, &bytes, &window.rebased(), user))
            }
            (Source::Pass(extent), Some(offset)) => {
                let stored = read_stored(claim_read(file, extent), extent)?;
                user.with_run_mut(offset, len, |run| {
                    host::decode(&plan.filters, extent.skipped, stored, run)
                })?;
                Ok(false)
            }
            (source, _) => match source.into_entry(plan, file, key, false)? {
                Some(entry) => {
                    let entry = kept.insert(entry);
                    entry.was_read(window.values());
                    entry.host()?.deliver(plan, conversion, window, user)
                }
                None => Ok(plan.fill.as_ref().is_some_and(|fill| {
                    host::scatter(conversion, fill, &window.broadcast(), user)
                })),
            },
        }
    }
}
