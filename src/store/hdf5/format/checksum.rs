//! The checksum of HDF5's metadata: Bob Jenkins's lookup3 hash, with a seed of 0.

/// Where a structure keeps its checksum.
#[derive(Clone, Copy)]
pub enum Checksum {
    None,
    /// At this offset, of the bytes before it.
    After(usize),
    /// At this offset, of the whole structure with zeros in its place.
    Within(usize),
}

impl Checksum {
    /// Its offset and the value that it should have.
    fn expected(self, bytes: &[u8]) -> Option<(usize, [u8; 4])> {
        match self {
            Self::None => None,
            Self::After(at) => Some((at, lookup3(bytes.get(..at)?))),
            Self::Within(at) => {
                let mut blanked = bytes.to_vec();
                blanked.get_mut(at..at + 4)?.fill(0);
                Some((at, lookup3(&blanked)))
            }
        }
    }

    /// Whether a structure of `len` bytes has room for it.
    pub fn fits(self, len: usize) -> bool {
        match self {
            Self::None => true,
            Self::After(at) | Self::Within(at) => at.saturating_add(4) <= len,
        }
    }

    pub fn holds(self, bytes: &[u8]) -> bool {
        matches!(self, Self::None)
            || self.expected(bytes).is_some_and(|(at, sum)| bytes.get(at..at + 4) == Some(&sum))
    }

    /// Renews a checksum that held before the bytes were changed.
    pub fn renew(self, bytes: &mut [u8]) {
        if let Some((at, sum)) = self.expected(bytes) {
            bytes[at..at + 4].copy_from_slice(&sum);
        }
    }
}

pub fn lookup3(bytes: &[u8]) -> [u8; 4] {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32); 3];
    if bytes.is_empty() {
        return state[2].to_le_bytes();
    }
    let add = |state: &mut [u32; 3], group: &[u8; 12]| {
        for (word, add) in state.iter_mut().zip(group.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(*add));
        }
    };
    // The last group of 1 to 12 bytes is mixed in another way.
    let (groups, last) = bytes.split_at((bytes.len() - 1) / 12 * 12);
    for group in groups.as_chunks().0 {
        add(&mut state, group);
        for turns in [[4, 6, 8], [16, 19, 4]] {
            for turn in turns {
                let [this, next, last] = state;
                let this = this.wrapping_sub(last) ^ last.rotate_left(turn);
                state = [next, last.wrapping_add(next), this];
            }
        }
    }
    let mut padded = [0; 12];
    padded[..last.len()].copy_from_slice(last);
    add(&mut state, &padded);
    for (step, turn) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (this, other) = ((step + 2) % 3, state[(step + 1) % 3]);
        state[this] = (state[this] ^ other).wrapping_sub(other.rotate_left(turn));
    }
    state[2].to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::lookup3;

    #[test]
    fn the_published_values_come_out() {
        assert_eq!(u32::from_le_bytes(lookup3(b"")), 0xdead_beef);
        assert_eq!(u32::from_le_bytes(lookup3(b"Four score and seven years ago")), 0x1777_0551);
    }
}
