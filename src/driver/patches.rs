//! Byte ranges of a file, held in memory.

use crate::sys::memory::Charge;
use std::collections::BTreeMap;
use std::ops::Range;

/// Disjoint runs of bytes by their offset.
#[derive(Default)]
pub struct Patches {
    runs: BTreeMap<u64, (Vec<u8>, Charge)>,
    bytes: usize,
}

impl Patches {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.runs.iter().map(|(&at, (bytes, _))| (at, &bytes[..]))
    }

    /// The offsets from which a run can reach into `range`.
    fn candidates(&self, range: &Range<u64>) -> Range<u64> {
        self.runs.range(..range.start).next_back().map_or(range.start, |(&at, _)| at)..range.end
    }

    /// The parts of `range` that no run covers.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut next) = (Vec::new(), range.start);
        for (&at, (bytes, _)) in self.runs.range(self.candidates(&range)) {
            gaps.push(next..at);
            next = next.max(at + bytes.len() as u64);
        }
        gaps.push(next..range.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    /// Adds a run where there is a gap.
    pub fn insert(&mut self, at: u64, bytes: Vec<u8>) {
        let charge = Charge::new(bytes.len());
        self.bytes += bytes.len();
        self.runs.insert(at, (bytes, charge));
    }

    pub fn write(&mut self, at: u64, new: &[u8]) {
        let range = at..at + new.len() as u64;
        for (&run, (bytes, _)) in self.runs.range_mut(self.candidates(&range)) {
            copy_overlap(at, new, run, bytes);
        }
        for gap in self.gaps(range) {
            self.insert(
                gap.start,
                new[(gap.start - at) as usize..(gap.end - at) as usize].to_vec(),
            );
        }
    }

    /// Lays the runs over `buffer`, which holds the file from `at` on.
    pub fn read(&self, at: u64, buffer: &mut [u8]) {
        for (&run, (bytes, _)) in self.runs.range(self.candidates(&(at..at + buffer.len() as u64)))
        {
            copy_overlap(run, bytes, at, buffer);
        }
    }
}

fn copy_overlap(from_at: u64, from: &[u8], to_at: u64, to: &mut [u8]) {
    let start = from_at.max(to_at);
    let end = (from_at + from.len() as u64).min(to_at + to.len() as u64);
    if start < end {
        let len = (end - start) as usize;
        to[(start - to_at) as usize..][..len]
            .copy_from_slice(&from[(start - from_at) as usize..][..len]);
    }
}

#[cfg(test)]
mod tests {
    use super::Patches;

    #[test]
    fn later_writes_win_and_gaps_show_through() {
        let mut patches = Patches::default();
        patches.write(2, b"aaa");
        patches.write(8, b"bb");
        patches.write(4, b"ccccc");
        let mut file = *b"...........";
        patches.read(1, &mut file);
        assert_eq!(&file, b".aacccccb..");
        assert_eq!(patches.gaps(0..12), [0..2, 10..12]);
        assert_eq!(patches.gaps(3..9), []);
        assert_eq!(patches.bytes(), 8);
    }
}
