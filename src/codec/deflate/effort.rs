//! How hard each level works. The aim is zlib's size at the same level, in the least time.

use super::symbols::WINDOW;

/// The limits of a thorough search, which are zlib's.
#[derive(Clone, Copy)]
pub struct Depth {
    /// How many earlier occurrences are tried at a position.
    pub links: u32,
    /// A match this long ends the search.
    pub enough: usize,
    /// A match shorter than this yields to a longer one at the next byte.
    pub lazy: usize,
    /// After a match this long, the search at the next byte tries a quarter as many.
    pub good: usize,
    /// The inside of a longer match cannot be the start of a later one's source.
    pub entered: usize,
}

impl Depth {
    pub fn is_greedy(&self) -> bool {
        self.lazy == 0
    }

    /// The farthest that a match of three bytes is taken from.
    pub fn farthest_short(&self) -> usize {
        if self.is_greedy() { WINDOW } else { 4096 }
    }
}

/// The limits of a quick search.
#[derive(Clone, Copy)]
pub struct Patience {
    /// Of a slot's number in its tables, however short the planes are.
    pub fewest_bits: u32,
    /// From so many starts in a group on, the long key is used for the next.
    pub crowded: u32,
    /// How many earlier occurrences of a long match are tried.
    pub links: usize,
    /// What such a try costs for each byte of the match, if each byte searched earns one.
    pub price: isize,
}

#[derive(Clone, Copy)]
pub struct Effort {
    pub depth: Depth,
    pub patience: Patience,
    /// How many thousandths of the stream may be spent to save time.
    pub allowance: usize,
    /// How many thousandths of what its matches cost the quick search is taken to lose.
    pub missed: usize,
    /// How many hundredths of the cost of runs are saved by matches that start or end inside one,
    /// which no survey sees.
    pub unseen: usize,
    /// At how many places the first block is surveyed.
    pub probes: usize,
    /// Whether what zlib is likely to lose by chance matches may be spent. That is a rough figure,
    /// for which only the first level has the margin.
    pub counts_on_chance: bool,
}

impl Effort {
    /// None for level 0, which only stores.
    pub fn of(level: u32, has_planes: bool) -> Option<Self> {
        // The pairs are for whole elements, and for byte planes.
        #[rustfmt::skip]
        let (links, enough, lazy, good, entered, allowance, missed, unseen) = match level {
            0 => return None,
            1 => (   4,   8,   0,  0,   4, 35, [ 40,  36], [ 0,  0]),
            2 => (   8,  16,   0,  0,   5, 14, [ 80,  18], [ 6,  0]),
            3 => (  32,  32,   0,  0,   6, 14, [100,  36], [ 6,  0]),
            4 => (  16,  16,   4,  4, 258, 14, [100,  18], [ 8,  0]),
            5 => (  32,  32,  16,  8, 258, 12, [150,  36], [26, 20]),
            6 => ( 128, 128,  16,  8, 258, 10, [200,  48], [26, 20]),
            7 => ( 256, 128,  32,  8, 258, 10, [250,  70], [36, 30]),
            8 => (1024, 258, 128, 32, 258,  8, [300, 100], [46, 40]),
            _ => (4096, 258, 258, 32, 258,  8, [300, 100], [46, 40]),
        };
        let patience = match level {
            1 if has_planes => Patience { fewest_bits: 12, crowded: 112, links: 8, price: 64 },
            1 => Patience { fewest_bits: 13, crowded: 64, links: 8, price: 28 },
            _ => Patience { fewest_bits: 13, crowded: 0, links: 16, price: 1 },
        };
        let probes = if level == 1 { 128 } else { 256 };
        let [missed, unseen] = [missed, unseen].map(|pair| pair[usize::from(has_planes)]);
        let depth = Depth { links, enough, lazy, good, entered };
        Some(Self {
            depth,
            patience,
            allowance,
            missed,
            unseen,
            probes,
            counts_on_chance: level == 1,
        })
    }

    /// The allowance on a block that costs this much.
    pub fn earnings(&self, cost: usize) -> usize {
        cost * self.allowance / 1000
    }

    /// Whether a block that is half matches can afford the quick search by itself, as most then do.
    pub fn trusts_quick(&self) -> bool {
        self.missed <= 2 * self.allowance
    }
}
