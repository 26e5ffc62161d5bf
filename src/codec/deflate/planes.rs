//! Finds a byte plane that repeats the one before, as the high bytes of small signed integers do.
//!
//! Such planes have few kinds of bytes, so a search meets many short matches before that source.

use super::block::Block;
use super::symbols::{LONGEST_MATCH, WINDOW};

/// Covers the rest of a plane, up to `limit`, if that equals the plane before and is not cheaper as runs.
pub fn extend_by_copy(block: &mut Block, bytes: &[u8], limit: usize, plane: usize) -> bool {
    let at = block.range().end;
    if plane > at.min(WINDOW) || limit < at + LONGEST_MATCH {
        return false;
    }
    let own = &bytes[at..limit];
    let changes =
        || own.iter().zip(&own[1..]).map(|(a, b)| u32::from(a != b)).sum::<u32>() as usize;
    if *own != bytes[at - plane..limit - plane] || changes() < 2 * own.len() / LONGEST_MATCH {
        return false;
    }
    let (mut list, _) = block.appender(limit);
    list.push_long(at, own.len(), plane);
    list.finish(limit);
    true
}
