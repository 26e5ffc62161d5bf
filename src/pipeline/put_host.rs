//! A put from host memory.

use super::behind::{Batch, Origin};
use super::cache::{Cache, StoreId};
use super::chunk::{Data, Entry, HostChunk, verbatim};
use super::host;
use super::runs::{Runs, TASK_BYTES, threads_for};
use super::store::Place;
use super::transfer::Transfer;
use crate::driver::addresses::Extent;
use crate::driver::{Access, DiskFile, Space};
use crate::error::Result;
use crate::model::{Conversion, Direction, Key, Part, Plan};
use crate::sys::memory::Buffer;
use crate::sys::{HostSpan, workers};
use std::sync::Arc;

/// Below this, a copy is made on the spot, and a chunk is better read and patched in the cache.
pub const SMALL: usize = 32 << 10;
/// Small chunks are encoded together, up to this size.
const JOB_BYTES: usize = 256 << 10;

/// What becomes of one chunk's part.
enum Target {
    /// It is the whole chunk, which is encoded in the background.
    Whole,
    /// It is one unfiltered run of the file, which is written now.
    File {
        place: Place,
        whole: bool,
    },
    Cached(Entry),
    /// It joins the stored chunk, or a blank one, in the cache.
    Uncached(Option<Extent>),
}

struct Context<'a> {
    plan: &'a Plan,
    file: &'a Arc<DiskFile>,
    conversion: &'a Conversion,
    user: HostSpan<'a>,
}

/// An entry goes back to the cache even if its part has failed.
struct Outcome {
    key: Key,
    entry: Option<Entry>,
    whole: Option<HostChunk>,
    out_of_range: Result<bool>,
}

impl Cache {
    pub(super) fn put_host(
        &mut self,
        id: StoreId,
        transfer: Transfer,
        user: HostSpan,
    ) -> Result<bool> {
        let plan = self.stores[id.0].plan.clone();
        let (mut out_of_range, mut batch) = (false, Vec::new());
        for part in transfer.slab.parts(&plan.chunk) {
            let values = part.window.values();
            if values * plan.element.size() < SMALL
                && let Some(entry) = self.stores[id.0].entries.get_mut(&part.key)
                && let Some(chunk) = entry.at_hand()
            {
                out_of_range |= host::gather(transfer.conversion, user, &part.window, chunk);
                entry.wrote(values);
                if entry.awaited == 0 {
                    self.write_back(id, &part.key);
                }
                continue;
            }
            batch.push(part);
            if batch.len() == Self::batch_len(&plan, TASK_BYTES) {
                out_of_range |=
                    self.put_batch(id, transfer.conversion, user, std::mem::take(&mut batch))?;
            }
        }
        Ok(out_of_range
            | (!batch.is_empty() && self.put_batch(id, transfer.conversion, user, batch)?))
    }

    /// The place of an unfiltered part that is written straight to the file, if it is one.
    pub(super) fn place_in_file(
        &mut self,
        id: StoreId,
        part: &Part,
        whole: bool,
    ) -> Result<Option<Place>> {
        let plan = self.stores[id.0].plan.clone();
        let cached = self.stores[id.0].entries.contains_key(&part.key);
        if !plan.filters.is_empty() || !(whole || (part.window.is_solid() && !cached)) {
            return Ok(None);
        }
        self.await_encoding(id, &part.key);
        let store = &mut self.stores[id.0];
        if whole {
            let place = store.place(&part.key, plan.bytes_of(&part.key))?;
            store.entries.remove(&part.key);
            return Ok(Some(place));
        }
        let size = plan.element.size();
        if part.window.values() * size < SMALL && store.is_repeat(&part.key) {
            return Ok(None);
        }
        let at = |extent: Extent| extent.at + (part.window.chunk * size) as u64;
        Ok(store.locate(&part.key)?.map(|extent| Place { at: at(extent), space: Space::Same }))
    }

    fn target(&mut self, id: StoreId, part: &Part) -> Result<Target> {
        let whole = part.window.values() == self.plan(id).values_of(&part.key);
        if let Some(place) = self.place_in_file(id, part, whole)? {
            return Ok(Target::File { place, whole });
        }
        if whole {
            return Ok(Target::Whole);
        }
        match self.take(id, &part.key, None) {
            Some(entry) => Ok(Target::Cached(entry)),
            None => self.stores[id.0].locate(&part.key).map(Target::Uncached),
        }
    }

    fn put_batch(
        &mut self,
        id: StoreId,
        conversion: &Conversion,
        user: HostSpan,
        parts: Vec<Part>,
    ) -> Result<bool> {
        let store = &self.stores[id.0];
        let (plan, file) = (store.plan.clone(), store.file.clone());
        let new = parts.iter().filter(|part| !store.entries.contains_key(&part.key)).count();
        if new > 0 {
            self.make_room(new * Buffer::cost(plan.chunk_bytes()), plan.chunk_bytes());
        }
        let (mut runs, mut work, mut bytes) = (Runs::default(), Vec::new(), 0);
        let unwritten = file.unwritten();
        // Whatever has been given an address is written, even if a later part fails.
        let planned = parts.into_iter().try_for_each(|part| {
            let target = self.target(id, &part)?;
            if let Target::File { place, whole } = target
                && let len = written_bytes(&plan, &part, whole)
                && let Some(offset) = verbatim(conversion, &part.window, len)
            {
                runs.push(place, offset, len);
            } else {
                bytes += written_bytes(&plan, &part, matches!(target, Target::Uncached(_)));
                work.push((part, target));
            }
            Ok(())
        });
        let written = runs.on_host(&file, Direction::Put, user);
        let context = Context { plan: &plan, file: &file, conversion, user };
        let outcomes =
            workers::map(
                work,
                threads_for(bytes),
                |(part, target)| Ok(context.apply(part, target)),
            );
        drop(unwritten);
        let gathered = self.absorb(id, outcomes.map_err(|error| file.fail(error))?);
        self.stores[id.0].checkpoint();
        planned.and(written).and(gathered)
    }

    /// Takes in the chunks of a batch.
    fn absorb(&mut self, id: StoreId, outcomes: Vec<Outcome>) -> Result<bool> {
        let per_job = (JOB_BYTES / self.plan(id).chunk_bytes()).max(1);
        let (mut keys, mut chunks, mut result) = (Vec::new(), Vec::new(), Ok(false));
        let last = outcomes.len().wrapping_sub(1);
        for (index, Outcome { key, entry, whole, out_of_range }) in outcomes.into_iter().enumerate()
        {
            result = result.and_then(|earlier| Ok(earlier | out_of_range?));
            if let Some(chunk) = whole {
                self.stores[id.0].entries.remove(&key);
                keys.push(key);
                chunks.push(chunk);
            } else if let Some(entry) = entry {
                self.keep(id, key, entry);
            }
            if chunks.len() == per_job || (index == last && !chunks.is_empty()) {
                let batch = Batch::Host(std::mem::take(&mut chunks));
                self.submit(id, std::mem::take(&mut keys), batch, Origin::default());
            }
        }
        result
    }
}

/// The stored size of a part: that of its chunk if it is `whole`, padding included.
pub fn written_bytes(plan: &Plan, part: &Part, whole: bool) -> usize {
    if whole { plan.bytes_of(&part.key) } else { part.window.values() * plan.element.size() }
}

impl Context<'_> {
    fn apply(&self, part: Part, target: Target) -> Outcome {
        let (mut entry, mut whole) = (None, None);
        let out_of_range = match target {
            Target::Whole => self.whole_chunk(&part).map(|(chunk, out_of_range)| {
                whole = Some(chunk);
                out_of_range
            }),
            Target::File { place, whole } => {
                self.write(&part, place, whole).map_err(|error| self.file.fail(error))
            }
            Target::Cached(cached) => {
                cached.loaded().and_then(|cached| self.patch(&part, entry.insert(cached)))
            }
            Target::Uncached(stored) => start_entry(self.plan, self.file, &part.key, stored)
                .and_then(|new| self.patch(&part, entry.insert(new))),
        };
        Outcome { key: part.key, entry, whole, out_of_range }
    }

    fn whole_chunk(&self, part: &Part) -> Result<(HostChunk, bool)> {
        let len = self.plan.bytes_of(&part.key);
        let mut chunk = match self.plan.is_padded(&part.key) {
            true => HostChunk::blank(self.plan, &part.key)?,
            false => HostChunk { bytes: Buffer::new(len)?, shuffled: false },
        };
        if let (Some(size), Some(offset)) =
            (self.plan.leading_shuffle(), verbatim(self.conversion, &part.window, len))
        {
            host::shuffle(size, self.user.run(offset, len), &mut chunk.bytes);
            return Ok((HostChunk { shuffled: true, ..chunk }, false));
        }
        let out_of_range = host::gather(self.conversion, self.user, &part.window, &mut chunk.bytes);
        Ok((chunk, out_of_range))
    }

    fn write(&self, part: &Part, place: Place, whole: bool) -> Result<bool> {
        let (bytes, out_of_range) = if whole {
            self.whole_chunk(part).map(|(chunk, out_of_range)| (chunk.bytes, out_of_range))?
        } else {
            let mut bytes = Buffer::new(written_bytes(self.plan, part, false))?;
            let out_of_range =
                host::gather(self.conversion, self.user, &part.window.rebased(), &mut bytes);
            (bytes, out_of_range)
        };
        let claim = self.file.claim(place.at, bytes.len(), Access { write: true, device: false });
        claim.write(place.at, &bytes, place.space).map(|()| out_of_range)
    }

    fn patch(&self, part: &Part, entry: &mut Entry) -> Result<bool> {
        let out_of_range =
            host::gather(self.conversion, self.user, &part.window, entry.host()?.plain(self.plan)?);
        entry.wrote(part.window.values());
        Ok(out_of_range)
    }
}

/// An entry for a chunk that is about to be partly written.
pub fn start_entry(
    plan: &Plan,
    file: &Arc<DiskFile>,
    key: &Key,
    stored: Option<Extent>,
) -> Result<Entry> {
    let Some(extent) = stored else {
        return Ok(Entry::new(Data::Host(HostChunk::blank(plan, key)?), plan.values_of(key)));
    };
    let claim = file.claim(extent.at, extent.len, Access { write: false, device: false });
    let chunk = HostChunk::load(plan, claim, extent, plan.bytes_of(key), false)?;
    Ok(Entry::new(Data::Host(chunk), Entry::KEEP))
}
