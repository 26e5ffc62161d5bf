//! Which rank encodes or decodes each chunk of a call, and in which round.
//!
//! It works on plain values that every rank has, so every rank comes to the same schedule.

use crate::model::{Dims, Direction, Key, Plan, Slab};
use std::cmp::Reverse;
use std::ops::Range;

/// Bookkeeping bytes for each chunk and each part, which matter when those are tiny.
pub const OVERHEAD: usize = 1024;
/// Sending a decoded chunk so many times over costs about as much as decoding it.
const MOST_COPIES: usize = 8;

/// What a rank tells the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// Packed. None if the rank moves nothing.
    pub slab: Option<Slab>,
    /// In a round, it takes this many bytes of chunks to work on, and as many of parts for others.
    pub room: usize,
}

impl Request {
    /// There are as many for every request on a variable of that `rank`.
    pub fn words(&self, rank: usize) -> Vec<u64> {
        let mut words = vec![self.slab.as_ref().map_or(0, |_| self.room.max(1))];
        let axes = self.slab.iter().flat_map(|slab| &slab.axes);
        words.extend(axes.flat_map(|axis| [axis.start, axis.count, axis.stride]));
        words.resize(1 + 3 * rank, 0);
        words.into_iter().map(|word| word as u64).collect()
    }

    pub fn from_words(words: &[u64]) -> Self {
        let each = |first: usize| words[first..].iter().step_by(3).map(|&word| word as usize);
        let (start, count): (Dims<usize>, Dims<usize>) = (each(1).collect(), each(2).collect());
        let stride: Dims<isize> = each(3).map(|stride| stride as isize).collect();
        let slab = (words[0] > 0).then(|| Slab::new(&start, &count, Some(&stride), None, false));
        Self { slab, room: words[0] as usize }
    }
}

/// A rank that has values in a chunk.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    chunk: u64,
    pub rank: usize,
    pub values: usize,
}

/// The work on one chunk.
#[derive(Clone, Debug)]
pub struct Task {
    /// The chunk's place in the order of storage.
    number: u64,
    pub owner: usize,
    round: usize,
    members: Range<usize>,
}

pub struct Schedule {
    pub requests: Vec<Request>,
    /// By chunk, then by rank.
    members: Vec<Member>,
    /// By round, then by owner, then by chunk.
    tasks: Vec<Task>,
    chunk: Dims<usize>,
    /// How many chunks the dataset has along each dimension.
    grid: Dims<usize>,
}

impl Schedule {
    /// The requests lie within `extent`. None if that has more chunks than can be numbered.
    pub fn new(
        direction: Direction,
        plan: &Plan,
        extent: &[usize],
        requests: Vec<Request>,
    ) -> Option<Self> {
        let lengths = extent.iter().zip(&plan.chunk);
        let grid: Dims<usize> = lengths.map(|(length, chunk)| length.div_ceil(*chunk)).collect();
        grid.iter().try_fold(1usize, |chunks, &along| chunks.checked_mul(along))?;
        let (members, tasks, chunk) = (Vec::new(), Vec::new(), plan.chunk.clone());
        let mut schedule = Self { requests, members, tasks, chunk, grid };
        schedule.find_members();
        schedule.make_tasks(direction);
        schedule.choose_owners();
        schedule.choose_rounds(plan);
        Some(schedule)
    }

    fn find_members(&mut self) {
        for (rank, request) in self.requests.iter().enumerate() {
            let Some(slab) = &request.slab else { continue };
            let mut parts = vec![Member { chunk: 0, rank, values: 1 }];
            for ((axis, &length), &along) in slab.axes.iter().zip(&self.chunk).zip(&self.grid) {
                let extend = |part: Member| {
                    axis.by_chunk(length).map(move |(index, count)| Member {
                        chunk: part.chunk * along as u64 + index as u64,
                        values: part.values * count,
                        rank,
                    })
                };
                parts = parts.into_iter().flat_map(extend).collect();
            }
            self.members.append(&mut parts);
        }
        self.members.sort_by_key(|member| member.chunk);
    }

    /// One for each chunk. But when many ranks get the same values, each few decode them anew.
    fn make_tasks(&mut self, direction: Direction) {
        let most = match direction {
            Direction::Put => usize::MAX,
            Direction::Get => MOST_COPIES * self.chunk.iter().product::<usize>(),
        };
        let mut values = 0;
        for (at, member) in self.members.iter().enumerate() {
            values += member.values;
            match self.tasks.last_mut() {
                Some(task) if task.number == member.chunk && values <= most => {
                    task.members.end += 1
                }
                _ => {
                    let (number, owner) = (member.chunk, member.rank);
                    self.tasks.push(Task { number, owner, round: 0, members: at..at + 1 });
                    values = member.values;
                }
            }
        }
    }

    /// A shared chunk goes to the member with the least to do, because filters cost far more than
    /// messages do. Among equals, it goes to the one that holds most of it.
    fn choose_owners(&mut self) {
        let mut load = vec![0usize; self.requests.len()];
        let (own, shared): (Vec<_>, Vec<_>) =
            self.tasks.iter_mut().partition(|task| !task.is_shared());
        for task in own.into_iter().chain(shared) {
            let members = self.members[task.members.clone()].iter();
            let best = members.min_by_key(|member| (load[member.rank], Reverse(member.values)));
            task.owner = best.map_or(task.owner, |member| member.rank);
            load[task.owner] += 1;
        }
    }

    /// Each task goes in the first round, from its owner's latest on, in which all members have room.
    fn choose_rounds(&mut self, plan: &Plan) {
        /// The bytes that a rank has taken on in each round: as an owner, and as any other member.
        type Taken = Vec<[usize; 2]>;
        let (size, chunk_bytes) = (plan.element.size(), plan.chunk_bytes());
        let mut taken = vec![Taken::new(); self.requests.len()];
        let mut latest = vec![0; self.requests.len()];
        for task in &mut self.tasks {
            let members = &self.members[task.members.clone()];
            let cost_of = |member: &Member| member.values * size + OVERHEAD;
            let others = || members.iter().filter(|member| member.rank != task.owner);
            let to_owner = others().map(cost_of).sum::<usize>().max(chunk_bytes + OVERHEAD);
            let costs = || {
                let as_members = others().map(|member| (member.rank, 1, cost_of(member)));
                [(task.owner, 0, to_owner)].into_iter().chain(as_members)
            };
            let fits = |round: &usize| {
                costs().all(|(rank, role, cost)| {
                    let already = taken[rank].get(*round).map_or(0, |bytes| bytes[role]);
                    already == 0 || already + cost <= self.requests[rank].room
                })
            };
            let round = (latest[task.owner]..).find(fits).unwrap_or_default();
            for (rank, role, cost) in costs() {
                let rounds = taken[rank].len().max(round + 1);
                taken[rank].resize(rounds, [0; 2]);
                taken[rank][round][role] += cost;
            }
            (task.round, latest[task.owner]) = (round, round);
        }
        self.tasks.sort_by_key(|task| (task.round, task.owner));
    }

    pub fn rounds(&self) -> impl Iterator<Item = &[Task]> {
        self.tasks.chunk_by(|a, b| a.round == b.round)
    }

    /// In the order of their ranks. The owner is one of them.
    pub fn members(&self, task: &Task) -> &[Member] {
        &self.members[task.members.clone()]
    }

    pub fn key(&self, task: &Task) -> Key {
        let (mut key, mut rest) = (self.chunk.clone(), task.number as usize);
        for (at, &along) in key.iter_mut().zip(&self.grid).rev() {
            *at *= rest % along;
            rest /= along;
        }
        key
    }
}

impl Task {
    pub fn is_shared(&self) -> bool {
        self.members.len() > 1
    }
}

/// Those of a round's tasks that `rank` owns.
pub fn owned_by(round: &[Task], rank: usize) -> Range<usize> {
    round.partition_point(|task| task.owner < rank)
        ..round.partition_point(|task| task.owner <= rank)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Element;

    fn plan(chunk: &[usize], limits: &[usize]) -> Plan {
        Plan {
            element: Element::Bytes(4),
            swap: false,
            limits: limits.into(),
            chunk: chunk.into(),
            contiguous: false,
            allocates_early: false,
            filters: Vec::new(),
            fill: None,
        }
    }

    /// Each rank has a band of the rows of 12 levels, and `room` for so many chunks.
    fn bands(direction: Direction, edges: &[usize], chunk: [usize; 3], room: usize) -> Schedule {
        let plan = plan(&chunk, &[12, edges[edges.len() - 1], 100]);
        let request = |band: &[usize]| Request {
            slab: Some(Slab::new(
                &[0, band[0], 0],
                &[12, band[1] - band[0], 100],
                None,
                None,
                false,
            )),
            room: room * (plan.chunk_bytes() + OVERHEAD),
        };
        let requests = edges.windows(2).map(request).collect();
        Schedule::new(direction, &plan, &plan.limits, requests).unwrap()
    }

    fn loads(schedule: &Schedule) -> Vec<usize> {
        let load = |rank| schedule.tasks.iter().filter(|task| task.owner == rank).count();
        (0..schedule.requests.len()).map(load).collect()
    }

    #[test]
    fn uneven_bands_share_the_work_evenly() {
        let schedule = bands(Direction::Put, &[0, 85, 170, 256], [1, 256, 100], 2);
        assert_eq!((loads(&schedule), schedule.rounds().count()), (vec![4; 3], 2));
    }

    #[test]
    fn ranks_that_share_a_chunk_with_each_neighbour_still_work_at_once() {
        let edges: Vec<usize> = (0..=100).map(|rank| rank * 25).collect();
        let schedule = bands(Direction::Put, &edges, [12, 10, 100], 1);
        assert!(schedule.rounds().count() <= 4, "{}", schedule.rounds().count());
    }

    #[test]
    fn many_ranks_that_get_the_same_chunk_do_not_wait_for_one() {
        let plan = plan(&[50], &[50]);
        let request = Request { slab: Some(Slab::new(&[0], &[50], None, None, false)), room: 1 };
        for (ranks, decoded) in [(8, 1), (9, 2), (800, 100)] {
            let requests = vec![request.clone(); ranks];
            let schedule = Schedule::new(Direction::Get, &plan, &[50], requests).unwrap();
            assert_eq!((schedule.tasks.len(), schedule.rounds().count()), (decoded, 1));
        }
    }

    #[test]
    fn every_part_is_in_one_task_and_every_round_fits() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let limits: Vec<usize> = (0..random.usize(1..4)).map(|_| random.usize(1..20)).collect();
            let chunk: Vec<usize> = limits.iter().map(|&it| random.usize(1..=it)).collect();
            let plan = plan(&chunk, &limits);
            let mut request = || {
                let start: Vec<usize> = limits.iter().map(|&it| random.usize(..it)).collect();
                let stride: Vec<isize> = limits.iter().map(|_| random.isize(1..4)).collect();
                let most = |d: usize| (limits[d] - start[d]).div_ceil(stride[d] as usize);
                let count: Vec<usize> =
                    (0..limits.len()).map(|d| random.usize(1..=most(d))).collect();
                let slab = Slab::new(&start, &count, Some(&stride), None, false);
                let request = Request { slab: Some(slab), room: random.usize(1..20_000) };
                if random.u8(..5) == 0 { Request { slab: None, room: 0 } } else { request }
            };
            let requests: Vec<Request> = (0..6).map(|_| request()).collect();
            let schedule = Schedule::new(Direction::Put, &plan, &limits, requests.clone()).unwrap();

            for (rank, request) in requests.iter().enumerate() {
                assert_eq!(Request::from_words(&request.words(limits.len())), *request);
                let parts = request.slab.iter().flat_map(|slab| slab.parts(&chunk));
                let wanted: Vec<_> = parts.map(|part| (part.key, part.window.values())).collect();
                let part_in = |task| {
                    let member = schedule.members(task).iter().find(|it| it.rank == rank)?;
                    Some((schedule.key(task), member.values))
                };
                let mut found: Vec<_> = schedule.tasks.iter().filter_map(part_in).collect();
                found.sort();
                assert_eq!(found, wanted);
                for round in schedule.rounds() {
                    let owned = &round[owned_by(round, rank)];
                    assert!(owned.iter().all(|task| part_in(task).is_some()));
                    let bytes = owned.len() * plan.chunk_bytes();
                    assert!(owned.len() <= 1 || bytes <= request.room);
                }
            }
        }
    }
}
