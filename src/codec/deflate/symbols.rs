//! The alphabets of RFC 1951.

pub const END_OF_BLOCK: usize = 256;
/// Literals, the end of a block and lengths. The last two only take part in the fixed code.
pub const LITERALS_AND_LENGTHS: usize = 288;
pub const DISTANCES: usize = 32;
pub const SHORTEST_MATCH: usize = 3;
pub const LONGEST_MATCH: usize = 258;
/// A match at up to this distance is a run of one value.
pub const LONGEST_PERIOD: usize = 8;

pub const WINDOW: usize = 1 << 15;

/// The number of extra bits after each literal or length symbol.
pub const LENGTH_EXTRA: [u8; LITERALS_AND_LENGTHS] = {
    let mut extra = [0; LITERALS_AND_LENGTHS];
    let mut symbol = 265;
    while symbol < 285 {
        extra[symbol] = ((symbol - 261) / 4) as u8;
        symbol += 1;
    }
    extra
};

/// The least length, less 3, of each length symbol from 257 on; then the end of the last.
pub const LENGTH_STARTS: [usize; 30] = {
    let mut starts = [0; 30];
    let mut i = 1;
    while i < 28 {
        starts[i] = starts[i - 1] + (1 << LENGTH_EXTRA[END_OF_BLOCK + i]);
        i += 1;
    }
    (starts[28], starts[29]) = (255, 256);
    starts
};

pub const DISTANCE_EXTRA: [u8; DISTANCES] = {
    let mut extra = [0; DISTANCES];
    let mut symbol = 4;
    while symbol < 30 {
        extra[symbol] = (symbol / 2 - 1) as u8;
        symbol += 1;
    }
    extra
};

/// The code lengths of a block with the fixed code.
pub const FIXED_LENGTHS: [u8; LITERALS_AND_LENGTHS] = {
    let mut lengths = [0; LITERALS_AND_LENGTHS];
    let mut symbol = 0;
    while symbol < LITERALS_AND_LENGTHS {
        lengths[symbol] = match symbol {
            144..256 => 9,
            256..280 => 7,
            _ => 8,
        };
        symbol += 1;
    }
    lengths
};
pub const FIXED_DISTANCE_LENGTHS: [u8; DISTANCES] = [5; DISTANCES];

#[derive(Clone, Copy, Default)]
pub struct Match {
    pub at: u32,
    pub len: u16,
    pub distance: u16,
}
