//! The parts of shared chunks that travel in one round: one message between each two ranks.
//!
//! A message holds its parts in the order of their tasks, each packed and in the file's own type,
//! and then a byte for each part in which a get says how it fared.

use super::file::SharedCall;
use super::schedule::{Member, OVERHEAD, Request, Schedule, Task, owned_by};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Direction, Key, Plan, Slab, Window};
use crate::native::mpi::Comm;
use crate::sys::memory::{self, Buffer};
use std::collections::BTreeMap;

/// The most [room](Request::room) for work on the host. With the parts, the old chunk and the encoded
/// one, a round takes several times as much.
pub fn most_room() -> usize {
    memory::budget() / 8
}

/// The room for host memory: enough chunks for many threads, or else few enough bytes to stay in the
/// processor's cache. The rounds decide where chunks lie, so it does not depend on the threads.
pub fn host_room(plan: &Plan) -> usize {
    (16 * (plan.chunk_bytes() + OVERHEAD)).max(8 << 20).min(most_room())
}

/// Tells the other ranks what this one moves, if the call is collective, and plans the call.
pub fn agree_on_schedule(
    call: SharedCall,
    plan: &Plan,
    extent: &[usize],
    mine: Request,
) -> Result<Schedule> {
    let requests = match call.comm {
        Some(comm) => {
            let words = mine.words(extent.len());
            comm.gather(&words)?.chunks(words.len()).map(Request::from_words).collect()
        }
        None => vec![mine],
    };
    Schedule::new(call.direction, plan, extent, requests).ok_or(Error::new(ErrorKind::File))
}

pub struct Parcel {
    pub peer: usize,
    /// The index of each part's task in the round, and how many values the part has.
    parts: Vec<(usize, usize)>,
    size: usize,
    bytes: Buffer,
}

impl Parcel {
    /// The values of all parts, and a byte for each.
    pub fn contents(&mut self) -> (&mut [u8], &mut [u8]) {
        let values = self.bytes.len() - self.parts.len();
        self.bytes.split_at_mut(values)
    }

    /// The copy of each part between the caller's buffer and the values.
    pub fn windows(&self, round: Round, slab: &Slab) -> Vec<Window> {
        let mut offset = 0;
        let window = |&(task, values): &(usize, usize)| {
            let part = slab.within(&round.key(task), &round.plan.chunk);
            offset += values;
            Window { chunk: offset - values, ..part.packing() }
        };
        self.parts.iter().map(window).collect()
    }
}

/// Another rank's part of a chunk that this one owns.
pub struct PeersPart<'a> {
    /// The copy between `values` and the chunk.
    pub window: Window,
    pub values: &'a mut [u8],
    pub outcome: &'a mut u8,
}

#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub schedule: &'a Schedule,
    pub tasks: &'a [Task],
    pub plan: &'a Plan,
    /// This rank's place among the requests.
    pub rank: usize,
}

impl<'a> Round<'a> {
    pub fn key(&self, task: usize) -> Key {
        self.schedule.key(&self.tasks[task])
    }

    /// The tasks that this rank owns.
    pub fn owned(&self) -> std::ops::Range<usize> {
        owned_by(self.tasks, self.rank)
    }

    /// The copy between a member's packed part of a task's chunk, and that chunk.
    pub fn window_of(&self, member: usize, key: &Key) -> Option<Window> {
        let slab = self.schedule.requests[member].slab.as_ref()?;
        Some(slab.within(key, &self.plan.chunk).packed().part_in(key, &self.plan.chunk))
    }

    fn member(&self, task: &Task) -> Option<&'a Member> {
        let members = self.schedule.members(task);
        members.binary_search_by_key(&self.rank, |it| it.rank).ok().map(|at| &members[at])
    }

    fn parcels(&self, parts: impl Iterator<Item = (usize, usize, usize)>) -> Result<Vec<Parcel>> {
        let mut by_peer = BTreeMap::<usize, Vec<(usize, usize)>>::new();
        parts
            .for_each(|(peer, task, values)| by_peer.entry(peer).or_default().push((task, values)));
        let size = self.plan.element.size();
        let parcel = |(peer, parts): (usize, Vec<(usize, usize)>)| {
            let bytes = Buffer::new(parts.iter().map(|(_, values)| values * size + 1).sum())?;
            Ok(Parcel { peer, parts, size, bytes })
        };
        by_peer.into_iter().map(parcel).collect()
    }

    /// For this rank's parts of the chunks that others own.
    pub fn parcels_as_member(&self) -> Result<Vec<Parcel>> {
        let others = self.tasks.iter().enumerate().filter(|(_, task)| task.owner != self.rank);
        self.parcels(
            others.filter_map(|(at, task)| Some((task.owner, at, self.member(task)?.values))),
        )
    }

    /// For the parts that others have of this rank's chunks, and `with_own` for its own too.
    pub fn parcels_as_owner(&self, with_own: bool) -> Result<Vec<Parcel>> {
        self.parcels(self.owned().flat_map(|at| {
            let members = self.schedule.members(&self.tasks[at]).iter();
            let wanted = members.filter(move |member| with_own || member.rank != self.rank);
            wanted.map(move |member| (member.rank, at, member.values))
        }))
    }

    /// The parts in those parcels, for each task that this rank owns.
    pub fn unpack<'p>(&self, parcels: &'p mut [Parcel]) -> Vec<Vec<PeersPart<'p>>> {
        let owned = self.owned();
        let mut by_task: Vec<Vec<PeersPart>> = owned.clone().map(|_| Vec::new()).collect();
        for parcel in parcels {
            let (peer, size, parts) = (parcel.peer, parcel.size, parcel.parts.clone());
            let (mut rest, outcomes) = parcel.contents();
            for ((task, count), outcome) in parts.into_iter().zip(outcomes) {
                let values;
                (values, rest) = rest.split_at_mut(count * size);
                let window = self.window_of(peer, &self.key(task));
                by_task[task - owned.start].extend(window.map(|window| PeersPart {
                    window,
                    values,
                    outcome,
                }));
            }
        }
        by_task
    }

    /// Sends the parcels, once every rank has said that it has its own `ready`. They are given back
    /// as they were passed: those of a member, then those of an owner.
    pub fn exchange(
        &self,
        comm: Option<&Comm>,
        direction: Direction,
        ready: Result<[Vec<Parcel>; 2]>,
    ) -> Result<[Vec<Parcel>; 2]> {
        let Some(comm) = comm.filter(|_| self.tasks.iter().any(Task::is_shared)) else {
            return ready;
        };
        let [mut as_member, mut as_owner] = comm.agree(ready)?;
        let (outgoing, incoming) = match direction {
            Direction::Put => (&as_member, &mut as_owner),
            Direction::Get => (&as_owner, &mut as_member),
        };
        let sends = outgoing.iter().filter(|it| it.peer != self.rank);
        let receives = incoming.iter_mut().map(|it| (it.peer, &mut it.bytes[..]));
        comm.exchange(sends.map(|it| (it.peer, &it.bytes[..])), receives)?;
        Ok([as_member, as_owner])
    }
}
