//! Fills memory with copies of one value.

/// Repeats `pattern` all over `chunk`. An empty pattern stands for zeros.
pub fn fill(chunk: &mut [u8], pattern: &[u8]) {
    /// Copies come from a prefix of about this size, which stays in the first-level cache.
    const PREFIX: usize = 8 << 10;
    if pattern.iter().all(|&byte| byte == pattern[0]) {
        return chunk.fill(pattern.first().copied().unwrap_or(0));
    }
    let mut done = pattern.len().min(chunk.len());
    chunk[..done].copy_from_slice(&pattern[..done]);
    let mut prefix = done;
    while done < chunk.len() {
        let len = prefix.min(chunk.len() - done);
        chunk.copy_within(..len, done);
        done += len;
        if prefix < PREFIX {
            prefix = done;
        }
    }
}
