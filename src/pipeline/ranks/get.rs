//! A get of a filtered variable. Each chunk is decoded by its owner, which sends the other ranks
//! their parts. In an independent get, the one rank owns them all.

use super::datasets::SharedVariable;
use super::file::{RankValues, SharedCall};
use super::parcels::{Parcel, PeersPart, Round, agree_on_schedule, host_room, most_room};
use super::schedule::{Request, Task};
use crate::error::{Error, Result};
use crate::model::{Conversion, Direction, Key, Plan, RangeStatus, Window};
use crate::pipeline::cache::{self, CacheOwner, CachedChunk, Touch};
use crate::pipeline::direct::threads_for;
use crate::pipeline::sources::Source;
use crate::pipeline::transfer::{CallerBuffer, Transfer};
use crate::pipeline::view::View;
use crate::pipeline::{room, staging};
use crate::report::Path;
use crate::stages::host;
use crate::store::Store;
use crate::sys::memory::{self, Buffer};
use crate::sys::{HostSpanMut, workers};
use std::sync::Arc;

/// How a part has fared. Any other value is [an error](Error::as_byte).
const DELIVERED: u8 = 0;
/// The chunk was never written and has no fill value, so the caller's values stay as they are.
const UNTOUCHED: u8 = 1;

pub fn get(
    call: SharedCall,
    variable: &Arc<SharedVariable>,
    values: Option<RankValues>,
) -> Result<RangeStatus> {
    let (plan, extent) = (&variable.plan, &call.io.dataset.extent()?);
    let room = |user: &CallerBuffer| match user {
        CallerBuffer::Device(user) => most_room().min(user.gpu().limit() / 4),
        _ => host_room(plan),
    };
    let request = Request {
        slab: values.as_ref().map(|mine| mine.transfer.slab.packed()),
        room: values.as_ref().map_or(0, |mine| room(mine.user)),
    };
    let schedule = agree_on_schedule(call, plan, extent, request)?;
    let rank = call.comm.map_or(0, |comm| comm.rank());
    let rounds = schedule.rounds().map(|tasks| Round { schedule: &schedule, tasks, plan, rank });

    let Some(RankValues { transfer, user, .. }) = values else {
        let nothing = || Ok([Vec::new(), Vec::new()]);
        rounds.for_each(|round| drop(round.exchange(call.comm, Direction::Get, nothing())));
        return Ok(RangeStatus::InRange);
    };
    let conversion = Conversion { swap: plan.swap, ..*transfer.conversion };
    let transfer = Transfer { conversion: &conversion, ..transfer };
    let mut status = Status(Ok(RangeStatus::InRange));
    for round in rounds {
        let get = RoundOfGet { call, variable, extent, round, transfer };
        let ready = get.decode(user, &mut status);
        let parcels = round.exchange(call.comm, Direction::Get, ready);
        match parcels {
            Ok([as_member, as_owner]) => {
                let own = as_owner.into_iter().filter(|parcel| parcel.peer == rank);
                as_member.into_iter().chain(own).for_each(|it| get.deliver(it, user, &mut status));
            }
            Err(error) => status.note(Err(error)),
        }
    }
    if status.0.is_ok() {
        let staged = user.is_on_device().then(|| transfer.staged_for_decoding());
        transfer.count(staged.unwrap_or(Path::Host));
    }
    status.0
}

/// The first error of a call, or else its range.
struct Status(Result<RangeStatus>);

impl Status {
    fn note(&mut self, result: Result<RangeStatus>) {
        if let Ok(so_far) = self.0 {
            self.0 = result.map(|range| so_far | range);
        }
    }
}

#[derive(Clone, Copy)]
struct RoundOfGet<'a> {
    call: SharedCall<'a>,
    variable: &'a Arc<SharedVariable>,
    extent: &'a [usize],
    round: Round<'a>,
    transfer: Transfer<'a>,
}

impl RoundOfGet<'_> {
    /// Decodes this rank's chunks into parcels, and straight into the caller's buffer if that is on
    /// the host. A chunk that cannot be read fails only the ranks that asked for it.
    fn decode(self, user: &mut CallerBuffer, status: &mut Status) -> Result<[Vec<Parcel>; 2]> {
        let Self { call, variable, round, transfer: Transfer { conversion, slab, .. }, .. } = self;
        let plan = round.plan;
        let as_member = round.parcels_as_member()?;
        let mut as_owner = round.parcels_as_owner(user.is_on_device())?;

        let keys: Vec<Key> = round.owned().map(|task| round.key(task)).collect();
        let mut views = match user {
            CallerBuffer::Destination(buffer) => {
                View::in_chunks(buffer, conversion.memory.size(), slab, &plan.chunk, &keys)
            }
            _ => Vec::new(),
        }
        .into_iter();
        let new = keys.iter().filter(|key| !variable.chunks().contains(key)).count();
        let bytes = plan.chunk_bytes();
        // Stock keeps no chunk of a collective get, so those may fill only a quarter of the budget.
        let unused = call.comm.map_or(0, |_| memory::budget() / 2);
        room::make_room(
            &mut call.lock.held_throughout(),
            new * Buffer::cost(bytes) + unused,
            bytes,
        );

        let owned = &round.tasks[round.owned()];
        let parts = round.unpack(&mut as_owner);
        let work = keys.iter().zip(owned).zip(parts);
        let work: Vec<_> = work
            .map(|((key, task), parts)| (key, self.source(key, task), views.next(), parts))
            .collect();
        let served =
            workers::map(work, threads_for(new * bytes), |(key, source, mut view, mut parts)| {
                let served = source.and_then(|source| {
                    let mut chunk = source.into_chunk(plan, key, |_| true)?;
                    Ok((serve(plan, conversion, chunk.as_mut(), &mut view, &mut parts)?, chunk))
                });
                if let Err(error) = &served {
                    parts.iter_mut().for_each(|part| *part.outcome = error.as_byte());
                }
                Ok(served)
            });

        let mut chunks = variable.chunks();
        let served = served.inspect_err(|_| chunks.clear())?;
        for ((task, key), served) in owned.iter().zip(&keys).zip(served) {
            let (range, mut chunk) =
                served.map_or_else(|error| (Err(error), None), |(range, chunk)| (Ok(range), chunk));
            status.note(range);
            if let Some(chunk) = &mut chunk {
                let Touch { values, all, .. } = self.touch(key, task);
                chunk.stay = chunk.stay.after(Direction::Get, values, || all);
            }
            if chunks.give_back(key, chunk) {
                cache::enrol(call.lock, variable, &mut chunks, key);
            }
        }
        cache::note_thrashing(&mut chunks);
        Ok([as_member, as_owner])
    }

    /// What all the ranks of a task want of its chunk.
    fn touch(self, key: &Key, task: &Task) -> Touch {
        let all = self.round.plan.values_within(key, self.extent);
        let values: usize = self.round.schedule.members(task).iter().map(|it| it.values).sum();
        Touch {
            direction: Direction::Get,
            values: values.min(all),
            all,
            solid: false,
            in_file: true,
        }
    }

    /// Borrows the chunk from the cache.
    fn source(self, key: &Key, task: &Task) -> Result<Source> {
        let (plan, mut chunks) = (self.round.plan, self.variable.chunks());
        if let Some(chunk) = chunks.borrow(key) {
            return Ok(Source::Cached(chunk));
        }
        let mut store = self.call.store(plan);
        let Some(extent) = store.locate(key)? else { return Ok(Source::Missing) };
        Source::of_stored(plan, (&store, extent), &mut chunks, key, self.touch(key, task), None)
    }

    fn deliver(self, mut parcel: Parcel, user: &mut CallerBuffer, status: &mut Status) {
        let windows = parcel.windows(self.round, self.transfer.slab);
        let (values, outcomes) = parcel.contents();
        let is_delivered = |(window, &outcome): (Window, &u8)| {
            if outcome > UNTOUCHED {
                status.note(Err(Error::from_byte(outcome)));
            }
            (outcome == DELIVERED).then_some(window)
        };
        let windows: Vec<Window> =
            windows.into_iter().zip(&*outcomes).filter_map(is_delivered).collect();
        status.note(staging::unpack_all(self.transfer.conversion, values, &windows, user));
    }
}

/// Copies the values of a chunk, or fill if there is none, to all who asked for them.
fn serve(
    plan: &Plan,
    conversion: &Conversion,
    chunk: Option<&mut CachedChunk>,
    view: &mut Option<View>,
    parts: &mut [PeersPart],
) -> Result<RangeStatus> {
    let Some(chunk) = chunk.map(CachedChunk::host).transpose()? else {
        for part in parts {
            plan.fill.iter().for_each(|fill| host::fill(part.values, fill));
            *part.outcome = if plan.fill.is_some() { DELIVERED } else { UNTOUCHED };
        }
        let filled = view.as_mut().zip(plan.fill.as_ref());
        return Ok(filled.map(|(view, fill)| view.fill(conversion, fill)).unwrap_or_default());
    };
    let (size, copy) = (plan.element.size(), Conversion::copy(plan.element.size()));
    for PeersPart { window, values, outcome } in parts {
        if chunk.shuffled && plan.leading_shuffle() == Some(size) && window.is_run() {
            host::unshuffle_from(size, &chunk.bytes, window.chunk, values);
        } else {
            _ = host::scatter(&copy, chunk.plain(plan)?, window, &mut HostSpanMut::writing(values));
        }
        **outcome = DELIVERED;
    }
    let range =
        view.as_mut().map(|view| chunk.deliver(plan, conversion, view, false)).transpose()?;
    Ok(range.unwrap_or_default())
}
