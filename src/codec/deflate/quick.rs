//! A search that tries only the latest occurrence of the bytes at each position.
//!
//! It measures that at every position of a group, in a loop without a branch. That is quicker than
//! to measure only those that are needed, each of which must wait for the one before.

use super::block::Block;
use super::hash::{Heads, WRAP};
use super::sizes::boxed;
use super::symbols::{LONGEST_MATCH, WINDOW};
use crate::sys::simd::{common_prefix, equal_bytes, widest};

const GROUP: usize = 64;
/// Matches are measured up to this length.
const MEASURED: usize = 16;
/// The bytes that the positions of one group see.
const SEEN: usize = GROUP + MEASURED;
/// How far the ring is filled ahead of the search.
const AHEAD: usize = 4096;

const LANES: [u16; GROUP] = {
    let (mut lanes, mut i) = ([0; GROUP], 0);
    while i < GROUP {
        lanes[i] = i as u16;
        i += 1;
    }
    lanes
};

pub struct Quick {
    /// The latest bytes, by position, so that no entry points outside. The end repeats the start.
    ring: Box<[u8; WRAP + SEEN]>,
    heads: Heads,
    /// How many bytes of the input have passed into the ring.
    copied: usize,
    /// The positions before this one have been entered or skipped.
    entered: usize,
}

impl Quick {
    pub fn new() -> Self {
        Self { ring: boxed(), heads: Heads::new(), copied: 0, entered: 0 }
    }

    /// Forgets everything, for an input of `len` bytes.
    pub fn clear(&mut self, len: usize) {
        self.heads.clear(len, 16);
        (self.copied, self.entered) = (0, 0);
    }

    /// Leaves out the positions before `at`.
    pub fn skip_to(&mut self, at: usize) {
        self.entered = self.entered.max(at);
    }

    /// Adds matches of `shortest` bytes or more to `block`, until it is full or has reached `limit`.
    pub fn extend(
        &mut self,
        block: &mut Block,
        bytes: &[u8],
        limit: usize,
        shortest: usize,
        has_planes: bool,
    ) {
        widest(
            #[inline(always)]
            move || {
                let (mut list, mut at) = block.appender(limit);
                while list.has_room(at) {
                    let base = self.entered;
                    let found = self.measure(bytes, shortest);
                    let starts = found.starts(has_planes);
                    at = at.max(base);
                    while at < base + GROUP && starts >> (at - base) != 0 {
                        let i =
                            (at - base + (starts >> (at - base)).trailing_zeros() as usize) % GROUP;
                        let (len, distance) = (found.lens[i].into(), found.distances[i].into());
                        if len < MEASURED {
                            at = list.push(base + i, len, distance);
                            continue;
                        }
                        // Only a run is sure to have no nearer source further on.
                        let most = if distance <= 8 {
                            limit.saturating_sub(base + i).max(MEASURED)
                        } else {
                            LONGEST_MATCH
                        };
                        at = list.push_long(
                            base + i,
                            common_prefix(bytes, base + i, distance, most),
                            distance,
                        );
                        // The last period of a run leads to its rest.
                        self.skip_to(at - 8);
                    }
                    at = at.max(base + GROUP).min(bytes.len());
                }
                list.finish(at);
            },
        );
    }

    /// Enters the next group of positions.
    #[inline(always)]
    fn measure(&mut self, bytes: &[u8], shortest: usize) -> Found {
        if self.copied < self.entered + SEEN {
            self.copy(bytes);
        }
        let (ring, at) = (&*self.ring, self.entered as u16);
        let (group, seen) = (chunk(ring, at.into()), chunk::<MEASURED>);
        let (slots, hashes) = self.heads.hash_group(group, shortest);
        let (mut olds, mut equal) = ([0; GROUP], [0u16; GROUP]);
        for eighth in 0..GROUP / 8 {
            for i in (0..8).map(|i| 8 * eighth + i) {
                let slot = &mut slots[usize::from(hashes[i % 4][i / 4] as u16)];
                olds[i] = std::mem::replace(slot, at.wrapping_add(i as u16));
                equal[i] =
                    equal_bytes(seen(group, i), seen(ring, olds[i].into())).trailing_ones() as u16;
            }
        }
        let behind = self.entered.min(WINDOW) as u16;
        let left = bytes.len().saturating_sub(self.entered).min(SEEN) as u16;
        // Masks instead of conditions, so that the compiler makes vectors of it.
        let mask = |condition: bool| u16::from(condition).wrapping_neg();
        let (mut lens, mut distances) = ([0; GROUP + 1], [0; GROUP + 1]);
        for (i, &lane) in LANES.iter().enumerate() {
            distances[i] = at.wrapping_add(lane).wrapping_sub(olds[i]);
            let in_reach = distances[i].wrapping_sub(1) < (behind + lane).min(WINDOW as u16);
            let len = equal[i].min(left.saturating_sub(lane));
            lens[i] = (len & mask(in_reach) & mask(len >= shortest as u16)) as u8;
        }
        self.entered += GROUP;
        Found { lens, distances }
    }

    /// Has the ring hold the next groups and their window. Zeros follow the input.
    fn copy(&mut self, bytes: &[u8]) {
        self.copied = self.copied.max(self.entered.saturating_sub(WINDOW));
        while self.copied < self.entered + AHEAD {
            let end = (self.copied / AHEAD + 1) * AHEAD;
            let from = &bytes[self.copied.min(bytes.len())..end.min(bytes.len())];
            let (to, rest) =
                self.ring[self.copied % WRAP..][..end - self.copied].split_at_mut(from.len());
            to.copy_from_slice(from);
            rest.fill(0);
            self.copied = end;
        }
        self.ring.copy_within(..SEEN, WRAP);
    }
}

/// The match at each position of a group. A length of zero is none, as after the last.
struct Found {
    lens: [u8; GROUP + 1],
    distances: [u16; GROUP + 1],
}

impl Found {
    /// The positions whose match is worth more than a literal and the match at the next.
    #[inline(always)]
    fn starts(&self, has_planes: bool) -> u64 {
        let Self { lens, distances } = self;
        let mut is_taken = [0; GROUP];
        for i in 0..GROUP {
            // Whole elements often differ from the one before in a single byte. That literal costs
            // less than the distance of a far element which is equal.
            let is_nearer = !has_planes & (distances[i] >> 8 >= distances[i + 1]);
            let yields = (lens[i + 1] > lens[i] + 1) | (is_nearer & (lens[i + 1] + 1 >= lens[i]));
            is_taken[i] = u8::from((lens[i] > 0) & !yields);
        }
        equal_bytes(&is_taken, &[1; GROUP])
    }
}

#[inline(always)]
fn chunk<const N: usize>(bytes: &[u8], at: usize) -> &[u8; N] {
    bytes[at..].first_chunk().expect("the ring has room")
}
