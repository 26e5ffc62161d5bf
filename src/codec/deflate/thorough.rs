//! A search that chooses matches by the same rules and limits as zlib at the same level.
//!
//! On regular data, such as a time axis, the size turns on which of several matches is taken.
//! Rules that are better on average are much worse on some, so only these keep to zlib's size.

use super::block::{Appender, Block};
use super::effort::Depth;
use super::hash::WRAP;
use super::sizes::boxed;
use super::symbols::{LONGEST_MATCH, SHORTEST_MATCH, WINDOW};
use crate::sys::simd::{common_prefix, widest};

/// zlib keeps this much of the window.
const FARTHEST: usize = WINDOW - LONGEST_MATCH - SHORTEST_MATCH - 1;
const HASHES: usize = 1 << 15;

pub struct Thorough {
    /// The latest position with each hash, plus `offset`.
    heads: Box<[u32; HASHES]>,
    /// For each position, the one before it with the same hash, or one that is a window back. Both
    /// are cut to 16 bits, so that to follow a link is a single load.
    links: Box<[u16; WRAP]>,
    /// It grows with each input, which puts the entries of earlier ones out of reach.
    offset: u32,
    /// The positions before this one have been entered or skipped.
    entered: usize,
}

#[derive(Clone, Copy)]
struct Found {
    len: usize,
    distance: usize,
}

const NONE: Found = Found { len: SHORTEST_MATCH - 1, distance: 0 };

impl Thorough {
    pub fn new() -> Self {
        Self { heads: boxed(), links: boxed(), offset: 0, entered: 0 }
    }

    /// Forgets everything.
    pub fn clear(&mut self) {
        self.offset += (self.entered + WINDOW) as u32;
        if self.offset > u32::MAX / 2 {
            self.heads.fill(0);
            self.offset = WINDOW as u32;
        }
        self.entered = 0;
    }

    /// Leaves out the positions before `at`.
    pub fn skip_to(&mut self, at: usize) {
        self.entered = self.entered.max(at);
    }

    /// Adds matches to `block` until it is full or has reached `limit`.
    pub fn extend(&mut self, block: &mut Block, bytes: &[u8], limit: usize, depth: Depth) {
        let (heads, links) = (&mut *self.heads, &mut *self.links);
        let search =
            Search { heads, links, offset: self.offset, entered: self.entered, bytes, depth };
        self.entered = widest(
            #[inline(always)]
            move || search.run(block.appender(limit)),
        );
    }
}

struct Search<'a> {
    heads: &'a mut [u32; HASHES],
    offset: u32,
    links: &'a mut [u16; WRAP],
    entered: usize,
    bytes: &'a [u8],
    depth: Depth,
}

impl Search<'_> {
    /// Gives how many positions have been entered or skipped.
    #[inline(always)]
    fn run(mut self, (mut list, mut at): (Appender, usize)) -> usize {
        let Depth { links, good, lazy, entered, .. } = self.depth;
        while list.has_room(at) {
            let mut best = self.longest(at, NONE, links);
            if best.distance == 0
                || (best.len == SHORTEST_MATCH && best.distance > self.depth.farthest_short())
            {
                at += 1;
                continue;
            }
            while best.len < lazy && list.has_room(at) {
                let next =
                    self.longest(at + 1, best, if best.len < good { links } else { links / 4 });
                if next.len == best.len {
                    break;
                }
                (at, best) = (at + 1, next);
            }
            at = list.push(at, best.len, best.distance);
            if best.len == LONGEST_MATCH && best.distance <= 8 {
                // All but the end of a long run needs no search.
                let len = common_prefix(self.bytes, at, best.distance, usize::MAX);
                for _ in 2..len / LONGEST_MATCH {
                    self.enter(at);
                    self.entered = at + 1;
                    at = list.push(at, LONGEST_MATCH, best.distance);
                }
            }
            if best.len > entered {
                self.entered = at;
            }
        }
        list.finish(at);
        self.entered
    }

    #[inline(always)]
    fn quad(&self, at: usize) -> u32 {
        u32::from_le(bytemuck::pod_read_unaligned(&self.bytes[at..at + 4]))
    }

    /// Gives what it links to.
    #[inline(always)]
    fn enter(&mut self, at: usize) -> u16 {
        self.link(at, *self.bytes[at..].first_chunk().expect("the search stops before the end"))
    }

    #[inline(always)]
    fn link(&mut self, at: usize, [a, b, c]: [u8; 3]) -> u16 {
        // Even the collisions matter, as they use up tries.
        let hash = (usize::from(a) << 10 ^ usize::from(b) << 5 ^ usize::from(c)) % HASHES;
        let entry = self.offset + at as u32;
        let back = (entry - std::mem::replace(&mut self.heads[hash], entry)).min(WINDOW as u32);
        self.links[at % WRAP] = (at as u16).wrapping_sub(back as u16);
        self.links[at % WRAP]
    }

    /// The nearest of the longest matches among the last `links` occurrences, if it beats `best`.
    #[inline(always)]
    fn longest(&mut self, at: usize, mut best: Found, links: u32) -> Found {
        let left = self.bytes.len() - at;
        if left <= best.len.max(SHORTEST_MATCH) {
            return best;
        }
        let skipped = &self.bytes[self.entered.min(at)..at + 2];
        for (at, three) in (self.entered..).zip(skipped.windows(3)) {
            self.link(at, [three[0], three[1], three[2]]);
        }
        self.entered = at + 1;
        let mut next = self.enter(at);
        let (enough, reach) = (self.depth.enough.min(left), at.saturating_sub(1).min(FARTHEST));
        // Only a candidate that agrees just past the end of the best can be longer.
        let mut tail = at + best.len.saturating_sub(SHORTEST_MATCH);
        let mut mask = u32::MAX >> (8 * u32::from(best.len < SHORTEST_MATCH));
        let mut wanted = self.quad(tail);
        for _ in 0..links {
            let distance = usize::from((at as u16).wrapping_sub(next));
            if distance > reach {
                break;
            }
            next = self.links[usize::from(next)];
            if (self.quad(tail - distance) ^ wanted) & mask != 0 {
                continue;
            }
            let len = common_prefix(self.bytes, at, distance, LONGEST_MATCH);
            if len > best.len {
                best = Found { len, distance };
                if len >= enough {
                    break;
                }
                (tail, mask) = (at + len - SHORTEST_MATCH, u32::MAX);
                wanted = self.quad(tail);
            }
        }
        best
    }
}
