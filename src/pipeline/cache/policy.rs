//! Which chunks are worth keeping. Plain values: it sees no file and no memory.
//!
//! Stock keeps every chunk that fits its cache. We let a chunk pass the first time, which is all that
//! most chunks ever need, and remember that it did. If it is asked for again we keep it, with memory
//! that stock's cache would have had for it. So a chunk is moved about twice as often as under stock
//! at worst, and a file that is read once takes next to no memory.

use crate::model::{Direction, Plan};
use crate::native::StockCache;
use crate::sys::memory::Buffer;
use rustc_hash::FxHashMap;

/// The fewest chunks whose passing is remembered.
const REMEMBERED: usize = 256;
/// After a chunk has come back, so many others are expected to as well.
const TRUSTED: usize = 16;
/// The system caches contiguous storage too, so a few blocks are enough until more are missed.
const FEW_BLOCKS: usize = 4;

/// A larger filtered chunk that is put whole is not kept on trust, which would take a slow copy.
const WORTH_A_COPY: usize = 2 << 20;

/// What all variables together may keep before anybody has asked for it again.
pub struct SharedAllowance {
    /// In bytes.
    pub budget: usize,
    /// What is left of the part of the budget for such chunks.
    pub speculative_bytes_left: usize,
    /// How many more variables are expected to be used like one whose first chunk came back.
    pub variables_to_keep: usize,
}

/// What the policy knows about a variable.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub filtered: bool,
    pub contiguous: bool,
    pub has_fill: bool,
    /// It has a fixed size, and stock's cache holds all of it.
    pub is_small: bool,
    /// The memory that one cached chunk takes.
    pub chunk_cost: usize,
    /// How many chunks stock's cache holds. If none, it moves unfiltered values where they lie.
    pub stock_chunks: usize,
}

impl Shape {
    pub fn of(plan: &Plan, stock: StockCache) -> Self {
        let bytes = plan.chunk_bytes();
        let size =
            plan.limits.iter().try_fold(plan.element.size(), |size, &it| size.checked_mul(it));
        Self {
            filtered: !plan.filters.is_empty(),
            contiguous: plan.contiguous,
            is_small: !plan.contiguous && size.is_some_and(|size| size <= stock.bytes),
            has_fill: plan.fill.is_some(),
            chunk_cost: Buffer::cost(bytes),
            // For contiguous storage, HDF5 has one buffer of about a block.
            stock_chunks: if plan.contiguous { 1 } else { (stock.bytes / bytes).min(stock.slots) },
        }
    }
}

/// What one call wants of a chunk that is not in the cache.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub direction: Direction,
    /// How many values it moves, of the `all` that the chunk has.
    pub values: usize,
    pub all: usize,
    /// They are adjacent in the chunk.
    pub solid: bool,
    pub in_file: bool,
}

/// How long a chunk stays in the cache, unless its memory is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stay {
    /// Until so many more values have been got or put.
    Until(Direction, usize),
    /// It is complete, and is kept once it has been written.
    UntilWritten,
    Kept,
    /// The policy has let it [pass](Action::Pass). It is only here for the length of one call.
    Passing,
}

impl Stay {
    /// Notes a get or a put on a chunk of `all` values. A chunk that is being put outlasts any gets.
    #[inline]
    pub fn after(self, direction: Direction, values: usize, all: impl FnOnce() -> usize) -> Self {
        match (self, direction) {
            (Self::Until(Direction::Get, _), Direction::Put) => {
                Self::Until(direction, all().saturating_sub(values))
            }
            (Self::Until(counted, left), _) if counted == direction => {
                Self::Until(direction, left.saturating_sub(values))
            }
            _ => self,
        }
    }

    /// Whether there is nothing left to wait for.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Until(_, 0) | Self::UntilWritten | Self::Passing)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The whole chunk goes between the caller and the file, and is not kept.
    Pass,
    /// Only the bytes near the values are moved.
    Range,
    Cache(Stay),
}

/// Why a chunk is not in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// A part of it has been moved as a range.
    PartlyAccessed(Direction),
    /// All of its values have been got, or put.
    Done(Direction),
    Evicted,
}

#[derive(Clone, Copy, Default)]
pub struct Thrashing {
    /// The memory of the chunks that were evicted and needed again.
    pub reloaded_bytes: usize,
    /// What would have kept them.
    pub working_bytes: usize,
}

pub struct Policy {
    shape: Shape,
    /// By a hash of its key: why a chunk is absent, and `misses` at that time. The newer half first.
    absent: [FxHashMap<u64, (Absence, usize)>; 2],
    misses: usize,
    /// How many more chunks are kept at first sight, and how many are cached in place of a range.
    chunks_to_keep: usize,
    chunks_to_load: usize,
    /// How many chunks have come back that stock would have held.
    returned: usize,
    /// How many have come back after an eviction, and the most chunks that were in use at once then.
    refetched: usize,
    working_set: usize,
}

impl Policy {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            absent: Default::default(),
            misses: 0,
            chunks_to_keep: 0,
            chunks_to_load: 0,
            returned: 0,
            refetched: 0,
            working_set: 0,
        }
    }

    /// Whether values are moved where they lie, however often, because a chunk is too large to keep.
    pub fn moves_ranges(&self) -> bool {
        !self.shape.filtered && self.shape.stock_chunks == 0
    }

    /// How many chunks the variable may keep outside the shared budget.
    pub fn granted(&self) -> usize {
        self.returned.min(self.shape.stock_chunks)
    }

    /// How many chunks the variable may keep at all.
    pub fn most_cached(&self) -> usize {
        if self.shape.contiguous { FEW_BLOCKS + self.refetched } else { usize::MAX }
    }

    pub fn thrashing(&self) -> Thrashing {
        let cost = if self.shape.contiguous { 0 } else { self.shape.chunk_cost };
        Thrashing {
            reloaded_bytes: self.refetched.saturating_mul(cost),
            working_bytes: self.working_set.saturating_mul(cost),
        }
    }

    /// Whether a chunk whose stay is over should be kept after all.
    pub fn expects_returns(&self) -> bool {
        self.chunks_to_keep > 0
    }

    pub fn note_absent(&mut self, key: u64, why: Absence) {
        if self.absent[0].len() >= self.shape.stock_chunks.max(REMEMBERED) {
            self.absent.swap(0, 1);
            self.absent[0].clear();
        }
        self.absent[0].insert(key, (why, self.misses));
    }

    /// Decides on a chunk, while `cached` others are in the cache.
    pub fn decide(
        &mut self,
        key: u64,
        touch: Touch,
        cached: usize,
        allowance: &mut SharedAllowance,
    ) -> Action {
        let Touch { direction, values, all, solid, in_file } = touch;
        let whole = values == all;
        if self.moves_ranges() {
            // Fill has to be written, and may yet be replaced.
            let needs_fill = direction == Direction::Put && !in_file && self.shape.has_fill;
            return match whole {
                true => Action::Pass,
                false if needs_fill => Action::Cache(Stay::Until(direction, all)),
                false => Action::Range,
            };
        }
        let why = self.recall(key, touch, cached, allowance.budget);
        let came_back = why.is_some_and(|why| !matches!(why, Absence::PartlyAccessed(_)));
        match self.misses {
            1 if take_one(&mut allowance.variables_to_keep) => {
                self.chunks_to_keep = TRUSTED.min(self.shape.stock_chunks)
            }
            2 if came_back => allowance.variables_to_keep = TRUSTED,
            _ => {}
        }
        if came_back || take_one(&mut self.chunks_to_keep) {
            return Action::Cache(Stay::Kept);
        }
        // A small variable that is put, read and put again would be moved three times to stock's one.
        if let Some(left) = allowance.speculative_bytes_left.checked_sub(self.shape.chunk_cost)
            && (self.shape.is_small && direction == Direction::Put)
            && !(whole && self.shape.filtered && self.shape.chunk_cost > WORTH_A_COPY)
        {
            allowance.speculative_bytes_left = left;
            return Action::Cache(if whole && self.shape.filtered {
                Stay::UntilWritten
            } else {
                Stay::Kept
            });
        }
        if whole {
            self.note_absent(key, Absence::Done(direction));
            return Action::Pass;
        }
        // Values that are got, changed and put back are no sign that their neighbours are wanted.
        let is_put_back = self.shape.contiguous
            && (why, direction) == (Some(Absence::PartlyAccessed(Direction::Get)), Direction::Put);
        if why.is_some() && !is_put_back {
            self.chunks_to_load = TRUSTED / 2;
            return Action::Cache(Stay::Until(direction, (all - values).max(values + 1)));
        }
        let is_one_range =
            !self.shape.filtered && in_file && (solid || direction == Direction::Get);
        if is_one_range && !take_one(&mut self.chunks_to_load) {
            self.note_absent(key, Absence::PartlyAccessed(direction));
            return Action::Range;
        }
        Action::Cache(Stay::Until(direction, all))
    }

    /// Why the chunk is absent, if it was here recently enough for keeping it to pay.
    fn recall(&mut self, key: u64, touch: Touch, cached: usize, budget: usize) -> Option<Absence> {
        let Shape { chunk_cost, stock_chunks, .. } = self.shape;
        self.misses += 1;
        let [newer, older] = self.absent.each_mut().map(|absent| absent.remove(&key));
        let (why, when) = newer.or(older)?;
        let since = self.misses - when;
        if why == Absence::Evicted {
            self.refetched += 1;
            self.working_set = self.working_set.max(since + cached);
        }
        // A chunk that was read and is now replaced has cost no more than under stock.
        let replaced = why == Absence::Done(Direction::Get)
            && (touch.direction, touch.values) == (Direction::Put, touch.all);
        if replaced || since > stock_chunks.max(budget / 2 / chunk_cost).max(1) {
            return None;
        }
        if !matches!(why, Absence::PartlyAccessed(_)) {
            self.chunks_to_keep = (self.chunks_to_keep + TRUSTED).min(stock_chunks);
            self.returned += usize::from(since <= stock_chunks);
        }
        Some(why)
    }
}

fn take_one(credit: &mut usize) -> bool {
    credit.checked_sub(1).map(|left| *credit = left).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use Direction::{Get, Put};

    const BUDGET: usize = 256 << 20;
    const KEPT: Action = Action::Cache(Stay::Kept);

    /// For chunks of 100 values that take 1 MiB.
    fn policy(filtered: bool, stock_chunks: usize) -> Policy {
        let chunk_cost = 1 << 20;
        Policy::new(Shape {
            filtered,
            contiguous: false,
            has_fill: true,
            is_small: false,
            chunk_cost,
            stock_chunks,
        })
    }

    fn touch(policy: &mut Policy, key: u64, direction: Direction, values: usize) -> Action {
        let touch = Touch { direction, values, all: 100, solid: true, in_file: true };
        policy.decide(
            key,
            touch,
            0,
            &mut SharedAllowance {
                budget: BUDGET,
                speculative_bytes_left: 2 << 20,
                variables_to_keep: 0,
            },
        )
    }

    #[test]
    fn a_stream_passes_and_earns_no_memory() {
        for direction in [Get, Put] {
            let mut policy = policy(true, 16);
            assert!((0..5000).all(|key| touch(&mut policy, key, direction, 100) == Action::Pass));
            assert_eq!(policy.granted(), 0);
            assert!(policy.absent.iter().all(|half| half.len() <= REMEMBERED));
        }
    }

    #[test]
    fn a_chunk_that_comes_back_is_kept_and_so_are_the_next() {
        for direction in [Get, Put] {
            let mut policy = policy(true, 16);
            assert_eq!(touch(&mut policy, 0, direction, 100), Action::Pass);
            assert_eq!(touch(&mut policy, 0, direction, 100), KEPT);
            assert!((1..=16).all(|key| touch(&mut policy, key, direction, 100) == KEPT));
            assert_eq!(touch(&mut policy, 17, direction, 100), Action::Pass);
        }
    }

    #[test]
    fn a_chunk_that_is_read_and_then_replaced_passes_both_times() {
        let mut policy = policy(true, 16);
        assert_eq!(
            [Get, Put].map(|direction| touch(&mut policy, 0, direction, 100)),
            [Action::Pass; 2]
        );
    }

    #[test]
    fn a_small_variable_is_written_and_kept() {
        let mut small = Policy::new(Shape { is_small: true, ..policy(true, 16).shape });
        assert_eq!(touch(&mut small, 0, Put, 100), Action::Cache(Stay::UntilWritten));
        assert_eq!(touch(&mut small, 1, Get, 100), Action::Pass);
    }

    #[test]
    fn evictions_earn_memory_up_to_stocks_cache() {
        for (stock_chunks, granted) in [(1000, 600), (600, 600), (16, 0)] {
            let mut policy = policy(true, stock_chunks);
            (0..600).for_each(|key| policy.note_absent(key, Absence::Evicted));
            policy.misses += 20;
            (0..600).for_each(|key| _ = touch(&mut policy, key, Put, 1));
            assert!((granted * 9 / 10..=granted).contains(&policy.granted()), "{stock_chunks}");
        }
    }

    #[test]
    fn an_unfiltered_chunk_is_loaded_at_the_second_touch_unless_it_is_too_large() {
        let (mut small, mut large) = (policy(false, 16), policy(false, 0));
        assert_eq!(touch(&mut small, 0, Get, 10), Action::Range);
        assert_eq!(touch(&mut small, 0, Get, 10), Action::Cache(Stay::Until(Get, 90)));
        assert_eq!(touch(&mut small, 1, Get, 10), Action::Cache(Stay::Until(Get, 100)));
        assert!([Get, Put, Get].iter().all(|&it| touch(&mut large, 0, it, 10) == Action::Range));
    }

    #[test]
    fn contiguous_values_that_are_got_and_put_back_load_no_block() {
        let mut policy = Policy::new(Shape { contiguous: true, ..policy(false, 1).shape });
        assert_eq!([Get, Put].map(|it| touch(&mut policy, 0, it, 1)), [Action::Range; 2]);
        assert_eq!(touch(&mut policy, 0, Get, 1), Action::Cache(Stay::Until(Get, 99)));
    }

    #[test]
    fn a_chunk_that_is_being_put_outlasts_gets() {
        let stay = Stay::Until(Get, 5).after(Put, 10, || 100).after(Get, 100, || 100);
        assert_eq!(stay, Stay::Until(Put, 90));
        assert!(stay.after(Put, 90, || 100).is_over());
    }
}
