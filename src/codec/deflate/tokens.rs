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
/// How many matches get their tokens at once.
const BATCH: usize = 64;
/// No block has more tokens. An index modulo this needs no check.
const ROOM: usize = (4 * CAPACITY).next_power_of_two();
type List = [u16; ROOM + 2 * GROUP];

pub type Counts = ([u32; LITERALS_AND_LENGTHS], [u32; DISTANCES]);

pub struct Tokens {
    list: Box<List>,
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
        let (list, range, matches) = (&mut *self.list, block.range(), block.matches());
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
            counts.1[distance_tokens(period)[0] as usize - DISTANCE] = matches.len() as u32;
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
        let run = self.period.map_or((0, 0), |period| {
            join(&distance_tokens(period).map(|token| token as u16), codes)
        });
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

/// The tokens of a distance. The last two may be [`NOTHING`].
#[inline(always)]
fn distance_tokens(distance: u16) -> [u32; 3] {
    let offset = u32::from(distance.wrapping_sub(1));
    // The exponent is a logarithm that vector instructions can take.
    let extra = (((offset | 2) as i32 as f32).to_bits() >> 23) - 128;
    let low = extra.min(RAW_BITS);
    let marked = offset & ((1 << extra) - 1) | 1 << extra;
    [
        DISTANCE as u32 + 2 * extra + (offset >> extra),
        RAW as u32 + (offset & ((1 << low) - 1) | 1 << low),
        RAW as u32 + (marked >> low),
    ]
}

/// Gives the number of tokens.
#[inline(always)]
fn flatten<const RUNS: bool>(
    bytes: &[u8],
    range: Range<usize>,
    matches: &[Match],
    list: &mut List,
) -> usize {
    let (mut at, mut len) = (range.start as u32, 0);
    for matches in matches.chunks(BATCH) {
        // Apart from the loop below, this one can be made of vectors.
        let (mut tokens, mut used) = ([[0; 2]; BATCH], [1; BATCH]);
        for ((found, tokens), used) in matches.iter().zip(&mut tokens).zip(&mut used) {
            tokens[0] = u32::from(found.len) + (LENGTH - SHORTEST_MATCH) as u32;
            if !RUNS {
                let [symbol, low, high] = distance_tokens(found.distance);
                *tokens = [tokens[0] | symbol << 16, low | high << 16];
                *used = 2 + u32::from(low != NOTHING as u32) + u32::from(high != NOTHING as u32);
            }
        }
        for ((found, tokens), used) in matches.iter().zip(tokens).zip(used) {
            let literals = (found.at - at) as usize;
            let room = &mut list[len % ROOM..][..GROUP + 4];
            match bytes.get(at as usize..at as usize + GROUP) {
                Some(group) if literals <= GROUP => {
                    for i in 0..GROUP {
                        room[i] = group[i].into();
                    }
                }
                _ => widen(&bytes[at as usize..], literals, &mut list[len..]),
            }
            len += literals;
            let tokens = tokens.map(|pair| [pair as u16, (pair >> 16) as u16]);
            list[len % ROOM..][..4].copy_from_slice(tokens.as_flattened());
            (at, len) = (found.at + u32::from(found.len), len + used as usize);
        }
    }
    let literals = range.end - at as usize;
    widen(&bytes[at as usize..], literals, &mut list[len..]);
    len += literals;
    list[len..][..4].copy_from_slice(&[END, NOTHING, NOTHING, NOTHING].map(|token| token as u16));
    (len + 1).next_multiple_of(4)
}

/// Makes tokens of at least the first `count` bytes.
#[inline(always)]
fn widen(bytes: &[u8], count: usize, tokens: &mut [u16]) {
    let count = count.next_multiple_of(2 * GROUP).min(bytes.len());
    for (token, &byte) in tokens.iter_mut().zip(&bytes[..count]) {
        *token = byte.into();
    }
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
