//! Where the bytes at a position last occurred.
//!
//! A slot holds ten further bits of the hash above the position. Subtracting the old entry from
//! the new one then gives the distance if the hashes agree, and something beyond the window if
//! not. So a search touches no earlier bytes until it has a likely match, and needs no branch.

use super::sizes::boxed;
use super::symbols::WINDOW;
#[cfg(target_arch = "x86_64")]
use crate::sys::simd::has_avx2;

/// How many positions [`Index::insert_group`] takes.
pub const GROUP: usize = 64;
const SLOT_BITS: u32 = 17;
const POSITION_BITS: u32 = 22;
/// Added to positions, so that an empty slot is out of reach.
const BIAS: u32 = WINDOW as u32 + 1;
const LINKS: usize = 2 * WINDOW;

/// The multiplier that hashes the first three, or all four, bytes of a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(u32);

impl Key {
    pub const THREE: Self = Self(0x9e37_79b1 << 8);
    pub const FOUR: Self = Self(0x9e37_79b1);
}

pub struct Index {
    slots: Box<[u32; 1 << SLOT_BITS]>,
    /// For recent positions, the distance to the occurrence before, or zero.
    links: Box<[u16; LINKS]>,
    slot_bits: u32,
}

impl Index {
    pub fn new() -> Self {
        Self { slots: boxed(), links: boxed(), slot_bits: SLOT_BITS }
    }

    /// Forgets everything, for an input of `len` bytes. Only links of positions that were entered
    /// since are ever followed, so those can stay.
    pub fn clear(&mut self, len: usize, slot_bits: u32) {
        assert!(len + 2 * BIAS as usize <= 1 << POSITION_BITS);
        self.slot_bits = (len.max(64).ilog2() + 2).min(slot_bits).min(SLOT_BITS);
        self.slots[..1 << self.slot_bits].fill(0);
    }

    #[inline(always)]
    pub fn view(&mut self, key: Key) -> View<'_> {
        View { slots: &mut self.slots, links: &mut self.links, slot_bits: self.slot_bits, key }
    }
}

/// The index as plain references, which the compiler keeps in registers.
pub struct View<'a> {
    slots: &'a mut [u32; 1 << SLOT_BITS],
    links: &'a mut [u16; LINKS],
    slot_bits: u32,
    key: Key,
}

impl View<'_> {
    #[inline(always)]
    fn slot_and_entry(&self, at: u32, word: u32) -> (u32, u32) {
        let hash = word.wrapping_mul(self.key.0);
        let tag = (hash << self.slot_bits) >> POSITION_BITS << POSITION_BITS;
        (hash >> (32 - self.slot_bits), tag | (at + BIAS))
    }

    /// Enters `at`, where `word` starts, and gives its link.
    #[inline(always)]
    pub fn insert(&mut self, at: usize, word: u32) -> usize {
        let (slot, entry) = self.slot_and_entry(at as u32, word);
        let old = std::mem::replace(&mut self.slots[slot as usize % (1 << SLOT_BITS)], entry);
        self.links[at % LINKS] = link(entry, old);
        link(entry, old).into()
    }

    /// Enters a group of positions from `at`, a multiple of its size. Bit `i` of the result says
    /// that `at + i` has a link.
    #[inline(always)]
    pub fn insert_group(&mut self, bytes: &[u8], at: usize) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if let Some(group) = bytes[at..].first_chunk().filter(|_| has_avx2()) {
            // SAFETY: the processor has AVX2.
            return unsafe { self.insert_group_avx2(group, at) };
        }
        self.insert_group_plainly(bytes, at)
    }

    fn insert_group_plainly(&mut self, bytes: &[u8], at: usize) -> u64 {
        let words = bytes[at..].windows(4).take(GROUP).map(bytemuck::pod_read_unaligned::<u32>);
        words.enumerate().fold(0, |linked, (i, word)| {
            linked | u64::from(self.insert(at + i, u32::from_le(word)) > 0) << i
        })
    }

    /// Hashes with vectors, exchanges the entries one by one, and subtracts with vectors.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn insert_group_avx2(&mut self, group: &[u8; GROUP + 8], at: usize) -> u64 {
        use bytemuck::{cast, cast_mut, cast_ref, pod_read_unaligned};
        use std::arch::x86_64::*;
        let all = |value: u32| _mm256_set1_epi32(value as i32);
        let spread: [[u8; 4]; 8] = std::array::from_fn(|i| [0, 1, 2, 3].map(|j| i as u8 + j));
        let mut positions = _mm256_add_epi32(all(at as u32 + BIAS), cast([0, 1, 2, 3, 4, 5, 6, 7]));
        let (mut slots, mut entries) = ([all(0); GROUP / 8], [all(0); GROUP / 8]);
        for i in 0..GROUP / 8 {
            let bytes = _mm256_broadcastsi128_si256(pod_read_unaligned(&group[8 * i..][..16]));
            let hashes =
                _mm256_mullo_epi32(_mm256_shuffle_epi8(bytes, cast(spread)), all(self.key.0));
            let tags = _mm256_sllv_epi32(hashes, all(self.slot_bits));
            slots[i] = _mm256_srlv_epi32(hashes, all(32 - self.slot_bits));
            entries[i] =
                _mm256_or_si256(_mm256_and_si256(tags, all(!0 << POSITION_BITS)), positions);
            positions = _mm256_add_epi32(positions, all(8));
        }
        // Through memory: taking lanes out of vectors costs more.
        let (old, new) = std::hint::black_box((&mut slots, &entries));
        let (old, new): (&mut [u32; GROUP], &[u32; GROUP]) = (cast_mut(old), cast_ref(new));
        let table = &mut *self.slots;
        for (old, new) in old.as_chunks_mut::<8>().0.iter_mut().zip(new.as_chunks::<8>().0) {
            for i in 0..8 {
                // SAFETY: a slot has `slot_bits` bits, which are at most `SLOT_BITS`.
                old[i] =
                    std::mem::replace(unsafe { table.get_unchecked_mut(old[i] as usize) }, new[i]);
            }
        }
        let old = std::hint::black_box(&slots);
        let link = |i: usize| {
            let distances = _mm256_sub_epi32(entries[i], old[i]);
            let near =
                _mm256_cmpeq_epi32(_mm256_min_epu32(distances, all(WINDOW as u32)), distances);
            _mm256_and_si256(distances, near)
        };
        let links = &mut self.links.as_chunks_mut::<GROUP>().0[at % LINKS / GROUP];
        let mut unlinked = 0;
        for (half, links) in links.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            // Packing works within the halves of a vector, so each is followed by a permutation.
            let pack = |i: usize| {
                _mm256_permute4x64_epi64::<0xd8>(_mm256_packus_epi32(link(i), link(i + 1)))
            };
            let packed = [pack(4 * half), pack(4 * half + 2)];
            *links = cast(packed);
            let bytes = _mm256_permute4x64_epi64::<0xd8>(_mm256_packs_epi16(packed[0], packed[1]));
            let zero = _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, all(0)));
            unlinked |= u64::from(zero as u32) << (32 * half);
        }
        !unlinked
    }

    /// The distance from `at` to the occurrence before it, or zero.
    #[inline(always)]
    pub fn link(&self, at: usize) -> usize {
        self.links[at % LINKS].into()
    }
}

#[inline(always)]
fn link(entry: u32, old: u32) -> u16 {
    let distance = entry.wrapping_sub(old);
    if distance <= WINDOW as u32 { distance as u16 } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::{GROUP, Index, Key};

    #[test]
    fn vectors_link_as_the_plain_loop_does() {
        let bytes: Vec<u8> = (0..150_000u64).map(|i| (i * i % 100_003 % 29) as u8).collect();
        for key in [Key::THREE, Key::FOUR] {
            let mut indexes = [Index::new(), Index::new()];
            indexes.iter_mut().for_each(|index| index.clear(bytes.len(), 15));
            let [mut chosen, mut plain] = indexes.each_mut().map(|index| index.view(key));
            for at in (0..bytes.len()).step_by(GROUP) {
                assert_eq!(chosen.insert_group(&bytes, at), plain.insert_group_plainly(&bytes, at));
            }
            assert!(chosen.links == plain.links && chosen.links.iter().any(|&link| link > 0));
        }
    }
}
