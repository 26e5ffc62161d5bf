//! A block as one flat list of tokens, one for each literal and each match.
//!
//! So counting and writing are loops without a branch that depends on the data.

use super::bits::Bits;
use super::block::Block;
use super::coding::{Coding, Counts};
use super::hash::sixteen;
use super::huffman;
use super::sizes::{CAPACITY, boxed};
use super::symbols::*;
use crate::sys::simd::widest;
use std::ops::Range;

// The first token of each kind. Literals come before them, as themselves.
/// A match in a block of runs, by its length less 3.
const RUN: usize = 256;
const END: usize = 512;
const NOTHING: usize = END + 1;
/// A match in any other block, by its number there.
const MATCH: usize = NOTHING + 1;
/// A table of this size needs no check of its index. Only its start is ever touched.
const KINDS: usize = 1 << 16;

/// Literals are copied in groups, which may reach past their end.
const GROUP: usize = 16;
/// Every number of tokens that are written at once divides this.
const PADDED_TO: usize = 12;
/// No block has more tokens. An index modulo this needs no check.
const ROOM: usize = (CAPACITY + PADDED_TO).next_power_of_two();
type List = [u16; ROOM + GROUP];

pub struct Tokens {
    list: Box<List>,
    len: usize,
    /// The distance of every match, if they are runs.
    period: Option<u16>,
    /// The bits of each token, and their number.
    codes: Box<[u64; KINDS]>,
    code_lens: Box<[u8; KINDS]>,
}

impl Tokens {
    pub fn new() -> Self {
        Self { list: boxed(), len: 0, period: None, codes: boxed(), code_lens: boxed() }
    }

    /// Takes a block of `bytes`, and counts its symbols. `period` is the distance of all its matches,
    /// if they have the same.
    pub fn load(&mut self, bytes: &[u8], block: &Block, period: Option<u16>) -> Counts {
        let (mut by_length, mut by_distance) = ([0; END - RUN], [0; DISTANCES]);
        let (list, counts) = (&mut *self.list, (&mut by_length, &mut by_distance));
        self.period = period;
        self.len = match period {
            Some(period) => widest(
                #[inline(always)]
                move || {
                    counts.1[distance_symbol(period)] = block.matches().len() as u32;
                    flatten(bytes, block, list, |_, found| RUN + length_index(found))
                },
            ),
            None => widest(
                #[inline(always)]
                move || {
                    flatten(bytes, block, list, |number, found| {
                        counts.0[length_index(found)] += 1;
                        counts.1[distance_symbol(found.distance)] += 1;
                        MATCH + number
                    })
                },
            ),
        };
        let list = self.list();
        widest(
            #[inline(always)]
            move || (count(list, by_length), by_distance),
        )
    }

    pub fn list(&self) -> &[u16] {
        &self.list[..self.len]
    }

    /// The bits that a match could save on each token of a block of runs, with these code lengths.
    pub fn costs(lengths: &[u8; LITERALS_AND_LENGTHS]) -> [u8; MATCH] {
        let mut costs = [0; MATCH];
        costs[..RUN].copy_from_slice(&lengths[..RUN]);
        for (symbol, range) in length_symbols() {
            costs[RUN..][range].fill(lengths[symbol] + LENGTH_EXTRA[symbol] + 1);
        }
        // No match is longer than this run.
        costs[END - 1] = 0;
        costs
    }

    /// Writes `block`, which was loaded last.
    pub fn write(&mut self, block: &Block, coding: &Coding, last: bool, bits: &mut Bits) {
        widest(
            #[inline(always)]
            || {
                coding.write_header(last, bits);
                self.make_codes(block, coding);
            },
        );
        let (list, codes, lens) = (self.list(), &*self.codes, &*self.code_lens);
        widest(
            #[inline(always)]
            move || {
                // As many tokens at once as seldom fill a word.
                bits.locally(
                    #[inline(always)]
                    |bits| match coding.cost / list.len() {
                        ..=5 => write_all::<6>(list, codes, lens, bits),
                        6..=8 => write_all::<4>(list, codes, lens, bits),
                        _ => write_all::<2>(list, codes, lens, bits),
                    },
                )
            },
        );
    }

    #[inline(always)]
    fn make_codes(&mut self, block: &Block, Coding { lengths, distance_lengths, .. }: &Coding) {
        let (symbols, distances) = (huffman::codes(lengths), huffman::codes(distance_lengths));
        let (codes, lens) = (&mut *self.codes, &mut *self.code_lens);
        for (code, &literal) in codes[..RUN].iter_mut().zip(&symbols) {
            *code = literal.into();
        }
        lens[..RUN].copy_from_slice(&lengths[..RUN]);
        (codes[END], lens[END]) = (symbols[END_OF_BLOCK].into(), lengths[END_OF_BLOCK]);

        // For each symbol: its code, less the least offset that it stands for in the place of the extra
        // bits, where those start, and where they end.
        let mut by_symbol = [(0u32, 0u8, 0u8); DISTANCES];
        for (symbol, entry) in by_symbol.iter_mut().enumerate() {
            let (len, extra) = (distance_lengths[symbol], DISTANCE_EXTRA[symbol]);
            let least = (if symbol < 4 { symbol } else { 2 + symbol % 2 } as u32) << extra;
            *entry = (u32::from(distances[symbol]).wrapping_sub(least << len), len, len + extra);
        }
        let of_distance = |distance: u16| {
            let (code, start, end) = by_symbol[distance_symbol(distance)];
            (u64::from(code.wrapping_add(u32::from(distance.wrapping_sub(1)) << start)), end)
        };
        // Without a period, the codes of runs are those of lengths alone.
        let run = self.period.map_or((0, 0), of_distance);
        for (symbol, range) in length_symbols().filter(|(symbol, _)| lengths[*symbol] > 0) {
            let (code, len) = (u64::from(symbols[symbol]), lengths[symbol]);
            let with_extra = len + LENGTH_EXTRA[symbol];
            for (extra, length) in (0..).zip(range) {
                codes[RUN + length] = code | extra << len | run.0 << with_extra;
                lens[RUN + length] = with_extra + run.1;
            }
        }
        if self.period.is_none() {
            for (token, &found) in (MATCH..KINDS).zip(block.matches()) {
                let (length, distance) = (RUN + length_index(found), of_distance(found.distance));
                codes[token] = codes[length] | distance.0 << lens[length];
                lens[token] = lens[length] + distance.1;
            }
        }
    }
}

/// Each length symbol, and the lengths less 3 that it stands for.
fn length_symbols() -> impl Iterator<Item = (usize, Range<usize>)> {
    (END_OF_BLOCK + 1..).zip(LENGTH_STARTS.windows(2).map(|pair| pair[0]..pair[1]))
}

#[inline(always)]
fn length_index(found: Match) -> usize {
    (usize::from(found.len) - SHORTEST_MATCH) % (END - RUN)
}

#[inline(always)]
fn distance_symbol(distance: u16) -> usize {
    let offset = u32::from(distance.wrapping_sub(1));
    let extra = (offset | 2).ilog2() - 1;
    (2 * extra + (offset >> extra)) as usize % DISTANCES
}

/// Gives the number of tokens. `token` gives that of a match, which comes with its number.
#[inline(always)]
fn flatten(
    bytes: &[u8],
    block: &Block,
    list: &mut List,
    mut token: impl FnMut(usize, Match) -> usize,
) -> usize {
    let (mut at, mut len) = (block.range().start, 0);
    for (number, &found) in block.matches().iter().enumerate() {
        let literals = found.at as usize - at;
        widen(bytes, at, literals, list, len);
        len += literals;
        list[len % ROOM] = token(number, found) as u16;
        (at, len) = (found.at as usize + usize::from(found.len), len + 1);
    }
    let literals = block.range().end - at;
    widen(bytes, at, literals, list, len);
    len += literals;
    list[len] = END as u16;
    list[len + 1..][..PADDED_TO].fill(NOTHING as u16);
    (len + 1).next_multiple_of(PADDED_TO)
}

/// Makes tokens, from `len` of the list on, of at least `count` bytes from `at`.
#[inline(always)]
fn widen(bytes: &[u8], at: usize, count: usize, list: &mut List, len: usize) {
    let mut done = 0;
    while let Some(&group) = sixteen(bytes, at + done) {
        let room = &mut list[(len + done) % ROOM..][..GROUP];
        for i in 0..GROUP {
            room[i] = group[i].into();
        }
        done += GROUP;
        if done >= count {
            return;
        }
    }
    for (token, &byte) in list[len + done..].iter_mut().zip(&bytes[at + done..at + count]) {
        *token = byte.into();
    }
}

/// Counts the literals and runs of `list`, and adds the other matches, which are in `by_length`.
#[inline(always)]
fn count(list: &[u16], mut by_length: [u32; END - RUN]) -> [u32; LITERALS_AND_LENGTHS] {
    // Four tables, so that equal neighbours do not wait for each other.
    let mut tables = [[0u32; END + GROUP]; 4];
    for group in list.as_chunks::<4>().0 {
        for (table, &token) in tables.iter_mut().zip(group) {
            table[usize::from(token).min(END)] += 1;
        }
    }
    let total = |token: usize| tables.iter().map(|table| table[token]).sum::<u32>();
    let mut counts = [0; LITERALS_AND_LENGTHS];
    for literal in 0..RUN {
        counts[literal] = total(literal);
        by_length[literal] += total(RUN + literal);
    }
    counts[END_OF_BLOCK] = 1;
    for (symbol, range) in length_symbols() {
        counts[symbol] = by_length[range].iter().sum();
    }
    counts
}

#[inline(always)]
fn write_all<const N: usize>(
    list: &[u16],
    codes: &[u64; KINDS],
    lens: &[u8; KINDS],
    bits: &mut Bits,
) {
    for group in list.as_chunks::<N>().0 {
        let (mut joined, mut len) = (0, 0);
        for &token in group {
            joined |= codes[usize::from(token)].wrapping_shl(len);
            len += u32::from(lens[usize::from(token)]);
        }
        if len <= Bits::MOST {
            bits.put(joined, len);
        } else {
            for &token in std::hint::black_box(group) {
                bits.put(codes[usize::from(token)], lens[usize::from(token)].into());
            }
        }
    }
}
