//! Tells noise, which no entropy code shrinks, from the rest.

/// About how many bytes are looked at.
const SAMPLES: usize = 2048;

/// Whether a sample of `bytes` is so evenly spread that coding them is not worth the time.
///
/// Two bytes of noise are equal once in 256 times. `tolerance` is by how many percent that rate
/// may be exceeded; each ten percent forgo about one percent of size.
pub fn is_noise(bytes: &[u8], tolerance: u32) -> bool {
    if bytes.len() < SAMPLES {
        return false;
    }
    // An odd step visits every byte of an element in turn.
    let (mut counts, mut samples) = ([0u32; 256], 0u64);
    for &byte in bytes.iter().step_by((bytes.len() / SAMPLES) | 1) {
        counts[usize::from(byte)] += 1;
        samples += 1;
    }
    let equal_pairs = u64::from(counts.iter().map(|count| count * count).sum::<u32>()) - samples;
    equal_pairs * 256 * 100 <= samples * (samples - 1) * u64::from(100 + tolerance)
}
