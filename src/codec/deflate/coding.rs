//! The codes that suit a block, and the cheapest way to write it.

use super::bits::Bits;
use super::header::Header;
use super::huffman::{self, LONGEST_CODE};
use super::symbols::*;
use crate::sys::simd::widest;

/// How often each symbol of the two alphabets occurs in a block.
pub type Counts = ([u32; LITERALS_AND_LENGTHS], [u32; DISTANCES]);

pub struct Coding {
    pub lengths: [u8; LITERALS_AND_LENGTHS],
    pub distance_lengths: [u8; DISTANCES],
    /// None for the fixed code.
    header: Option<Header>,
    /// Of the whole block, in bits.
    pub cost: usize,
    /// The part of that in matches, with codes of their own.
    pub match_bits: usize,
}

impl Coding {
    pub fn new(counts: &Counts) -> Self {
        widest(
            #[inline(always)]
            || Self::of(counts),
        )
    }

    #[inline(always)]
    fn of((counts, distance_counts): &Counts) -> Self {
        let mut lengths = huffman::lengths(counts, LONGEST_CODE);
        let mut distance_lengths = huffman::lengths(distance_counts, LONGEST_CODE);
        let header = Header::new(&lengths, &distance_lengths);
        let literal_bits = |lengths: &[u8]| huffman::cost(&counts[..END_OF_BLOCK], lengths);
        let match_bits = |lengths: &[u8], distance_lengths| {
            huffman::cost(&counts[END_OF_BLOCK..], &lengths[END_OF_BLOCK..])
                + huffman::cost(distance_counts, distance_lengths)
        };
        let extra = match_bits(&LENGTH_EXTRA, &DISTANCE_EXTRA);
        let own = match_bits(&lengths, &distance_lengths);
        let dynamic = header.cost() + literal_bits(&lengths) + own;
        let fixed =
            literal_bits(&FIXED_LENGTHS) + match_bits(&FIXED_LENGTHS, &FIXED_DISTANCE_LENGTHS);
        if fixed <= dynamic {
            (lengths, distance_lengths) = (FIXED_LENGTHS, FIXED_DISTANCE_LENGTHS);
        }
        let (cost, header) = (3 + extra + dynamic.min(fixed), (dynamic < fixed).then_some(header));
        Self { lengths, distance_lengths, header, cost, match_bits: extra + own }
    }

    /// The mean length of a literal's code, rounded.
    pub fn literal_bits(&self, (counts, _): &Counts) -> usize {
        let literals = || counts.iter().zip(self.lengths).take(END_OF_BLOCK);
        let count: u32 = literals().map(|(count, _)| count).sum();
        let bits: u32 = literals().map(|(count, len)| count * u32::from(len)).sum();
        ((bits + count / 2) / count.max(1)) as usize
    }

    #[inline(always)]
    pub fn write_header(&self, last: bool, bits: &mut Bits) {
        bits.put(if self.header.is_some() { 0b100 } else { 0b010 } | u64::from(last), 3);
        if let Some(header) = &self.header {
            header.write(bits);
        }
    }
}
