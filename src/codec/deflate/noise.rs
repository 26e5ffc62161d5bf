//! Tells noise, which no entropy code shrinks, from the rest.

/// About how many bytes are looked at.
const SAMPLES: usize = 1024;
/// So many in a row, which meets every byte of an element.
const BURST: usize = 8;

/// Whether a sample of `bytes` is so evenly spread that coding them is not worth the time.
///
/// Two bytes of noise are equal once in 256 times. `tolerance` is by how many percent that rate
/// may be exceeded; each ten percent forgo about one percent of size.
pub fn is_noise(bytes: &[u8], tolerance: usize) -> bool {
    if bytes.len() < 2 * SAMPLES {
        return false;
    }
    let mut counts = [0u32; 256];
    for stretch in bytes.chunks_exact(bytes.len() / (SAMPLES / BURST)).take(SAMPLES / BURST) {
        stretch[..BURST].iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    }
    let equal_pairs = counts.iter().map(|count| count * count).sum::<u32>() as usize - SAMPLES;
    equal_pairs * 256 * 100 <= SAMPLES * (SAMPLES - 1) * (100 + tolerance)
}
