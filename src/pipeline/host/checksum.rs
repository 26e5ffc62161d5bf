//! HDF5's Fletcher-32: sums of big-endian 16-bit words, in ones' complement.

use super::simd::widest;

const LANES: usize = 16;
/// The most rows whose sums of sums still fit in 32 bits.
const ROWS: usize = 360;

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

/// Whether `stored` is the checksum of `bytes`. HDF5 before 1.6.3 swapped the bytes of each half.
pub fn matches(bytes: &[u8], stored: [u8; 4]) -> bool {
    let [a, b, c, d] = fletcher32(bytes).to_le_bytes();
    stored == [a, b, c, d] || stored == [b, a, d, c]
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
