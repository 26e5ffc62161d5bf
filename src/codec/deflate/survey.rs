//! Estimates what a search for matches would save on a block that has only runs.
//!
//! It works on the block's tokens, cut to a byte each, so a long run takes it no time. At each of
//! some probes it looks for a repeat in two ways. The latest tokens are all compared. For the rest of
//! the window, one token in a few enters a table, and as many in a row are looked up. So a repeat is
//! seen at any distance, with a chance that depends on its length alone.

use super::gain::{Gain, Hit, REACH, Sampling};
use super::hash::{Heads, Keyed, WRAP, word};
use super::sizes::{CAPACITY, boxed};
use super::symbols::{SHORTEST_MATCH, WINDOW};
use crate::sys::simd::{equal_bytes, widest};

/// How many of the latest tokens are compared.
const NEAR: usize = 64;
/// Tokens are read this far on either side of a block.
const SLACK: usize = NEAR + REACH;
/// The bits that a key holds, so that it seldom repeats by chance.
const KEY_BITS: usize = 15;
const TABLE_BITS: u32 = 14;
/// Room for the earlier tokens and for a block. Noise comes as its bytes, but has so few runs that
/// those fit too. An index modulo this needs no check.
const ROOM: usize = 2 * WRAP;
const _: () = assert!(WRAP + WINDOW + CAPACITY + SLACK <= ROOM);

type Tokens = [u8; ROOM + SLACK];

pub struct Survey {
    /// At least a window of earlier tokens, or else some zeros, then those of the block.
    tokens: Box<Tokens>,
    len: usize,
    /// By a short key, and by one twice as long, behind which chance repeats cannot hide long ones.
    heads: [Heads; 2],
    hits: Vec<Hit>,
}

impl Survey {
    pub fn new() -> Self {
        Self { tokens: boxed(), len: 0, heads: [Heads::new(), Heads::new()], hits: Vec::new() }
    }

    /// Forgets everything, for an input of `len` bytes.
    pub fn clear(&mut self, len: usize) {
        self.tokens[..SLACK].fill(0);
        self.len = SLACK;
        self.heads.iter_mut().for_each(|heads| heads.clear(len / 16, TABLE_BITS));
    }

    /// Takes the next block, in which token `i` costs `cost(i)` bits. `NOISE` gets a lighter survey.
    pub fn gain<const NOISE: bool>(
        &mut self,
        block: impl ExactSizeIterator<Item = u8>,
        cost: impl Fn(usize) -> u8,
        sampling: Sampling,
    ) -> Gain {
        if self.len >= WRAP + WINDOW {
            self.tokens.copy_within(WRAP..self.len, 0);
            self.len -= WRAP;
        }
        widest(
            #[inline(always)]
            move || {
                let (start, end) = (self.len, self.len + block.len());
                for (place, token) in self.tokens[start..end].iter_mut().zip(block) {
                    *place = token;
                }
                let step = ((end - start) / sampling.probes).max(1);
                self.tokens[end..][..SLACK].fill(0);
                let key = KEY_BITS.div_ceil(sampling.literal_bits.max(1)).clamp(SHORTEST_MATCH, 8);
                let [short, long] = &mut self.heads;
                let (short, long) = (short.keyed(key), long.keyed(8));
                let tokens = &*self.tokens;
                let mut prober = Prober::<NOISE> {
                    tokens,
                    start,
                    end,
                    entered: start,
                    short,
                    long,
                    key,
                    sampling,
                };
                self.hits.clear();
                for at in (start..end).step_by(step) {
                    // Even steps could keep missing a period.
                    let jitter = ((at as u32).wrapping_mul(0x9e37_79b1) as usize * step) >> 32;
                    if let Some((first, hit)) = prober.probe((at + jitter).min(end - 1)) {
                        let bits = (first..first + hit.len).map(|i| usize::from(cost(i))).sum();
                        self.hits.push(Hit { bits, ..hit });
                    }
                }
                prober.enter(end);
                self.len = end;
                Gain::of(&self.hits, end - start, step, sampling)
            },
        )
    }
}

/// Goes through the block from `start` to `end` of `tokens`.
struct Prober<'a, const NOISE: bool> {
    tokens: &'a Tokens,
    start: usize,
    end: usize,
    /// The next position to enter the tables.
    entered: usize,
    short: Keyed<'a>,
    long: Keyed<'a>,
    /// The length of the short key.
    key: usize,
    sampling: Sampling,
}

impl<const NOISE: bool> Prober<'_, NOISE> {
    /// One token in so many is entered. It is a prime, to meet every part of a period in turn.
    const STRIDE: usize = if NOISE { 13 } else { 7 };

    /// The 8 tokens at `at`, which start with the short key, and a word that stands for the long key.
    #[inline(always)]
    fn keys(&self, at: usize) -> (u64, u64) {
        let both = chunk::<16>(self.tokens, at);
        let rest = word(&both[(2 * self.key).clamp(8, 16) - 8..]);
        (word(both), word(both) ^ rest.wrapping_mul(0x2545_f491_4f6c_dd1c))
    }

    #[inline(always)]
    fn enter(&mut self, until: usize) {
        while self.entered < until {
            let (short, long) = self.keys(self.entered);
            *self.short.slot(short) = self.entered as u16;
            if !NOISE {
                *self.long.slot(long) = self.entered as u16;
            }
            self.entered += Self::STRIDE;
        }
    }

    /// The best repeat at about `at`, without its bits, and where in the block it starts.
    #[inline(always)]
    fn probe(&mut self, at: usize) -> Option<(usize, Hit)> {
        self.enter(at);
        // And if the period is a multiple of that.
        self.entered += at % 2;
        let (around, key) = (chunk::<{ NEAR + SHORTEST_MATCH }>(self.tokens, at - NEAR), self.key);
        let mut differing = [0; NEAR];
        for i in 0..SHORTEST_MATCH {
            for (differing, token) in differing.iter_mut().zip(&around[i..]) {
                *differing |= token ^ around[NEAR + i];
            }
        }
        let (near, mut best) = (equal_bytes(&differing, &[0; NEAR]), None);
        if near != 0 {
            self.consider(&mut best, at, 1 + near.leading_zeros() as usize, SHORTEST_MATCH);
        }
        let distance = |at: usize, slot: u16| usize::from((at as u16).wrapping_sub(slot));
        let in_reach = |at: usize, distance| (1..=WINDOW.min(at - REACH)).contains(&distance);
        for at in at..at + Self::STRIDE {
            let here = self.keys(at).0;
            let distance = distance(at, *self.short.slot(here));
            let there = self.keys(at.wrapping_sub(distance)).0;
            if (here ^ there) << (64 - 8 * key) == 0 && in_reach(at, distance) {
                self.consider(&mut best, at, distance, key);
                break;
            }
        }
        for at in at..at + if NOISE { 0 } else { Self::STRIDE } {
            let here = self.keys(at).1;
            let distance = distance(at, *self.long.slot(here));
            if here == self.keys(at.wrapping_sub(distance)).1 && in_reach(at, distance) {
                self.consider(&mut best, at, distance, key);
                break;
            }
        }
        best
    }

    /// Measures a repeat that a key of `key` tokens has led to, and keeps it if it is the best.
    #[inline(always)]
    fn consider(&self, best: &mut Option<(usize, Hit)>, at: usize, distance: usize, key: usize) {
        let equal = |at: usize| {
            equal_bytes(chunk::<REACH>(self.tokens, at), chunk(self.tokens, at - distance)) as u16
        };
        let before = (equal(at - REACH).leading_ones() as usize).min(at - self.start);
        let first = at - before;
        let len = (before + equal(at).trailing_ones() as usize).min(self.end.saturating_sub(first));
        let from_before = at - distance < self.start;
        let hit = Hit { len, distance, bits: 0, key, from_before };
        let worth =
            |hit: &Hit| hit.len * self.sampling.literal_bits + 16 - hit.distance.ilog2() as usize;
        if len >= SHORTEST_MATCH && best.as_ref().is_none_or(|(_, best)| worth(&hit) >= worth(best))
        {
            *best = Some((first - self.start, hit));
        }
    }
}

#[inline(always)]
fn chunk<const N: usize>(tokens: &Tokens, at: usize) -> &[u8; N] {
    tokens[at % ROOM..].first_chunk().expect("there is room around the block")
}
