//! Three ways to find the matches in one stretch. Every candidate is compared before it is taken.

use super::effort::Effort;
use super::index::{GROUP, View};
use super::sizes::STRETCH;
use super::symbols::{LONGEST_MATCH, Match, SHORTEST_MATCH, WINDOW};
use crate::sys::simd::common_prefix;

/// The search reads this many bytes at a position, so it must stop as far from the end.
pub const WORD: usize = 8;
/// The mean step when skimming.
pub const STRIDE: usize = 24;

#[derive(Clone, Copy)]
struct Candidate {
    len: usize,
    distance: usize,
}

impl Candidate {
    /// A byte more is worth about four bits of distance.
    #[inline(always)]
    fn beats(self, other: Self) -> bool {
        let worth = |c: Self| 4 * c.len as isize - (c.distance | 1).ilog2() as isize;
        self.len > other.len && worth(self) > worth(other)
    }
}

pub struct Search<'a> {
    index: View<'a>,
    bytes: &'a [u8],
    matches: &'a mut [Match],
    count: usize,
    /// Where the last match ends, or the stretch starts.
    covered: usize,
}

impl<'a> Search<'a> {
    pub fn new(index: View<'a>, bytes: &'a [u8], from: usize, matches: &'a mut [Match]) -> Self {
        Self { index, bytes, matches, count: 0, covered: from }
    }

    /// The number of matches, and where the last one ends.
    #[inline(always)]
    pub fn outcome(&self) -> (usize, usize) {
        (self.count, self.covered)
    }

    /// Enters every position from `first` to `stop`, then visits those that have a link.
    #[inline(always)]
    pub fn sweep<const DEEP: bool>(&mut self, first: usize, stop: usize, effort: &Effort) {
        // The group that the sweep before has entered, if any, has every position tried.
        let base = self.covered / GROUP * GROUP;
        let mut linked = [u64::MAX; STRETCH / GROUP];
        for at in (first..stop).step_by(GROUP) {
            let mask = self.index.insert_group(self.bytes, at);
            if at >= base {
                linked[(at - base) / GROUP] = mask;
            }
        }
        let mut at = self.covered;
        while at < stop {
            let ahead = linked[(at - base) / GROUP % linked.len()] >> (at % GROUP);
            if ahead == 0 {
                at = (at / GROUP + 1) * GROUP;
                continue;
            }
            at += ahead.trailing_zeros() as usize;
            if at >= stop {
                break;
            }
            let mut best = self.measure(at, self.index.link(at));
            if best.len < SHORTEST_MATCH || best.distance == 0 {
                at += 1;
                continue;
            }
            if DEEP {
                let latest = best.distance;
                best = self.align_runs(at, best);
                best = self.deepen(at, latest, best, effort.depth - 1, effort.enough);
                while best.len < effort.lazy && at + 1 < stop {
                    let next = self.deepen(at + 1, 0, best, effort.depth / 2, effort.enough);
                    if next.len == best.len {
                        break;
                    }
                    (at, best) = (at + 1, next);
                }
                if best.len == SHORTEST_MATCH && best.distance > effort.near {
                    at += 1;
                    continue;
                }
            }
            at = self.take(at, best, effort.followed);
        }
    }

    /// A run of one byte links to the very end of the run before. Starting as far back in that one
    /// as this one is long covers all of it, and often what follows both.
    #[inline(always)]
    fn align_runs(&self, at: usize, latest: Candidate) -> Candidate {
        let word = self.word(at);
        if (word ^ word >> 8) as u32 != 0 {
            return latest;
        }
        let run = 1 + common_prefix(self.bytes, at + 1, 1, LONGEST_MATCH - 1);
        let distance = latest.distance + run.saturating_sub(latest.len);
        let aligned = self.measure(at, distance.min(at).min(WINDOW));
        if aligned.beats(latest) { aligned } else { latest }
    }

    /// Follows `depth` links from `distance` before `at`, for something that beats `best`.
    #[inline(always)]
    fn deepen(
        &self,
        at: usize,
        mut distance: usize,
        mut best: Candidate,
        depth: u32,
        enough: usize,
    ) -> Candidate {
        let enough = enough.min(self.bytes.len() - at);
        let quad = |at: usize| self.bytes[at..].first_chunk::<4>();
        for _ in 0..depth {
            let step = self.index.link(at - distance);
            distance += step;
            if step == 0 || distance > WINDOW || best.len >= enough {
                break;
            }
            // Only a candidate that agrees just past the end of the best can be longer.
            let tail = at + best.len - 3;
            if quad(tail) == quad(tail - distance) {
                let other = self.measure(at, distance);
                if other.beats(best) {
                    best = other;
                }
            }
        }
        best
    }

    /// Enters only the positions that no match covers, and the last two of each match.
    #[inline(always)]
    pub fn hop(&mut self, stop: usize) {
        let mut at = self.covered;
        while at < stop {
            let Some(found) = self.probe(at) else {
                at += 1;
                continue;
            };
            at = self.take(at, found, WINDOW);
            if at < stop {
                self.index.insert(at - 2, self.word(at - 2) as u32);
                self.index.insert(at - 1, self.word(at - 1) as u32);
            }
        }
    }

    /// Looks at a few positions, to notice when there are matches again. It stops at the first.
    #[inline(always)]
    pub fn skim(&mut self, stop: usize) {
        let mut at = self.covered;
        while at < stop {
            if let Some(Candidate { distance, .. }) = self.probe(at) {
                let earliest = self.covered.max(distance);
                while at > earliest && self.bytes[at - 1] == self.bytes[at - 1 - distance] {
                    at -= 1;
                }
                self.take(at, self.measure(at, distance), WINDOW);
                return;
            }
            // Uneven steps, or most distances could never be met.
            let scrambled = (at as u32).wrapping_mul(0x9e37_79b1);
            at += STRIDE - 8 + (scrambled >> 28) as usize;
        }
    }

    /// Enters `at`, and gives the match with the latest occurrence.
    #[inline(always)]
    fn probe(&mut self, at: usize) -> Option<Candidate> {
        match self.index.insert(at, self.word(at) as u32) {
            0 => None,
            distance => Some(self.measure(at, distance)).filter(|c| c.len >= SHORTEST_MATCH),
        }
    }

    #[inline(always)]
    fn word(&self, at: usize) -> u64 {
        u64::from_le(bytemuck::pod_read_unaligned(&self.bytes[at..][..WORD]))
    }

    #[inline(always)]
    fn measure(&self, at: usize, distance: usize) -> Candidate {
        let len = match self.word(at) ^ self.word(at - distance) {
            0 => WORD + common_prefix(self.bytes, at + WORD, distance, LONGEST_MATCH - WORD),
            differing => differing.trailing_zeros() as usize / 8,
        };
        Candidate { len, distance }
    }

    /// Records a match, and gives its end. One of the longest kind within `followed` is repeated
    /// while it goes on.
    #[inline(always)]
    fn take(
        &mut self,
        at: usize,
        Candidate { len, distance }: Candidate,
        followed: usize,
    ) -> usize {
        self.covered = at;
        self.push(len, distance);
        if len == LONGEST_MATCH && distance <= followed {
            let further = common_prefix(self.bytes, self.covered, distance, usize::MAX);
            (0..further / len).for_each(|_| self.push(len, distance));
        }
        self.covered
    }

    #[inline(always)]
    fn push(&mut self, len: usize, distance: usize) {
        self.matches[self.count] =
            Match { at: self.covered as u32, len: len as u16, distance: distance as u16 };
        self.count += 1;
        self.covered += len;
    }
}
