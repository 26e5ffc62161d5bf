//! The matches of one block.

use super::sizes::{CAPACITY, SYMBOLS, boxed};
use super::symbols::{LONGEST_MATCH, Match, SHORTEST_MATCH};
use std::ops::Range;

/// Fewer symbols than this share the block of the next plane.
const FEW_SYMBOLS: usize = 2048;

/// The bytes of a range: matches, and literals wherever there is none.
pub struct Block {
    range: Range<usize>,
    matches: Box<[Match; CAPACITY]>,
    count: usize,
    /// By how much the symbols are fewer than the bytes.
    saved: usize,
}

impl Block {
    pub fn new() -> Self {
        Self { range: 0..0, matches: boxed(), count: 0, saved: 0 }
    }

    pub fn start_at(&mut self, at: usize) {
        (self.range, self.count, self.saved) = (at..at, 0, 0);
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub fn matches(&self) -> &[Match] {
        &self.matches[..self.count]
    }

    /// The number of literals and matches.
    pub fn symbols(&self) -> usize {
        self.range.len() - self.saved
    }

    /// Whether coding it would save less than about half of `allowance` thousandths.
    pub fn is_noise(&self, bytes: &[u8], allowance: usize) -> bool {
        4000 * self.saved <= self.range.len() * allowance
            && super::noise::is_noise(&bytes[self.range()], 4 + allowance / 2)
    }

    pub fn is_worth_a_header(&self) -> bool {
        self.symbols() >= FEW_SYMBOLS
    }

    /// Gives the end of the block too.
    #[inline(always)]
    pub fn appender(&mut self, limit: usize) -> (Appender<'_>, usize) {
        let Self { range: Range { start, end }, matches, count, saved } = self;
        let at = *end;
        (
            Appender {
                matches,
                count: *count,
                saved: *saved,
                full: *start + SYMBOLS,
                limit,
                home: (end, count, saved),
            },
            at,
        )
    }
}

/// A block as plain values, which the compiler keeps in registers.
pub struct Appender<'a> {
    matches: &'a mut [Match; CAPACITY],
    count: usize,
    saved: usize,
    /// Where a block without matches would be full.
    full: usize,
    limit: usize,
    home: (&'a mut usize, &'a mut usize, &'a mut usize),
}

impl Appender<'_> {
    /// Whether a block that ends here should go on. A full one takes in a short rest.
    #[inline(always)]
    pub fn has_room(&self, end: usize) -> bool {
        let full = self.full + self.saved;
        end < self.limit && (end < full || self.limit < full + SYMBOLS / 6)
    }

    /// Gives the end of the match.
    #[inline(always)]
    pub fn push(&mut self, at: usize, len: usize, distance: usize) -> usize {
        self.matches[self.count] =
            Match { at: at as u32, len: len as u16, distance: distance as u16 };
        self.count += 1;
        self.saved += len - 1;
        at + len
    }

    /// Covers any length with matches, but perhaps for two bytes. Gives the end of the last.
    #[inline(always)]
    pub fn push_long(&mut self, mut at: usize, len: usize, distance: usize) -> usize {
        let end = at + len;
        while end - at >= SHORTEST_MATCH {
            at = self.push(at, LONGEST_MATCH.min(end - at), distance);
        }
        at
    }

    #[inline(always)]
    pub fn finish(self, end: usize) {
        (*self.home.0, *self.home.1, *self.home.2) = (end, self.count, self.saved);
    }
}
