//! A block as one flat list of tokens, each of which stands for a few bits of output.
//!
//! A literal is one token and a match is up to four, so counting and writing are loops without a branch
//! that depends on the data.

use super::bits::Bits;
use super::block::Block;
use super::huffman::Codes;
use super::sizes::{CAPACITY, boxed};
use super::symbols::*;
use crate::sys::simd::widest;
use std::ops::Range;

// The first token of each kind. Literals come before them, as themselves.
/// A length less 3, with its extra bits.
const LENGTH: usize = 256;
/// A distance symbol.
const DISTANCE: usize = 512;
const END: usize = DISTANCE + DISTANCES;
/// Up to `RAW_BITS` of a distance's extra bits, below a leading one.
const RAW: usize = 768;
const RAW_BITS: u32 = 7;
const NOTHING: usize = RAW + 1;
const KINDS: usize = 1024;

/// Literals are copied in groups, which may reach past their end.
const GROUP: usize = 16;

pub type Counts = ([u32; LITERALS_AND_LENGTHS], [u32; DISTANCES]);

pub struct Tokens {
    list: Box<[u16; 4 * CAPACITY + GROUP]>,
    /// A multiple of four.
    len: usize,
    /// The distance of every match, if they are runs. Those take just the token of their length.
    period: Option<u16>,
    codes: Box<Codes<KINDS>>,
}

impl Tokens {
    pub fn new() -> Self {
        let mut codes = Box::new(Codes { bits: [0; KINDS], lens: [0; KINDS] });
        for raw in 1..2usize << RAW_BITS {
            codes.lens[RAW + raw] = raw.ilog2();
            codes.bits[RAW + raw] = (raw ^ 1 << raw.ilog2()) as u64;
        }
        Self { list: boxed(), len: 0, period: None, codes }
    }

    /// Takes a block of `bytes`, and counts its symbols. `period` is the distance of all its matches,
    /// if they have the same.
    pub fn load(&mut self, bytes: &[u8], block: &Block, period: Option<u16>) -> Counts {
        let (list, range, matches) = (&mut self.list[..], block.range(), block.matches());
        self.period = period;
        self.len = match period {
            Some(_) => widest(
                #[inline(always)]
                move || flatten::<true>(bytes, range, matches, list),
            ),
            None => widest(
                #[inline(always)]
                move || flatten::<false>(bytes, range, matches, list),
            ),
        };
        let list = self.list();
        let mut counts = widest(
            #[inline(always)]
            move || count(list),
        );
        if let Some(period) = period {
            counts.1[usize::from(distance_tokens(period).0[0]) - DISTANCE] = matches.len() as u32;
        }
        counts
    }

    pub fn list(&self) -> &[u16] {
        &self.list[..self.len]
    }

    /// The bits that a match could save on each token of a block of runs, with these code lengths.
    pub fn costs(lengths: &[u8; LITERALS_AND_LENGTHS]) -> [u8; KINDS] {
        let mut costs = [0; KINDS];
        costs[..LENGTH].copy_from_slice(&lengths[..LENGTH]);
        for (symbol, range) in length_symbols() {
            costs[LENGTH..][range].fill(lengths[symbol] + LENGTH_EXTRA[symbol] + 1);
        }
        // No match is longer than this run.
        costs[DISTANCE - 1] = 0;
        costs
    }

    /// Writes the block with the codes of these lengths.
    pub fn write(
        &mut self,
        lengths: &[u8; LITERALS_AND_LENGTHS],
        distance_lengths: &[u8; DISTANCES],
        bits: &mut Bits,
    ) {
        let (symbols, distances) = (Codes::new(lengths), Codes::new(distance_lengths));
        let codes = &mut *self.codes;
        codes.bits[..LENGTH].copy_from_slice(&symbols.bits[..LENGTH]);
        codes.lens[..LENGTH].copy_from_slice(&symbols.lens[..LENGTH]);
        codes.bits[DISTANCE..END].copy_from_slice(&distances.bits);
        codes.lens[DISTANCE..END].copy_from_slice(&distances.lens);
        (codes.bits[END], codes.lens[END]) =
            (symbols.bits[END_OF_BLOCK], symbols.lens[END_OF_BLOCK]);
        let run = self.period.map_or((0, 0), |period| join(&distance_tokens(period).0, codes));
        for (symbol, range) in length_symbols().filter(|(symbol, _)| lengths[*symbol] > 0) {
            let (code, len) = (symbols.bits[symbol], symbols.lens[symbol]);
            let with_extra = len + u32::from(LENGTH_EXTRA[symbol]);
            for (extra, length) in (0..).zip(range) {
                codes.bits[LENGTH + length] = code | extra << len | run.0 << with_extra;
                codes.lens[LENGTH + length] = with_extra + run.1;
            }
        }
        let (list, codes) = (&self.list[..self.len], &*codes);
        widest(
            #[inline(always)]
            move || {
                bits.locally(
                    #[inline(always)]
                    |bits| write_all(list, codes, bits),
                )
            },
        );
    }
}

/// Each length symbol, and the lengths less 3 that it stands for.
fn length_symbols() -> impl Iterator<Item = (usize, Range<usize>)> {
    (END_OF_BLOCK + 1..).zip(LENGTH_STARTS.windows(2).map(|pair| pair[0]..pair[1]))
}

/// The tokens of a distance, and how many of them stand for any bits.
#[inline(always)]
fn distance_tokens(distance: u16) -> ([u16; 3], usize) {
    let offset = u32::from(distance.wrapping_sub(1));
    let extra = (offset | 2).ilog2() - 1;
    let low = extra.min(RAW_BITS);
    let marked = offset & ((1 << extra) - 1) | 1 << extra;
    let tokens = [
        DISTANCE as u32 + 2 * extra + (offset >> extra),
        RAW as u32 + (offset & ((1 << low) - 1) | 1 << low),
        RAW as u32 + (marked >> low),
    ];
    (tokens.map(|token| token as u16), 1 + usize::from(extra > 0) + usize::from(extra > RAW_BITS))
}

#[inline(always)]
fn flatten<const RUNS: bool>(
    bytes: &[u8],
    range: Range<usize>,
    matches: &[Match],
    list: &mut [u16],
) -> usize {
    let (mut at, mut len) = (range.start, 0);
    for &found in matches {
        let literals = found.at as usize - at;
        widen(&bytes[at..], literals, &mut list[len..]);
        let tokens = &mut list[len + literals..][..4];
        tokens[0] = found.len + (LENGTH - SHORTEST_MATCH) as u16;
        at += literals + usize::from(found.len);
        len += literals + 1;
        if !RUNS {
            let (distance, used) = distance_tokens(found.distance);
            tokens[1..].copy_from_slice(&distance);
            len += used;
        }
    }
    widen(&bytes[at..], range.end - at, &mut list[len..]);
    len += range.end - at;
    list[len..][..4].copy_from_slice(&[END, NOTHING, NOTHING, NOTHING].map(|token| token as u16));
    (len + 1).next_multiple_of(4)
}

/// Makes tokens of at least the first `count` bytes.
#[inline(always)]
fn widen(bytes: &[u8], count: usize, tokens: &mut [u16]) {
    let mut done = 0;
    while let Some(group) = bytes[done..].first_chunk::<GROUP>() {
        let tokens = &mut tokens[done..][..GROUP];
        for i in 0..GROUP {
            tokens[i] = group[i].into();
        }
        done += GROUP;
        if done >= count {
            return;
        }
    }
    widen_rest(&bytes[done..], &mut tokens[done..]);
}

#[cold]
fn widen_rest(bytes: &[u8], tokens: &mut [u16]) {
    tokens.iter_mut().zip(bytes).for_each(|(token, &byte)| *token = byte.into());
}

#[inline(always)]
fn count(list: &[u16]) -> Counts {
    // Four tables, so that equal neighbours do not wait for each other.
    const { assert!(CAPACITY + GROUP <= u16::MAX as usize) };
    let mut tables = [[0u16; KINDS]; 4];
    for group in list.as_chunks::<4>().0 {
        for (table, &token) in tables.iter_mut().zip(group) {
            table[usize::from(token) % KINDS] += 1;
        }
    }
    let totals: [u32; END] =
        std::array::from_fn(|token| tables.iter().map(|table| u32::from(table[token])).sum());
    let (mut counts, mut distance_counts) = ([0; LITERALS_AND_LENGTHS], [0; DISTANCES]);
    counts[..LENGTH].copy_from_slice(&totals[..LENGTH]);
    counts[END_OF_BLOCK] = 1;
    for (symbol, range) in length_symbols() {
        counts[symbol] = totals[LENGTH..][range].iter().sum();
    }
    distance_counts.copy_from_slice(&totals[DISTANCE..]);
    (counts, distance_counts)
}

/// The bits of `tokens`, as far as they fit, and their number.
#[inline(always)]
fn join<const N: usize>(tokens: &[u16; N], codes: &Codes<KINDS>) -> (u64, u32) {
    let (mut joined, mut len) = (0, 0);
    for &token in tokens {
        joined |= codes.bits[usize::from(token) % KINDS].wrapping_shl(len);
        len += codes.lens[usize::from(token) % KINDS];
    }
    (joined, len)
}

#[inline(always)]
fn write_all(list: &[u16], codes: &Codes<KINDS>, bits: &mut Bits) {
    for group in list.as_chunks::<4>().0 {
        let (joined, len) = join(group, codes);
        if len <= Bits::MOST {
            bits.put(joined, len);
        } else {
            for &token in std::hint::black_box(group) {
                bits.put(
                    codes.bits[usize::from(token) % KINDS],
                    codes.lens[usize::from(token) % KINDS],
                );
            }
        }
    }
}
