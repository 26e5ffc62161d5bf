//! What the tables of earlier positions share. They keep the low 16 bits of a position, so any
//! entry may be stale, and is only a guess.

use super::sizes::boxed;

/// Positions this far apart look the same.
pub const WRAP: usize = 1 << 16;

/// The latest position with each hash.
pub struct Heads {
    slots: Box<[u16; WRAP]>,
    bits: u32,
}

impl Heads {
    pub fn new() -> Self {
        Self { slots: boxed(), bits: 1 }
    }

    /// Forgets everything. A table for few `entries` is small, and so quick to clear.
    pub fn clear(&mut self, entries: usize, most_bits: u32) {
        self.bits = (entries.max(64).ilog2() + 3).min(most_bits);
        self.slots[..1 << self.bits].fill(0);
    }

    /// The table as plain values, which the compiler keeps in registers. It hashes `key` bytes.
    #[inline(always)]
    pub fn keyed(&mut self, key: usize) -> Keyed<'_> {
        let factor = 0x9e37_79b9_7f4a_7c15 << (64 - 8 * key);
        Keyed { slots: &mut self.slots, factor, shift: 64 - self.bits }
    }
}

pub struct Keyed<'a> {
    slots: &'a mut [u16; WRAP],
    factor: u64,
    shift: u32,
}

impl Keyed<'_> {
    #[inline(always)]
    pub fn slot(&mut self, word: u64) -> &mut u16 {
        &mut self.slots[(word.wrapping_mul(self.factor) >> self.shift) as usize % WRAP]
    }
}

/// The first eight of `bytes`.
#[inline(always)]
pub fn word(bytes: &[u8]) -> u64 {
    u64::from_le(bytemuck::pod_read_unaligned(&bytes[..8]))
}

/// The sixteen bytes from `at`, if there are so many. A position has 32 bits, which saves a check.
#[inline(always)]
pub fn sixteen(bytes: &[u8], at: usize) -> Option<&[u8; 16]> {
    let at = at as u32 as usize;
    bytes.get(at..at + 16)?.first_chunk()
}
