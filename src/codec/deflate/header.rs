//! The start of a dynamic block, which describes its codes.

use super::bits::Bits;
use super::hash::word;
use super::huffman::{codes, cost, lengths};
use super::symbols::{DISTANCES, LITERALS_AND_LENGTHS};
use crate::sys::simd::common_prefix;

/// The order in which a header gives the lengths of its own code.
const HEADER_ORDER: [usize; 19] =
    [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
/// The header's own alphabet, with room to spare for vectors.
const OWN_SYMBOLS: usize = 32;
const HEADER_EXTRA: [u8; OWN_SYMBOLS] = {
    let mut extra = [0; OWN_SYMBOLS];
    (extra[16], extra[17], extra[18]) = (2, 3, 7);
    extra
};
const ALL_SYMBOLS: usize = LITERALS_AND_LENGTHS + DISTANCES;

/// The code lengths of a dynamic block, run-length coded.
pub struct Header {
    /// How many lengths of literals, of distances and of the header's own code are given.
    given: [usize; 3],
    /// Symbols with the values of their extra bits.
    items: [(u8, u8); ALL_SYMBOLS],
    used: usize,
    counts: [u32; OWN_SYMBOLS],
    lengths: [u8; OWN_SYMBOLS],
}

impl Header {
    #[inline(always)]
    pub fn new(literals: &[u8], distances: &[u8]) -> Self {
        let given = |lengths: &[u8]| lengths.iter().rposition(|&len| len > 0).map_or(0, |i| i + 1);
        let given = [given(literals), given(distances), 0];
        let mut all = [0; ALL_SYMBOLS + 32];
        all[..given[0]].copy_from_slice(&literals[..given[0]]);
        all[given[0]..][..given[1]].copy_from_slice(&distances[..given[1]]);
        let items = [(0, 0); ALL_SYMBOLS];
        let mut header =
            Self { given, items, used: 0, counts: [0; OWN_SYMBOLS], lengths: [0; OWN_SYMBOLS] };
        let (mut at, end) = (0, given[0] + given[1]);
        all[end] = u8::MAX;
        while at < end {
            // A symbol repeats three zeros, or three more of any other length.
            let (len, ahead) = (all[at], word(&all[at..]));
            let repeated = std::hint::select_unpredictable(len == 0, 0xffff, 0xff_ffff);
            if (ahead ^ ahead >> 8) & repeated != 0 {
                header.push(len, 0);
                at += 1;
            } else {
                let count = 1 + common_prefix(&all, at + 1, 1, usize::MAX);
                header.push_run(len, count);
                at += count;
            }
        }
        header.lengths = lengths(&header.counts, 7);
        let last = HEADER_ORDER.iter().rposition(|&symbol| header.lengths[symbol] > 0);
        header.given[2] = last.map_or(0, |i| i + 1).max(4);
        header
    }

    #[inline]
    fn push_run(&mut self, len: u8, mut count: usize) {
        if len > 0 {
            self.push(len, 0);
            count -= 1;
        }
        while count > 0 {
            let (symbol, least, most) = match (len, count) {
                (_, ..3) => (len, 1, 1),
                (0, 11..) => (18, 11, 138),
                (0, _) => (17, 3, 10),
                _ => (16, 3, 6),
            };
            self.push(symbol, count.min(most) - least);
            count -= count.min(most);
        }
    }

    #[inline]
    fn push(&mut self, symbol: u8, extra: usize) {
        self.items[self.used] = (symbol, extra as u8);
        self.used += 1;
        self.counts[usize::from(symbol)] += 1;
    }

    pub fn cost(&self) -> usize {
        14 + 3 * self.given[2]
            + cost(&self.counts, &self.lengths)
            + cost(&self.counts, &HEADER_EXTRA)
    }

    #[inline(always)]
    pub fn write(&self, bits: &mut Bits) {
        let [literals, distances, own] = self.given;
        bits.put(((literals - 257) | (distances - 1) << 5 | (own - 4) << 10) as u64, 14);
        for &symbol in &HEADER_ORDER[..own] {
            bits.put(self.lengths[symbol].into(), 3);
        }
        let codes = codes(&self.lengths);
        bits.locally(
            #[inline(always)]
            |bits| {
                for &(symbol, extra) in &self.items[..self.used] {
                    let (symbol, extra) = (usize::from(symbol) % OWN_SYMBOLS, u64::from(extra));
                    let len = u32::from(self.lengths[symbol]);
                    bits.put(
                        u64::from(codes[symbol]) | extra << len,
                        len + u32::from(HEADER_EXTRA[symbol]),
                    );
                }
            },
        );
    }
}
