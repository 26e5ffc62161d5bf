//! What can be written to a file.

use crate::error::Result;
use crate::gpu::{Placed, Promise};
use crate::note::Note;
use crate::stages::host::fill;
use crate::sys::memory::Buffer;
use std::ops::Range;

/// Eight bytes that repeat along a file. The first of them lies at each multiple of eight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern([u8; 8]);

impl Pattern {
    /// The pattern of `bytes` that belong at `at`, if there are enough of them and they have one.
    pub fn of(at: u64, bytes: &[u8]) -> Option<Self> {
        let (&first, rest) = bytes.split_first_chunk()?;
        let mut pattern = Self(first);
        pattern.0.rotate_right((at % 8) as usize);
        bytes.starts_with(rest).then_some(pattern)
    }

    /// Fills `bytes`, which belong at `at`.
    pub fn paint(mut self, at: u64, bytes: &mut [u8]) {
        self.0.rotate_left((at % 8) as usize);
        fill(bytes, &self.0);
    }
}

/// Scratch memory of one GPU, in pieces that do not overlap.
pub struct DeviceWrite {
    pub pieces: Vec<Placed>,
    /// It hears why, if they were staged through the host.
    pub on_staged: Box<dyn Fn(Note) + Send + Sync>,
    /// It is dropped last, so the memory is back before anyone stops waiting for it.
    pub _under_way: Promise,
}

pub enum Write {
    Bytes(u64, Buffer),
    Repeated(Range<u64>, Pattern),
    Device(DeviceWrite),
}

/// The bytes that two ranges have in common, if they have any.
fn overlap(a: &Range<u64>, b: &Range<u64>) -> Option<Range<u64>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| !both.is_empty())
}

impl Write {
    /// From its first byte to its last.
    pub(super) fn range(&self) -> Range<u64> {
        match self {
            Self::Bytes(at, bytes) => *at..at + bytes.len() as u64,
            Self::Repeated(range, _) => range.clone(),
            Self::Device(DeviceWrite { pieces, .. }) => {
                let start = pieces.iter().map(|piece| piece.at).min().unwrap_or(0);
                start..pieces.iter().map(Placed::end).max().unwrap_or(0)
            }
        }
    }

    /// The bytes that it changes.
    pub(super) fn parts(&self) -> Vec<Range<u64>> {
        match self {
            Self::Device(write) => write.pieces.iter().map(|piece| piece.at..piece.end()).collect(),
            _ => vec![self.range()],
        }
    }

    pub(super) fn host_memory(&self) -> usize {
        if let Self::Bytes(_, bytes) = self { Buffer::cost(bytes.len()) } else { 0 }
    }

    /// Does to `bytes`, which were read at `at`, what this write does to the file.
    pub(super) fn show_in(&self, at: u64, bytes: &mut [u8]) -> Result<()> {
        let wanted = at..at + bytes.len() as u64;
        let within =
            |part: &Range<u64>, start| (part.start - start) as usize..(part.end - start) as usize;
        match (self, overlap(&self.range(), &wanted)) {
            (_, None) => {}
            (Self::Bytes(start, new), Some(part)) => {
                bytes[within(&part, at)].copy_from_slice(&new[within(&part, *start)]);
            }
            (Self::Repeated(_, pattern), Some(part)) => {
                pattern.paint(part.start, &mut bytes[within(&part, at)]);
            }
            (Self::Device(write), Some(_)) => {
                for piece in &write.pieces {
                    let Some(part) = overlap(&(piece.at..piece.end()), &wanted) else { continue };
                    let from = within(&part, piece.at);
                    piece
                        .span
                        .slice(from.start, from.len())
                        .copy_to_host(&mut bytes[within(&part, at)])?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_keeps_its_place_in_the_file() {
        let shorts = [1, 2].repeat(9);
        let pattern = Pattern::of(5, &shorts).unwrap();
        assert_eq!(Pattern::of(13, &shorts[..8]), Some(pattern));
        let mut bytes = [0; 3];
        pattern.paint(102, &mut bytes);
        assert_eq!(bytes, [2, 1, 2]);
    }

    #[test]
    fn one_other_byte_is_no_pattern() {
        for odd_one in 0..20 {
            let mut bytes = [7; 20];
            bytes[odd_one] = 8;
            assert_eq!(Pattern::of(0, &bytes), None, "{odd_one}");
        }
        assert_eq!(Pattern::of(0, &[7; 7]), None);
    }
}
