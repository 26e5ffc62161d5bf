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

    /// A quarter as deep, if that is still deep enough to miss little.
    pub fn shallower(self) -> Option<Self> {
        (self.links >= 32).then_some(Self { links: self.links / 4, ..self })
    }

    /// The farthest that a match of three bytes is taken from.
    pub fn farthest_short(&self) -> usize {
        if self.is_greedy() { WINDOW } else { 4096 }
    }
}

#[derive(Clone, Copy)]
pub struct Effort {
    pub depth: Depth,
    /// How many thousandths of the stream may be spent to save time.
    pub allowance: usize,
    /// How many hundredths of what matches save the quick search is taken to miss: in whole
    /// elements, and in byte planes.
    pub missed: [usize; 2],
    /// Likewise, how much of the cost of runs is saved by matches that start or end inside one,
    /// which no survey sees.
    pub unseen: [usize; 2],
    /// At how many places the first block is surveyed.
    pub probes: usize,
    /// Whether what zlib is likely to lose by chance matches may be spent. That is a rough figure,
    /// for which only the first level has the margin.
    pub counts_on_chance: bool,
}

impl Effort {
    /// None for level 0, which only stores.
    pub fn of(level: u32) -> Option<Self> {
        #[rustfmt::skip]
        let (links, enough, lazy, good, entered, allowance, missed, unseen, probes) = match level {
            0 => return None,
            1 => (   4,   8,   0,  0,   4, 35, [ 6,  6], [ 0,  0], 128),
            2 => (   8,  16,   0,  0,   5, 14, [14, 10], [ 6,  0], 256),
            3 => (  32,  32,   0,  0,   6, 14, [16, 12], [ 6,  0], 256),
            4 => (  16,  16,   4,  4, 258, 14, [20, 13], [ 8,  0], 256),
            5 => (  32,  32,  16,  8, 258, 12, [25, 20], [26, 20], 256),
            6 => ( 128, 128,  16,  8, 258, 10, [30, 25], [26, 20], 256),
            7 => ( 256, 128,  32,  8, 258, 10, [40, 35], [36, 30], 256),
            8 => (1024, 258, 128, 32, 258,  8, [50, 45], [46, 40], 256),
            _ => (4096, 258, 258, 32, 258,  8, [50, 45], [46, 40], 256),
        };
        let depth = Depth { links, enough, lazy, good, entered };
        Some(Self { depth, allowance, missed, unseen, probes, counts_on_chance: level == 1 })
    }

    /// The allowance on a block that costs this much.
    pub fn earnings(&self, cost: usize) -> usize {
        cost * self.allowance / 1000
    }
}
