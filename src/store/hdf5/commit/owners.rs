//! Which group or dataset each block of metadata on disk belongs to, and how the blocks of each are
//! connected. With that, a commit reads only the blocks that it changes and those above them.
//!
//! HDF5 cannot change an object without reading or writing its header, so those that the driver has
//! seen are all that matter. Each is read in full once, when a commit first changes any object.

use crate::store::hdf5::format::{Block, Image, Kind, Object, Pointer, Revision};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;

/// What we remember of a block. Other blocks are given by their offsets.
struct OwnedBlock {
    pointer: Pointer,
    header: u64,
    /// A header is its own parent.
    parent: u64,
    children: Vec<u64>,
    /// It is part of a header, and shows that the object is a group.
    belongs_to_group: bool,
}

#[derive(Default)]
pub struct Owners {
    /// By offset. They are disjoint.
    blocks: FxHashMap<u64, OwnedBlock>,
    /// The same offsets, in order.
    offsets: BTreeSet<u64>,
    /// The offsets of headers whose objects may be missing from `blocks`.
    unread: BTreeSet<u64>,
    /// The addresses of headers that look sound on disk, but whose objects are gone.
    deleted: BTreeSet<u64>,
    /// The addresses of deleted headers whose objects may still be in `blocks`.
    newly_deleted: Vec<u64>,
}

impl Owners {
    pub fn note_header(&mut self, at: u64) {
        self.unread.insert(at);
    }

    pub fn note_deleted(&mut self, address: u64) {
        self.deleted.insert(address);
        self.newly_deleted.push(address);
    }

    pub fn is_deleted(&self, address: u64) -> bool {
        self.deleted.contains(&address)
    }

    /// True if the header that is written at `address` is a new object's, in a deleted one's place.
    pub fn takes_over(&mut self, address: u64) -> bool {
        self.deleted.remove(&address)
    }

    /// Call before each commit. It forgets the objects that have been deleted, and those that have
    /// been cut off the file, which ends at `synced`. The next header in such a place is new.
    pub fn forget_gone(&mut self, base: u64, synced: u64) {
        for address in std::mem::take(&mut self.newly_deleted) {
            self.remove_object(address.saturating_add(base));
        }
        self.deleted.split_off(&synced.saturating_sub(base));
        self.remove_owners_of(synced..u64::MAX);
    }

    /// Call if another process may have changed any object.
    pub fn distrust_blocks(&mut self) {
        self.unread.extend(self.blocks.drain().map(|(_, block)| block.header));
        self.offsets.clear();
    }

    /// Reads the objects that are missing, of those below `synced`. The others are not on disk yet.
    pub fn read_missing(&mut self, disk: Image, synced: u64) {
        let later = self.unread.split_off(&synced);
        for header in std::mem::replace(&mut self.unread, later) {
            let is_known = self.blocks.get(&header).is_some_and(|block| block.header == header);
            if !is_known
                && !self.is_deleted(header.wrapping_sub(disk.base))
                && let Some(object) = Object::read(disk, header).filter(Object::is_intact)
            {
                self.insert(&object.blocks);
            }
        }
    }

    /// The offsets of the headers of the objects that have a block in `range`.
    pub fn headers_of(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        self.overlapping(range).map(|block| block.header)
    }

    fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &OwnedBlock> {
        let before_end = self.offsets.range(..range.end).rev().filter_map(|at| self.blocks.get(at));
        before_end.take_while(move |block| block.pointer.range().end > range.start)
    }

    pub fn is_group(&self, header: u64) -> bool {
        self.blocks.get(&header).is_some_and(|block| {
            let continues = |at: &u64| {
                let child = self.blocks.get(at).map(|child| child.pointer.kind);
                matches!(child, Some(Kind::Continuation { .. })) && self.is_group(*at)
            };
            block.belongs_to_group || block.children.iter().any(continues)
        })
    }

    /// The offsets of the blocks that writes to `ranges` touch, and of all blocks above those.
    pub fn touched_by(&self, ranges: impl Iterator<Item = Range<u64>>) -> FxHashSet<u64> {
        let mut touched = FxHashSet::default();
        touched.reserve(2 * ranges.size_hint().0);
        for mut block in ranges.flat_map(|range| self.overlapping(range)) {
            while touched.insert(block.pointer.at)
                && let Some(parent) = self.blocks.get(&block.parent)
            {
                // A list of free space names its header, and so must move with it.
                if block.pointer.kind == Kind::FreeSpaceHeader {
                    touched.extend(&block.children);
                }
                block = parent;
            }
        }
        touched
    }

    /// Reads what differs between the `old` and `new` versions of the object at `header`.
    pub fn revision(
        &self,
        header: u64,
        touched: &FxHashSet<u64>,
        (old, new): (Image, Image),
    ) -> Option<Revision> {
        let is_untouched = |child: &Pointer| {
            !touched.contains(&child.at)
                && self.blocks.get(&child.at).is_some_and(|known| known.header == header)
        };
        let read_new = |top| Object::read_part(new, top, |child| !is_untouched(child));
        let new = new.header_at(header).and_then(read_new).unwrap_or_default();
        let mut still_used = FxHashSet::default();
        still_used.reserve(new.iter().map(|block| block.children.len()).sum());
        still_used.extend(new.iter().flat_map(|block| &block.children).map(|child| child.at));
        let differs =
            |child: &Pointer| touched.contains(&child.at) || !still_used.contains(&child.at);
        let old = Object::read_part(old, self.blocks.get(&header)?.pointer, differs)?;
        // What a guest has deleted stays in our list, though its space may hold values by now.
        let may_be_redirected =
            |block: &&Block| matches!(block.pointer.kind, Kind::Header | Kind::HeapHeader(_));
        let is_intact = old.iter().filter(may_be_redirected).all(Block::is_intact);
        is_intact.then_some(Revision { old, new })
    }

    /// Forgets an object that could not be followed, and has it read again when it is next needed.
    pub fn start_over(&mut self, header: u64) {
        self.remove_object(header);
        self.note_header(header);
    }

    /// Takes on the new versions. A block may pass from one of the objects to another.
    pub fn apply(&mut self, revisions: &[Revision]) {
        for block in revisions.iter().flat_map(|revision| &revision.old) {
            self.remove(block.at());
        }
        for revision in revisions {
            match &revision.new[..] {
                [] => self.note_header(revision.header().at()),
                blocks => self.insert(blocks),
            }
        }
    }

    /// Enters `blocks`, of which the first is their header.
    fn insert(&mut self, blocks: &[Block]) {
        let header = blocks[0].at();
        for block in blocks {
            self.remove_owners_of(block.pointer.range());
            let owned = OwnedBlock {
                pointer: block.pointer,
                header,
                parent: header,
                children: block.children.iter().map(|child| child.at).collect(),
                belongs_to_group: block.belongs_to_group(),
            };
            self.blocks.insert(block.at(), owned);
            self.offsets.insert(block.at());
        }
        for block in blocks {
            for child in &block.children {
                if let Some(child) = self.blocks.get_mut(&child.at) {
                    child.parent = block.at();
                }
            }
        }
    }

    fn remove(&mut self, at: u64) -> Option<OwnedBlock> {
        self.offsets.remove(&at);
        self.blocks.remove(&at)
    }

    fn remove_owners_of(&mut self, range: Range<u64>) {
        let in_the_way: Vec<_> =
            self.overlapping(range).map(|block| (block.header, block.pointer.at)).collect();
        for (header, at) in in_the_way {
            self.remove_object(header);
            self.remove(at);
        }
    }

    fn remove_object(&mut self, header: u64) {
        let mut pending = vec![header];
        while let Some(at) = pending.pop() {
            if self.blocks.get(&at).is_some_and(|block| block.header == header) {
                pending.extend(self.remove(at).into_iter().flat_map(|it| it.children));
            }
        }
    }
}
