//! Chooses how to search each stretch of the data, from what the stretches before it yielded.

use super::block::Block;
use super::effort::Effort;
use super::index::{GROUP, Index, Key};
use super::search::{STRIDE, Search, WORD};
use super::sizes::{LONGEST_STRETCH, STRETCH};
use super::symbols::LONGEST_MATCH;
use crate::sys::simd::widest;

/// About the bits that a match costs.
const MATCH_COST: usize = 21;
/// The fixed-point one of a span.
const UNIT: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Gait {
    /// See [`Search::sweep`].
    Sweep,
    /// For data that is mostly long matches: see [`Search::hop`].
    Hop,
    /// For noise: see [`Search::skim`].
    Skim,
}

pub struct Matcher {
    index: Index,
    effort: Effort,
    gait: Gait,
    key: Key,
    /// Positions before this one are never entered again.
    passed: usize,
    /// How far before its stretch the next sweep may start.
    catch_up: usize,
    /// The bits that matches saved lately, less the toll.
    credit: isize,
    /// A running mean of the bytes that one literal or match stands for.
    span: usize,
}

impl Matcher {
    pub fn new() -> Self {
        let (index, effort, gait, key) = (Index::new(), Effort::default(), Gait::Sweep, Key::THREE);
        Self { index, effort, gait, key, passed: 0, catch_up: 0, credit: 0, span: 0 }
    }

    /// Forgets everything. The first `known` of `bytes` are only there to be matched.
    pub fn start(&mut self, bytes: &[u8], known: usize, effort: Effort) {
        self.index.clear(bytes.len(), effort.slot_bits);
        (self.passed, self.catch_up) = (0, known);
        self.start_plane(effort);
    }

    /// What follows is unlike what came before.
    pub fn start_plane(&mut self, effort: Effort) {
        (self.gait, self.key, self.span) = (Gait::Sweep, Key::THREE, UNIT);
        (self.effort, self.credit) = (effort, effort.reserve);
    }

    /// Extends `block` by a stretch, in which no match starts at `limit` or later.
    pub fn advance(&mut self, bytes: &[u8], limit: usize, block: &mut Block) {
        let (from, effort, gait) = (block.end(), self.effort, self.gait);
        let reach = if gait == Gait::Skim { LONGEST_STRETCH } else { STRETCH };
        let end = limit.min(from / GROUP * GROUP + reach);
        let stop = end.min(bytes.len().saturating_sub(WORD));
        let first = self.passed.max(from.saturating_sub(self.catch_up) / GROUP * GROUP);

        let mut search = Search::new(self.index.view(self.key), bytes, from, block.spare_matches());
        // Each gait is a function of its own, with all the registers to itself.
        macro_rules! run {
            ($($call:tt)*) => {
                widest(#[inline(always)] move || {
                    search.$($call)*;
                    search.outcome()
                })
            };
        }
        let (matches, covered) = match gait {
            Gait::Sweep if effort.is_greedy() => run!(sweep::<false>(first, stop, &effort)),
            Gait::Sweep => run!(sweep::<true>(first, stop, &effort)),
            Gait::Hop => run!(hop(stop)),
            Gait::Skim => run!(skim(stop)),
        };
        let end = if gait == Gait::Skim && matches > 0 { covered } else { end.max(covered) };
        self.passed = match gait {
            Gait::Sweep => stop.next_multiple_of(GROUP),
            _ => end.min(stop) / GROUP * GROUP,
        };
        let matched = block.extend(matches, end);
        self.reconsider(end - from, matches, matched);

        // The index has not seen the inside of a match that ran past the stretch. It must learn
        // one period of a long repeat, whose source may have left the window.
        let period = block.last_match().map_or(0, |last| last.distance.into());
        self.catch_up = effort.inserted;
        if end > stop + period.max(LONGEST_MATCH) {
            (self.gait, self.catch_up) = (Gait::Sweep, effort.inserted.max(period));
        }
    }

    /// Learns from a stretch of `len` bytes, of which `matches` matches cover `matched`.
    fn reconsider(&mut self, len: usize, matches: usize, matched: usize) {
        let Effort { toll, reserve, long_span, .. } = self.effort;
        // Skimming must hit both ends of a short match, so it sees few of those that there are.
        let weight = if self.gait == Gait::Skim { STRIDE * STRIDE } else { 1 };
        let saved = (8 * matched - MATCH_COST * matches).saturating_mul(weight) as isize;
        self.credit = (self.credit + saved - (len * toll / 256) as isize).clamp(-reserve, reserve);

        let span = UNIT * len / (len - matched + matches);
        self.span = (3 * self.span + span.min(16 * UNIT)) / 4;
        // Changing the key makes the index useless, so it is slow to change back.
        let long = self.span >= long_span * if self.key == Key::FOUR { UNIT * 3 / 4 } else { UNIT };
        self.key = if long { Key::FOUR } else { Key::THREE };

        self.gait = match self.gait {
            Gait::Skim if self.credit < reserve => Gait::Skim,
            _ if self.credit == -reserve => Gait::Skim,
            _ if long && self.effort.is_greedy() => Gait::Hop,
            _ => Gait::Sweep,
        };
    }
}
