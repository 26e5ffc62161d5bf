//! A get of a filtered variable. Each chunk is decoded by its owner, which sends the other ranks
//! their parts. In an independent get, the one rank owns them all.

use super::RankValues;
use super::datasets::{keep_chunk, take_chunk};
use super::file::SharedCall;
use super::parcels::{Parcel, PeersPart, Round, agree_on_schedule, host_room};
use super::schedule::Request;
use super::stored::Stored;
use crate::driver::addresses::Addresses;
use crate::error::{Error, Result};
use crate::model::{Conversion, Direction, Key, Plan, RangeStatus, Window};
use crate::pipeline::chunk::HostChunk;
use crate::pipeline::runs::threads_for;
use crate::pipeline::transfer::{CallerBuffer, Transfer};
use crate::pipeline::view::View;
use crate::pipeline::{host, staging};
use crate::report::Path;
use crate::sys::{HostSpanMut, workers};

/// How a part has fared. Any other value is [an error](Error::as_byte).
const DELIVERED: u8 = 0;
/// The chunk was never written and has no fill value, so the caller's values stay as they are.
const UNTOUCHED: u8 = 1;

pub fn get(call: SharedCall, plan: &Plan, values: Option<RankValues>) -> Result<RangeStatus> {
    let room = |user: &CallerBuffer| match user {
        CallerBuffer::Device(user) => host_room(true).min(user.gpu().limit() / 4),
        _ => host_room(false),
    };
    let request = Request {
        slab: values.as_ref().map(|mine| mine.transfer.slab.packed()),
        room: values.as_ref().map_or(0, |mine| room(mine.user)),
    };
    let schedule = agree_on_schedule(call, plan, &call.io.dataset.extent()?, request)?;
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
        let get = RoundOfGet { call, round, transfer };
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

enum Source {
    Decoded(HostChunk),
    Stored(Stored),
    Missing,
}

#[derive(Clone, Copy)]
struct RoundOfGet<'a> {
    call: SharedCall<'a>,
    round: Round<'a>,
    transfer: Transfer<'a>,
}

impl RoundOfGet<'_> {
    /// Decodes this rank's chunks into parcels, and straight into the caller's buffer if that is on
    /// the host. A chunk that cannot be read fails only the ranks that asked for it.
    fn decode(self, user: &mut CallerBuffer, status: &mut Status) -> Result<[Vec<Parcel>; 2]> {
        let Self { call, round, transfer: Transfer { conversion, slab, .. } } = self;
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
        let owned = &round.tasks[round.owned()];
        let sources = keys.iter().map(|key| self.source(key));
        let parts = round.unpack(&mut as_owner);
        let work: Vec<_> =
            sources.zip(parts).map(|(it, parts)| (it, views.next(), parts)).collect();

        let decoded = work.iter().filter(|(source, ..)| matches!(source, Ok(Source::Stored(_))));
        let threads = threads_for(decoded.count() * plan.chunk_bytes());
        let served = workers::map(work, threads, |(source, mut view, mut parts)| {
            let served = source.and_then(|it| serve(plan, conversion, it, &mut view, &mut parts));
            if let Err(error) = &served {
                parts.iter_mut().for_each(|part| *part.outcome = error.as_byte());
            }
            Ok(served)
        })?;

        for ((task, key), served) in owned.iter().zip(&keys).zip(served) {
            // Ranks that get all of a chunk together rarely ask again, and stock keeps none for them.
            let values: usize = round.schedule.members(task).iter().map(|it| it.values).sum();
            let may_return = call.comm.is_none() || values < plan.values_of(key);
            status.note(served.map(|(range, chunk)| {
                if let Some(chunk) = chunk.filter(|_| may_return) {
                    keep_chunk(call, key.clone(), chunk);
                }
                range
            }));
        }
        Ok([as_member, as_owner])
    }

    fn source(self, key: &Key) -> Result<Source> {
        let (SharedCall { lock, file, io, .. }, plan) = (self.call, self.round.plan);
        if let Some(chunk) = take_chunk(lock, io.dataset, key) {
            return Ok(Source::Decoded(chunk));
        }
        let found = Addresses(io.dataset).find_chunk(key)?;
        found.map_or(Ok(Source::Missing), |it| Stored::read(file, plan, it).map(Source::Stored))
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

/// Copies one chunk's values to all who asked for them, and gives the chunk if there is one.
fn serve(
    plan: &Plan,
    conversion: &Conversion,
    source: Source,
    view: &mut Option<View>,
    parts: &mut [PeersPart],
) -> Result<(RangeStatus, Option<HostChunk>)> {
    let mut chunk = match source {
        Source::Decoded(chunk) => chunk,
        Source::Stored(stored) => stored.decode(plan, true)?,
        Source::Missing => {
            for part in parts {
                plan.fill.iter().for_each(|fill| host::fill(part.values, fill));
                *part.outcome = if plan.fill.is_some() { DELIVERED } else { UNTOUCHED };
            }
            let filled = view.as_mut().zip(plan.fill.as_ref());
            return Ok((
                filled.map(|(view, fill)| view.fill(conversion, fill)).unwrap_or_default(),
                None,
            ));
        }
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
    Ok((range.unwrap_or_default(), Some(chunk)))
}
