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

    /// The slots, and the hash of up to 8 bytes of `key` at each of 64 positions. That of position `i`
    /// is at `[i % 4][i / 4]`, where vectors put it.
    #[inline(always)]
    pub fn hash_group(
        &mut self,
        bytes: &[u8; 80],
        key: usize,
    ) -> (&mut [u16; WRAP], [[u32; 16]; 4]) {
        let factor = |bytes: usize, odd: u32| odd.unbounded_shl(32 - 8 * bytes.min(4) as u32);
        let factors = (factor(key, 0x9e37_79b1), factor(key.saturating_sub(4), 0x85eb_ca6b));
        let quads = |at: usize| -> [u32; 16] { bytemuck::pod_read_unaligned(&bytes[at..][..64]) };
        let mut hashes = [[0; 16]; 4];
        for (phase, hashes) in hashes.iter_mut().enumerate() {
            let (low, high) = (quads(phase), quads(phase + 4));
            for i in 0..16 {
                let sum = u32::from_le(low[i])
                    .wrapping_mul(factors.0)
                    .wrapping_add(u32::from_le(high[i]).wrapping_mul(factors.1));
                hashes[i] = sum >> (32 - self.bits);
            }
        }
        (&mut self.slots, hashes)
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
