//! Which group or dataset each block of metadata on disk belongs to.
//!
//! HDF5 cannot change an object without reading or writing its header, so those that the driver has
//! seen are all that matter. They are only read again when a commit needs the answer.

use crate::format::{Object, Read};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Default)]
pub struct Owners {
    /// By offset, where a block ends and where its object's header is. Some are out of date.
    blocks: BTreeMap<u64, (u64, u64)>,
    /// Headers of objects that are new, or whose blocks may have changed.
    unread: BTreeSet<u64>,
    /// The addresses of headers that look sound on disk, but whose objects are gone.
    deleted: BTreeSet<u64>,
}

impl Owners {
    pub fn note_header(&mut self, at: u64) {
        self.unread.insert(at);
    }

    pub fn note_deleted(&mut self, address: u64) {
        self.deleted.insert(address);
    }

    /// A header that has been cut off the file is gone, and the next one in its place is new.
    pub fn forget_deleted_from(&mut self, address: u64) {
        self.deleted.split_off(&address);
    }

    pub fn is_deleted(&self, address: u64) -> bool {
        self.deleted.contains(&address)
    }

    /// True if the header that is written at `address` is a new object's, in a deleted one's place.
    pub fn takes_over(&mut self, address: u64) -> bool {
        self.deleted.remove(&address)
    }

    /// Reads the objects that are due, of those below `synced`. The others are not on disk yet.
    pub fn update(&mut self, read: Read, base: u64, synced: u64) {
        let later = self.unread.split_off(&synced);
        for header in std::mem::replace(&mut self.unread, later) {
            for block in Object::read(read, base, header).into_iter().flat_map(|it| it.blocks) {
                let end = block.at + block.bytes.len() as u64;
                for stale in self.overlapping(block.at..end).map(|(at, _)| at).collect::<Vec<_>>() {
                    self.blocks.remove(&stale);
                }
                self.blocks.insert(block.at, (end, header));
            }
        }
    }

    /// The blocks in `range`, each with the header of its object.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        let before_end = self.blocks.range(..range.end).rev();
        before_end
            .map_while(move |(&at, &(end, header))| (end > range.start).then_some((at, header)))
    }
}
