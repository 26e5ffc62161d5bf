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

fn lookup3(bytes: &[u8]) -> [u8; 4] {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32); 3];
    let mut groups = bytes.chunks(12).peekable();
    while let Some(group) = groups.next() {
        let mut padded = [0; 12];
        padded[..group.len()].copy_from_slice(group);
        for (word, add) in state.iter_mut().zip(padded.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(*add));
        }
        if groups.peek().is_some() {
            for (step, turn) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
                let [this, next, last] = [step % 3, (step + 1) % 3, (step + 2) % 3];
                state[this] = state[this].wrapping_sub(state[last]) ^ state[last].rotate_left(turn);
                state[last] = state[last].wrapping_add(state[next]);
            }
        } else {
            for (step, turn) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
                let (this, other) = ((step + 2) % 3, state[(step + 1) % 3]);
                state[this] = (state[this] ^ other).wrapping_sub(other.rotate_left(turn));
            }
        }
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
