//! One block's matches, and the cheapest way to write it.

use super::bits::Bits;
use super::huffman::{self, Header, LONGEST_CODE};
use super::noise;
use super::sizes::{CAPACITY, SYMBOLS, boxed};
use super::symbols::*;
use super::tokens::Tokens;

/// Fewer symbols than this share the block of the next plane.
const FEW_SYMBOLS: usize = 2048;

/// The bytes from `start` to `end`: matches, and literals wherever there is none.
pub struct Block {
    start: usize,
    end: usize,
    matches: Box<[Match; CAPACITY]>,
    count: usize,
    matched: usize,
    tokens: Tokens,
}

impl Block {
    pub fn new() -> Self {
        Self { start: 0, end: 0, matches: boxed(), count: 0, matched: 0, tokens: Tokens::new() }
    }

    pub fn start_at(&mut self, at: usize) {
        (self.start, self.end, self.count, self.matched) = (at, at, 0, 0);
    }

    pub fn end(&self) -> usize {
        self.end
    }

    pub fn last_match(&self) -> Option<&Match> {
        self.matches[..self.count].last()
    }

    pub fn spare_matches(&mut self) -> &mut [Match] {
        &mut self.matches[self.count..]
    }

    /// Grows to `end`, with the first `count` spare matches. Gives the bytes that those cover.
    pub fn extend(&mut self, count: usize, end: usize) -> usize {
        let matched = self.matches[self.count..][..count].iter().map(|m| usize::from(m.len)).sum();
        (self.end, self.count, self.matched) = (end, self.count + count, self.matched + matched);
        matched
    }

    fn symbols(&self) -> usize {
        self.end - self.start - self.matched + self.count
    }

    pub fn is_full(&self) -> bool {
        self.symbols() >= SYMBOLS
    }

    pub fn is_worth_a_header(&self) -> bool {
        self.symbols() >= FEW_SYMBOLS
    }

    /// Writes the block and starts the next. `tolerance` is that of [`noise::is_noise`].
    pub fn flush(&mut self, bytes: &[u8], tolerance: u32, last: bool, bits: &mut Bits) {
        let own = &bytes[self.start..self.end];
        let saved = self.matched - self.count * (SHORTEST_MATCH - 1);
        if saved * 1000 <= own.len() * tolerance as usize && noise::is_noise(own, tolerance) {
            bits.store(own, last);
        } else {
            self.write(bytes, last, bits);
        }
        self.start_at(self.end);
    }

    fn write(&mut self, bytes: &[u8], last: bool, bits: &mut Bits) {
        let (counts, distance_counts) =
            self.tokens.load(bytes, self.start..self.end, &self.matches[..self.count]);
        let cost = |lengths, distance_lengths| {
            huffman::cost(&counts, lengths) + huffman::cost(&distance_counts, distance_lengths)
        };
        let lengths = huffman::lengths(&counts, LONGEST_CODE);
        let distance_lengths = huffman::lengths(&distance_counts, LONGEST_CODE);
        let header = Header::new(&lengths, &distance_lengths);
        let dynamic = header.cost() + cost(&lengths, &distance_lengths);
        let fixed = cost(&FIXED_LENGTHS, &FIXED_DISTANCE_LENGTHS);
        let either = 3 + cost(&LENGTH_EXTRA, &DISTANCE_EXTRA);

        if Bits::stored_cost(self.end - self.start) <= dynamic.min(fixed) + either {
            return bits.store(&bytes[self.start..self.end], last);
        }
        let (lengths, distance_lengths) = if fixed <= dynamic {
            bits.put(0b010 | u64::from(last), 3);
            (&FIXED_LENGTHS, &FIXED_DISTANCE_LENGTHS)
        } else {
            bits.put(0b100 | u64::from(last), 3);
            header.write(bits);
            (&lengths, &distance_lengths)
        };
        self.tokens.write(lengths, distance_lengths, bits);
    }
}
