//! A search that takes the candidate at each start, and looks further back only while that pays.

use super::block::Block;
use super::candidates::{Candidates, GROUP, LONG_KEY};
use super::effort::Patience;
use super::hash::{sixteen, word};
use super::symbols::{LONGEST_MATCH, LONGEST_PERIOD, SHORTEST_MATCH, WINDOW};
use crate::sys::simd::{common_prefix, widest};
use std::hint::select_unpredictable as select;

/// The positions whose starts one word holds.
const STRETCH: usize = u64::BITS as usize;
/// Every match is measured up to this length.
const MEASURED: usize = 16;
const FIRST_CREDIT: isize = 128;
const MOST_CREDIT: isize = 2048;

pub struct Quick {
    candidates: Box<Candidates>,
    /// The end of the latest group.
    entered: usize,
    /// Looking further back is paid from this. Each byte adds to it, and so does what is found there.
    credit: isize,
}

#[derive(Clone, Copy)]
struct Found {
    at: usize,
    len: usize,
    distance: usize,
}

impl Quick {
    pub fn new() -> Self {
        Self { candidates: bytemuck::zeroed_box(), entered: 0, credit: 0 }
    }

    /// Forgets everything, for an input with byte planes of `plane` bytes and runs of `period`.
    pub fn clear(&mut self, plane: usize, period: usize, patience: Patience) {
        self.candidates.clear(plane, period, patience);
        (self.entered, self.credit) = (0, FIRST_CREDIT);
    }

    /// Whether it has gone past `at`, and must be cleared to search from there.
    pub fn is_past(&self, at: usize) -> bool {
        at + GROUP < self.entered
    }

    /// Leaves out the groups before that of `at`.
    pub fn skip_to(&mut self, at: usize) {
        self.entered = self.entered.max(at / GROUP * GROUP);
    }

    /// Adds matches to `block` until it is full or has reached `limit`.
    pub fn extend(&mut self, block: &mut Block, bytes: &[u8], limit: usize, patience: Patience) {
        widest(
            #[inline(always)]
            move || {
                let (mut list, mut at) = block.appender(limit);
                while list.has_room(at) {
                    while self.entered <= at {
                        self.candidates.enter(bytes, self.entered);
                        self.entered += GROUP;
                    }
                    let end = limit.min((at + 1).next_multiple_of(STRETCH));
                    let starts =
                        self.candidates.starts(at) & u64::MAX >> (end.wrapping_neg() % STRETCH);
                    self.credit = MOST_CREDIT.min(self.credit + STRETCH as isize);
                    let taken_as_it_is =
                        SHORTEST_MATCH..if self.credit > 0 { LONG_KEY } else { MEASURED };
                    while at < end && starts >> (at % STRETCH) != 0 {
                        at += (starts >> (at % STRETCH)).trailing_zeros() as usize;
                        let distance = self.candidates.distance(at);
                        let len = measure(bytes, at, distance);
                        self.candidates.work_ahead();
                        let starts_run =
                            || self.candidates.precedes_run(at) && distance > 1 && len >= LONG_KEY;
                        at = if taken_as_it_is.contains(&len) && !starts_run() {
                            list.push(at, len, distance)
                        } else if len < SHORTEST_MATCH {
                            at + 1
                        } else {
                            let best = self.best(bytes, at, distance, limit, patience);
                            list.push_long(best.at, best.len, best.distance)
                        };
                    }
                    at = at.max(end);
                }
                list.finish(at);
            },
        );
    }

    /// What is best taken, given a match of the long key.
    #[inline(always)]
    fn best(
        &mut self,
        bytes: &[u8],
        at: usize,
        distance: usize,
        limit: usize,
        patience: Patience,
    ) -> Found {
        // Only a run is sure to have no nearer source further on.
        let longest_run = limit.saturating_sub(at).max(LONGEST_MATCH);
        let most = if distance <= LONGEST_PERIOD { longest_run } else { LONGEST_MATCH };
        let mut best = Found { at, len: common_prefix(bytes, at, distance, most), distance };
        if distance > 1 && bytes[at..at + LONG_KEY] == [bytes[at]; LONG_KEY] {
            let run = Found {
                at: at + 1,
                len: common_prefix(bytes, at + 1, 1, longest_run),
                distance: 1,
            };
            best = beyond_run(bytes, best, run);
        } else if distance > LONGEST_PERIOD && self.credit > 0 {
            let first = best.len;
            best = self.further_back(bytes, best, patience.links);
            // A third more length pays for the look.
            let (gained, due) = (best.len - first, first.min(2 * MEASURED));
            self.credit += patience.price * (3 * gained as isize - due as isize);
        }
        if best.distance <= LONGEST_PERIOD {
            // The last period of a run leads to its rest.
            self.skip_to((best.at + best.len).saturating_sub(LONGEST_PERIOD + LONG_KEY));
        }
        best
    }

    /// The nearest of the longest matches among `best` and the `links` occurrences before it.
    #[inline(always)]
    fn further_back(&self, bytes: &[u8], mut best: Found, links: usize) -> Found {
        let Found { at, mut distance, .. } = best;
        for _ in 0..links {
            let link = self.candidates.link(at - distance);
            distance += link;
            if link == 0 || distance > at.min(WINDOW) || best.len == LONGEST_MATCH {
                break;
            }
            let len = common_prefix(bytes, at, distance, LONGEST_MATCH);
            best = select(len > best.len, Found { at, len, distance }, best);
        }
        best
    }
}

/// The length of a match, up to [`MEASURED`].
#[inline(always)]
fn measure(bytes: &[u8], at: usize, distance: usize) -> usize {
    let (Some(ahead), Some(behind)) = (sixteen(bytes, at), sixteen(bytes, at - distance)) else {
        return common_prefix(bytes, at, distance, MEASURED);
    };
    let (low, high) = (word(ahead) ^ word(behind), word(&ahead[8..]) ^ word(&behind[8..]));
    select(low != 0, low.trailing_zeros(), u64::BITS + high.trailing_zeros()) as usize / 8
}

/// At the start of a `run`, what was `found` is the end of an earlier one. That is of use only if more
/// agrees once the two ends are lined up, as along a coast.
#[inline(always)]
fn beyond_run(bytes: &[u8], found: Found, run: Found) -> Found {
    let (at, distance) = (found.at, found.distance + (run.len + 1).saturating_sub(found.len));
    let len = if distance <= at.min(WINDOW) {
        common_prefix(bytes, at, distance, LONGEST_MATCH)
    } else {
        0
    };
    if len > run.len + 2 { Found { at, len, distance } } else { run }
}
