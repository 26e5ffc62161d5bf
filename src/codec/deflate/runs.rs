//! Finds runs of one value, which are all that most byte planes of real data have to offer.

use super::block::Block;
use super::hash::word;
use crate::sys::simd::{common_prefix, equal_bytes, widest};

const GROUP: usize = 64;
/// A run of fewer repeated bytes saves next to nothing.
const SHORTEST: usize = 4;

/// The size of the values that form runs in `bytes`, by a sample.
pub fn period(bytes: &[u8]) -> usize {
    let samples = || bytes.windows(16).step_by((bytes.len() / 128).max(32) | 1);
    let repeats = |period: usize| samples().filter(|it| word(it) == word(&it[period..])).count();
    let most = repeats(8);
    [1, 2, 4].into_iter().find(|&period| 4 * repeats(period) >= 3 * most).unwrap_or(8)
}

/// Adds runs to `block` until it is full or has reached `limit`.
pub fn extend(block: &mut Block, bytes: &[u8], limit: usize, period: usize) {
    widest(
        #[inline(always)]
        move || {
            let (mut list, start) = block.appender(limit);
            let (mut at, bytes) = (start.max(period), &bytes[..limit]);
            while list.has_room(at) {
                let (base, equal) = (at, repeats(bytes, at, period));
                let mut starts = (1..SHORTEST).fold(equal, |starts, by| starts & equal >> by);
                at += GROUP + 1 - SHORTEST;
                while starts != 0 {
                    let first = starts.trailing_zeros() as usize;
                    let len = (equal >> first).trailing_ones() as usize;
                    if first + len == GROUP {
                        let len = len + common_prefix(bytes, base + GROUP, period, usize::MAX);
                        at = list.push_long(base + first, len, period);
                        break;
                    }
                    at = at.max(list.push(base + first, len, period));
                    starts &= u64::MAX << (first + len);
                }
            }
            list.finish(at.min(limit));
        },
    );
}

/// Which bytes of the group from `at` equal those `period` before them.
#[inline(always)]
fn repeats(bytes: &[u8], at: usize, period: usize) -> u64 {
    let (ahead, behind) = (&bytes[at..], &bytes[at - period..]);
    match (ahead.first_chunk::<GROUP>(), behind.first_chunk()) {
        (Some(ahead), Some(behind)) => equal_bytes(ahead, behind),
        _ => ahead.iter().zip(behind).rfold(0, |equal, (a, b)| equal << 1 | u64::from(a == b)),
    }
}
