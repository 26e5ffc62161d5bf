//! How much the encoder takes on at once, and the tables that have room for it.

use super::symbols::LONGEST_MATCH;

/// A cut costs some 20 bytes, which at this size is 1% of the least that deflate can make of it.
pub const SEGMENT: usize = 2 << 20;
const LONGEST_SEGMENT: usize = SEGMENT + SEGMENT / 2;

/// A block is full at this many literals and matches. Codes that adapt more often do not pay for
/// their headers.
pub const SYMBOLS: usize = 1 << 14;
/// The group of positions that fills a block may end in matches that span the segment.
pub const CAPACITY: usize = SYMBOLS + SYMBOLS / 6 + 256 + LONGEST_SEGMENT / LONGEST_MATCH;

/// A table that never passes through the stack, which may be small on the caller's thread.
pub fn boxed<T: Clone + Default, const N: usize>() -> Box<[T; N]> {
    vec![T::default(); N].try_into().unwrap_or_else(|_| unreachable!("the lengths are equal"))
}
