//! The codes that suit a block, and the cheapest way to write it.

use super::bits::Bits;
use super::huffman::{self, Header, LONGEST_CODE};
use super::symbols::*;
use super::tokens::{Counts, Tokens};

pub struct Coding {
    pub lengths: [u8; LITERALS_AND_LENGTHS],
    distance_lengths: [u8; DISTANCES],
    /// None for the fixed code.
    header: Option<Header>,
    /// Of the whole block, in bits.
    pub cost: usize,
}

impl Coding {
    pub fn new((counts, distance_counts): &Counts) -> Self {
        let cost = |lengths: &_, distance_lengths: &_| {
            huffman::cost(counts, lengths) + huffman::cost(distance_counts, distance_lengths)
        };
        let lengths = huffman::lengths(counts, LONGEST_CODE);
        let distance_lengths = huffman::lengths(distance_counts, LONGEST_CODE);
        let header = Header::new(&lengths, &distance_lengths);
        let either = 3 + cost(&LENGTH_EXTRA, &DISTANCE_EXTRA);
        let dynamic = either + header.cost() + cost(&lengths, &distance_lengths);
        let fixed = either + cost(&FIXED_LENGTHS, &FIXED_DISTANCE_LENGTHS);
        if fixed <= dynamic {
            let (lengths, distance_lengths) = (FIXED_LENGTHS, FIXED_DISTANCE_LENGTHS);
            return Self { lengths, distance_lengths, header: None, cost: fixed };
        }
        Self { lengths, distance_lengths, header: Some(header), cost: dynamic }
    }

    /// The mean length of a literal's code, rounded.
    pub fn literal_bits(&self, (counts, _): &Counts) -> usize {
        let literals = || counts.iter().zip(self.lengths).take(END_OF_BLOCK);
        let count: u32 = literals().map(|(count, _)| count).sum();
        let bits: u32 = literals().map(|(count, len)| count * u32::from(len)).sum();
        ((bits + count / 2) / count.max(1)) as usize
    }

    pub fn write(&self, tokens: &mut Tokens, last: bool, bits: &mut Bits) {
        bits.put(if self.header.is_some() { 0b100 } else { 0b010 } | u64::from(last), 3);
        self.header.iter().for_each(|header| header.write(bits));
        tokens.write(&self.lengths, &self.distance_lengths, bits);
    }
}
