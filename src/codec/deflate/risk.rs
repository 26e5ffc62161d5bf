//! What a block from the quick search may have lost against zlib, in bits.
//!
//! Measured values repeat at random, and on those the quick search does about as well as zlib. It
//! falls behind on computed ones, such as axes, grids and regridded fields, which give themselves
//! away by matches that resemble each other. The constants are fitted to the sizes that zlib gives on
//! real and on generated variables.

use super::block::Block;
use super::candidates::LONG_KEY;
use super::coding::Coding;
use super::effort::Effort;
use super::symbols::{LONGEST_MATCH, LONGEST_PERIOD, Match, SHORTEST_MATCH};

/// Matches that cost fewer bits than this are foreseeable.
const CHEAP: usize = 10;
/// About how many matches of a block are looked at.
const SAMPLES: usize = 96;
/// What any block may lose by chance.
const DOUBT: usize = 16;

pub fn of(block: &Block, coding: &Coding, effort: &Effort, has_planes: bool) -> usize {
    let (matches, symbols) = (block.matches().len(), block.symbols());
    // Where matches are foreseeable, their choice also decides what the literals cost.
    let cheapness = (CHEAP * matches).saturating_sub(coding.match_bits);
    let foreseeable = coding.cost * cheapness / (CHEAP * symbols).max(1);
    let missing_literals = (matches / 5).saturating_sub(symbols - matches);
    coding.match_bits * effort.missed / 1000
        + resemblance(block.matches(), has_planes)
        + foreseeable
        + 4 * missing_literals
        + DOUBT
}

/// Charges for each kind of match that is more common than in measured values.
fn resemblance(matches: &[Match], has_planes: bool) -> usize {
    // An odd step meets both matches of a pair that repeats.
    let step = (matches.len() / SAMPLES) | 1;
    let [mut same_distance, mut same_len, mut shortest, mut runs, mut long] = [0; 5];
    for three in matches.windows(3).step_by(step) {
        let (len, distance) = (usize::from(three[2].len), three[2].distance);
        let is_run = usize::from(distance) <= LONGEST_PERIOD;
        let is_repeated = (distance == three[1].distance) | (distance == three[0].distance);
        same_distance += usize::from(is_repeated & !is_run);
        same_len += usize::from((three[2].len == three[1].len) & (len > SHORTEST_MATCH));
        shortest += usize::from(has_planes & (len == SHORTEST_MATCH));
        runs += usize::from(is_run & (len < LONGEST_MATCH));
        long += usize::from(!is_run & (len >= LONG_KEY));
    }
    // The count, the sixteenths of all matches that are usual, and the bits for each one more.
    [(same_distance, 2, 6), (same_len, 6, 12), (shortest, 14, 16), (runs, 6, 2), (long, 13, 8)]
        .map(|(count, usual, bits)| {
            bits * (count * step).saturating_sub(matches.len() * usual / 16)
        })
        .iter()
        .sum()
}
