//! HDF5's Fletcher-32: sums of big-endian 16-bit words, in ones' complement.
//!
//! HDF5 defines it by its source: [the filter] and [the sum].
//!
//! [the filter]: https://github.com/HDFGroup/hdf5/blob/develop/src/H5Zfletcher32.c
//! [the sum]: https://github.com/HDFGroup/hdf5/blob/develop/src/H5checksum.c

use super::interface::{CORRUPT, Codec, Support};
use super::shuffle::{shuffle_joined, unshuffle_parted};
use crate::error::Result;
use crate::model::Filter;
use crate::sys::memory::Buffer;
use crate::sys::simd::widest;

pub const CODEC: Codec = Codec {
    id: Filter::FLETCHER32_ID,
    compresses: false,
    check: |_| Support::Supported,
    encode: |_, bytes, _| encode_and_shuffle(1, bytes),
    decode: |_, stored, bytes| {
        let len = verified_len(stored)?;
        bytes.get_mut(..len).ok_or(CORRUPT)?.copy_from_slice(&stored[..len]);
        Ok(len)
    },
    growth: |_| CHECKSUM,
};

const CHECKSUM: usize = 4;
const LANES: usize = 16;
/// The most rows whose sums of sums still fit in 32 bits.
const ROWS: usize = 360;

/// `bytes` and their checksum, shuffled with elements of `size`: two filters in one pass.
pub fn encode_and_shuffle(size: usize, bytes: &[u8]) -> Result<Buffer> {
    let mut summed = Buffer::new(bytes.len() + CHECKSUM)?;
    shuffle_joined(size, bytes, &fletcher32(bytes).to_le_bytes(), &mut summed);
    Ok(summed)
}

/// The inverse of [`encode_and_shuffle`], which must fill `bytes` exactly.
pub fn unshuffle_and_decode(size: usize, stored: &[u8], bytes: &mut [u8]) -> Result<()> {
    if stored.len() != bytes.len() + CHECKSUM {
        return Err(CORRUPT);
    }
    let mut sum = [0; CHECKSUM];
    unshuffle_parted(size, stored, bytes, &mut sum);
    verify(bytes, sum)
}

/// The number of bytes before the checksum, if that is right.
pub fn verified_len(stored: &[u8]) -> Result<usize> {
    let (bytes, sum) = stored.split_last_chunk().ok_or(CORRUPT)?;
    verify(bytes, *sum).map(|()| bytes.len())
}

/// The checksum, which a chunk stores little-endian after its bytes.
pub fn fletcher32(bytes: &[u8]) -> u32 {
    let (rows, rest) = bytes.as_chunks::<{ 2 * LANES }>();
    let (mut first, mut second) = (0, 0);
    for block in rows.chunks(ROWS) {
        let (sums, sums_of_sums) = widest(
            #[inline(always)]
            || lane_sums(block),
        );
        second += first * (block.len() * LANES) as u64;
        for lane in 0..LANES {
            first += u64::from(sums[lane]);
            second +=
                LANES as u64 * u64::from(sums_of_sums[lane]) - lane as u64 * u64::from(sums[lane]);
        }
        (first, second) = (fold(first), fold(second));
    }
    for word in rest.chunks(2) {
        first += u64::from(u16::from_be_bytes([word[0], word.get(1).copied().unwrap_or(0)]));
        second += first;
    }
    (fold(second) << 16 | fold(first)) as u32
}

/// HDF5 before 1.6.3 swapped the bytes of each half, so that order is accepted too.
fn verify(bytes: &[u8], stored: [u8; CHECKSUM]) -> Result<()> {
    let [a, b, c, d] = fletcher32(bytes).to_le_bytes();
    if stored == [a, b, c, d] || stored == [b, a, d, c] { Ok(()) } else { Err(CORRUPT) }
}

#[inline(always)]
fn lane_sums(rows: &[[u8; 2 * LANES]]) -> ([u32; LANES], [u32; LANES]) {
    let (mut sums, mut sums_of_sums) = ([0u32; LANES], [0u32; LANES]);
    for row in rows {
        let words: [u16; LANES] = bytemuck::cast(*row);
        for lane in 0..LANES {
            sums[lane] = sums[lane].wrapping_add(u16::from_be(words[lane]).into());
            sums_of_sums[lane] = sums_of_sums[lane].wrapping_add(sums[lane]);
        }
    }
    (sums, sums_of_sums)
}

/// Reduces modulo 65535, where only zero itself becomes zero.
fn fold(sum: u64) -> u64 {
    if sum == 0 { 0 } else { (sum - 1) % 0xffff + 1 }
}
