//! What the file on disk is known to hold, so that a commit need not read it.

use crate::sys::file::read_vec;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Known {
    /// Blocks of metadata that were recently read or committed. They are disjoint.
    blocks: BTreeMap<u64, Arc<[u8]>>,
    bytes: usize,
    /// The file is at least this long. Its scratch space does not count.
    pub len: u64,
}

impl Known {
    pub fn of_len(len: u64) -> Self {
        Self { len, ..Self::default() }
    }

    /// The first `len` bytes of the block at `at`.
    pub fn get(&self, at: u64, len: usize) -> Option<&[u8]> {
        self.blocks.get(&at)?.get(..len)
    }

    /// [`Self::get`], without a copy if it is the whole block.
    pub fn shared(&self, at: u64, len: usize) -> Option<Arc<[u8]>> {
        let block = self.blocks.get(&at)?;
        if block.len() == len { Some(block.clone()) } else { block.get(..len).map(Arc::from) }
    }

    pub fn read(&self, file: &File, at: u64, len: usize) -> io::Result<Arc<[u8]>> {
        self.shared(at, len).map_or_else(|| read_vec(file, at, len).map(Arc::from), Ok)
    }

    /// Call for every write to the file.
    pub fn forget(&mut self, range: Range<u64>) {
        while let Some((&at, block)) = self.blocks.range(..range.end).next_back()
            && at + block.len() as u64 > range.start
        {
            self.bytes -= block.len();
            self.blocks.remove(&at);
        }
    }

    /// Makes room for the blocks of one commit, which the next is the most likely to replace.
    pub fn make_room(&mut self, bytes: usize) {
        if self.bytes + bytes > MOST_BYTES {
            self.blocks.clear();
            self.bytes = 0;
        }
    }

    /// [`Self::keep`] in any place.
    pub fn replace(&mut self, at: u64, block: &[u8]) {
        self.forget(at..at + block.len() as u64);
        if block.len() <= MOST_BYTES - self.bytes {
            self.keep(at, block.into());
        }
    }

    /// Keeps a block, if there is room, in a place that has been forgotten.
    pub fn keep(&mut self, at: u64, block: Arc<[u8]>) {
        if self.bytes + block.len() <= MOST_BYTES {
            self.bytes += block.len();
            self.blocks.insert(at, block);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_to_any_part_of_a_block_sends_reads_to_the_file() {
        let (file, mut known) = (tempfile::tempfile().unwrap(), Known::default());
        [0, 4, 8].into_iter().for_each(|at| known.keep(at, Arc::new(*b"TREE")));
        known.forget(7..8);
        let read = |at| known.read(&file, at, 4).unwrap().to_vec();
        assert_eq!([read(0), read(4), read(8)], [b"TREE", &[0; 4], b"TREE"]);
    }
}
