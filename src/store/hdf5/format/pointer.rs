//! What a block of metadata says about another, which is all that it takes to parse that one.

use std::ops::Range;

/// A filtered heap has a longer header, and so fails its checksum.
pub const HEAP_HEADER_LEN: u64 = 146;
pub const TREE_HEADER_LEN: u64 = 38;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    /// The block's offset in the file.
    pub at: u64,
    pub len: u64,
    pub kind: Kind,
}

impl Pointer {
    pub fn range(&self) -> Range<u64> {
        self.at..self.at.saturating_add(self.len)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The first block of an object's header.
    Header,
    /// A further block of it. Each message has `message_prefix` bytes before its body.
    Continuation {
        message_prefix: usize,
    },
    /// The start of a fractal heap.
    HeapHeader(Stored),
    /// A block of that heap with messages in it.
    DirectBlock(HeapShape),
    /// A block of that heap with a table of other blocks.
    IndirectBlock {
        heap: HeapShape,
        rows: u64,
    },
    /// One message that is too long for the heap's blocks.
    HugeObject,
    FreeSpaceHeader,
    /// Only its first `used` bytes mean anything.
    FreeSpaceList {
        used: usize,
    },
    /// The start of a version 2 B-tree.
    TreeHeader,
    TreeNode {
        tree: TreeShape,
        depth: u64,
        records: u64,
    },
    GlobalHeap,
}

/// What a fractal heap stores. An object has at most one heap of each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    Links,
    Attributes,
}

/// What all the blocks of one fractal heap have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HeapShape {
    pub(super) stored: Stored,
    /// The blocks in a row of a table, and the size of those in its first row.
    pub(super) width: u64,
    pub(super) first_size: u64,
    /// Larger blocks are indirect.
    pub(super) largest_direct: u64,
    /// The size of an offset within the heap.
    pub(super) offset_len: usize,
    pub(super) has_checksums: bool,
}

/// What all the nodes of one version 2 B-tree have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TreeShape {
    pub(super) record_type: u8,
    pub(super) node_len: u64,
    pub(super) record_len: u64,
}

/// A field of a block that holds an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AddressField {
    /// At this offset in the block. It leads down to a block of this length and kind.
    Child(usize, u64, Kind),
    /// At this offset in the block. It leads back up, to the start of the structure.
    Owner(usize),
}

impl AddressField {
    pub fn offset(self) -> usize {
        let (Self::Child(offset, ..) | Self::Owner(offset)) = self;
        offset
    }
}
