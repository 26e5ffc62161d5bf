//! Huffman codes of limited length, and the header that describes them.

use super::bits::Bits;
use super::symbols::{DISTANCES, LITERALS_AND_LENGTHS};

pub const LONGEST_CODE: usize = 15;
const SYMBOL_BITS: u32 = 9;

/// The code length of each symbol, at most `limit`. Counts must be below 2^23.
pub fn lengths<const N: usize>(counts: &[u32; N], limit: usize) -> [u8; N] {
    let (sorted, used) = by_count(counts);
    let symbol = |key: u32| (key % (1 << SYMBOL_BITS)) as usize;
    let mut lengths = [0; N];
    if used < 2 {
        // Not every reader takes a code with fewer than two symbols.
        lengths[0] = 1;
        lengths[symbol(sorted[0]).max(1)] = 1;
        return lengths;
    }
    let mut rarest_first = sorted[..used].iter();
    for (len, &leaves) in leaves_by_depth(&sorted, used, limit).iter().enumerate().rev() {
        for &key in rarest_first.by_ref().take(leaves) {
            lengths[symbol(key)] = len as u8;
        }
    }
    lengths
}

/// The symbols in use as keys of count and symbol, rarest first, and their number.
fn by_count<const N: usize>(counts: &[u32; N]) -> ([u32; N], usize) {
    /// Small counts, which are most of those in a small block, are sorted by counting.
    const BUCKETS: usize = 32;
    let (mut keys, mut used) = ([0; N], 0);
    for (symbol, &count) in (0..).zip(counts) {
        keys[used] = count << SYMBOL_BITS | symbol;
        used += usize::from(count > 0);
    }
    let bucket = |key: u32| ((key >> SYMBOL_BITS) as usize).min(BUCKETS - 1);
    let mut starts = [0; BUCKETS + 1];
    keys[..used].iter().for_each(|&key| starts[bucket(key) + 1] += 1);
    (1..BUCKETS).for_each(|i| starts[i] += starts[i - 1]);
    let (mut sorted, large) = ([0; N], starts[BUCKETS - 1]);
    for &key in &keys[..used] {
        sorted[starts[bucket(key)]] = key;
        starts[bucket(key)] += 1;
    }
    sorted[large..used].sort_unstable();
    (sorted, used)
}

/// How many codes of each length there are. Nodes arise in order of weight, so two queues suffice.
fn leaves_by_depth<const N: usize>(sorted: &[u32; N], used: usize, limit: usize) -> [usize; 16] {
    let (mut weights, mut parents) = ([u32::MAX; N], [0u16; N]);
    let (mut leaf, mut inner) = (0, 0);
    for node in 0..used - 1 {
        let mut sum = 0;
        for _ in 0..2 {
            let leaf_weight = if leaf < used { sorted[leaf] >> SYMBOL_BITS } else { u32::MAX };
            let take_inner = weights[inner] < leaf_weight;
            sum += weights[inner].min(leaf_weight);
            // Until `inner` is taken, a later node overwrites this.
            parents[inner] = node as u16;
            inner += usize::from(take_inner);
            leaf += usize::from(!take_inner);
        }
        weights[node] = sum;
    }
    // From the root down, each inner node turns one leaf into two that are a level deeper. A node
    // that is too deep takes the deepest leaf that may still be split.
    let (mut leaves, mut depths) = ([0; 16], [0u8; N]);
    leaves[1] = 2;
    for node in (0..used - 2).rev() {
        depths[node] = depths[usize::from(parents[node])] + 1;
        let mut depth = usize::from(depths[node]).min(limit - 1);
        while leaves[depth] == 0 {
            depth -= 1;
        }
        leaves[depth] -= 1;
        leaves[depth + 1] += 2;
    }
    leaves
}

/// The code of each symbol, ready to be written lowest bit first.
pub struct Codes<const N: usize> {
    pub bits: [u64; N],
    pub lens: [u32; N],
}

impl<const N: usize> Codes<N> {
    /// The canonical code for `lengths`. Symbols without a length get no bits.
    pub fn new(lengths: &[u8; N]) -> Self {
        let mut next = [0u32; 17];
        lengths.iter().for_each(|&len| next[usize::from(len % 16) + 1] += 2);
        next[1] = 0;
        (2..16).for_each(|len| next[len] += 2 * next[len - 1]);
        let mut codes = Self { bits: [0; N], lens: lengths.map(u32::from) };
        for (bits, &len) in codes.bits.iter_mut().zip(lengths) {
            let code = &mut next[usize::from(len % 16)];
            let [low, high] = (*code as u16).to_le_bytes().map(|byte| REVERSED[usize::from(byte)]);
            *bits = u64::from(u16::from_le_bytes([high, low])) >> (16 - len);
            *code += 1;
        }
        codes
    }
}

const REVERSED: [u8; 256] = {
    let mut reversed = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        reversed[byte] = (byte as u8).reverse_bits();
        byte += 1;
    }
    reversed
};

/// How many bits the symbols in `counts` take.
pub fn cost<const N: usize>(counts: &[u32; N], lengths: &[u8; N]) -> usize {
    counts.iter().zip(lengths).map(|(&count, &len)| count * u32::from(len)).sum::<u32>() as usize
}

/// The order in which a header gives the lengths of its own code.
const HEADER_ORDER: [usize; 19] =
    [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
const HEADER_EXTRA: [u8; 19] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 3, 7];
const ALL_SYMBOLS: usize = LITERALS_AND_LENGTHS + DISTANCES;

/// The code lengths of a dynamic block, run-length coded.
pub struct Header {
    /// How many lengths of literals, of distances and of the header's own code are given.
    given: [usize; 3],
    /// Symbols with the values of their extra bits.
    items: [(u8, u8); ALL_SYMBOLS],
    used: usize,
    counts: [u32; 19],
    lengths: [u8; 19],
}

impl Header {
    pub fn new(literals: &[u8], distances: &[u8]) -> Self {
        let given = |lengths: &[u8]| lengths.iter().rposition(|&len| len > 0).map_or(0, |i| i + 1);
        let given = [given(literals), given(distances), 0];
        let mut all = [0; ALL_SYMBOLS];
        all[..given[0]].copy_from_slice(&literals[..given[0]]);
        all[given[0]..][..given[1]].copy_from_slice(&distances[..given[1]]);
        let items = [(0, 0); ALL_SYMBOLS];
        let mut header = Self { given, items, used: 0, counts: [0; 19], lengths: [0; 19] };
        for run in all[..given[0] + given[1]].chunk_by(|a, b| a == b) {
            header.push_run(run[0], run.len());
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

    pub fn write(&self, bits: &mut Bits) {
        let [literals, distances, own] = self.given;
        bits.put(((literals - 257) | (distances - 1) << 5 | (own - 4) << 10) as u64, 14);
        for &symbol in &HEADER_ORDER[..own] {
            bits.put(self.lengths[symbol].into(), 3);
        }
        let codes = Codes::new(&self.lengths);
        bits.locally(|bits| {
            for &(symbol, extra) in &self.items[..self.used] {
                let (symbol, extra) = (usize::from(symbol), u64::from(extra));
                let len = codes.lens[symbol];
                bits.put(codes.bits[symbol] | extra << len, len + u32::from(HEADER_EXTRA[symbol]));
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::lengths;

    #[test]
    fn the_code_is_optimal_where_the_limit_allows() {
        assert_eq!(lengths(&[5, 0, 1, 1, 2, 40], 15), [2, 0, 4, 4, 3, 1]);
        assert_eq!(lengths(&[0, 0, 9], 15), [1, 0, 1]);
    }

    #[test]
    fn the_deepest_tree_is_cut_to_a_complete_code() {
        let mut fibonacci = [1; 30];
        (2..30).for_each(|i| fibonacci[i] = fibonacci[i - 1] + fibonacci[i - 2]);
        for limit in [7, 15] {
            let lengths = lengths(&fibonacci, limit);
            assert_eq!(usize::from(lengths[0]), limit);
            assert!(lengths.is_sorted_by(|a, b| a >= b));
            assert_eq!(lengths.iter().map(|len| 1 << (15 - len)).sum::<u32>(), 1 << 15);
        }
    }
}
