//! Estimates what a search for matches would save on a block that has only runs.
//!
//! It works on the block's tokens, cut to a byte each, so a long run takes it no time. At each of
//! some probes it looks for a repeat in two ways. The latest tokens are all compared. For the rest of
//! the window, one token in a few enters a table, and as many in a row are looked up. So a repeat is
//! seen at any distance, with a chance that depends on its length alone.

use super::gain::{Gain, Hit, REACH, Sampling};
use super::hash::{Heads, Keyed, WRAP, word};
use super::symbols::{SHORTEST_MATCH, WINDOW};
use crate::sys::simd::{equal_bytes, widest};

/// How many of the latest tokens are compared.
const NEAR: usize = 64;
/// Tokens are read this far on either side of a block.
const SLACK: usize = NEAR + REACH;
/// The bits that a key holds, so that it seldom repeats by chance.
const KEY_BITS: usize = 15;
const TABLE_BITS: u32 = 14;

pub struct Survey {
    /// At least a window of earlier tokens, or else some zeros, then those of the block.
    tokens: Vec<u8>,
    /// By a short key, and by one twice as long, behind which chance repeats cannot hide long ones.
    heads: [Heads; 2],
    hits: Vec<Hit>,
}

impl Survey {
    pub fn new() -> Self {
        Self { tokens: Vec::new(), heads: [Heads::new(), Heads::new()], hits: Vec::new() }
    }

    /// Forgets everything, for an input of `len` bytes.
    pub fn clear(&mut self, len: usize) {
        self.tokens.clear();
        self.tokens.resize(SLACK, 0);
        self.heads.iter_mut().for_each(|heads| heads.clear(len / 16, TABLE_BITS));
    }

    /// Takes the next block, in which token `i` costs `cost(i)` bits.
    pub fn gain(
        &mut self,
        block: impl Iterator<Item = u8>,
        cost: impl Fn(usize) -> u8,
        sampling: Sampling,
    ) -> Gain {
        if self.tokens.len() >= WRAP + WINDOW {
            self.tokens.drain(..WRAP);
        }
        widest(
            #[inline(always)]
            move || {
                let start = self.tokens.len();
                self.tokens.extend(block);
                let end = self.tokens.len();
                let step = ((end - start) / sampling.probes).max(1);
                self.tokens.extend([0; SLACK]);
                let key = KEY_BITS.div_ceil(sampling.literal_bits.max(1)).clamp(SHORTEST_MATCH, 8);
                let [short, long] = &mut self.heads;
                let (short, long) = (short.keyed(key), long.keyed(8));
                let tokens = &self.tokens[..];
                let mut prober =
                    Prober { tokens, start, end, entered: start, short, long, key, sampling };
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
                self.tokens.truncate(end);
                Gain::of(&self.hits, end - start, step, sampling)
            },
        )
    }
}

/// Goes through the block from `start` to `end` of `tokens`.
struct Prober<'a> {
    tokens: &'a [u8],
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

impl Prober<'_> {
    /// One token in so many is entered. It is a prime, to meet every part of a period in turn.
    #[inline(always)]
    fn stride(&self) -> usize {
        if self.sampling.is_noise { 13 } else { 7 }
    }

    /// Stands for the long key at `at`.
    #[inline(always)]
    fn long_word(&self, at: usize) -> u64 {
        let rest = word(&self.tokens[at + (2 * self.key).saturating_sub(8)..]);
        word(&self.tokens[at..]) ^ rest.wrapping_mul(0x2545_f491_4f6c_dd1c)
    }

    #[inline(always)]
    fn enter(&mut self, until: usize) {
        while self.entered < until {
            *self.short.slot(word(&self.tokens[self.entered..])) = self.entered as u16;
            if !self.sampling.is_noise {
                *self.long.slot(self.long_word(self.entered)) = self.entered as u16;
            }
            self.entered += self.stride();
        }
    }

    /// The best repeat at about `at`, without its bits, and where in the block it starts.
    #[inline(always)]
    fn probe(&mut self, at: usize) -> Option<(usize, Hit)> {
        self.enter(at);
        // And if the period is a multiple of that.
        self.entered += at % 2;
        let (tokens, stride, key) = (self.tokens, self.stride(), self.key);
        let same =
            |i: usize| equal_bytes(chunk::<NEAR>(tokens, at + i - NEAR), &[tokens[at + i]; NEAR]);
        let near = same(0) & same(1) & same(2);
        let mut best = None;
        if near != 0 {
            self.consider(&mut best, at, 1 + near.leading_zeros() as usize, SHORTEST_MATCH);
        }
        let source =
            |at: usize, slot: u16| at.saturating_sub((at as u16).wrapping_sub(slot).into());
        let in_reach =
            |at: usize, from: usize| from >= REACH && (1..=WINDOW).contains(&(at - from));
        for at in at..at + stride {
            let here = word(&tokens[at..]);
            let from = source(at, *self.short.slot(here));
            if (here ^ word(&tokens[from..])) << (64 - 8 * key) == 0 && in_reach(at, from) {
                self.consider(&mut best, at, at - from, key);
                break;
            }
        }
        for at in at..at + if self.sampling.is_noise { 0 } else { stride } {
            let here = self.long_word(at);
            let from = source(at, *self.long.slot(here));
            if here == self.long_word(from) && in_reach(at, from) {
                self.consider(&mut best, at, at - from, key);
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
fn chunk<const N: usize>(tokens: &[u8], at: usize) -> &[u8; N] {
    tokens[at..].first_chunk().expect("there is room around the block")
}
