//! Huffman codes of limited length. Small chunks need several each, so this is made to be quick.

use crate::sys::simd::equal_bytes;
use std::hint::select_unpredictable as select;

pub const LONGEST_CODE: usize = 15;
/// Up to this many symbols are sorted by comparing each with all.
const FEW: usize = 24;
/// The weight of what does not exist, which is never the lighter.
const NO_WEIGHT: u16 = u16::MAX;

/// The code length of each symbol, at most `limit`. `N` is a multiple of 32, and the counts add up
/// to less than 2^15.
#[inline(always)]
pub fn lengths<const N: usize>(counts: &[u32; N], limit: usize) -> [u8; N] {
    match N {
        ..=32 => lengths_within::<N, 64>(counts, limit),
        _ => lengths_within::<N, 512>(counts, limit),
    }
}

/// `ROOM` is a power of two above `N + 1`, so that an index modulo it needs no check.
#[inline(always)]
fn lengths_within<const N: usize, const ROOM: usize>(counts: &[u32; N], limit: usize) -> [u8; N] {
    let mut sorted = Sorted { symbols: [0; ROOM], counts: [NO_WEIGHT; ROOM], used: 0 };
    sorted.take(counts);
    let mut lengths = [0; N];
    if sorted.used < 2 {
        // Not every reader takes a code with fewer than two symbols.
        lengths[0] = 1;
        lengths[usize::from(sorted.symbols[0]).max(1)] = 1;
        return lengths;
    }
    let mut rarest_first = sorted.symbols.iter();
    for (len, &leaves) in sorted.leaves_by_depth(limit).iter().enumerate().rev() {
        for &symbol in rarest_first.by_ref().take(leaves) {
            lengths[usize::from(symbol)] = len as u8;
        }
    }
    lengths
}

/// The symbols in use, rarest first. Counts that differ by under a sixteenth may be out of order,
/// which costs next to nothing.
struct Sorted<const ROOM: usize> {
    symbols: [u16; ROOM],
    counts: [u16; ROOM],
    used: usize,
}

impl<const ROOM: usize> Sorted<ROOM> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, counts: &[u32; N]) {
        // The exponent and four more bits, from 1 for a count of 1.
        let mut buckets = [0; N];
        for (bucket, &count) in buckets.iter_mut().zip(counts) {
            *bucket = ((count as i32 as f32).to_bits() >> 19).saturating_sub(127 * 16 - 1) as u8;
        }
        let (mut symbols, mut used) = ([0u16; ROOM], 0);
        for (first, buckets) in (0..).step_by(32).zip(buckets.as_chunks().0) {
            let mut in_use = !equal_bytes(buckets, &[0; 32]) as u32;
            while in_use != 0 {
                symbols[used % ROOM] = first + in_use.trailing_zeros() as u16;
                used += 1;
                in_use &= in_use - 1;
            }
        }
        self.used = used;
        let symbols = symbols[..used].iter().map(|&symbol| usize::from(symbol));
        let mut put = |place: usize, symbol: usize| {
            self.symbols[place % ROOM] = symbol as u16;
            self.counts[place % ROOM] = counts[symbol] as u16;
        };

        if used <= FEW {
            let mut keys = [i32::MAX; FEW];
            for (key, symbol) in keys.iter_mut().zip(symbols.clone()) {
                *key = (counts[symbol] << 16) as i32 | symbol as i32;
            }
            for (&key, symbol) in keys.iter().zip(symbols) {
                put(keys.iter().map(|&other| u32::from(other < key)).sum::<u32>() as usize, symbol);
            }
            return;
        }
        let (mut starts, mut ranks) = ([0u16; 256], [0u16; ROOM]);
        for (rank, symbol) in ranks.iter_mut().zip(symbols.clone()) {
            let size = &mut starts[usize::from(buckets[symbol])];
            (*rank, *size) = (*size, *size + 1);
        }
        let mut before = 0;
        for start in &mut starts {
            before += std::mem::replace(start, before);
        }
        for (&rank, symbol) in ranks.iter().zip(symbols) {
            put(usize::from(starts[usize::from(buckets[symbol])] + rank), symbol);
        }
    }

    /// How many codes of each length there are. Nodes arise in order of weight, so two queues suffice.
    #[inline(always)]
    fn leaves_by_depth(&self, limit: usize) -> [usize; 16] {
        let (mut weights, mut first_children) = ([NO_WEIGHT; ROOM], [0u16; ROOM]);
        let (nodes, mut leaf, mut inner) = ((self.used - 1) % ROOM, 0, 0);
        for node in 0..nodes {
            let [leaf_0, leaf_1] = [0, 1].map(|i| u32::from(self.counts[(leaf + i) % ROOM]));
            let [inner_0, inner_1] = [0, 1].map(|i| u32::from(weights[(inner + i) % ROOM]));
            let takes_one = leaf_0 <= inner_1;
            let takes_two = takes_one & (leaf_1 <= inner_0);
            weights[node] =
                (select(takes_one, leaf_0, inner_1) + select(takes_two, leaf_1, inner_0)) as u16;
            first_children[node] = inner as u16;
            let leaves = usize::from(takes_one) + usize::from(takes_two);
            (leaf, inner) = (leaf + leaves, inner + 2 - leaves);
        }
        // From the root down, each inner node turns one leaf into two that are a level deeper. The
        // nodes of a level are adjacent. One that is too deep takes the deepest leaf that may be split.
        let (mut leaves, mut first, mut depth) = ([0; 16], nodes - 1, 1);
        leaves[1] = 2;
        while first > 0 {
            let mut left = first - usize::from(first_children[first]);
            first -= left;
            while left > 0 {
                let deepest =
                    (1..=depth).rfind(|&at| leaves[at] > 0).expect("the limit has room for all");
                let split = if deepest == depth { left.min(leaves[depth]) } else { 1 };
                leaves[deepest] -= split;
                leaves[deepest + 1] += 2 * split;
                left -= split;
            }
            depth = (depth + 1).min(limit - 1);
        }
        leaves
    }
}

/// The canonical code for `lengths`, ready to be written lowest bit first. `N` is a multiple of 32.
#[inline(always)]
pub fn codes<const N: usize>(lengths: &[u8; N]) -> [u16; N] {
    // Each code is kept in the upper of 16 bits. The halves of the alphabet do not wait for each other.
    let (mut next, mut code) = ([[0u32; 16]; 2], 0);
    for len in 1..16 {
        for (next, half) in next.iter_mut().zip(lengths.chunks_exact(N / 2)) {
            next[usize::from(len)] = code;
            let counts =
                half.as_chunks().0.iter().map(|some| equal_bytes(some, &[len; 16]).count_ones());
            code += counts.sum::<u32>() << (16 - len);
        }
    }
    let mut codes = [0; N];
    for i in 0..N / 2 {
        for (next, symbol) in next.iter_mut().zip([i, N / 2 + i]) {
            let len = lengths[symbol] % 16;
            codes[symbol] = next[usize::from(len)] as u16;
            next[usize::from(len)] += 1 << 16 >> len;
        }
    }
    for code in &mut codes {
        *code = code.reverse_bits();
    }
    codes
}

/// How many bits the symbols in `counts` take.
#[inline(always)]
pub fn cost(counts: &[u32], lengths: &[u8]) -> usize {
    counts.iter().zip(lengths).map(|(&count, &len)| count * u32::from(len)).sum::<u32>() as usize
}

#[cfg(test)]
mod tests {
    use super::{cost, lengths};
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    fn padded<const N: usize>(counts: &[u32]) -> [u32; N] {
        std::array::from_fn(|i| counts.get(i).copied().unwrap_or(0))
    }

    fn is_complete(lengths: &[u8]) -> bool {
        lengths.iter().filter(|&&len| len > 0).map(|len| 1 << (15 - len)).sum::<u32>() == 1 << 15
    }

    #[test]
    fn the_code_is_optimal_where_the_limit_allows() {
        assert_eq!(lengths::<32>(&padded(&[5, 0, 1, 1, 2, 40]), 15)[..6], [2, 0, 4, 4, 3, 1]);
        assert_eq!(lengths::<32>(&padded(&[0, 0, 9]), 15)[..3], [1, 0, 1]);
    }

    #[test]
    fn the_deepest_tree_is_cut_to_a_complete_code() {
        let mut fibonacci = [1; 21];
        (2..21).for_each(|i| fibonacci[i] = fibonacci[i - 1] + fibonacci[i - 2]);
        for limit in [7, 15] {
            let lengths = &lengths::<32>(&padded(&fibonacci), limit)[..21];
            assert_eq!(usize::from(lengths[0]), limit);
            assert!(lengths.is_sorted_by(|a, b| a >= b));
            assert!(is_complete(lengths));
        }
    }

    #[test]
    fn the_rough_order_costs_under_half_a_percent() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (used, skew) = (random.usize(2..=288), random.i32(1..30));
            let shares: Vec<f64> = (0..used).map(|_| random.f64().powi(skew)).collect();
            let scale = random.f64() * 30_000.0 / shares.iter().sum::<f64>();
            let counts: Vec<u32> = shares.iter().map(|share| 1 + (share * scale) as u32).collect();

            let (mut heap, mut optimal): (BinaryHeap<_>, _) =
                (counts.iter().copied().map(Reverse).collect(), 0);
            while let (Some(Reverse(a)), Some(Reverse(b))) = (heap.pop(), heap.pop()) {
                optimal += (a + b) as usize;
                heap.push(Reverse(a + b));
            }
            let lengths = lengths::<288>(&padded(&counts), 15);
            assert!(is_complete(&lengths) && !lengths[..used].contains(&0), "{counts:?}");
            assert!(cost(&counts, &lengths) <= optimal + optimal / 200, "{counts:?}");
        }
    }
}
